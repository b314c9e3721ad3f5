// Arithmetic modulo one word, as in src/ring/modulus.rs.
#pragma once
#include "words.cuh"

// A multiplier with Shoup's precomputed quotient.
struct Factor {
    u64 value, quotient;
};

struct Modulus {
    u64 value;
    u64 inverse;        // value⁻¹ mod 2^64
    u64 radix_squared;  // 2^128 mod value
    u64 reciprocal;     // floor(2^64 / value)

    INLINE u64 add(u64 a, u64 b) const { return trim(a + b, value); }
    INLINE u64 negate(u64 a) const { return a ? value - a : 0; }

    // In [0, 2·value), for any word.
    INLINE u64 scale_lazy(u64 word, Factor factor) const {
        return word * factor.value - __umul64hi(word, factor.quotient) * value;
    }
    INLINE u64 scale(u64 word, Factor factor) const {
        return trim(scale_lazy(word, factor), value);
    }

    // Montgomery's reduction: wide / 2^64, at most the high word plus the modulus.
    INLINE u64 divide_by_radix(u128 wide) const {
        return u64(wide >> 64) + value - __umul64hi(u64(wide) * inverse, value);
    }

    // The residue of a value below 2^127.
    INLINE u64 reduce_wide(u128 wide) const {
        return trim(divide_by_radix(u128(divide_by_radix(wide)) * radix_squared), value);
    }

    INLINE u64 reduce_signed(i128 wide) const {
        const u64 residue = reduce_wide(wide < 0 ? -wide : wide);
        return wide < 0 ? negate(residue) : residue;
    }
};
