// A block's share of a transform: 2^LOG_SIZE consecutive positions, sixteen to a thread.
//
// Up to four stages at a time run in registers, and the threads trade values through shared memory
// in between. Coefficients are read and written in layout TOP, and transformed values are `Paired`.
#pragma once
#include "ring/cluster.cuh"
#include "ring/layout.cuh"
#include "ring/pass.cuh"
#include "ring/stages.cuh"
#include "ring/vacancy.cuh"

using Values = Value[PER_THREAD];

// Two values that move between registers and shared memory as one.
struct __align__(16) Neighbours {
    Value even, odd;

    INLINE void copy_to(Values& x, int i) const {
        const Neighbours both = *this;
        x[i] = both.even;
        x[i + 1] = both.odd;
    }
};

extern __shared__ __align__(16) Value shared_values[];

// In a fused conversion, the conversion runs the stages that span tiles.
template <int LOG_SIZE, bool FUSED = false> struct Tile {
    static constexpr bool IS_FUSED = FUSED;
    static constexpr u32 SIZE = 1 << LOG_SIZE;
    static constexpr u32 THREADS = SIZE / PER_THREAD;
    static constexpr int TOP = LOG_SIZE - 4;
    // The layout of the stage of bit 9, which is the last to span warps.
    static constexpr int MIDDLE = TOP < 9 ? TOP : 9;
    // The stages in layout TOP: those above MIDDLE's, or else all that span warps.
    static constexpr int TOP_STAGES = TOP > MIDDLE ? TOP - MIDDLE : LOG_SIZE - 9;
    // Integers would need shrinking between those two layouts.
    static_assert(USE_FLOAT || TOP == MIDDLE);
    // Stages whose butterflies span tiles.
    static constexpr int OUTER_STAGES = LOG_N - LOG_SIZE;
    static constexpr bool FINISHES_INVERSE = CLUSTERED || OUTER_STAGES == 0;
    // The values that a thread has of each tile, during those stages.
    static constexpr int SHARE = PER_THREAD >> OUTER_STAGES;
    // Two words of padding in 32 keep every layout free of bank conflicts.
    static constexpr u32 SHARED_VALUES = SIZE + SIZE / 16;

    const Field field;

    INLINE explicit Tile(const PrimeHeader& prime) : field(prime) {}
    INLINE explicit Tile(const Field& field) : field(field) {}

    // Columns cover the tiles of limb 0, then those of limb 1, and so on. A fused conversion is
    // bound by memory, so it takes each column for all jobs at once, and they share roots and keys
    // in the cache.
    static INLINE u32 poly() { return FUSED ? blockIdx.x : blockIdx.y; }
    static INLINE u32 job() { return FUSED ? blockIdx.y : blockIdx.z; }
    static INLINE u32 column() { return FUSED ? blockIdx.z : blockIdx.x; }
    static INLINE u32 limb() { return column() >> OUTER_STAGES; }
    static INLINE u32 number() { return column() & ((1 << OUTER_STAGES) - 1); }

    // The position in the limb of this thread's first transformed value.
    static INLINE u32 start() { return number() * SIZE + Paired::start(threadIdx.x); }

    // Where value i of the coefficients lies. In a cluster, each block takes a share of every tile,
    // so that the outer stages run in registers too.
    static INLINE u64 coefficient(int i) {
        if (!CLUSTERED) return u64(number() * SIZE + threadIdx.x) + i * THREADS;
        const u64 first = number() * SHARE * THREADS + threadIdx.x;
        return first + i / SHARE * SIZE + i % SHARE * THREADS;
    }

    // Starts this tile of a limb on its way to the cache.
    static INLINE void prefetch(const u64* limb) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(limb + number() * SIZE + 16 * threadIdx.x));
    }

    // Transforms the centred residues modulo `source`, or goes on from a fused conversion's values.
    // The FP64 results are at most 2^53, or 4.2p if the prime grows fast. The `vacancy` guards the
    // shared tile against the block's previous transform.
    template <typename Barrier>
    INLINE void forward(Values& x, const u64* coefficients, u64 source, const Root* roots,
                        Barrier& vacancy) const {
        if constexpr (FUSED)
            FOR_EACH_VALUE(i)
                x[i] = __ldcs(reinterpret_cast<const Value*>(coefficients + coefficient(i)));
        else if (field.lifts_directly(source))
            begin_forward<true>(x, coefficients, source, roots);
        else
            begin_forward<false>(x, coefficients, source, roots);
        if constexpr (CLUSTERED) {
            forward_stages<4 - OUTER_STAGES, 4>(field, x, roots_in<LOG_N - 4>(roots));
            exchange_in_cluster(x);
        }
        if (!USE_FLOAT && OUTER_STAGES > 0) shrink_if_growing(x);
        forward_stages<4 - TOP_STAGES, 4>(field, x, roots_in<TOP>(roots));
        vacancy.wait();
        if constexpr (TOP > MIDDLE) {
            exchange<Layout<TOP>, Layout<MIDDLE>>(x);
            forward_stages<0, 4>(field, x, roots_in<MIDDLE>(roots));
        }
        exchange<Layout<MIDDLE>, Layout<5>>(x);
        shrink_if_growing(x);
        forward_stages<0, 4>(field, x, roots_in<5>(roots));
        exchange<Layout<5>, Layout<1>>(x);
        shrink_if_growing(x);
        forward_stages<0, 4>(field, x, roots_in<1>(roots));
        exchange<Layout<1>, Paired>(x);
        vacancy.vacate();
        if (!USE_FLOAT) shrink_if_growing(x);
        forward_stages<0, 1>(field, x, paired_roots(roots));
    }

    // Transforms back, but for the outer stages unless there is a cluster. Inputs and outputs are
    // at most 2p in FP64.
    INLINE void inverse(Values& x, const Root* roots) const {
        inverse_stages<0, 1>(field, x, paired_roots(roots));
        exchange<Paired, Layout<1>>(x);
        inverse_stages<0, 4>(field, x, roots_in<1>(roots));
        exchange<Layout<1>, Layout<5>>(x);
        inverse_stages<0, 4>(field, x, roots_in<5>(roots));
        exchange<Layout<5>, Layout<MIDDLE>>(x);
        if constexpr (TOP > MIDDLE) {
            inverse_stages<0, 4>(field, x, roots_in<MIDDLE>(roots));
            exchange<Layout<MIDDLE>, Layout<TOP>>(x);
        }
        inverse_stages<4 - TOP_STAGES, 4>(field, x, roots_in<TOP>(roots));
        if constexpr (CLUSTERED) {
            Cluster::vacate();
            exchange_in_cluster(x);
            inverse_stages<4 - OUTER_STAGES, 4>(field, x, roots_in<LOG_N - 4>(roots));
        }
    }

    // The stages that span tiles, on one value of each tile.
    static constexpr int TILES = 1 << OUTER_STAGES;

    INLINE void forward_outer(Value (&x)[TILES], const Root* roots) const {
        forward_stages<0, OUTER_STAGES>(field, x, outer_roots(roots));
    }

    INLINE void inverse_outer(Value (&x)[TILES], const Root* roots) const {
        inverse_stages<0, OUTER_STAGES>(field, x, outer_roots(roots));
    }

  private:
    static INLINE u32 padded(u32 position) { return position + position / 32 * 2; }

    // This thread's first word in a layout. Left to itself, the compiler would hold the address of
    // every other one in a register too.
    template <typename Held> static INLINE Value* shared_place() {
        u32 offset = padded(Held::start(threadIdx.x));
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
            const Value x = outer<DIRECT, STAGES - 1>(coefficient, source, roots);
            const Value y = outer<DIRECT, STAGES - 1>(coefficient + (N >> STAGES), source, roots);
            const u32 half = number() >> (OUTER_STAGES - STAGES);
            return field.forward_half(x, y, roots[(1 << (STAGES - 1)) + half / 2], half % 2);
        }
    }

    // The roots of the stages in layout S. The host transposes those of layout 1.
    template <int S> static INLINE auto roots_in(const Root* roots) {
        return [=](int bit, int i) {
            const u32 run = (number() * THREADS + threadIdx.x) >> S;
            const u32 pair = i >> (bit + 1);
            const Root* stage = roots + (N >> (S + bit + 1));
            if (S == 1) return (stage + run)[pair * (N / 32)];
            const Root* own = stage + (run << (3 - bit));
            return bit == 3 ? *own : Field::root_among_several(own, pair);
        };
    }

    static INLINE auto paired_roots(const Root* roots) {
        return [=](int, int i) { return (roots + (N + start()) / 2)[Paired::offset(i) / 2]; };
    }

    static INLINE auto outer_roots(const Root* roots) {
        return [=](int bit, int i) { return roots[(TILES + i) >> (bit + 1)]; };
    }

    // Makes room for more forward stages. Integers need it between any two groups of stages, and
    // FP64 values in only two places.
    INLINE void shrink_if_growing(Values& x) const {
        if (field.grows_fast())
            FOR_EACH_VALUE(i) x[i] = field.shrink(x[i]);
    }

    // Goes between the coefficients' places and layout TOP, once every block has vacated.
    static INLINE void exchange_in_cluster(Values& x) {
        Value* own = shared_place<Layout<TOP>>();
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
    template <typename From, typename To> static INLINE void exchange(Values& x) {
        write_shared(From(), x);
        if (From::IS_BY_WARPS && To::IS_BY_WARPS)
            __syncwarp();
        else
            __syncthreads();
        read_shared(To(), x);
    }

    template <int S> static INLINE void write_shared(Layout<S>, const Values& x) {
        Value* place = shared_place<Layout<S>>();
        FOR_EACH_VALUE(i) place[padded(Layout<S>::offset(i))] = x[i];
    }

    template <int S> static INLINE void read_shared(Layout<S>, Values& x) {
        const Value* place = shared_place<Layout<S>>();
        FOR_EACH_VALUE(i) x[i] = place[padded(Layout<S>::offset(i))];
    }

    // A thread's values i and i + 1 in layout `Paired`, which move as one.
    static INLINE Neighbours& shared_neighbours(int i) {
        return *reinterpret_cast<Neighbours*>(shared_place<Paired>() + padded(Paired::offset(i)));
    }

    static INLINE void write_shared(Paired, const Values& x) {
        FOR_EACH_PAIR(i) shared_neighbours(i) = {x[i], x[i + 1]};
    }

    static INLINE void read_shared(Paired, Values& x) {
        FOR_EACH_PAIR(i) shared_neighbours(i).copy_to(x, i);
    }
};

using WholeTile = Tile<LOG_TILE>;
using KeyTile = Tile<LOG_KEY_TILE>;
using FusedTile = Tile<LOG_FUSED_TILE ? LOG_FUSED_TILE : LOG_TILE, true>;
