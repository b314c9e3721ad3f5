// The passes of hoisted rotations.
//
// In `diagonal_sums` a block takes one warp's width of positions in one limb. Its warps share out
// the baby steps, leave them in shared memory, and then share out the sums. An automorphism maps
// aligned runs of positions to aligned runs, so the permuted reads of a warp still coalesce.
#pragma once
#include "ring/transform.cuh"

constexpr u32 HOISTING_LANES = 32;
constexpr u32 HOISTING_WARPS = 8;
constexpr u32 MAX_BABY_STEPS = 64;

// The products that a lazy sum holds.
constexpr u32 MAX_LAZY_PRODUCTS = 128;

// Lazy sums for both polynomials of a pair.
struct PairSum {
    u128 first = 0;
    u128 second = 0;

    INLINE ulonglong2 reduce(const Modulus& modulus) const {
        return {modulus.reduce_wide(first), modulus.reduce_wide(second)};
    }
};

// The modulus of one limb of the pass's extended polynomials.
INLINE Modulus extended_modulus(const Job& job, const DiagonalSums& pass, u32 limb) {
    const u32 prime = limb < pass.data_limbs ? limb : pass.first_special + limb - pass.data_limbs;
    return job.prime(prime).modulus;
}

// Writes one position of the sum of this `number`.
INLINE void write_sum(const Job& job, const DiagonalSums& pass, u32 number, u32 limb, u32 index,
                      ulonglong2 pair) {
    const Polys output = {pass.target.place.slot + number, 0, pass.target.limbs};
    job.limb(output, 0, limb)[index] = pair.x;
    job.limb(output, 1, limb)[index] = pair.y;
}

// Adds one position of a baby step's extended pair to `sum`: a product for each digit, and one
// more.
INLINE void add_baby_step(PairSum& sum, const Job& job, const DiagonalSums& pass, StepRecord step,
                          u32 limb, u32 index) {
    const bool is_data = limb < pass.data_limbs;
    const u32 place = permuted_index(index, step.galois);
    if (is_data) {
        const Polys pair = {step.slot, 0, pass.data_limbs};
        const u64 special_product = *job.constants(pass.special_product + limb);
        sum.first += u128(__ldg(job.limb(pair, 0, limb) + place)) * special_product;
        if (!step.rotates) {
            sum.second += u128(__ldg(job.limb(pair, 1, limb) + place)) * special_product;
        }
    }
    if (!step.rotates) return;

    const u32 key_stride = step.key_limbs + pass.target.limbs - pass.data_limbs;
    const u32 key_limb = is_data ? limb : step.key_limbs + limb - pass.data_limbs;
    const Polys digits = {step.slot + 1, 0, pass.target.limbs};
    const Polys key = {step.slot + 2, 0, key_stride};
    // A key is read once, so it must not push the digits out of the cache.
#pragma unroll 4
    for (u32 digit = 0; digit < pass.digit_count; digit++) {
        const u64 value = __ldg(job.limb(digits, digit, limb) + place);
        sum.first += u128(value) * __ldcs(job.limb(key, 2 * digit, key_limb) + index);
        sum.second += u128(value) * __ldcs(job.limb(key, 2 * digit + 1, key_limb) + index);
    }
}

// One position of a sum. This thread's value of baby step b is `rotated[b·HOISTING_LANES]`.
template <bool IS_WEIGHTED>
INLINE PairSum diagonal_sum(const Job& job, SumRecord record, const ulonglong2* rotated, u32 limb,
                            u32 index) {
    const u32 terms = __popcll(record.steps);
    PairSum sum;
    // Eight loads in flight for each thread keep the memory busy.
#pragma unroll 8
    for (u32 term = 0; term < terms; term++) {
        const Polys diagonal = {u32(record.first_diagonal) + term, 0, 0};
        const u64 weight = IS_WEIGHTED ? __ldg(job.limb(diagonal, 0, limb) + index) : 1;
        const ulonglong2 pair = rotated[(__ffsll(record.steps) - 1) * HOISTING_LANES];
        record.steps &= record.steps - 1;
        sum.first += u128(pair.x) * weight;
        sum.second += u128(pair.y) * weight;
    }
    return sum;
}

extern "C" __global__ void __launch_bounds__(HOISTING_LANES* HOISTING_WARPS)
    diagonal_sums(Batch batch, DiagonalSums pass) {
    __shared__ ulonglong2 all_rotated[MAX_BABY_STEPS * HOISTING_LANES];
    const Job job(batch);
    const u32 lane = threadIdx.x % HOISTING_LANES;
    const u32 warp = threadIdx.x / HOISTING_LANES;
    const u32 limb = blockIdx.x * HOISTING_LANES / N;
    const u32 index = blockIdx.x * HOISTING_LANES % N + lane;
    const Modulus modulus = extended_modulus(job, pass, limb);
    ulonglong2* rotated = all_rotated + lane;

    const auto* steps = reinterpret_cast<const StepRecord*>(job.constants(pass.steps));
    for (u32 step = warp; step < pass.step_count; step += HOISTING_WARPS) {
        PairSum sum;
        add_baby_step(sum, job, pass, steps[step], limb, index);
        rotated[step * HOISTING_LANES] = sum.reduce(modulus);
    }
    __syncthreads();

    const auto* sums = reinterpret_cast<const SumRecord*>(job.constants(pass.sums));
    for (u32 number = warp; number < pass.sum_count; number += HOISTING_WARPS) {
        const PairSum sum = pass.is_weighted
                                ? diagonal_sum<true>(job, sums[number], rotated, limb, index)
                                : diagonal_sum<false>(job, sums[number], rotated, limb, index);
        write_sum(job, pass, number, limb, index, sum.reduce(modulus));
    }
}

// The same pass where it has one sum and no diagonals. Nothing is then shared, so each thread
// streams through the keys at one position.
extern "C" __global__ void rotation_sum(Batch batch, DiagonalSums pass) {
    const Job job(batch);
    const u32 limb = blockIdx.x * blockDim.x / N;
    const u32 index = blockIdx.x * blockDim.x % N + threadIdx.x;
    const Modulus modulus = extended_modulus(job, pass, limb);
    const auto* steps = reinterpret_cast<const StepRecord*>(job.constants(pass.steps));
    u64 terms = reinterpret_cast<const SumRecord*>(job.constants(pass.sums))->steps;
    PairSum sum;
    for (u32 products = 0; terms != 0; terms &= terms - 1) {
        if (products + pass.digit_count + 1 > MAX_LAZY_PRODUCTS) {
            const ulonglong2 pair = sum.reduce(modulus);
            sum = {pair.x, pair.y};
            products = 1;
        }
        add_baby_step(sum, job, pass, steps[__ffsll(terms) - 1], limb, index);
        products += pass.digit_count + 1;
    }
    write_sum(job, pass, 0, limb, index, sum.reduce(modulus));
}

extern "C" __global__ void accumulate(Batch batch, Accumulate pass) {
    const Job job(batch);
    const Position<> at;
    const Modulus modulus = at.modulus(job, pass.target);
    u64 sum = *at.in(job, pass.a);
    if (at.poly < pass.b_polys) sum = modulus.add(sum, *at.in(job, pass.b));
    if (at.poly == 0) {
        const u32 place = permuted_index(at.index, job.galois());
        sum = modulus.add(sum, job.limb(pass.permuted, 0, at.limb)[place]);
    }
    *at.in(job, pass.target.place) = sum;
}
