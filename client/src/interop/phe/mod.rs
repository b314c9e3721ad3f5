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

use hearth_schemes::ensure;
use hearth_schemes::paillier::Level;
use num_bigint::BigUint;
use rayon::prelude::*;

use self::sum::Sum;
use crate::{Client, Element, Result};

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
    /// `phe` can decode that wrongly. The server sees the weights, and results are not randomised.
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
            "the range must be finite and not negative"
        );
        let (mut cases, mut shapes) = (Vec::new(), Vec::new());
        let sums: Vec<_> = lists.par_iter().map(|terms| Sum::new(level, terms, range)).collect();
        for (index, sum) in sums.into_iter().enumerate() {
            let Sum { added, subtracted, exponent } =
                sum.map_err(|refusal| refusal.at(format_args!("sum {index}")))?;
            shapes.push((exponent, subtracted.is_some()));
            cases.extend([added].into_iter().chain(subtracted));
        }
        let mut products = client.multi_exp(&cases).await?.into_iter();
        let finish = |(exponent, subtracts)| {
            let mut ciphertext = products.next()?;
            if subtracts {
                ciphertext = ciphertext * products.next()?.modinv(&level.modulus)? % &level.modulus;
            }
            Some(EncryptedNumber { ciphertext, exponent })
        };
        let sums = shapes.into_iter().map(finish).collect::<Option<_>>();
        sums.ok_or_else(|| crate::Error::protocol("a product that has no inverse"))
    }
}

impl std::fmt::Debug for PublicKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "phe::PublicKey({} bits)", self.0.n.bits())
    }
}
