//! The primitives on polynomials in residue form. A *pair* is two polynomials of `limbs` limbs.
//!
//! Where primes are divided out, the remainder that is removed is a multiple of `multiple`, which
//! must be coprime to them; 1 gives plain rounding.

use bytemuck::cast_slice;

use super::kernel_plan::Builder;
use super::pass::{Dot, Linear, Pass, Polys, Target, Term};
use super::{KernelPlan, KeySwitch, Modulus, Ring};
use crate::Result;
use crate::error::require;

/// How a polynomial is represented.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// By its coefficients.
    Coefficients,
    /// By its number-theoretic transform.
    Transformed,
}

impl Ring {
    pub(super) fn start(&self, polys: usize, limbs: usize) -> Result<(Builder<'_>, Target)> {
        require((1..=self.data().end).contains(&limbs), "a level that the ring lacks")?;
        Ok(Builder::new(self, polys, 0..limbs))
    }

    pub(super) fn check_galois(&self, element: u64) -> Result<()> {
        require(element % 2 == 1 && element < 2 * self.degree() as u64, "a bad Galois element")
    }

    /// Brings `polys` polynomials into `form` from the other one.
    pub fn transform(&self, polys: usize, limbs: usize, form: Form) -> Result<KernelPlan> {
        let (mut builder, output) = self.start(polys, limbs)?;
        let input = builder.operand(polys, limbs);
        match form {
            Form::Transformed => builder.forward(output, input),
            Form::Coefficients => builder.inverse(output, Term::plain(input, polys), |_| 1),
        }
        Ok(builder.finish("transform"))
    }

    /// Transforms one polynomial that is given as a single limb modulo `source`, read as centred.
    pub fn expand(&self, limbs: usize, source: Modulus) -> Result<KernelPlan> {
        let (mut builder, output) = self.start(1, limbs)?;
        let input = builder.operand(1, 1);
        let residues = builder.temporary(1, 0..limbs);
        builder.mod_up(residues, input, &[source]);
        builder.forward(output, residues.place);
        Ok(builder.finish("expand"))
    }

    /// `weight` times the first `limbs` limbs of a pair that has `input_limbs`.
    pub fn scale(&self, input_limbs: usize, limbs: usize, weight: i128) -> Result<KernelPlan> {
        require(limbs <= input_limbs, "scaling cannot add limbs")?;
        let (mut builder, output) = self.start(2, limbs)?;
        let a = builder.operand(2, input_limbs);
        builder.linear(output, a, (a, 0), [weight, 0]);
        Ok(builder.finish("scale"))
    }

    /// The weighted sum of a pair and an operand of `b_polys` polynomials: a pair, or one that is
    /// added to the first component.
    pub fn add(&self, limbs: usize, b_polys: usize, weights: [i128; 2]) -> Result<KernelPlan> {
        let (mut builder, output) = self.start(2, limbs)?;
        let (a, b) = (builder.operand(2, limbs), builder.operand(b_polys, limbs));
        builder.linear(output, a, (b, b_polys), weights);
        Ok(builder.finish("add"))
    }

    /// The most terms that [`Self::dot`] takes.
    pub const MAX_DOT_TERMS: usize = 64;

    /// Σ pair·polynomial over `terms` such operands, which alternate and are all transformed.
    pub fn dot(&self, limbs: usize, terms: usize) -> Result<KernelPlan> {
        require((1..=Self::MAX_DOT_TERMS).contains(&terms), "the term count of a dot product")?;
        let (mut builder, target) = self.start(2, limbs)?;
        let operands: Vec<_> =
            (0..terms).map(|_| (builder.operand(2, limbs), builder.operand(1, limbs))).collect();
        let (a, b) = operands[0];
        builder.push(Pass::Dot(Dot {
            target,
            a,
            b: Polys { stride: 0, ..b },
            terms: terms as u32,
        }));
        Ok(builder.finish("dot"))
    }

    /// Divides a pair by its last prime.
    pub fn drop_prime(&self, limbs: usize, form: Form, multiple: u64) -> Result<KernelPlan> {
        require(limbs <= self.data().end, "a level that the ring lacks")?;
        let (mut builder, output) = self.start(2, limbs.saturating_sub(1))?;
        let input = builder.operand(2, limbs);
        builder.mod_down(output, input, (limbs - 1..limbs).into(), form, multiple);
        Ok(builder.finish("drop_prime"))
    }

