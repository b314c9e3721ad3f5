//! Small inputs of the kinds that other libraries get silently wrong.

use hearth_client::{Expr, Handle, Plaintext, Reason, Scheme, Session};

use super::{EXACT, Rig, assert_close, assert_refused, preset, values, within};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    noise_runs_out,
    correlated_noise,
    range_wraps,
    depth_runs_out,
    levels_and_scales_differ,
    bgv_correction_factor,
    two_slot_rows,
    longer_than_one_ciphertext,
    spare_slots,
    zero_ciphertext,
    rotation_after_a_product,
    one_handle_twice,
    keys_of_two_clients,
    large_objects,
];

/// Repeats `step` until it is refused, checks each result modulo t, and returns how many there
/// were.
async fn repeat_until_refused(
    session: &Session,
    start: &[i64],
    step: fn(&Handle<i64>) -> Expr<i64>,
    plain: fn(i64) -> i64,
) -> usize {
    let t = session.parameters().unwrap().ring().unwrap().plain_moduli[0] as i64;
    let (mut x, mut expected) =
        (session.encrypt(Plaintext::new(start).wrapping()).await.unwrap(), start.to_vec());
    for count in 0..300 {
        x = match session.evaluate(step(&x)).await {
            Ok(next) => next,
            refused => {
                assert_refused(
                    refused,
                    Reason::NoiseExhausted,
                    &["cases.rs:", "noise budget", "degree 8192", "would fit"],
                );
                return count;
            }
        };
        expected.iter_mut().for_each(|value| *value = plain(*value) % t);
        let found: Vec<_> =
            session.decrypt(&x).await.unwrap().iter().map(|value| value.rem_euclid(t)).collect();
        assert_eq!(found, expected);
    }
    panic!("never refused");
}

async fn noise_runs_out(rig: Rig) {
    for scheme in EXACT {
        let mut parameters = hearth_client::Parameters::seal_default(scheme, 4096).unwrap();
        parameters.plain_moduli = vec![1_032_193];
        let (_, session) = rig.keyed(parameters, false).await;
        assert!(repeat_until_refused(&session, &[2, 3], |x| x.square(), |x| x * x).await >= 1);
    }
}

async fn correlated_noise(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 4096).await;
        assert!(repeat_until_refused(&session, &[1], |x| x + x, |x| 2 * x).await > 35);
    }
}

async fn range_wraps(rig: Rig) {
    let salaries: Vec<i128> = (0..100_000).map(|i| 2_500_000 + i * 7919 % 17_500_000).collect();
    let (sum, squares) =
        (salaries.iter().sum::<i128>(), salaries.iter().map(|x| x * x).sum::<i128>());

    let (_, narrow) =
        rig.keyed(preset(Scheme::Bgv, 8192).with_plain_moduli(1, 45).unwrap(), false).await;
    let x = narrow.encrypt(&salaries).await.unwrap();
    assert_eq!(values(&narrow, x.sum()).await, [sum]);
    assert_refused(
        narrow.evaluate(x.square().sum()).await,
        Reason::RangeExceeded,
        &["(multiply)", "wrap", "3 plaintext moduli of 23 bits, would fit"],
    );
    assert_refused(
        rig.session(Scheme::Bfv, 4096).await.encrypt(&salaries).await,
        Reason::RangeExceeded,
        &["the key holds 16.0"],
    );

    let (_, wide) =
        rig.keyed(preset(Scheme::Bfv, 8192).with_plain_moduli(2, 36).unwrap(), false).await;
    let x = wide.encrypt(&salaries).await.unwrap();
    assert_eq!(values(&wide, x.square().sum()).await, [squares]);
}

async fn depth_runs_out(rig: Rig) {
    let chain = async |session: &Session| {
        let (x, y) = (
            session.encrypt(&[4i64; 5]).await.unwrap(),
            session.encrypt(&[4i64, 3, 2, 1, 0]).await.unwrap(),
        );
        &x * &y * &y * &y
    };
    for scheme in EXACT {
        let small = rig.session(scheme, 4096).await;
        let phrases =
            ["(multiply)", "needs multiplicative depth 3", "allow 1", "degree 8192 would fit"];
        assert_refused(small.evaluate(chain(&small).await).await, Reason::NoiseExhausted, &phrases);
        let large = rig.session(scheme, 8192).await;
        assert_eq!(values(&large, chain(&large).await).await, [256, 108, 32, 4, 0]);
    }
}

async fn levels_and_scales_differ(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 8192).await;
    let (x, one) =
        (session.encrypt(&[42.0]).await.unwrap(), session.encrypt(&[1.0]).await.unwrap());
    let rescaled = session.evaluate((&x * &[1.0]).drop_prime()).await.unwrap();
    assert_eq!((rescaled.description().primes, one.description().primes), (3, 4));
    assert_close(&session, &rescaled * &one, &[42.0]).await;
    assert_close(&session, &rescaled + &one, &[43.0]).await;
    assert_close(&session, &x * &one - &one + &rescaled * 0.5, &[62.0]).await;
    for (operand, value) in [(rescaled, 42.0), (one, 1.0)] {
        assert_eq!(
            session.open::<f64>(operand.id()).await.unwrap().description(),
            operand.description()
        );
        assert_close(&session, &operand * 1.0, &[value]).await;
    }
}

async fn bgv_correction_factor(rig: Rig) {
    let session = rig.session(Scheme::Bgv, 8192).await;
    let x = session.encrypt(&[3i64]).await.unwrap();
    let lowered = x.square().drop_prime();
    assert_eq!(values(&session, &lowered + &x).await, [12]);
    assert_eq!(values(&session, &lowered - &x).await, [6]);
    assert_eq!(values(&session, x.drop_prime().square() - &lowered + 7).await, [7]);
}

