//! The file of tokens, which names the tenants and their quotas.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

use super::TokenDigest;
use crate::config::parse_seconds;

pub(crate) fn is_tenant_name(name: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    (1..=40).contains(&name.len()) && name.bytes().all(is_plain)
}

/// The file of tokens.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TenantsFile {
    #[serde(default)]
    pub(super) tenants: BTreeMap<String, Entry>,
}

/// Quotas that are left out are the server's defaults.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Entry {
    tokens: Vec<String>,
    pub sessions: Option<usize>,
    pub bytes: Option<ByteSize>,
    pub calls: Option<usize>,
    pub queued_seconds: Option<f64>,
}

impl TenantsFile {
    /// Reads and checks it. No error repeats a value, since that might be a token.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let source = config::File::from_str(text, config::FileFormat::Toml);
        let file: Self = config::Config::builder()
            .add_source(source)
            .build()
            .and_then(config::Config::try_deserialize)
            .map_err(|error| {
                let text = error.to_string();
                let cause = text.split(['"', '`', '\n']).next().unwrap_or_default().trim_end();
                match error {
                    config::ConfigError::Type { key: Some(key), .. }
                    | config::ConfigError::At { key: Some(key), .. } => anyhow!("{key}: {cause}"),
                    _ => anyhow!("{cause}"),
                }
            })?;
        let mut seen = Vec::new();
        for (name, entry) in &file.tenants {
            ensure!(
                is_tenant_name(name),
                "a tenant's name has from 1 to 40 lower-case letters, digits, dashes and underscores"
            );
            entry
                .queued_seconds
                .map(|seconds| parse_seconds("queued_seconds", seconds))
                .transpose()?;
            seen.extend(entry.digests().with_context(|| format!("tenant {name}"))?);
        }
        seen.sort_unstable();
        ensure!(seen.array_windows().all(|[a, b]| a[..8] != b[..8]), "a token is listed twice");
        Ok(file)
    }
}

impl Entry {
    pub fn digests(&self) -> anyhow::Result<Vec<TokenDigest>> {
        let digest = |text: &String| hex::FromHex::from_hex(text.strip_prefix("sha256:")?).ok();
        let digests = self.tokens.iter().map(digest).collect::<Option<_>>();
        digests.context(
            "a token is listed as sha256: and 64 hexadecimal digits; `hearthd new-token` makes one",
        )
    }
}
