//! Byte tables, against plain sums of their rows, and against the CPU's fastest instructions bit for bit.

use std::sync::Arc;

use hearth_kernels::scan::{
    Change, DEGREE, DIGIT_BITS, GALOIS, Geometry, KEY_ROWS, MASK_BITS, MAX_QUERIES, NTT, Q, Q_BITS,
    SELECTOR_BITS, STRIP_ROWS, Table,
};
use hearth_kernels::{Device, DeviceKind, Priority, Slices, bits};
use hearth_schemes::lookup::{noise_deviation, polynomials};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::backend::{Backend, Checks};
use crate::checks;

pub const CHECKS: Checks<Arc<dyn Device>> =
    checks![extreme_tables_decode_with_the_stated_noise, a_revision_equals_a_table_made_anew];

pub const AGREEMENT: Checks<Arc<dyn Device>> =
    checks![passes_of_any_size_agree, the_smallest_revision_agrees];

const SEED: [u8; 32] = [7; 32];

fn run(device: &dyn Device, slices: Slices) {
    let mut stream = device.stream(Priority::Normal).unwrap();
    slices.for_each(|work| _ = stream.run(&[&work]).unwrap());
}

/// A prepared table, given its `byte` at each row and column.
fn build(
    device: &dyn Device,
    geometry: Geometry,
    widths: &[usize],
    byte: impl Fn(usize, usize) -> u8 + Sync,
) -> Table {
    let table = Table::allocate(device, geometry, &polynomials(&SEED, geometry), widths).unwrap();
    for strip in 0..geometry.height / STRIP_ROWS {
        let written = table.write_strip(device, strip, |group, place, rows| {
            let first = (widths[..group].iter().sum::<usize>() + place) * DEGREE;
            for (row, bytes) in (strip * STRIP_ROWS..).zip(rows) {
                (0..DEGREE).for_each(|column| bytes[column] = byte(row, first + column));
            }
        });
        written.unwrap();
    }
    run(device, table.prepare(device.info()).into_iter().collect());
    table
}

fn scrambled(row: usize, column: usize) -> u8 {
    let mixed = ((row << 20 | column) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 56) as u8
}

/// The masks, and then each query's body.
fn answers(device: &dyn Device, table: &Table, queries: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let upload = |query: &Vec<u8>| device.upload(&Vec::from_iter(bits::unpack(query, 64))).unwrap();
    let (work, bodies) = table.answer(device, queries.iter().map(upload).collect()).unwrap();
    run(device, work);
    let words = table.width() / DEGREE * table.geometry().body_bytes() / 8;
    let body = |query: usize| {
        let own = device.read_part(&bodies, query * words..(query + 1) * words).unwrap();
        own.into_iter().flat_map(u64::to_le_bytes).collect()
    };
    [table.masks(device).unwrap().unwrap()]
        .into_iter()
        .chain((0..queries.len()).map(body))
        .collect()
}

fn random_queries(geometry: Geometry, count: usize) -> Vec<Vec<u8>> {
    let mut rng = StdRng::seed_from_u64(1);
    let mut queries = vec![vec![u8::MAX; geometry.query_bytes()]; count];
    queries[1..].iter_mut().for_each(|query| rng.fill(&mut query[..]));
    queries
}

/// The product of `a` and a ternary `secret` modulo X^N + 1, over the integers.
fn times(a: &[u64], secret: &[i128]) -> Vec<i128> {
    let mut product = vec![0; DEGREE];
    for (shift, &sign) in secret.iter().enumerate().filter(|&(_, &sign)| sign != 0) {
        let (low, high) = product.split_at_mut(shift);
        high.iter_mut().zip(a).for_each(|(sum, &x)| *sum += sign * i128::from(x));
        low.iter_mut().zip(&a[DEGREE - shift..]).for_each(|(sum, &x)| *sum -= sign * i128::from(x));
    }
    product
}

/// A query for one `row`, made by the definitions, and its secret.
fn select(geometry: Geometry, row: usize) -> (Vec<u8>, Vec<i128>) {
    let mut rng = StdRng::seed_from_u64(row as u64);
    let secret = Vec::from_iter((0..DEGREE).map(|_| rng.random_range(-1..=1)));
    let mut error = || {
        [1, -1]
            .map(|sign| sign * i128::from((rng.random::<u32>() >> 11).count_ones()))
            .iter()
            .sum::<i128>()
    };
    let q = i128::from(Q);
    let mut zeros = Vec::new();
    for a in polynomials(&SEED, geometry).chunks_mut(DEGREE) {
        NTT.inverse(a);
        zeros.extend(times(a, &secret).into_iter().map(|x| error() - x));
    }
    let (keys, selector) = zeros.split_at_mut(2 * DEGREE);
    for (key, galois) in keys.chunks_mut(DEGREE).zip(GALOIS) {
        for (power, coefficient) in secret.iter().enumerate() {
            let sign = if power * galois % (2 * DEGREE) < DEGREE { 1 } else { -1 };
            key[power * galois % DEGREE] += (sign * coefficient) << DIGIT_BITS;
        }
    }
    selector[row] += q / 256;
    let round =
        |x: &i128| (((x.rem_euclid(q) << SELECTOR_BITS) + q / 2) / q % (1 << SELECTOR_BITS)) as u64;
    let mut query = Vec::new();
    bits::pack(keys.iter().map(|x| x.rem_euclid(q) as u64), Q_BITS, &mut query);
    bits::pack(selector[..geometry.height].iter().map(round), SELECTOR_BITS, &mut query);
    (query, secret)
}

