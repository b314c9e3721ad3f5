//! Checked parameters, with everything that follows from them. The large tables are built on first
//! use, so the ledger can try out parameters cheaply.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use hearth_kernels::ring::mersenne::MersenneRing;
use hearth_kernels::ring::{FLOAT_LIMIT, Form, KernelPlan, Modulus, Ring, ntt_primes};
use parking_lot::RwLock;

use super::noise::{Noise, product};
use super::slots::Slots;
use super::{Bound, Op, Parameters, Scheme, bfv, bgv, ckks, yashe};
use crate::circuits::bootstrap::{Bootstrapper, chain};
use crate::compile::Rules;
use crate::{Refusal, Result, refusal};

/// Scalars make kernel plans of their own, so the cache starts afresh when it reaches this size.
const MAX_CACHED_KERNEL_PLANS: usize = 1024;

/// One parameter set, ready for use. It is the same on the client and on the server.
pub struct Context {
    parameters: Parameters,
    pub(crate) noise: Noise,
    /// The ciphertext modulus, by number of limbs.
    level_moduli: Vec<Bound>,
    slots: OnceLock<Result<Slots>>,
    ring: OnceLock<Result<Arc<Ring>>>,
    mersenne: OnceLock<Result<MersenneRing>>,
    bootstrapper: OnceLock<Result<Bootstrapper>>,
    kernel_plans: RwLock<HashMap<Op, Arc<KernelPlan>>>,
}

fn built<T>(cell: &OnceLock<Result<T>>, build: impl FnOnce() -> Result<T>) -> Result<&T> {
    // Building uses the thread pool, whose threads must not block here; a race only repeats work.
    let value = cell.get().unwrap_or_else(|| {
        let value = build();
        cell.get_or_init(|| value)
    });
    value.as_ref().map_err(Refusal::clone)
}

impl Context {
    /// Checks the parameters.
    pub fn new(parameters: Parameters, allow_insecure: bool) -> Result<Self> {
        parameters.check(allow_insecure)?;
        let primes = &parameters.primes;
        Ok(Self {
            noise: Noise::new(&parameters),
            level_moduli: (0..=primes.len()).map(|limbs| product(&primes[..limbs])).collect(),
            parameters,
            slots: OnceLock::new(),
            ring: OnceLock::new(),
            mersenne: OnceLock::new(),
            bootstrapper: OnceLock::new(),
            kernel_plans: RwLock::default(),
        })
    }

    /// The parameters.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The scheme.
    pub fn scheme(&self) -> Scheme {
        self.parameters.scheme
    }

    /// N.
    pub fn degree(&self) -> usize {
        self.parameters.degree
    }

    /// The values that one ciphertext holds.
    pub fn slot_count(&self) -> usize {
        if self.scheme() == Scheme::Ckks { self.degree() / 2 } else { self.degree() }
    }

    /// The limbs of a fresh ciphertext. YASHE's one modulus counts as one. Only a bootstrap uses the
    /// primes above them.
    pub fn top_limbs(&self) -> usize {
        let Parameters { primes, bootstrapping, .. } = &self.parameters;
        bootstrapping.map_or(primes.len().max(1), chain::fresh_limbs)
    }

    /// Whether programs under these parameters can bootstrap.
    pub fn bootstraps(&self) -> bool {
        self.parameters.bootstrapping.is_some()
    }

    /// What a bootstrap is made of. It refuses parameters that have none.
    pub fn bootstrapper(&self) -> Result<&Bootstrapper> {
        built(&self.bootstrapper, || Bootstrapper::new(self))
    }

    /// The limbs of a polynomial that has `limbs` data limbs and the special ones.
    pub(crate) fn extended_limbs(&self, limbs: usize) -> usize {
        limbs + self.parameters.special_primes.len()
    }

    /// The slots in a row, which a rotation moves cyclically.
    pub(crate) fn row_length(&self) -> usize {
        self.degree() / 2
    }

    /// The form that ciphertexts are kept in. Keys are always transformed.
    pub fn form(&self) -> Form {
        match self.scheme() {
            Scheme::Bgv | Scheme::Ckks => Form::Transformed,
            Scheme::Bfv | Scheme::Yashe => Form::Coefficients,
        }
    }

