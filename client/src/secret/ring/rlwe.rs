//! The keys that BGV, BFV and CKKS share. A ciphertext (c0, c1) has the phase c0 + c1·s.

use std::ops::Range;

use hearth_kernels::ring::{Conversion, Form, Modulus, Ntt, Ring};
use hearth_kernels::secrecy::declassify;
use hearth_schemes::rlwe::{Context, ERROR_BITS, EvaluationKey, KeyName, WireFormat};
use hearth_schemes::{Result, ensure};
use zeroize::Zeroizing;

use super::Words;
use crate::secret::check::{all, reveal};
use crate::secret::sample::{Sampler, system_seed};

/// Calls `update` with the prime's transform, and the limb, for each limb of one polynomial.
fn for_each_limb(ring: &Ring, poly: &mut [u64], mut update: impl FnMut(usize, &Ntt, &mut [u64])) {
    let limbs = poly.chunks_exact_mut(ring.degree()).zip(ring.transforms());
    limbs.enumerate().for_each(|(index, (limb, ntt))| update(index, ntt, limb));
}

/// Sets a[i] to `operation`(a[i], b[i]) modulo each limb's prime. `b` may have more limbs.
fn combine(ring: &Ring, a: &mut [u64], b: &[u64], operation: fn(Modulus, u64, u64) -> u64) {
    for_each_limb(ring, a, |index, ntt, limb| {
        let pairs = limb.iter_mut().zip(&b[index * ring.degree()..]);
        pairs.for_each(|(a, &b)| *a = operation(ntt.modulus(), *a, b));
    });
}

fn forward(ring: &Ring, poly: &mut [u64]) {
    for_each_limb(ring, poly, |_, ntt, limb| ntt.forward(limb));
}

fn inverse(ring: &Ring, poly: &mut [u64]) {
    for_each_limb(ring, poly, |_, ntt, limb| ntt.inverse(limb));
}

/// The residues of `multiple` times a small polynomial, at the first `limbs` primes.
fn residues(ring: &Ring, small: &[i64], multiple: u64, limbs: usize) -> Words {
    let mut poly = Zeroizing::new(vec![0; limbs * ring.degree()]);
    for_each_limb(ring, &mut poly, |_, ntt, limb| {
        for (residue, &value) in limb.iter_mut().zip(small) {
            *residue = ntt.modulus().reduce_signed(i128::from(value).wrapping_mul(multiple.into()));
        }
    });
    poly
}

/// The transform of a fresh ternary polynomial, at the data and special primes.
fn ternary(ring: &Ring, sampler: &mut Sampler) -> Words {
    let mut poly = residues(ring, &sampler.ternary(ring.degree()), 1, ring.special().end);
    forward(ring, &mut poly);
    poly
}

fn error(context: &Context, limbs: usize) -> Result<Words> {
    let small = Sampler::new()?.error(context.degree(), ERROR_BITS);
    Ok(residues(context.ring()?, &small, context.noise_multiple(), limbs))
}

/// The transform of s, at the data and special primes.
pub(super) struct SecretKey(Words);

/// An encryption of zero at the data and special primes, transformed.
pub(super) struct PublicKey([Vec<u64>; 2]);

impl SecretKey {
    pub fn generate(context: &Context, sampler: &mut Sampler) -> Result<Self> {
        Ok(Self(ternary(context.ring()?, sampler)))
    }

    /// One signed byte for each coefficient.
    pub fn save(&self, ring: &Ring) -> Zeroizing<Vec<u8>> {
        let mut limb = Zeroizing::new(self.0[..ring.degree()].to_vec());
        inverse(ring, &mut limb);
        let prime = ring.moduli(0..1)[0];
        Zeroizing::new(limb.iter().map(|&residue| prime.centre(residue) as u8).collect())
    }

    pub fn load(ring: &Ring, bytes: &[u8]) -> Result<Self> {
        let is_ternary = reveal(all(bytes.iter().map(|byte| byte.wrapping_add(1) < 3)));
        ensure!(is_ternary && bytes.len() == ring.degree(), InvalidInput, "the key is malformed");
        let small = Zeroizing::new(Vec::from_iter(bytes.iter().map(|&byte| i64::from(byte as i8))));
        let mut poly = residues(ring, &small, 1, ring.special().end);
        forward(ring, &mut poly);
        Ok(Self(poly))
    }

    /// poly·s, for a polynomial in `form`.
    fn times(&self, ring: &Ring, poly: &[u64], form: Form) -> Words {
        let mut product = Zeroizing::new(poly.to_vec());
        if form == Form::Coefficients {
            forward(ring, &mut product);
        }
        combine(ring, &mut product, &self.0, Modulus::multiply);
        if form == Form::Coefficients {
            inverse(ring, &mut product);
        }
        product
    }

    /// Turns the wanted `phase` into c0, and packs it behind the seed of c1. The limbs at `trimmed` are
    /// left out, as `format` expects.
    fn mask(
        &self,
        ring: &Ring,
        format: &WireFormat,
        mut phase: Words,
        form: Form,
        trimmed: Range<usize>,
    ) -> Result<Vec<u8>> {
        let gap = trimmed.start * ring.degree()..trimmed.end * ring.degree();
        let mut bytes = system_seed()?.to_vec();
        let mut uniform = format.expand(&bytes);
        uniform.splice(gap.start..gap.start, std::iter::repeat_n(0, gap.len()));
        combine(ring, &mut phase, &self.times(ring, &uniform, form), Modulus::subtract);
        phase.drain(gap);
        declassify(&mut phase);
        format.pack(&phase, &mut bytes);
        Ok(bytes)
    }