fn extreme_tables_decode_with_the_stated_noise(device: Arc<dyn Device>) {
    // With so many bits, rounding the bodies adds no noise to speak of.
    let geometry = Geometry { groups: 1, height: DEGREE + STRIP_ROWS, body_bits: 24 };
    let row = DEGREE + 5;
    let (query, secret) = select(geometry, row);
    let tables: [fn(usize, usize) -> u8; 4] =
        [scrambled, |_, _| 0x80, |_, _| 0x7f, |row, column| 0x7f + ((row + column) % 2) as u8];
    for byte in tables {
        let table = build(&*device, geometry, &[1], byte);
        let answer = answers(&*device, &table, std::slice::from_ref(&query));
        let masked = times(&Vec::from_iter(bits::unpack(&answer[0], MASK_BITS)), &secret);
        let noise = |(column, body): (usize, u64)| {
            let phase = (i128::from(body) << 8) + (masked[column] << (32 - MASK_BITS));
            f64::from((phase - (i128::from(byte(row, column)) << 24)) as i32)
        };
        let noise = Vec::from_iter(bits::unpack(&answer[1], 24).enumerate().map(noise));
        let deviation = (noise.iter().map(|x| x * x).sum::<f64>() / DEGREE as f64).sqrt();
        let ratio = deviation / noise_deviation((geometry.height << 14) as f64);
        assert!((0.9..1.1).contains(&ratio), "{ratio}");
        assert!(noise.iter().all(|x| x.abs() < f64::from(1 << 21)));
    }
}

fn passes_of_any_size_agree(device: Arc<dyn Device>) {
    let on_gpu = device.info().kind == DeviceKind::Cuda;
    let reference = Backend::Cpu.open();
    let counts = if on_gpu { &[1, 2, 31, 32, 33, MAX_QUERIES][..] } else { &[3] };
    let tall = (Geometry { groups: 1, height: KEY_ROWS + STRIP_ROWS, body_bits: 10 }, &[1][..]);
    let grouped = (
        Geometry { groups: 2, height: 3 * STRIP_ROWS, body_bits: 12 },
        &[if on_gpu { 9 } else { 2 }, 1][..],
    );
    for (geometry, widths) in [grouped, tall].into_iter().take(1 + usize::from(on_gpu)) {
        let queries = random_queries(geometry, counts[counts.len() - 1]);
        let expected =
            answers(&*reference, &build(&*reference, geometry, widths, scrambled), &queries);
        let table = build(&*device, geometry, widths, scrambled);
        for &count in counts {
            assert!(
                answers(&*device, &table, &queries[..count]) == expected[..=count],
                "{geometry:?}, {count}"
            );
        }
    }
}

/// This check runs every kernel that uses shared memory on the least data, so that racecheck can finish.
fn the_smallest_revision_agrees(device: Arc<dyn Device>) {
    let geometry = Geometry { groups: 1, height: STRIP_ROWS, body_bits: 12 };
    let queries = random_queries(geometry, MAX_QUERIES / 2 + 1);
    let revised_answers = |device: &dyn Device| {
        let table = build(device, geometry, &[1], scrambled);
        let change = Change::new(3, 5, scrambled(3, 5), !scrambled(3, 5));
        let revision = table.revise(device, &[1], &[change]).unwrap();
        run(device, revision.preparation.into_iter().collect());
        run(device, revision.patch);
        [&queries[..1], &queries].map(|queries| answers(device, &revision.table, queries))
    };
    assert!(revised_answers(&*device) == revised_answers(&*Backend::Cpu.open()));
}

fn a_revision_equals_a_table_made_anew(device: Arc<dyn Device>) {
    let device = &*device;
    let geometry = Geometry { groups: 2, height: DEGREE + STRIP_ROWS, body_bits: 12 };
    // A block is added after the first, and the last is left as it is.
    let old = |row, column: usize| {
        if column / DEGREE == 1 {
            0
        } else {
            scrambled(row, column % DEGREE + column / (2 * DEGREE) * DEGREE)
        }
    };
    let is_changed = |row: usize, column: usize| {
        column < 2 * DEGREE && (column == 9 || (row % 1087 == 1 && !column.is_multiple_of(5)))
    };
    let new = |row, column| {
        if is_changed(row, column) { !scrambled(column, row) } else { old(row, column) }
    };
    let places =
        (0..3 * DEGREE).flat_map(|column| (0..geometry.height).map(move |row| (row, column)));
    let change = |(row, column)| Change::new(row, column, old(row, column), new(row, column));
    let changes =
        Vec::from_iter(places.filter(|&(row, column)| is_changed(row, column)).map(change));

    let queries = random_queries(geometry, 2);
    let table = build(device, geometry, &[1, 1], scrambled);
    let before = answers(device, &table, &queries);
    let revision = table.revise(device, &[2, 1], &changes).unwrap();
    run(device, revision.preparation.into_iter().collect());
    assert!(answers(device, &table, &queries) == before);
    run(device, revision.patch);
    assert!(
        answers(device, &revision.table, &queries)
            == answers(device, &build(device, geometry, &[2, 1], new), &queries)
    );

    let rows = [geometry.height - 1, 1, 0];
    let (work, bytes) = revision.table.read_rows(device, &rows).unwrap();
    run(device, work);
    let expected = rows.iter().flat_map(|&row| (0..3 * DEGREE).map(move |column| new(row, column)));
    assert!(device.read(&bytes).unwrap().into_iter().flat_map(u64::to_le_bytes).eq(expected));
}
