//! Lets the cache misses of scattered lanes overlap.

/// Starts to fetch a line that is about to be written. It never faults.
#[inline(always)]
pub fn prefetch_for_write<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it changes no state. The intrinsic would fetch for reading, unless the whole build asks for this instruction.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _place.addr(), options(nomem, nostack, preserves_flags));
    }
}
