//! The policy on a fake clock. Shapes are letters and items are numbers.

use super::*;

const MS: Duration = Duration::from_millis(1);

struct Bench {
    policy: Policy<char, u32>,
    now: Instant,
}

fn task(tenant: u64, shape: char, cost: Duration, item: u32) -> QueuedTask<char, u32> {
    QueuedTask { tenant: Tenant(tenant), shape, cost, short: false, deadline: None, item }
}

fn items(tasks: &[QueuedTask<char, u32>]) -> Vec<u32> {
    tasks.iter().map(|task| task.item).collect()
}

impl Bench {
    fn with(tasks: impl IntoIterator<Item = QueuedTask<char, u32>>) -> Self {
        let mut policy = Policy::new(4 * MS, 1);
        tasks.into_iter().for_each(|task| policy.push(task));
        Self { policy, now: Instant::now() }
    }

    fn next(&mut self, lane: Lane) -> Vec<u32> {
        items(&self.policy.next(self.now, lane, |_| false).batch)
    }

    /// Runs for ten seconds, replacing each task as it finishes. Shape 'x' takes five times what
    /// it claims. Returns tenant 0's share of the time.
    fn saturate(&mut self) -> f64 {
        let start = self.now;
        let mut used_by_first = Duration::ZERO;
        while self.now < start + 10_000 * MS {
            let batch = self.policy.next(self.now, Lane::General, |_| false).batch;
            let real =
                |task: &QueuedTask<char, u32>| task.cost * if task.shape == 'x' { 5 } else { 1 };
            let measured = batch.iter().map(real).sum();
            used_by_first += batch.iter().filter(|task| task.tenant == Tenant(0)).map(real).sum();
            self.now += measured;
            self.policy.settle(
                &batch.iter().map(|task| (task.tenant, task.cost)).collect::<Vec<_>>(),
                measured,
            );
            batch.into_iter().for_each(|task| self.policy.push(task));
        }
        used_by_first.div_duration_f64(self.now - start)
    }
}

#[test]
fn a_lone_task_starts_at_once() {
    let mut bench = Bench::with([task(0, 'a', MS / 100, 1)]);
    assert_eq!(bench.next(Lane::General), [1]);
    assert_eq!((bench.policy.has_work(), bench.policy.queued()), (false, Duration::ZERO));
    assert!(bench.next(Lane::General).is_empty());
}

#[test]
fn a_batch_mixes_tenants_but_not_shapes() {
    let tasks = [(0, 'a', 1), (1, 'b', 2), (1, 'a', 3), (0, 'b', 4), (2, 'a', 5)];
    let mut bench =
        Bench::with(tasks.map(|(tenant, shape, item)| task(tenant, shape, MS / 10, item)));
    assert_eq!(bench.next(Lane::General), [1, 3, 5]);
    assert_eq!(bench.next(Lane::General), [2, 4]);
}

#[test]
fn a_batch_stops_growing_at_its_cost() {
    let mut bench = Bench::with((0..6).map(|item| task(item.into(), 'a', MS, item)));
    assert_eq!(bench.next(Lane::General), [0, 1, 2, 3]);
    assert_eq!(bench.policy.queued(), 2 * MS);
}

#[test]
fn a_task_larger_than_a_batch_runs_alone() {
    let mut bench = Bench::with([task(0, 'a', 900 * MS, 1), task(0, 'a', 900 * MS, 2)]);
    assert_eq!([bench.next(Lane::General), bench.next(Lane::General)], [[1], [2]]);
}

#[test]
fn a_rare_shape_does_not_wait_for_the_backlog_of_another() {
    let mut bench =
        Bench::with((0..20).map(|item| task(0, if item == 19 { 'b' } else { 'a' }, MS, item)));
    assert_eq!(bench.next(Lane::General), [0, 1, 2, 3]);
    assert_eq!(bench.next(Lane::General), [19]);
    // Three milliseconds of that round's credit are left.
    assert_eq!(bench.next(Lane::General), [4, 5, 6]);
}

