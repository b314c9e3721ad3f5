//! The check at every decryption: damage gives an error and never a number, and causes no call.

use bytes::Bytes;
use chacha20::ChaCha8Rng;
use hearth_client::{
    Ciphertext, Complex64, Element, Error, HandleId, KeyParameters, LweParameters,
    PaillierParameters, Plaintext, Reason, Scheme, SecretKey, Session,
};
use hearth_proto::v1;
use hearth_proto::v1::hearth_client::HearthClient;
use rand::{RngExt, SeedableRng};

use super::bare::in_session;
use super::{Rig, assert_refused, preset};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    a_flipped_bit_under_every_scheme,
    a_flipped_bit_where_values_fill_the_plaintext,
    a_flipped_bit_in_a_retrieved_record,
    a_ledger_that_does_not_match_its_values,
    a_failure_causes_no_call,
];

/// Whether a bit is among the top ten of a YASHE coefficient, which add to a value and not to its noise.
fn is_plaintext_bit(key: &SecretKey, bit: usize) -> bool {
    let is_yashe = key.parameters().ring().is_some_and(|ring| ring.scheme == Scheme::Yashe);
    is_yashe && bit.checked_sub(64 * 4096).is_some_and(|high| high % 63 >= 53)
}

/// Flips bits one at a time. One that only adds a little noise may leave the values as they were.
fn assert_right_or_refused<T: Element>(
    key: &SecretKey,
    ciphertext: &Ciphertext<T>,
    is_right: impl Fn(&[T]) -> bool,
) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut refused = 0;
    for _ in 0..40 {
        let mut flipped = ciphertext.clone();
        let bit = rng.random_range(0..8 * ciphertext.byte_count());
        if is_plaintext_bit(key, bit) {
            continue;
        }
        flipped.flip_bit(bit);
        match key.decrypt(&flipped) {
            Ok(values) => assert!(is_right(&values), "{key:?} gave a wrong answer"),
            Err(error) => {
                assert_eq!(error.reason(), Some(Reason::DataLoss), "{key:?}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused >= 10, "{key:?} refused {refused}");
}

async fn a_flipped_bit_under_every_scheme(rig: Rig) {
    let full: Vec<i64> = (0..4096).map(|index| index % 150).collect();
    let exact: [(KeyParameters, &[i64]); 7] = [
        (preset(Scheme::Bgv, 4096).into(), &[1, 2, 3]),
        (preset(Scheme::Bgv, 4096).into(), &full),
        (preset(Scheme::Bfv, 4096).into(), &[1, 2, 3]),
        (preset(Scheme::Bfv, 4096).into(), &full),
        (preset(Scheme::Yashe, 4096).into(), &full),
        (PaillierParameters::new(512).into(), &[1, 2, 3]),
        (LweParameters::new(64, 5).into(), &[1, 2, 3]),
    ];
    for (parameters, values) in exact {
        let can_wrap = !matches!(parameters, KeyParameters::Paillier(_));
        let (key, session) = rig.keyed(parameters, false).await;
        let private = Plaintext::new(values);
        for plaintext in [private].into_iter().chain(can_wrap.then(|| private.wrapping())) {
            let fresh = key.encrypt(plaintext).unwrap();
            assert_right_or_refused(&key, &fresh, |found| found == values);
            let x = session.upload(&fresh).await.unwrap();
            let result =
                session.download(&session.evaluate(&x + &x - &x).await.unwrap()).await.unwrap();
            assert_right_or_refused(&key, &result, |found| found == values);
        }
    }

    let (key, session) = rig.keyed(preset(Scheme::Ckks, 4096), false).await;
    let x = session.encrypt(&[1.0, 2.0, 3.0]).await.unwrap();
    assert_right_or_refused(&key, &session.download(&x).await.unwrap(), |_| false);
    assert_right_or_refused(&key, &key.encrypt(&vec![Complex64::I; 2048]).unwrap(), |_| false);
    let (key, session) = rig.keyed(PaillierParameters::new(512), false).await;
    let total = session.evaluate(session.encrypt(&[1.5, 2.0]).await.unwrap().sum()).await.unwrap();
    assert_right_or_refused(&key, &session.download(&total).await.unwrap(), |_| false);
}

async fn a_flipped_bit_where_values_fill_the_plaintext(rig: Rig) {
    let full: Vec<i64> = (0..8192).map(|index| index - 4096).collect();
    for scheme in super::EXACT {
        let (key, owner) = rig.keyed(preset(scheme, 8192), false).await;
        let widest = owner.encrypt(super::within(32_768.0, &full)).await.unwrap();
        let x = owner.encrypt(super::within(4096.0, &full)).await.unwrap();
        let guest = super::leaks::guest_of(&rig, &owner).await;
        let opened = guest.open::<i64>(x.id()).await.unwrap();
        let concealed = guest.evaluate(&opened + 0).await.unwrap();
        for handle in [widest, owner.open(concealed.id()).await.unwrap()] {
            let ciphertext = owner.download_shrunk(&handle).await.unwrap();
            assert_right_or_refused(&key, &ciphertext, |found| found == full);
        }
    }
}

async fn a_flipped_bit_in_a_retrieved_record(rig: Rig) {
    let key = SecretKey::generate_insecure(PaillierParameters::new(256)).unwrap();
    let session = rig.client.create_keyless_session().await.unwrap();
    let table = session.register_table(&[[7; 100], [9; 100]]).await.unwrap();
    let answer = session.retrieve(&key.query(&table, 1, 2).unwrap()).await.unwrap();
    assert_eq!(key.read_answer(&answer).unwrap(), [9; 100]);
    // A damaged stripe's spare byte is zero once in about two hundred times.
    for bit in 0..1024 {
        let mut flipped = answer.clone();
        flipped.flip_bit(bit * 2);
        assert_refused(key.read_answer(&flipped), Reason::DataLoss, &["damaged"]);
    }
}

/// Uploads a ciphertext under a ledger of the caller's, and opens it as the server describes it.
async fn mislabelled<T: Element>(
    rig: &Rig,
    (key, session): &(SecretKey, Session),
    values: &[T],
    ledger: v1::Ledger,
) -> Result<Vec<T>, Error> {
    let ciphertext = key.encrypt(super::within(100.0, values))?;
    let header = v1::upload_request::Header {
        key_fingerprint: key.fingerprint().to_vec().into(),
        ledger: Some(ledger),
        seeded: true,
        ..Default::default()
    };
    let message =
        v1::UploadRequest { header: Some(header), data: Bytes::from(ciphertext.pieces().concat()) };
    let request = in_session(session, futures_util::stream::iter([message]));
    let object = HearthClient::new(rig.channel().await).upload(request).await.unwrap().into_inner();
    let id = HandleId(hearth_proto::decode_handle(&object.handle).unwrap());
    session.decrypt(&session.open(id).await?).await
}

async fn a_ledger_that_does_not_match_its_values(rig: Rig) {
    let honest = v1::Ledger { length: 3, range: Some(100.0), ..Default::default() };
    let lies = [
        v1::Ledger { range: Some(10.0), ..honest.clone() },
        v1::Ledger { length: 2, ..honest.clone() },
        v1::Ledger { length: 1, repeated_value: true, ..honest.clone() },
        v1::Ledger { sealed: vec![7; 76].into(), ..honest.clone() },
    ];
    let exact = rig.keyed(preset(Scheme::Bfv, 4096), false).await;
    let approximate = rig.keyed(preset(Scheme::Ckks, 8192), false).await;
    assert_eq!(
        mislabelled(&rig, &exact, &[1i64, 2, 30], honest.clone()).await.unwrap(),
        [1, 2, 30]
    );
    mislabelled(&rig, &approximate, &[1.0, 2.0, 30.0], honest).await.unwrap();
    for lie in lies {
        let found = mislabelled(&rig, &exact, &[1i64, 2, 30], lie.clone()).await;
        assert_refused(found, Reason::DataLoss, &["damaged"]);
        let found = mislabelled(&rig, &approximate, &[1.0, 2.0, 30.0], lie).await;
        assert_refused(found, Reason::DataLoss, &["damaged"]);
    }
}

async fn a_failure_causes_no_call(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 8192).await;
    let real = session.encrypt(&[Complex64::ONE]).await.unwrap();
    let complex = session.encrypt(&[Complex64::I]).await.unwrap();
    let mut calls = vec![rig.calls().await];
    session.decrypt(&real.real()).await.unwrap();
    calls.push(rig.calls().await);
    assert_refused(session.decrypt(&complex.real()).await, Reason::DataLoss, &["failed the check"]);
    calls.push(rig.calls().await);
    assert_eq!([calls[1] - calls[0], calls[2] - calls[1]], [1.0, 1.0]);
}
