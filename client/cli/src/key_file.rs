//! The file that holds a secret key.

use std::path::Path;

use anyhow::Context;
use hearth_client::SecretKey;
use zeroize::Zeroizing;

use crate::input::unreadable;

/// Reads a secret key's file.
pub fn read_key(path: &Path) -> anyhow::Result<SecretKey> {
    // This read sizes its buffer once, so that no copy is left behind.
    let bytes = Zeroizing::new(std::fs::read(path).with_context(|| unreadable(path))?);
    SecretKey::from_bytes(&bytes).with_context(|| path.display().to_string())
}
