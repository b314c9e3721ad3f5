//! An S3 server with one bucket.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use hearth_client::SessionId;

use crate::eventually;
use crate::site::{Process, Site, get, tool};

const HOST: u8 = 3;
const ACCESS_KEY: &str = "hearth-test";
const SECRET_KEY: &str = "only-on-loopback";

pub struct Minio {
    pub process: Process,
    pub address: Ipv4Addr,
    folder: PathBuf,
}

/// Without these the server would ask the cloud's metadata service for some.
pub fn credentials() -> Vec<(String, String)> {
    let pairs = [("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)];
    pairs.map(|(name, value)| (name.into(), value.into())).into()
}

/// The sizes of all files under a folder.
fn sizes(folder: &Path) -> Vec<u64> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let within = |entry: std::fs::DirEntry| match entry.metadata() {
        Ok(file) if file.is_file() => vec![file.len()],
        _ => sizes(&entry.path()),
    };
    entries.flat_map(within).collect()
}

impl Minio {
    pub async fn start(site: &Site) -> Self {
        let (address, folder, mut command) = (site.address(HOST), site.path("s3"), tool("minio"));
        std::fs::create_dir_all(folder.join("bucket")).unwrap();
        command.args(["server", "--quiet", "--address", &format!("{address}:9000")]);
        command.args(["--console-address", &format!("{address}:9001")]).arg(&folder);
        command.env("HOME", site.folder.path());
        command.envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        command.envs(
            ["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")),
        );
        let mut process = site.spawn("minio", &mut command);
        eventually("MinIO is ready", async || {
            assert!(process.is_running());
            get(address, 9000, "/minio/health/cluster").is_some()
        })
        .await;
        Self { process, address, folder }
    }

    fn data(&self, tenant: &str, session: SessionId) -> PathBuf {
        self.folder.join(format!("bucket/hearth/{tenant}/{:032x}/data", session.0))
    }

    /// How many data files a session has. MinIO keeps each in a folder.
    pub fn data_files(&self, tenant: &str, session: SessionId) -> usize {
        self.data(tenant, session).read_dir().into_iter().flatten().count()
    }

    pub fn data_bytes(&self, tenant: &str, session: SessionId) -> u64 {
        sizes(&self.data(tenant, session)).iter().sum()
    }

    /// In multipart uploads that have been neither finished nor aborted.
    pub fn unfinished_bytes(&self) -> u64 {
        sizes(&self.folder.join(".minio.sys/multipart")).iter().sum()
    }
}
