//! Our own Rust code's memory. It bypasses the `malloc` of `host_heap`, so that no kernel can reach it.

use std::alloc::{GlobalAlloc, Layout};

use crate::c_library::real;

/// The allocator that follows this library's, which is usually the C library's.
struct Unrecorded;

#[global_allocator]
static ALLOCATOR: Unrecorded = Unrecorded;

/// Whether `malloc` aligns such a block well enough. Some allocators align a small one only to its size.
fn suits_malloc(alignment: usize, size: usize) -> bool {
    alignment <= size.min(16)
}

// SAFETY: each function hands on to the C library's for the same job, and alignments are kept.
unsafe impl GlobalAlloc for Unrecorded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size may be asked for, and an alignment is a power of two.
        unsafe {
            match suits_malloc(layout.align(), layout.size()) {
                true => real::malloc(layout.size()) as _,
                false => real::memalign(layout.align(), layout.size()) as _,
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as in `alloc`, and the block has the bytes that are cleared.
        unsafe {
            if suits_malloc(layout.align(), layout.size()) {
                return real::calloc(1, layout.size()) as _;
            }
            let block = self.alloc(layout);
            if !block.is_null() {
                block.write_bytes(0, layout.size());
            }
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from here.
        unsafe { real::free(block as u64) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block came from here, and the caller vouches for the new size.
        unsafe {
            if suits_malloc(layout.align(), size) {
                return real::realloc(block as u64, size) as _;
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
