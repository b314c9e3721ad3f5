//! Bootstrapping, and its placement. The chains are the real ones, in a small ring on the CPU.

use hearth_client::{
    Bootstrapping, Complex64, EvaluationKey, Expr, Parameters, Reason, Scheme, Tolerance,
};
use hearth_schemes::rlwe::Context;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::{Rig, assert_refused, between, errors, largest, within};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    the_standard_preset_keeps_its_bits,
    the_precise_preset_keeps_its_bits,
    twenty_in_a_row,
    short_long_and_scaled_vectors,
    a_deep_program_gets_as_few_as_will_do,
    what_cannot_be_bootstrapped_is_refused,
    the_sparse_secret_protects_only_two_primes,
    an_interrupted_upload_resumes_and_every_device_gives_the_same_bits,
];

fn random_values(count: usize) -> Vec<f64> {
    let mut rng = StdRng::seed_from_u64(count as u64);
    (0..count).map(|_| rng.random_range(-1.0..=1.0)).collect()
}

/// Checks the bits that are left on average and at worst, and that the vector has these `levels`.
async fn check_preset(rig: &Rig, preset: Bootstrapping, levels: u32, [mean, worst]: [f64; 2]) {
    let (_, session) = rig.bootstrapping(preset).await;
    let slots = rig.bootstrapping_degree() / 2;
    let check = |name: &str, errors: &[f64], reported: Option<f64>| {
        let average = errors.iter().sum::<f64>() / errors.len() as f64;
        let bits = [average, largest(errors), reported.unwrap()].map(|error| -error.log2());
        println!("{preset:?}, {name}: mean, worst and reported bits {bits:.1?}");
        assert!(bits[0] >= mean && bits[1] >= worst && bits[1] >= bits[2], "{name}: {bits:?}");
    };
    let pattern = |value: fn(usize) -> f64| Vec::from_iter((0..slots).map(value));
    let inputs = [
        ("random", random_values(slots)),
        ("constant", pattern(|_| 1.0)),
        ("alternating", pattern(|slot| if slot % 2 == 0 { 1.0 } else { -1.0 })),
        ("one-hot", pattern(|slot| f64::from(slot == 5))),
    ];
    for (name, values) in &inputs {
        let x = between(&session, -1.0, 1.0, values).await;
        let result = session.evaluate(x.bootstrap()).await.unwrap();
        assert_eq!(result.description().primes, levels + 4);
        check(name, &errors(&session, &result, values).await, result.description().error_estimate);
    }

    let turned = inputs[0].1.iter().map(|&x| Complex64::from_polar(x * 0.999, 1e3 * x)).collect();
    for (name, values) in [("complex", turned), ("imaginary", vec![Complex64::I; slots])] {
        let x = session.encrypt(within(1.0, &values)).await.unwrap();
        let result = session.evaluate(x.bootstrap()).await.unwrap();
        let found = session.decrypt_raw(&result).await.unwrap();
        let errors: Vec<_> = found.iter().zip(&values).map(|(a, b)| (a - b).norm()).collect();
        check(name, &errors, result.description().error_estimate);
    }
}

async fn the_standard_preset_keeps_its_bits(rig: Rig) {
    check_preset(&rig, Bootstrapping::Standard, 14, [18.0, 17.0]).await;
}

async fn the_precise_preset_keeps_its_bits(rig: Rig) {
    check_preset(&rig, Bootstrapping::Precise, 12, [22.0, 20.0]).await;
}

async fn twenty_in_a_row(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let mut values = random_values(rig.bootstrapping_degree() / 2);
    values[..2].copy_from_slice(&[1.0, -1.0]);
    let x = between(&session, -1.0, 1.0, &values).await;
    let result =
        session.evaluate((0..20).fold(Expr::from(&x), |x, _| x.bootstrap())).await.unwrap();
    assert!(largest(&errors(&session, &result, &values).await) < 20.0 / f64::exp2(17.0));
}

async fn short_long_and_scaled_vectors(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let long = rig.bootstrapping_degree() + 3;
    for (length, range) in [(3, 1e-9), (long, 3.0), (100, 1e12)] {
        let values: Vec<_> = random_values(length).iter().map(|x| x * range).collect();
        let x = between(&session, -range, range, &values).await;
        let result = session.evaluate(x.bootstrap()).await.unwrap();
        let error = largest(&errors(&session, &result, &values).await);
        assert!(error < range / f64::exp2(17.0), "{error:e} for a range of {range:e}");
    }
    let total = between(&session, 0.0, 1.0, &[0.25, 0.5]).await.sum().bootstrap();
    let x = between(&session, -1.0, 1.0, &[1.0, -1.0, 0.5]).await;
    let result = session.evaluate(total * &x).await.unwrap();
    assert!(largest(&errors(&session, &result, &[0.75, -0.75, 0.375]).await) < 1e-4);
}

