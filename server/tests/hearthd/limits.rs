//! Input past each limit, to a server that the system gives little memory.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hearth_client::{Reason, Session};
use hearth_proto::v1;
use hearth_proto::v1::operand::Kind;
use hearth_proto::v1::registration::Kind::{Bases, Matrix};
use hearth_proto::v1::step::{Binary, Operation};
use tonic::body::Body;
use tonic::codegen::http;
use tower::ServiceExt;

use crate::{Running, bgv_key, in_session, table};

async fn capped() -> (Running, Session) {
    // The allocator reserves a gigabyte that it never touches.
    let server = Running::limited("ulimit -d 2000000", &[("MEMORY", "4GiB")]);
    let session = server.client().await.create_session(&bgv_key()).await.unwrap();
    (server, session)
}

#[track_caller]
fn assert_past<T>(outcome: Result<T, tonic::Status>, reason: Reason, phrase: &str) {
    let status = outcome.map(drop).unwrap_err();
    let refusal = hearth_proto::from_status(&status).unwrap_or_else(|| panic!("{status:?}"));
    assert!(refusal.reason == reason && refusal.message.contains(phrase), "{refusal:?}");
}

/// Each stream stays open, so only its header can have been refused.
#[tokio::test]
async fn declared_lengths() {
    let (server, session) = capped().await;
    let (mut rpc, id) = (server.rpc().await, session.id());
    let registering = |kind: v1::registration::Kind| v1::RegisterRequest {
        header: Some(kind.into()),
        ..Default::default()
    };
    let (rows, columns, moduli) = (u32::MAX, u32::MAX, vec![7]);
    for first in [
        table(usize::MAX, "", ""),
        registering(Matrix(v1::Matrix { moduli, rows, columns, width: 1, seed: Bytes::new() })),
        registering(Bases(v1::Bases {
            modulus: vec![7].into(),
            count: u32::MAX,
            width: 1,
            exponent_bits: 0,
        })),
    ] {
        let messages = stream::iter([first]).chain(stream::pending());
        assert_past(rpc.register(in_session(id, messages)).await, Reason::LimitExceeded, "");
    }

    let described = rpc.describe_session(in_session(id, v1::DescribeSessionRequest {})).await;
    let key_fingerprint = described.unwrap().into_inner().key_fingerprint;
    for (length, reason) in [(u64::MAX, Reason::LimitExceeded), (1 << 28, Reason::OutOfCapacity)] {
        let header = Some(v1::upload_request::Header {
            key_fingerprint: key_fingerprint.clone(),
            ledger: Some(v1::Ledger { length, ..Default::default() }),
            ..Default::default()
        });
        let first = v1::UploadRequest { header, data: Bytes::new() };
        let messages = stream::iter([first]).chain(stream::pending());
        assert_past(rpc.upload(in_session(id, messages)).await, reason, "");
    }

    let prefix = http_body::Frame::data(Bytes::from_static(b"\0\xff\xff\xff\xff"));
    let frames = stream::iter([Ok::<_, tonic::Status>(prefix)]).chain(stream::pending());
    let request = http::Request::post("/hearth.v1.Hearth/MultiExp")
        .header("content-type", "application/grpc")
        .body(Body::new(http_body_util::StreamBody::new(frames)));
    let response = server.channel().await.oneshot(request.unwrap()).await.unwrap();
    assert_eq!(
        tonic::Status::from_header_map(response.headers()).unwrap().code(),
        tonic::Code::OutOfRange
    );
    assert!(server.peak_mib() < 100, "{} MiB", server.peak_mib());
}

#[tokio::test]
async fn programs_exponents_and_primes() {
    let (server, session) = capped().await;
    let (mut rpc, id) = (server.rpc().await, session.id());
    let x = session.encrypt(crate::declared(&[1])).await.unwrap();
    let squares = |count: u32| {
        let input = Kind::Handle(x.id().0.to_be_bytes().to_vec().into());
        let square = |index: u32| {
            let side = Some(index.checked_sub(1).map_or(input.clone(), Kind::Step).into());
            Operation::Multiply(Binary { left: side.clone(), right: side }).into()
        };
        let steps = (0..count).map(square).collect();
        in_session(
            id,
            v1::EvaluateRequest { steps, outputs: vec![count - 1], ..Default::default() },
        )
    };
    assert_past(rpc.evaluate(squares(4096)).await, Reason::NoiseExhausted, "depth");
    assert_past(rpc.evaluate(squares(4097)).await, Reason::LimitExceeded, "4096");
    assert_past(rpc.evaluate(squares(100_000)).await, Reason::LimitExceeded, "steps");

    let exponent = hearth_client::BigUint::from(1u8) << 65_536;
    let cases = vec![hearth_proto::encode_case(&7u8.into(), &[2u8.into()], &[exponent])];
    let request = v1::MultiExpRequest { cases, registered: None };
    assert_past(rpc.multi_exp(request).await, Reason::LimitExceeded, "65536");

    for (count, phrase) in [(64, "limit is 64"), (1 << 20, "limit is 4096")] {
        let mut parameters = v1::Parameters::from(&bgv_key().parameters().ring().unwrap());
        parameters.primes = vec![65_537; count];
        let request = v1::CreateSessionRequest {
            parameters: Some(parameters),
            key_fingerprint: vec![0; 32].into(),
            ..Default::default()
        };
        let outcome = rpc.create_session(in_session(hearth_client::SessionId(1), request)).await;
        assert_past(outcome, Reason::LimitExceeded, phrase);
    }
    assert_eq!(server.metric("hearth_batch_size_count"), 0.0);
    assert!(server.peak_mib() < 200, "{} MiB", server.peak_mib());
}
