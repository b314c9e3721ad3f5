//! The connection to a server.

mod address;
mod connection;

use std::sync::Arc;
use std::time::Duration;

use hearth_proto::catalog::check_item_name;
use hearth_proto::v1::hearth_client::HearthClient;
use hearth_proto::{
    CONNECTION_WINDOW_BYTES, FRAME_BYTES, ITEM_HEADER, MAX_MESSAGE_BYTES, SECRET_HEADER,
    SESSION_HEADER, WINDOW_BYTES, v1,
};
use hearth_schemes::{ensure, refusal};
use tonic::Request;
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::codegen::http;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};
use tower::util::MapRequest;

use self::connection::{Connection, root_cause};
use crate::model::ModelSessions;
use crate::progress::{Display, Progress};
use crate::retry::call;
use crate::{Result, SessionId, SessionSecret};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_RETRY_TIME: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);

/// One connection to a server. Clones share it.
#[derive(Clone)]
pub struct Client {
    connection: Connection,
    authorization: Option<AsciiMetadataValue>,
    session: Option<AsciiMetadataValue>,
    secret: Option<AsciiMetadataValue>,
    item: Option<AsciiMetadataValue>,
    timeout: Option<Duration>,
    allow_plaintext: bool,
    pub(crate) retry_for: Duration,
    pub(crate) announces_retries: bool,
    pub(crate) display: Display,
    pub(crate) allow_insecure: bool,
    pub(crate) model_sessions: ModelSessions,
}

/// The settings of a [`Client`].
#[derive(Clone)]
pub struct ClientBuilder {
    url: String,
    token: Option<String>,
    authority: Option<Certificate>,
    identity: Option<Identity>,
    timeout: Option<Duration>,
    retry_for: Duration,
    announces_retries: bool,
    allow_insecure: bool,
    allow_plaintext: bool,
}

/// What a server runs on, and how busy it has been.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The server's version.
    pub version: String,
    /// `cpu` or `cuda`.
    pub device: String,
    /// The device's model.
    pub device_name: String,
    /// Device memory that the server may use.
    pub memory_budget_bytes: u64,
    /// Device memory in use.
    pub memory_used_bytes: u64,
    /// The most that the objects and keys of the caller's tenant may take, if the server says.
    pub tenant_quota_bytes: Option<u64>,
    /// Batches run since the server started.
    pub batches: u64,
    /// Jobs in those batches.
    pub batched_jobs: u64,
}

type Sent = http::Request<Body>;

fn rpc_over<S: GrpcService<Body, ResponseBody = Body>>(service: S) -> HearthClient<S> {
    HearthClient::new(service)
        .max_decoding_message_size(MAX_MESSAGE_BYTES)
        .max_encoding_message_size(MAX_MESSAGE_BYTES)
}

impl ClientBuilder {
    /// Sends a bearer token with every call. Beyond loopback that needs TLS, which an address without
    /// a scheme then gets.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Trusts only this PEM certificate for an `https` server, in place of the system's.
    pub fn ca_certificate(self, pem: impl AsRef<[u8]>) -> Self {
        Self { authority: Some(Certificate::from_pem(pem)), ..self }
    }

    /// Presents this PEM certificate and key, for mutual TLS.
    pub fn identity(self, certificate: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Self {
        Self { identity: Some(Identity::from_pem(certificate, key)), ..self }
    }

    /// Gives each call a deadline, past which the server drops its work. There is none by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        // The protocol's header holds eight digits.
        Self { timeout: Some(timeout.min(Duration::from_secs(99_999_999))), ..self }
    }

    /// How long a call is tried again while the server is overloaded, failing or out of reach: 30
    /// seconds by default.
    pub fn retry_for(self, retry_for: Duration) -> Self {
        Self { retry_for, ..self }
    }

    /// Sets whether a call that is tried again for over a second says so on standard error. It does
    /// by default.
    pub fn announce_retries(self, announces_retries: bool) -> Self {
        Self { announces_retries, ..self }
    }

    /// Lets tokens travel beyond loopback without TLS. The server must allow that too.
    pub fn allow_plaintext(self, allow_plaintext: bool) -> Self {
        Self { allow_plaintext, ..self }
    }

    /// Allows YASHE and parameters below 128-bit security. The server must allow them too.
    pub fn allow_insecure(self, allow_insecure: bool) -> Self {
        Self { allow_insecure, ..self }
    }

