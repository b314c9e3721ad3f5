//! The two steps that several primitives share: hybrid key switching, and division by primes.

use std::ops::Range;

use super::kernel_plan::Builder;
use super::pass::{Forward, KeyProduct, KeyQuotient, Map, OWN_PRIME, Pass, Polys, Target, Term};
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
        match form {
            Form::Transformed => self.switch_transformed(target, input, key, multiple),
            Form::Coefficients => self.switch_coefficients(target, input, key, multiple),
        }
    }

    fn switch_transformed(&mut self, target: Target, input: Term, key: Polys, multiple: u64) {
        let (data, special) = (target.primes(), self.ring.special());
        let (addend, transformed) = input.split_last();
        let coefficients = self.temporary(1, data.clone());
        self.inverse(coefficients, transformed, |_| 1);
        let digits = self.expand_digits(coefficients.place, data.end);
        // The sums at a lone special prime are too few to fill a GPU in a pass of their own.
        if special.len() == 1 {
            let sums = self.temporary(2, 0..data.end + 1);
            let product = self.key_product(sums, (digits, data.end), key);
            self.push(Pass::KeyProduct(KeyProduct { transformed, ..product }));
            return self.mod_down(
                target,
                (sums.place, special),
                addend,
                Form::Transformed,
                multiple,
            );
        }
        let product =
            KeyProduct { transformed, ..self.key_product(target, (digits, data.end), key) };
        let (tail, digits) = (self.temporary(2, special), digits.skip_limbs(data.end));
        self.push(Pass::KeyProduct(KeyProduct { target: tail, data_limbs: 0, digits, ..product }));
        self.fuse_conversion();
        let forward = self.prepare_division(target, (Polys::default(), tail), addend, multiple);
        self.push(Pass::KeyQuotient(KeyQuotient { product, forward }));
        self.fuse_conversion();
    }

    fn switch_coefficients(&mut self, target: Target, input: Term, key: Polys, multiple: u64) {
        let (data, special) = (target.primes(), self.ring.special());
        let (addend, switched) = input.split_last();
        let switched = self.written_out(switched, data.clone());
        let digits = self.expand_digits(switched.a.skip_polys(switched.first as usize), data.end);
        let sums = self.temporary(2, 0..data.end + special.len());
        self.push(Pass::KeyProduct(self.key_product(sums, (digits, data.end), key)));
        let sums_from = |limb| Term::plain(sums.place.skip_limbs(limb), 2);
        // A lone special prime needs no conversion, so the inverse transform can divide by it.
        if special.len() == 1 {
            let (tail, divisors) = (self.temporary(2, special.clone()), self.ring.moduli(special));
            self.inverse(tail, sums_from(data.end), |prime| prime.invert(multiple));
            let weights = |prime| quotient_weights(prime, &divisors, multiple);
            let epilogue = self.epilogue(data, tail.place, addend, |prime| [weights(prime)[1], 1]);
            let scale = |prime| weights(prime)[0];
            return self.inverse_with_epilogue(
                target,
                sums_from(0),
                scale,
                (epilogue, tail.first_prime),
            );
        }
        let coefficients = self.extended_inverse(sums_from(0), data.end);
        let addend = self.written_out(addend, data);
        self.mod_down(target, (coefficients, special), addend, Form::Coefficients, multiple);
    }

    /// The coefficients of a plain or permuted term that has `limbs` limbs and then the special ones.
    pub fn extended_inverse(&mut self, input: Term, limbs: usize) -> Polys {
        let polys = input.count as usize;
        let coefficients = self.temporary(polys, 0..limbs + self.ring.special().len()).place;
        for (skip, primes) in self.runs_of_primes(limbs) {
            let part = Target::new(coefficients.skip_limbs(skip), polys, primes);
            self.inverse(part, Term { a: input.a.skip_limbs(skip), ..input }, |_| 1);
        }
        coefficients
    }

    /// Coefficients as a plain term, through a pass of their own if they are permuted.
    fn written_out(&mut self, term: Term, primes: Range<usize>) -> Term {
        if term.kind == Term::PLAIN {
            return term;
        }
        let target = self.temporary(term.count as usize, primes);
        self.push(Pass::Substitute(Map { target, input: term.a.skip_polys(term.first as usize) }));
        Term::plain(target.place, term.count as usize)
    }

    /// The pass that sums the products of the key with the digits of a polynomial of `limbs` limbs.
    pub fn key_product(
        &self,
        target: Target,
        (digits, limbs): (Polys, usize),
        key: Polys,
    ) -> KeyProduct {
        let special = self.ring.special();
        KeyProduct {
            target,
            digits,
            data_limbs: limbs as u32,
            first_special: special.start as u32,
            digit_count: self.ring.digits(limbs).len() as u32,
            digit_width: special.len() as u32,
            transformed: Term::default(),
            key,
            key_digit_stride: 2 * key.stride,
            key_first_special: key.stride - special.len() as u32,
            fused: 0,
        }
    }

    /// The live primes and then the special ones, each run with the limbs that come before it. At the
    /// top level they are one run, which saves a pass.
    pub fn runs_of_primes(&self, limbs: usize) -> Vec<(usize, Range<usize>)> {
        match self.ring.special() {
            special if special.start == limbs => vec![(0, 0..special.end)],
            special => vec![(0, 0..limbs), (limbs, special)],
        }
    }

    /// Converts digits of several primes to every live and special prime. One-prime digits need
    /// no pass, because the key product lifts them as it loads.
    pub fn expand_digits(&mut self, coefficients: Polys, limbs: usize) -> Polys {
        let special = self.ring.special();
        if special.len() == 1 {
            return coefficients;
        }
        let digits = self.ring.digits(limbs);
        let expanded = self.temporary(digits.len(), 0..limbs + special.len()).place;
        for (index, digit) in digits.enumerate() {
            let sources = self.ring.moduli(digit.clone());
            for (skip, primes) in self.runs_of_primes(limbs) {
                let part = Target::new(expanded.skip_polys(index).skip_limbs(skip), 1, primes);
                self.mod_up(part, coefficients.skip_limbs(digit.start), &sources);
            }
        }
        expanded
    }

    /// Writes `addend` + (x − δ)/D. The input x has the target's limbs and then the `dropped` ones,
    /// whose product is D; δ is the smallest multiple of `multiple` that equals x modulo D.
    pub fn mod_down(
        &mut self,
        target: Target,
        (input, dropped): (Polys, Range<usize>),
        addend: Term,
        form: Form,
        multiple: u64,
    ) {
        let tail = input.skip_limbs(target.limbs as usize);
        if form == Form::Coefficients {
            let divisors = self.ring.moduli(dropped);
            return self.mod_down_coefficients(target, input, (tail, &divisors), addend, multiple);
        }
        let tail = Target::new(tail, target.polys as usize, dropped);
        let forward = self.prepare_division(target, (input, tail), addend, multiple);
        self.push(Pass::Forward(forward));
    }

    /// Computes δ from the `tail` of a transformed x, and returns the pass that divides.
    fn prepare_division(
        &mut self,
        target: Target,
        (input, tail): (Polys, Target),
        addend: Term,
        multiple: u64,
    ) -> Forward {
        let (dropped, divisors) = (tail.primes(), self.ring.moduli(tail.primes()));
        let weights = |prime| quotient_weights(prime, &divisors, multiple);
        let epilogue = self.epilogue(target.primes(), input, addend, weights);
        let polys = target.polys as usize;
        let remainder = self.temporary(polys, dropped.clone());
        self.inverse(remainder, Term::plain(tail.place, polys), |prime| prime.invert(multiple));
        let (input, input_prime) = if dropped.len() == 1 {
            (remainder.place, dropped.start as u32)
        } else {
            let extended = self.temporary(polys, target.primes());
            self.mod_up(extended, remainder.place, &divisors);
            (extended.place, OWN_PRIME)
        };
        Forward { target, input, input_prime, epilogue }
    }

    /// The same in coefficient form, from x at the target's primes and at the `divisors`.
    pub fn mod_down_coefficients(
        &mut self,
        target: Target,
        input: Polys,
        (tail, divisors): (Polys, &[Modulus]),
        addend: Term,
        multiple: u64,
    ) {
        let weights = |prime| quotient_weights(prime, divisors, multiple);
        let epilogue =
            self.epilogue(target.primes(), input, addend, |prime| [weights(prime)[0], 1]);
        let conversion = Conversion::new(
            divisors,
            &self.ring.moduli(target.primes()),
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
