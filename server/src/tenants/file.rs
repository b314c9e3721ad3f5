//! The file of tokens, which names the tenants and their quotas.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, anyhow, bail, ensure};
use bytesize::ByteSize;
use config::Value;
use serde::de::DeserializeOwned;

use super::TokenDigest;
use crate::config::parse_seconds;

/// A name has at most this many bytes. A token has more, so no longer word is ever repeated.
const MAX_NAME_BYTES: usize = 40;

const FORM: &str = "each tenant has a table `[tenants.NAME]`, with `tokens = [\"sha256:…\"]`";

pub(crate) fn is_tenant_name(name: &str) -> bool {
    let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.bytes().all(is_plain)
}

/// The file of tokens.
pub struct TenantsFile {
    pub(super) tenants: BTreeMap<String, Entry>,
}

/// Quotas that are left out are the server's defaults.
#[derive(Default)]
pub(super) struct Entry {
    pub tokens: Vec<TokenDigest>,
    pub sessions: Option<usize>,
    pub bytes: Option<ByteSize>,
    pub calls: Option<usize>,
    pub queued_seconds: Option<f64>,
}

/// `text` without the words that are long enough to be a token.
fn redacted(text: &str) -> String {
    let shown = |word| if str::len(word) > MAX_NAME_BYTES { "(a long word)" } else { word };
    text.split(' ').map(shown).collect::<Vec<_>>().join(" ")
}

/// The place and the cause of a syntax error, without the line that the parser quotes between them.
fn describe_syntax(error: &config::ConfigError) -> String {
    let text = error.to_string();
    let mut lines = text.lines().filter(|line| !line.is_empty());
    let place = lines.next().unwrap_or_default();
    let cause = lines.next_back().filter(|line| !line.contains(" | ")).unwrap_or("it is malformed");
    redacted(&format!("{place}: {cause}"))
}

/// A setting's value. The error gives the accepted `form`, and not the value.
fn convert<T: DeserializeOwned>(key: &str, value: Value, form: &str) -> anyhow::Result<T> {
    value.try_deserialize().ok().with_context(|| format!("`{key}` must be {form}"))
}

fn parse_digests(value: Value) -> anyhow::Result<Vec<TokenDigest>> {
    let texts: Vec<String> = convert("tokens", value, "a list, such as [\"sha256:…\"]")?;
    let mut digests = Vec::new();
    for (number, text) in (1..).zip(texts) {
        let digest = text.strip_prefix("sha256:").and_then(|hex| hex::FromHex::from_hex(hex).ok());
        digests.push(digest.with_context(|| {
            format!(
                "token {number} must be listed as sha256: and 64 hexadecimal digits, which is the \
                 second line that `hearthd new-token` prints"
            )
        })?);
    }
    Ok(digests)
}

impl Entry {
    fn parse(table: Value) -> anyhow::Result<Self> {
        let mut entry = Self::default();
        for (key, value) in table.into_table().ok().context(FORM)? {
            match key.as_str() {
                "tokens" => entry.tokens = parse_digests(value)?,
                "sessions" => entry.sessions = convert(&key, value, "a whole number")?,
                "calls" => entry.calls = convert(&key, value, "a whole number")?,
                "bytes" => entry.bytes = convert(&key, value, "a size, such as \"20 GiB\"")?,
                "queued_seconds" => {
                    let seconds = convert(&key, value, "a number")?;
                    parse_seconds(&key, seconds)?;
                    entry.queued_seconds = Some(seconds);
                }
                _ => bail!(
                    "unknown key `{}`; the keys are tokens, sessions, bytes, calls and queued_seconds",
                    redacted(&key)
                ),
            }
        }
        Ok(entry)
    }
}

impl TenantsFile {
    /// Reads and checks it. No error repeats a value, since that might be a token.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let source = config::File::from_str(text, config::FileFormat::Toml);
        let settings = config::Config::builder().add_source(source).build();
        let settings = settings.map_err(|error| anyhow!(describe_syntax(&error)))?;
        let mut tenants = BTreeMap::new();
        for (key, value) in settings.cache.into_table().ok().context(FORM)? {
            ensure!(key == "tenants", "unknown key `{}`; {FORM}", redacted(&key));
            for (name, table) in value.into_table().ok().context(FORM)? {
                let place = format!("[tenants.{}]", redacted(&name));
                ensure!(
                    is_tenant_name(&name),
                    "{place}: a tenant's name has from 1 to {MAX_NAME_BYTES} lower-case letters, \
                     digits, dashes and underscores"
                );
                tenants.insert(name, Entry::parse(table).context(place)?);
            }
        }
        // A file that is being written, or whose secret failed to mount, is empty.
        ensure!(!tenants.is_empty(), "it names no tenant; {FORM}");
        let file = Self { tenants };
        file.check_distinct().map(|()| file)
    }

    fn check_distinct(&self) -> anyhow::Result<()> {
        let mut places = HashMap::new();
        for (name, entry) in &self.tenants {
            for (number, digest) in (1..).zip(&entry.tokens) {
                let place = format!("token {number} of [tenants.{name}]");
                if let Some(first) = places.insert(&digest[..8], place.clone()) {
                    bail!("a token is listed twice, as {first} and as {place}");
                }
            }
        }
        Ok(())
    }
}

#[test]
fn an_error_gives_the_place_and_the_form_but_no_token() {
    let (token, digest) = super::new_token();
    let acme = format!("[tenants.acme]\ntokens = ['{digest}']\n");
    for (text, phrases) in [
        (String::new(), ["names no tenant", "[tenants.NAME]"]),
        ("# none yet\n[tenants]".into(), ["names no tenant", "[tenants.NAME]"]),
        (format!("{acme}token = '{token}'"), ["[tenants.acme]: unknown key `token`", "sessions"]),
        (format!("{acme}{token} = 1"), ["[tenants.acme]: unknown key", "queued_seconds"]),
        (format!("{acme}calls = '{token}'"), ["[tenants.acme]: `calls`", "whole number"]),
        (format!("{acme}bytes = '{token}'"), ["[tenants.acme]: `bytes`", "20 GiB"]),
        (format!("{acme}calls = ['{token}'"), ["line 3", "expected `]`"]),
        (format!("{acme}{token}"), ["line 3", "expected `=`"]),
        (format!("{acme}{}", acme.replace("acme", "b")), ["[tenants.acme] and", "[tenants.b]"]),
        (acme.replace("acme", "Acme"), ["[tenants.Acme]", "lower-case"]),
        (acme.replace("acme", &token), ["[tenants.", "lower-case"]),
        (acme.replace("tenants", "tenant"), ["unknown key `tenant`", "[tenants.NAME]"]),
        (acme.replace(&digest, &token), ["[tenants.acme]: token 1", "sha256:"]),
        (format!("[tenants.acme]\ntokens = '{token}'"), ["[tenants.acme]: `tokens`", "a list"]),
    ] {
        let message = format!("{:#}", TenantsFile::parse(&text).err().unwrap());
        assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{message}");
        assert!(!message.contains(&token[8..24]), "{message}");
    }
    let quotas = format!("{acme}bytes = '1 KiB'\nsessions = 2\nqueued_seconds = 1");
    let entry = &TenantsFile::parse(&quotas).unwrap().tenants["acme"];
    assert_eq!((entry.bytes, entry.sessions), (Some(ByteSize(1024)), Some(2)));
}
