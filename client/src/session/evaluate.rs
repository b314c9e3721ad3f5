//! Running programs.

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
        let objects = match self.send(Compiler::compile(exprs)?).await {
            Err(error) if error.reason() == Some(Reason::MissingKey) && self.0.key.is_some() => {
                let keys = self.check(exprs).await?.keys;
                if keys.len() > MAX_AUTOMATIC_KEYS {
                    return Err(error);
                }
                self.upload_keys(&keys).await?;
                self.send(Compiler::compile(exprs)?).await
            }
            outcome => outcome,
        };
        self.handles(objects?, exprs.len())
    }

    /// Runs only the ledger.
    pub async fn check<T: Element>(&self, exprs: &[Expr<T>]) -> Result<Forecast> {
        let request = self.request(Compiler::compile(exprs)?);
        let reply = answer(self.0.client.rpc().check(request).await)?;
        let keys = reply
            .keys
            .into_iter()
            .map(TryInto::try_into)
            .collect::<Result<_, _>>()
            .map_err(Error::protocol)?;
        Ok(Forecast { outputs: reply.outputs.into_iter().map(Description::new).collect(), keys })
    }

    /// Pipelines programs over one stream, and yields each one's results or refusal in order. Their
    /// evaluation keys must have been uploaded.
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
            let request = Compiler::compile(&exprs);
            // Holding the program keeps its inputs from being released until it has been answered.
            let _ = sent.send(request.as_ref().map(|_| exprs).map_err(Clone::clone));
            v1::EvaluateRequest { release: sender.take_releases(), ..request.unwrap_or_default() }
        });
        let (replies, session) = (
            answer(self.0.client.rpc().evaluate_stream(self.request(requests)).await)?,
            self.clone(),
        );
        Ok(replies.map(move |reply| {
            let outcome = reply.map_err(Error::from_status)?.outcome;
            let exprs =
                compiled.try_recv().map_err(|_| Error::protocol("an answer to no program"))??;
            match outcome.ok_or_else(|| Error::protocol("no outcome"))? {
                Outcome::Result(result) => session.handles(result.outputs, exprs.len()),
                Outcome::Refusal(refusal) => Err(Error::from_status(refusal.into())),
            }
        }))
    }

    fn handles<T: Element>(
        &self,
        objects: Vec<v1::Object>,
        count: usize,
    ) -> Result<Vec<Handle<T>>> {
        if objects.len() != count {
            return Err(Error::protocol(format!("{} results in place of {count}", objects.len())));
        }
        objects.into_iter().map(|object| self.handle(object)).collect()
    }

    /// A lone step goes by its own RPC where there is one, so that the server's metrics name it.
    async fn send(&self, mut request: v1::EvaluateRequest) -> Result<Vec<v1::Object>> {
        let (mut rpc, release) = (self.0.client.rpc(), self.take_releases());
        let binary = |Binary { left, right }, release| {
            self.request(v1::BinaryRequest { left, right, release })
        };
        let is_lone = request.steps.len() == 1 && request.outputs.len() == 1;
        let object =
            match request.steps.first().filter(|_| is_lone).and_then(|step| step.operation.clone())
            {
                Some(Operation::Add(sides)) => rpc.add(binary(sides, release)).await,
                Some(Operation::Subtract(sides)) => rpc.subtract(binary(sides, release)).await,
                Some(Operation::Multiply(sides)) => rpc.multiply(binary(sides, release)).await,
                Some(Operation::Rotate(rotation)) => {
                    rpc.rotate(self.request(rotate_request(rotation, false, release))).await
                }
                Some(Operation::RotateRows(rotation)) => {
                    rpc.rotate(self.request(rotate_request(rotation, true, release))).await
                }
                _ => {
                    request.release = release;
                    return Ok(answer(rpc.evaluate(self.request(request)).await)?.outputs);
                }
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
