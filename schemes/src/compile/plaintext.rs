//! The plaintexts that a plan names. Each is encoded only when the plan is bound.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::Result;
use crate::circuits::{Encoding, conceal};
use crate::ir::{Axis, Matrix, Number};
use crate::rlwe::{Context, LedgerEntry};

/// The values of a plaintext operand.
#[derive(Clone)]
pub(crate) enum PlainVector {
    Listed(Arc<[Number]>),
    /// One value in every position.
    Constant(Number),
    /// One at the first position along an axis, and zero at the others.
    AxisStart(Axis),
}

/// What one ciphertext's slots meet of a plaintext operand. The other slots meet zero.
#[derive(Clone)]
pub(crate) struct PlainPart {
    pub vector: PlainVector,
    pub positions: Range<usize>,
}

impl PlainPart {
    pub fn values(&self) -> Cow<'_, [Number]> {
        match &self.vector {
            PlainVector::Listed(values) => Cow::from(&values[self.positions.clone()]),
            &PlainVector::Constant(value) => Cow::from(vec![value; self.positions.len()]),
            PlainVector::AxisStart(Axis { length, stride }) => {
                let is_start = |position: usize| (position / stride).is_multiple_of(*length);
                self.positions.clone().map(|at| Number::Integer(is_start(at).into())).collect()
            }
        }
    }
}

/// One polynomial, or two. `modulus` is the index of a plaintext modulus.
pub(crate) enum Plaintext {
    /// What a ciphertext under `entry` must add to gain values of up to `largest`, in all its limbs.
    Addend { values: PlainPart, largest: f64, entry: Arc<LedgerEntry>, modulus: usize },
    /// A factor, in one limb.
    Factor { values: PlainPart, scale: f64, modulus: usize },
    /// A factor that is one of a matrix's diagonals.
    Diagonal { matrix: Arc<Matrix>, encoding: Arc<Encoding>, index: usize },
    /// The random factor of a new encryption, in one limb.
    Blinding,
    /// The two random errors of a new encryption, in all limbs.
    Errors { limbs: usize, flood_bits: u32 },
}

impl Plaintext {
    pub fn words(&self, context: &Context) -> usize {
        let limbs = match self {
            Self::Addend { entry, .. } => entry.limbs,
            Self::Factor { .. } | Self::Diagonal { .. } | Self::Blinding => 1,
            Self::Errors { limbs, .. } => 2 * limbs,
        };
        limbs * context.degree()
    }

    /// The plaintext's coefficients. Random ones are new each time.
    pub fn encode(&self, context: &Context) -> Result<Vec<u64>> {
        match self {
            Self::Addend { values, largest, entry, modulus } => {
                Ok(context.encode(&values.values(), *largest, entry, *modulus)?.to_vec())
            }
            Self::Factor { values, scale, modulus } => {
                context.encode_factor(&values.values(), *scale, *modulus)
            }
            Self::Diagonal { matrix, encoding, index } => encoding.encode(context, matrix, *index),
            Self::Blinding => Ok(conceal::ternary(context.degree())),
            &Self::Errors { limbs, flood_bits } => conceal::errors(context, limbs, flood_bits),
        }
    }
}
