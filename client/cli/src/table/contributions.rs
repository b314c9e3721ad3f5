//! `hearth put`, `run` and `get`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use hearth_client::planner::Column;
use tokio::task::block_in_place;

use super::cells::to_units;
use super::{Precision, open_as_owner, open_collection, print, unshield};
use crate::key_file::read_key;
use crate::reading::{Reading, load};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Put {
    /// The NAME.pub that keygen wrote
    public: PathBuf,
    /// A table with the key's columns, or - for standard input
    file: PathBuf,
    /// Who contributes. Each name is accepted once
    #[arg(long)]
    name: String,
    /// Consent to a key whose one owner could decrypt this contribution
    #[arg(long)]
    trust_owner: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args)]
pub struct Run {
    /// The NAME.pub that keygen wrote
    public: PathBuf,
    /// [default: those given to keygen]
    #[arg(value_name = "EXPR", value_parser = unshield)]
    expressions: Vec<String>,
    /// A contribution to leave out
    #[arg(long, value_name = "NAME")]
    without: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Get {
    /// The NAME.pub that keygen wrote
    public: PathBuf,
    /// The secret key [default: NAME.key beside it]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// The name that run printed [default: the latest]
    #[arg(long, value_name = "NAME")]
    run: Option<String>,
    #[command(flatten)]
    precision: Precision,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The cells of the table in `bytes`, for each of the key's `columns`.
fn read_cells(
    bytes: Vec<u8>,
    columns: &[Column],
    reading: Reading,
) -> hearth_table::Result<Vec<Vec<Option<i128>>>> {
    let wanted: Vec<_> = columns.iter().map(|column| &column.name[..]).collect();
    let table = reading.table(bytes, &wanted)?;
    let cells = |column: &Column| {
        let index = table.find(&column.name)?;
        to_units(&table, index, &table.numbers(index)?, column)
    };
    columns.iter().map(cells).collect()
}

pub async fn put(target: &Target, options: Put, output: &mut impl Write) -> anyhow::Result<()> {
    let Put { public, file, name, trust_owner, reading } = options;
    let (collection, is_owner) = open_as_owner(target, &public).await?;
    ensure!(
        trust_owner || is_owner,
        "the owner of {} could decrypt every row of this contribution, so nothing was sent; \
         add --trust-owner to consent",
        public.display()
    );
    let collection = collection.trust_owner();
    let bytes = load(&file).await?;
    let cells = block_in_place(|| read_cells(bytes, collection.columns(), reading));
    let cells = cells.with_context(|| file.display().to_string())?;
    let client = target.connect().await?;
    let status = client.session_status(collection.session_id()).await?;
    collection.put(&client, &name, &cells).await?;
    print::expiry(status.expires_at);
    let rows = cells.first().map_or(0, Vec::len);
    let empty = cells.iter().flatten().filter(|cell| cell.is_none()).count();
    Ok(writeln!(output, "{name} has contributed. Rows: {rows}. Empty cells: {empty}.")?)
}

pub async fn run(target: &Target, options: Run, output: &mut impl Write) -> anyhow::Result<()> {
    let Run { public, expressions, without, json } = options;
    let (collection, _) = open_as_owner(target, &public).await?;
    let expressions = if expressions.is_empty() { collection.expressions() } else { expressions };
    let client = target.connect().await?;
    let status = client.session_status(collection.session_id()).await?;
    let report = collection.run(&client, &expressions, &without).await?;
    print::expiry(status.expires_at);
    print::report(&report, json, output)
}

pub async fn get(target: &Target, options: Get, output: &mut impl Write) -> anyhow::Result<()> {
    let Get { public, key, run, precision, json } = options;
    let collection = open_collection(target, &public).await?.with_tolerance(precision.tolerance()?);
    let key = read_key(&key.unwrap_or(public.with_extension("key")))?;
    let client = target.connect().await?;
    // The server must hear nothing after the decryption.
    let status = client.session_status(collection.session_id()).await?;
    let (report, outcomes) = collection.get(&client, &key, run.as_deref()).await?;
    print::expiry(status.expires_at);
    print::missing_owner(&status, &public);
    print::omissions(&outcomes, &[]);
    print::outcomes(&outcomes, Some(&report), json, output)
}
