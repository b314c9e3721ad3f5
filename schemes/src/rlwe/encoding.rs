//! Between slot values and polynomials. The client passes secrets through these, so no branch or
//! address depends on a value, and what they return is wiped.

use hearth_kernels::ring::Modulus;
use num_complex::Complex64;
use zeroize::Zeroizing;

use super::{Context, LedgerEntry, Scheme};
use crate::ir::Number;
use crate::{Result, ensure};

impl Context {
    /// The polynomial modulo plaintext modulus `index` whose first slots hold `values`, and the
    /// others zero.
    pub(crate) fn encode_residues(
        &self,
        values: &[Number],
        index: usize,
    ) -> Result<Zeroizing<Vec<u64>>> {
        let slots = self.slots()?;
        let ntt = &slots.transforms[index];
        let mut poly = Zeroizing::new(vec![0; self.degree()]);
        for (value, &position) in values.iter().zip(&slots.positions) {
            poly[position] = ntt.modulus().reduce_signed(value.integer()?);
        }
        ntt.inverse(&mut poly);
        Ok(poly)
    }

    /// The slots of a polynomial modulo plaintext modulus `index`.
    pub fn decode_residues(&self, poly: &mut [u64], index: usize) -> Result<Zeroizing<Vec<u64>>> {
        let slots = self.slots()?;
        slots.transforms[index].forward(poly);
        Ok(Zeroizing::new(slots.positions.iter().map(|&position| poly[position]).collect()))
    }

    /// The rounded coefficients whose first slots hold `scale` times `values`. They must fit an
    /// `i64`.
    pub(crate) fn encode_complex(
        &self,
        values: &[Number],
        scale: f64,
    ) -> Result<Zeroizing<Vec<i64>>> {
        let slots = self.slots()?;
        let (row, conjugates) = slots.positions.split_at(self.slot_count());
        let mut points = Zeroizing::new(vec![[0.0; 2]; self.degree()]);
        for (value, (&position, &conjugate)) in values.iter().zip(row.iter().zip(conjugates)) {
            let Complex64 { re, im } = value.complex() * scale;
            (points[position], points[conjugate]) = ([re, im], [re, -im]);
        }
        slots.fourier.inverse(&mut points);
        // `f64::round` may branch.
        Ok(Zeroizing::new(
            points.iter().map(|&[re, _]| (re + 0.5f64.copysign(re)) as i64).collect(),
        ))
    }

    /// The transform, modulo the `primes` of these indices, of a CKKS factor whose `values` repeat two to
    /// the power `shift` times. It has one word for each run of that many equal ones.
    pub(crate) fn encode_periodic(
        &self,
        values: &[Number],
        scale: f64,
        primes: impl Iterator<Item = usize>,
        shift: u32,
    ) -> Result<Vec<u64>> {
        let coefficients = self.encode_complex(values, scale)?;
        let mut words = Vec::new();
        let mut limb = vec![0; self.degree()];
        for prime in primes {
            let ntt = &self.ring()?.transforms()[prime];
            limb.fill(0);
            // The other coefficients are only the roundings of zeros.
            for (word, &coefficient) in limb.iter_mut().zip(&*coefficients).step_by(1 << shift) {
                *word = coefficient.rem_euclid(ntt.modulus().value() as i64) as u64;
            }
            ntt.forward(&mut limb);
            words.extend(limb.iter().step_by(1 << shift));
        }
        Ok(words)
    }

    /// The slots of a real polynomial, as real and imaginary parts.
    pub fn decode_complex(&self, coefficients: &[f64]) -> Result<Zeroizing<Vec<[f64; 2]>>> {
        let slots = self.slots()?;
        let mut points =
            Zeroizing::new(coefficients.iter().map(|&re| [re, 0.0]).collect::<Vec<_>>());
        slots.fourier.forward(&mut points);
        Ok(Zeroizing::new(
            slots.positions[..self.slot_count()].iter().map(|&at| points[at]).collect(),
        ))
    }

