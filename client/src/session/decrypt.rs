//! Decrypting what is on the server. The server learns nothing of the outcome, since no failure here
//! causes a call.

use super::Session;
use crate::error::blocking;
use crate::ledger::OwnEntry;
use crate::{Ciphertext, Element, Handle, Result, SecretKey, Tolerance};

impl Session {
    /// Downloads at the lowest safe level, and decrypts as [`SecretKey::decrypt`] does.
    pub async fn decrypt<T: Element>(&self, handle: &Handle<T>) -> Result<Vec<T>> {
        self.decrypt_within(handle, Tolerance::default()).await
    }

    /// Downloads at the lowest safe level, and decrypts as [`SecretKey::decrypt_within`] does.
    pub async fn decrypt_within<T: Element>(
        &self,
        handle: &Handle<T>,
        tolerance: Tolerance,
    ) -> Result<Vec<T>> {
        self.open_with(handle, move |key, ciphertext| key.decrypt_within(ciphertext, tolerance))
            .await
    }

    /// Downloads at the lowest safe level, and decrypts as [`SecretKey::decrypt_raw`] does. **Under
    /// CKKS the result gives the key away.**
    pub async fn decrypt_raw<T: Element>(&self, handle: &Handle<T>) -> Result<Vec<T>> {
        self.open_with(handle, SecretKey::decrypt_raw).await
    }

    /// The error that decryption holds against its tolerance, if the values have one. It may be less
    /// than a [description](Handle::description)'s, which goes by declared ranges.
    pub async fn error_estimate<T: Element>(&self, handle: &Handle<T>) -> Result<Option<f64>> {
        Ok(self.own_entry(handle).await?.ledger.error_estimate)
    }

    pub(super) async fn own_entry<T: Element>(&self, handle: &Handle<T>) -> Result<OwnEntry> {
        let rules = self.rules()?.clone();
        let lineage = handle.remote.lineage.clone();
        blocking(move || Ok(lineage.own_entry(&rules)?)).await
    }

    async fn open_with<T: Element>(
        &self,
        handle: &Handle<T>,
        decrypt: impl FnOnce(&SecretKey, &Ciphertext<T>) -> Result<Vec<T>> + Send + 'static,
    ) -> Result<Vec<T>> {
        let key = self.secret_key()?;
        let ciphertext = self.download_shrunk(handle).await?;
        blocking(move || decrypt(&key, &ciphertext)).await
    }
}
