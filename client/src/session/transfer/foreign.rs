//! Sessions whose key belongs to another library, which has made their keys and ciphertexts.

use bytes::Bytes;
use futures_util::stream;
use hearth_schemes::System;

use crate::ciphertext::Packed;
use crate::session::open::Keying;
use crate::{Ciphertext, Client, Element, EvaluationKey, Handle, Result};
use crate::{Session, SessionOptions};

impl Client {
    /// Such a key has no fingerprint, so it gets a random one.
    pub(crate) async fn create_foreign_session(
        &self,
        system: System,
        options: SessionOptions,
    ) -> Result<Session> {
        self.create(
            Keying { system: Some(system), fingerprint: rand::random(), key: None },
            options,
        )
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
                self.send_key(key.into(), false, || stream::iter(digits.clone())).await?;
            }
        }
        Ok(())
    }
}
