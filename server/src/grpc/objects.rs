//! Describing, listing, persisting and releasing objects.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hearth_proto::stored::Form;
use hearth_proto::{Handle, MAX_RELEASES, decode_handle, v1};
use hearth_schemes::{Result, ensure};

use super::Call;
use crate::session::{Name, Slot};

const PAGE_LENGTH: usize = 1000;

pub(super) fn to_message((handle, slot): (Handle, Arc<Slot>)) -> v1::Object {
    let (ledger, registration) = match &slot.record.form {
        Some(Form::Vector(header)) => (header.ledger.clone(), None),
        Some(Form::Registration(registration)) => (None, Some(registration.clone())),
        _ => (None, None),
    };
    let handle = Bytes::copy_from_slice(&handle.to_be_bytes());
    v1::Object {
        handle,
        ledger,
        key_fingerprint: Bytes::new(),
        registration,
        durable: slot.is_durable(),
    }
}

pub(super) fn decode_releases(handles: &[Bytes]) -> Result<Vec<Handle>> {
    let count = handles.len();
    ensure!(
        count <= MAX_RELEASES,
        LimitExceeded,
        "{count} handles are to be released; the limit is {MAX_RELEASES}"
    );
    handles.iter().map(|handle| decode_handle(handle)).collect()
}

pub(super) async fn release(
    call: Call,
    request: v1::ReleaseRequest,
) -> Result<v1::ReleaseResponse> {
    call.session()
        .await?
        .release(&call.identity.maker(), &decode_releases(&request.handles)?)
        .await?;
    Ok(v1::ReleaseResponse {})
}

pub(super) async fn describe(call: Call, request: v1::DescribeRequest) -> Result<v1::Object> {
    let session = call.session().await?;
    let key_fingerprint = session.terms.key_fingerprint.clone();
    Ok(v1::Object { key_fingerprint, ..to_message(session.find(&request.handle).await?) })
}

pub(super) async fn persist(call: Call, request: v1::PersistRequest) -> Result<v1::Object> {
    let session = call.session().await?;
    let (handle, slot) = session.find(&request.handle).await?;
    slot.persist(&call.state, &session, Name::Object(handle)).await?;
    Ok(to_message((handle, slot)))
}

pub(super) async fn list(call: Call, request: v1::ListRequest) -> Result<v1::ListResponse> {
    let session = call.session().await?;
    let after = (!request.after.is_empty()).then(|| decode_handle(&request.after)).transpose()?;
    // A listing must show whatever was acknowledged before it began, on any replica.
    if after.is_none() {
        session.read_store(Duration::ZERO).await?;
    }
    Ok(v1::ListResponse {
        objects: session.list(after, PAGE_LENGTH).into_iter().map(to_message).collect(),
    })
}
