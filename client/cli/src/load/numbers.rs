//! Load from hashing and multi-exponentiation.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hearth_client::{BigUint, Client, HashParameters, MultiExp, Result};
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
        hash::check(&parameters, plan.target.allow_insecure)?;
        Ok(Self { parameters, group: Group::derive(&parameters, || true)?.into() })
    }

    pub fn block_bytes(&self) -> usize {
        self.parameters.block_bytes()
    }

    /// Each request sends all of its data again.
    pub fn sender(&self, plan: &Plan, client: Client) -> Sender {
        let parameters = self.parameters;
        let group = self.group.clone();
        let blocks = plan.bulk_batch(1024, 4);
        let data = Bytes::from(plain::random_bytes(blocks * self.block_bytes()));
        Arc::new(move |_| {
            let client = client.clone();
            let group = group.clone();
            let data = data.clone();
            let request = async move {
                let chosen = rand::random_range(0..blocks);
                let size = parameters.block_bytes();
                let found = client.hash(parameters, data.clone()).await?.swap_remove(chosen);
                let check =
                    compare(found, move || plain::hash(&group, &data[chosen * size..][..size]));
                Ok(Done { operations: blocks, check })
            };
            request.boxed()
        })
    }
}

/// Bases h, h·g, h·g² and so on. The server cannot tell, and a check takes only two powers.
struct Progression {
    case: MultiExp,
    ratio: BigUint,
}

impl Progression {
    fn random(bits: u32, count: usize) -> Self {
        let MultiExp { modulus, bases: mut seeds, .. } = plain::random_case(bits, 2);
        let ratio = seeds.pop().unwrap_or_default();
        let bases = std::iter::successors(seeds.pop(), |base| Some(base * &ratio % &modulus));
        let bases = bases.take(count).collect();
        let exponents = plain::random_numbers(bits, count);
        Self { case: MultiExp { modulus, bases, exponents }, ratio }
    }

    fn product(&self, exponents: &[BigUint]) -> BigUint {
        let bases = vec![self.case.bases[0].clone(), self.ratio.clone()];
        let weighted = exponents.iter().zip(0u32..).map(|(exponent, place)| exponent * place).sum();
        let exponents = vec![exponents.iter().sum(), weighted];
        plain::multi_exp(&MultiExp { modulus: self.case.modulus.clone(), bases, exponents })
    }
}

/// Every case has full-size exponents of its own. Unless they are registered, it has its own modulus
/// and bases too.
pub(super) async fn multi_exp(plan: &Plan<'_>, client: &Client) -> anyhow::Result<Sender> {
    let bits = plan.options.bits.unwrap_or(4096);
    let bases = plan.options.bases as usize;
    // About 4 MB a request, which keeps a GPU full from 32 clients.
    let count = plan.bulk_batch(((16 << 20) / (bits as usize * bases)).clamp(1, 1024), 1);
    let generate = move || (0..count).map(|_| Progression::random(bits, bases)).collect();
    let known: Arc<[Progression]> = tokio::task::spawn_blocking(generate).await?;
    let done = move |known: Arc<[Progression]>, mut results: Vec<BigUint>, shared_bases: bool| {
        let chosen = rand::random_range(0..count);
        let bases = if shared_bases { 0 } else { chosen };
        let expected = move || known[bases].product(&known[chosen].case.exponents);
        Done { operations: count, check: compare(results.swap_remove(chosen), expected) }
    };

    if !plan.options.registered {
        let (client, cases): (_, Arc<[_]>) =
            (client.clone(), known.iter().map(|known| known.case.clone()).collect());
        return Ok(Arc::new(move |_| {
            let client = client.clone();
            let cases = cases.clone();
            let known = known.clone();
            async move { Ok(done(known, client.multi_exp(&cases).await?, false)) }.boxed()
        }));
    }
    let session = plan.open_session(client, None).await?;
    let first = &known[0].case;
    let registered = session.register_bases(&first.modulus, &first.bases, bits as usize).await?;
    Ok(Arc::new(move |_| {
        let session = session.clone();
        let registered = registered.clone();
        let known = known.clone();
        let request = async move {
            let lists: Vec<_> = known.iter().map(|known| &known.case.exponents[..]).collect();
            let results = session.multi_exp(&registered, &lists).await?;
            Ok(done(known, results, true))
        };
        request.boxed()
    }))
}
