//! `hearth put`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use hearth_client::planner::{Contribution, Question};
use hearth_sql::Frame;
use tokio::task::block_in_place;

use super::cells::to_units;
use super::print;
use super::shared::{Acting, Round, Shared, Waiting, refuse_for_study};
use crate::reading::{Reading, load};
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    round: Round,
    /// A table with the key's columns, or - for standard input
    #[arg(required_unless_present = "explain")]
    file: Option<PathBuf>,
    /// Who contributes, unless that is a party to a study. Each name is accepted once in a round
    #[arg(long)]
    name: Option<String>,
    /// For a mean: how many times this contribution counts, such as its number of examples
    #[arg(long, value_name = "W", value_parser = clap::value_parser!(u32).range(1..))]
    weight: Option<u32>,
    /// Consent to a key whose one owner could decrypt this contribution
    #[arg(long)]
    trust_owner: bool,
    /// Say what others will be able to see of a contribution, and send nothing
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    acting: Acting,
    #[command(flatten)]
    waiting: Waiting,
    #[command(flatten)]
    reading: Reading,
}

/// A contributor's table, in the form that its question takes.
enum Table {
    Cells { cells: Vec<Vec<Option<i128>>>, weight: u32 },
    Rows(Frame),
}

impl Table {
    async fn load(
        path: &Path,
        question: &Question,
        weight: Option<u32>,
        reading: Reading,
    ) -> anyhow::Result<Self> {
        ensure!(weight.is_none() || question.pooling().is_none(), "a query takes no --weight");
        let bytes = load(path).await?;
        let table = block_in_place(|| Self::read(bytes, question, weight.unwrap_or(1), reading));
        table.with_context(|| path.display().to_string())
    }

    fn read(
        bytes: Vec<u8>,
        question: &Question,
        weight: u32,
        reading: Reading,
    ) -> hearth_table::Result<Self> {
        if let Some(pooling) = question.pooling() {
            let fields = pooling.fields();
            let wanted = Vec::from_iter(fields.iter().map(|field| &field.name[..]));
            return pooling.read(&reading.table(bytes, &wanted)?).map(Self::Rows);
        }
        let columns = question.columns();
        let names = Vec::from_iter(columns.iter().map(|column| &column.name[..]));
        let table = reading.table(bytes, &names)?;
        let read = |(column, index)| to_units(&table, index, &table.numbers(index)?, column);
        let cells = columns.iter().zip(table.find_each(&names)?).map(read);
        Ok(Self::Cells { cells: cells.collect::<Result<_, _>>()?, weight })
    }

    fn contribution(&self) -> Contribution<'_> {
        match self {
            Self::Cells { cells, weight } => Contribution::Weighted(cells, *weight),
            Self::Rows(frame) => Contribution::Rows(frame),
        }
    }

    /// What to say once `name` has contributed it.
    fn receipt(&self, name: &str) -> String {
        match self {
            Self::Cells { cells, .. } => {
                let rows = cells.first().map_or(0, Vec::len);
                let empty = cells.iter().flatten().filter(|cell| cell.is_none()).count();
                format!("{name} has contributed. Rows: {rows}. Empty cells: {empty}.")
            }
            Self::Rows(frame) => format!("{name} has contributed. Rows: {}.", frame.rows()),
        }
    }
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let Options { round, file, name, weight, trust_owner, explain, acting, waiting, reading } =
        options;
    let shared = round.open().await?;
    match &shared {
        Shared::Collection(collection) => {
            eprintln!("hearth: {}", collection.question().disclosure())
        }
        Shared::Study(study) => eprintln!("hearth: {}", study.plan().disclosure()),
    }
    let Some(file) = file.filter(|_| !explain) else {
        return Ok(writeln!(output, "{}Nothing was sent.", shared.question())?);
    };
    target.check_lasts()?;
    let receipt = match shared {
        Shared::Collection(collection) => {
            acting.refuse_for_collection()?;
            waiting.refuse_for_collection()?;
            let name =
                name.ok_or_else(|| super::bad_usage("say who contributes, with --name WHO"))?;
            let (collection, is_owner) = round.as_owner(*collection)?;
            ensure!(
                trust_owner || is_owner,
                "the owner of {} could decrypt this contribution, so nothing was sent; add \
                 --trust-owner to consent",
                round.public.display()
            );
            let table = Table::load(&file, collection.question(), weight, reading).await?;
            let client = target.connect().await?;
            let status = client.session_status(collection.session_id()).await?;
            collection.trust_owner().contribute(&client, &name, table.contribution()).await?;
            print::expiry(status.expires_at);
            table.receipt(&name)
        }
        Shared::Study(study) => {
            let party = acting.party()?;
            refuse_for_study("--name", name.is_some_and(|name| name != party.name()))?;
            let table = Table::load(&file, study.plan().question(), weight, reading).await?;
            let client = target.connect().await?;
            let status = client.session_status(study.session_id()).await?;
            waiting.apply(study).put(&client, &party, table.contribution()).await?;
            print::expiry(status.expires_at);
            table.receipt(party.name())
        }
    };
    Ok(writeln!(output, "{receipt}")?)
}
