//! Queries to byte tables. Each has a secret of its own, which encrypts nothing else.

use hearth_kernels::bits;
use hearth_kernels::ring::Factor;
use hearth_kernels::scan::{
    DEGREE, DIGIT_BITS, GALOIS, Geometry, MASK_BITS, NTT, Q, Q_BITS, SELECTOR_BITS, permuted,
    switch_modulus,
};
use hearth_kernels::secrecy::{declassify, sign_mask};
use hearth_schemes::lookup::{ERROR_BITS, Seed, polynomials};
use hearth_schemes::{Refusal, Result};
use rayon::prelude::*;
use zeroize::Zeroizing;

use super::Words;
use super::sample::Sampler;

/// A table's public polynomials, which the client derives for itself.
pub(crate) struct Encryptor {
    geometry: Geometry,
    polynomials: Vec<Factor>,
}

/// The transform of one query's secret. It can only decrypt.
pub(crate) struct OneTimeSecret(Words);

/// The transforms of an answer's masks.
pub(crate) struct Masks(Vec<u64>);

/// The residue of a value whose magnitude is below [`Q`].
pub(crate) fn residue(value: i64) -> u64 {
    (value as u64).wrapping_add(Q & sign_mask(value as u64))
}

/// The refusal of an answer that does not decrypt to what a table could hold.
pub(crate) fn damaged() -> Refusal {
    super::check::damaged("")
}

impl Encryptor {
    pub fn new(seed: &Seed, geometry: Geometry) -> Self {
        let factors = polynomials(seed, geometry).into_iter().map(|x| NTT.modulus().factor(x));
        Self { geometry, polynomials: factors.collect() }
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The coefficients of −a·s + e + m, where a is the polynomial at `index`, and the transform of m is given
    /// by its `positions`.
    fn sample(
        &self,
        secret: &[u64],
        index: usize,
        positions: impl Fn(usize) -> u64,
    ) -> Result<Words> {
        let modulus = NTT.modulus();
        let a = &self.polynomials[index * DEGREE..][..DEGREE];
        let position = |at| modulus.subtract(positions(at), modulus.scale(secret[at], a[at]));
        let mut values = Zeroizing::new(Vec::from_iter((0..DEGREE).map(position)));
        NTT.inverse(&mut values);
        for (value, &error) in
            values.iter_mut().zip(Sampler::new()?.error(DEGREE, ERROR_BITS).iter())
        {
            *value = modulus.add(*value, residue(error));
        }
        Ok(values)
    }

    /// A query that gives each row of each group the residue `weight(group, row)`, and its secret.
    pub fn encrypt(
        &self,
        weight: impl Fn(usize, usize) -> u64 + Sync,
    ) -> Result<(Vec<u8>, OneTimeSecret)> {
        let modulus = NTT.modulus();
        let ternary = Sampler::new()?.ternary(DEGREE);
        let mut secret = Zeroizing::new(Vec::from_iter(ternary.iter().copied().map(residue)));
        NTT.forward(&mut secret);
        let digit = modulus.factor(1 << DIGIT_BITS);
        let runs = self.geometry.runs();
        let part = |index: usize| {
            let mut bytes = Vec::with_capacity(8 * DEGREE);
            if let Some(&galois) = GALOIS.get(index) {
                let key = self.sample(&secret, index, |at| {
                    modulus.scale(secret[permuted(at, galois)], digit)
                })?;
                bits::pack(key.iter().copied(), Q_BITS, &mut bytes);
            } else {
                let run = index - GALOIS.len();
                let zeros = self.sample(&secret, index, |_| 0)?;
                let rows = (run % runs * DEGREE..self.geometry.height).zip(zeros.iter());
                let weights = rows.map(|(row, &zero)| modulus.add(zero, weight(run / runs, row)));
                bits::pack(
                    weights.map(|x| switch_modulus(x, SELECTOR_BITS)),
                    SELECTOR_BITS,
                    &mut bytes,
                );
            }
            declassify(&mut bytes);
            Ok(bytes)
        };
        let parts = (0..self.geometry.polynomials())
            .into_par_iter()
            .map(part)
            .collect::<Result<Vec<_>>>()?;
        Ok((parts.concat(), OneTimeSecret(secret)))
    }
}

impl Masks {
    /// The bytes of each block's.
    pub const BLOCK_BYTES: usize = DEGREE * MASK_BITS as usize / 8;

    pub fn new(bytes: &[u8]) -> Self {
        let mut values = Vec::from_iter(bits::unpack(bytes, MASK_BITS));
        values.par_chunks_exact_mut(DEGREE).for_each(|mask| NTT.forward(mask));
        Self(values)
    }
}

impl OneTimeSecret {
    /// Each column's weighted sum with its noise, where the modulus is 2^32. The `body` has `bits` for each.
    pub fn decrypt(&self, masks: &Masks, body: &[u8], bits: u32) -> Zeroizing<Vec<u32>> {
        let modulus = NTT.modulus();
        let mut phases = Zeroizing::new(Vec::from_iter(
            bits::unpack(body, bits).map(|x| (x as u32) << (32 - bits)),
        ));
        phases.par_chunks_mut(DEGREE).zip(masks.0.par_chunks(DEGREE)).for_each(|(phases, mask)| {
            // The product's coefficients are far below the prime, so they come out as integers.
            let products = mask.iter().zip(self.0.iter()).map(|(&a, &b)| modulus.multiply(a, b));
            let mut product = Zeroizing::new(Vec::from_iter(products));
            NTT.inverse(&mut product);
            for (phase, &value) in phases.iter_mut().zip(product.iter()) {
                *phase = phase.wrapping_add((modulus.centre(value) as u32) << (32 - MASK_BITS));
            }
        });
        phases
    }
}
