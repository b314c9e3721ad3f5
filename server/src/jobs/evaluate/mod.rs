//! The one path that every program takes: the ledger, then memory, then the scheduler.

mod additive;
mod diagonals;
mod guards;
mod lwe;
mod paillier;
mod plans;
mod privacy;
mod request;
mod ring;

use std::sync::Arc;

use hearth_proto::{Ledgered, v1};
use hearth_schemes::Result;
use hearth_schemes::additive::lwe::lower as lower_lwe;
use hearth_schemes::additive::paillier::lower as lower_paillier;
use hearth_schemes::compile::{Allowance, Options};
use hearth_schemes::ir::{Program, StepKind};
use hearth_schemes::rlwe::KeyName;

use self::guards::Guards;
pub(crate) use self::plans::PlanCache;
pub(crate) use self::privacy::{Privacy, seal};
pub(crate) use self::request::{Requester, Started, decode_releases};
use crate::catalog::Item;
use crate::engine::Compute;
use crate::engine::scheduler::Caller;
use crate::jobs::planning::{Planners, Planning};
use crate::objects::{Evictor, Object, Output, StoredObject};
use crate::session::{Session, SessionScheme};

/// What programs run on.
pub(crate) struct Evaluator {
    pub compute: Arc<Compute>,
    pub planners: Arc<Planners>,
    pub evictor: Arc<Evictor>,
}

/// A program with what it reads in hand. That stays alive, released or not, but may be spilled.
pub(crate) struct Evaluation {
    pub session: Arc<Session>,
    pub caller: Caller,
    pub program: Program,
    pub inputs: Vec<Arc<StoredObject>>,
    /// The published items that it reads.
    pub items: Vec<Arc<Item>>,
    pub privacy: Privacy,
    /// Whether a rotation that has no key of its own may be made of those that have.
    pub routes: bool,
}

/// What the ledger says of a program, without running it.
#[derive(Default)]
pub(crate) struct DryRun {
    pub outputs: Vec<v1::Ledger>,
    pub keys: Vec<KeyName>,
    /// The size of those keys on the wire.
    pub key_bytes: usize,
    /// The step of each bootstrap.
    pub bootstraps: Vec<usize>,
}

impl Evaluation {
    fn options<'a>(&self, planning: Option<&'a Planning>) -> Options<'a> {
        let allowance = planning.map(|planning| planning as &dyn Allowance);
        Options { allowance, ..self.privacy.options(self.session.warns()) }
    }

    fn check_privacy(&self) -> Result<()> {
        self.privacy.check(self.inputs.iter().map(Arc::as_ref), self.program.outputs.len())
    }

    /// The inputs' ledger entries, from their records.
    fn entries<Context: Ledgered>(&self, context: &Context) -> Result<Vec<Context::LedgerEntry>> {
        self.inputs.iter().map(|input| context.decode_ledger(input.ledger()?)).collect()
    }

    /// The guards of the inputs.
    fn guards(&self) -> Guards<'_> {
        Guards::of(self.inputs.iter().filter_map(|input| input.ledger().ok()))
    }

    fn dry_run(&self, planning: &Planning) -> Result<DryRun> {
        let options = self.options(Some(planning));
        match &self.session.scheme {
            SessionScheme::None => Err(SessionScheme::missing()),
            SessionScheme::Ring(tables) => ring::dry_run(self, &tables.context, planning),
            SessionScheme::Lwe(context, _) => additive::dry_run(self, &**context, |entries| {
                lower_lwe(context, &self.program, entries, options)
            }),
            SessionScheme::Paillier(context, _) => additive::dry_run(self, &**context, |entries| {
                lower_paillier(context, &self.program, entries, options)
            }),
        }
    }
}

/// An evaluation whose inputs are on the device.
struct Pinned {
    evaluation: Arc<Evaluation>,
    inputs: Vec<Arc<Object>>,
}

impl Pinned {
    /// One part of every input, which must all be of one kind.
    fn inputs<'a, T>(&'a self, part: impl Fn(&'a Object) -> Result<T>) -> Result<Vec<T>> {
        self.inputs.iter().map(|object| part(object)).collect()
    }
}

