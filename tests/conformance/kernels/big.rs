//! Products of powers, folds and inverses against num-bigint.

use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::big::{
    Exponents, Method, Moduli, MultiExpStrategy, ProductTree, Recorder, Residues, Split, Width,
};
use hearth_kernels::{Device, Priority, Slices, Work};
use num_bigint::BigUint;
use num_traits::One;
use proptest::prelude::*;
use rand::{Rng, SeedableRng};

use super::for_random;
use super::oracle::random_below;
use crate::backend::Checks;

pub const CHECKS: Checks<Arc<dyn Device>> = crate::checks![
    both_sides_of_every_width,
    moduli_for_bulk,
    tables_with_twins,
    random_layouts,
    long_chains_resume_in_mixed_batches,
    buckets_with_lopsided_digits,
    a_product_that_is_zero,
    stripes_of_ragged_records,
    folds_and_inverses_of_ragged_counts,
];

/// Lists of bases, each with its modulus, and the exponents of each instance.
struct Problem {
    layout: MultiExpStrategy,
    split: Split,
    lists: Vec<(BigUint, Vec<BigUint>)>,
    per_list: usize,
    in_bulk: bool,
    exponents: Vec<u8>,
}

/// The layout's sizes are bases, exponent bytes, teeth and window. A group size of 0 means buckets.
fn layout(
    bits: u64,
    [bases, bytes, teeth, window]: [usize; 4],
    group_size: usize,
) -> MultiExpStrategy {
    let method = if group_size == 0 { Method::Buckets } else { Method::Straus { group_size } };
    MultiExpStrategy {
        width: Width::for_bits(bits).unwrap(),
        bases,
        exponent_bits: 8 * bytes,
        teeth,
        window,
        method,
        has_twins: false,
    }
}

impl Problem {
    /// The second modulus is all ones and has a base of −1, which makes the most carries.
    fn random(
        layout: MultiExpStrategy,
        bits: u64,
        [lists, per_list]: [usize; 2],
        seed: u64,
    ) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let bound = BigUint::one() << bits;
        let mut exponents = vec![0; lists * per_list * layout.bases * layout.exponent_bits / 8];
        rng.fill_bytes(&mut exponents);
        let list = |index| {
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
        Self {
            layout,
            split: Split::ForThroughput,
            lists: (0..lists).map(list).collect(),
            per_list,
            in_bulk: false,
            exponents,
        }
    }

    fn start(&self, device: &dyn Device) -> (Slices, Residues) {
        let (Self { layout, lists, .. }, mut recorder) = (self, Recorder::new(device));
        let (moduli, bases): (Vec<_>, Vec<_>) = lists.iter().cloned().unzip();
        let moduli = match &moduli[..] {
            [only] if self.in_bulk => Moduli::for_bulk(device, layout.width, only.clone()),
            _ => Moduli::new(device, layout.width, moduli),
        };
        let bases = recorder.upload(&moduli.unwrap(), &bases.concat()).unwrap();
        let table = recorder.table(&bases, lists.len(), *layout).unwrap();
        let exponents =
            Exponents::upload(device, layout.exponent_bits / 8, &self.exponents).unwrap();
        let powers =
            recorder.powers(&table, &exponents, 0..lists.len() * self.per_list, self.split);
        let results = recorder.from_montgomery(&powers.unwrap()).unwrap();
        (recorder.finish(), results)
    }

    fn expected(&self, instance: usize) -> BigUint {
        let ((modulus, bases), length) =
            (&self.lists[instance / self.per_list], self.layout.exponent_bits / 8);
        bases.iter().enumerate().fold(BigUint::one(), |product, (index, base)| {
            let exponent = &self.exponents[(instance * bases.len() + index) * length..][..length];
            product * base.modpow(&BigUint::from_bytes_be(exponent), modulus) % modulus
        })
    }
}

/// Runs the queues side by side, sharing a launch whenever their next slices can. Returns the number
/// of launches that were shared.
fn run(device: &dyn Device, queues: impl IntoIterator<Item = Slices>) -> usize {
    let mut queues: Vec<_> = queues.into_iter().map(Iterator::peekable).collect();
    let (mut stream, mut shared) = (device.stream(Priority::Normal).unwrap(), 0);
    let is_long = |label| ["walk", "chunk", "sweep"].contains(&label);
    while let Some(shape) = queues
        .iter_mut()
        .filter_map(|queue| queue.peek().map(Work::shape))
        .min_by_key(|shape| is_long(shape.label()))
    {
        let batch: Vec<_> = queues
            .iter_mut()
            .filter_map(|queue| queue.next_if(|work| work.shape() == shape))
            .collect();
        stream.run(&batch.iter().collect::<Vec<_>>()).unwrap();
        shared += usize::from(batch.len() > 1 && is_long(shape.label()));
    }
    shared
}

