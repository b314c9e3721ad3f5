//! Tenants, their quotas, and the file of tokens that names them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use parking_lot::{Mutex, RwLock};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::Config;
use crate::config::{bytes, parse_seconds};
use crate::meter::Meter;
use crate::scheduler::policy::Tenant;

/// Everybody's tenant on a server that has no tokens.
const ANONYMOUS: &str = "anonymous";

/// Host memory for the records of a tenant's objects: about three quarters of a million.
const RECORD_MEMORY: usize = 1 << 30;

/// The SHA-256 of a token. Tokens are random, so it needs no salt or stretching.
pub(crate) type TokenDigest = [u8; 32];

pub(crate) fn token_digest(token: &str) -> TokenDigest {
    Sha256::digest(token).into()
}

/// A new token, and its entry for the file of tokens.
pub fn new_token() -> (String, String) {
    let token = format!("hearth_{}", hex::encode(rand::random::<[u8; 32]>()));
    let entry = format!("sha256:{}", hex::encode(token_digest(&token)));
    (token, entry)
}

/// What a tenant is using. It outlives reloads.
#[derive(Default)]
pub(crate) struct Account {
    pub tenant: Tenant,
    pub name: String,
    pub sessions: Meter,
    pub bytes: Meter,
    pub records: Meter,
    pub calls: Meter,
    pub request_bytes: Meter,
    pub max_queued: Mutex<Duration>,
}

/// The file of tokens.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TenantsFile {
    #[serde(default)]
    tenants: BTreeMap<String, Entry>,
}

/// Quotas that are left out are the server's defaults.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Entry {
    tokens: Vec<String>,
    sessions: Option<usize>,
    bytes: Option<ByteSize>,
    calls: Option<usize>,
    queued_seconds: Option<f64>,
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
            let is_plain = |byte: u8| {
                byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte)
            };
            ensure!(
                (1..=40).contains(&name.len()) && name.bytes().all(is_plain),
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
    fn digests(&self) -> anyhow::Result<Vec<TokenDigest>> {
        let digest = |text: &String| hex::FromHex::from_hex(text.strip_prefix("sha256:")?).ok();
        let digests = self.tokens.iter().map(digest).collect::<Option<_>>();
        digests.context(
            "a token is listed as sha256: and 64 hexadecimal digits; `hearthd new-token` makes one",
        )
    }
}

type Accounts = HashMap<String, Arc<Account>>;

#[derive(Default)]
struct Directory {
    by_name: Accounts,
    /// By the start of a digest. The look-up's time can tell only about that, which is no secret.
    by_token: HashMap<[u8; 8], (TokenDigest, Arc<Account>)>,
}

fn start_of(digest: &TokenDigest) -> [u8; 8] {
    std::array::from_fn(|index| digest[index])
}

pub(crate) struct Tenants {
    config: Config,
    current: RwLock<Directory>,
    /// The text that was last read, and every account that there has been.
    history: Mutex<(Option<String>, Accounts)>,
}

impl Tenants {
    pub fn open(config: &Config) -> anyhow::Result<Self> {
        let tenants =
            Self { config: config.clone(), current: RwLock::default(), history: Mutex::default() };
        match &config.tokens_file {
            Some(_) => tenants.reload().map(drop)?,
            None => tenants
                .install(TenantsFile { tenants: [(ANONYMOUS.into(), Entry::default())].into() })?,
        }
        Ok(tenants)
    }

    /// Reads the file, and says whether it has changed. One that is bad changes nothing.
    pub fn reload(&self) -> anyhow::Result<bool> {
        let Some(path): Option<&PathBuf> = self.config.tokens_file.as_ref() else {
            return Ok(false);
        };
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?;
        if self.history.lock().0.replace(text.clone()).is_some_and(|before| before == text) {
            return Ok(false);
        }
        let installed = TenantsFile::parse(&text).and_then(|file| self.install(file));
        installed.map(|()| true).with_context(|| format!("bad tokens in {}", path.display()))
    }

    fn install(&self, file: TenantsFile) -> anyhow::Result<()> {
        let (config, accounts, mut directory) =
            (&self.config, &mut self.history.lock().1, Directory::default());
        for (name, entry) in file.tenants {
            let tenant = Tenant(accounts.len() as u64);
            let new = || Account { tenant, name: name.clone(), ..Account::default() }.into();
            let account = accounts.entry(name.clone()).or_insert_with(new).clone();
            account.sessions.set_limit(entry.sessions.unwrap_or(config.tenant_sessions));
            account.bytes.set_limit(bytes(entry.bytes.unwrap_or(config.tenant_bytes)));
            account.records.set_limit(RECORD_MEMORY);
            account.calls.set_limit(entry.calls.unwrap_or(config.tenant_calls));
            account.request_bytes.set_limit(bytes(config.request_memory) / 2);
            let seconds = entry.queued_seconds.unwrap_or(config.tenant_queued_seconds);
            *account.max_queued.lock() = parse_seconds("tenant_queued_seconds", seconds)?;
            directory.by_token.extend(
                entry
                    .digests()?
                    .into_iter()
                    .map(|digest| (start_of(&digest), (digest, account.clone()))),
            );
            directory.by_name.insert(name, account);
        }
        *self.current.write() = directory;
        Ok(())
    }

    /// The tenant of every caller, if the server has no tokens.
    pub fn anonymous(&self) -> Option<Arc<Account>> {
        self.config.tokens_file.is_none().then(|| self.named(ANONYMOUS))?
    }

    pub fn named(&self, name: &str) -> Option<Arc<Account>> {
        self.current.read().by_name.get(name).cloned()
    }

    pub fn with_token(&self, digest: &TokenDigest) -> Option<Arc<Account>> {
        let directory = self.current.read();
        let (known, account) = directory.by_token.get(&start_of(digest))?;
        bool::from(known.ct_eq(digest)).then(|| account.clone())
    }
}
