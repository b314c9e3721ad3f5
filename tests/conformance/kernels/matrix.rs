//! Matrices of residues against num-bigint.

use std::sync::Arc;

use chacha20::ChaCha8Rng;
use hearth_kernels::matrix::{Basis, Combination, LoadedBasis, Matrix, Placement, Rows};
use hearth_kernels::{Device, Priority, Slices};
use hearth_schemes::matvec::largest_primes;
use num_bigint::BigUint;
use num_integer::Integer;
use proptest::collection::vec;
use proptest::prelude::*;
use rand::{Rng, SeedableRng};

use super::for_random;
use super::oracle::seeded_line;
use crate::backend::Checks;

pub const CHECKS: Checks<Arc<dyn Device>> = crate::checks![
    products_of_ragged_shapes,
    long_rows_of_maximal_entries,
    seeds_expand_as_documented,
    combinations_of_rows,
];

fn run(device: &dyn Device, slices: Slices) {
    let mut stream = device.stream(Priority::Normal).unwrap();
    slices.for_each(|work| _ = stream.run(&[&work]).unwrap());
}

fn load(device: &dyn Device, moduli: &[u32]) -> LoadedBasis {
    LoadedBasis::new(device, Basis::new(moduli).unwrap().into()).unwrap()
}

/// Any numbers, less those that share a factor with an earlier one.
fn coprime() -> impl Strategy<Value = Vec<u32>> {
    let numbers = vec(prop_oneof![2..50u32, 2..=u32::MAX, u32::MAX - 300..=u32::MAX], 1..150);
    numbers.prop_map(|numbers| {
        let keep = |mut kept: Vec<u32>, number: u32| {
            kept.extend(kept.iter().all(|other| other.gcd(&number) == 1).then_some(number));
            kept
        };
        numbers.into_iter().fold(Vec::new(), keep)
    })
}

fn upload(
    device: &dyn Device,
    basis: &LoadedBasis,
    bytes: &[u8],
    [columns, width]: [usize; 2],
) -> Rows {
    let rows =
        Rows::allocate(device.arena(), basis, bytes.len() / columns / width, columns).unwrap();
    run(device, rows.decompose(device, 0, bytes, width).unwrap());
    rows
}

fn download(device: &dyn Device, rows: &Rows, columns: usize) -> Vec<BigUint> {
    let (slices, buffer) = rows.reconstruct(device).unwrap();
    run(device, slices);
    let bytes: Vec<_> =
        device.read(&buffer).unwrap().iter().flat_map(|word| word.to_ne_bytes()).collect();
    numbers(&bytes, 4 * rows.basis().basis().divisors().len())[..rows.count() * columns].to_vec()
}

fn numbers(bytes: &[u8], width: usize) -> Vec<BigUint> {
    bytes.chunks_exact(width).map(BigUint::from_bytes_be).collect()
}

fn random_bytes(count: usize, rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut bytes = vec![0; count];
    rng.fill_bytes(&mut bytes);
    bytes
}

/// Each of `lists` holds some vectors, and all share one pass.
fn check_products(
    device: &dyn Device,
    moduli: &[u32],
    entries: &[u8],
    lists: &[Vec<u8>],
    [columns, width]: [usize; 2],
) {
    let (basis, rows) = (load(device, moduli), entries.len() / columns / width);
    let (modulus, known): (BigUint, _) =
        (moduli.iter().copied().product(), numbers(entries, width));
    for placement in [Placement::Resident, Placement::Streamed] {
        let matrix = Matrix::allocate(device, &basis, [rows, columns], placement).unwrap();
        let (top, bottom) = entries.split_at(rows / 3 * columns * width);
        run(device, matrix.decompose(device, rows / 3, bottom, width).unwrap());
        run(device, matrix.decompose(device, 0, top, width).unwrap());
        let pair = |list: &Vec<u8>| {
            let vectors = upload(device, &basis, list, [columns, width]);
            [
                vectors.clone(),
                Rows::allocate(device.arena(), &basis, vectors.count(), rows).unwrap(),
            ]
        };
        let pairs: Vec<_> = lists.iter().map(pair).collect();
        run(device, matrix.multiply(device.info(), pairs.clone()).unwrap());
        for (list, [_, products]) in lists.iter().zip(pairs) {
            let dot = |row: &[BigUint], vector: &[BigUint]| {
                row.iter().zip(vector).map(|(a, b)| a * b).sum::<BigUint>() % &modulus
            };
            let vectors = numbers(list, width);
            let expected = vectors
                .chunks(columns)
                .flat_map(|vector| known.chunks(columns).map(move |row| dot(row, vector)));
            assert!(
                download(device, &products, rows) == expected.collect::<Vec<_>>(),
                "{placement:?}"
            );
        }
    }
}

