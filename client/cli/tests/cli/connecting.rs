//! Mistakes in reaching a server, which are named and not tried again.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use hearth_client::{Client, Parameters, Reason, Scheme, SecretKey};
use hearth_server::{Config, MetricsAddress, Server};

use crate::{assert_fails, hearth, printed};

const CASE: &str = r#"{"cases":[{"modulus":11,"bases":[3],"exponents":[2]}]}"#;

/// Runs `openssl req -x509` with more `options`, for the files `cert` and `key` in `folder`.
fn make_certificate(folder: &Path, options: &str) {
    let basics = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=127.0.0.1";
    let mut openssl = Command::new("openssl");
    openssl.args(basics.split(' ')).args(options.split_whitespace()).current_dir(folder);
    assert!(openssl.output().unwrap().status.success());
}

/// A server on loopback, with TLS if there is a folder of certificates.
pub async fn start(certificates: Option<&Path>) -> Server {
    let config = Config {
        listen: ([127, 0, 0, 1], 0).into(),
        metrics_listen: MetricsAddress(None),
        tls_cert: certificates.map(|folder| folder.join("cert")),
        tls_key: certificates.map(|folder| folder.join("key")),
        ..Config::default()
    };
    Server::start(&config).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_advice_for_a_plain_openssl_certificate_works() {
    let folder = tempfile::tempdir().unwrap();
    let command = |server: &Server| {
        let certificate = folder.path().join("cert");
        let address = server.address();
        format!("multiexp - --server https://{address} --ca-cert {}", certificate.display())
    };
    // The first is an authority's. The second is a server's, but names no host.
    for options in ["", "-addext basicConstraints=critical,CA:FALSE"] {
        make_certificate(folder.path(), options);
        let server = start(Some(folder.path())).await;
        let refused = hearth(&command(&server), CASE.as_bytes());
        let message = String::from_utf8(refused.stderr).unwrap();
        let (_, advice) = message.split_once("`openssl req -x509`: ").unwrap();

        make_certificate(folder.path(), advice);
        let server = start(Some(folder.path())).await;
        assert_eq!(printed(&command(&server), CASE.as_bytes()), "0x9\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_scheme_and_an_unknown_authority_are_named() {
    let folder = tempfile::tempdir().unwrap();
    let stranger = tempfile::tempdir().unwrap();
    let options = "-addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    make_certificate(folder.path(), options);
    make_certificate(stranger.path(), "-subj /CN=stranger");
    let secure = start(Some(folder.path())).await;
    let plain = start(None).await;
    let trust = format!("--ca-cert {}", stranger.path().join("cert").display());

    let address = secure.address();
    let fix = format!("write its address as https://{address}");
    assert_fails(&format!("multiexp - --server {address}"), CASE, 1, &fix);
    assert_fails(&format!("hash - --bits 2048 --server http://{address}"), "abc", 1, &fix);
    let command = format!("multiexp - --server https://{address} {trust}");
    assert_fails(&command, CASE, 1, "as the CA certificate");

    let address = plain.address();
    let fix = format!("write the address as http://{address}");
    assert_fails(&format!("multiexp - --server https://{address} {trust}"), CASE, 1, &fix);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oversized_request_is_refused_and_the_session_goes_on() {
    let server = start(None).await;
    // A failure that was tried again would outlast the test.
    let builder = Client::builder(&server.address().to_string()).retry_for(Duration::MAX);
    let client = builder.connect().await.unwrap();
    let key = SecretKey::generate(Parameters::preset(Scheme::Ckks, 8192).unwrap()).unwrap();
    let session = client.create_session(&key).await.unwrap();
    let x =
        session.encrypt(hearth_client::Plaintext::new(&[1.0; 4096]).with_range(1.0)).await.unwrap();

    let rows = vec![[0.5; 4096]; 2100];
    let product = x.matrix_product(&rows);
    let streamed = session.evaluate_stream(stream::iter([vec![product.clone()]]));
    let streamed = async { streamed.await?.try_collect::<Vec<_>>().await.map(drop) };
    for error in [session.evaluate(product).await.unwrap_err(), streamed.await.unwrap_err()] {
        assert_eq!(error.reason(), Some(Reason::LimitExceeded), "{error}");
        assert!(error.to_string().contains("larger than 64.0 MiB"), "{error}");
    }
    let sum = session.evaluate(&x + &rows[0]).await.unwrap();
    assert!((session.decrypt(&sum).await.unwrap()[0] - 1.5).abs() < 1e-3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_goes_in_clear_beyond_loopback_only_on_request() {
    let server = start(None).await;
    // This name for the test's own server is not a loopback address, though it leads to one.
    let address = format!("0.0.0.0:{}", server.address().port());
    let line = |options: &str| format!("multiexp - --token secret --server {options}");
    assert_fails(&line(&format!("http://{address}")), CASE, 1, "--allow-plaintext");
    assert_fails(&line(&address), CASE, 1, "TLS");
    for options in [format!("{address} --allow-plaintext"), server.address().to_string()] {
        assert_eq!(printed(&line(&options), CASE.as_bytes()), "0x9\n");
    }

    let client = Client::connect(&address).await.unwrap();
    let session = client.create_keyless_session().await.unwrap();
    let refused = session.create_credential(hearth_client::Role::Upload).await.unwrap_err();
    assert_eq!(refused.reason(), Some(Reason::Insecure));
}
