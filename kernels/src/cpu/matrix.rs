//! Matrix tasks on the host, with their lines spread over the threads.

use bytemuck::{cast_slice, cast_slice_mut};
use parking_lot::{MappedRwLockReadGuard, RwLockReadGuard};
use rayon::prelude::*;

use crate::matrix::{Basis, Combination, Kernel, MatrixWork, Rows, Task, expand};
use crate::{Buffer, Result, Simd};

type Words<'a> = MappedRwLockReadGuard<'a, [u32]>;

/// One buffer may be read as several operands.
fn words(buffer: &Buffer) -> Result<Words<'_>> {
    Ok(RwLockReadGuard::map(buffer.host()?.read_recursive(), |words| cast_slice(words)))
}

/// Rows that are open for reading. They start again after the last.
struct Lines<'a>(&'a Rows, Words<'a>);

impl<'a> Lines<'a> {
    fn open(rows: &'a Rows) -> Result<Self> {
        Ok(Self(rows, words(&rows.buffer)?))
    }

    fn get(&self, row: usize, modulus: usize) -> &[u32] {
        let Self(rows, words) = self;
        &words[row % rows.count * rows.row_words() + modulus * rows.stride()..][..rows.columns]
    }
}

pub(super) fn run(work: &MatrixWork, simd: Simd) -> Result<()> {
    let divisors = work.subject.basis.host.divisors();
    let kernel = |modulus: usize| Kernel { divisor: divisors[modulus], simd };
    match &work.task {
        Task::Decompose { numbers, words: width, first } => {
            let numbers = words(numbers)?;
            write_lines(work, |row, modulus, line| {
                // Word by word across the line, so that the reductions do not wait for each other.
                for word in 0..*width {
                    let words =
                        numbers[(row - first) * line.len() * width + word..].iter().step_by(*width);
                    for (residue, &word) in line.iter_mut().zip(words) {
                        *residue = divisors[modulus].append(*residue, u32::from_be(word));
                    }
                }
            })
        }
        Task::Expand { seed, first } => write_lines(work, |row, modulus, line| {
            expand(seed, first + row, (modulus, divisors[modulus].value()), line);
        }),
        Task::Combine(combination) => combine(work, combination, kernel),
        Task::Multiply { pairs, first } => multiply(work, pairs, *first, kernel),
        Task::Reconstruct(numbers) => reconstruct(work, numbers),
    }
}

/// `write` is given each line of the work's rows, cleared, with its row and modulus.
fn write_lines(work: &MatrixWork, write: impl Fn(usize, usize, &mut [u32]) + Sync) -> Result<()> {
    let (MatrixWork { subject, rows, .. }, moduli) = (work, work.subject.basis.count());
    let mut buffer = subject.buffer.host()?.write();
    let words = &mut cast_slice_mut(&mut buffer)
        [rows.start * subject.row_words()..rows.end * subject.row_words()];
    words.par_chunks_mut(subject.stride()).enumerate().for_each(|(index, line)| {
        line.fill(0);
        write(rows.start + index / moduli, index % moduli, &mut line[..subject.columns]);
    });
    Ok(())
}

fn combine(
    work: &MatrixWork,
    parts: &Combination,
    kernel: impl Fn(usize) -> Kernel + Sync,
) -> Result<()> {
    let (source, weights) = (Lines::open(&parts.source)?, Lines::open(&parts.weights)?);
    let addend = parts.addend.as_ref().map(Lines::open).transpose()?;
    let offsets = parts.offsets.as_ref().map(Lines::open).transpose()?;
    write_lines(work, |row, modulus, line| {
        addend.iter().for_each(|addend| line.copy_from_slice(addend.get(row, modulus)));
        if let Some((last, offsets)) = line.last_mut().zip(offsets.as_ref()) {
            *last = kernel(modulus).divisor.multiply_add(*last, 1, offsets.get(row, modulus)[0]);
        }
        let terms = weights.get(row, modulus).iter().zip(row * parts.step..);
        kernel(modulus)
            .add_rows(line, terms.map(|(&weight, row)| (weight, source.get(row, modulus))));
    })
}

fn multiply(
    work: &MatrixWork,
    pairs: &[[Rows; 2]],
    first: usize,
    kernel: impl Fn(usize) -> Kernel + Sync,
) -> Result<()> {
    let (matrix, moduli, count) =
        (Lines::open(&work.subject)?, work.subject.basis.count(), work.jobs());
    let lists =
        pairs.iter().map(|[vectors, _]| Lines::open(vectors)).collect::<Result<Vec<_>>>()?;
    // By row, modulus and vector, which reads the matrix once and in order.
    let (rows, mut sums) = (&work.rows, vec![0; moduli * work.rows.len() * count]);
    sums.par_chunks_mut(count).enumerate().for_each(|(index, sums)| {
        let (row, modulus) = (rows.start + index / moduli, index % moduli);
        let (line, kernel) = (matrix.get(row, modulus), kernel(modulus));
        let vectors =
            lists.iter().flat_map(|list| (0..list.0.count).map(|row| list.get(row, modulus)));
        sums.iter_mut().zip(vectors).for_each(|(sum, vector)| *sum = kernel.dot(line, vector));
    });

    let mut vector = 0;
    for [_, products] in pairs {
        let mut buffer = products.buffer.host()?.write();
        let lines = cast_slice_mut::<_, u32>(&mut buffer)
            .chunks_mut(products.stride())
            .take(products.count * moduli);
        for (index, line) in lines.enumerate() {
            let found = sums[index % moduli * count + vector + index / moduli..]
                .iter()
                .step_by(moduli * count);
            line[first + rows.start..first + rows.end]
                .iter_mut()
                .zip(found)
                .for_each(|(entry, &sum)| *entry = sum);
        }
        vector += products.count;
    }
    Ok(())
}

fn reconstruct(work: &MatrixWork, numbers: &Buffer) -> Result<()> {
    let (MatrixWork { subject, rows, .. }, lines) = (work, Lines::open(&work.subject)?);
    let (basis, moduli, columns): (&Basis, _, _) =
        (&subject.basis.host, subject.basis.count(), subject.columns);
    let mut buffer = numbers.host()?.write();
    let words = &mut cast_slice_mut::<_, u32>(&mut buffer)
        [rows.start * columns * moduli..rows.end * columns * moduli];
    words.par_chunks_mut(moduli).enumerate().for_each(|(index, number)| {
        let (row, column) = (rows.start + index / columns, index % columns);
        number
            .iter_mut()
            .enumerate()
            .for_each(|(modulus, word)| *word = lines.get(row, modulus)[column]);
        basis.reconstruct(number);
        number.reverse();
        number.iter_mut().for_each(|word| *word = word.to_be());
    });
    Ok(())
}
