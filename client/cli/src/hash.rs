//! `hearth hash`. The input is read and the manifest written as a stream, in constant memory.

use std::io::Write;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use hearth_client::HashParameters;
use hearth_schemes::hash::{Audit, Group};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;
use tokio::task::block_in_place;

use crate::input::{open, parse_seed, unreadable};
use crate::target::Target;

const READ_BYTES: usize = 4 << 20;

#[derive(clap::Args)]
pub struct Options {
    /// The file, or - for standard input
    file: PathBuf,
    /// The size of the prime, and so of each hash
    #[arg(long, default_value_t = HashParameters::default().bits)]
    bits: u32,
    /// The 32-byte words in a block
    #[arg(long, default_value_t = HashParameters::default().words)]
    words: u32,
    /// 64 hexadecimal digits that the group is derived from [default: zeros]
    #[arg(long, value_name = "HEX", value_parser = parse_seed)]
    seed: Option<[u8; 32]>,
    /// Verify all of the server's hashes here, with one random combination
    #[arg(long)]
    check: bool,
}

/// Sends the input in chunks of `size`, and returns its length.
async fn feed(
    mut input: Pin<Box<dyn AsyncRead + Send>>,
    size: usize,
    chunks: mpsc::Sender<Bytes>,
    audit: Option<Arc<Audit>>,
) -> std::io::Result<u64> {
    let mut length = 0;
    loop {
        let mut chunk = Vec::with_capacity(size);
        length += (&mut input).take(size as u64).read_to_end(&mut chunk).await? as u64;
        audit.iter().for_each(|audit| block_in_place(|| audit.add_data(&chunk)));
        if chunk.is_empty() || chunks.send(chunk.into()).await.is_err() {
            return Ok(length);
        }
    }
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { file, bits, words, seed, check } = options;
    let parameters = HashParameters { seed: seed.unwrap_or_default(), bits, words };
    let (input, size) = open(&file).await?;
    let (sender, mut receiver) = mpsc::channel(2);
    let chunks = stream::poll_fn(move |context| receiver.poll_recv(context));
    let mut replies = target.connect().await?.hash_stream(parameters, chunks).await?;
    let audit = check
        .then(|| Audit::new(Group::derive(&parameters, || true)?).map(Arc::new))
        .transpose()?;
    let reader = tokio::spawn(feed(
        input,
        READ_BYTES.next_multiple_of(parameters.block_bytes()),
        sender,
        audit.clone(),
    ));

    let progress = size.map_or_else(ProgressBar::no_length, ProgressBar::new);
    progress.set_style(ProgressStyle::with_template("{wide_bar} {bytes} at {bytes_per_sec}")?);
    // Nothing is printed until there is a hash or the input has been read, so most failures print
    // nothing.
    let mut opening = format!(
        r#"{{"seed":"{}","bits":{bits},"words":{words},"hashes":["#,
        hex::encode(parameters.seed)
    );
    let mut count = 0u64;
    while let Some(hashes) = replies.try_next().await? {
        progress.inc((hashes.len() * parameters.block_bytes()) as u64);
        audit.iter().for_each(|audit| audit.add_hashes(&hashes));
        for hash in hashes {
            write!(
                output,
                "{}{}\n\"{hash:#x}\"",
                std::mem::take(&mut opening),
                if count > 0 { "," } else { "" }
            )?;
            count += 1;
        }
    }
    progress.finish_and_clear();
    let length = reader.await?.with_context(|| unreadable(&file))?;
    let blocks = length.div_ceil(parameters.block_bytes() as u64);
    ensure!(count == blocks, "the server returned {count} hashes for {blocks} blocks");
    // A manifest that fails is left unfinished, so that nothing can read it.
    ensure!(
        audit.is_none_or(|audit| audit.passes()),
        "the server returned at least one wrong hash"
    );
    Ok(writeln!(output, "{opening}\n],\"length\":{length}}}")?)
}
