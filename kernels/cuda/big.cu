// The stages of a product of powers, for one width and one arithmetic.
//
//   LANES, LANE_DIGITS  the width
//   USE_FLOAT           1 to multiply digits in FP64, 0 in integers
//   THREADS             the block size
#include "big/slice.cuh"

// Ten digits a lane fit 128 registers; more need 168.
#define KERNEL                                                                                     \
    extern "C" __global__ void __launch_bounds__(THREADS, (LANE_DIGITS <= 10 ? 512 : 384) / THREADS)

INLINE bool warp_is_idle(bool live) { return !__any_sync(WHOLE_WARP, live); }

KERNEL tabulate(Batch batch) {
    const Assignment<LANES> own(batch);
    if (warp_is_idle(own.live)) return;
    const Slice& slice = *own.slice;
    const Dimensions size = slice.dimensions;
    const u32 per_group = slice.first_step ? 1 << (slice.first_step - 1) : 2;
    const u32 group = own.item / per_group, offset = own.item % per_group,
              table = group / size.groups;
    const u32 entry = slice.first_step ? per_group + 1 + offset : offset;
    const bool exists = entry >> size.index_bits() == 0;
    const Montgomery modulus(slice.record(table));
    u64* entries = slice.output + (u64(group) << size.index_bits()) * DIGITS;

    const u64 *a = modulus.one(), *b = modulus.radix_squared();
    const u32 bit = __ffs(entry) - 1;
    if (__popc(entry) == 1 && bit % size.window == 0) {
        const u32 base = group % size.groups * size.group_size + bit / size.window;
        if (exists && base < size.bases)
            a = slice.input + (u64(table) * size.bases + base) * DIGITS;
    } else if (entry != 0) {
        a = entries + u64(offset + 1) * DIGITS, b = entries + u64(per_group) * DIGITS;
    }
    const Number product = modulus.multiply(Number::load(a), Number::load(b));
    if (own.live && exists) product.store(entries + u64(entry) * DIGITS);
}

// Neighbouring threads take neighbouring rows, and so read the same bytes.
extern "C" __global__ void index_exponents(Batch batch) {
    const Assignment<1> own(batch);
    if (!own.live) return;
    const Dimensions size = own.slice->dimensions;
    const u32 row = own.item % size.rows, group = own.item / size.rows % size.groups;
    const u32 instance = own.item / size.rows / size.groups, first_base = group * size.group_size;
    const u32 members = min(size.group_size, size.bases - first_base),
              low_bit = (size.rows - 1 - row) * size.window;
    const u8* exponents = reinterpret_cast<const u8*>(own.slice->input) +
                          (u64(instance) * size.bases + first_base) * size.exponent_bytes;

    u32 index = 0;
    for (u32 bit = low_bit; bit < min(low_bit + size.window, 8 * size.exponent_bytes); bit++) {
        const u8* byte = exponents + size.exponent_bytes - 1 - bit / 8;
        for (u32 member = 0; member < members; member++, byte += size.exponent_bytes) {
            index |= (__ldg(byte) >> bit % 8 & 1) << (member * size.window + bit - low_bit);
        }
    }
    reinterpret_cast<u32*>(own.slice->output)[own.item] = index;
}

KERNEL walk(Batch batch) {
    const Assignment<LANES> own(batch);
    if (warp_is_idle(own.live)) return;
    const Slice& slice = *own.slice;
    const Dimensions size = slice.dimensions;
    const u32 instance = own.item / size.parts, part = own.item % size.parts;
    const u32 steps_per_row = size.window + (size.groups + size.parts - 1) / size.parts;
    const Montgomery modulus(slice.record(instance));
    const u64* table =
        slice.table + (u64(instance % size.tables) * size.groups << size.index_bits()) * DIGITS;
    const u32* indices =
        reinterpret_cast<const u32*>(slice.input) + u64(instance) * size.groups * size.rows;
    u64* partial = slice.output + u64(own.item) * DIGITS;

    // Entry 0 is the identity. It starts the product, and stands in for a group past the last.
    Number product = Number::load(slice.first_step && own.live ? partial : table);
    u32 row = slice.first_step / steps_per_row, position = slice.first_step % steps_per_row;
#pragma unroll 1
    for (u32 left = slice.end_step - slice.first_step; left > 0; left--) {
        Number factor = product;
        if (position >= size.window) {
            const u32 group = (position - size.window) * size.parts + part;
            const u32 entry = group < size.groups
                                  ? (group << size.index_bits()) + indices[group * size.rows + row]
                                  : 0;
            factor = Number::load(table + u64(entry) * DIGITS);
        }
        product = modulus.multiply(product, factor);
        if (++position == steps_per_row) position = 0, row++;
    }
    if (own.live) product.store(partial);
}

KERNEL fold(Batch batch) {
    const Assignment<LANES> own(batch);
    if (warp_is_idle(own.live)) return;
    const Slice& slice = *own.slice;
    const u32 parts = slice.dimensions.parts;
    const Montgomery modulus(slice.record(own.item));
    const u64* partials = slice.input + u64(own.item) * parts * DIGITS;

    // The last product, with a plain 1, leaves Montgomery form and is at most m.
    Number product = Number::load(partials);
#pragma unroll 1
    for (u32 part = 1; part <= parts; part++) {
        product = modulus.multiply(
            product, Number::load(part < parts ? partials + part * DIGITS : modulus.one()));
    }
    if (product == Number::load(modulus.record)) product = {};
    if (own.live) product.store(slice.output + u64(own.item) * DIGITS);
}
