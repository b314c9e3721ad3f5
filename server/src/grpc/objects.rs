//! Describing, listing and releasing objects.

use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::{Handle, MAX_RELEASES, decode_handle, v1};
use hearth_schemes::{Result, ensure};

use super::{Call, Handled};
use crate::session::{Object, Session};

const PAGE_LENGTH: usize = 1000;

fn to_message(session: &Session, (handle, object): (Handle, Arc<Object>)) -> v1::Object {
    v1::Object {
        handle: Bytes::copy_from_slice(&handle.to_be_bytes()),
        ledger: object.ledger(&session.scheme),
        key_fingerprint: Bytes::new(),
        registration: object.registration(),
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
