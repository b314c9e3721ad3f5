//! Talking to the server without the client's own checks.

use std::fmt::Debug;

use bytes::{BufMut, Bytes};
use hearth_client::{Handle, Plaintext, Scheme, SecretKey, Session};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::Binary;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;
use tonic::{Code, Request, Status};

use super::{Rig, preset, values};

#[track_caller]
pub fn assert_status<T: Debug>(outcome: Result<T, Status>, code: Code, phrase: &str) {
    let status = outcome.unwrap_err();
    assert!(status.code() == code && status.message().contains(phrase), "{status:?}");
}

pub fn in_session<T>(session: &Session, message: T) -> Request<T> {
    let mut request = Request::new(message);
    let headers = request.metadata_mut();
    headers.insert("hearth-session", session.id().to_string().parse().unwrap());
    headers.insert("hearth-secret", session.secret().reveal().parse().unwrap());
    request
}

/// Uploads bytes as they are, as a vector of one value.
pub async fn upload_bytes(
    rig: &Rig,
    (key, session): (&SecretKey, &Session),
    data: Bytes,
) -> Result<v1::Object, Status> {
    let ledger = Some(v1::Ledger { length: 1, range: Some(0.0), ..Default::default() });
    let key_fingerprint = key.fingerprint().to_vec().into();
    let header = Some(v1::upload_request::Header { key_fingerprint, ledger, ..Default::default() });
    let request =
        in_session(session, futures_util::stream::iter([v1::UploadRequest { header, data }]));
    HearthClient::new(rig.channel().await).upload(request).await.map(tonic::Response::into_inner)
}

/// A session with one vector, and a bare gRPC client.
pub struct Bare {
    pub rpc: HearthClient<Channel>,
    pub key: SecretKey,
    pub session: Session,
    pub x: Handle<i64>,
}

impl Bare {
    pub async fn new(rig: &Rig) -> Self {
        let (key, session) = rig.keyed(preset(Scheme::Bgv, 4096), false).await;
        Self {
            rpc: HearthClient::new(rig.channel().await),
            x: session.encrypt(Plaintext::new(&[3i64, 4]).with_range(4.0)).await.unwrap(),
            key,
            session,
        }
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        in_session(&self.session, message)
    }

    pub fn x(&self) -> Kind {
        Kind::Handle(self.x.id().0.to_be_bytes().to_vec().into())
    }

    pub fn upload_header(&self, ledger: v1::Ledger) -> v1::UploadRequest {
        let header = v1::upload_request::Header {
            key_fingerprint: self.key.fingerprint().to_vec().into(),
            ledger: Some(ledger),
            ..Default::default()
        };
        v1::UploadRequest { header: Some(header), data: Bytes::new() }
    }

    pub async fn assert_still_works(&self) {
        assert_eq!(values(&self.session, &self.x * &self.x).await, [9, 16]);
    }
}

pub fn sides(left: Kind, right: Kind) -> Binary {
    Binary { left: Some(left.into()), right: Some(right.into()) }
}

/// Sends bytes as they are, and ignores the answer.
#[derive(Clone, Copy)]
pub struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, bytes: Vec<u8>, buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        buffer.put_slice(&bytes);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, _: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        Ok(Some(()))
    }
}
