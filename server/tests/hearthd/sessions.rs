//! Listing and closing a tenant's sessions, and sessions that end with their client.

use std::time::{Duration, SystemTime};

use hearth_client::{Client, Reason, SessionId, SessionOptions};
use hearth_proto::v1;
use tonic::Code;

use crate::access::new_token;
use crate::store::{folder, serving};
use crate::{Running, as_owner, assert_refused, bgv_key, eventually, in_session};

async fn ids(client: &Client) -> Vec<Option<SessionId>> {
    client.list_sessions().await.unwrap().sessions.iter().map(|session| session.id).collect()
}

#[tokio::test]
async fn a_tenant_lists_and_closes_its_own_sessions() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("tokens.toml");
    let (acme_token, acme_entry) = new_token("acme");
    let (rival_token, rival_entry) = new_token("rival");
    std::fs::write(&file, acme_entry + &rival_entry).unwrap();
    for store in ["memory", scratch.path().join("store").to_str().unwrap()] {
        let server = Running::with(&[("TOKENS_FILE", file.to_str().unwrap()), ("STORE", store)]);
        let acme = server.builder().token(&acme_token).connect().await.unwrap();
        let rival = server.builder().token(&rival_token).connect().await.unwrap();
        let empty = acme.create_keyless_session().await.unwrap();
        let full = acme.create_session(&bgv_key()).await.unwrap();
        full.encrypt(&[1i64]).await.unwrap().keep();
        let expiry = full.renew(Duration::from_secs(600)).await.unwrap();

        let list = acme.list_sessions().await.unwrap();
        let [first, second] = &list.sessions[..] else { panic!("{list:?}") };
        assert_eq!((first.id, first.expires_at), (Some(full.id()), Some(expiry)));
        assert!(first.bytes > 10_000 && second.bytes < 1000, "{list:?}");
        assert_eq!(ids(&rival).await, []);
        assert_refused(rival.close_session_as_tenant(full.id()).await, Reason::UnknownSession, "");
        acme.close_session_as_tenant(full.id()).await.unwrap();
        assert_eq!(ids(&acme).await, [Some(empty.id())]);
    }
}

#[tokio::test]
async fn an_anonymous_list_makes_nobody_an_owner() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let creation = v1::CreateSessionRequest { lifetime_seconds: 600, ..Default::default() };
    server.rpc().await.create_session(in_session(SessionId(7), creation)).await.unwrap();
    let id = client.create_keyless_session().await.unwrap().id();
    assert_eq!(ids(&client).await, [None, Some(id)]);
    assert_refused(client.close_session_as_tenant(id).await, Reason::PermissionDenied, "owner");
}

#[tokio::test]
async fn a_session_with_a_damaged_expiry_is_listed() {
    let store = tempfile::tempdir().unwrap();
    let session = serving(&store, &[]).client().await.create_keyless_session().await.unwrap();
    std::fs::write(folder(&store, &session).join("expiry"), b"damaged").unwrap();
    let server = serving(&store, &[]);
    let listed = server.client().await.list_sessions().await.unwrap().sessions.remove(0);
    assert_eq!((listed.id, listed.expires_at), (Some(session.id()), None));
}

#[tokio::test]
async fn a_temporary_session_is_renewed_while_held_and_closed_when_dropped() {
    let server = Running::with(&[("MAX_SESSION_SECONDS", "30")]);
    let client = server.client().await;
    let options = SessionOptions::default().temporary();
    let session = client.create_keyless_session_with(options).await.unwrap();
    let id = session.id();
    let expiry = async || client.session_status(id).await.unwrap().expires_at;
    let first = expiry().await;
    eventually(async || expiry().await > first).await;

    let lasting = Running::with(&[]);
    let client = lasting.client().await;
    let options = SessionOptions::default().temporary();
    drop(client.create_keyless_session_with(options).await.unwrap());
    eventually(async || ids(&client).await.is_empty()).await;
}

#[tokio::test]
async fn a_temporary_session_lasts_minutes_until_it_is_given_a_lifetime() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let options = SessionOptions::default().temporary();
    let session = client.create_keyless_session_with(options).await.unwrap();
    let first = client.session_status(session.id()).await.unwrap().expires_at;
    assert!(first <= SystemTime::now() + Duration::from_secs(180));

    let expiry = session.renew(Duration::from_secs(3600)).await.unwrap();
    let renew = async |lifetime_seconds| {
        let request = v1::RenewSessionRequest { lifetime_seconds, temporary: true };
        server.rpc().await.renew_session(as_owner(&session, request)).await
    };
    renew(0).await.unwrap();
    assert_eq!(renew(5).await.unwrap_err().code(), Code::InvalidArgument);
    let id = session.id();
    drop(session);
    assert_eq!(client.session_status(id).await.unwrap().expires_at, expiry);
}
