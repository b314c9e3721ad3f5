//! Encrypting 10,000 decimals under a 2048-bit Paillier key, with the default packing.

use std::time::Instant;

use hearth_client::{Error, PaillierParameters, SecretKey};
use serde_json::json;

const VALUES: usize = 10_000;

fn main() -> Result<(), Error> {
    let secret = SecretKey::generate(PaillierParameters::new(2048))?;
    let public = secret.public_key()?;
    let values: Vec<f64> = (0..VALUES).map(|_| rand::random_range(-1e4..1e4)).collect();
    for key in ["public", "secret"] {
        let start = Instant::now();
        let plaintext = hearth_client::Plaintext::new(&values).with_range(1e4);
        let encrypted =
            if key == "public" { public.encrypt(plaintext)? } else { secret.encrypt(plaintext)? };
        let rate = VALUES as f64 / start.elapsed().as_secs_f64();
        let found = secret.decrypt(&encrypted)?;
        let is_close = |(found, value): (&f64, &f64)| (found - value).abs() < 1e-9;
        assert!(found.len() == VALUES && found.iter().zip(&values).all(is_close));
        println!("{}", json!({ "key": key, "values_per_second": rate }));
    }
    Ok(())
}
