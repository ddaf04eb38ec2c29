//! Buffer descriptors: their range check and their address.
//!
//! An access that fails the check is no fault. It loads zero or stores nothing, and kernels rely on that.
//!
//! A descriptor whose size is just under 2 GiB is *open*: it has that size only so that a lane can switch itself off with
//! the offset 2^31. Any other offset that it refuses is a negative index, and a stray.

use wavetrap_isa::{Sreg, Swizzle};
use wavetrap_machine::Wave;
use wavetrap_semantics::buffer::extent;
use wavetrap_semantics::value::{Lane, Pair};

use crate::code::{Read, Uop};

const OPEN_RECORDS: u32 = 0x7fff_fffe;
/// The constant part of an address may have been added to the offset that switches a lane off.
const SWITCHED_OFF_OFFSETS: u32 = 1 << 24;

pub(super) struct Buffer {
    pub base: u64,
    /// Where they are bytes, those that are left after `scalar_offset`.
    pub records: u32,
    pub stride: u32,
    pub scalar_offset: u32,
    /// Takes its place where it is swizzled with the lane's own offset.
    swizzled_offset: u32,
    /// Where swizzled: the bytes of one element, and how many indices lie side by side.
    pub swizzle: Option<(u32, u32)>,
    pub adds_lane: bool,
    /// Without an index, addresses are the base plus an offset, which is checked against a size in bytes.
    pub is_raw: bool,
    is_open: bool,
    check: Check,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Check {
    Bytes,
    BytesAndStride,
    Index,
    IndexAndStride,
    /// Only an empty buffer refuses.
    Nothing,
    /// Before gfx10, a buffer with a record for each lane is private memory, and has no check.
    Private,
}

/// The base, the records and the rawness of the descriptor that is the access's second source.
#[inline(always)]
pub(super) fn extent_of(wave: &Wave, uop: &Uop) -> (u64, u32, bool) {
    let [first, second] = [0, 2].map(|word| Pair::<Lane>::of(wave.scalar_pair(Sreg(uop.src[1].at as u8 + word))));
    let extent = extent(uop.site().instruction.target, first, second);
    let base = u64::from(extent.base.high.0.word) << 32 | u64::from(extent.base.low.0.word);
    (base, extent.records.0.word, extent.is_raw.0.flag)
}

/// Before any scale.
#[inline(always)]
pub(super) fn stride_of(wave: &Wave, uop: &Uop) -> u32 {
    let (word, shift) = if uop.site().instruction.target.has_wide_buffer_fields() { (3, 12) } else { (1, 16) };
    wave.scalar(Sreg(uop.src[1].at as u8 + word)) >> shift & 0x3fff
}

impl Buffer {
    #[inline(always)]
    pub fn of(wave: &Wave, uop: &Uop) -> Buffer {
        let instruction = &uop.site().instruction;
        let target = instruction.target;
        let (base, records, is_raw) = extent_of(wave, uop);
        let [high, format] = [1, 3].map(|word| wave.scalar(Sreg(uop.src[1].at as u8 + word)));
        let scalar_offset = uop.src[3].word(wave);
        if target.has_wide_buffer_fields() {
            let is_swizzled = format >> 28 & 1 != 0;
            let check = if is_swizzled {
                Check::Private
            } else if is_raw {
                Check::Bytes
            } else {
                Check::BytesAndStride
            };
            return Buffer {
                base,
                records: records.saturating_sub(scalar_offset),
                stride: stride_of(wave, uop) * [1, 4, 8, 32][format as usize >> 26 & 3],
                scalar_offset: if is_swizzled { 0 } else { scalar_offset },
                swizzled_offset: if is_swizzled { scalar_offset } else { 0 },
                swizzle: is_swizzled.then_some((16, 32)),
                adds_lane: false,
                is_raw,
                is_open: records == OPEN_RECORDS && is_raw && !instruction.addressing.idxen,
                check,
            };
        }
        let has_index = instruction.addressing.idxen;
        let scale = if target.has_buffer_stride_scale() { [1, 4, 8, 32][format as usize >> 18 & 3] } else { 1 };
        let stride = stride_of(wave, uop) * scale;
        let adds_lane = format >> 23 & 1 != 0 && !(target.buffer_index_replaces_lane() && has_index);
        let may_swizzle = !target.buffer_index_replaces_lane() || has_index || adds_lane;
        let element = match target.buffer_swizzle() {
            Swizzle::InFormat => (high >> 31 != 0).then_some(2 << (format >> 19 & 3)),
            Swizzle::Dwords => (high >> 31 != 0).then_some(4),
            Swizzle::TwoBits => (high >> 30 != 0).then_some(2 << (high >> 30)),
        };
        let is_structured = stride != 0 && (element.is_some() || target.checks_indices_without_swizzle());
        let check = match format >> 28 & 3 {
            _ if !target.has_buffer_check_field() => match has_index {
                true if is_structured => Check::Index,
                false if adds_lane => Check::Private,
                _ => Check::Bytes,
            },
            0 => Check::IndexAndStride,
            1 => Check::Index,
            2 => Check::Nothing,
            _ if stride != 0 && element.is_some() => Check::IndexAndStride,
            _ => Check::Bytes,
        };
        let skipped = if check == Check::Bytes && element.is_none() { scalar_offset } else { 0 };
        Buffer {
            base,
            swizzled_offset: 0,
            records: records.saturating_sub(skipped),
            stride,
            scalar_offset,
            swizzle: element.filter(|_| may_swizzle).map(|element| (element, 8 << (format >> 21 & 3))),
            adds_lane,
            is_raw,
            is_open: records == OPEN_RECORDS && check == Check::Bytes && !has_index,
            check,
        }
    }