    /// What all noise is a multiple of: the plaintext modulus in BGV, and otherwise 1.
    pub fn noise_multiple(&self) -> u64 {
        if self.scheme() == Scheme::Bgv { self.parameters.plain_moduli[0] } else { 1 }
    }

    /// The ring and its transforms.
    pub fn ring(&self) -> Result<&Arc<Ring>> {
        if self.scheme() == Scheme::Yashe {
            return Ok(self.mersenne_ring()?.ring());
        }
        built(&self.ring, || {
            let Parameters { degree, primes, special_primes, .. } = &self.parameters;
            Ok(Ring::new(degree.ilog2(), primes, special_primes, &self.auxiliary_primes())?.into())
        })
    }

    /// About how much host memory its tables take once they are built.
    pub fn table_bytes(&self) -> usize {
        let Parameters { primes, special_primes, plain_moduli, .. } = &self.parameters;
        let auxiliary = if self.scheme() == Scheme::Bfv { primes.len() + 3 } else { 0 };
        32 * self.degree()
            * (primes.len() + special_primes.len() + plain_moduli.len() + auxiliary + 1)
    }

    /// YASHE's ring.
    pub fn mersenne_ring(&self) -> Result<&MersenneRing> {
        built(&self.mersenne, || Ok(MersenneRing::new(self.degree().ilog2())?))
    }

    /// Enough further primes for BFV's products over the integers, on the same arithmetic.
    fn auxiliary_primes(&self) -> Vec<u64> {
        let Parameters { scheme, degree, primes, special_primes, plain_moduli, .. } =
            &self.parameters;
        let Some(&largest_plain) = plain_moduli.iter().max().filter(|_| *scheme == Scheme::Bfv)
        else {
            return Vec::new();
        };
        let used = [&primes[..], special_primes].concat();
        let widest = used.iter().map(|prime| prime.ilog2() + 1).max().unwrap_or(0);
        let bits = if 1 << widest <= FLOAT_LIMIT { 48 } else { Modulus::MAX_BITS };
        let needed = self.modulus(primes.len()) * (2.0 * *degree as f64 * largest_plain as f64);
        let count = (needed.bits() / (f64::from(bits) - 0.01)).ceil() as usize;
        ntt_primes(bits, degree.ilog2()).filter(|prime| !used.contains(prime)).take(count).collect()
    }

    pub(super) fn slots(&self) -> Result<&Slots> {
        built(&self.slots, || Slots::new(&self.parameters))
    }

    /// The ciphertext modulus at a level.
    pub(crate) fn modulus(&self, limbs: usize) -> Bound {
        self.level_moduli[limbs]
    }

    /// The prime that a ciphertext of `limbs` limbs drops next.
    pub(crate) fn last_prime(&self, limbs: usize) -> u64 {
        self.parameters.primes[limbs - 1]
    }

    /// The odd plaintext modulus at `index`.
    pub fn plain_modulus(&self, index: usize) -> Result<Modulus> {
        let modulus = self.parameters.plain_moduli.get(index).copied().and_then(Modulus::new);
        modulus
            .ok_or_else(|| refusal!(Internal, "{} has no plaintext modulus {index}", self.scheme()))
    }

    pub(crate) fn rules(&self) -> &'static dyn Rules {
        match self.scheme() {
            Scheme::Bgv => &bgv::Bgv,
            Scheme::Bfv => &bfv::Bfv,
            Scheme::Ckks => &ckks::Ckks,
            Scheme::Yashe => &yashe::Yashe,
        }
    }

    pub(crate) fn kernel_plan(&self, op: &Op) -> Result<Arc<KernelPlan>> {
        if let Some(kernel_plan) = self.kernel_plans.read().get(op) {
            return Ok(kernel_plan.clone());
        }
        let kernel_plan = Arc::new(op.build(self)?);
        let mut kernel_plans = self.kernel_plans.write();
        if kernel_plans.len() >= MAX_CACHED_KERNEL_PLANS {
            kernel_plans.clear();
        }
        kernel_plans.insert(op.clone(), kernel_plan.clone());
        Ok(kernel_plan)
    }
}
