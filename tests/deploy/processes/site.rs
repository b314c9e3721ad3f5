//! One test's folder, loopback addresses and processes.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;

use crate::eventually;

pub struct Site {
    pub folder: TempDir,
    /// With a network of its own, every program can have its usual ports.
    network: [u8; 2],
}

/// It is killed when dropped.
pub struct Process {
    pub child: Child,
    log: PathBuf,
}

pub struct Hearthd {
    pub process: Process,
    pub address: Ipv4Addr,
}

/// One of the workspace's own, without the caller's settings.
pub fn program(name: &str) -> Command {
    let test = std::env::current_exe().unwrap();
    let mut command = Command::new(test.ancestors().nth(2).unwrap().join(name));
    command.env_clear();
    command
}

/// One from the path, without the caller's settings.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(name);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command
}

/// The body of a successful answer.
pub fn get(address: Ipv4Addr, port: u16, path: &str) -> Option<String> {
    let (mut socket, mut page) = (TcpStream::connect((address, port)).ok()?, String::new());
    socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).ok()?;
    socket.read_to_string(&mut page).ok()?;
    let (head, body) = page.split_once("\r\n\r\n")?;
    (head.split(' ').nth(1) == Some("200")).then(|| body.into())
}

impl Site {
    pub fn new() -> Self {
        let network = [rand::random_range(1..=250), rand::random()];
        Self { folder: tempfile::tempdir().unwrap(), network }
    }

    pub fn address(&self, host: u8) -> Ipv4Addr {
        Ipv4Addr::new(127, self.network[0], self.network[1], host)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        path
    }

    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        let log = self.path(format!("{name}.log"));
        let file = File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Process { child: child.unwrap_or_else(|error| panic!("cannot run {name}: {error}")), log }
    }

    /// Starts a server, and does not wait for it.
    pub fn spawn_hearthd(&self, host: u8, variables: &[(String, String)]) -> Hearthd {
        let (address, mut command) = (self.address(host), program("hearthd"));
        command.args(["--device", "cpu", "--listen", &format!("{address}:50051")]);
        command.env("HEARTHD_STORE", "memory");
        command.args(["--metrics-listen", &format!("{address}:9464")]).envs(variables.to_vec());
        Hearthd { process: self.spawn(&format!("hearthd-{host}"), &mut command), address }
    }

    pub async fn hearthd(&self, host: u8, variables: &[(String, String)]) -> Hearthd {
        let mut server = self.spawn_hearthd(host, variables);
        eventually("the server is healthy", async || {
            assert!(server.process.is_running());
            server.is_healthy()
        })
        .await;
        server
    }
}

impl Process {
    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn ask_to_stop(&self) {
        self.signal("TERM");
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(tool("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub async fn exit_status(&mut self) -> Option<i32> {
        eventually("the process ends", async || !self.is_running()).await;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}:\n{}", self.log.display(), self.log());
        }
    }
}

impl Hearthd {
    pub fn url(&self) -> String {
        format!("http://{}:50051", self.address)
    }

    /// As the image's health check finds it.
    pub fn is_healthy(&self) -> bool {
        let arguments = ["--metrics-listen", &format!("{}:9464", self.address), "health"];
        program("hearthd").args(arguments).output().unwrap().status.success()
    }

    /// The sum of the series whose names and labels start like this.
    pub fn metric(&self, start: &str) -> f64 {
        let page = get(self.address, 9464, "/metrics").unwrap();
        let lines = page.lines().filter(|line| line.starts_with(start));
        let values = lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
        values.reduce(|a, b| a + b).unwrap_or_else(|| panic!("there is no {start}"))
    }

    pub fn calls(&self, method: &str) -> f64 {
        self.metric(&format!("hearth_requests_total{{method=\"{method}\""))
    }
}
