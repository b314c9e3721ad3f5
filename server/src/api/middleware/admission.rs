//! Whether there is room for a call. What has been admitted is finished; the rest is shed at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hearth_schemes::{Refusal, Result, refusal};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::http::Request;

use super::identity::Identity;
use super::{metering, method};
use crate::quota::{Permit, Quota};
use crate::state::State;
use crate::tenants::Account;
use hearth_schemes::units::Span;

/// The shortest and longest waits that are suggested.
const HINTS: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(5)];

/// A tenant with fewer calls open than this is not shed for its queued work, so that one long job
/// does not shut out its short ones.
const UNSHED_CALLS: usize = 4;

/// They free things or only read, so they are served however much work is queued.
const HOUSEKEEPING: &[&str] = &[
    "GetServerInfo",
    "DescribeSession",
    "RenewSession",
    "CloseSession",
    "RevokeCredential",
    "Describe",
    "Release",
    "DescribeItem",
    "RemoveItem",
    "RevokeItemGrant",
];

/// Host memory, claimed from the server and from one tenant.
pub(crate) struct MemoryPermit {
    _permits: [Permit; 2],
}

/// A call's standing. The call counts for as long as a clone of this lives.
pub(crate) struct Admission {
    _call: Permit,
    /// One for each message that has begun to arrive, oldest first.
    pub(super) permits: Mutex<VecDeque<MemoryPermit>>,
}

impl Admission {
    /// A handler of streams takes each message's receipt, and drops it with the message.
    pub fn take_permit(&self) -> Option<MemoryPermit> {
        self.permits.lock().pop_front()
    }
}

pub(crate) fn overloaded(cause: impl std::fmt::Display, wait: Duration) -> Refusal {
    refusal!(Overloaded, "{cause}; try again shortly")
        .with_retry_after(wait.clamp(HINTS[0], HINTS[1]))
}

impl MemoryPermit {
    /// A request that is too large for the tenant's share takes all of that.
    pub fn acquire(account: &Account, server: &Quota, bytes: usize) -> Result<Self> {
        let bytes = bytes.min(account.request_bytes.limit());
        let permits = account
            .request_bytes
            .acquire(bytes)
            .and_then(|own| Some([own, server.acquire(bytes)?]));
        let refusal =
            || overloaded("the requests under way take all of the memory for them", Duration::ZERO);
        permits.map(|_permits| Self { _permits }).ok_or_else(refusal)
    }
}

impl State {
    pub fn acquire_request_bytes(&self, account: &Account, bytes: usize) -> Result<MemoryPermit> {
        MemoryPermit::acquire(account, &self.request_bytes, bytes)
    }

    /// Charges a reply that has been made, and so cannot be refused.
    pub fn charge_reply_bytes(&self, account: &Account, bytes: usize) -> MemoryPermit {
        MemoryPermit {
            _permits: [
                account.request_bytes.force_acquire(bytes),
                self.request_bytes.force_acquire(bytes),
            ],
        }
    }

    /// A tenant's queued work. What waits for planning or for memory has no estimate yet, so its
    /// wait so far stands for one.
    pub fn backlog(&self, account: &Account) -> Duration {
        let queues =
            [&self.planners.queue, &self.compute.main.memory.workspace, &self.evictor.waiting];
        let waited = queues.map(|queue| queue.waited(account.tenant)).into_iter().max();
        self.compute.main.scheduler.backlog(account.tenant) + waited.unwrap_or_default()
    }

    pub fn check_backlog(&self, account: &Account) -> Result<()> {
        let backlog = self.backlog(account);
        let most = *account.max_queued.lock();
        if backlog <= most || account.calls.used() < UNSHED_CALLS {
            return Ok(());
        }
        Err(overloaded(
            format_args!(
                "this tenant has {} of work queued, and its quota is {}",
                Span(backlog),
                Span(most)
            ),
            backlog - most,
        ))
    }
}

fn admit(state: Arc<State>, mut request: Request<Body>) -> Result<Request<Body>> {
    let identity = request.extensions().get::<Identity>();
    let account =
        identity.ok_or_else(|| refusal!(Internal, "the caller is unknown"))?.account.clone();
    let method = method(&request).unwrap_or_default();
    if !HOUSEKEEPING.contains(&method) {
        state.check_backlog(&account)?;
    }
    let full = || {
        overloaded(
            format_args!("this tenant has its quota of {} calls open", account.calls.limit()),
            Duration::ZERO,
        )
    };
    let admission = Arc::new(Admission {
        _call: account.calls.acquire(1).ok_or_else(full)?,
        permits: Mutex::default(),
    });
    let rules = metering::MessageRules::of(method);
    request.extensions_mut().insert(admission.clone());
    Ok(request.map(|body| metering::metered(body, rules, state, account, admission)))
}

/// Attaches the call's [`Admission`], and meters its messages as they arrive.
pub(crate) fn check(
    state: Arc<State>,
    request: Request<Body>,
) -> BoxFuture<'static, Result<Request<Body>>> {
    Box::pin(std::future::ready(admit(state, request)))
}
