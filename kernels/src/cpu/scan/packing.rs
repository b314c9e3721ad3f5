//! Preparing a block: its hints, and from those its mask and its key rows.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::scan::{
    Block, Change, DEGREE, DIGIT_BITS, NTT, PLANES, Q, STRIP_BYTES, STRIP_ROWS, Table, lay_out,
    offset, permuted,
};
use crate::{Buffer, Result};

type Polynomial = [u64; DEGREE];

/// The Galois elements of one sign.
const CHAIN: usize = DEGREE / 2;

/// Adding this to a weight that fits its planes makes each of its signed bytes an unsigned one.
const PLANE_BIAS: i64 = 0x8080_8080;

fn residue(small: i64) -> u64 {
    (small + (Q as i64 & small >> 63)) as u64
}

/// A table's public polynomials: w, w′, and the a_i.
fn polynomials(constants: &[u64]) -> &[Polynomial] {
    &constants.as_chunks().0[2..]
}

/// Adds the share of a column's run of `values` to its hint. Reversing a transform substitutes X^-1.
fn add_run(hint: &mut Polynomial, mut values: Polynomial, a: &Polynomial) {
    let modulus = NTT.modulus();
    NTT.forward(&mut values);
    for ((sum, &value), &a) in hint.iter_mut().zip(values.iter().rev()).zip(a) {
        *sum = modulus.add(*sum, modulus.multiply(value, a));
    }
}

/// Lets `make` write the hint of each of the block's `columns`, given its group's a_i.
fn for_each_hint(
    table: &Table,
    columns: Range<usize>,
    make: impl Fn(usize, &mut Polynomial, &[Polynomial]) + Sync,
) -> Result<()> {
    let block = &table.blocks[0];
    let constants = table.constants.host()?.read();
    let a = &polynomials(&constants)[2 + block.group * table.geometry.runs()..];
    let mut hints = block.hints.host()?.write();
    let hints = hints.as_chunks_mut().0[columns.clone()].par_iter_mut();
    hints.zip(columns).for_each(|(hint, column)| make(column, hint, a));
    Ok(())
}

pub(super) fn make_hints(table: &Table, columns: Range<usize>) -> Result<()> {
    let words = table.blocks[0].bytes.host()?.read();
    let bytes: &[i8] = cast_slice(&words);
    let height = table.geometry.height;
    for_each_hint(table, columns, |column, hint, a| {
        hint.fill(0);
        for (start, a) in (0..height).step_by(DEGREE).zip(a) {
            let mut values = [0; DEGREE];
            for (value, row) in values.iter_mut().zip(start..height) {
                *value = residue(bytes[offset(row, column)].into());
            }
            add_run(hint, values, a);
        }
    })
}

pub(super) fn revise_hints(
    table: &Table,
    columns: Range<usize>,
    previous: Option<&Buffer>,
    changes: &[Change],
) -> Result<()> {
    let previous = previous.map(Buffer::host).transpose()?.map(|words| words.read());
    let previous = previous.as_ref().map(|words| words.as_chunks().0);
    for_each_hint(table, columns, |column, hint, a| {
        *hint = previous.map_or([0; DEGREE], |hints| hints[column]);
        let before = |column| changes.partition_point(|change| change.column() < column);
        let own = &changes[before(column)..before(column + 1)];
        for run in own.chunk_by(|a, b| a.row() / DEGREE == b.row() / DEGREE) {
            let mut values = [0; DEGREE];
            run.iter().for_each(|x| values[x.row() % DEGREE] = residue(x.difference()));
            add_run(hint, values, &a[run[0].row() / DEGREE]);
        }
    })
}

/// Fills a square from its `cell` at each row and column, and then applies `finish` to each row. Rows go
/// side by side, so that a transposition reads whole cache lines.
fn fill(
    square: &mut [Polynomial],
    cell: impl Fn(usize, usize) -> u64 + Sync,
    finish: impl Fn(&mut Polynomial) + Sync,
) {
    const SIDE_BY_SIDE: usize = 8;
    square.par_chunks_mut(SIDE_BY_SIDE).enumerate().for_each(|(index, rows)| {
        for column in 0..DEGREE {
            for (row, values) in (index * SIDE_BY_SIDE..).zip(&mut *rows) {
                values[column] = cell(row, column);
            }
        }
        rows.iter_mut().for_each(&finish);
    });
}

/// Replaces a transform by the coefficients of its top digit.
fn take_digit(values: &mut Polynomial) {
    NTT.inverse(values);
    for value in values {
        *value = residue((NTT.modulus().centre(*value) + (1 << (DIGIT_BITS - 1))) >> DIGIT_BITS);
    }
}

