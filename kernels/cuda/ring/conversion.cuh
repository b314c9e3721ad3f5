// Conversion between sets of moduli. src/ring/conversion.rs explains the method.
#pragma once
#include "ring/elementwise.cuh"

struct Source {
    Modulus modulus;
    Factor weight;
    u64 reciprocal, shift;
};

// The sources of one polynomial's conversion. Each target's modulus and weights follow them.
INLINE const Source* sources_of(const Job& job, const Convert& pass, u32 poly) {
    return reinterpret_cast<const Source*>(
        job.constants(pass.constants + poly * pass.digit_constants));
}

// The rounded sum v of the fractions y_i/q_i.
struct Wraps {
    static constexpr int FRACTION_BITS = 55;
    u64 sum = 0;

    INLINE void add(u64 y, const Source& source) {
        sum += __umul64hi(y << source.shift, source.reciprocal);
    }
    INLINE u64 count() const { return (sum + (1ull << (FRACTION_BITS - 1))) >> FRACTION_BITS; }
};

// An estimate of `Wraps`, from the top halves of its factors. Each fraction falls short by less
// than three units, so the count is in doubt only once in millions of times.
struct RoughWraps {
    static constexpr int FRACTION_BITS = 27;
    static constexpr u32 HALF = 1 << (FRACTION_BITS - 1);
    static constexpr u32 MAX_SOURCES = 15;
    static constexpr u32 SHORTFALL = 3 * MAX_SOURCES;
    u32 sum = 0;

    INLINE void add(u64 y, const Source& source) {
        const u32 reciprocal = source.reciprocal >> (Wraps::FRACTION_BITS - FRACTION_BITS);
        sum += __umulhi(y << source.shift >> 32, reciprocal);
    }
    INLINE u64 count() const { return (sum + HALF) >> FRACTION_BITS; }

    // Whether `Wraps` would give the same count.
    INLINE bool is_certain() const { return (sum + HALF) % (2 * HALF) < 2 * HALF - SHORTFALL; }
};

// Passes each weighted residue y_i to `take`, and then v as one more.
template <typename Take>
INLINE void split(const Source* sources, u32 count, const u64* residue, Take take) {
    Wraps wraps;
#pragma unroll 4
    for (u32 i = 0; i < count; i++) {
        const u64 y = sources[i].modulus.scale(__ldg(residue + i * N), sources[i].weight);
        wraps.add(y, sources[i]);
        take(i, y);
    }
    take(count, wraps.count());
}

// A sum of up to 128 products of words below 2^60.
struct IntegerSum {
    using Part = u64;
    u128 total = 0;

    static INLINE Modulus arithmetic(const PrimeHeader& prime) { return prime.modulus; }
    static INLINE Part part(u64 word) { return word; }
    INLINE void add(Part part, u64 weight) { total += u128(part) * weight; }
    INLINE void relax(const Modulus&) {}
    INLINE u64 finish(const Modulus& modulus, u64 addend) const {
        return modulus.reduce_wide(total + addend);
    }
};

// The same for words below 2^50. The products pile up on OFFSET, and their rounding errors in
// `total`. It must be relaxed after at most RUN of them, which keeps `total` below 2^53.
struct FloatSum {
    using Part = FloatField::Multiplier;
    // 2^102, in the units of a value.
    static constexpr double OFFSET = 0x1p-972;
    double pile = OFFSET, total = 0;

    static INLINE FloatField arithmetic(const PrimeHeader& prime) { return FloatField(prime); }
    static INLINE Part part(u64 word) { return FloatField::multiplier(word); }

    INLINE void add(Part part, u64 word) {
        const double weight = FloatField::load(word);
        const double before = pile;
        pile = __fma_rn(part.value, weight, before);
        total = __dadd_rn(total, __fma_rn(part.value, weight, __dsub_rn(before, pile)));
    }

    INLINE void relax(const FloatField& field) {
        total = field.reduce(__dadd_rn(total, field.reduce(__dsub_rn(pile, OFFSET))));
        pile = OFFSET;
    }
    INLINE u64 finish(const FloatField& field, u64 addend) const {
        return field.store(total + field.load(addend));
    }
};

constexpr u32 RUN = 6, CONVERT_THREADS = 64;

// Calls `add` with each index below `count`, and `relax` after each run of them. Every length of
// run has its own straight code.
template <u32 LENGTH = RUN, typename Add, typename Relax>
INLINE void in_runs(u32 count, Add add, Relax relax, u32 first = 0) {
#pragma unroll 1
    for (; first + LENGTH <= count; first += LENGTH) {
#pragma unroll
        for (u32 i = 0; i < LENGTH; i++) add(first + i);
        relax();
        if (LENGTH < RUN || first + LENGTH == count) return;
    }
    if constexpr (LENGTH > 1) in_runs<LENGTH - 1>(count, add, relax, first);
}

extern __shared__ ulonglong2 shared_pairs[];

// A thread converts two positions to every target, with their parts in shared memory.
template <typename Sum>
INLINE void convert_pair(const Job& job, const Convert& pass, const Source* sources) {
    const u32 count = pass.source_count(blockIdx.y);
    struct __align__(16) Parts {
        typename Sum::Part of[2];
    };
    const Position<2> at;
    Parts* parts = reinterpret_cast<Parts*>(shared_pairs) + threadIdx.x;
#pragma unroll
    for (int side = 0; side < 2; side++) {
        split(sources, count, at.in(job, pass.input) + side,
              [&](u32 i, u64 part) { parts[i * CONVERT_THREADS].of[side] = Sum::part(part); });
    }

    const Epilogue& epilogue = pass.epilogue;
    const bool has_addend = epilogue.enabled && at.poly < epilogue.addend.count;
    u64 *bases = at.in(job, epilogue.base), *output = at.in(job, pass.target.place);
    u64* addends = job.limb(epilogue.addend.a, epilogue.addend.first + at.poly, 0) + at.index;
    const u64* weights = reinterpret_cast<const u64*>(sources + count);
    for (u32 limb = 0; limb < pass.target.basis.limbs; limb++) {
        const ulonglong2 base = epilogue.enabled ? pair_at(bases + limb * N) : ulonglong2{0, 0};
        const ulonglong2 addend = has_addend ? pair_at(addends + limb * N) : ulonglong2{0, 0};
        const auto prime = Sum::arithmetic(job.prime(pass.target.basis.prime(limb)));
        Sum first, second;
        const auto add = [&](Parts part, u64 weight) {
            first.add(part.of[0], weight), second.add(part.of[1], weight);
        };
        const auto relax = [&] { first.relax(prime), second.relax(prime); };
        weights += sizeof(Modulus) / 8;
        in_runs(
            count + 1, [&](u32 i) { add(parts[i * CONVERT_THREADS], __ldg(weights + i)); }, relax);
        weights += count + 1;
        if (epilogue.enabled) {
            add({Sum::part(base.x), Sum::part(base.y)},
                *job.constants(epilogue.weights + 2 * limb));
            relax();
        }
        pair_at(output + limb * N) = {first.finish(prime, addend.x),
                                      second.finish(prime, addend.y)};
    }
}

extern "C" __global__ void convert(Batch batch, Convert pass) {
    const Job job(batch);
    const Source* sources = sources_of(job, pass, blockIdx.y);
    // Only a lone source can be wider than the ring's primes.
    if (USE_FLOAT && sources[0].modulus.value >> 50 == 0)
        convert_pair<FloatSum>(job, pass, sources);
    else
        convert_pair<IntegerSum>(job, pass, sources);
}
