//! Dividing one instance among threads. Every part repeats some of the squarings.

use num_bigint::BigUint;
use num_traits::ToPrimitive;

use super::walk::{Chunk, Lookup};
use super::{Kind, Width};
use crate::{DeviceInfo, DeviceKind};

const MAX_CHUNKS: usize = 64;

/// How the instances of a table of subsets are divided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Only where it wastes little, because others are waiting for the device.
    ForThroughput,
    /// Whatever finishes soonest on an idle device.
    ForLatency,
    /// Into this many runs of rows, of equal length.
    EqualChunks(usize),
    /// Into this many runs of rows, of equal work: higher rows need more squarings afterwards.
    BalancedChunks(usize),
}

pub(super) enum Division {
    /// Each part takes some of the groups.
    Groups(usize),
    /// The rows at which chunks begin, and then the end.
    Rows(Vec<u32>),
}

impl Split {
    pub(super) fn divide(
        self,
        lookup: &Lookup,
        instances: usize,
        width: Width,
        device: &DeviceInfo,
    ) -> Division {
        let (room, groups) =
            (Kind::Walk.concurrency(width, device) / instances, lookup.groups as usize);
        match self {
            // A part of 32 groups wastes 3%, and a job that leaves a GPU all but idle wastes nothing.
            Self::ForThroughput => {
                Division::Groups(room.min(groups / 32).max((room / 256).min(groups)).max(1))
            }
            Self::ForLatency => {
                // A GPU's chains slow down once several warps share a scheduler.
                let threads = if device.kind == DeviceKind::Cpu { room } else { room / 4 }.max(1);
                let (parts, bounds) = (threads.min(groups), fewest_chunks(lookup, threads));
                let by_groups = lookup.rows * (lookup.window + groups.div_ceil(parts) as u32);
                let is_shorter = Chunk::longest(lookup, &bounds) < by_groups;
                if is_shorter { Division::Rows(bounds) } else { Division::Groups(parts) }
            }
            Self::EqualChunks(count) => Division::Rows(bounds(lookup, count, |i| i.into())),
            Self::BalancedChunks(count) => Division::Rows(balanced(lookup, count)),
        }
    }
}

impl Chunk {
    pub(super) fn longest(lookup: &Lookup, bounds: &[u32]) -> u32 {
        let steps = |ends: &[u32]| {
            (ends[1] - ends[0]) * lookup.groups + (lookup.rows - ends[0]) * lookup.window
        };
        bounds.windows(2).map(steps).max().unwrap_or(1)
    }
}

/// Boundaries in proportion to `weight` of 0 to `count`, leaving out empty chunks.
fn bounds(lookup: &Lookup, count: usize, weight: impl Fn(u32) -> BigUint) -> Vec<u32> {
    let count = count.clamp(1, MAX_CHUNKS) as u32;
    let (whole, rows) = (weight(count), lookup.rows);
    let bound = |i| (weight(i) * rows / &whole).to_u32().unwrap_or(rows);
    let mut bounds: Vec<_> = (0..=count).map(bound).collect();
    bounds.dedup();
    bounds
}

/// With k groups and w squarings a row, each chunk is (k + w)/k times as long as the one above
/// (Topçuoğlu, Kaya and Savaş).
fn balanced(lookup: &Lookup, count: usize) -> Vec<u32> {
    let (k, w) = (BigUint::from(lookup.groups), lookup.window);
    let last = count.clamp(1, MAX_CHUNKS) as u32;
    bounds(lookup, count, |i| (&k + w).pow(i) * k.pow(last - i) - k.pow(last))
}

/// Balanced chunks, but no more than still gain 3%: they approach the chain of squarings quickly.
fn fewest_chunks(lookup: &Lookup, threads: usize) -> Vec<u32> {
    let shrinking = f64::from(lookup.groups) / f64::from(lookup.groups + lookup.window);
    balanced(lookup, threads.min(0.03f64.log(shrinking).ceil() as usize))
}

#[test]
fn balanced_chunks_have_equal_work() {
    let lookup =
        Lookup { groups: 2, index_bits: 8, window: 1, rows: 4096, per_table: 1, entry_span: 1 };
    let bounds = balanced(&lookup, 4);
    assert_eq!(bounds, [0, 504, 1260, 2394, 4096]);
    assert_eq!(Chunk::longest(&lookup, &bounds), 5106);
    assert_eq!(balanced(&Lookup { rows: 2, ..lookup }, 16), [0, 1, 2]);
}
