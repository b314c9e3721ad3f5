//! The one path that every program takes: the ledger, then memory, then the scheduler.

mod linear;
mod lwe;
mod paillier;
mod ring;

use std::sync::Arc;

use hearth_proto::{Handle, Ledgered, v1};
use hearth_schemes::Result;
use hearth_schemes::program::{Program, Step};
use hearth_schemes::rlwe::EvaluationKey;

use super::{Object, Scheme, Session};
use crate::compute::Compute;
use crate::scheduler::Caller;

/// A program with its inputs in hand.
pub(crate) struct Evaluation {
    session: Arc<Session>,
    program: Program,
    inputs: Vec<Arc<Object>>,
}

impl Evaluation {
    pub fn new(session: Arc<Session>, program: Program, handles: &[Handle]) -> Result<Self> {
        Ok(Self { inputs: session.resolve(handles)?, session, program })
    }

    /// Runs only the ledger: what the outputs would be, and the keys that they need.
    pub fn forecast(&self) -> Result<(Vec<v1::Ledger>, Vec<EvaluationKey>)> {
        match &self.session.scheme {
            Scheme::None => Err(Scheme::missing()),
            Scheme::Ring(tables) => {
                let plan = ring::plan(self, tables)?;
                let ledgers = plan.outputs().map(|entry| tables.context.encode_ledger(entry));
                Ok((ledgers.collect(), plan.keys().to_vec()))
            }
            Scheme::Lwe(context, _) => {
                Ok((linear::ledgers(&**context, &lwe::plan(self, context)?), Vec::new()))
            }
            Scheme::Paillier(context, _) => {
                Ok((linear::ledgers(&**context, &paillier::plan(self, context)?), Vec::new()))
            }
        }
    }

    /// The outputs, which nobody else can see yet.
    pub async fn run(self, compute: &Compute, caller: Caller) -> Result<Vec<Object>> {
        let mut steps = [0; Step::NAMES.len()];
        self.program.steps.iter().for_each(|step| steps[step.kind()] += 1);
        let outputs = match &self.session.clone().scheme {
            Scheme::None => Err(Scheme::missing()),
            Scheme::Ring(_) => ring::run(self, compute, caller).await,
            Scheme::Lwe(context, _) => Box::pin(lwe::run(self, context, compute, caller)).await,
            Scheme::Paillier(context, moduli) => {
                Box::pin(paillier::run(self, paillier::Runner { compute, caller, context, moduli }))
                    .await
            }
        }?;
        let counts = compute.metrics.steps.iter().zip(steps).filter(|&(_, count)| count > 0);
        counts.for_each(|(counter, count)| counter.increment(count));
        Ok(outputs)
    }

    /// One part of every input, which must all be of one kind.
    fn inputs<'a, T>(&'a self, part: impl Fn(&'a Object) -> Result<T>) -> Result<Vec<T>> {
        self.inputs.iter().map(|object| part(object)).collect()
    }
}
