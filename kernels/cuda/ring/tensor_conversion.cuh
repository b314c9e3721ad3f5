// The conversion of a fused conversion, as a product of byte matrices on the tensor cores.
//
// A target's residue is the sum of each byte b of each y_i, times 256^b·w_i modulo the target. That
// multiplier is cut into bytes too, so the product gives a residue's bytes, each with its carries.
//
// A warp takes eight positions of every tile, so it can finish the inverse transform and start the
// forward ones. Four lanes share a position: each reads every fourth source, and writes every
// fourth target. That is how the tensor cores lay out their rows, so no value changes lanes.
#pragma once
#include "ring/conversion.cuh"
#include "ring/tile.cuh"

#if LOG_FUSED_TILE
constexpr int TILES = FusedTile::TILES;
#define FOR_EACH_TILE(t) _Pragma("unroll") for (int t = 0; t < TILES; t++)

constexpr u32 WARP = 32, TENSOR_THREADS = 128;

// The lanes that share a position.
constexpr u32 QUAD = 4;

// With fewer tiles a warp takes more positions of each, so that the table is worth making.
constexpr u32 TENSOR_ROUNDS = 16 / TILES;

// The products that give a residue's eight bytes, two each.
constexpr u32 BYTE_PAIRS = 4;

extern __shared__ u64 byte_table[];

