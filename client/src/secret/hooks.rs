//! What Hearth's own tests need of a key, and nobody else may use.

use bytes::Bytes;
use hearth_kernels::secrecy::declassify;
use hearth_schemes::additive::paillier::Level;
use num_bigint::BigUint;

use super::damgard_jurik::{Primes, PublicLevel, SecretLevel, boxed};
use super::{Secret, SecretKey, paillier};
use crate::{Ciphertext, EvaluationKey, PaillierParameters, Result};

#[doc(hidden)]
impl SecretKey {
    /// The residues of each ciphertext's phase, coefficient by coefficient. They reveal the key.
    pub fn reveal_phases<T>(&self, ciphertext: &Ciphertext<T>) -> Result<Vec<Vec<u64>>> {
        if let Secret::Lwe(key) = &self.secret {
            let phases = key.phases(&ciphertext.packed)?;
            return Ok(phases
                .iter()
                .map(|phase| phase.iter().map(|&residue| residue.into()).collect())
                .collect());
        }
        Ok(self.ring()?.phases(&ciphertext.packed)?.iter().map(|phase| phase.to_vec()).collect())
    }

    /// Makes the first digit of an evaluation key, with no server to send it to.
    pub fn make_key_digit(&self, key: EvaluationKey) -> Result<Bytes> {
        Ok(self.ring()?.key_digit(key.into(), 0)?)
    }

    /// A Paillier key with known primes.
    pub fn from_primes(parameters: PaillierParameters, primes: [&BigUint; 2]) -> Result<Self> {
        let key = paillier::SecretKey::new(parameters, Primes::new(primes.map(boxed)))?;
        Ok(Self::from_secret(rand::random(), Secret::Paillier(key.into()))?)
    }

    /// A Damgård–Jurik encryption at level `s` with the given randomness.
    pub fn encrypt_known(
        &self,
        s: u32,
        message: &BigUint,
        randomness: &BigUint,
    ) -> Result<BigUint> {
        let level = PublicLevel::new(&Level::new(self.paillier()?.primes.n.clone(), s)?);
        Ok(BigUint::from_bytes_be(&level.encrypt_known(&boxed(message), &boxed(randomness))))
    }

    /// The whole plaintext of a Damgård–Jurik ciphertext at level `s`.
    pub fn decrypt_whole(&self, s: u32, ciphertext: &BigUint) -> Result<BigUint> {
        let primes = &self.paillier()?.primes;
        let level = SecretLevel::new(primes, &Level::new(primes.n.clone(), s)?)?;
        let mut bytes = level.decrypt(&boxed(ciphertext)).to_be_bytes();
        declassify(&mut bytes);
        Ok(BigUint::from_bytes_be(&bytes))
    }
}

#[doc(hidden)]
impl<T> Ciphertext<T> {
    /// Each ciphertext in its wire form.
    pub fn pieces(&self) -> &[Bytes] {
        &self.packed.pieces
    }

    /// Flips one bit, counted over all of the pieces.
    pub fn flip_bit(&mut self, bit: usize) {
        let mut bytes = self.packed.pieces.concat();
        bytes[bit / 8] ^= 1 << (bit % 8);
        let mut bytes = Bytes::from(bytes);
        self.packed.pieces.iter_mut().for_each(|piece| *piece = bytes.split_to(piece.len()));
    }
}
