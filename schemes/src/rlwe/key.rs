//! The names of evaluation keys.

use std::fmt;

use super::{Context, Scheme, WireFormat};
use crate::{Refusal, Result, ensure, refusal};

/// The most keys that a refusal lists.
const MAX_LISTED: usize = 20;

/// A key that the server needs for some operation. It reveals nothing about the secret key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum EvaluationKey {
    /// For products of ciphertexts.
    Relinearization,
    /// For moving each row this many slots left, from 1 to N/2 − 1. Its Galois element is 3 to that
    /// power.
    Rotation(u32),
    /// For swapping the rows, which in CKKS conjugates. Its Galois element is 2N − 1.
    RowSwap,
    /// The public key, for re-randomising the results of a guest.
    Public,
    /// For substituting X to this odd power, from 3 to 2N − 1, for X. If that is a rotation or the row
    /// swap, it is the same key.
    Galois(u32),
    /// All of the keys that a bootstrap needs. It names no key of its own.
    Bootstrapping,
    /// For switching to a bootstrap's sparse secret. It has only the first prime and one special prime,
    /// since that secret could not protect a larger modulus.
    ToSparse,
    /// For switching back from the sparse secret, with X to this odd power substituted for X.
    FromSparse(u32),
}

impl fmt::Display for EvaluationKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Relinearization => formatter.write_str("relinearization"),
            Self::Rotation(steps) => write!(formatter, "rotation by {steps}"),
            Self::RowSwap => formatter.write_str("row swap"),
            Self::Public => formatter.write_str("public"),
            Self::Galois(element) => write!(formatter, "Galois element {element}"),
            Self::Bootstrapping => formatter.write_str("bootstrapping"),
            Self::ToSparse => formatter.write_str("to-sparse"),
            Self::FromSparse(element) => write!(formatter, "from-sparse {element}"),
        }
    }
}

/// An evaluation key, whole or trimmed to a level. A session may hold several forms of one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyName {
    /// What it is for.
    pub key: EvaluationKey,
    /// If it is trimmed, the most primes that a ciphertext may have for it to serve.
    pub primes: Option<u32>,
}

impl From<EvaluationKey> for KeyName {
    fn from(key: EvaluationKey) -> Self {
        Self { key, primes: None }
    }
}

impl fmt::Display for KeyName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.primes {
            None => self.key.fmt(formatter),
            Some(primes) => write!(formatter, "{primes}-prime {}", self.key),
        }
    }
}

/// The size of an evaluation key.
#[derive(Clone, Copy)]
pub struct KeyShape {
    /// Its data primes, from the first.
    pub limbs: usize,
    /// Its special primes, from the first.
    pub special: usize,
    /// The data primes of each digit.
    pub digit_width: usize,
}

/// The refusal of a program that needs these keys, which its session lacks.
pub fn missing_keys(missing: &[KeyName]) -> Refusal {
    if missing.contains(&EvaluationKey::Public.into()) {
        return refusal!(
            MissingKey,
            "the session has no public key, so the result would show its plaintext operands to the \
             key's owner. The owner must issue a compute token with the secret key at hand, or you \
             must accept that with public_operands"
        );
    }
    let listed: Vec<_> = missing.iter().take(MAX_LISTED).map(ToString::to_string).collect();
    let more = match missing.len() - listed.len() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    refusal!(MissingKey, "upload these evaluation keys first: {}{more}", listed.join(", "))
}

impl Context {
    /// The power of X that a key substitutes for X, or `None` if it is not for moving slots. Refuses
    /// a key that these parameters have no use for.
    pub fn galois_element(&self, key: EvaluationKey) -> Result<Option<u64>> {
        let order = 2 * self.degree() as u64;
        let element = match key {
            EvaluationKey::Relinearization => return Ok(None),
            EvaluationKey::RowSwap => Some(order - 1),
            EvaluationKey::Public => None,
            EvaluationKey::Bootstrapping => {
                return Err(refusal!(
                    InvalidInput,
                    "the bootstrapping keys must be named one by one"
                ));
            }
            EvaluationKey::ToSparse | EvaluationKey::FromSparse(_) => {
                let is_used = self.bootstrapper()?.keys().iter().any(|name| name.key == key);
                ensure!(is_used, InvalidInput, "a bootstrap uses no {key} key");
                None
            }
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
            EvaluationKey::Galois(element) => {
                ensure!(
                    element % 2 == 1 && (3..order).contains(&element.into()),
                    InvalidInput,
                    "a Galois element is odd and from 3 to {}, not {element}",
                    order - 1
                );
                Some(element.into())
            }
        };
        ensure!(self.scheme() != Scheme::Yashe, Unsupported, "yashe has no {key} key");
        Ok(element)
    }

