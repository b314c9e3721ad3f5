//! Commits beside releases, and by callers whom the owner has not invited.

use std::time::Duration;

use hearth_client::planner::Collection;
use hearth_client::{HandleId, Plaintext, Reason, Role};
use hearth_proto::collection::whole_layout;
use hearth_proto::{decode_handle, v1};
use prost::Message;

use crate::collections::{commit, empty_bundle, objects, stack};
use crate::store::serving;
use crate::{Running, answer, as_owner, assert_refused, collect, contribute};

#[tokio::test]
async fn a_bundles_name_is_free_however_often_it_is_released() {
    let store = tempfile::tempdir().unwrap();
    let [server, other] = [(); 2].map(|()| serving(&store, &[]));
    let session = server.client().await.create_keyless_session().await.unwrap();
    let mut rpc = server.rpc().await;
    let bundle = rpc.commit(as_owner(&session, empty_bundle("a"))).await.unwrap().into_inner();
    let handle = HandleId(decode_handle(&bundle.handle).unwrap());
    let elsewhere = other.client().await;
    let elsewhere = elsewhere.join_session_as_owner(session.id(), session.secret().clone());
    let elsewhere = elsewhere.await.unwrap();
    assert_eq!(objects(&other, &session).await.len(), 1);

    // The second replica still has the bundle in memory.
    for releaser in [&session, &elsewhere, &session] {
        releaser.release(&[handle]).await.unwrap();
    }
    rpc.commit(as_owner(&session, empty_bundle("a"))).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_that_races_its_members_release_is_whole_or_refused() {
    let store = tempfile::tempdir().unwrap();
    let servers = [serving(&store, &[]), serving(&store, &[])];
    let client = servers[0].client().await;
    let (collection, key) = stack(&client, 100, 100).await;
    let id = collection.session_id();
    let owner = client.join_session(id, Some(&key)).await.unwrap();
    let token = owner.create_credential(Role::Upload).await.unwrap().token;
    let mut guests = Vec::new();
    for server in &servers {
        let guest = server.builder().token(&token).connect().await.unwrap();
        guests.push(guest.join_session(id, None).await.unwrap());
    }
    let value = key.public_key().unwrap().encrypt(Plaintext::new(&[7i64]).with_range(1000.0));
    let value = value.unwrap();

    for round in 0..60 {
        let vector = guests[0].upload(&value).await.unwrap().keep();
        let bundle = v1::Bundle {
            name: format!("contribution/{round}"),
            handles: vec![vector.0.to_be_bytes().to_vec().into()],
            note: whole_layout(1, 1).encode_to_vec().into(),
        };
        let releasing = async {
            tokio::time::sleep(Duration::from_millis(round as u64 / 6)).await;
            guests[round % 2].release(&[vector]).await.unwrap();
        };
        let (committed, ()) =
            tokio::join!(commit(&servers[0], &collection, &token, bundle.clone()), releasing);
        let listed = objects(&servers[0], &owner).await;
        let has_bundle = listed.iter().any(|object| object.bundle.as_deref() == Some(&bundle));
        let has_member = listed.iter().any(|object| object.handle == bundle.handles[0]);
        assert!(has_bundle == committed.is_ok() && (has_member || !has_bundle), "{committed:?}");
    }
}

#[tokio::test]
async fn a_visitor_commits_only_until_a_credential_has_been_issued() {
    let store = tempfile::tempdir().unwrap();
    let memory = Running::with(&[]);
    let [server, replica] = [(); 2].map(|()| serving(&store, &[]));
    for (owners, visitors) in [(&memory, &memory), (&server, &replica)] {
        let client = owners.client().await;
        let (collection, key) = collect(&client, &["x"]).await;
        let public = Collection::from_bytes(&collection.to_bytes().unwrap()).unwrap().trust_owner();
        let visitor = visitors.client().await;
        contribute(&public, &visitor, "a", 100).await.unwrap();
        public.run(&visitor, &["x"], &[]).await.unwrap();

        let owner = client.join_session(collection.session_id(), Some(&key)).await.unwrap();
        let credential = owner.create_credential(Role::Upload).await.unwrap();
        let guest = visitors.builder().token(credential.token).connect().await.unwrap();
        assert_refused(public.run(&visitor, &["x"], &[]).await, Reason::PermissionDenied, "token");
        contribute(&public, &guest, "b", 200).await.unwrap();
        owner.revoke_credential(credential.id).await.unwrap();
        let restarted = serving(&store, &[]);
        let later = if std::ptr::eq(owners, &memory) { visitor } else { restarted.client().await };
        assert_refused(
            contribute(&public, &later, "c", 1).await,
            Reason::PermissionDenied,
            "token",
        );

        contribute(&collection, &client, "c", 900).await.unwrap();
        public.with_owner(&key).unwrap().run(&client, &["x"], &[]).await.unwrap();
        assert_eq!(answer(&collection, &client, &key).await.unwrap(), "400");
    }
}

#[tokio::test]
async fn commits_and_a_guests_releases_list_no_records() {
    let store = tempfile::tempdir().unwrap();
    let server = serving(&store, &[]);
    let client = server.client().await;
    let (collection, key) = collect(&client, &["x"]).await;
    let owner = client.join_session(collection.session_id(), Some(&key)).await.unwrap();
    let token = owner.create_credential(Role::Compute).await.unwrap().token;
    contribute(&collection, &client, "a", 100).await.unwrap();
    let listed = objects(&server, &owner).await;
    let vector = listed.iter().find(|object| object.ledger.is_some()).unwrap();

    // A call that listed the records would trip over this one.
    let records = crate::store::folder(&store, &owner).join("records");
    std::fs::write(records.join(format!("object-{:032x}", 1)), "damaged").unwrap();
    contribute(&collection, &client, "b", 200).await.unwrap();
    commit(&server, &collection, &token, empty_bundle("run/a")).await.unwrap();
    let guest = server.builder().token(token).connect().await.unwrap();
    let guest = guest.join_session(owner.id(), None).await.unwrap().with_public_operands();
    let x = guest.open::<i128>(HandleId(decode_handle(&vector.handle).unwrap())).await.unwrap();
    guest.release(&[guest.evaluate(&x + &x).await.unwrap().keep()]).await.unwrap();
    assert_eq!(server.metric("hearth_store_damage_total"), 0.0);
}
