//! The channel to a server, which names the failures that no retry would cure.
//!
//! HTTP/2 reports an oversized request, a missing `https://` and a rejected certificate all as a
//! broken stream, which looks like a server that is restarting.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hearth_proto::v1::hearth_client::HearthClient;
use hearth_proto::{MAX_MESSAGE_BYTES, to_status, v1};
use hearth_schemes::units::size;
use hearth_schemes::{Refusal, refusal};
use http_body_util::BodyExt;
use tokio::sync::OnceCell;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response, Uri};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Status, TimeoutExpired};
use tower::{BoxError, Service, ServiceExt};

use super::address::uses_tls;
use crate::{Error, Result};

/// How long a server gets to show that it speaks TLS, after a call without TLS has failed.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(crate) struct Connection {
    channel: Channel,
    peer: Arc<Peer>,
}

struct Peer {
    address: Uri,
    endpoint: Endpoint,
    /// Whether the server has answered a call, and so accepts this client's certificate or its lack.
    has_answered: AtomicBool,
    /// Whether the address lacks an `https://` that the server needs. One answer rules that out.
    lacks_https: OnceCell<bool>,
}

pub(super) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

impl Connection {
    pub async fn open(endpoint: Endpoint) -> Result<Self> {
        let address = endpoint.uri().clone();
        let is_secure = uses_tls(&address);
        let peer = Peer {
            address,
            endpoint: endpoint.clone(),
            has_answered: false.into(),
            lacks_https: OnceCell::new_with(is_secure.then_some(false)),
        };
        match endpoint.connect().await {
            Ok(channel) => Ok(Self { channel, peer: peer.into() }),
            Err(error) => Err(peer.unreachable(&root_cause(&error))),
        }
    }

    pub fn address(&self) -> &Uri {
        &self.peer.address
    }

    async fn send(self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        // The encoder's own error never reaches the caller, who sees only the stream's reset.
        let too_large = Arc::new(OnceLock::new());
        let noted = too_large.clone();
        let note = move |status: Status| {
            if status.code() == Code::OutOfRange {
                noted.get_or_init(|| to_status(oversized()));
            }
            status
        };
        let request = request.map(|body| Body::new(body.map_err(note)));
        match self.channel.oneshot(request).await {
            Ok(response) => {
                let _ = self.peer.lacks_https.set(false);
                self.peer.has_answered.store(true, Relaxed);
                let explain = move |status| too_large.get().cloned().unwrap_or(status);
                Ok(response.map(|body| Body::new(body.map_err(explain))))
            }
            Err(error) => {
                if let Some(status) = too_large.get() {
                    return Err(status.clone().into());
                }
                let cause = root_cause(&error);
                let refusal = self.peer.diagnose(&cause).await;
                Err(refusal.map_or(error.into(), |refusal| to_status(refusal).into()))
            }
        }
    }
}

impl Service<Request<Body>> for Connection {
    type Response = Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Response<Body>, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        Box::pin(self.clone().send(request))
    }
}

/// Whether the cause is the TLS alert of a server that wants a certificate, or another one.
fn is_certificate_alert(cause: &str) -> bool {
    cause
        .split_once("received fatal alert: ")
        .is_some_and(|(_, alert)| alert.contains("Certificate") || alert.starts_with("UnknownCA"))
}

fn oversized() -> Refusal {
    refusal!(
        LimitExceeded,
        "the request is larger than {}, the most that one call can carry; split it, such as by \
         giving a long plaintext or a large matrix in parts",
        size(MAX_MESSAGE_BYTES)
    )
}

impl Peer {
    fn authority(&self) -> &str {
        self.address.authority().map_or("", |authority| authority.as_str())
    }

    /// The error for a connection that could not be made, with the fix if TLS is the cause.
    fn unreachable(&self, cause: &str) -> Error {
        if is_certificate_alert(cause) {
            return self.unwelcome().into();
        }
        let authority = self.authority();
        let explained = if cause.contains("InvalidContentType") {
            format!("it does not use TLS, so write the address as http://{authority}")
        } else if cause.contains("CaUsedAsEndEntity") {
            let fix = self.certificate_advice();
            format!("it presents an authority's certificate, which cannot name a server; {fix}")
        } else if cause.contains("not valid for name") {
            format!("{cause}; {}", self.certificate_advice())
        } else if cause.contains("UnknownIssuer") {
            "its certificate is from an authority that is not trusted here; give that authority's \
             certificate, or the server's if it is self-signed, as the CA certificate"
                .into()
        } else {
            cause.into()
        };
        let scheme = self.address.scheme_str().unwrap_or_default();
        Error::Transport(format!("cannot reach a server at {scheme}://{authority}: {explained}"))
    }

    /// By default `openssl req -x509` marks its certificate as an authority, and names no host.
    fn certificate_advice(&self) -> String {
        let host = self.address.host().unwrap_or_default().trim_matches(['[', ']']);
        let kind = if host.parse::<std::net::IpAddr>().is_ok() { "IP" } else { "DNS" };
        format!(
            "to make a self-signed one that suits, add these to `openssl req -x509`: \
             -addext basicConstraints=critical,CA:FALSE -addext subjectAltName={kind}:{host}"
        )
    }

    /// Why a call broke off, if it would do so every time.
    async fn diagnose(&self, cause: &str) -> Option<Refusal> {
        if cause == TimeoutExpired(()).to_string() {
            return None;
        }
        if uses_tls(&self.address) {
            let is_unwelcome = is_certificate_alert(cause)
                || (!self.has_answered.load(Relaxed) && self.hangs_up_after_handshake().await);
            return is_unwelcome.then(|| self.unwelcome());
        }
        let authority = self.authority();
        let lacks_https = *self.lacks_https.get_or_init(|| self.speaks_tls()).await;
        lacks_https.then(|| {
            refusal!(
                InvalidInput,
                "the server at {authority} uses TLS, so write its address as https://{authority}"
            )
        })
    }

    fn unwelcome(&self) -> Refusal {
        refusal!(
            Unauthenticated,
            "the server at {} takes only clients with a certificate from its authority; give one \
             with --tls-cert and --tls-key, or as the client's identity",
            self.authority()
        )
    }

    /// Whether the server completes a new handshake, and then drops the connection. Under TLS 1.3 that
    /// is how it turns a client down, and its alert is often lost.
    async fn hangs_up_after_handshake(&self) -> bool {
        let probe = || async {
            let channel = match self.endpoint.connect().await {
                Ok(channel) => channel,
                Err(error) => return is_certificate_alert(&root_cause(&error)),
            };
            let reply =
                HearthClient::new(channel).get_server_info(v1::GetServerInfoRequest {}).await;
            // Only a status that was made on this side has a source.
            reply.is_err_and(|status| std::error::Error::source(&status).is_some())
        };
        // A server that is stopping may do so once, but then takes no second handshake.
        let probe = || tokio::time::timeout(PROBE_TIMEOUT, probe());
        probe().await == Ok(true) && probe().await == Ok(true)
    }

    /// Starts a handshake that trusts nobody, so it ends at the server's certificate.
    async fn speaks_tls(&self) -> bool {
        let endpoint = Endpoint::from_shared(format!("https://{}", self.authority()))
            .and_then(|endpoint| endpoint.tls_config(ClientTlsConfig::new()));
        let Ok(endpoint) = endpoint else { return false };
        match tokio::time::timeout(PROBE_TIMEOUT, endpoint.connect()).await {
            Ok(Err(error)) => root_cause(&error).contains("invalid peer certificate"),
            _ => false,
        }
    }
}
