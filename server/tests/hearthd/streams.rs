//! Streams that go slowly, or that outlast their caller's token.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use hearth_client::Reason;
use hearth_proto::v1;
use hearth_schemes::hash::HashParameters;
use tonic::{Code, Streaming};

use crate::access::new_token;
use crate::capacity::work;
use crate::{Running, as_owner, assert_refused, bgv_key, eventually, in_session, table};

fn with_token<T>(token: &str, mut request: tonic::Request<T>) -> tonic::Request<T> {
    request.metadata_mut().insert("authorization", format!("Bearer {token}").parse().unwrap());
    request
}

#[tokio::test(flavor = "multi_thread")]
async fn one_tenants_slow_uploads_leave_the_device_to_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tokens.toml");
    let [(slow, first), (other, second)] = ["slow", "other"].map(new_token);
    std::fs::write(&file, first + &second).unwrap();
    let server = Running::with(&[("TOKENS_FILE", file.to_str().unwrap()), ("MEMORY", "64 MiB")]);
    let open = async |token| {
        let client = server.builder().token(token).connect().await.unwrap();
        client.create_keyless_session().await.unwrap()
    };
    let session = open(&slow).await;
    let rpc = server.rpc().await;
    let mut uploads = tokio::task::JoinSet::new();
    for _ in 0..8 {
        let messages = stream::iter([table(8 << 20, "", "")]).chain(stream::pending());
        let request = with_token(&slow, in_session(session.id(), messages));
        let mut rpc = rpc.clone();
        uploads.spawn(async move { rpc.register(request).await });
    }
    for _ in 0..6 {
        let status = uploads.join_next().await.unwrap().unwrap().unwrap_err();
        assert!(status.message().contains("share of the device"), "{status:?}");
    }
    assert!(server.metric("hearth_memory_used_bytes") < f64::from(17 << 20));
    assert_refused(session.register_table(&[vec![1; 1 << 20]]).await, Reason::Overloaded, "share");
    // This is more than a tenant's share, and fits since it is alone.
    open(&other).await.register_table(&[vec![1; 24 << 20]]).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_downloads_hold_only_their_tenants_share() {
    let server = Running::with(&[("MEMORY", "128 MiB")]);
    let session = server.client().await.create_session(&bgv_key()).await.unwrap();
    let idle = server.metric("hearth_memory_used_bytes");
    let x = session.encrypt(&vec![1i64; 160 * 4096]).await.unwrap();
    assert!(server.metric("hearth_memory_used_bytes") - idle > f64::from(16 << 20));
    let request =
        v1::DownloadRequest { handle: x.id().0.to_be_bytes().to_vec().into(), shrink: false };
    let download = async || server.rpc().await.download(as_owner(&session, request.clone())).await;
    let unread = download().await.unwrap();
    let status = download().await.unwrap_err();
    assert!(status.message().contains("share of the device"), "{status:?}");
    drop(unread);
    eventually(async || download().await.is_ok()).await;
}

#[tokio::test]
async fn an_upload_that_trickles_is_cut_off() {
    let server = Running::with(&[("STALL_SECONDS", "1")]);
    let session = server.client().await.create_keyless_session().await.unwrap();
    let drip = |_| async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        v1::RegisterRequest { data: vec![0].into(), ..Default::default() }
    };
    let messages = stream::iter([table(200, "", "")]).chain(stream::iter(0..200).then(drip));
    let status = server.rpc().await.register(in_session(session.id(), messages)).await.unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded, "{status:?}");
}

/// A stream that has hashed one block, and what sends it another.
async fn hash_stream(server: &Running, token: &str) -> (impl Fn(), Streaming<v1::HashResponse>) {
    let parameters = HashParameters { bits: 512, words: 1, ..HashParameters::default() };
    let block = v1::HashRequest {
        parameters: Some((&parameters).into()),
        data: vec![1; parameters.block_bytes()].into(),
    };
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let send = move || sender.send(block.clone()).unwrap();
    send();
    let messages = stream::poll_fn(move |context| receiver.poll_recv(context));
    let request = with_token(token, tonic::Request::new(messages));
    let mut replies = server.rpc().await.hash(request).await.unwrap().into_inner();
    replies.message().await.unwrap().unwrap();
    (send, replies)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hash_stream_is_shed_behind_a_lasting_backlog() {
    let server = Running::with(&[("TENANT_QUEUED_SECONDS", "0.1"), ("STALL_SECONDS", "1")]);
    let (send, mut replies) = hash_stream(&server, "none").await;
    let mut jobs = tokio::task::JoinSet::new();
    for _ in 0..3 {
        let client = server.client().await;
        jobs.spawn(async move { client.multi_exp(&work(100)).await });
    }
    eventually(async || {
        server.metric(r#"hearth_tenant_calls{tenant="anonymous"}"#) == 4.0
            && server.metric("hearth_queued_work_seconds") > 2.0
    })
    .await;
    send();
    assert_eq!(replies.message().await.unwrap_err().code(), Code::ResourceExhausted);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hash_stream_ends_with_its_token() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("tokens.toml");
    let [(token, before), (_, after)] = ["acme", "acme"].map(new_token);
    std::fs::write(&file, before).unwrap();
    let server = Running::with(&[("TOKENS_FILE", file.to_str().unwrap())]);
    let (send, mut replies) = hash_stream(&server, &token).await;

    std::fs::write(&file, after).unwrap();
    let client = server.builder().token(&token).connect().await.unwrap();
    eventually(async || client.server_info().await.is_err()).await;
    send();
    assert_eq!(replies.message().await.unwrap_err().code(), Code::Unauthenticated);
}
