//! Moving ciphertexts and keys.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hearth_proto::{CHUNK_BYTES, decode_ledger, encode_ledger, v1};
use hearth_schemes::Reason;
use hearth_schemes::rlwe::Encryption;

use super::Session;
use crate::ciphertext::Packed;
use crate::error::{answer, blocking};
use crate::{Ciphertext, Element, Error, EvaluationKey, Handle, Plaintext, Result};

/// The header, then the data in chunks.
fn messages<T: Send + 'static>(
    header: T,
    data: impl Stream<Item = Bytes> + Send + 'static,
    wrap: fn(Bytes) -> T,
) -> impl Stream<Item = T> + Send + 'static {
    let chunks = data.flat_map(|bytes| stream::iter(hearth_proto::chunks(bytes, CHUNK_BYTES)));
    stream::iter([header]).chain(chunks.map(wrap))
}

impl Session {
    /// Encrypts with the secret key, and uploads.
    pub async fn encrypt<'a, T: Element>(
        &self,
        values: impl Into<Plaintext<'a, T>>,
    ) -> Result<Handle<T>> {
        let (key, prepared) =
            (self.secret_key()?, values.into().prepare(self.parameters().scheme)?);
        self.upload(&blocking(move || Ok(key.encrypt_prepared(prepared)?)).await?).await
    }

    /// Downloads at the lowest safe level, and decrypts. The server learns nothing of the outcome.
    pub async fn decrypt<T: Element>(&self, handle: &Handle<T>) -> Result<Vec<T>> {
        let (key, ciphertext) = (self.secret_key()?, self.fetch(handle, true).await?);
        blocking(move || key.decrypt(&ciphertext)).await
    }

    /// Uploads a ciphertext of the session's key.
    pub async fn upload<T: Element>(&self, ciphertext: &Ciphertext<T>) -> Result<Handle<T>> {
        self.release(&[]).await?;
        let Packed { context, fingerprint, entry, encryption, seeded, pieces } = &ciphertext.packed;
        let header = v1::upload_request::Header {
            key_fingerprint: fingerprint.to_vec().into(),
            ledger: Some(encode_ledger(context, entry)),
            encryption: v1::Encryption::from(*encryption).into(),
            seeded: *seeded,
        };
        let header = v1::UploadRequest { header: Some(header), data: Bytes::new() };
        let messages = messages(header, stream::iter(pieces.clone()), |data| v1::UploadRequest {
            header: None,
            data,
        });
        self.handle(answer(self.0.client.rpc().upload(self.request(messages)).await)?)
    }

    /// Downloads a ciphertext as it is, so that it can be uploaded again and computed on.
    pub async fn download<T: Element>(&self, handle: &Handle<T>) -> Result<Ciphertext<T>> {
        self.fetch(handle, false).await
    }

    async fn fetch<T: Element>(&self, handle: &Handle<T>, shrink: bool) -> Result<Ciphertext<T>> {
        let request =
            self.request(v1::DownloadRequest { handle: handle.remote.bytes.clone(), shrink });
        let mut replies = answer(self.0.client.rpc().download(request).await)?;
        let first = replies.message().await.map_err(Error::from_status)?.unwrap_or_default();
        let (context, ledger) =
            (self.0.context.clone(), first.ledger.ok_or_else(|| Error::protocol("no ledger"))?);
        let entry = decode_ledger(&context, &ledger).map_err(Error::protocol)?;
        if entry.length != handle.description().length {
            return Err(Error::protocol("a vector of another length than its handle's"));
        }
        let piece_bytes = context.ciphertext_format(entry.limbs, false)?.bytes();
        let expected = piece_bytes * context.ciphertext_count(&entry);

        let mut data = first.data.to_vec();
        while data.len() <= expected
            && let Some(reply) = replies.message().await.map_err(Error::from_status)?
        {
            data.extend_from_slice(&reply.data);
        }
        if data.len() != expected {
            return Err(Error::protocol(format!(
                "a ciphertext of {} bytes in place of {expected}",
                data.len()
            )));
        }
        let pieces = hearth_proto::chunks(data.into(), piece_bytes).collect();
        // Its ledger has its true noise, so it claims the smaller floor.
        let (fingerprint, encryption) = (self.0.fingerprint, Encryption::SecretKey);
        Ok(Ciphertext::new(Packed {
            context,
            fingerprint,
            entry,
            encryption,
            seeded: false,
            pieces,
        }))
    }

    /// Makes and uploads evaluation keys; those that the session has already are skipped.
    ///
    /// Evaluation does this by itself when it holds the secret key. Call it to choose when that
    /// happens, or to prepare a session for others. [`Session::check`] says which keys are needed.
    pub async fn upload_keys(&self, keys: &[EvaluationKey]) -> Result<()> {
        let secret = self.secret_key()?;
        let _turn = self.0.making_keys.lock().await;
        let present = answer(
            self.0.client.rpc().describe_session(self.request(v1::DescribeSessionRequest {})).await,
        )?
        .keys;
        for &key in keys.iter().filter(|&&key| !present.contains(&key.into())) {
            let (maker, (digits, seeded)) = (secret.clone(), secret.key_layout(key)?);
            let header = v1::upload_key_request::Header {
                key_fingerprint: self.0.fingerprint.to_vec().into(),
                key: Some(key.into()),
                seeded,
            };
            // Digits are made as they are sent. If one fails, the server refuses the short upload.
            let digit = move |index| {
                let maker = maker.clone();
                blocking(move || Ok(maker.key_digit(key, index)?))
            };
            let data =
                stream::iter(0..digits).map(digit).buffered(2).map(Result::unwrap_or_default);
            let header = v1::UploadKeyRequest { header: Some(header), data: Bytes::new() };
            let messages =
                messages(header, data, |data| v1::UploadKeyRequest { header: None, data });
            match answer(self.0.client.rpc().upload_key(self.request(messages)).await) {
                Err(error) if error.reason() != Some(Reason::AlreadyExists) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
