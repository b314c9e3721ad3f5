//! The note that follows each ciphertext that Hearth writes, with its range and noise.
//!
//! SEAL reads only as far as the length in an object's header, so it passes over the note. Saving the
//! ciphertext again drops the note, as it must once SEAL has computed on it.

use hearth_proto::stored::{seal_as, unseal_as};
use hearth_proto::v1;
use hearth_schemes::{Reason, Result};
use prost::Message;

use super::frame::{self, damaged};

/// The magic number, and the version of the format.
const HEADER: &[u8; 12] = b"HRTHNOTE\0\0\0\x01";
const MAGIC_BYTES: usize = 8;

#[derive(Message)]
pub(super) struct Note {
    #[prost(message, required, tag = "1")]
    pub ledger: v1::Ledger,
    /// Whether every slot holds the same value.
    #[prost(bool, tag = "2")]
    pub is_repeated: bool,
    /// Of the ciphertext, so that a note cannot outlast a change to it.
    #[prost(bytes = "vec", tag = "3")]
    digest: Vec<u8>,
}

fn digest(ciphertext: &[u8]) -> Vec<u8> {
    blake2b_simd::Params::new().hash_length(32).hash(ciphertext).as_bytes().into()
}

pub(super) fn append(ciphertext: &mut Vec<u8>, ledger: v1::Ledger, is_repeated: bool) {
    let note = Note { ledger, is_repeated, digest: digest(ciphertext) };
    ciphertext.extend(seal_as(HEADER, &note));
}

/// The file without its note, and the note if it has one.
pub(super) fn split(file: &[u8]) -> Result<(&[u8], Option<Note>)> {
    let (ciphertext, rest) = frame::split(file)?;
    if !rest.starts_with(&HEADER[..MAGIC_BYTES]) {
        return Ok((file, None));
    }
    let changed = || damaged("it has changed since Hearth wrote it");
    let note: Note = unseal_as(HEADER, rest).map_err(|refusal| match refusal.reason {
        Reason::DataLoss => changed(),
        _ => refusal,
    })?;
    if note.digest != digest(ciphertext) {
        return Err(changed());
    }
    Ok((ciphertext, Some(note)))
}