    /// The tensor product of two transformed pairs, switched back to a pair. Operands: a, b, key.
    pub fn multiply(&self, switch: KeySwitch) -> Result<KernelPlan> {
        let KeySwitch { limbs, key_limbs, multiple } = switch;
        let (mut builder, output) = self.start(2, limbs)?;
        let tensor = Term::tensor(builder.operand(2, limbs), builder.operand(2, limbs));
        let key = builder.key_operand(limbs, key_limbs)?;
        builder.switch_key(output, tensor, key, Form::Transformed, multiple);
        Ok(builder.finish("multiply"))
    }

    /// Substitutes X^`galois` for X in a pair, and switches it back. Operands: the pair, key.
    pub fn automorphism(&self, switch: KeySwitch, galois: u64, form: Form) -> Result<KernelPlan> {
        let KeySwitch { limbs, key_limbs, multiple } = switch;
        self.check_galois(galois)?;
        let (mut builder, output) = self.start(2, limbs)?;
        let input = builder.operand(2, limbs);
        let key = builder.key_operand(limbs, key_limbs)?;
        builder.set_galois(galois);
        builder.switch_key(output, Term::permuted(input), key, form, multiple);
        Ok(builder.finish("automorphism"))
    }

    /// round(`numerator`·a⊗b / Q) for coefficient pairs multiplied over the integers, switched back
    /// to a pair. Operands: a, b, key. The auxiliary primes must hold 2·N·Q·`numerator`.
    pub fn multiply_scaled(&self, switch: KeySwitch, numerator: u64) -> Result<KernelPlan> {
        let KeySwitch { limbs, key_limbs, multiple } = switch;
        let (mut builder, output) = self.start(2, limbs)?;
        let operands = [builder.operand(2, limbs), builder.operand(2, limbs)];
        let key = builder.key_operand(limbs, key_limbs)?;
        let data = 0..limbs;
        let auxiliary = self.auxiliary_for(limbs, numerator)?;
        let divisors = self.moduli(data.clone());

        let extended = operands.map(|operand| {
            let extended = builder.temporary(2, auxiliary.clone());
            builder.mod_up(extended, operand, &divisors);
            extended.place
        });
        let [low, high] = [(operands, &data), (extended, &auxiliary)].map(|(pairs, primes)| {
            let [a, b] = pairs.map(|pair| {
                let transformed = builder.temporary(2, primes.clone());
                builder.forward(transformed, pair);
                transformed.place
            });
            let product = builder.temporary(3, primes.clone());
            builder.inverse(product, Term::tensor(a, b), |prime| prime.reduce(numerator));
            product.place
        });

        // round(x/Q) = (x − [x]_Q)/Q, which the auxiliary primes hold without wrapping.
        let quotient = builder.temporary(3, auxiliary.clone());
        builder.divide_coefficients(quotient, high, (low, &divisors), Term::default(), 1);
        let scaled = builder.temporary(3, data);
        builder.mod_up(scaled, quotient.place, &self.moduli(auxiliary));
        let scaled = Term::plain(scaled.place, 3);
        builder.switch_key(output, scaled, key, Form::Coefficients, multiple);
        Ok(builder.finish("multiply_scaled"))
    }

    /// The fewest auxiliary primes that hold 2·N·Q·`numerator`, four times the largest quotient.
    fn auxiliary_for(&self, limbs: usize, numerator: u64) -> Result<std::ops::Range<usize>> {
        let bits = |index| (self.modulus(index).value() as f64).log2();
        let mut missing = (0..limbs).map(bits).sum::<f64>()
            + (numerator as f64).log2()
            + f64::from(self.log_degree() + 1);
        let last = self.auxiliary().find(|&index| {
            missing -= bits(index);
            missing <= 0.0
        });
        let last = last.ok_or(crate::Error::Malformed("too few auxiliary primes"))?;
        Ok(self.auxiliary().start..last + 1)
    }
}

impl Builder<'_> {
    pub(super) fn linear(
        &mut self,
        target: Target,
        a: Polys,
        (b, b_polys): (Polys, usize),
        weights: [i128; 2],
    ) {
        let factors: Vec<_> = (self.moduli(target.basis).into_iter())
            .map(|prime| weights.map(|weight| prime.factor(prime.reduce_signed(weight))))
            .collect();
        let weights = self.constants(cast_slice(&factors));
        self.push(Pass::Linear(Linear { target, a, b, b_polys: b_polys as u32, weights }));
    }
}
