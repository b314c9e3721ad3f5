//! Keys, encryption and decryption.
//!
//! No branch, address or division here depends on a secret. Secrets are held in `Zeroizing`
//! buffers that are sized once, and no type prints them.

mod decode;
mod rlwe;
mod sample;
mod yashe;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use hearth_kernels::secrecy::declassify;
use hearth_proto::Fingerprint;
use hearth_schemes::ensure;
use hearth_schemes::rlwe::{Context, Encryption, Entry, Number, Scheme};
use rayon::prelude::*;
use zeroize::Zeroizing;

use self::sample::Sampler;
use crate::ciphertext::Packed;
use crate::element::Prepared;
use crate::{Ciphertext, Element, EvaluationKey, Parameters, Plaintext, Result};

type Words = Zeroizing<Vec<u64>>;
type Refusable<T> = hearth_schemes::Result<T>;

/// The key that decrypts. Clones share it, and it is wiped when the last is dropped.
#[derive(Clone)]
pub struct SecretKey {
    name: KeyName,
    secret: Arc<Secret>,
}

enum Secret {
    Rlwe(rlwe::SecretKey),
    Yashe(yashe::SecretKey),
}

/// A key that encrypts, and is safe to share.
#[derive(Clone)]
pub struct PublicKey {
    name: KeyName,
    public: Arc<Public>,
}

enum Public {
    Rlwe(rlwe::PublicKey),
    Yashe(yashe::PublicKey),
}

#[derive(Clone)]
struct KeyName {
    context: Arc<Context>,
    /// Random, so it says nothing about the key.
    fingerprint: Fingerprint,
}

impl KeyName {
    fn write(&self, kind: &str, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{kind}({}-{})", self.context.scheme(), self.context.degree())
    }

    /// Encrypts each chunk under each plaintext modulus, on all cores.
    fn encrypt<T>(
        &self,
        prepared: Prepared,
        encryption: Encryption,
        encrypt_chunk: impl Fn(&[Number], &Entry, usize) -> Refusable<Vec<u8>> + Sync,
    ) -> Refusable<Ciphertext<T>> {
        let (Self { context, fingerprint }, Prepared { numbers, range, moduli }) =
            (self.clone(), prepared);
        let entry =
            context.fresh_entry(numbers.len(), range, moduli.unwrap_or(context.all_moduli()));
        let entry = context.admit(entry, encryption, false)?;
        let chunks = entry.modulus_indices().flat_map(|modulus| {
            numbers.chunks(context.slot_count()).map(move |chunk| (chunk, modulus))
        });
        let chunks: Vec<_> = chunks.collect();
        let pieces = chunks
            .par_iter()
            .map(|&(chunk, modulus)| encrypt_chunk(chunk, &entry, modulus).map(Bytes::from));
        let pieces = pieces.collect::<Refusable<_>>()?;
        let seeded = encryption == Encryption::SecretKey;
        Ok(Ciphertext::new(Packed { context, fingerprint, entry, encryption, seeded, pieces }))
    }
}

impl SecretKey {
    /// Makes a key from the system's randomness. Parameters below 128-bit security are refused.
    pub fn generate(parameters: Parameters) -> Result<Self> {
        Ok(Self::new(Context::new(parameters, false)?)?)
    }

    /// The same for YASHE, or for parameters below 128-bit security. For research only.
    pub fn generate_insecure(parameters: Parameters) -> Result<Self> {
        Ok(Self::new(Context::new(parameters, true)?)?)
    }

    fn new(context: Context) -> Refusable<Self> {
        let mut sampler = Sampler::new()?;
        let secret = match context.scheme() {
            Scheme::Yashe => Secret::Yashe(yashe::SecretKey::generate(&context, &mut sampler)?),
            _ => Secret::Rlwe(rlwe::SecretKey::generate(&context, &mut sampler)?),
        };
        Ok(Self {
            name: KeyName { context: context.into(), fingerprint: rand::random() },
            secret: secret.into(),
        })
    }

    /// Its parameters.
    pub fn parameters(&self) -> &Parameters {
        self.context().parameters()
    }

