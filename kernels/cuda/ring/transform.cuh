// The passes built on transforms. Their operands are read, multiplied and blended in registers.
#pragma once
#include "ring/tile.cuh"

// Threads that must fit on a multiprocessor, which leaves each 64, 80 and 128 registers.
constexpr u32 TILE_RESIDENCY = 1024, RELAY_RESIDENCY = 768, KEY_RESIDENCY = 512;

// The distance between a thread's transformed values.
constexpr u32 STEP = 1 << WholeTile::TRANSFORMED;

// Where position `index` of a(X^galois) is found in the transform of a(X).
INLINE u32 permuted_index(u32 index, u32 galois) {
    const u32 exponent = (2 * (__brev(index) >> (32 - LOG_N)) + 1) * galois;
    return __brev(exponent >> 1) >> (32 - LOG_N);
}

// Passes each of this thread's values of a term to `take`. They are at most p in FP64.
template <typename Take>
INLINE void evaluate(const Job& job, const Field& field, Term term, u32 poly, u32 limb, u32 start,
                     Take take) {
    poly += term.first;
    const auto at = [&](const u64* words, int i) {
        return field.load(__ldg(words + start + i * STEP));
    };
    if (term.kind == Term::PLAIN) {
        const u64* a = job.limb(term.a, poly, limb);
        FOR_EACH_VALUE(i) take(i, at(a, i));
    } else if (term.kind == Term::PERMUTED) {
        const u64* a = job.limb(term.a, poly, limb);
        const u32 galois = job.galois();
        FOR_EACH_VALUE(i) take(i, field.load(__ldg(a + permuted_index(start + i * STEP, galois))));
    } else if (poly == 1) {
        const u64 *a0 = job.limb(term.a, 0, limb), *a1 = job.limb(term.a, 1, limb);
        const u64 *b0 = job.limb(term.b, 0, limb), *b1 = job.limb(term.b, 1, limb);
        FOR_EACH_VALUE(i) {
            take(i, field.settle(field.add(field.multiply(at(a0, i), at(b1, i)),
                                           field.multiply(at(a1, i), at(b0, i)))));
        }
    } else {
        const u64 *a = job.limb(term.a, poly / 2, limb), *b = job.limb(term.b, poly / 2, limb);
        FOR_EACH_VALUE(i) take(i, field.settle(field.multiply(at(a, i), at(b, i))));
    }
}

// The second pass of an inverse transform that spans several tiles and no cluster, in place.
extern "C" __global__ void inverse_outer(Batch batch, Inverse pass) {
    constexpr int TILES = WholeTile::TILES;
    const Job job(batch);
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x, limb = index / WholeTile::SIZE;
    const u32 prime = pass.target.first_prime + limb;
    const WholeTile tile(job.prime(prime));
    const Field& field = tile.field;
    u64* words = job.limb(pass.target.place, blockIdx.y, limb) + index % WholeTile::SIZE;

    Value x[TILES];
#pragma unroll
    for (int i = 0; i < TILES; i++) x[i] = field.load(words[i * WholeTile::SIZE]);
    tile.inverse_outer(x, job.inverse_roots(prime));
#pragma unroll
    for (int i = 0; i < TILES; i++) words[i * WholeTile::SIZE] = field.store(field.reduce(x[i]));
}

template <typename Tile> INLINE void run_forward(Batch batch, const Forward& pass) {
    const Job job(batch, Tile::job());
    const u32 poly = Tile::poly(), limb = Tile::limb(), prime = pass.target.first_prime + limb;
    const u32 start = Tile::template start<Tile::TRANSFORMED>();
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    const bool own = pass.input_prime == OWN_PRIME;
    const u64 source = job.prime(own ? prime : pass.input_prime).modulus.value;
    Values x;
    tile.forward(x, job.limb(pass.input, poly, own ? limb : 0), source, job.roots(prime));

    if (const Blend& blend = pass.blend; blend.enabled) {
        const u64* weights = job.constants(blend.weights + 2 * limb);
        const Value base_weight = field.settle(field.load(weights[0]));
        const Value own_weight = field.settle(field.load(weights[1]));
        const u64* base = job.limb(blend.base, poly, limb) + start;
        FOR_EACH_VALUE(i) {
            const Value weighted = field.multiply(field.load(__ldg(base + i * STEP)), base_weight);
            x[i] = field.add(weighted, field.multiply(x[i], own_weight));
        }
        if (poly < blend.addend.count) {
            evaluate(job, field, blend.addend, poly, limb, start,
                     [&](int i, Value addend) { x[i] = field.add(x[i], addend); });
        }
    } else if (!USE_FLOAT) {
        FOR_EACH_VALUE(i) x[i] = field.reduce(x[i]);
    }
    u64* output = job.limb(pass.target.place, poly, limb) + start;
    FOR_EACH_VALUE(i) output[i * STEP] = field.store(x[i]);
}

