//! A server's address, and whether a token may be sent to it.

use std::net::IpAddr;

use hearth_schemes::{Result, ensure, refusal};
use tonic::codegen::http::Uri;

/// Whether the address names this machine, by `localhost` or by a loopback address.
fn is_loopback(address: &Uri) -> bool {
    let host = address.host().unwrap_or_default().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

pub(super) fn uses_tls(address: &Uri) -> bool {
    address.scheme_str() == Some("https")
}

/// Refuses an address on the way to which others could read a token.
pub(super) fn check_private(address: &Uri) -> Result<()> {
    ensure!(
        uses_tls(address) || is_loopback(address),
        Insecure,
        "a token would travel in clear between here and {}; write the address with https://, or \
         accept that with --allow-plaintext (allow_plaintext in the libraries)",
        address.host().unwrap_or_default()
    );
    Ok(())
}

/// Reads an address. If there is a token to protect, one without a scheme means TLS beyond loopback.
pub(super) fn parse(text: &str, protects_token: bool) -> Result<Uri> {
    let read = |url: &str| {
        url.parse::<Uri>().map_err(|_| refusal!(InvalidInput, "{text:?} is not a valid address"))
    };
    if !text.contains("://") {
        let plain = read(&format!("http://{text}"))?;
        let needs_tls = protects_token && !is_loopback(&plain);
        return if needs_tls { read(&format!("https://{text}")) } else { Ok(plain) };
    }
    ensure!(
        text.starts_with("https://") || text.starts_with("http://"),
        InvalidInput,
        "a server's address is written like https://host:50051, not {text:?}"
    );
    let address = read(text)?;
    if protects_token {
        check_private(&address)?;
    }
    Ok(address)
}

#[test]
fn a_token_goes_in_clear_only_to_this_machine() {
    let scheme = |text: &str, protects_token| match parse(text, protects_token) {
        Ok(address) => address.scheme_str().unwrap().to_owned(),
        Err(refusal) => refusal.reason.name().to_owned(),
    };
    for host in ["127.0.0.1", "127.8.9.1", "localhost", "LOCALHOST", "[::1]", "[::ffff:127.0.0.1]"]
    {
        assert_eq!(scheme(&format!("{host}:1"), true), "http", "{host}");
        assert_eq!(scheme(&format!("http://{host}:1"), true), "http", "{host}");
    }
    let lookalikes = ["localhost.example", "127.0.0.1.example", "localhost@example"];
    for host in ["example", "192.0.2.1", "0.0.0.0", "[2001:db8::1]"].iter().chain(&lookalikes) {
        assert_eq!(scheme(&format!("{host}:1"), true), "https", "{host}");
        assert_eq!(scheme(&format!("https://{host}:1"), true), "https", "{host}");
        assert_eq!(scheme(&format!("http://{host}:1"), true), "INSECURE", "{host}");
        assert_eq!(scheme(&format!("{host}:1"), false), "http", "{host}");
    }
    assert_eq!([scheme("ftp://example", false), scheme("a b", true)], ["INVALID_INPUT"; 2]);
}
