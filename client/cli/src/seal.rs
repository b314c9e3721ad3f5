//! `hearth seal`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, anyhow};
use hearth_client::{Reason, SessionOptions, seal};
use hearth_schemes::formula::Formula;

use crate::input::read;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// Such as 'x*y + rotate(x, 1)'
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// SEAL's saved EncryptionParameters, or a TenSEAL context without its secret key
    #[arg(long, value_name = "FILE")]
    params: PathBuf,
    /// Saved RelinKeys, for products of ciphertexts
    #[arg(long, value_name = "FILE")]
    relin_keys: Option<PathBuf>,
    /// Saved GaloisKeys, for rotations and sums
    #[arg(long, value_name = "FILE")]
    galois_keys: Option<PathBuf>,
    /// A saved Ciphertext or a TenSEAL vector, and its name in the expression
    #[arg(long = "in", value_name = "NAME=FILE", required = true, num_args = 1.., value_parser = named_file)]
    inputs: Vec<(String, PathBuf)>,
    /// Where to save the result
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The largest magnitude in any input, so that a result that might overflow is refused
    #[arg(long)]
    range: Option<f64>,
    /// The least invariant_noise_budget among BFV or BGV inputs that are not freshly encrypted
    #[arg(long, value_name = "BITS")]
    noise_budget: Option<u32>,
    /// Compute a result that might decrypt wrongly, and print a warning
    #[arg(long)]
    warn_only: bool,
}

fn named_file(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts = text.split_once('=').filter(|(name, path)| !name.is_empty() && !path.is_empty());
    parts.map(|(name, path)| (name.into(), path.into())).ok_or("write it like x=ciphertext.bin")
}

async fn load<T>(
    path: &Path,
    parse: impl FnOnce(&[u8]) -> hearth_client::Result<T>,
) -> anyhow::Result<T> {
    parse(&read(path).await?).with_context(|| format!("cannot use {}", path.display()))
}

pub async fn run(target: &Target, options: Options) -> anyhow::Result<()> {
    // Every file is read before the server hears of any, in case one holds a secret key.
    Formula::parse(&options.expression)?;
    let mut context = load(&options.params, seal::Context::read).await?;
    if let Some(path) = &options.relin_keys {
        load(path, |file| context.add_relin_keys(file)).await?;
    }
    if let Some(path) = &options.galois_keys {
        load(path, |file| context.add_galois_keys(file)).await?;
    }
    let mut inputs = Vec::new();
    for (name, path) in &options.inputs {
        let mut input = load(path, |file| context.read_ciphertext(file)).await?;
        if let Some(range) = options.range {
            input = input.with_range(range)?;
        }
        if let Some(bits) = options.noise_budget {
            input = input.with_noise_budget(bits)?;
        }
        inputs.push((name, input));
    }
    let inputs: Vec<_> = inputs.iter().map(|(name, input)| (name.as_str(), input)).collect();

    let terms = SessionOptions::default().warn_instead_of_refusing(options.warn_only);
    let session = seal::Session::create(&target.connect().await?, context, terms).await?;
    let (result, closed) =
        (session.evaluate(&options.expression, &inputs).await, session.close().await);
    let result = result.map_err(|error| match error.reason() {
        Some(Reason::NoiseExhausted) => anyhow!("{error}. --warn-only computes it regardless"),
        _ => error.into(),
    })?;
    let saved = tokio::fs::write(&options.out, result.to_bytes()?).await;
    saved.with_context(|| format!("cannot write {}", options.out.display()))?;
    if let Some(warning) = result.warning() {
        eprintln!("hearth: warning: {warning}");
    }
    Ok(closed?)
}
