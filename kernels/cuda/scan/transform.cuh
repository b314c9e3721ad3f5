// Polynomials modulo Q, which one thread block transforms in shared memory.
#pragma once
#include "scan/layout.cuh"

constexpr u32 TRANSFORM_THREADS = 512;
constexpr u32 THREAD_VALUES = DEGREE / TRANSFORM_THREADS;
constexpr u64 DEGREE_INVERSE = Q - (Q - 1) / DEGREE;

// Each of the positions that a thread has.
#define FOR_EACH_VALUE(i)                                                                          \
    FOR_EACH(own, THREAD_VALUES) if (const u32 i = own * TRANSFORM_THREADS + threadIdx.x; true)

INLINE u64 add(u64 a, u64 b) { return trim(a + b, Q); }
INLINE u64 subtract(u64 a, u64 b) { return trim(a + Q - b, Q); }
INLINE u64 residue(int small) { return small < 0 ? Q + small : small; }
INLINE i64 centre(u64 a) { return a > Q / 2 ? a - Q : a; }

// Q is just below a power of two, so a product's high bits fold into its low ones.
INLINE u64 multiply(u64 a, u64 b) {
    constexpr u64 LOW = (1ull << Q_BITS) - 1;
    constexpr u32 FOLD = (1ull << Q_BITS) - Q;
    const u128 product = u128(a) * b;
    const u64 folded = u64(product >> Q_BITS) * FOLD + (u64(product) & LOW);
    return trim(u32(folded >> Q_BITS) * FOLD + (folded & LOW), Q);
}

INLINE u32 bit_reverse(u32 index) { return __brev(index) >> (32 - LOG_DEGREE); }

// Where position `index` of a(X^galois) is found in the transform of a(X).
INLINE u32 permuted(u32 index, u32 galois) {
    return bit_reverse((2 * bit_reverse(index) + 1) * galois / 2 % DEGREE);
}

// Applies `butterfly` to the pairs of one stage, with their roots.
template <typename Butterfly>
INLINE void for_each_pair(u64* values, const u64* roots, u32 stage, Butterfly butterfly) {
    const u32 half = DEGREE / 2 >> stage;
    __syncthreads();
    FOR_EACH(own, THREAD_VALUES / 2) {
        const u32 pair = own * TRANSFORM_THREADS + threadIdx.x;
        u64* low = values + pair / half * half + pair;
        butterfly(low[0], low[half], __ldg(roots + (1 << stage) + pair / half));
    }
}

// Both transforms wait for the block before they read, and after they write.
INLINE void forward(u64* values, const Job& job) {
    FOR_EACH(stage, LOG_DEGREE) {
        for_each_pair(values, job.constants, stage, [](u64& x, u64& y, u64 root) {
            const u64 product = multiply(y, root);
            y = subtract(x, product);
            x = add(x, product);
        });
    }
    __syncthreads();
}

// The result is DEGREE times the coefficients.
INLINE void inverse_unscaled(u64* values, const Job& job) {
    FOR_EACH(step, LOG_DEGREE) {
        for_each_pair(values, job.constants + DEGREE, LOG_DEGREE - 1 - step,
                      [](u64& x, u64& y, u64 root) {
                          const u64 difference = subtract(x, y);
                          x = add(x, y);
                          y = multiply(difference, root);
                      });
    }
    __syncthreads();
}