    /// Connects.
    pub async fn connect(self) -> Result<Client> {
        let address = address::parse(&self.url, self.token.is_some() && !self.allow_plaintext)?;
        let is_secure = address::uses_tls(&address);
        ensure!(
            is_secure || (self.authority.is_none() && self.identity.is_none()),
            InvalidInput,
            "certificates were given, so the address must start with https://"
        );
        let mut endpoint = Endpoint::from(address);
        if is_secure {
            let tls = ClientTlsConfig::new();
            let tls = self
                .authority
                .map_or(tls.clone().with_native_roots(), |authority| tls.ca_certificate(authority));
            let tls = self.identity.into_iter().fold(tls, ClientTlsConfig::identity);
            endpoint = endpoint.tls_config(tls).map_err(|error| {
                refusal!(InvalidInput, "the TLS settings are unusable: {}", root_cause(&error))
            })?;
        }
        let bearer = self
            .token
            .map(|token| AsciiMetadataValue::try_from(format!("Bearer {token}")))
            .transpose();
        let mut authorization = bearer.map_err(|_| {
            refusal!(InvalidInput, "the token has characters that a header cannot hold")
        })?;
        authorization.iter_mut().for_each(|value| value.set_sensitive(true));

        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let connection = Connection::open(endpoint).await?;
        Ok(Client {
            connection,
            authorization,
            session: None,
            secret: None,
            item: None,
            timeout: self.timeout,
            allow_plaintext: self.allow_plaintext,
            retry_for: self.retry_for,
            announces_retries: self.announces_retries,
            display: Display::Terminal,
            model_sessions: ModelSessions::default(),
            allow_insecure: self.allow_insecure,
        })
    }
}

impl Client {
    /// Connects to a server, such as `http://127.0.0.1:50051`.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Starts a connection with other settings than the defaults.
    pub fn builder(url: &str) -> ClientBuilder {
        ClientBuilder {
            url: url.into(),
            token: None,
            authority: None,
            identity: None,
            timeout: None,
            retry_for: DEFAULT_RETRY_TIME,
            announces_retries: true,
            allow_insecure: false,
            allow_plaintext: false,
        }
    }

    /// This connection, without the progress bar that long work shows on a terminal.
    pub fn without_progress(self) -> Self {
        Self { display: Display::Nowhere, ..self }
    }

    /// This connection, with `show` in place of that bar.
    pub fn with_progress(self, show: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { display: Display::Caller(Arc::new(show)), ..self }
    }

    /// Asks the server about itself.
    pub async fn server_info(&self) -> Result<ServerInfo> {
        let v1::ServerInfo {
            version,
            device,
            device_name,
            memory_budget_bytes,
            memory_used_bytes,
            tenant_quota_bytes,
            batches,
            batched_jobs,
            ..
        } = call!(self, get_server_info, v1::GetServerInfoRequest {})?;
        Ok(ServerInfo {
            version,
            device,
            device_name,
            memory_budget_bytes,
            memory_used_bytes,
            tenant_quota_bytes,
            batches,
            batched_jobs,
        })
    }

    /// This connection, with every call naming the session and carrying `secret`.
    pub(crate) fn in_session(&self, id: SessionId, secret: Option<&SessionSecret>) -> Self {
        let mut secret =
            secret.and_then(|secret| AsciiMetadataValue::try_from(secret.reveal()).ok());
        secret.iter_mut().for_each(|value| value.set_sensitive(true));
        // A session that held its client's sessions would keep itself alive.
        let model_sessions = ModelSessions::default();
        Self { session: id.to_string().try_into().ok(), secret, model_sessions, ..self.clone() }
    }

    /// This connection, with every call naming an item of the catalog.
    pub(crate) fn for_item(&self, name: &str) -> Result<Self> {
        check_item_name(name)?;
        Ok(Self { item: name.try_into().ok(), ..self.clone() })
    }

    /// Refuses a connection that a token must not be sent over, in either direction.
    pub(crate) fn check_private(&self) -> Result<()> {
        if !self.allow_plaintext {
            address::check_private(self.connection.address())?;
        }
        Ok(())
    }

    pub(crate) fn rpc(&self) -> HearthClient<Connection> {
        rpc_over(self.connection.clone())
    }

    /// For one streaming call, which sends `body` in place of its messages. tonic copies those.
    pub(crate) fn rpc_sending(
        &self,
        mut body: Body,
    ) -> HearthClient<MapRequest<Connection, impl FnMut(Sent) -> Sent + use<>>> {
        let replace = move |request: Sent| request.map(|_| std::mem::take(&mut body));
        rpc_over(MapRequest::new(self.connection.clone(), replace))
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        for (name, value) in [
            ("authorization", &self.authorization),
            (SESSION_HEADER, &self.session),
            (SECRET_HEADER, &self.secret),
            (ITEM_HEADER, &self.item),
        ] {
            if let Some(value) = value {
                request.metadata_mut().insert(name, value.clone());
            }
        }
        self.timeout.into_iter().for_each(|timeout| request.set_timeout(timeout));
        request
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
