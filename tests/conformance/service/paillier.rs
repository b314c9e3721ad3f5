//! Paillier and Damgård–Jurik, against known answers and plain arithmetic.

use chacha20::ChaCha8Rng;
use futures_util::TryStreamExt;
use hearth_client::{
    BigUint, Complex64, Expr, Handle, PaillierParameters, Plaintext, Reason, SecretKey, Session,
};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tonic::Code;

use super::bare::{assert_status, in_session, upload_bytes};
use super::{Rig, assert_close, assert_refused, linear, number, values};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    known_answers_at_every_level,
    contributors_average_under_one_key,
    every_operation_packed_and_unpacked,
    random_programs_are_right_or_refused,
    overflow_is_refused_exactly_at_the_slot,
    what_paillier_cannot_do_is_named,
    weak_keys_need_the_opt_in,
];

async fn session(rig: &Rig, parameters: PaillierParameters) -> Session {
    rig.keyed(parameters, false).await.1
}

/// Five values to a ciphertext.
fn small() -> PaillierParameters {
    PaillierParameters::new(600).with_slot_bits(64)
}

async fn known_answers_at_every_level(rig: Rig) {
    let vectors: Value =
        serde_json::from_str(include_str!("../../vectors/damgard_jurik.json")).unwrap();
    let [p, q] = ["p", "q"].map(|name| number(&vectors[name]));
    let n = &p * &q;
    for known in vectors["cases"].as_array().unwrap() {
        let s = known["s"].as_u64().unwrap() as u32;
        let [message, randomness, ciphertext] =
            ["message", "randomness", "ciphertext"].map(|name| number(&known[name]));
        let mut parameters = PaillierParameters::new(n.bits() as u32).with_level(s);
        parameters.slots = 1;
        let key = SecretKey::from_primes(parameters, [&p, &q]).unwrap();
        assert_eq!(key.encrypt_known(s, &message, &randomness).unwrap(), ciphertext);
        assert_eq!(key.decrypt_whole(s, &ciphertext).unwrap(), message);

        // The server takes the known ciphertext to 7 − 3·message.
        let (session, width) = (
            rig.client.create_session(&key).await.unwrap(),
            (n.bits() as usize * (s as usize + 1)).div_ceil(8),
        );
        let upload = |value| {
            upload_bytes(&rig, (&key, &session), v1::Integers::encode([&value], width).data)
        };
        let handle = upload(ciphertext).await.unwrap().handle;
        let id = hearth_client::HandleId(hearth_proto::decode_handle(&handle).unwrap());
        let result =
            session.evaluate(&session.open::<i64>(id).await.unwrap() * -3 + 7).await.unwrap();
        let request = v1::DownloadRequest {
            handle: result.id().0.to_be_bytes().to_vec().into(),
            shrink: false,
        };
        let replies =
            HearthClient::new(rig.channel().await).download(in_session(&session, request)).await;
        let bytes = replies
            .unwrap()
            .into_inner()
            .map_ok(|reply| reply.data.to_vec())
            .try_concat()
            .await
            .unwrap();
        let found = key.decrypt_whole(s, &BigUint::from_bytes_be(&bytes)).unwrap();
        assert_eq!((found + message * 3u8) % n.pow(s), 7u8.into());

        for (value, phrase) in
            [(BigUint::ZERO, "not a unit"), (&q * 5u8, "not a unit"), (n.pow(s + 1), "not below")]
        {
            assert_status(upload(value).await, Code::InvalidArgument, phrase);
        }
    }
}

