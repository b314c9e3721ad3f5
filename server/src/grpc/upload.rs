//! Streamed uploads. Device memory is reserved from the header, before any data is accepted, and
//! the host holds one ciphertext at a time.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::{Stream, TryStreamExt};
use hearth_kernels::ring::RingWork;
use hearth_kernels::{Buffer, Work};
use hearth_proto::{decode_ledger, required, v1};
use hearth_schemes::rlwe::{Scheme, WireFormat};
use hearth_schemes::{Refusal, ensure, refusal};
use tonic::{Status, Streaming};

use super::{Call, Handled, objects};
use crate::session::{Object, Session};

/// An upload holds its memory while it waits, so it may not wait for ever.
const STALL_LIMIT: Duration = Duration::from_secs(60);

pub(super) async fn vector(
    call: Call,
    mut messages: Streaming<v1::UploadRequest>,
) -> Handled<v1::Object> {
    let session = call.session()?;
    let first = messages.message().await?.unwrap_or_default();
    let (header, context) =
        (required(first.header, "the first message's header")?, session.context());
    session.check_fingerprint(&header.key_fingerprint)?;
    let claimed = decode_ledger(context, required(header.ledger.as_ref(), "the ledger")?)?;
    let entry = context.admit(claimed, header.encryption().into(), session.terms.warn)?;
    let format = context.ciphertext_format(entry.limbs, header.seeded)?;

    let sizes = vec![format.words(); context.ciphertext_count(&entry)];
    let ciphertexts = call
        .state
        .compute
        .with_device(move |device| Ok(device.arena().allocate_all(&sizes)?))
        .await?;
    let places = ciphertexts.iter().map(|buffer| (buffer.clone(), 0)).collect();
    receive(&call, format, places, first.data, messages.map_ok(|message| message.data)).await?;
    Ok(objects::store(&session, vec![Object { entry, ciphertexts }]).swap_remove(0))
}

pub(super) async fn key(
    call: Call,
    mut messages: Streaming<v1::UploadKeyRequest>,
) -> Handled<v1::UploadKeyResponse> {
    let session = call.session()?;
    let first = messages.message().await?.unwrap_or_default();
    let header = required(first.header, "the first message's header")?;
    session.check_fingerprint(&header.key_fingerprint)?;
    let key = required(header.key, "the key's name")?.try_into()?;
    session.context().galois_element(key)?;
    session.check_key_is_new(key)?;
    let (format, digits) = session.context().key_format(header.seeded)?;

    let digit_words = format.words();
    let mut buffer = call
        .state
        .compute
        .with_device(move |device| Ok(device.arena().allocate(digits * digit_words)?))
        .await?;
    let places = (0..digits).map(|digit| (buffer.clone(), 8 * digit * digit_words)).collect();
    receive(&call, format, places, first.data, messages.map_ok(|message| message.data)).await?;
    if session.context().scheme() == Scheme::Yashe {
        buffer = transform_yashe_key(&call, &session, buffer).await?;
    }
    session.add_key(key, buffer)?;
    Ok(v1::UploadKeyResponse {})
}

async fn transform_yashe_key(
    call: &Call,
    session: &Session,
    key: Buffer,
) -> Result<Buffer, Refusal> {
    let (compute, recipe) = (&call.state.compute, session.context().mersenne_ring()?.prepare_key());
    let transformed = compute.device.arena().allocate(recipe.output_words())?;
    let work =
        RingWork::new(session.tables.ring.clone(), recipe.into(), vec![transformed.clone(), key])?;
    compute.scheduler.run(call.caller, vec![Work::Ring(work)]).await?;
    Ok(transformed)
}

async fn next_data(
    data: &mut (impl Stream<Item = Result<Bytes, Status>> + Unpin),
) -> Handled<Option<Bytes>> {
    let stalled = |_| {
        refusal!(DeadlineExceeded, "the upload sent nothing for {} seconds", STALL_LIMIT.as_secs())
    };
    Ok(tokio::time::timeout(STALL_LIMIT, data.try_next()).await.map_err(stalled)??)
}

/// Unpacks one ciphertext into each place, given as a buffer and a byte offset.
async fn receive(
    call: &Call,
    format: WireFormat,
    places: Vec<(Buffer, usize)>,
    first: Bytes,
    rest: impl Stream<Item = Result<Bytes, Status>> + Unpin,
) -> Handled<()> {
    let (size, expected) = (format.bytes(), format.bytes() * places.len());
    let (format, mut pending) = (Arc::new(format), first);
    let mut rest = rest.try_filter(|data| std::future::ready(!data.is_empty()));
    for (done, (buffer, offset)) in places.into_iter().enumerate() {
        let mut packed = Vec::new();
        while packed.len() < size {
            if pending.is_empty() {
                let received = done * size + packed.len();
                let short = || {
                    refusal!(
                        InvalidInput,
                        "the upload ended after {received} of its {expected} bytes"
                    )
                };
                pending = next_data(&mut rest).await?.ok_or_else(short)?;
            }
            let wanted = pending.len().min(size - packed.len());
            packed.extend_from_slice(&pending[..wanted]);
            pending.advance(wanted);
        }
        let format = format.clone();
        let copied = call.state.compute.with_device(move |device| {
            Ok(device.write(&buffer, offset, bytemuck::cast_slice(&format.unpack(&packed)?))?)
        });
        copied.await?;
    }
    let ended = pending.is_empty() && next_data(&mut rest).await?.is_none();
    ensure!(ended, InvalidInput, "the upload goes on past its {expected} bytes");
    Ok(())
}
