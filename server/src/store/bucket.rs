//! An S3 bucket, with the endpoint and credentials of the `AWS_*` variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, Error, ObjectStore, PutMode, PutPayload, RetryConfig};

use super::PROBE;

/// `location` is `BUCKET/PREFIX`.
pub(super) fn connect(location: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
    let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
    anyhow::ensure!(!name.is_empty(), "it names no bucket");
    // Clients retry too, and should hear of a failure while they are still waiting.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(15),
        ..RetryConfig::default()
    };
    let builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    check_endpoint(&builder)?;
    Ok(Arc::new(PrefixStore::new(builder.build()?, Path::parse(prefix)?)))
}

/// The S3 client reports these mistakes only as a "builder error", if at all.
fn check_endpoint(builder: &AmazonS3Builder) -> anyhow::Result<()> {
    let setting = |key| builder.get_config_value(&key).map(|value| value.to_ascii_lowercase());
    let endpoint =
        setting(AmazonS3ConfigKey::S3Endpoint).or_else(|| setting(AmazonS3ConfigKey::Endpoint));
    let allows_http = setting(AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp))
        .is_some_and(|value| ["1", "true", "on", "yes", "y"].contains(&value.as_str()));
    let Some(endpoint) = endpoint else { return Ok(()) };
    match endpoint.split_once("://") {
        Some(("https", _)) => Ok(()),
        Some(("http", _)) if allows_http => Ok(()),
        Some(("http", _)) => anyhow::bail!(
            "the S3 endpoint is not encrypted; use https://, or set AWS_ALLOW_HTTP=true to accept that"
        ),
        _ => anyhow::bail!("the S3 endpoint must start with https:// or http://"),
    }
}

/// Writes the probe unless it is there, and says whether it was.
pub(super) async fn create_probe(files: &impl ObjectStore) -> object_store::Result<bool> {
    match files.put_opts(&PROBE.into(), PutPayload::new(), PutMode::Create.into()).await {
        Err(Error::AlreadyExists { .. }) => Ok(true),
        outcome => outcome.map(|_| false),
    }
}

/// Some S3 servers ignore the condition, and would let one request overwrite another's object.
pub(super) async fn check_conditional_writes(files: &impl ObjectStore) -> anyhow::Result<()> {
    anyhow::ensure!(
        create_probe(files).await? || create_probe(files).await?,
        "it overwrites files despite `If-None-Match: *`; use an S3 server that honours it"
    );
    Ok(())
}
