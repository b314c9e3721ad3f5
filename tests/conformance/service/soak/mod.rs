//! Every kind of request at once, with cancellations and too little memory. Each is first answered on a quiet
//! server, and every later answer must equal that one, bit for bit.

mod requests;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chacha20::ChaCha8Rng;
use futures_util::future::try_join_all;
use hearth_client::Reason;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use self::requests::{Digest, Request};
use super::Rig;
use crate::backend::{Backend, Checks};

pub const CHECKS: Checks<Backend> = crate::checks![every_answer_equals_its_first];

const CANCELLED_SHARE: f64 = 0.25;

/// A request, with how the quiet server answered it.
struct Reference {
    request: Request,
    digest: Digest,
    latency: Duration,
}

#[derive(Default)]
struct Counts {
    compared: u64,
    cancelled: u64,
    /// The requests that the server had no room for, even after the client's retries.
    shed: u64,
    /// Any other errors. They fail the soak, but only once it has ended.
    errors: BTreeSet<String>,
}

impl Reference {
    async fn new(request: Request) -> Self {
        let digest =
            request.send().await.unwrap_or_else(|error| panic!("{}: {error}", request.name));
        // The first answer's time includes making keys and tables.
        let started = Instant::now();
        assert_eq!(
            request.send().await.unwrap(),
            digest,
            "{} differs on a quiet server",
            request.name
        );
        Self { request, digest, latency: started.elapsed() }
    }

    async fn repeat(&self, counts: &mut Counts) {
        let name = &self.request.name;
        match self.request.send().await {
            Ok(digest) => {
                assert_eq!(digest, self.digest, "{name} differs from its first answer");
                counts.compared += 1;
            }
            Err(error) if error.reason() == Some(Reason::Overloaded) => counts.shed += 1,
            Err(error) => _ = counts.errors.insert(format!("{name}: {error}")),
        }
    }
}

/// Sends every request in a random order, over and over until the `end`.
async fn press(references: &[Reference], seed: u64, end: Instant) -> Counts {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut order = Vec::from_iter(references);
    let mut counts = Counts::default();
    loop {
        order.shuffle(&mut rng);
        for reference in &order {
            let patience = match rng.random_bool(CANCELLED_SHARE) {
                true => reference.latency.mul_f64(rng.random()),
                false => Duration::MAX,
            };
            if timeout(patience, reference.repeat(&mut counts)).await.is_err() {
                counts.cancelled += 1;
            }
        }
        if Instant::now() >= end {
            return counts;
        }
    }
}

/// The soak has a thread for each core, since two would leave a GPU idle.
fn every_answer_equals_its_first(backend: Backend) {
    Runtime::new().unwrap().block_on(soak(backend));
}

/// The soak lasts for `HEARTH_SOAK_SECONDS`, or else until each client has sent each request once.
async fn soak(backend: Backend) {
    let on_gpu = backend == Backend::Cuda;
    let memory: u64 = if on_gpu { 16 << 30 } else { 640 << 20 };
    let rig = Rig::start(backend, |config| {
        config.memory = memory.to_string().parse().ok();
        config.host_memory = (2 * memory).to_string().parse().ok();
        config.tenant_bytes = (4 * memory).to_string().parse().unwrap();
    });
    let rig = rig.await;
    let mut references = Vec::new();
    for request in requests::of_every_kind(&rig).await {
        references.push(Reference::new(request).await);
    }
    let kinds = references.len();
    for request in requests::ballast(&rig, memory - rig.memory_used().await / 2).await {
        references.push(Reference::new(request).await);
    }

    let seconds = std::env::var("HEARTH_SOAK_SECONDS").map_or(0, |text| text.parse().unwrap());
    let started = Instant::now();
    let end = started + Duration::from_secs(seconds);
    let references = Arc::new(references);
    let client = |seed| {
        let references = references.clone();
        tokio::spawn(async move { press(&references, seed, end).await })
    };
    let clients = (0..if on_gpu { 16 } else { 2 }).map(client);
    let counts = try_join_all(clients).await.unwrap();
    let total = |count: fn(&Counts) -> u64| counts.iter().map(count).sum::<u64>();
    let compared = total(|counts| counts.compared);
    let cancelled = total(|counts| counts.cancelled);
    let shed = total(|counts| counts.shed);
    let reloads = rig.metric(r#"hearth_reloads_total{tier="host"}"#).await;
    let figures = serde_json::json!({
        "seconds": started.elapsed().as_secs(),
        "kinds": kinds,
        "compared": compared,
        "cancelled": cancelled,
        "shed": shed,
        "reloads": reloads,
    });
    println!("{figures}");
    let errors = BTreeSet::from_iter(counts.iter().flat_map(|counts| &counts.errors));
    assert!(errors.is_empty(), "{errors:#?}");
    assert!(cancelled > 0 && reloads > 0.0 && 10 * shed < compared, "{figures}");
}
