//! What the scheduling policy costs for each task: its push, its share of forming a batch, and
//! its share of the charges. A task holds all of a request's like operations, so one operation a
//! task is the worst case.

#![allow(missing_docs)]

use std::time::{Duration, Instant};

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use hearth_server::policy::{Lane, Policy, QueuedTask, Tenant};

const TASKS: u64 = 1024;

fn policy(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tasks");
    group.throughput(Throughput::Elements(TASKS));
    for (tenants, shapes) in [(1, 1), (32, 1), (32, 7), (256, 7)] {
        let (mut policy, now) = (Policy::new(Duration::from_millis(4), 7), Instant::now());
        group.bench_function(format!("{tenants} tenants, {shapes} shapes"), |bencher| {
            bencher.iter(|| {
                for item in 0..TASKS {
                    let (tenant, cost) = (Tenant(item % tenants), Duration::from_micros(150));
                    policy.push(QueuedTask {
                        tenant,
                        shape: item % shapes,
                        cost,
                        short: false,
                        deadline: None,
                        item,
                    });
                }
                while policy.has_work() {
                    let batch = policy.next(now, Lane::General, |_| false).batch;
                    let charges: Vec<_> =
                        batch.iter().map(|task| (task.tenant, task.cost)).collect();
                    policy.settle(&charges, Duration::from_micros(160) * batch.len() as u32);
                }
            });
        });
    }
    group.finish();
}

criterion_group!(benches, policy);
criterion_main!(benches);
