//! Moves data between memory and registers, once an access is located. These are the portable forms.

use wavetrap_machine::{Chunk, lanes_of};

/// For each of `lanes`, moves the elements at `base + offset` to or from the registers from `rows`. Bytes and shorts
/// are extended with zeros. Of lanes that store to one address, the highest wins.
///
/// # Safety
/// Those elements and registers must exist, and the host must have the instructions of the level that gave it.
pub(crate) type Mover = unsafe fn(base: *mut u8, offsets: &[Chunk; 2], lanes: u64, rows: *mut Chunk, layout: Layout);

/// The two ends of a move: where the offsets count from, and the first register.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub base: *mut u8,
    pub rows: *mut Chunk,
}

#[derive(Clone, Copy)]
pub(crate) struct Layout {
    /// The bytes from one of a lane's elements to the next.
    pub stride: i32,
    /// For each lane: one, or in scratch one for each dword.
    pub elements: u8,
    /// The chunks of one register.
    pub halves: u8,
}

/// Picks the instance of `load` or `store` for a size of element.
macro_rules! by_size {
    ($is_store:expr, $bytes:expr, $load:ident, $store:ident) => {{
        const LOADS: [Mover; 6] = [$load::<1>, $load::<2>, $load::<4>, $load::<8>, $load::<12>, $load::<16>];
        const STORES: [Mover; 6] = [$store::<1>, $store::<2>, $store::<4>, $store::<8>, $store::<12>, $store::<16>];
        let size = usize::from(if $bytes < 4 { $bytes / 2 } else { 1 + $bytes / 4 });
        if $is_store { STORES[size] } else { LOADS[size] }
    }};
}
#[cfg(target_arch = "x86_64")]
pub(super) use by_size;

#[inline(always)]
pub(super) fn portable(is_store: bool, bytes: u8) -> Mover {
    by_size!(is_store, bytes, load, store)
}

pub(super) const fn words_in(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

/// Calls `step` with the place in memory and the first register of each lane's elements.
#[inline(always)]
fn for_each_lane<const BYTES: usize>(
    (base, offsets, lanes): (*mut u8, &[Chunk; 2], u64),
    (rows, layout): (*mut Chunk, Layout),
    step: impl Fn(*mut u8, *mut Chunk, usize),
) {
    for element in 0..usize::from(layout.elements) {
        let base = base.wrapping_offset(element as isize * layout.stride as isize);
        let rows = rows.wrapping_add(element * words_in(BYTES) * usize::from(layout.halves));
        for lane in lanes_of(lanes) {
            step(base.wrapping_add(Chunk::words(offsets)[lane] as usize), rows.wrapping_add(lane / 32), lane % 32);
        }
    }
}

unsafe fn load<const BYTES: usize>(base: *mut u8, offsets: &[Chunk; 2], lanes: u64, rows: *mut Chunk, layout: Layout) {
    // SAFETY: the caller vouches for both places.
    for_each_lane::<BYTES>((base, offsets, lanes), (rows, layout), |from, rows, lane| unsafe {
        let mut words = [0; 4];
        from.copy_to_nonoverlapping(words.as_mut_ptr().cast(), BYTES);
        (0..words_in(BYTES)).for_each(|word| (*rows.add(word * usize::from(layout.halves))).0[lane] = words[word]);
    });
}

unsafe fn store<const BYTES: usize>(base: *mut u8, offsets: &[Chunk; 2], lanes: u64, rows: *mut Chunk, layout: Layout) {
    // SAFETY: the caller vouches for both places.
    for_each_lane::<BYTES>((base, offsets, lanes), (rows, layout), |to, rows, lane| unsafe {
        store_lane::<BYTES>(to, rows, layout.halves.into(), lane);
    });
}

/// # Safety
/// The element must be writable, and the registers must exist.
#[inline(always)]
pub(super) unsafe fn store_lane<const BYTES: usize>(to: *mut u8, rows: *const Chunk, halves: usize, lane: usize) {
    // SAFETY: the caller vouches for both.
    unsafe {
        let word = |index: usize| (*rows.add(index * halves)).0[lane];
        if BYTES == 8 && to.cast::<u64>().is_aligned() {
            // An atomic store is such a store, so another worker must not see half of it.
            return to.cast::<u64>().write_volatile(u64::from(word(1)) << 32 | u64::from(word(0)));
        }
        for index in 0..words_in(BYTES) {
            to.add(4 * index).copy_from_nonoverlapping(word(index).to_le_bytes().as_ptr(), BYTES.min(4));
        }
    }
}
