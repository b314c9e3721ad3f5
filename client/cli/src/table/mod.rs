//! Expressions over tables: `eval`, and its steps apart for many contributors.

mod cells;
pub mod contributions;
pub mod eval;
pub mod keygen;
pub mod manage;
mod print;

use std::ffi::OsString;
use std::path::Path;

use anyhow::Context;
use hearth_client::Tolerance;
use hearth_client::planner::{Choice, Collection};

use crate::input::read;
use crate::key_file::read_key;
use crate::target::Target;

/// No real argument holds it, so it can hide an expression's leading minus from the parser.
const SHIELD: char = '\0';

#[derive(clap::Args)]
struct Planning {
    /// exact, bgv, bfv, ckks or paillier [default: exact, which is bgv or bfv]
    #[arg(long, value_name = "S")]
    scheme: Option<Choice>,
    /// Print the plan, its sizes and what the server would learn, and send nothing
    #[arg(long)]
    explain: bool,
}

#[derive(clap::Args)]
pub struct Precision {
    /// Under ckks, the error to accept, as a share of the answer; in `seal`, of its range
    #[arg(long, default_value_t = Tolerance::RTOL)]
    rtol: f64,
    /// Under ckks, the error to accept beyond that
    #[arg(long, default_value_t = Tolerance::ATOL)]
    atol: f64,
}

impl Precision {
    pub fn tolerance(&self) -> hearth_client::Result<Tolerance> {
        Tolerance::new(self.rtol, self.atol)
    }
}

/// Makes an argument like `-x^2` pass for an expression, and not for flags.
pub fn shield(argument: OsString) -> OsString {
    match argument.to_str().and_then(|text| Some((text, text.strip_prefix('-')?))) {
        Some((text, rest)) if !rest.is_empty() && !rest.starts_with('-') => {
            format!("{SHIELD}{text}").into()
        }
        _ => argument,
    }
}

pub fn unshield(argument: &str) -> Result<String, std::convert::Infallible> {
    Ok(argument.trim_start_matches(SHIELD).into())
}

/// The collection, as its owner's if the key lies beside its public file. Says whether it does.
async fn open_as_owner(target: &Target, path: &Path) -> anyhow::Result<(Collection, bool)> {
    let collection = open_collection(target, path).await?;
    match read_key(&path.with_extension("key")) {
        Ok(key) if collection.is_owned_by(&key) => Ok((collection.with_owner(&key)?, true)),
        _ => Ok((collection, false)),
    }
}

async fn open_collection(target: &Target, path: &Path) -> anyhow::Result<Collection> {
    target.check_lasts()?;
    Collection::from_bytes(&read(path).await?).with_context(|| path.display().to_string())
}
