//! Instructions for regions, loads and stores.
//!
//! A load reads all lanes, active or not, so the whole pattern must be in bounds. A store writes only active lanes,
//! since another worker may own the others.

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register;
use wavetrap_machine::{Chunk, Extent};

use super::Selector;
use super::codes::{self, Level};
use super::listing::{Address, Entry, FRAME, LANE, View, Virtual, byte, signed};
use crate::code::Frame;
use crate::graph::{Id, Op};
use crate::image::Link;
use crate::pattern::Pattern;
use crate::request::{Assumption, Move};
use crate::segment::{Offsets, Space, Transfer};

/// How far ahead the next waves' data is asked for. The host does not look past the start of a wave by itself.
const LOOKAHEAD: usize = 1024;
const OFFSETS_BYTES: usize = size_of::<[Chunk; 2]>();

/// How the lanes of each strip lie, from the lowest of them.
#[derive(Clone, Copy)]
pub(super) enum LoadForm {
    Uniform,
    Contiguous,
    /// Contiguous, with two or four words for each lane.
    Wide,
    /// Within one vector's bytes.
    Permuted,
    /// The mover fetches them into these rows before the loop.
    Staged(Address),
}

impl LoadForm {
    pub fn rows(&self) -> Option<Address> {
        if let LoadForm::Staged(rows) = *self { Some(rows) } else { None }
    }
}

pub(super) fn offsets_before(rows: Address) -> Address {
    Address { displacement: rows.displacement - OFFSETS_BYTES as i32, ..rows }
}

