//! Many inverses from one: three products each, and a single inversion on the host.

use num_bigint::BigUint;

use super::{Numbers, Recorder, Residues};
use crate::{Device, Result};

/// Numbers under one modulus, then the products of their two halves, and so on up to one number.
pub struct ProductTree {
    levels: Vec<Numbers>,
    root: Residues,
}

impl ProductTree {
    /// Multiplies `numbers` together, keeping every level.
    pub fn new(recorder: &mut Recorder, numbers: &Numbers) -> Result<Self> {
        let (mut levels, mut top) = (Vec::new(), numbers.clone());
        while top.count > 1 {
            let half = top.count.div_ceil(2);
            let above = recorder.multiply(top.cycled(), top.rotated(half, 2 * half), half)?;
            levels.push(std::mem::replace(&mut top, above));
        }
        Ok(Self { levels, root: recorder.from_montgomery(&top)? })
    }

    /// The inverse of the product of all, once the tree's work has run. There is none if one of the
    /// numbers is not a unit.
    pub fn invert_root(&self, device: &dyn Device) -> Result<Option<BigUint>> {
        let modulus = &self.root.0.moduli.values[0];
        Ok(self.root.read(device)?.first().and_then(|root| root.modinv(modulus)))
    }

    /// The inverse of each number, from that of the root.
    pub fn invert(&self, recorder: &mut Recorder, root_inverse: BigUint) -> Result<Numbers> {
        let mut inverses = recorder.upload(&self.root.0.moduli, &[root_inverse])?;
        for level in self.levels.iter().rev() {
            let partners = level.rotated(inverses.count, 2 * inverses.count);
            inverses = recorder.multiply(inverses.cycled(), partners, level.count)?;
        }
        Ok(inverses)
    }
}
