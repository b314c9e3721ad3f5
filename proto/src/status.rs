//! Refusals as gRPC statuses.

use std::collections::HashMap;

use hearth_schemes::{Reason, Refusal};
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
        Insecure | NoiseExhausted | RangeExceeded | MissingKey | WrongKey => {
            Code::FailedPrecondition
        }
        UnknownSession | UnknownHandle => Code::NotFound,
        AlreadyExists => Code::AlreadyExists,
        OutOfCapacity => Code::ResourceExhausted,
        DeadlineExceeded => Code::DeadlineExceeded,
        Unavailable => Code::Unavailable,
        _ => Code::Internal,
    }
}

/// A status with the refusal's message, and its reason in an `ErrorInfo`.
pub fn to_status(refusal: Refusal) -> Status {
    let details = ErrorDetails::with_error_info(refusal.reason.name(), DOMAIN, HashMap::new());
    Status::with_error_details(status_code(refusal.reason), refusal.message, details)
}

fn reason_named(name: &str) -> Option<Reason> {
    Reason::all().find(|reason| reason.name() == name)
}

/// The refusal in a status, if it holds one that this version knows.
pub fn from_status(status: &Status) -> Option<Refusal> {
    let info = status.get_details_error_info().filter(|info| info.domain == DOMAIN)?;
    Some(Refusal::new(reason_named(&info.reason)?, status.message()))
}

impl From<Refusal> for stream::Refusal {
    fn from(refusal: Refusal) -> Self {
        let code = status_code(refusal.reason).into();
        Self { code, reason: refusal.reason.name().into(), message: refusal.message }
    }
}

impl From<stream::Refusal> for Status {
    fn from(refusal: stream::Refusal) -> Self {
        match reason_named(&refusal.reason) {
            Some(reason) => to_status(Refusal::new(reason, refusal.message)),
            None => Self::new(refusal.code.into(), refusal.message),
        }
    }
}
