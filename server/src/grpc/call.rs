//! What a call's headers say: who is asking, in which session, and until when.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hearth_proto::SESSION_HEADER;
use hearth_schemes::{Result, refusal};
use tonic::Request;

use super::State;
use crate::scheduler::Caller;
use crate::scheduler::policy::Tenant;
use crate::session::{Session, SessionId};

#[derive(Clone)]
pub(super) struct Call {
    pub state: Arc<State>,
    pub caller: Caller,
    session: Option<u128>,
}

/// Reads a `grpc-timeout` header: up to eight digits, and a unit.
fn parse_timeout(text: &str) -> Option<Duration> {
    let (digits, unit) =
        text.split_at_checked(text.len().checked_sub(1)?).filter(|_| text.len() <= 9)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(digits.parse().ok()?)
}

fn parse_session(text: &str) -> Option<u128> {
    let well_formed = text.len() == 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(text, 16).ok().filter(|_| well_formed)
}

impl Call {
    pub fn new<T>(state: Arc<State>, request: &Request<T>) -> Self {
        let header = |name| request.metadata().get(name)?.to_str().ok();
        let session = header(SESSION_HEADER).and_then(parse_session);
        let deadline = header("grpc-timeout")
            .and_then(parse_timeout)
            .and_then(|timeout| Instant::now().checked_add(timeout));
        let mut client = DefaultHasher::new();
        session.ok_or_else(|| request.remote_addr()).hash(&mut client);
        // Without authentication, every caller is the same tenant.
        Self {
            state,
            caller: Caller { tenant: Tenant::default(), client: client.finish(), deadline },
            session,
        }
    }

    pub fn session_id(&self) -> Result<SessionId> {
        let missing = || {
            refusal!(
                InvalidInput,
                "the {SESSION_HEADER} header must hold the session's id, as 32 hexadecimal digits"
            )
        };
        Ok(SessionId(self.caller.tenant, self.session.ok_or_else(missing)?))
    }

    pub fn session(&self) -> Result<Arc<Session>> {
        self.state.sessions.get(self.session_id()?)
    }
}

#[test]
fn timeouts_follow_the_grpc_specification() {
    assert_eq!(parse_timeout("250m"), Some(Duration::from_millis(250)));
    assert_eq!(parse_timeout("99999999H"), Some(Duration::from_secs(99_999_999 * 3600)));
    for bad in ["", "S", "5", "5s", "-5S", "123456789S", "5µ"] {
        assert_eq!(parse_timeout(bad), None, "{bad}");
    }
}
