//! Keys, encryption and decryption.
//!
//! No branch, address or division here depends on a secret. Secrets are held in `Zeroizing`
//! buffers that are sized once, and no type prints them.

mod damgard_jurik;
mod file;
#[cfg(feature = "test-hooks")]
mod hooks;
mod lwe;
mod paillier;
mod retrieval;
mod ring;
mod sample;

use std::fmt;
use std::sync::Arc;

use hearth_kernels::secrecy::declassify;
use hearth_proto::Fingerprint;
use hearth_schemes::rlwe::{Context, Number};
use hearth_schemes::{System, ensure, refusal};
use zeroize::Zeroizing;

pub use self::retrieval::{Answer, Query};
pub(crate) use self::retrieval::{LENGTH_BYTES, push_record};
use crate::element::{Prepared, check_type};
use crate::{Ciphertext, Element, KeyParameters, Plaintext, Result};

type Words = Zeroizing<Vec<u64>>;
type Numbers = Zeroizing<Vec<Number>>;
type Refusable<T> = hearth_schemes::Result<T>;

/// The key that decrypts. Clones share it, and it is wiped when the last is dropped.
#[derive(Clone)]
pub struct SecretKey {
    /// Random, so it says nothing about the key.
    fingerprint: Fingerprint,
    secret: Secret,
}

#[derive(Clone)]
enum Secret {
    Ring(Arc<ring::SecretKey>),
    Paillier(Arc<paillier::SecretKey>),
    Lwe(Arc<lwe::SecretKey>),
}

/// A key that encrypts, and is safe to share.
#[derive(Clone)]
pub struct PublicKey {
    fingerprint: Fingerprint,
    system: System,
    public: Arc<Public>,
}

enum Public {
    Ring(ring::PublicKey),
    Paillier(paillier::PublicKey),
    Lwe(lwe::PublicKey),
}

impl SecretKey {
    /// Makes a key from the system's randomness. Weak parameters are refused.
    pub fn generate(parameters: impl Into<KeyParameters>) -> Result<Self> {
        Ok(Self::new(parameters.into(), false)?)
    }

    /// The same for YASHE, or for weak parameters. For research only.
    pub fn generate_insecure(parameters: impl Into<KeyParameters>) -> Result<Self> {
        Ok(Self::new(parameters.into(), true)?)
    }

    fn new(parameters: KeyParameters, allow_insecure: bool) -> Refusable<Self> {
        let secret = match parameters {
            KeyParameters::Ring(parameters) => Secret::Ring(
                ring::SecretKey::generate(Context::new(parameters, allow_insecure)?)?.into(),
            ),
            KeyParameters::Paillier(parameters) => {
                parameters.check(allow_insecure)?;
                Secret::Paillier(paillier::SecretKey::generate(parameters)?.into())
            }
            KeyParameters::Lwe(parameters) => {
                let context = hearth_schemes::lwe::Context::new(parameters, allow_insecure)?;
                Secret::Lwe(lwe::SecretKey::generate(context)?.into())
            }
            _ => return Err(refusal!(Unsupported, "this client has no such scheme")),
        };
        Ok(Self { fingerprint: rand::random(), secret })
    }

    /// Its parameters.
    pub fn parameters(&self) -> KeyParameters {
        self.system().parameters()
    }

    /// The name that the server knows it by.
    pub fn fingerprint(&self) -> [u8; 32] {
        self.fingerprint
    }

    /// Makes a public key.
    pub fn public_key(&self) -> Result<PublicKey> {
        let public = match &self.secret {
            Secret::Ring(key) => Public::Ring(key.public_key()?),
            Secret::Lwe(key) => Public::Lwe(key.public_key()?),
            Secret::Paillier(key) => {
                Public::Paillier(paillier::PublicKey::new(key.context.clone()))
            }
        };
        Ok(PublicKey {
            fingerprint: self.fingerprint,
            system: self.system(),
            public: public.into(),
        })
    }

    /// Encrypts a vector of any length, on all cores. Under the lattice schemes it is smaller and has
    /// less noise than the public key gives. Under Paillier and LWE it is also far faster.
    pub fn encrypt<'a, T: Element>(
        &self,
        values: impl Into<Plaintext<'a, T>>,
    ) -> Result<Ciphertext<T>> {
        check_type::<T>(&self.system())?;
        Ok(self.encrypt_prepared(values.into().prepare()?)?)
    }

    /// Decrypts. Never tell the server what came out, or whether it looked right: with CKKS or
    /// YASHE one such answer can reveal the key.
    pub fn decrypt<T: Element>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<T>> {
        self.check_fingerprint(&ciphertext.fingerprint)?;
        let numbers = match &self.secret {
            Secret::Ring(key) => key.decrypt(&ciphertext.packed)?,
            Secret::Lwe(key) => key.decrypt(&ciphertext.packed)?,
            Secret::Paillier(key) => key.decrypt(&ciphertext.packed, T::IS_EXACT)?,
        };
        // Whether all of the values fit is revealed, and nothing about which do not.
        let numbers = &numbers[..ciphertext.packed.ledger.length as usize];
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

    fn check_fingerprint(&self, fingerprint: &Fingerprint) -> Refusable<()> {
        ensure!(
            *fingerprint == self.fingerprint,
            WrongKey,
            "the ciphertext belongs to another key"
        );
        Ok(())
    }

    pub(crate) fn system(&self) -> System {
        match &self.secret {
            Secret::Ring(key) => System::Ring(key.context.clone()),
            Secret::Lwe(key) => System::Lwe(key.context.clone()),
            Secret::Paillier(key) => System::Paillier(key.context.clone()),
        }
    }

    pub(crate) fn ring(&self) -> Refusable<&Arc<ring::SecretKey>> {
        let Secret::Ring(key) = &self.secret else {
            return Err(refusal!(Unsupported, "{} has no evaluation keys", self.system()));
        };
        Ok(key)
    }

    pub(crate) fn encrypt_prepared<T>(&self, prepared: Prepared) -> Refusable<Ciphertext<T>> {
        let packed = match &self.secret {
            Secret::Ring(key) => key.encrypt(prepared),
            Secret::Lwe(key) => key.encrypt(prepared),
            Secret::Paillier(key) => key.encrypt(prepared),
        };
        Ok(Ciphertext::new(self.fingerprint, packed?))
    }
}

impl PublicKey {
    /// Encrypts a vector of any length, on all cores.
    pub fn encrypt<'a, T: Element>(
        &self,
        values: impl Into<Plaintext<'a, T>>,
    ) -> Result<Ciphertext<T>> {
        check_type::<T>(&self.system)?;
        Ok(self.encrypt_prepared(values.into().prepare()?)?)
    }

    pub(crate) fn encrypt_prepared<T>(&self, prepared: Prepared) -> Refusable<Ciphertext<T>> {
        let packed = match &*self.public {
            Public::Ring(key) => key.encrypt(prepared),
            Public::Lwe(key) => key.encrypt(prepared),
            Public::Paillier(key) => key.encrypt(prepared),
        };
        Ok(Ciphertext::new(self.fingerprint, packed?))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SecretKey({})", self.system())
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "PublicKey({})", self.system)
    }
}

#[test]
fn a_key_prints_only_its_scheme_and_size() {
    let key = SecretKey::generate(crate::Parameters::preset(crate::Scheme::Bfv, 4096).unwrap());
    assert_eq!(format!("{:#?}", key.unwrap()), "SecretKey(bfv-4096)");
    let key = SecretKey::generate_insecure(crate::PaillierParameters::new(256));
    assert_eq!(format!("{:#?}", key.unwrap()), "SecretKey(paillier-256)");
}
