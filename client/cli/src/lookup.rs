//! `hearth lookup`: private lookup by key.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use bytesize::ByteSize;
use clap::ArgGroup;
use hearth_client::lookup::{LookupTable, Record, Records, TableOptions, TextRecords};
use hearth_proto::catalog::check_item_name;
use hearth_schemes::units::{counted, size};
use serde::{Serialize, Serializer};

use crate::columns;
use crate::reading::Layout;
use crate::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Put a table in the catalog, with every cell as the file has it
    Publish {
        /// What its users will call it
        name: String,
        /// CSV, a workbook or Parquet, with a header, or - for standard input
        file: PathBuf,
        /// The column to look records up by. Keys may repeat
        #[arg(long, value_name = "COLUMN")]
        key: String,
        /// Let clients read records that they did not ask for, which saves a round and some room
        #[arg(long)]
        public: bool,
        /// Pad each record to a multiple of this size [default: that of the longest]
        #[arg(long, value_name = "SIZE", conflicts_with = "public")]
        padding: Option<ByteSize>,
        /// Refuse updates that would make a row of the table wider than this, up to 256KiB
        /// [default: four times its width, and at least 16KiB]
        #[arg(long, value_name = "SIZE")]
        max_width: Option<ByteSize>,
        #[command(flatten)]
        layout: Layout,
    },
    /// Change a table's records, all at once or not at all, while lookups go on
    #[command(group(ArgGroup::new("changes").args(["put", "delete"]).required(true).multiple(true)))]
    Update {
        /// The table, as it was published
        name: String,
        /// A table with the same columns. Its records replace all that their keys have
        #[arg(long, value_name = "FILE")]
        put: Option<PathBuf>,
        /// Keys to delete, one to a line
        #[arg(long, value_name = "FILE")]
        delete: Option<PathBuf>,
        #[command(flatten)]
        layout: Layout,
    },
    /// Print the records of some keys, without revealing which
    Get {
        /// The table, as it was published
        name: String,
        /// Each is compared exactly. Put -- before any that starts with a minus
        #[arg(required = true, value_name = "KEY", allow_negative_numbers = true)]
        keys: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

/// A record as an object, whose fields are in the table's order.
struct Fields<'a>(&'a Record);

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter())
    }
}

#[derive(Serialize)]
struct Found<'a> {
    key: &'a str,
    rows: Vec<Fields<'a>>,
}

async fn get(
    table: LookupTable,
    keys: &[String],
    json: bool,
    output: &mut impl Write,
) -> anyhow::Result<()> {
    let found = table.get(keys).await?;
    let results = keys.iter().zip(&found);
    if json {
        let results =
            results.map(|(key, records)| Found { key, rows: records.iter().map(Fields).collect() });
        let results = serde_json::to_string(&Vec::from_iter(results))?;
        return Ok(writeln!(output, "{{\"results\":{results}}}")?);
    }
    let cells = |record: &Record| record.iter().map(|(_, cell)| cell.to_owned()).collect();
    let lines =
        Vec::from_iter([table.columns()].into_iter().chain(found.iter().flatten().map(cells)));
    if lines.len() > 1 {
        columns::print(&lines, output)?;
        output.flush()?;
    }
    for (key, _) in results.filter(|(_, records)| records.is_empty()) {
        eprintln!("hearth: no record has the key {key:?}");
    }
    Ok(())
}

async fn update(
    table: LookupTable,
    [put, delete]: [Option<PathBuf>; 2],
    layout: Layout,
    output: &mut impl Write,
) -> anyhow::Result<()> {
    let mut keys = Vec::new();
    if let Some(file) = &delete {
        keys = layout.source.text_lines(file).await?;
        keys.retain(|key| !key.is_empty());
    }
    let mut count = 0;
    let version = match put {
        Some(file) => {
            let records = layout.text_table(&file, &table.key_column()).await?;
            count = records.count();
            table.update(records, &keys).await?
        }
        None => table.update(TextRecords::default(), &keys).await?,
    };
    let puts = counted(count as u64, "record");
    let deletes = counted(keys.len() as u64, "key");
    Ok(writeln!(
        output,
        "{} is at version {version}, with {puts} put and {deletes} deleted",
        table.name()
    )?)
}

pub async fn run(target: &Target, command: Command, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    match command {
        Command::Publish { name, file, key, public, padding, max_width, layout } => {
            target.check_lasts()?;
            check_item_name(&name)?;
            let mut options = TableOptions::default().public(public);
            options =
                padding.into_iter().fold(options, |options, size| options.padding(size.0 as usize));
            options = max_width
                .into_iter()
                .fold(options, |options, size| options.max_width(size.0 as usize));
            let records = layout.text_table(&file, &key).await?;
            let count = counted(records.count() as u64, "record");
            let published = client.publish_lookup(&name, records, &key, options).await;
            let table = published.with_context(|| format!("publishing {}", file.display()))?;
            let [up, down] = table.traffic().map(size);
            writeln!(
                output,
                "{name} is at version {}, with {count}. A lookup sends {up} and receives {down}.",
                table.version()
            )?;
            let reach = if public {
                "can read any record"
            } else {
                "learns only the records of keys that it asks for"
            };
            Ok(writeln!(output, "A client {reach}.")?)
        }
        Command::Update { name, put, delete, layout } => {
            update(client.open_lookup(&name).await?, [put, delete], layout, output).await
        }
        Command::Get { name, keys, json } => {
            get(client.open_lookup(&name).await?, &keys, json, output).await
        }
    }
}
