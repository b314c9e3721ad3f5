// A table's sizes and its layout in memory, and the arguments that every kernel takes.
#pragma once
#include "words.cuh"

// Mirrored in `src/scan/mod.rs`.
constexpr u32 LOG_DEGREE = 11;
constexpr u32 DEGREE = 1 << LOG_DEGREE;
constexpr u64 Q = (1ull << 50) - 16383;
constexpr u32 Q_BITS = 50;
constexpr u32 DIGIT_BITS = 26;
constexpr u32 SELECTOR_BITS = 28;
constexpr u32 PLANES = 4;
constexpr u32 KEY_ROWS = 2 * PLANES * DEGREE;
constexpr u32 STRIP_ROWS = 128;

constexpr u32 KEY_STRIPS = KEY_ROWS / STRIP_ROWS;
constexpr u32 STRIP_BYTES = STRIP_ROWS * DEGREE;

// The tensor cores read cores of 8 columns by 16 rows. A strip's cores for 8 columns make a stack.
constexpr u32 CORE_COLUMNS = 8;
constexpr u32 CORE_ROWS = 16;
constexpr u32 CORE_BYTES = CORE_COLUMNS * CORE_ROWS;
constexpr u32 STACK_BYTES = CORE_COLUMNS * STRIP_ROWS;

// Where a byte lies, in a matrix whose strips take `strip_bytes`.
INLINE u64 offset(u32 row, u32 column, u32 strip_bytes = STRIP_BYTES) {
    return u64(row / STRIP_ROWS) * strip_bytes + column / CORE_COLUMNS * STACK_BYTES +
           row % STRIP_ROWS / CORE_ROWS * CORE_BYTES + column % CORE_COLUMNS * CORE_ROWS +
           row % CORE_ROWS;
}

// The rest is mirrored in `src/cuda/scan.rs`.
struct Block {
    signed char* bytes;
    u64* hints;
    signed char* key_rows;
    // A last word follows, which is not zero if the key rows did not fit their planes.
    u64* mask;
    u64 group;
};

struct Blocks {
    const Block* items;
    u64 count;
};

// A block, a column, a row, and its old and new byte, from the most significant bits down.
struct Change {
    u64 word;

    INLINE u32 block() const { return word >> 48; }
    INLINE u32 column() const { return word >> 36 & 0xfff; }
    INLINE u32 row() const { return word >> 16 & 0xfffff; }
    INLINE signed char new_byte() const { return word; }
    INLINE int difference() const { return new_byte() - static_cast<signed char>(word >> 8); }
};

// Each kernel uses the fields that it needs.
struct Job {
    // The transform's roots and their inverses, then w, w′ and each group's a_i.
    const u64* constants;
    const Change* changes;
    const u64* previous_hints;
    // The queries' addresses, or the rows to read.
    const u64* list;
    u8* planes;
    void* scratch;
    void* output;
    // The length of `changes`, or else of `list`.
    u32 count;
    u32 height;
    u32 groups;
    u32 body_bits;
    // The first column or block that the launch has.
    u32 first;
    u32 total_blocks;

    // Two queries' planes are the eight columns of a stack.
    INLINE u32 plane_strip_bytes() const { return (count + 1) / 2 * STACK_BYTES; }
};

#define KERNEL(name, threads)                                                                      \
    extern "C" __global__ void __launch_bounds__(threads)                                          \
        name(Blocks blocks, const __grid_constant__ Job job)
#define FOR_EACH(i, count) _Pragma("unroll") for (u32 i = 0; i < count; i++)

// The threads of a kernel in which they work alone.
constexpr u32 THREADS = 256;

INLINE u32 thread_index() { return blockIdx.x * THREADS + threadIdx.x; }