    /// The one name that a key goes by, however it was asked for. Refuses a key that these
    /// parameters cannot have.
    pub fn canonical_name(&self, KeyName { key, primes }: KeyName) -> Result<KeyName> {
        let element = self.galois_element(key)?;
        let key = match key {
            EvaluationKey::Galois(_) => {
                let rotations = (1..self.row_length() as u32).map(EvaluationKey::Rotation);
                let mut usual = rotations.chain([EvaluationKey::RowSwap]);
                usual.find(|&usual| self.galois_element(usual) == Ok(element)).unwrap_or(key)
            }
            _ => key,
        };
        let top = self.top_limbs() as u32;
        let primes = primes.filter(|&primes| primes != top);
        if let Some(primes) = primes {
            let most = self.parameters().primes.len() as u32;
            ensure!(
                (1..=most).contains(&primes),
                InvalidInput,
                "a key can be trimmed to from 1 to {most} primes, not {primes}"
            );
            let is_fixed = matches!(
                key,
                EvaluationKey::Public | EvaluationKey::ToSparse | EvaluationKey::FromSparse(_)
            );
            ensure!(!is_fixed, InvalidInput, "the {key} key cannot be trimmed");
        }
        Ok(KeyName { key, primes })
    }

    /// Whether a device holds keys in the form that they are sent in. YASHE's are transformed first.
    pub fn keeps_keys_as_sent(&self) -> bool {
        self.scheme() != Scheme::Yashe
    }

    /// The data limbs of a key.
    pub fn key_limbs(&self, name: KeyName) -> usize {
        self.key_shape(name).limbs
    }

    /// The primes and the digits of a key.
    pub fn key_shape(&self, name: KeyName) -> KeyShape {
        let one_digit = |limbs| KeyShape { limbs, special: 1, digit_width: limbs };
        let special = self.parameters().special_primes.len();
        let limbs = name.primes.map_or(self.top_limbs(), |primes| primes as usize);
        match name.key {
            EvaluationKey::ToSparse => one_digit(1),
            EvaluationKey::FromSparse(_) => one_digit(self.parameters().primes.len()),
            EvaluationKey::Public => KeyShape { limbs, special, digit_width: limbs },
            _ => KeyShape { limbs, special, digit_width: special },
        }
    }

    /// The wire form of each digit of a key, and the number of digits.
    pub fn key_layout(&self, name: KeyName, seeded: bool) -> Result<(WireFormat, usize)> {
        self.shaped_key_format(self.key_shape(self.canonical_name(name)?), seeded)
    }

    /// The bytes that a key takes on the wire, as a secret key's holder sends it.
    pub fn key_bytes(&self, name: KeyName) -> Result<usize> {
        let is_seeded = self.scheme() != Scheme::Yashe;
        let (format, digits) = self.shaped_key_format(self.key_shape(name), is_seeded)?;
        Ok(digits * format.bytes())
    }

    /// The bytes that a key takes on a device.
    pub fn resident_key_bytes(&self, name: KeyName) -> Result<usize> {
        let (format, digits) = self.shaped_key_format(self.key_shape(name), false)?;
        Ok(digits * format.words() * size_of::<u64>())
    }

    /// The widest form of each key among these `names`. It serves wherever the others would.
    pub fn widest_keys(&self, names: &[KeyName]) -> Vec<KeyName> {
        let mut names = names.to_vec();
        names.sort_by_key(|&name| (name.key, std::cmp::Reverse(self.key_limbs(name))));
        names.dedup_by_key(|name| name.key);
        names
    }

    /// The keys that these `names` are asked for by. Those of a bootstrap count as one.
    pub fn key_requests(&self, names: &[KeyName]) -> Vec<EvaluationKey> {
        let own = self.bootstrapper().map(|bootstrapper| bootstrapper.keys()).unwrap_or_default();
        let request = |name: &KeyName| match own.contains(name) {
            true => EvaluationKey::Bootstrapping,
            false => name.key,
        };
        let mut keys: Vec<_> = names.iter().map(request).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }
}
