// Conversion between sets of moduli. src/ring/conversion.rs explains the method.
#pragma once
#include "ring/elementwise.cuh"

struct Source {
    Modulus modulus;
    Factor weight;
    u64 reciprocal, shift;
};

// Passes each weighted residue y_i to `take`, and then their rounded sum v as one more.
template <typename Take>
INLINE void split(const Source* sources, u32 count, const u64* residue, Take take) {
    constexpr int FRACTION_BITS = 55;
    u64 sum = 1ull << (FRACTION_BITS - 1);
#pragma unroll 4
    for (u32 i = 0; i < count; i++) {
        const u64 y = sources[i].modulus.scale(__ldg(residue + i * N), sources[i].weight);
        sum += __umul64hi(y << sources[i].shift, sources[i].reciprocal);
        take(i, y);
    }
    take(count, sum >> FRACTION_BITS);
}

// A sum of up to 128 products of words below 2^60.
struct IntegerSum {
    using Operand = u64;
    const Modulus modulus;
    u128 total = 0;

    INLINE explicit IntegerSum(const PrimeHeader& prime) : modulus(prime.modulus) {}
    static INLINE Operand load(u64 word) { return word; }
    INLINE void add(Operand part, Operand weight) { total += u128(part) * weight; }
    INLINE void relax() {}
    INLINE u64 finish(u64 addend) const { return modulus.reduce_wide(total + addend); }
};

// The same for words below 2^50. It must be relaxed at least once in nine products.
struct FloatSum {
    using Operand = double;
    const FloatField field;
    double total = 0;

    INLINE explicit FloatSum(const PrimeHeader& prime) : field(prime) {}
    static INLINE Operand load(u64 word) { return to_double(word); }
    INLINE void add(Operand part, Operand weight) { total += field.multiply(part, weight); }
    INLINE void relax() { total = field.reduce(total); }
    INLINE u64 finish(u64 addend) const { return field.store(total + load(addend)); }
};

extern __shared__ ulonglong2 shared_pairs[];

// A thread converts two positions to every target, with their parts in shared memory.
template <typename Sum>
INLINE void convert_pair(const Job& job, const Convert& pass, const Source* sources) {
    struct __align__(16) Parts {
        typename Sum::Operand of[2];
    };
    const Position<2> at;
    Parts* parts = reinterpret_cast<Parts*>(shared_pairs) + threadIdx.x;
#pragma unroll
    for (int side = 0; side < 2; side++) {
        split(sources, pass.sources, at.in(job, pass.input) + side,
              [&](u32 i, u64 part) { parts[i * blockDim.x].of[side] = Sum::load(part); });
    }

    const Blend& blend = pass.blend;
    const bool has_addend = blend.enabled && at.poly < blend.addend.count;
    u64 *bases = at.in(job, blend.base), *output = at.in(job, pass.target.place);
    u64* addends = job.limb(blend.addend.a, blend.addend.first + at.poly, 0) + at.index;
    const u64* weights = reinterpret_cast<const u64*>(sources + pass.sources);
    for (u32 limb = 0; limb < pass.target.limbs; limb++) {
        const ulonglong2 base = blend.enabled ? pair_at(bases + limb * N) : ulonglong2{0, 0};
        const ulonglong2 addend = has_addend ? pair_at(addends + limb * N) : ulonglong2{0, 0};
        const PrimeHeader& prime = job.prime(pass.target.first_prime + limb);
        Sum first(prime), second(prime);
        const auto add = [&](Parts part, u64 word) {
            const auto weight = Sum::load(word);
            first.add(part.of[0], weight), second.add(part.of[1], weight);
        };
        weights += sizeof(Modulus) / 8;
#pragma unroll 4
        for (u32 i = 0; i <= pass.sources; i++) {
            add(parts[i * blockDim.x], __ldg(weights++));
            if (i % 8 == 7) first.relax(), second.relax();
        }
        if (blend.enabled)
            add({Sum::load(base.x), Sum::load(base.y)}, *job.constants(blend.weights + 2 * limb));
        pair_at(output + limb * N) = {first.finish(addend.x), second.finish(addend.y)};
    }
}

extern "C" __global__ void convert(Batch batch, Convert pass) {
    const Job job(batch);
    const Source* sources = reinterpret_cast<const Source*>(job.constants(pass.constants));
    // Only a lone source can be wider than the ring's primes.
    if (USE_FLOAT && sources[0].modulus.value >> 50 == 0)
        convert_pair<FloatSum>(job, pass, sources);
    else
        convert_pair<IntegerSum>(job, pass, sources);
}
