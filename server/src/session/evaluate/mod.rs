//! The one path that every program takes: the ledger, then memory, then the scheduler.

mod linear;
mod lwe;
mod paillier;
mod privacy;
mod ring;

use std::sync::Arc;

use hearth_proto::{Ledgered, v1};
use hearth_schemes::Result;
use hearth_schemes::compile::{Allowance, Checked, Options};
use hearth_schemes::ir::{Program, Step};
use hearth_schemes::rlwe::EvaluationKey;

pub(crate) use self::privacy::{Privacy, seal};
use super::{Object, Output, Scheme, Session, Slot};
use crate::planning::Planning;
use crate::scheduler::Caller;
use crate::state::State;

/// A program with its inputs in hand. They stay alive, released or not, but may be spilled.
pub(crate) struct Evaluation {
    session: Arc<Session>,
    program: Arc<Program>,
    privacy: Arc<Privacy>,
    inputs: Vec<Arc<Slot>>,
}

/// The same with its inputs on the device.
struct Pinned {
    session: Arc<Session>,
    program: Arc<Program>,
    privacy: Arc<Privacy>,
    inputs: Vec<Arc<Object>>,
}

impl Evaluation {
    pub fn new(
        session: Arc<Session>,
        program: Program,
        inputs: Vec<Arc<Slot>>,
        privacy: Privacy,
    ) -> Result<Self> {
        privacy.check(inputs.iter().map(Arc::as_ref), program.outputs.len())?;
        Ok(Self { session, program: program.into(), privacy: privacy.into(), inputs })
    }

    async fn pin(&self, state: &State, caller: Caller) -> Result<Pinned> {
        let mut inputs = Vec::with_capacity(self.inputs.len());
        for (index, slot) in self.inputs.iter().enumerate() {
            let pinned = slot.pin(state, &self.session, caller).await;
            inputs.push(pinned.map_err(|refusal| refusal.at(format_args!("input {index}")))?);
        }
        Ok(Pinned {
            session: self.session.clone(),
            program: self.program.clone(),
            privacy: self.privacy.clone(),
            inputs,
        })
    }

    /// Pins the inputs for each attempt of `task`. Room is made for them too, since they are let go
    /// in between.
    async fn attempt<T, Task: Future<Output = Result<T>>>(
        &self,
        state: &State,
        caller: Caller,
        task: impl Fn(Pinned) -> Task,
    ) -> Result<T> {
        let attempt = || async {
            let outcome = async { task(self.pin(state, caller).await?).await }.await;
            outcome.map_err(|mut refusal| {
                let inputs = self.inputs.iter().map(|slot| slot.record.bytes as usize);
                refusal.shortfall += if refusal.shortfall > 0 { inputs.sum() } else { 0 };
                refusal
            })
        };
        state.with_room(caller.tenant, attempt).await
    }

    /// Runs only the ledger: what the outputs would be, and the keys that they need.
    pub async fn forecast(
        &self,
        state: &State,
        caller: Caller,
    ) -> Result<(Vec<v1::Ledger>, Vec<EvaluationKey>)> {
        let forecast = |pinned: Pinned| {
            state.plan(&self.session.account, move |_, planning| pinned.forecast(&planning))
        };
        let (ledgers, keys) = self.attempt(state, caller, forecast).await?;
        let marked =
            ledgers.into_iter().enumerate().map(|(index, ledger)| self.privacy.mark(index, ledger));
        Ok((marked.collect::<Result<_>>()?, keys))
    }

    /// The outputs, which nobody else can see yet.
    pub async fn run(&self, state: &State, caller: Caller) -> Result<Vec<Output>> {
        let objects = match &self.session.scheme {
            Scheme::None => Err(Scheme::missing()),
            Scheme::Ring(_) => {
                let schedule = self
                    .attempt(state, caller, |pinned| ring::schedule(pinned, state, caller))
                    .await?;
                ring::run(schedule, state, caller).await
            }
            Scheme::Lwe(context, _) => {
                Box::pin(
                    self.attempt(state, caller, |pinned| lwe::run(pinned, context, state, caller)),
                )
                .await
            }
            Scheme::Paillier(context, moduli) => {
                let runner = paillier::Runner { compute: &state.compute, caller, context, moduli };
                Box::pin(self.attempt(state, caller, |pinned| paillier::run(pinned, state, runner)))
                    .await
            }
        }?;
        let mut steps = [0; Step::NAMES.len()];
        self.program.steps.iter().for_each(|step| steps[step.kind()] += 1);
        let counts = state.compute.metrics.steps.iter().zip(steps).filter(|&(_, count)| count > 0);
        counts.for_each(|(counter, count)| counter.increment(count));
        let output = |(index, object): (usize, Object)| {
            let ledger = object.ledger(&self.session.scheme).ok_or_else(Scheme::missing)?;
            Ok(Output { object, ledger: self.privacy.mark(index, ledger)? })
        };
        objects.into_iter().enumerate().map(output).collect()
    }
}

impl Pinned {
    fn options<'a>(&self, planning: Option<&'a Planning>) -> Options<'a> {
        let allowance = planning.map(|planning| planning as &dyn Allowance);
        Options { allowance, ..self.privacy.options(self.session.warns()) }
    }

    fn forecast(&self, planning: &Planning) -> Result<(Vec<v1::Ledger>, Vec<EvaluationKey>)> {
        match &self.session.scheme {
            Scheme::None => Err(Scheme::missing()),
            Scheme::Ring(tables) => {
                let Checked { outputs, keys } = ring::check(self, planning)?;
                Ok((
                    outputs.iter().map(|entry| tables.context.encode_ledger(entry)).collect(),
                    keys,
                ))
            }
            Scheme::Lwe(context, _) => {
                Ok((linear::ledgers(&**context, &lwe::plan(self, context, planning)?), Vec::new()))
            }
            Scheme::Paillier(context, _) => Ok((
                linear::ledgers(&**context, &paillier::plan(self, context, planning)?),
                Vec::new(),
            )),
        }
    }

    /// One part of every input, which must all be of one kind.
    fn inputs<'a, T>(&'a self, part: impl Fn(&'a Object) -> Result<T>) -> Result<Vec<T>> {
        self.inputs.iter().map(|object| part(object)).collect()
    }
}
