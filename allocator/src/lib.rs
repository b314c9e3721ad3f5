//! The binaries' allocator: mimalloc, with large blocks kept for reuse and put in huge pages.

#![allow(unsafe_code)]

mod spares;

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use mimalloc::MiMalloc;

use self::spares::{Spares, size_class};

const HUGE_PAGE: usize = 2 << 20;

/// The alignment of every block that is kept.
const CACHE_LINE: usize = 64;

/// mimalloc soon gives freed memory back to the system, so most large blocks would be new. Their
/// page faults cost as much as all the copies of a message.
pub struct Allocator;

impl Allocator {
    /// By default freed memory is kept for a second, which under load is past a server's budgets.
    /// It must be called before any thread starts.
    pub fn return_freed_memory_sooner() {
        // The bindings have no name for `mi_option_purge_delay`.
        const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;
        // SAFETY: it only stores a number.
        unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY_MS, 100) };
    }
}

/// Asks for huge pages in a block, or stops asking, and returns the block.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn advise(block: *mut u8, size: usize, wants_huge_pages: bool) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if size >= 2 * HUGE_PAGE && !block.is_null() {
        let advice = if wants_huge_pages { libc::MADV_HUGEPAGE } else { libc::MADV_NOHUGEPAGE };
        let skipped = block.align_offset(HUGE_PAGE);
        let length = (size - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies within the block, and this advice changes no contents.
        unsafe { libc::madvise(block.add(skipped).cast(), length, advice) };
    }
    block
}

/// Blocks are named by their addresses. This mutex needs no memory of its own to wait.
fn spares() -> MutexGuard<'static, Spares<usize>> {
    static SPARES: Mutex<Spares<usize>> = Mutex::new(Spares::new());
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a block really has, if it is one to keep.
fn kept_layout(layout: Layout) -> Option<Layout> {
    let size = size_class(layout.size()).filter(|_| layout.align() <= CACHE_LINE)?;
    Layout::from_size_align(size, CACHE_LINE).ok()
}

/// # Safety
/// As for [`GlobalAlloc::dealloc`] on mimalloc.
unsafe fn free(block: *mut u8, layout: Layout) {
    // SAFETY: the caller's promise.
    unsafe { MiMalloc.dealloc(advise(block, layout.size(), false), layout) }
}

/// Changes the spares, and frees their surplus outside the lock.
fn with_spares<T>(change: impl FnOnce(&mut Spares<usize>) -> T) -> T {
    let outcome = change(&mut spares());
    for (address, size) in std::iter::from_fn(|| spares().surplus()) {
        // SAFETY: the block came from mimalloc with this layout, and nothing refers to it.
        unsafe {
            let layout = Layout::from_size_align_unchecked(size, CACHE_LINE);
            free(ptr::with_exposed_provenance_mut(address), layout);
        }
    }
    outcome
}

/// A spare block, or else the layout to ask mimalloc for.
fn reuse(layout: Layout) -> Result<*mut u8, Layout> {
    let kept = kept_layout(layout).ok_or(layout)?;
    with_spares(|spares| spares.take(kept.size())).map(ptr::with_exposed_provenance_mut).ok_or(kept)
}

// SAFETY: every block comes from mimalloc, with the layout asked for or a larger and stricter one.
// The spares hand a block to only one caller at a time.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, here and below.
        reuse(layout).unwrap_or_else(|new| advise(unsafe { MiMalloc.alloc(new) }, new.size(), true))
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            reuse(layout)
                .inspect(|block| block.write_bytes(0, layout.size()))
                .unwrap_or_else(|new| advise(MiMalloc.alloc_zeroed(new), new.size(), true))
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            match (kept_layout(layout), kept_layout(wanted)) {
                (None, None) => {
                    let block = advise(block, layout.size(), false);
                    advise(MiMalloc.realloc(block, layout, size), size, true)
                }
                (old, new) if old == new => block,
                _ => {
                    let moved = self.alloc(wanted);
                    if !moved.is_null() {
                        moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match kept_layout(layout) {
            Some(kept) => with_spares(|spares| spares.put(block.expose_provenance(), kept.size())),
            // SAFETY: as above.
            None => unsafe { free(block, layout) },
        }
    }
}

#[test]
fn blocks_keep_their_contents_and_come_zeroed() {
    let layout = |size| Layout::from_size_align(size, 1).unwrap();
    let sizes = [100, 1 << 20, (1 << 20) + 1, (1 << 20) + 2, 5 << 20, 17 << 20, 1 << 20, 100];
    // The second round gets the blocks that the first has written to.
    for size in sizes.repeat(2) {
        // SAFETY: each block is used within its size, and freed with its layout.
        unsafe {
            let block = Allocator.alloc_zeroed(layout(size));
            assert!(*ptr::slice_from_raw_parts(block, size) == vec![0; size]);
            block.write_bytes(7, size);
            let (mut block, mut size) = (block, size);
            for next in sizes {
                let intact = size.min(next);
                (block, size) = (Allocator.realloc(block, layout(size), next), next);
                assert!(*ptr::slice_from_raw_parts(block, intact) == vec![7; intact]);
                block.write_bytes(7, size);
            }
            Allocator.dealloc(block, layout(size));
        }
    }
}