#[test]
fn short_and_long_tasks_of_a_shape_have_one_turn() {
    let short = (0..20).map(|item| QueuedTask { short: true, ..task(0, 'a', MS, item) });
    let mut bench = Bench::with(short.chain([task(0, 'a', MS, 20), task(0, 'b', MS, 21)]));
    assert_eq!(bench.next(Lane::General), [0, 1, 2, 3]);
    assert_eq!(bench.next(Lane::General), [21]);
}

#[test]
fn a_kept_place_goes_ahead_within_its_tenant_and_shape() {
    let mut bench = Bench::with([]);
    let kept = bench.policy.last_place();
    for (tenant, shape, item) in [(0, 'a', 1), (1, 'a', 2), (1, 'b', 3)] {
        bench.policy.push(task(tenant, shape, 4 * MS, item));
    }
    for item in [4, 5] {
        bench.policy.insert(kept, task(1, 'b', 4 * MS, item));
    }
    assert_eq!([(); 5].map(|()| bench.next(Lane::General)), [[1], [2], [4], [5], [3]]);
}

#[test]
fn the_express_lane_takes_only_short_work() {
    let short = |item| QueuedTask { short: true, ..task(1, 'a', MS / 100, item) };
    let mut bench = Bench::with([task(0, 'a', MS, 1), short(2), short(3)]);
    assert_eq!(bench.next(Lane::Express), [2, 3]);
    assert!(bench.next(Lane::Express).is_empty());
    bench.policy.push(short(4));
    let mut general = bench.next(Lane::General);
    general.sort_unstable();
    assert_eq!(general, [1, 4]);
}

#[test]
fn expired_and_abandoned_tasks_are_dropped() {
    let mut bench = Bench::with([]);
    for (item, shape, lifetime) in [(1, 'a', 5), (2, 'b', 50), (3, 'b', 10), (4, 'b', 11)] {
        bench.policy.push(QueuedTask {
            deadline: Some(bench.now + lifetime * MS),
            ..task(0, shape, MS, item)
        });
    }
    let turn = bench.policy.next(bench.now + 10 * MS, Lane::General, |&item| item == 2);
    assert_eq!((items(&turn.batch), items(&turn.dropped)), (vec![4], vec![1, 2, 3]));
}

#[test]
fn a_deep_queue_buys_no_larger_share() {
    for other_shape in ['a', 'b'] {
        let greedy = (0..500).map(|item| task(0, 'a', MS, item));
        let modest = (0..8).map(|item| task(1, other_shape, MS, item));
        let share = Bench::with(greedy.chain(modest)).saturate();
        assert!((0.48..0.52).contains(&share), "{share}");
    }
}

#[test]
fn shares_follow_measured_time_not_estimates() {
    let tasks = (0..16).flat_map(|item| [task(0, 'x', MS, item), task(1, 'a', MS, item)]);
    let share = Bench::with(tasks).saturate();
    assert!((0.48..0.52).contains(&share), "{share}");
}

#[test]
fn time_that_other_streams_explain_is_not_charged() {
    // With five times its cost measured, 'x' pays its cost, or else half of its time.
    for (most_stretch, expected) in [(7, 5.0 / 6.0), (2, 2.0 / 3.0)] {
        let tasks = (0..16).flat_map(|item| [task(0, 'x', MS, item), task(1, 'a', MS, item)]);
        let mut bench = Bench::with(tasks);
        bench.policy.most_stretch = most_stretch;
        let share = bench.saturate();
        assert!((share - expected).abs() < 0.02, "{share}");
    }
}

#[test]
fn a_newcomer_waits_one_turn_however_busy_the_others() {
    let mut bench = Bench::with((0..100).map(|item| task(0, 'a', MS, item)));
    bench.saturate();
    bench.policy.push(task(1, 'b', MS, 777));
    assert!([bench.next(Lane::General), bench.next(Lane::General)].contains(&vec![777]));
}

#[test]
fn idle_tenants_are_forgotten() {
    let mut bench = Bench::with((0..50).map(|item| task(item.into(), 'a', MS, item)));
    while !bench.next(Lane::General).is_empty() {}
    (0..8).for_each(|item| bench.policy.push(task(0, 'a', MS, item)));
    bench.saturate();
    assert_eq!(bench.policy.accounts.len(), 1);
}
