//! Which methods a credential or a visitor may call. All others are for a session's owner.

use hearth_proto::v1::Role;
use hearth_schemes::{Refusal, Result, ensure, refusal};

use crate::Config;

const ANY_GUEST: &[&str] = &["GetServerInfo", "DescribeSession", "Persist", "Commit", "Release"];
const UPLOADING: &[&str] = &["Upload"];
const COMPUTING: &[&str] = &[
    "Describe",
    "List",
    "Add",
    "Subtract",
    "Multiply",
    "Rotate",
    "Evaluate",
    "EvaluateStream",
    "Check",
    "MultiExp",
    "MatVec",
    "Retrieve",
];

/// Refuses a method that a credential of this role may not call.
pub(super) fn check_role(role: Role, method: &str) -> Result<()> {
    let (allowed, name) = match role {
        Role::Compute => (COMPUTING, "a compute-only"),
        _ => (UPLOADING, "an upload-only"),
    };
    ensure!(
        ANY_GUEST.contains(&method) || allowed.contains(&method),
        PermissionDenied,
        "{name} credential cannot make this call"
    );
    Ok(())
}

/// Whether a caller of the session's tenant may call this method without the session's secret.
pub(super) fn is_open_to_visitors(method: &str) -> bool {
    [ANY_GUEST, UPLOADING, COMPUTING, &["Register"]].iter().any(|methods| methods.contains(&method))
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
