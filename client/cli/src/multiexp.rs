//! `hearth multiexp`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use hearth_client::MultiExp;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::input::{parse_number, parse_numbers, read_json};
use crate::target::Target;

const SHAPE: &str = r#"{"cases":[{"modulus":"23","bases":["5"],"exponents":["0x1f"]}]}"#;

#[derive(clap::Args)]
pub struct Options {
    /// JSON like {"cases":[{"modulus":M,"bases":[..],"exponents":[..]}]}, or - for standard input
    file: PathBuf,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with cases")]
struct Document {
    cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(expecting = "a case")]
struct Case {
    modulus: Box<RawValue>,
    bases: Vec<Box<RawValue>>,
    exponents: Vec<Box<RawValue>>,
}

fn parse(case: &Case) -> anyhow::Result<MultiExp> {
    Ok(MultiExp {
        modulus: parse_number(&case.modulus).context("the modulus")?,
        bases: parse_numbers("base", &case.bases)?,
        exponents: parse_numbers("exponent", &case.exponents)?,
    })
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let document: Document = read_json(&options.file, SHAPE).await?;
    let cases = document
        .cases
        .iter()
        .enumerate()
        .map(|(index, case)| parse(case).with_context(|| format!("case {index}")));
    let cases = cases.collect::<anyhow::Result<Vec<_>>>()?;
    for result in target.connect().await?.multi_exp(&cases).await? {
        writeln!(output, "{result:#x}")?;
    }
    Ok(())
}
