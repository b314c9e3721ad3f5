//! Products of powers against num-bigint.

use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::big::{Layout, Powers, Table, Width};
use hearth_kernels::{Device, Priority, Work};
use num_bigint::BigUint;
use num_traits::One;
use proptest::prelude::*;
use proptest::test_runner::{Config, TestRng, TestRunner};
use rand::{Rng, SeedableRng};

use super::oracle::random_below;
use crate::backend::Checks;

pub const CHECKS: Checks<Arc<dyn Device>> = crate::checks![
    every_width_at_its_limit,
    random_layouts,
    long_walks_resume_in_mixed_batches,
    a_product_that_is_zero,
];

/// Tables, and the exponents of each instance.
struct Problem {
    layout: Layout,
    tables: Vec<(BigUint, Vec<BigUint>)>,
    instances: usize,
    exponent_bytes: usize,
    exponents: Vec<u8>,
}

impl Problem {
    /// The second modulus is all ones and has a base of −1, which makes the most carries.
    fn random(
        layout: Layout,
        bits: u64,
        [tables, instances, exponent_bytes]: [usize; 3],
        seed: u64,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let bound = BigUint::one() << bits;
        let table = |index| {
            let modulus = if index == 1 {
                &bound - 1u8
            } else {
                random_below(&bound, &mut rng) | BigUint::from(3u8)
            };
            let base = |i| {
                if index == 1 && i == 0 { &modulus - 1u8 } else { random_below(&bound, &mut rng) }
            };
            let bases = (0..layout.bases).map(base).collect();
            (modulus, bases)
        };
        let tables = (0..tables).map(table).collect();
        let mut exponents = vec![0; instances * layout.bases * exponent_bytes];
        rng.fill_bytes(&mut exponents);
        Self { layout, tables, instances, exponent_bytes, exponents }
    }

    fn expected(&self, instance: usize) -> BigUint {
        let (modulus, bases) = &self.tables[instance % self.tables.len()];
        bases.iter().enumerate().fold(BigUint::one(), |product, (index, base)| {
            let exponent =
                &self.exponents[(instance * bases.len() + index) * self.exponent_bytes..];
            product
                * base.modpow(&BigUint::from_bytes_be(&exponent[..self.exponent_bytes]), modulus)
                % modulus
        })
    }
}

/// Solves the problems side by side, sharing a launch whenever their next slices can. Returns the
/// number of walks that shared one.
fn solve_and_check(device: &dyn Device, problems: &[Problem]) -> usize {
    let start = |problem: &Problem| {
        let tables: Vec<_> =
            problem.tables.iter().map(|(modulus, bases)| (modulus, &bases[..])).collect();
        let table = Table::new(device, problem.layout, &tables).unwrap();
        let powers = Powers::new(
            device,
            &table,
            problem.instances,
            problem.exponent_bytes,
            &problem.exponents,
        )
        .unwrap();
        (table.work(device.info()).chain(powers.work(device.info())).peekable(), powers)
    };
    let (mut queues, powers): (Vec<_>, Vec<_>) = problems.iter().map(start).unzip();
    let (mut stream, mut shared) = (device.stream(Priority::Normal).unwrap(), 0);
    while let Some(shape) = queues
        .iter_mut()
        .filter_map(|queue| queue.peek().map(Work::shape))
        .min_by_key(|shape| shape.label() != "tabulate")
    {
        let batch: Vec<_> = queues
            .iter_mut()
            .filter_map(|queue| queue.next_if(|work| work.shape() == shape))
            .collect();
        stream.run(&batch.iter().collect::<Vec<_>>()).unwrap();
        shared += usize::from(batch.len() > 1 && shape.label() == "walk");
    }
    for (problem, powers) in problems.iter().zip(powers) {
        let expected: Vec<_> =
            (0..problem.instances).map(|instance| problem.expected(instance)).collect();
        assert!(powers.read(device).unwrap() == expected, "wrong for {:?}", problem.layout);
    }
    shared
}

fn every_width_at_its_limit(device: Arc<dyn Device>) {
    for width in Width::ALL {
        let layout = Layout { width, bases: 3, group_size: 2, window: 2 };
        solve_and_check(&*device, &[Problem::random(layout, width.max_bits(), [3, 3, 2], 1)]);
    }
}

fn random_layouts(device: Arc<dyn Device>) {
    let layouts = (2..2200u64, 0..70usize, 1..=4usize, 1..=3usize);
    let sizes = [1..=3usize, 1..=37, 0..=5];
    let config = Config { cases: 40, failure_persistence: None, ..Config::default() };
    let rng = TestRng::deterministic_rng(config.rng_algorithm);
    let outcome = TestRunner::new_with_rng(config, rng).run(
        &(layouts, sizes, any::<u64>()),
        |((bits, bases, group_size, window), sizes, seed)| {
            let layout =
                Layout { width: Width::for_bits(bits).unwrap(), bases, group_size, window };
            solve_and_check(&*device, &[Problem::random(layout, bits, sizes, seed)]);
            Ok(())
        },
    );
    outcome.unwrap();
}

fn long_walks_resume_in_mixed_batches(device: Arc<dyn Device>) {
    let width = Width::for_bits(2048).unwrap();
    let problems = [(5, 2, 1, [3, 3, 2048]), (1, 1, 5, [2, 5, 1900]), (130, 3, 1, [1, 1, 128])]
        .map(|(bases, group_size, window, sizes)| {
            Problem::random(Layout { width, bases, group_size, window }, 2048, sizes, 2)
        });
    assert!(solve_and_check(&*device, &problems) > 1);
}

fn a_product_that_is_zero(device: Arc<dyn Device>) {
    let factor = (BigUint::one() << 900u32) + 1u8;
    let layout =
        Layout { width: Width::for_bits(1802).unwrap(), bases: 1, group_size: 1, window: 1 };
    let tables = vec![(&factor * &factor, vec![factor])];
    solve_and_check(
        &*device,
        &[Problem { layout, tables, instances: 3, exponent_bytes: 1, exponents: vec![1, 2, 9] }],
    );
}
