//! Programs, alone or pipelined. The one-step calls are programs too.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use futures_util::{Stream, StreamExt};
use hearth_proto::v1::evaluate_stream_response::Outcome;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::{Binary, Operation, Rotation};
use hearth_proto::{Handle, decode_program, v1};
use hearth_schemes::Result;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::Streaming;

use super::{Call, broken, objects};
use crate::session::{Evaluation, Name, Privacy, Session, Slot};
use crate::tasks::spawned;

/// Programs of one stream that run at once.
const PIPELINE_DEPTH: usize = 16;

type Named = Vec<(Handle, Arc<Slot>)>;

/// The handles of results that are to be kept, and the digest of the program that makes them.
struct Keeping {
    handles: Vec<Handle>,
    origin: Bytes,
}

impl Keeping {
    fn new(session: &Session, maker: &[u8], request: &v1::EvaluateRequest) -> Result<Self> {
        let mut digest = Sha256::new();
        request.steps.iter().for_each(|step| digest.update(step.encode_length_delimited_to_vec()));
        request.outputs.iter().for_each(|output| digest.update(output.to_be_bytes()));
        let outputs = 0..request.outputs.len().min(hearth_schemes::ir::MAX_STEPS);
        let handles =
            outputs.map(|output| session.handle_for(maker, &request.idempotency_key, output));
        Ok(Self {
            handles: handles.collect::<Result<_>>()?,
            origin: Bytes::copy_from_slice(&digest.finalize()),
        })
    }

    /// All of the results, if an earlier try made them.
    async fn earlier(&self, session: &Session) -> Result<Option<Named>> {
        let mut found = Vec::new();
        for &handle in &self.handles {
            let Some(slot) = session.lookup(Name::Object(handle)).await? else { return Ok(None) };
            Session::check_origin(Name::Object(handle), &slot, &self.origin)?;
            found.push((handle, slot));
        }
        Ok(Some(found).filter(|found| !found.is_empty()))
    }
}

enum Task {
    Done(Named),
    Run(Evaluation, Option<Keeping>),
}

/// A program that has hold of its inputs.
struct Started {
    call: Call,
    session: Arc<Session>,
    task: Task,
    /// Inputs to release if it succeeds. A refusal leaves them, so that it can be tried again.
    consumed: Vec<Handle>,
}

/// Takes hold of the inputs and applies the releases, which a stream must do in its messages' order.
async fn start(call: Call, request: v1::EvaluateRequest) -> Result<Started> {
    let session = call.session().await?;
    let maker = call.identity.maker(&session);
    let mut releases = objects::decode_releases(&request.release)?;
    let keeping = request.keep.then(|| Keeping::new(&session, &maker, &request)).transpose()?;
    let privacy = Privacy::of_request(&maker, call.identity.grant(), &request);
    let decoded = decode_program(request.steps, &request.outputs);
    let inputs: HashSet<_> = decoded.iter().flat_map(|(_, handles)| handles).copied().collect();
    let consumed = releases.extract_if(.., |handle| inputs.contains(handle)).collect();
    session.release(&maker, &releases).await?;
    let (program, handles) = decoded?;
    let earlier =
        if let Some(keeping) = &keeping { keeping.earlier(&session).await? } else { None };
    let task = match earlier {
        Some(outputs) => Task::Done(outputs),
        None => {
            let inputs = session.resolve(&handles).await?;
            Task::Run(Evaluation::new(session.clone(), program, inputs, privacy)?, keeping)
        }
    };
    Ok(Started { call, session, task, consumed })
}

