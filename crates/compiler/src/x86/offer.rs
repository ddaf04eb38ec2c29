//! Instructions that offer a segment to the observer, once its guards hold and before it has any effect.

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register;
use wavetrap_isa::Sreg;
use wavetrap_machine::{Acceptance, Extent, Footstep, PlannedLoad, PlannedOffsets, Region, Stretch};

use super::Selector;
use super::listing::{Address, Entry, FRAME, SCALARS, Virtual, pointer, signed, word};
use super::memory::offsets_before;
use crate::code::{FULL_TRAIL_BYTES, Frame, offer};
use crate::image::Link;
use crate::request::Assumption;

impl Selector<'_> {
    /// Puts a region into the frame. It is LDS unless it has an extent.
    pub(super) fn note_region(&mut self, index: usize, base: Virtual, extent: Option<Address>) {
        if self.segment.offered.lines.is_empty() {
            return;
        }
        let region = Address::at(FRAME, offset_of!(Frame, regions) + index * size_of::<Region>());
        self.listing.execute(Mov_rm64_r64, &[region.plus(offset_of!(Region, base)).into(), base.wide().into()]);
        let place = region.plus(offset_of!(Region, entry)).into();
        match extent {
            Some(extent) => {
                let entry = self.general(Movzx_r32_rm8, &[extent.plus(offset_of!(Extent, entry)).into()]);
                self.listing.execute(Mov_rm32_r32, &[place, entry.into()]);
            }
            None => self.listing.execute(Mov_rm32_imm32, &[place, word(Region::LDS)]),
        }
    }

    pub(super) fn offer(&mut self) {
        let offered = &self.segment.offered;
        let lines = self.request.lines.get(offered.lines.clone()).unwrap_or_default();
        let is_counted = lines.first().is_some_and(|line| line.is_counted);
        if !is_counted && lines.iter().all(|line| line.site.is_hint()) {
            return;
        }
        let loads = offered.loads.iter().map(|(load, index)| self.placed(load.clone(), *index)).collect();
        let index = self.needs.stretches.len();
        self.needs.stretches.push((offered.lines.clone(), loads));
        let exec = offered.exec.map(|words| self.lane_mask(words));
        let regions = word(self.segment.regions.len() as u32);
        self.listing.push(Entry::Flush);
        let is_still = lines.iter().all(|line| Stretch::is_still(line.site));
        let is_in_trail = is_counted && is_still;
        if is_still {
            let is_trail_full = is_in_trail.then(|| self.add_to_trail(offered.lines.start));
            self.skip_if_remembered(Link::LastAcceptance(index), exec, is_trail_full);
        }
        self.listing.execute(VEX_Vzeroupper, &[]);
        let function = if is_in_trail { offer::<true> } else { offer::<false> };
        self.call(pointer(function as *const ()), |this| {
            match exec {
                Some(exec) => this.listing.execute(Mov_r64_rm64, &[Register::RSI.into(), exec.into()]),
                None => this.listing.execute(Mov_r32_imm32, &[Register::ESI.into(), word(0)]),
            }
            this.listing.execute(Mov_r64_imm64, &[Register::RDI.into(), Link::Stretch(index).into()]);
            this.listing.execute(Mov_r32_imm32, &[Register::ECX.into(), regions]);
        });
        self.listing.execute(Test_rm8_r8, &[Register::AL.into(), Register::AL.into()]);
        let exit = self.failure(Assumption::Accepted, offered.lines.start);
        self.listing.push(Entry::Leave(Je_rel32_64, exit));
        self.listing.push(Entry::SkipEnd);
    }

    /// Says where the offsets of the load with this index are, if they are computed.
    fn placed(&self, mut load: PlannedLoad, index: Option<usize>) -> PlannedLoad {
        let rows = index.and_then(|index| self.loads[index].rows());
        if let (PlannedOffsets::Computed(first_word), Some(rows)) = (&mut load.offsets, rows) {
            *first_word = (offsets_before(rows).displacement as usize - offset_of!(Frame, slots)) / 4;
        }
        load
    }

    /// Gives a register that is not zero if the trail was full.
    fn add_to_trail(&mut self, line: usize) -> Virtual {
        let length = Address::at(FRAME, offset_of!(Frame, trail_bytes));
        let filled = self.wide(Mov_r64_rm64, &[length.into()]);
        let footstep = Address::behind(filled, offset_of!(Frame, trail) as i32).indexed(FRAME, 1);
        let site = self.wide(Mov_r64_imm64, &[Link::Site(line).into()]);
        self.listing.execute(Mov_rm64_r64, &[footstep.plus(offset_of!(Footstep, site)).into(), site.wide().into()]);
        // EXEC is copied as it was written, a word at a time. A wider load would wait for both stores.
        for half in 0..2 {
            let place = footstep.plus(offset_of!(Footstep, exec) + 4 * half).into();
            if half < self.request.file.halves.into() {
                let mask = Address::at(SCALARS, 4 * (usize::from(Sreg::EXEC.0) + half));
                let mask = self.general(Mov_r32_rm32, &[mask.into()]);
                self.listing.execute(Mov_rm32_r32, &[place, mask.into()]);
            } else {
                self.listing.execute(Mov_rm32_imm32, &[place, word(0)]);
            }
        }
        self.listing.execute(Add_rm64_imm32, &[length.into(), signed(size_of::<Footstep>() as i32)]);
        self.listing.update(And_rm64_imm32, filled.wide(), &[signed(FULL_TRAIL_BYTES as i32)])
    }

    /// The test of `Observers::stretch`, which saves a loop of arithmetic all calls. `objection` must be zero too.
    fn skip_if_remembered(&mut self, last: Link, exec: Option<Virtual>, objection: Option<Virtual>) {
        let last = Address::behind(self.wide(Mov_r64_imm64, &[last.into()]), 0);
        let epoch = self.wide(Mov_r64_rm64, &[Address::at(FRAME, offset_of!(Frame, epoch)).into()]);
        let age = self.listing.update(Xor_r64_rm64, epoch.wide(), &[last.plus(offset_of!(Acceptance, epoch)).into()]);
        let age = objection.map_or(age, |it| self.listing.update(Or_r64_rm64, age.wide(), &[it.wide().into()]));
        if let Some(exec) = exec {
            let lanes = self.wide(Mov_r64_rm64, &[last.plus(offset_of!(Acceptance, lanes)).into()]);
            let new_lanes = self.wide(VEX_Andn_r64_r64_rm64, &[lanes.wide().into(), exec.into()]);
            self.listing.update(Or_r64_rm64, new_lanes.wide(), &[age.wide().into()]);
        }
        self.listing.push(Entry::Flush);
        self.listing.push(Entry::Skip(Je_rel32_64));
    }
}