fn solve_and_check(device: &dyn Device, problems: &[Problem]) -> usize {
    let (queues, results): (Vec<_>, Vec<_>) =
        problems.iter().map(|problem| problem.start(device)).unzip();
    let shared = run(device, queues);
    for (problem, results) in problems.iter().zip(results) {
        let instances = 0..problem.lists.len() * problem.per_list;
        let expected: Vec<_> = instances.map(|instance| problem.expected(instance)).collect();
        assert!(
            results.read(device).unwrap() == expected,
            "wrong for {:?}, {:?}",
            problem.layout,
            problem.split
        );
    }
    shared
}

fn both_sides_of_every_width(device: Arc<dyn Device>) {
    let limits = Width::ALL.map(Width::max_bits);
    for (index, bits) in
        limits.into_iter().chain(limits[..11].iter().map(|bits| bits + 1)).enumerate()
    {
        let layout = layout(bits, [3, 2, 1, 2], 2 * (index % 2));
        solve_and_check(&*device, &[Problem::random(layout, bits, [3, 1], 1)]);
    }
}

/// The tensor cores take moduli up to one bit short of a width. All ones make the largest sums.
fn moduli_for_bulk(device: Arc<dyn Device>) {
    let limits = Width::ALL[2..6].iter().map(|width| width.max_bits());
    for bits in limits.flat_map(|bits| [bits - 500, bits - 1, bits]) {
        let problems = [(3, 0), (3, 1), (0, 0), (0, 1)].map(|(group_size, list)| {
            let layout = layout(bits, [7, 3, 1, 2], group_size);
            let mut problem = Problem::random(layout, bits, [2, 19], 6);
            problem.lists.remove(1 - list);
            Problem { in_bulk: true, ..problem }
        });
        solve_and_check(&*device, &problems);
    }
}

/// The widest moduli leave the least room, and the one of all ones makes the largest sums.
fn tables_with_twins(device: Arc<dyn Device>) {
    for bits in [516, 1036, 4156, 8316, 16_636] {
        let layout = MultiExpStrategy { has_twins: true, ..layout(bits, [11, 2, 1, 1], 2) };
        let splits = [Split::ForThroughput, Split::ForLatency, Split::EqualChunks(3)];
        let problems =
            splits.map(|split| Problem { split, ..Problem::random(layout, bits, [2, 2], 7) });
        solve_and_check(&*device, &problems);

        let too_wide = (BigUint::one() << bits) + 1u8;
        let moduli = Moduli::new(&*device, layout.width, vec![too_wide]).unwrap();
        let mut recorder = Recorder::new(&*device);
        let bases = recorder.upload(&moduli, &vec![BigUint::one(); layout.bases]).unwrap();
        assert!(recorder.table(&bases, 1, layout).is_err());
    }
}

fn random_layouts(device: Arc<dyn Device>) {
    let sizes = [0..=69usize, 0..=5, 1..=3, 1..=3];
    let splits = prop_oneof![
        Just(Split::ForThroughput),
        Just(Split::ForLatency),
        (1..20usize).prop_map(Split::EqualChunks),
        (1..20usize).prop_map(Split::BalancedChunks),
    ];
    let cases = (2..2200u64, sizes, -1..=4isize, splits, [1..=3usize, 1..=13], any::<u64>());
    for_random(100, cases, |(bits, sizes, group_size, split, counts, seed)| {
        let mut layout = layout(bits, sizes, group_size.max(0) as usize);
        layout.has_twins = group_size > 0 && seed % 2 == 0 && layout.width.allows_twins(bits);
        let problem = Problem::random(layout, bits, counts, seed);
        solve_and_check(&*device, &[Problem { split, ..problem }]);
    });
}

fn long_chains_resume_in_mixed_batches(device: Arc<dyn Device>) {
    let problems = [
        ([5, 2048, 1, 1], 2, [3, 1], Split::ForThroughput),
        ([1, 1900, 2, 5], 1, [1, 5], Split::ForThroughput),
        ([130, 128, 1, 1], 3, [1, 1], Split::ForThroughput),
        ([4, 1024, 1, 1], 2, [1, 3], Split::BalancedChunks(5)),
        ([3, 700, 1, 2], 2, [2, 1], Split::EqualChunks(3)),
        ([2, 1024, 8, 13], 1, [1, 1], Split::ForLatency),
        ([2, 600, 1, 3], 0, [1, 2], Split::ForThroughput),
        ([3000, 2, 1, 16], 0, [1, 1], Split::ForThroughput),
    ];
    let problems = problems.map(|(sizes, group_size, counts, split)| Problem {
        split,
        ..Problem::random(layout(2048, sizes, group_size), 2048, counts, 2)
    });
    assert!(solve_and_check(&*device, &problems) > 2);
}

