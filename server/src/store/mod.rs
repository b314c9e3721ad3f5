//! Durable state, in a local directory or an S3 bucket. Replicas may share it.
//!
//! `docs/server.md` has the layout. Data is written before the record that names it.

mod bucket;
mod data;
mod shelf;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use hearth_proto::parse_session_id;
use hearth_schemes::{Refusal, Result, refusal};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;
use object_store::path::Path;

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

impl Store {
    /// `location` is a directory, or `s3://BUCKET/PREFIX`.
    pub async fn open(location: &str) -> anyhow::Result<Self> {
        let opened = async {
            let store = match location.split_once("://") {
                Some(("s3", rest)) => Self { files: bucket::open(rest).await?, folder: None },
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
