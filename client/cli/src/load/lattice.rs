//! Load from encrypted arithmetic. Every operation runs at the top level on full vectors, and
//! writes its own result.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{
    Client, Element, Expr, Handle, Parameters, Plaintext, Result, Scheme, Session,
};
use hearth_schemes::rlwe::yashe::PLAIN_MODULUS;

use super::{Done, Plan, Sender};

/// The distinct operand pairs that each client cycles through.
const PAIRS: usize = 8;

/// The terms in a sum of rotations, each of which has a key of its own.
const ROTATIONS: usize = 32;

/// Bounds the results that one request leaves on a GPU.
const REQUEST_BYTES: usize = 128 << 20;

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Add,
    Multiply,
    Rotate,
    SumOfRotations,
}

/// Values small enough for `f64` to hold their products exactly, or nearly so.
trait Sample: Element {
    /// It is declared, so that the server's ledger is part of what is measured.
    const RANGE: f64;

    fn random() -> Self;
    fn real(self) -> f64;
}

impl Sample for i64 {
    const RANGE: f64 = 128.0;

    fn random() -> Self {
        rand::random_range(-128..=128)
    }

    fn real(self) -> f64 {
        self as f64
    }
}

impl Sample for f64 {
    const RANGE: f64 = 1.0;

    fn random() -> Self {
        rand::random_range(-1.0..=1.0)
    }

    fn real(self) -> f64 {
        self
    }
}

/// An operand, in the clear and on the server.
type Known<T> = (Vec<f64>, Handle<T>);

struct Operands<T> {
    session: Session,
    parameters: Parameters,
    pairs: Vec<[Known<T>; 2]>,
}

pub(super) async fn set_up(
    plan: &Plan<'_>,
    client: &Client,
    operations: &[Operation],
) -> anyhow::Result<Vec<Sender>> {
    let preset = &plan.options.preset;
    let session =
        plan.open_session(client, Some(&plan.target.generate_key(preset.clone()).await?)).await?;
    let ciphertext_bytes = 16 * preset.degree * preset.primes.len().max(1);
    let batch = match operations {
        [Operation::SumOfRotations] => plan.batch(1, 1),
        _ => plan.batch(
            (REQUEST_BYTES / ciphertext_bytes).clamp(1, 64),
            (REQUEST_BYTES / 64 / ciphertext_bytes).clamp(1, 8),
        ),
    };
    Ok(match preset.scheme {
        Scheme::Ckks => senders::<f64>(session, preset, preset.degree / 2, operations, batch).await,
        _ => senders::<i64>(session, preset, preset.degree, operations, batch).await,
    }?)
}

async fn senders<T: Sample>(
    session: Session,
    preset: &Parameters,
    slots: usize,
    operations: &[Operation],
    batch: usize,
) -> Result<Vec<Sender>> {
    let operand = async || {
        let values: Vec<_> = (0..slots).map(|_| T::random()).collect();
        let plaintext = match preset.scheme {
            Scheme::Yashe => Plaintext::new(&values).wrapping(),
            _ => Plaintext::new(&values).with_range(T::RANGE),
        };
        let handle = session.encrypt(plaintext).await?;
        Result::<Known<T>>::Ok((values.into_iter().map(T::real).collect(), handle))
    };
    let mut pairs = Vec::new();
    for _ in 0..PAIRS {
        pairs.push([operand().await?, operand().await?]);
    }
    let operands = Arc::new(Operands { session, parameters: preset.clone(), pairs });
    let sender = |&operation: &Operation| -> Sender {
        let operands = operands.clone();
        Arc::new(move |number| operands.clone().request(operation, number * batch, batch).boxed())
    };
    Ok(operations.iter().map(sender).collect())
}

impl<T: Sample> Operands<T> {
    async fn request(
        self: Arc<Self>,
        operation: Operation,
        first: usize,
        batch: usize,
    ) -> Result<Done> {
        let expr = |index: usize| -> Expr<T> {
            let [(_, a), (_, b)] = &self.pairs[index % PAIRS];
            match operation {
                Operation::Add => a + b,
                Operation::Multiply => a * b,
                Operation::Rotate => a.rotate_rows(1),
                Operation::SumOfRotations => {
                    let others = (2..=ROTATIONS).map(|steps| a.rotate_rows(steps as i64));
                    others.fold(a.rotate_rows(1), |sum, term| sum + term)
                }
            }
        };
        let exprs: Vec<_> = (first..first + batch).map(expr).collect();
        let chosen = rand::random_range(0..batch);
        let result = self.session.evaluate_all(&exprs).await?.swap_remove(chosen);
        Ok(Done { operations: batch, check: self.check(operation, first + chosen, result).boxed() })
    }

    async fn check(
        self: Arc<Self>,
        operation: Operation,
        index: usize,
        result: Handle<T>,
    ) -> Result<bool> {
        let [(a, _), (b, _)] = &self.pairs[index % PAIRS];
        let parameters = &self.parameters;
        let row = parameters.degree / 2;
        let is_yashe = parameters.scheme == Scheme::Yashe;
        let rotated = |i: usize, steps: usize| a[i - i % row + (i + steps) % row];
        let expected = |i: usize| match operation {
            Operation::Add => a[i] + b[i],
            Operation::Multiply if is_yashe => negacyclic_coefficient(a, b, i),
            Operation::Multiply => a[i] * b[i],
            Operation::Rotate => rotated(i, 1),
            Operation::SumOfRotations => (1..=ROTATIONS).map(|steps| rotated(i, steps)).sum(),
        };
        let tolerance = result.description().error_bound.unwrap_or(0.0);
        let is_right = |(i, value): (usize, &T)| {
            let difference = value.real() - expected(i);
            if is_yashe {
                difference % PLAIN_MODULUS as f64 == 0.0
            } else {
                difference.abs() <= tolerance
            }
        };
        let found = self.session.decrypt_within(&result, hearth_client::Tolerance::ANY).await?;
        Ok(found.len() == a.len() && found.iter().enumerate().all(is_right))
    }
}

fn negacyclic_coefficient(a: &[f64], b: &[f64], index: usize) -> f64 {
    let convolve =
        |a: &[f64], b: &[f64]| a.iter().zip(b.iter().rev()).map(|(a, b)| a * b).sum::<f64>();
    convolve(&a[..=index], &b[..=index]) - convolve(&a[index + 1..], &b[index + 1..])
}
