// Arithmetic modulo 32-bit numbers. src/matrix/basis.rs documents it.
#pragma once
#include "words.cuh"

constexpr u32 MAX_MODULI = 64;

// A sum of up to 2^32 products, unreduced.
struct Sum {
    u64 low = 0;
    u32 high = 0;

    INLINE void add(u32 a, u32 b) {
        asm("{ .reg .u32 x, y; mov.b64 {x, y}, %0;"
            "  mad.lo.cc.u32 x, %2, %3, x; madc.hi.cc.u32 y, %2, %3, y; addc.u32 %1, %1, 0;"
            "  mov.b64 %0, {x, y}; }"
            : "+l"(low), "+r"(high)
            : "r"(a), "r"(b));
    }

    INLINE void add(uint4 a, uint4 b) {
        add(a.x, b.x), add(a.y, b.y), add(a.z, b.z), add(a.w, b.w);
    }
};

struct Divisor {
    u32 value, inverse;
    u64 ratio;

    INLINE u32 reduce(u64 word) const {
        return trim(word - __umul64hi(word, ratio) * value, value);
    }
    INLINE u32 reduce(u32 high, u32 low) const { return reduce(u64(high) << 32 | low); }
    INLINE u32 reduce(Sum sum) const { return reduce(reduce(sum.high, sum.low >> 32), sum.low); }
    INLINE u32 multiply_add(u32 a, u32 b, u32 c) const { return reduce(u64(a) * b + c); }
};

// Replaces residues with their number's words, lowest first, by way of Garner's digits.
INLINE void reconstruct_words(const Divisor* divisors, u32 count, u32* words) {
    for (u32 index = 0; index < count; index++) {
        const Divisor divisor = divisors[index];
        u32 so_far = 0;
        for (u32 earlier = index; earlier-- > 0;)
            so_far = divisor.multiply_add(so_far, divisors[earlier].value, words[earlier]);
        const u32 missing = divisor.multiply_add(so_far, divisor.value - 1, words[index]);
        words[index] = divisor.multiply_add(missing, divisor.inverse, 0);
    }
    for (u32 index = count; index-- > 0;) {
        u64 carry = words[index];
        for (u32 place = index; place < count; place++, carry >>= 32) {
            if (place + 1 < count) carry += u64(words[place + 1]) * divisors[index].value;
            words[place] = carry;
        }
    }
}