fn products_of_ragged_shapes(device: Arc<dyn Device>) {
    let cases = (coprime(), [1..=37usize, 1..=300, 1..=70], vec(1..=7usize, 1..=3), any::<u64>());
    for_random(40, cases, |(moduli, [rows, columns, width], counts, seed)| {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let lists: Vec<_> =
            counts.iter().map(|count| random_bytes(count * columns * width, &mut rng)).collect();
        let entries = random_bytes(rows * columns * width, &mut rng);
        check_products(&*device, &moduli, &entries, &lists, [columns, width]);
    });
}

fn long_rows_of_maximal_entries(device: Arc<dyn Device>) {
    for (moduli, columns) in [(largest_primes(64), 1001), (vec![u32::MAX, u32::MAX - 1], 70_001)] {
        let largest = (moduli.iter().copied().product::<BigUint>() - 1u8).to_bytes_be();
        let rows = |count: usize| largest.repeat(count * columns);
        check_products(&*device, &moduli, &rows(5), &[rows(1)], [columns, largest.len()]);
    }
}

fn seeds_expand_as_documented(device: Arc<dyn Device>) {
    // The first of these rejects almost half of its draws.
    let (moduli, seed) =
        ([(1 << 31) + 1, u32::MAX - 4, 2, 65_537], std::array::from_fn(|index| index as u8));
    for columns in [1, 16, 21, 300] {
        let rows = Rows::allocate(device.arena(), &load(&*device, &moduli), 3, columns).unwrap();
        run(&*device, rows.expand(device.info(), seed, 70));
        let lines = (71..73).flat_map(|row| {
            (0..4).flat_map(move |index| seeded_line(seed, row, index, moduli[index], columns))
        });
        assert_eq!(rows.read(&*device, 1..3).unwrap(), lines.collect::<Vec<_>>());
    }
}

fn combinations_of_rows(device: Arc<dyn Device>) {
    let counts = [1..=5usize, 1..=5, 0..=3, 0..=3];
    for_random(
        40,
        (coprime(), [1..=9usize, 1..=280, 1..=6, 0..=2], counts, any::<u64>()),
        |case| {
            let (moduli, [count, columns, terms, step], counts, seed) = case;
            let (basis, mut rng) = (load(&*device, &moduli), ChaCha8Rng::seed_from_u64(seed));
            let [source, weights, addend, offsets] = std::array::from_fn(|part| {
                let length = [columns, terms, columns, 1][part];
                let bytes = random_bytes(counts[part] * length * 9, &mut rng);
                let rows =
                    (!bytes.is_empty()).then(|| upload(&*device, &basis, &bytes, [length, 9]));
                let known = numbers(&bytes, 9);
                (rows, move |row: usize, column: usize| {
                    known
                        .get(row % counts[part].max(1) * length + column)
                        .cloned()
                        .unwrap_or_default()
                })
            });
            let entry = |index: usize| {
                let (row, column) = (index / columns, index % columns);
                let sum: BigUint = (0..terms)
                    .map(|term| weights.1(row, term) * source.1(row * step + term, column))
                    .sum();
                (sum + addend.1(row, column) + offsets.1(row, 0) * u8::from(column == columns - 1))
                    % basis.basis().product()
            };
            let expected: Vec<_> = (0..count * columns).map(entry).collect();
            let result = Rows::allocate(device.arena(), &basis, count, columns).unwrap();
            let parts = Combination {
                source: source.0.unwrap(),
                weights: weights.0.unwrap(),
                step,
                addend: addend.0,
                offsets: offsets.0,
            };
            run(&*device, result.combine(device.info(), parts).unwrap());
            assert!(download(&*device, &result, columns) == expected);
        },
    );
}
