//! What a load test prints.

use std::fmt;
use std::time::Instant;

use hearth_client::{Client, Result};
use hearth_schemes::units::{counted, size};
use serde::Serialize;

use super::Workload;

/// One run's figures.
#[derive(Clone, Serialize)]
pub(super) struct Report {
    pub workload: Workload,
    pub device: String,
    pub device_name: String,
    pub clients: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_ops_per_second: Option<f64>,
    pub ops_per_second: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub mean_batch_size: f64,
    pub errors: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsent: Option<u64>,
    pub checked: usize,
    pub wrong: usize,
    #[serde(flatten)]
    pub publication: Option<Publication>,
    /// For each update, from its start until a lookup saw it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub update_ms: Vec<f64>,
}

/// The table or the index that a test has published.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Publication {
    records: usize,
    device_bytes: u64,
    publish_seconds: f64,
}

impl Publication {
    /// The figures of the item of this `name`, which has just been published.
    pub async fn new(
        client: &Client,
        name: &str,
        records: usize,
        started: Instant,
    ) -> Result<Self> {
        let publish_seconds = started.elapsed().as_secs_f64();
        let item = client.catalog().await?.items.into_iter().find(|item| item.name == name);
        Ok(Self { records, device_bytes: item.map_or(0, |item| item.bytes), publish_seconds })
    }
}

/// Such as "1 client" or "8 clients".
pub(super) fn clients(count: usize) -> String {
    format!("{count} client{}", if count == 1 { "" } else { "s" })
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = self
            .bytes_per_second
            .map_or(String::new(), |rate| format!(" ({:.1} MB/s)", rate / 1e6));
        let device = self.device.escape_debug();
        let name = self.device_name.escape_debug();
        writeln!(formatter, "device      {device} ({name})")?;
        if let Some(Publication { records, device_bytes, publish_seconds }) = self.publication {
            let records = counted(records as u64, "record");
            let bytes = size(device_bytes as usize);
            writeln!(
                formatter,
                "published   {records} in {publish_seconds:.1} s, which take {bytes}"
            )?;
        }
        if let Some(slowest) = self.update_ms.iter().copied().reduce(f64::max) {
            let count = self.update_ms.len();
            writeln!(formatter, "updates     {count}, each seen within {slowest:.0} ms")?;
        }
        if let Some((rate, unsent)) = self.target_ops_per_second.zip(self.unsent) {
            writeln!(formatter, "target      {rate} operations/s, {unsent} requests never sent")?;
        }
        writeln!(
            formatter,
            "throughput  {:.0} operations/s{bytes} from {}",
            self.ops_per_second,
            clients(self.clients)
        )?;
        writeln!(
            formatter,
            "latency     p50 {:.3} ms, p99 {:.3} ms a request",
            self.p50_ms, self.p99_ms
        )?;
        writeln!(formatter, "batches     {:.1} jobs on average", self.mean_batch_size)?;
        write!(
            formatter,
            "results     {} checked, {} wrong, {} errors",
            self.checked, self.wrong, self.errors
        )
    }
}
