//! The two steps that several primitives share: hybrid key switching, and division by primes.

use std::ops::Range;

use super::pass::{Forward, KeyProduct, OWN_PRIME, Pass, Polys, Target, Term};
use super::recipe::Builder;
use super::{Conversion, Form, Modulus};

impl Builder<'_> {
    /// Declares a switching key as the next operand.
    pub fn key_operand(&mut self) -> Polys {
        let ring = self.ring;
        self.operand(2 * ring.digits(ring.data().end).len(), ring.special().end)
    }

    /// Switches the last polynomial of `input` through `key`, and adds the others to the result.
    /// In coefficient form the input must be plain.
    pub fn switch_key(
        &mut self,
        target: Target,
        input: Term,
        key: Polys,
        form: Form,
        multiple: u64,
    ) {
        let (data, special) = (target.primes(), self.ring.special());
        let (addend, switched) = input.split_last();
        let (coefficients, transformed) = match form {
            Form::Coefficients => (switched.a.skip_polys(switched.first as usize), Term::default()),
            Form::Transformed => {
                let coefficients = self.temporary(1, data.clone());
                self.inverse(coefficients, switched, |_| 1);
                (coefficients.place, switched)
            }
        };
        let digits = self.expand_digits(coefficients, data.end);
        let mut sums = self.temporary(2, 0..data.end + special.len());
        self.push(Pass::KeyProduct(KeyProduct {
            target: sums,
            data_limbs: target.limbs,
            first_special: special.start as u32,
            digits,
            digit_count: self.ring.digits(data.end).len() as u32,
            digit_width: special.len() as u32,
            transformed,
            key,
            key_digit_stride: 2 * key.stride,
            relayed: 0,
        }));
        if form == Form::Transformed {
            self.relay();
        } else {
            let transformed =
                std::mem::replace(&mut sums, self.temporary(2, 0..data.end + special.len()));
            for (skip, primes) in self.runs_of_primes(data.end) {
                let part = Target::new(sums.place.skip_limbs(skip), 2, primes);
                self.inverse(part, Term::plain(transformed.place.skip_limbs(skip), 2), |_| 1);
            }
        }
        self.divide(target, (sums.place, special), addend, form, multiple);
    }

    /// The live primes and then the special ones, each run with the limbs that come before it. At the
    /// top level they are one run, which saves a pass.
    fn runs_of_primes(&self, limbs: usize) -> Vec<(usize, Range<usize>)> {
        match self.ring.special() {
            special if special.start == limbs => vec![(0, 0..special.end)],
            special => vec![(0, 0..limbs), (limbs, special)],
        }
    }

    /// Converts digits of several primes to every live and special prime. One-prime digits need
    /// no pass, because the key product lifts them as it loads.
    fn expand_digits(&mut self, coefficients: Polys, limbs: usize) -> Polys {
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
                self.extend(part, coefficients.skip_limbs(digit.start), &sources);
            }
        }
        expanded
    }

    /// Writes `addend` + (x − δ)/D. The input x has the target's limbs and then the `dropped` ones,
    /// whose product is D; δ is the smallest multiple of `multiple` that equals x modulo D.
    pub fn divide(
        &mut self,
        target: Target,
        (input, dropped): (Polys, Range<usize>),
        addend: Term,
        form: Form,
        multiple: u64,
    ) {
        let divisors = self.ring.moduli(dropped.clone());
        let tail = input.skip_limbs(target.limbs as usize);
        if form == Form::Coefficients {
            return self.divide_coefficients(target, input, (tail, &divisors), addend, multiple);
        }
        let weights = |prime| quotient_weights(prime, &divisors, multiple);
        let blend = self.blend(target.primes(), input, addend, weights);
        let polys = target.polys as usize;
        let remainder = self.temporary(polys, dropped.clone());
        self.inverse(remainder, Term::plain(tail, polys), |prime| prime.invert(multiple));
        let (input, input_prime) = if dropped.len() == 1 {
            (remainder.place, dropped.start as u32)
        } else {
            let extended = self.temporary(polys, target.primes());
            self.extend(extended, remainder.place, &divisors);
            (extended.place, OWN_PRIME)
        };
        self.push(Pass::Forward(Forward { target, input, input_prime, blend, relayed: 0 }));
        if input_prime == OWN_PRIME {
            self.relay();
        }
    }

    /// The same in coefficient form, from x at the target's primes and at the `divisors`.
    pub fn divide_coefficients(
        &mut self,
        target: Target,
        input: Polys,
        (tail, divisors): (Polys, &[Modulus]),
        addend: Term,
        multiple: u64,
    ) {
        let weights = |prime| quotient_weights(prime, divisors, multiple);
        let blend = self.blend(target.primes(), input, addend, |prime| [weights(prime)[0], 1]);
        let conversion = Conversion::new(
            divisors,
            &self.ring.moduli(target.primes()),
            |divisor| divisor.invert(multiple),
            |prime| weights(prime)[1],
        );
        self.convert(target, tail, &conversion, blend);
    }
}

/// The weights of x and of δ/`multiple` in (x − δ)/D.
fn quotient_weights(prime: Modulus, divisors: &[Modulus], multiple: u64) -> [u64; 2] {
    let inverse = prime.invert(prime.product_of(divisors));
    [inverse, prime.negate(prime.multiply(inverse, multiple))]
}