async fn two_slot_rows(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 8192).await;
        assert_eq!(
            values(&session, session.encrypt(&[1i64; 8192]).await.unwrap().sum()).await,
            [8192]
        );
    }
}

async fn longer_than_one_ciphertext(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 8192).await;
        let x = session.encrypt(&[1i64; 784]).await.unwrap();
        assert_eq!(values(&session, x.matrix_product(&vec![[1; 784]; 192])).await, [784; 192]);
    }
    let session = rig.session(Scheme::Ckks, 8192).await;
    let x = session.encrypt(&[1.0; 784]).await.unwrap();
    assert_close(&session, x.matrix_product(&vec![[1.0; 784]; 192]), &[784.0; 192]).await;
}

async fn spare_slots(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 8192).await;
        let x = session.encrypt(&[1i64, 2, 3]).await.unwrap();
        let total = (&x + 5).sum();
        assert_eq!(values(&session, total.clone()).await, [21]);
        // Adding a full vector of zeros, or rotating the rows by nothing, shows every slot.
        assert_eq!(values(&session, &total + &[0; 8192]).await, [21; 8192]);
        for (expr, expected) in
            [(&x - &total, [-20, -19, -18]), (x.matrix_product(&[[1, 1, 1]; 3]), [6; 3])]
        {
            let slots = values(&session, expr.rotate_rows(0)).await;
            assert_eq!((&slots[..3], &slots[3..]), (&expected[..], &[0; 8189][..]));
        }
    }
}

#[allow(clippy::eq_op)]
async fn zero_ciphertext(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 8192).await;
        let x = session.encrypt(&[5i64, -7]).await.unwrap();
        for zero in [&x - &x, &x * 0, &x * &[0, 0], x.matrix_product(&[[0; 2]; 2]), (&x - &x) * &x]
        {
            assert_eq!(values(&session, zero).await, [0, 0]);
        }
    }
    let session = rig.session(Scheme::Ckks, 8192).await;
    let x = session.encrypt(&[5.0, -7.0]).await.unwrap();
    for zero in [&x - &x, &x * 0.0, &x * &[0.0, 0.0]] {
        assert_close(&session, zero, &[0.0, 0.0]).await;
    }
}

async fn rotation_after_a_product(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 8192).await;
        let squares = session.encrypt(&[1i64, 2, 3, 4]).await.unwrap().square();
        assert_eq!(values(&session, squares.rotate(1)).await, [4, 9, 16, 1]);
        assert_eq!(values(&session, squares.rotate_rows(1)).await[..4], [4, 9, 16, 0]);
    }
    let session = rig.session(Scheme::Ckks, 8192).await;
    let squares = session.encrypt(&[1.0, 2.0, 3.0, 4.0]).await.unwrap().square();
    assert_close(&session, squares.rotate(1), &[4.0, 9.0, 16.0, 1.0]).await;
}

async fn one_handle_twice(rig: Rig) {
    for scheme in EXACT {
        let session = rig.session(scheme, 4096).await;
        let x = session.encrypt(&[6i64, -5]).await.unwrap();
        assert_eq!(values(&session, &x * &x).await, [36, 25]);
        assert_eq!(values(&session, &x + &x).await, [12, -10]);
        assert_eq!(session.decrypt(&x).await.unwrap(), [6, -5]);
    }
}

async fn keys_of_two_clients(rig: Rig) {
    let ((a_key, a), (b_key, b)) = (
        rig.keyed(preset(Scheme::Bgv, 4096), false).await,
        rig.keyed(preset(Scheme::Bgv, 4096), false).await,
    );
    let (three, four) = (a.encrypt(&[3i64]).await.unwrap(), a.encrypt(&[4i64]).await.unwrap());
    let (five, six) = (b.encrypt(&[5i64]).await.unwrap(), b.encrypt(&[6i64]).await.unwrap());
    assert_eq!(
        tokio::join!(values(&a, &three * &four), values(&b, &five * &six)),
        (vec![12], vec![30])
    );
    assert_refused(a.evaluate(&three * &five).await, Reason::UnknownHandle, &["another session"]);
    let foreign = b_key.encrypt(&[1i64]).unwrap();
    assert_refused(a.upload(&foreign).await, Reason::WrongKey, &["another key"]);
    assert_refused(a_key.decrypt(&foreign), Reason::WrongKey, &["another key"]);
}

async fn large_objects(rig: Rig) {
    let parameters = hearth_client::Parameters::seal_default(Scheme::Bfv, 32_768).unwrap();
    let (key, session) = rig.keyed(parameters.clone(), false).await;
    let plain: Vec<i64> = (0..32_768).collect();
    let ciphertext = key.public_key().unwrap().encrypt(within(32_768.0, &plain)).unwrap();
    assert!(ciphertext.byte_count() > 6_300_000);
    let returned = session.download(&session.upload(&ciphertext).await.unwrap()).await.unwrap();
    assert_eq!(
        (returned.byte_count(), key.decrypt(&returned).unwrap()),
        (ciphertext.byte_count(), plain)
    );

    // Each rotation key takes 126 MB here, so a server with 200 MiB, and no host memory for them to
    // spill to, refuses the second at its header.
    let small = Rig::start(rig.backend, |config| {
        config.memory = "200 MiB".parse().ok();
        config.host_memory = "0".parse().ok();
    });
    let small = small.await;
    let (_, session) = small.keyed(parameters, false).await;
    let keys: Vec<_> = (1..=18).map(hearth_client::EvaluationKey::Rotation).collect();
    assert_refused(
        session.upload_keys(&keys).await,
        Reason::OutOfCapacity,
        &["of device memory is needed"],
    );
}
