//! Opening an S3 bucket, with the endpoint and credentials of the `AWS_*` variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, PutMode, PutPayload, RetryConfig};

/// An empty file. No tenant's name has a dot.
const PROBE: &str = "hearth.probe";

/// `location` is `BUCKET/PREFIX`.
pub(super) async fn open(location: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
    anyhow::ensure!(!name.is_empty(), "it names no bucket");
    // Clients retry too, and should hear of a failure while they are still waiting.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(15),
        ..RetryConfig::default()
    };
    let bucket = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry).build()?;
    let files = PrefixStore::new(bucket, Path::parse(prefix)?);
    check_conditional_writes(&files).await?;
    Ok(Arc::new(files))
}

/// Some S3 servers ignore the condition, and would let one request overwrite another's object.
async fn check_conditional_writes(files: &impl ObjectStore) -> anyhow::Result<()> {
    for _ in 0..2 {
        match files.put_opts(&PROBE.into(), PutPayload::new(), PutMode::Create.into()).await {
            Err(Error::AlreadyExists { .. }) => return Ok(()),
            outcome => drop(outcome?),
        }
    }
    anyhow::bail!(
        "it overwrites files despite `If-None-Match: *`; use an S3 server that honours it"
    )
}