    /// The name that the server knows it by.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.name.fingerprint
    }

    /// Makes a public key.
    pub fn public_key(&self) -> Result<PublicKey> {
        let public = match &*self.secret {
            Secret::Rlwe(key) => Public::Rlwe(key.public_key(self.context())?),
            Secret::Yashe(key) => Public::Yashe(key.public.clone()),
        };
        Ok(PublicKey { name: self.name.clone(), public: public.into() })
    }

    /// Encrypts a vector of any length. It has less noise than the public key gives, at half the
    /// size.
    pub fn encrypt<'a, T: Element>(
        &self,
        values: impl Into<Plaintext<'a, T>>,
    ) -> Result<Ciphertext<T>> {
        Ok(self.encrypt_prepared(values.into().prepare(self.parameters().scheme)?)?)
    }

    /// Decrypts. Never tell the server what came out, or whether it looked right: with CKKS or
    /// YASHE one such answer can reveal the key.
    pub fn decrypt<T: Element>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<T>> {
        let Packed { context, fingerprint, entry, .. } = &ciphertext.packed;
        ensure!(
            *fingerprint == self.fingerprint(),
            WrongKey,
            "the ciphertext belongs to another key"
        );
        let phases = self.phases(&ciphertext.packed)?;
        let numbers = match context.scheme() {
            Scheme::Yashe => yashe::decode(&phases[0]),
            Scheme::Ckks => decode::approximate(context, entry, phases)?,
            _ => decode::exact(context, entry, phases)?,
        };
        // Whether all of the values fit is revealed, and nothing about which do not.
        let numbers = &numbers[..entry.length];
        let mut all_fit = [numbers.iter().fold(true, |all_fit, &number| all_fit & T::fits(number))];
        declassify(&mut all_fit);
        ensure!(
            all_fit[0],
            RangeExceeded,
            "a value does not fit {}; use i128",
            std::any::type_name::<T>()
        );
        Ok(numbers.iter().map(|&number| T::from_number(number)).collect())
    }

    /// The residues of each ciphertext's phase, coefficient by coefficient. They reveal the key.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn reveal_phases<T>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<Vec<u64>>> {
        Ok(self.phases(&ciphertext.packed)?.iter().map(|phase| phase.to_vec()).collect())
    }

    /// Makes the first digit of an evaluation key, with no server to send it to.
    #[cfg(feature = "test-hooks")]
    #[doc(hidden)]
    pub fn make_key_digit(&self, key: EvaluationKey) -> Result<Bytes> {
        Ok(self.key_digit(key, 0)?)
    }

    fn phases(&self, packed: &Packed) -> Refusable<Vec<Words>> {
        let (context, limbs) = (self.context(), packed.entry.limbs);
        let format = context.ciphertext_format(limbs, packed.seeded)?;
        let phase = |piece: &Bytes| match &*self.secret {
            Secret::Rlwe(key) => key.phase(context, &format.unpack(piece)?),
            Secret::Yashe(key) => key.phase(context, &format.unpack(piece)?),
        };
        packed.pieces.par_iter().map(phase).collect()
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.name.context
    }

    pub(crate) fn encrypt_prepared<T>(&self, prepared: Prepared) -> Refusable<Ciphertext<T>> {
        let context = self.context();
        match &*self.secret {
            Secret::Rlwe(key) => {
                self.name.encrypt(prepared, Encryption::SecretKey, |values, entry, modulus| {
                    key.encrypt(
                        context,
                        &context.encode(values, entry.range.unwrap_or(0.0), entry, modulus)?,
                    )
                })
            }
            Secret::Yashe(key) => {
                self.name.encrypt(prepared, Encryption::PublicKey, |values, _, _| {
                    key.public.encrypt(context, values)
                })
            }
        }
    }

    /// The number of digits in an evaluation key, and whether they are seeded.
    pub(crate) fn key_layout(&self, key: EvaluationKey) -> Refusable<(usize, bool)> {
        self.context().galois_element(key)?;
        let seeded = matches!(*self.secret, Secret::Rlwe(_));
        Ok((self.context().key_format(seeded)?.1, seeded))
    }

    /// One digit of an evaluation key, in its wire form.
    pub(crate) fn key_digit(&self, key: EvaluationKey, digit: usize) -> Refusable<Bytes> {
        let bytes = match &*self.secret {
            Secret::Rlwe(secret) => secret.key_digit(self.context(), key, digit),
            Secret::Yashe(secret) => secret.key_digit(self.context(), digit),
        };
        bytes.map(Bytes::from)
    }
}

impl PublicKey {
    /// Encrypts a vector of any length.
    pub fn encrypt<'a, T: Element>(
        &self,
        values: impl Into<Plaintext<'a, T>>,
    ) -> Result<Ciphertext<T>> {
        let context = &self.name.context;
        let encrypt_chunk = |values: &[Number], entry: &Entry, modulus| match &*self.public {
            Public::Rlwe(key) => key.encrypt(
                context,
                &context.encode(values, entry.range.unwrap_or(0.0), entry, modulus)?,
            ),
            Public::Yashe(key) => key.encrypt(context, values),
        };
        Ok(self.name.encrypt(
            values.into().prepare(context.scheme())?,
            Encryption::PublicKey,
            encrypt_chunk,
        )?)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.write("SecretKey", formatter)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.write("PublicKey", formatter)
    }
}

#[test]
fn a_key_prints_only_its_scheme_and_degree() {
    let key = SecretKey::generate(Parameters::preset(Scheme::Bfv, 4096).unwrap()).unwrap();
    assert_eq!(format!("{key:#?}"), "SecretKey(bfv-4096)");
}
