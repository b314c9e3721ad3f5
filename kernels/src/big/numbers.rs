//! Numbers that are resident on a device.

use std::sync::Arc;

use num_bigint::BigUint;

use super::Width;
use super::montgomery::push_record;
use super::width::from_digits;
use crate::error::require;
use crate::{Buffer, Device, Result};

/// Odd moduli of one width. A list of numbers is divided evenly among them, in order.
#[derive(Clone)]
pub struct Moduli {
    pub(super) width: Width,
    pub(super) values: Arc<[BigUint]>,
    pub(super) records: Buffer,
}

impl Moduli {
    /// Uploads odd moduli above 1, each of which must fit `width`.
    pub fn new(device: &dyn Device, width: Width, values: Vec<BigUint>) -> Result<Self> {
        require(!values.is_empty(), "no moduli")?;
        let mut records = Vec::new();
        values.iter().try_for_each(|modulus| push_record(width, modulus, &mut records))?;
        Ok(Self { width, values: values.into(), records: device.upload(&records)? })
    }

    /// The size of the numbers under them.
    pub fn width(&self) -> Width {
        self.width
    }

    /// The moduli themselves.
    pub fn values(&self) -> &[BigUint] {
        &self.values
    }
}

/// Numbers in Montgomery form, each below twice its modulus.
#[derive(Clone)]
pub struct Numbers {
    pub(super) moduli: Moduli,
    pub(super) buffer: Buffer,
    pub(super) count: usize,
}

impl Numbers {
    pub(super) fn allocate(device: &dyn Device, moduli: &Moduli, count: usize) -> Result<Self> {
        require(count.is_multiple_of(moduli.values.len()), "numbers uneven among their moduli")?;
        let buffer = device.arena().allocate(count.saturating_mul(moduli.width.digits()))?;
        Ok(Self { moduli: moduli.clone(), buffer, count })
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// What they are reduced by.
    pub fn moduli(&self) -> &Moduli {
        &self.moduli
    }

    /// The first `count` of them, or all if there are fewer. They must share one modulus.
    pub fn first(&self, count: usize) -> Self {
        Self { count: count.min(self.count), ..self.clone() }
    }

    fn modulus_of(&self, index: usize) -> &BigUint {
        &self.moduli.values[index / (self.count / self.moduli.values.len())]
    }
}

/// Numbers in plain form, on their way to or from the host.
#[derive(Clone)]
pub struct Residues(pub(super) Numbers);

impl Residues {
    /// Room for `count` of them. Every one must be written before they are used.
    pub fn allocate(device: &dyn Device, moduli: &Moduli, count: usize) -> Result<Self> {
        Numbers::allocate(device, moduli, count).map(Self)
    }

    /// Reduces `values`, and writes them from position `first` on.
    pub fn write<'a>(
        &self,
        device: &dyn Device,
        first: usize,
        values: impl IntoIterator<Item = &'a BigUint>,
    ) -> Result<()> {
        let (Self(numbers), mut digits) = (self, Vec::new());
        let width = numbers.moduli.width;
        for (index, value) in (first..).zip(values) {
            require(index < numbers.count, "more numbers than there is room for")?;
            match numbers.modulus_of(index) {
                modulus if value < modulus => width.push_digits(value, &mut digits),
                modulus => width.push_digits(&(value % modulus), &mut digits),
            }
        }
        device.write(&numbers.buffer, 8 * first * width.digits(), bytemuck::cast_slice(&digits))
    }

    /// The values, once the work that makes them has run.
    pub fn read(&self, device: &dyn Device) -> Result<Vec<BigUint>> {
        let Self(numbers) = self;
        let digits = device.read(&numbers.buffer)?;
        let values = digits.chunks_exact(numbers.moduli.width.digits()).map(from_digits);
        let reduced = |(index, value): (usize, BigUint)| {
            if value == *numbers.modulus_of(index) { BigUint::ZERO } else { value }
        };
        Ok(values.take(numbers.count).enumerate().map(reduced).collect())
    }
}
