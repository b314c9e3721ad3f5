//! Streamed downloads.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::{CHUNK_BYTES, chunks, v1};
use hearth_schemes::Result;
use hearth_schemes::ir::{Program, Source, Step};

use super::Call;
use crate::jobs::evaluate::{Evaluation, Privacy};
use crate::objects::{Output, export};

pub(super) async fn vector(
    call: Call,
    request: v1::DownloadRequest,
) -> Result<impl Stream<Item = Result<v1::DownloadResponse>>> {
    let session = call.session().await?;
    let input = Source::Input(0);
    let program = match request.shrink {
        true => Program { steps: vec![Step::Shrink(input)], outputs: vec![Source::Step(0)] },
        false => Program { steps: Vec::new(), outputs: vec![input] },
    };
    let (_, vector) = session.find(&request.handle).await?;
    let transfer = session.account.begin_transfer(vector.record.bytes as usize).await?;
    let privacy = Privacy::of_download(&vector);
    let evaluation = Evaluation {
        session: session.clone(),
        caller: call.caller,
        program,
        inputs: vec![vector],
        items: Vec::new(),
        privacy,
        routes: false,
    };
    let Output { object, ledger } = call.state.evaluator.run(evaluation).await?.swap_remove(0);
    // The copy that is sent counts, however slowly it is read.
    let quota = session.allotment.bytes.force_acquire(object.bytes());

    let header = v1::DownloadResponse { ledger: Some(ledger), data: Bytes::new() };
    let pieces = export(&call.state.compute, &session.scheme, Arc::new(object))?;
    let messages =
        pieces.map_ok(|piece| stream::iter(chunks(piece, CHUNK_BYTES)).map(Ok)).try_flatten();
    Ok(stream::iter([Ok(header)]).chain(messages.map_ok(move |data| {
        let _held = (&call, &quota, &transfer);
        v1::DownloadResponse { ledger: None, data }
    })))
}
