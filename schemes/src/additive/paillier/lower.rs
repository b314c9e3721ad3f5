//! Paillier's ledger, and the primitives for each step.

use num_bigint::{BigInt, BigUint, Sign};
use num_integer::Integer;
use num_traits::{One, Signed};

use super::fixed::{self, Fixed};
use super::{Bounds, Context, LedgerEntry, MAX_CIPHERTEXTS, MAX_SCALE_BITS, Op, Powers};
use crate::additive::{self, Builder, Plan, Scheme};
use crate::compile::{Disclosure, NodeId, Options};
use crate::ir::{Number, Program};
use crate::multiexp::push_fixed;
use crate::{Result, ensure};

pub(super) type Value = additive::Value<Bounds>;

/// Checks `program` on vectors with these entries, and lowers it. A result that might overflow is
/// refused, unless the options ask for a warning.
pub fn lower(
    context: &Context,
    program: &Program,
    inputs: &[&LedgerEntry],
    options: Options,
) -> Result<Plan<Op, Bounds>> {
    additive::lower(Lowering { context, builder: Builder::default() }, program, inputs, options)
}

pub(super) struct Lowering<'a> {
    pub context: &'a Context,
    pub builder: Builder<Op>,
}

/// Plaintext factors at one scale.
struct Factors {
    mantissas: Vec<BigInt>,
    /// The bounds of their products with a vector.
    bounds: Bounds,
}