async fn a_deep_program_gets_as_few_as_will_do(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let values = [1.0, -0.99, 0.97];
    let x = between(&session, -1.0, 1.0, &values).await;
    let power = |exponent| (1..exponent).fold(Expr::from(&x), |product, _| product * &x);
    for (exponent, bootstraps) in [(15, 0), (16, 1), (29, 1), (43, 2)] {
        let dry_run = session.check(&[power(exponent)]).await.unwrap();
        assert_eq!(dry_run.bootstraps.len(), bootstraps, "x^{exponent}:\n{dry_run}");
        assert_eq!(dry_run.keys.contains(&EvaluationKey::Bootstrapping), bootstraps > 0);
    }
    let plan = session.check(&[power(43)]).await.unwrap().to_string();
    assert!(plan.contains("2 at tests/conformance/service/bootstraps.rs"), "{plan}");
    let result = session.evaluate(power(43)).await.unwrap();
    assert!(largest(&errors(&session, &result, &values.map(|x| x.powi(43))).await) < 1e-4);

    // Bootstrapping a vector before it forks serves all of its branches.
    let spent = power(14);
    let branches = (1..=4).map(|factor| (&spent * f64::from(factor)).square().square());
    assert_eq!(session.check(&Vec::from_iter(branches)).await.unwrap().bootstraps.len(), 1);
}

async fn what_cannot_be_bootstrapped_is_refused(rig: Rig) {
    let usual = rig.session(Scheme::Ckks, 8192).await;
    let x = between(&usual, -1.0, 1.0, &[0.5]).await;
    assert_refused(usual.evaluate(x.bootstrap()).await, Reason::Unsupported, &["cannot bootstrap"]);
    let deep = (0..60).fold(Expr::from(&x), |product, _| product * &x);
    assert_refused(usual.evaluate(deep).await, Reason::NoiseExhausted, &["bootstrapping preset"]);
    let exact = rig.session(Scheme::Bgv, 4096).await;
    let x = exact.encrypt(within(1.0, &[1i64])).await.unwrap();
    assert_refused(exact.evaluate(x.bootstrap()).await, Reason::Unsupported, &["only ckks"]);

    let small = Rig::start(rig.backend, |config| config.memory = "192 MiB".parse().ok()).await;
    let parameters = Parameters::bootstrapping(Bootstrapping::Standard, 4096).unwrap();
    let (_, session) = small.keyed(parameters, false).await;
    let x = between(&session, -1.0, 1.0, &[0.5]).await;
    assert_refused(session.evaluate(x.bootstrap()).await, Reason::OutOfCapacity, &["at once"]);

    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let private = session.encrypt(&[0.5]).await.unwrap();
    assert_refused(session.evaluate(private.bootstrap()).await, Reason::InvalidInput, &["private"]);
    let deep = (0..30).fold(Expr::from(&private), |product, _| product * &private);
    assert_refused(session.evaluate(deep).await, Reason::NoiseExhausted, &["declare"]);
    let x = between(&session, -1.0, 1.0, &[0.5]).await;
    let chaotic = (0..200).fold(Expr::from(&x), |x, _| x.square() * 2.0 - 1.0);
    assert_refused(session.evaluate(chaotic).await, Reason::NoiseExhausted, &["never precision"]);
}

async fn the_sparse_secret_protects_only_two_primes(rig: Rig) {
    let full = Parameters::bootstrapping(Bootstrapping::Standard, 65_536).unwrap();
    let bits = |prime: &u64| prime.ilog2() as usize + 1;
    let context = Context::new(full.clone(), false).unwrap();
    let packed_bits = 8 * (context.key_bytes(EvaluationKey::ToSparse.into()).unwrap() - 32);
    assert_eq!(packed_bits, 65_536 * (bits(&full.primes[0]) + bits(&full.special_primes[0])));
    assert!(packed_bits <= 65_536 * 96);

    let (key, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let made = key.make_key_digit(EvaluationKey::ToSparse).unwrap();
    assert_eq!(made.len(), 32 + rig.bootstrapping_degree() * 96 / 8);
    let wider = session.upload_trimmed_keys(&[EvaluationKey::ToSparse], 2).await;
    assert_refused(wider, Reason::InvalidInput, &["cannot be trimmed"]);
}

/// Two servers share a store, and so the very same keys and input.
async fn an_interrupted_upload_resumes_and_every_device_gives_the_same_bits(rig: Rig) {
    let folder = tempfile::tempdir().unwrap();
    let start = |backend| {
        Rig::start(backend, |config| {
            config.store = Some(folder.path().display().to_string());
            config.memory = "12 GiB".parse().ok();
        })
    };
    let first = start(rig.backend).await;
    let (key, session) = first.bootstrapping(Bootstrapping::Standard).await;
    session.upload_keys(&[EvaluationKey::ToSparse, EvaluationKey::FromSparse(1)]).await.unwrap();
    let values = [Complex64::new(0.5, -0.25), Complex64::I];
    let x = session.encrypt(within(1.0, &values)).await.unwrap();

    let mut outputs = Vec::new();
    for server in [first, start(Backend::Cpu).await] {
        let session = server.client.join_session(session.id(), Some(&key)).await.unwrap();
        let input = session.open::<Complex64>(x.id()).await.unwrap();
        let result = session.evaluate(input.bootstrap()).await.unwrap();
        outputs.push(session.download(&result).await.unwrap());
    }
    assert!(outputs[0].pieces() == outputs[1].pieces());
    let found = key.decrypt_within(&outputs[0], Tolerance::default()).unwrap();
    assert!(found.iter().zip(values).all(|(found, value)| (found - value).norm() < 1e-4));
}
