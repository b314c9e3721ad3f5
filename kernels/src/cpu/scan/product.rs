//! The table times the queries' words, modulo 2^32.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::scan::{
    CORE_COLUMNS, CORE_ROWS, DEGREE, Geometry, KEY_ROWS, NTT, PLANES, Q_BITS, SELECTOR_BITS,
    STRIP_BYTES, STRIP_ROWS, Table, switch_modulus,
};
use crate::{Buffer, Result, Simd, bits};

/// Eight columns of a strip, by core and by column.
type Stack = [[[i8; CORE_ROWS]; CORE_COLUMNS]; STRIP_ROWS / CORE_ROWS];

/// A stack's running sums, with a lane for each row of a core.
type Lanes = [[u32; CORE_ROWS]; CORE_COLUMNS];

/// A thread takes this many strips at a time.
const STRIPS_AT_ONCE: usize = 32;

/// Writes each query's words: one for each key row, and then for each row of each group.
pub(super) fn unpack_queries(geometry: Geometry, queries: &[Buffer], words: &Buffer) -> Result<()> {
    let modulus = NTT.modulus();
    let mut words = words.host()?.write();
    let length = KEY_ROWS + geometry.groups * geometry.height;
    for (query, words) in
        queries.iter().zip(cast_slice_mut::<_, u32>(&mut words).chunks_mut(length))
    {
        let query = query.host()?.read();
        let (keys, selector) = cast_slice(&query).split_at(2 * DEGREE * Q_BITS as usize / 8);
        for (index, coefficient) in bits::unpack(keys, Q_BITS).enumerate() {
            for plane in 0..PLANES {
                let shifted = modulus.multiply(coefficient, 1 << (8 * plane));
                let row = (index / DEGREE * PLANES + plane) * DEGREE + index % DEGREE;
                words[row] = switch_modulus(shifted, 32) as u32;
            }
        }
        for (word, weight) in
            words[KEY_ROWS..].iter_mut().zip(bits::unpack(selector, SELECTOR_BITS))
        {
            *word = (weight as u32) << (32 - SELECTOR_BITS);
        }
    }
    Ok(())
}

/// Adds a strip times one query's `words` for its rows.
#[inline(always)]
fn add_strip(sums: &mut [Lanes], strip: &[Stack], words: &[[u32; CORE_ROWS]]) {
    for (sums, stack) in sums.iter_mut().zip(strip) {
        let mut lanes = *sums;
        for (core, words) in stack.iter().zip(words) {
            for (lanes, column) in lanes.iter_mut().zip(core) {
                for lane in 0..CORE_ROWS {
                    let product = (column[lane] as u32).wrapping_mul(words[lane]);
                    lanes[lane] = lanes[lane].wrapping_add(product);
                }
            }
        }
        *sums = lanes;
    }
}

/// Each query's sums, for `strips` whose first row takes the word at `first`.
fn sum_strips(strips: &[i8], first: usize, queries: &[&[u32]], simd: Simd) -> Vec<u32> {
    let mut sums = vec![[Lanes::default(); DEGREE / CORE_COLUMNS]; queries.len()];
    simd.vectorise(
        #[inline(always)]
        || {
            for (index, strip) in strips.chunks_exact(STRIP_BYTES).enumerate() {
                for (sums, words) in sums.iter_mut().zip(queries) {
                    let words = &words[first + index * STRIP_ROWS..][..STRIP_ROWS];
                    add_strip(sums, cast_slice(strip), words.as_chunks().0);
                }
            }
        },
    );
    let total = |lanes: &[u32; CORE_ROWS]| lanes.iter().copied().fold(0, u32::wrapping_add);
    sums.iter().flatten().flatten().map(total).collect()
}

fn add_sums(mut sums: Vec<u32>, others: Vec<u32>) -> Vec<u32> {
    sums.iter_mut().zip(others).for_each(|(sum, other)| *sum = sum.wrapping_add(other));
    sums
}

/// Writes the bodies of `count` queries for these `blocks`.
pub(super) fn multiply(
    table: &Table,
    blocks: Range<usize>,
    count: usize,
    words: &Buffer,
    bodies: &Buffer,
    simd: Simd,
) -> Result<()> {
    let Geometry { groups, height, body_bits } = table.geometry;
    let words = words.host()?.read();
    let queries = Vec::from_iter(cast_slice(&words).chunks(KEY_ROWS + groups * height).take(count));
    let mut bodies = bodies.host()?.write();
    for index in blocks {
        let block = &table.blocks[index];
        let key_rows = block.key_rows.host()?.read();
        let bytes = block.bytes.host()?.read();
        let parts = [
            (&cast_slice(&key_rows)[..KEY_ROWS * DEGREE], 0),
            (&cast_slice(&bytes)[..height * DEGREE], KEY_ROWS + block.group * height),
        ];
        let partial_sums = parts.into_par_iter().flat_map(|(part, first): (&[i8], _)| {
            let queries = &queries;
            part.par_chunks(STRIPS_AT_ONCE * STRIP_BYTES).enumerate().map(move |(chunk, strips)| {
                sum_strips(strips, first + chunk * STRIPS_AT_ONCE * STRIP_ROWS, queries, simd)
            })
        });
        let sums = partial_sums.reduce_with(add_sums).unwrap_or_default();
        for (query, sums) in sums.chunks(DEGREE).enumerate() {
            let round = |sum: &u32| sum.wrapping_add(1 << (31 - body_bits)) >> (32 - body_bits);
            let mut body = Vec::new();
            bits::pack(sums.iter().map(round).map(u64::from), body_bits, &mut body);
            let start = (query * table.blocks.len() + index) * body.len();
            cast_slice_mut(&mut bodies)[start..][..body.len()].copy_from_slice(&body);
        }
    }
    Ok(())
}
