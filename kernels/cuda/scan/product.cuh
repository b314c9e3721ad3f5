// The table times the queries' planes, on the int8 tensor cores. The accumulators wrap.
//
// A thread block takes 128 columns down one segment of rows, and adds its sums to the others'. The
// y index is the segment, so that the blocks which run together read the same planes, from L2.
#pragma once
#include "scan/layout.cuh"

constexpr u32 TILE_COLUMNS = 128;
constexpr u32 TILE_BYTES = TILE_COLUMNS * STRIP_ROWS;
constexpr u32 TILES = DEGREE / TILE_COLUMNS;

// A warp has 16 columns. Its sums come in one or two batches, of 32 queries each.
constexpr u32 WARPS = TILE_COLUMNS / 16;
constexpr u32 BATCH_QUERIES = 32;
constexpr u32 BATCH_STACKS = BATCH_QUERIES / 2;

// One instruction takes two cores of rows.
constexpr u32 STEPS = STRIP_ROWS / (2 * CORE_ROWS);

// A lane's sums, by stack: two planes of one query for a column, and for the eighth column after
// it.
using Sums = int[BATCH_STACKS][4];

// What one thread block multiplies. The first segment is the key rows, and the others are as long.
struct Segment {
    const signed char* tile;
    const u8* planes;
    u32 plane_strip_bytes;
    u32 strips;

    INLINE Segment(Blocks blocks, const Job& job) : plane_strip_bytes(job.plane_strip_bytes()) {
        const Block& block = blocks.items[blockIdx.x / TILES];
        tile = block.key_rows;
        planes = job.planes;
        strips = KEY_STRIPS;
        if (blockIdx.y > 0) {
            const u32 first = (blockIdx.y - 1) * KEY_STRIPS;
            const u32 group_strips = job.height / STRIP_ROWS;
            tile = block.bytes + u64(first) * STRIP_BYTES;
            planes += (KEY_STRIPS + block.group * group_strips + first) * plane_strip_bytes;
            strips = min(KEY_STRIPS, group_strips - first);
        }
        tile += blockIdx.x % TILES * TILE_BYTES;
    }
};

#if WARPGROUPS
#include "scan/warpgroup.cuh"
#else
// Each lane's operands lie in its own word of a core, so they come straight from global memory.
template <u32 BATCHES> INLINE void accumulate(const Segment& segment, Sums (&sums)[BATCHES]) {
    constexpr u32 CORE_WORDS = CORE_BYTES / 4;
    constexpr u32 STACK_WORDS = STACK_BYTES / 4;
    const u32 lane = threadIdx.x % 32;
    const u32 warp = threadIdx.x / 32;
    if (warp == WARPS) return;
    const u32* table = reinterpret_cast<const u32*>(segment.tile) + 2 * warp * STACK_WORDS + lane;
    const u32* planes = reinterpret_cast<const u32*>(segment.planes) + lane;
    for (u32 strip = 0; strip < segment.strips; strip++) {
        u32 cores[2][2 * STEPS];
        FOR_EACH(stack, 2) FOR_EACH(core, 2 * STEPS) {
            cores[stack][core] = __ldcs(table + stack * STACK_WORDS + core * CORE_WORDS);
        }
        FOR_EACH(stack, BATCHES * BATCH_STACKS) FOR_EACH(step, STEPS) {
            if (stack * STACK_BYTES >= segment.plane_strip_bytes) continue;
            const u32* own = planes + stack * STACK_WORDS + 2 * step * CORE_WORDS;
            int* sum = sums[stack / BATCH_STACKS][stack % BATCH_STACKS];
            asm("mma.sync.aligned.m16n8k32.row.col.s32.s8.u8.s32 {%0, %1, %2, %3}, "
                "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                : "+r"(sum[0]), "+r"(sum[1]), "+r"(sum[2]), "+r"(sum[3])
                : "r"(cores[0][2 * step]), "r"(cores[1][2 * step]), "r"(cores[0][2 * step + 1]),
                  "r"(cores[1][2 * step + 1]), "r"(__ldg(own)), "r"(__ldg(own + CORE_WORDS)));
        }
        table += STRIP_BYTES / 4;
        planes += segment.plane_strip_bytes / 4;
    }
}
#endif

template <u32 BATCHES> INLINE void multiply(Blocks blocks, const Job& job) {
    Sums sums[BATCHES] = {};
    accumulate(Segment(blocks, job), sums);
    const u32 lane = threadIdx.x % 32;
    const u32 warp = threadIdx.x / 32;
    if (warp == WARPS) return;
    u32* column = static_cast<u32*>(job.scratch) + blockIdx.x * TILE_COLUMNS + 16 * warp + lane / 4;
    FOR_EACH(stack, BATCHES * BATCH_STACKS) FOR_EACH(half, 2) {
        const u32 query = 2 * stack + lane / 2 % 2;
        const int* planes = sums[stack / BATCH_STACKS][stack % BATCH_STACKS] + 2 * half;
        const u32 part = (planes[0] + (u32(planes[1]) << 8)) << lane % 2 * 16;
        if (query < job.count) atomicAdd(column + query * blocks.count * DEGREE + 8 * half, part);
    }
}

// The last warp only copies.
KERNEL(multiply_32, 32 * (WARPS + 1)) { multiply<1>(blocks, job); }
KERNEL(multiply_64, 32 * (WARPS + 1)) { multiply<2>(blocks, job); }
