//! Load from Paillier sums. An operation is one term, and each term is a ciphertext of its own.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{Client, Handle, PaillierParameters};

use super::{Done, Plan, Sender};

/// Each client cycles through this many vectors.
const VECTORS: usize = 8;

/// Encrypting every term would take minutes, so the server makes them as random combinations of
/// this many.
const SEEDS: usize = 3;

pub(super) async fn sums(plan: &Plan<'_>, client: &Client) -> anyhow::Result<Sender> {
    let mut parameters = PaillierParameters::new(plan.options.bits.unwrap_or(2048));
    parameters.slots = 1;
    let session =
        plan.open_session(client, Some(&plan.target.generate_key(parameters).await?)).await?;
    let terms = plan.or_default(plan.options.size, 32_768, 256);
    let batch = plan.batch(VECTORS, 1);

    let values: [i64; SEEDS] = [(); SEEDS].map(|()| rand::random_range(-1000..1000));
    let seeds = session.encrypt(hearth_client::Plaintext::new(&values).with_range(1000.0)).await?;
    let mut vectors = Vec::<(i64, Handle<i64>)>::new();
    for _ in 0..VECTORS {
        let rows: Vec<[i64; SEEDS]> =
            (0..terms).map(|_| rand::random::<[u8; SEEDS]>().map(i64::from)).collect();
        let total = rows.iter().flat_map(|row| row.iter().zip(values)).map(|(a, b)| a * b).sum();
        vectors.push((total, session.evaluate(seeds.matrix_product(&rows)).await?));
    }

    let vectors = Arc::new(vectors);
    Ok(Arc::new(move |number| {
        let session = session.clone();
        let vectors = vectors.clone();
        let request = async move {
            let vector = |index: usize| &vectors[(number * batch + index) % VECTORS];
            let sums: Vec<_> = (0..batch).map(|index| vector(index).1.sum()).collect();
            let chosen = rand::random_range(0..batch);
            let result = session.evaluate_all(&sums).await?.swap_remove(chosen);
            let total = vector(chosen).0;
            let check = async move { Ok(session.decrypt(&result).await? == [total]) };
            Ok(Done { operations: batch * terms, check: check.boxed() })
        };
        request.boxed()
    }))
}
