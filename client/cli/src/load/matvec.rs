//! Load from matrix products. All clients share one square matrix, which is expanded from a seed.

use std::sync::Arc;

use futures_util::FutureExt;
use hearth_client::{BigUint, Client, HandleId, SessionId};
use hearth_schemes::matvec::{expand, largest_primes};
use tokio::task::spawn_blocking;

use super::{Done, Plan, Sender};
use crate::plain;

/// Each client cycles through this many vectors.
const VECTORS: usize = 8;

/// Rows that are checked in each sampled product.
const SAMPLED_ROWS: usize = 3;

#[derive(Clone)]
pub(super) struct Matrix {
    moduli: Arc<[u32]>,
    size: usize,
    seed: [u8; 32],
    session: SessionId,
    handle: HandleId,
}

impl Matrix {
    pub async fn register(plan: &Plan<'_>, client: &Client) -> anyhow::Result<Self> {
        let moduli = largest_primes(plan.options.bits.unwrap_or(1024).div_ceil(32) as usize);
        let size = plan.or_default(plan.options.size, 9326, 512);
        let seed = rand::random();
        let session = plan.open_session(client, None).await?;
        let handle = session.register_seeded_matrix(&moduli, [size; 2], seed).await?.keep();
        Ok(Self { moduli: moduli.into(), size, seed, session: session.id(), handle })
    }

    /// Whether `entry` is reduced, and has the residues of that row times `vector`.
    fn is_right(&self, row: usize, vector: &[BigUint], entry: &BigUint) -> bool {
        let mut line = vec![0; self.size];
        let agrees = |(index, &modulus): (usize, &u32)| {
            expand(&self.seed, row, (index, modulus), &mut line);
            vector.iter().zip(&line).map(|(a, &b)| a * b).sum::<BigUint>() % modulus
                == entry % modulus
        };
        self.moduli.iter().enumerate().all(agrees) && *entry < self.moduli.iter().copied().product()
    }

    pub async fn sender(&self, plan: &Plan<'_>, client: &Client) -> anyhow::Result<Sender> {
        let session = client.join_session(self.session, None).await?;
        let registered = session.open_registered(self.handle).await?;
        let known = self.clone();
        let batch = plan.batch(1, 1);
        let bits = 32 * self.moduli.len() as u32;
        let size = self.size;
        let vectors = Arc::new(
            spawn_blocking(move || [(); VECTORS].map(|()| plain::random_numbers(bits, size)))
                .await?,
        );
        Ok(Arc::new(move |number| {
            let session = session.clone();
            let registered = registered.clone();
            let known = known.clone();
            let vectors = vectors.clone();
            let request = async move {
                let place = move |index| (number * batch + index) % VECTORS;
                let chosen = rand::random_range(0..batch);
                let sent: Vec<_> = (0..batch).map(|index| &vectors[place(index)]).collect();
                let product = session.mat_vec(&registered, &sent).await?.swap_remove(chosen);
                let rows = [(); SAMPLED_ROWS]
                    .map(|()| rand::random_range(0..size))
                    .map(|row| (row, product[row].clone()));
                let is_right = move || {
                    rows.iter()
                        .all(|(row, entry)| known.is_right(*row, &vectors[place(chosen)], entry))
                };
                Ok(Done {
                    operations: batch,
                    check: async { Ok(spawn_blocking(is_right).await.unwrap_or(false)) }.boxed(),
                })
            };
            request.boxed()
        }))
    }
}
