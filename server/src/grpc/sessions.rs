//! Server information, and the life of a session.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use hearth_proto::{
    MAX_MESSAGE_BYTES, MAX_RELEASES, decode_fingerprint, decode_system, required, v1,
};
use hearth_schemes::rlwe::{Parameters, Scheme};
use hearth_schemes::{matvec, multiexp, program, retrieval};

use super::{Call, Handled};
use crate::session::{Session, Terms};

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

pub(super) async fn server_info(call: Call) -> Handled<v1::ServerInfo> {
    let (device, metrics) = (&call.state.compute.device, &call.state.compute.metrics);
    Ok(v1::ServerInfo {
        version: env!("CARGO_PKG_VERSION").into(),
        device: device.info().kind.label().into(),
        device_name: device.info().name.clone(),
        memory_budget_bytes: device.arena().budget() as u64,
        memory_used_bytes: device.arena().used() as u64,
        batches: metrics.batches.load(Relaxed),
        batched_jobs: metrics.batched_jobs.load(Relaxed),
        allows_insecure: call.state.allow_insecure,
        presets: PRESETS.clone(),
        limits: LIMITS.into_iter().map(|(name, limit)| (name.into(), limit)).collect(),
    })
}

fn to_message(session: &Session) -> v1::Session {
    let mut keys: Vec<_> = session.keys().keys().copied().collect();
    keys.sort_unstable();
    v1::Session {
        parameters: session.scheme.parameters(),
        key_fingerprint: session.terms.fingerprint.to_vec().into(),
        warn_instead_of_refusing: session.terms.warn,
        keys: keys.into_iter().map(Into::into).collect(),
        depth: session.tables().map_or(0, |tables| tables.context.depth()),
    }
}

pub(super) async fn create(call: Call, request: v1::CreateSessionRequest) -> Handled<v1::Session> {
    let (id, state) = (call.session_id()?, call.state.clone());
    let is_keyless = request.parameters.is_none() && request.key_fingerprint.is_empty();
    let terms = Terms {
        fingerprint: if is_keyless {
            Default::default()
        } else {
            decode_fingerprint(&request.key_fingerprint)?
        },
        warn: request.warn_instead_of_refusing,
    };
    let created = call.state.compute.plan(move |device| {
        let system =
            || decode_system(required(request.parameters, "parameters")?, state.allow_insecure);
        state
            .sessions
            .create(device, id, (!is_keyless).then(system).transpose()?, terms)
            .map(|session| to_message(&session))
    });
    Ok(created.await?)
}

pub(super) async fn describe(call: Call) -> Handled<v1::Session> {
    Ok(to_message(&*call.session()?))
}

pub(super) async fn close(call: Call) -> Handled<v1::CloseSessionResponse> {
    call.state.sessions.close(call.session_id()?)?;
    Ok(v1::CloseSessionResponse {})
}
