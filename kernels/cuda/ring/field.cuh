// Lazy arithmetic modulo one prime, in FP64 or in integers. Transforms are written against the
// interface that the two share, and both end in the same residues.
//
// `multiply` may leave a constant factor in its product, which `settle` removes. So a sum of
// products is settled once, and a multiplier that is settled in advance gives a clean product.
// `as_product` gives a value that factor, so that it can join such a sum.
#pragma once
#include "ring/modulus.cuh"

// The start of each prime's table. N roots follow, then N inverse roots.
struct __align__(16) PrimeHeader {
    Modulus modulus;
    double reciprocal;
};

// For primes p < 2^50. Values are signed integers in doubles, and must stay below 2^52.
//
// A product with a centred multiplier is at most p/2 + |x|·p/2^53. So a forward stage takes a bound
// B to B·(1 + p/2^53) + p/2. From 2^49, sixteen stages stay below 3.4·2^50 if p < 2^48; a wider
// prime reaches 3.3·2^50 in four, and is reduced then. An inverse stage doubles the bound: from p,
// that allows four stages, or two for a wide prime.
struct FloatField {
    using Value = double;
    using Root = double;

    // Adding this rounds a value below 2^51 to an integer, which then sits in the low bits.
    static constexpr double ROUNDER = 0x1.8p52;
    static constexpr i64 ROUNDER_BITS = 0x4338000000000000ll;

    u64 prime;
    double p, reciprocal;

    INLINE explicit FloatField(const PrimeHeader& header)
        : prime(header.modulus.value), p(to_double(prime)), reciprocal(header.reciprocal) {}

    INLINE bool grows_fast() const { return prime >> 48; }
    INLINE bool lifts_directly(u64) const { return true; }

    INLINE Value load(u64 residue) const { return to_double(residue); }

    // The centred value of a residue modulo `source`.
    template <bool DIRECT> INLINE Value lift(u64 residue, u64 source) const {
        const i64 bias = residue > source / 2 ? ROUNDER_BITS - source : ROUNDER_BITS;
        return __dsub_rn(__longlong_as_double(residue + bias), ROUNDER);
    }

    INLINE u64 store(Value x) const {
        const i64 centred = __double_as_longlong(__dadd_rn(reduce(x), ROUNDER)) - ROUNDER_BITS;
        return centred < 0 ? centred + prime : centred;
    }

    INLINE Value reduce(Value x) const {
        return __fma_rn(-__dsub_rn(__fma_rn(x, reciprocal, ROUNDER), ROUNDER), p, x);
    }

    // Needs |a·b| < 2^51·p. The rounded product and its error are both exact integers.
    INLINE Value multiply(Value a, Value b) const {
        const double high = __dmul_rn(a, b);
        return __dadd_rn(reduce(high), __fma_rn(a, b, -high));
    }

    // The product with the centred value of a residue modulo `source`.
    INLINE Value multiply_centred(u64 residue, u64 source, Value b) const {
        return multiply(lift<true>(residue, source), b);
    }

    INLINE Value settle(Value x) const { return reduce(x); }
    INLINE Value as_product(Value x) const { return x; }
    INLINE Value add(Value a, Value b) const { return __dadd_rn(a, b); }

    INLINE void forward(Value& x, Value& y, Root root, bool) const {
        const double product = multiply(y, root);
        y = __dsub_rn(x, product);
        x = __dadd_rn(x, product);
    }

    INLINE void inverse(Value& x, Value& y, Root root) const {
        const double difference = __dsub_rn(x, y);
        x = __dadd_rn(x, y);
        y = multiply(difference, root);
    }

    // Keeps the bounds above; integers need no such step.
    INLINE Value relax(Value x) const { return reduce(x); }
};

// For primes p < 2^60, with Harvey's butterflies. Values lie in [0, 16p) after a forward stage,
// in [0, 4p) after an inverse one, and in [0, 2p) elsewhere.
struct IntegerField {
    using Value = u64;
    struct __align__(16) Root : Factor {};

    Modulus modulus;
    u64 twice;

    INLINE explicit IntegerField(const PrimeHeader& header)
        : modulus(header.modulus), twice(2 * modulus.value) {}

    INLINE bool grows_fast() const { return false; }

    // Whether every centred residue modulo `source` is at most 2p in magnitude.
    INLINE bool lifts_directly(u64 source) const { return source <= 2 * twice; }

    INLINE Value load(u64 residue) const { return residue; }

    template <bool DIRECT> INLINE Value lift(u64 residue, u64 source) const {
        const bool negative = residue > source / 2;
        if (DIRECT) return negative ? residue - source + twice : residue;
        const u64 magnitude = negative ? source - residue : residue;
        const u64 reduced = modulus.scale_lazy(magnitude, {1, modulus.reciprocal});
        return negative ? twice - reduced : reduced;
    }

    INLINE u64 store(Value x) const { return trim(x, modulus.value); }
    INLINE Value reduce(Value x) const { return trim(trim(trim(x, 4 * twice), 2 * twice), twice); }
    INLINE Value multiply(Value a, Value b) const { return modulus.divide_by_radix(u128(a) * b); }
    INLINE Value settle(Value x) const { return multiply(x, modulus.radix_squared); }
    INLINE Value as_product(Value x) const { return multiply(x, 1); }
    INLINE Value add(Value a, Value b) const { return trim(a + b, twice); }

    INLINE Value multiply_centred(u64 residue, u64 source, Value b) const {
        const bool negative = residue > source / 2;
        return multiply(negative ? source - residue : residue, negative ? twice - b : b);
    }

    // A stage adds up to 4p, so at least every second one must trim.
    INLINE void forward(Value& x, Value& y, Root root, bool trims) const {
        const u64 base = trims ? trim(x, 4 * twice) : x, product = modulus.scale_roughly(y, root);
        x = base + product;
        y = base + 2 * twice - product;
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
using Root = Field::Root;
