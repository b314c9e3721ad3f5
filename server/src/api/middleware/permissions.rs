//! Which methods a credential, a visitor or an outsider may call. All others are for a session's owner.

use hearth_proto::v1::Role;
use hearth_schemes::{Refusal, Result, ensure, refusal};

use crate::Config;

const ANY_GUEST: &[&str] = &["GetServerInfo", "DescribeSession", "Persist", "Commit", "Release"];
const UPLOADING: &[&str] = &["Upload"];
const COMPUTING: &[&str] = &["MultiExp", "MatVec", "Retrieve"];
const EVALUATING: &[&str] = &[
    "Describe",
    "List",
    "Add",
    "Subtract",
    "Multiply",
    "Rotate",
    "Evaluate",
    "EvaluateStream",
    "Check",
];

const LOOKING_UP: &[&str] = &["Lookup", "Search", "EvaluateOprf", "GetDirectory"];

/// What an outsider may call besides, to keep sessions of its own.
const OWNING: &[&str] = &[
    "GetServerInfo",
    "DescribeItem",
    "CreateSession",
    "DescribeSession",
    "RenewSession",
    "CloseSession",
    "UploadKey",
    "Upload",
    "Download",
    "Persist",
    "Release",
];

fn is_among(method: &str, lists: &[&[&str]]) -> bool {
    lists.iter().any(|methods| methods.contains(&method))
}

/// Refuses a method that the holder of a use-only token may not call.
pub(super) fn check_outsider(method: &str) -> Result<()> {
    ensure!(
        is_among(method, &[OWNING, EVALUATING, LOOKING_UP]),
        PermissionDenied,
        "a use-only token cannot make this call"
    );
    Ok(())
}

/// Refuses a method that a credential of this role may not call.
pub(super) fn check_role(role: Role, method: &str) -> Result<()> {
    let (allowed, name) = match role {
        Role::Compute => ([ANY_GUEST, EVALUATING, COMPUTING].as_slice(), "a compute-only"),
        _ => ([ANY_GUEST, UPLOADING].as_slice(), "an upload-only"),
    };
    ensure!(is_among(method, allowed), PermissionDenied, "{name} credential cannot make this call");
    Ok(())
}

/// Whether a caller of the session's tenant may call this method without the session's secret.
pub(super) fn is_open_to_visitors(method: &str) -> bool {
    is_among(method, &[ANY_GUEST, UPLOADING, EVALUATING, COMPUTING, &["Register"]])
}

pub(crate) fn not_the_owner() -> Refusal {
    refusal!(
        PermissionDenied,
        "only the session's owner can do this; it needs the secret key, or else the session's secret"
    )
}

/// Refuses to issue or to take a credential where others could read it.
pub(crate) fn check_private(config: &Config) -> Result<()> {
    ensure!(
        config.can_carry_tokens(),
        Insecure,
        "tokens would travel to this server in clear; its operator can set tls_cert and tls_key, or \
         pass --allow-plaintext to accept that"
    );
    Ok(())
}

#[test]
fn an_open_server_has_credentials_only_where_they_are_private() {
    let listen = ([0, 0, 0, 0], 1).into();
    let open = Config { listen, allow_anonymous: true, ..Config::default() };
    assert_eq!(check_private(&open).unwrap_err().reason, hearth_schemes::Reason::Insecure);
    check_private(&Config { allow_plaintext: true, ..open.clone() }).unwrap();
    check_private(&Config { tls_cert: Some("cert".into()), ..open }).unwrap();
    check_private(&Config::default()).unwrap();
}
