//! What to tell someone whose result would not fit. Parameters are named in SEAL's terms, and only
//! once the ledger has admitted the formula under them.

use hearth_kernels::ring::ntt_primes;
use hearth_schemes::rlwe::{Context, Encryption, LedgerEntry};
use hearth_schemes::{Reason, Refusal, Result};

use super::Vocabulary;
use super::job::{Input, Job};
use super::keys::KeySet;
use super::value::Shape;
use crate::{Element, Parameters, Scheme};

/// SEAL's table of secure moduli ends here.
const MAX_DEGREE: usize = 32_768;

/// The largest prime that SEAL takes.
const MAX_PRIME_BITS: u32 = 60;

/// Whether other parameters could cure the refusal.
pub(super) fn is_about_room(refusal: &Refusal) -> bool {
    matches!(refusal.reason, Reason::NoiseExhausted | Reason::RangeExceeded | Reason::Imprecise)
}

pub(super) fn advise<T: Element>(job: &Job, refusal: &Refusal, words: &Vocabulary) -> Refusal {
    let current = job.ring.parameters();
    let fitting = match job.anew(current.clone(), job.scale).and_then(|job| job.plan::<T>(false)) {
        Ok(_) => Some("these parameters".into()),
        Err(_) if T::IS_EXACT => exact_parameters::<T>(job),
        Err(_) => ckks_parameters::<T>(job),
    };
    let remedy = match fitting {
        Some(parameters) => format!("It would fit on fresh encryptions under {parameters}"),
        None => "None of SEAL's usual parameters would fit it, so shorten it".into(),
    };
    let way_out = match (refusal.reason, refusal.imprecision) {
        (_, Some(missed)) => format!(". Or an atol of {:.1e} accepts it", missed.sufficient_atol()),
        (Reason::RangeExceeded, _) => format!(". Or {} lets it wrap, as SEAL would", words.wrap),
        _ if job.plan::<T>(true).is_ok() => {
            format!(". Or {} computes it regardless, perhaps wrongly", words.warn_only)
        }
        _ => String::new(),
    };
    Refusal::new(refusal.reason, format!("{refusal}\n{remedy}{way_out}"))
}

fn degrees(job: &Job) -> impl Iterator<Item = usize> {
    (job.ring.degree().ilog2()..=MAX_DEGREE.ilog2()).map(|log| 1 << log)
}

/// The least degree that fits with SEAL's default primes, and with the least plain modulus.
fn exact_parameters<T: Element>(job: &Job) -> Option<String> {
    let current = *job.ring.parameters().plain_moduli.first()?;
    for degree in degrees(job) {
        let mut parameters = Parameters::seal_default(job.ring.scheme(), degree).ok()?;
        // Residues would change with their modulus.
        let sizes = (current.ilog2() + 1..=MAX_PRIME_BITS).filter(|_| !job.wraps);
        let others = sizes.filter_map(|bits| ntt_primes(bits, degree.ilog2()).next());
        for modulus in [current].into_iter().chain(others) {
            parameters.plain_moduli = vec![modulus];
            let Ok(trial) = job.anew(parameters.clone(), 1.0) else { continue };
            match trial.plan::<T>(false) {
                Ok(_) => {
                    return Some(format!(
                        "poly_modulus_degree={degree}, plain_modulus={modulus} and the default \
                         coefficient modulus"
                    ));
                }
                Err(refusal) if refusal.reason == Reason::RangeExceeded => {}
                Err(_) => break,
            }
        }
    }
    None
}

/// The least degree, scale and number of levels that fit. If none is within the tolerance, it names
/// the first that is near the most precise, with the tolerance that they need.
fn ckks_parameters<T: Element>(job: &Job) -> Option<String> {
    let current = job.ring.parameters().scale_bits;
    let larger = [40, 50].into_iter().filter(|&bits| bits > current);
    let scales: Vec<_> = [current].into_iter().chain(larger).collect();
    let mut nearest = None::<(f64, String)>;
    for degree in degrees(job) {
        for &bits in &scales {
            let mut parameters = Parameters::empty(Scheme::Ckks, degree);
            let mut outer = ntt_primes(MAX_PRIME_BITS, degree.ilog2());
            parameters.special_primes.extend(outer.next());
            parameters.primes.extend(outer.next());
            parameters.scale_bits = bits;
            let taken = [parameters.special_primes[0], parameters.primes[0]];
            for prime in ntt_primes(bits, degree.ilog2()).filter(|prime| !taken.contains(prime)) {
                parameters.primes.push(prime);
                // It ends when the modulus is too large to be secure.
                let Ok(trial) = job.anew(parameters.clone(), f64::from(bits).exp2()) else { break };
                let primes = parameters.primes.iter().chain(&parameters.special_primes);
                let sizes: Vec<_> = primes.map(|prime| prime.ilog2() + 1).collect();
                let named = format!(
                    "poly_modulus_degree={degree}, primes of {sizes:?} bits and a scale of 2^{bits}"
                );
                let Err(refusal) = trial.plan::<T>(false) else { return Some(named) };
                let atol = refusal.imprecision.map(|missed| missed.sufficient_atol());
                let best = nearest.as_ref().map_or(f64::INFINITY, |&(best, _)| best);
                if let Some(atol) = atol.filter(|&atol| atol < best / 2.0) {
                    nearest = Some((atol, named));
                }
            }
        }
    }
    // Other primes of those sizes give a slightly different error.
    nearest.map(|(atol, named)| format!("{named}, with an atol of {:.1e}", 1.1 * atol))
}

impl Job {
    /// The same job on fresh encryptions under other parameters, with SEAL's default keys.
    fn anew(&self, parameters: Parameters, scale: f64) -> Result<Self> {
        let ring = Context::new(parameters, false)?;
        let slot_count = ring.slot_count();
        let is_exact = ring.scheme() != Scheme::Ckks;
        let lengths = self.lengths.as_ref().map(|lengths| {
            let total: usize = lengths.iter().sum();
            let starts = (0..total).step_by(slot_count);
            starts.map(|start| slot_count.min(total - start)).collect::<Vec<_>>()
        });
        let encrypt = |input: &Input| {
            let range = (!is_exact).then_some(input.range);
            let entry =
                LedgerEntry { scale, ..ring.fresh_entry(slot_count, range, ring.all_moduli()) };
            let (shape, count) = match input.shape {
                Shape::Vector => (Shape::Vector, lengths.as_ref().map_or(1, Vec::len)),
                _ if is_exact => (Shape::Repeated, 1),
                _ => (Shape::Leading, 1),
            };
            Input { shape, uploads: vec![(entry, Encryption::PublicKey); count], ..input.clone() }
        };
        Ok(Self {
            inputs: self.inputs.iter().map(encrypt).collect(),
            keys: KeySet::default_for(ring.degree()),
            formula: self.formula.clone(),
            wraps: self.wraps,
            tolerance: self.tolerance,
            ring: ring.into(),
            lengths,
            scale,
        })
    }
}
