//! The tenant that a client's certificate names.

use sha2::{Digest, Sha256};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use super::{ANONYMOUS, is_tenant_name};

/// Stands between the two parts of a name that had to be rewritten.
const SEPARATOR: &str = "--";

/// The characters that are kept of such a name. With its digest, they fill a tenant's name.
const READABLE_LENGTH: usize = 14;
const DIGEST_BYTES: usize = 12;

/// The tenant of a certificate in DER: its common name, or else its first alternative name.
pub(crate) fn certified_tenant(der: &[u8]) -> Option<String> {
    let certificate = Certificate::from_der(der).ok()?;
    let fields = certificate.tbs_certificate();
    if let Some(name) = fields.subject().common_name().ok()? {
        return tenant_name(&name.value());
    }
    let (_, SubjectAltName(names)) = fields.get_extension().ok()??;
    names.iter().find_map(|name| match name {
        GeneralName::DnsName(text)
        | GeneralName::Rfc822Name(text)
        | GeneralName::UniformResourceIdentifier(text) => tenant_name(text.as_str()),
        _ => None,
    })
}

/// A name that no tenant can have is shortened and given its digest, so that no two share a tenant.
fn tenant_name(name: &str) -> Option<String> {
    if is_tenant_name(name) && name != ANONYMOUS && !name.contains(SEPARATOR) {
        return Some(name.into());
    }
    let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    let readable: String = name.to_lowercase().chars().map(plain).take(READABLE_LENGTH).collect();
    let digest = hex::encode(&Sha256::digest(name)[..DIGEST_BYTES]);
    (!name.is_empty()).then(|| format!("{readable}{SEPARATOR}{digest}"))
}

#[test]
fn different_names_are_different_tenants() {
    let rewritten = tenant_name("Acme").unwrap();
    let long = "a".repeat(41);
    let names =
        ["acme", "Acme", "acme.org", "acme_org", "../acme", "Å", ANONYMOUS, &long, &rewritten];
    let tenants = std::collections::BTreeSet::from(names.map(|name| tenant_name(name).unwrap()));
    assert_eq!(tenants.len(), names.len());
    assert!(tenants.iter().all(|tenant| is_tenant_name(tenant) && tenant != ANONYMOUS));
    assert!(tenants.contains("acme") && rewritten.starts_with("acme--"));
    assert_eq!(tenant_name(""), None);
}
