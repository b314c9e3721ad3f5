//! Refusals in the words of Python's `SecretKey`. A key is named only once the computation has been
//! rehearsed under it.

use hearth_client::{
    Bootstrapping, Element, Error, Expr, KeyParameters, Reason, Refusal, Scheme, Session,
};

use crate::keys::Recipe;

const SIZES: [u32; 4] = [8192, 16_384, 32_768, 65_536];

/// The keys worth trying in place of one with `current` parameters, the cheapest first.
fn candidates(current: &KeyParameters) -> Vec<Recipe<'static>> {
    let recipe = |scheme, size, plain_bits| Recipe {
        scheme,
        size,
        plain_bits,
        scale_bits: None,
        bootstrapping: None,
    };
    let sized = |scheme, least: usize, plain_bits: &[Option<u32>]| -> Vec<_> {
        let sizes = SIZES.into_iter().filter(|&size| size as usize >= least);
        sizes
            .flat_map(|size| plain_bits.iter().map(move |&bits| recipe(scheme, Some(size), bits)))
            .collect()
    };
    let bfv = |least| sized("bfv", least, &[None, Some(126)]);
    match current {
        KeyParameters::Ring(ring) => match ring.scheme {
            Scheme::Ckks => {
                let bootstrapping =
                    [Bootstrapping::Standard, Bootstrapping::Precise].map(|preset| Recipe {
                        bootstrapping: Some(preset),
                        ..recipe("ckks", None, None)
                    });
                [sized("ckks", ring.degree, &[None]), bootstrapping.into()].concat()
            }
            Scheme::Bgv => {
                [sized("bgv", ring.degree, &[None, Some(48), Some(60)]), bfv(ring.degree)].concat()
            }
            _ => bfv(ring.degree),
        },
        KeyParameters::Paillier(key) => {
            [None, Some(126)].map(|bits| recipe("paillier", Some(key.bits), bits)).into()
        }
        _ => Vec::new(),
    }
}

/// Whether the session's key can bootstrap.
pub fn bootstraps(session: &Session) -> bool {
    session.parameters().and_then(|key| key.ring()?.bootstrapping).is_some()
}

/// Has a refusal for noise or range name a key that fits `expr`.
pub fn name_a_key<T: Element>(session: &Session, expr: &Expr<T>, error: Error) -> Error {
    let Error::Refused(refusal) = error else { return error };
    let has_other_keys = match refusal.reason {
        Reason::NoiseExhausted => !bootstraps(session),
        // Under CKKS only a function's domain can be exceeded.
        Reason::RangeExceeded => T::IS_EXACT,
        _ => false,
    };
    if !has_other_keys {
        return refusal.into();
    }
    let rehearse = |key: KeyParameters| session.rehearse(expr, key);
    // A rehearsal knows nothing of a reopened result's past, nor of what concealing takes.
    let is_reproduced = session.parameters().is_some_and(|current| {
        rehearse(current.clone()).is_err_and(|error| error.reason() == Some(refusal.reason))
    });
    let fits = |recipe: &Recipe| recipe.parameters().and_then(rehearse).is_ok();
    let fitting = || session.parameters().iter().flat_map(candidates).find(fits);
    let advice = match is_reproduced.then(fitting) {
        Some(Some(recipe)) => format!("{recipe} would fit"),
        Some(None) if T::IS_EXACT => {
            "No exact key fits it; shorten the computation, or give it values of fewer digits"
                .into()
        }
        Some(None) => "No key fits it; shorten the computation, or declare tighter bounds".into(),
        None if refusal.reason == Reason::RangeExceeded => "More plain_bits= give more room".into(),
        None => "A key of a larger size= has more room".into(),
    };
    refusal.reworded(|fault| fault.advice = Some(advice)).into()
}

/// Has a refusal for precision name a CKKS key under which `expr` is within the tolerance.
pub fn name_a_scale<T: Element>(session: &Session, expr: &Expr<T>, error: Error) -> Error {
    let Error::Refused(refusal) = error else { return error };
    let Some(imprecision) = refusal.imprecision else { return refusal.into() };
    let keys = session.parameters().iter().flat_map(candidates).collect::<Vec<_>>();
    let mut precise = keys.into_iter().flat_map(|key| match key.bootstrapping {
        Some(_) => vec![key],
        None => [50, 58].map(|bits| Recipe { scale_bits: Some(bits), ..key }).into(),
    });
    let is_enough = |recipe: &Recipe| {
        let rehearsed = recipe.parameters().and_then(|key| session.rehearse(expr, key));
        rehearsed.is_ok_and(|result| {
            result.error_estimate.is_some_and(|error| error <= imprecision.allowed)
        })
    };
    let key = match precise.find(is_enough) {
        Some(recipe) => format!("{recipe} would be precise enough"),
        None if bootstraps(session) => {
            "tighter intervals, by bound= or within, give less error".into()
        }
        None => "a larger scale_bits=, or a tight bound= on the inputs, gives less error".into(),
    };
    let message = format!(
        "{imprecision}. decrypt(atol={:.1e}) accepts it, and {key}",
        imprecision.sufficient_atol()
    );
    Refusal::new(Reason::Imprecise, message).into()
}
