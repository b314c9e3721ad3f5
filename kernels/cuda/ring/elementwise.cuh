// The passes that treat each position alone.
#pragma once
#include "ring/pass.cuh"

// Where this thread works, when the grid's x axis covers every limb, COUNT positions to a thread.
template <u32 COUNT = 1> struct Position {
    u32 poly, limb, index;

    INLINE Position() {
        const u32 flat = (blockIdx.x * blockDim.x + threadIdx.x) * COUNT;
        poly = blockIdx.y, limb = flat / N, index = flat % N;
    }

    INLINE u64* in(const Job& job, Polys polys) const {
        return job.limb(polys, poly, limb) + index;
    }
    INLINE Modulus modulus(const Job& job, Target target) const {
        return job.prime(target.first_prime + limb).modulus;
    }
};

INLINE ulonglong2& pair_at(u64* words) { return *reinterpret_cast<ulonglong2*>(words); }

extern "C" __global__ void linear(Batch batch, Linear pass) {
    const Job job(batch);
    const Position<2> at;
    const bool has_b = at.poly < pass.b_polys;
    const ulonglong2 a = pair_at(at.in(job, pass.a));
    const ulonglong2 b = has_b ? pair_at(at.in(job, pass.b)) : ulonglong2{0, 0};
    const Modulus modulus = at.modulus(job, pass.target);
    const Factor* weights =
        reinterpret_cast<const Factor*>(job.constants(pass.weights)) + 2 * at.limb;
    const auto combine = [&](u64 a, u64 b) {
        return modulus.add(modulus.scale(a, weights[0]), modulus.scale(b, weights[1]));
    };
    pair_at(at.in(job, pass.target.place)) = {combine(a.x, b.x), combine(a.y, b.y)};
}

extern "C" __global__ void dot(Batch batch, Dot pass) {
    const Job job(batch);
    const Position<2> at;
    u128 first = 0, second = 0;
    for (u32 term = 0; term < pass.terms; term++, pass.a.slot += 2, pass.b.slot += 2) {
        const ulonglong2 a = pair_at(at.in(job, pass.a)), b = pair_at(at.in(job, pass.b));
        first += u128(a.x) * b.x;
        second += u128(a.y) * b.y;
    }
    const Modulus modulus = at.modulus(job, pass.target);
    pair_at(at.in(job, pass.target.place)) = {modulus.reduce_wide(first),
                                              modulus.reduce_wide(second)};
}

extern "C" __global__ void substitute(Batch batch, Map pass) {
    const Job job(batch);
    const Position<> at;
    const u64 value = *at.in(job, pass.input);
    const u32 exponent = at.index * job.galois();
    job.limb(pass.target.place, at.poly, at.limb)[exponent % N] =
        exponent & N ? at.modulus(job, pass.target).negate(value) : value;
}

// One source of a conversion; src/ring/conversion.rs explains the method.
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

extern __shared__ u64 shared_words[];

// A thread converts one position to every target, with its parts in shared memory.
extern "C" __global__ void convert(Batch batch, Convert pass) {
    const Job job(batch);
    const Position<> at;
    const Source* sources = reinterpret_cast<const Source*>(job.constants(pass.constants));
    u64* parts = shared_words + threadIdx.x;
    split(sources, pass.sources, at.in(job, pass.input),
          [&](u32 i, u64 part) { parts[i * blockDim.x] = part; });

    const Blend& blend = pass.blend;
    const bool has_addend = blend.enabled && at.poly < blend.addend.count;
    const u64* base = at.in(job, blend.base);
    const u64* addend = job.limb(blend.addend.a, blend.addend.first + at.poly, 0) + at.index;
    const u64* blend_weights = job.constants(blend.weights);
    u64* output = at.in(job, pass.target.place);
    const u64* target = reinterpret_cast<const u64*>(sources + pass.sources);
    for (u32 limb = 0; limb < pass.target.limbs; limb++) {
        const Modulus modulus = *reinterpret_cast<const Modulus*>(target);
        target += sizeof(Modulus) / 8;
        const u64 base_word = blend.enabled ? __ldg(base + limb * N) : 0;
        const u64 addend_word = has_addend ? __ldg(addend + limb * N) : 0;
        u128 sum = 0;
#pragma unroll 4
        for (u32 i = 0; i <= pass.sources; i++)
            sum += u128(parts[i * blockDim.x]) * __ldg(target + i);
        target += pass.sources + 1;
        u64 result = modulus.reduce_wide(sum);
        if (blend.enabled) {
            const u64* weights = blend_weights + 2 * limb;
            result = modulus.reduce_wide(u128(base_word) * weights[0] + u128(result) * weights[1] +
                                         addend_word);
        }
        output[limb * N] = result;
    }
}
