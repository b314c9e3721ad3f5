//! Random programs, each with its result in plain arithmetic.

use chacha20::ChaCha8Rng;
use hearth_client::{
    Ciphertext, Complex64, Element, Expr, Parameters, Plaintext, Scheme, SecretKey, Session,
};
use num_bigint::BigInt;
use num_traits::{Num, ToPrimitive, Zero};
use rand::RngExt;
use rand::seq::IndexedRandom;

use crate::kernels::oracle::Poly;

/// The numbers that plain arithmetic is done in.
pub trait Plain: Num + Clone + From<Self::Element> + Send + Sync + 'static {
    type Element: Element;
    /// No random value's magnitude exceeds this.
    const RANGE: f64;

    fn random(rng: &mut ChaCha8Rng) -> Self::Element;
    fn random_scalar(rng: &mut ChaCha8Rng) -> Self::Element;
    fn swap_rows(values: &mut [Self], degree: usize);
    fn magnitude(&self) -> f64;
    fn matches(&self, found: Self::Element, modulus: Option<&BigInt>, tolerance: f64) -> bool;
}

impl Plain for BigInt {
    type Element = i128;
    const RANGE: f64 = 4.0;

    fn random(rng: &mut ChaCha8Rng) -> i128 {
        rng.random_range(-4..=4)
    }

    fn random_scalar(rng: &mut ChaCha8Rng) -> i128 {
        rng.random_range(-40..=40)
    }

    fn swap_rows(values: &mut [Self], degree: usize) {
        values.chunks_mut(degree).for_each(|slots| slots.rotate_left(degree / 2));
    }

    fn magnitude(&self) -> f64 {
        self.to_f64().unwrap().abs()
    }

    fn matches(&self, found: i128, modulus: Option<&BigInt>, _: f64) -> bool {
        modulus.map_or(self - found, |modulus| (self - found) % modulus).is_zero()
    }
}

impl Plain for Complex64 {
    type Element = Self;
    const RANGE: f64 = 2.0;

    fn random(rng: &mut ChaCha8Rng) -> Self {
        Self::new(rng.random_range(-1.4..1.4), rng.random_range(-1.4..1.4))
    }

    fn random_scalar(rng: &mut ChaCha8Rng) -> Self {
        [rng.random_range(-2.0..2.0), 3.0, -1.0][rng.random_range(0..3)].into()
    }

    fn swap_rows(values: &mut [Self], _: usize) {
        values.iter_mut().for_each(|value| *value = value.conj());
    }

    fn magnitude(&self) -> f64 {
        self.norm()
    }

    fn matches(&self, found: Self, _: Option<&BigInt>, tolerance: f64) -> bool {
        (self - found).norm() <= tolerance
    }
}

/// An expression, with what it should decrypt to.
#[derive(Clone)]
pub struct Known<P: Plain> {
    pub expr: Expr<P::Element>,
    pub values: Vec<P>,
    /// Whether it is a sum, which combines with any length.
    repeated: bool,
}

fn total<P: Plain>(values: impl Iterator<Item = P>) -> P {
    values.fold(P::zero(), |sum, value| sum + value)
}

fn random_vector<P: Plain>(length: usize, rng: &mut ChaCha8Rng) -> Vec<P::Element> {
    (0..length).map(|_| P::random(rng)).collect()
}

fn plain<P: Plain>(vector: &[P::Element]) -> Vec<P> {
    vector.iter().map(|&value| value.into()).collect()
}

impl<P: Plain> Known<P> {
    /// Whether the values that were `found` are these. A `modulus` is given if the program wraps around.
    pub fn matches(&self, found: &[P::Element], modulus: Option<&BigInt>, tolerance: f64) -> bool {
        let matches = |(expected, &found): (&P, _)| expected.matches(found, modulus, tolerance);
        found.len() == self.values.len() && self.values.iter().zip(found).all(matches)
    }

    fn map(&self, expr: Expr<P::Element>, function: impl Fn(P) -> P) -> Self {
        Self {
            expr,
            values: self.values.iter().cloned().map(function).collect(),
            repeated: self.repeated,
        }
    }

