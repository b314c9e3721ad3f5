//! Server information, and the life of a session.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use hearth_proto::stored::{Form, Record};
use hearth_proto::{MAX_MESSAGE_BYTES, MAX_RELEASES, decode_handle, v1};
use hearth_schemes::rlwe::{Parameters, Scheme};
use hearth_schemes::{Result, ensure, matvec, multiexp, program, retrieval};

use super::Call;
use crate::gate::identity::{credential_id, new_credential};
use crate::session::{Name, Session};

static PRESETS: LazyLock<Vec<v1::Parameters>> = LazyLock::new(|| {
    let degrees = hearth_kernels::ring::LOG_DEGREES.map(|log| 1 << log);
    let presets = degrees.flat_map(|degree| {
        [Scheme::Bgv, Scheme::Bfv, Scheme::Ckks].map(|scheme| Parameters::preset(scheme, degree))
    });
    presets.flatten().map(|parameters| (&parameters).into()).collect()
});

const LIMITS: [(&str, u64); 13] = [
    ("message_bytes", MAX_MESSAGE_BYTES as u64),
    ("releases", MAX_RELEASES as u64),
    ("program_steps", program::MAX_STEPS as u64),
    ("program_plain_values", program::MAX_PLAIN_VALUES as u64),
    ("polynomial_degree", program::MAX_POLYNOMIAL_DEGREE as u64),
    ("multiexp_cases", multiexp::MAX_CASES as u64),
    ("multiexp_bases", multiexp::MAX_BASES as u64),
    ("multiexp_modulus_bits", multiexp::MAX_MODULUS_BITS),
    ("multiexp_operand_bits", multiexp::MAX_OPERAND_BITS),
    ("matrix_side", matvec::MAX_SIDE as u64),
    ("matvec_vectors", matvec::MAX_VECTORS as u64),
    ("table_bytes", retrieval::MAX_TABLE_BYTES as u64),
    ("answer_bytes", retrieval::MAX_ANSWER_BYTES as u64),
];

pub(super) async fn server_info(call: Call) -> Result<v1::ServerInfo> {
    let (device, metrics) = (&call.state.compute.device, &call.state.compute.metrics);
    Ok(v1::ServerInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        device: device.info().kind.label().into(),
        device_name: device.info().name.clone(),
        memory_budget_bytes: device.arena().budget() as u64,
        memory_used_bytes: device.arena().used() as u64,
        batches: metrics.batches.load(Relaxed),
        batched_jobs: metrics.batched_jobs.load(Relaxed),
        allows_insecure: call.state.config.allow_insecure,
        presets: PRESETS.clone(),
        limits: LIMITS.into_iter().map(|(name, limit)| (name.into(), limit)).collect(),
    })
}

fn to_message(session: &Session) -> v1::Session {
    let v1::CreateSessionRequest { parameters, key_fingerprint, warn_instead_of_refusing, .. } =
        session.terms.clone();
    v1::Session {
        parameters,
        key_fingerprint,
        warn_instead_of_refusing,
        keys: session.keys().into_iter().map(Into::into).collect(),
        depth: session.scheme.tables().map_or(0, |tables| tables.context.depth()),
        expires_at: session.expires_at(),
    }
}

pub(super) async fn create(call: Call, request: v1::CreateSessionRequest) -> Result<v1::Session> {
    Ok(to_message(
        &*call.state.create_session(&call.identity.account, call.session_id()?, request).await?,
    ))
}

pub(super) async fn describe(call: Call) -> Result<v1::Session> {
    Ok(to_message(&*call.session().await?))
}

pub(super) async fn renew(call: Call, request: v1::RenewSessionRequest) -> Result<v1::Session> {
    let session = call.session().await?;
    session.renew(&call.state.config, request.lifetime_seconds).await.map(|()| to_message(&session))
}

pub(super) async fn close(call: Call) -> Result<v1::CloseSessionResponse> {
    call.state.close_session(&call.identity.account, call.session_id()?).await?;
    Ok(v1::CloseSessionResponse {})
}

pub(super) async fn create_credential(
    call: Call,
    request: v1::CreateCredentialRequest,
) -> Result<v1::Credential> {
    let session = call.session().await?;
    ensure!(request.role() != v1::Role::Unspecified, InvalidInput, "a credential needs a role");
    let (token, digest) = new_credential(&session);
    let record = Record {
        form: Some(Form::Credential(request.role)),
        maker: call.identity.issuer(),
        origin: digest.to_vec().into(),
        ..Record::default()
    };
    let (id, quota) = (credential_id(&digest), session.claim(&record)?);
    session.publish(Name::Credential(id), record, None, quota).await?;
    Ok(v1::Credential { id: id.to_be_bytes().to_vec().into(), token })
}

pub(super) async fn revoke_credential(
    call: Call,
    request: v1::RevokeCredentialRequest,
) -> Result<v1::RevokeCredentialResponse> {
    let session = call.session().await?;
    let was_valid = session.remove(&[], Name::Credential(decode_handle(&request.id)?)).await?;
    Ok(v1::RevokeCredentialResponse { was_valid })
}
