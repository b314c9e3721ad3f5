//! Asserted intervals: a result that rests on a false one is refused, and the server cannot tell.

use hearth_client::{Bootstrapping, Expr, Reason, Role, Scheme};

use super::{Rig, assert_refused, between, errors, largest};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![
    a_false_assertion_is_refused_at_decryption,
    a_guard_follows_its_vector_everywhere,
    a_loop_counts_each_assertion_once,
];

async fn a_false_assertion_is_refused_at_decryption(rig: Rig) {
    let (_, session) = rig.bootstrapping(Bootstrapping::Standard).await;
    let logarithms = async |values: &[f64]| {
        let x = between(&session, -1e3, 1e3, values).await;
        session.evaluate(x.within(1.0, 5.0).log()).await.unwrap()
    };
    let values = [1.0, 2.0, 5.0];
    let result = logarithms(&values).await;
    assert!(largest(&errors(&session, &result, &values.map(f64::ln)).await) < 1e-4);
    for outlier in [0.9, 5.1, 6.0, -3.0, 1e3] {
        let result = logarithms(&[2.0, outlier]).await;
        let calls = rig.calls().await;
        assert_refused(session.decrypt(&result).await, Reason::RangeExceeded, &["within"]);
        assert_refused(session.decrypt_raw(&result).await, Reason::RangeExceeded, &["within"]);
        assert!(rig.calls().await <= calls + 2.0);
    }

    let private = session.encrypt(&values).await.unwrap();
    let result = session.evaluate(private.within(1.0, 5.0).log()).await.unwrap();
    assert!(largest(&errors(&session, &result, &values.map(f64::ln)).await) < 1e-4);
    let x = between(&session, 0.0, 1.0, &[0.5]).await;
    assert_refused(session.evaluate(x.within(2.0, 3.0)).await, Reason::RangeExceeded, &["none"]);
    assert_refused(session.evaluate(x.within(1.0, 0.0)).await, Reason::InvalidInput, &["interval"]);
}

async fn a_guard_follows_its_vector_everywhere(rig: Rig) {
    let (key, session) = rig.keyed(super::preset(Scheme::Ckks, 16_384), false).await;
    let token = session.create_credential(Role::Compute).await.unwrap().token;
    let builder = hearth_client::Client::builder(&rig.server.address().to_string());
    let guest = builder.token(token).connect().await.unwrap();
    let guest = guest.join_session(session.id(), None).await.unwrap();
    for (value, is_true) in [(0.5, true), (3.0, false)] {
        let x = between(&session, -4.0, 4.0, &[value]).await;
        let asserted = session.evaluate(x.within(-1.0, 1.0)).await.unwrap();
        let copy = session.upload(&session.download(&asserted).await.unwrap()).await.unwrap();
        let theirs = guest.open::<f64>(copy.id()).await.unwrap();
        let sum = guest.evaluate(&theirs + 1.0).await.unwrap();
        let reopened = session.open::<f64>(sum.id()).await.unwrap();
        let found = key.decrypt(&session.download_shrunk(&reopened).await.unwrap());
        match is_true {
            true => assert!((found.unwrap()[0] - 1.5).abs() < 1e-3),
            false => assert_refused(found, Reason::RangeExceeded, &["within"]),
        }
    }
}

/// Each round would double a guard that was simply added up, and the limit is 2^16.
async fn a_loop_counts_each_assertion_once(rig: Rig) {
    let session = rig.session(Scheme::Ckks, 16_384).await;
    let mut a = between(&session, -2.0, 2.0, &[0.25]).await;
    let mut b = between(&session, -2.0, 2.0, &[0.5]).await;
    for _ in 0..30 {
        let next: Expr<f64> = (&a - &b).within(-1.0, 1.0);
        b = a;
        a = session.evaluate(next.assume_error(1e-5)).await.unwrap();
    }
    // The recurrence has a period of six.
    assert!(largest(&errors(&session, &a, &[0.25]).await) < 1e-5);
}
