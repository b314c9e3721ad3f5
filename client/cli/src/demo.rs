//! `hearth demo`: each kind of work once, checked against plain arithmetic.

use std::io::Write;

use anyhow::{Context, ensure};
use hearth_client::{Client, HashParameters, Parameters, Scheme, SecretKey, SessionOptions};
use hearth_schemes::hash::Group;

use crate::plain;
use crate::target::Target;

/// A made-up shop's stock.
const SAMPLE: &str = include_str!("sample.csv");

fn column(index: usize) -> anyhow::Result<Vec<i64>> {
    SAMPLE
        .lines()
        .skip(1)
        .map(|row| Ok(row.split(',').nth(index).context("a short row")?.parse()?))
        .collect()
}

/// Prints one line, if the server's result is the plain one.
fn report<T: PartialEq>(
    output: &mut impl Write,
    job: &str,
    found: T,
    expected: T,
    shown: String,
) -> anyhow::Result<()> {
    ensure!(found == expected, "{job}: the server's result differs from the plain computation");
    writeln!(output, "{job:<9} ok  {shown}")?;
    Ok(output.flush()?)
}

pub async fn run(target: &Target, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    let info = client.server_info().await?;
    writeln!(output, "device: {} ({})", info.device, info.device_name)?;
    encrypted_arithmetic(&client, output).await?;

    let parameters = HashParameters { bits: 2048, words: 16, ..HashParameters::default() };
    let hashes = client.hash(parameters, SAMPLE).await?;
    let group = Group::derive(&parameters, || true)?;
    let expected = SAMPLE
        .as_bytes()
        .chunks(parameters.block_bytes())
        .map(|block| plain::hash(&group, block))
        .collect();
    let shown =
        format!("the sample, modulo a 2048-bit prime: {:.18}...", format!("{:#x}", hashes[0]));
    report(output, "hash", hashes, expected, shown)?;

    let case = plain::random_case(2048, 8);
    let results = client.multi_exp(std::slice::from_ref(&case)).await?;
    let shown = format!("8 random powers of 2048 bits: {:.18}...", format!("{:#x}", results[0]));
    report(output, "multiexp", results, vec![plain::multi_exp(&case)], shown)
}

async fn encrypted_arithmetic(client: &Client, output: &mut impl Write) -> anyhow::Result<()> {
    let in_shop = column(1)?;
    let in_store_room = column(2)?;
    let prices = column(3)?;
    let key =
        SecretKey::generate(Parameters::preset(Scheme::Bgv, 8192)?.with_plain_moduli(1, 30)?)?;
    let session = client.create_session_with(&key, SessionOptions::default().temporary()).await?;

    let stock = &session.encrypt(&in_shop).await? + &session.encrypt(&in_store_room).await?;
    let stock = session.evaluate(stock).await?;
    let expected_stock: Vec<_> = in_shop.iter().zip(&in_store_room).map(|(a, b)| a + b).collect();
    let found = session.decrypt(&stock).await?;
    report(
        output,
        "add",
        &found,
        &expected_stock,
        format!("encrypted stock of each item: {found:?}"),
    )?;

    let worth = session.evaluate(&stock * &session.encrypt(&prices).await?).await?;
    let expected_worth: Vec<_> = expected_stock.iter().zip(&prices).map(|(a, b)| a * b).collect();
    let found = session.decrypt(&worth).await?;
    report(
        output,
        "multiply",
        &found,
        &expected_worth,
        format!("encrypted worth in cents: {found:?}"),
    )?;

    let found = session.decrypt(&session.evaluate(worth.sum()).await?).await?;
    let shown = format!("encrypted total in cents: {found:?}");
    report(output, "sum", found, vec![expected_worth.iter().sum()], shown)?;
    Ok(session.close().await?)
}