    /// Where it is the wave's own private memory: the offset of each work-item's frame.
    #[inline(always)]
    pub fn scratch_frame(&self, wave: &Wave) -> Option<u32> {
        let lanes = wave.lanes() as u32;
        let scratch = wave.scratch.as_ref().map_or(0, |scratch| scratch.address);
        let is_scratch = self.adds_lane && self.swizzle == Some((4, lanes)) && self.base == scratch && self.stride == 0;
        (is_scratch && self.scalar_offset.is_multiple_of(4 * lanes))
            .then(|| (self.scalar_offset as i32 / lanes as i32) as u32)
    }

    /// Whether a lane with this offset, which is beyond the size, cannot have meant to be left out.
    #[inline(always)]
    pub fn swallows(&self, offset: u32) -> bool {
        self.is_open && offset.wrapping_sub(OPEN_RECORDS) >= SWITCHED_OFF_OFFSETS
    }

    pub fn allows(&self, index: u32, offset: u32, bytes: u32) -> bool {
        let end = u64::from(offset) + u64::from(bytes);
        match self.check {
            Check::Bytes if self.swizzle.is_some() => end <= self.records.into(),
            Check::BytesAndStride if end + u64::from(self.scalar_offset) > self.stride.into() => false,
            Check::Bytes | Check::BytesAndStride => {
                u64::from(index) * u64::from(self.stride) + end <= self.records.into()
            }
            Check::Index => index < self.records,
            Check::IndexAndStride => index < self.records && end <= self.stride.into(),
            Check::Nothing => self.records != 0,
            Check::Private => true,
        }
    }

    pub fn address(&self, index: u32, offset: u32) -> u64 {
        let [index, offset, stride] = [index, offset.wrapping_add(self.swizzled_offset), self.stride].map(u64::from);
        let within = match self.swizzle.map(|(element, count)| (u64::from(element), u64::from(count))) {
            None => index * stride + offset,
            Some((element, count)) => {
                (index / count * stride + offset / element * element) * count
                    + index % count * element
                    + offset % element
            }
        };
        self.base + u64::from(self.scalar_offset) + within
    }
}