    /// A bound on the sum of the magnitudes of a factor's coefficients modulo `t`, if its slots repeat
    /// every `period`. Only twice that many coefficients are not zero. The bound for all N is ten
    /// deviations above the mean for uniform ones, and [`Self::encode_factor`] holds each factor to it.
    pub(crate) fn factor_norm(&self, t: f64, period: usize) -> f64 {
        let degree = self.degree() as f64;
        t * (degree / 4.0 + 10.0 * (degree / 48.0).sqrt()).min(period as f64)
    }

    /// What a factor's coefficients are given modulo, for the plaintext modulus at `index`.
    pub(crate) fn factor_modulus(&self, index: usize) -> u64 {
        self.parameters().plain_moduli.get(index).copied().unwrap_or(Modulus::LARGEST)
    }

    /// The coefficients of a plaintext to multiply by, modulo [`Self::factor_modulus`]. Factors are no
    /// secret from the server, so this is not in constant time.
    pub(crate) fn encode_factor(
        &self,
        values: &[Number],
        scale: f64,
        index: usize,
    ) -> Result<Vec<u64>> {
        if self.scheme() == Scheme::Ckks {
            let residue =
                |&coefficient: &i64| coefficient.rem_euclid(Modulus::LARGEST as i64) as u64;
            return Ok(self.encode_complex(values, scale)?.iter().map(residue).collect());
        }
        let plain = self.plain_modulus(index)?;
        let residues = self.encode_residues(values, index)?.to_vec();
        let norm: u128 =
            residues.iter().map(|&residue| u128::from(plain.centre(residue).unsigned_abs())).sum();
        ensure!(
            norm as f64 <= self.factor_norm(plain.value() as f64, self.degree()),
            NoiseExhausted,
            "a plaintext factor encodes to larger coefficients than the ledger allows for; multiply \
             by two parts of it, and add the products"
        );
        Ok(residues)
    }

    /// What a ciphertext described by `entry` must add to its first component to gain `values`, in
    /// coefficient form. `index` names the plaintext modulus, and CKKS values must not exceed
    /// `largest`.
    pub fn encode(
        &self,
        values: &[Number],
        largest: f64,
        entry: &LedgerEntry,
        index: usize,
    ) -> Result<Zeroizing<Vec<u64>>> {
        let primes = self.ring()?.moduli(0..entry.limbs);
        let mut limbs = Zeroizing::new(Vec::with_capacity(primes.len() * self.degree()));
        if self.scheme() == Scheme::Ckks {
            // Bits past the 61st are beyond `f64`'s precision anyway.
            let shift = ((largest * entry.scale).log2() - 61.0).ceil().clamp(0.0, 2048.0);
            let coefficients = self.encode_complex(values, entry.scale / shift.exp2())?;
            for prime in primes {
                let factor = prime.factor(prime.power(2, shift as u64));
                limbs.extend(
                    coefficients
                        .iter()
                        .map(|&c| prime.scale(prime.reduce_signed(c.into()), factor)),
                );
            }
            return Ok(limbs);
        }

        // BGV adds f·m. BFV adds round(Q·m/t) = (Q·m − [Q·m]_t)/t, which modulo Q is −[Q·m]_t/t.
        let plain = self.plain_modulus(index)?;
        let is_bfv = self.scheme() == Scheme::Bfv;
        let before =
            plain.factor(if is_bfv { plain.product_of(&primes) } else { entry.correction });
        let after =
            |prime: Modulus| if is_bfv { prime.negate(prime.invert(plain.value())) } else { 1 };
        let poly = self.encode_residues(values, index)?;
        for prime in primes {
            let after = prime.factor(after(prime));
            limbs.extend(
                poly.iter().map(|&m| prime.scale(prime.lift(plain.scale(m, before), plain), after)),
            );
        }
        Ok(limbs)
    }
}
