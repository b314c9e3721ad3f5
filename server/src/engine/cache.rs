//! A cache of what takes device memory and can always be built again.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use hearth_schemes::{Refusal, Result};
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};

/// Every entry weighs at least this share of the capacity, which bounds their number.
const MAX_ENTRIES: usize = 256;

/// Microseconds since some start. Whatever can be evicted notes its last use by this.
pub(crate) fn clock() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

struct Cached<Value> {
    /// Whoever holds a clone is using it.
    value: Arc<Value>,
    weight: u64,
    used_at: AtomicU64,
}

#[derive(Clone)]
struct ByWeight;

impl<Key, Value> Weighter<Key, Arc<Cached<Value>>> for ByWeight {
    fn weight(&self, _: &Key, cached: &Arc<Cached<Value>>) -> u64 {
        cached.weight
    }
}

/// The values that have been idle longest make way for a new one. A value that is removed lives on until
/// those who use it have finished.
pub(crate) struct DeviceCache<Key, Value> {
    values: Cache<Key, Arc<Cached<Value>>, ByWeight>,
    capacity: u64,
}

impl<Key: Clone + Eq + Hash, Value> DeviceCache<Key, Value> {
    pub fn new(capacity: usize) -> anyhow::Result<Self> {
        // The library must never evict. It would take a new value first, which is the next to be used.
        let options = OptionsBuilder::new()
            .shards(1)
            .estimated_items_capacity(MAX_ENTRIES)
            .weight_capacity(u64::MAX / 2)
            .build()?;
        let hasher = DefaultHashBuilder::default();
        let values = Cache::with_options(options, ByWeight, hasher, DefaultLifecycle::default());
        Ok(Self { values, capacity: capacity as u64 })
    }

    /// The value for `key`, which takes `bytes`. Callers that miss together wait for one `build`, and
    /// if its caller goes away, the next takes over.
    pub async fn get(
        &self,
        key: &Key,
        bytes: usize,
        build: impl Future<Output = Result<Value>>,
    ) -> Result<Arc<Value>> {
        let weight = (bytes as u64).max(self.capacity / MAX_ENTRIES as u64);
        let built = async {
            let value = Box::pin(build).await?.into();
            self.shrink(|_| true, self.capacity.saturating_sub(weight));
            Ok::<_, Refusal>(Arc::new(Cached { value, weight, used_at: clock().into() }))
        };
        let cached = self.values.get_or_insert_async(key, built).await?;
        cached.used_at.store(clock(), Relaxed);
        Ok(cached.value.clone())
    }

    /// The value for `key`, if it is there.
    pub fn cached(&self, key: &Key) -> Option<Arc<Value>> {
        let cached = self.values.get(key)?;
        cached.used_at.store(clock(), Relaxed);
        Some(cached.value.clone())
    }

    /// The key of the value that has been unused for longest, and when that was last used.
    pub fn oldest_idle(&self) -> Option<(u64, Key)> {
        self.idle(|_| ()).map(|(at, key, ())| (at, key)).min_by_key(|&(at, _)| at)
    }

    /// Each value that nobody is using: when it was last used, its key, and what `measure` says of it.
    pub fn idle<T>(&self, measure: impl Fn(&Value) -> T) -> impl Iterator<Item = (u64, Key, T)> {
        let idle = self.values.iter().filter(|(_, cached)| Arc::strong_count(&cached.value) == 1);
        idle.map(move |(key, cached)| (cached.used_at.load(Relaxed), key, measure(&cached.value)))
    }

    /// Removes the value that has been unused for longest, if that is since `time` or before.
    pub fn remove_idle_since(&self, time: u64) {
        self.oldest_idle().filter(|&(at, _)| at <= time).inspect(|(_, key)| self.remove(key));
    }

    /// Removes idle values among those whose keys are `counted`, the oldest first, until those take
    /// at most `bytes`.
    pub fn shrink(&self, counted: impl Fn(&Key) -> bool, bytes: u64) {
        let mut values: Vec<_> = self.values.iter().filter(|(key, _)| counted(key)).collect();
        values.sort_by_cached_key(|(_, cached)| cached.used_at.load(Relaxed));
        let mut total: u64 = values.iter().map(|(_, cached)| cached.weight).sum();
        for (key, cached) in values {
            if total > bytes && Arc::strong_count(&cached.value) == 1 {
                self.values.remove(&key);
                total -= cached.weight;
            }
        }
    }

    pub fn remove(&self, key: &Key) {
        self.values.remove(key);
    }

    pub fn retain(&self, keeps: impl Fn(&Key) -> bool) {
        self.values.retain(|key, _| keeps(key));
    }
}

#[tokio::test]
async fn shrinking_takes_the_oldest_idle_values_among_those_counted() {
    let cache = DeviceCache::new(1000).unwrap();
    let mut held = Vec::new();
    for key in 0..5 {
        held.push(cache.get(&key, 100, async { Ok(()) }).await.unwrap());
        cache.values.get(&key).unwrap().used_at.store(key, Relaxed);
    }
    held.truncate(2);
    held.remove(0);
    cache.shrink(|&key| key > 0, 200);
    let kept = Vec::from_iter((0..5).filter(|key| cache.values.contains_key(key)));
    assert_eq!(kept, [0, 1, 4]);
}

#[tokio::test]
async fn a_new_value_stays_however_often_the_old_ones_were_used() {
    let cache = DeviceCache::new(1000).unwrap();
    for key in [0, 1, 0, 1, 0, 1, 2] {
        cache.get(&key, 450, async { Ok(()) }).await.unwrap();
        cache.values.peek(&key).expect("it is kept").used_at.store(key, Relaxed);
    }
    assert_eq!([0, 1, 2].map(|key| cache.cached(&key).is_some()), [false, true, true]);
}
