//! The timed part of a load test, and the checks that follow it.

use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, try_join_all};
use futures_util::{StreamExt, TryStreamExt, stream};
use hdrhistogram::Histogram;
use hearth_client::{Client, Error, Result, ServerInfo};

use super::Sender;

/// Keeps a failing server from being asked again in a tight loop.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(10);

const CHECKS_AT_ONCE: usize = 32;

pub(super) struct Measured {
    pub server: ServerInfo,
    /// Operations a second, from the first request's start to the last one's end.
    pub rate: f64,
    /// In microseconds.
    pub latency: Histogram<u64>,
    pub mean_batch_size: f64,
    pub errors: u64,
    pub first_error: Option<Error>,
    pub checked: usize,
    pub wrong: usize,
}

/// What one chain of requests saw.
struct Lane {
    operations: usize,
    latency: Histogram<u64>,
    errors: u64,
    first_error: Option<Error>,
    /// For each kind of request, one drawn uniformly from all that were answered.
    samples: Vec<Option<BoxFuture<'static, Result<bool>>>>,
}

async fn drive(
    senders: Vec<Sender>,
    first_request: usize,
    latency: Histogram<u64>,
    end: Instant,
) -> Lane {
    let samples = senders.iter().map(|_| None).collect();
    let (mut lane, mut answered) = (
        Lane { operations: 0, latency, errors: 0, first_error: None, samples },
        vec![0u64; senders.len()],
    );
    for number in first_request.. {
        let (kind, started) = (number % senders.len(), Instant::now());
        match senders[kind](number / senders.len()).await {
            Ok(done) => {
                lane.latency.saturating_record(started.elapsed().as_micros() as u64);
                lane.operations += done.operations;
                answered[kind] += 1;
                if rand::random_range(0..answered[kind]) == 0 {
                    lane.samples[kind] = Some(done.check);
                }
            }
            Err(error) => {
                lane.errors += 1;
                lane.first_error.get_or_insert(error);
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
        if Instant::now() >= end {
            break;
        }
    }
    lane
}

/// Runs `in_flight` chains of requests for each client.
pub(super) async fn run(
    observer: &Client,
    clients: Vec<Vec<Sender>>,
    in_flight: usize,
    duration: Duration,
) -> anyhow::Result<Measured> {
    // One request of each kind uploads keys, builds tables and loads kernels before the clock
    // starts.
    for warmed in try_join_all(clients.iter().flatten().map(|send| tokio::spawn(send(0)))).await? {
        warmed?;
    }
    let mut latency = Histogram::new_with_max(3_600_000_000, 3)?;
    let (before, started) = (observer.server_info().await?, Instant::now());
    let chains =
        clients.iter().flat_map(|senders| std::iter::repeat_n(senders, in_flight)).enumerate();
    let lanes = try_join_all(chains.map(|(index, senders)| {
        tokio::spawn(drive(senders.clone(), index, latency.clone(), started + duration))
    }))
    .await?;
    let (elapsed, server) = (started.elapsed(), observer.server_info().await?);

    lanes.iter().try_for_each(|lane| latency.add(&lane.latency))?;
    let rate =
        lanes.iter().map(|lane| lane.operations).sum::<usize>() as f64 / elapsed.as_secs_f64();
    let (errors, first_error) = (
        lanes.iter().map(|lane| lane.errors).sum(),
        lanes.iter().find_map(|lane| lane.first_error.clone()),
    );
    let checks = stream::iter(lanes.into_iter().flat_map(|lane| lane.samples).flatten());
    let verdicts: Vec<bool> = checks.buffer_unordered(CHECKS_AT_ONCE).try_collect().await?;
    let (jobs, batches) = (
        server.batched_jobs.saturating_sub(before.batched_jobs),
        server.batches.saturating_sub(before.batches),
    );
    Ok(Measured {
        server,
        rate,
        latency,
        mean_batch_size: jobs as f64 / batches.max(1) as f64,
        errors,
        first_error,
        checked: verdicts.len(),
        wrong: verdicts.iter().filter(|&&right| !right).count(),
    })
}
