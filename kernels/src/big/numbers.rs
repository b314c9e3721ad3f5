//! Numbers that are resident on a device.

use std::ops::Range;
use std::sync::Arc;

use num_bigint::BigUint;

use super::montgomery::push_record;
use super::width::{from_digits, unpack, unpack_bytes};
use super::{Constant, Width, multiply, reduction};
use crate::error::require;
use crate::{Buffer, Device, DeviceKind, Result, Simd};

/// Short numbers swell as digits, so they are written this much at a time.
const STAGING_BYTES: usize = 1 << 20;

/// Odd moduli of one width. A list of numbers is divided evenly among them, in order.
#[derive(Clone)]
pub struct Moduli {
    pub(super) width: Width,
    pub(super) values: Arc<[BigUint]>,
    pub(super) records: Buffer,
    /// Whether a [`reduction::matrix`] follows the only record.
    pub(super) has_matrix: bool,
}

impl Moduli {
    /// Uploads odd moduli above 1, each of which must fit `width`.
    pub fn new(device: &dyn Device, width: Width, values: Vec<BigUint>) -> Result<Self> {
        Self::upload(device, width, values, false)
    }

    /// One modulus for enough products to fill the device. A GPU then reduces them on its tensor
    /// cores, if their width suits those.
    pub fn for_bulk(device: &dyn Device, width: Width, value: BigUint) -> Result<Self> {
        Self::upload(device, width, vec![value], device.info().kind == DeviceKind::Cuda)
    }

    fn upload(
        device: &dyn Device,
        width: Width,
        values: Vec<BigUint>,
        wants_matrix: bool,
    ) -> Result<Self> {
        require(!values.is_empty(), "no moduli")?;
        let mut records = Vec::new();
        values.iter().try_for_each(|modulus| push_record(width, modulus, &mut records))?;
        let matrix = wants_matrix.then(|| reduction::matrix(width, &values[0])).flatten();
        let has_matrix = matrix.is_some();
        records.extend(matrix.into_iter().flatten());
        Ok(Self { width, values: values.into(), records: device.upload(&records)?, has_matrix })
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

/// Numbers in Montgomery form, each below twice its modulus, or four times if it was made with twins.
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

    /// Some of the values. It converts them on the calling thread, so it needs no device memory.
    pub fn read(&self, device: &dyn Device, range: Range<usize>) -> Result<Vec<BigUint>> {
        require(self.moduli.values.len() == 1, "numbers under several moduli")?;
        let (digits, simd) = (self.moduli.width.digits(), Simd::detect());
        let record = device.read_part(&self.moduli.records, 0..Constant::COUNT * digits)?;
        let mut numbers =
            device.read_part(&self.buffer, range.start * digits..range.end * digits)?;
        let plain = |number: &mut [u64]| {
            multiply(number, Some(Constant::PlainOne.of(&record)), &record, simd);
            from_digits(number) % &self.moduli.values[0]
        };
        Ok(numbers.chunks_exact_mut(digits).map(plain).collect())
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

    /// Writes big-endian values from position `first` on. They need not be reduced.
    pub fn write<'a>(
        &self,
        device: &dyn Device,
        first: usize,
        values: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Result<()> {
        let (Self(numbers), width) = (self, self.0.moduli.width);
        require(first + values.len() <= numbers.count, "more numbers than there is room for")?;
        let (count, run) = (values.len(), STAGING_BYTES / width.bytes());
        let (mut values, mut digits) = ((first..).zip(values), Vec::new());
        for start in (0..count).step_by(run) {
            digits.resize(run.min(count - start) * width.digits(), 0);
            for (digits, (index, bytes)) in digits.chunks_exact_mut(width.digits()).zip(&mut values)
            {
                // Entering Montgomery form reduces whatever fits the width.
                if 8 * bytes.len() as u64 <= width.max_bits() {
                    unpack_bytes(bytes, digits);
                } else {
                    let reduced = BigUint::from_bytes_be(bytes) % numbers.modulus_of(index);
                    unpack(reduced.iter_u64_digits(), digits);
                }
            }
            device.write(
                &numbers.buffer,
                (first + start) * width.bytes(),
                bytemuck::cast_slice(&digits),
            )?;
        }
        Ok(())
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
