//! Ledger entries, under each family of schemes.

use std::sync::Arc;

use hearth_schemes::additive::{lwe, paillier};
use hearth_schemes::ir::Interval;
use hearth_schemes::rlwe::ckks::{Domain, Estimate};
use hearth_schemes::rlwe::{self, Bound, Fill, Scheme};
use hearth_schemes::{Result, additive, ensure};

use crate::v1::ledger::{self, Deviations};
use crate::{required, v1};

const MAX_WARNING_BYTES: usize = 1024;

/// Parameters that give a ledger its meaning.
pub trait Ledgered {
    /// The scheme's record of a vector.
    type LedgerEntry;

    /// An entry, with the figures that follow from it.
    fn encode_ledger(&self, entry: &Self::LedgerEntry) -> v1::Ledger;

    /// An entry that a vector under these parameters can have.
    fn decode_ledger(&self, ledger: &v1::Ledger) -> Result<Self::LedgerEntry>;
}

fn length(ledger: &v1::Ledger) -> usize {
    usize::try_from(ledger.length).unwrap_or(usize::MAX)
}

fn warning(ledger: &v1::Ledger) -> Result<Option<Arc<str>>> {
    let text = ledger.warning.as_str();
    ensure!(
        text.len() <= MAX_WARNING_BYTES,
        LimitExceeded,
        "a warning has at most {MAX_WARNING_BYTES} bytes"
    );
    Ok((!text.is_empty()).then(|| text.into()))
}

impl From<Interval> for v1::Interval {
    fn from(Interval { low, high }: Interval) -> Self {
        Self { low, high }
    }
}

impl From<v1::Interval> for Interval {
    fn from(v1::Interval { low, high }: v1::Interval) -> Self {
        Self { low, high }
    }
}

impl From<Domain> for ledger::Domain {
    fn from(domain: Domain) -> Self {
        match domain {
            Domain::Real(interval) => Self::Interval(interval.into()),
            Domain::Complex(radius) => Self::Radius(radius),
        }
    }
}

impl From<ledger::Domain> for Domain {
    fn from(domain: ledger::Domain) -> Self {
        match domain {
            ledger::Domain::Interval(interval) => Self::Real(interval.into()),
            ledger::Domain::Radius(radius) => Self::Complex(radius),
        }
    }
}

impl Ledgered for rlwe::Context {
    type LedgerEntry = rlwe::LedgerEntry;

    fn encode_ledger(&self, entry: &rlwe::LedgerEntry) -> v1::Ledger {
        let is_approximate = self.scheme() == Scheme::Ckks;
        let Estimate { slot, spread, spare } = entry.estimate;
        v1::Ledger {
            length: entry.length as u64,
            repeated_value: entry.fill == Fill::Repeated,
            primes: entry.limbs as u32,
            plain_moduli: entry.moduli.into(),
            depth: entry.depth,
            noise_bits: Some(entry.noise.bits()),
            range: entry.range,
            domain: entry.domain.map(Into::into),
            guards: entry.guards,
            scale: is_approximate.then_some(entry.scale),
            unit: is_approximate.then_some(entry.unit),
            deviations: is_approximate.then_some(Deviations { slot, spread, spare }),
            correction_factor: entry.correction,
            warning: entry.warning.as_deref().unwrap_or_default().into(),
            noise_budget_bits: self.noise_budget(entry),
            error_bound: self.error_bound(entry),
            error_estimate: self.error_estimate(entry),
            ..v1::Ledger::default()
        }
    }

