//! The device primitives that programs are lowered to, by name.

use hearth_kernels::ring::{Form, Modulus, Recipe};

use super::{Context, Scheme};
use crate::{Result, refusal};

/// See the methods of `Ring` and `MersenneRing` for their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Transform { polys: usize, limbs: usize, form: Form },
    Expand { limbs: usize, source: u64 },
    Scale { input_limbs: usize, limbs: usize, weight: i128 },
    Add { limbs: usize, b_polys: usize, weights: [i128; 2] },
    Dot { limbs: usize, terms: usize },
    DropPrime { limbs: usize },
    Multiply { limbs: usize },
    MultiplyScaled { limbs: usize, plain_modulus: u64 },
    Automorphism { limbs: usize, galois: u64 },
    MersenneAdd { subtract: bool },
}

impl Op {
    pub fn build(self, context: &Context) -> Result<Recipe> {
        let (ring, form, multiple) = (context.ring()?, context.form(), context.noise_multiple());
        Ok(match self {
            Self::Transform { polys, limbs, form } => ring.transform(polys, limbs, form)?,
            Self::Expand { limbs, source } => ring.expand(
                limbs,
                Modulus::new(source).ok_or_else(|| refusal!(Internal, "a bad source modulus"))?,
            )?,
            Self::Scale { input_limbs, limbs, weight } => ring.scale(input_limbs, limbs, weight)?,
            Self::Add { limbs, b_polys, weights } => ring.add(limbs, b_polys, weights)?,
            Self::Dot { limbs, terms } => ring.dot(limbs, terms)?,
            Self::DropPrime { limbs } => ring.drop_prime(limbs, form, multiple)?,
            Self::Multiply { limbs } => ring.multiply(limbs, multiple)?,
            Self::MultiplyScaled { plain_modulus, .. } if context.scheme() == Scheme::Yashe => {
                context.mersenne_ring()?.multiply(plain_modulus)
            }
            Self::MultiplyScaled { limbs, plain_modulus } => {
                ring.multiply_scaled(limbs, plain_modulus)?
            }
            Self::Automorphism { limbs, galois } => {
                ring.automorphism(limbs, galois, form, multiple)?
            }
            Self::MersenneAdd { subtract } => context.mersenne_ring()?.add(subtract),
        })
    }
}
