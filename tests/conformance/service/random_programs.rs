//! Seeded random programs against plain arithmetic. Each is refused or right, and its noise stays
//! within the ledger's bound. Enough must be admitted, and enough refused, for that to mean
//! something.

use chacha20::ChaCha8Rng;
use hearth_client::{
    Complex64, Element, Expr, Handle, Parameters, Plaintext, Reason, Scheme, SecretKey, Session,
    Tolerance,
};
use num_bigint::BigInt;
use num_traits::{Num, Zero};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::{Rig, noise, preset};
use crate::backend::{Backend, Checks};
use crate::kernels::oracle::Poly;

pub const CHECKS: Checks<Backend> = crate::service_checks![bgv, bfv, ckks, yashe];

/// The numbers that plain arithmetic is done in.
trait Plain: Num + Clone + From<Self::Element> {
    type Element: Element;
    /// No random value's magnitude exceeds this.
    const RANGE: f64;

    fn random(rng: &mut ChaCha8Rng) -> Self::Element;
    fn random_scalar(rng: &mut ChaCha8Rng) -> Self::Element;
    fn swap_rows(values: &mut [Self], degree: usize);
    /// `modulus` is given if the program wraps around.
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

    fn matches(&self, found: Self, _: Option<&BigInt>, tolerance: f64) -> bool {
        (self - found).norm() <= tolerance
    }
}

/// An expression, with what it should decrypt to.
#[derive(Clone)]
struct Known<P: Plain> {
    expr: Expr<P::Element>,
    values: Vec<P>,
    /// Whether it is a sum, which combines with any length.
    repeated: bool,
}

fn total<P: Plain>(values: impl Iterator<Item = P>) -> P {
    values.fold(P::zero(), |sum, value| sum + value)
}

impl<P: Plain> Known<P> {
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
    let vector: Vec<_> = (0..length).map(|_| P::random(rng)).collect();
    let plain: Vec<P> = vector.iter().map(|&value| value.into()).collect();
    let is_ckks = parameters.scheme == Scheme::Ckks;
    let padded = length.next_multiple_of(if is_ckks { degree / 2 } else { degree });
    let steps: i64 = *[1, 2, -1].choose(rng).unwrap();
    let left = |count: usize| steps.rem_euclid(count as i64) as usize;

