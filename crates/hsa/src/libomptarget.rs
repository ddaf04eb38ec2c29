//! Switches XNACK on for a program of LLVM's OpenMP that requires `unified_shared_memory`, as GCC's do by themselves.

use std::slice;

use crate::host_heap;
use crate::process::ClientFunction;

/// The flag of the entry that holds what a program requires, and the bit for unified memory in its data.
const REQUIRES: u64 = 0x10;
const UNIFIED_SHARED_MEMORY: u64 = 8;

/// `__tgt_bin_desc`
#[repr(C)]
struct Binary {
    image_count: i32,
    images: u64,
    entries: *const u64,
    entries_end: *const u64,
}

/// From LLVM 20 on an entry has seven words, and starts with zero and its version. Before, it has four.
fn requires_unified_memory(words: &[u64]) -> bool {
    let (new, new_rest) = words.as_chunks::<7>();
    let flags_and_data: Vec<_> =
        match new_rest.is_empty() && new.iter().all(|entry| entry[0] == 0 && entry[1] as u16 == 1) {
            true => new.iter().map(|entry| (entry[1] >> 32, entry[5])).collect(),
            false => words.as_chunks::<4>().0.iter().map(|entry| (entry[3] & 0xffff_ffff, entry[3] >> 32)).collect(),
        };
    flags_and_data.iter().any(|&(flags, data)| flags == REQUIRES && data & UNIFIED_SHARED_MEMORY != 0)
}

/// A program calls this before `main`, and the runtime starts after it.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(binary: &Binary) {
    static REAL: ClientFunction = ClientFunction::new("libomptarget", "__tgt_register_lib");
    let count = (binary.entries_end as usize).saturating_sub(binary.entries as usize) / 8;
    // SAFETY: the entries lie between those two addresses, and the real function has this type. The variable is set as
    // the program's own start-up code would set it.
    unsafe {
        if count > 0
            && binary.entries.is_aligned()
            && requires_unified_memory(slice::from_raw_parts(binary.entries, count))
        {
            libc::setenv(c"HSA_XNACK".as_ptr(), c"1".as_ptr(), 0);
            if host_heap::is_xnack_asked_for() {
                host_heap::start_recording();
            }
        }
        REAL.typed::<extern "C" fn(&Binary)>().inspect(|real| real(binary));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_requirement_is_found_in_both_layouts_of_entries() {
        let old = |flags: u64, data: u64| [0x1000, 0x2000, 0, data << 32 | flags];
        let new = |flags: u64, data: u64| [0, flags << 32 | 1 << 16 | 1, 0x1000, 0x2000, 0, data, 0];
        for (flags, data, is_required) in [(0x10, 8, true), (0x10, 1, false), (0, 8, false)] {
            assert_eq!(requires_unified_memory(&[old(0, 0), old(flags, data)].concat()), is_required);
            assert_eq!(requires_unified_memory(&[new(0, 0), new(flags, data)].concat()), is_required);
        }
    }
}
