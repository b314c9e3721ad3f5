//! Refusals as gRPC statuses.

use std::collections::HashMap;
use std::time::Duration;

use hearth_schemes::{Fault, Reason, Refusal};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::v1::evaluate_stream_response as stream;

const DOMAIN: &str = "hearth";

/// The status code for a reason.
pub fn status_code(reason: Reason) -> Code {
    use Reason::*;
    match reason {
        InvalidInput | Unsupported => Code::InvalidArgument,
        LimitExceeded => Code::OutOfRange,
        Insecure | NoiseExhausted | RangeExceeded | MissingKey | WrongKey | Imprecise => {
            Code::FailedPrecondition
        }
        Unauthenticated => Code::Unauthenticated,
        PermissionDenied => Code::PermissionDenied,
        DataLoss => Code::DataLoss,
        UnknownSession | UnknownHandle | ResultLost => Code::NotFound,
        AlreadyExists => Code::AlreadyExists,
        Superseded => Code::Aborted,
        OutOfCapacity | Overloaded => Code::ResourceExhausted,
        DeadlineExceeded => Code::DeadlineExceeded,
        Unavailable => Code::Unavailable,
        _ => Code::Internal,
    }
}

/// The parts of a refusal's fault, by name.
type Metadata = HashMap<String, String>;

fn encode_fault(refusal: &Refusal) -> Metadata {
    let Some(Fault { step, place, cause, advice }) = refusal.fault.as_deref().cloned() else {
        return Metadata::new();
    };
    let parts = [("step", step.to_string()), ("place", place), ("cause", cause)];
    let advice = advice.map(|advice| ("advice", advice));
    parts.into_iter().chain(advice).map(|(name, text)| (name.into(), text)).collect()
}

fn decode_fault(mut metadata: Metadata) -> Option<Box<Fault>> {
    Some(Box::new(Fault {
        step: metadata.get("step")?.parse().ok()?,
        place: metadata.remove("place")?,
        cause: metadata.remove("cause")?,
        advice: metadata.remove("advice"),
    }))
}

/// A status with the refusal's message, and its reason and fault in an `ErrorInfo`.
pub fn to_status(refusal: Refusal) -> Status {
    let metadata = encode_fault(&refusal);
    let mut details = ErrorDetails::with_error_info(refusal.reason.name(), DOMAIN, metadata);
    if refusal.retry_after.is_some() {
        details.set_retry_info(refusal.retry_after);
    }
    Status::with_error_details(status_code(refusal.reason), refusal.message, details)
}

fn reason_named(name: &str) -> Option<Reason> {
    Reason::all().find(|reason| reason.name() == name)
}

/// The refusal in a status, if it holds one that this version knows.
pub fn from_status(status: &Status) -> Option<Refusal> {
    let info = status.get_details_error_info().filter(|info| info.domain == DOMAIN)?;
    let mut refusal = Refusal::new(reason_named(&info.reason)?, status.message());
    refusal.retry_after = status.get_details_retry_info().and_then(|info| info.retry_delay);
    refusal.fault = decode_fault(info.metadata);
    Some(refusal)
}

impl From<Refusal> for stream::Refusal {
    fn from(refusal: Refusal) -> Self {
        let code = status_code(refusal.reason).into();
        let retry_after_ms = refusal.retry_after.map_or(0, |wait| wait.as_millis() as u32);
        Self {
            code,
            retry_after_ms,
            metadata: encode_fault(&refusal),
            reason: refusal.reason.name().into(),
            message: refusal.message,
        }
    }
}

impl From<stream::Refusal> for Status {
    fn from(refusal: stream::Refusal) -> Self {
        match reason_named(&refusal.reason) {
            Some(reason) => {
                let mut known = Refusal::new(reason, refusal.message);
                known.retry_after = (refusal.retry_after_ms > 0)
                    .then(|| Duration::from_millis(refusal.retry_after_ms.into()));
                known.fault = decode_fault(refusal.metadata);
                to_status(known)
            }
            None => Self::new(refusal.code.into(), refusal.message),
        }
    }
}
