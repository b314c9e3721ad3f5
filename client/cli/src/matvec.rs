//! `hearth matvec`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use hearth_client::SessionOptions;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::input::{parse_numbers, read_json};
use crate::target::Target;

const SHAPE: &str = r#"{"moduli":["7","11"],"matrix":[["1","0x2"]],"vector":["3","4"]}"#;

#[derive(clap::Args)]
pub struct Options {
    /// JSON like {"moduli":[..],"matrix":[[..]],"vector":[..]}, or - for standard input
    file: PathBuf,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with moduli, a matrix and a vector")]
struct Document {
    moduli: Vec<Box<RawValue>>,
    matrix: Vec<Vec<Box<RawValue>>>,
    vector: Vec<Box<RawValue>>,
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let document: Document = read_json(&options.file, SHAPE).await?;
    let mut moduli = Vec::new();
    for (index, modulus) in parse_numbers("modulus", &document.moduli)?.into_iter().enumerate() {
        ensure!(
            modulus.bits() <= 32,
            "modulus {index} has {} bits; the limit is 32",
            modulus.bits()
        );
        moduli.push(modulus.iter_u32_digits().next().unwrap_or(0));
    }
    let row = |(index, row): (usize, &Vec<_>)| {
        parse_numbers("column", row).with_context(|| format!("row {index}"))
    };
    let rows = document.matrix.iter().enumerate().map(row).collect::<anyhow::Result<Vec<_>>>()?;
    let vector = parse_numbers("vector entry", &document.vector)?;

    let client = target.connect().await?;
    let session = client.create_keyless_session_with(SessionOptions::default().temporary()).await?;
    let products =
        async { session.mat_vec(&session.register_matrix(&moduli, &rows).await?, &[vector]).await };
    let products = products.await;
    let closed = session.close().await;
    for entry in products?.iter().flatten() {
        writeln!(output, "{entry:#x}")?;
    }
    Ok(closed?)
}
