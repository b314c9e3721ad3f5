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
        return job.prime(target.first_prime + limb).modulus;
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

extern "C" __global__ void substitute(Batch batch, Map pass) {
    const Job job(batch);
    const Position<> at;
    // Scattered reads cost less than scattered writes. Newton's method inverts to 24 bits.
    u32 inverse = job.galois();
    for (int i = 0; i < 3; i++) inverse *= 2 - job.galois() * inverse;
    const u32 exponent = at.index * inverse;
    const u64 value = __ldg(job.limb(pass.input, at.poly, at.limb) + exponent % N);
    *at.in(job, pass.target.place) =
        exponent & N ? at.modulus(job, pass.target).negate(value) : value;
}
