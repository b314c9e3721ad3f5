//! Accepting connections up to a limit, so that they cannot take every file descriptor, and closing
//! those that make no call, fall idle or read no reply.

use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use futures_util::{Stream, stream};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::transport::server::Connected;
use tower::Service;

use crate::quota::{Permit, Quota};

/// Descriptors that are left to the store, the metrics and the GPU's driver.
const SPARE_FILES: u64 = 1024;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// How long a connection may go without a call.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// From its start.
    pub first_call: Duration,
    /// From the end of its last open call.
    pub next_call: Duration,
}

/// The connections that `listener` receives. Those past the limit are closed at once, and the others
/// when they have outlasted the `patience`.
pub(crate) fn accept(
    listener: TcpListener,
    wanted: usize,
    patience: Patience,
) -> impl Stream<Item = io::Result<Connection>> {
    let limit = free_memory(wanted);
    if limit < wanted {
        tracing::warn!(limit, "the limit on open files allows fewer than max_connections");
    }
    let acceptor = Acceptor { listener, open: Quota::new(limit), patience, last_warning: None };
    stream::unfold(acceptor, async |mut acceptor| Some((Ok(acceptor.next().await), acceptor)))
}

/// Raises the limit on open files as far as is needed and allowed. Returns how many connections fit.
fn free_memory(wanted: usize) -> usize {
    let needed = (wanted as u64).saturating_add(SPARE_FILES);
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let mut files = current.unwrap_or(u64::MAX);
    let raised = needed.min(maximum.unwrap_or(u64::MAX));
    let request = Rlimit { current: Some(raised), maximum };
    if files < raised && setrlimit(Resource::Nofile, request).is_ok() {
        files = raised;
    }
    (files - SPARE_FILES.min(files / 2)).min(wanted as u64) as usize
}

struct Acceptor {
    listener: TcpListener,
    open: Quota,
    patience: Patience,
    last_warning: Option<Instant>,
}

impl Acceptor {
    async fn next(&mut self) -> Connection {
        loop {
            match self.listener.accept().await {
                Ok((socket, address)) => match self.open.acquire(1) {
                    Some(place) => return Connection::new(socket, address, place, self.patience),
                    None => self.warn("closing new connections: the limit is reached"),
                },
                // Such errors as a lack of descriptors last a while, and would make this loop spin.
                Err(error) => {
                    self.warn(&format!("cannot accept a connection: {error}"));
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                }
            }
        }
    }

    fn warn(&mut self, message: &str) {
        if self.last_warning.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL) {
            tracing::warn!(open = self.open.used(), "{message}");
            self.last_warning = Some(Instant::now());
        }
    }
}

/// The other end of a connection. It is attached to each of that connection's calls.
#[derive(Clone)]
pub(crate) struct Peer {
    pub address: SocketAddr,
    standing: Arc<Standing>,
}

#[derive(Default)]
struct Standing {
    activity: Mutex<Activity>,
    is_hung_up: AtomicBool,
    /// The task that reads and writes the socket.
    task: AtomicWaker,
}

#[derive(Default)]
struct Activity {
    open_calls: usize,
    last_call_ended: Option<Instant>,
}

/// Keeps a connection from counting as idle until it is dropped.
pub(crate) struct OpenCall(Arc<Standing>);

impl Drop for OpenCall {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.open_calls -= 1;
        activity.last_call_ended = Some(Instant::now());
    }
}

impl Peer {
    pub fn open_call(&self) -> OpenCall {
        self.standing.activity.lock().open_calls += 1;
        OpenCall(self.standing.clone())
    }

    /// How much longer the connection may stay, if it may be idle for `patience`. One that has made
    /// no call has no time left.
    fn time_left(&self, patience: Duration) -> Option<Duration> {
        let activity = self.standing.activity.lock();
        match activity.open_calls {
            0 => patience.checked_sub(activity.last_call_ended?.elapsed()),
            _ => Some(patience),
        }
    }

    /// Closes the connection, and says whether this is the first time.
    pub fn hang_up(&self) -> bool {
        let is_first = !self.standing.is_hung_up.swap(true, Relaxed);
        self.standing.task.wake();
        is_first
    }
}

/// A service whose calls keep their connections open until their replies end.
#[derive(Clone)]
pub(crate) struct Counted<S>(pub S);

impl<S> Service<Request<Body>> for Counted<S>
where
    S: Service<Request<Body>, Response = Response<Body>, Future: Send + 'static>,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let call = request.extensions().get().map(Peer::open_call);
        let response = self.0.call(request);
        Box::pin(async move {
            let response = response.await?;
            let hold = move |frame| {
                let _held = &call;
                frame
            };
            Ok(response.map(|body| Body::new(body.map_frame(hold))))
        })
    }
}

/// A socket that counts towards the limit until it is dropped.
pub(crate) struct Connection {
    socket: TcpStream,
    peer: Peer,
    /// Ends when a call may be overdue. HTTP/2's pings find a peer that goes silent during one.
    review: Pin<Box<Sleep>>,
    patience: Patience,
    _place: Permit,
}

impl Connection {
    fn new(socket: TcpStream, address: SocketAddr, place: Permit, patience: Patience) -> Self {
        // This fails only if the peer has gone, which the first read reports.
        let _ = socket.set_nodelay(true);
        let peer = Peer { address, standing: Arc::default() };
        Self { socket, peer, review: Box::pin(sleep(patience.first_call)), patience, _place: place }
    }

    /// The socket, unless the server has hung up.
    fn open_socket(self: Pin<&mut Self>, context: &Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        let standing = &self.peer.standing;
        standing.task.register(context.waker());
        if standing.is_hung_up.load(Relaxed) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(self.socket())
    }

    fn socket(self: Pin<&mut Self>) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.get_mut().socket)
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        while self.review.as_mut().poll(context).is_ready() {
            let Some(left) = self.peer.time_left(self.patience.next_call) else {
                self.peer.hang_up();
                break;
            };
            self.review.set(sleep(left));
        }
        self.open_socket(context)?.poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.open_socket(context)?.poll_write(context, bytes)
    }

    // Without vectored writes, HTTP/2 would copy every payload.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.open_socket(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket().poll_shutdown(context)
    }
}
