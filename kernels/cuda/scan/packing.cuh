// Preparing a block: its hints, and from those its mask and its key rows.
//
// Packing works in place on a square matrix in scratch. The y index is the block.
#pragma once
#include "scan/transform.cuh"

// The inverse of 5 modulo 2·DEGREE, which is also its last power.
constexpr u32 FIFTH = 3277;

// w for 0, w′ for 1, and the a_i from 2 on.
INLINE const u64* polynomial(const Job& job, u32 index) {
    return job.constants + (2 + index) * DEGREE;
}

// Adds the share of a column's run to its hint. Reversing a transform substitutes X^-1.
INLINE void add_run(u64 (&hint)[THREAD_VALUES], u64* values, u32 group, u32 run, const Job& job) {
    const u64* a = polynomial(job, 2 + group * ((job.height + DEGREE - 1) / DEGREE) + run);
    forward(values, job);
    FOR_EACH_VALUE(i) hint[own] = add(hint[own], multiply(values[DEGREE - 1 - i], a[i]));
    __syncthreads();
}

// A thread block makes one column's hint from its bytes.
KERNEL(make_hints, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    const Block& block = blocks.items[0];
    const u32 column = job.first + blockIdx.x;
    u64 hint[THREAD_VALUES] = {};
    for (u32 start = 0; start < job.height; start += DEGREE) {
        FOR_EACH_VALUE(i) {
            values[i] =
                start + i < job.height ? residue(block.bytes[offset(start + i, column)]) : 0;
        }
        add_run(hint, values, block.group, start / DEGREE, job);
    }
    FOR_EACH_VALUE(i) block.hints[column * DEGREE + i] = hint[own];
}

