// The stages of big-number calculations, for one width and one arithmetic.
//
//   LANES, LANE_DIGITS  the width
//   USE_FLOAT           1 to multiply digits in FP64, 0 in integers
//   THREADS             the block size
//   TENSOR_CORES        1 if the width can reduce on tensor cores
//   TWINS               1 if its tables can have twins
#include "big/tensor.cuh"
#include "big/walk.cuh"

// Measured on Hopper: 384 threads with 168 registers each beat more threads with fewer.
#define KERNEL extern "C" __global__ void __launch_bounds__(THREADS, 384 / THREADS)

INLINE bool warp_is_idle(bool live) { return !__any_sync(WHOLE_WARP, live); }

INLINE Product next_product(const Item& item, u32 step) {
    switch (item.slice.kind) {
    case CONVERT:
        return item.slice.stage<Convert>().product(item);
    case PAIR:
        return item.slice.stage<Pair>().product(item);
    case FOLD:
        return item.slice.stage<Fold>().product(item, step);
    case SPREAD:
        return item.slice.stage<Spread>().product(item, step);
    case STRAUS:
        return item.slice.stage<Straus>().product(item, step);
    case CHUNK:
        return item.slice.stage<Chunk>().product(item, step);
    default:
        return item.slice.stage<Sweep>().product(item, step);
    }
}

// Any chain but the walk. The latest product stays in registers until another place is written.
template <typename Modulus> INLINE void run_chain(Batch batch) {
    const Assignment<LANES> own(batch);
    if (warp_is_idle(own.live)) return;
    const Item item{*own.slice, own.item};
    const Modulus modulus{item.constant(MODULUS)};

    Number latest = {};
    u64* latest_place = nullptr;
#pragma unroll 1
    for (u32 step = item.slice.first_step; step < item.slice.end_step; step++) {
        const Product next = next_product(item, step);
        const Number left = next.left == latest_place ? latest : Number::load(next.left);
        const Number right = next.right == latest_place ? latest : Number::load(next.right);
        if (own.live && latest_place && latest_place != next.target) latest.store(latest_place);
        const bool squares = Modulus::SQUARES && __all_sync(WHOLE_WARP, next.left == next.right);
        latest = squares ? modulus.square(left) : modulus.multiply(left, right);
        latest_place = next.target;
    }
    if (own.live) latest.store(latest_place);
}

// The walk is most of all work, so it counts its way along instead of dividing at each step.
template <typename Modulus, bool WITH_TWINS = false> INLINE void run_walk(Batch batch) {
    const Assignment<LANES> own(batch);
    if (warp_is_idle(own.live)) return;
    const Item item{*own.slice, own.item};
    const Modulus modulus{item.constant(MODULUS)};
    const Walk size = item.slice.stage<Walk>();
    const u32 instance = own.item / size.parts, part = own.item % size.parts;
    const u32 steps_per_row = size.window + divide_up(size.groups, size.parts);
    constexpr u32 ENTRY_SPAN = WITH_TWINS ? 2 : 1;
    const u32 first_entry = instance / size.per_table * size.groups << size.index_bits;
    const u64* table = item.table(first_entry * ENTRY_SPAN);
    const u32* indices = item.words() + instance * size.groups * size.rows;

    // Entry 0 is the identity. It starts the product, and stands in for a group past the last.
    const u32 first_step = item.slice.first_step;
    Number product = Number::load(first_step ? item.own() : table);
    u32 row = first_step / steps_per_row, position = first_step % steps_per_row;
    const auto next_entry = [&] {
        const u32 group = (position - size.window) * size.parts + part;
        const u32 entry =
            group < size.groups ? (group << size.index_bits) + indices[group * size.rows + row] : 0;
        return table + u64(entry) * ENTRY_SPAN * DIGITS;
    };
#pragma unroll 1
    for (u32 left = item.slice.end_step - first_step; left > 0; left--) {
        const bool is_squaring = position < size.window;
        if constexpr (WITH_TWINS) {
            product = is_squaring ? modulus.square(product)
                                  : modulus.multiply_with_twin(product, next_entry());
        } else {
            const Number factor = is_squaring ? product : Number::load(next_entry());
            product = Modulus::SQUARES && is_squaring ? modulus.square(product)
                                                      : modulus.multiply(product, factor);
        }
        if (++position == steps_per_row) position = 0, row++;
    }
    if (own.live) product.store(item.own());
}

KERNEL chain(Batch batch) { run_chain<Montgomery>(batch); }
KERNEL walk(Batch batch) { run_walk<Montgomery>(batch); }

#if TWINS
KERNEL twin_walk(Batch batch) { run_walk<Montgomery, true>(batch); }
#endif

#if TENSOR_CORES
KERNEL tensor_chain(Batch batch) { run_chain<TensorMontgomery>(batch); }
KERNEL tensor_walk(Batch batch) { run_walk<TensorMontgomery>(batch); }
#endif

// Neighbouring threads take neighbouring rows, and so read the same bytes.
extern "C" __global__ void index_digits(Batch batch) {
    const Assignment<1> own(batch);
    if (!own.live) return;
    const Index index = own.slice->stage<Index>();
    const u8* exponents = reinterpret_cast<const u8*>(own.slice->input);
    reinterpret_cast<u32*>(own.slice->output)[own.item] = index.get(exponents, own.item);
}

extern "C" __global__ void __launch_bounds__(SORT_THREADS) sort_digits(Batch batch) {
    const Assignment<SORT_THREADS> own(batch);
    const Sort sort = own.slice->stage<Sort>();
    u32* schedule = reinterpret_cast<u32*>(own.slice->output) + own.item * sort.words();
    sort.write(reinterpret_cast<const u8*>(own.slice->input), own.item, schedule);
}
