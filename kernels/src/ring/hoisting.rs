//! The key switch in its parts, so that rotations can share them (Bossuat and others, ePrint 2020/1203).
//!
//! An *extended* polynomial is transformed, and has a limb for each special prime after its data
//! limbs. With P for the product of the special primes, an extended pair stands for P times a pair.
//! ModUp gives a pair's digits, baby and giant steps work on extended pairs, and ModDown divides by P.

use bytemuck::cast_slice;

use super::kernel_plan::Builder;
use super::pass::{
    Accumulate, DiagonalSums, Epilogue, Forward, Pass, Polys, StepRecord, SumRecord, Target, Term,
};
use super::{Form, KernelPlan, KeySwitch, Modulus, Ring};
use crate::Result;
use crate::error::require;

/// What a baby step does to its pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BabyStep {
    /// It leaves the slots where they are. Operand: the transformed pair.
    Stay,
    /// It substitutes X^`galois` for X. Operands: the transformed pair, its digits, the key.
    Rotate {
        /// The Galois element.
        galois: u64,
        /// The data limbs of the key.
        key_limbs: usize,
    },
}

/// Several sums over the same baby steps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HoistedSums {
    /// The limbs of every pair.
    pub limbs: usize,
    /// The baby steps.
    pub steps: Vec<BabyStep>,
    /// For each sum, a bit for each step that is one of its terms.
    pub sums: Vec<u64>,
    /// Whether each term is multiplied by a diagonal, which is an extended polynomial.
    pub is_weighted: bool,
}

impl HoistedSums {
    /// The most baby steps, and the most sums.
    pub const MAX_SIZE: usize = 64;

    /// The terms of all sums together.
    pub fn term_count(&self) -> usize {
        self.sums.iter().map(|sum| sum.count_ones() as usize).sum()
    }

    fn check(&self) -> Result<()> {
        let sizes = 1..=Self::MAX_SIZE;
        require(sizes.contains(&self.steps.len()), "the number of baby steps")?;
        require(sizes.contains(&self.sums.len()), "the number of hoisted sums")?;
        let every_step = u64::MAX >> (Self::MAX_SIZE - self.steps.len());
        require(self.sums.iter().all(|sum| sum & !every_step == 0), "a term with no baby step")
    }
}

impl Ring {
    /// The limbs of an extended polynomial that has `limbs` data limbs.
    pub fn extended_limbs(&self, limbs: usize) -> usize {
        limbs + self.special().len()
    }

    /// Starts a kernel plan whose output is `polys` extended polynomials.
    fn start_extended(&self, polys: usize, limbs: usize) -> Result<(Builder<'_>, Target)> {
        require(!self.special().is_empty(), "key switching without a special prime")?;
        require((1..=self.data().end).contains(&limbs), "a level that the ring lacks")?;
        Ok(Builder::new(self, polys, self.extended_limbs(limbs)))
    }

