//! `hearth keygen`.

use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use hearth_client::planner::{Collection, Column, Combine, Plan, Size};
use hearth_schemes::formula::Decimal;
use tempfile::NamedTempFile;
use tokio::task::block_in_place;

use super::{Planning, print, unshield};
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
    /// The most contributions that one run must be able to use
    #[arg(long, default_value_t = 100)]
    contributors: usize,
    #[command(flatten)]
    lifetime: Lifetime,
    #[command(flatten)]
    planning: Planning,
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

/// An empty file with this `mode`, and the path that it will take.
fn reserve(name: &Path, extension: &str, mode: u32) -> anyhow::Result<(NamedTempFile, PathBuf)> {
    let path = name.with_added_extension(extension);
    ensure!(!path.exists(), "{} exists already, and is not overwritten", path.display());
    let file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().unwrap_or(name));
    Ok((file.with_context(|| format!("cannot write {}", path.display()))?, path))
}

fn save((mut file, path): (NamedTempFile, PathBuf), bytes: &[u8]) -> anyhow::Result<PathBuf> {
    let written = file.write_all(bytes).and_then(|()| file.as_file().sync_all());
    let kept = written.and_then(|()| Ok(file.persist_noclobber(&path)?));
    kept.with_context(|| format!("cannot write {}", path.display())).map(|_| path)
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { name, expressions, columns, combine, rows, contributors, lifetime, planning } =
        options;
    let (size, choice) =
        (Size::Contributions { rows, contributors, combine }, planning.scheme.unwrap_or_default());
    let plan = block_in_place(|| Plan::new(&expressions, &columns, size, choice))?;
    if planning.explain {
        return print::plan(&plan, false, output);
    }
    target.check_lasts()?;
    let (secret, public) = (reserve(&name, "key", 0o600)?, reserve(&name, "pub", 0o644)?);
    let (collection, key) =
        Collection::create(&target.connect().await?, plan, lifetime.duration()).await?;
    let (secret, public) =
        (save(secret, &key.to_bytes()?)?, save(public, &collection.to_bytes()?)?);
    Ok(writeln!(
        output,
        "Keep {} to yourself, and give {} to contributors.",
        secret.display(),
        public.display()
    )?)
}
