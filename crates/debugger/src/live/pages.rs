//! An undo log for memory: the content of each page before the first write to it since a checkpoint.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_machine::{Access, Allocation, AllocationKind, lanes_of};

use super::host_view::{HostView, SAVED_LINE_BYTES, Undo};

const PAGE: u64 = 4096;
/// What an entry costs beside its bytes.
const OVERHEAD: usize = 64;

type Page = (Arc<Allocation>, Option<Box<[u8]>>);

#[derive(Default)]
pub struct Pages {
    /// By allocation and page number. A page of zeros keeps no bytes.
    saved: FxHashMap<(u64, u64), Page>,
    /// The pages that the last write covered, which the next often covers too.
    last: Option<(u64, u64, u64)>,
    saved_bytes: usize,
    /// For memory that a program's host can change.
    pub lines: Undo,
}

/// The part of a page that is in the allocation, as address and length.
fn extent(allocation: &Allocation, page: u64) -> (u64, usize) {
    let start = (page * PAGE).max(allocation.address);
    (start, ((page + 1) * PAGE).min(allocation.end()).saturating_sub(start) as usize)
}

impl Pages {
    pub fn before_write(&mut self, allocation: &Arc<Allocation>, access: &Access) {
        let length = u64::from(access.bytes).div_ceil(4).saturating_sub(1) * u64::from(access.dword_stride)
            + u64::from(access.bytes.min(4));
        let widen = |(low, high): (u32, u32), &offset: &u32| (low.min(offset), high.max(offset));
        let (low, high) = match access.lanes {
            u64::MAX => access.offsets.iter().fold((u32::MAX, 0), widen),
            0xffff_ffff => access.offsets[..32].iter().fold((u32::MAX, 0), widen),
            lanes => lanes_of(lanes).map(|lane| &access.offsets[lane]).fold((u32::MAX, 0), widen),
        };
        match high.checked_sub(low).map(u64::from) {
            Some(spread @ ..PAGE) => self.save(allocation, access.base.wrapping_add(low.into()), spread + length),
            _ => lanes_of(access.lanes).for_each(|lane| self.save(allocation, access.address(lane), length)),
        }
    }

    pub fn save(&mut self, allocation: &Arc<Allocation>, address: u64, bytes: u64) {
        let first = address / PAGE;
        let last = (address + bytes.max(1) - 1) / PAGE;
        if self.last.replace((allocation.id, first, last)) != Some((allocation.id, first, last)) {
            (first..=last).for_each(|page| self.save_page(allocation, page));
        }
    }

    fn save_page(&mut self, allocation: &Arc<Allocation>, page: u64) {
        self.saved.entry((allocation.id, page)).or_insert_with(|| {
            let (address, length) = extent(allocation, page);
            let mut content = [0; PAGE as usize];
            allocation.read(address, &mut content[..length]);
            let kept = (content != [0; PAGE as usize]).then(|| Box::from(&content[..length]));
            self.saved_bytes += OVERHEAD + if kept.is_some() { length } else { 0 };
            (allocation.clone(), kept)
        });
    }

    /// The pages that may be written with no announcement from now on: with `all`, every one, as when a wave has
    /// been held between announcing a store and making it. The host's side of `printf` writes the runtime's.
    pub fn unannounced(&self, all: bool) -> Vec<(Arc<Allocation>, u64)> {
        let fitting = self.saved.iter().filter(|(_, (owner, _))| all || owner.purpose.kind == AllocationKind::Runtime);
        fitting.map(|(&(_, page), (owner, _))| (owner.clone(), page)).collect()
    }

    pub fn save_all(&mut self, pages: &[(Arc<Allocation>, u64)]) {
        pages.iter().for_each(|(allocation, page)| self.save_page(allocation, *page));
    }

    pub fn bytes(&self) -> usize {
        self.saved_bytes + self.lines.len() * SAVED_LINE_BYTES
    }

    pub fn undo(self, view: &mut HostView) {
        view.undo(self.lines);
        for ((_, page), (allocation, content)) in self.saved {
            let (address, length) = extent(&allocation, page);
            allocation.write(address, content.as_deref().unwrap_or(&[0; PAGE as usize][..length]));
        }
    }

    /// Takes over the log that followed this one, so that the checkpoint between them can go.
    pub fn absorb(&mut self, later: Pages) {
        later.lines.into_iter().for_each(|(key, line)| _ = self.lines.entry(key).or_insert(line));
        for (key, page) in later.saved {
            self.saved.entry(key).or_insert_with(|| {
                self.saved_bytes += OVERHEAD + page.1.as_ref().map_or(0, |content| content.len());
                page
            });
        }
    }
}
