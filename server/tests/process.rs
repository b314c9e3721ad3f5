//! `hearthd` as an operator runs it: settings, start-up errors and signals.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

const LOOPBACK: [&str; 4] = ["--listen", "127.0.0.1:0", "--metrics-listen", "off"];

/// Without the caller's own settings, and with no GPU in sight.
fn hearthd() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hearthd"));
    command.env_clear().env("CUDA_VISIBLE_DEVICES", "").stderr(Stdio::piped());
    command
}

/// A server that has logged that it is listening. It is killed when dropped.
struct Running {
    child: Child,
    announcement: String,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut running = Self { child: command.spawn().unwrap(), announcement: String::new() };
        let mut lines =
            BufReader::new(running.child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
        running.announcement = lines.find(|line| line.contains("listening")).unwrap();
        running
    }

    fn field(&self, name: &str) -> &str {
        self.announcement
            .split(' ')
            .find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
            .unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[track_caller]
fn assert_fails(command: &mut Command, status: i32, phrase: &str) {
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(status) && message.contains(phrase),
        "{}: {message}",
        output.status
    );
}

fn config_file(text: &str) -> tempfile::NamedTempFile {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    file
}

#[test]
fn flags_override_variables_which_override_the_file() {
    let file = config_file(
        "\u{feff}listen = '127.0.0.1:0'\r\nmetrics_listen = '127.0.0.1:0'\r\ndevice = 'cuda'\r\nmemory = '1 GiB'",
    );
    assert_fails(hearthd().arg("--config").arg(file.path()), 1, "the device is set to cuda, but");

    let mut command = hearthd();
    command
        .arg("--config")
        .arg(file.path())
        .env("HEARTHD_DEVICE", "auto")
        .env("HEARTHD_STREAMS", "2");
    let server = Running::start(&mut command);
    assert_eq!(server.field("device"), "\"cpu\"");
    assert!(server.field("metrics").starts_with("127.0.0.1:"));
    assert_eq!(
        Running::start(command.env("HEARTHD_METRICS_LISTEN", "off")).field("metrics"),
        "off"
    );
    assert_fails(command.args(["--device", "cuda"]), 1, "the device is set to cuda, but");
}

#[test]
fn a_bad_setting_is_named() {
    for (text, phrase) in [
        ("strems = 2", "strems"),
        ("streams = 'many'", "streams"),
        ("streams = 0", "from 1 to 32"),
        ("listen =", "line 1"),
    ] {
        assert_fails(
            hearthd().args(LOOPBACK).arg("--config").arg(config_file(text).path()),
            1,
            phrase,
        );
    }
    assert_fails(hearthd().args(LOOPBACK).env("HEARTHD_MEMROY", "1"), 1, "memroy");
    assert_fails(hearthd().args(["--config", "absent.toml"]), 1, "cannot read absent.toml");
    assert_fails(hearthd().args(["--listen", "nowhere"]), 2, "--listen");
    assert_fails(hearthd().args(["compile-kernels", "--arch", "sm_75"]), 2, "sm_80 or later");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let first = Running::start(hearthd().args(LOOPBACK));
    let address = first.field("address");
    assert_fails(hearthd().args(["--listen", address]), 1, &format!("cannot listen on {address}"));
}

#[test]
fn listening_beyond_loopback_needs_a_flag() {
    let mut config =
        hearth_server::Config { listen: "0.0.0.0:50051".parse().unwrap(), ..Default::default() };
    assert!(config.check().unwrap_err().to_string().contains("--allow-anonymous"));
    config.allow_anonymous = true;
    config.check().unwrap();
}

#[test]
fn sigterm_ends_it_cleanly_despite_a_silent_connection() {
    let mut server =
        Running::start(hearthd().args(LOOPBACK).env("HEARTHD_GRACE_PERIOD_SECONDS", "1"));
    let _silent = TcpStream::connect(server.field("address")).unwrap();
    let kill =
        Command::new("sh").args(["-c", &format!("kill -TERM {}", server.child.id())]).status();
    assert!(kill.unwrap().success());
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}
