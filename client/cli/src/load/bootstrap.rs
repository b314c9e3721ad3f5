//! Load from bootstraps of full vectors, each client's under its own keys.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{
    Bootstrapping, Client, Complex64, DryRun, Expr, Handle, Plaintext, Result, Session,
};

use super::{Done, Plan, Sender};

/// The bits that a result must keep on average, and in its worst slot.
struct Precision {
    mean: f64,
    worst: f64,
}

/// A vector in the clear, and on the server.
struct Case {
    values: Vec<Complex64>,
    vector: Handle<Complex64>,
}

/// One client's requests.
struct Bootstraps {
    session: Session,
    /// A random vector, and a constant one at the end of its range.
    cases: [Case; 2],
    precision: Precision,
    batch: usize,
}

impl Case {
    async fn new(session: &Session, values: Vec<Complex64>, is_real: bool) -> Result<Self> {
        let plaintext = match is_real {
            true => Plaintext::new(&values).with_interval(-1.0, 1.0),
            false => Plaintext::new(&values).with_range(1.0),
        };
        Ok(Self { vector: session.encrypt(plaintext).await?, values })
    }
}

pub(super) async fn set_up(plan: &Plan<'_>, client: &Client) -> anyhow::Result<(Sender, DryRun)> {
    let parameters = plan.options.bootstrapping_parameters()?;
    let precision = match parameters.bootstrapping {
        Some(Bootstrapping::Precise) => Precision { mean: 22.0, worst: 20.0 },
        _ => Precision { mean: 18.0, worst: 17.0 },
    };
    let slots = parameters.degree / 2;
    let key = plan.target.generate_key(parameters).await?;
    let session = plan.open_session(client, Some(&key)).await?;
    let is_real = plan.options.real;
    let random = |_| {
        let angle = if is_real { 0.0 } else { rand::random_range(0.0..std::f64::consts::TAU) };
        Complex64::from_polar(rand::random_range(-0.999..=0.999), angle)
    };
    let cases = [
        Case::new(&session, (0..slots).map(random).collect(), is_real).await?,
        Case::new(&session, vec![Complex64::ONE; slots], is_real).await?,
    ];
    let bootstraps = Arc::new(Bootstraps { session, cases, precision, batch: plan.batch(1, 1) });
    let dry_run = bootstraps.session.check(&bootstraps.program(0)).await?;
    Ok((Arc::new(move |number| bootstraps.clone().request(number).boxed()), dry_run))
}

impl Bootstraps {
    fn case(&self, index: usize) -> &Case {
        &self.cases[index % self.cases.len()]
    }

    fn program(&self, first: usize) -> Vec<Expr<Complex64>> {
        (first..first + self.batch).map(|index| self.case(index).vector.bootstrap()).collect()
    }

    async fn request(self: Arc<Self>, number: usize) -> Result<Done> {
        let first = number * self.batch;
        let chosen = rand::random_range(0..self.batch);
        let result = self.session.evaluate_all(&self.program(first)).await?.swap_remove(chosen);
        Ok(Done { operations: self.batch, check: self.check(first + chosen, result).boxed() })
    }

    /// The result is judged before any output noise is added, as other libraries' figures are.
    async fn check(self: Arc<Self>, index: usize, result: Handle<Complex64>) -> Result<bool> {
        let Case { values, vector } = self.case(index);
        let found = self.session.decrypt_raw(&result).await?;
        let errors = found.iter().zip(values).map(|(found, value)| (found - value).norm());
        let mean = errors.clone().sum::<f64>() / values.len() as f64;
        let worst = errors.fold(0.0, f64::max);
        Ok(found.len() == values.len()
            && result.description().primes == vector.description().primes
            && -mean.log2() >= self.precision.mean
            && -worst.log2() >= self.precision.worst)
    }
}
