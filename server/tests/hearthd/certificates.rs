//! TLS, and the tenants that certificates name.

use std::time::Duration;

use hearth_client::planner::Collection;
use hearth_client::{Client, ClientBuilder, HandleId, Reason, Role, SessionId};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use tempfile::TempDir;

use crate::access::new_token;
use crate::fixture::{key, read, stored};
use crate::store::copy_of;
use crate::{Running, answer, assert_refused, bgv_key, collect, contribute};

/// A certificate and its key, in PEM.
struct Identity {
    certificate: String,
    key: String,
}

/// A certificate authority, with a folder for the files of a server that it has certified.
struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap());
        Self { issuer: issuer.unwrap(), folder: tempfile::tempdir().unwrap() }
    }

    fn issue(&self, common_name: Option<&str>, alternative_name: Option<&str>) -> Identity {
        let key = KeyPair::generate().unwrap();
        let names = Vec::from_iter(alternative_name.map(String::from));
        let mut parameters = CertificateParams::new(names).unwrap();
        parameters.distinguished_name = DistinguishedName::new();
        parameters.distinguished_name.push(DnType::OrganizationName, "Tests");
        if let Some(name) = common_name {
            parameters.distinguished_name.push(DnType::CommonName, name);
        }
        let certificate = parameters.signed_by(&key, &self.issuer).unwrap().pem();
        Identity { certificate, key: key.serialize_pem() }
    }

    /// Writes a file into the folder, and returns its path.
    fn file(&self, name: &str, contents: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path.to_str().unwrap().into()
    }

    fn serve_tls(&self, settings: &[(&str, &str)]) -> Running {
        let identity = self.issue(None, Some("127.0.0.1"));
        let certificate = self.file("cert", &identity.certificate);
        let key = self.file("key", &identity.key);
        Running::with(&[&[("TLS_CERT", &*certificate), ("TLS_KEY", &*key)], settings].concat())
    }

    fn serve_mutual_tls(&self, settings: &[(&str, &str)]) -> Running {
        let authority = self.file("ca", &self.issuer.pem());
        self.serve_tls(&[&[("TLS_CLIENT_CA", &*authority)], settings].concat())
    }

    /// A client that trusts this authority, and presents `identity`.
    fn builder(&self, server: &Running, identity: Option<Identity>) -> ClientBuilder {
        let builder = Client::builder(&format!("https://{}", server.field("address")))
            .ca_certificate(self.issuer.pem())
            .allow_insecure(true)
            .retry_for(Duration::ZERO);
        match identity {
            Some(identity) => builder.identity(identity.certificate, identity.key),
            None => builder,
        }
    }

    /// A client with a new certificate, whose common name is `name`.
    fn certified(&self, server: &Running, name: &str) -> ClientBuilder {
        self.builder(server, Some(self.issue(Some(name), None)))
    }
}

async fn tenant(builder: ClientBuilder) -> hearth_client::Result<String> {
    Ok(builder.connect().await?.list_sessions().await?.tenant)
}

#[tokio::test]
async fn mutual_tls_admits_only_certified_clients() {
    let trusted = Authority::new();
    let stranger = Authority::new();
    let plain = trusted.serve_tls(&[]);
    assert_eq!(tenant(trusted.builder(&plain, None)).await.unwrap(), "anonymous");
    assert!(tenant(stranger.builder(&plain, None)).await.is_err());
    assert!(tenant(plain.builder()).await.is_err());

    let mutual = trusted.serve_mutual_tls(&[]);
    assert_eq!(tenant(trusted.certified(&mutual, "acme")).await.unwrap(), "acme");
    for _ in 0..10 {
        for identity in [None, Some(stranger.issue(Some("acme"), None))] {
            let outcome = tenant(trusted.builder(&mutual, identity)).await;
            assert_refused(outcome, Reason::Unauthenticated, "--tls-cert");
        }
    }
}

#[tokio::test]
async fn a_certificate_names_its_tenant_unless_tokens_do_or_nothing_should() {
    let authority = Authority::new();
    let server = authority.serve_mutual_tls(&[]);
    let named = |common, alternative| {
        tenant(authority.builder(&server, Some(authority.issue(common, alternative))))
    };
    assert_eq!(named(Some("acme"), Some("other")).await.unwrap(), "acme");
    assert_eq!(named(None, Some("other")).await.unwrap(), "other");
    assert!(named(Some("../Acme Ltd"), None).await.unwrap().starts_with("___acme_ltd--"));
    assert!(named(Some("anonymous"), None).await.unwrap().starts_with("anonymous--"));
    assert_refused(named(None, None).await, Reason::Unauthenticated, "names no tenant");

    let open = authority.serve_mutual_tls(&[("ALLOW_ANONYMOUS", "true")]);
    assert_eq!(tenant(authority.certified(&open, "acme")).await.unwrap(), "anonymous");

    let (token, entry) = new_token("listed");
    let guarded = authority.serve_mutual_tls(&[("TOKENS_FILE", &authority.file("tokens", &entry))]);
    let certified = authority.certified(&guarded, "acme");
    assert_refused(tenant(certified.clone()).await, Reason::Unauthenticated, "token");
    assert_eq!(tenant(certified.token(token)).await.unwrap(), "listed");
}

