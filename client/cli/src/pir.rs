//! `hearth pir`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use clap::value_parser;
use encoding_rs::{Encoding, UTF_8};
use hearth_client::PaillierParameters;
use tokio::task::block_in_place;

use crate::input::read;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// The table, one record to a line, or - for standard input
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
}

/// Drops a byte-order mark, and turns UTF-16 into UTF-8. Other bytes stay as they are.
fn without_mark(mut bytes: Vec<u8>) -> Vec<u8> {
    match Encoding::for_bom(&bytes) {
        Some((encoding, length)) if encoding == UTF_8 => bytes.split_off(length),
        Some((encoding, _)) => encoding.decode(&bytes).0.into_owned().into_bytes(),
        None => bytes,
    }
}

/// Lines end in LF or CRLF, or in CR alone if the text has no LF. The last may have no ending.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    let ending = if text.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = text.split_inclusive(|&byte| byte == ending);
    lines
        .map(|line| line.strip_suffix(b"\r\n").or(line.strip_suffix(&[ending])).unwrap_or(line))
        .collect()
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { file, index, arity, key_bits } = options;
    let text = without_mark(read(&file).await?);
    let records = lines(&text);
    ensure!(
        index < records.len(),
        "the index {index} is out of range: {} has {} lines, counted from 0",
        file.display(),
        records.len()
    );
    let key = target.generate_key(PaillierParameters::new(key_bits)).await?;
    let session = target.connect().await?.create_keyless_session().await?;
    let answer = async {
        let table = session.register_table(&records).await?;
        session.retrieve(&block_in_place(|| key.query(&table, index, arity.into()))?).await
    };
    // The session is closed before decryption, whose time or failure would tell on the index.
    let (answer, closed) = (answer.await, session.close().await);
    output.write_all(&key.read_answer(&answer?)?)?;
    writeln!(output)?;
    Ok(closed?)
}

#[test]
fn lines_keep_their_bytes_and_lose_their_endings() {
    assert_eq!(lines(b"a\r\n\nb\r\xff\nlast"), [&b"a"[..], b"", b"b\r\xff", b"last"]);
    assert_eq!(lines(b"a\rb\r"), [b"a", b"b"]);
    assert!(lines(b"").is_empty());
    assert_eq!(without_mark(b"\xff\xfe\xe9\0\n\0".to_vec()), "é\n".as_bytes());
}