impl Lowering<'_> {
    pub fn ciphertexts(&self, x: &Value) -> usize {
        self.context.ciphertext_count(x.length, &x.bounds)
    }

    fn per_ciphertext(&self, x: &Value) -> usize {
        self.context.value_slots(&x.bounds).len()
    }

    fn shift(&self, slots: usize) -> usize {
        slots * self.context.parameters.slot_width() as usize
    }

    /// Each result adds up `terms` consecutive factors, times values within `bounds`.
    fn factors(&mut self, numbers: &[Number], terms: usize, bounds: Bounds) -> Result<Factors> {
        let bits = fixed::factor_bits(numbers, self.context.parameters.scale_bits)?;
        let mut mantissas = Vec::with_capacity(numbers.len());
        let mut weight = 0.0;
        let mut slip = 0.0;
        for row in numbers.chunks(terms) {
            let mut magnitudes = 0.0;
            let mut errors = 0.0;
            for &number in row {
                let Fixed { mantissa, magnitude, error } = Fixed::new(number, bits)?;
                (magnitudes, errors) =
                    (fixed::sum(magnitudes, magnitude), fixed::sum(errors, error));
                mantissas.push(mantissa);
            }
            (weight, slip) = (magnitudes.max(weight), errors.max(slip));
        }
        let carried = fixed::product(bounds.error, fixed::sum(weight, slip));
        let bounds = Bounds {
            range: fixed::product(bounds.range, weight),
            error: fixed::sum(carried, fixed::product(bounds.range, slip)),
            scale_bits: bounds.scale_bits + bits,
            mask: fixed::product(bounds.mask, fixed::sum(weight, slip) * f64::from(bits).exp2()),
            ..bounds
        };
        ensure!(
            bounds.scale_bits <= MAX_SCALE_BITS,
            RangeExceeded,
            "the scale passes 2^{MAX_SCALE_BITS}"
        );
        Ok(Factors { mantissas, bounds })
    }

    /// `count` results from `x`'s ciphertexts, taken as one list or each on its own. `exponent`
    /// gives the exponents in order; all are below 2^`bits` in magnitude.
    ///
    /// If any can be negative, 2^`bits` is added to all, and divided out afterwards.
    fn powers(
        &mut self,
        (x, as_one_list): (&Value, bool),
        count: usize,
        (bits, is_signed): (usize, bool),
        exponent: impl Fn(usize) -> BigInt,
    ) -> Result<NodeId> {
        ensure!(
            count <= MAX_CIPHERTEXTS,
            LimitExceeded,
            "the result has {count} ciphertexts; the limit is {MAX_CIPHERTEXTS}"
        );
        let ciphertexts = self.ciphertexts(x);
        let (lists, per_list) =
            if as_one_list { (1, count) } else { (ciphertexts, self.per_ciphertext(x)) };
        let offset = BigInt::from(u8::from(is_signed)) << bits;
        let shifted = (0..per_list * ciphertexts).map(|index| exponent(index) + &offset);
        let raised = self.unsigned_powers(x.node, lists, count, bits + 1, shifted)?;
        if !is_signed {
            return Ok(raised);
        }
        let base = if as_one_list { self.builder.push(Op::Total(x.node)) } else { x.node };
        let excess =
            self.unsigned_powers(base, lists, lists, bits + 1, std::iter::repeat_n(offset, lists))?;
        let sides = [raised, self.builder.push(Op::Inverse(excess))];
        Ok(self.builder.push(Op::Product { sides, repeat: per_list, count }))
    }

    pub fn unsigned_powers(
        &mut self,
        bases: NodeId,
        lists: usize,
        count: usize,
        bits: usize,
        values: impl ExactSizeIterator<Item = BigInt>,
    ) -> Result<NodeId> {
        let exponent_bytes = bits.div_ceil(8);
        let mut exponents = Vec::new();
        self.builder.charge(values.len().saturating_mul(exponent_bytes))?;
        values.for_each(|value| push_fixed(value.magnitude(), exponent_bytes, &mut exponents));
        Ok(self.builder.push(Op::Powers(Powers { bases, lists, count, exponents, exponent_bytes })))
    }

    /// The size of exponents that pack these factors as `x` needs, and whether any is negative.
    fn exponent_size(&self, x: &Value, factors: &[BigInt]) -> Result<(usize, bool)> {
        self.context.check_room()?;
        let bits = factors.iter().map(BigInt::bits).max().unwrap_or(0) as usize;
        let packing = self.shift(self.per_ciphertext(x) - 1);
        Ok((bits + packing + usize::from(packing > 0), factors.iter().any(Signed::is_negative)))
    }

    /// Multiplies every plaintext by one integer.
    fn times(&mut self, x: &Value, factor: &BigInt) -> Result<NodeId> {
        let count = self.ciphertexts(x);
        let magnitude = factor.abs();
        let node = match magnitude.is_one() {
            true => x.node,
            false => {
                let bits = factor.bits().max(1) as usize;
                let exponents = std::iter::repeat_n(magnitude, count);
                self.unsigned_powers(x.node, count, count, bits, exponents)?
            }
        };
        Ok(if factor.sign() == Sign::Minus { self.builder.push(Op::Inverse(node)) } else { node })
    }

    pub fn rescaled(&mut self, x: &Value, scale_bits: u32) -> Result<Value> {
        let shift = scale_bits - x.bounds.scale_bits;
        let node = self.times(x, &(BigInt::one() << shift))?;
        let mask = fixed::product(x.bounds.mask, f64::from(shift).exp2());
        Ok(Value { node, length: x.length, bounds: Bounds { scale_bits, mask, ..x.bounds } })
    }

    fn unpacked(&mut self, x: &Value) -> Result<Value> {
        if self.per_ciphertext(x) == 1 {
            return Ok(x.clone());
        }
        self.builder.charge(x.length * size_of::<BigInt>())?;
        self.scale_each(x, &vec![Number::ONE; x.length])
    }

    pub fn plaintext(&self, values: &[BigInt], first_slot: usize) -> BigUint {
        let packed =
            values.iter().rfold(BigInt::ZERO, |high, value| (high << self.shift(1)) + value);
        let modulus = BigInt::from(self.context.level.plain_modulus.clone());
        (packed << self.shift(first_slot)).mod_floor(&modulus).into_parts().1
    }
}

