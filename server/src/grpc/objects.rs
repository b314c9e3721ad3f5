//! Describing, listing, releasing and downloading objects.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::{CHUNK_BYTES, Handle, MAX_RELEASES, decode_handle, encode_ledger, v1};
use hearth_schemes::program::{Program, Source, Step};
use hearth_schemes::{Result, ensure};

use super::{Call, Failure, Handled};
use crate::session::{Evaluation, Object, Session};

const PAGE_LENGTH: usize = 1000;

fn to_message(session: &Session, (handle, object): (Handle, Arc<Object>)) -> v1::Object {
    let ledger = Some(encode_ledger(session.context(), &object.entry));
    v1::Object {
        handle: Bytes::copy_from_slice(&handle.to_be_bytes()),
        ledger,
        key_fingerprint: Bytes::new(),
    }
}

/// Gives new objects their handles.
pub(super) fn store(session: &Session, objects: Vec<Object>) -> Vec<v1::Object> {
    session.insert(objects).into_iter().map(|named| to_message(session, named)).collect()
}

pub(super) fn decode_releases(handles: &[Bytes]) -> Result<Vec<Handle>> {
    ensure!(
        handles.len() <= MAX_RELEASES,
        LimitExceeded,
        "{} handles are to be released; the limit is {MAX_RELEASES}",
        handles.len()
    );
    handles.iter().map(|handle| decode_handle(handle)).collect()
}

pub(super) async fn release(
    call: Call,
    request: v1::ReleaseRequest,
) -> Handled<v1::ReleaseResponse> {
    call.session()?.release(&decode_releases(&request.handles)?);
    Ok(v1::ReleaseResponse {})
}

pub(super) async fn describe(call: Call, request: v1::DescribeRequest) -> Handled<v1::Object> {
    let (session, handle) = (call.session()?, decode_handle(&request.handle)?);
    let message = to_message(&session, (handle, session.resolve(&[handle])?.swap_remove(0)));
    Ok(v1::Object { key_fingerprint: session.terms.fingerprint.to_vec().into(), ..message })
}

pub(super) async fn list(call: Call, request: v1::ListRequest) -> Handled<v1::ListResponse> {
    let session = call.session()?;
    let after = (!request.after.is_empty()).then(|| decode_handle(&request.after)).transpose()?;
    let page = session.list(after, PAGE_LENGTH).into_iter();
    Ok(v1::ListResponse { objects: page.map(|named| to_message(&session, named)).collect() })
}

pub(super) async fn download(
    call: Call,
    request: v1::DownloadRequest,
) -> Handled<impl Stream<Item = Handled<v1::DownloadResponse>>> {
    let (session, input) = (call.session()?, Source::Input(0));
    let program = match request.shrink {
        true => Program { steps: vec![Step::Shrink(input)], outputs: vec![Source::Step(0)] },
        false => Program { steps: Vec::new(), outputs: vec![input] },
    };
    let evaluation = Evaluation::new(session.clone(), program, &[decode_handle(&request.handle)?])?;
    let Object { entry, ciphertexts } =
        evaluation.run(&call.state.compute, call.caller).await?.swap_remove(0);

    let header = v1::DownloadResponse {
        ledger: Some(encode_ledger(session.context(), &entry)),
        data: Bytes::new(),
    };
    let format = session.context().ciphertext_format(entry.limbs, false)?;
    let packed = stream::iter(ciphertexts).then(move |buffer| {
        let (state, format) = (call.state.clone(), format.clone());
        async move {
            let read = state.compute.with_device(move |device| {
                let mut bytes = Vec::new();
                format.pack(&device.read(&buffer)?, &mut bytes);
                Ok(Bytes::from(bytes))
            });
            Ok::<_, Failure>(stream::iter(hearth_proto::chunks(read.await?, CHUNK_BYTES)).map(Ok))
        }
    });
    let messages = packed.try_flatten().map_ok(|data| v1::DownloadResponse { ledger: None, data });
    Ok(stream::iter([Ok(header)]).chain(messages))
}
