//! The timed part of a load test, and the checks that follow it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use hearth_client::{Error, Result};

use super::Sender;
use super::pace::Pace;
use super::progress::{Progress, Totals};

/// Keeps a failing server from being asked again in a tight loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

const CHECKS_AT_ONCE: usize = 32;

/// How hard, and for how long, the clients press.
pub(super) struct Pressure {
    /// Chains of requests for each client.
    pub in_flight: usize,
    pub duration: Duration,
    pub requests_per_second: Option<f64>,
}

pub(super) struct Measured {
    /// Operations a second, over the run's length or until its last answer if that is later.
    pub rate: f64,
    /// In microseconds.
    pub latency: Histogram<u64>,
    pub errors: u64,
    pub first_error: Option<Error>,
    pub unsent: Option<u64>,
    samples: Vec<Check>,
}

type Check = BoxFuture<'static, Result<bool>>;

/// What one chain of requests saw.
struct Chain {
    latency: Histogram<u64>,
    first_error: Option<Error>,
    /// For each kind of request, one drawn uniformly from all that were answered.
    samples: Vec<Option<Check>>,
}

async fn drive(
    senders: Vec<Sender>,
    first_request: usize,
    latency: Histogram<u64>,
    pace: Arc<Pace>,
    totals: Arc<Totals>,
) -> Chain {
    let samples = senders.iter().map(|_| None).collect();
    let mut chain = Chain { latency, first_error: None, samples };
    let mut answered = vec![0u64; senders.len()];
    for number in first_request.. {
        let Some(due) = pace.next(number == first_request).await else { break };
        let kind = number % senders.len();
        match senders[kind](number / senders.len()).await {
            Ok(done) => {
                let micros = due.elapsed().as_micros() as u64;
                // It grows as need be, so this fails only past thousands of years.
                let _ = chain.latency.record(micros);
                totals.operations.fetch_add(done.operations as u64, Relaxed);
                answered[kind] += 1;
                if rand::random_range(0..answered[kind]) == 0 {
                    chain.samples[kind] = Some(done.check);
                }
            }
            Err(error) => {
                totals.errors.fetch_add(1, Relaxed);
                chain.first_error.get_or_insert(error);
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    }
    chain
}

/// One request of each kind uploads keys, builds tables and loads kernels before any clock starts.
/// Returns the mean number of operations in a request.
pub(super) async fn warm_up(clients: &[Vec<Sender>]) -> anyhow::Result<f64> {
    let answers = try_join_all(clients.iter().flatten().map(|send| tokio::spawn(send(0)))).await?;
    let requests = answers.len();
    let operations = answers.into_iter().map(|done| Ok(done?.operations)).sum::<Result<usize>>()?;
    Ok(operations as f64 / requests as f64)
}

pub(super) async fn run(
    clients: &[Vec<Sender>],
    Pressure { in_flight, duration, requests_per_second }: Pressure,
    progress: &Progress,
) -> anyhow::Result<Measured> {
    let mut latency = Histogram::new(3)?;
    let totals = Arc::<Totals>::default();
    let started = Instant::now();
    let pace = Arc::new(Pace::new(started, duration, requests_per_second));
    // Turns go to chains in this order, so a low rate still reaches every client.
    let chains = (0..in_flight).flat_map(|_| clients).enumerate().map(|(index, senders)| {
        tokio::spawn(drive(senders.clone(), index, latency.clone(), pace.clone(), totals.clone()))
    });
    let chains = progress.follow(&totals, duration, try_join_all(chains)).await?;
    let elapsed = started.elapsed().max(duration);

    chains.iter().try_for_each(|chain| latency.add(&chain.latency))?;
    Ok(Measured {
        rate: totals.operations.load(Relaxed) as f64 / elapsed.as_secs_f64(),
        latency,
        errors: totals.errors.load(Relaxed),
        first_error: chains.iter().find_map(|chain| chain.first_error.clone()),
        unsent: pace.unsent(),
        samples: chains.into_iter().flat_map(|chain| chain.samples).flatten().collect(),
    })
}

impl Measured {
    /// Whether each of the sampled results is right.
    pub async fn check(&mut self) -> Result<Vec<bool>> {
        stream::iter(self.samples.drain(..)).buffer_unordered(CHECKS_AT_ONCE).try_collect().await
    }
}

#[tokio::test]
async fn latency_at_a_fixed_rate_includes_the_wait_to_be_sent() {
    use futures_util::FutureExt;

    let slow: Sender = Arc::new(|_| {
        let done = |()| Ok(super::Done { operations: 1, check: async { Ok(true) }.boxed() });
        tokio::time::sleep(Duration::from_millis(100)).map(done).boxed()
    });
    let pressure = Pressure {
        in_flight: 1,
        duration: Duration::from_millis(500),
        requests_per_second: Some(1000.0),
    };
    let progress = Progress::new(String::new()).unwrap();
    let measured = run(&[vec![slow]], pressure, &progress).await.unwrap();
    // One falls due each millisecond, and at most 15 fit before the cut-off.
    let sent = measured.latency.len();
    assert!(sent <= 15 && measured.unsent == Some(500 - sent), "{sent}");
    assert!(measured.latency.max() >= 99_000 * sent, "{}", measured.latency.max());
}
