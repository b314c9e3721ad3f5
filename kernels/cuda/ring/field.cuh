// Lazy arithmetic modulo one prime, in FP64 or in integers. Transforms are written against the
// interface that the two share, and both end in the same residues.
//
// A `Value` is only ever multiplied by a `Multiplier`. That may leave a constant factor in the
// product, which `settle` removes. So a sum of products is settled once, and a `settled_multiplier`
// gives a clean product. `as_product` gives a value that factor, so that it can join such a sum.
#pragma once
#include "ring/modulus.cuh"

// Reads two words that are aligned together, and that no kernel under way writes. The compiler
// merges reads of one place.
INLINE ulonglong2 read_pair(const u64* words) {
    ulonglong2 pair;
    asm("ld.global.nc.v2.u64 {%0, %1}, [%2];" : "=l"(pair.x), "=l"(pair.y) : "l"(words));
    return pair;
}

// The start of each prime's table. N roots follow, then N inverse roots.
struct __align__(16) PrimeHeader {
    Modulus modulus;
    double reciprocal;
    // 3p. If the compiler knew that, it would multiply by three in every butterfly.
    u64 thrice;
};

// For primes p < 2^50. A value is a signed integer of at most 2^53, in units of 2^-1074, the least
// subnormal double. So a residue's bits are already its value, and a quotient is rounded to an
// integer by the multiplication that estimates it. GPUs take no longer over subnormals.
//
// The product of x and a multiplier w is at most p/2 + |x·w|/2^52. Roots are centred, so a forward
// stage takes a bound B to B·(1 + p/2^53) + p/2. From 2^49, that allows sixteen stages if p < 2^49,
// and eight otherwise. An inverse stage doubles the bound: from 2p, that allows two stages.
struct FloatField {
    using Value = double;
    // An integer, in units of 1.
    struct Multiplier {
        double value;
    };
    using Root = Multiplier;

    u64 prime;
    double p, reciprocal;

    INLINE explicit FloatField(const PrimeHeader& header)
        : prime(header.modulus.value), p(to_double(prime)), reciprocal(header.reciprocal) {}

    INLINE bool grows_fast() const { return prime >> 49; }
    INLINE bool lifts_directly(u64) const { return true; }

    static INLINE Value load(u64 residue) { return __longlong_as_double(residue); }
    // The conversion instruction is slow, but leaves the FP64 pipe to the butterflies.
    static INLINE Multiplier multiplier(u64 residue) { return {__ull2double_rn(residue)}; }
    INLINE Multiplier settled_multiplier(u64 residue) const { return multiplier(residue); }

    // Reads one of an even number of `roots`, together with its neighbour.
    static INLINE Root root_among_several(const Root* roots, u32 index) {
        const ulonglong2 pair = read_pair(reinterpret_cast<const u64*>(roots) + (index & ~1));
        return {__longlong_as_double(index % 2 ? pair.y : pair.x)};
    }

    // The centred value of a residue modulo `source`.
    template <bool DIRECT> INLINE Value lift(u64 residue, u64 source) const {
        return residue > source / 2 ? __dsub_rn(load(residue), load(source)) : load(residue);
    }

    INLINE u64 store(Value x) const { return store_small(reduce(x)); }

    // The residue of x. It needs |x| < p and no negative zero, which no product is.
    INLINE u64 store_small(Value x) const {
        constexpr u64 SIGN = 1ull << 63;
        const u64 bits = __double_as_longlong(x);
        return bits & SIGN ? prime + SIGN - bits : bits;
    }

    // Needs |x| < 2^53·p, and leaves at most p/2 + |x|/2^53. It never gives a negative zero.
    INLINE Value reduce(Value x) const { return __fma_rn(-__dmul_rn(x, reciprocal), p, x); }

    // The rounded product and its error are both exact integers.
    INLINE Value multiply(Value x, Multiplier w) const {
        const double high = __dmul_rn(x, w.value);
        return __dadd_rn(reduce(high), __fma_rn(x, w.value, -high));
    }

    // The product with the centred value of a residue modulo `source`.
    INLINE Value multiply_centred(u64 residue, u64 source, Multiplier w) const {
        return multiply(lift<true>(residue, source), w);
    }

    INLINE Value settle(Value x) const { return x; }
    INLINE Value as_product(Value x) const { return x; }
    INLINE Value add(Value a, Value b) const { return __dadd_rn(a, b); }

    INLINE void forward(Value& x, Value& y, Root root) const {
        const double product = multiply(y, root);
        y = __dsub_rn(x, product);
        x = __dadd_rn(x, product);
    }

