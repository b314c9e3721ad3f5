//! Sums and scalar products of python-paillier's (`phe`) encrypted numbers.
//!
//! ```no_run
//! use hearth_client::{Client, phe};
//! use std::fs::{read, write};
//!
//! # async fn example(client: Client) -> Result<(), Box<dyn std::error::Error>> {
//! let key = phe::PublicKey::from_json(&read("public.json")?)?;
//! let x = phe::EncryptedNumber::from_json(&read("x.json")?)?;
//! let y = phe::EncryptedNumber::from_json(&read("y.json")?)?;
//!
//! let sums = key.weighted_sums(&client, &[vec![(&x, 0.25), (&y, -3.0)]], 1e6).await?;
//! write("result.json", sums[0].to_json())?;
//! # Ok(()) }
//! ```

mod json;
mod sum;

use hearth_schemes::additive::paillier::Level;
use hearth_schemes::{ensure, refusal};
use num_bigint::BigUint;
use rand::TryRng;
use rand::rngs::SysRng;
use rayon::prelude::*;

use self::sum::{Exponents, Sum};
use crate::{Client, Element, Error, MultiExp, Result};

/// A `PaillierPublicKey`.
#[derive(Clone)]
pub struct PublicKey(Level);

/// An `EncryptedNumber`: a mantissa, times 16 to a power that is not hidden.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EncryptedNumber {
    /// The encrypted mantissa.
    pub ciphertext: BigUint,
    /// The power of 16.
    pub exponent: i32,
}

impl PublicKey {
    /// The key whose modulus is `n`.
    pub fn new(n: BigUint) -> Result<Self> {
        Ok(Self(Level::new(n, 1)?))
    }

    /// For each list, the sum of its numbers times their weights. Nothing is rounded.
    ///
    /// No number's magnitude may exceed `range`. A sum that might then overflow is refused, since
    /// `phe` can decode that wrongly. The server sees the weights. Each result is re-randomised, so
    /// that whoever holds the numbers cannot test a guess at the weights against it.
    pub async fn weighted_sums<T: Element>(
        &self,
        client: &Client,
        lists: &[Vec<(&EncryptedNumber, T)>],
        range: f64,
    ) -> Result<Vec<EncryptedNumber>> {
        let level = &self.0;
        Level::check_size(level.n.bits(), 1, client.allow_insecure)?;
        ensure!(
            range.is_finite() && range >= 0.0,
            InvalidInput,
            "the bound on the numbers must be finite and not negative"
        );
        let planned: Vec<_> = lists.par_iter().map(|terms| Sum::new(level, terms, range)).collect();
        let mut cases = Vec::new();
        let mut exponents = Vec::new();
        for (index, sum) in planned.into_iter().enumerate() {
            let sum = sum.map_err(|refusal| refusal.at(format_args!("sum {index}")))?;
            cases.extend([sum.added, sum.subtracted]);
            exponents.push(sum.exponents);
        }
        let products = client.multi_exp(&cases).await?;

        let pairs = products.as_chunks().0.iter().zip(&exponents);
        let finishing = pairs.map(|(pair, exponents)| self.finishing(pair, exponents));
        let results = client.multi_exp(&finishing.collect::<Result<Vec<_>>>()?).await?;
        let number = |(ciphertext, exponents): (_, Exponents)| EncryptedNumber {
            ciphertext,
            exponent: exponents.published,
        };
        Ok(results.into_iter().zip(exponents).map(number).collect())
    }

    /// The product that subtracts, lowers the exponent to the published one, and multiplies by a
    /// fresh r^n. The server may know r, since it has seen the weights.
    fn finishing(
        &self,
        [added, subtracted]: &[BigUint; 2],
        exponents: &Exponents,
    ) -> Result<MultiExp> {
        let Level { n, modulus, .. } = &self.0;
        let inverse = subtracted
            .modinv(modulus)
            .ok_or_else(|| Error::protocol("a product that has no inverse"))?;
        let lowering = BigUint::from(1u8) << (4 * (exponents.computed - exponents.published));
        // The 128 extra bits make the remainder uniform.
        let mut random = vec![0; n.bits().div_ceil(8) as usize + 16];
        SysRng
            .try_fill_bytes(&mut random)
            .map_err(|error| refusal!(Unavailable, "the system gives no randomness: {error}"))?;
        Ok(MultiExp {
            modulus: modulus.clone(),
            bases: vec![added * inverse % modulus, BigUint::from_bytes_be(&random) % n],
            exponents: vec![lowering, n.clone()],
        })
    }
}

impl std::fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "phe::PublicKey({} bits)", self.0.n.bits())
    }
}
