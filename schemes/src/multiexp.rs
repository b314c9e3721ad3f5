//! Multi-exponentiation: ∏ base^exponent modulo any odd number. Exponents must be public.

use std::collections::HashMap;

use hearth_kernels::big::{Layout, Powers, Table, Width};
use hearth_kernels::{Device, Work};
use num_bigint::BigUint;

use crate::{Result, ensure, refusal};

/// The most bits in a modulus.
pub const MAX_MODULUS_BITS: u64 = 24_576;
/// The most bits in a base, which is reduced first, or in an exponent.
pub const MAX_OPERAND_BITS: u64 = 65_536;
/// The most bases in a case.
pub const MAX_BASES: usize = 65_536;
/// The most bits in a case's exponents, once all are padded to the longest.
pub const MAX_TOTAL_EXPONENT_BITS: usize = 1 << 28;
/// The most cases in a request.
pub const MAX_CASES: usize = 1024;

/// One product of powers. 0⁰ and the empty product are 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MultiExp {
    /// Odd, and at least 3.
    pub modulus: BigUint,
    /// They need not be below the modulus.
    pub bases: Vec<BigUint>,
    /// One for each base.
    pub exponents: Vec<BigUint>,
}

/// What cases must share to run as one computation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Size {
    width: Width,
    bases: usize,
    exponent_bytes: usize,
}

fn size(case: &MultiExp) -> Result<Size> {
    let MultiExp { modulus, bases, exponents } = case;
    let bits = modulus.bits();
    ensure!(modulus.bit(0), InvalidInput, "the modulus is even; it must be odd");
    ensure!(bits > 1, InvalidInput, "the modulus is 1; it must be at least 3");
    let width = Width::for_bits(bits).filter(|_| bits <= MAX_MODULUS_BITS).ok_or_else(|| {
        refusal!(LimitExceeded, "the modulus has {bits} bits; the limit is {MAX_MODULUS_BITS}")
    })?;
    let count = bases.len();
    ensure!(
        count == exponents.len(),
        InvalidInput,
        "there are {count} bases but {} exponents",
        exponents.len()
    );
    ensure!(count <= MAX_BASES, LimitExceeded, "there are {count} bases; the limit is {MAX_BASES}");
    let longest = |numbers: &[BigUint]| numbers.iter().map(BigUint::bits).max().unwrap_or(0);
    for (name, bits) in [("a base", longest(bases)), ("an exponent", longest(exponents))] {
        ensure!(
            bits <= MAX_OPERAND_BITS,
            LimitExceeded,
            "{name} has {bits} bits; the limit is {MAX_OPERAND_BITS}"
        );
    }
    let exponent_bytes = 4 * longest(exponents).div_ceil(32) as usize;
    let total = 8 * exponent_bytes * count;
    ensure!(
        total <= MAX_TOTAL_EXPONENT_BITS,
        LimitExceeded,
        "the exponents have {total} bits when padded to the longest; the limit is \
         {MAX_TOTAL_EXPONENT_BITS}, so split the product"
    );
    Ok(Size { width, bases: count, exponent_bytes })
}

/// Checks a request's cases.
pub fn check(cases: &[MultiExp]) -> Result<()> {
    sizes(cases).map(drop)
}

fn sizes(cases: &[MultiExp]) -> Result<Vec<Size>> {
    let sized =
        |(index, case)| size(case).map_err(|refusal| refusal.at(format_args!("case {index}")));
    cases.iter().enumerate().map(sized).collect()
}

/// Cases of one size that are computed together.
pub struct Piece {
    /// Their positions in the request.
    pub positions: Vec<usize>,
    cases: Vec<MultiExp>,
    layout: Layout,
    exponent_bytes: usize,
}

/// Checks the cases and groups them into pieces of about `max_bytes` of device memory at most.
pub fn plan(cases: Vec<MultiExp>, max_bytes: usize) -> Result<Vec<Piece>> {
    let (mut pieces, mut open) = (Vec::<Piece>::new(), HashMap::<Size, usize>::new());
    for (position, (size, case)) in sizes(&cases)?.into_iter().zip(cases).enumerate() {
        let has_room =
            |&index: &usize| pieces[index].bytes() + pieces[index].case_bytes() <= max_bytes;
        let index = open.get(&size).copied().filter(has_room).unwrap_or_else(|| {
            let Size { width, bases, exponent_bytes } = size;
            let layout = Layout::cheapest(width, bases, 8 * exponent_bytes, 1, max_bytes / 2);
            pieces.push(Piece { positions: Vec::new(), cases: Vec::new(), layout, exponent_bytes });
            pieces.len() - 1
        });
        open.insert(size, index);
        pieces[index].positions.push(position);
        pieces[index].cases.push(case);
    }
    Ok(pieces)
}

impl Piece {
    fn case_bytes(&self) -> usize {
        let numbers = (self.layout.bases + 4) * self.layout.width.digits() * 8;
        self.layout.bytes() + numbers + Powers::instance_bytes(self.layout, self.exponent_bytes)
    }

    /// The device memory that it needs while it runs.
    pub fn bytes(&self) -> usize {
        self.cases.len() * self.case_bytes()
    }

    /// Uploads the cases. Once the work has run in order, the [`Powers`] hold their results.
    pub fn start(
        self,
        device: &dyn Device,
    ) -> Result<(impl Iterator<Item = Work> + use<>, Powers)> {
        let tables: Vec<_> =
            self.cases.iter().map(|case| (&case.modulus, &case.bases[..])).collect();
        let table = Table::new(device, self.layout, &tables)?;
        let mut exponents =
            Vec::with_capacity(tables.len() * self.layout.bases * self.exponent_bytes);
        for exponent in self.cases.iter().flat_map(|case| &case.exponents) {
            let digits = exponent.iter_u32_digits();
            exponents.resize(exponents.len() + self.exponent_bytes - 4 * digits.len(), 0);
            digits.rev().for_each(|digit| exponents.extend(digit.to_be_bytes()));
        }
        let powers = Powers::new(device, &table, tables.len(), self.exponent_bytes, &exponents)?;
        Ok((table.work(device.info()).chain(powers.work(device.info())), powers))
    }
}
