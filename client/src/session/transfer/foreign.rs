//! Sessions whose key belongs to another library, which has made their keys and ciphertexts.

use bytes::Bytes;
use futures_util::stream;
use hearth_proto::v1;
use hearth_schemes::System;

use crate::ciphertext::Packed;
use crate::{Ciphertext, Client, Element, EvaluationKey, Handle, Result};
use crate::{Session, SessionId, SessionOptions};

impl Client {
    /// Such a key has no fingerprint, so it gets a random one.
    pub(crate) async fn create_foreign_session(
        &self,
        system: System,
        options: SessionOptions,
    ) -> Result<Session> {
        let fingerprint: [u8; 32] = rand::random();
        let request = v1::CreateSessionRequest {
            parameters: Some((&system).into()),
            key_fingerprint: fingerprint.to_vec().into(),
            warn_instead_of_refusing: options.warn,
            lifetime_seconds: options.lifetime.as_secs_f64().ceil() as u64,
        };
        Session::new(self, SessionId(rand::random()), Some(system), fingerprint, None)
            .create(request)
            .await
    }
}

impl Session {
    pub(crate) async fn upload_packed<T: Element>(&self, packed: Packed) -> Result<Handle<T>> {
        self.upload(&Ciphertext::new(self.0.fingerprint, packed)).await
    }

    /// Uploads the keys that the session lacks, each from its unseeded digits.
    pub(crate) async fn upload_packed_keys(
        &self,
        keys: Vec<(&EvaluationKey, &Vec<Bytes>)>,
    ) -> Result<()> {
        let _turn = self.0.making_keys.lock().await;
        let present = self.present_keys().await?;
        for (&key, digits) in keys {
            if !present.contains(&key.into()) {
                self.send_key(key, false, || stream::iter(digits.clone())).await?;
            }
        }
        Ok(())
    }
}
