//! `hearthd` as an operator runs it: settings, start-up errors and signals.

use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use crate::{LOOPBACK, Running, hearthd};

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
    let home = tempfile::tempdir().unwrap();
    for (text, phrase) in [
        ("strems = 2", "strems"),
        ("streams = 'many'", "streams"),
        ("streams = 0", "from 1 to 32"),
        ("max_connections = 0", "max_connections must be at least 1"),
        ("listen =", "line 1"),
        ("tls_key = 'k'", "both tls_cert and tls_key"),
        ("tokens_file = 'absent'", "/absent: "),
        ("store = 'ftp://x'", "a directory, or s3://"),
    ] {
        assert_fails(
            hearthd()
                .args(LOOPBACK)
                .env_remove("HEARTHD_STORE")
                .env("HOME", home.path())
                .arg("--config")
                .arg(config_file(text).path()),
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

    config.tokens_file = Some("tokens.toml".into());
    assert!(config.check().unwrap_err().to_string().contains("--allow-plaintext"));
    config.allow_plaintext = true;
    config.check().unwrap();
}

#[test]
fn paths_in_the_file_start_from_its_folder() {
    let [folder, elsewhere] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let file = folder.path().join("hearthd.toml");
    std::fs::write(&file, "store = 'kept'\ntokens_file = 'tokens.toml'").unwrap();
    std::fs::write(folder.path().join("tokens.toml"), "[tenants.acme]\ntokens = []").unwrap();
    let mut command = hearthd();
    command.args(LOOPBACK).env_remove("HEARTHD_STORE").arg("--config").arg(file);
    let _server = Running::start(command.current_dir(elsewhere.path()));
    assert!(folder.path().join("kept").is_dir());
}

#[test]
fn an_unencrypted_bucket_needs_consent() {
    let mut command = hearthd();
    command.args(LOOPBACK).args(["--store", "s3://bucket"]);
    command.envs([("AWS_ACCESS_KEY_ID", "test"), ("AWS_SECRET_ACCESS_KEY", "test")]);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    assert_fails(
        command.env("AWS_ENDPOINT", format!("http://{address}")),
        1,
        "AWS_ALLOW_HTTP=true",
    );
    assert_fails(command.env("AWS_ENDPOINT", address.to_string()), 1, "must start with https://");
}

#[tokio::test]
async fn sigterm_ends_it_cleanly_despite_a_silent_connection() {
    let server = Running::with(&[("GRACE_PERIOD_SECONDS", "1")]);
    let _silent = TcpStream::connect(server.field("address")).unwrap();
    assert_eq!(server.terminate().await, Some(0));
}
