// Kernel arguments. src/big/work.rs defines and documents the stages.
#pragma once
#include "big/montgomery.cuh"

struct Dimensions {
    u32 tables, bases, group_size, window, groups, exponent_bytes, rows, parts;

    INLINE u32 index_bits() const { return group_size * window; }
};

// One caller's share of a launch. It owns whole warps, so that their loops run in step.
struct Slice {
    const u64* moduli;
    const u64* table;
    const u64* input;
    u64* output;
    Dimensions dimensions;
    u32 first_item, end_item, first_step, end_step;
    u64 first_thread;

    INLINE const u64* record(u32 instance) const {
        return moduli + u64(instance % dimensions.tables) * Montgomery::RECORD_WORDS;
    }
};

struct Batch {
    const Slice* slices;
    u64 count;
};

// This thread's slice and item. Threads past the end repeat the last item and write nothing.
template <u32 THREADS_PER_ITEM> struct Assignment {
    const Slice* slice;
    u32 item;
    bool live;

    INLINE explicit Assignment(Batch batch) {
        const u64 thread = u64(blockIdx.x) * blockDim.x + threadIdx.x;
        u32 low = 0, high = batch.count;
        while (high - low > 1) {
            const u32 middle = (low + high) / 2;
            (batch.slices[middle].first_thread <= thread ? low : high) = middle;
        }
        slice = batch.slices + low;
        const u32 wanted = slice->first_item + (thread - slice->first_thread) / THREADS_PER_ITEM;
        live = wanted < slice->end_item;
        item = min(wanted, slice->end_item - 1);
    }
};
