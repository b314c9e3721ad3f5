//! One memory budget per device, with reference-counted buffers that are recycled by size.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::error::require;
use crate::{Error, Result};

const WORD: usize = size_of::<u64>();

/// Enough that two threads seldom return buffers to the same shard at once.
const SHARDS: usize = 16;

/// Storage obtained from the system.
pub(crate) enum Block {
    Host(RwLock<Box<[u64]>>),
    #[cfg(feature = "cuda")]
    Device(crate::cuda::Allocation),
    #[cfg(feature = "cuda")]
    Pinned(crate::cuda::Pinned),
}

type Allocator = Box<dyn Fn(usize) -> Result<Block> + Send + Sync>;

/// A device's memory. Objects, tables and scratch all count against its budget.
pub struct Arena {
    pool: Mutex<Pool>,
    budget: usize,
    allocator: Allocator,
}

/// Sizes are in words.
#[derive(Default)]
struct Pool {
    leased: usize,
    cached: usize,
    free: BTreeMap<usize, Vec<Block>>,
    shards: [Arc<FreeListShard>; SHARDS],
    next_shard: usize,
}

/// Where dropped buffers wait for the pool, each with its size class and its block if it got one.
/// Taking the pool's own lock for every one would hold many cores to 750,000 results a second.
#[derive(Default)]
#[repr(align(64))]
struct FreeListShard(Mutex<Vec<(usize, Option<Block>)>>);

/// Sixteen sizes per power of two, so rounding wastes under 7%.
fn size_class(words: usize) -> usize {
    let step = 1 << words.max(512).ilog2().saturating_sub(4);
    words.max(1).div_ceil(step).saturating_mul(step)
}

impl Pool {
    fn empty_shards(&mut self) {
        for shard in &self.shards {
            for (class, block) in shard.0.lock().drain(..) {
                self.leased -= class;
                if let Some(block) = block {
                    self.cached += class;
                    self.free.entry(class).or_default().push(block);
                }
            }
        }
    }

    /// Buffers that are made together tend to be dropped together, so they share one.
    fn next_shard(&mut self) -> Arc<FreeListShard> {
        self.next_shard = (self.next_shard + 1) % SHARDS;
        self.shards[self.next_shard].clone()
    }

    fn take(&mut self, class: usize) -> Option<Block> {
        let block = self.free.get_mut(&class)?.pop()?;
        self.cached -= class;
        Some(block)
    }

    /// Gives up cached blocks, largest first, until the pool holds at most `limit` words.
    fn shrink_to(&mut self, limit: usize) -> Vec<Block> {
        let mut evicted = Vec::new();
        for (class, blocks) in self.free.iter_mut().rev() {
            while self.leased + self.cached > limit {
                let Some(block) = blocks.pop() else { break };
                self.cached -= class;
                evicted.push(block);
            }
        }
        evicted
    }
}

impl Arena {
    pub(crate) fn new(budget_bytes: usize, allocator: Allocator) -> Self {
        Self { pool: Mutex::default(), budget: budget_bytes / WORD, allocator }
    }

    /// The pool, with everything that has been dropped so far.
    fn pool(&self) -> MutexGuard<'_, Pool> {
        let mut pool = self.pool.lock();
        pool.empty_shards();
        pool
    }

    /// The most bytes that can be in use at once.
    pub fn budget(&self) -> usize {
        self.budget * WORD
    }

    /// Bytes held by live buffers.
    pub fn used(&self) -> usize {
        self.pool().leased * WORD
    }

    /// Gives the blocks of dropped buffers back to the system, which may be slow.
    pub fn trim(&self) {
        let evicted = self.pool().shrink_to(0);
        drop(evicted);
    }

    /// Fails unless `count` buffers of `words` words would fit now. It reserves nothing.
    pub(crate) fn check_room(&self, count: usize, words: usize) -> Result<()> {
        self.check_free(&self.pool(), size_class(words).saturating_mul(count), 0)
    }

    fn check_free(&self, pool: &Pool, needed: usize, headroom: usize) -> Result<()> {
        let sizes = [needed, (self.budget - pool.leased).saturating_sub(headroom), self.budget];
        let [needed, free, budget] = sizes.map(|words| words.saturating_mul(WORD));
        if needed <= free { Ok(()) } else { Err(Error::OutOfMemory { needed, free, budget }) }
    }

    /// A buffer of `words` words. It is not cleared and may hold another caller's data.
    pub fn allocate(&self, words: usize) -> Result<Buffer> {
        Ok(self.allocate_all(&[words])?.swap_remove(0))
    }

    /// One buffer for each size, or none at all.
    pub fn allocate_all(&self, sizes: &[usize]) -> Result<Vec<Buffer>> {
        self.allocate_leaving(sizes, 0)
    }

    /// One buffer for each size, or none unless `headroom` bytes would stay free.
    pub fn allocate_leaving(&self, sizes: &[usize], headroom: usize) -> Result<Vec<Buffer>> {
        let needed = sizes.iter().fold(0, |sum, &words| size_class(words).saturating_add(sum));
        let mut leases = Vec::with_capacity(sizes.len());
        let mut pool = self.pool();
        self.check_free(&pool, needed, headroom / WORD)?;
        pool.leased += needed;
        let shard = pool.next_shard();
        leases.extend(sizes.iter().map(|&words| Lease {
            shard: shard.clone(),
            block: pool.take(size_class(words)),
            words,
        }));
        let evicted = pool.shrink_to(self.budget);
        drop(pool);
        drop(evicted);

        for lease in leases.iter_mut().filter(|lease| lease.block.is_none()) {
            lease.block = Some(self.new_block(size_class(lease.words))?);
        }
        Ok(leases.into_iter().map(|lease| Buffer(Arc::new(lease))).collect())
    }

    /// A block from the system. If another process has left too little, the cached blocks make way.
    fn new_block(&self, words: usize) -> Result<Block> {
        let block = (self.allocator)(words);
        if !matches!(block, Err(Error::OutOfMemory { .. })) {
            return block;
        }
        self.trim();
        (self.allocator)(words)
    }
}

