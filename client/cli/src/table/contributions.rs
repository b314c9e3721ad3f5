//! `hearth put`, `run` and `get`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hearth_client::SecretKey;
use hearth_client::planner::Column;
use tokio::task::block_in_place;
use zeroize::Zeroizing;

use super::cells::to_units;
use super::{Precision, open_collection, print, unshield};
use crate::input::unreadable;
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

fn read_key(path: &Path) -> anyhow::Result<SecretKey> {
    // This read sizes its buffer once, so that no copy is left behind.
    let bytes = Zeroizing::new(std::fs::read(path).with_context(|| unreadable(path))?);
    SecretKey::from_bytes(&bytes).with_context(|| path.display().to_string())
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
    let collection = open_collection(target, &public).await?;
    let own_key = read_key(&public.with_extension("key"));
    ensure!(
        trust_owner || own_key.is_ok_and(|key| collection.is_owned_by(&key)),
        "the owner of {} could decrypt every row of this contribution, so nothing was sent; \
         add --trust-owner to consent",
        public.display()
    );
    let collection = collection.trust_owner();
    let bytes = load(&file).await?;
    let cells = block_in_place(|| read_cells(bytes, collection.columns(), reading));
    let cells = cells.with_context(|| file.display().to_string())?;
    collection.put(&target.connect().await?, &name, &cells).await?;
    let (rows, empty) = (
        cells.first().map_or(0, Vec::len),
        cells.iter().flatten().filter(|cell| cell.is_none()).count(),
    );
    Ok(writeln!(output, "{name} has contributed. Rows: {rows}. Empty cells: {empty}.")?)
}

pub async fn run(target: &Target, options: Run, output: &mut impl Write) -> anyhow::Result<()> {
    let Run { public, expressions, without, json } = options;
    let collection = open_collection(target, &public).await?;
    let expressions = if expressions.is_empty() { collection.expressions() } else { expressions };
    let report = collection.run(&target.connect().await?, &expressions, &without).await?;
    print::report(&report, json, output)
}

pub async fn get(target: &Target, options: Get, output: &mut impl Write) -> anyhow::Result<()> {
    let Get { public, key, run, precision, json } = options;
    let collection = open_collection(target, &public).await?.with_tolerance(precision.tolerance()?);
    let key = read_key(&key.unwrap_or(public.with_extension("key")))?;
    let (report, outcomes) = collection.get(&target.connect().await?, &key, run.as_deref()).await?;
    print::omissions(&outcomes, &[]);
    print::outcomes(&outcomes, Some(&report), json, output)
}
