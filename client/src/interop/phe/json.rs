//! The files of `pheutil`.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use encoding_rs::UTF_8;
use hearth_schemes::units::size;
use hearth_schemes::{ensure, refusal};
use num_bigint::BigUint;
use serde_json::{Value, json};

use super::{EncryptedNumber, PublicKey};
use crate::Result;

/// More than the largest key or ciphertext takes. Parsing decimals takes quadratic time.
const MAX_BYTES: usize = 16 << 10;

fn parse(file: &[u8]) -> hearth_schemes::Result<Value> {
    ensure!(file.len() <= MAX_BYTES, LimitExceeded, "it is larger than {}", size(MAX_BYTES));
    let value: Value = serde_json::from_str(&UTF_8.decode(file).0)
        .map_err(|error| refusal!(InvalidInput, "it is not JSON: {error}"))?;
    ensure!(
        value["p"].is_null() && value["q"].is_null(),
        InvalidInput,
        "it holds a secret key, which must stay with you and was not sent; `pheutil extract` gives \
         the public one"
    );
    Ok(value)
}

impl PublicKey {
    /// Reads what `pheutil extract` writes. A private key is refused.
    pub fn from_json(file: &[u8]) -> Result<Self> {
        let key = parse(file)?;
        let n = key["n"].as_str().filter(|_| key["kty"] == "DAJ" && key["alg"] == "PAI-GN1");
        let n = n.and_then(|text| URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok());
        let n = n.ok_or_else(|| {
            refusal!(
                InvalidInput,
                r#"a public key is like {{"kty":"DAJ","alg":"PAI-GN1","n":BASE64URL}}"#
            )
        })?;
        Self::new(BigUint::from_bytes_be(&n))
    }
}

impl EncryptedNumber {
    /// Reads what `pheutil encrypt` writes.
    pub fn from_json(file: &[u8]) -> Result<Self> {
        let number = parse(file)?;
        let ciphertext = number["v"].as_str().and_then(|digits| digits.parse().ok());
        let exponent = number["e"].as_i64().and_then(|exponent| exponent.try_into().ok());
        let (ciphertext, exponent) = ciphertext.zip(exponent).ok_or_else(|| {
            refusal!(InvalidInput, r#"an encrypted number is like {{"v":"DIGITS","e":-32}}"#)
        })?;
        Ok(Self { ciphertext, exponent })
    }

    /// What `pheutil decrypt` reads.
    pub fn to_json(&self) -> String {
        json!({ "v": self.ciphertext.to_string(), "e": self.exponent }).to_string()
    }
}
