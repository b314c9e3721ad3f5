// Arithmetic modulo one word, as in src/ring/modulus.rs.
#pragma once
#include "words.cuh"

// A multiplier with Shoup's precomputed quotient.
struct Factor {
    u64 value, quotient;
};

// The top 96 bits of a·b without its lowest partial product, so `high` may be one too small.
struct RoughProduct {
    u64 high;
    u32 middle;

    INLINE RoughProduct(u64 a, u64 b) {
        asm("{ .reg .u32 a0, a1, b0, b1, h0, h1; mov.b64 {a0, a1}, %2; mov.b64 {b0, b1}, %3;"
            "  mul.lo.u32 %1, a1, b0; mul.hi.u32 h0, a1, b0;"
            "  mad.lo.cc.u32 %1, a0, b1, %1; madc.hi.cc.u32 h0, a0, b1, h0; addc.u32 h1, 0, 0;"
            "  mad.lo.cc.u32 h0, a1, b1, h0; madc.hi.u32 h1, a1, b1, h1; mov.b64 %0, {h0, h1}; }"
            : "=l"(high), "=r"(middle)
            : "l"(a), "l"(b));
    }

    // The true low word shows whether the missing product would have carried.
    INLINE u64 exact_high(u64 low) const { return high + (u32(low >> 32) < middle); }
};

// a·b + c modulo 2^64. Spelled out, it takes three instructions and no carries.
INLINE u64 multiply_add(u64 a, u64 b, u64 c) {
    asm("{ .reg .u32 a0, a1, b0, b1, c0, c1; mov.b64 {a0, a1}, %1; mov.b64 {b0, b1}, %2;"
        "  mad.wide.u32 %0, a0, b0, %0; mov.b64 {c0, c1}, %0;"
        "  mad.lo.u32 c1, a0, b1, c1; mad.lo.u32 c1, a1, b0, c1; mov.b64 %0, {c0, c1}; }"
        : "+l"(c)
        : "l"(a), "l"(b));
    return c;
}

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

    // In [0, 3·value), for any word.
    INLINE u64 scale_roughly(u64 word, Factor factor) const {
        const u64 quotient = RoughProduct(word, factor.quotient).high;
        return multiply_add(quotient, -value, multiply_add(word, factor.value, 0));
    }

    INLINE u64 scale(u64 word, Factor factor) const {
        return trim(scale_lazy(word, factor), value);
    }

    // Montgomery's reduction: wide / 2^64, at most the high word plus the modulus.
    INLINE u64 divide_by_radix(u128 wide) const {
        const u64 low = wide;
        return u64(wide >> 64) + value - RoughProduct(low * inverse, value).exact_high(low);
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
