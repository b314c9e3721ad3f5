//! Damgård–Jurik encryption and decryption of whole plaintexts, in constant time.
//!
//! The key's holder works modulo p^(s+1) and q^(s+1), with exponents of only one prime's length at
//! any level. Every power of a number 1 + z, where z^(s+1) = 0, is a short binomial series.

use chacha20::ChaCha20Rng;
use crypto_bigint::modular::{BoxedMontyForm as Residue, BoxedMontyParams};
use crypto_bigint::{BoxedUint, ConcatenatingMul, Limb, NonZero, Resize};
use crypto_primes::hazmat::{SetBits, SmallFactorsSieveFactory};
use crypto_primes::{Flavor, is_prime, sieve_and_find};
use hearth_kernels::secrecy::{classify, declassify};
use hearth_schemes::paillier::Level;
use hearth_schemes::{Refusal, refusal};
use num_bigint::BigUint;
use rand::SeedableRng;
use zeroize::Zeroizing;

use super::Refusable;
use super::sample::{Sampler, system_seed};

pub(super) type Secret = Zeroizing<BoxedUint>;

pub(super) fn boxed(public: &BigUint) -> BoxedUint {
    BoxedUint::from_words(public.iter_u64_digits().chain((public.bits() == 0).then_some(0)))
}

fn unsound() -> Refusal {
    refusal!(InvalidInput, "the key's modulus is not a product of two distinct odd primes")
}

/// The last `length` big-endian bytes of a value that is about to be sent.
fn publish(value: &BoxedUint, length: usize) -> Vec<u8> {
    let mut bytes = value.resize_unchecked(8 * length as u32).to_be_bytes();
    declassify(&mut bytes);
    bytes[bytes.len() - length..].to_vec()
}

pub(super) struct Primes {
    factors: [Secret; 2],
    pub n: BigUint,
}

impl Primes {
    /// The search's time shows how many candidates were discarded, and nothing that is known to
    /// help with those that were kept.
    pub fn generate(bits: u32) -> Refusable<Self> {
        let prime = |bits| {
            let mut rng = ChaCha20Rng::from_seed(*system_seed()?);
            // With two top bits set in each, the product has exactly the sum of their lengths.
            let sieve = SmallFactorsSieveFactory::new(Flavor::Any, bits, SetBits::TwoMsb);
            let found = sieve.and_then(|sieve| {
                sieve_and_find(&mut rng, sieve, |_, found| is_prime(Flavor::Any, found))
            });
            found
                .ok()
                .flatten()
                .ok_or_else(|| refusal!(Internal, "no prime of {bits} bits was found"))
        };
        let (p, q) = rayon::join(|| prime(bits / 2), || prime(bits - bits / 2));
        Ok(Self::new([p?, q?]))
    }

    pub fn new(mut factors: [BoxedUint; 2]) -> Self {
        let n = BigUint::from_bytes_be(&factors[0].concatenating_mul(&factors[1]).to_be_bytes());
        factors.iter_mut().for_each(|factor| classify(factor.as_mut_words()));
        Self { factors: factors.map(Zeroizing::new), n }
    }
}

/// The integers modulo n^(s+1), or modulo one prime's part of it.
struct Ring {
    parameters: BoxedMontyParams,
    n: Residue,
    /// Of 1 to s.
    reciprocals: Vec<Residue>,
}

impl Ring {
    fn new(mut modulus: BoxedUint, level: &Level) -> Refusable<Self> {
        // It is odd already. Saying so keeps the test below from reading a secret.
        modulus.as_mut_words()[0] |= 1;
        let parameters =
            BoxedMontyParams::new(modulus.into_odd().into_option().ok_or_else(unsound)?);
        let mut ring = Self { n: Residue::zero(&parameters), parameters, reciprocals: Vec::new() };
        ring.n = ring.reduce(&boxed(&level.n));
        ring.reciprocals =
            level.reciprocals.iter().map(|value| ring.reduce(&boxed(value))).collect();
        Ok(ring)
    }

    fn reduce(&self, value: &BoxedUint) -> Residue {
        Residue::new(value.rem(self.parameters.modulus().as_nz_ref()), &self.parameters)
    }

    fn one(&self) -> Residue {
        Residue::one(&self.parameters)
    }

    /// (1 + `z`)^`exponent`.
    fn binomial(&self, z: &Residue, exponent: &Residue) -> Residue {
        let (mut term, mut total, mut falling) = (self.one(), self.one(), exponent.clone());
        for reciprocal in &self.reciprocals {
            term = term * z * &falling * reciprocal;
            total += &term;
            falling -= self.one();
        }
        total
    }

    /// log(1 + `z`).
    fn logarithm(&self, z: &Residue) -> Residue {
        let horner = |inner: Residue, reciprocal| (reciprocal - &inner) * z;
        self.reciprocals.iter().rfold(Residue::zero(&self.parameters), horner)
    }
}

/// Uniform below any number of `bits` bits to within 2^-128, once reduced.
fn random_wide(bits: u32) -> Refusable<Secret> {
    let mut value = Zeroizing::new(BoxedUint::zero_with_precision(bits + 128));
    Sampler::new()?.fill(value.as_mut_words());
    Ok(value)
}

pub(super) struct PublicLevel {
    ring: Ring,
    plain_modulus: BoxedUint,
    bytes: usize,
}