// One polynomial's conversion. Its sources come in STEPS groups of four.
template <u32 STEPS> struct TensorConversion {
    static_assert(STEPS * QUAD <= RoughWraps::MAX_SOURCES);

    // The residues y_i of this lane's sources. The top byte of source 0 holds v.
    using Parts = u64[STEPS][TILES];

    const Job job;
    const Convert& pass;
    const u32 poly = blockIdx.y;
    const u32 member = threadIdx.x % QUAD;
    const u32 first_source = pass.first_source(poly);
    const u32 source_count = pass.source_count(poly);
    const u32 skipped = pass.skips_own_limbs ? source_count : 0;
    const u32 target_count = pass.target.basis.limbs - skipped;
    const u32 groups = (target_count + QUAD - 1) / QUAD;
    const Source* const sources = sources_of(job, pass, poly);

    INLINE u32 limb_of(u32 target) const {
        return target < first_source ? target : target + skipped;
    }

    // The warp's right-hand operand for a group of targets, a group of sources and a pair of bytes.
    static INLINE u64* fragment(u32 group, u32 step, u32 pair) {
        return byte_table + ((group * STEPS + step) * BYTE_PAIRS + pair) * WARP;
    }

    // The multiplier of each byte of one source, for one target.
    INLINE void find_multipliers(u32 target, u32 source, u64 (&multipliers)[8]) const {
        constexpr u32 MODULUS_WORDS = sizeof(Modulus) / 8;
        const u32 limb = limb_of(target);
        const u64* weights = reinterpret_cast<const u64*>(sources + source_count) +
                             limb * (MODULUS_WORDS + source_count + 1) + MODULUS_WORDS;
        const FloatField field(job.prime(pass.target.basis.prime(limb)));
        const double weight = field.load(__ldg(weights + source));
#pragma unroll
        for (int byte = 0; byte < 7; byte++)
            multipliers[byte] = field.store(weight * double(1ull << 8 * byte));
        if (source == 0) multipliers[7] = __ldg(weights + source_count);
    }

    INLINE void fill_table() const {
        constexpr u32 SOURCES = STEPS * QUAD;
        for (u32 entry = threadIdx.x; entry < groups * QUAD * SOURCES; entry += TENSOR_THREADS) {
            const u32 target = entry / SOURCES, source = entry % SOURCES;
            u64 multipliers[8] = {};
            if (target < target_count && source < source_count)
                find_multipliers(target, source, multipliers);
#pragma unroll
            for (int place = 0; place < 8; place++) {
                u64 bytes = 0;
#pragma unroll
                for (int byte = 0; byte < 8; byte++)
                    bytes |= (multipliers[byte] >> 8 * place & 255) << 8 * byte;
                const u32 column = target % QUAD * 2 + place % 2;
                fragment(target / QUAD, source / QUAD, place / 2)[column * QUAD + source % QUAD] =
                    bytes;
            }
        }
    }

    // A lane that has no source in the last group takes the last one's constants.
    INLINE u32 source_at(u32 step) const { return min(step * QUAD + member, source_count - 1); }

    // A lane that has no source works on zeros, which take less power than residues.
    INLINE void load(u32 index, Parts& parts) const {
#pragma unroll
        for (u32 step = 0; step < STEPS; step++) {
            const u64* input = job.limb(pass.input, poly, source_at(step)) + index;
            const bool has_source = step * QUAD + member < source_count;
            FOR_EACH_TILE(t) parts[step][t] = has_source ? __ldcs(input + t * FusedTile::SIZE) : 0;
        }
    }

    // Finishes the inverse transforms of what was loaded, and weighs the residues.
    INLINE void weigh(Parts& parts) const {
#pragma unroll
        for (u32 step = 0; step < STEPS; step++) {
            const u32 source = source_at(step);
            const u32 prime = pass.source_basis.prime(first_source + source);
            const FusedTile tile(job.prime(prime));
            const u64 scale = *job.constants(pass.scales + first_source + source);
            const Field& field = tile.field;
            const Value product =
                field.multiply(field.load(sources[source].weight.value), field.multiplier(scale));
            const Multiplier weight = field.multiplier(field.store(product));
            double x[TILES];
            FOR_EACH_TILE(t) x[t] = __longlong_as_double(parts[step][t]);
            tile.inverse_outer(x, job.inverse_roots(prime));
            // The values are at most 2p, so their products are below p.
            FOR_EACH_TILE(t) parts[step][t] = field.store_small(field.multiply(x[t], weight));
        }
    }

    // Sums the fractions of every tile over the lanes that share a position.
    template <typename Sum>
    INLINE void sum_fractions(const Parts& parts, Sum (&wraps)[TILES]) const {
#pragma unroll
        for (u32 step = 0; step < STEPS; step++) {
            const Source source = sources[source_at(step)];
            FOR_EACH_TILE(t) wraps[t].add(parts[step][t], source);
        }
        FOR_EACH_TILE(t) {
            wraps[t].sum += __shfl_xor_sync(~0u, wraps[t].sum, 1);
            wraps[t].sum += __shfl_xor_sync(~0u, wraps[t].sum, 2);
        }
    }

    // Puts v in a top byte, for which only source 0 has a multiplier.
    INLINE void count_wraps(Parts& parts) const {
        RoughWraps rough[TILES];
        sum_fractions(parts, rough);
        bool is_certain = true;
        FOR_EACH_TILE(t) is_certain &= rough[t].is_certain();
        if (__all_sync(~0u, is_certain)) {
            FOR_EACH_TILE(t) parts[0][t] |= rough[t].count() << 56;
        } else {
            Wraps exact[TILES];
            sum_fractions(parts, exact);
            FOR_EACH_TILE(t) parts[0][t] |= exact[t].count() << 56;
        }
    }

    // Adds the products of two tiles' bytes with a fragment: two sums for each tile.
    static INLINE void multiply(u32 (&sums)[4], u64 first, u64 second, u64 fragment) {
        asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32"
            " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
            : "r"(u32(first)), "r"(u32(second)), "r"(u32(first >> 32)), "r"(u32(second >> 32)),
              "r"(u32(fragment)), "r"(u32(fragment >> 32)));
    }

    // The value whose byte sums are those of one `side` of `sums`. It is within p/2 + 2^47.
    static INLINE double join(const FloatField& field, const u32 (&sums)[BYTE_PAIRS][4], int side) {
        const auto pair = [&](int i) { return sums[i][2 * side] + (sums[i][2 * side + 1] << 8); };
        const double low = field.load(pair(0) + (u64(pair(1)) << 16));
        const double high = field.load(pair(2) + (u64(pair(3)) << 16));
        return field.add(field.reduce(__dmul_rn(high, 0x1p32)), low);
    }

    // Writes a group of targets, whose residues have PAIRS pairs of bytes.
    template <u32 PAIRS> INLINE void write_group(u32 group, u32 index, const Parts& parts) const {
        const u32 target = group * QUAD + member;
        const u32 limb = limb_of(min(target, target_count - 1));
        const u32 prime = pass.target.basis.prime(limb);
        const FusedTile tile(job.prime(prime));
        u64 fragments[STEPS][PAIRS];
#pragma unroll
        for (u32 i = 0; i < STEPS * PAIRS; i++) {
            const u32 step = i / PAIRS, pair = i % PAIRS;
            fragments[step][pair] = fragment(group, step, pair)[threadIdx.x % WARP];
        }

        double x[TILES];
#pragma unroll
        for (int t = 0; t < TILES; t += 2) {
            u32 sums[BYTE_PAIRS][4] = {};
#pragma unroll
            for (u32 i = 0; i < STEPS * PAIRS; i++) {
                const u32 step = i / PAIRS, pair = i % PAIRS;
                multiply(sums[pair], parts[step][t], parts[step][t + 1], fragments[step][pair]);
            }
            x[t] = join(tile.field, sums, 0);
            x[t + 1] = join(tile.field, sums, 1);
        }
        tile.forward_outer(x, job.roots(prime));
        u64* output = job.limb(pass.target.place, poly, limb) + index;
        if (target < target_count)
            FOR_EACH_TILE(t) output[t * FusedTile::SIZE] = __double_as_longlong(x[t]);
    }

    template <u32 PAIRS> INLINE void write_groups(u32 index, const Parts& parts) const {
#pragma unroll 1
        for (u32 group = 0; group < groups; group++) write_group<PAIRS>(group, index, parts);
    }

    // Whether there is such a limb, and its residues reach the last pair of bytes.
    INLINE bool is_wide(u32 limb) const {
        const Basis& basis = pass.target.basis;
        return limb < basis.limbs && job.prime(basis.prime(limb)).modulus.value >> 48;
    }

    INLINE void run() const {
        constexpr u32 BLOCK_ROWS = TENSOR_THREADS / QUAD;
#pragma unroll 1
        for (u32 round = 0; round < TENSOR_ROUNDS; round++) {
            const u32 index =
                (blockIdx.x * TENSOR_ROUNDS + round) * BLOCK_ROWS + threadIdx.x / QUAD;
            Parts parts;
            load(index, parts);
            // The table is made while the first loads are under way.
            if (round == 0) fill_table();
            weigh(parts);
            count_wraps(parts);
            // Each thread checks one limb. The vote is also the table's barrier.
            const bool has_wide_target = __syncthreads_or(is_wide(threadIdx.x));
            if (has_wide_target)
                write_groups<BYTE_PAIRS>(index, parts);
            else
                write_groups<BYTE_PAIRS - 1>(index, parts);
        }
    }
};

#define TENSOR_KERNEL(SOURCES, RESIDENT_BLOCKS)                                                    \
    extern "C" __global__ void __launch_bounds__(TENSOR_THREADS, RESIDENT_BLOCKS)                  \
        fused_convert_##SOURCES(Batch batch, Convert pass) {                                       \
        TensorConversion<SOURCES / QUAD>{Job(batch), pass}.run();                                  \
    }

TENSOR_KERNEL(4, 4)
TENSOR_KERNEL(8, TILES == 16 ? 3 : 4)
TENSOR_KERNEL(12, TILES == 16 ? 2 : 3)
#endif
