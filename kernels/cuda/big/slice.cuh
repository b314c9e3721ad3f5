// Kernel arguments. src/big/work.rs defines and documents them.
#pragma once
#include "big/montgomery.cuh"

enum Kind : u32 { CONVERT, PAIR, FOLD, SPREAD, STRAUS, CHUNK, SWEEP };

// One caller's share of a launch. It owns whole warps, so that their loops run in step.
struct Slice {
    const u64* moduli;
    const u64* table;
    const u64* input;
    u64* output;
    u32 parameters[12];
    Kind kind;
    u32 per_modulus, first_item, end_item, first_step, end_step;
    u64 first_thread;

    template <typename Stage> INLINE const Stage& stage() const {
        return *reinterpret_cast<const Stage*>(parameters);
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