struct Lease {
    shard: Arc<FreeListShard>,
    block: Option<Block>,
    words: usize,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.shard.0.lock().push((size_class(self.words), self.block.take()));
    }
}

/// Words of device memory, returned to the arena when the last clone is dropped.
#[derive(Clone)]
pub struct Buffer(Arc<Lease>);

impl Buffer {
    /// The length in 64-bit words.
    pub fn words(&self) -> usize {
        self.0.words
    }

    /// The length in bytes.
    pub fn bytes(&self) -> usize {
        self.words() * WORD
    }

    pub(crate) fn check_span(&self, offset: usize, length: usize) -> Result<()> {
        require(offset.saturating_add(length) <= self.bytes(), "a copy past the end of a buffer")
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether it is in host memory that a GPU reaches over its link.
    pub(crate) fn is_pinned(&self) -> bool {
        match &self.0.block {
            #[cfg(feature = "cuda")]
            Some(Block::Pinned(_)) => true,
            _ => false,
        }
    }

    /// The storage of a CPU buffer, which may be longer than [`Self::words`].
    pub(crate) fn host(&self) -> Result<&RwLock<Box<[u64]>>> {
        match &self.0.block {
            Some(Block::Host(words)) => Ok(words),
            _ => Err(Error::Malformed("a buffer of another device")),
        }
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn address(&self) -> Result<u64> {
        match &self.0.block {
            Some(Block::Device(allocation)) => Ok(allocation.address()),
            Some(Block::Pinned(pinned)) => Ok(pinned.address()),
            _ => Err(Error::Malformed("a buffer of another device")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    fn counting_arena(words: usize) -> (Arena, Arc<AtomicUsize>) {
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = calls.clone();
        let allocator = move |words| {
            counter.fetch_add(1, Relaxed);
            Ok(Block::Host(RwLock::new(vec![0; words].into())))
        };
        (Arena::new(words * WORD, Box::new(allocator)), calls)
    }

    #[test]
    fn a_released_buffer_is_reused() {
        let (arena, calls) = counting_arena(4096);
        for _ in 0..10 {
            assert_eq!(arena.allocate(1000).unwrap().words(), 1000);
        }
        assert_eq!((calls.load(Relaxed), arena.used()), (1, 0));
    }

    #[test]
    fn what_any_thread_has_dropped_can_be_had_at_once() {
        const THREADS: usize = 4;
        let (arena, calls) = counting_arena(THREADS * 8 * 512);
        let churn = || (0..2000).for_each(|_| drop(arena.allocate_all(&[512; 8]).unwrap()));
        std::thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(churn)));
        assert_eq!(arena.used(), 0);
        assert!(calls.load(Relaxed) <= THREADS * 8);
    }

    #[test]
    fn a_request_past_the_budget_takes_nothing() {
        let (arena, _) = counting_arena(4096);
        for sizes in [&[2048, 2048, 1][..], &[usize::MAX, usize::MAX]] {
            assert!(matches!(arena.allocate_all(sizes), Err(Error::OutOfMemory { .. })));
            assert_eq!(arena.used(), 0);
        }
    }

    #[test]
    fn cached_blocks_make_way_for_other_sizes() {
        let (arena, _) = counting_arena(4096);
        drop(arena.allocate_all(&[1024; 4]).unwrap());
        let _whole = arena.allocate(4096).unwrap();
        assert_eq!(arena.pool().cached, 0);
    }

    #[test]
    fn cached_blocks_make_way_when_the_system_is_short() {
        let calls = AtomicUsize::new(0);
        let allocator = move |words| match calls.fetch_add(1, Relaxed) {
            1 => Err(Error::OutOfMemory { needed: words * WORD, free: 0, budget: 0 }),
            _ => Ok(Block::Host(RwLock::new(vec![0; words].into()))),
        };
        let arena = Arena::new(4096 * WORD, Box::new(allocator));
        drop(arena.allocate(1024).unwrap());
        let _other = arena.allocate(2048).unwrap();
        assert_eq!(arena.pool().cached, 0);
    }

    #[test]
    fn trimming_frees_what_was_dropped_and_nothing_else() {
        let (arena, _) = counting_arena(4096);
        let _held = arena.allocate_all(&[1024; 3]).unwrap().swap_remove(0);
        arena.trim();
        assert_eq!(arena.used(), 1024 * WORD);
        assert_eq!(arena.pool().cached, 0);
    }

    #[test]
    fn headroom_stays_free() {
        let (arena, _) = counting_arena(4096);
        assert!(arena.allocate_leaving(&[2048, 2048], WORD).is_err());
        assert!(arena.allocate_leaving(&[2048, 1024], 1024 * WORD).is_ok());
    }

    #[test]
    fn a_failed_allocation_returns_its_reservation() {
        let arena = Arena::new(1 << 20, Box::new(|_| Err(Error::Fault("broken".into()))));
        assert!(arena.allocate_all(&[100, 200]).is_err());
        assert_eq!(arena.used(), 0);
    }
}
