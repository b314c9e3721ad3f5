//! Whether there is room for a call. What has been admitted is finished; the rest is shed at once.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hearth_schemes::units::Span;
use hearth_schemes::{Result, refusal};
use parking_lot::Mutex;
use tonic::body::Body;
use tonic::codegen::http::Request;

use super::identity::Identity;
use super::{metering, method};
use crate::quota::Permit;
use crate::state::State;
use crate::tenants::{Account, MemoryPermit, overloaded};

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

/// A call's standing. The call counts for as long as a clone of this lives.
pub(crate) struct Admission {
    _call: Permit,
    /// One for each message that has begun to arrive, oldest first.
    pub(super) permits: Mutex<VecDeque<MemoryPermit>>,
}

impl Admission {
    /// A handler of streams takes each message's permit, and drops it with the message.
    pub fn take_permit(&self) -> Option<MemoryPermit> {
        self.permits.lock().pop_front()
    }
}

impl State {
    pub fn acquire_request_bytes(&self, account: &Account, bytes: usize) -> Result<MemoryPermit> {
        MemoryPermit::acquire(account, &self.request_bytes, bytes)
    }

    /// Charges a reply that has been made, and so cannot be refused.
    pub fn charge_reply_bytes(&self, account: &Account, bytes: usize) -> MemoryPermit {
        MemoryPermit::force_acquire(account, &self.request_bytes, bytes)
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
    let identity = identity.ok_or_else(|| refusal!(Internal, "the caller is unknown"))?;
    let account = identity.account.clone();
    let calls = identity.outsider().map_or(&account.calls, |outsider| &outsider.allotment.calls);
    let method = method(&request).unwrap_or_default();
    if !HOUSEKEEPING.contains(&method) {
        state.check_backlog(&account)?;
    }
    let full = || {
        overloaded(
            format_args!("this tenant has its quota of {} calls open", calls.limit()),
            Duration::ZERO,
        )
    };
    let admission = Arc::new(Admission {
        _call: calls.acquire(1).ok_or_else(full)?,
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
