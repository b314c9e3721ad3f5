//! What the server holds a collection to: who commits what, under which name, and how much.

use std::time::Duration;

use futures_util::future::join_all;
use hearth_client::planner::{Choice, Collection, Column, Combine, Plan, Size};
use hearth_client::{Client, Plaintext, Reason, Role, SecretKey, Session};
use hearth_proto::collection::whole_layout;
use hearth_proto::v1;
use prost::Message;
use tonic::{Code, Status};

use crate::store::serving;
use crate::{
    Running, answer, as_owner, assert_refused, collect, contribute, eventually, in_session,
};

/// A collection that stacks tables of one column, `x`.
pub async fn stack(client: &Client, rows: usize, contributors: usize) -> (Collection, SecretKey) {
    let size = Size::Contributions { rows, contributors, combine: Combine::Stack };
    let plan = Plan::new(&["x"], &[Column::new("x", 0, 1000)], size, Choice::Exact).unwrap();
    Collection::create(client, plan, Duration::from_secs(600)).await.unwrap()
}

pub async fn objects(server: &Running, session: &Session) -> Vec<v1::Object> {
    let request = as_owner(session, v1::ListRequest::default());
    server.rpc().await.list(request).await.unwrap().into_inner().objects
}

/// Commits a bundle by a bare call, with a credential's `token`.
pub async fn commit(
    server: &Running,
    collection: &Collection,
    token: &str,
    bundle: v1::Bundle,
) -> Result<v1::Object, Status> {
    let mut request = in_session(collection.session_id(), bundle);
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    server.rpc().await.commit(request).await.map(tonic::Response::into_inner)
}

pub fn empty_bundle(name: &str) -> v1::Bundle {
    v1::Bundle { name: name.into(), ..Default::default() }
}

#[tokio::test]
async fn the_latest_run_is_the_last_committed_whatever_its_name() {
    let store = tempfile::tempdir().unwrap();
    let server = serving(&store, &[]);
    let client = server.client().await;
    let (collection, key) = collect(&client, &["x"]).await;
    let owner = client.join_session(collection.session_id(), Some(&key)).await.unwrap();
    let putting = owner.create_credential(Role::Upload).await.unwrap().token;
    let running = owner.create_credential(Role::Compute).await.unwrap().token;
    let future_run = empty_bundle("run/9999999999999-0000");
    for (token, bundle) in [(&putting, &future_run), (&running, &empty_bundle("contribution/a"))] {
        let status = commit(&server, &collection, token, bundle.clone()).await.unwrap_err();
        assert_eq!(status.code(), Code::PermissionDenied, "{status:?}");
    }
    let first = commit(&server, &collection, &running, future_run.clone()).await.unwrap();

    let replica = serving(&store, &[]);
    let elsewhere = replica.client().await;
    contribute(&collection, &client, "a", 100).await.unwrap();
    collection.run(&elsewhere, &["x"], &[]).await.unwrap();
    let retried = commit(&server, &collection, &running, future_run).await.unwrap();
    assert_eq!(retried.sequence, first.sequence);
    assert_eq!(answer(&collection, &client, &key).await.unwrap(), "100");

    contribute(&collection, &elsewhere, "b", 200).await.unwrap();
    collection.run(&client, &["x"], &[]).await.unwrap();
    assert_eq!(answer(&collection, &elsewhere, &key).await.unwrap(), "150");
}