    /// The extended polynomial of one that is given as a single limb modulo `source`, read as centred.
    pub fn expand_extended(&self, limbs: usize, source: Modulus) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(1, limbs)?;
        let input = builder.operand(1, 1);
        let residues = builder.temporary(1, output.primes());
        for part in builder.parts(residues, limbs) {
            builder.mod_up(part, input, &[source]);
        }
        builder.extended_forward(output, residues.place, limbs);
        Ok(builder.finish("expand"))
    }

    /// ModUp: the digits of a transformed pair's second polynomial, each as an extended polynomial.
    pub fn mod_up(&self, limbs: usize) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(self.digits(limbs).len(), limbs)?;
        let pair = builder.operand(2, limbs);
        let coefficients = builder.temporary(1, 0..limbs);
        builder.inverse(coefficients, Term::plain(pair.skip_polys(1), 1), |_| 1);
        if self.special().len() > 1 {
            let digits = builder.expand_digits(coefficients.place, limbs);
            builder.extended_forward(output, digits, limbs);
            return Ok(builder.finish("mod_up"));
        }
        // A digit of one prime needs no conversion, because a transform lifts it as it loads.
        for digit in 0..limbs {
            let whole = Target { place: output.place.skip_polys(digit), polys: 1, ..output };
            for target in builder.parts(whole, limbs) {
                builder.push(Pass::Forward(Forward {
                    target,
                    input: coefficients.place.skip_limbs(digit),
                    input_prime: digit as u32,
                    epilogue: Epilogue::default(),
                }));
            }
        }
        Ok(builder.finish("mod_up"))
    }

    /// ModDown: an extended pair divided by the special primes, in `form`.
    pub fn mod_down(&self, limbs: usize, form: Form, multiple: u64) -> Result<KernelPlan> {
        require(!self.special().is_empty(), "key switching without a special prime")?;
        let (mut builder, output) = self.start(2, limbs)?;
        let mut input = builder.operand(2, self.extended_limbs(limbs));
        if form == Form::Coefficients {
            input = builder.extended_inverse(Term::plain(input, 2), limbs);
        }
        builder.mod_down(output, (input, self.special()), Term::default(), form, multiple);
        Ok(builder.finish("mod_down"))
    }

    /// One extended pair for each sum. Operands: those of each baby step in turn, and then the
    /// diagonals, sum by sum.
    pub fn hoisted_sums(&self, sums: &HoistedSums) -> Result<KernelPlan> {
        sums.check()?;
        let limbs = sums.limbs;
        let (mut builder, target) = self.start_extended(2, limbs)?;
        builder.repeat_output(sums.sums.len());
        let steps = sums.steps.iter().map(|&step| builder.baby_step_operands(step, limbs));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let records: Vec<_> = (sums.sums.iter())
            .map(|&steps| builder.diagonal_operands(steps, limbs, sums.is_weighted))
            .collect();
        let special = self.moduli(self.special());
        let special_product: Vec<_> =
            self.moduli(0..limbs).iter().map(|prime| prime.product_of(&special)).collect();
        let pass = DiagonalSums {
            target,
            data_limbs: limbs as u32,
            first_special: self.special().start as u32,
            digit_count: self.digits(limbs).len() as u32,
            step_count: steps.len() as u32,
            sum_count: records.len() as u32,
            term_count: sums.term_count() as u32,
            is_weighted: sums.is_weighted.into(),
            steps: builder.constants(cast_slice(&steps)),
            sums: builder.constants(cast_slice(&records)),
            special_product: builder.constants(&special_product),
        };
        builder.push(Pass::DiagonalSums(pass));
        Ok(builder.finish("hoisted_sums"))
    }

    /// Substitutes X^`galois` for X in an extended pair, and switches it back. Only its second
    /// polynomial is divided by the special primes on the way. Operands: the extended pair, the key
    /// and, if it `has_addend`, an extended pair to add to the result.
    pub fn giant_step(
        &self,
        switch: KeySwitch,
        galois: u64,
        has_addend: bool,
    ) -> Result<KernelPlan> {
        let KeySwitch { limbs, key_limbs, multiple } = switch;
        self.check_galois(galois)?;
        let (mut builder, output) = self.start_extended(2, limbs)?;
        let extended = self.extended_limbs(limbs);
        let input = builder.operand(2, extended);
        let key = builder.key_operand(limbs, key_limbs)?;
        let addend = if has_addend { builder.operand(2, extended) } else { input };
        builder.set_galois(galois);

        let (_, second) = Term::permuted(input).split_last();
        let coefficients = builder.extended_inverse(second, limbs);
        let divided = builder.temporary(1, 0..limbs);
        let dividend = (coefficients, self.special());
        builder.mod_down(divided, dividend, Term::default(), Form::Coefficients, multiple);
        let digits = builder.expand_digits(divided.place, limbs);
        let products = builder.temporary(2, 0..extended);
        builder.push(Pass::KeyProduct(builder.key_product(products, (digits, limbs), key)));
        for target in builder.parts(output, limbs) {
            let skipped = target.place.offset as usize;
            builder.push(Pass::Accumulate(Accumulate {
                target,
                a: products.place.skip_limbs(skipped),
                b: addend.skip_limbs(skipped),
                b_polys: 2 * u32::from(has_addend),
                permuted: input.skip_limbs(skipped),
            }));
        }
        Ok(builder.finish("giant_step"))
    }

    /// The sum of two extended pairs.
    pub fn add_extended(&self, limbs: usize) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(2, limbs)?;
        let a = builder.operand(2, self.extended_limbs(limbs));
        let b = builder.operand(2, self.extended_limbs(limbs));
        for target in builder.parts(output, limbs) {
            let skipped = target.place.offset as usize;
            builder.linear(target, a.skip_limbs(skipped), (b.skip_limbs(skipped), 2), [1, 1]);
        }
        Ok(builder.finish("add"))
    }
}

impl Builder<'_> {
    /// An extended target in parts whose primes are consecutive, as most passes need.
    fn parts(&self, whole: Target, limbs: usize) -> Vec<Target> {
        let part = |(skip, primes)| {
            Target::new(whole.place.skip_limbs(skip), whole.polys as usize, primes)
        };
        self.runs_of_primes(limbs).into_iter().map(part).collect()
    }

    /// Transforms the coefficients of extended polynomials into a whole buffer.
    fn extended_forward(&mut self, whole: Target, input: Polys, limbs: usize) {
        for part in self.parts(whole, limbs) {
            self.forward(part, input.skip_limbs(part.place.offset as usize));
        }
    }

    fn baby_step_operands(&mut self, step: BabyStep, limbs: usize) -> Result<StepRecord> {
        let slot = self.operand(2, limbs).slot;
        let BabyStep::Rotate { galois, key_limbs } = step else {
            return Ok(StepRecord { slot, rotates: 0, galois: 1, key_limbs: 0 });
        };
        self.ring.check_galois(galois)?;
        self.operand(self.ring.digits(limbs).len(), self.ring.extended_limbs(limbs));
        self.key_operand(limbs, key_limbs)?;
        Ok(StepRecord { slot, rotates: 1, galois: galois as u32, key_limbs: key_limbs as u32 })
    }

    fn diagonal_operands(&mut self, steps: u64, limbs: usize, is_weighted: bool) -> SumRecord {
        let count = if is_weighted { steps.count_ones() } else { 0 };
        let extended = self.ring.extended_limbs(limbs);
        let slots: Vec<_> = (0..count).map(|_| self.operand(1, extended).slot).collect();
        SumRecord { steps, first_diagonal: slots.first().map_or(0, |&slot| slot.into()) }
    }
}
