//! `hearth manage`: what a key's owner does besides decrypting.

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use hearth_client::{CredentialId, Role};

use super::keygen::Lifetime;
use super::open_collection;
use crate::target::Target;

#[derive(clap::Args)]
pub struct Options {
    /// The NAME.pub that keygen wrote
    public: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a token that allows only put, or only run
    Grant { command: Granted },
    /// Withdraw a token, by the id that grant printed
    Revoke {
        #[arg(value_parser = |text: &str| u128::from_str_radix(text, 16))]
        id: u128,
    },
    /// Keep the contributions for longer
    Renew(Lifetime),
    /// Delete the contributions and the results from the server
    Close,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Granted {
    Put,
    Run,
}

pub async fn run(target: &Target, options: Options, output: &mut impl Write) -> anyhow::Result<()> {
    let id = open_collection(target, &options.public).await?.session_id();
    let session = target.connect().await?.join_session(id, None).await?;
    match options.action {
        Action::Grant { command } => {
            let role = if let Granted::Put = command { Role::Upload } else { Role::Compute };
            let credential = session.create_credential(role).await?;
            eprintln!("hearth: this token's id is {:032x}", credential.id.0);
            writeln!(output, "{}", credential.token)?;
        }
        Action::Revoke { id } => ensure!(
            session.revoke_credential(CredentialId(id)).await?,
            "no token has the id {id:032x}; it is mistyped, or was revoked already"
        ),
        Action::Renew(lifetime) => _ = session.renew(lifetime.duration()).await?,
        Action::Close => session.close().await?,
    }
    Ok(())
}