    fn zip(
        &self,
        expr: Expr<P::Element>,
        other: &[P],
        repeated: bool,
        function: fn(P, P) -> P,
    ) -> Self {
        let pairs = self
            .values
            .iter()
            .cycle()
            .zip(other.iter().cycle())
            .take(self.values.len().max(other.len()));
        Self {
            expr,
            values: pairs.map(|(a, b)| function(a.clone(), b.clone())).collect(),
            repeated: repeated && self.repeated,
        }
    }

    fn summed(self, expr: Expr<P::Element>) -> Self {
        Self { expr, values: vec![total(self.values.into_iter())], repeated: true }
    }

    fn rearranged(
        &self,
        expr: Expr<P::Element>,
        length: usize,
        rearrange: impl FnOnce(&mut [P]),
    ) -> Self {
        let mut values = self.values.clone();
        values.resize(length, if self.repeated { values[0].clone() } else { P::zero() });
        rearrange(&mut values);
        values.truncate(if self.repeated { 1 } else { length });
        Self { expr, values, repeated: self.repeated }
    }
}

fn random_step<P: Plain>(
    earlier: &[Known<P>],
    parameters: &Parameters,
    rng: &mut ChaCha8Rng,
) -> Known<P> {
    // Favouring the latest result makes programs deep.
    let a = if rng.random_bool(0.7) { earlier.last() } else { earlier.choose(rng) }.unwrap();
    let (length, degree) = (a.values.len(), parameters.degree);
    let partners: Vec<_> =
        earlier.iter().filter(|b| a.repeated || b.repeated || b.values.len() == length).collect();
    let b = *partners.choose(rng).unwrap();
    let (x, y, scalar) = (&a.expr, &b.expr, P::random_scalar(rng));
    let is_ckks = parameters.scheme == Scheme::Ckks;
    let padded = length.next_multiple_of(if is_ckks { degree / 2 } else { degree });
    let steps: i64 = *[1, 2, -1].choose(rng).unwrap();
    let left = |count: usize| steps.rem_euclid(count as i64) as usize;

    match rng.random_range(0..20) {
        0 | 1 => a.zip(x + y, &b.values, b.repeated, |a, b| a + b),
        2 => a.zip(x - y, &b.values, b.repeated, |a, b| a - b),
        3 => {
            let vector = random_vector::<P>(length, rng);
            a.zip(x + &vector, &plain(&vector), false, |a, b| a + b)
        }
        4 => {
            let vector = random_vector::<P>(length, rng);
            a.zip(x * &vector, &plain(&vector), false, |a, b| a * b)
        }
        5 => a.map(x - scalar, |a| a - scalar.into()),
        6 => a.map(x * scalar, |a| a * scalar.into()),
        7 => a.map(-x, |a| P::zero() - a),
        8 => a.map(x.drop_prime(), |a| a),
        9 => a.rearranged(x.rotate(steps), length, |values| values.rotate_left(left(length))),
        10 => a.rearranged(x.rotate_rows(steps), padded, |values| {
            values.chunks_mut(degree / 2).for_each(|row| row.rotate_left(left(degree / 2)))
        }),
        11 => a.rearranged(x.swap_rows(), if is_ckks { length } else { padded }, |values| {
            P::swap_rows(values, degree)
        }),
        12 => a.clone().summed(x.sum()),
        13 => a.zip(x * y, &b.values, b.repeated, |a, b| a * b).summed(x.dot(y)),
        14 if length <= 12 => {
            let matrix: Vec<Vec<_>> =
                (0..length).map(|_| random_vector::<P>(length, rng)).collect();
            let row = |row: &Vec<P::Element>| {
                total(
                    row.iter().zip(&a.values).map(|(&entry, value)| P::from(entry) * value.clone()),
                )
            };
            Known {
                expr: x.matrix_product(&matrix),
                values: matrix.iter().map(row).collect(),
                repeated: false,
            }
        }
        15 => {
            let coefficients: Vec<_> =
                (0..rng.random_range(1..=4)).map(|_| P::random_scalar(rng)).collect();
            a.map(x.polynomial(&coefficients), |a| {
                coefficients.iter().rfold(P::zero(), |sum, &c| sum * a.clone() + c.into())
            })
        }
        _ => a.zip(x * y, &b.values, b.repeated, |a, b| a * b),
    }
}

