// A block's share of a transform: 2^LOG_SIZE consecutive positions, sixteen to a thread.
//
// Four stages at a time run in registers, and the threads trade values through shared memory in
// between. In *layout* S, a thread's values differ in bits S to S + 3 of their position.
// Coefficients are read and written in layout TOP, and transformed values in layout 4; both
// coalesce.
#pragma once
#include "ring/cluster.cuh"
#include "ring/pass.cuh"

constexpr int PER_THREAD = 16;
using Values = Value[PER_THREAD];

#define FOR_EACH_VALUE(i) _Pragma("unroll") for (int i = 0; i < PER_THREAD; i++)

extern __shared__ Value shared_values[];

// In a fused conversion, the conversion runs the stages that span tiles.
template <int LOG_SIZE, bool FUSED = false> struct Tile {
    static constexpr u32 SIZE = 1 << LOG_SIZE;
    static constexpr u32 THREADS = SIZE / PER_THREAD;
    static constexpr int TOP = LOG_SIZE - 4;
    static constexpr int TRANSFORMED = 4;
    // Stages whose butterflies span tiles.
    static constexpr int OUTER_STAGES = LOG_N - LOG_SIZE;
    static constexpr bool FINISHES_INVERSE = CLUSTERED || OUTER_STAGES == 0;
    // The values that a thread has of each tile, during those stages.
    static constexpr int SHARE = PER_THREAD >> OUTER_STAGES;
    // One word of padding in sixteen keeps every layout free of bank conflicts.
    static constexpr u32 SHARED_VALUES = SIZE + SIZE / 16;

    const Field field;

    INLINE explicit Tile(const PrimeHeader& prime) : field(prime) {}

    // Columns cover the tiles of limb 0, then those of limb 1, and so on. A fused conversion is
    // bound by memory, so it takes each column for all jobs at once, and they share roots and keys
    // in the cache.
    static INLINE u32 poly() { return FUSED ? blockIdx.x : blockIdx.y; }
    static INLINE u32 job() { return FUSED ? blockIdx.y : blockIdx.z; }
    static INLINE u32 column() { return FUSED ? blockIdx.z : blockIdx.x; }
    static INLINE u32 limb() { return column() >> OUTER_STAGES; }
    static INLINE u32 number() { return column() & ((1 << OUTER_STAGES) - 1); }

    // The position in the limb of this thread's first value. Value i lies i << S further on.
    template <int S> static INLINE u32 start() { return number() * SIZE + local_start<S>(); }

    // Where value i of the coefficients lies. In a cluster, each block takes a share of every tile,
    // so that the outer stages run in registers too.
    static INLINE u64 coefficient(int i) {
        if (!CLUSTERED) return u64(start<TOP>()) + i * THREADS;
        const u64 first = number() * SHARE * THREADS + threadIdx.x;
        return first + i / SHARE * SIZE + i % SHARE * THREADS;
    }

    // Starts this tile of a limb on its way to the cache.
    static INLINE void prefetch(const u64* limb) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(limb + start<0>()));
    }

    // Transforms the centred residues modulo `source`, or goes on from a fused conversion's values.
    // The results may be stored or take a centred multiplier; any other needs them relaxed first.
    INLINE void forward(Values& x, const u64* coefficients, u64 source, const Root* roots) const {
        if constexpr (FUSED)
            FOR_EACH_VALUE(i)
                x[i] = __ldcs(reinterpret_cast<const Value*>(coefficients + coefficient(i)));
        else if (field.lifts_directly(source))
            begin_forward<true>(x, coefficients, source, roots);
        else
            begin_forward<false>(x, coefficients, source, roots);
        if constexpr (CLUSTERED) {
            forward_stages<LOG_N - 4, 4 - OUTER_STAGES>(x, roots);
            exchange_in_cluster(x);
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
    }

    // Without a cluster, it leaves out the outer stages. Inputs and outputs are at most p in FP64.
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
        if constexpr (CLUSTERED) {
            Cluster::vacate();
            exchange_in_cluster(x);
            inverse_stages<LOG_N - 4, 4 - OUTER_STAGES>(x, roots);
        }
    }

    // The stages that span tiles, on one value of each tile.
    static constexpr int TILES = 1 << OUTER_STAGES;

    INLINE void forward_outer(Value (&x)[TILES], const Root* roots) const {
#pragma unroll
        for (int span = TILES / 2; span > 0; span /= 2) {
#pragma unroll
            for (int i = 0; i < TILES; i++)
                if (!(i & span))
                    field.forward(x[i], x[i + span], roots[(TILES + i) / (2 * span)], true);
        }
    }

    INLINE void inverse_outer(Value (&x)[TILES], const Root* roots) const {
#pragma unroll
        for (int span = 1; span < TILES; span *= 2) {
#pragma unroll
            for (int i = 0; i < TILES; i++) {
                if (i & span) continue;
                field.inverse(x[i], x[i + span], roots[(TILES + i) / (2 * span)]);
                x[i] = field.relax(x[i]);
            }
        }
    }

  private:
    template <int S> static INLINE u32 local_start() {
        return (threadIdx.x >> S << (S + 4)) | (threadIdx.x & ((1 << S) - 1));
    }

    static INLINE u32 padded(u32 position) { return position + position / 16; }

    // This thread's first word in layout S. Left to itself, the compiler would hold the address of
    // every other one in a register too.
    template <int S> static INLINE Value* shared_place() {
        u32 offset = padded(local_start<S>());
        asm("" : "+r"(offset));
        return shared_values + offset;
    }

    template <bool DIRECT>
    INLINE void begin_forward(Values& x, const u64* limb, u64 source, const Root* roots) const {
        if constexpr (CLUSTERED) {
            Cluster::vacate();
            FOR_EACH_VALUE(i) x[i] = field.lift<DIRECT>(__ldg(limb + coefficient(i)), source);
        } else {
            FOR_EACH_VALUE(i)
                x[i] = outer<DIRECT, OUTER_STAGES>(limb + threadIdx.x + i * THREADS, source, roots);
        }
    }

    // This tile's value after the first STAGES stages. Without a cluster each tile recomputes them
    // as it loads, which costs less than another trip through memory.
    template <bool DIRECT, int STAGES>
    INLINE Value outer(const u64* coefficient, u64 source, const Root* roots) const {
        if constexpr (STAGES == 0) {
            return field.lift<DIRECT>(__ldg(coefficient), source);
        } else {
            Value x = outer<DIRECT, STAGES - 1>(coefficient, source, roots);
            Value y = outer<DIRECT, STAGES - 1>(coefficient + (N >> STAGES), source, roots);
            const u32 half = number() >> (OUTER_STAGES - STAGES);
            field.forward(x, y, roots[(1 << (STAGES - 1)) + half / 2], true);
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
                if (!(i >> bit & 1))
                    field.forward(x[i], x[i | 1 << bit], root<S>(roots, bit, i), bit % 2);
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

    // Goes between the coefficients' places and layout TOP, once every block has vacated.
    static INLINE void exchange_in_cluster(Values& x) {
        Value* own = shared_place<TOP>();
        Cluster::wait();
        FOR_EACH_VALUE(i) {
            Value* share = Cluster::in_block(i / SHARE, own + number() * padded(SHARE << TOP));
            share[padded(i % SHARE << TOP)] = x[i];
        }
        Cluster::publish();
        Cluster::wait();
        FOR_EACH_VALUE(i) x[i] = own[padded(i << TOP)];
    }

    // A thread overwrites only the words that it last read, so one barrier is enough.
    template <int FROM, int TO> static INLINE void exchange(Values& x) {
        Value *from = shared_place<FROM>(), *to = shared_place<TO>();
        FOR_EACH_VALUE(i) from[padded(i << FROM)] = x[i];
        if (FROM <= 4 && TO <= 4)
            __syncwarp();
        else
            __syncthreads();
        FOR_EACH_VALUE(i) x[i] = to[padded(i << TO)];
    }
};

using WholeTile = Tile<LOG_TILE>;
using KeyTile = Tile<LOG_KEY_TILE>;
using FusedTile = Tile<LOG_FUSED_TILE ? LOG_FUSED_TILE : LOG_TILE, true>;
