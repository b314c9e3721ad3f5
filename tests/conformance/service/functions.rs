//! Functions and comparisons against their exact values, up to the ends of their intervals.

use hearth_client::{Bootstrapping, Complex64, Expr, Parameters, Reason, Scheme, Session};

use super::{Rig, assert_refused, between, errors, largest, within};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    smooth_functions_have_their_precision,
    reciprocals_and_roots_have_their_relative_precision,
    any_smooth_function_can_be_applied,
    signs_are_right_outside_their_gap,
    magnitudes_and_maxima,
    the_largest_and_the_smallest_value,
    totals_along_an_axis,
    functions_need_no_bootstrapping_key,
    an_operand_outside_a_domain_is_refused,
];

/// A function as a step and in the clear, with its interval and its bits.
type Case = (&'static str, fn(&Expr<f64>) -> Expr<f64>, fn(f64) -> f64, [f64; 2], Bits);

enum Bits {
    Absolute(f64),
    Relative(f64),
}

/// This many values from `low` to `high`, with both ends.
fn spaced(low: f64, high: f64, count: u32) -> Vec<f64> {
    let value = |step| low + (high - low) * f64::from(step) / f64::from(count - 1);
    (0..count).map(|step| value(step).clamp(low, high)).collect()
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The Gaussian's integral is by Simpson's rule.
fn gelu(x: f64) -> f64 {
    let density = |t: f64| (-t * t / 2.0).exp() / std::f64::consts::TAU.sqrt();
    let step = x / 2000.0;
    let part = |t: f64| density(t) + 4.0 * density(t + step / 2.0) + density(t + step);
    x * (0.5 + (0..2000).map(|index| part(f64::from(index) * step)).sum::<f64>() * step / 6.0)
}

async fn check_case(session: &Session, (name, step, exact, [low, high], bits): Case) {
    let values = spaced(low, high, 1001);
    let expected: Vec<_> = values.iter().map(|&x| exact(x)).collect();
    let x = between(session, low, high, &values).await;
    let result = session.evaluate(step(&x)).await.unwrap();
    let mut errors = errors(session, &result, &expected).await;
    if let Bits::Relative(_) = bits {
        errors.iter_mut().zip(&expected).for_each(|(error, value)| *error /= value.abs());
    }
    let (Bits::Absolute(wanted) | Bits::Relative(wanted)) = bits;
    let found = -largest(&errors).log2();
    let reported = -result.description().error_estimate.unwrap().log2();
    println!("{name} from {low} to {high}: {found:.1} bits, and {reported:.1} reported");
    assert!(found >= wanted, "{name} has {found} bits");
}

async fn smooth_functions_have_their_precision(rig: Rig) {
    use Bits::Absolute;
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let cases: [Case; 7] = [
        ("sigmoid", Expr::sigmoid, sigmoid, [-8.0, 8.0], Absolute(18.3)),
        ("sigmoid", Expr::sigmoid, sigmoid, [-16.0, 16.0], Absolute(18.7)),
        ("tanh", Expr::tanh, f64::tanh, [-4.0, 4.0], Absolute(18.3)),
        ("gelu", Expr::gelu, gelu, [-8.0, 8.0], Absolute(13.4)),
        ("gelu", Expr::gelu, gelu, [-32.0, 32.0], Absolute(14.1)),
        ("exp", Expr::exp, f64::exp, [-16.0, 0.0], Absolute(20.8)),
        ("log", Expr::log, f64::ln, [1.0, 100.0], Absolute(16.0)),
    ];
    for case in cases {
        check_case(&session, case).await;
    }
}

/// Their series are more precise than a scale of 2^40 can show, so this key has one of 2^55.
async fn reciprocals_and_roots_have_their_relative_precision(rig: Rig) {
    use Bits::Relative;
    let (_, session) =
        rig.keyed(Parameters::seal_default(Scheme::Ckks, 32_768).unwrap(), false).await;
    let cases: [Case; 4] = [
        ("inverse", Expr::inverse, f64::recip, [1.0, 100.0], Relative(17.5)),
        ("inverse", Expr::inverse, f64::recip, [-3.0, -0.5], Relative(17.5)),
        ("inverse root", Expr::inverse_sqrt, |x| x.sqrt().recip(), [1.0, 100.0], Relative(19.8)),
        ("root", Expr::sqrt, f64::sqrt, [1.0, 100.0], Relative(23.5)),
    ];
    for case in cases {
        check_case(&session, case).await;
    }
}

async fn any_smooth_function_can_be_applied(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let values = spaced(-1.0, 2.0, 301);
    let x = between(&session, -1.0, 2.0, &values).await;
    let wave = session.apply(&(&x * 3.0 + 1.0), f64::cos).await.unwrap();
    let result = session.evaluate(wave.sum()).await.unwrap();
    let total = values.iter().map(|x| (3.0 * x + 1.0).cos()).sum();
    assert!(largest(&errors(&session, &result, &[total]).await) < 1e-3);
    assert_refused(
        session.apply(&x, f64::floor).await.map(drop),
        Reason::InvalidInput,
        &["smooth"],
    );
}

async fn signs_are_right_outside_their_gap(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    for (gap_bits, bits) in [(8, 14.0), (11, 20.2)] {
        let gap = 0.5f64.powi(gap_bits);
        let magnitudes = spaced(0.0, 1.0, 500).into_iter().map(|share| gap.powf(share));
        let values: Vec<_> = magnitudes.flat_map(|x| [x, -x]).collect();
        let x = between(&session, -1.0, 1.0, &values).await;
        let result = session.evaluate(x.sign(gap)).await.unwrap();
        let signs: Vec<_> = values.iter().map(|x| x.signum()).collect();
        let found = -largest(&errors(&session, &result, &signs).await).log2();
        println!("sign with a gap of 2^-{gap_bits}: {found:.1} bits");
        assert!(found >= bits, "{found} bits");
    }
    let x = between(&session, 0.0, 100.0, &[0.0, 49.0, 49.9, 50.0, 51.0, 100.0]).await;
    let result = session.evaluate(x.greater(50.0, 1.0)).await.unwrap();
    let found = session.decrypt(&result).await.unwrap();
    let [lowest, below, near, equal, above, highest] = found[..] else { panic!("{found:?}") };
    assert!(largest(&[lowest, below, above - 1.0, highest - 1.0].map(f64::abs)) < 1e-4);
    assert!([near, equal].iter().all(|x| (-1e-4..1.0001).contains(x)), "{found:?}");
}

async fn magnitudes_and_maxima(rig: Rig) {
    use Bits::Absolute;
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let cases: [Case; 5] = [
        ("relu", Expr::relu, |x| x.max(0.0), [-1.0, 1.0], Absolute(15.0)),
        ("coarse relu", Expr::coarse_relu, |x| x.max(0.0), [-1.0, 1.0], Absolute(12.1)),
        ("abs", Expr::abs, f64::abs, [-64.0, 16.0], Absolute(8.0)),
        ("maximum", |x| x.maximum(-x * 0.5), |x| x.max(-0.5 * x), [-1.0, 1.0], Absolute(14.0)),
        ("minimum", |x| x.minimum(3.0), |x| x.min(3.0), [2.0, 4.0], Absolute(14.0)),
    ];
    for case in cases {
        check_case(&session, case).await;
    }
}

async fn the_largest_and_the_smallest_value(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let x = between(&session, -10.0, -1.0, &[-7.0, -2.5, -10.0]).await;
    for (extreme, expected) in [(x.max(), -2.5), (x.min(), -10.0)] {
        let result = session.evaluate(extreme).await.unwrap();
        assert!(largest(&errors(&session, &result, &[expected]).await) < 2e-3);
    }
}

async fn totals_along_an_axis(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 8192).await;
    for (size, length, stride) in [(64, 4, 1), (96, 8, 4), (4096, 4, 1024), (16_384, 4, 2048)] {
        let values: Vec<_> = (0..size).map(|index| (index * index % 17) as f64 / 16.0).collect();
        let total = |index: usize| {
            let first = index - index % (length * stride) + index % stride;
            values[first..].iter().step_by(stride).take(length).sum()
        };
        let x = between(&session, 0.0, 1.0, &values).await;
        let result = session.evaluate(x.broadcast_sum(length, stride)).await.unwrap();
        let expected: Vec<_> = (0..size).map(total).collect();
        assert!(largest(&errors(&session, &result, &expected).await) < 1e-4);
    }
    let x = between(&session, 0.0, 1.0, &[0.5; 6]).await;
    assert_refused(
        session.evaluate(x.broadcast_sum(3, 1)).await,
        Reason::InvalidInput,
        &["of two"],
    );
}

async fn functions_need_no_bootstrapping_key(rig: Rig) {
    let (_, session) = rig.keyed(Parameters::preset(Scheme::Ckks, 16_384).unwrap(), false).await;
    check_case(&session, ("sigmoid", Expr::sigmoid, sigmoid, [-8.0, 8.0], Bits::Absolute(18.0)))
        .await;
    let x = between(&session, -1.0, 1.0, &[0.5]).await;
    assert_refused(
        session.evaluate(x.relu()).await,
        Reason::NoiseExhausted,
        &["relu", "would fit"],
    );
}

async fn an_operand_outside_a_domain_is_refused(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 16_384).await;
    let x = between(&session, -1.0, 4.0, &[2.0]).await;
    let complex = session.encrypt(within(1.0, &[Complex64::I])).await.unwrap();
    let private = session.encrypt(&[2.0]).await.unwrap();
    let cases = [
        (x.log(), Reason::RangeExceeded, "only values above 0"),
        (x.sqrt(), Reason::RangeExceeded, "-1.0 to 4.0"),
        (x.square().inverse(), Reason::RangeExceeded, "on one side of 0"),
        ((&x * 100.0).exp(), Reason::RangeExceeded, "the function is"),
        (x.sign(1e-9), Reason::LimitExceeded, "too small"),
        (x.sign(f64::NAN), Reason::InvalidInput, "a gap is above 0"),
        (complex.real().exp(), Reason::InvalidInput, "only real values"),
        (private.exp(), Reason::InvalidInput, "private"),
    ];
    for (expr, reason, phrase) in cases {
        assert_refused(session.evaluate(expr).await, reason, &[phrase]);
    }
    let outside = hearth_client::Plaintext::new(&[0.5]).with_interval(1.0, 2.0);
    assert_refused(session.encrypt(outside).await, Reason::RangeExceeded, &["1 to 2"]);
}
