//! Running programs.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use hearth_proto::v1;
use hearth_proto::v1::evaluate_stream_response::Outcome;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::{Binary, Operation, Rotation};
use hearth_schemes::Reason;
use tokio::sync::mpsc;

use super::Session;
use crate::error::answer;
use crate::expr::Compiler;
use crate::lineage::Program;
use crate::retry::call;
use crate::{Description, Element, Error, EvaluationKey, Expr, Handle, Result};

/// More keys than this take gigabytes, so they are made only on request.
const MAX_AUTOMATIC_KEYS: usize = 128;

/// What the ledger says about a program, without running it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forecast {
    /// What each result would be.
    pub outputs: Vec<Description>,
    /// Every evaluation key that the program needs.
    pub keys: Vec<EvaluationKey>,
}

impl Session {
    /// Checks a computation against the ledger, and runs it. If it needs evaluation keys and this
    /// session holds the secret key, up to 128 are made and uploaded first.
    pub async fn evaluate<T: Element>(&self, expr: Expr<T>) -> Result<Handle<T>> {
        self.evaluate_all(&[expr]).await?.pop().ok_or_else(|| Error::protocol("no result"))
    }

    /// Runs several computations as one program: what they share is computed once, and their
    /// independent steps are batched.
    pub async fn evaluate_all<T: Element>(&self, exprs: &[Expr<T>]) -> Result<Vec<Handle<T>>> {
        let program = Compiler::compile(exprs)?;
        let attempt = || self.replaying(|| program.lineages(), || self.send(&program));
        let objects = match attempt().await {
            Err(error) if error.reason() == Some(Reason::MissingKey) && self.0.key.is_some() => {
                let keys = self.check(exprs).await?.keys;
                if keys.len() > MAX_AUTOMATIC_KEYS {
                    return Err(error);
                }
                self.upload_keys(&keys).await?;
                attempt().await
            }
            outcome => outcome,
        };
        self.handles(objects?, &program)
    }

    /// Runs only the ledger.
    pub async fn check<T: Element>(&self, exprs: &[Expr<T>]) -> Result<Forecast> {
        let program = Compiler::compile(exprs)?;
        let attempt = || async { call!(self.0.client, check, program.request()) };
        let reply = self.replaying(|| program.lineages(), attempt).await?;
        let keys = reply
            .keys
            .into_iter()
            .map(TryInto::try_into)
            .collect::<Result<_, _>>()
            .map_err(Error::protocol)?;
        Ok(Forecast { outputs: reply.outputs.into_iter().map(Description::new).collect(), keys })
    }

    /// Pipelines programs over one stream, and yields each one's results or refusal in order. Their
    /// evaluation keys must have been uploaded, and nothing is tried again.
    pub async fn evaluate_stream<
        T: Element,
        Programs: Stream<Item = Vec<Expr<T>>> + Send + 'static,
    >(
        &self,
        programs: Programs,
    ) -> Result<impl Stream<Item = Result<Vec<Handle<T>>>> + Send + use<T, Programs>> {
        // A program that does not compile is sent empty, to keep its place, and answered from here.
        let ((sent, mut compiled), sender) = (mpsc::unbounded_channel(), self.clone());
        let requests = programs.map(move |exprs| {
            let program = Compiler::compile(&exprs);
            let request = program.as_ref().map(|program| program.request()).unwrap_or_default();
            // Holding the program keeps its inputs from being released until it has been answered.
            let _ = sent.send(program.map(|program| (program, exprs)));
            v1::EvaluateRequest { release: sender.take_releases(), ..request }
        });
        let (replies, session) = (
            answer(self.0.client.rpc().evaluate_stream(self.0.client.request(requests)).await)?,
            self.clone(),
        );
        Ok(replies.map(move |reply| {
            let outcome = reply.map_err(Error::from_status)?.outcome;
            let (program, _exprs) =
                compiled.try_recv().map_err(|_| Error::protocol("an answer to no program"))??;
            match outcome.ok_or_else(|| Error::protocol("no outcome"))? {
                Outcome::Result(result) => session.handles(result.outputs, &program),
                Outcome::Refusal(refusal) => Err(Error::from_status(refusal.into())),
            }
        }))
    }

    fn handles<T: Element>(
        &self,
        objects: Vec<v1::Object>,
        program: &Arc<Program>,
    ) -> Result<Vec<Handle<T>>> {
        let count = program.outputs.len();
        if objects.len() != count {
            return Err(Error::protocol(format!("{} results in place of {count}", objects.len())));
        }
        let mut handles = Vec::with_capacity(count);
        for (object, &step) in objects.into_iter().zip(&program.outputs) {
            handles.push(Handle::new(object, Some((program.clone(), step)), &self.0.releases)?);
        }
        Ok(handles)
    }

    /// Releases that may not have arrived go with a later call.
    async fn send(&self, program: &Program) -> Result<Vec<v1::Object>> {
        let release = self.take_releases();
        let attempt = || {
            self.send_once(v1::EvaluateRequest { release: release.clone(), ..program.request() })
        };
        self.0
            .client
            .retry(attempt)
            .await
            .inspect_err(|_| self.0.releases.lock().extend(release.iter().cloned()))
    }

    /// A lone step goes by its own RPC where there is one, so that the server's metrics name it.
    async fn send_once(&self, request: v1::EvaluateRequest) -> Result<Vec<v1::Object>> {
        let (client, mut rpc) = (&self.0.client, self.0.client.rpc());
        let binary = |Binary { left, right }, release| {
            client.request(v1::BinaryRequest { left, right, release })
        };
        let is_lone = request.steps.len() == 1 && request.outputs.len() == 1;
        let object = match request
            .steps
            .first()
            .filter(|_| is_lone)
            .and_then(|step| step.operation.clone())
        {
            Some(Operation::Add(sides)) => rpc.add(binary(sides, request.release)).await,
            Some(Operation::Subtract(sides)) => rpc.subtract(binary(sides, request.release)).await,
            Some(Operation::Multiply(sides)) => rpc.multiply(binary(sides, request.release)).await,
            Some(Operation::Rotate(rotation)) => {
                rpc.rotate(client.request(rotate_request(rotation, false, request.release))).await
            }
            Some(Operation::RotateRows(rotation)) => {
                rpc.rotate(client.request(rotate_request(rotation, true, request.release))).await
            }
            _ => return Ok(answer(rpc.evaluate(client.request(request)).await)?.outputs),
        };
        Ok(vec![answer(object)?])
    }
}

fn rotate_request(rotation: Rotation, rows: bool, release: Vec<bytes::Bytes>) -> v1::RotateRequest {
    let handle = match rotation.operand.and_then(|operand| operand.kind) {
        Some(Kind::Handle(handle)) => handle,
        _ => Default::default(),
    };
    v1::RotateRequest { handle, steps: rotation.steps, rows, release }
}
