use std::time::Duration;

use hearth_kernels::big::BigWork;
use hearth_kernels::matrix::MatrixWork;
use hearth_kernels::matrix::{Basis, LoadedBasis, Rows};
use hearth_kernels::ring::RingWork;
use hearth_kernels::scan::ScanWork;
use hearth_kernels::{CpuDevice, Simd, Work};
use hearth_schemes::Reason;

use super::*;
use crate::engine::scheduler::Caller;

/// Fails any batch that holds a job of the given cost.
struct Picky(Error, Arc<CpuDevice>, Duration);

impl Stream for Picky {
    fn run(&mut self, batch: &[&Work]) -> hearth_kernels::Result<Duration> {
        let is_bad = batch.iter().any(|work| work.cost(self.1.info()) == self.2);
        if is_bad { Err(self.0.clone()) } else { Ok(Duration::ZERO) }
    }

    fn run_ring(&mut self, _: &[Vec<&RingWork>]) -> hearth_kernels::Result<Duration> {
        unreachable!()
    }

    fn run_big(&mut self, _: &[&BigWork]) -> hearth_kernels::Result<Duration> {
        unreachable!()
    }

    fn run_matrix(&mut self, _: &[&MatrixWork]) -> hearth_kernels::Result<Duration> {
        unreachable!()
    }

    fn run_scan(&mut self, _: &ScanWork) -> hearth_kernels::Result<Duration> {
        unreachable!()
    }
}

/// The fate of jobs of two, three and four rows that share a batch, and whether the device failed.
async fn outcomes(error: Error) -> (Vec<Option<Reason>>, bool) {
    let device = Arc::new(CpuDevice::new(1 << 20, Simd::PORTABLE));
    let basis = LoadedBasis::new(&*device, Basis::new(&[7]).unwrap().into()).unwrap();
    let job = |rows| {
        Rows::allocate(device.arena(), &basis, rows, 1000).unwrap().expand(
            device.info(),
            [0; 32],
            0,
        )
    };
    let scheduler = Scheduler::new(device.info().clone(), 1);
    let fault = CancellationToken::new();
    let mut worker = Worker {
        stream: Box::new(Picky(error, device.clone(), job(3).cost())),
        scheduler: scheduler.clone(),
        metrics: Metrics::new(device.info(), 0).unwrap().into(),
        fault: fault.clone(),
    };
    let caller = Caller { tenant: Default::default(), client: 0, deadline: None };
    let waiting = futures_util::future::join_all(
        [2, 3, 4].map(|rows| scheduler.run_in_order(caller, job(rows))),
    );
    let serving = async {
        let batch = scheduler.next_batch(Lane::General).unwrap();
        assert_eq!(batch.len(), 3);
        worker.serve(batch);
    };
    let (outcomes, ()) = futures_util::join!(waiting, serving);
    (
        outcomes.into_iter().map(|outcome| outcome.err().map(|refusal| refusal.reason)).collect(),
        fault.is_cancelled(),
    )
}

#[tokio::test]
async fn a_bad_job_fails_alone_and_a_fault_fails_the_device() {
    assert_eq!(
        outcomes(Error::Malformed("bad")).await,
        (vec![None, Some(Reason::Internal), None], false)
    );
    assert_eq!(
        outcomes(Error::Fault("bad".into())).await,
        (vec![Some(Reason::Unavailable); 3], true)
    );
}

#[test]
fn no_worker_outlives_the_rest() {
    let device = CpuDevice::new(1 << 20, Simd::PORTABLE);
    let scheduler = Scheduler::new(device.info().clone(), 4);
    let metrics = Metrics::new(device.info(), 0).unwrap().into();
    let workers = Workers::start(&device, 4, &scheduler, &metrics, &Default::default()).unwrap();
    assert_eq!(Arc::strong_count(&metrics), 6);
    drop(workers);
    assert_eq!(Arc::strong_count(&metrics), 1);
}