    // One of a forward butterfly's two results.
    INLINE Value forward_half(Value x, Value y, Root root, bool is_upper) const {
        return __fma_rn(multiply(y, root), is_upper ? -1.0 : 1.0, x);
    }

    // Makes room for more forward stages, under a prime that grows fast.
    INLINE Value shrink(Value x) const { return reduce(x); }

    INLINE void inverse(Value& x, Value& y, Root root) const {
        const double difference = __dsub_rn(x, y);
        x = __dadd_rn(x, y);
        y = multiply(difference, root);
    }

    // Keeps the bounds above; integers need no such step.
    INLINE Value relax(Value x) const { return reduce(x); }
};

// The bound on an FP64 value after some forward stages.
__device__ constexpr double forward_bound(double start, double p, int stages) {
    return stages ? forward_bound(start * (1 + p / 0x1p53) + p / 2, p, stages - 1) : start;
}
static_assert(forward_bound(0x1p49, 0x1p49, LOG_N) < 0x1p53);
// A fused conversion's values start higher, and are shrunk after the stages that span warps.
static_assert(forward_bound(0x1p49 + 0x1p47, 0x1p50, LOG_N - 9) < 0x1p53);
static_assert(forward_bound(0x1p49, 0x1p50, 5) < 4.2 * 0x1p50);

// For primes p < 2^60, with Harvey's butterflies. Values lie in [0, 4p) after an inverse stage, and
// in [0, 2p) outside transforms. A forward stage adds up to 3p to their bound. From 3p, a word has
// room for sixteen stages if p < 2^58, and for four otherwise.
struct IntegerField {
    using Value = u64;
    using Multiplier = u64;
    struct __align__(16) Root : Factor {};

    Modulus modulus;
    u64 twice, thrice;

    INLINE explicit IntegerField(const PrimeHeader& header)
        : modulus(header.modulus), twice(2 * modulus.value), thrice(header.thrice) {}

    INLINE bool grows_fast() const { return modulus.value >> 58; }

    // Whether every centred residue modulo `source` is at most 2p in magnitude.
    INLINE bool lifts_directly(u64 source) const { return source <= 2 * twice; }

    static INLINE Value load(u64 residue) { return residue; }
    static INLINE Multiplier multiplier(u64 residue) { return residue; }
    INLINE Multiplier settled_multiplier(u64 residue) const { return settle(residue); }
    static INLINE Root root_among_several(const Root* roots, u32 index) { return roots[index]; }

    template <bool DIRECT> INLINE Value lift(u64 residue, u64 source) const {
        const bool negative = residue > source / 2;
        if (DIRECT) return negative ? residue - source + twice : residue;
        const u64 reduced = reduce(negative ? source - residue : residue);
        return negative ? twice - reduced : reduced;
    }

    INLINE u64 store(Value x) const { return trim(x, modulus.value); }
    INLINE Value reduce(Value x) const { return modulus.scale_lazy(x, {1, modulus.reciprocal}); }
    INLINE Value multiply(Value x, Multiplier w) const {
        return modulus.divide_by_radix(u128(x) * w);
    }
    INLINE Value settle(Value x) const { return multiply(x, modulus.radix_squared); }
    INLINE Value as_product(Value x) const { return multiply(x, 1); }
    INLINE Value add(Value a, Value b) const { return trim(a + b, twice); }

    INLINE Value multiply_centred(u64 residue, u64 source, Multiplier w) const {
        const bool negative = residue > source / 2;
        return multiply(negative ? source - residue : residue, negative ? twice - w : w);
    }

    INLINE void forward(Value& x, Value& y, Root root) const {
        const u64 product = modulus.scale_roughly(y, root);
        y = x + thrice - product;
        x = x + product;
    }

    INLINE Value forward_half(Value x, Value y, Root root, bool is_upper) const {
        forward(x, y, root);
        return is_upper ? y : x;
    }

    // Leaves less than 3p, under a prime that grows fast. Its reciprocal has few bits.
    INLINE Value shrink(Value x) const {
        return x - __umulhi(x >> 32, modulus.reciprocal) * modulus.value;
    }

    INLINE void inverse(Value& x, Value& y, Root root) const {
        const u64 difference = x + 2 * twice - y;
        x = trim(x + y, 2 * twice);
        y = modulus.scale_roughly(difference, root);
    }

    INLINE Value relax(Value x) const { return x; }
};

#if USE_FLOAT
using Field = FloatField;
#else
using Field = IntegerField;
#endif
using Value = Field::Value;
using Multiplier = Field::Multiplier;
using Root = Field::Root;
