// Integer types and helpers. NVRTC has no standard headers.
#pragma once

using u8 = unsigned char;
using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;
using u128 = unsigned __int128;
using i128 = __int128;

#define INLINE __device__ __forceinline__

// Maps [0, 2·bound) to [0, bound).
INLINE u64 trim(u64 value, u64 bound) {
    const i64 difference = value - bound;
    return difference < 0 ? value : difference;
}

// Exact for words below 2^52, and cheaper than a conversion instruction.
INLINE double to_double(u64 word) {
    return __dsub_rn(__longlong_as_double(word | 0x4330000000000000ull), 0x1p52);
}
