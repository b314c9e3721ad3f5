//! Knowing a session's id makes nobody its owner.

use std::time::Duration;

use hearth_client::planner::Collection;
use hearth_client::{HandleId, Plaintext, Reason, Role, SessionId};
use hearth_proto::v1;
use tonic::Code;

use crate::access::{new_token, probe};
use crate::fixture::{key, read, stored};
use crate::store::{copy_of, files_below, serving, store_command};
use crate::{
    Running, as_owner, assert_refused, bgv_key, collect, declared, eventually, in_session,
};

/// `UploadKey` is too, but an empty upload is refused as malformed before its caller is looked at.
const FOR_THE_OWNER: [&str; 7] = [
    "RenewSession",
    "CloseSession",
    "ClaimSession",
    "CreateCredential",
    "RevokeCredential",
    "ListCredentials",
    "Download",
];

#[tokio::test]
async fn every_rpc_from_a_visitor_with_and_without_a_tokens_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tokens.toml");
    let (token, entry) = new_token("acme");
    std::fs::write(&file, entry).unwrap();
    for settings in [&[][..], &[("TOKENS_FILE", file.to_str().unwrap())]] {
        let server = Running::with(settings);
        let client = server.builder().token(&token).connect().await.unwrap();
        let session = client.create_session(&bgv_key()).await.unwrap();
        let x = session.encrypt(&[37i64]).await.unwrap();
        for method in hearth_proto::method_names().into_iter().filter(|name| name != "UploadKey") {
            let (code, message) = probe(&server, &method, &token, session.id()).await;
            let is_denied = code == Code::PermissionDenied && message.contains("owner");
            assert_eq!(is_denied, FOR_THE_OWNER.contains(&&*method), "{method}: {message}");
        }
        assert_eq!(session.decrypt(&x).await.unwrap(), [37]);
    }
}

#[tokio::test]
async fn a_visitor_cannot_plant_an_evaluation_key() {
    let server = Running::with(&[]);
    let key = bgv_key();
    let session = server.client().await.create_session(&key).await.unwrap();
    let header = Some(v1::upload_key_request::Header {
        key_fingerprint: key.fingerprint().to_vec().into(),
        key: Some(hearth_client::EvaluationKey::Rotation(1).into()),
        seeded: true,
    });
    let upload =
        futures_util::stream::iter([v1::UploadKeyRequest { header, ..Default::default() }]);
    let status = server.rpc().await.upload_key(in_session(session.id(), upload)).await.unwrap_err();
    assert_eq!(status.code(), Code::PermissionDenied);
}

#[tokio::test]
async fn a_visitor_computes_and_releases_only_what_it_made() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let key = bgv_key();
    let owner = client.create_session(&key).await.unwrap();
    let x = owner.encrypt(declared(&[20])).await.unwrap().keep();
    let visitor = client.join_session(owner.id(), None).await.unwrap();
    let another = client.join_session(owner.id(), None).await.unwrap();
    let ciphertext = key.public_key().unwrap().encrypt(Plaintext::new(&[1i64]).with_range(1.0));
    let y = visitor.upload(&ciphertext.unwrap()).await.unwrap();
    let sum = visitor.evaluate(&visitor.open::<i64>(x).await.unwrap() + &y).await.unwrap();
    assert_refused(visitor.download(&sum).await, Reason::PermissionDenied, "owner");
    let sum = sum.keep();

    assert_refused(visitor.release(&[x]).await, Reason::PermissionDenied, "only what it made");
    assert_refused(another.release(&[sum]).await, Reason::PermissionDenied, "only what it made");
    let release = v1::ReleaseRequest {
        handles: vec![x.0.to_be_bytes().to_vec().into()],
        ..Default::default()
    };
    let status = server.rpc().await.release(in_session(owner.id(), release)).await.unwrap_err();
    assert_eq!(status.code(), Code::PermissionDenied);
    for (handle, value) in [(x, 20), (sum, 21)] {
        let opened = owner.open::<i64>(handle).await.unwrap();
        assert_eq!(owner.decrypt(&opened).await.unwrap(), [value]);
    }
    visitor.release(&[sum]).await.unwrap();
    assert_refused(owner.open::<i64>(sum).await, Reason::UnknownHandle, "");
}

#[tokio::test]
async fn the_secret_is_in_no_public_file_no_stored_file_and_no_log() {
    let store = tempfile::tempdir().unwrap();
    let server = serving(&store, &[("LOG", "debug")]);
    let client = server.client().await;
    let (collection, key) = collect(&client, &["x"]).await;
    let id = collection.session_id();
    let secret = key.session_secret(id);
    let sibling = client.create_session(&key).await.unwrap();
    let closed = client.close_session(id, Some(sibling.secret())).await;
    assert_refused(closed, Reason::PermissionDenied, "owner");
    server.await_log("refused").await;

    let mut places = vec![collection.to_bytes().unwrap(), server.log.lock().clone().into()];
    places.extend(files_below(store.path()).iter().flat_map(std::fs::read));
    for form in [secret.reveal().as_bytes(), &hex::decode(secret.reveal()).unwrap()] {
        assert!(!places.iter().any(|bytes| bytes.windows(form.len()).any(|part| part == form)));
    }
}