async fn contributors_average_under_one_key(rig: Rig) {
    let key = SecretKey::generate(PaillierParameters::new(2048)).unwrap();
    let (owner, public) =
        (rig.client.create_session(&key).await.unwrap(), key.public_key().unwrap());
    let mut handles = Vec::new();
    for weights in [[1.5, -2.0], [-0.5, 4.0], [2.0, 1.0]] {
        let contributor = rig.client.join_session(owner.id(), None).await.unwrap();
        let id = contributor
            .upload(&public.encrypt(super::within(4.0, &weights)).unwrap())
            .await
            .unwrap()
            .keep();
        handles.push(owner.open::<f64>(id).await.unwrap());
    }
    let total = &handles[0] + &handles[1] + &handles[2];
    assert_eq!(values(&owner, total.clone()).await, [3.0, 3.0]);
    let mean = owner.evaluate(total * (1.0 / 3.0)).await.unwrap();
    let bound = mean.description().error_bound.unwrap();
    assert!(
        bound < 1e-9
            && owner.decrypt(&mean).await.unwrap().iter().all(|value| (value - 1.0).abs() <= bound)
    );
}

async fn every_operation_packed_and_unpacked(rig: Rig) {
    let mut one_slot = small();
    one_slot.slots = 1;
    for parameters in [small(), small().with_level(3).with_slot_bits(128), one_slot] {
        let session = session(&rig, parameters).await;
        linear::assert_every_operation(&session).await;
    }
    let session = session(&rig, PaillierParameters::new(600)).await;
    let x = session.encrypt(&[0.1, -2.5, 1e6, 0.0, 7.0]).await.unwrap();
    assert_close(
        &session,
        &x * &[0.3, -2.0, 1e-6, 5.0, 0.5] + &x - 0.7,
        &[-0.57, 1.8, 1000000.3, -0.7, 9.8],
    )
    .await;
}

/// One random step on values that are known in the clear.
fn random_step(known: &[(Expr<f64>, Vec<f64>)], rng: &mut ChaCha8Rng) -> (Expr<f64>, Vec<f64>) {
    let [(x, a), (y, b)] = [(); 2].map(|()| &known[rng.random_range(0..known.len())]);
    let (kind, whole, size) =
        (rng.random_range(0..7), rng.random_bool(0.6), 10f64.powi(rng.random_range(-1..4)));
    let mut number = || {
        let value: f64 = rng.random_range(-size..size);
        if whole { value.round() } else { value }
    };
    let (scalar, rows) =
        (number(), [(); 7].map(|()| a.iter().map(|_| number()).collect::<Vec<_>>()));
    let each = |other: &[f64], f: fn(f64, f64) -> f64| {
        a.iter().zip(other.iter().cycle()).map(|(&a, &b)| f(a, b)).collect()
    };
    let dot = |row: &Vec<f64>| row.iter().zip(a).map(|(w, a)| w * a).sum::<f64>();
    match kind {
        0 => (x + y, each(b, |a, b| a + b)),
        1 => (x - y.sum(), each(&[b.iter().sum()], |a, b| a - b)),
        2 => (x * scalar, each(&[scalar], |a, b| a * b)),
        3 => (x * &rows[0], each(&rows[0], |a, b| a * b)),
        4 => (x - &rows[0], each(&rows[0], |a, b| a - b)),
        5 => (y + x.dot(&rows[0]), b.iter().map(|b| b + dot(&rows[0])).collect()),
        _ => (x.matrix_product(&rows), rows.iter().map(dot).collect()),
    }
}

async fn random_programs_are_right_or_refused(rig: Rig) {
    // Few bits after the point make the rounding far larger than the oracle's own.
    let mut parameters = small();
    parameters.scale_bits = 10;
    let (session, mut rng, mut admitted) =
        (session(&rig, parameters).await, ChaCha8Rng::seed_from_u64(9), 0);
    for _ in 0..60 {
        let mut known = Vec::new();
        for _ in 0..2 {
            let values: Vec<f64> = (0..7).map(|_| rng.random_range(-100.0..100.0)).collect();
            known.push((Expr::from(&session.encrypt(&values).await.unwrap()), values));
        }
        (0..rng.random_range(2..30))
            .for_each(|_| known.push(random_step(&known[known.len() - 2..], &mut rng)));
        let (expr, expected) = known.pop().unwrap();
        let result: Handle<f64> = match session.evaluate(expr).await {
            Ok(result) => result,
            refused => {
                assert_refused(
                    refused,
                    Reason::RangeExceeded,
                    &["paillier.rs:", "the key holds 64"],
                );
                continue;
            }
        };
        let (found, bound) = (
            session.decrypt_raw(&result).await.unwrap(),
            result.description().error_bound.unwrap(),
        );
        assert!(
            found.len() == 7 && found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= bound),
            "{found:?}"
        );
        admitted += 1;
    }
    assert!((20..55).contains(&admitted), "{admitted} of 60 were admitted");
}

