//! `hearth model`: from an ONNX file to private predictions.

mod keys;
mod print;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use hearth_client::Client;
use hearth_client::model::{Examples, Network};
use hearth_model::onnx;
use hearth_schemes::units::size;
use tokio::task::block_in_place;

use crate::arrays::read_examples;
use crate::reading::Reading;
use crate::target::Target;

/// A note names this many close calls at most.
const MAX_NAMED: usize = 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Compile a model, and put it in the catalog
    Publish {
        /// What its users will call it
        name: String,
        #[arg(value_name = "MODEL.onnx")]
        file: PathBuf,
        /// Typical examples, which set each layer's range: a .npy file or a table, with one to a row
        #[arg(long, value_name = "FILE")]
        calibrate: PathBuf,
        #[command(flatten)]
        reading: Reading,
    },
    /// Encrypt examples, have the server run a model on them, and print its outputs
    Predict {
        /// The model, as it was published
        name: String,
        /// A .npy file or a table, with one example to a row
        file: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        reading: Reading,
    },
    /// Print a model's layers, levels, bootstraps and keys, and who learns what
    Explain {
        /// The model, as it was published
        name: String,
    },
}

/// A model's network, and its calibration data.
pub async fn read(
    file: &Path,
    calibration: &Path,
    reading: Reading,
) -> anyhow::Result<(Network, Examples)> {
    let network = block_in_place(|| Network::read(file))?;
    let examples = read_examples(calibration, reading, &network.feature_names()).await?;
    Ok((network, examples))
}

pub async fn run(target: &Target, command: Command, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    match command {
        Command::Publish { name, file, calibrate, reading } => {
            target.check_lasts()?;
            hearth_proto::catalog::check_item_name(&name)?;
            let (network, examples) = read(&file, &calibrate, reading).await?;
            let compiled = block_in_place(|| network.compile(&examples)).with_context(|| {
                format!("{}, calibrated on {}", file.display(), calibrate.display())
            })?;
            let version = client.publish_model(&name, &compiled).await?.version();
            let interface = &compiled.interface;
            writeln!(output, "{name} is at version {version}: {}", compiled.agreement)?;
            writeln!(
                output,
                "Its error is estimated at up to {:.1e}, and each user needs {} of keys.",
                interface.error(),
                size(interface.message().key_bytes as usize)
            )?;
        }
        Command::Predict { name, file, json, reading } => {
            predict(target, &client, &name, &file, reading, json, output).await?
        }
        Command::Explain { name } => {
            writeln!(output, "{}", client.open_model(&name).await?.interface())?
        }
    }
    Ok(())
}

async fn predict(
    target: &Target,
    client: &Client,
    name: &str,
    file: &Path,
    reading: Reading,
    json: bool,
    output: &mut impl Write,
) -> anyhow::Result<()> {
    let model = client.open_model(name).await?;
    let interface = model.interface();
    let examples = read_examples(file, reading, &interface.feature_names()).await?;
    let checked =
        interface.conform(&examples).and_then(|ordered| interface.rows(&ordered).map(drop));
    checked.with_context(|| file.display().to_string())?;
    client.predict_in(keys::session(target, client, interface.parameters()).await?).await;
    let prediction = model.predict(&examples).await?;
    if json {
        return Ok(print::json(&prediction, output)?);
    }
    print::table(&prediction, output)?;
    output.flush()?;
    eprintln!("hearth: the error is estimated at up to {:.1e}", prediction.error);
    let count = prediction.close_calls.len();
    if count > 0 {
        let named: Vec<_> = prediction
            .close_calls
            .iter()
            .take(MAX_NAMED)
            .map(|row| (row + 1).to_string())
            .collect();
        let more = if count > MAX_NAMED {
            format!(" and {} more", count - MAX_NAMED)
        } else {
            String::new()
        };
        eprintln!(
            "hearth: the two best classes are within that of each other for example {}{more}",
            named.join(", ")
        );
    }
    Ok(())
}

/// The built-in model, a small CNN, with random images to calibrate it on.
pub fn sample() -> anyhow::Result<(Network, Examples)> {
    const IMAGES: usize = 256;
    let shape = [&[IMAGES], &onnx::SAMPLE_SHAPE[..]].concat();
    let pixels = (0..shape.iter().product()).map(|_: usize| rand::random()).collect();
    Ok((Network::from_bytes(onnx::sample())?, Examples::new(&shape, pixels)?))
}
