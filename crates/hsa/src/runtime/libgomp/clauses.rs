//! Reads the lists with which a program tells libgomp what to map, and says which entries take room in the block.

use std::ops::Range;

use super::block::{Item, Presence};

/// The kinds of entry, as in GCC's `gomp-constants.h`. A list has the kind in the low byte of each word, and the logarithm
/// of the alignment in the high one.
pub const TO: u8 = 0x01;
const POINTER: u8 = 0x04;
const DESCRIPTOR: u8 = 0x05;
const DEVICE_POINTER: u8 = 0x08;
const IF_PRESENT: u8 = 0x0b;
pub const FIRST_PRIVATE: u8 = 0x0c;
const STRUCTURE: u8 = 0x1c;
const ALWAYS_POINTER: u8 = 0x1d;
const POINTER_TO_EMPTY_SECTION: u8 = 0x1e;
pub const ATTACH: u8 = 0x50;

const POINTER_BYTES: u64 = 8;

pub fn kind_of(word: u16) -> u8 {
    const SPECIAL_BITS: u8 = 0x7c;
    const IMPLICIT: u8 = 0x60;
    let kind = word as u8;
    if kind & SPECIAL_BITS == IMPLICIT { kind & !IMPLICIT } else { kind }
}

pub fn alignment_of(word: u16) -> u64 {
    1 << (word >> 8).min(62)
}

/// `alloc`, `to`, `from` and `tofrom` in their plain, `always` and forced forms, and OpenACC's `present`.
fn is_variable(kind: u8) -> bool {
    matches!(kind, 0x00..=0x03 | 0x06 | 0x11..=0x13 | 0x80..=0x83)
}

/// Values, `use_device_ptr`, empty array sections and attachments.
fn takes_no_room(kind: u8) -> bool {
    matches!(kind, 0x0d..=0x10 | ALWAYS_POINTER | ATTACH | 0x52)
}

fn is_pointer(kind: u8) -> bool {
    matches!(kind, POINTER | POINTER_TO_EMPTY_SECTION)
}

pub struct Clauses<'a> {
    pub addresses: &'a [u64],
    pub sizes: &'a [u64],
    pub kinds: &'a [u16],
}

impl Clauses<'_> {
    /// In the block's order. `is_present` says whether a host address is mapped already. Gives `None` for a list with a
    /// kind of entry that is not known here.
    pub fn items(&self, is_present: impl Fn(u64) -> bool) -> Option<Vec<Item>> {
        let mut items = Vec::new();
        let mut absent: Vec<Range<u64>> = Vec::new();
        let mut mapped = |lead: u64, start: u64, bytes: u64| {
            let end = start.saturating_add(bytes);
            let presence = if is_present(start) {
                Presence::Present
            } else if absent.iter().any(|earlier| start < earlier.end && earlier.start < end) {
                Presence::Repeated
            } else {
                absent.push(start..end);
                Presence::Absent
            };
            Item::Mapped { lead, bytes, presence }
        };
        let mut next = 0;
        while next < self.kinds.len() {
            let index = next;
            let address = self.addresses[index];
            let size = self.sizes[index];
            let kind = kind_of(self.kinds[index]);
            let is_before_pointer = self.kind_at(index + 1) == Some(POINTER);
            next += 1;
            match kind {
                _ if address == 0 || takes_no_room(kind) => {}
                IF_PRESENT => next += usize::from(is_before_pointer && !is_present(address)),
                // For Fortran, the entry after it stands for both.
                DEVICE_POINTER if size != POINTER_BYTES && is_before_pointer => {}
                FIRST_PRIVATE => items.push(Item::Private { alignment: alignment_of(self.kinds[index]), bytes: size }),
                STRUCTURE => {
                    // Its size is the number of fields that follow.
                    let last = index.checked_add(size as usize)?;
                    let start = *self.addresses.get(next)?;
                    let end = self.addresses.get(last)?.checked_add(self.sizes[last])?;
                    let lead = start.checked_sub(address)?;
                    items.push(mapped(lead, start, end.checked_sub(start)?));
                    next = last + 1;
                }
                DESCRIPTOR => {
                    items.push(mapped(0, address, size));
                    while self.is_pointer_within(next, address, size) {
                        next += 1;
                    }
                }
                _ if is_pointer(kind) => items.push(mapped(0, address, POINTER_BYTES)),
                _ if is_variable(kind) || kind == DEVICE_POINTER => items.push(mapped(0, address, size)),
                _ => return None,
            }
        }
        Some(items)
    }

    fn kind_at(&self, index: usize) -> Option<u8> {
        self.kinds.get(index).copied().map(kind_of)
    }

    /// Whether that entry is a field of a Fortran array's descriptor.
    fn is_pointer_within(&self, index: usize, descriptor: u64, size: u64) -> bool {
        self.kind_at(index).is_some_and(|kind| is_pointer(kind) || kind == ALWAYS_POINTER)
            && self.addresses[index].wrapping_sub(descriptor).saturating_add(POINTER_BYTES) <= size
    }
}
