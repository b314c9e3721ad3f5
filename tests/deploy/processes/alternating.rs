//! Two replicas serve one session at once, as they may while the ring changes.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::stream;
use hearth_client::{HandleId, Reason, Role, Session, SessionOptions};
use hearth_proto::v1;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::step::Operation;
use tokio::time::{Instant, sleep, sleep_until};
use tonic::Code;

use crate::cluster::{Cluster, Setup, TENANT};
use crate::{assert_refused, eventually, keep_declared, new_key, values};

/// How long a replica may take to honour another's deletion.
const PROMISED_DELAY: Duration = Duration::from_secs(5);

/// Makes one call twice, and makes sure that each replica got it once.
async fn on_both<T>(cluster: &Cluster, method: &str, call: impl AsyncFn() -> T) -> [T; 2] {
    let counts = || cluster.each(|replica| replica.calls(method));
    let goal: Vec<_> = counts().iter().map(|count| count + 1.0).collect();
    let outcomes = [call().await, call().await];
    eventually("the calls alternated", async || counts() == goal).await;
    outcomes
}

fn id_of(object: &v1::Object) -> HandleId {
    HandleId(hearth_proto::decode_handle(&object.handle).unwrap())
}

async fn register(
    cluster: &Cluster,
    session: &Session,
    idempotency_key: &'static str,
    byte: u8,
) -> Result<HandleId, Code> {
    let kind = v1::registration::Kind::Table(v1::Table { records: 1, record_bytes: 1000 });
    let message = v1::RegisterRequest {
        header: Some(kind.into()),
        data: vec![byte; 1000].into(),
        idempotency_key: idempotency_key.into(),
    };
    let reply =
        cluster.rpc().await.register(cluster.request(session, stream::iter([message]))).await;
    reply.map(|reply| id_of(reply.get_ref())).map_err(|status| status.code())
}

async fn retried_uploads_make_one_object(cluster: &Cluster, session: &Session) {
    let twice = |byte| {
        on_both(cluster, "Register", async move || register(cluster, session, "a", byte).await)
    };
    let [first, second] = twice(1).await;
    assert!(first.is_ok() && first == second);
    assert_eq!(twice(2).await, [Err(Code::AlreadyExists); 2]);

    let raced = join_all((0..8).map(|_| register(cluster, session, "b", 1))).await;
    assert!(raced.iter().all(|outcome| outcome.is_ok() && *outcome == raced[0]), "{raced:?}");
    let rivals = join_all((0..8).map(|byte| register(cluster, session, "c", byte))).await;
    assert_eq!(rivals.iter().flatten().count(), 1, "{rivals:?}");
    assert_eq!(cluster.minio.data_files(TENANT, session.id()), 3);

    session.release(&[first.unwrap()]).await.unwrap();
    sleep(PROMISED_DELAY).await;
    assert_eq!(twice(1).await, [Err(Code::AlreadyExists); 2], "a late retry undid a release");
    assert_eq!(cluster.minio.data_files(TENANT, session.id()), 2);
}

async fn a_retried_program_gives_one_result(cluster: &Cluster, session: &Session) {
    let input = keep_declared(session, 4).await;
    let input = Bytes::copy_from_slice(&input.0.to_be_bytes());
    // The first try consumes the input.
    let message = v1::EvaluateRequest {
        steps: vec![Operation::Negate(Kind::Handle(input.clone()).into()).into()],
        outputs: vec![0],
        release: vec![input],
        keep: true,
        idempotency_key: "d".into(),
        ..Default::default()
    };
    let [first, second] = on_both(cluster, "Evaluate", async || {
        let request = cluster.request(session, message.clone());
        id_of(&cluster.rpc().await.evaluate(request).await.unwrap().get_ref().outputs[0])
    })
    .await;
    assert_eq!(first, second);
    assert_eq!(values(session, first).await.unwrap(), [-4]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn retries_hold() {
    let cluster = Cluster::start(Setup::Alternating, 2).await;
    let client = cluster.impatient_client(&cluster.token).await;
    let session = client.create_session(&new_key()).await.unwrap();
    retried_uploads_make_one_object(&cluster, &session).await;
    a_retried_program_gives_one_result(&cluster, &session).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn release_revocation_and_closing_hold() {
    let cluster = Cluster::start(Setup::Alternating, 2).await;
    let (client, key) = (cluster.impatient_client(&cluster.token).await, new_key());
    let [session, closed] =
        [client.create_session(&key).await.unwrap(), client.create_session(&key).await.unwrap()];
    let credential = session.create_credential(Role::Compute).await.unwrap();
    let guest = cluster.impatient_client(&credential.token).await;
    let (released, kept) =
        (session.encrypt(&[5i64]).await.unwrap(), session.encrypt(&[6i64]).await.unwrap());
    let closed_id = closed.id();

    let attempts = async || {
        let read =
            on_both(&cluster, "Download", async || session.decrypt(&released).await.map(drop));
        let join = async |client: &hearth_client::Client, id| {
            on_both(&cluster, "DescribeSession", async || {
                client.join_session(id, None).await.map(drop)
            })
            .await
        };
        [read.await, join(&guest, session.id()).await, join(&client, closed_id).await]
    };
    attempts().await.into_iter().flatten().for_each(Result::unwrap);

    session.release(&[released.id()]).await.unwrap();
    session.revoke_credential(credential.id).await.unwrap();
    closed.close().await.unwrap();
    sleep(PROMISED_DELAY).await;
    let reasons = [Reason::UnknownHandle, Reason::Unauthenticated, Reason::UnknownSession];
    for (outcomes, reason) in attempts().await.into_iter().zip(reasons) {
        outcomes.into_iter().for_each(|outcome| assert_refused(outcome, reason));
    }
    let read = async || session.decrypt(&kept).await.unwrap();
    assert_eq!(on_both(&cluster, "Download", read).await, [[6], [6]]);
    // The other is the public key, which came with the credential.
    assert_eq!(cluster.minio.data_files(TENANT, session.id()), 2);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "tests/deploy/run runs it"]
async fn expiry_and_renewal_hold() {
    const LIFETIME: Duration = Duration::from_secs(8);
    let cluster = Cluster::start(Setup::Alternating, 2).await;
    let (client, key) = (cluster.impatient_client(&cluster.token).await, new_key());
    let create = async || {
        let brief = SessionOptions::default().lifetime(LIFETIME);
        client.create_session_with(&key, brief).await.unwrap()
    };
    let join = async |session: &Session| {
        on_both(&cluster, "DescribeSession", async || client.join_session(session.id(), None).await)
            .await
    };
    let (lapsing, renewed) = (create().await, create().await);
    // Expiry counts in whole seconds.
    let end = Instant::now() + LIFETIME + Duration::from_secs(1);
    for session in [&lapsing, &renewed] {
        assert!(join(session).await.iter().all(Result::is_ok));
    }
    renewed.renew(Duration::from_secs(1000)).await.unwrap();

    sleep_until(end).await;
    for outcome in join(&lapsing).await {
        assert_refused(outcome, Reason::UnknownSession);
    }
    assert!(join(&renewed).await.iter().all(Result::is_ok));
}
