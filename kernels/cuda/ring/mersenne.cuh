// The passes on coefficients modulo q = 2^127 − 1, as in src/ring/mersenne.rs.
#pragma once
#include "ring/conversion.cuh"

constexpr u128 Q = (u128(1) << 127) - 1;

INLINE u128 join(u64 low, u64 high) { return u128(high) << 64 | low; }
INLINE u128 load_wide(const u64* low) { return join(low[0], low[N]); }
INLINE void store_wide(u64* low, u128 value) { low[0] = value, low[N] = value >> 64; }
INLINE i128 centre(u128 residue) { return residue > Q / 2 ? residue - Q : residue; }
INLINE u128 wrap(u128 value) { return value >= Q ? value - Q : value; }

struct Division {
    u64 quotient;
    u128 remainder;
};

// word·residue divided by q, using h·2^127 + l = h·q + (h + l).
INLINE Division divide_product(u64 word, const u64 (&residue)[2]) {
    const u128 low = u128(word) * residue[0], high = u128(word) * residue[1] + u64(low >> 64);
    const u64 above = high >> 63;
    const u128 folded = (join(low, high) & Q) + above;
    return {above + (folded >= Q), wrap(folded)};
}

// One term of a reconstruction, as floor(weight/q) mod q and weight mod q.
struct Weight {
    u64 whole[2], fraction[2];
};

extern "C" __global__ void spread(Batch batch, Map pass) {
    const Job job(batch);
    const Position<> at;
    const u128 residue = load_wide(job.limb(pass.input, at.poly, 0) + at.index);
    *at.in(job, pass.target.place) = at.modulus(job, pass.target).reduce_signed(centre(residue));
}

extern "C" __global__ void gather(Batch batch, Gather pass) {
    const Job job(batch);
    const Position<> at;
    const Source* sources = reinterpret_cast<const Source*>(job.constants(pass.constants));
    const Weight* weights = reinterpret_cast<const Weight*>(sources + pass.sources);
    u128 whole = 0, fraction = Q / 2;
    split(sources, pass.sources, at.in(job, pass.input), [&](u32 i, u64 part) {
        const Division division = divide_product(part, weights[i].fraction);
        fraction += division.remainder;
        whole = wrap(whole + divide_product(part, weights[i].whole).remainder);
        whole = wrap(whole + division.quotient + (fraction >= Q));
        fraction = wrap(fraction);
    });

    u64* output = at.in(job, pass.target.place);
    if (!pass.as_digits) return store_wide(output, whole);
    i128 rest = centre(whole);
    for (u32 limb = 0; limb < pass.target.basis.limbs; limb++) {
        const i64 digit = int(rest);
        output[limb * N] = digit < 0 ? digit + job.prime(limb).modulus.value : digit;
        rest = (rest - digit) >> 32;
    }
}

extern "C" __global__ void wide_sum(Batch batch, WideSum pass) {
    const Job job(batch);
    const Position<> at;
    const u128 a = load_wide(at.in(job, pass.a)), b = load_wide(at.in(job, pass.b));
    store_wide(at.in(job, pass.target.place), wrap(a + (pass.subtract ? Q - b : b)));
}
