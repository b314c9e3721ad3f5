// Reading and changing a table's rows.
#pragma once
#include "scan/layout.cuh"

// A thread reads one byte. The y index is the row's place in the list.
KERNEL(read_rows, THREADS) {
    const u32 column = thread_index();
    const signed char* bytes = blocks.items[column / DEGREE].bytes;
    u8* row = static_cast<u8*>(job.output) + blockIdx.y * blocks.count * DEGREE;
    row[column] = bytes[offset(job.list[blockIdx.y], column % DEGREE)];
}

// A thread makes one change. No two are to the same byte.
KERNEL(patch, THREADS) {
    if (thread_index() >= job.count) return;
    const Change change = job.changes[thread_index()];
    signed char* bytes = blocks.items[change.block()].bytes;
    bytes[offset(change.row(), change.column())] = change.new_byte();
}
