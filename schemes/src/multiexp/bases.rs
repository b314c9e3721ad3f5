//! Bases that are registered once, and used with many lists of exponents.

use std::ops::Range;

use hearth_kernels::big::{MultiExpStrategy, Numbers, PowerTable, Recorder, Residues, Width};
use num_bigint::BigUint;

use super::{MAX_CASES, check_count, check_modulus, check_operand, check_total};
use crate::{Result, ensure};

/// A table that is kept is taken to be used this often.
const EXPECTED_USES: u64 = 1024;

/// What is public about registered bases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BasesShape {
    /// Odd, and at least 3.
    pub modulus: BigUint,
    /// The number of bases.
    pub count: usize,
    /// The bytes in each base as it is sent.
    pub width: usize,
    /// The exponents to keep a table for, or 0 for no table.
    pub exponent_bits: usize,
}

impl BasesShape {
    /// Refuses a bad modulus, and sizes past the limits.
    pub fn check(&self) -> Result<Width> {
        let width = check_modulus(&self.modulus)?;
        ensure!(self.count > 0 && self.width > 0, InvalidInput, "there are no bases to register");
        check_count(self.count)?;
        check_operand("a base", 8 * self.width as u64)?;
        check_operand("an exponent", self.exponent_bits as u64)?;
        Ok(width)
    }

    /// The table of at most `max_bytes` to keep. One serves only requests that can carry an exponent
    /// for every base.
    fn kept_layout(&self, max_bytes: usize) -> Result<Option<MultiExpStrategy>> {
        let width = self.check()?;
        let bits = self.exponent_bits.next_multiple_of(8);
        let is_usable = bits > 0 && check_total(self.count, bits / 8).is_ok();
        Ok(is_usable
            .then(|| MultiExpStrategy::cheapest(width, self.count, bits, EXPECTED_USES, max_bytes)))
    }

    /// The memory that they take, with a table of at most `max_bytes`.
    pub fn bytes(&self, max_bytes: usize) -> Result<usize> {
        Ok(self.count * self.check()?.bytes()
            + self.kept_layout(max_bytes)?.map_or(0, |layout| layout.bytes()))
    }

    /// The number of cases in `count` exponents of `width` bytes, for the bases in `range`.
    pub fn check_use(&self, range: &Range<usize>, count: usize, width: usize) -> Result<usize> {
        ensure!(
            !range.is_empty() && range.end <= self.count,
            InvalidInput,
            "bases {range:?} are not among the {} that were registered",
            self.count
        );
        let bases = range.len();
        let cases = count / range.len();
        ensure!(
            cases > 0 && cases * bases == count,
            InvalidInput,
            "{count} exponents do not make whole cases of {bases} bases"
        );
        ensure!(
            cases <= MAX_CASES,
            LimitExceeded,
            "there are {cases} cases; the limit is {MAX_CASES}"
        );
        check_operand("an exponent", 8 * width as u64)?;
        check_total(bases, width).map(|()| cases)
    }
}

/// Registered bases on a device.
#[derive(Clone)]
pub struct Bases {
    /// Their description.
    pub shape: BasesShape,
    numbers: Numbers,
    kept: Option<PowerTable>,
}

impl Bases {
    /// Takes over uploaded bases, and builds a table of at most `max_bytes` if one is asked for.
    pub fn new(
        recorder: &mut Recorder,
        shape: BasesShape,
        uploaded: &Residues,
        max_bytes: usize,
    ) -> Result<Self> {
        let numbers = recorder.to_montgomery(uploaded)?;
        let layout = shape.kept_layout(max_bytes)?;
        let kept = layout.map(|layout| recorder.table(&numbers, 1, layout)).transpose()?;
        Ok(Self { shape, numbers, kept })
    }

    /// The cheaper of the kept table and a new one of at most `max_bytes`, for `cases` lists of
    /// exponents of `width` bytes. With it comes the memory that a new table needs.
    pub fn layout(
        &self,
        bases: usize,
        cases: usize,
        width: usize,
        max_bytes: usize,
    ) -> (MultiExpStrategy, usize) {
        let size = self.numbers.moduli().width();
        let uses = cases as u64;
        let new = MultiExpStrategy::cheapest(size, bases, 8 * width, uses, max_bytes);
        let kept = self.kept.as_ref().map(PowerTable::layout).filter(|kept| {
            let fits = kept.bases == bases && kept.exponent_bits >= 8 * width;
            fits && kept.products(0, uses) <= new.products(1, uses)
        });
        kept.map_or((new, new.bytes() + bases * size.bytes()), |kept| (kept, 0))
    }

    /// The table of that layout, for the bases from `first` on.
    pub fn table(
        &self,
        recorder: &mut Recorder,
        layout: MultiExpStrategy,
        first: usize,
    ) -> Result<PowerTable> {
        if let Some(kept) = self.kept.as_ref().filter(|kept| kept.layout() == layout) {
            return Ok(kept.clone());
        }
        let bases = recorder.excerpt(&self.numbers, first..first + layout.bases)?;
        Ok(recorder.table(&bases, 1, layout)?)
    }
}