    /// Encrypts an encoded message, given by its coefficients.
    pub fn encrypt(&self, context: &Context, message: &[u64]) -> Result<Vec<u8>> {
        let (ring, limbs) = (context.ring()?, context.top_limbs());
        let mut phase = error(context, limbs)?;
        combine(ring, &mut phase, message, Modulus::add);
        if context.form() == Form::Transformed {
            forward(ring, &mut phase);
        }
        self.mask(ring, &context.ciphertext_format(limbs, true)?, phase, context.form(), 0..0)
    }

    /// An encryption of zero at a key's primes, after `offset` has changed its transformed phase.
    fn key_part(
        &self,
        context: &Context,
        name: KeyName,
        offset: impl FnMut(usize, &Ntt, &mut [u64]),
    ) -> Result<Vec<u8>> {
        let ring = context.ring()?;
        let mut phase = error(context, ring.special().end)?;
        forward(ring, &mut phase);
        for_each_limb(ring, &mut phase, offset);
        let trimmed = context.key_limbs(name)..context.top_limbs();
        self.mask(ring, &context.key_layout(name, true)?.0, phase, Form::Transformed, trimmed)
    }

    pub fn public_key(&self, context: &Context) -> Result<PublicKey> {
        let zero = self.key_part(context, EvaluationKey::Public.into(), |_, _, _| {})?;
        PublicKey::unpack(&context.key_format(true)?.0, &zero)
    }

    /// Hides P·s², or P·s(X^g), at the primes of one digit. The public key hides nothing.
    pub fn key_digit(&self, context: &Context, name: KeyName, digit: usize) -> Result<Vec<u8>> {
        let ring = context.ring()?;
        let galois = context.galois_element(name.key)?;
        let primes = ring.digits(context.top_limbs()).nth(digit).unwrap_or(0..0);
        self.key_part(context, name, |index, ntt, limb| {
            if name.key == EvaluationKey::Public || !primes.contains(&index) {
                return;
            }
            let (prime, secret) = (ntt.modulus(), &self.0[index * ring.degree()..]);
            let special = prime.factor(prime.product_of(&ring.moduli(ring.special())));
            for (position, value) in limb.iter_mut().enumerate() {
                let source = match galois {
                    Some(element) => secret[ring.permuted_index(position, element)],
                    None => prime.multiply(secret[position], secret[position]),
                };
                *value = prime.add(*value, prime.scale(source, special));
            }
        })
    }

    /// The coefficients of a ciphertext's phase.
    pub fn phase(&self, context: &Context, ciphertext: &[u64]) -> Result<Words> {
        let (ring, (first, second)) = (context.ring()?, ciphertext.split_at(ciphertext.len() / 2));
        let mut phase = self.times(ring, second, context.form());
        combine(ring, &mut phase, first, Modulus::add);
        if context.form() == Form::Transformed {
            inverse(ring, &mut phase);
        }
        Ok(phase)
    }
}

impl PublicKey {
    pub fn unpack(format: &WireFormat, bytes: &[u8]) -> Result<Self> {
        let mut first = format.unpack(bytes)?;
        let second = first.split_off(first.len() / 2);
        Ok(Self([first, second]))
    }

    pub fn pack(&self, format: &WireFormat) -> Vec<u8> {
        let mut bytes = Vec::new();
        format.pack(&self.0.concat(), &mut bytes);
        bytes
    }

    /// Encrypts zero at all primes, divides the noise away with the special ones, and adds the
    /// encoded message.
    pub fn encrypt(&self, context: &Context, message: &[u64]) -> Result<Vec<u8>> {
        let (ring, multiple) = (context.ring()?, context.noise_multiple());
        let (data, special) = (ring.moduli(ring.data()), ring.moduli(ring.special()));
        let remainder =
            Conversion::new(&special, &data, |prime| prime.invert(multiple), |_| multiple);
        let blinding = ternary(ring, &mut Sampler::new()?);

        let mut words = Vec::new();
        for (component, message) in self.0.iter().zip([Some(message), None]) {
            let mut poly = blinding.clone();
            combine(ring, &mut poly, component, Modulus::multiply);
            inverse(ring, &mut poly);
            combine(ring, &mut poly, &error(context, ring.special().end)?, Modulus::add);

            let (kept, dropped) = poly.split_at_mut(data.len() * ring.degree());
            let mut excess = Zeroizing::new(vec![0; kept.len()]);
            remainder.apply(dropped, &mut excess);
            combine(ring, kept, &excess, Modulus::subtract);
            for_each_limb(ring, kept, |_, ntt, limb| {
                let prime = ntt.modulus();
                let divisor = prime.factor(prime.invert(prime.product_of(&special)));
                limb.iter_mut().for_each(|value| *value = prime.scale(*value, divisor));
            });
            if let Some(message) = message {
                combine(ring, kept, message, Modulus::add);
            }
            if context.form() == Form::Transformed {
                forward(ring, kept);
            }
            declassify(kept);
            words.extend_from_slice(kept);
        }
        let mut bytes = Vec::new();
        context.ciphertext_format(data.len(), false)?.pack(&words, &mut bytes);
        Ok(bytes)
    }
}
