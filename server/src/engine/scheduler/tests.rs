use futures_util::future::join_all;
use hearth_kernels::matrix::{Basis, LoadedBasis, Rows};
use hearth_kernels::{CpuDevice, Device, Simd};

use super::*;

/// A source of work, and a device so slow that each piece takes 5 ms there.
fn slow_work() -> (impl Fn() -> Work, DeviceInfo) {
    let device = CpuDevice::new(1 << 20, Simd::PORTABLE);
    let basis = LoadedBasis::new(&device, Basis::new(&[7]).unwrap().into()).unwrap();
    let rows = Rows::allocate(device.arena(), &basis, 8, 1000).unwrap();
    let mut info = device.info().clone();
    let work = move || rows.expand(device.info(), [0; 32], 0).next().unwrap();
    let speed = work().cost(&info).div_duration_f64(Duration::from_millis(5));
    for rate in [&mut info.modular_rate, &mut info.digit_rate, &mut info.memory_rate] {
        *rate *= speed;
    }
    (work, info)
}

#[tokio::test]
async fn jobs_take_turns_until_they_near_their_end() {
    let (work, info) = slow_work();
    let scheduler = Scheduler::new(info, 1);
    let jobs = [0, 1].map(|client| {
        let caller = Caller { tenant: Tenant::default(), client, deadline: None };
        scheduler.run_stages(caller, (0..5).map(|_| vec![work()]).collect())
    });
    let mut order = Vec::new();
    let serving = async {
        while scheduler.is_busy() {
            for task in scheduler.next_batch(Lane::General).unwrap() {
                order.push(task.item.client);
                task.item.finish(Ok(()));
            }
            tokio::task::yield_now().await;
        }
    };
    let (outcomes, ()) = futures_util::join!(join_all(jobs), serving);
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(order, [0, 1, 0, 1, 0, 0, 0, 1, 1, 1]);
}