impl Evaluator {
    async fn pin(&self, evaluation: &Arc<Evaluation>) -> Result<Pinned> {
        let mut inputs = Vec::with_capacity(evaluation.inputs.len());
        for (index, stored) in evaluation.inputs.iter().enumerate() {
            let pinned = stored.pin(&self.compute, &evaluation.session, evaluation.caller).await;
            inputs.push(pinned.map_err(|refusal| refusal.at(format_args!("input {index}")))?);
        }
        Ok(Pinned { evaluation: evaluation.clone(), inputs })
    }

    /// Pins the inputs for each attempt of `task`. Room is made for them too, since they are let go
    /// in between.
    async fn attempt<T, Task: Future<Output = Result<T>>>(
        &self,
        evaluation: &Arc<Evaluation>,
        task: impl Fn(Pinned) -> Task,
    ) -> Result<T> {
        let attempt = || async {
            let outcome = async { task(self.pin(evaluation).await?).await }.await;
            let inputs = evaluation.inputs.iter().map(|stored| stored.record.bytes as usize);
            outcome.map_err(|refusal| refusal.letting_go(inputs.sum()))
        };
        self.evictor.with_free_memory(evaluation.caller.tenant, attempt).await
    }

    /// Runs only the ledger. It reads records, and moves nothing to or from a device.
    pub async fn check(&self, evaluation: Evaluation) -> Result<DryRun> {
        evaluation.check_privacy()?;
        let account = evaluation.session.account.clone();
        let checked = self.planners.plan(&account, move |_, planning| {
            let dry_run = evaluation.dry_run(&planning)?;
            let mark = |(index, ledger)| evaluation.privacy.mark(index, ledger);
            let outputs = dry_run.outputs.into_iter().enumerate().map(mark);
            Ok(DryRun { outputs: outputs.collect::<Result<_>>()?, ..dry_run })
        });
        checked.await
    }

    /// The outputs, which nobody else can see yet.
    pub async fn run(&self, evaluation: Evaluation) -> Result<Vec<Output>> {
        evaluation.check_privacy()?;
        let evaluation = &Arc::new(evaluation);
        let Evaluation { session, program, privacy, .. } = &**evaluation;
        let objects = match &session.scheme {
            SessionScheme::None => Err(SessionScheme::missing()),
            SessionScheme::Ring(tables) => ring::run(self, evaluation, tables).await,
            SessionScheme::Lwe(context, _) => {
                Box::pin(self.attempt(evaluation, |pinned| lwe::run(self, pinned, context))).await
            }
            SessionScheme::Paillier(context, moduli) => {
                let run = |pinned| paillier::run(self, pinned, context, moduli);
                Box::pin(self.attempt(evaluation, run)).await
            }
        }?;
        self.count_steps(program);
        let mut guard_names = None;
        let mut ledger_of = |object: &Object, index: usize| {
            let mut ledger = object.ledger(&session.scheme).ok_or_else(SessionScheme::missing)?;
            if ledger.guards > 0 {
                let names = || evaluation.guards().names(ledger.guards);
                ledger.guard_names = guard_names.get_or_insert_with(names).clone();
            }
            privacy.mark(index, ledger).map(Arc::new)
        };
        let mut outputs = Vec::<Output>::with_capacity(objects.len());
        for (index, object) in objects.into_iter().enumerate() {
            let ledger = match outputs.last() {
                // Each sealed range is its own output's.
                Some(last) if privacy.sealed.is_empty() && last.object.is_like(&object) => {
                    last.ledger.clone()
                }
                _ => ledger_of(&object, index)?,
            };
            outputs.push(Output { object, ledger });
        }
        Ok(outputs)
    }

    fn count_steps(&self, program: &Program) {
        let mut counts = [0; StepKind::COUNT];
        program.steps.iter().for_each(|step| counts[step.kind() as usize] += 1);
        let counters =
            self.compute.metrics.steps.iter().zip(counts).filter(|&(_, count)| count > 0);
        counters.for_each(|(counter, count)| counter.increment(count));
    }
}
