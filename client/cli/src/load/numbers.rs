//! Load from hashing and multi-exponentiation.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hearth_client::{BigUint, Client, HashParameters, Result};
use hearth_schemes::hash::{self, Group};

use super::{Done, Plan, Sender};
use crate::plain;

/// A check whose plain computation takes long enough to deserve a thread.
fn compare(
    found: BigUint,
    expected: impl FnOnce() -> BigUint + Send + 'static,
) -> BoxFuture<'static, Result<bool>> {
    async move {
        Ok(tokio::task::spawn_blocking(expected).await.is_ok_and(|expected| expected == found))
    }
    .boxed()
}

pub(super) struct Hashing {
    parameters: HashParameters,
    group: Arc<Group>,
}

impl Hashing {
    pub fn new(plan: &Plan) -> Result<Self> {
        let default = HashParameters::default();
        let parameters =
            HashParameters { bits: plan.options.bits.unwrap_or(default.bits), ..default };
        hash::check(&parameters, plan.allow_insecure)?;
        Ok(Self { parameters, group: Group::derive(&parameters, || true)?.into() })
    }

    pub fn block_bytes(&self) -> usize {
        self.parameters.block_bytes()
    }

    /// Each request sends all of its data again.
    pub fn sender(&self, plan: &Plan, client: Client) -> Sender {
        let (parameters, group, blocks) = (self.parameters, self.group.clone(), plan.batch(512, 4));
        let data = Bytes::from(plain::random_bytes(blocks * self.block_bytes()));
        Arc::new(move |_| {
            let (client, group, data) = (client.clone(), group.clone(), data.clone());
            let request = async move {
                let (chosen, size) = (rand::random_range(0..blocks), parameters.block_bytes());
                let found = client.hash(parameters, data.clone()).await?.swap_remove(chosen);
                let check =
                    compare(found, move || plain::hash(&group, &data[chosen * size..][..size]));
                Ok(Done { operations: blocks, check })
            };
            request.boxed()
        })
    }
}

/// Every case has a modulus, bases and full-size exponents of its own.
pub(super) fn multi_exp(plan: &Plan, client: Client) -> Sender {
    let (bits, bases) = (plan.options.bits.unwrap_or(4096), plan.options.bases as usize);
    // About 4 MB a request, which keeps a GPU full from 32 clients.
    let count = plan.batch(((16 << 20) / (bits as usize * bases)).clamp(1, 1024), 1);
    let cases: Arc<[_]> = (0..count).map(|_| plain::random_case(bits, bases)).collect();
    Arc::new(move |_| {
        let (client, cases) = (client.clone(), cases.clone());
        let request = async move {
            let chosen = rand::random_range(0..count);
            let found = client.multi_exp(&cases).await?.swap_remove(chosen);
            Ok(Done {
                operations: count,
                check: compare(found, move || plain::multi_exp(&cases[chosen])),
            })
        };
        request.boxed()
    })
}
