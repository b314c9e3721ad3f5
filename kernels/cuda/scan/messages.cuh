// From packed queries to the planes that the product reads, and from its sums to packed answers.
#pragma once
#include "scan/layout.cuh"

// The field of `bits` bits at `index`, among words that are filled from their least significant
// bit.
INLINE u64 field(const u64* words, u32 index, u32 bits) {
    const u64 start = u64(index) * bits;
    const u32 shift = start % 64;
    u64 value = words[start / 64] >> shift;
    if (shift + bits > 64) value |= words[start / 64 + 1] << (64 - shift);
    return value & ((1ull << bits) - 1);
}

// The word that multiplies a row. The key rows come first, and then each group's rows.
INLINE u32 query_word(const u64* query, u32 row) {
    if (row >= KEY_ROWS) {
        const u64* selector = query + 2 * DEGREE * Q_BITS / 64;
        return field(selector, row - KEY_ROWS, SELECTOR_BITS) << (32 - SELECTOR_BITS);
    }
    u64 value = field(query, row / (PLANES * DEGREE) * DEGREE + row % DEGREE, Q_BITS) % Q;
    for (u32 plane = 0; plane < row / DEGREE % PLANES; plane++) value = (value << 8) % Q;
    // This is `switch_modulus` to 32 bits.
    return (value + (value >> 36) + (1 << (Q_BITS - 33))) >> (Q_BITS - 32);
}

// A thread splits four words into their bytes. The y index is the query.
KERNEL(split_queries, THREADS) {
    const u32 row = 4 * thread_index();
    if (row >= KEY_ROWS + job.groups * job.height) return;
    const u64* query = reinterpret_cast<const u64*>(job.list[blockIdx.y]);
    u32 words[4];
    FOR_EACH(i, 4) words[i] = query_word(query, row + i);
    FOR_EACH(plane, PLANES) {
        u32 bytes = 0;
        FOR_EACH(i, 4) bytes |= (words[i] >> 8 * plane & 0xff) << 8 * i;
        const u64 place = offset(row, PLANES * blockIdx.y + plane, job.plane_strip_bytes());
        *reinterpret_cast<u32*>(job.planes + place) = bytes;
    }
}

// A thread rounds the sums that share one word of an answer. The y index is the query.
KERNEL(round_sums, THREADS) {
    const u32 bits = job.body_bits;
    const u32 block_words = DEGREE * bits / 64;
    const u32 index = thread_index();
    if (index >= blocks.count * block_words) return;
    const u32* sums = static_cast<const u32*>(job.scratch) + blockIdx.y * blocks.count * DEGREE;
    u64 word = 0;
    for (u32 column = 64 * index / bits; column * bits < 64 * (index + 1); column++) {
        const u64 rounded = (sums[column] + (1u << (31 - bits))) >> (32 - bits);
        const int shift = column * bits - 64 * index;
        word |= shift < 0 ? rounded >> -shift : rounded << shift;
    }
    u64* answer = static_cast<u64*>(job.output) + blockIdx.y * job.total_blocks * block_words;
    answer[job.first * block_words + index] = word;
}
