//! BGV over plain LWE.

use hearth_client::{Ciphertext, LweParameters, Plaintext, Reason, SecretKey};
use hearth_proto::v1;
use num_bigint::{BigInt, BigUint};
use num_integer::Integer;
use num_traits::ToPrimitive;
use tonic::Code;

use super::bare::{assert_status, upload_bytes};
use super::{Rig, assert_refused, linear, values};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    the_default_parameters_under_both_keys,
    every_operation,
    noise_grows_within_its_bound_until_a_refusal,
    bad_parameters_and_uploads_are_refused,
];

async fn the_default_parameters_under_both_keys(rig: Rig) {
    let key = SecretKey::generate(LweParameters::default()).unwrap();
    let (session, public) =
        (rig.client.create_session(&key).await.unwrap(), key.public_key().unwrap());
    let (own, theirs) = (
        key.encrypt(&[1i128 << 70, -5]).unwrap(),
        public.encrypt(super::within(2f64.powi(60), &[3i128, -(1 << 60)])).unwrap(),
    );
    assert_eq!((own.byte_count(), theirs.byte_count()), (32 + 2 * 28, 2 * 28 * 9327));
    let (x, y) = (session.upload(&own).await.unwrap(), session.upload(&theirs).await.unwrap());
    let expected = [(1 << 71) + 6 + 5 + (1 << 60), -1000 * (5 + (1 << 60))];
    assert_eq!(values(&session, (&x + &y).matrix_product(&[[2, -1], [0, 1000]])).await, expected);
    assert_refused(
        session.evaluate(&x * (1 << 25)).await,
        Reason::RangeExceeded,
        &["(multiply)", "97 plain bits"],
    );
    assert_refused(
        session.evaluate(&x * &y).await,
        Reason::Unsupported,
        &["lwe cannot", "bgv or bfv"],
    );
}

async fn every_operation(rig: Rig) {
    for (dimension, primes) in [(1, 6), (255, 7), (300, 32)] {
        let (key, session) = rig.keyed(LweParameters::new(dimension, primes), false).await;
        linear::assert_every_operation(&session).await;
        let many: Vec<i64> = (-70..70).collect();
        for ciphertext in
            [key.encrypt(&many), key.public_key().unwrap().encrypt(super::within(70.0, &many))]
        {
            assert_eq!(key.decrypt(ciphertext.as_ref().unwrap()).unwrap(), many);
            assert_eq!(
                session
                    .decrypt(&session.upload(&ciphertext.unwrap()).await.unwrap())
                    .await
                    .unwrap(),
                many
            );
        }
    }
}

/// log2 of the largest phase, by the Chinese remainder theorem.
fn measured_bits(key: &SecretKey, moduli: &[u32], ciphertext: &Ciphertext<i64>) -> f64 {
    let modulus: BigInt = moduli.iter().copied().product();
    let term = |(&residue, &prime): (&u64, &u32)| {
        let rest = &modulus / prime;
        rest.modinv(&prime.into()).unwrap() * rest * residue
    };
    let magnitude = |residues: &Vec<u64>| {
        let phase = residues.iter().zip(moduli).map(term).sum::<BigInt>().mod_floor(&modulus);
        (&modulus - &phase).min(phase).to_f64().unwrap().log2()
    };
    key.reveal_phases(ciphertext).unwrap().iter().map(magnitude).fold(0.0, f64::max)
}

async fn noise_grows_within_its_bound_until_a_refusal(rig: Rig) {
    let mut parameters = LweParameters::new(500, 2);
    parameters.plain_bits = 8;
    let (key, session) = rig.keyed(parameters.clone(), false).await;
    let start = Plaintext::new(&[1i64, -128, 127, 300, 0, 9, 2, 3]).wrapping();
    // A fresh error is about 3, or 80 under the public key, times t.
    for (fresh, least_bits, steps) in
        [(key.encrypt(start), 8.0, 31), (key.public_key().unwrap().encrypt(start), 13.0, 25)]
    {
        let (mut x, mut expected) =
            (session.upload(&fresh.unwrap()).await.unwrap(), [1i8, -128, 127, 44, 0, 9, 2, 3]);
        for _ in 0..=steps {
            let ciphertext = session.download(&x).await.unwrap();
            assert_eq!(key.decrypt(&ciphertext).unwrap(), expected.map(i64::from));
            let measured = measured_bits(&key, &parameters.moduli, &ciphertext);
            assert!((least_bits..=x.description().noise_bits).contains(&measured), "{measured}");
            let tripled = session.evaluate(&x + &x + &x).await;
            if x.description().noise_budget_bits < 3f64.log2() {
                assert_refused(tripled, Reason::NoiseExhausted, &["(add)"]);
                break;
            }
            (x, expected) = (tripled.unwrap(), expected.map(|value| value.wrapping_mul(3)));
        }
        assert!(x.description().noise_budget_bits < 3f64.log2());
    }
}

async fn bad_parameters_and_uploads_are_refused(rig: Rig) {
    let published = LweParameters::new(9326, 32);
    assert_refused(
        SecretKey::generate(published.clone()),
        Reason::Insecure,
        &["1024 bits", "limit is 248"],
    );
    let strict = Rig::start(rig.backend, |config| config.allow_insecure = false).await;
    let weak = SecretKey::generate_insecure(published).unwrap();
    assert_refused(
        strict.client.create_session(&weak).await,
        Reason::Insecure,
        &["--allow-insecure"],
    );
    let mut composite = LweParameters::default();
    composite.moduli.push(9);
    assert_refused(
        SecretKey::generate_insecure(composite),
        Reason::InvalidInput,
        &["9 is not an odd prime"],
    );
    assert_refused(
        SecretKey::generate(LweParameters::new(1 << 20, 7)),
        Reason::LimitExceeded,
        &["32768"],
    );

    let (key, session) = rig.keyed(LweParameters::new(3, 5), false).await;
    let ranged = session.encrypt(&[1i64]).await.unwrap();
    let wrapping = session.encrypt(Plaintext::new(&[1i64]).wrapping()).await.unwrap();
    assert_refused(
        session.evaluate(&ranged + &wrapping).await,
        Reason::InvalidInput,
        &["wraps around"],
    );
    let unreduced = v1::Integers::encode([&BigUint::from(u32::MAX)], 80).data;
    assert_status(
        upload_bytes(&rig, (&key, &session), unreduced).await,
        Code::InvalidArgument,
        "not below its prime",
    );
}
