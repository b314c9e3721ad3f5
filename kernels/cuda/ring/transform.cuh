// The passes built on transforms. Their operands are read, multiplied and finished in registers.
#pragma once
#include "ring/elementwise.cuh"
#include "ring/tile.cuh"

// Threads that must fit on a multiprocessor, which leaves each 64 registers.
constexpr u32 TILE_RESIDENCY = 1024;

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

template <int COUNT, typename Step> INLINE void repeat(Step step) {
#pragma unroll
    for (int i = 0; i < COUNT; i++) step(i);
}

// Writes a thread's coefficients of an inverse transform, under its epilogue. `index` gives their
// places in the limb.
template <int COUNT, typename Index, typename Own>
INLINE void write_coefficients(const Job& job, const Field& field, const Inverse& pass, u32 poly,
                               u32 limb, bool epilogues, Index index, Own own) {
    const Epilogue& epilogue = pass.epilogue;
    u64* output = job.limb(pass.target.place, poly, limb);
    const auto write = [&](int i, Value value) { output[index(i)] = field.store(value); };
    if (!epilogues) return repeat<COUNT>([&](int i) { write(i, own(i)); });

    const Value weight = field.settle(field.load(*job.constants(epilogue.weights + 2 * limb)));
    const u64* base = job.limb(epilogue.base, poly, 0);
    const u64 source = job.prime(pass.base_prime).modulus.value;
    const auto with_epilogue = [&](int i) {
        return field.add(own(i), field.multiply_centred(__ldg(base + index(i)), source, weight));
    };
    if (poly >= epilogue.addend.count)
        return repeat<COUNT>([&](int i) { write(i, with_epilogue(i)); });

    const Substitution addend(job.limb(epilogue.addend.a, epilogue.addend.first + poly, limb),
                              job.prime(pass.target.basis.prime(limb)).modulus.value,
                              epilogue.addend.kind == Term::PERMUTED ? job.galois() : 1);
    repeat<COUNT>(
        [&](int i) { write(i, field.add(with_epilogue(i), field.load(addend[index(i)]))); });
}

// The second pass of an inverse transform that spans several tiles and no cluster, in place.
extern "C" __global__ void inverse_outer(Batch batch, Inverse pass) {
    constexpr int TILES = WholeTile::TILES;
    const Job job(batch);
    const u32 index = blockIdx.x * blockDim.x + threadIdx.x, limb = index / WholeTile::SIZE;
    const u32 prime = pass.target.basis.prime(limb);
    const WholeTile tile(job.prime(prime));
    const Field& field = tile.field;
    u64* words = job.limb(pass.target.place, blockIdx.y, limb) + index % WholeTile::SIZE;

    Value x[TILES];
#pragma unroll
    for (int i = 0; i < TILES; i++) x[i] = field.load(words[i * WholeTile::SIZE]);
    tile.inverse_outer(x, job.inverse_roots(prime));
    write_coefficients<TILES>(
        job, field, pass, blockIdx.y, limb, pass.epilogue.enabled,
        [&](int i) { return u64(index % WholeTile::SIZE) + i * WholeTile::SIZE; },
        [&](int i) { return field.reduce(x[i]); });
}

// Writes this block's tile of one polynomial. `base` gives the values of the epilogue's base.
template <typename Tile, typename Base>
INLINE void write_forward(const Job& job, const Forward& pass, u32 poly, Base base) {
    const u32 limb = Tile::limb(), prime = pass.target.basis.prime(limb);
    const u32 start = Tile::template start<Tile::TRANSFORMED>();
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    const bool own = pass.input_prime == OWN_PRIME;
    const u64 source = job.prime(own ? prime : pass.input_prime).modulus.value;
    Values x;
    tile.forward(x, job.limb(pass.input, poly, own ? limb : 0), source, job.roots(prime));

    if (const Epilogue& epilogue = pass.epilogue; epilogue.enabled) {
        const u64* weights = job.constants(epilogue.weights + 2 * limb);
        const Value base_weight = field.settle(field.load(weights[0]));
        const Value own_weight = field.settle(field.load(weights[1]));
        FOR_EACH_VALUE(i) {
            const Value weighted = field.multiply(base(field, i), base_weight);
            x[i] = field.add(weighted, field.multiply(x[i], own_weight));
        }
        if (poly < epilogue.addend.count) {
            evaluate(job, field, epilogue.addend, poly, limb, start,
                     [&](int i, Value addend) { x[i] = field.add(x[i], addend); });
        }
    } else if (!USE_FLOAT) {
        FOR_EACH_VALUE(i) x[i] = field.reduce(x[i]);
    }
    u64* output = job.limb(pass.target.place, poly, limb) + start;
    FOR_EACH_VALUE(i) output[i * STEP] = field.store(x[i]);
}

template <typename Tile> INLINE void run_forward(Batch batch, const Forward& pass) {
    const Job job(batch, Tile::job());
    write_forward<Tile>(job, pass, Tile::poly(), [&](const Field& field, int i) {
        const u64* base = job.limb(pass.epilogue.base, Tile::poly(), Tile::limb());
        return field.load(__ldg(base + Tile::template start<Tile::TRANSFORMED>() + i * STEP));
    });
}

template <typename Tile> INLINE void run_inverse(Batch batch, const Inverse& pass) {
    const Job job(batch, Tile::job());
    const u32 poly = Tile::poly(), limb = Tile::limb(), prime = pass.target.basis.prime(limb);
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    Values x;
    const u32 start = Tile::template start<Tile::TRANSFORMED>();
    evaluate(job, field, pass.input, poly, limb, start, [&](int i, Value value) { x[i] = value; });
    tile.inverse(x, job.inverse_roots(prime));

    const Value scale = field.settle(field.load(*job.constants(pass.scales + limb)));
    write_coefficients<PER_THREAD>(
        job, field, pass, poly, limb, Tile::FINISHES_INVERSE && pass.epilogue.enabled,
        [](int i) { return Tile::coefficient(i); },
        [&](int i) { return field.multiply(x[i], scale); });
}

#define TILE_KERNEL(name, Pass, run, Tile, RESIDENCY)                                              \
    extern "C" __global__ void TILE_CLUSTER __launch_bounds__(                                     \
        Tile::THREADS, (RESIDENCY - 1) / Tile::THREADS + 1) name(Batch batch, Pass pass) {         \
        run<Tile>(batch, pass);                                                                    \
    }

TILE_KERNEL(forward, Forward, run_forward, WholeTile, TILE_RESIDENCY)
TILE_KERNEL(inverse, Inverse, run_inverse, WholeTile, TILE_RESIDENCY)
