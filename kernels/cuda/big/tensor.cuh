// Montgomery products whose reduction runs on the tensor cores, for a warp with one modulus.
// src/big/reduction.rs explains the method, and lays out the matrix.
#pragma once
#include "big/montgomery.cuh"

struct TensorMontgomery {
    static constexpr bool SQUARES = false;

    // The matrix follows it. The modulus is read anew for each product, which frees its registers.
    const u64* record;

    INLINE Number multiply(const Number& x, const Number& y) const {
        Digit* shared = share(y);
        Number product = multiply_wide(x, shared);
        Columns columns = fold(shared + lane() * LANE_DIGITS);
#pragma unroll
        for (int i = 0; i <= LANE_DIGITS; i++) columns.sums[i] -= bias<WholeRow>(i, 0);
        Montgomery(record).drop_digit(columns);
        FOR_EACH_DIGIT(i) product.digits[i] += columns.sums[i];
        product.propagate_carries();
        return product;
    }

    INLINE Number square(const Number& x) const { return multiply(x, x); }

  private:
    // A tile takes two columns from each lane, and gives it two bytes' sums.
    static constexpr int PAIRS = (LANE_DIGITS + 1) / 2, TILES = 4;

    // x·y as columns below 2^60. It returns the high ones, and the low ones replace y's digits.
    static INLINE Number multiply_wide(const Number& x, Digit* y) {
        const Multiplicand number(x);
        Digit digit = y[0];
        Columns columns;
        FOR_EACH_DIGIT(i) columns.sums[i] = -bias_to_come<WholeRow>(i);
#pragma unroll UNROLLED_STEPS
        for (u32 step = 0; step < DIGITS; step++) {
            columns.sums[LANE_DIGITS] = -bias_to_come<WholeRow>(LANE_DIGITS);
            columns.add(number, digit);
            digit = y[step + 1];
            __syncwarp();
            if (lane() == 0) y[step] = from_bits(columns.sums[0]);
            const u64 leaving = lane() == 0 ? 0 : columns.sums[0];
            columns.sums[LANE_DIGITS] += from_lane(leaving, (lane() + 1) % LANES);
            columns.shift();
        }
        Number high;
        FOR_EACH_DIGIT(i) high.digits[i] = columns.sums[i] + bias_to_come<WholeRow>(i);
        return high;
    }

    // Columns congruent to 2^52/R times the low ones. They wait in those ones' place, since an
    // unrolled loop runs out of registers.
    INLINE Columns fold(Digit* own) const {
        // A column past an odd count has weights of zero.
        u64 low[2 * PAIRS], carry = 0;
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 2 * PAIRS; i++) low[i] = bits_of(own[i]);
        __syncwarp();
        const uint4* weights =
            reinterpret_cast<const uint4*>(record + CONSTANTS * DIGITS) + threadIdx.x % 32;
#pragma unroll 1
        for (int digit = 0; digit < LANE_DIGITS; digit++) {
            u32 sums[TILES][4] = {};
#pragma unroll
            for (int i = 0; i < PAIRS * TILES; i += 2, weights += 32) {
                const uint4 two = load_lasting(weights);
                accumulate(sums[i % TILES], low + i / TILES * 2, two.x, two.y);
                accumulate(sums[i % TILES + 1], low + i / TILES * 2, two.z, two.w);
            }
            // These parts weigh 1, 2^32 and 2^64. A digit has no eighth byte.
            u64 parts[3] = {carry};
#pragma unroll
            for (int byte = 0; byte < 7; byte++) {
                parts[byte / 4] += u64(sums[byte / 2][byte % 2]) << byte % 4 * 8;
                parts[byte / 4 + 1] += u64(sums[byte / 2][byte % 2 + 2]) << byte % 4 * 8;
            }
            own[digit] = from_bits(parts[0] + (parts[1] << 32 & DIGIT_MASK));
            carry = (parts[1] >> 20) + (parts[2] << 12);
        }
        Columns columns;
        FOR_EACH_DIGIT(i) columns.sums[i] = bits_of(own[i]);
        columns.sums[LANE_DIGITS] = carry;
        return columns;
    }

    // The matrix should outlast the table entries that stream through the cache.
    static INLINE uint4 load_lasting(const uint4* place) {
        uint4 words;
        asm("ld.global.nc.L1::evict_last.v4.u32 {%0, %1, %2, %3}, [%4];"
            : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
            : "l"(place));
        return words;
    }

    // The columns' low words form the first eight rows of the tile, and their high words the rest.
    static INLINE void accumulate(u32 (&sums)[4], const u64* pair, u32 first, u32 second) {
        asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                     : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                     : "r"(u32(pair[0])), "r"(u32(pair[0] >> 32)), "r"(u32(pair[1])),
                       "r"(u32(pair[1] >> 32)), "r"(first), "r"(second));
    }
};