impl PublicLevel {
    pub fn new(level: &Level) -> Refusable<Self> {
        let (ring, plain_modulus) =
            (Ring::new(boxed(&level.modulus), level)?, boxed(&level.plain_modulus));
        Ok(Self { ring, plain_modulus, bytes: level.ciphertext_bytes() })
    }

    pub fn encrypt(&self, message: &BoxedUint) -> Refusable<Vec<u8>> {
        // The power depends only on the randomness modulo n.
        Ok(self.encrypt_with(message, &*random_wide(self.plain_modulus.bits_precision())?))
    }

    pub fn encrypt_with(&self, message: &BoxedUint, randomness: &BoxedUint) -> Vec<u8> {
        let Self { ring, plain_modulus, bytes } = self;
        let mask = Zeroizing::new(ring.reduce(randomness).pow(plain_modulus));
        publish(&(ring.binomial(&ring.n, &ring.reduce(message)) * &*mask).retrieve(), *bytes)
    }
}

/// One prime's part of a level.
struct Half {
    ring: Ring,
    /// p − 1.
    order: Secret,
    /// 1/(1 − p), which is 1 + p + … + p^s.
    series: Zeroizing<Residue>,
    /// Turns log(c^(p−1)) into n times the plaintext.
    unscale: Zeroizing<Residue>,
}

impl Half {
    fn new(prime: &BoxedUint, level: &Level, unit: &BoxedUint) -> Refusable<Self> {
        let power =
            level.reciprocals.iter().fold(prime.clone(), |power, _| power.concatenating_mul(prime));
        let ring = Ring::new(power, level)?;
        let p = Zeroizing::new(ring.reduce(prime));
        let series = level.reciprocals.iter().fold(ring.one(), |sum, _| sum * &*p + ring.one());
        let unscale = Zeroizing::new(-(&series * &ring.reduce(unit)));
        Ok(Self {
            order: prime.wrapping_sub(Limb::ONE).into(),
            series: series.into(),
            unscale,
            ring,
        })
    }

    /// `value`^(p−1) − 1, which is a multiple of p.
    fn excess(&self, value: &Residue) -> Zeroizing<Residue> {
        Zeroizing::new(value.pow(&self.order) - self.ring.one())
    }

    /// The n^s-th powers are the numbers whose order divides p − 1. Any x lifts to the one of them
    /// that it is congruent to, x·(x^(p−1))^(1/(1−p)).
    fn encrypt(&self, message: &BoxedUint) -> Refusable<Residue> {
        let (ring, x) = (
            &self.ring,
            Zeroizing::new(self.ring.reduce(&*random_wide(self.order.bits_precision())?)),
        );
        let mask = Zeroizing::new(ring.binomial(&self.excess(&x), &self.series) * &*x);
        Ok(ring.binomial(&ring.n, &ring.reduce(message)) * &*mask)
    }

    fn decrypt(&self, ciphertext: &BoxedUint) -> Residue {
        self.ring.logarithm(&self.excess(&self.ring.reduce(ciphertext))) * &*self.unscale
    }
}

pub(super) struct SecretLevel {
    halves: [Half; 2],
    /// The inverse of the first half's modulus, in the second.
    bridge: Zeroizing<Residue>,
    n: NonZero<BoxedUint>,
    bytes: usize,
}

impl SecretLevel {
    pub fn new(primes: &Primes, level: &Level) -> Refusable<Self> {
        // log(1 + n) is n times a public unit.
        let public = Ring::new(boxed(&level.modulus), level)?;
        let logarithm =
            BigUint::from_bytes_be(&public.logarithm(&public.n).retrieve().to_be_bytes());
        let unit = boxed(&(logarithm / &level.n).modinv(&level.modulus).ok_or_else(unsound)?);
        let [p, q] = primes.factors.each_ref().map(|prime| Half::new(prime, level, &unit));
        let (p, q) = (p?, q?);

        // By Fermat x^(q−2) inverts x modulo q, and the series for 1/(1 + z) lifts that.
        let first = Zeroizing::new(q.ring.reduce(p.ring.parameters.modulus()));
        let rough = Zeroizing::new(first.pow(&Zeroizing::new(q.order.wrapping_sub(Limb::ONE))));
        let bridge = q.ring.binomial(&(&*rough * &*first - q.ring.one()), &-q.ring.one()) * &*rough;
        let n = boxed(&level.n).into_nz().into_option().ok_or_else(unsound)?;
        Ok(Self { halves: [p, q], bridge: bridge.into(), n, bytes: level.ciphertext_bytes() })
    }

    fn join(&self, parts: [Residue; 2]) -> Secret {
        let ([p, q], parts) = (&self.halves, Zeroizing::new(parts));
        let low = Zeroizing::new(parts[0].retrieve());
        let high = Zeroizing::new(((&parts[1] - &q.ring.reduce(&low)) * &*self.bridge).retrieve());
        let mut joined = Zeroizing::new(high.concatenating_mul(&**p.ring.parameters.modulus()));
        joined.wrapping_add_assign(&*low);
        joined
    }

    /// The message need not be reduced.
    pub fn encrypt(&self, message: &BoxedUint) -> Refusable<Vec<u8>> {
        let [p, q] = self.halves.each_ref().map(|half| half.encrypt(message));
        Ok(publish(&self.join([p?, q?]), self.bytes))
    }

    pub fn decrypt(&self, ciphertext: &BoxedUint) -> Secret {
        let multiple = self.join(self.halves.each_ref().map(|half| half.decrypt(ciphertext)));
        Zeroizing::new(multiple.div_rem(&self.n).0)
    }
}