impl<'a> Selector<'a> {
    fn pattern(&self, transfer: &Transfer) -> Option<&'a Pattern> {
        if let Offsets::Pattern(number) = transfer.offsets { Some(&self.patterns[number]) } else { None }
    }

    /// Of its pattern.
    fn strips(&self, transfer: &Transfer) -> std::slice::Chunks<'a, u32> {
        self.pattern(transfer).map_or(&[][..], |pattern| &pattern.0[..self.lanes()]).chunks(self.level.lanes())
    }

    /// Room for the data that the mover gets or gives, with that for computed offsets before it.
    pub(super) fn rows_for(&mut self, transfer: &Transfer) -> Address {
        let for_offsets = if self.pattern(transfer).is_some() { 0 } else { OFFSETS_BYTES };
        self.listing.slot(for_offsets + usize::from(transfer.bytes.div_ceil(4)) * self.row_bytes()).plus(for_offsets)
    }

    /// Each with its place, given the rows of the stores.
    pub(super) fn computed_offsets(&self, stores: &[Address]) -> Vec<(Id, Address)> {
        let loads = self.segment.loads.iter().zip(self.loads.iter().map(LoadForm::rows));
        let stores = self.segment.stores.iter().zip(stores).map(|((store, _), &rows)| (store, Some(rows)));
        let place = |(transfer, rows): (&Transfer, Option<Address>)| match transfer.offsets {
            Offsets::Computed(id) => Some((id, offsets_before(rows?))),
            Offsets::Pattern(_) => None,
        };
        loads.chain(stores).filter_map(place).collect()
    }

    fn rises_by(&self, transfer: &Transfer, step: u32) -> bool {
        let rises = |strip: &[u32]| strip.windows(2).all(|pair| pair[1] == pair[0] + step);
        self.pattern(transfer).is_some() && self.strips(transfer).all(rises)
    }

    /// For each lane, its distance from the lowest of its strip.
    fn distances(&self, transfer: &Transfer) -> impl Iterator<Item = u32> + use<'a> {
        self.strips(transfer).flat_map(|strip| strip.iter().map(|offset| offset - lowest(strip)))
    }

    pub(super) fn form_of(&mut self, load: &Transfer) -> LoadForm {
        let fits_vector = |distance: u32| distance.is_multiple_of(4) && (distance as usize) < self.level.vector_bytes();
        match load.bytes {
            bytes if bytes <= 4 && self.rises_by(load, bytes.into()) => LoadForm::Contiguous,
            8 | 16 if self.rises_by(load, load.bytes.into()) => LoadForm::Wide,
            4.. if self.rises_by(load, 0) => LoadForm::Uniform,
            4.. if self.pattern(load).is_some() && self.distances(load).all(fits_vector) => LoadForm::Permuted,
            _ => LoadForm::Staged(self.rows_for(load)),
        }
    }

    /// Tests a region's bounds, and gives the host address of its base.
    pub(super) fn locate(&mut self, index: usize) -> Virtual {
        let region = &self.segment.regions[index];
        let mut reach = region.reach.clone();
        for (load, form) in self.segment.loads.iter().zip(&self.loads) {
            if load.region == index && matches!(form, LoadForm::Permuted) {
                // It reads whole vectors.
                let last = i64::from(self.strips(load).map(lowest).max().unwrap_or(0)) + i64::from(load.bytes) - 4;
                reach.end = reach.end.max(i64::from(load.offset) + last + self.level.vector_bytes() as i64);
            }
        }
        let exit = self.failure(Assumption::Addresses, region.line);
        let [low, high, _] = self.graph[region.node].sources;
        let (base, first, end) = if region.space == Space::Lds {
            // An offset can make up for a base below zero.
            let low = self.scalar(low);
            let base = self.wide(Movsxd_r64_rm32, &[low.into()]);
            let first = self.wide(Lea_r64_m, &[Address::behind(base, reach.start as i32).into()]);
            self.note_region(index, base, None);
            (base, first, Address::at(FRAME, offset_of!(Frame, lds_bytes)))
        } else {
            let base = self.joined([low, high]);
            let first = self.wide(Lea_r64_m, &[Address::behind(base, reach.start as i32).into()]);
            let extent = self.hinted_extent(region.line);
            self.note_region(index, base, Some(extent));
            let start = if region.is_written { offset_of!(Extent, writable_start) } else { offset_of!(Extent, start) };
            self.listing.execute(Cmp_r64_rm64, &[first.into(), extent.plus(start).into()]);
            self.listing.push(Entry::Leave(Jb_rel32_64, exit));
            (base, first, extent.plus(offset_of!(Extent, end)))
        };
        let end = self.wide(Mov_r64_rm64, &[end.into()]);
        let room = self.listing.update(Sub_r64_rm64, end, &[first.into()]);
        self.listing.push(Entry::Leave(Jb_rel32_64, exit));
        self.listing.execute(Cmp_rm64_imm32, &[room.wide().into(), signed((reach.end - reach.start) as i32)]);
        self.listing.push(Entry::Leave(Jb_rel32_64, exit));
        match region.space {
            Space::Global => base,
            Space::Lds => self.listing.update(Add_r64_rm64, base, &[Address::at(FRAME, offset_of!(Frame, lds)).into()]),
        }
    }

    pub(super) fn hinted_extent(&mut self, line: usize) -> Address {
        if let Some(&known) = self.extents.get(&line) {
            return known;
        }
        let hint = self.wide(Mov_r64_imm64, &[Link::Hint(line).into()]);
        let entry = self.general(Movzx_r32_rm8, &[Address::behind(hint, 0).into()]);
        let offset = self.listing.update(Shl_rm32_imm8, entry, &[byte(const { size_of::<Extent>().ilog2() as u8 })]);
        const { assert!(size_of::<Extent>().is_power_of_two()) };
        let extents = Address::at(FRAME, offset_of!(Frame, extents));
        let extent = Address::behind(self.listing.update(Add_r64_rm64, offset.wide(), &[extents.into()]), 0);
        self.extents.insert(line, extent);
        extent
    }

    /// Two uniform words as one register.
    pub(super) fn joined(&mut self, words: [Id; 2]) -> Virtual {
        let [low, high] = words.map(|id| Virtual { view: View::Wide, ..self.scalar(id) });
        let placed = self.listing.update(Shl_rm64_imm8, high, &[byte(32)]);
        self.listing.update(Or_r64_rm64, placed.wide(), &[low.into()]).wide()
    }

    /// The words of EXEC as one register.
    pub(super) fn lane_mask(&mut self, exec: [Id; 2]) -> Virtual {
        let words = exec.map(|word| self.early_scalar(word));
        if self.lanes() == 64 { self.joined(exec) } else { words[0].wide() }
    }

    fn region_address(&mut self, transfer: &Transfer) -> Address {
        Address::behind(self.early_scalar(self.segment.regions[transfer.region].node), transfer.offset)
    }

    /// Of the lowest lane of the current strip.
    fn strip_address(&mut self, load: &Transfer) -> Address {
        let base = self.region_address(load);
        let starts: Vec<_> = self.strips(load).map(lowest).collect();
        let strip = self.level.lanes() as u32;
        let rises_by = |step: u32| starts.windows(2).all(|pair| pair[1] == pair[0] + step * strip);
        match [0, 1, 2, 4, 8].into_iter().find(|&step| rises_by(step)) {
            Some(0) => return base.plus(starts[0] as usize),
            Some(step) => return base.plus(starts[0] as usize).indexed(LANE, step),
            None => {}
        }
        // The table has eight bytes for each eight lanes.
        let words: Vec<_> = starts.iter().flat_map(|&start| [start, 0].repeat(strip as usize / 8)).collect();
        let table = self.constants.words(&words);
        let key = (load.region, table.displacement);
        let known = self.strip_pointers.get(&key).copied().unwrap_or_else(|| {
            let region = self.early_scalar(self.segment.regions[load.region].node);
            self.listing.update(Add_r64_rm64, region.wide(), &[table.indexed(LANE, 1).into()])
        });
        self.strip_pointers.insert(key, known);
        Address::behind(known, load.offset)
    }

    /// One word of a load, for the current strip.
    pub(super) fn load(&mut self, index: usize, word: usize) -> Virtual {
        let load = &self.segment.loads[index];
        let form = self.loads[index];
        if let LoadForm::Staged(rows) = form {
            return self.at_home(rows.plus(word * self.row_bytes()).indexed(LANE, 4));
        }
        if let LoadForm::Wide = form {
            let evens_or_odds = self.every_other_loaded(index, word % 2);
            return if load.bytes == 8 { evens_or_odds[0] } else { self.every_other_word(evens_or_odds, word >= 2) };
        }
        let address = self.strip_address(load).plus(4 * word);
        match (form, load.bytes) {
            (LoadForm::Uniform, _) => self.op(codes::BROADCAST, &[address.into()]),
            (LoadForm::Permuted, _) => {
                let indices: Vec<_> = self.distances(load).map(|distance| distance / 4).collect();
                let indices = self.constants.words(&indices).indexed(LANE, 4);
                let indices = self.at_home(indices);
                self.op(codes::PERMUTE, &[indices.into(), address.into()])
            }
            (_, 1) => self.op(codes::WIDEN_BYTES, &[address.into()]),
            (_, 2) => self.op(codes::WIDEN_SHORTS, &[address.into()]),
            _ => self.op(codes::LOAD, &[address.into()]),
        }
    }

    /// Two of the vectors in which a wide load's strip lies, from the one numbered `first`.
    fn loaded_pair(&mut self, index: usize, first: usize) -> [Virtual; 2] {
        let address = self.strip_address(&self.segment.loads[index]);
        [first, first + 1]
            .map(|vector| self.op(codes::LOAD, &[address.plus(vector * self.level.vector_bytes()).into()]))
    }

    /// The even or the odd words of a wide load's strip. With two words for each lane, they fill one vector.
    fn every_other_loaded(&mut self, index: usize, parity: usize) -> [Virtual; 2] {
        if !self.unzipped.contains_key(&index) {
            let mut halves = Vec::new();
            for first in (0..usize::from(self.segment.loads[index].bytes / 4)).step_by(2) {
                let pair = self.loaded_pair(index, first);
                halves.push([false, true].map(|is_odd| self.every_other_word(pair, is_odd)));
            }
            self.unzipped.insert(index, [0, 1].map(|parity| [halves[0][parity], halves[halves.len() - 1][parity]]));
        }
        self.unzipped[&index][parity]
    }

    /// The doubles that these words make, if they lie in memory just so.
    pub(super) fn loaded_doubles(&mut self, [low, high, _]: [Id; 3]) -> Option<[Virtual; 2]> {
        let Op::Load { index, word: 0 } = self.graph[low].op else { return None };
        let has_both_words = self.graph[high].op == Op::Load { index, word: 1 };
        let index = usize::from(index);
        let is_whole = has_both_words && self.segment.loads[index].bytes == 8;
        match self.loads[index] {
            LoadForm::Wide if is_whole => Some(self.loaded_pair(index, 0)),
            LoadForm::Uniform if is_whole => {
                let address = self.strip_address(&self.segment.loads[index]);
                Some([self.op(codes::BROADCAST_DOUBLE, &[address.into()]); 2])
            }
            _ => None,
        }
    }

    pub(super) fn stage_loads(&mut self) {
        for (index, load) in self.segment.loads.iter().enumerate() {
            match self.loads[index] {
                LoadForm::Staged(rows) => self.call_mover(load, rows, false),
                LoadForm::Contiguous | LoadForm::Wide => self.prefetch_after(load),
                _ => {}
            }
        }
    }

    fn prefetch_after(&mut self, transfer: &Transfer) {
        let bytes = self.lanes() * usize::from(transfer.bytes);
        let is_one_run = self.pattern(transfer).is_some_and(|pattern| (pattern.span() as usize) < bytes);
        if is_one_run && self.segment.regions[transfer.region].space == Space::Global {
            let ahead = self.region_address(transfer).plus(LOOKAHEAD);
            (0..bytes).step_by(64).for_each(|line| self.listing.execute(Prefetcht0_m8, &[ahead.plus(line).into()]));
        }
    }

    /// Moves the staged `rows` to memory.
    pub(super) fn store(&mut self, store: &Transfer, rows: Address) {
        let is_full = store.exec.iter().all(|&word| self.graph.constant(word) == Some(u32::MAX.into()));
        match store.bytes {
            8 | 16 if is_full && self.rises_by(store, store.bytes.into()) => return self.store_wide(store, rows),
            4 if self.rises_by(store, 4) => {}
            _ => return self.call_mover(store, rows, true),
        }
        let exec = (!is_full).then(|| self.stored_scalars(store.exec, self.lanes() / 32));
        let base = self.region_address(store);
        for (index, strip) in self.strips(store).enumerate() {
            let address = base.plus(strip[0] as usize).into();
            let value = self.at_home(rows.plus(index * self.level.vector_bytes())).into();
            let mask = exec.map(|exec| self.bits_at(exec.plus(index * self.level.lanes() / 8)));
            match (mask, self.level) {
                (Some(mask), Level::Avx2) => {
                    self.listing.execute(VEX_Vpmaskmovd_m256_ymm_ymm, &[address, mask.into(), value]);
                }
                _ => {
                    self.listing.execute(self.level.pick(codes::STORE), &[address, value]);
                    mask.inspect(|&mask| self.listing.under_mask(mask));
                }
            }
        }
    }

    fn store_wide(&mut self, store: &Transfer, rows: Address) {
        self.for_each_strip(|this| {
            let word = |word: usize| this.at_home(rows.plus(word * this.row_bytes()).indexed(LANE, 4));
            let mut vectors: Vec<_> = (0..usize::from(store.bytes / 4)).map(word).collect();
            for _ in 0..vectors.len().ilog2() {
                let (first, second) = vectors.split_at(vectors.len() / 2);
                vectors = first.iter().zip(second).flat_map(|(&evens, &odds)| this.zipped(evens, odds)).collect();
            }
            let address = this.strip_address(store);
            for (index, vector) in vectors.into_iter().enumerate() {
                let address = address.plus(index * this.level.vector_bytes());
                this.listing.execute(this.level.pick(codes::STORE), &[address.into(), vector.into()]);
            }
        });
    }

    fn call_mover(&mut self, transfer: &Transfer, rows: Address, is_store: bool) {
        let chunks = |pattern: &Pattern| [0, 32].map(|first| Chunk::from_fn(|lane| pattern.0[first + lane]));
        let offsets = self.pattern(transfer).map(chunks);
        let is_global = self.segment.regions[transfer.region].space == Space::Global;
        let how = Move { offsets, bytes: transfer.bytes, is_store, is_global, halves: self.request.file.halves as u8 };
        let index = self.needs.moves.len();
        self.needs.moves.push(how);
        let base = self.region_address(transfer);
        let lanes = self.lane_mask(transfer.exec);
        let base = self.wide(Lea_r64_m, &[base.into()]);
        self.call(Link::MoveFunction(index).into(), |this| {
            // The frame's register is set last, since the others are read through it.
            let lanes = this.wide(Mov_r64_rm64, &[lanes.into()]);
            this.listing.execute(Mov_r64_rm64, &[Register::RDI.into(), base.into()]);
            this.listing.execute(Lea_r64_m, &[Register::RSI.into(), rows.into()]);
            this.listing.execute(Mov_r64_imm64, &[Register::RCX.into(), Link::MovePlan(index).into()]);
            this.listing.execute(Mov_r64_rm64, &[Register::RDX.into(), lanes.into()]);
        });
    }
}

fn lowest(strip: &[u32]) -> u32 {
    strip.iter().copied().min().unwrap_or(0)
}
