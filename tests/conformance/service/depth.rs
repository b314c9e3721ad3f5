//! The depth that the ledger admits, beside the depth that really decrypts. `docs/schemes.md`
//! tabulates both, and this keeps its table true.

use hearth_client::{Element, Plaintext, Scheme, Session};

use super::{Rig, preset};
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::service_checks![bgv, bfv, ckks, yashe];

const MANUAL: &str = include_str!("../../../docs/schemes.md");

/// Squares a vector until it no longer decrypts rightly. Returns the last depth without a warning, and the
/// last that was right.
async fn square_until_wrong<T: Element>(
    session: &Session,
    plaintext: Plaintext<'_, T>,
    mut is_next: impl FnMut(&[T]) -> bool,
) -> [u32; 2] {
    let (mut x, mut admitted, mut real) = (session.encrypt(plaintext).await.unwrap(), 0, 0);
    while let Ok(square) = session.evaluate(x.square()).await {
        admitted += u32::from(square.description().warning.is_none());
        if !session.decrypt_raw(&square).await.is_ok_and(|found| is_next(&found)) {
            break;
        }
        (x, real) = (square, real + 1);
    }
    [admitted, real]
}

async fn measure(rig: &Rig, scheme: Scheme, degree: usize) -> [u32; 2] {
    let (_, session) = rig.keyed(preset(scheme, degree), true).await;
    if scheme == Scheme::Ckks {
        // Values of magnitude 1 double their error at each step. Right means the first bit is.
        let values: Vec<f64> =
            (0..degree / 2).map(|_| if rand::random() { 1.0 } else { -1.0 }).collect();
        return square_until_wrong(&session, (&values).into(), |found| {
            found.iter().all(|value| (value - 1.0).abs() < 0.5)
        })
        .await;
    }
    let t = session.parameters().unwrap().ring().unwrap().plain_moduli[0] as i64;
    // An odd constant polynomial never squares to zero modulo YASHE's power of two.
    let values: Vec<i64> = if scheme == Scheme::Yashe {
        vec![511]
    } else {
        (0..degree).map(|_| rand::random_range(0..t)).collect()
    };
    let mut expected = values.clone();
    let is_next = |found: &[i64]| {
        expected.iter_mut().for_each(|value| *value = *value * *value % t);
        found.iter().zip(&expected).all(|(found, expected)| (found - expected) % t == 0)
    };
    square_until_wrong(&session, Plaintext::new(&values).wrapping(), is_next).await
}

async fn compare(rig: Rig, scheme: Scheme, degrees: &[usize]) {
    let mut outdated = Vec::new();
    for &degree in degrees {
        let [admitted, real] = measure(&rig, scheme, degree).await;
        let summary = format!("{scheme}-{degree} admits {admitted}, and decrypts {real}");
        assert!(admitted <= real && real - admitted <= (real / 4).max(2), "{summary}");

        let row = MANUAL.lines().find(|line| line.starts_with(&format!("| `{scheme}-{degree}` |")));
        let cells =
            row.unwrap_or_default().rsplit('|').skip(1).map_while(|cell| cell.trim().parse().ok());
        // The real depth depends a little on the key and the noise that were drawn.
        match cells.take(2).collect::<Vec<u32>>()[..] {
            [stated_real, stated]
                if stated == admitted && stated_real.abs_diff(real) <= 1 + real / 20 => {}
            _ => outdated.push(summary),
        }
    }
    assert!(outdated.is_empty(), "the manual differs: {outdated:?}");
}

const DEGREES: [usize; 5] = [4096, 8192, 16_384, 32_768, 65_536];

async fn bgv(rig: Rig) {
    compare(rig, Scheme::Bgv, &DEGREES).await;
}

async fn bfv(rig: Rig) {
    compare(rig, Scheme::Bfv, &DEGREES).await;
}

async fn ckks(rig: Rig) {
    compare(rig, Scheme::Ckks, &DEGREES).await;
}

async fn yashe(rig: Rig) {
    compare(rig, Scheme::Yashe, &[4096]).await;
}
