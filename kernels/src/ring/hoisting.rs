//! The key switch in its parts, so that rotations can share them (Bossuat and others, ePrint 2020/1203).
//!
//! An *extended* polynomial is transformed, and has a limb for each special prime after its data
//! limbs. With P for the product of the special primes, an extended pair stands for P times a pair.
//! ModUp gives a pair's digits, baby and giant steps work on extended pairs, and ModDown divides by P.

use bytemuck::cast_slice;

use super::kernel_plan::Builder;
use super::pass::{
    DiagonalSums, KeyProduct, Pass, Polys, Prologue, StepRecord, SumRecord, Target, Term,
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct HoistedSums {
    /// The limbs of every pair.
    pub limbs: usize,
    /// The baby steps.
    pub steps: Vec<BabyStep>,
    /// For each sum, a bit for each step that is one of its terms.
    pub sums: Vec<u64>,
    /// Whether each term is multiplied by a diagonal, which is an extended polynomial.
    pub is_weighted: bool,
    /// Each word of a diagonal stands for two to this power positions in a row. A polynomial in a power
    /// of X has such a transform.
    pub diagonal_shift: u32,
    /// Whether the pair is the two outputs of [`Ring::mod_raise`], in place of a pair and its digits.
    /// Its second polynomial is small, so each key has one digit.
    pub is_raised: bool,
}

impl HoistedSums {
    /// The most baby steps, and the most sums.
    pub const MAX_SIZE: usize = 64;

    /// The terms of all sums together.
    pub fn term_count(&self) -> usize {
        self.sums.iter().map(|sum| sum.count_ones() as usize).sum()
    }

    fn check(&self, ring: &Ring) -> Result<()> {
        let sizes = 1..=Self::MAX_SIZE;
        require(sizes.contains(&self.steps.len()), "the number of baby steps")?;
        require(sizes.contains(&self.sums.len()), "the number of hoisted sums")?;
        require(self.diagonal_shift < ring.log_degree(), "a diagonal's period")?;
        require(!(self.is_raised && self.steps.contains(&BabyStep::Stay)), "a step with no key")?;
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
        Ok(Builder::new(self, polys, self.extended_basis(0, limbs)))
    }

    /// The extended polynomial of one that is given as a single limb modulo `source`, read as centred.
    pub fn expand_extended(&self, limbs: usize, source: Modulus) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(1, limbs)?;
        let input = builder.operand(1, 1);
        let residues = builder.temporary(1, output.basis);
        builder.mod_up(residues, input, &[source]);
        builder.forward(output, residues.place);
        Ok(builder.finish("expand"))
    }

    /// ModRaise: the centred values of a transformed pair of one limb, as two extended polynomials of
    /// `limbs` data limbs. Each is an output of its own.
    pub fn mod_raise(&self, limbs: usize) -> Result<KernelPlan> {
        let (mut builder, first) = self.start_extended(1, limbs)?;
        builder.repeat_output(2);
        let pair = builder.operand(2, 1);
        let coefficients = builder.temporary(2, 0..1);
        builder.inverse(coefficients, Term::plain(pair, 2), |_| 1);
        for poly in 0..2 {
            let output = Target { place: Polys { slot: poly, ..first.place }, ..first };
            builder.lift(output, coefficients.place.skip_polys(poly as usize), 0);
        }
        Ok(builder.finish("mod_raise"))
    }

    /// ModUp: the digits of a transformed pair's second polynomial, each as an extended polynomial.
    pub fn mod_up(&self, limbs: usize) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(self.digits(limbs).len(), limbs)?;
        let pair = builder.operand(2, limbs);
        let coefficients = builder.temporary(1, 0..limbs);
        builder.inverse(coefficients, Term::plain(pair.skip_polys(1), 1), |_| 1);
        if self.special().len() > 1 {
            let digits = builder.expand_digits(coefficients.place, limbs);
            builder.forward(output, digits);
            builder.fuse_conversion();
            return Ok(builder.finish("mod_up"));
        }
        // A digit of one prime needs no conversion, because a transform lifts it as it loads.
        for digit in 0..limbs {
            let target = Target { place: output.place.skip_polys(digit), polys: 1, ..output };
            builder.lift(target, coefficients.place.skip_limbs(digit), digit as u32);
        }
        Ok(builder.finish("mod_up"))
    }

    /// ModDown: an extended pair divided by the special primes, in `form`.
    pub fn mod_down(&self, limbs: usize, form: Form, multiple: u64) -> Result<KernelPlan> {
        require(!self.special().is_empty(), "key switching without a special prime")?;
        let (mut builder, output) = self.start(2, limbs)?;
        let mut input = builder.operand(2, self.extended_limbs(limbs));
        if form == Form::Coefficients {
            let coefficients = builder.temporary(2, self.extended_basis(0, limbs));
            builder.inverse(coefficients, Term::plain(input, 2), |_| 1);
            input = coefficients.place;
        }
        builder.mod_down(output, input, self.special().into(), form, multiple);
        Ok(builder.finish("mod_down"))
    }

    /// An extended pair divided by the special primes and by its last data prime, with one rounding.
    pub fn mod_down_and_rescale(&self, limbs: usize) -> Result<KernelPlan> {
        require(limbs <= self.data().end, "a level that the ring lacks")?;
        let (mut builder, output) = self.start(2, limbs.saturating_sub(1))?;
        let input = builder.operand(2, self.extended_limbs(limbs));
        let dropped = self.extended_basis(limbs - 1, limbs);
        builder.mod_down(output, input, dropped, Form::Transformed, 1);
        Ok(builder.finish("mod_down"))
    }

    /// One extended pair for each sum. Operands: those of each baby step in turn, and then the
    /// diagonals, sum by sum.
    pub fn hoisted_sums(&self, sums: &HoistedSums) -> Result<KernelPlan> {
        sums.check(self)?;
        let limbs = sums.limbs;
        let (mut builder, target) = self.start_extended(2, limbs)?;
        builder.repeat_output(sums.sums.len());
        let steps = sums.steps.iter().map(|&step| builder.baby_step_operands(sums, step));
        let steps = steps.collect::<Result<Vec<_>>>()?;
        let records: Vec<_> =
            sums.sums.iter().map(|&steps| builder.diagonal_operands(sums, steps)).collect();
        let special = self.moduli(self.special());
        let special_product: Vec<_> =
            self.moduli(0..limbs).iter().map(|prime| prime.product_of(&special)).collect();
        let pass = DiagonalSums {
            target,
            data_limbs: limbs as u32,
            digit_count: if sums.is_raised { 1 } else { self.digits(limbs).len() as u32 },
            step_count: steps.len() as u32,
            sum_count: records.len() as u32,
            term_count: sums.term_count() as u32,
            is_weighted: sums.is_weighted.into(),
            diagonal_shift: sums.diagonal_shift,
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

        let divided = builder.temporary(1, 0..limbs);
        let special = self.special().into();
        builder.mod_down(divided, input.skip_polys(1), special, Form::Transformed, multiple);
        let first_permuted = |polys| Term { count: 1, ..Term::permuted(polys) };
        let product = builder.decompose(output, first_permuted(divided.place), limbs, key);
        let prologue = Prologue {
            limbs: extended as u32,
            weighted: first_permuted(input),
            weights: builder.constants(&[1, 0].repeat(extended)),
            carried: addend,
            carried_polys: 2 * u32::from(has_addend),
        };
        builder.push(Pass::KeyProduct(KeyProduct { prologue, ..product }));
        builder.fuse_conversion();
        Ok(builder.finish("giant_step"))
    }

    /// The sum of two extended pairs.
    pub fn add_extended(&self, limbs: usize) -> Result<KernelPlan> {
        let (mut builder, output) = self.start_extended(2, limbs)?;
        let a = builder.operand(2, self.extended_limbs(limbs));
        let b = builder.operand(2, self.extended_limbs(limbs));
        builder.linear(output, a, (b, 2), [1, 1]);
        Ok(builder.finish("add"))
    }
}