#[tokio::test]
async fn certified_tenants_are_kept_apart() {
    let authority = Authority::new();
    let server = authority.serve_mutual_tls(&[("TENANT_SESSIONS", "1")]);
    let acme = authority.certified(&server, "acme").connect().await.unwrap();
    let rival = authority.certified(&server, "rival").connect().await.unwrap();
    let id = acme.create_session(&bgv_key()).await.unwrap().id();
    assert_refused(rival.join_session(id, None).await, Reason::UnknownSession, "");
    assert_refused(rival.close_session_as_tenant(id).await, Reason::UnknownSession, "");
    assert_refused(acme.create_keyless_session().await, Reason::OutOfCapacity, "limit of 1");
    rival.create_keyless_session().await.unwrap();
    assert_eq!(server.metric(r#"hearth_tenant_sessions{tenant="acme"}"#), 1.0);

    let renewed = authority.certified(&server, "acme").connect().await.unwrap();
    assert_eq!(renewed.list_sessions().await.unwrap().sessions[0].id, Some(id));
    assert_refused(renewed.close_session(id, None).await, Reason::PermissionDenied, "owner");
    renewed.close_session_as_tenant(id).await.unwrap();
}

#[tokio::test]
async fn another_tenant_contributes_with_a_credential_even_after_a_restart() {
    let authority = Authority::new();
    let store = tempfile::tempdir().unwrap();
    let settings = [("STORE", store.path().to_str().unwrap())];
    let server = authority.serve_mutual_tls(&settings);
    let acme = authority.certified(&server, "acme").connect().await.unwrap();
    let (collection, key) = collect(&acme, &["x"]).await;
    let id = collection.session_id();
    let session = acme.join_session(id, Some(&key)).await.unwrap();
    let token = session.create_credential(Role::Upload).await.unwrap().token;
    drop(server);

    let server = authority.serve_mutual_tls(&settings);
    let north = authority.certified(&server, "north").token(token).connect().await.unwrap();
    contribute(&collection, &north, "north", 7).await.unwrap();
    assert_refused(
        north.close_session_as_tenant(id).await,
        Reason::PermissionDenied,
        "upload-only",
    );
    let bare = authority.certified(&server, "north").connect().await.unwrap();
    assert_refused(bare.close_session(id, None).await, Reason::UnknownSession, "");

    let acme = authority.certified(&server, "acme").connect().await.unwrap();
    collection.run(&acme, &["x"], &[]).await.unwrap();
    assert_eq!(answer(&collection, &acme, &key).await.unwrap(), "7");
}

#[tokio::test]
async fn what_was_stored_before_certificates_named_tenants_stays_within_reach() {
    let authority = Authority::new();
    let store = copy_of(&stored("store"));
    let server = authority.serve_mutual_tls(&[("STORE", store.path().to_str().unwrap())]);
    let acme = authority.certified(&server, "acme").connect().await.unwrap();
    let session = acme.join_session(SessionId(1), Some(&key("bgv"))).await.unwrap();
    let x = session.open::<i64>(HandleId(1)).await.unwrap();
    assert_eq!(session.decrypt(&x).await.unwrap(), [3, -4]);
    assert!(acme.list_sessions().await.unwrap().sessions.is_empty());

    let survey = Collection::from_bytes(&read("survey.pub")).unwrap().trust_owner();
    let id = survey.session_id();
    let token = String::from_utf8(read("survey.token")).unwrap();
    let west = authority.certified(&server, "west").token(token).connect().await.unwrap();
    let east = authority.certified(&server, "east").connect().await.unwrap();
    for (client, name) in [(&west, "west"), (&east, "east")] {
        survey.put(client, name, &[vec![Some(425)], vec![Some(0)]]).await.unwrap();
    }
    acme.join_session(id, Some(&key("survey"))).await.unwrap().claim().await.unwrap();
    let survey = survey.with_owner(&key("survey")).unwrap();
    assert_refused(east.close_session_as_tenant(id).await, Reason::PermissionDenied, "owner");
    survey.run(&acme, &survey.expressions(), &[]).await.unwrap();
    let (report, _) = survey.get(&acme, &key("survey"), None).await.unwrap();
    assert_eq!(report.contributions.len(), 4);
    acme.close_session(id, Some(&key("survey").session_secret(id))).await.unwrap();

    let new = acme.create_keyless_session().await.unwrap();
    assert!(store.path().join(format!("acme/{}/terms", new.id())).exists());
}
