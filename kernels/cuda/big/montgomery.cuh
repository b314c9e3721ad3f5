// Montgomery products and squares, by rows. Each step adds the multiples of one digit to a lane's
// columns, and then shifts them down.
#pragma once
#include "big/number.cuh"

// More would overflow the instruction cache.
constexpr int UNROLLED_STEPS = LANE_DIGITS <= 10 ? 10 : 5;
constexpr int UNROLLED_TWIN_STEPS = 5;

// How many times a row takes its product with the lane's digit i.
struct WholeRow {
    static INLINE constexpr int times(int, int) { return 1; }
};

// In a square, digit i of one lane meets digit j of another in both of them. The one where i is the
// greater takes the product twice, so every lane saves the same work.
struct HalfRow {
    static INLINE constexpr int times(int i, int step) {
        return (i >= step % LANE_DIGITS) + (i > step % LANE_DIGITS);
    }
};

struct Columns {
    u64 sums[LANE_DIGITS + 1];

    template <typename Row = WholeRow>
    INLINE void add(const Multiplicand& number, Digit digit, int step = 0) {
        FOR_EACH_DIGIT(i) {
            const Halves product = multiply_digits(number.digits[i], digit);
            sums[i] += Row::times(i, step) * product.low;
            sums[i + 1] += Row::times(i, step) * product.high;
        }
    }

    INLINE void shift() {
        FOR_EACH_DIGIT(i) sums[i] = sums[i + 1];
    }
};

// What these rows add to a column in one step, beside their products.
template <typename... Rows> INLINE constexpr u64 bias(int column, int step) {
    return (column < LANE_DIGITS ? (Rows::times(column, step) + ...) * LOW_BIAS : 0) +
           (column > 0 ? (Rows::times(column - 1, step) + ...) * HIGH_BIAS : 0);
}

// The same from this step until the column leaves the lane. It is subtracted in advance.
template <typename... Rows> INLINE constexpr u64 bias_to_come(int column, int step = 0) {
    u64 total = 0;
#pragma unroll
    for (int later = 0; later <= LANE_DIGITS; later++)
        total += later <= column ? bias<Rows...>(column - later, step + later) : 0;
    return total;
}

// The numbers in a modulus's record. src/big/montgomery.rs documents them.
enum Constant : u32 { MODULUS, RADIX_SQUARED, PLAIN_ONE, ONE, TWIN_OF_ONE, WORDS, CONSTANTS };

struct Montgomery {
    // A square unrolls LANE_DIGITS steps, and gains nothing once that is too many.
    static constexpr bool SQUARES = LANE_DIGITS == UNROLLED_STEPS;

    const Multiplicand modulus;
    const u64 inverse;

    INLINE explicit Montgomery(const u64* record)
        : modulus(Number::load(record)), inverse(record[WORDS * DIGITS]) {}

    // x·y/R.
    INLINE Number multiply(const Number& x, const Number& y) const {
        return by_rows<WholeRow, UNROLLED_STEPS>(x, y);
    }

    INLINE Number square(const Number& x) const { return by_rows<HalfRow, LANE_DIGITS>(x, x); }

    // x·y/R, for a table's entry y. The low half of x takes the entry's twin, which is y/√R, so the
    // sum needs dividing only by √R. It is below 4m.
    INLINE Number multiply_with_twin(const Number& x, const u64* entry) const {
        const Multiplicand number(Number::load(entry));
        const Multiplicand twin(Number::load(entry + DIGITS));
        const Digit* low = share(x);
        const Digit* high = low + DIGITS / 2;
        const auto add_rows = [&](Columns& columns, u32 digit, int) {
            columns.add(twin, low[digit]);
            columns.add(number, high[digit]);
        };
        return in_steps<DIGITS / 2, UNROLLED_TWIN_STEPS, WholeRow, WholeRow>(add_rows);
    }

    // Divides by 2^52, after adding the multiple of m that makes that exact.
    INLINE void drop_digit(Columns& columns) const {
        u64* sums = columns.sums;
        columns.add(modulus, to_digit(from_lane(sums[0] * inverse & DIGIT_MASK, 0)));
        // Lane 0's lowest digit is now zero, so the top lane may take it as its new one.
        sums[1] += sums[0] >> 52;
        sums[LANE_DIGITS] += from_lane(sums[0] & DIGIT_MASK, (lane() + 1) % LANES);
        columns.shift();
    }

  private:
    template <typename Row, int UNROLLED>
    INLINE Number by_rows(const Number& x, const Number& y) const {
        const Multiplicand number(x);
        const Digit* digits = share(y);
        const auto add_row = [&](Columns& columns, u32 digit, int step) {
            columns.add<Row>(number, digits[digit], step);
        };
        return in_steps<DIGITS, UNROLLED, Row>(add_row);
    }

    // Each step has `add_rows` add its Rows, and then drops a digit. The rows' pattern must repeat
    // every UNROLLED steps.
    template <u32 STEPS, int UNROLLED, typename... Rows, typename AddRows>
    INLINE Number in_steps(AddRows add_rows) const {
        Columns columns;
        FOR_EACH_DIGIT(i) columns.sums[i] = -bias_to_come<Rows..., WholeRow>(i);
#pragma unroll 1
        for (u32 first = 0; first < STEPS; first += UNROLLED) {
#pragma unroll
            for (int step = 0; step < UNROLLED; step++) {
                if (STEPS % UNROLLED && first + step == STEPS) break;
                columns.sums[LANE_DIGITS] = -bias_to_come<Rows..., WholeRow>(LANE_DIGITS, step);
                add_rows(columns, first + step, step);
                drop_digit(columns);
            }
        }
        Number product;
        FOR_EACH_DIGIT(i) product.digits[i] = columns.sums[i] + bias_to_come<Rows..., WholeRow>(i);
        product.propagate_carries();
        return product;
    }
};
