//! Sessions that hold many objects.

use std::time::Instant;

use bytes::Bytes;
use hearth_client::SessionId;
use hearth_proto::stored::{ObjectKind, Record, seal};
use hearth_proto::v1;
use tempfile::TempDir;

use crate::store::{folder, serving};
use crate::{Running, in_session};

/// A stored session with bundles whose handles are 1 to `count`.
async fn crowded(count: u128, note_bytes: usize) -> (TempDir, SessionId) {
    let store = tempfile::tempdir().unwrap();
    let server = serving(&store, &[]);
    let session = server.client().await.create_keyless_session().await.unwrap();
    let records = folder(&store, &session).join("records");
    std::fs::create_dir(&records).unwrap();
    for handle in 1..=count {
        let note = vec![1; note_bytes].into();
        let bundle = v1::Bundle { name: handle.to_string(), note, ..Default::default() };
        let record = Record { form: Some(ObjectKind::Bundle(bundle)), ..Record::default() };
        std::fs::write(records.join(format!("object-{handle:032x}")), seal(&record)).unwrap();
    }
    (store, session.id())
}

/// Asks each server in turn for a page, with a stock client's limit of 4 MiB on a message.
async fn list(servers: &[&Running], id: SessionId) -> Vec<u128> {
    let mut handles = Vec::new();
    let mut after = Bytes::new();
    for server in servers.iter().cycle() {
        let request = in_session(id, v1::ListRequest { after });
        let page = server.rpc().await.list(request).await.unwrap().into_inner().objects;
        let Some(last) = page.last() else { break };
        after = last.handle.clone();
        handles
            .extend(page.iter().map(|object| hearth_proto::decode_handle(&object.handle).unwrap()));
    }
    handles
}

#[tokio::test]
async fn pages_fit_a_stock_client_and_follow_on_from_any_replica() {
    for (count, note_bytes) in [(2500, 0), (75, hearth_proto::MAX_NOTE_BYTES)] {
        let (store, id) = crowded(count, note_bytes).await;
        let [first, second] = [(); 2].map(|()| serving(&store, &[]));
        let mut expected = Vec::from_iter(1..=count);
        assert!(list(&[&first], id).await == expected);

        // The first replica's pages are fresh in its memory, and are now out of date.
        let bundle = v1::Bundle { name: "later".into(), ..Default::default() };
        let later = second.rpc().await.commit(in_session(id, bundle)).await.unwrap().into_inner();
        expected.push(hearth_proto::decode_handle(&later.handle).unwrap());
        assert!(list(&[&second, &first], id).await == expected);
    }
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn describe_and_list_by_the_number_of_objects() {
    for count in [100, 10_000, 100_000] {
        let (store, id) = crowded(count, 0).await;
        let server = serving(&store, &[]);
        let mut rpc = server.rpc().await;
        let mut describe = async || {
            let request = v1::DescribeRequest { handle: 1u128.to_be_bytes().to_vec().into() };
            let started = Instant::now();
            rpc.describe(in_session(id, request)).await.unwrap();
            started.elapsed()
        };
        let first = describe().await;
        assert_eq!(list(&[&server], id).await.len() as u128, count);
        let started = Instant::now();
        list(&[&server], id).await;
        let listing = started.elapsed();
        // After this pause a call must read the store again.
        tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        let later = describe().await;
        println!(
            "{count} objects: first Describe {first:.1?}, later {later:.1?}, List {listing:.1?}"
        );
    }
}