#[tokio::test]
async fn ownership_outlives_the_server_and_cannot_be_taken_over() {
    let store = tempfile::tempdir().unwrap();
    let session = serving(&store, &[]).client().await.create_keyless_session().await.unwrap();
    let id = session.id();

    let server = serving(&store, &[]);
    let client = server.client().await;
    assert_refused(client.close_session(id, None).await, Reason::PermissionDenied, "owner");
    let visitor = client.join_session(id, None).await.unwrap();
    assert_refused(visitor.claim().await, Reason::PermissionDenied, "owner");
    let creation = in_session(id, v1::CreateSessionRequest::default());
    let status = server.rpc().await.create_session(creation).await.unwrap_err();
    assert_eq!(status.code(), Code::AlreadyExists);
    let change = as_owner(&session, v1::ClaimSessionRequest { owner_digest: vec![7; 32].into() });
    let status = server.rpc().await.claim_session(change).await.unwrap_err();
    assert_eq!(status.code(), Code::AlreadyExists);

    let secret = session.secret().reveal().parse().unwrap();
    client.join_session_as_owner(id, secret).await.unwrap().close().await.unwrap();
    assert_refused(client.session_status(id).await, Reason::UnknownSession, "");
}

#[tokio::test]
async fn a_version_1_collection_is_open_until_its_owner_claims_it() {
    let store = copy_of(&stored("store"));
    let survey = Collection::from_bytes(&read("survey.pub")).unwrap().trust_owner();
    let id = survey.session_id();
    let first = serving(&store, &[]);
    let second = serving(&store, &[]);
    let elsewhere = second.client().await.join_session(id, None).await.unwrap();
    assert_eq!(elsewhere.credentials().await.unwrap().len(), 1);
    assert_refused(elsewhere.claim().await, Reason::WrongKey, "needs the secret key");

    let client = first.client().await;
    assert!(!client.session_status(id).await.unwrap().has_owner);
    let owner = client.join_session(id, Some(&key("survey"))).await.unwrap();
    owner.claim().await.unwrap();
    owner.claim().await.unwrap();
    assert_refused(elsewhere.clone().close().await, Reason::PermissionDenied, "owner");
    eventually(async || elsewhere.credentials().await.is_err()).await;
    drop((first, second));

    let server = serving(&store, &[]);
    let client = server.client().await;
    assert!(client.session_status(id).await.unwrap().has_owner);
    let visitor = client.join_session(id, None).await.unwrap();
    assert_refused(visitor.renew(Duration::ZERO).await, Reason::PermissionDenied, "owner");
    let granted = visitor.create_credential(Role::Upload).await;
    assert_refused(granted, Reason::PermissionDenied, "owner");
    assert_refused(survey.remove(&client, None, "north").await, Reason::PermissionDenied, "secret");

    let token = String::from_utf8(read("survey.token")).unwrap();
    let contributor = server.builder().token(token).connect().await.unwrap();
    survey.put(&contributor, "west", &[vec![Some(425)], vec![Some(0)]]).await.unwrap();
    let by_visitor = survey.run(&client, &survey.expressions(), &[]).await;
    assert_refused(by_visitor, Reason::PermissionDenied, "token");
    let survey = survey.with_owner(&key("survey")).unwrap();
    survey.run(&client, &survey.expressions(), &[]).await.unwrap();
    let (report, _) = survey.get(&client, &key("survey"), None).await.unwrap();
    assert_eq!(report.contributions.len(), 3);
    crate::close(&server, id, &key("survey")).await;
}

#[tokio::test]
async fn a_damaged_claim_opens_nothing_and_the_session_can_be_closed() {
    let store = copy_of(&stored("store"));
    let id = SessionId(1);
    let key = key("bgv");
    let server = serving(&store, &[]);
    server.client().await.join_session(id, Some(&key)).await.unwrap().claim().await.unwrap();
    drop(server);
    std::fs::write(store.path().join(format!("anonymous/{id}/owner")), b"HEARTHST").unwrap();
    let (status, report) = store_command(&store, &["check"]);
    assert!(status == Some(1) && report.contains("owner"), "{report}");

    let server = serving(&store, &[]);
    let client = server.client().await;
    let opened = async { client.join_session(id, None).await?.open::<i64>(HandleId(1)).await };
    assert_refused(opened.await, Reason::DataLoss, "owner");
    crate::close(&server, id, &key).await;
    assert_eq!(store_command(&store, &["check"]).0, Some(0));
}
