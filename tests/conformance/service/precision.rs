//! CKKS answers within a tolerance, or refuses and says what to do.

use chacha20::ChaCha8Rng;
use hearth_client::{
    Error, Expr, Handle, Parameters, Plaintext, Reason, Scheme, Session, Tolerance,
};
use rand::{RngExt, SeedableRng};

use super::{Rig, assert_refused, values, within};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    every_magnitude_is_as_good_as_one,
    cancellation_is_refused_with_advice_that_works,
    a_small_network_has_a_realistic_error,
    a_refusal_points_at_the_callers_line,
];

#[track_caller]
fn assert_five_digits(found: Vec<f64>, expected: &[f64]) {
    let is_close = |(found, expected): (&f64, &f64)| (found / expected - 1.0).abs() < 1e-5;
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_close), "{found:?}");
}

async fn every_magnitude_is_as_good_as_one(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 8192).await;
    for is_declared in [false, true] {
        let encrypt = async |values: &[f64]| {
            let plaintext =
                if is_declared { within(values[1], values) } else { Plaintext::new(values) };
            session.encrypt(plaintext).await.unwrap()
        };
        let huge = encrypt(&[6e12, 9e12]).await;
        let large = encrypt(&[5e11, 1e12]).await;
        let tiny = encrypt(&[1e-10, 3e-10]).await;
        assert_five_digits(session.decrypt(&tiny).await.unwrap(), &[1e-10, 3e-10]);
        let cases: [(Expr<f64>, &[f64]); 10] = [
            (&huge * 1e-12, &[6.0, 9.0]),
            (&large * 1e-13, &[0.05, 0.1]),
            (&tiny * 1e10 + 1.0, &[2.0, 4.0]),
            (&tiny * &tiny, &[1e-20, 9e-20]),
            (&huge * &large, &[3e24, 9e24]),
            (&huge * &tiny, &[600.0, 2700.0]),
            (&huge * &[1e-12, 2e-12], &[6.0, 18.0]),
            (&tiny + 1e12, &[1e12, 1e12]),
            (tiny.matrix_product(&[[1e-9, 1e-9]]), &[4e-19]),
            ((&huge - &large).sum(), &[1.35e13]),
        ];
        for (expr, expected) in cases {
            assert_five_digits(values(&session, expr).await, expected);
        }
    }
}

/// The manual's formula, on ten values whose variance is 8.25.
async fn variance(session: &Session, offset: f64) -> Handle<f64> {
    let values: Vec<_> = (0..10).map(|index| offset + f64::from(index)).collect();
    let x = session.encrypt(&values).await.unwrap();
    session.evaluate(x.square().sum() * 0.1 - (x.sum() * 0.1).square()).await.unwrap()
}

async fn cancellation_is_refused_with_advice_that_works(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 8192).await;
    assert_five_digits(session.decrypt(&variance(&session, 0.0).await).await.unwrap(), &[8.25]);

    let result = variance(&session, 1e6).await;
    let Err(Error::Refused(refusal)) = session.decrypt(&result).await else { panic!("no refusal") };
    assert_eq!(refusal.reason, Reason::Imprecise);
    let atol = refusal.message.split("An atol of ").nth(1).unwrap().split(' ').next().unwrap();
    let atol = atol.parse().unwrap();
    let found = session.decrypt_within(&result, Tolerance::new(0.0, atol).unwrap()).await.unwrap();
    assert!((found[0] - 8.25).abs() <= atol);

    let result = variance(&session, 3e3).await;
    assert_refused(session.decrypt(&result).await, Reason::Imprecise, &["larger scale"]);
    let precise = Parameters::precise(16_384, 58).unwrap();
    let rehearsed = session.rehearse(&result, precise.clone()).unwrap().error_estimate.unwrap();
    let (_, session) = rig.keyed(precise, false).await;
    let result = variance(&session, 3e3).await;
    assert!(result.description().error_estimate.unwrap() <= rehearsed);
    assert!((session.decrypt(&result).await.unwrap()[0] - 8.25).abs() <= rehearsed);
}

/// Four 7×7 filters at a stride of 3 over a 28×28 image, as a matrix.
fn convolution(rng: &mut ChaCha8Rng) -> Vec<Vec<f64>> {
    let filters: Vec<f64> = (0..4 * 49).map(|_| rng.random_range(-0.25..0.25)).collect();
    let row = |output: usize| {
        let mut row = vec![0.0; 28 * 28];
        let corner = output / 8 % 8 * 3 * 28 + output % 8 * 3;
        for (tap, &weight) in filters[output / 64 * 49..][..49].iter().enumerate() {
            row[corner + tap / 7 * 28 + tap % 7] = weight;
        }
        row
    };
    (0..256).map(row).collect()
}

fn dense(rng: &mut ChaCha8Rng, rows: usize, columns: usize) -> Vec<Vec<f64>> {
    let most = (3.0 / columns as f64).sqrt();
    (0..rows).map(|_| (0..columns).map(|_| rng.random_range(-most..most)).collect()).collect()
}

async fn a_small_network_has_a_realistic_error(rig: Rig) {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let image: Vec<f64> = (0..28 * 28).map(|_| rng.random()).collect();
    let layers = [convolution(&mut rng), dense(&mut rng, 64, 256), dense(&mut rng, 10, 64)];
    let session = rig.session(Scheme::Ckks, 16_384).await;
    let mut x = Expr::from(&session.encrypt(within(1.0, &image)).await.unwrap());
    let mut expected = image;
    for (index, layer) in layers.iter().enumerate() {
        if index > 0 {
            x = x.square();
            expected.iter_mut().for_each(|value| *value *= *value);
        }
        x = x.matrix_product(layer);
        expected =
            layer.iter().map(|row| row.iter().zip(&expected).map(|(w, x)| w * x).sum()).collect();
    }
    let result = session.evaluate(x).await.unwrap();
    let error = |found: Vec<f64>| {
        found.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
    };
    let real = error(session.decrypt(&result).await.unwrap());
    let raw = error(session.decrypt_raw(&result).await.unwrap());
    let estimate = session.error_estimate(&result).await.unwrap().unwrap();
    println!("network: raw error {raw:.1e}, real {real:.1e}, estimate {estimate:.1e}");
    assert!(real <= estimate && estimate <= 1024.0 * real.max(raw));
}

async fn a_refusal_points_at_the_callers_line(rig: Rig) {
    let session = rig.session(Scheme::Bgv, 4096).await;
    // The client checks a private range, and the server a declared one.
    for plaintext in [Plaintext::new(&[100i64]), within(100.0, &[100])] {
        let x = session.encrypt(plaintext).await.unwrap();
        let doubled = &x + &x;
        let (square, line) = (doubled.square(), line!());
        let place = format!("precision.rs:{line}:");
        assert_refused(session.evaluate(square + 1).await, Reason::RangeExceeded, &[&place]);
        let labelled = (doubled.square() + 1).at("the area");
        let error = session.evaluate(labelled).await.unwrap_err().to_string();
        assert!(error.starts_with("the area: values may take 16.3 bits"), "{error}");
    }
}
