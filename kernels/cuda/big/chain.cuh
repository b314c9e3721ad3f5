// Chains of products. src/big/chain.rs defines and documents each.
#pragma once
#include "big/slice.cuh"

struct Product {
    u64* target;
    const u64 *left, *right;
};

// The numbers that one item can name.
struct Item {
    const Slice& slice;
    u32 number;

    INLINE u64* own(u32 span = 1, u32 index = 0) const {
        return slice.output + (u64(number) * span + index) * DIGITS;
    }
    INLINE const u64* input(u32 index) const { return slice.input + u64(index) * DIGITS; }
    INLINE const u64* table(u32 index) const { return slice.table + u64(index) * DIGITS; }
    INLINE const u64* constant(Constant which) const {
        return slice.moduli + (u64(number / slice.per_modulus) * CONSTANTS + which) * DIGITS;
    }
    INLINE const u64* one() const { return constant(ONE); }
    INLINE const u32* words() const { return reinterpret_cast<const u32*>(slice.input); }
};

INLINE u32 divide_up(u32 value, u32 divisor) { return (value + divisor - 1) / divisor; }

struct Convert {
    u32 entering;

    INLINE Product product(const Item& item) const {
        const u64* factor = item.constant(entering ? RADIX_SQUARED : PLAIN_ONE);
        return {item.own(), item.input(item.number), factor};
    }
};

struct Pick {
    u32 repeat, offset, period, count;

    INLINE const u64* factor(const Item& item, const u64* numbers) const {
        const u32 index = (item.number / repeat + offset) % period;
        return index < count ? numbers + u64(index) * DIGITS : item.one();
    }
};

struct Pair {
    Pick left, right;

    INLINE Product product(const Item& item) const {
        return {item.own(), left.factor(item, item.input(0)), right.factor(item, item.table(0))};
    }
};

struct Fold {
    u32 length, run, stride, squarings;

    INLINE Product product(const Item& item, u32 step) const {
        const u32 runs = divide_up(length, run);
        const u32 list = item.number / runs, first = item.number % runs * run;
        const auto term = [&](u32 offset) {
            const bool exists = offset < run && first + offset < length;
            return exists ? item.input((list * length + first + offset) * stride) : item.one();
        };
        const u64* so_far = step == 0 ? term(0) : item.own();
        const bool is_squaring = run > 1 && step % (squarings + 1) < squarings;
        return {item.own(), so_far, is_squaring ? so_far : term(step / (squarings + 1) + 1)};
    }
};

struct Spread {
    u32 teeth, gap;

    INLINE Product product(const Item& item, u32 step) const {
        if (step == 0) return {item.own(teeth, teeth - 1), item.input(item.number), item.one()};
        const u32 target = teeth - 2 - (step - 1) / gap;
        const u64* source = item.own(teeth, target + ((step - 1) % gap == 0));
        return {item.own(teeth, target), source, source};
    }
};

struct Straus {
    u32 terms, window, group_size, groups, prefix_bits, entry_span;

    INLINE const u64* generator(const Item& item, u32 bit) const {
        const u32 group = item.number >> prefix_bits;
        const u32 term = group % groups * group_size + bit / window;
        if (term >= terms) return item.one();
        return item.input((group / groups * terms + term + 1) * window - 1 - bit % window);
    }

    INLINE Product product(const Item& item, u32 step) const {
        const u32 low_bits = group_size * window - prefix_bits;
        const u32 place_in_entry = step % entry_span;
        const u32 turn = step / entry_span;
        const auto place = [&](u32 entry) {
            return item.own(entry_span << low_bits, entry * entry_span + place_in_entry);
        };
        if (turn > prefix_bits) {
            const u32 entry = turn - prefix_bits;
            return {place(entry), place(entry & (entry - 1)), generator(item, __ffs(entry) - 1)};
        }
        u64* first = place(0);
        if (turn == 0)
            return {first, item.constant(place_in_entry ? TWIN_OF_ONE : ONE), item.one()};
        const bool is_set = item.number >> (turn - 1) & 1;
        return {first, first, is_set ? generator(item, low_bits + turn - 1) : item.one()};
    }
};
