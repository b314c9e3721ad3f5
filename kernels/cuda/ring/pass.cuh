// Kernel arguments. src/ring/pass.rs defines and documents the passes.
#pragma once
#include "ring/field.cuh"

constexpr u32 N = 1 << LOG_N;
constexpr u32 OWN_PRIME = ~0u;

struct Polys {
    u32 slot, offset, stride;
};
struct Basis {
    u32 first, run, second, limbs;

    INLINE u32 prime(u32 limb) const { return limb < run ? first + limb : second + limb - run; }
};
struct Target {
    Polys place;
    u32 polys;
    Basis basis;
};

struct Term {
    enum : u32 { PLAIN, PERMUTED, TENSOR } kind;
    Polys a, b;
    u32 first, count;
};

struct Epilogue {
    u32 enabled;
    Polys base;
    u32 weights;
    Term addend;
};
struct Forward {
    Target target;
    Polys input;
    u32 input_prime;
    Epilogue epilogue;
    u32 fused;
};
struct Inverse {
    Target target;
    Term input;
    u32 scales;
    Epilogue epilogue;
    u32 base_prime, fused;
};
struct Convert {
    Target target;
    Polys input;
    u32 sources, digit_limbs, constants, digit_constants;
    Epilogue epilogue;
    u32 fused;
    Basis source_basis;
    u32 scales, skips_own_limbs;

    INLINE u32 first_source(u32 poly) const { return digit_limbs ? poly * sources : 0; }
    INLINE u32 source_count(u32 poly) const {
        return digit_limbs ? min(sources, digit_limbs - poly * sources) : sources;
    }
};
struct Linear {
    Target target;
    Polys a, b;
    u32 b_polys, weights;
};
struct Dot {
    Target target;
    Polys a, b;
    u32 terms;
};
struct Map {
    Target target;
    Polys input;
};
struct Gather {
    Target target;
    Polys input;
    u32 sources, constants, as_digits;
};
struct WideSum {
    Target target;
    Polys a, b;
    u32 subtract;
};

struct Prologue {
    u32 limbs;
    Term weighted;
    u32 weights;
    Polys carried;
    u32 carried_polys;
};
struct KeyProduct {
    Target target;
    u32 first_limb, data_limbs;
    Polys digits;
    u32 digit_count, digit_width;
    Term transformed;
    Polys key;
    u32 key_digit_stride, key_first_special;
    Prologue prologue;
    u32 fused;

    INLINE u32 key_limb(u32 limb) const {
        return limb < data_limbs ? limb : key_first_special + limb - data_limbs;
    }
};

struct DiagonalSums {
    Target target;
    u32 data_limbs, digit_count;
    u32 step_count, sum_count, term_count, is_weighted, diagonal_shift;
    u32 steps, sums, special_product;
};
struct StepRecord {
    u32 slot, rotates, galois, key_limbs;
};
struct SumRecord {
    u64 steps, first_diagonal;
};
struct Combine {
    Target target;
    u32 first_slot, products, pairs, strides, weights;
};

struct KeyQuotient {
    KeyProduct product;
    Forward forward;
};

// One row of addresses for each job: its ring's tables, its constants, then its buffers.
struct Batch {
    u64* const* rows;
    u64 row_length;
};

// This block's job. It reaches memory only through its own row.
struct Job {
    u64* const* row;

    INLINE explicit Job(Batch batch, u32 number = blockIdx.z)
        : row(batch.rows + number * batch.row_length) {}

    INLINE const PrimeHeader& prime(u32 index) const {
        constexpr u32 TABLE_WORDS = (sizeof(PrimeHeader) + 2 * N * sizeof(Root)) / 8;
        return *reinterpret_cast<const PrimeHeader*>(global(0) + index * TABLE_WORDS);
    }

    INLINE const Root* roots(u32 index) const {
        return reinterpret_cast<const Root*>(&prime(index) + 1);
    }
    INLINE const Root* inverse_roots(u32 index) const { return roots(index) + N; }
    INLINE const u64* constants(u32 offset) const { return global(1) + offset; }
    INLINE u32 galois() const { return *constants(0); }

    INLINE u64* limb(Polys polys, u32 poly, u32 limb) const {
        return global(2 + polys.slot) + u64(polys.offset + poly * polys.stride + limb) * N;
    }

  private:
    INLINE u64* global(u32 column) const {
        u64* address = row[column];
        __builtin_assume(__isGlobal(address));
        return address;
    }
};