/// Folds each of a chain's `alphas` into the one before, and leaves its digit in its place. It returns
/// what is left of the first.
fn fold_chain(alphas: &mut [Polynomial], galois: &[usize], w: &Polynomial) -> Polynomial {
    let modulus = NTT.modulus();
    let mut values = std::mem::replace(&mut alphas[CHAIN - 1], [0; DEGREE]);
    for (alpha, &galois) in alphas.iter_mut().zip(galois).rev().skip(1) {
        take_digit(&mut values);
        NTT.forward(&mut values);
        for (index, (value, cell)) in values.iter_mut().zip(alpha).enumerate() {
            let product = modulus.multiply(*value, w[permuted(index, galois)]);
            *value = modulus.add(std::mem::replace(cell, *value), product);
        }
    }
    values
}

/// The mask, and the coefficients of the last digit, from what is left of the two chains.
fn join_chains(first: &Polynomial, mut digit: Polynomial, w: &Polynomial) -> [Polynomial; 2] {
    let modulus = NTT.modulus();
    take_digit(&mut digit);
    let mut mask = digit;
    NTT.forward(&mut mask);
    for ((value, &first), &w) in mask.iter_mut().zip(first).zip(w) {
        *value = modulus.add(first, modulus.multiply(*value, w));
    }
    NTT.inverse(&mut mask);
    [mask, digit]
}

/// Writes one key's rows, given the `weight` of each coefficient in each column.
fn write_planes(rows: &mut [u8], weight: impl Fn(usize, usize) -> i64 + Sync) {
    rows.par_chunks_mut(STRIP_BYTES).enumerate().for_each(|(index, strip)| {
        let plane = index * STRIP_ROWS / DEGREE;
        let first = index * STRIP_ROWS % DEGREE;
        lay_out(strip, |row, column| {
            ((weight(first + row, column) + PLANE_BIAS) >> (8 * plane)) as u8 ^ 0x80
        });
    });
}

pub(super) fn pack(table: &Table, block: &Block) -> Result<()> {
    let modulus = NTT.modulus();
    let constants = table.constants.host()?.read();
    let w = polynomials(&constants);
    let hints = block.hints.host()?.read();
    let mut square = vec![[0; DEGREE]; DEGREE];
    let mut other = vec![[0; DEGREE]; DEGREE];
    // The powers of 5, and then their negatives. `ranks` finds one by the position that has its root.
    let powers =
        |first| std::iter::successors(Some(first), |x| Some(5 * x % (2 * DEGREE))).take(CHAIN);
    let galois = Vec::from_iter(powers(1).chain(powers(2 * DEGREE - 1)));
    let mut ranks = [0; DEGREE];
    galois.iter().enumerate().for_each(|(rank, &galois)| ranks[permuted(0, galois)] = rank);
    let rank_of_quotient = |a: usize, b: usize| {
        (ranks[a] ^ ranks[b]) & CHAIN | ranks[a].wrapping_sub(ranks[b]) & (CHAIN - 1)
    };

    let degree_inverse = modulus.factor(modulus.invert(DEGREE as u64));
    let hint = |position, column| modulus.scale(hints[column * DEGREE + position], degree_inverse);
    fill(&mut square, hint, |row| NTT.forward(row));
    fill(&mut other, |rank, index| square[permuted(index, galois[rank])][index], |_| {});
    let (positive, negative) = other.split_at_mut(CHAIN);
    let ends = rayon::join(
        || fold_chain(positive, &galois[..CHAIN], &w[0]),
        || fold_chain(negative, &galois[CHAIN..], &w[0]),
    );
    let [mask, last_digit] = join_chains(&ends.0, ends.1, &w[1]);
    let digit = |position, index| other[rank_of_quotient(DEGREE - 1 - position, index)][index];
    fill(&mut square, digit, |row| NTT.inverse(row));
    let degree = modulus.factor(DEGREE as u64);
    let unscaled = |column, position: usize| modulus.scale(square[position][column], degree);
    fill(&mut other, unscaled, |row| {
        NTT.inverse(row);
        row.iter_mut().for_each(|weight| *weight = modulus.centre(*weight) as u64);
    });

    let mut key_rows = block.key_rows.host()?.write();
    let (first_key, second_key) =
        cast_slice_mut(&mut key_rows[..DEGREE * DEGREE]).split_at_mut(PLANES * DEGREE * DEGREE);
    write_planes(first_key, |coefficient, column| other[column][coefficient] as i64);
    let last_digit = last_digit.map(|value| modulus.centre(value));
    let negacyclic = [last_digit.map(|value| -value), last_digit].concat();
    write_planes(second_key, |coefficient, column| negacyclic[DEGREE + column - coefficient]);
    let overflows = other.iter().flatten().any(|&weight| (weight as i64 + PLANE_BIAS) >> 32 != 0);
    let mut words = block.mask.host()?.write();
    words[..DEGREE].copy_from_slice(&mask);
    words[DEGREE] = overflows.into();
    Ok(())
}
