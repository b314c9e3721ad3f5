//! Stages that are chains of products. Mirrored in `cuda/big/chain.cuh`.
//!
//! A stage has *items*, which run in parallel. Each owns a span of the output, and takes *steps* in
//! turn. A step multiplies two numbers into its span, so a chain can stop and resume anywhere.

use bytemuck::{Pod, Zeroable};

use super::{Constant, Kind};

/// Where a factor comes from. The numbers count whole numbers, not digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factor {
    /// Within the item's span.
    Own(u32),
    Input(u32),
    PowerTable(u32),
    Constant(Constant),
}

pub(crate) const ONE: Factor = Factor::Constant(Constant::One);

/// The place in the span that a step writes, and its two factors.
pub(crate) type Product = (u32, [Factor; 2]);

pub(crate) trait Chain: Send + Sync {
    fn kind(&self) -> Kind;

    /// The numbers that each item writes.
    fn span(&self) -> u32 {
        1
    }

    fn steps(&self) -> u32 {
        1
    }

    /// Whether a GPU multiplies by its table's twins.
    fn uses_twins(&self) -> bool {
        false
    }

    /// `words` is the input, for the stages that read it as indices.
    fn product(&self, item: u32, step: u32, words: &[u32]) -> Product;
}

/// Multiplies each number by a constant of its modulus.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Convert {
    pub entering: u32,
}

impl Chain for Convert {
    fn kind(&self) -> Kind {
        Kind::Convert
    }

    fn product(&self, item: u32, _: u32, _: &[u32]) -> Product {
        let constant = if self.entering == 1 { Constant::RadixSquared } else { Constant::PlainOne };
        (0, [Factor::Input(item), Factor::Constant(constant)])
    }
}

/// Item i takes number (i / `repeat` + `offset`) mod `period`, or 1 if there is no such number.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pick {
    pub repeat: u32,
    pub offset: u32,
    pub period: u32,
    pub count: u32,
}

impl Pick {
    fn factor(&self, item: u32, source: fn(u32) -> Factor) -> Factor {
        let index = (item / self.repeat + self.offset) % self.period;
        if index < self.count { source(index) } else { ONE }
    }
}

/// Multiplies a number of the input by one of the table.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pair {
    pub left: Pick,
    pub right: Pick,
}

impl Chain for Pair {
    fn kind(&self) -> Kind {
        Kind::Pair
    }

    fn product(&self, item: u32, _: u32, _: &[u32]) -> Product {
        (0, [self.left.factor(item, Factor::Input), self.right.factor(item, Factor::PowerTable)])
    }
}

/// The input is lists of `length` terms, `stride` numbers apart. An item multiplies one `run` of a
/// list, squaring `squarings` times before each term after the first.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Fold {
    pub length: u32,
    pub run: u32,
    pub stride: u32,
    pub squarings: u32,
}

impl Chain for Fold {
    fn kind(&self) -> Kind {
        Kind::Fold
    }

    fn steps(&self) -> u32 {
        ((self.run - 1) * (self.squarings + 1)).max(1)
    }

    fn product(&self, item: u32, step: u32, _: &[u32]) -> Product {
        let runs = self.length.div_ceil(self.run);
        let (list, first) = (item / runs, item % runs * self.run);
        let term = |offset| match offset < self.run && first + offset < self.length {
            true => Factor::Input((list * self.length + first + offset) * self.stride),
            false => ONE,
        };
        let so_far = if step == 0 { term(0) } else { Factor::Own(0) };
        let is_squaring = self.run > 1 && step % (self.squarings + 1) < self.squarings;
        (0, [so_far, if is_squaring { so_far } else { term(step / (self.squarings + 1) + 1) }])
    }
}

/// Writes x^(2^(`gap`·k)) for k from `teeth` − 1 down to 0.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Spread {
    pub teeth: u32,
    pub gap: u32,
}

impl Chain for Spread {
    fn kind(&self) -> Kind {
        Kind::Spread
    }

    fn span(&self) -> u32 {
        self.teeth
    }

    fn steps(&self) -> u32 {
        1 + (self.teeth - 1) * self.gap
    }

    fn product(&self, item: u32, step: u32, _: &[u32]) -> Product {
        let Some(done) = step.checked_sub(1) else {
            return (self.teeth - 1, [Factor::Input(item), ONE]);
        };
        let target = self.teeth - 2 - done / self.gap;
        (target, [Factor::Own(target + u32::from(done % self.gap == 0)); 2])
    }
}

/// Tabulates every subset product of each group. An item owns the entries that share the top
/// `prefix_bits` of their index. It computes the first directly, and each of the others from an
/// earlier one of its own, so items never wait for each other. Twins follow the same steps from the twin
/// of 1, in turn with their entries.
///
/// The input has `window` powers of each of a table's `terms`, as [`Spread`] writes them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Straus {
    pub terms: u32,
    pub window: u32,
    pub group_size: u32,
    pub groups: u32,
    pub prefix_bits: u32,
    /// The numbers in an entry: 2 if it has a twin, or else 1.
    pub entry_span: u32,
}

impl Straus {
    fn low_bits(&self) -> u32 {
        self.group_size * self.window - self.prefix_bits
    }

    /// What one bit of an index stands for. The last group is filled up with ones.
    fn generator(&self, item: u32, bit: u32) -> Factor {
        let group = item >> self.prefix_bits;
        let term = group % self.groups * self.group_size + bit / self.window;
        if term >= self.terms {
            return ONE;
        }
        let last = (group / self.groups * self.terms + term + 1) * self.window - 1;
        Factor::Input(last - bit % self.window)
    }
}

impl Chain for Straus {
    fn kind(&self) -> Kind {
        Kind::Straus
    }

    fn span(&self) -> u32 {
        self.entry_span << self.low_bits()
    }

    fn steps(&self) -> u32 {
        self.entry_span * self.prefix_bits + self.span()
    }

    fn product(&self, item: u32, step: u32, _: &[u32]) -> Product {
        let place_in_entry = step % self.entry_span;
        let turn = step / self.entry_span;
        let place = |entry| entry * self.entry_span + place_in_entry;
        if turn > self.prefix_bits {
            let entry = turn - self.prefix_bits;
            let added = self.generator(item, entry.trailing_zeros());
            return (place(entry), [Factor::Own(place(entry & (entry - 1))), added]);
        }
        let first = place(0);
        match turn.checked_sub(1) {
            None if place_in_entry == 1 => (first, [Factor::Constant(Constant::TwinOfOne), ONE]),
            None => (first, [ONE, ONE]),
            Some(bit) if item >> bit & 1 == 0 => (first, [Factor::Own(first), ONE]),
            Some(bit) => (first, [Factor::Own(first), self.generator(item, self.low_bits() + bit)]),
        }
    }
}
