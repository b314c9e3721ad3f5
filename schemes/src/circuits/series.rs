//! A Chebyshev series of one ciphertext, by baby and giant steps.
//!
//! Degree d takes log2(d + 1) levels, rounded up, and about 2√d products. Each node of the tree is one
//! [`Sum`], so its products share their relinearization and their rescaling.

use std::collections::HashMap;

use super::combination::{Scaled, Sum};
use crate::Result;
use crate::approximation::chebyshev::{divide, trimmed};
use crate::compile::Lowering;

/// The levels that a series with these `coefficients` takes.
pub(super) fn series_depth(coefficients: &[f64]) -> usize {
    trimmed(coefficients).len().max(2).next_power_of_two().ilog2() as usize
}

/// The levels that the Chebyshev polynomial of this `degree` takes.
fn power_depth(degree: usize) -> usize {
    degree.next_power_of_two().ilog2() as usize
}

/// Where a series is evaluated.
pub(super) struct Descent<'a> {
    /// The limbs of the input, and then those after each level.
    pub limbs: &'a [usize],
    /// A Chebyshev polynomial whose scale would be less than half of this is weighted up.
    pub power_scale: f64,
    /// The scale of the result.
    pub scale: f64,
}

struct Evaluation<'a, 'b> {
    lowering: &'a mut Lowering<'b>,
    descent: &'a Descent<'a>,
    /// The Chebyshev polynomials so far, by degree.
    powers: HashMap<usize, Scaled>,
    /// The polynomials below this degree are terms, and the others divisors.
    baby_steps: usize,
}

impl Lowering<'_> {
    /// The series of `x`, whose values are from −1 to 1.
    pub(super) fn chebyshev(
        &mut self,
        coefficients: &[f64],
        x: Scaled,
        descent: &Descent,
    ) -> Result<Scaled> {
        let depth = descent.limbs.len() - 1;
        let powers = HashMap::from([(1, Scaled { bound: 1.0, ..x })]);
        let baby_steps = 1 << (depth / 2).max(1);
        Evaluation { lowering: self, descent, powers, baby_steps }.series(
            coefficients,
            depth,
            descent.scale,
        )
    }
}

impl Evaluation<'_, '_> {
    /// The limbs before and after the level that ends at this `depth`.
    fn level(&self, depth: usize) -> [usize; 2] {
        [self.descent.limbs[depth - 1], self.descent.limbs[depth]]
    }

    /// T(a + b) = 2·T(a)·T(b) − T(a − b), where a is a power of two.
    fn power(&mut self, degree: usize) -> Result<Scaled> {
        if let Some(&power) = self.powers.get(&degree) {
            return Ok(power);
        }
        let larger = degree.next_power_of_two() / 2;
        let a = self.power(larger)?;
        let b = self.power(degree - larger)?;
        let sum = Sum::default().plus_product(2.0, a, b);
        let sum = match 2 * larger - degree {
            0 => sum.plus_constant(-1.0),
            difference => sum.plus(-1.0, self.power(difference)?),
        };
        let [limbs, kept] = self.level(power_depth(degree));
        let natural = a.scale * b.scale / 2.0 / self.lowering.divisor(limbs, kept);
        let scale = natural * (self.descent.power_scale / natural).floor().max(1.0);
        let power = Scaled { bound: 1.0, ..self.lowering.combine(&sum, limbs, kept, scale)? };
        self.powers.insert(degree, power);
        Ok(power)
    }

    /// A series of a degree below 2^`depth`, at that depth and at exactly this `scale`.
    fn series(&mut self, coefficients: &[f64], depth: usize, scale: f64) -> Result<Scaled> {
        let [limbs, kept] = self.level(depth);
        let raised = scale * self.lowering.divisor(limbs, kept);
        let mut sum = Sum::default();
        let mut rest = trimmed(coefficients).to_vec();
        while rest.len() > self.baby_steps || power_depth(rest.len() - 1) >= depth {
            let degree = 1 << (rest.len() - 1).ilog2();
            let [quotient, remainder] = divide(&rest, degree);
            let divisor = self.power(degree)?;
            sum = match quotient[..] {
                [constant] => sum.plus(constant, divisor),
                _ => {
                    let quotient = self.series(&quotient, depth - 1, raised / divisor.scale)?;
                    sum.plus_product(1.0, quotient, divisor)
                }
            };
            rest = trimmed(&remainder).into();
        }
        for (degree, &weight) in
            rest.iter().enumerate().skip(1).filter(|(_, weight)| **weight != 0.0)
        {
            sum = sum.plus(weight, self.power(degree)?);
        }
        if sum.is_constant() {
            sum = sum.plus(0.0, self.power(1)?);
        }
        self.lowering.combine(&sum.plus_constant(rest[0]), limbs, kept, scale)
    }
}
