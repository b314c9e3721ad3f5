//! The names of evaluation keys.

use std::fmt;

use super::{Context, Scheme, WireFormat};
use crate::{Result, ensure};

/// A key that the server needs for some operation. It reveals nothing about the secret key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum EvaluationKey {
    /// For products of ciphertexts.
    Relinearization,
    /// For moving each row this many slots left, from 1 to N/2 − 1.
    Rotation(u32),
    /// For swapping the rows, which in CKKS conjugates.
    RowSwap,
    /// The public key, for re-randomising the results of a guest.
    Public,
}

impl fmt::Display for EvaluationKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Relinearization => formatter.write_str("relinearization"),
            Self::Rotation(steps) => write!(formatter, "rotation by {steps}"),
            Self::RowSwap => formatter.write_str("row swap"),
            Self::Public => formatter.write_str("public"),
        }
    }
}

impl Context {
    /// The power of X that a key substitutes for X, or `None` if it moves no slots. Refuses a key
    /// that these parameters have no use for.
    pub fn galois_element(&self, key: EvaluationKey) -> Result<Option<u64>> {
        let order = 2 * self.degree() as u64;
        let element = match key {
            EvaluationKey::Relinearization => return Ok(None),
            EvaluationKey::RowSwap => Some(order - 1),
            EvaluationKey::Public => None,
            EvaluationKey::Rotation(steps) => {
                let most = order / 4 - 1;
                ensure!(
                    (1..=most).contains(&steps.into()),
                    InvalidInput,
                    "a rotation key moves from 1 to {most} slots, not {steps}"
                );
                // The order divides 2^64, so wrapping loses nothing.
                Some(3u64.wrapping_pow(steps) % order)
            }
        };
        ensure!(self.scheme() != Scheme::Yashe, Unsupported, "yashe has no {key} key");
        Ok(element)
    }

    /// The wire form of each digit of a key, and the number of digits.
    pub fn key_layout(&self, key: EvaluationKey, seeded: bool) -> Result<(WireFormat, usize)> {
        self.galois_element(key)?;
        let (format, digits) = self.key_format(seeded)?;
        Ok((format, if key == EvaluationKey::Public { 1 } else { digits }))
    }
}
