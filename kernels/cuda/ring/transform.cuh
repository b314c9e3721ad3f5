// The passes built on transforms. Their operands are read, multiplied and finished in registers.
#pragma once
#include "ring/elementwise.cuh"
#include "ring/tile.cuh"

// Threads that must fit on a multiprocessor, which leaves each 64 registers.
constexpr u32 TILE_RESIDENCY = 1024;

// Where position `index` of a(X^galois) is found in the transform of a(X).
INLINE u32 permuted_index(u32 index, u32 galois) {
    const u32 exponent = (2 * (__brev(index) >> (32 - LOG_N)) + 1) * galois;
    return __brev(exponent >> 1) >> (32 - LOG_N);
}

// Passes each of this thread's values of a term to `take`. They are at most 2p in FP64.
template <typename Take>
INLINE void evaluate(const Job& job, const Field& field, Term term, u32 poly, u32 limb, u32 start,
                     Take take) {
    poly += term.first;
    const auto product = [&](u32 a_poly, u32 b_poly, int i) {
        const u64 a = read_transformed(job.limb(term.a, a_poly, limb) + start, i);
        const u64 b = read_transformed(job.limb(term.b, b_poly, limb) + start, i);
        return field.multiply(field.load(a), field.multiplier(b));
    };
    if (term.kind == Term::PLAIN) {
        const u64* a = job.limb(term.a, poly, limb) + start;
        FOR_EACH_VALUE(i) take(i, field.load(read_transformed(a, i)));
    } else if (term.kind == Term::PERMUTED) {
        const u64* a = job.limb(term.a, poly, limb);
        const u32 galois = job.galois();
        // An automorphism takes neighbours to neighbours, in one order or the other.
        FOR_EACH_PAIR(i) {
            const u32 place = permuted_index(start + Paired::offset(i), galois);
            const ulonglong2 pair = read_pair(a + (place & ~1));
            take(i, field.load(place % 2 ? pair.y : pair.x));
            take(i + 1, field.load(place % 2 ? pair.x : pair.y));
        }
    } else if (poly == 1) {
        FOR_EACH_VALUE(i) take(i, field.settle(field.add(product(0, 1, i), product(1, 0, i))));
    } else {
        FOR_EACH_VALUE(i) take(i, field.settle(product(poly / 2, poly / 2, i)));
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

    const Multiplier weight = field.settled_multiplier(*job.constants(epilogue.weights + 2 * limb));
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
template <typename Tile, typename Barrier, typename Base>
INLINE void write_forward(const Job& job, const Forward& pass, u32 poly, Barrier& vacancy,
                          Base base) {
    const u32 limb = Tile::limb(), prime = pass.target.basis.prime(limb);
    const u32 start = Tile::start();
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    const bool has_own_prime = pass.input_prime == OWN_PRIME;
    const u64 source = job.prime(has_own_prime ? prime : pass.input_prime).modulus.value;
    Values x;
    // Measured on Hopper: this gains a product 1%.
    if (const Term& addend = pass.epilogue.addend; addend.kind == Term::TENSOR) {
        Tile::prefetch(job.limb(addend.a, 0, limb));
        Tile::prefetch(job.limb(addend.b, 0, limb));
    }
    const u64* input = job.limb(pass.input, poly, has_own_prime ? limb : 0);
    tile.forward(x, input, source, job.roots(prime), vacancy);

    if (const Epilogue& epilogue = pass.epilogue; epilogue.enabled) {
        const u64* weights = job.constants(epilogue.weights + 2 * limb);
        const Multiplier base_weight = field.settled_multiplier(weights[0]);
        const Multiplier own_weight = field.settled_multiplier(weights[1]);
        FOR_EACH_VALUE(i) {
            const Value weighted = field.multiply(base(field, i), base_weight);
            // A fused conversion has already applied `own_weight`, which is then 1.
            const Value own = Tile::IS_FUSED ? field.relax(x[i]) : field.multiply(x[i], own_weight);
            x[i] = field.add(weighted, own);
        }
        if (poly < epilogue.addend.count) {
            evaluate(job, field, epilogue.addend, poly, limb, start,
                     [&](int i, Value addend) { x[i] = field.add(x[i], addend); });
        }
    } else if (!USE_FLOAT) {
        FOR_EACH_VALUE(i) x[i] = field.reduce(x[i]);
    }
    u64* output = job.limb(pass.target.place, poly, limb) + start;
    write_transformed(output, [&](int i) { return field.store(x[i]); });
}

template <typename Tile> INLINE void run_forward(Batch batch, const Forward& pass) {
    const Job job(batch, Tile::job());
    AlwaysVacant vacancy;
    write_forward<Tile>(job, pass, Tile::poly(), vacancy, [&](const Field& field, int i) {
        const u64* base = job.limb(pass.epilogue.base, Tile::poly(), Tile::limb());
        return field.load(read_transformed(base + Tile::start(), i));
    });
}

template <typename Tile> INLINE void run_inverse(Batch batch, const Inverse& pass) {
    const Job job(batch, Tile::job());
    const u32 poly = Tile::poly(), limb = Tile::limb(), prime = pass.target.basis.prime(limb);
    const Tile tile(job.prime(prime));
    const Field& field = tile.field;

    Values x;
    const u32 start = Tile::start();
    evaluate(job, field, pass.input, poly, limb, start, [&](int i, Value value) { x[i] = value; });
    tile.inverse(x, job.inverse_roots(prime));

    const Multiplier scale = field.settled_multiplier(*job.constants(pass.scales + limb));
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
