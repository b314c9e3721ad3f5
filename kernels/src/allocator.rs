//! The binaries' allocator: mimalloc, with huge pages for large messages alone.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

const HUGE_PAGE: usize = 2 << 20;

/// Freed memory soon goes back to the system, so most large blocks are new. In small pages, their
/// faults cost as much as all the copies of a message.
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

// SAFETY: every call is passed on to mimalloc unchanged.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise, here and below.
        advise(unsafe { MiMalloc.alloc(layout) }, layout.size(), true)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        advise(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size(), true)
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let block = advise(block, layout.size(), false);
        // SAFETY: as above.
        advise(unsafe { MiMalloc.realloc(block, layout, size) }, size, true)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { MiMalloc.dealloc(advise(block, layout.size(), false), layout) }
    }
}