async fn overflow_is_refused_exactly_at_the_slot(rig: Rig) {
    let parameters = PaillierParameters::new(256).with_slot_bits(16);
    let session = session(&rig, parameters).await;
    let x = session.encrypt(Plaintext::new(&[1i64, -1, 1]).with_range(1.0)).await.unwrap();
    assert_eq!(values(&session, &x * 32_767).await, [32_767, -32_767, 32_767]);
    assert_refused(
        session.evaluate(&x * 32_768).await,
        Reason::RangeExceeded,
        &["(multiply)", "17 bits"],
    );
    assert_refused(session.evaluate((&x * 11_000).sum()).await, Reason::RangeExceeded, &["(sum)"]);
    assert_refused(
        session.encrypt(&[40_000i64]).await,
        Reason::RangeExceeded,
        &["the key holds 16"],
    );

    let (_, lenient) = rig.keyed(parameters, true).await;
    let doubled =
        lenient.evaluate(&lenient.encrypt(&[1i64]).await.unwrap() * 40_000 + 1).await.unwrap();
    assert!(doubled.description().warning.as_ref().unwrap().contains("step 0"));
}

async fn what_paillier_cannot_do_is_named(rig: Rig) {
    let mut dense = small();
    dense.slots = dense.capacity();
    let session = session(&rig, dense).await;
    let (x, short) =
        (session.encrypt(&[-3i64; 20]).await.unwrap(), session.encrypt(&[1i64]).await.unwrap());
    assert_eq!(values(&session, &x * -2 - &x + 1).await, [10; 20]);
    for (expr, reason, phrase) in [
        (&x * &x, Reason::Unsupported, "use bgv or bfv"),
        (x.rotate(1), Reason::Unsupported, "no such step"),
        (x.sum(), Reason::Unsupported, "at most 2"),
        (&x + &short, Reason::InvalidInput, "20 and 1"),
        (x.matrix_product(&[[1, 2]]), Reason::InvalidInput, "2 columns"),
    ] {
        assert_refused(session.evaluate(expr).await, reason, &[phrase]);
    }
    assert_refused(
        session.encrypt(&[Complex64::I]).await,
        Reason::InvalidInput,
        &["i64, i128 or f64"],
    );
    assert_refused(
        session.encrypt(Plaintext::new(&[1i64]).wrapping()).await,
        Reason::InvalidInput,
        &["range"],
    );
    let real = session.open::<i64>(session.encrypt(&[0.5]).await.unwrap().keep()).await.unwrap();
    assert_refused(session.decrypt(&real).await, Reason::InvalidInput, &["use f64"]);
    let (foreign, _) = rig.keyed(dense, false).await;
    assert_refused(session.upload(&foreign.encrypt(&[1i64]).unwrap()).await, Reason::WrongKey, &[]);
    assert_refused(
        SecretKey::generate(PaillierParameters::default().with_level(8)),
        Reason::LimitExceeded,
        &["1 to 7"],
    );
}

async fn weak_keys_need_the_opt_in(rig: Rig) {
    assert_refused(SecretKey::generate(small()), Reason::Insecure, &["2048"]);
    let strict = Rig::start(rig.backend, |config| config.allow_insecure = false).await;
    let key = SecretKey::generate_insecure(small()).unwrap();
    assert_refused(
        strict.client.create_session(&key).await,
        Reason::Insecure,
        &["--allow-insecure"],
    );
    let session = strict.client.create_keyless_session().await.unwrap();
    let query = key.query(&session.register_table(&["a"]).await.unwrap(), 0, 2).unwrap();
    assert_refused(session.retrieve(&query).await, Reason::Insecure, &["--allow-insecure"]);
}
