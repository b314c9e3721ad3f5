//! The account of large blocks that have been freed, and wait to be used again.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// The sizes of messages and their frames.
const SIZES: RangeInclusive<usize> = 128 << 10..=16 << 20;

/// What may wait however little is in use.
const SLACK_BYTES: usize = 16 << 20;

/// It bounds a search, and keeps the list itself from being a large block.
const MAX_BLOCKS: usize = 1024;

/// The size that a block is really given, if it is one to keep. There are eight for each power of two.
pub(super) fn size_class(size: usize) -> Option<usize> {
    SIZES.contains(&size).then(|| size.next_multiple_of(1 << (size.ilog2() - 3)))
}

/// Past the slack, they never hold more than is in use, nor raise the peak of both together.
pub(super) struct Spares<Block> {
    /// With their sizes. The latest is last, and the likeliest to be in a cache.
    blocks: VecDeque<(Block, usize)>,
    spare_bytes: usize,
    used_bytes: usize,
    /// Spare bytes that must go, to make up for new blocks.
    owed_bytes: usize,
}

impl<Block> Spares<Block> {
    pub const fn new() -> Self {
        Self { blocks: VecDeque::new(), spare_bytes: 0, used_bytes: 0, owed_bytes: 0 }
    }

    /// Counts a block as used. If there is none of this size, the caller makes one.
    pub fn take(&mut self, size: usize) -> Option<Block> {
        self.used_bytes += size;
        let Some(place) = self.blocks.iter().rposition(|&(_, own)| own == size) else {
            self.owed_bytes += size;
            return None;
        };
        self.spare_bytes -= size;
        self.blocks.remove(place).map(|(block, _)| block)
    }

    pub fn put(&mut self, block: Block, size: usize) {
        self.used_bytes -= size;
        self.spare_bytes += size;
        self.blocks.push_back((block, size));
    }

    /// The oldest block and its size, while there are too many.
    pub fn surplus(&mut self) -> Option<(Block, usize)> {
        let allowed = SLACK_BYTES + if self.owed_bytes > 0 { 0 } else { self.used_bytes };
        if self.spare_bytes <= allowed && self.blocks.len() <= MAX_BLOCKS {
            self.owed_bytes = 0;
            return None;
        }
        let (block, size) = self.blocks.pop_front()?;
        self.spare_bytes -= size;
        self.owed_bytes = self.owed_bytes.saturating_sub(size);
        Some((block, size))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_latest_block_of_the_size_is_used_again() {
        let (mut spares, sizes) = (Spares::new(), [1 << 20, 1 << 20, 2 << 20]);
        assert_eq!(sizes.map(|size| spares.take(size)), [None; 3]);
        sizes.into_iter().zip("abc".chars()).for_each(|(size, block)| spares.put(block, size));
        assert_eq!(spares.surplus(), None);
        assert_eq!([1 << 20; 3].map(|size| spares.take(size)), [Some('b'), Some('a'), None]);
    }

    proptest! {
        #[test]
        fn spares_stay_within_their_bounds(
            steps in prop::collection::vec(prop::option::weighted(0.55, SIZES), 0..2000),
        ) {
            let (mut spares, mut held, mut total, mut peak) = (Spares::new(), Vec::new(), 0, 0);
            for wanted in steps.iter().copied().chain(steps.iter().map(|_| None)) {
                if let Some(wanted) = wanted {
                    let size = size_class(wanted).unwrap();
                    prop_assert!(size >= wanted && size_class(size) == Some(size));
                    total += spares.take(size).map_or(size, |()| 0);
                    held.push(size);
                } else if let Some(size) = held.pop() {
                    spares.put((), size);
                }
                while let Some(((), size)) = spares.surplus() {
                    total -= size;
                }
                let used: usize = held.iter().sum();
                peak = used.max(peak);
                prop_assert!(total <= peak.min(2 * used) + SLACK_BYTES);
            }
        }
    }
}
