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
