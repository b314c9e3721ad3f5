//! `hearth keygen`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use hearth_client::planner::{Collection, Column, Combine, Plan, Size};
use hearth_schemes::formula::Decimal;
use tokio::task::block_in_place;

use super::{Planning, print, unshield};
use crate::draft::Draft;
use crate::interrupt::{Postponement, postpone};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// It writes NAME.key, which is secret, and NAME.pub, which is for everyone
    name: PathBuf,
    /// The expressions that the key must allow
    #[arg(required = true, value_name = "EXPR", value_parser = unshield)]
    expressions: Vec<String>,
    /// A column of every contribution, such as salary:2:1000000 for two decimals up to a million
    #[arg(long = "column", required = true, value_name = "NAME:DECIMALS:LARGEST", value_parser = parse_column)]
    columns: Vec<Column>,
    /// stack contributions' rows, or take their sum or mean cell by cell
    #[arg(long, value_name = "HOW", default_value = "stack")]
    combine: Combine,
    /// The most rows in all contributions if they are stacked, or else the rows in each
    #[arg(long)]
    rows: usize,
    /// The most contributions
    #[arg(long, default_value_t = 100)]
    contributors: usize,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    planning: Planning,
}

impl Options {
    /// Whether the command only prints its plan.
    pub fn explains(&self) -> bool {
        self.planning.explain
    }
}

#[derive(clap::Args)]
pub struct Lifetime {
    /// How long from now the server keeps the contributions
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

impl Lifetime {
    pub fn duration(&self) -> Duration {
        Duration::from_hours(24 * u64::from(self.days))
    }
}

fn parse_column(text: &str) -> Result<Column, &'static str> {
    let parse = || {
        let (rest, largest) = text.rsplit_once(':')?;
        let (name, decimals) = rest.rsplit_once(':').filter(|(name, _)| !name.trim().is_empty())?;
        let decimals = decimals.parse().ok()?;
        let largest = Decimal::parse(largest)?.units_at(decimals)?.try_into().ok()?;
        Some(Column::new(name, decimals, largest))
    };
    parse().ok_or("write a name, the decimals and the largest magnitude, as in salary:2:1000000")
}

fn unwritable(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// The path of one of the two files, once it is known that it can be written.
fn free_path(name: &Path, extension: &str) -> anyhow::Result<PathBuf> {
    let path = name.with_added_extension(extension);
    ensure!(!path.exists(), "{} exists already, and is not overwritten", path.display());
    Draft::new(&path, 0o600).with_context(|| unwritable(&path))?;
    Ok(path)
}

/// A file that is to be written, with its permissions.
struct NewFile<'a> {
    path: &'a Path,
    mode: u32,
    contents: &'a [u8],
}

/// Writes all of the files, or none.
fn save(files: &[NewFile], postponement: &Postponement) -> anyhow::Result<()> {
    let write = |file: &NewFile| {
        let mut draft = Draft::new(file.path, file.mode)?;
        draft.write(file.contents)?;
        draft.create(postponement)
    };
    for (index, file) in files.iter().enumerate() {
        if let Err(error) = write(file) {
            files[..index].iter().try_for_each(|written| std::fs::remove_file(written.path))?;
            return Err(error).with_context(|| unwritable(file.path));
        }
    }
    Ok(())
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { name, expressions, columns, combine, rows, contributors, lifetime, planning } =
        options;
    let size = Size::Contributions { rows, contributors, combine };
    let choice = planning.scheme.unwrap_or_default();
    let plan = block_in_place(|| Plan::new(&expressions, &columns, size, choice))?;
    if planning.explain {
        return print::plan(&plan, false, output);
    }
    target.check_lasts()?;
    let secret = free_path(&name, "key")?;
    let public = free_path(&name, "pub")?;
    let client = target.connect().await?;
    let (collection, key, session) = Collection::create_temporary(&client, plan).await?;
    let secret_bytes = key.to_bytes()?;
    let public_bytes = collection.to_bytes()?;
    let files = [
        NewFile { path: &secret, mode: 0o600, contents: &secret_bytes },
        NewFile { path: &public, mode: 0o644, contents: &public_bytes },
    ];

    // The session and its two files come to last together, or not at all.
    let postponement = postpone().await;
    let expires_at = session.renew(lifetime.duration()).await?;
    if let Err(error) = save(&files, &postponement) {
        // The file's error is the one to report.
        let _ = session.close().await;
        return Err(error);
    }
    print::expiry(expires_at);
    Ok(writeln!(
        output,
        "Keep {} to yourself, and give {} to contributors.",
        secret.display(),
        public.display()
    )?)
}
