// The blocks of a cluster run at the same time, and reach each other's shared memory. The host sets
// CLUSTERED only from sm_90 on.
#pragma once
#include "words.cuh"

#if CLUSTERED
#define TILE_CLUSTER __cluster_dims__(1 << (LOG_N - LOG_TILE))
static_assert(LOG_TILE == LOG_KEY_TILE);
#else
#define TILE_CLUSTER
#endif

struct Cluster {
    // Says that this thread no longer needs what is in its block's shared memory. A relaxed arrival
    // would let a neighbour's write overtake a read that is still under way.
    static INLINE void vacate() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

    // Says that this thread's writes are done.
    static INLINE void publish() { asm volatile("barrier.cluster.arrive;" ::: "memory"); }

    // Waits for every thread in the cluster to have said either.
    static INLINE void wait() { asm volatile("barrier.cluster.wait;" ::: "memory"); }

    // The same place in another block's shared memory.
    template <typename T> static INLINE T* in_block(u32 block, T* place) {
        T* mapped;
        asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(place), "r"(block));
        return mapped;
    }
};
