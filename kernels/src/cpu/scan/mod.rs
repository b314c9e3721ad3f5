//! The tasks on byte tables.

mod packing;
mod product;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::scan::{Change, DEGREE, ScanWork, Table, Task, offset};
use crate::{Buffer, Result, Simd};

fn read_rows(table: &Table, rows: &[usize], output: &Buffer) -> Result<()> {
    let mut output = output.host()?.write();
    for (index, block) in table.blocks.iter().enumerate() {
        let words = block.bytes.host()?.read();
        let bytes: &[u8] = cast_slice(&words);
        let lines = cast_slice_mut::<_, u8>(&mut output).par_chunks_mut(table.width());
        lines.zip(rows).for_each(|(line, &row)| {
            for (column, byte) in line[index * DEGREE..][..DEGREE].iter_mut().enumerate() {
                *byte = bytes[offset(row, column)];
            }
        });
    }
    Ok(())
}

fn patch(table: &Table, changes: &[Change]) -> Result<()> {
    for own in changes.chunk_by(|a, b| a.block() == b.block()) {
        let mut words = table.blocks[own[0].block()].bytes.host()?.write();
        let bytes: &mut [u8] = cast_slice_mut(&mut words);
        for change in own {
            bytes[offset(change.row(), change.column())] = change.new_byte();
        }
    }
    Ok(())
}

pub(super) fn run(ScanWork { task, table, range }: &ScanWork, simd: Simd) -> Result<()> {
    let range = range.clone();
    match task {
        Task::Hints => packing::make_hints(table, range),
        Task::ReviseHints { previous, changes, own } => {
            let changes = changes.host()?.read();
            let own = cast_slice(&changes[own.clone()]);
            packing::revise_hints(table, range, previous.as_ref(), own)
        }
        Task::Pack => table.blocks[range].iter().try_for_each(|block| packing::pack(table, block)),
        Task::Answer { queries, words, bodies } => {
            if range.start == 0 {
                product::unpack_queries(table.geometry, queries, words)?;
            }
            product::multiply(table, range, queries.len(), words, bodies, simd)
        }
        Task::Read { rows, output } => read_rows(table, rows, output),
        Task::Patch(changes) => patch(table, cast_slice(&changes.host()?.read()[range])),
    }
}
