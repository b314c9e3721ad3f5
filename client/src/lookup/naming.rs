//! From a key to its entry's row and name, and in an oblivious table to the key that seals its value.

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use bytes::Bytes;
use hearth_proto::lookup::OPRF_BYTES;
use hearth_schemes::lookup::Seed;
use hearth_schemes::lookup::keyed::locate_payload;
use hearth_schemes::lookup::row::MAX_NAME_BYTES;
use hearth_schemes::{Refusal, refusal};
use rand_core_06::OsRng;
use rayon::prelude::*;
use sha2::{Digest, Sha256};
use voprf::{EvaluationElement, OprfClient, OprfServer, Ristretto255};

use crate::{Error, Result};

/// What sealing adds to a value: a nonce before it, and a tag after it.
pub(super) const SEAL_BYTES: usize = NONCE_LEN + 16;

/// Where a key's entry is, and how it is read.
#[derive(Clone, Copy)]
pub(super) struct Locator {
    /// Positions are spread evenly, and a row has a range of them.
    pub position: u64,
    name: [u8; MAX_NAME_BYTES],
    name_bytes: u8,
    sealing_key: Option<[u8; 32]>,
}

fn failed(cause: impl std::fmt::Debug) -> Refusal {
    refusal!(Internal, "a key could not be derived or used: {cause:?}")
}

/// The PRF takes only short inputs, so it is given a digest.
fn digest(seed: &Seed, key: &str) -> [u8; 32] {
    Sha256::new_with_prefix(seed).chain_update(key).finalize().into()
}

fn part<const LENGTH: usize>(bytes: &[u8], start: usize) -> [u8; LENGTH] {
    std::array::from_fn(|index| bytes[start + index])
}

impl Locator {
    fn plain(position: u64, name: &[u8]) -> Self {
        let mut locator =
            Self { position, name: [0; _], name_bytes: name.len() as u8, sealing_key: None };
        locator.name[..name.len()].copy_from_slice(name);
        locator
    }

    /// A key's, in a public table. A short key is its own name, and only a digest has the longest length.
    pub fn public(seed: &Seed, key: &str) -> Self {
        let digest = digest(seed, key);
        let name =
            if key.len() < MAX_NAME_BYTES { key.as_bytes() } else { &digest[MAX_NAME_BYTES..] };
        Self::plain(u64::from_le_bytes(part(&digest, 0)), name)
    }

    /// That of the payload of the vector at `index`.
    pub fn payload(index: usize) -> Self {
        let (position, name) = locate_payload(index);
        Self::plain(position, &name)
    }

    /// A key's in an oblivious table, from the PRF's `output`.
    fn oblivious(output: &[u8]) -> Self {
        let plain = Self::plain(u64::from_le_bytes(part(output, 0)), &output[16..32]);
        Self { sealing_key: Some(part(output, 32)), ..plain }
    }

    pub fn name(&self) -> &[u8] {
        &self.name[..self.name_bytes.into()]
    }

    fn cipher(&self) -> Result<Option<LessSafeKey>> {
        let key = self.sealing_key.map(|key| UnboundKey::new(&CHACHA20_POLY1305, &key));
        Ok(key.transpose().map_err(failed)?.map(LessSafeKey::new))
    }

    /// A `value` as its entry has it. Each sealing has a fresh nonce.
    pub fn seal(&self, mut value: Vec<u8>) -> Result<Vec<u8>> {
        let Some(cipher) = self.cipher()? else { return Ok(value) };
        let nonce: [u8; NONCE_LEN] = rand::random();
        let sealed = cipher.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::empty(),
            &mut value,
        );
        sealed.map_err(failed)?;
        Ok([&nonce, &value[..]].concat())
    }

    /// The value that an entry has as `sealed`, unless that is damaged.
    pub fn open(&self, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let Some(cipher) = self.cipher().ok()? else { return Some(sealed) };
        let (nonce, rest) = sealed.split_first_chunk_mut()?;
        Some(
            cipher
                .open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), rest)
                .ok()?
                .into(),
        )
    }
}

/// The PRF of an oblivious table, as its publisher has it.
pub(super) struct OwnPrf(OprfServer<Ristretto255>);

impl OwnPrf {
    pub fn new(oprf_seed: &[u8]) -> Result<Self> {
        Ok(Self(OprfServer::new_from_seed(oprf_seed, &[]).map_err(failed)?))
    }

    pub fn locate(&self, seed: &Seed, key: &str) -> Result<Locator> {
        Ok(Locator::oblivious(&self.0.evaluate(&digest(seed, key)).map_err(failed)?))
    }
}

/// Keys whose PRF the server is to evaluate, without seeing them.
pub(super) struct Blinded {
    pub elements: Bytes,
    states: Vec<([u8; 32], OprfClient<Ristretto255>)>,
}

impl Blinded {
    pub fn new(seed: &Seed, keys: &[String]) -> Result<Self> {
        let blind = |key: &String| {
            let input = digest(seed, key);
            let blinded = OprfClient::<Ristretto255>::blind(&input, &mut OsRng).map_err(failed)?;
            Ok((blinded.message.serialize().to_vec(), (input, blinded.state)))
        };
        let (elements, states): (Vec<_>, _) = keys.par_iter().map(blind).collect::<Result<_>>()?;
        Ok(Self { elements: elements.concat().into(), states })
    }

    /// The keys' locators, from the elements as the server has `evaluated` them.
    pub fn finish(&self, evaluated: &[u8]) -> Result<Vec<Locator>> {
        let malformed = || Error::protocol("the PRF's elements are not as they were asked for");
        if evaluated.len() != self.elements.len() {
            return Err(malformed());
        }
        let elements = self.states.par_iter().zip(evaluated.par_chunks(OPRF_BYTES));
        let locators = elements.map(|((input, state), element)| {
            let element = EvaluationElement::deserialize(element).map_err(|_| malformed())?;
            Ok(Locator::oblivious(&state.finalize(input, &element).map_err(failed)?))
        });
        locators.collect()
    }
}
