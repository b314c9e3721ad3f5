// The chains that follow exponents' digits. src/big/walk.rs defines and documents each.
#pragma once
#include "big/chain.cuh"
#include "big/digits.cuh"

struct Lookup {
    u32 groups, index_bits, window, rows, per_table, entry_span;
};

struct Walk : Lookup {
    u32 parts;
};

struct Chunk : Lookup {
    u32 chunks, bounds_at, longest;

    INLINE Product product(const Item& item, u32 step) const {
        const u32* bounds = item.words() + bounds_at + item.number % chunks;
        const u32 row = bounds[0] + step / (window + groups), position = step % (window + groups);
        const u64* so_far = step == 0 ? item.one() : item.own();
        if (row >= bounds[1]) {
            const u32 squared = step - (bounds[1] - bounds[0]) * (window + groups);
            return {item.own(), so_far,
                    squared < (rows - bounds[1]) * window ? so_far : item.one()};
        }
        if (position < window) return {item.own(), so_far, so_far};
        const u32 instance = item.number / chunks, group = position - window;
        const u32 first = (instance / per_table * groups + group) << index_bits;
        const u32 index = item.words()[(instance * groups + group) * rows + row];
        return {item.own(), so_far, item.table((first + index) * entry_span)};
    }
};

struct Sweep : Sort {
    u32 per_table;

    INLINE Product product(const Item& item, u32 step) const {
        u64 *total = item.own(2, 0), *running = item.own(2, 1);
        if (step < 2) return {item.own(2, step), item.one(), item.one()};
        const u32 schedule = item.number / runs, position = step - 2;
        const u32* entries = item.words() + run_start(schedule, item.number % runs);
        const u32 entry = entries[min(position, run)];
        if (position >= run) {
            const u32 late = position - run;
            if (late % 2) return {running, running, running};
            return {total, total, entry >> late / 2 & 1 ? running : item.one()};
        }
        if (entry == FALL) return {total, total, running};
        if (entry == SKIP) return {running, running, item.one()};
        return {running, running, item.table(schedule / per_table * digits.terms() + entry)};
    }
};
