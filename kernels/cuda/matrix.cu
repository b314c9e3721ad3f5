// The tasks on matrices of residues. In all but the last, a block's y index is its modulus.
#include "matrix/expansion.cuh"
#include "matrix/job.cuh"

constexpr u32 THREADS = 128, WARP_ROWS = 4, BLOCK_ROWS = THREADS / 32 * WARP_ROWS;

#define KERNEL(name)                                                                               \
    extern "C" __global__ void __launch_bounds__(THREADS)                                          \
        name(Vectors vectors, const __grid_constant__ Job job)
#define FOR_EACH(i, count) _Pragma("unroll") for (u32 i = 0; i < count; i++)

INLINE u32 swap_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }

// A warp takes four rows and GROUP vectors, so that each load serves many products. The matrix is
// read only once, and is kept from pushing the vectors out of the caches. Neighbouring blocks take
// the same rows with other vectors. Rows and vectors past the end repeat the last, and write
// nothing.
template <u32 GROUP> INLINE void multiply(Vectors vectors, const Job& job) {
    const u32 groups = (vectors.count + GROUP - 1) / GROUP, modulus = blockIdx.y,
              lane = threadIdx.x % 32;
    const u32 first_vector = blockIdx.x % groups * GROUP;
    const u32 first_row =
        job.first_row + blockIdx.x / groups * BLOCK_ROWS + threadIdx.x / 32 * WARP_ROWS;
    if (first_row >= job.end_row) return;

    const uint4 *rows[WARP_ROWS], *factors[GROUP];
    FOR_EACH(r, WARP_ROWS)
    rows[r] = job.subject.quads(min(first_row + r, job.end_row - 1), modulus);
    FOR_EACH(v, GROUP) {
        const u32* vector = vectors.pairs[min(first_vector + v, u32(vectors.count) - 1)].vector;
        factors[v] = reinterpret_cast<const uint4*>(vector + modulus * job.subject.stride);
    }

    Sum sums[WARP_ROWS][GROUP];
#pragma unroll(GROUP == 1 ? 2 : 1)
    for (u32 quad = lane; quad < job.subject.stride / 4; quad += 32) {
        uint4 entries[WARP_ROWS];
        FOR_EACH(r, WARP_ROWS) entries[r] = __ldcs(rows[r] + quad);
        FOR_EACH(v, GROUP) {
            const uint4 factor = __ldg(factors[v] + quad);
            FOR_EACH(r, WARP_ROWS) sums[r][v].add(entries[r], factor);
        }
    }

    const Divisor divisor = job.divisors[modulus];
    FOR_EACH(v, GROUP) FOR_EACH(r, WARP_ROWS) {
        // Thirty-two halves of residues sum without overflow.
        const u32 own = divisor.reduce(sums[r][v]);
        const u64 total =
            (u64(__reduce_add_sync(~0u, own >> 16)) << 16) + __reduce_add_sync(~0u, own & 0xffff);
        if (lane == 0 && first_row + r < job.end_row && first_vector + v < vectors.count) {
            u32* line = vectors.pairs[first_vector + v].product + u64(modulus) * job.product_stride;
            line[job.first + first_row + r] = divisor.reduce(total);
        }
    }
}

KERNEL(multiply_1) { multiply<1>(vectors, job); }
KERNEL(multiply_4) { multiply<4>(vectors, job); }
KERNEL(multiply_8) { multiply<8>(vectors, job); }

KERNEL(decompose) {
    const Position own(job, job.subject.stride);
    if (!own.live) return;
    const Divisor divisor = job.divisors[blockIdx.y];
    const u32* number =
        job.numbers + (u64(own.row - job.first) * job.subject.columns + own.place) * job.words;
    u32 residue = 0;
    for (u32 word = 0; word < job.words && own.place < job.subject.columns; word++)
        residue = divisor.reduce(residue, swap_bytes(__ldg(number + word)));
    job.subject.line(own.row, blockIdx.y)[own.place] = residue;
}

KERNEL(expand) {
    const Position own(job, (job.subject.stride + 15) / 16);
    if (!own.live) return;
    u32 words[16];
    expand_block(job.seed, job.first + own.row, blockIdx.y, job.divisors[blockIdx.y].value,
                 own.place, words);
    FOR_EACH(i, 16) if (16 * own.place + i >= job.subject.columns) words[i] = 0;
    uint4* quads = job.subject.quads(own.row, blockIdx.y) + 4 * own.place;
    FOR_EACH(q, 4) {
        if (16 * own.place + 4 * q < job.subject.stride)
            quads[q] = {words[4 * q], words[4 * q + 1], words[4 * q + 2], words[4 * q + 3]};
    }
}

KERNEL(combine) {
    const Position own(job, job.subject.stride / 4);
    if (!own.live) return;
    const u32 modulus = blockIdx.y, *weights = job.weights.line(own.row, modulus);
    Sum sums[4];
    const auto add = [&](uint4 quad, u32 weight) {
        sums[0].add(quad.x, weight), sums[1].add(quad.y, weight);
        sums[2].add(quad.z, weight), sums[3].add(quad.w, weight);
    };
    for (u32 term = 0; term < job.weights.columns; term++)
        add(job.source.quads(u64(own.row) * job.step + term, modulus)[own.place], weights[term]);
    if (job.addend.words) add(job.addend.quads(own.row, modulus)[own.place], 1);
    FOR_EACH(i, 4) {
        if (job.offsets.words && 4 * own.place + i == job.subject.columns - 1)
            sums[i].add(*job.offsets.line(own.row, modulus), 1);
    }
    const Divisor divisor = job.divisors[modulus];
    job.subject.quads(own.row,
                      modulus)[own.place] = {divisor.reduce(sums[0]), divisor.reduce(sums[1]),
                                             divisor.reduce(sums[2]), divisor.reduce(sums[3])};
}

KERNEL(reconstruct) {
    const Position own(job, job.subject.columns);
    if (!own.live) return;
    const u32 count = job.subject.moduli;
    u32 words[MAX_MODULI];
    for (u32 modulus = 0; modulus < count; modulus++)
        words[modulus] = job.subject.line(own.row, modulus)[own.place];
    reconstruct_words(job.divisors, count, words);
    u32* number = job.numbers + (u64(own.row) * job.subject.columns + own.place) * count;
    for (u32 word = 0; word < count; word++) number[word] = swap_bytes(words[count - 1 - word]);
}