    fn decode_ledger(&self, ledger: &v1::Ledger) -> Result<rlwe::LedgerEntry> {
        let mut entry = rlwe::LedgerEntry {
            length: length(ledger),
            fill: if ledger.repeated_value { Fill::Repeated } else { Fill::Zeros },
            limbs: if ledger.primes == 0 { self.top_limbs() } else { ledger.primes as usize },
            moduli: match ledger.plain_moduli {
                0 => self.all_moduli(),
                moduli => moduli.try_into().unwrap_or(0),
            },
            depth: ledger.depth,
            noise: ledger.noise_bits.map_or(Bound::ZERO, Bound::from_bits),
            range: ledger.range,
            domain: ledger.domain.map(Into::into),
            guards: ledger.guards,
            scale: ledger.scale.unwrap_or_else(|| self.fresh_scale()),
            unit: ledger.unit.unwrap_or(1.0),
            estimate: Estimate::default(),
            correction: ledger.correction_factor.max(1),
            warning: warning(ledger)?,
        };
        if self.scheme() == Scheme::Ckks {
            entry.estimate = match ledger.deviations {
                Some(Deviations { slot, spread, spare }) => Estimate { slot, spread, spare },
                None => self.worst_estimate(&entry),
            };
        }
        self.check_entry(&entry).map(|()| entry)
    }
}

fn encode_linear<Bounds>(entry: &additive::LedgerEntry<Bounds>) -> v1::Ledger {
    v1::Ledger {
        length: entry.length as u64,
        repeated_value: entry.repeated,
        warning: entry.warning.as_deref().unwrap_or_default().into(),
        ..v1::Ledger::default()
    }
}

fn decode_linear<Bounds>(
    ledger: &v1::Ledger,
    bounds: Bounds,
) -> Result<additive::LedgerEntry<Bounds>> {
    let length = length(ledger);
    let repeated = ledger.repeated_value;
    Ok(additive::LedgerEntry { length, repeated, warning: warning(ledger)?, bounds })
}

/// Covers what a bound loses on its way through a logarithm.
const LOGARITHM_SLACK: f64 = 1e-12;

/// Paillier's noise is its rounding error, at its scale.
impl Ledgered for paillier::Context {
    type LedgerEntry = paillier::LedgerEntry;

    fn encode_ledger(&self, entry: &paillier::LedgerEntry) -> v1::Ledger {
        let bounds = &entry.bounds;
        let scale_bits = f64::from(entry.bounds.scale_bits);
        v1::Ledger {
            noise_bits: Some(bounds.error.log2() + scale_bits + LOGARITHM_SLACK),
            range: Some(bounds.range),
            scale: Some(scale_bits.exp2()),
            unpacked: !bounds.packed,
            noise_budget_bits: self.headroom(bounds),
            mask: bounds.mask,
            error_bound: self.error_bound(bounds),
            error_estimate: self.error_bound(bounds),
            ..encode_linear(entry)
        }
    }

    fn decode_ledger(&self, ledger: &v1::Ledger) -> Result<paillier::LedgerEntry> {
        let scale = ledger.scale.unwrap_or(1.0);
        let scale_bits = scale.log2() as u32;
        ensure!(
            f64::from(scale_bits).exp2() == scale,
            InvalidInput,
            "the scale is {scale}; it must be a power of two"
        );
        let bounds = paillier::Bounds {
            packed: !ledger.unpacked,
            range: required(ledger.range, "the range")?,
            scale_bits,
            error: ledger.noise_bits.map_or(0.0, f64::exp2) / scale,
            mask: ledger.mask,
        };
        let entry = decode_linear(ledger, bounds)?;
        self.check_entry(&entry).map(|()| entry)
    }
}

impl Ledgered for lwe::Context {
    type LedgerEntry = lwe::LedgerEntry;

    fn encode_ledger(&self, entry: &lwe::LedgerEntry) -> v1::Ledger {
        v1::Ledger {
            noise_bits: Some(entry.bounds.noise.bits()),
            range: entry.bounds.range,
            noise_budget_bits: self.noise_budget(&entry.bounds),
            ..encode_linear(entry)
        }
    }

    fn decode_ledger(&self, ledger: &v1::Ledger) -> Result<lwe::LedgerEntry> {
        let noise = ledger.noise_bits.map_or(Bound::ZERO, Bound::from_bits);
        let entry = decode_linear(ledger, lwe::Bounds { noise, range: ledger.range })?;
        self.check_entry(&entry).map(|()| entry)
    }
}
