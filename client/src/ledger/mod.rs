//! The client's own ledger.
//!
//! It holds what the server is not told: a private range, and the true magnitudes of CKKS values.
//! Decryptions are checked against it, and not against what the server says.

mod check;
mod fresh;
mod rehearsal;

use hearth_proto::{Ledgered, v1};
use hearth_schemes::compile::Clear;
use hearth_schemes::{Result, System};

pub(crate) use self::check::{Checked, Rules};
pub(crate) use self::fresh::{Fresh, Range, Shape};
pub(crate) use self::rehearsal::rehearse;
use crate::{Description, Error, SecretKey};

/// Two scales that were computed on different machines may differ by this share.
const SCALE_TOLERANCE: f64 = 1e-12;

/// What this client knows of an encrypted vector.
#[derive(Clone, Default)]
pub(crate) struct OwnEntry {
    pub ledger: v1::Ledger,
    /// Whether its range is sealed under a key that is not at hand, so `ledger` has a stand-in.
    pub is_locked: bool,
    /// Its values, if it is a CKKS vector that was made from values in this process.
    pub values: Option<Clear>,
    /// What it was encrypted from, if that happened in this process.
    pub shape: Option<Shape>,
}

impl OwnEntry {
    /// What the server's ledger says, with its range unsealed if `key` is there to do that.
    pub fn from_public(public: v1::Ledger, key: Option<&SecretKey>) -> Result<Self> {
        let is_sealed = !public.sealed.is_empty();
        let ledger = match key {
            Some(key) if is_sealed => {
                let private = key.unseal(&public.sealed)?;
                with_private_figures(&key.system(), public, &private)?
            }
            _ => public,
        };
        Ok(Self { ledger, is_locked: is_sealed && key.is_none(), ..Self::default() })
    }

    /// Whether the server has only a stand-in for its range.
    pub fn is_private(&self) -> bool {
        !self.ledger.sealed.is_empty()
    }

    /// The description of a vector that the server knows by `public`.
    pub fn describe(&self, public: &v1::Ledger) -> Description {
        let description = Description::new(if self.is_private() { &self.ledger } else { public });
        Description { range: description.range.filter(|_| !self.is_locked), ..description }
    }

    /// The entry of a vector that the server has `admitted`, perhaps with more noise.
    pub fn uploaded(&self, system: &System, admitted: v1::Ledger) -> Result<Self> {
        let admitted = v1::Ledger { sealed: self.ledger.sealed.clone(), ..admitted };
        Ok(Self { ledger: with_private_figures(system, admitted, &self.ledger)?, ..self.clone() })
    }

    /// The entry of the copy that the server has `sent`. Only its level, its masks and the size of its
    /// guard are the server's to choose.
    pub fn downloaded(&self, system: &System, sent: &v1::Ledger) -> crate::Result<Self> {
        let expected = match system {
            System::Ring(context) => {
                let entry = context.decode_ledger(&self.ledger)?;
                context.encode_ledger(&context.shrunk(&entry, sent.primes.max(1) as usize))
            }
            _ => v1::Ledger { mask: sent.mask, ..self.ledger.clone() },
        };
        if !has_one_form(&expected, sent) {
            return Err(Error::protocol("a vector that its program cannot have made"));
        }
        let ledger =
            v1::Ledger { sealed: self.ledger.sealed.clone(), guards: sent.guards, ..expected };
        Ok(Self { ledger, shape: None, ..self.clone() })
    }
}

/// Whether ciphertexts under the two ledgers are decoded in the same way.
fn has_one_form(a: &v1::Ledger, b: &v1::Ledger) -> bool {
    let form = |x: &v1::Ledger| {
        (x.length, x.repeated_value, x.unpacked, x.primes, x.plain_moduli, x.correction_factor)
    };
    let ratio = a.scale.unwrap_or(1.0) / b.scale.unwrap_or(1.0);
    form(a) == form(b) && (a.guards > 0) == (b.guards > 0) && (ratio - 1.0).abs() <= SCALE_TOLERANCE
}

/// Gives `public` the range of `private`, and the figures that depend on a range.
fn with_private_figures(
    system: &System,
    public: v1::Ledger,
    private: &v1::Ledger,
) -> Result<v1::Ledger> {
    fn derived(context: &impl Ledgered, ledger: v1::Ledger) -> Result<v1::Ledger> {
        let derived = context.encode_ledger(&context.decode_ledger(&ledger)?);
        Ok(v1::Ledger { sealed: ledger.sealed, ..derived })
    }
    let mut ledger =
        v1::Ledger { range: private.range, warning: private.warning.clone(), ..public };
    // Only the schemes that scale their values have noise that grows with them.
    if ledger.scale.is_some() {
        ledger.noise_bits = private.noise_bits;
        ledger.deviations = private.deviations;
    }
    match system {
        System::Ring(context) => derived(&**context, ledger),
        System::Paillier(context) => derived(&**context, ledger),
        System::Lwe(context) => derived(&**context, ledger),
    }
}
