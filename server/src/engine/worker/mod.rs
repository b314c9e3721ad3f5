//! One thread for each stream. It takes a batch, runs it to completion, and answers its jobs.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Instant;

use hearth_kernels::{Device, Error, Priority, Stream};
use hearth_schemes::refusal;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::engine::scheduler::policy::Lane;
use crate::engine::scheduler::{Batch, Scheduler, Serve};
use crate::telemetry::{BatchSpans, Metrics};

struct Worker {
    stream: Box<dyn Stream>,
    scheduler: Arc<Scheduler>,
    metrics: Arc<Metrics>,
    fault: CancellationToken,
}

/// A device's workers. Dropping them stops the scheduler, and waits for the batches under way.
pub(crate) struct Workers {
    scheduler: Arc<Scheduler>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    /// Starts `streams` general workers and an express one. They cancel `fault` if the device fails.
    pub fn start(
        device: &dyn Device,
        streams: usize,
        scheduler: &Arc<Scheduler>,
        metrics: &Arc<Metrics>,
        fault: &CancellationToken,
    ) -> anyhow::Result<Self> {
        let mut workers = Self { scheduler: scheduler.clone(), threads: Vec::new() };
        let general = std::iter::repeat_n((Lane::General, Priority::Normal), streams);
        for (lane, priority) in general.chain([(Lane::Express, Priority::High)]) {
            let worker = Mutex::new(Worker {
                stream: device.stream(priority)?,
                scheduler: scheduler.clone(),
                metrics: metrics.clone(),
                fault: fault.clone(),
            });
            let serve: Arc<Serve> = Arc::new(move |batch| worker.lock().serve(batch));
            if lane == Lane::Express {
                scheduler.lend_express(&serve);
            }
            let scheduler = scheduler.clone();
            let name = format!("stream-{}", workers.threads.len());
            let run = move || std::iter::from_fn(|| scheduler.next_batch(lane)).for_each(&*serve);
            workers.threads.push(std::thread::Builder::new().name(name).spawn(run)?);
        }
        Ok(workers)
    }
}

// A thread that is still closing its stream can crash the GPU's driver as the process exits.
impl Drop for Workers {
    fn drop(&mut self) {
        self.scheduler.stop();
        self.threads.drain(..).for_each(|thread| _ = thread.join());
    }
}

impl Worker {
    fn serve(&mut self, batch: Batch) {
        let started = Instant::now();
        let primitive = batch[0].shape.label();
        let work: Vec<_> = batch.iter().map(|task| &task.item.work).collect();
        let spans = BatchSpans::open(&batch);
        let outcome = match catch_unwind(AssertUnwindSafe(|| self.stream.run(&work))) {
            Ok(Ok(measured)) => {
                spans.close(measured);
                self.metrics.record_batch(
                    primitive,
                    batch.iter().map(|task| &task.item),
                    started,
                    measured,
                );
                let charges: Vec<_> = batch.iter().map(|task| (task.tenant, task.cost)).collect();
                self.scheduler.settle(&charges, measured);
                Ok(())
            }
            Ok(Err(error @ Error::Fault(_))) => {
                tracing::error!(%error, "the device has failed");
                self.fault.cancel();
                Err(error.into())
            }
            // Alone, only the job that is at fault fails.
            Ok(Err(_)) if batch.len() > 1 => {
                return batch.into_iter().for_each(|task| self.serve(vec![task]));
            }
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(refusal!(Internal, "a batch failed unexpectedly")),
        };
        batch.into_iter().for_each(|task| task.item.finish(outcome.clone()));
    }
}

#[cfg(test)]
mod tests;