impl Scheme for Lowering<'_> {
    const NAME: &'static str = "paillier";
    type Bounds = Bounds;
    type Operation = Op;

    fn builder(&mut self) -> &mut Builder<Op> {
        &mut self.builder
    }

    fn check_decrypts(&self, bounds: &Bounds) -> Result<()> {
        self.context.check_decrypts(bounds)
    }

    fn add(&mut self, a: &Value, b: &Value) -> Result<Value> {
        let scale_bits = a.bounds.scale_bits.max(b.bounds.scale_bits);
        let mut a = self.rescaled(a, scale_bits)?;
        let mut b = self.rescaled(b, scale_bits)?;
        if a.bounds.packed != b.bounds.packed {
            (a, b) = (self.unpacked(&a)?, self.unpacked(&b)?);
        }
        let bounds = Bounds {
            packed: a.bounds.packed && b.bounds.packed,
            range: fixed::sum(a.bounds.range, b.bounds.range),
            error: fixed::sum(a.bounds.error, b.bounds.error),
            mask: fixed::sum(a.bounds.mask, b.bounds.mask),
            scale_bits,
        };
        let count = self.ciphertexts(&a).max(self.ciphertexts(&b));
        let node = self.builder.push(Op::Product { sides: [a.node, b.node], repeat: 1, count });
        Ok(Value { node, length: a.length.max(b.length), bounds })
    }

    fn add_plain(&mut self, x: &Value, values: &[Number]) -> Result<Value> {
        let needed = fixed::exact_bits(values, self.context.parameters.scale_bits);
        let scale_bits = x.bounds.scale_bits.max(needed);
        let length = x.length.max(values.len());
        let mut bounds = Bounds { range: 0.0, error: 0.0, mask: 0.0, scale_bits, ..x.bounds };
        self.context.check_entry(&LedgerEntry {
            length,
            repeated: false,
            warning: None,
            bounds,
        })?;
        let slots = self.context.value_slots(&bounds);
        let count = self.context.ciphertext_count(length, &bounds);
        // Embedding takes s products of ciphertexts whose length also grows with s.
        let level = self.context.parameters.level as usize;
        let bytes = self.context.level.ciphertext_bytes();
        self.builder.charge(count * bytes * level * level + values.len() * size_of::<BigInt>())?;

        let mut plaintexts = Vec::with_capacity(count);
        for first in (0..length).step_by(slots.len()) {
            let is_repeat = values.len() == 1 && first > 0 && first + slots.len() <= length;
            if is_repeat {
                plaintexts.extend_from_within(..1);
                continue;
            }
            let mut mantissas = Vec::new();
            for position in first..length.min(first + slots.len()) {
                let value = Fixed::new(values[position % values.len()], scale_bits)?;
                bounds.range = bounds.range.max(value.magnitude);
                bounds.error = bounds.error.max(value.error);
                mantissas.push(value.mantissa);
            }
            plaintexts.push(self.plaintext(&mantissas, slots.start));
        }
        let constant = Value { node: self.builder.push(Op::Constant(plaintexts)), length, bounds };
        self.add(x, &constant)
    }

    fn scale(&mut self, x: &Value, factor: Number) -> Result<Value> {
        let Factors { mantissas, bounds } = self.factors(&[factor], 1, x.bounds)?;
        Ok(Value { node: self.times(x, &mantissas[0])?, length: x.length, bounds })
    }

    fn scale_each(&mut self, x: &Value, factors: &[Number]) -> Result<Value> {
        let Factors { mantissas, bounds } = self.factors(factors, 1, x.bounds)?;
        let size = self.exponent_size(x, &mantissas)?;
        let each = self.per_ciphertext(x);
        let slot = self.shift(1);
        let exponent = |index: usize| {
            mantissas
                .get(index)
                .map_or(BigInt::ZERO, |factor| factor << (slot * (each - 1 - index % each)))
        };
        let node = self.powers((x, false), x.length, size, exponent)?;
        Ok(Value { node, length: x.length, bounds: Bounds { packed: false, ..bounds } })
    }

    fn sum(&mut self, x: &Value) -> Result<Value> {
        self.context.check_room()?;
        let terms = x.length as f64;
        let each = self.per_ciphertext(x);
        let [range, error, mask] = [x.bounds.range, x.bounds.error, x.bounds.mask]
            .map(|bound| fixed::product(bound, terms));
        let bounds = Bounds { packed: false, range, error, mask, ..x.bounds };
        let total = Value { node: self.builder.push(Op::Total(x.node)), length: 1, bounds };
        let ones = (0..each).map(|slot| BigInt::one() << self.shift(slot)).sum();
        Ok(Value { node: self.times(&total, &ones)?, ..total })
    }

    fn matrix_product(&mut self, entries: &[Number], x: &Value) -> Result<Value> {
        let Factors { mantissas, bounds } = self.factors(entries, x.length, x.bounds)?;
        let size = self.exponent_size(x, &mantissas)?;
        let each = self.per_ciphertext(x);
        let slot = self.shift(1);
        let rows = entries.len() / x.length;
        let ciphertexts = self.ciphertexts(x);
        let exponent = |index: usize| {
            let row = &mantissas[index / ciphertexts * x.length..][..x.length];
            let factors = row[index % ciphertexts * each..].iter().zip((0..each).rev());
            factors.map(|(factor, place)| factor << (slot * place)).sum()
        };
        let node = self.powers((x, true), rows, size, exponent)?;
        Ok(Value { node, length: rows, bounds: Bounds { packed: false, ..bounds } })
    }

    fn disclose(&mut self, x: Value, disclosure: Disclosure) -> Result<Value> {
        match disclosure {
            Disclosure::ValuesWithoutOperands => self.conceal(&x),
            Disclosure::Values if self.has_partial_sums(&x) => self.mask(&x),
            _ => Ok(x),
        }
    }
}
