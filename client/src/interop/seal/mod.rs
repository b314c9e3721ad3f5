//! Computes on the files of Microsoft SEAL 4 and of TenSEAL, and answers in the same form.
//!
//! ```no_run
//! use hearth_client::{Client, SessionOptions, seal};
//! use std::fs::{read, write};
//!
//! # async fn example(client: Client) -> Result<(), Box<dyn std::error::Error>> {
//! let mut context = seal::Context::read(&read("params.bin")?)?;
//! context.add_relin_keys(&read("relin.bin")?)?;
//! let x = context.read_ciphertext(&read("x.bin")?)?.with_range(100.0)?.fresh();
//!
//! let session = seal::Session::create(&client, context, SessionOptions::default()).await?;
//! let result = session.evaluate("x^2 + 3*x", &[("x", &x)]).await?;
//! write("result.bin", result.to_bytes()?)?;
//! session.close().await?;
//! # Ok(()) }
//! ```
//!
//! Reading is local, and refuses a file that holds a secret key.

mod advice;
mod ciphertext;
mod declare;
mod frame;
mod job;
mod keys;
mod kind;
mod note;
mod parameters;
mod polynomials;
mod seed;
mod session;
mod slots;
mod tenseal;
mod translate;
mod value;

use std::fmt;
use std::sync::Arc;

use hearth_schemes::{refusal, rlwe};

pub use self::ciphertext::Ciphertext;
pub use self::declare::{Declarations, Vocabulary};
use self::keys::Keys;
use self::kind::Kind;
pub use self::session::Session;
use self::tenseal::File;
use crate::{Parameters, Result};

/// SEAL's encryption parameters, with the evaluation keys that have been read.
#[derive(Clone)]
pub struct Context {
    ring: Arc<rlwe::Context>,
    keys: Keys,
}

impl Context {
    /// Reads saved `EncryptionParameters`, or a public TenSEAL context with its keys.
    pub fn read(file: &[u8]) -> Result<Self> {
        let new = |file| {
            parameters::read(file).map(|ring| Self { ring: ring.into(), keys: Keys::default() })
        };
        let wrapped = match File::recognise(file)? {
            File::Seal => return Ok(new(file)?),
            File::Context(wrapped) => wrapped,
            File::Vector(_) => return Err(Kind::Ciphertext.in_place_of(Kind::Parameters).into()),
        };
        let mut context = new(&wrapped.parameters)?;
        let public = wrapped.public.unwrap_or_default();
        if !public.relin_keys.is_empty() {
            context.add_relin_keys(&public.relin_keys)?;
        }
        if !public.galois_keys.is_empty() {
            context.add_galois_keys(&public.galois_keys)?;
        }
        Ok(context)
    }

    /// Reads saved `RelinKeys`, which products of ciphertexts need.
    pub fn add_relin_keys(&mut self, file: &[u8]) -> Result<()> {
        self.add_keys(file, Kind::RelinKeys)
    }

    /// Reads saved `GaloisKeys`, which rotations and sums need.
    pub fn add_galois_keys(&mut self, file: &[u8]) -> Result<()> {
        self.add_keys(file, Kind::GaloisKeys)
    }

    fn add_keys(&mut self, file: &[u8], kind: Kind) -> Result<()> {
        match File::recognise(file)? {
            File::Seal => Ok(self.keys.read(&self.ring, file, kind)?),
            File::Vector(_) => Err(Kind::Ciphertext.in_place_of(kind).into()),
            File::Context(_) => Err(refusal!(
                InvalidInput,
                "it is a TenSEAL context; give it as the parameters, and its keys come with it"
            )
            .into()),
        }
    }

    /// Reads a saved `Ciphertext`, or a TenSEAL vector. Unless Hearth wrote it, its range and its
    /// noise must then be declared.
    pub fn read_ciphertext(&self, file: &[u8]) -> Result<Ciphertext> {
        Ok(match File::recognise(file)? {
            File::Seal => Ciphertext::read(&self.ring, file)?,
            File::Vector(vector) => Ciphertext::read_vector(&self.ring, vector)?,
            File::Context(_) => return Err(Kind::Parameters.in_place_of(Kind::Ciphertext).into()),
        })
    }

    /// The parameters in Hearth's terms.
    pub fn parameters(&self) -> &Parameters {
        self.ring.parameters()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "seal::Context({}-{})", self.ring.scheme(), self.ring.degree())
    }
}

#[cfg(test)]
mod samples;
#[cfg(test)]
mod tests;