// How many of a block's sorted changes come before a row of a column.
INLINE u32 changes_before(const Job& job, u32 column, u32 row) {
    u32 low = 0;
    for (u32 high = job.count; low < high;) {
        const u32 middle = (low + high) / 2;
        const Change change = job.changes[middle];
        const bool is_before =
            change.column() == column ? change.row() < row : change.column() < column;
        if (is_before)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// A thread block makes one column's hint from its previous one, and the runs that have changes.
KERNEL(revise_hints, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    const Block& block = blocks.items[0];
    const u32 column = job.first + blockIdx.x;
    u64 hint[THREAD_VALUES];
    FOR_EACH_VALUE(i) hint[own] = job.previous_hints ? job.previous_hints[column * DEGREE + i] : 0;
    const u32 last = changes_before(job, column + 1, 0);
    for (u32 start = changes_before(job, column, 0); start < last;) {
        const u32 run = job.changes[start].row() / DEGREE;
        const u32 end = changes_before(job, column, (run + 1) * DEGREE);
        FOR_EACH_VALUE(i) values[i] = 0;
        __syncthreads();
        for (u32 index = start + threadIdx.x; index < end; index += TRANSFORM_THREADS) {
            const Change change = job.changes[index];
            values[change.row() % DEGREE] = residue(change.difference());
        }
        add_run(hint, values, block.group, run, job);
        start = end;
    }
    FOR_EACH_VALUE(i) block.hints[column * DEGREE + i] = hint[own];
}

INLINE u64* square(const Job& job) {
    return static_cast<u64*>(job.scratch) + u64(blockIdx.y) * DEGREE * DEGREE;
}

// The cell of the square that has position `index` of α_galois, and later of the digit t_galois.
INLINE u64& cell(const Job& job, u32 galois, u32 index) {
    return square(job)[index * DEGREE + permuted(index, galois)];
}

// Transforms the hints across their columns, which gives every α.
KERNEL(transform_across, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    const u64* hints = blocks.items[blockIdx.y].hints;
    FOR_EACH_VALUE(i) values[i] = multiply(hints[i * DEGREE + blockIdx.x], DEGREE_INVERSE);
    forward(values, job);
    FOR_EACH_VALUE(i) square(job)[i * DEGREE + blockIdx.x] = values[i];
}

// Replaces a transform by the coefficients of its top digit.
INLINE void take_digit(u64* values, const Job& job) {
    inverse_unscaled(values, job);
    FOR_EACH_VALUE(i) {
        const i64 coefficient = centre(multiply(values[i], DEGREE_INVERSE));
        values[i] = residue((coefficient + (1 << (DIGIT_BITS - 1))) >> DIGIT_BITS);
    }
}

// What is left of a block's two chains: α_1 for 0, and α_-1 for 1. They follow the squares.
INLINE u64* chain_end(const Job& job, u32 chain) {
    return static_cast<u64*>(job.scratch) +
           (u64(gridDim.y) * DEGREE + 2 * blockIdx.y + chain) * DEGREE;
}

// A thread block folds each α_±5^j into the one before, and leaves the digits in their cells.
KERNEL(fold_chain, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    u32 galois = blockIdx.x == 0 ? FIFTH : 2 * DEGREE - FIFTH;
    FOR_EACH_VALUE(i) {
        values[i] = cell(job, galois, i);
        cell(job, galois, i) = 0;
    }
    for (u32 step = 1; step < DEGREE / 2; step++) {
        galois = galois * FIFTH % (2 * DEGREE);
        u64 alpha[THREAD_VALUES];
        FOR_EACH_VALUE(i) alpha[own] = cell(job, galois, i);
        take_digit(values, job);
        forward(values, job);
        FOR_EACH_VALUE(i) {
            cell(job, galois, i) = values[i];
            values[i] =
                add(alpha[own], multiply(values[i], polynomial(job, 0)[permuted(i, galois)]));
        }
    }
    FOR_EACH_VALUE(i) chain_end(job, blockIdx.x)[i] = values[i];
}

// Joins the chains into the mask. The last digit, t′, takes the place of α_-1.
KERNEL(make_mask, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    u64* mask = blocks.items[blockIdx.y].mask;
    FOR_EACH_VALUE(i) values[i] = chain_end(job, 1)[i];
    take_digit(values, job);
    FOR_EACH_VALUE(i) chain_end(job, 1)[i] = values[i];
    forward(values, job);
    FOR_EACH_VALUE(i)
        values[i] = add(chain_end(job, 0)[i], multiply(values[i], polynomial(job, 1)[i]));
    inverse_unscaled(values, job);
    FOR_EACH_VALUE(i) mask[i] = multiply(values[i], DEGREE_INVERSE);
    if (threadIdx.x == 0) mask[DEGREE] = 0;
}

// Transforms the digits back, down the square's columns.
KERNEL(transform_back, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    FOR_EACH_VALUE(i) values[i] = square(job)[i * DEGREE + blockIdx.x];
    inverse_unscaled(values, job);
    FOR_EACH_VALUE(i) square(job)[i * DEGREE + blockIdx.x] = multiply(values[i], DEGREE_INVERSE);
}

// Writes the weight of a key's coefficient in a column, as signed bytes.
INLINE void store_weight(const Block& block, u32 key, u32 coefficient, u32 column, i64 weight) {
    FOR_EACH(plane, PLANES) {
        const signed char byte = weight;
        block.key_rows[offset((key * PLANES + plane) * DEGREE + coefficient, column)] = byte;
        weight = (weight - byte) >> 8;
    }
    if (weight != 0) block.mask[DEGREE] = 1;
}

// A thread block makes one column of the key rows.
KERNEL(make_key_rows, TRANSFORM_THREADS) {
    __shared__ u64 values[DEGREE];
    const Block& block = blocks.items[blockIdx.y];
    const u32 column = blockIdx.x;
    FOR_EACH_VALUE(i) values[i] = square(job)[column * DEGREE + DEGREE - 1 - i];
    inverse_unscaled(values, job);
    FOR_EACH_VALUE(i) {
        store_weight(block, 0, i, column, centre(values[i]));
        const i64 digit = centre(chain_end(job, 1)[(column - i) % DEGREE]);
        store_weight(block, 1, i, column, column < i ? -digit : digit);
    }
}
