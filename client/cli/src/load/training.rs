//! Load from training a logistic regression, in which the examples, their labels and the weights are all
//! encrypted. An operation is one iteration of gradient descent, with its share of bootstraps.
//!
//! The weights fill one ciphertext, as rows of one slot for each example. Each row repeats a few weights of
//! its own. The examples are then as many diagonals, each of which meets the weights moved by one more slot.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{Client, DryRun, Expr, Handle, Plaintext, Result, Session, Tolerance};

use super::{Done, Plan, Sender};

/// The rows of a ciphertext.
const ROWS: usize = 32;

/// The weights in each row, and so the number of diagonals.
const PERIOD: usize = 8;

/// The features that are not padding.
const FEATURES: usize = 196;

const LEARNING_RATE: f64 = 1.0;

/// What is asserted of each example's score, and of each weight.
const MAX_SCORE: f64 = 7.5;
const MAX_WEIGHT: f64 = 1.0;

/// Gradient descent corrects its own errors, so the weights stay this near to those in the clear.
const WEIGHT_ERROR: f64 = 2e-4;

/// The examples in the clear.
struct Examples {
    features: Vec<Vec<f64>>,
    labels: Vec<f64>,
}

/// One client's requests.
struct Training {
    session: Session,
    examples: Examples,
    diagonals: Vec<Handle<f64>>,
    labels: Handle<f64>,
    zeros: Handle<f64>,
    iterations: usize,
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

impl Examples {
    /// Random examples whose labels follow a logistic model of their first features.
    fn random(count: usize) -> Self {
        let feature = |index| if index < FEATURES { rand::random_range(-0.25..=0.25) } else { 0.0 };
        let example = |_| Vec::from_iter((0..ROWS * PERIOD).map(feature));
        let features: Vec<_> = (0..count).map(example).collect();
        let label = |example: &Vec<f64>| {
            f64::from(u8::from(rand::random_bool(sigmoid(example[..64].iter().sum()))))
        };
        Self { labels: features.iter().map(label).collect(), features }
    }

    fn count(&self) -> usize {
        self.labels.len()
    }

    /// A full vector, with what `value` gives for each slot.
    fn vector(&self, value: impl Fn(usize) -> f64) -> Vec<f64> {
        (0..ROWS * self.count()).map(value).collect()
    }

    /// The feature whose weight lies in a `slot`.
    fn feature_at(&self, slot: usize) -> usize {
        slot / self.count() % ROWS * PERIOD + slot % PERIOD
    }

    fn diagonal(&self, offset: usize) -> Vec<f64> {
        self.vector(|slot| self.features[slot % self.count()][self.feature_at(slot + offset)])
    }

    /// The weights after this many `iterations` in the clear.
    fn train(&self, iterations: usize) -> Vec<f64> {
        (0..iterations).fold(vec![0.0; ROWS * PERIOD], |weights, _| {
            let mut next = weights.clone();
            for (example, label) in self.features.iter().zip(&self.labels) {
                let score = example.iter().zip(&weights).map(|(x, weight)| x * weight).sum();
                let step = (sigmoid(score) - label) * LEARNING_RATE / self.count() as f64;
                next.iter_mut().zip(example).for_each(|(weight, x)| *weight -= step * x);
            }
            next
        })
    }
}

pub(super) async fn set_up(plan: &Plan<'_>, client: &Client) -> anyhow::Result<(Sender, DryRun)> {
    let parameters = plan.options.bootstrapping_parameters()?;
    let examples = Examples::random(parameters.degree / 2 / ROWS);
    let key = plan.target.generate_key(parameters).await?;
    let session = plan.open_session(client, Some(&key)).await?;
    let encrypt = async |values: Vec<f64>, low, high| {
        session.encrypt(Plaintext::new(&values).with_interval(low, high)).await
    };
    let mut diagonals = Vec::new();
    for offset in 0..PERIOD {
        diagonals.push(encrypt(examples.diagonal(offset), -0.25, 0.25).await?);
    }
    let labels = examples.vector(|slot| examples.labels[slot % examples.count()]);
    let labels = encrypt(labels, 0.0, 1.0).await?;
    let zeros = encrypt(examples.vector(|_| 0.0), -MAX_WEIGHT, MAX_WEIGHT).await?;
    let iterations = plan.batch(10, 2);
    let training = Arc::new(Training { session, examples, diagonals, labels, zeros, iterations });
    let dry_run = training.session.check(&[training.program()]).await?;
    Ok((Arc::new(move |_| training.clone().request().boxed()), dry_run))
}

/// The sum of what `term` gives for each diagonal's offset.
fn total(term: impl Fn(usize) -> Expr<f64>) -> Expr<f64> {
    (1..PERIOD).fold(term(0), |total, offset| total + term(offset))
}

impl Training {
    fn iterate(&self, weights: Expr<f64>) -> Expr<f64> {
        let count = self.examples.count();
        let diagonals = &self.diagonals;
        let products = total(|offset| &diagonals[offset] * weights.rotate_rows(offset as i64));
        let scores = products.broadcast_sum(ROWS, count).within(-MAX_SCORE, MAX_SCORE);
        let misses = (scores.sigmoid() - &self.labels) * (LEARNING_RATE / count as f64);
        let steps = total(|offset| (&diagonals[offset] * &misses).rotate_rows(-(offset as i64)));
        let next = weights - steps.broadcast_sum(count / PERIOD, PERIOD);
        next.within(-MAX_WEIGHT, MAX_WEIGHT).assume_error(WEIGHT_ERROR)
    }

    /// The weights end with all of their levels, as they start.
    fn program(&self) -> Expr<f64> {
        (0..self.iterations)
            .fold((&self.zeros).into(), |weights, _| self.iterate(weights))
            .bootstrap()
    }

    async fn request(self: Arc<Self>) -> Result<Done> {
        let result = self.session.evaluate(self.program()).await?;
        Ok(Done { operations: self.iterations, check: self.check(result).boxed() })
    }

    async fn check(self: Arc<Self>, result: Handle<f64>) -> Result<bool> {
        let weights = self.examples.train(self.iterations);
        let expected = self.examples.vector(|slot| weights[self.examples.feature_at(slot)]);
        let tolerance = self.session.error_estimate(&result).await?.unwrap_or(0.0);
        let found = self.session.decrypt_within(&result, Tolerance::ANY).await?;
        let is_close = |(found, expected): (&f64, &f64)| (found - expected).abs() <= tolerance;
        Ok(found.len() == expected.len() && found.iter().zip(&expected).all(is_close))
    }
}