/// Sums, differences and products of polynomials: all that YASHE has.
pub fn polynomial_step(
    earlier: &[Known<BigInt>],
    parameters: &Parameters,
    rng: &mut ChaCha8Rng,
) -> Known<BigInt> {
    let (a, b) = (earlier.last().unwrap(), earlier.choose(rng).unwrap());
    let [x, y] = [a, b].map(|known| {
        Poly(
            (known.values.iter().cloned().chain(std::iter::repeat(BigInt::ZERO)))
                .take(parameters.degree)
                .collect(),
        )
    });
    let longer = a.values.len().max(b.values.len());
    let (expr, Poly(mut values), length) = match rng.random_range(0..4) {
        0 => (&a.expr + &b.expr, x.add(&y), longer),
        1 => (&a.expr - &b.expr, x.add(&y.map(|value| -value)), longer),
        _ => (&a.expr * &b.expr, x.multiply(&y), a.values.len() + b.values.len() - 1),
    };
    values.truncate(length);
    Known { expr, values, repeated: false }
}

/// A program's two inputs, encrypted.
pub struct Inputs<P: Plain> {
    ciphertexts: Vec<(Ciphertext<P::Element>, Vec<P>)>,
    /// What results are taken modulo, if the inputs have no range.
    pub modulus: Option<BigInt>,
}

impl<P: Plain> Inputs<P> {
    /// Inputs of a random length. They wrap around, or have a declared or a private range.
    pub fn random(key: &SecretKey, rng: &mut ChaCha8Rng) -> Self {
        let Parameters { scheme, degree, plain_moduli, .. } =
            key.parameters().ring().unwrap().clone();
        let length = [1, 3, 7, 12, degree / 2, degree, degree + 37]
            [rng.random_range(0..if scheme == Scheme::Yashe { 6 } else { 7 })];
        let wraps = scheme != Scheme::Ckks && rng.random_bool(0.6);
        let mut ciphertexts = Vec::new();
        for use_public_key in [rng.random(), false] {
            let values = random_vector::<P>(length, rng);
            let plaintext = match Plaintext::new(&values) {
                plaintext if wraps => plaintext.wrapping(),
                plaintext if use_public_key => plaintext.with_range(P::RANGE),
                private => private,
            };
            let ciphertext = match use_public_key {
                true => key.public_key().unwrap().encrypt(plaintext),
                false => key.encrypt(plaintext),
            };
            ciphertexts.push((ciphertext.unwrap(), plain(&values)));
        }
        Self { ciphertexts, modulus: wraps.then(|| plain_moduli.into_iter().product()) }
    }

    pub async fn upload(&self, session: &Session) -> Vec<Known<P>> {
        let mut known = Vec::new();
        for (ciphertext, values) in &self.ciphertexts {
            let expr = Expr::from(&session.upload(ciphertext).await.unwrap());
            known.push(Known { expr, values: values.clone(), repeated: false });
        }
        known
    }
}

/// A kind of random program.
pub struct Family<P: Plain> {
    pub parameters: Parameters,
    pub most_steps: usize,
    pub next_step: fn(&[Known<P>], &Parameters, &mut ChaCha8Rng) -> Known<P>,
}

impl<P: Plain> Family<P> {
    /// Programs over slots, of up to `most_steps` steps.
    pub fn new(parameters: Parameters, most_steps: usize) -> Self {
        Self { parameters, most_steps, next_step: random_step }
    }

    /// The steps of a program on these `inputs`.
    pub fn program(&self, inputs: &[Known<P>], rng: &mut ChaCha8Rng) -> Vec<Known<P>> {
        let mut known = inputs.to_vec();
        for _ in 0..rng.random_range(1..=self.most_steps) {
            known.push((self.next_step)(&known, &self.parameters, rng));
        }
        known.split_off(inputs.len())
    }
}
