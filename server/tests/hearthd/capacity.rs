//! More data, more work and slower clients than the server has room for.

use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use hearth_client::{
    BigUint, Client, EvaluationKey, KeyParameters, LweParameters, MultiExp, PaillierParameters,
    Parameters, Reason, Scheme, SecretKey,
};
use hearth_proto::v1;
use tonic::Code;

use crate::{Running, as_owner, assert_refused, bgv_key, eventually, in_session, table};

/// Keeps `vectors` uploads and as many results, each of about `length` values, and then checks all.
async fn churn(client: Client, parameters: KeyParameters, [vectors, length]: [usize; 2]) {
    let key = SecretKey::generate_insecure(parameters).unwrap();
    let (session, is_ring) =
        (client.create_session(&key).await.unwrap(), key.parameters().ring().is_some());
    let (ones, mut held) = (key.encrypt(&vec![1i64; length]).unwrap(), Vec::new());
    for index in 0..vectors as i64 {
        let x = session.upload(&ones).await.unwrap();
        let result = session
            .evaluate(if is_ring && index == 0 { &x * &x - 1 } else { &x * index })
            .await
            .unwrap();
        held.push((index, x, result));
    }
    for (index, x, result) in held {
        let total = session.evaluate(&x + &result).await.unwrap();
        assert!(session.decrypt(&total).await.unwrap() == vec![index + 1; length]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_working_set_ten_times_the_budget() {
    let store = tempfile::tempdir().unwrap();
    let server = Running::with(&[
        ("STORE", store.path().to_str().unwrap()),
        ("MEMORY", "64 MiB"),
        ("HOST_MEMORY", "64 MiB"),
        ("REQUEST_MEMORY", "128 MiB"),
    ]);
    // Sixteen clients hold 20 vectors of 2 MiB each, and two more use the other schemes.
    let mut kinds = vec![(bgv_key().parameters(), [10, 16 * 4096]); 16];
    kinds.extend([
        (LweParameters::new(4000, 5).into(), [10, 20]),
        (PaillierParameters::new(512).into(), [10, 100]),
    ]);
    let mut clients = Vec::new();
    for (parameters, sizes) in kinds {
        clients.push(tokio::spawn(churn(server.patient_client().await, parameters, sizes)));
    }
    while !clients.iter().all(|client| client.is_finished()) {
        assert!(
            ["hearth_memory_used_bytes", "hearth_host_memory_used_bytes"]
                .iter()
                .all(|series| server.metric(series) <= f64::from(64 << 20))
        );
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    join_all(clients).await.into_iter().for_each(Result::unwrap);
    for series in ["spills", "reloads"].into_iter().flat_map(|name| {
        ["host", "store"].map(|tier| format!(r#"hearth_{name}_total{{tier="{tier}"}}"#))
    }) {
        assert!(server.metric(&series) > 0.0, "{series}");
    }
    // The three budgets, and 128 MiB for the program and its allocator.
    assert!(server.peak_mib() < 2 * 64 + 128 + 128, "{} MiB", server.peak_mib());
}

/// Each stream stays open, so only its header can have been refused.
#[tokio::test]
async fn an_upload_past_the_device_is_refused_at_its_header() {
    let server = Running::with(&[("MEMORY", "64 MiB")]);
    let client = server.client().await;
    let key = SecretKey::generate(Parameters::preset(Scheme::Bgv, 65_536).unwrap()).unwrap();
    let keyless = client.create_keyless_session().await.unwrap();
    let records = stream::iter([table(100 << 20, Vec::new(), "")]).chain(stream::pending());
    let registered = server.rpc().await.register(as_owner(&keyless, records)).await;

    let server = Running::with(&[("MEMORY", "100 MiB")]);
    let session = server.client().await.create_session(&key).await.unwrap();
    let header = Some(v1::upload_key_request::Header {
        key_fingerprint: key.fingerprint().to_vec().into(),
        key: Some(EvaluationKey::Rotation(1).into()),
        seeded: true,
    });
    let first = v1::UploadKeyRequest { header, ..Default::default() };
    let digits = stream::iter([first]).chain(stream::pending());
    let uploaded = server.rpc().await.upload_key(as_owner(&session, digits)).await;
    for status in [registered.unwrap_err(), uploaded.unwrap_err()] {
        assert!(status.message().contains("`memory` setting"), "{status:?}");
    }
}

#[tokio::test]
async fn what_can_never_fit_is_refused_and_not_waited_for() {
    let server = Running::with(&[("MEMORY", "64 MiB"), ("HOST_MEMORY", "1 GiB")]);
    let (session, values) =
        (server.client().await.create_session(&bgv_key()).await.unwrap(), vec![1i64; 200 * 4096]);
    let (x, y) = (session.encrypt(&values).await.unwrap(), session.encrypt(&values).await.unwrap());
    assert_refused(session.evaluate(&x + &y).await, Reason::OutOfCapacity, "device memory");
    assert!(
        session.decrypt(&session.evaluate(&x + &x).await.unwrap()).await.unwrap()
            == vec![2; values.len()]
    );
}

/// It takes a core about this many tenths of a second, and its result is 1.
pub fn work(tenths: usize) -> Vec<MultiExp> {
    let modulus = (BigUint::from(1u8) << 4096u32) - 1u8;
    vec![
        MultiExp {
            modulus,
            bases: vec![2u8.into()],
            exponents: vec![BigUint::from(1u8) << 16_000u32]
        };
        tenths
    ]
}

#[tokio::test(flavor = "multi_thread")]
async fn at_ten_times_capacity_it_sheds_and_recovers() {
    for limit in
        [("TENANT_CALLS", "4"), ("TENANT_QUEUED_SECONDS", "0.1"), ("REQUEST_MEMORY", "1 MiB")]
    {
        let (server, mut cases) = (Running::with(&[limit]), work(1));
        // It makes the request 40 kB long.
        cases.push(MultiExp {
            modulus: 3u8.into(),
            bases: vec![1u8.into(); 20_000],
            exponents: vec![0u8.into(); 20_000],
        });
        let flood = async |client: Client, count| {
            let call = async |index| {
                tokio::time::sleep(Duration::from_millis(index)).await;
                client.multi_exp(&cases).await
            };
            join_all((0..count).map(call)).await
        };
        let (served, shed): (Vec<_>, Vec<_>) =
            flood(server.client().await, 80).await.into_iter().partition(Result::is_ok);
        assert!(!served.is_empty() && !shed.is_empty(), "{limit:?}");
        for outcome in shed {
            let Err(hearth_client::Error::Refused(refusal)) = outcome else {
                panic!("{outcome:?}")
            };
            assert!(refusal.reason == Reason::Overloaded && refusal.retry_after.is_some());
        }
        for outcome in flood(server.patient_client().await, 12).await.into_iter().chain(served) {
            assert_eq!(outcome.unwrap(), [1u8.into(), 1u8.into()]);
        }
        eventually(async || server.metric("hearth_request_memory_used_bytes") == 0.0).await;
        assert!(server.peak_mib() < 300, "{} MiB", server.peak_mib());
    }
}

#[tokio::test]
async fn a_deadline_stops_the_work() {
    let server = Running::with(&[]);
    let client = server.builder().timeout(Duration::from_millis(300)).connect().await.unwrap();
    assert_refused(client.multi_exp(&work(1000)).await, Reason::DeadlineExceeded, "deadline");
    eventually(async || server.metric("hearth_memory_used_bytes") == 0.0).await;
    assert_eq!(server.metric(r#"hearth_operations_total{operation="multiexp"}"#), 0.0);
}

/// tonic's client has a timer of its own that would answer first, so this speaks bare HTTP/2.
#[tokio::test]
async fn a_stock_client_is_told_of_its_deadline() {
    let server = Running::with(&[]);
    let session = server.client().await.create_keyless_session().await.unwrap();
    let socket = tokio::net::TcpStream::connect(server.field("address")).await.unwrap();
    let (mut calls, connection) = h2::client::handshake(socket).await.unwrap();
    tokio::spawn(connection);
    for milliseconds in 1..=30 {
        let request =
            tonic::codegen::http::Request::post("http://localhost/hearth.v1.Hearth/Upload")
                .header("content-type", "application/grpc")
                .header("hearth-session", format!("{:032x}", session.id().0))
                .header("grpc-timeout", format!("{milliseconds}m"));
        calls = calls.ready().await.unwrap();
        let (response, _unfinished) = calls.send_request(request.body(()).unwrap(), false).unwrap();
        let status = tonic::Status::from_header_map(response.await.unwrap().headers()).unwrap();
        assert_eq!(status.code(), Code::DeadlineExceeded);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_long_job_does_not_shut_out_its_tenant() {
    let server = Running::with(&[("TENANT_QUEUED_SECONDS", "0.01")]);
    let client = server.client().await;
    let session = client.create_session(&bgv_key()).await.unwrap();
    let x = session.encrypt(&[2i64]).await.unwrap();
    let _long = tokio::spawn(async move { client.multi_exp(&work(1000)).await });
    eventually(async || server.metric("hearth_queued_work_seconds") > 0.1).await;
    assert_eq!(session.decrypt(&session.evaluate(&x + &x).await.unwrap()).await.unwrap(), [4]);
}

#[tokio::test]
async fn a_stalled_upload_is_refused_and_its_quota_released() {
    let server = Running::with(&[("STALL_SECONDS", "1"), ("TENANT_BYTES", "1500 kB")]);
    let (session, mut rpc) =
        (server.client().await.create_keyless_session().await.unwrap(), server.rpc().await);
    let stalled = stream::iter([table(1_000_000, vec![0; 500_000], "")]).chain(stream::pending());
    let status = rpc.register(in_session(session.id(), stalled)).await.unwrap_err();
    assert!(
        status.code() == Code::DeadlineExceeded && status.message().contains("sent nothing"),
        "{status:?}"
    );
    session.register_table(&[vec![0; 1_000_000]]).await.unwrap();

    // Past the quota, the header alone is enough to be refused.
    let too_large = stream::iter([table(1 << 30, Vec::new(), "")]).chain(stream::pending());
    let status = rpc.register(in_session(session.id(), too_large)).await.unwrap_err();
    assert!(
        status.code() == Code::ResourceExhausted && status.message().contains("`tenant_bytes`"),
        "{status:?}"
    );
    assert!(server.peak_mib() < 200, "{} MiB", server.peak_mib());
}

#[tokio::test]
async fn results_take_their_quota_together_and_return_it_one_by_one() {
    // A ciphertext takes 128 KiB, so there is room for the input and five results.
    let server = Running::with(&[("TENANT_BYTES", "768 KiB")]);
    let session = server.client().await.create_session(&bgv_key()).await.unwrap();
    let x = session.encrypt(&[3i64]).await.unwrap();
    let doubles =
        async |count| session.evaluate_all(&(0..count).map(|_| &x + &x).collect::<Vec<_>>()).await;
    assert_refused(doubles(6).await, Reason::OutOfCapacity, "takes 768.0 KiB");
    let mut held = doubles(5).await.unwrap();
    held.truncate(3);
    assert_refused(doubles(3).await, Reason::OutOfCapacity, "has 256.0 KiB left");
    held.extend(doubles(2).await.unwrap());
    assert_eq!(session.decrypt(&held[4]).await.unwrap(), [6]);
}
