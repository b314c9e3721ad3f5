//! `hearth sessions`: a tenant's own sessions.

use std::io::Write;
use std::path::PathBuf;

use hearth_client::{Reason, SessionId, SessionList, SessionSummary};
use hearth_schemes::units::size;
use humantime::format_rfc3339_seconds;
use serde_json::json;

use crate::input::parse_id;
use crate::key_file::read_key;
use crate::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each session's id, size and expiry
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a session with all that it holds
    Close {
        /// As `list` prints it
        #[arg(value_parser = |text: &str| parse_id(text).map(SessionId))]
        id: SessionId,
        /// The session's secret key. A tenant's token or certificate needs none
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
}

fn id(session: &SessionSummary) -> Option<String> {
    session.id.map(|id| id.to_string())
}

fn expiry(session: &SessionSummary) -> Option<String> {
    session.expires_at.map(|time| format_rfc3339_seconds(time).to_string())
}

fn print_json(list: &SessionList, output: &mut impl Write) -> std::io::Result<()> {
    let entry = |session: &SessionSummary| {
        let expires = expiry(session);
        json!({"id": id(session), "bytes": session.bytes, "expires": expires})
    };
    let sessions: Vec<_> = list.sessions.iter().map(entry).collect();
    writeln!(output, "{}", json!({ "tenant": list.tenant, "sessions": sessions }))
}

fn print_table(list: &SessionList, output: &mut impl Write) -> std::io::Result<()> {
    eprintln!("hearth: these are the sessions of the tenant {}", list.tenant);
    let mut row =
        |id: &str, size: &str, expiry: &str| writeln!(output, "{id:32}  {size:>10}  {expiry}");
    row("SESSION", "SIZE", "EXPIRES")?;
    for session in &list.sessions {
        row(
            id(session).as_deref().unwrap_or("(hidden: it has no owner)"),
            &size(session.bytes as usize).to_string(),
            expiry(session).as_deref().unwrap_or("damaged"),
        )?;
    }
    Ok(())
}

pub async fn run(target: &Target, command: Command, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    match command {
        Command::List { json: true } => print_json(&client.list_sessions().await?, output)?,
        Command::List { json: false } => print_table(&client.list_sessions().await?, output)?,
        Command::Close { id, key: Some(path) } => {
            client.close_session(id, Some(&read_key(&path)?.session_secret(id))).await?;
        }
        Command::Close { id, key: None } => match client.close_session_as_tenant(id).await {
            Err(error) if error.reason() == Some(Reason::PermissionDenied) => {
                anyhow::bail!("{error}; give the key with --key, or use the tenant's own token")
            }
            outcome => outcome?,
        },
    }
    Ok(())
}
