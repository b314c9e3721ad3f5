//! The files of the proxy's TLS secret, as the chart mounts them.

use std::net::Ipv4Addr;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::site::Site;

/// Makes an authority, and a certificate from it for `address`.
pub fn write_secret(site: &Site, address: Ipv4Addr) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (subject, key) =
        (CertificateParams::new([address.to_string()]).unwrap(), KeyPair::generate().unwrap());
    for (name, text) in [
        ("ca.crt", authority.pem()),
        ("tls.crt", subject.signed_by(&key, &authority).unwrap().pem()),
        ("tls.key", key.serialize_pem()),
        ("tls.crt.key", key.serialize_pem()),
    ] {
        site.write(&format!("tls/{name}"), &text);
    }
}
