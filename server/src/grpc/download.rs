//! Streamed downloads. Each piece is read only when the client is ready for it.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::{CHUNK_BYTES, decode_handle, v1};
use hearth_schemes::Result;
use hearth_schemes::program::{Program, Source, Step};

use super::{Call, Failure, Handled};
use crate::session::{Evaluation, Object, Scheme, Session};

/// Ciphertexts in one piece.
const PAILLIER_RUN: usize = 2048;
const LWE_RUN: usize = 16;

pub(super) async fn vector(
    call: Call,
    request: v1::DownloadRequest,
) -> Handled<impl Stream<Item = Handled<v1::DownloadResponse>>> {
    let (session, input) = (call.session()?, Source::Input(0));
    let program = match request.shrink {
        true => Program { steps: vec![Step::Shrink(input)], outputs: vec![Source::Step(0)] },
        false => Program { steps: Vec::new(), outputs: vec![input] },
    };
    let evaluation = Evaluation::new(session.clone(), program, &[decode_handle(&request.handle)?])?;
    let object = Arc::new(evaluation.run(&call.state.compute, call.caller).await?.swap_remove(0));

    let header =
        v1::DownloadResponse { ledger: object.ledger(&session.scheme), data: Bytes::new() };
    let count = match &*object {
        Object::Paillier(vector) => vector.ciphertexts.count().div_ceil(PAILLIER_RUN),
        Object::Lwe(vector) => vector.entry.length.div_ceil(LWE_RUN),
        other => other.ring()?.ciphertexts.len(),
    };
    let pieces = stream::iter(0..count).then(move |index| {
        let (call, session, object) = (call.clone(), session.clone(), object.clone());
        async move {
            let chunks =
                hearth_proto::chunks(piece(&call, &session, &object, index).await?, CHUNK_BYTES);
            Ok::<_, Failure>(stream::iter(chunks).map(Ok))
        }
    });
    let messages = pieces.try_flatten().map_ok(|data| v1::DownloadResponse { ledger: None, data });
    Ok(stream::iter([Ok(header)]).chain(messages))
}

async fn piece(call: &Call, session: &Session, object: &Object, index: usize) -> Result<Bytes> {
    let compute = &call.state.compute;
    match &session.scheme {
        Scheme::None => Err(Scheme::missing()),
        Scheme::Ring(tables) => {
            let vector = object.ring()?;
            let format = tables.context.ciphertext_format(vector.entry.limbs, false)?;
            let buffer = vector.ciphertexts[index].clone();
            let packed = compute.with_device(move |device| {
                let mut bytes = Vec::new();
                format.pack(&device.read(&buffer)?, &mut bytes);
                Ok(bytes.into())
            });
            packed.await
        }
        Scheme::Lwe(..) => {
            let all = object.lwe()?.ciphertexts.clone();
            let run = index * LWE_RUN..all.count().min((index + 1) * LWE_RUN);
            let words = compute.with_device(move |device| Ok(all.read(device, run)?)).await?;
            Ok(words.iter().flat_map(|word| word.to_le_bytes()).collect())
        }
        Scheme::Paillier(context, _) => {
            let all = object.paillier()?.ciphertexts.clone();
            let values = compute.fetch(call.caller, move |calculation| {
                let run = calculation.excerpt(
                    &all,
                    index * PAILLIER_RUN..all.count().min((index + 1) * PAILLIER_RUN),
                )?;
                Ok(calculation.leave(&run)?)
            });
            Ok(v1::Integers::encode(&values.await?, context.level.ciphertext_bytes()).data)
        }
    }
}
