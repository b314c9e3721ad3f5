//! Programs, alone or pipelined. The one-step calls are programs too.

use std::collections::HashSet;

use futures_util::{Stream, StreamExt};
use hearth_proto::v1::evaluate_stream_response::Outcome;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::{Binary, Operation, Rotation};
use hearth_proto::{decode_program, v1};
use hearth_schemes::Result;
use tonic::Streaming;

use super::{Call, Handled, objects};
use crate::session::Evaluation;
use crate::tasks::spawned;

/// Programs of one stream that run at once.
const PIPELINE_DEPTH: usize = 16;

/// Takes hold of the inputs and applies the releases at once, so that both happen in the order of
/// a stream's messages. The returned future does the rest.
fn start(
    call: Call,
    request: v1::EvaluateRequest,
) -> impl Future<Output = Result<v1::EvaluateResponse>> {
    let prepared = call.session().and_then(|session| {
        let mut releases = objects::decode_releases(&request.release)?;
        let decoded = decode_program(request.steps, &request.outputs);
        let inputs: HashSet<_> = decoded.iter().flat_map(|(_, handles)| handles).copied().collect();
        // A refusal must leave the program's own inputs, so that it can be tried again.
        let consumed: Vec<_> = releases.extract_if(.., |handle| inputs.contains(handle)).collect();
        session.release(&releases);
        let (program, handles) = decoded?;
        Ok((Evaluation::new(session.clone(), program, &handles)?, session, consumed))
    });
    async move {
        let (evaluation, session, consumed) = prepared?;
        let outputs = evaluation.run(&call.state.compute, call.caller).await?;
        session.release(&consumed);
        Ok(v1::EvaluateResponse { outputs: objects::store(&session, outputs) })
    }
}

pub(super) async fn program(
    call: Call,
    request: v1::EvaluateRequest,
) -> Handled<v1::EvaluateResponse> {
    Ok(start(call, request).await?)
}

pub(super) async fn programs(
    call: Call,
    requests: Streaming<v1::EvaluateRequest>,
) -> Handled<impl Stream<Item = Handled<v1::EvaluateStreamResponse>>> {
    call.session()?;
    let running = requests.map(move |request| {
        let (state, running) =
            (call.state.clone(), request.map(|request| spawned(start(call.clone(), request))));
        async move {
            let result = running?.await.inspect_err(|refusal| state.note(refusal));
            let outcome =
                result.map_or_else(|refusal| Outcome::Refusal(refusal.into()), Outcome::Result);
            Ok(v1::EvaluateStreamResponse { outcome: Some(outcome) })
        }
    });
    Ok(running.buffered(PIPELINE_DEPTH))
}

pub(super) async fn check(call: Call, request: v1::EvaluateRequest) -> Handled<v1::CheckResponse> {
    let session = call.session()?;
    let (program, handles) = decode_program(request.steps, &request.outputs)?;
    let evaluation = Evaluation::new(session.clone(), program, &handles)?;
    let (outputs, keys) = call.state.compute.plan(move |_| evaluation.forecast()).await?;
    let (keys, present) = (keys.into_iter(), session.keys());
    Ok(v1::CheckResponse {
        outputs,
        missing_keys: keys
            .clone()
            .filter(|key| !present.contains_key(key))
            .map(Into::into)
            .collect(),
        keys: keys.map(Into::into).collect(),
    })
}

async fn one_step(
    call: Call,
    operation: Operation,
    release: Vec<bytes::Bytes>,
) -> Handled<v1::Object> {
    let request = v1::EvaluateRequest { steps: vec![operation.into()], outputs: vec![0], release };
    Ok(start(call, request).await?.outputs.swap_remove(0))
}

pub(super) async fn binary(
    call: Call,
    request: v1::BinaryRequest,
    operation: fn(Binary) -> Operation,
) -> Handled<v1::Object> {
    one_step(call, operation(Binary { left: request.left, right: request.right }), request.release)
        .await
}

pub(super) async fn rotate(call: Call, request: v1::RotateRequest) -> Handled<v1::Object> {
    let rotation =
        Rotation { operand: Some(Kind::Handle(request.handle).into()), steps: request.steps };
    let operation = if request.rows { Operation::RotateRows } else { Operation::Rotate };
    one_step(call, operation(rotation), request.release).await
}