impl Builder<'_> {
    fn baby_step_operands(&mut self, sums: &HoistedSums, step: BabyStep) -> Result<StepRecord> {
        let ring = self.ring;
        let limbs = sums.limbs;
        let extended = ring.extended_limbs(limbs);
        let pair = if sums.is_raised { self.operand(1, extended) } else { self.operand(2, limbs) };
        let slot = pair.slot;
        let BabyStep::Rotate { galois, key_limbs } = step else {
            return Ok(StepRecord { slot, rotates: 0, galois: 1, key_limbs: 0 });
        };
        ring.check_galois(galois)?;
        if sums.is_raised {
            require(key_limbs == limbs, "a key of another level")?;
            self.operand(1, extended);
            self.operand(2, extended);
        } else {
            self.operand(ring.digits(limbs).len(), extended);
            self.key_operand(limbs, key_limbs)?;
        }
        Ok(StepRecord { slot, rotates: 1, galois: galois as u32, key_limbs: key_limbs as u32 })
    }

    fn diagonal_operands(&mut self, sums: &HoistedSums, steps: u64) -> SumRecord {
        let count = if sums.is_weighted { steps.count_ones() } else { 0 };
        let positions = self.ring.extended_limbs(sums.limbs) * self.ring.degree();
        let words = positions >> sums.diagonal_shift;
        let slots: Vec<_> = (0..count).map(|_| self.operand_slot(words)).collect();
        SumRecord { steps, first_diagonal: slots.first().map_or(0, |&slot| slot.into()) }
    }
}
