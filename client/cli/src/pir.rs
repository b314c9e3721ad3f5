//! `hearth pir`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use clap::value_parser;
use hearth_client::{PaillierParameters, SessionOptions};
use tokio::task::block_in_place;

use crate::reading::Source;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// Text with one record to a line, a workbook or Parquet, or - for standard input
    file: PathBuf,
    /// The line to fetch, counting from 0
    #[arg(long)]
    index: usize,
    /// Children of each node in the selector tree
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u8).range(2..=16))]
    arity: u8,
    /// The size of the Paillier key
    #[arg(long, default_value_t = PaillierParameters::default().bits)]
    key_bits: u32,
    #[command(flatten)]
    source: Source,
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { file, index, arity, key_bits, source } = options;
    let lines = source.lines(&file).await?;
    let records = lines.to_vec();
    ensure!(
        index < records.len(),
        "the index {index} is out of range: {} has {} lines, counted from 0",
        file.display(),
        records.len()
    );
    let key = target.generate_key(PaillierParameters::new(key_bits)).await?;
    let client = target.connect().await?;
    let session = client.create_keyless_session_with(SessionOptions::default().temporary()).await?;
    let answer = async {
        let table = session.register_table(&records).await?;
        session.retrieve(&block_in_place(|| key.query(&table, index, arity.into()))?).await
    };
    // The session is closed before decryption, whose time or failure would tell on the index.
    let answer = answer.await;
    let closed = session.close().await;
    output.write_all(&key.read_answer(&answer?)?)?;
    writeln!(output)?;
    Ok(closed?)
}
