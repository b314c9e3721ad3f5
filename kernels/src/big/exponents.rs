//! Resident exponents, and the stages that arrange their digits. Mirrored in
//! `cuda/big/digits.cuh`.

use bytemuck::{Pod, Zeroable};

use crate::error::require;
use crate::{Buffer, Device, Result};

/// Big-endian exponents, as records of equal length.
///
/// An *instance* is one product of powers. Consecutive records, one for each base, make one
/// instance; if they are cut into stripes, they make one for each stripe. Records past the last,
/// and bytes past a record's end, count as zero.
#[derive(Clone)]
pub struct Exponents {
    pub(super) buffer: Buffer,
    pub(super) records: usize,
    pub(super) record_bytes: usize,
    pub(super) stripe_bytes: usize,
}

impl Exponents {
    /// Room for `records` records. All must be written before they are used.
    pub fn allocate(device: &dyn Device, records: usize, record_bytes: usize) -> Result<Self> {
        require(records.max(record_bytes) < 1 << 31, "too many exponents, or too long")?;
        let buffer = device.arena().allocate((records * record_bytes).div_ceil(8))?;
        Ok(Self { buffer, records, record_bytes, stripe_bytes: record_bytes })
    }

    /// Writes `bytes`, starting at byte `offset` of all the records.
    pub fn write(&self, device: &dyn Device, offset: usize, bytes: &[u8]) -> Result<()> {
        device.write(&self.buffer, offset, bytes)
    }

    /// Uploads exponents of `width` bytes each.
    pub fn upload(device: &dyn Device, width: usize, bytes: &[u8]) -> Result<Self> {
        let exponents = Self::allocate(device, bytes.len().checked_div(width).unwrap_or(0), width)?;
        exponents.write(device, 0, bytes).map(|()| exponents)
    }

    /// The same records, each cut into exponents of `stripe_bytes`.
    pub fn in_stripes(&self, stripe_bytes: usize) -> Self {
        Self { stripe_bytes: stripe_bytes.max(1), ..self.clone() }
    }

    /// The exponents in each record.
    pub fn stripes(&self) -> usize {
        self.record_bytes.div_ceil(self.stripe_bytes.max(1)).max(1)
    }
}

/// How exponents are cut up. Each has `teeth` pieces, and each piece is a *term* with `rows` digits
/// of `window` bits. Teeth and rows count from the most significant.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Digits {
    pub bases: u32,
    pub teeth: u32,
    pub rows: u32,
    pub window: u32,
    pub records: u32,
    pub record_bytes: u32,
    pub stripes: u32,
    pub stripe_bytes: u32,
    pub first_instance: u32,
}

impl Digits {
    pub fn terms(&self) -> u32 {
        self.bases * self.teeth
    }

    fn get(&self, exponents: &[u8], instance: u32, term: u32, row: u32) -> u32 {
        let instance = self.first_instance + instance;
        let record = instance / self.stripes * self.bases + term / self.teeth;
        if record >= self.records {
            return 0;
        }
        let bytes = &exponents[record as usize * self.record_bytes as usize..];
        let stripe_end = (instance % self.stripes + 1) * self.stripe_bytes;
        let low_bit = ((self.teeth - term % self.teeth) * self.rows - 1 - row) * self.window;
        let mut field = 0;
        for byte in low_bit / 8..(low_bit + self.window).div_ceil(8).min(self.stripe_bytes) {
            if stripe_end - byte <= self.record_bytes {
                field |= u32::from(bytes[(stripe_end - 1 - byte) as usize])
                    << (8 * (byte - low_bit / 8));
            }
        }
        field >> (low_bit % 8) & ((1 << self.window) - 1)
    }
}

/// Joins the digits of a group's terms into a table index, the first term lowest. An item is one
/// row of one group of one instance.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Index {
    pub digits: Digits,
    pub group_size: u32,
    pub groups: u32,
}

impl Index {
    pub fn get(&self, exponents: &[u8], item: u32) -> u32 {
        let Self { digits, group_size, groups } = *self;
        let (list, row) = (item / digits.rows, item % digits.rows);
        let terms = (list % groups * group_size..digits.terms()).zip(0..group_size);
        terms.fold(0, |index, (term, member)| {
            index | digits.get(exponents, list / groups, term, row) << (member * digits.window)
        })
    }
}

/// Orders one row of one instance by digit. An item writes one *schedule*: a counter for each
/// digit, as scratch, then `runs` runs. A run has `run` entries, then the falls that come after it.
///
/// The entries are the terms of the highest digit, a fall, the terms of the next, and so on. The
/// order within a digit is up to the device.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Sort {
    pub digits: Digits,
    pub run: u32,
    pub runs: u32,
}

impl Sort {
    pub const FALL: u32 = u32::MAX;
    /// Stands for a term whose digit is zero, and pads the last run.
    pub const SKIP: u32 = u32::MAX - 1;

    /// The words in a schedule.
    pub fn words(&self) -> usize {
        (1 << self.digits.window) + (self.runs * (self.run + 1)) as usize
    }

    pub fn run_start(&self, schedule: u32, run: u32) -> usize {
        schedule as usize * self.words()
            + (1 << self.digits.window)
            + (run * (self.run + 1)) as usize
    }

    pub fn write(&self, exponents: &[u8], item: u32, schedule: &mut [u32]) {
        let Self { digits, run, runs } = *self;
        let (next, entries) = schedule.split_at_mut(1 << digits.window);
        let mut place = |position: u32, entry, falls_left| {
            let slot = (position + position / run) as usize;
            entries[slot] = entry;
            if position % run == run - 1 {
                entries[slot + 1] = falls_left;
            }
        };
        let digit = |term| digits.get(exponents, item / digits.rows, term, item % digits.rows);
        let row: Vec<_> = (0..digits.terms()).map(digit).collect();
        next.fill(0);
        row.iter().for_each(|&digit| next[digit as usize] += 1);

        let mut position = 0;
        for digit in (1..next.len()).rev() {
            position += std::mem::replace(&mut next[digit], position);
            place(position, Self::FALL, digit as u32 - 1);
            position += 1;
        }
        (position..run * runs).for_each(|position| place(position, Self::SKIP, 0));
        for (term, digit) in (0..).zip(row).filter(|&(_, digit)| digit > 0) {
            place(next[digit as usize], term, digit);
            next[digit as usize] += 1;
        }
    }
}
