// Montgomery products on 52-bit digits. LANES neighbouring threads share a number, and each holds
// LANE_DIGITS consecutive digits. Every thread of a warp must take part in every product.
#pragma once
#include "words.cuh"

constexpr u32 DIGITS = LANES * LANE_DIGITS;
constexpr u64 DIGIT_MASK = (1ull << 52) - 1;
constexpr u32 WHOLE_WARP = ~0u;

// More would overflow the instruction cache.
constexpr int UNROLLED_STEPS = LANE_DIGITS <= 10 ? 10 : 5;

#define FOR_EACH_DIGIT(i) _Pragma("unroll") for (int i = 0; i < LANE_DIGITS; i++)

#if USE_FLOAT
// Two multiply-adds that round toward zero leave a product's halves in their low 52 bits, under
// constant exponents (Emmart, Zheng and Weems, 2018). The halves are summed with those biases on.
using Digit = double;
constexpr u64 HIGH_BIAS = 0x467ull << 52, LOW_BIAS = 0x433ull << 52;

INLINE Digit to_digit(u64 word) { return to_double(word); }

INLINE void multiply_add(Digit a, Digit b, u64& low, u64& high) {
    const double upper = __fma_rz(a, b, 0x1p104);
    low += __double_as_longlong(__fma_rz(a, b, __dsub_rn(0x1p104 + 0x1p52, upper)));
    high += __double_as_longlong(upper);
}
#else
// For cards whose FP64 units are slow.
using Digit = u64;
constexpr u64 HIGH_BIAS = 0, LOW_BIAS = 0;

INLINE Digit to_digit(u64 word) { return word; }

INLINE void multiply_add(Digit a, Digit b, u64& low, u64& high) {
    const u128 product = u128(a) * b;
    low += u64(product) & DIGIT_MASK;
    high += u64(product >> 52);
}
#endif

INLINE u32 lane() { return threadIdx.x % LANES; }

template <typename T> INLINE T from_lane(T value, u32 source) {
    return LANES == 1 ? value : __shfl_sync(WHOLE_WARP, value, source, LANES);
}

// This lane's digits of a number below 2m. An even count of them moves two at a time.
struct alignas(LANE_DIGITS % 2 ? 8 : 16) Number {
    u64 digits[LANE_DIGITS];

    static INLINE Number load(const u64* words) {
        return reinterpret_cast<const Number*>(words)[lane()];
    }

    INLINE void store(u64* words) const { reinterpret_cast<Number*>(words)[lane()] = *this; }
};

// The numbers in a modulus's record. src/big/montgomery.rs documents them.
enum Constant : u32 { MODULUS, RADIX_SQUARED, PLAIN_ONE, ONE, WORDS, CONSTANTS };

struct Montgomery {
    Digit modulus[LANE_DIGITS];
    u64 inverse;

    INLINE explicit Montgomery(const u64* record) : inverse(record[WORDS * DIGITS]) {
        const Number m = Number::load(record);
        FOR_EACH_DIGIT(i) modulus[i] = to_digit(m.digits[i]);
    }

    // x·y/R. Each step adds one digit's multiples of x and of m, then shifts every column down.
    INLINE Number multiply(const Number& x, const Number& y) const {
        // An odd length keeps a warp's numbers in different banks.
        __shared__ Digit multipliers[THREADS / LANES][DIGITS | 1];
        Digit a[LANE_DIGITS], *b = multipliers[threadIdx.x / LANES];
        u64 columns[LANE_DIGITS + 1];
        __syncwarp();
        FOR_EACH_DIGIT(i) {
            a[i] = to_digit(x.digits[i]), b[lane() * LANE_DIGITS + i] = to_digit(y.digits[i]);
            columns[i] = -bias_to_come(i);
        }
        __syncwarp();

#pragma unroll UNROLLED_STEPS
        for (u32 step = 0; step < DIGITS; step++) {
            columns[LANE_DIGITS] = -(bias_to_come(LANE_DIGITS) - 2 * LOW_BIAS);
            const Digit digit = b[step];
            FOR_EACH_DIGIT(i) multiply_add(a[i], digit, columns[i], columns[i + 1]);
            const Digit quotient = to_digit(from_lane(columns[0] * inverse & DIGIT_MASK, 0));
            FOR_EACH_DIGIT(i) multiply_add(modulus[i], quotient, columns[i], columns[i + 1]);

            // Lane 0's lowest digit is now zero, so the top lane may take it as its new one.
            columns[1] += columns[0] >> 52;
            columns[LANE_DIGITS] += from_lane(columns[0] & DIGIT_MASK, (lane() + 1) % LANES);
            FOR_EACH_DIGIT(i) columns[i] = columns[i + 1];
        }

        Number product;
        FOR_EACH_DIGIT(i) product.digits[i] = columns[i] + bias_to_come(i);
        propagate_carries(product);
        return product;
    }

  private:
    // The bias that a column will gain from here until it leaves the lane. It is subtracted in
    // advance.
    static INLINE constexpr u64 bias_to_come(int column) {
        return 2 * (column * (HIGH_BIAS + LOW_BIAS) + LOW_BIAS);
    }

    // The top lane never carries, so it hands lane 0 a zero. A third round is all but unheard of.
    static INLINE void propagate_carries(Number& number) {
        u64 carry = 0;
        do {
            FOR_EACH_DIGIT(i) {
                carry += number.digits[i];
                number.digits[i] = carry & DIGIT_MASK;
                carry >>= 52;
            }
            carry = from_lane(carry, (lane() + LANES - 1) % LANES);
        } while (__any_sync(WHOLE_WARP, carry != 0));
    }
};
