//! A session: one key's evaluation keys and encrypted vectors on the server.

mod evaluate;
mod matrices;
mod registered;
mod transfer;

use std::sync::Arc;

use bytes::Bytes;
use hearth_proto::{
    Fingerprint, MAX_RELEASES, SESSION_HEADER, decode_fingerprint, decode_system, v1,
};
use hearth_schemes::{Refusal, System, refusal};
use tonic::Request;
use tonic::metadata::AsciiMetadataValue;

pub use self::evaluate::Forecast;
use crate::element::check_type;
use crate::error::answer;
use crate::handle::Releases;
use crate::{Client, Element, Error, Handle, HandleId, KeyParameters, Result, SecretKey};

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
    system: Option<System>,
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
        let (system, fingerprint) = (key.system(), key.fingerprint());
        let request = v1::CreateSessionRequest {
            parameters: Some((&system).into()),
            key_fingerprint: fingerprint.to_vec().into(),
            warn_instead_of_refusing: options.warn,
        };
        let id = SessionId(rand::random());
        Session::new(self, id, Some(system), fingerprint, Some(key.clone()))?.create(request).await
    }

    /// Opens a new session that has no key, and holds only [registered](crate::Registered) objects.
    pub async fn create_keyless_session(&self) -> Result<Session> {
        let session =
            Session::new(self, SessionId(rand::random()), None, Default::default(), None)?;
        session.create(v1::CreateSessionRequest::default()).await
    }

    /// Uses a session that exists. Without its secret key it can upload and evaluate, but cannot
    /// decrypt or make evaluation keys.
    pub async fn join_session(&self, id: SessionId, key: Option<&SecretKey>) -> Result<Session> {
        let mut request = self.request(v1::DescribeSessionRequest {});
        request.metadata_mut().insert(SESSION_HEADER, id.header()?);
        let session = answer(self.rpc().describe_session(request).await)?;
        let fingerprint = decode_fingerprint(&session.key_fingerprint).map_err(Error::protocol)?;
        let system = match key {
            Some(key) if key.fingerprint() == fingerprint => Some(key.system()),
            Some(_) => return Err(refusal!(WrongKey, "the session belongs to another key").into()),
            None => session
                .parameters
                .map(|given| decode_system(given, self.allow_insecure))
                .transpose()?,
        };
        Session::new(self, id, system, fingerprint, key.cloned())
    }
}

impl Session {
    fn new(
        client: &Client,
        id: SessionId,
        system: Option<System>,
        fingerprint: Fingerprint,
        key: Option<SecretKey>,
    ) -> Result<Self> {
        let (client, header, (releases, making_keys)) =
            (client.clone(), id.header()?, Default::default());
        Ok(Self(Arc::new(Shared {
            client,
            id,
            header,
            system,
            fingerprint,
            key,
            releases,
            making_keys,
        })))
    }

    async fn create(self, request: v1::CreateSessionRequest) -> Result<Self> {
        answer(self.0.client.rpc().create_session(self.request(request)).await).map(|_| self)
    }

    /// The name that others join it by.
    pub fn id(&self) -> SessionId {
        self.0.id
    }

    /// Its key's parameters, if it has a key.
    pub fn parameters(&self) -> Option<KeyParameters> {
        self.0.system.as_ref().map(System::parameters)
    }

    /// A handle to an object that someone has kept. Dropping it does not release the object.
    pub async fn open<T: Element>(&self, id: HandleId) -> Result<Handle<T>> {
        check_type::<T>(self.system()?)?;
        self.handle(self.describe(id).await?).inspect(|handle| _ = handle.keep())
    }

    async fn describe(&self, id: HandleId) -> Result<v1::Object> {
        let request = self.request(v1::DescribeRequest { handle: id.to_bytes() });
        answer(self.0.client.rpc().describe(request).await)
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

    fn system(&self) -> Result<&System, Refusal> {
        self.0.system.as_ref().ok_or_else(|| {
            refusal!(Unsupported, "this session has no key, so it holds no ciphertexts")
        })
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
            .field("parameters", &self.parameters())
            .finish_non_exhaustive()
    }
}
