//! What a load test prints.

use serde::Serialize;

use super::Workload;

#[derive(Serialize)]
pub(super) struct Report {
    pub workload: Workload,
    pub device: String,
    pub device_name: String,
    pub clients: usize,
    pub ops_per_second: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub mean_batch_size: f64,
    pub errors: u64,
    pub checked: usize,
    pub wrong: usize,
}

impl std::fmt::Display for Report {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let bytes = self
            .bytes_per_second
            .map_or(String::new(), |rate| format!(" ({:.1} MB/s)", rate / 1e6));
        writeln!(formatter, "device      {} ({})", self.device, self.device_name)?;
        writeln!(
            formatter,
            "throughput  {:.0} operations/s{bytes} from {} clients",
            self.ops_per_second, self.clients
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
