//! The names of what a session holds.
//!
//! A result's handle has its top bit set, then the epoch of the replica's session that made it, and
//! is otherwise random. Any other handle follows from its request, so a retry finds the same object.

use std::fmt;

use hearth_proto::{Handle, parse_session_id};
use hearth_schemes::rlwe::{EvaluationKey, KeyName};
use hearth_schemes::{Result, ensure};
use sha2::{Digest, Sha256};

pub(super) const MAX_IDEMPOTENCY_KEY_BYTES: usize = 128;

/// In the name of a trimmed key's file, its number of primes follows this.
const TRIMMED: &str = "-primes-";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Name {
    Object(Handle),
    Key(KeyName),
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
    creator: &[u8],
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
        &[creator.len() as u8],
        creator,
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
            Self::Key(KeyName { key, primes }) => {
                match key {
                    EvaluationKey::Rotation(steps) => write!(formatter, "key-{steps}"),
                    EvaluationKey::Galois(element) => write!(formatter, "key-galois-{element}"),
                    EvaluationKey::RowSwap => formatter.write_str("key-swap"),
                    EvaluationKey::ToSparse => formatter.write_str("key-sparse"),
                    EvaluationKey::FromSparse(element) => write!(formatter, "key-sparse-{element}"),
                    EvaluationKey::Public => formatter.write_str("key-public"),
                    _ => formatter.write_str("key-relinearization"),
                }?;
                primes.map_or(Ok(()), |primes| write!(formatter, "{TRIMMED}{primes}"))
            }
        }
    }
}

fn parse_key(text: &str) -> Option<KeyName> {
    let (key, primes) = match text.split_once(TRIMMED) {
        Some((key, primes)) => (key, Some(primes.parse().ok()?)),
        None => (text, None),
    };
    let key = match key.split_once('-').unwrap_or((key, "")) {
        ("swap", "") => EvaluationKey::RowSwap,
        ("public", "") => EvaluationKey::Public,
        ("relinearization", "") => EvaluationKey::Relinearization,
        ("sparse", "") => EvaluationKey::ToSparse,
        ("sparse", element) => EvaluationKey::FromSparse(element.parse().ok()?),
        ("galois", element) => EvaluationKey::Galois(element.parse().ok()?),
        _ => EvaluationKey::Rotation(key.parse().ok()?),
    };
    Some(KeyName { key, primes })
}

impl Name {
    pub(super) fn parse(file: &str) -> Option<Self> {
        match file.split_once('-')? {
            ("object", digits) => parse_session_id(digits).map(Self::Object),
            ("credential", digits) => parse_session_id(digits).map(Self::Credential),
            ("key", key) => parse_key(key).map(Self::Key),
            _ => None,
        }
    }
}

#[test]
fn a_keys_name_survives_its_file() {
    use EvaluationKey::*;
    for key in [Relinearization, Rotation(7), RowSwap, Public, Galois(5), ToSparse, FromSparse(1)] {
        for name in [None, Some(3)].map(|primes| Name::Key(KeyName { key, primes })) {
            assert!(Name::parse(&name.to_string()) == Some(name), "{name}");
        }
    }
}
