//! The two steps that several primitives share: hybrid key switching, and division by primes.

use bytemuck::Zeroable;

use super::kernel_plan::Builder;
use super::pass::{
    Basis, Convert, Epilogue, Forward, KeyProduct, KeyQuotient, Map, OWN_PRIME, Pass, Polys,
    Prologue, Target, Term,
};
use super::{Conversion, Form, Modulus, Ring};
use crate::Result;
use crate::error::require;

/// The level and the key of a key switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeySwitch {
    /// The limbs of what is switched.
    pub limbs: usize,
    /// The data limbs of the key. A key that is trimmed to a level has fewer than the ring.
    pub key_limbs: usize,
    /// What the remainder is a multiple of, when the special primes are divided out.
    pub multiple: u64,
}

impl Ring {
    /// A switch at `limbs` limbs, under a whole key.
    pub fn key_switch(&self, limbs: usize, multiple: u64) -> KeySwitch {
        KeySwitch { limbs, key_limbs: self.data().end, multiple }
    }

    /// The primes of an extended polynomial that has `limbs` data limbs, from its `first` limb on.
    pub(super) fn extended_basis(&self, first: usize, limbs: usize) -> Basis {
        Basis::joined(first..limbs, self.special())
    }
}

impl Builder<'_> {
    /// Declares a key of `key_limbs` data limbs as the next operand, to switch `limbs` limbs.
    pub fn key_operand(&mut self, limbs: usize, key_limbs: usize) -> Result<Polys> {
        let ring = self.ring;
        require(!ring.special().is_empty(), "key switching without a special prime")?;
        require((limbs..=ring.data().end).contains(&key_limbs), "a key of too low a level")?;
        Ok(self.operand(2 * ring.digits(key_limbs).len(), key_limbs + ring.special().len()))
    }

    /// Switches the last polynomial of `input` through `key`, and adds the others to the result.
    /// In coefficient form the input must be plain or permuted.
    pub fn switch_key(
        &mut self,
        target: Target,
        input: Term,
        key: Polys,
        form: Form,
        multiple: u64,
    ) {
        if form == Form::Coefficients {
            return self.switch_coefficients(target, input, key, multiple);
        }
        let (addend, switched) = input.split_last();
        let product = self.decompose(target, switched, target.basis.len(), key);
        // With several special primes one pass multiplies by the key and divides. A prologue lets it
        // read each factor only once.
        if addend.kind == Term::TENSOR && self.ring.special().len() > 1 {
            let prologue = self.extended_addend(addend, 0.0, target.basis.len());
            let product = KeyProduct { prologue, ..product };
            return self.divide_key_product(product, Term::default(), multiple);
        }
        self.divide_key_product(product, addend, multiple);
    }

    /// Computes the digits of a transformed polynomial of `limbs` limbs, and returns the pass that sums
    /// their products with the key.
    pub fn decompose(
        &mut self,
        target: Target,
        transformed: Term,
        limbs: usize,
        key: Polys,
    ) -> KeyProduct {
        let coefficients = self.temporary(1, 0..limbs);
        self.inverse(coefficients, transformed, |_| 1);
        let digits = self.expand_digits(coefficients.place, limbs);
        KeyProduct { transformed, ..self.key_product(target, digits, limbs, key) }
    }

    /// Runs a key product, divides its sums by every prime that its target lacks, and adds `addend`.
    pub fn divide_key_product(&mut self, product: KeyProduct, addend: Term, multiple: u64) {
        let target = product.target;
        let limbs = product.data_limbs as usize;
        let dropped = self.ring.extended_basis(target.basis.len(), limbs);
        // The sums at a lone special prime are too few to fill a GPU in a pass of their own.
        if self.ring.special().len() == 1 {
            let sums = self.temporary(2, self.ring.extended_basis(0, limbs));
            self.push(Pass::KeyProduct(KeyProduct { target: sums, ..product }));
            return self.divide(target, sums.place, dropped, addend, multiple);
        }
        let tail = self.temporary(2, dropped);
        let first_limb = target.basis.limbs;
        self.push(Pass::KeyProduct(KeyProduct { target: tail, first_limb, ..product }));
        self.fuse_conversion();
        let forward = self.prepare_division(target, Polys::default(), tail, addend, multiple);
        self.push(Pass::KeyQuotient(KeyQuotient { product, forward }));
        self.fuse_conversion();
    }

    fn switch_coefficients(&mut self, target: Target, input: Term, key: Polys, multiple: u64) {
        let limbs = target.basis.len();
        let special = self.ring.special();
        let divisors = self.ring.moduli(special.clone());
        let (addend, switched) = input.split_last();
        let switched = self.written_out(switched, target.basis);
        let digits = self.expand_digits(switched.a.skip_polys(switched.first as usize), limbs);
        let sums = self.temporary(2, self.ring.extended_basis(0, limbs));
        self.push(Pass::KeyProduct(self.key_product(sums, digits, limbs, key)));
        let sums_from = |limb| Term::plain(sums.place.skip_limbs(limb), 2);
        // A lone special prime needs no conversion, so the inverse transform can divide by it.
        if special.len() == 1 {
            let tail = self.temporary(2, special.clone());
            self.inverse(tail, sums_from(limbs), |prime| prime.invert(multiple));
            let weights = |prime| quotient_weights(prime, &divisors, multiple);
            let epilogue =
                self.epilogue(target.basis, tail.place, addend, |prime| [weights(prime)[1], 1]);
            let scale = |prime| weights(prime)[0];
            let epilogue = (epilogue, special.start as u32);
            return self.inverse_with_epilogue(target, sums_from(0), scale, epilogue);
        }
        let coefficients = self.temporary(2, sums.basis);
        self.inverse(coefficients, sums_from(0), |_| 1);
        let addend = self.written_out(addend, target.basis);
        let tail = (coefficients.place.skip_limbs(limbs), &divisors[..]);
        self.divide_coefficients(target, coefficients.place, tail, addend, multiple);
    }

    /// Coefficients as a plain term, through a pass of their own if they are permuted.
    fn written_out(&mut self, term: Term, basis: Basis) -> Term {
        if term.kind == Term::PLAIN {
            return term;
        }
        let target = self.temporary(term.count as usize, basis);
        self.push(Pass::Substitute(Map { target, input: term.a.skip_polys(term.first as usize) }));
        Term::plain(target.place, term.count as usize)
    }

    /// The pass that sums the products of the key with the digits of a polynomial of `limbs` limbs.
    fn key_product(&self, target: Target, digits: Polys, limbs: usize, key: Polys) -> KeyProduct {
        let special = self.ring.special().len() as u32;
        KeyProduct {
            target,
            first_limb: 0,
            data_limbs: limbs as u32,
            digits,
            digit_count: self.ring.digits(limbs).len() as u32,
            digit_width: special,
            transformed: Term::default(),
            key,
            key_digit_stride: 2 * key.stride,
            key_first_special: key.stride - special,
            prologue: Prologue::default(),
            fused: 0,
        }
    }

    /// Converts digits of several primes to every live and special prime. One-prime digits need
    /// no pass, because the key product lifts them as it loads.
    pub fn expand_digits(&mut self, coefficients: Polys, limbs: usize) -> Polys {
        let width = self.ring.special().len();
        if width == 1 {
            return coefficients;
        }
        let digits = self.ring.digits(limbs);
        let target = self.temporary(digits.len(), self.ring.extended_basis(0, limbs));
        let targets = self.moduli(target.basis);
        let conversion = |digit| Conversion::new(&self.ring.moduli(digit), &targets, |_| 1, |_| 1);
        let conversions: Vec<_> = digits.map(conversion).collect();
        let words: Vec<_> = conversions.iter().flat_map(Conversion::words).copied().collect();
        let pass = Convert {
            target,
            input: Polys { stride: width as u32, ..coefficients },
            sources: width.min(limbs) as u32,
            digit_limbs: limbs as u32,
            constants: self.constants(&words),
            digit_constants: conversions[0].words().len() as u32,
            ..Zeroable::zeroed()
        };
        self.push(Pass::Convert(pass));
        target.place
    }

    /// Writes (x − δ)/D, for an x in `form`. The input x has the target's limbs and then the
    /// `dropped` ones, whose product is D; δ is the smallest multiple of `multiple` that equals x
    /// modulo D.
    pub fn mod_down(
        &mut self,
        target: Target,
        input: Polys,
        dropped: Basis,
        form: Form,
        multiple: u64,
    ) {
        if form == Form::Transformed {
            return self.divide(target, input, dropped, Term::default(), multiple);
        }
        let tail = (input.skip_limbs(target.basis.len()), &self.moduli(dropped)[..]);
        self.divide_coefficients(target, input, tail, Term::default(), multiple);
    }

    /// Divides a transformed x as [`Self::mod_down`] does, and adds `addend`.
    fn divide(
        &mut self,
        target: Target,
        input: Polys,
        dropped: Basis,
        addend: Term,
        multiple: u64,
    ) {
        let tail = Target { place: input.skip_limbs(target.basis.len()), basis: dropped, ..target };
        let forward = self.prepare_division(target, input, tail, addend, multiple);
        self.push(Pass::Forward(forward));
        self.fuse_conversion();
    }

    /// Computes δ from the `tail` of a transformed x, and returns the pass that divides.
    fn prepare_division(
        &mut self,
        target: Target,
        input: Polys,
        tail: Target,
        addend: Term,
        multiple: u64,
    ) -> Forward {
        let divisors = self.moduli(tail.basis);
        let weights = |prime| quotient_weights(prime, &divisors, multiple);
        let polys = target.polys as usize;
        let remainder = self.temporary(polys, tail.basis);
        self.inverse(remainder, Term::plain(tail.place, polys), |prime| prime.invert(multiple));
        let forward = |input, input_prime, epilogue| Forward {
            target,
            input,
            input_prime,
            epilogue,
            fused: 0,
        };
        if divisors.len() == 1 {
            let epilogue = self.epilogue(target.basis, input, addend, weights);
            return forward(remainder.place, tail.basis.prime(0) as u32, epilogue);
        }
        let extended = self.temporary(polys, target.basis);
        let targets = self.moduli(target.basis);
        let conversion = Conversion::new(&divisors, &targets, |_| 1, |prime| weights(prime)[1]);
        self.convert(extended, remainder.place, &conversion, Epilogue::default());
        let epilogue = self.epilogue(target.basis, input, addend, |prime| [weights(prime)[0], 1]);
        forward(extended.place, OWN_PRIME, epilogue)
    }

    /// Divides coefficients as [`Self::mod_down`] does, and adds `addend`. It takes x at the target's
    /// primes, and its `tail` at the `divisors`.
    pub fn divide_coefficients(
        &mut self,
        target: Target,
        input: Polys,
        (tail, divisors): (Polys, &[Modulus]),
        addend: Term,
        multiple: u64,
    ) {
        let weights = |prime| quotient_weights(prime, divisors, multiple);
        let epilogue = self.epilogue(target.basis, input, addend, |prime| [weights(prime)[0], 1]);
        let conversion = Conversion::new(
            divisors,
            &self.moduli(target.basis),
            |divisor| divisor.invert(multiple),
            |prime| weights(prime)[1],
        );
        self.convert(target, tail, &conversion, epilogue);
    }
}

/// The weights of x and of δ/`multiple` in (x − δ)/D.
fn quotient_weights(prime: Modulus, divisors: &[Modulus], multiple: u64) -> [u64; 2] {
    let inverse = prime.invert(prime.product_of(divisors));
    [inverse, prime.negate(prime.multiply(inverse, multiple))]
}
