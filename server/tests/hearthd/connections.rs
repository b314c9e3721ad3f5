//! More connections than the server takes.

use super::*;

const WARNING: &str = "closing new connections";

fn crowd(server: &Running, count: usize) -> Vec<TcpStream> {
    (0..count).map(|_| TcpStream::connect(server.field("address")).unwrap()).collect()
}

async fn visit(server: &Running) -> Result<(), Error> {
    server.builder().connect().await?.server_info().await.map(drop)
}

async fn assert_full(server: &Running) {
    // Connections are accepted in order, so this one comes after the crowd.
    let outcome = tokio::time::timeout(Duration::from_secs(60), visit(server)).await.unwrap();
    assert!(matches!(outcome, Err(Error::Transport(_))), "{outcome:?}");
    eventually(async || server.log.lock().contains(WARNING)).await;
}

#[tokio::test]
async fn a_crowd_leaves_files_for_the_store_and_the_metrics() {
    let store = tempfile::tempdir().unwrap();
    let server = Running::limited("ulimit -n 128", &[("STORE", store.path().to_str().unwrap())]);
    let client = server.client().await;
    let crowd = crowd(&server, 150);
    assert_full(&server).await;
    client.create_session(&bgv_key()).await.unwrap();
    assert_eq!(server.metric("hearth_sessions"), 1.0);
    assert_eq!(server.log.lock().matches(WARNING).count(), 1);

    drop(crowd);
    eventually(async || visit(&server).await.is_ok()).await;
}

#[tokio::test]
async fn the_setting_decides_where_the_system_allows() {
    let server = Running::limited("ulimit -S -n 64", &[("MAX_CONNECTIONS", "100")]);
    let _crowd = crowd(&server, 99);
    let last = server.client().await;
    last.server_info().await.unwrap();
    assert_full(&server).await;
}

#[tokio::test]
async fn a_connection_that_makes_no_call_is_closed() {
    let server = Running::with(&[("STALL_SECONDS", "1")]);
    let mut rpc = server.rpc().await;
    rpc.get_server_info(v1::GetServerInfoRequest {}).await.unwrap();
    for greeting in ["", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
        let mut socket = TcpStream::connect(server.field("address")).unwrap();
        socket.write_all(greeting.as_bytes()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
        std::io::copy(&mut socket, &mut std::io::sink()).unwrap();
    }
    rpc.get_server_info(v1::GetServerInfoRequest {}).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn unread_downloads_are_charged_and_then_cut_off() {
    let server = Running::with(&[("STALL_SECONDS", "5"), ("REQUEST_MEMORY", "60 MiB")]);
    let session = server.patient_client().await.create_session(&bgv_key()).await.unwrap();
    let values = vec![1i64; 64 * 4096];
    let x = session.encrypt(&values).await.unwrap();
    let idle = server.metric("hearth_memory_used_bytes");
    let request =
        v1::DownloadRequest { handle: x.id().0.to_be_bytes().to_vec().into(), shrink: false };
    let rpc = server.rpc().await;
    let download = |_| async { rpc.clone().download(as_owner(&session, request.clone())).await };
    let outcomes = futures_util::future::join_all((0..40).map(download)).await;

    // A tenant's half of the memory has room for ten.
    let (unread, shed): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    assert!((1..=10).contains(&unread.len()), "{}", unread.len());
    assert!(
        shed.into_iter()
            .all(|outcome| outcome.unwrap_err().code() == tonic::Code::ResourceExhausted)
    );
    server.await_log("closing a connection that does not read").await;
    eventually(async || {
        server.metric("hearth_request_memory_used_bytes") == 0.0
            && server.metric("hearth_memory_used_bytes") == idle
    })
    .await;
    assert!(session.decrypt(&x).await.unwrap() == values);
}

#[tokio::test]
async fn an_idle_connection_gives_up_its_place_and_its_client_reconnects() {
    let server = Running::with(&[("STALL_SECONDS", "1"), ("MAX_CONNECTIONS", "2")]);
    let session = server.client().await.create_keyless_session().await.unwrap();
    let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
    let programs = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let resting = server.rpc().await.evaluate_stream(in_session(session.id(), programs)).await;
    assert_full(&server).await;

    eventually(async || visit(&server).await.is_ok()).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    session.register_table(&["again"]).await.unwrap();
    sender.send(v1::EvaluateRequest::default()).unwrap();
    resting.unwrap().into_inner().message().await.unwrap().unwrap();
}

#[tokio::test]
async fn reflection_describes_a_refusals_details() {
    use tonic_reflection::pb::v1::ServerReflectionRequest;
    use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
    use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
    use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

    let server = Running::with(&[]);
    let mut reflection = ServerReflectionClient::new(server.channel().await);
    for symbol in ["google.rpc.ErrorInfo", "google.rpc.RetryInfo"] {
        let message_request = Some(MessageRequest::FileContainingSymbol(symbol.into()));
        let request = ServerReflectionRequest { host: String::new(), message_request };
        let replies = reflection.server_reflection_info(futures_util::stream::iter([request]));
        let reply = replies.await.unwrap().into_inner().message().await.unwrap().unwrap();
        let answer = reply.message_response;
        assert!(matches!(answer, Some(MessageResponse::FileDescriptorResponse(_))), "{answer:?}");
    }
}