#[tokio::test]
async fn a_bound_token_has_one_name_and_that_name_one_token() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let (collection, key) = collect(&client, &["x"]).await;
    let owner = client.join_session(collection.session_id(), Some(&key)).await.unwrap();
    let bound = owner.create_contributor_credential("north").await.unwrap();
    let free = owner.create_credential(Role::Upload).await.unwrap();
    let north = server.builder().token(&bound.token).connect().await.unwrap();
    let anyone = server.builder().token(&free.token).connect().await.unwrap();
    let put = |client, name| contribute(&collection, client, name, 5);

    for name in ["North", "south"] {
        assert_refused(put(&north, name).await, Reason::PermissionDenied, r#"only as "north""#);
    }
    for (caller, name) in [(&anyone, "north"), (&anyone, "NORTH"), (&client, "north")] {
        assert_refused(put(caller, name).await, Reason::PermissionDenied, "bound to a token");
    }
    put(&north, "north").await.unwrap();
    assert_refused(put(&north, "north").await, Reason::AlreadyExists, "contributed already");
    put(&anyone, "south").await.unwrap();
    assert_refused(put(&anyone, "South").await, Reason::AlreadyExists, r#""south" has"#);
    // Each contribution is a bundle and one vector, and the refused ones have left nothing.
    assert_eq!(objects(&server, &owner).await.len(), 4);

    owner.revoke_credential(free.id).await.unwrap();
    let [grant] = &owner.credentials().await.unwrap()[..] else { panic!("one should be left") };
    assert_eq!((grant.id, grant.contributor.as_deref()), (bound.id, Some("north")));
    let unprintable = owner.create_contributor_credential("a\nb").await;
    assert_refused(unprintable, Reason::InvalidInput, "control characters");
}

#[tokio::test]
async fn rows_and_contributors_are_limited_at_put() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let (collection, key) = stack(&client, 5, 3).await;
    let put = async |name, rows| collection.put(&client, name, &[vec![Some(1); rows]]).await;
    assert_refused(put("a", 6).await, Reason::LimitExceeded, "from 1 to 5");
    put("a", 3).await.unwrap();
    assert_refused(put("b", 3).await, Reason::LimitExceeded, "room for 2 more of its 5 rows");
    put("b", 1).await.unwrap();
    put("c", 1).await.unwrap();

    let by_visitor = collection.remove(&client, None, "a").await;
    assert_refused(by_visitor, Reason::PermissionDenied, "secret");
    collection.remove(&client, Some(&key), "a").await.unwrap();
    put("a", 1).await.unwrap();
    assert_refused(put("d", 1).await, Reason::LimitExceeded, "limit of 3 contributors");
    assert_eq!(collection.run(&client, &["x"], &[]).await.unwrap().contributions.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn puts_that_race_on_two_replicas_never_pass_the_limit() {
    let store = tempfile::tempdir().unwrap();
    let servers = [serving(&store, &[]), serving(&store, &[])];
    let clients = join_all(servers.iter().map(Running::client)).await;
    let (collection, _) = stack(&clients[0], 100, 3).await;
    contribute(&collection, &clients[1], "first", 1).await.unwrap();
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let callers = names.iter().zip(clients.iter().cycle());
    let outcomes = join_all(callers.map(|(name, at)| contribute(&collection, at, name, 1))).await;

    let mut accepted = vec!["first"];
    for (name, outcome) in names.into_iter().zip(outcomes) {
        match outcome {
            Ok(()) => accepted.push(name),
            refused => assert_refused(refused, Reason::LimitExceeded, "3 contributors"),
        }
    }
    accepted.sort_unstable();
    let report = collection.run(&clients[0], &["x"], &[]).await.unwrap();
    assert_eq!(Vec::from_iter(report.contributions.iter().map(|(name, _)| name)), accepted);
    assert!(accepted.len() <= 3, "{accepted:?}");
}

#[tokio::test]
async fn a_contributor_can_neither_misdescribe_nor_withdraw_a_contribution() {
    let server = Running::with(&[]);
    let client = server.client().await;
    let (collection, key) = stack(&client, 5, 3).await;
    let id = collection.session_id();
    let owner = client.join_session(id, Some(&key)).await.unwrap();
    let token = owner.create_credential(Role::Upload).await.unwrap().token;
    let guest = server.builder().token(&token).connect().await.unwrap();
    let guest = guest.join_session(id, None).await.unwrap();
    let values = key.public_key().unwrap().encrypt(Plaintext::new(&[7i64, 8]).with_range(1000.0));
    let vector = guest.upload(&values.unwrap()).await.unwrap().keep();
    let describing = |rows| v1::Bundle {
        name: "contribution/a".into(),
        handles: vec![vector.0.to_be_bytes().to_vec().into()],
        note: whole_layout(1, rows).encode_to_vec().into(),
    };
    for bundle in [describing(1), empty_bundle("contribution/a")] {
        let status = commit(&server, &collection, &token, bundle).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status:?}");
    }
    let committed = commit(&server, &collection, &token, describing(2)).await.unwrap();

    let bundle = hearth_client::HandleId(hearth_proto::decode_handle(&committed.handle).unwrap());
    guest.release(&[bundle, vector]).await.unwrap();
    collection.run(&client, &["x"], &[]).await.unwrap();
    assert_eq!(answer(&collection, &client, &key).await.unwrap(), "7");
}

#[tokio::test]
async fn the_uploads_of_a_put_that_was_cut_off_are_collected() {
    let store = tempfile::tempdir().unwrap();
    let server = serving(&store, &[("RESULT_SECONDS", "3")]);
    let client = server.client().await;
    let (collection, key) = collect(&client, &["x"]).await;
    contribute(&collection, &client, "a", 100).await.unwrap();
    let owner = client.join_session(collection.session_id(), Some(&key)).await.unwrap();
    let visitor = client.join_session(collection.session_id(), None).await.unwrap();
    let value = key.public_key().unwrap().encrypt(Plaintext::new(&[7i64]).with_range(7.0)).unwrap();
    let owners = owner.upload(&value).await.unwrap().keep();
    let registered = visitor.register_table(&["kept"]).await.unwrap().keep();
    let abandoned = visitor.upload(&value).await.unwrap();
    assert_refused(visitor.persist(&abandoned).await, Reason::Unsupported, "contribution");
    let abandoned = abandoned.keep();
    let by_owner = owner.persist(&owner.open::<i64>(abandoned).await.unwrap()).await;
    assert_refused(by_owner, Reason::Unsupported, "contribution");

    let is_abandoned = |object: &v1::Object| object.handle == abandoned.0.to_be_bytes()[..];
    eventually(async || !objects(&server, &owner).await.iter().any(is_abandoned)).await;
    owner.open::<i64>(owners).await.unwrap();
    owner.open_registered::<hearth_client::Table>(registered).await.unwrap();
    collection.run(&client, &["x"], &[]).await.unwrap();
    assert_eq!(answer(&collection, &client, &key).await.unwrap(), "100");
}
