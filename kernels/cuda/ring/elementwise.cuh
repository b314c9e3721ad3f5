// The passes that treat each position alone.
#pragma once
#include "ring/pass.cuh"

// Where this thread works, when the grid's x axis covers every limb, COUNT positions to a thread.
template <u32 COUNT = 1> struct Position {
    u32 poly, limb, index;

    INLINE Position() {
        const u32 flat = (blockIdx.x * blockDim.x + threadIdx.x) * COUNT;
        poly = blockIdx.y, limb = flat / N, index = flat % N;
    }

    INLINE u64* in(const Job& job, Polys polys) const {
        return job.limb(polys, poly, limb) + index;
    }
    INLINE Modulus modulus(const Job& job, Target target) const {
        return job.prime(target.basis.prime(limb)).modulus;
    }
};

INLINE ulonglong2& pair_at(u64* words) { return *reinterpret_cast<ulonglong2*>(words); }

extern "C" __global__ void linear(Batch batch, Linear pass) {
    const Job job(batch);
    const Position<2> at;
    const bool has_b = at.poly < pass.b_polys;
    const ulonglong2 a = pair_at(at.in(job, pass.a));
    const ulonglong2 b = has_b ? pair_at(at.in(job, pass.b)) : ulonglong2{0, 0};
    const Modulus modulus = at.modulus(job, pass.target);
    const Factor* weights =
        reinterpret_cast<const Factor*>(job.constants(pass.weights)) + 2 * at.limb;
    const auto combine = [&](u64 a, u64 b) {
        return modulus.add(modulus.scale(a, weights[0]), modulus.scale(b, weights[1]));
    };
    pair_at(at.in(job, pass.target.place)) = {combine(a.x, b.x), combine(a.y, b.y)};
}

extern "C" __global__ void dot(Batch batch, Dot pass) {
    const Job job(batch);
    const Position<2> at;
    u128 first = 0, second = 0;
    for (u32 term = 0; term < pass.terms; term++, pass.a.slot += 2, pass.b.slot += 2) {
        const ulonglong2 a = pair_at(at.in(job, pass.a)), b = pair_at(at.in(job, pass.b));
        first += u128(a.x) * b.x;
        second += u128(a.y) * b.y;
    }
    const Modulus modulus = at.modulus(job, pass.target);
    pair_at(at.in(job, pass.target.place)) = {modulus.reduce_wide(first),
                                              modulus.reduce_wide(second)};
}

// Reads a limb of a(X^galois) from the coefficients of a(X). Scattered writes would cost more.
struct Substitution {
    const u64* limb;
    u64 prime;
    u32 inverse;

    // Newton's method inverts to 24 bits.
    INLINE Substitution(const u64* limb, u64 prime, u32 galois)
        : limb(limb), prime(prime), inverse(galois) {
        for (int i = 0; i < 3; i++) inverse *= 2 - galois * inverse;
    }

    INLINE u64 operator[](u32 index) const {
        const u32 exponent = index * inverse;
        const u64 value = __ldg(limb + exponent % N);
        return exponent & N && value ? prime - value : value;
    }
};

// A thread waits for four scattered reads at once.
extern "C" __global__ void substitute(Batch batch, Map pass) {
    const Job job(batch);
    const Position<4> at;
    const Substitution input(job.limb(pass.input, at.poly, at.limb),
                             at.modulus(job, pass.target).value, job.galois());
    const ulonglong2 low = {input[at.index], input[at.index + 1]};
    const ulonglong2 high = {input[at.index + 2], input[at.index + 3]};
    u64* output = at.in(job, pass.target.place);
    pair_at(output) = low, pair_at(output + 2) = high;
}
