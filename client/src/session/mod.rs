//! A session: one key's evaluation keys and encrypted vectors on the server.

mod evaluate;
mod transfer;

use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::{Fingerprint, MAX_RELEASES, SESSION_HEADER, decode_fingerprint, required, v1};
use hearth_schemes::rlwe::Context;
use hearth_schemes::{Refusal, refusal};
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;

pub use self::evaluate::Forecast;
use crate::element::check_type;
use crate::error::answer;
use crate::handle::Releases;
use crate::{Client, Element, Error, Handle, HandleId, Parameters, Result, SecretKey};

/// A session's random name. Whoever knows it can use the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(pub u128);

/// The choices that are fixed when a session is created.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    warn: bool,
}

impl SessionOptions {
    /// Runs programs that might decrypt wrongly, and puts a warning in their results' descriptions.
    pub fn warn_instead_of_refusing(self, warn: bool) -> Self {
        Self { warn }
    }
}

/// A session on the server. Clones share it. It stays open until [`Session::close`].
#[derive(Clone)]
pub struct Session(Arc<Shared>);

struct Shared {
    client: Client,
    id: SessionId,
    header: AsciiMetadataValue,
    context: Arc<Context>,
    fingerprint: Fingerprint,
    key: Option<SecretKey>,
    releases: Releases,
    /// Held while keys are made, so that concurrent programs make each only once.
    making_keys: tokio::sync::Mutex<()>,
}

impl SessionId {
    fn header(self) -> Result<AsciiMetadataValue> {
        format!("{:032x}", self.0)
            .try_into()
            .map_err(|_| refusal!(Internal, "a bad session header").into())
    }
}

impl Client {
    /// Opens a new session under `key`. Only its parameters and its fingerprint are sent.
    pub async fn create_session(&self, key: &SecretKey) -> Result<Session> {
        self.create_session_with(key, SessionOptions::default()).await
    }

    /// The same, with options.
    pub async fn create_session_with(
        &self,
        key: &SecretKey,
        options: SessionOptions,
    ) -> Result<Session> {
        let session = Session::new(
            self,
            SessionId(rand::random()),
            key.context().clone(),
            key.fingerprint(),
            Some(key.clone()),
        )?;
        let request = v1::CreateSessionRequest {
            parameters: Some(key.parameters().into()),
            key_fingerprint: key.fingerprint().to_vec().into(),
            warn_instead_of_refusing: options.warn,
        };
        answer(self.rpc().create_session(session.request(request)).await)?;
        Ok(session)
    }

    /// Uses a session that exists. Without its secret key it can upload and evaluate, but cannot
    /// decrypt or make evaluation keys.
    pub async fn join_session(&self, id: SessionId, key: Option<&SecretKey>) -> Result<Session> {
        let mut request = self.request(v1::DescribeSessionRequest {});
        request.metadata_mut().insert(SESSION_HEADER, id.header()?);
        let session = answer(self.rpc().describe_session(request).await)?;
        let fingerprint = decode_fingerprint(&session.key_fingerprint).map_err(Error::protocol)?;
        let context = match key {
            Some(key) if key.fingerprint() == fingerprint => key.context().clone(),
            Some(_) => return Err(refusal!(WrongKey, "the session belongs to another key").into()),
            None => Context::new(
                required(session.parameters, "parameters")?.try_into()?,
                self.allow_insecure,
            )?
            .into(),
        };
        Session::new(self, id, context, fingerprint, key.cloned())
    }
}

impl Session {
    fn new(
        client: &Client,
        id: SessionId,
        context: Arc<Context>,
        fingerprint: Fingerprint,
        key: Option<SecretKey>,
    ) -> Result<Self> {
        let (client, header, (releases, making_keys)) =
            (client.clone(), id.header()?, Default::default());
        Ok(Self(Arc::new(Shared {
            client,
            id,
            header,
            context,
            fingerprint,
            key,
            releases,
            making_keys,
        })))
    }

    /// The name that others join it by.
    pub fn id(&self) -> SessionId {
        self.0.id
    }

    /// Its parameters.
    pub fn parameters(&self) -> &Parameters {
        self.0.context.parameters()
    }

    /// A handle to an object that someone has kept. Dropping it does not release the object.
    pub async fn open<T: Element>(&self, id: HandleId) -> Result<Handle<T>> {
        check_type::<T>(self.parameters().scheme)?;
        let request = self.request(v1::DescribeRequest { handle: id.to_bytes() });
        self.handle(answer(self.0.client.rpc().describe(request).await)?)
            .inspect(|handle| _ = handle.keep())
    }

    /// Frees these objects now, along with those of any handles that have been dropped.
    pub async fn release(&self, ids: &[HandleId]) -> Result<()> {
        self.0.releases.lock().extend(ids.iter().map(|id| id.to_bytes()));
        loop {
            let handles = self.take_releases();
            if handles.is_empty() {
                return Ok(());
            }
            answer(
                self.0.client.rpc().release(self.request(v1::ReleaseRequest { handles })).await,
            )?;
        }
    }

    /// Frees the session with all of its keys and objects.
    pub async fn close(self) -> Result<()> {
        answer(self.0.client.rpc().close_session(self.request(v1::CloseSessionRequest {})).await)
            .map(drop)
    }

    fn request<T>(&self, message: T) -> Request<T> {
        let mut request = self.0.client.request(message);
        request.metadata_mut().insert(SESSION_HEADER, self.0.header.clone());
        request
    }

    fn handle<T: Element>(&self, object: v1::Object) -> Result<Handle<T>> {
        Handle::new(object, &self.0.releases)
    }

    fn take_releases(&self) -> Vec<Bytes> {
        let mut releases = self.0.releases.lock();
        let kept = releases.len().saturating_sub(MAX_RELEASES);
        releases.split_off(kept)
    }

    fn secret_key(&self) -> Result<SecretKey, Refusal> {
        self.0.key.clone().ok_or_else(|| {
            refusal!(WrongKey, "this needs the secret key, and the session was joined without it")
        })
    }
}

impl std::fmt::Debug for Session {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Session")
            .field("parameters", self.parameters())
            .finish_non_exhaustive()
    }
}