template <typename Tile> INLINE void run_inverse(Batch batch, const Inverse& pass) {
    const Job job(batch, Tile::job());
    const u32 poly = Tile::poly(), limb = Tile::limb(), prime = pass.target.first_prime + limb;
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    Values x;
    const u32 start = Tile::template start<Tile::TRANSFORMED>();
    evaluate(job, field, pass.input, poly, limb, start, [&](int i, Value value) { x[i] = value; });
    tile.inverse(x, job.inverse_roots(prime));

    const Value scale = field.settle(field.load(*job.constants(pass.scales + limb)));
    u64* output = job.limb(pass.target.place, poly, limb);
    FOR_EACH_VALUE(i) *Tile::coefficient(output, i) = field.store(field.multiply(x[i], scale));
}

// The fused key switch: one block transforms every digit at one prime, and keeps both sums on chip.
// The first sum stays in registers, and the second in shared memory behind the tile.
template <typename Tile> INLINE void run_key_product(Batch batch, const KeyProduct& pass) {
    const Job job(batch, Tile::job());
    const u32 limb = Tile::limb(), start = Tile::template start<Tile::TRANSFORMED>();
    const bool is_data = limb < pass.data_limbs, lifted = pass.digit_width == 1;
    const u32 prime = is_data ? limb : pass.first_special + limb - pass.data_limbs;
    const u32 own_digit = is_data && pass.transformed.count ? limb / pass.digit_width : ~0u;
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    Values first;
    Value* shared_sums = shared_values + Tile::SHARED_VALUES + threadIdx.x;
    const auto second = [&](int i) -> Value& { return shared_sums[i * Tile::THREADS]; };
    FOR_EACH_VALUE(i) first[i] = second(i) = 0;

    const auto key = [&](u32 digit, u32 poly) {
        return job.limb(pass.key, poly, digit * pass.key_digit_stride + prime);
    };
    const auto accumulate = [&](const Values& x, u32 digit) {
        const u64 *key0 = key(digit, 0) + start, *key1 = key0 + pass.key.stride * N;
        FOR_EACH_VALUE(i) {
            first[i] =
                field.add(first[i], field.multiply(x[i], field.load(__ldg(key0 + i * STEP))));
            second(i) =
                field.add(second(i), field.multiply(x[i], field.load(__ldg(key1 + i * STEP))));
        }
    };

    Values x;
    if (own_digit < pass.digit_count) {
        evaluate(job, field, pass.transformed, 0, limb, start,
                 [&](int i, Value value) { x[i] = value; });
        accumulate(x, own_digit);
    }
#pragma unroll 1
    for (u32 digit = 0; digit < pass.digit_count; digit++) {
        if (digit != own_digit) {
            const u64* coefficients =
                lifted ? job.limb(pass.digits, 0, digit) : job.limb(pass.digits, digit, limb);
            const u64 source = job.prime(lifted ? digit : prime).modulus.value;
            // Measured on Hopper: this gains 3% here, and loses as much at other degrees.
            if (LOG_N == 14) Tile::prefetch(key(digit, 0)), Tile::prefetch(key(digit, 1));
            __syncthreads();  // The previous digit's values have all been read.
            tile.forward(x, coefficients, source, job.roots(prime));
            accumulate(x, digit);
        }
        // Nine products of at most 3p/4 keep an FP64 sum exact.
        if (digit % 8 == 7) {
            FOR_EACH_VALUE(i) first[i] = field.relax(first[i]), second(i) = field.relax(second(i));
        }
    }
    u64* output0 = job.limb(pass.target.place, 0, limb) + start;
    u64* output1 = job.limb(pass.target.place, 1, limb) + start;
    FOR_EACH_VALUE(i) {
        output0[i * STEP] = field.store(field.settle(first[i]));
        output1[i * STEP] = field.store(field.settle(second(i)));
    }
}

#define TILE_KERNEL(name, Pass, run, Tile, RESIDENCY)                                              \
    extern "C" __global__ void TILE_CLUSTER __launch_bounds__(                                     \
        Tile::THREADS, (RESIDENCY - 1) / Tile::THREADS + 1) name(Batch batch, Pass pass) {         \
        run<Tile>(batch, pass);                                                                    \
    }

TILE_KERNEL(forward, Forward, run_forward, WholeTile, TILE_RESIDENCY)
TILE_KERNEL(inverse, Inverse, run_inverse, WholeTile, TILE_RESIDENCY)
TILE_KERNEL(key_product, KeyProduct, run_key_product, KeyTile, KEY_RESIDENCY)
#if LOG_RELAY_TILE
TILE_KERNEL(relayed_forward, Forward, run_forward, RelayTile, RELAY_RESIDENCY)
TILE_KERNEL(relayed_inverse, Inverse, run_inverse, RelayTile, RELAY_RESIDENCY)
TILE_KERNEL(relayed_key_product, KeyProduct, run_key_product, RelayTile, KEY_RESIDENCY)
#endif
