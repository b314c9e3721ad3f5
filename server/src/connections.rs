//! Accepting connections up to a limit, so that they cannot take every file descriptor.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::{Stream, stream};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tonic::transport::server::{Connected, TcpConnectInfo};

use crate::meter::{Claim, Meter};

/// Descriptors that are left to the store, the metrics and the GPU's driver.
const SPARE_FILES: u64 = 1024;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(60);

/// The connections that `listener` receives. Those past the limit are closed at once.
pub(crate) fn accept(
    listener: TcpListener,
    wanted: usize,
) -> impl Stream<Item = io::Result<Connection>> {
    let limit = make_room(wanted);
    if limit < wanted {
        tracing::warn!(limit, "the limit on open files allows fewer than max_connections");
    }
    let acceptor = Acceptor { listener, open: Meter::new(limit), last_warning: None };
    stream::unfold(acceptor, async |mut acceptor| Some((Ok(acceptor.next().await), acceptor)))
}

/// Raises the limit on open files as far as is needed and allowed. Returns how many connections fit.
fn make_room(wanted: usize) -> usize {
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
    open: Meter,
    last_warning: Option<Instant>,
}

impl Acceptor {
    async fn next(&mut self) -> Connection {
        loop {
            match self.listener.accept().await {
                Ok((socket, _)) => match self.open.claim(1) {
                    Some(place) => return Connection::new(socket, place),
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

/// A socket that counts towards the limit until it is dropped.
pub(crate) struct Connection {
    socket: TcpStream,
    _place: Claim,
}

impl Connection {
    fn new(socket: TcpStream, place: Claim) -> Self {
        // This fails only if the peer has gone, which the first read reports.
        let _ = socket.set_nodelay(true);
        Self { socket, _place: place }
    }

    fn socket(self: Pin<&mut Self>) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.get_mut().socket)
    }
}

impl Connected for Connection {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.socket.connect_info()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.socket().poll_read(context, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.socket().poll_write(context, bytes)
    }

    // Without vectored writes, HTTP/2 would copy every payload.
    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.socket().poll_write_vectored(context, slices)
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
