//! Room for the temporaries of jobs that outgrow a stream's own scratch.

use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};

use crate::{Arena, Buffer, Result};

/// Scratch that a device keeps for as long as anyone holds it. One such job fills a GPU, so streams
/// take turns with it.
pub struct LargeScratch {
    words: usize,
    buffer: Mutex<Buffer>,
}

impl LargeScratch {
    /// Waits until no other stream is using it.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Buffer> {
        self.buffer.lock()
    }
}

/// The large scratch that a device's callers hold.
#[derive(Default)]
pub(crate) struct Reservations(Mutex<Vec<Weak<LargeScratch>>>);

impl Reservations {
    /// Scratch of at least `words` words, if someone holds any that large.
    pub fn find(&self, words: usize) -> Option<Arc<LargeScratch>> {
        let known = self.0.lock();
        known.iter().filter_map(Weak::upgrade).find(|scratch| scratch.words >= words)
    }

    /// Scratch of at least `words` words, which is shared if someone holds any that large.
    pub fn reserve(&self, arena: &Arena, words: usize) -> Result<Arc<LargeScratch>> {
        if let Some(held) = self.find(words) {
            return Ok(held);
        }
        let buffer = arena.allocate(words)?;
        let scratch = Arc::new(LargeScratch { words, buffer: buffer.into() });
        let mut known = self.0.lock();
        known.retain(|scratch| scratch.strong_count() > 0);
        known.push(Arc::downgrade(&scratch));
        Ok(scratch)
    }
}

#[test]
fn scratch_is_shared_while_it_is_held_and_then_freed() {
    use crate::{CpuDevice, Device, Simd};

    let device = CpuDevice::new(8 * 3072, Simd::PORTABLE);
    let reservations = Reservations::default();
    let reserve = |words| reservations.reserve(device.arena(), words);
    let small = reserve(1024).unwrap();
    let large = reserve(2048).unwrap();
    assert!(Arc::ptr_eq(&reserve(1500).unwrap(), &large));
    assert!(reserve(2049).is_err());

    drop(large);
    assert!(reservations.find(1500).is_none());
    assert!(Arc::ptr_eq(&reservations.find(1000).unwrap(), &small));
    assert_eq!(device.arena().used(), 8 * 1024);
}
