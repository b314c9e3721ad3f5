//! Durable state, in a local directory or an S3 bucket. Replicas may share it.
//!
//! ```text
//! TENANT/SESSION/terms           what creation fixed
//!               /expiry          the only file that is ever replaced
//!               /closed          the session's tombstone
//!               /records/NAME    an object, a key or a credential
//!               /gone/NAME       its tombstone
//!               /data/RANDOM     its data, which is written before its record
//! ```

mod data;
mod shelf;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hearth_proto::parse_session_id;
use hearth_schemes::{Refusal, Result, refusal};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, RetryConfig};

pub(crate) use self::data::{DataWriter, Fingerprinter};
pub(crate) use self::shelf::Shelf;

#[derive(Clone)]
pub(crate) struct Store {
    files: Arc<dyn ObjectStore>,
    /// Of a local store.
    folder: Option<PathBuf>,
}

/// The cause names paths and endpoints, so it goes to the log and not to the caller.
fn failed(cause: impl std::fmt::Display) -> Refusal {
    tracing::warn!(%cause, "the store failed");
    refusal!(Unavailable, "the server's store is full or failing; its log has the cause")
}

fn bucket(location: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
    // Clients retry too, and should hear of a failure while they are still waiting.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(15),
        ..RetryConfig::default()
    };
    let bucket = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).build()?;
    Ok(Arc::new(PrefixStore::new(bucket, Path::parse(prefix)?)))
}

impl Store {
    /// `location` is a directory, or `s3://BUCKET/PREFIX`.
    pub async fn open(location: &str) -> anyhow::Result<Self> {
        let opened = async {
            let store = match location.split_once("://") {
                Some(("s3", rest)) => Self { files: bucket(rest)?, folder: None },
                Some(_) => anyhow::bail!("a store is a directory, or s3://BUCKET/PREFIX"),
                None => {
                    std::fs::create_dir_all(location)?;
                    let files = LocalFileSystem::new_with_prefix(location)?.with_fsync(true);
                    Self { files: Arc::new(files), folder: Some(location.into()) }
                }
            };
            store.files.list_with_delimiter(None).await?;
            Ok(store)
        };
        opened.await.with_context(|| format!("cannot open the store {location}"))
    }

    pub fn shelf(&self, tenant: &str, session: u128) -> Shelf {
        Shelf::new(self.clone(), Path::from_iter([tenant, &format!("{session:032x}")]))
    }

    /// Every session that has any file, whatever its tenant.
    pub async fn shelves(&self) -> Result<Vec<Shelf>> {
        let mut shelves = Vec::new();
        for tenant in self.files.list_with_delimiter(None).await.map_err(failed)?.common_prefixes {
            let folders = self
                .files
                .list_with_delimiter(Some(&tenant))
                .await
                .map_err(failed)?
                .common_prefixes;
            let sessions = folders
                .into_iter()
                .filter(|folder| folder.filename().and_then(parse_session_id).is_some());
            shelves.extend(sessions.map(|folder| Shelf::new(self.clone(), folder)));
        }
        Ok(shelves)
    }
}
