//! Checksums of all that a dispatch has, for telling whether two ways to a moment have led to the same state.

use std::fmt;

use wavetrap_isa::Vreg;
use wavetrap_machine::{Allocation, AllocationKind};

use super::Timeline;

/// Each step is one-to-one, so a difference in a single word always shows.
#[derive(Default)]
struct Checksum(u64);

impl Checksum {
    fn add(&mut self, word: u64) {
        let product = (self.0 ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = (product ^ product >> 29).wrapping_add(1);
    }

    fn add_words(&mut self, words: &[u32]) {
        words.iter().for_each(|&word| self.add(word.into()));
    }

    fn add_bytes(&mut self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        words.iter().for_each(|&word| self.add(u64::from_le_bytes(word)));
        rest.iter().for_each(|&byte| self.add(byte.into()));
    }
}

#[derive(Default)]
pub struct Checksums {
    registers: Checksum,
    lds: Checksum,
    private: Checksum,
    global: Checksum,
}

impl fmt::Display for Checksums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [registers, lds, private, global] = [self.registers.0, self.lds.0, self.private.0, self.global.0];
        write!(f, "registers {registers:016x}, LDS {lds:016x}, private {private:016x}, global {global:016x}")
    }
}

impl Timeline {
    pub fn checksums(&self) -> Checksums {
        let mut sums = Checksums::default();
        let mut waves = self.job.execution.waves().collect::<Vec<_>>();
        waves.sort_by_key(|(_, wave)| wave.id);
        for own in waves.chunk_by(|a, b| a.1.id.group == b.1.id.group) {
            sums.lds.add_bytes(&own[0].0.lds);
        }
        for (_, wave) in waves {
            let state = [self.number_of(wave.id), wave.shown_pc(), wave.scc().into(), wave.mode.into()];
            state.iter().chain(&wave.calls).for_each(|&word| sums.registers.add(word));
            let (vgprs, agprs) = wave.vector_counts();
            let vectors = (0..vgprs).chain(Vreg::FIRST_AGPR.0..Vreg::FIRST_AGPR.0 + agprs);
            let rows = vectors.filter_map(|number| wave.vector(Vreg(number)));
            rows.chain([wave.scalars()]).for_each(|row| sums.registers.add_words(row));
            wave.scratch.iter().for_each(|scratch| self.add_allocation(&mut sums.private, scratch));
        }
        // A program's own pages may be gone, or change under us.
        let is_left_out =
            |it: &Allocation| it.purpose.kind == AllocationKind::Scratch || it.is_lent() && it.is_host_visible();
        for allocation in self.job.device.system.memory.allocations().iter().filter(|it| !is_left_out(it)) {
            self.add_allocation(&mut sums.global, allocation);
        }
        sums
    }

    fn add_allocation(&self, sum: &mut Checksum, allocation: &Allocation) {
        const PIECE: u64 = 1 << 20;
        for address in (allocation.address..allocation.end()).step_by(PIECE as usize) {
            let mut bytes = vec![0; PIECE.min(allocation.end() - address) as usize];
            if allocation.read(address, &mut bytes).is_some() {
                self.view.lock().overlay(allocation, address, &mut bytes);
            }
            sum.add_bytes(&bytes);
        }
    }
}
