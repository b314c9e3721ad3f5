// Numbers on 52-bit digits. LANES neighbouring threads share a number, and each holds LANE_DIGITS
// consecutive digits. Every thread of a warp must take part in every product.
#pragma once
#include "words.cuh"

constexpr u32 DIGITS = LANES * LANE_DIGITS;
constexpr u64 DIGIT_MASK = (1ull << 52) - 1;
constexpr u32 WHOLE_WARP = ~0u;

#define FOR_EACH_DIGIT(i) _Pragma("unroll") for (int i = 0; i < LANE_DIGITS; i++)

struct Halves {
    u64 low, high;
};

#if USE_FLOAT
// Two multiply-adds that round toward zero leave a product's halves in their low 52 bits, under
// constant exponents (Emmart, Zheng and Weems, 2018). The halves are summed with those biases on.
using Digit = double;
constexpr u64 HIGH_BIAS = 0x467ull << 52, LOW_BIAS = 0x433ull << 52;

INLINE Digit to_digit(u64 word) { return to_double(word); }
INLINE Digit from_bits(u64 word) { return __longlong_as_double(word); }
INLINE u64 bits_of(Digit digit) { return __double_as_longlong(digit); }

INLINE Halves multiply_digits(Digit a, Digit b) {
    const double high = __fma_rz(a, b, 0x1p104);
    const double low = __fma_rz(a, b, __dsub_rn(0x1p104 + 0x1p52, high));
    return {bits_of(low), bits_of(high)};
}
#else
// For cards whose FP64 units are slow.
using Digit = u64;
constexpr u64 HIGH_BIAS = 0, LOW_BIAS = 0;

INLINE Digit to_digit(u64 word) { return word; }
INLINE Digit from_bits(u64 word) { return word; }
INLINE u64 bits_of(Digit digit) { return digit; }

INLINE Halves multiply_digits(Digit a, Digit b) {
    const u128 product = u128(a) * b;
    return {u64(product) & DIGIT_MASK, u64(product >> 52)};
}
#endif

INLINE u32 lane() { return threadIdx.x % LANES; }

template <typename T> INLINE T from_lane(T value, u32 source) {
    return LANES == 1 ? value : __shfl_sync(WHOLE_WARP, value, source, LANES);
}

// This lane's digits of a number. An even count of them moves two at a time.
struct alignas(LANE_DIGITS % 2 ? 8 : 16) Number {
    u64 digits[LANE_DIGITS];

    static INLINE Number load(const u64* words) {
        return reinterpret_cast<const Number*>(words)[lane()];
    }

    INLINE void store(u64* words) const { reinterpret_cast<Number*>(words)[lane()] = *this; }

    // The top lane never carries, so it hands lane 0 a zero. A third round is all but unheard of.
    INLINE void propagate_carries() {
        u64 carry = 0;
        do {
            FOR_EACH_DIGIT(i) {
                carry += digits[i];
                digits[i] = carry & DIGIT_MASK;
                carry >>= 52;
            }
            carry = from_lane(carry, (lane() + LANES - 1) % LANES);
        } while (__any_sync(WHOLE_WARP, carry != 0));
    }
};

// The same digits, ready to be multiplied.
struct Multiplicand {
    Digit digits[LANE_DIGITS];

    INLINE explicit Multiplicand(const Number& number) {
        FOR_EACH_DIGIT(i) digits[i] = to_digit(number.digits[i]);
    }
};

// Puts all of a number's digits where each of its lanes can read them, until the next call.
INLINE Digit* share(const Number& number) {
    // An odd length keeps a warp's numbers in different banks.
    __shared__ Digit numbers[THREADS / LANES][DIGITS | 1];
    Digit* digits = numbers[threadIdx.x / LANES];
    __syncwarp();
    FOR_EACH_DIGIT(i) digits[lane() * LANE_DIGITS + i] = to_digit(number.digits[i]);
    __syncwarp();
    return digits;
}
