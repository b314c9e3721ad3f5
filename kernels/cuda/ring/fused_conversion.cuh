// A fused conversion: an inverse transform, a conversion, and the key passes that transform its
// output. They hand on FP64 values, not residues.
#pragma once
#include "ring/conversion.cuh"
#include "ring/key_switch.cuh"

#if LOG_FUSED_TILE
#define FOR_EACH_TILE(t) _Pragma("unroll") for (int t = 0; t < FusedTile::TILES; t++)

// This leaves each thread 80 registers.
constexpr u32 FUSED_RESIDENCY = 768;

// Runs the inverse stages within a tile. The other stages and the scale are left to the conversion.
template <typename Tile>
INLINE void begin_inverse(const Job& job, const Target& target, u32 poly, Values& x) {
    const u32 prime = target.first_prime + Tile::limb();
    Tile(job.prime(prime)).inverse(x, job.inverse_roots(prime));
    u64* output = job.limb(target.place, poly, Tile::limb());
    FOR_EACH_VALUE(i) output[Tile::coefficient(i)] = __double_as_longlong(x[i]);
}

template <typename Tile> INLINE void run_fused_inverse(Batch batch, const Inverse& pass) {
    const Job job(batch, Tile::job());
    const Field field(job.prime(pass.target.first_prime + Tile::limb()));
    Values x;
    evaluate(job, field, pass.input, Tile::poly(), Tile::limb(),
             Tile::template start<Tile::TRANSFORMED>(), [&](int i, Value value) { x[i] = value; });
    begin_inverse<Tile>(job, pass.target, Tile::poly(), x);
}

// The special primes' sums go into their inverse transform without leaving the chip.
template <typename Tile> INLINE void run_key_inverse(Batch batch, const KeyProduct& pass) {
    const Job job(batch, Tile::job());
    Values sum;
    sum_key_products<Tile>(job, pass, sum);
    const Field field(job.prime(pass.prime(Tile::limb())));
#pragma unroll 1
    for (u32 poly = 0; poly < 2; poly++) {
        __syncthreads();  // The previous transform's values have all been read.
        FOR_EACH_VALUE(i) sum[i] = field.settle(sum[i]);
        begin_inverse<Tile>(job, pass.target, poly, sum);
        FOR_EACH_VALUE(i) sum[i] = second_sum<Tile>(i);
    }
}

TILE_KERNEL(fused_inverse, Inverse, run_fused_inverse, FusedTile, FUSED_RESIDENCY)
TILE_KERNEL(fused_key_inverse, KeyProduct, run_key_inverse, FusedTile, KEY_RESIDENCY)
TILE_KERNEL(fused_key_quotient, KeyQuotient, run_key_quotient, FusedTile, KEY_RESIDENCY)

// A thread holds one position of every tile, so it can finish the inverse transform and start the
// forward ones.
extern "C" __global__ void fused_convert(Batch batch, Convert pass) {
    const Job job(batch);
    const Source* sources = reinterpret_cast<const Source*>(job.constants(pass.constants));
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    const auto part = [&](u32 source, int t) -> double& {
        double2* pairs = reinterpret_cast<double2*>(shared_pairs) + threadIdx.x;
        double2& pair =
            (pairs + source * (FusedTile::TILES / 2 * CONVERT_THREADS))[t / 2 * CONVERT_THREADS];
        return t % 2 ? pair.y : pair.x;
    };

    double x[FusedTile::TILES];
    Wraps wraps[FusedTile::TILES];
#pragma unroll 2
    for (u32 source = 0; source < pass.sources; source++) {
        const FusedTile tile(job.prime(pass.first_source + source));
        const u64* input = job.limb(pass.input, blockIdx.y, source) + index;
        FOR_EACH_TILE(t) x[t] = __longlong_as_double(__ldg(input + t * FusedTile::SIZE));
        tile.inverse_outer(x, job.inverse_roots(pass.first_source + source));
        const double weight = tile.field.multiply(to_double(sources[source].weight.value),
                                                  to_double(*job.constants(pass.scales + source)));
        FOR_EACH_TILE(t) {
            const u64 y = tile.field.store(tile.field.multiply(x[t], weight));
            wraps[t].add(y, sources[source]);
            part(source, t) = to_double(y);
        }
    }
    FOR_EACH_TILE(t) part(pass.sources, t) = to_double(wraps[t].count());

    constexpr u32 MODULUS_WORDS = sizeof(Modulus) / 8;
    const u64* weights = reinterpret_cast<const u64*>(sources + pass.sources) + MODULUS_WORDS;
    for (u32 limb = 0; limb < pass.target.limbs;
         limb++, weights += MODULUS_WORDS + pass.sources + 1) {
        const u32 prime = pass.target.first_prime + limb;
        if (prime - pass.first_source < pass.sources) continue;
        const FusedTile tile(job.prime(prime));
        FloatSum sums[FusedTile::TILES];
        const auto add = [&](u32 source) {
            const double weight = to_double(__ldg(weights + source));
            FOR_EACH_TILE(t) sums[t].add(part(source, t), weight);
        };
        in_runs(pass.sources + 1, add, [&] { FOR_EACH_TILE(t) sums[t].relax(tile.field); });
        FOR_EACH_TILE(t) x[t] = sums[t].total;
        tile.forward_outer(x, job.roots(prime));
        u64* output = job.limb(pass.target.place, blockIdx.y, limb) + index;
        FOR_EACH_TILE(t) output[t * FusedTile::SIZE] = __double_as_longlong(x[t]);
    }
}
#endif
