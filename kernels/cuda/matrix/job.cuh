// Kernel arguments. src/matrix/work.rs defines and documents the tasks.
#pragma once
#include "matrix/basis.cuh"

// Rows of residues, as one padded line for each modulus. They start again after the last.
struct Lines {
    u32* words;
    u32 count, columns, stride, moduli;

    INLINE u32* line(u64 row, u32 modulus) const {
        return words + ((row < count ? row : row % count) * moduli + modulus) * stride;
    }

    INLINE uint4* quads(u64 row, u32 modulus) const {
        return reinterpret_cast<uint4*>(line(row, modulus));
    }
};

struct Job {
    const Divisor* divisors;
    u32* numbers;
    Lines subject, source, weights, addend, offsets;
    u32 seed[8];
    u32 first_row, end_row, first, words, step, product_stride;
};

// The vectors that share a pass over the matrix.
struct Vectors {
    struct Pair {
        const u32* vector;
        u32* product;
    };

    const Pair* pairs;
    u64 count;
};

// This thread's row and its place within that, when each row takes `row_threads`.
struct Position {
    u32 row, place;
    bool live;

    INLINE Position(const Job& job, u32 row_threads) {
        const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
        row = job.first_row + thread / row_threads, place = thread % row_threads;
        live = row < job.end_row;
    }
};
