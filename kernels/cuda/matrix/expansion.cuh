// Uniform residues from a public seed. src/matrix/expansion.rs defines them.
#pragma once
#include "words.cuh"

#define FOR_EACH_WORD(i) _Pragma("unroll") for (int i = 0; i < 16; i++)

INLINE void quarter_round(u32& a, u32& b, u32& c, u32& d) {
    a += b, d ^= a, d = __funnelshift_l(d, d, 16);
    c += d, b ^= c, b = __funnelshift_l(b, b, 12);
    a += b, d ^= a, d = __funnelshift_l(d, d, 8);
    c += d, b ^= c, b = __funnelshift_l(b, b, 7);
}

INLINE void chacha8(const u32 (&key)[8], u32 block, u64 nonce, u32 (&x)[16]) {
    const u32 start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574,      key[0], key[1],
                           key[2],     key[3],     key[4],     key[5],          key[6], key[7],
                           block,      0,          u32(nonce), u32(nonce >> 32)};
    FOR_EACH_WORD(i) x[i] = start[i];
#pragma unroll
    for (int round = 0; round < 8; round++) {
        // Even rounds mix the columns, and odd ones the diagonals.
        const int turn = round % 2;
#pragma unroll
        for (int i = 0; i < 4; i++)
            quarter_round(x[i], x[4 + (i + turn) % 4], x[8 + (i + 2 * turn) % 4],
                          x[12 + (i + 3 * turn) % 4]);
    }
    FOR_EACH_WORD(i) x[i] += start[i];
}

// The sixteen residues of one block of a line.
INLINE void expand_block(const u32 (&seed)[8], u32 row, u32 index, u32 modulus, u32 block,
                         u32 (&residues)[16]) {
    const u32 threshold = -modulus % modulus;
    for (u32 attempt = 0, open = 0xffff; open; attempt++) {
        u32 words[16];
        chacha8(seed, block, row | u64(index) << 32 | u64(attempt) << 40, words);
        FOR_EACH_WORD(i) {
            if (!(open >> i & 1)) continue;
            residues[i] = __umulhi(words[i], modulus);
            if (words[i] * modulus >= threshold) open ^= 1 << i;
        }
    }
}