fn buckets_with_lopsided_digits(device: Arc<dyn Device>) {
    let shapes: [fn(usize) -> u8; 4] =
        [|_| 0, |_| 255, |_| 1, |index| if index % 97 == 0 { 200 } else { 0 }];
    let problems = shapes.map(|byte| {
        let problem = Problem::random(layout(300, [2500, 1, 1, 8], 0), 300, [1, 1], 3);
        Problem { exponents: (0..2500).map(byte).collect(), ..problem }
    });
    solve_and_check(&*device, &problems);
}

fn a_product_that_is_zero(device: Arc<dyn Device>) {
    let factor = (BigUint::one() << 900u32) + 1u8;
    let (layout, lists) = (layout(1802, [1, 1, 1, 1], 1), vec![(&factor * &factor, vec![factor])]);
    solve_and_check(
        &*device,
        &[Problem {
            layout,
            split: Split::ForLatency,
            lists,
            per_list: 3,
            in_bulk: false,
            exponents: vec![1, 2, 9],
        }],
    );
}

fn stripes_of_ragged_records(device: Arc<dyn Device>) {
    // Seven records of eight bytes make three nodes of three, each with stripes of 3, 3 and 2 bytes.
    let records: Vec<u8> = (1..=56).map(|byte| byte * 4).collect();
    let byte =
        |record: usize, at: usize| *records.get(8 * record + at).filter(|_| at < 8).unwrap_or(&0);
    let stripes = (0..9).flat_map(|instance| {
        (0..9).map(move |at| (instance / 3 * 3 + at / 3, instance % 3 * 3 + at % 3))
    });
    let exponents: Vec<_> = stripes.map(|(record, at)| byte(record, at)).collect();
    for (teeth, group_size) in [(1, 3), (2, 2), (3, 0)] {
        let layout = layout(200, [3, 3, teeth, 2], group_size);
        let known =
            Problem { exponents: exponents.clone(), ..Problem::random(layout, 200, [1, 9], 4) };
        let (mut recorder, (modulus, bases)) = (Recorder::new(&*device), &known.lists[0]);
        let moduli = Moduli::new(&*device, layout.width, vec![modulus.clone()]).unwrap();
        let bases = recorder.upload(&moduli, bases).unwrap();
        let table = recorder.table(&bases, 1, layout).unwrap();
        let records = Exponents::upload(&*device, 8, &records).unwrap().in_stripes(3);
        let powers = recorder.powers(&table, &records, 2..9, Split::ForLatency).unwrap();
        let results = recorder.from_montgomery(&powers).unwrap();
        run(&*device, [recorder.finish()]);
        assert_eq!(
            results.read(&*device).unwrap(),
            (2..9).map(|i| known.expected(i)).collect::<Vec<_>>()
        );
    }
}

fn folds_and_inverses_of_ragged_counts(device: Arc<dyn Device>) {
    let (prime, mut rng) = ((BigUint::one() << 607u32) - 1u8, ChaCha8Rng::seed_from_u64(5));
    let moduli = Moduli::new(&*device, Width::for_bits(607).unwrap(), vec![prime.clone()]).unwrap();
    for count in [1, 2, 3, 16, 17, 33, 257, 1000] {
        let values: Vec<_> = (0..count).map(|_| random_below(&prime, &mut rng)).collect();
        let mut recorder = Recorder::new(&*device);
        let numbers = recorder.upload(&moduli, &values).unwrap();
        let (total, tree) =
            (recorder.fold(&numbers, count), ProductTree::new(&mut recorder, &numbers).unwrap());
        let total = recorder.from_montgomery(&total.unwrap()).unwrap();
        run(&*device, [recorder.finish()]);
        let product = values.iter().fold(BigUint::one(), |product, value| product * value % &prime);
        assert_eq!(total.read(&*device).unwrap(), [product]);

        let mut recorder = Recorder::new(&*device);
        let inverses =
            tree.invert(&mut recorder, tree.invert_root(&*device).unwrap().unwrap()).unwrap();
        let inverses = recorder.from_montgomery(&inverses).unwrap();
        run(&*device, [recorder.finish()]);
        let ones =
            inverses.read(&*device).unwrap().into_iter().zip(&values).map(|(a, b)| a * b % &prime);
        assert_eq!(ones.filter(BigUint::is_one).count(), count);
    }
}
