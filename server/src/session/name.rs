//! The names of what a session holds.
//!
//! A result's handle has its top bit set, then the epoch of the replica's session that made it, and
//! is otherwise random. Any other handle follows from its request, so a retry finds the same object.

use std::fmt;

use hearth_proto::{Handle, parse_session_id};
use hearth_schemes::rlwe::EvaluationKey;
use hearth_schemes::{Result, ensure};
use sha2::{Digest, Sha256};

pub(super) const MAX_IDEMPOTENCY_KEY_BYTES: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Object(Handle),
    Key(EvaluationKey),
    Credential(u128),
}

pub(super) fn new_epoch() -> u32 {
    rand::random::<u32>() | 1 << 31
}

pub(super) fn result_handle(epoch: u32) -> Handle {
    u128::from(epoch) << 96 | rand::random::<u128>() >> 32
}

/// `None` unless the handle is a volatile result's.
pub(super) fn epoch_of(handle: Handle) -> Option<u32> {
    (handle >> 127 == 1).then_some((handle >> 96) as u32)
}

/// The handle of a request's output. With no idempotency key it is random.
pub(super) fn derived_handle(
    session: u128,
    maker: &[u8],
    key: &[u8],
    output: usize,
) -> Result<Handle> {
    ensure!(
        key.len() <= MAX_IDEMPOTENCY_KEY_BYTES,
        LimitExceeded,
        "an idempotency key has at most {MAX_IDEMPOTENCY_KEY_BYTES} bytes"
    );
    let fields = [
        &session.to_be_bytes()[..],
        &(output as u64).to_be_bytes(),
        &[maker.len() as u8],
        maker,
        key,
    ]
    .concat();
    let digest = Sha256::digest(fields);
    let derived = u128::from_be_bytes(std::array::from_fn(|index| digest[index]));
    Ok(if key.is_empty() { rand::random() } else { derived } >> 1)
}

/// Its file's name.
impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(handle) => write!(formatter, "object-{handle:032x}"),
            Self::Credential(id) => write!(formatter, "credential-{id:032x}"),
            Self::Key(EvaluationKey::Rotation(steps)) => write!(formatter, "key-{steps}"),
            Self::Key(EvaluationKey::RowSwap) => formatter.write_str("key-swap"),
            Self::Key(EvaluationKey::Public) => formatter.write_str("key-public"),
            Self::Key(_) => formatter.write_str("key-relinearization"),
        }
    }
}

impl Name {
    pub(super) fn parse(file: &str) -> Option<Self> {
        Some(match file.split_once('-')? {
            ("object", digits) => Self::Object(parse_session_id(digits)?),
            ("credential", digits) => Self::Credential(parse_session_id(digits)?),
            ("key", "swap") => Self::Key(EvaluationKey::RowSwap),
            ("key", "public") => Self::Key(EvaluationKey::Public),
            ("key", "relinearization") => Self::Key(EvaluationKey::Relinearization),
            ("key", steps) => Self::Key(EvaluationKey::Rotation(steps.parse().ok()?)),
            _ => return None,
        })
    }
}
