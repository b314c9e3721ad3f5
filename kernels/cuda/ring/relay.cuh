// A conversion between two transforms. A thread holds one position of every tile, so it can finish
// the inverse transform and start the forward ones. It hands on FP64 values, not residues.
#pragma once
#include "ring/conversion.cuh"
#include "ring/tile.cuh"

#if LOG_RELAY_TILE
#define FOR_EACH_TILE(t) _Pragma("unroll") for (int t = 0; t < RelayTile::TILES; t++)

extern "C" __global__ void relayed_convert(Batch batch, Convert pass) {
    const Job job(batch);
    const Source* sources = reinterpret_cast<const Source*>(job.constants(pass.constants));
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x;
    const auto part = [&](u32 source, int t) -> double& {
        double2* pairs = reinterpret_cast<double2*>(shared_pairs) + threadIdx.x;
        double2& pair =
            (pairs + source * (RelayTile::TILES / 2 * CONVERT_THREADS))[t / 2 * CONVERT_THREADS];
        return t % 2 ? pair.y : pair.x;
    };

    double x[RelayTile::TILES];
    Wraps wraps[RelayTile::TILES];
#pragma unroll 2
    for (u32 source = 0; source < pass.sources; source++) {
        const RelayTile tile(job.prime(pass.first_source + source));
        const u64* input = job.limb(pass.input, blockIdx.y, source) + index;
        FOR_EACH_TILE(t) x[t] = to_double(__ldg(input + t * RelayTile::SIZE));
        tile.inverse_outer(x, job.inverse_roots(pass.first_source + source));
        const double weight = to_double(sources[source].weight.value);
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
        const RelayTile tile(job.prime(prime));
        FloatSum sums[RelayTile::TILES];
        const auto add = [&](u32 source) {
            const double weight = to_double(__ldg(weights + source));
            FOR_EACH_TILE(t) sums[t].add(part(source, t), weight);
        };
        in_runs(pass.sources + 1, add, [&] { FOR_EACH_TILE(t) sums[t].relax(tile.field); });
        FOR_EACH_TILE(t) x[t] = sums[t].total;
        tile.forward_outer(x, job.roots(prime));
        u64* output = job.limb(pass.target.place, blockIdx.y, limb) + index;
        FOR_EACH_TILE(t) output[t * RelayTile::SIZE] = __double_as_longlong(x[t]);
    }
}
#endif
