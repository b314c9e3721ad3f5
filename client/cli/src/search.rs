//! `hearth search`: private similarity search.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hearth_client::lookup::{Hit, IndexOptions, Vectors};
use hearth_proto::catalog::check_item_name;
use hearth_schemes::units::counted;
use serde_json::json;

use crate::arrays::read_examples;
use crate::columns;
use crate::reading::Reading;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Contents {
    /// A .npy file or a table, with one vector to a row
    #[arg(value_name = "VECTORS.npy")]
    file: PathBuf,
    /// Text with one line for each vector, which searches return with it
    #[arg(long, value_name = "FILE")]
    payloads: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Cluster vectors, and put them in the catalog
    Publish {
        /// What its users will call it
        name: String,
        /// The clusters that each search takes. More raise the recall, and the cost [default: 8 to 32]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
        groups: Option<u16>,
        #[command(flatten)]
        contents: Contents,
    },
    /// Add vectors to an index, while searches go on
    Insert {
        /// The index, as it was published
        name: String,
        #[command(flatten)]
        contents: Contents,
    },
    /// Print the vectors nearest to each query by cosine, without revealing the query
    Query {
        /// The index, as it was published
        name: String,
        /// A .npy file or a table, with one query to a row
        #[arg(value_name = "QUERIES.npy")]
        file: PathBuf,
        /// How many to print for each query
        #[arg(long, value_name = "K", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..=1000))]
        top: u16,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        reading: Reading,
    },
}

/// The vectors in a file. If it is a table, an index's `columns` choose among its own.
async fn read_vectors(
    file: &Path,
    reading: Reading,
    columns: &[String],
) -> anyhow::Result<Vectors> {
    let names = Vec::from_iter(columns.iter().map(String::as_str));
    let examples = read_examples(file, reading, &names).await;
    let examples = examples
        .context("reading vectors, from np.save or from a table of numbers below a header")?;
    examples.to_vectors().with_context(|| file.display().to_string())
}

impl Contents {
    async fn read(self, columns: &[String]) -> anyhow::Result<(Vectors, Option<Vec<String>>)> {
        let mut payloads = None;
        if let Some(file) = &self.payloads {
            payloads = Some(self.reading.layout.source.text_lines(file).await?);
        }
        let vectors = read_vectors(&self.file, self.reading, columns).await?;
        // An editor may leave blank lines at the end.
        if let Some(lines) = &mut payloads {
            let filled =
                lines.iter().rposition(|line| !line.trim().is_empty()).map_or(0, |last| last + 1);
            lines.truncate(filled.max(vectors.count()));
        }
        Ok((vectors, payloads))
    }
}

fn print_json(results: &[Vec<Hit>], output: &mut impl Write) -> std::io::Result<()> {
    let fields = |hit: &Hit| {
        let Hit { index, score, error_bound, rounding_bound, payload, .. } = hit;
        let [score, error_bound, rounding_bound] =
            [score, error_bound, rounding_bound].map(|x| (x * 1e5).round() / 1e5);
        json!({"index": index, "score": score, "payload": payload, "error_bound": error_bound, "rounding_bound": rounding_bound})
    };
    let results =
        Vec::from_iter(results.iter().map(|hits| Vec::from_iter(hits.iter().map(fields))));
    writeln!(output, "{}", json!({ "results": results }))
}

fn print_table(results: &[Vec<Hit>], output: &mut impl Write) -> std::io::Result<()> {
    let has_payloads = results.iter().flatten().any(|hit| hit.payload.is_some());
    let names = ["query", "index", "score"].into_iter().chain(has_payloads.then_some("payload"));
    let mut lines = vec![Vec::from_iter(names.map(String::from))];
    for (query, hits) in results.iter().enumerate() {
        for hit in hits {
            let numbers = [query.to_string(), hit.index.to_string(), format!("{:.3}", hit.score)];
            lines.push(numbers.into_iter().chain(hit.payload.clone()).collect());
        }
    }
    columns::print(&lines, output)
}

pub async fn run(target: &Target, command: Command, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    match command {
        Command::Publish { name, groups, contents } => {
            target.check_lasts()?;
            check_item_name(&name)?;
            let (vectors, payloads) = contents.read(&[]).await?;
            let count = counted(vectors.count() as u64, "vector");
            let dimensions = counted(vectors.dimensions() as u64, "dimension");
            let options =
                IndexOptions::default().payloads(payloads).groups(groups.map(usize::from));
            let index = client.publish_search(&name, vectors, options).await?;
            let recall = 100.0 * index.recall();
            writeln!(
                output,
                "{name} is at version {}, with {count} of {dimensions}. Recall of the top ten is {recall:.1}%.",
                index.version()
            )?;
            writeln!(
                output,
                "Clients can reconstruct the vectors from their scores, and read any payload."
            )?;
        }
        Command::Insert { name, contents } => {
            let index = client.open_search(&name).await?;
            let (vectors, payloads) = contents.read(&index.columns()).await?;
            let indices = index.insert(vectors, payloads.as_deref()).await?;
            let count = counted(indices.len() as u64, "new vector");
            writeln!(
                output,
                "{name} is at version {}, with {count} from index {}",
                index.version(),
                indices.start
            )?;
        }
        Command::Query { name, file, top, json, reading } => {
            let index = client.open_search(&name).await?;
            let queries = read_vectors(&file, reading, &index.columns()).await?;
            let results = index.query(&queries, top.into()).await?;
            if json { print_json(&results, output) } else { print_table(&results, output) }?;
        }
    }
    Ok(())
}
