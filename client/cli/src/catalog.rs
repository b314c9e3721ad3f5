//! `hearth catalog`: a tenant's published items, and the use-only tokens for them.

use std::io::Write;

use anyhow::ensure;
use bytesize::ByteSize;
use hearth_client::{Catalog, CredentialId, Item, ItemGrant, ItemKind, ItemQuota};
use hearth_schemes::units::{counted, size};
use humantime::format_rfc3339_seconds;
use serde_json::json;

use crate::input::parse_id;
use crate::target::Target;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print each item's version and size, and the use-only tokens for it
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a token that lets outsiders use one item in sessions of their own, and see nothing else
    Grant {
        /// The item, as `list` prints it
        name: String,
        /// The most sessions that its holders may have together [default: 64]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        sessions: Option<u64>,
        /// The most keys and vectors that they may have together [default: 16GiB]
        #[arg(long, value_name = "SIZE")]
        bytes: Option<ByteSize>,
    },
    /// End a use-only token
    Revoke {
        /// As `grant` and `list` print it
        #[arg(value_parser = parse_id)]
        id: u128,
    },
    /// Delete an item, and end its use-only tokens
    Remove {
        /// The item, as `list` prints it
        name: String,
    },
}

fn grants_for<'a>(catalog: &'a Catalog, item: &'a Item) -> impl Iterator<Item = &'a ItemGrant> {
    catalog.grants.iter().filter(|grant| grant.item == item.name)
}

fn print_json(catalog: &Catalog, output: &mut impl Write) -> std::io::Result<()> {
    let grant = |ItemGrant { id, quota, .. }: &ItemGrant| json!({"id": format!("{:032x}", id.0), "sessions": quota.sessions, "bytes": quota.bytes});
    let item = |item: &Item| {
        let mut fields = json!({
            "name": item.name,
            "version": item.version,
            "bytes": item.bytes,
            "published": format_rfc3339_seconds(item.published_at).to_string(),
            "grants": Vec::from_iter(grants_for(catalog, item).map(grant)),
        });
        match item.kind {
            ItemKind::Matrix { rows, columns } => {
                fields["rows"] = rows.into();
                fields["columns"] = columns.into();
            }
            ItemKind::Model { layers } => fields["layers"] = layers.into(),
            ItemKind::Lookup { columns, is_public } => {
                fields["columns"] = columns.into();
                fields["public"] = is_public.into();
            }
            ItemKind::Search { vectors, dimensions } => {
                fields["vectors"] = vectors.into();
                fields["dimensions"] = dimensions.into();
            }
            _ => {}
        }
        fields
    };
    let items: Vec<_> = catalog.items.iter().map(item).collect();
    writeln!(output, "{}", json!({ "items": items, "damaged": catalog.damaged }))
}

fn print_table(catalog: &Catalog, output: &mut impl Write) -> std::io::Result<()> {
    let names = catalog.items.iter().map(|item| &item.name).chain(&catalog.damaged);
    let width = names.map(String::len).fold("NAME".len(), usize::max);
    writeln!(output, "{:width$}  VERSION  {:>10}  {:20}  WHAT", "NAME", "SIZE", "PUBLISHED")?;
    for item in &catalog.items {
        let Item { name, version, .. } = item;
        let what = match item.kind {
            ItemKind::Matrix { rows, columns } => format!("{rows} by {columns} matrix"),
            ItemKind::Model { layers: 1 } => "linear model".into(),
            ItemKind::Model { layers } => format!("model of {layers} layers"),
            ItemKind::Lookup { is_public: true, .. } => "public lookup table".into(),
            ItemKind::Lookup { .. } => "lookup table".into(),
            ItemKind::Search { vectors, .. } => {
                format!("index of {}", counted(vectors as u64, "vector"))
            }
            _ => String::new(),
        };
        let bytes = size(item.bytes as usize).to_string();
        let time = format_rfc3339_seconds(item.published_at);
        writeln!(output, "{name:width$}  {version:>7}  {bytes:>10}  {time}  {what}")?;
        for ItemGrant { id, quota, .. } in grants_for(catalog, item) {
            let bytes = size(quota.bytes as usize);
            writeln!(output, "  token {:032x}, for {} sessions and {bytes}", id.0, quota.sessions)?;
        }
    }
    for name in &catalog.damaged {
        writeln!(output, "{name:width$}  damaged; publish it again, or remove it")?;
    }
    Ok(())
}

pub async fn run(target: &Target, command: Command, output: &mut impl Write) -> anyhow::Result<()> {
    let client = target.connect().await?;
    match command {
        Command::List { json: true } => print_json(&client.catalog().await?, output)?,
        Command::List { json: false } => print_table(&client.catalog().await?, output)?,
        Command::Grant { name, sessions, bytes } => {
            ensure!(bytes != Some(ByteSize(0)), "--bytes must be more than 0");
            let quota = ItemQuota {
                sessions: sessions.unwrap_or(0),
                bytes: bytes.map_or(0, |size| size.0),
            };
            let credential = client.grant_item(&name, quota).await?;
            writeln!(output, "{}", credential.token)?;
            eprintln!("hearth: `hearth catalog revoke {:032x}` ends this token", credential.id.0);
        }
        Command::Revoke { id } => {
            let was_valid = client.revoke_item_grant(CredentialId(id)).await?;
            ensure!(
                was_valid,
                "no valid token has that id; `hearth catalog list` shows those that do"
            );
        }
        Command::Remove { name } => {
            ensure!(client.remove_item(&name).await?, "the catalog has no item named {name:?}");
        }
    }
    Ok(())
}

/// A name for an item that this `command` publishes for a while. Nothing else has it.
pub fn unique_name(command: &str) -> String {
    format!("{command}-{:016x}", rand::random::<u64>())
}
