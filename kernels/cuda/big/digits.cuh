// The stages that arrange exponents' digits. src/big/exponents.rs defines and documents each.
#pragma once
#include "words.cuh"

constexpr u32 SORT_THREADS = 512;

struct Digits {
    u32 bases, teeth, rows, window, records, record_bytes, stripes, stripe_bytes, first_instance;

    INLINE u32 terms() const { return bases * teeth; }

    INLINE u32 get(const u8* exponents, u32 instance, u32 term, u32 row) const {
        instance += first_instance;
        const u32 record = instance / stripes * bases + term / teeth;
        if (record >= records) return 0;
        const u8* bytes = exponents + u64(record) * record_bytes;
        const u32 stripe_end = (instance % stripes + 1) * stripe_bytes;
        const u32 low_bit = ((teeth - term % teeth) * rows - 1 - row) * window;
        u32 field = 0;
#pragma unroll
        for (u32 offset = 0; offset < 3; offset++) {
            const u32 byte = low_bit / 8 + offset;
            const bool is_needed = 8 * offset < low_bit % 8 + window;
            if (is_needed && byte < stripe_bytes && stripe_end - byte <= record_bytes)
                field |= u32(__ldg(bytes + (stripe_end - 1 - byte))) << 8 * offset;
        }
        return field >> low_bit % 8 & ((1 << window) - 1);
    }
};

struct Index {
    Digits digits;
    u32 group_size, groups;

    INLINE u32 get(const u8* exponents, u32 item) const {
        const u32 list = item / digits.rows, row = item % digits.rows;
        const u32 instance = list / groups, first = list % groups * group_size;
        const u32 count = min(group_size, digits.terms() - first);
        if (digits.teeth == 1 && digits.window == 1 && digits.stripes == 1)
            return join_bits(exponents, instance, first, count, row);
        u32 index = 0;
        for (u32 i = 0; i < count; i++)
            index |= digits.get(exponents, instance, first + i, row) << i * digits.window;
        return index;
    }

  private:
    // Hashing's case: the same bit of consecutive records.
    INLINE u32 join_bits(const u8* exponents, u32 instance, u32 first, u32 count, u32 row) const {
        const u32 record = (digits.first_instance + instance) * digits.bases + first;
        const u32 bit = digits.rows - 1 - row, byte = digits.stripe_bytes - 1 - bit / 8;
        if (record >= digits.records || byte >= digits.record_bytes) return 0;
        const u8* place = exponents + u64(record) * digits.record_bytes + byte;
        u32 index = 0;
#pragma unroll 4
        for (int i = min(count, digits.records - record) - 1; i >= 0; i--)
            index = 2 * index + (__ldg(place + u64(i) * digits.record_bytes) & 1 << bit % 8);
        return index >> bit % 8;
    }
};

struct Sort {
    static constexpr u32 FALL = ~0u, SKIP = ~0u - 1;

    Digits digits;
    u32 run, runs;

    INLINE u32 counters() const { return 1 << digits.window; }
    INLINE u64 words() const { return counters() + runs * (run + 1); }
    INLINE u64 run_start(u32 schedule, u32 index) const {
        return schedule * words() + counters() + index * (run + 1);
    }

    // A counting sort by one whole block.
    INLINE void write(const u8* exponents, u32 item, u32* schedule) const {
        const u32 instance = item / digits.rows, row = item % digits.rows;
        for (u32 digit = threadIdx.x; digit < counters(); digit += SORT_THREADS)
            schedule[digit] = 0;
        __syncthreads();
        for (u32 term = threadIdx.x; term < digits.terms(); term += SORT_THREADS) {
            if (const u32 digit = digits.get(exponents, instance, term, row))
                atomicAdd(schedule + digit, 1);
        }
        __syncthreads();
        const u32 used = place_falls(schedule);
        __syncthreads();
        for (u32 position = used + threadIdx.x; position < run * runs; position += SORT_THREADS)
            place(schedule, position, SKIP, 0);
        for (u32 term = threadIdx.x; term < digits.terms(); term += SORT_THREADS) {
            if (const u32 digit = digits.get(exponents, instance, term, row))
                place(schedule, atomicAdd(schedule + digit, 1), term, digit);
        }
    }

  private:
    INLINE void place(u32* schedule, u32 position, u32 entry, u32 falls_left) const {
        u32* slot = schedule + counters() + position + position / run;
        slot[0] = entry;
        if (position % run == run - 1) slot[1] = falls_left;
    }

    // Turns each digit's count into its first position, and returns the positions that are used.
    // Thread 0 has the highest digits.
    INLINE u32 place_falls(u32* schedule) const {
        __shared__ u32 lengths[SORT_THREADS];
        const int share = (counters() + SORT_THREADS - 1) / SORT_THREADS;
        const int top = counters() - 1 - threadIdx.x * share, below = max(top - share, 0);
        u32 length = 0, position = 0, used = 0;
        for (int digit = top; digit > below; digit--) length += __ldcg(schedule + digit) + 1;
        lengths[threadIdx.x] = length;
        __syncthreads();
        for (u32 thread = 0; thread < SORT_THREADS; thread++) {
            if (thread == threadIdx.x) position = used;
            used += lengths[thread];
        }
        for (int digit = top; digit > below; digit--) {
            position += atomicExch(schedule + digit, position);
            place(schedule, position++, FALL, digit - 1);
        }
        return used;
    }
};
