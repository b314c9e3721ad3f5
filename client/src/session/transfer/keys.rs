//! Making and uploading evaluation keys.

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use hearth_proto::v1;
use hearth_schemes::Reason;
use hearth_schemes::rlwe::{Context, KeyName};

use super::messages;
use crate::error::{answer, blocking};
use crate::progress::Display;
use crate::retry::call;
use crate::{Error, EvaluationKey, Result, Session};

/// The most keys that are made and sent side by side. Each keeps two cores busy.
const MAX_KEYS_AT_ONCE: usize = 8;

/// Keys of fewer bytes than this are sent before a progress bar could be read.
const SLOW_BYTES: usize = 256 << 20;

/// The name of each key that `keys` ask for, once.
fn key_names(
    context: &Context,
    keys: &[EvaluationKey],
    primes: Option<u32>,
) -> Result<Vec<KeyName>> {
    let mut names = Vec::new();
    for &key in keys {
        match (key, primes) {
            (EvaluationKey::Bootstrapping, None) => names.extend(context.bootstrapper()?.keys()),
            _ => names.push(context.canonical_name(KeyName { key, primes })?),
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

impl Session {
    /// Makes and uploads evaluation keys; those that the session has already are skipped. So an upload
    /// that was interrupted goes on from the keys that it had finished.
    ///
    /// Evaluation does this by itself when it holds the secret key. Call it to choose when that
    /// happens, or to prepare a session for others. [`Session::check`] says which keys are needed.
    pub async fn upload_keys(&self, keys: &[EvaluationKey]) -> Result<()> {
        self.upload_named_keys(keys, None).await
    }

    /// Makes and uploads keys that serve only vectors with at most this many `primes` left. A key's
    /// size grows about with the square of that number.
    pub async fn upload_trimmed_keys(&self, keys: &[EvaluationKey], primes: u32) -> Result<()> {
        self.upload_named_keys(keys, Some(primes)).await
    }

    async fn upload_named_keys(&self, keys: &[EvaluationKey], primes: Option<u32>) -> Result<()> {
        self.upload_missing_keys(key_names(&self.secret_key()?.ring()?.context, keys, primes)?)
            .await
    }

    /// Makes and uploads the keys of these `names` that the session lacks.
    pub(in crate::session) async fn upload_missing_keys(
        &self,
        mut names: Vec<KeyName>,
    ) -> Result<()> {
        let secret = self.secret_key()?.ring()?.clone();
        let _turn = self.0.making_keys.lock().await;
        let present = self.present_keys().await?;
        names.retain(|&name| !present.contains(&name.into()));
        let sizes = names.iter().map(|&name| secret.context.key_bytes(name));
        let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
        let bytes = sizes.iter().sum();
        let display = if bytes >= SLOW_BYTES { &self.0.client.display } else { &Display::Nowhere };
        let meter = &display.start("making and uploading keys", bytes);
        let upload = |(name, bytes): (KeyName, usize)| async move {
            self.make_and_send_key(name).await.map(|_| meter.advance(bytes))
        };
        let uploads: Vec<_> = names.into_iter().zip(sizes).map(upload).collect();
        let at_once = rayon::current_num_threads().min(MAX_KEYS_AT_ONCE);
        stream::iter(uploads).buffer_unordered(at_once).try_collect().await
    }

    /// Replaces the evaluation keys that the server finds damaged in its store, and says how many
    /// there were.
    pub async fn repair_keys(&self) -> Result<usize> {
        self.secret_key()?;
        let _turn = self.0.making_keys.lock().await;
        let mut replaced = 0;
        for key in self.present_keys().await? {
            let key = KeyName::try_from(key).map_err(Error::protocol)?;
            replaced += usize::from(self.make_and_send_key(key).await?);
        }
        Ok(replaced)
    }

    /// Says whether the server took the key, which it does unless it has a sound one.
    async fn make_and_send_key(&self, key: KeyName) -> Result<bool> {
        let secret = self.secret_key()?.ring()?.clone();
        let (digits, seeded) = secret.key_layout(key)?;
        // Digits are made as they are sent. If one fails, the server refuses the short upload.
        let data = || {
            let maker = secret.clone();
            let digit = move |index| {
                let maker = maker.clone();
                blocking(move || Ok(maker.key_digit(key, index)?))
            };
            stream::iter(0..digits).map(digit).buffered(2).map(Result::unwrap_or_default)
        };
        self.send_key(key, seeded, data).await
    }

    pub(super) async fn present_keys(&self) -> Result<Vec<v1::EvaluationKey>> {
        Ok(call!(self.0.client, describe_session, v1::DescribeSessionRequest {})?.keys)
    }

    /// Says whether the server took the key. It succeeds also if the session has the key already.
    pub(super) async fn send_key<Digits: Stream<Item = Bytes> + Send + 'static>(
        &self,
        key: KeyName,
        seeded: bool,
        digits: impl Fn() -> Digits,
    ) -> Result<bool> {
        let attempt = || {
            let header = Some(v1::upload_key_request::Header {
                key_fingerprint: self.0.fingerprint.to_vec().into(),
                key: Some(key.into()),
                seeded,
            });
            let first = v1::UploadKeyRequest { header, data: Bytes::new() };
            let messages =
                messages(first, digits(), |data| v1::UploadKeyRequest { header: None, data });
            let mut rpc = self.0.client.rpc();
            let request = self.0.client.request(messages);
            async move { answer(rpc.upload_key(request).await) }
        };
        match self.0.client.retry(attempt).await {
            Err(error) if error.reason() != Some(Reason::AlreadyExists) => Err(error),
            outcome => Ok(outcome.is_ok()),
        }
    }
}
