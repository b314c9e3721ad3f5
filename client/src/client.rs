//! The connection to a server.

use std::time::Duration;

use hearth_proto::v1::hearth_client::HearthClient;
use hearth_proto::{FRAME_BYTES, MAX_MESSAGE_BYTES, WINDOW_BYTES, v1};
use hearth_schemes::{ensure, refusal};
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};

use crate::error::answer;
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(60);

/// One connection to a server. Clones share it.
#[derive(Clone)]
pub struct Client {
    rpc: HearthClient<Channel>,
    authorization: Option<AsciiMetadataValue>,
    pub(crate) allow_insecure: bool,
}

/// The settings of a [`Client`].
#[derive(Clone)]
pub struct ClientBuilder {
    url: String,
    token: Option<String>,
    allow_insecure: bool,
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
    /// Batches run since the server started.
    pub batches: u64,
    /// Jobs in those batches.
    pub batched_jobs: u64,
}

impl ClientBuilder {
    /// Sends a bearer token with every call.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Allows YASHE and parameters below 128-bit security. The server must allow them too.
    pub fn allow_insecure(self, allow_insecure: bool) -> Self {
        Self { allow_insecure, ..self }
    }

    /// Connects.
    pub async fn connect(self) -> Result<Client> {
        let url = if self.url.contains("://") { self.url } else { format!("http://{}", self.url) };
        ensure!(
            url.starts_with("http://"),
            InvalidInput,
            "a server's address is written like http://host:50051, not {url:?}"
        );
        let endpoint = Endpoint::from_shared(url.clone())
            .map_err(|_| refusal!(InvalidInput, "{url:?} is not a valid address"))?;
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
            .initial_connection_window_size(2 * WINDOW_BYTES)
            .max_frame_size(FRAME_BYTES);
        let channel = endpoint.connect().await.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
                error.source()
            });
            let cause = causes.last().map_or(String::new(), ToString::to_string);
            Error::Transport(format!("cannot reach a server at {url}: {cause}"))
        })?;
        let rpc = HearthClient::new(channel)
            .max_decoding_message_size(MAX_MESSAGE_BYTES)
            .max_encoding_message_size(MAX_MESSAGE_BYTES);
        Ok(Client { rpc, authorization, allow_insecure: self.allow_insecure })
    }
}

impl Client {
    /// Connects to a server, such as `http://127.0.0.1:50051`.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::builder(url).connect().await
    }

    /// Starts a connection with other settings than the defaults.
    pub fn builder(url: &str) -> ClientBuilder {
        ClientBuilder { url: url.into(), token: None, allow_insecure: false }
    }

    /// Asks the server about itself.
    pub async fn server_info(&self) -> Result<ServerInfo> {
        let v1::ServerInfo {
            version,
            device,
            device_name,
            memory_budget_bytes,
            memory_used_bytes,
            batches,
            batched_jobs,
            ..
        } = answer(self.rpc().get_server_info(self.request(v1::GetServerInfoRequest {})).await)?;
        Ok(ServerInfo {
            version,
            device,
            device_name,
            memory_budget_bytes,
            memory_used_bytes,
            batches,
            batched_jobs,
        })
    }

    pub(crate) fn rpc(&self) -> HearthClient<Channel> {
        self.rpc.clone()
    }

    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(authorization) = &self.authorization {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        request
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
