//! Finds the padding at the end of a block that libgomp has laid out in its own way.
//!
//! libgomp asks for `alignment - 1` bytes more than it needs, to align the block itself. Our blocks start on a page, so
//! all those bytes are at the end, where they would hide an overrun. The alignment is at least 8, and at least 32 for a
//! `target` region. Only that much is taken for padding, and only where the call stack shows that variables are mapped.

use crate::process;
use crate::runtime::stacks;

const MAPPING_CALLS: [&str; 6] = ["GOMP_target", "GOACC_", "acc_copyin", "acc_create", "acc_present_or_", "acc_pc"];

/// How many of the `size` bytes that this thread is allocating a kernel may use.
pub fn usable_bytes(size: u64) -> u64 {
    match padding(size) {
        // An atomic on a `char` or a `short` is one on the word around it.
        padding @ 1.. if padding < size => (size - padding).next_multiple_of(4),
        _ => size,
    }
}

fn padding(size: u64) -> u64 {
    // The plugin's own blocks (heap, arenas, tables of addresses) have no padding, and are made of whole words.
    if size.is_multiple_of(8) || !process::has_gcc_plugin() {
        return 0;
    }
    let calls = stacks::calls_in("libgomp.so");
    match calls.last().and_then(|&call| process::function_at(call)).as_deref() {
        // Any deeper, it is running some other task that the region depends on.
        Some("GOMP_target_ext") if calls.len() <= 2 => 31,
        Some(name) if MAPPING_CALLS.iter().any(|start| name.starts_with(start)) => 7,
        _ => 0,
    }
}
