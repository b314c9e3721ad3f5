// The product's loop on Hopper. One thread copies strips into a ring of stages in shared memory,
// and two warpgroups multiply them where they lie.
#pragma once

// Mirrored in `src/cuda/scan.rs`.
constexpr u32 STAGES = 4;
constexpr u32 STAGE_BYTES = TILE_BYTES + 2 * BATCH_STACKS * STACK_BYTES;

INLINE u32 shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// A barrier in shared memory, which counts arrivals and copied bytes, one phase after another.
struct Barrier {
    u64 state;

    INLINE void start(u32 arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals)
                     : "memory");
    }

    INLINE void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }

    INLINE void arrive_expecting(u32 bytes) {
        asm volatile(
            "mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(shared_address(this)),
            "r"(bytes)
            : "memory");
    }

    // Starts a copy to shared memory, whose bytes count here. The policy is for L2.
    INLINE void copy(u32 to, const void* from, u32 bytes, u64 policy) {
        asm volatile(
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint "
            "[%0], [%1], %2, [%3], %4;" ::"r"(to),
            "l"(from), "r"(bytes), "r"(shared_address(this)), "l"(policy)
            : "memory");
    }

    INLINE void wait(u32 phase) {
        u32 has_ended = 0;
        while (!has_ended) {
            asm volatile("{ .reg .pred ended; mbarrier.try_wait.parity.shared.b64 ended, [%1], %2; "
                         "selp.u32 %0, 1, 0, ended; }"
                         : "=r"(has_ended)
                         : "r"(shared_address(this)), "r"(phase % 2)
                         : "memory");
        }
    }
};

// Tells the tensor cores of an operand's address, and of its strides to the next core and stack.
INLINE u64 descriptor(u32 address) {
    return address / 16 | CORE_BYTES / 16 << 16 | u64(STACK_BYTES / 16) << 32;
}

#define STACK(i) "+r"(sums[i][0]), "+r"(sums[i][1]), "+r"(sums[i][2]), "+r"(sums[i][3])
#define BATCH                                                                                      \
    STACK(0), STACK(1), STACK(2), STACK(3), STACK(4), STACK(5), STACK(6), STACK(7), STACK(8),      \
        STACK(9), STACK(10), STACK(11), STACK(12), STACK(13), STACK(14), STACK(15)

// Starts one step of a warpgroup's 64 columns, for one batch.
INLINE void start_step(Sums& sums, u32 table, u32 planes) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.u8 "
                 "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, "
                 "%17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, "
                 "%47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, "
                 "%62, %63}, "
                 "%64, %65, 1;"
                 : BATCH
                 : "l"(descriptor(table)), "l"(descriptor(planes))
                 : "memory");
}

// The table is read only once, and is kept from pushing the planes out of L2.
INLINE void copy_strips(const Segment& segment, u32 stages, Barrier* filled, Barrier* emptied) {
    u64 read_once;
    u64 read_often;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(read_once));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(read_often));
    const u32 plane_bytes = segment.plane_strip_bytes;
    for (u32 strip = 0; strip < segment.strips; strip++) {
        const u32 stage = stages + strip % STAGES * STAGE_BYTES;
        if (strip >= STAGES) emptied[strip % STAGES].wait(strip / STAGES - 1);
        Barrier& barrier = filled[strip % STAGES];
        barrier.arrive_expecting(TILE_BYTES + plane_bytes);
        barrier.copy(stage, segment.tile + strip * STRIP_BYTES, TILE_BYTES, read_once);
        barrier.copy(stage + TILE_BYTES, segment.planes + strip * plane_bytes, plane_bytes,
                     read_often);
    }
}

// The planes of queries that are not there are whatever the stage held, and their sums are dropped.
template <u32 BATCHES> INLINE void accumulate(const Segment& segment, Sums (&batches)[BATCHES]) {
    extern __shared__ __align__(128) u8 memory[];
    __shared__ Barrier filled[STAGES];
    __shared__ Barrier emptied[STAGES];
    if (threadIdx.x < STAGES) {
        filled[threadIdx.x].start(1);
        emptied[threadIdx.x].start(WARPS);
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    const u32 stages = shared_address(memory);
    const u32 warp = __shfl_sync(~0u, threadIdx.x / 32, 0);
    const bool leads_warp = threadIdx.x % 32 == 0;
    if (warp == WARPS) {
        if (leads_warp) copy_strips(segment, stages, filled, emptied);
        return;
    }
    for (u32 strip = 0; strip < segment.strips; strip++) {
        const u32 stage = stages + strip % STAGES * STAGE_BYTES;
        filled[strip % STAGES].wait(strip / STAGES);
        asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
        FOR_EACH(step, STEPS) FOR_EACH(batch, BATCHES) {
            const u32 cores = stage + 2 * step * CORE_BYTES;
            start_step(batches[batch], cores + warp / 4 * TILE_BYTES / 2,
                       cores + TILE_BYTES + batch * BATCH_STACKS * STACK_BYTES);
        }
        asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::
                         : "memory");
        if (strip > 0 && leads_warp) emptied[(strip - 1) % STAGES].arrive();
    }
    // The operands keep the compiler from reading the sums before the wait.
    for (Sums& sums : batches) asm volatile("wgmma.wait_group.sync.aligned 0;" : BATCH ::"memory");
}
