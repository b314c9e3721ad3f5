// A block's share of a transform: 2^LOG_SIZE consecutive positions, sixteen to a thread.
//
// Four stages at a time run in registers, and the threads trade values through shared memory in
// between. In *layout* S, a thread's values differ in bits S to S + 3 of their position.
// Coefficients are read and written in layout TOP, and transformed values in layout 4; both
// coalesce.
#pragma once
#include "ring/pass.cuh"

constexpr int PER_THREAD = 16;
using Values = Value[PER_THREAD];

#define FOR_EACH_VALUE(i) _Pragma("unroll") for (int i = 0; i < PER_THREAD; i++)

extern __shared__ Value shared_values[];

template <int LOG_SIZE> struct Tile {
    static constexpr u32 SIZE = 1 << LOG_SIZE;
    static constexpr u32 THREADS = SIZE / PER_THREAD;
    static constexpr int TOP = LOG_SIZE - 4;
    static constexpr int TRANSFORMED = 4;
    // Stages whose butterflies span tiles.
    static constexpr int OUTER_STAGES = LOG_N - LOG_SIZE;
    // One word of padding in sixteen keeps every layout free of bank conflicts.
    static constexpr u32 SHARED_VALUES = SIZE + SIZE / 16;

    const Field field;

    INLINE explicit Tile(const PrimeHeader& prime) : field(prime) {}

    // Grid column x covers the tiles of limb 0, then those of limb 1, and so on.
    static INLINE u32 limb() { return blockIdx.x >> OUTER_STAGES; }
    static INLINE u32 number() { return blockIdx.x & ((1 << OUTER_STAGES) - 1); }

    // The position in the limb of this thread's first value. Value i lies i << S further on.
    template <int S> static INLINE u32 start() { return number() * SIZE + local_start<S>(); }

    // Transforms the centred residues modulo `source`. The results are reduced.
    INLINE void forward(Values& x, const u64* coefficients, u64 source, const Root* roots) const {
        if (field.lifts_directly()) {
            FOR_EACH_VALUE(i)
                x[i] = outer<true, OUTER_STAGES>(coefficients + threadIdx.x + i * THREADS, source,
                                                 roots);
        } else {
            FOR_EACH_VALUE(i)
                x[i] = outer<false, OUTER_STAGES>(coefficients + threadIdx.x + i * THREADS, source,
                                                  roots);
        }
        if constexpr (LOG_SIZE > 12) {
            forward_stages<TOP, 16 - LOG_SIZE>(x, roots);
            exchange<TOP, 8>(x);
        }
        // At most four stages have run so far.
        if (LOG_N > 12) relax_if_growing(x);
        forward_stages<8>(x, roots);
        exchange<8, 4>(x);
        relax_if_growing(x);
        forward_stages<4>(x, roots);
        exchange<4, 0>(x);
        relax_if_growing(x);
        forward_stages<0>(x, roots);
        exchange<0, TRANSFORMED>(x);
        FOR_EACH_VALUE(i) x[i] = field.reduce(x[i]);
    }

    // Every inverse stage but the outer ones. Inputs and outputs are at most p in FP64.
    INLINE void inverse(Values& x, const Root* roots) const {
        exchange<TRANSFORMED, 0>(x);
        inverse_stages<0>(x, roots);
        exchange<0, 4>(x);
        inverse_stages<4>(x, roots);
        exchange<4, 8>(x);
        inverse_stages<8>(x, roots);
        if constexpr (LOG_SIZE > 12) {
            exchange<8, TOP>(x);
            inverse_stages<TOP, 16 - LOG_SIZE>(x, roots);
        }
    }

  private:
    template <int S> static INLINE u32 local_start() {
        return (threadIdx.x >> S << (S + 4)) | (threadIdx.x & ((1 << S) - 1));
    }

    // This tile's value after the first STAGES stages. Each tile recomputes them as it loads, which
    // costs less than another trip through memory.
    template <bool DIRECT, int STAGES>
    INLINE Value outer(const u64* coefficient, u64 source, const Root* roots) const {
        if constexpr (STAGES == 0) {
            return field.lift<DIRECT>(__ldg(coefficient), source);
        } else {
            Value x = outer<DIRECT, STAGES - 1>(coefficient, source, roots);
            Value y = outer<DIRECT, STAGES - 1>(coefficient + (N >> STAGES), source, roots);
            const u32 half = number() >> (OUTER_STAGES - STAGES);
            field.forward(x, y, roots[(1 << (STAGES - 1)) + half / 2]);
            return half & 1 ? y : x;
        }
    }

    // The root that pairs values i and i + 2^bit. The host stores those of layout 0 thread by
    // thread.
    template <int S> static INLINE Root root(const Root* roots, int bit, int i) {
        const u32 thread = number() * THREADS + threadIdx.x, pair = i >> (bit + 1);
        const Root* stage = roots + (N >> (S + bit + 1));
        return S == 0 ? (stage + thread)[pair * (N / PER_THREAD)]
                      : (stage + (thread >> S << (3 - bit)))[pair];
    }

    template <int S, int LOW_BIT = 0>
    INLINE void forward_stages(Values& x, const Root* roots) const {
#pragma unroll
        for (int bit = 3; bit >= LOW_BIT; bit--) {
            FOR_EACH_VALUE(i)
                if (!(i >> bit & 1)) field.forward(x[i], x[i | 1 << bit], root<S>(roots, bit, i));
        }
    }

    template <int S, int LOW_BIT = 0>
    INLINE void inverse_stages(Values& x, const Root* roots) const {
#pragma unroll
        for (int bit = LOW_BIT; bit < 4; bit++) {
            if (bit == LOW_BIT + 2) relax_if_growing(x);
            FOR_EACH_VALUE(i)
                if (!(i >> bit & 1)) field.inverse(x[i], x[i | 1 << bit], root<S>(roots, bit, i));
        }
        // The upper half holds fresh products, which are small enough unless the prime is wide.
        FOR_EACH_VALUE(i)
            if (i < PER_THREAD / 2 || field.grows_fast()) x[i] = field.relax(x[i]);
    }

    INLINE void relax_if_growing(Values& x) const {
        if (field.grows_fast())
            FOR_EACH_VALUE(i) x[i] = field.relax(x[i]);
    }

    // A thread overwrites only the words that it last read, so one barrier is enough.
    template <int FROM, int TO> static INLINE void exchange(Values& x) {
        const auto padded = [](u32 position) { return position + position / 16; };
        FOR_EACH_VALUE(i) shared_values[padded(local_start<FROM>()) + padded(i << FROM)] = x[i];
        if (FROM <= 4 && TO <= 4)
            __syncwarp();
        else
            __syncthreads();
        FOR_EACH_VALUE(i) x[i] = shared_values[padded(local_start<TO>()) + padded(i << TO)];
    }
};