    match rng.random_range(0..20) {
        0 | 1 => a.zip(x + y, &b.values, b.repeated, |a, b| a + b),
        2 => a.zip(x - y, &b.values, b.repeated, |a, b| a - b),
        3 => a.zip(x + &vector, &plain, false, |a, b| a + b),
        4 => a.zip(x * &vector, &plain, false, |a, b| a * b),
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
                (0..length).map(|_| (0..length).map(|_| P::random(rng)).collect()).collect();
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
fn polynomial_step(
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

async fn verify<P: Plain>(
    key: &SecretKey,
    session: &Session,
    result: &Handle<P::Element>,
    expected: &[P],
    label: &str,
) {
    let description = result.description();
    let modulus = description
        .range
        .is_none()
        .then(|| key.parameters().ring().unwrap().plain_moduli.iter().copied().product());
    let is_right = |found: Vec<P::Element>| {
        let matches = |(expected, &found): (&P, _)| {
            expected.matches(found, modulus.as_ref(), description.error_bound.unwrap_or(0.0))
        };
        found.len() == expected.len() && expected.iter().zip(&found).all(matches)
    };
    let ciphertext = session.download(result).await.unwrap();
    assert!(
        is_right(key.decrypt_within(&ciphertext, Tolerance::ANY).unwrap()),
        "{label} is wrong: {description:?}"
    );
    assert!(
        is_right(session.decrypt_within(result, Tolerance::ANY).await.unwrap()),
        "{label} is wrong once shrunk: {description:?}"
    );
    if key.parameters().ring().unwrap().scheme != Scheme::Ckks {
        let measured = noise::measured_bits(key, &ciphertext);
        assert!(
            measured <= description.noise_bits,
            "{label} has 2^{measured} of noise: {description:?}"
        );
    }
}

type NextStep<P> = fn(&[Known<P>], &Parameters, &mut ChaCha8Rng) -> Known<P>;

/// Runs `count` programs of up to `most_steps` steps.
async fn explore<P: Plain>(
    rig: &Rig,
    parameters: Parameters,
    [count, most_steps]: [usize; 2],
    next_step: NextStep<P>,
) {
    let (key, session) = rig.keyed(parameters.clone(), false).await;
    let (public, scheme, degree) =
        (key.public_key().unwrap(), parameters.scheme, parameters.degree);
    let mut admitted = 0;
    for seed in 0..count {
        let mut rng = ChaCha8Rng::seed_from_u64((degree + seed) as u64);
        let length = [1, 3, 7, 12, degree / 2, degree, degree + 37]
            [rng.random_range(0..if scheme == Scheme::Yashe { 6 } else { 7 })];
        let wraps = scheme != Scheme::Ckks && rng.random_bool(0.6);
        let mut known = Vec::new();
        for use_public_key in [rng.random(), false] {
            let values: Vec<_> = (0..length).map(|_| P::random(&mut rng)).collect();
            let plaintext = match Plaintext::new(&values) {
                plaintext if wraps => plaintext.wrapping(),
                plaintext if use_public_key => plaintext.with_range(P::RANGE),
                private => private,
            };
            let ciphertext =
                if use_public_key { public.encrypt(plaintext) } else { key.encrypt(plaintext) };
            let expr = Expr::from(&session.upload(&ciphertext.unwrap()).await.unwrap());
            known.push(Known {
                expr,
                values: values.into_iter().map(P::from).collect(),
                repeated: false,
            });
        }
        for _ in 0..rng.random_range(1..=most_steps) {
            known.push(next_step(&known, &parameters, &mut rng));
        }

        let exprs: Vec<_> = known[2..].iter().map(|step| step.expr.clone()).collect();
        match session.evaluate_all(&exprs).await {
            Ok(results) => {
                admitted += 1;
                for (step, (result, known)) in results.iter().zip(&known[2..]).enumerate() {
                    verify(
                        &key,
                        &session,
                        result,
                        &known.values,
                        &format!("{scheme}-{degree}, seed {seed}, step {step}"),
                    )
                    .await;
                }
            }
            Err(error) => assert!(
                matches!(error.reason(), Some(Reason::NoiseExhausted | Reason::RangeExceeded)),
                "seed {seed}: {error}"
            ),
        }
    }
    assert!(
        admitted * 5 >= count * 2 && admitted < count,
        "{scheme}-{degree} admitted {admitted} of {count}"
    );
}

/// One special prime, several, and SEAL's smallest shape.
async fn explore_slots<P: Plain>(rig: Rig, scheme: Scheme) {
    explore::<P>(&rig, preset(scheme, 8192), [100, 9], random_step).await;
    explore::<P>(&rig, preset(scheme, 16_384), [20, 16], random_step).await;
    explore::<P>(&rig, Parameters::seal_default(scheme, 4096).unwrap(), [60, 3], random_step).await;
    if scheme == Scheme::Bfv {
        explore::<P>(
            &rig,
            preset(scheme, 8192).with_plain_moduli(2, 22).unwrap(),
            [30, 8],
            random_step,
        )
        .await;
    }
}

async fn bgv(rig: Rig) {
    explore_slots::<BigInt>(rig, Scheme::Bgv).await;
}

async fn bfv(rig: Rig) {
    explore_slots::<BigInt>(rig, Scheme::Bfv).await;
}

async fn ckks(rig: Rig) {
    explore_slots::<Complex64>(rig, Scheme::Ckks).await;
}

async fn yashe(rig: Rig) {
    explore(&rig, preset(Scheme::Yashe, 4096), [60, 6], polynomial_step).await;
}
