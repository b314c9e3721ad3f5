//! What a file holds. SEAL does not say, but each kind has its first inner object somewhere else.

use std::fmt;

use hearth_schemes::{Refusal, refusal};

use super::frame::{HEADER_BYTES, MAGIC, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Parameters,
    /// A public key looks the same, up to its number of primes.
    Ciphertext,
    Plaintext,
    SecretKey,
    RelinKeys,
    GaloisKeys,
}

/// Relinearization keys have one entry for each power of the secret, and Galois keys N.
const MAX_RELIN_ENTRIES: u64 = 16;

impl Kind {
    /// Judges by the first hundred bytes of a body.
    pub fn of(body: &[u8]) -> Option<Self> {
        let nests_at =
            |offset| body.get(offset..).is_some_and(|rest: &[u8]| rest.starts_with(&MAGIC));
        let word_at = |offset| Reader(body.get(offset..)?).word().ok();
        // A level's digest may contain the magic number, so each needs a second sign: a modulus's
        // length, or a degree.
        if nests_at(17) && word_at(25) == Some(HEADER_BYTES as u64 + 8) {
            return Some(Self::Parameters);
        }
        if nests_at(73) && word_at(41).is_some_and(u64::is_power_of_two) {
            return Some(Self::Ciphertext);
        }
        let mut reader = Reader(body);
        let level = reader.array::<32>().ok()?;
        let count = reader.word().ok()?;
        let next = reader.word().ok()?;
        // In a plaintext `next` is the scale, and in keys the first entry's number of digits.
        let is_scale = next >> 32 != 0;
        match count {
            // A secret key is saved as an unscaled plaintext that has been transformed.
            _ if is_scale && nests_at(48) => {
                Some(match level != [0; 32] && next == 1f64.to_bits() {
                    true => Self::SecretKey,
                    false => Self::Plaintext,
                })
            }
            _ if is_scale => None,
            1..=MAX_RELIN_ENTRIES => Some(Self::RelinKeys),
            _ => count.is_power_of_two().then_some(Self::GaloisKeys),
        }
    }

    pub fn in_place_of(self, wanted: Self) -> Refusal {
        match self {
            Self::SecretKey => refusal!(
                InvalidInput,
                "it holds a secret key, which must stay with you and was not sent; give {wanted}"
            ),
            _ => refusal!(InvalidInput, "it holds {self}, not {wanted}"),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Parameters => "encryption parameters",
            Self::Ciphertext => "a ciphertext",
            Self::Plaintext => "a plaintext",
            Self::SecretKey => "a secret key",
            Self::RelinKeys => "relinearization keys",
            Self::GaloisKeys => "Galois keys",
        })
    }
}
