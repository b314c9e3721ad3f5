//! Large replies, which are charged to their tenant until they are sent, and must be read in time.
//!
//! hyper offers no way to reset a stream whose reader has stopped, so its connection is closed.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{BoxFuture, Either};
use futures_util::{FutureExt, TryFutureExt};
use hearth_proto::CHUNK_BYTES;
use http_body::Frame;
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tower::Service;

use super::admission::Admission;
use super::identity::Identity;
use super::method;
use crate::api::connections::{OpenCall, Peer};
use crate::state::State;
use crate::tenants::Account;
use crate::tenants::MemoryPermit;

/// The methods whose one reply can be far larger than their request.
const LARGE_REPLIES: &[&str] =
    &["List", "MatVec", "MultiExp", "Retrieve", "Lookup", "Search", "GetDirectory"];

/// A single reply below this size is not worth a timer.
const SMALL_BYTES: usize = 16 << 10;

/// A task that closes the connection unless it is dropped first.
type Timer = Arc<AbortOnDropHandle<()>>;

/// Part of a reply. The connection drops it once it is written.
struct Unsent {
    data: Bytes,
    _admission: Arc<Admission>,
    _call: OpenCall,
    _permit: Option<MemoryPermit>,
    _timer: Timer,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

struct Recipient {
    state: Arc<State>,
    peer: Peer,
    account: Arc<Account>,
    admission: Arc<Admission>,
    /// A download was charged when it was admitted, and holds its object until it ends.
    is_download: bool,
}

impl Recipient {
    fn of(state: &Arc<State>, request: &Request<Body>) -> Option<Self> {
        let method = method(request)?;
        let is_download = method == "Download";
        if !is_download && !LARGE_REPLIES.contains(&method) {
            return None;
        }
        let extensions = request.extensions();
        Some(Self {
            state: state.clone(),
            peer: extensions.get().cloned()?,
            account: extensions.get::<Identity>()?.account.clone(),
            admission: extensions.get().cloned()?,
            is_download,
        })
    }

    /// Allows `stall_seconds` for each mebibyte.
    fn start_timer(&self, bytes: usize) -> Timer {
        let chunks = (bytes / CHUNK_BYTES).max(1) as u64;
        let patience = Duration::from_secs(chunks * u64::from(self.state.config.stall_seconds));
        let peer = self.peer.clone();
        let account = self.account.clone();
        Arc::new(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(patience).await;
            if peer.hang_up() {
                tracing::warn!(tenant = account.name, "closing a connection that does not read");
            }
        })))
    }
}

struct Reply {
    body: Body,
    recipient: Recipient,
    /// Runs until the connection asks for more.
    waiting: Option<Timer>,
}

impl Reply {
    fn new(body: Body, recipient: Recipient) -> Self {
        let waiting = recipient.is_download.then(|| recipient.start_timer(0));
        Self { body, recipient, waiting }
    }

    fn watch(&mut self, data: Bytes) -> Bytes {
        let Recipient { state, account, admission, is_download, .. } = &self.recipient;
        if !is_download && data.len() < SMALL_BYTES {
            return data;
        }
        let timer = self.recipient.start_timer(data.len());
        self.waiting = Some(timer.clone());
        Bytes::from_owner(Unsent {
            _admission: admission.clone(),
            _call: self.recipient.peer.open_call(),
            _permit: (!is_download).then(|| state.charge_reply_bytes(account, data.len())),
            _timer: timer,
            data,
        })
    }
}

impl http_body::Body for Reply {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        self.waiting = None;
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(|data| self.watch(data)))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}

/// A service whose large replies are charged and timed.
#[derive(Clone)]
pub(crate) struct Delivered<S> {
    pub state: Arc<State>,
    pub inner: S,
}

impl<S> Service<Request<Body>> for Delivered<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response<Body>, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let Some(recipient) = Recipient::of(&self.state, &request) else {
            return Either::Left(self.inner.call(request));
        };
        let watch =
            |response: Response<Body>| response.map(|body| Body::new(Reply::new(body, recipient)));
        Either::Right(self.inner.call(request).map_ok(watch).boxed())
    }
}
