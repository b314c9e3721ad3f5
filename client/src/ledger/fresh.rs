//! The ledger entries of a new encryption: one for the server, and one for this client.

use hearth_proto::{Ledgered, v1};
use hearth_schemes::additive::{lwe, paillier};
use hearth_schemes::rlwe::ckks::Domain;
use hearth_schemes::rlwe::{self, Bound, Encryption, Scheme};
use hearth_schemes::{Result, System, additive, refusal};

/// What the server is told about the magnitude of a vector's values.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Range {
    /// Nothing, except that CKKS shows it in steps of 2^16.
    Private,
    Declared(f64),
    Wrapping,
}

/// All that the ledger needs to know of a plaintext.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub length: usize,
    pub is_exact: bool,
    pub largest: f64,
    pub range: Range,
    /// What CKKS tells the server of values whose range is declared.
    pub domain: Option<Domain>,
    /// The plaintext moduli to hold it under, if not all.
    pub moduli: Option<u8>,
    pub encryption: Encryption,
}

/// The ledger entries of a new encryption.
pub(crate) struct Fresh {
    pub public: v1::Ledger,
    pub own: v1::Ledger,
}

impl Shape {
    /// Refuses values that do not fit the system.
    pub fn admit(&self, system: &System) -> Result<Fresh> {
        match system {
            System::Ring(context) => self.admit_ring(context),
            System::Paillier(context) => self.admit_paillier(context),
            System::Lwe(context) => self.admit_lwe(context),
        }
    }

    /// The range, with `private` standing for one that is.
    fn range_or(&self, private: f64) -> Option<f64> {
        match self.range {
            Range::Private => Some(private),
            Range::Declared(range) => Some(range),
            Range::Wrapping => None,
        }
    }

    fn linear_entry<Bounds>(&self, bounds: Bounds) -> additive::LedgerEntry<Bounds> {
        additive::LedgerEntry { length: self.length, repeated: false, warning: None, bounds }
    }

    fn admit_ring(&self, context: &rlwe::Context) -> Result<Fresh> {
        let moduli = self.moduli.unwrap_or(context.all_moduli());
        let entry = context.fresh_entry(self.length, self.range_or(self.largest), moduli);
        let is_private = self.range == Range::Private;
        let (public, own_range) = match context.scheme() {
            Scheme::Ckks if is_private => (context.with_coarse_unit(entry), Some(self.largest)),
            Scheme::Ckks => {
                let entry = rlwe::LedgerEntry { domain: self.domain, ..entry };
                (context.with_declared_unit(entry), Some(self.largest))
            }
            _ => (
                rlwe::LedgerEntry { range: self.range_or(0.0), ..entry },
                self.range_or(self.largest),
            ),
        };
        let own = rlwe::LedgerEntry { range: own_range, ..public.clone() };
        let own = context.admit(own, self.encryption, false)?;
        let public = context.admit(public, self.encryption, is_private)?;
        Ok(Fresh {
            public: context.encode_ledger(&rlwe::LedgerEntry { warning: None, ..public }),
            own: context.encode_ledger(&own),
        })
    }

    fn admit_paillier(&self, context: &paillier::Context) -> Result<Fresh> {
        let scale_bits = if self.is_exact { 0 } else { context.parameters.scale_bits };
        let ledger = |private: f64| -> Result<v1::Ledger> {
            let range = self.range_or(private).ok_or_else(|| {
                refusal!(InvalidInput, "paillier's slots do not wrap around, so it needs a range")
            })?;
            let entry = self.linear_entry(paillier::Bounds::fresh(range, scale_bits));
            Ok(context.encode_ledger(&context.admit(entry, false)?))
        };
        // With no guard, the server's masks take the half of a slot that it believes to be free.
        let margin = if context.parameters.guard_bits == 0 { 2.0 } else { 1.0 };
        Ok(Fresh { own: ledger(margin * self.largest)?, public: ledger(0.0)? })
    }

    fn admit_lwe(&self, context: &lwe::Context) -> Result<Fresh> {
        let ledger = |private: f64| -> Result<v1::Ledger> {
            let bounds = lwe::Bounds { noise: Bound::ZERO, range: self.range_or(private) };
            let entry = context.admit(self.linear_entry(bounds), self.encryption, false)?;
            Ok(context.encode_ledger(&entry))
        };
        Ok(Fresh { own: ledger(self.largest)?, public: ledger(0.0)? })
    }
}