async fn finish(
    Started { call, session, task, consumed }: Started,
) -> Result<v1::EvaluateResponse> {
    let state = &call.state;
    let maker = call.identity.maker(&session);
    let outputs = match task {
        Task::Done(outputs) => outputs,
        Task::Run(evaluation, None) => {
            session.add_results(&maker, evaluation.run(state, call.caller).await?)?
        }
        Task::Run(evaluation, Some(Keeping { handles, origin })) => {
            let mut outputs = Vec::new();
            for (handle, output) in
                handles.into_iter().zip(evaluation.run(state, call.caller).await?)
            {
                let kept = state.keep(
                    &session,
                    (Name::Object(handle), maker.clone()),
                    origin.clone(),
                    output,
                );
                outputs.push((handle, Box::pin(kept).await?));
            }
            outputs
        }
    };
    session.release(&maker, &consumed).await?;
    Ok(v1::EvaluateResponse { outputs: outputs.into_iter().map(objects::to_message).collect() })
}

pub(super) async fn program(
    call: Call,
    request: v1::EvaluateRequest,
) -> Result<v1::EvaluateResponse> {
    finish(start(call, request).await?).await
}

/// Each message is started in turn, which gives a future for its reply. Those are awaited together.
#[allow(clippy::async_yields_async)]
pub(super) async fn programs(
    call: Call,
    requests: Streaming<v1::EvaluateRequest>,
) -> Result<impl Stream<Item = Result<v1::EvaluateStreamResponse>>> {
    call.session().await?;
    let running = requests.then(move |request| {
        let (call, receipt) = (call.clone(), call.admission.take_receipt());
        async move {
            let state = call.state.clone();
            let started = match request {
                Ok(request) => Ok(start(call, request).await),
                Err(status) => Err(broken(status)),
            };
            let running = started.map(|started| {
                spawned(async move {
                    let (started, _receipt) = (started?, receipt);
                    started.call.state.check_backlog(&started.session.account)?;
                    finish(started).await
                })
            });
            async move {
                let result = running?.await.inspect_err(|refusal| state.note(refusal));
                let outcome =
                    result.map_or_else(|refusal| Outcome::Refusal(refusal.into()), Outcome::Result);
                Ok(v1::EvaluateStreamResponse { outcome: Some(outcome) })
            }
        }
    });
    Ok(running.buffered(PIPELINE_DEPTH))
}

pub(super) async fn check(call: Call, request: v1::EvaluateRequest) -> Result<v1::CheckResponse> {
    let session = call.session().await?;
    let maker = call.identity.maker(&session);
    let privacy = Privacy::of_request(&maker, call.identity.grant(), &request);
    let (program, handles) = decode_program(request.steps, &request.outputs)?;
    let inputs = session.resolve(&handles).await?;
    let evaluation = Evaluation::new(session.clone(), program, inputs, privacy)?;
    let ((outputs, keys), mut missing_keys) =
        (evaluation.forecast(&call.state, call.caller).await?, Vec::new());
    for &key in &keys {
        missing_keys.extend(
            session.lookup(Name::Key(key)).await?.is_none().then(|| v1::EvaluationKey::from(key)),
        );
    }
    Ok(v1::CheckResponse {
        outputs,
        missing_keys,
        keys: keys.into_iter().map(Into::into).collect(),
    })
}

async fn one_step(
    call: Call,
    operation: Operation,
    release: Vec<Bytes>,
    sealed: Vec<Bytes>,
) -> Result<v1::Object> {
    let request = v1::EvaluateRequest {
        steps: vec![operation.into()],
        outputs: vec![0],
        release,
        sealed,
        ..Default::default()
    };
    Ok(program(call, request).await?.outputs.swap_remove(0))
}

pub(super) async fn binary(
    call: Call,
    request: v1::BinaryRequest,
    operation: fn(Binary) -> Operation,
) -> Result<v1::Object> {
    let v1::BinaryRequest { left, right, release, sealed } = request;
    one_step(call, operation(Binary { left, right }), release, sealed).await
}

pub(super) async fn rotate(call: Call, request: v1::RotateRequest) -> Result<v1::Object> {
    let rotation =
        Rotation { operand: Some(Kind::Handle(request.handle).into()), steps: request.steps };
    let operation = if request.rows { Operation::RotateRows } else { Operation::Rotate };
    one_step(call, operation(rotation), request.release, request.sealed).await
}
