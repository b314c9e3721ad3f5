//! What is different about a store in S3.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use hearth_client::{Client, Reason};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;

use crate::minio::{Minio, credentials};
use crate::site::{Hearthd, Site, get};
use crate::{assert_refused, eventually, new_key, values};

/// Larger files go up in parts.
const PART_BYTES: u64 = 8 << 20;

fn settings(s3: Ipv4Addr, changes: &[(&str, &str)]) -> Vec<(String, String)> {
    let endpoint = format!("http://{s3}:9000");
    let usual = [
        ("HEARTHD_STORE", "s3://bucket/hearth"),
        ("AWS_ENDPOINT", &endpoint),
        ("AWS_ALLOW_HTTP", "true"),
    ];
    let pairs = usual.iter().chain(changes).map(|&(name, value)| (name.into(), value.into()));
    credentials().into_iter().chain(pairs).collect()
}

async fn connect(server: &Hearthd) -> Client {
    Client::builder(&server.url()).retry_for(Duration::ZERO).connect().await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn large_uploads_arrive_whole_or_leave_nothing() {
    let (site, key) = (Site::new(), new_key());
    let minio = Minio::start(&site).await;
    let settings = settings(minio.address, &[]);
    let (writer, reader) = (site.hearthd(10, &settings).await, site.hearthd(11, &settings).await);
    let session = connect(&writer).await.create_session(&key).await.unwrap();
    let numbers: Vec<i64> = (0..1 << 20).map(|_| rand::random_range(-999..999)).collect();
    let id = session.encrypt(&numbers[..]).await.unwrap().keep();
    assert!(minio.data_bytes("anonymous", session.id()) > PART_BYTES);
    let other = connect(&reader).await.join_session(session.id(), Some(&key)).await.unwrap();
    assert!(values(&other, id).await.unwrap() == numbers);

    let kind = v1::registration::Kind::Table(v1::Table { records: 32, record_bytes: 1 << 20 });
    let header = v1::RegisterRequest { header: Some(kind.into()), ..Default::default() };
    let chunk = v1::RegisterRequest { data: vec![1; 1 << 20].into(), ..Default::default() };
    let half = stream::iter([header]).chain(stream::repeat(chunk).take(20));
    let (hang_up, hung_up) = tokio::sync::oneshot::channel::<()>();
    let mut request = tonic::Request::new(half.chain(stream::pending()).take_until(hung_up));
    let id = format!("{:032x}", session.id().0).parse().unwrap();
    request.metadata_mut().insert("hearth-session", id);
    let mut rpc = HearthClient::connect(writer.url()).await.unwrap();
    let upload = tokio::spawn(async move { rpc.register(request).await });
    eventually("a part is stored", async || minio.unfinished_bytes() >= PART_BYTES).await;
    drop(hang_up);
    upload.await.unwrap().unwrap_err();
    eventually("the parts are deleted", async || minio.unfinished_bytes() == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn neither_a_release_nor_an_outage_is_taken_for_damage() {
    let (site, key) = (Site::new(), new_key());
    let minio = Minio::start(&site).await;
    let settings = settings(minio.address, &[]);
    let (writer, reader) = (site.hearthd(10, &settings).await, site.hearthd(11, &settings).await);
    let session = connect(&writer).await.create_session(&key).await.unwrap();
    let [released, kept] = [
        session.encrypt(&[1i64]).await.unwrap().keep(),
        session.encrypt(&[2i64]).await.unwrap().keep(),
    ];

    // The reader has the object's record, and has not fetched its data.
    let other = connect(&reader).await.join_session(session.id(), Some(&key)).await.unwrap();
    let handle = other.open::<i64>(released).await.unwrap();
    session.release(&[released]).await.unwrap();
    assert_refused(other.decrypt(&handle).await, Reason::UnknownHandle);

    drop(minio);
    assert_refused(values(&other, kept).await, Reason::Unavailable);
    assert_refused(other.encrypt(&[3i64]).await, Reason::Unavailable);
    eventually("it stops serving", async || !reader.is_healthy()).await;
    assert!(get(reader.address, 9464, "/live").is_some(), "a restart would not help");
    let _minio = Minio::start(&site).await;
    eventually("it serves again", async || reader.is_healthy()).await;
    assert_eq!(values(&other, kept).await.unwrap(), [2]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn a_bucket_that_hangs_fails_all_calls_together() {
    let (site, key) = (Site::new(), new_key());
    let minio = Minio::start(&site).await;
    let server = site.hearthd(10, &settings(minio.address, &[])).await;
    let session = connect(&server).await.create_session(&key).await.unwrap();
    minio.process.signal("STOP");
    let outcomes = join_all((0..4).map(|_| session.renew(Duration::ZERO))).await;
    outcomes.into_iter().for_each(|outcome| assert_refused(outcome, Reason::Unavailable));
    // The S3 client logs a failure of its own only after its timeout of 30 seconds.
    let log = server.process.log();
    assert!(log.contains("it does not answer") && !log.contains("timed out"), "{log}");

    minio.process.signal("CONT");
    eventually("it serves again", async || server.is_healthy()).await;
    session.renew(Duration::ZERO).await.unwrap();
}

/// Says yes to every request that has no body.
fn start_careless_store(address: Ipv4Addr) {
    let listener = TcpListener::bind((address, 9000)).unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let reply =
                "HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
            socket.write_all(reply.as_bytes()).unwrap();
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn an_unfit_bucket_stops_the_start() {
    let site = Site::new();
    let (minio, careless) = (Minio::start(&site).await, site.address(4));
    start_careless_store(careless);
    for (settings, cause) in [
        (settings(minio.address, &[("HEARTHD_STORE", "s3://absent/hearth")]), "NoSuchBucket"),
        (
            settings(minio.address, &[("AWS_SECRET_ACCESS_KEY", "mistyped")]),
            "SignatureDoesNotMatch",
        ),
        (settings(careless, &[]), "If-None-Match"),
    ] {
        let mut process = site.spawn_hearthd(10, &settings).process;
        assert_eq!(process.exit_status().await, Some(1));
        assert!(process.log().contains(cause) && !process.log().contains("mistyped"), "{cause}");
    }
}
