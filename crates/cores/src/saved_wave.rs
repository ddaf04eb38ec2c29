//! One record of a save area as a wave, and back.
//!
//! The hardware tells a new wave its packet and its work-group in TTMPs. The runtime's trap handler adds there whether
//! it has stopped the wave, and why.

use wavetrap_isa::Sreg;
use wavetrap_model::{Address, Family, Gprs, LaneMask, Register, Registers, State, VectorRegisters, Wave};

use crate::bytes::{Bits, bytes_of, words_of};
use crate::layout::{Layout, Shape};
use crate::memory::Memory;
use crate::save_area::Record;

/// In TTMP6.
const IS_STOPPED: Bits = Bits(30, 30);
const LACKS_NUMBERS: Bits = Bits(31, 31);
/// In TTMP11.
const PARKED_PC_HIGH: Bits = Bits(7, 22);
/// Says that the trap handler has set its TTMPs up, on chips whose hardware leaves them undefined.
const IS_SET_UP: Bits = Bits(31, 31);
/// In gfx12's TTMP8.
const HAS_Y_AND_Z: Bits = Bits(30, 30);
const BREAKPOINT_TRAP: u32 = 1;
const ASSERT_TRAP: u32 = 2;
/// With VCC. From gfx10 a record has room for more.
const MOST_SGPRS: u32 = Sreg::VCC.0 as u32 + 2;

/// Which TTMP has what.
struct Ttmps {
    packet: (usize, Bits),
    index: (usize, Bits),
    trap_id: (usize, Bits),
    set_up: Option<usize>,
    parked_pc_low: usize,
}

impl Ttmps {
    fn of(layout: &Layout) -> Ttmps {
        let trap_id = if layout.has_clusters { (11, Bits(28, 31)) } else { (6, Bits(25, 28)) };
        let usual =
            Ttmps { packet: (6, Bits(0, 24)), index: (11, Bits(0, 5)), trap_id, set_up: None, parked_pc_low: 7 };
        match layout.family {
            Family::Gfx942 => Ttmps { packet: (11, Bits(6, 30)), set_up: Some(11), ..usual },
            Family::Gfx12 => Ttmps {
                packet: (8, Bits(0, 24)),
                index: (8, Bits(25, 29)),
                trap_id,
                set_up: Some(8),
                parked_pc_low: 10,
            },
            _ => usual,
        }
    }
}

/// What holds for all of a queue's waves.
#[derive(Clone, Copy)]
pub struct Saver {
    pub layout: Layout,
    pub debug_version: u32,
    pub numbers_waves: bool,
}

/// What the hardware gives a wave that it starts.
#[derive(Clone, Copy)]
pub struct Start {
    /// The place of its packet in the ring.
    pub packet: u32,
    /// The address of its private memory.
    pub scratch: u64,
}

impl Saver {
    /// Without its GPRs. Also gives the place of its packet in the ring.
    pub fn read(&self, memory: &Memory, record: &Record) -> Option<(Wave, Option<u32>)> {
        let family = self.layout.family;
        let sixteen_at = |offset: u32| Some(words_of(&memory.read(record.address.wrapping_add(offset.into()), 64)?));
        let hardware = sixteen_at(record.shape.registers_offset())?;
        let ttmp = sixteen_at(self.layout.ttmps_offset(record.shape))?;
        let mut registers = Registers::new(family);
        self.layout.registers().into_iter().for_each(|(place, register)| registers.set(register, hardware[place]));
        let places = Ttmps::of(&self.layout);
        let marks = if places.set_up.is_none_or(|place| IS_SET_UP.is_set(ttmp[place])) { ttmp[6] } else { 0 };
        let is_stopped = IS_STOPPED.is_set(marks);
        if is_stopped && self.layout.parks_waves(self.debug_version) {
            registers.set(Register::PcLo, ttmp[places.parked_pc_low]);
            registers.set(Register::PcHi, PARKED_PC_HIGH.of(ttmp[11]));
        }
        let was_started_early = family != Family::Gfx12 && self.debug_version >= 10 && LACKS_NUMBERS.is_set(marks);
        let is_numbered = self.numbers_waves && !was_started_early;
        let workgroup = match family {
            Family::Gfx12 if HAS_Y_AND_Z.is_set(ttmp[8]) => [ttmp[9], ttmp[7] & 0xffff, ttmp[7] >> 16],
            Family::Gfx12 => [ttmp[9], 0, 0],
            _ => [ttmp[8], ttmp[9], ttmp[10]],
        };
        let workgroup = if record.is_in_cluster { group_in_cluster(workgroup, ttmp[6]) } else { workgroup };
        let field = |(place, bits): (usize, Bits)| is_numbered.then(|| bits.of(ttmp[place]));
        let lanes = record.shape.lanes;
        let exec = Address::from_halves(hardware[4], hardware[3]).0 & LaneMask::first(lanes as usize).0;
        let wave = Wave {
            pc: registers.pc().map(Address::low_48_bits),
            exec: Some(LaneMask(exec)),
            halted: Some(is_stopped),
            wave_size: Some(lanes as u8),
            state: failure(&registers, is_stopped.then(|| places.trap_id.1.of(ttmp[places.trap_id.0]))),
            workgroup: is_numbered.then_some(workgroup),
            index: field(places.index),
            registers,
            ..Wave::default()
        };
        Some((wave, field(places.packet)))
    }

    pub fn read_gprs(&self, memory: &Memory, record: &Record, wave: &mut Wave) -> Option<()> {
        let shape = record.shape;
        let words = |offset: u32, count: u32| {
            Some(words_of(&memory.read(record.address.wrapping_add(offset.into()), 4 * count as usize)?))
        };
        let has_released_vgprs = wave.registers.field(Register::Status, "NO_VGPRS") == Some(1);
        let vectors = |first: u32, count: u32| {
            let words =
                words(4 * first * shape.lanes, count * shape.lanes).filter(|_| count > 0 && !has_released_vgprs);
            words.map(|words| VectorRegisters::new(shape.lanes as u8, words)).unwrap_or_default()
        };
        let mut sgprs = words(shape.vector_bytes(), shape.sgprs.min(MOST_SGPRS))?;
        if let [.., low, high] = sgprs[..] {
            wave.vcc = Some(LaneMask(Address::from_halves(high, low).0 & LaneMask::first(shape.lanes as usize).0));
        }
        sgprs.truncate(sgprs.len().saturating_sub(self.layout.aliased_sgprs() as usize));
        wave.gprs = Some(Box::new(Gprs {
            sgprs,
            ttmps: words(self.layout.ttmps_offset(shape), 16)?.into_iter().map(Some).collect(),
            vgprs: vectors(0, shape.vgprs),
            agprs: vectors(shape.vgprs, shape.agprs),
            lds: words(shape.lds_offset(), shape.lds_bytes / 4).unwrap_or_default(),
            ..Gprs::default()
        }));
        Some(())
    }

    /// The record of a wave. `lds` goes with a group's first wave.
    pub fn write(&self, wave: &Wave, gprs: &Gprs, shape: Shape, start: Start, lds: Option<&[u32]>) -> Vec<u8> {
        let padded = |words: &[u32], count: u32| {
            words.iter().copied().chain(std::iter::repeat(0)).take(count as usize).collect::<Vec<_>>()
        };
        let mut sgprs = padded(&gprs.sgprs, shape.sgprs);
        let vcc = wave.vcc().unwrap_or_default().0;
        let end = shape.sgprs.min(MOST_SGPRS) as usize;
        sgprs[end - 2..end].copy_from_slice(&[vcc as u32, (vcc >> 32) as u32]);
        let (mut hardware, ttmp) = self.stopped_registers(wave, start.packet);
        let flat_scratch = if self.layout.is_rdna() { &mut hardware[9..11] } else { &mut sgprs[end - 6..end - 4] };
        flat_scratch.copy_from_slice(&[start.scratch as u32, (start.scratch >> 32) as u32]);
        let parts = [
            padded(&gprs.vgprs.words, shape.vgprs * shape.lanes),
            padded(&gprs.agprs.words, shape.agprs * shape.lanes),
            sgprs,
            padded(&hardware, shape.state_words),
            lds.map(|lds| padded(lds, shape.lds_bytes / 4)).unwrap_or_default(),
        ];
        let mut words = parts.concat();
        words[self.layout.ttmps_offset(shape) as usize / 4..][..ttmp.len()].copy_from_slice(&ttmp);
        bytes_of(&words)
    }

    /// The hardware registers and the TTMPs, as they are once the trap handler has seen a wave that failed.
    fn stopped_registers(&self, wave: &Wave, packet: u32) -> ([u32; 16], [u32; 16]) {
        let family = self.layout.family;
        let places = Ttmps::of(&self.layout);
        let mut ttmp = [0; 16];
        let [x, y, z] = wave.workgroup.unwrap_or_default();
        if family == Family::Gfx12 {
            ttmp[7..10].copy_from_slice(&[y | z << 16, HAS_Y_AND_Z.with(true), x]);
        } else {
            ttmp[8..11].copy_from_slice(&[x, y, z]);
        }
        ttmp[places.packet.0] |= places.packet.1.with(packet);
        ttmp[places.index.0] |= places.index.1.with(wave.index.unwrap_or(0));
        let trap_id = match wave.state {
            Some(State::MemoryFault | State::IllegalInstruction) => Some(0),
            Some(State::Trapped) => Some(ASSERT_TRAP),
            Some(State::Breakpoint | State::AtFinding) => Some(BREAKPOINT_TRAP),
            _ => None,
        };
        let mut registers = wave.registers.clone();
        let is_fault = wave.state == Some(State::MemoryFault);
        let flags = [
            ("HALT", trap_id.is_some()),
            ("TRAP", false),
            ("EXCP", false),
            ("MEMVIOL", false),
            ("XNACK_ERROR", is_fault),
            ("UTC_ERROR", is_fault),
        ];
        for (_, register) in self.layout.registers() {
            flags.iter().for_each(|&(name, value)| registers.set_field(register, name, value.into()));
        }
        if let Some(trap_id) = trap_id {
            ttmp[6] |= IS_STOPPED.with(true);
            ttmp[places.trap_id.0] |= places.trap_id.1.with(trap_id);
            places.set_up.into_iter().for_each(|place| ttmp[place] |= IS_SET_UP.with(true));
        }
        if trap_id.is_some() && self.layout.parks_waves(self.debug_version) {
            let pc = wave.pc.unwrap_or_default().0;
            ttmp[places.parked_pc_low] = pc as u32;
            ttmp[11] |= PARKED_PC_HIGH.with((pc >> 32) as u32);
            [Register::PcLo, Register::PcHi].into_iter().for_each(|half| registers.set(half, 0));
        }
        let mut hardware = [0; 16];
        for (place, register) in self.layout.registers() {
            hardware[place] = registers.get(register).unwrap_or(0);
        }
        (hardware, ttmp)
    }
}

/// TTMP6 has four bits for each part of the work-group's id in its cluster, and then of the last such id.
fn group_in_cluster(cluster: [u32; 3], ttmp6: u32) -> [u32; 3] {
    let part = |index: usize| ttmp6 >> (4 * index) & 15;
    std::array::from_fn(|axis| cluster[axis].wrapping_mul(part(3 + axis) + 1).wrapping_add(part(axis)))
}

/// `trap_id` is there if the trap handler has stopped the wave, and is 0 if no trap instruction led there.
fn failure(registers: &Registers, trap_id: Option<u32>) -> Option<State> {
    const ARITHMETIC: u32 = 0x7f;
    let raised = registers.get(Register::Trapsts).or(registers.get(Register::ExcpFlagUser))?;
    let enabled = registers.get(Register::TrapCtrl).or(registers.get(Register::Mode).map(|mode| mode >> 12))?;
    match trap_id {
        _ if registers.met_illegal_instruction() => Some(State::IllegalInstruction),
        _ if registers.met_memory_fault() => Some(State::MemoryFault),
        Some(BREAKPOINT_TRAP) => Some(State::Breakpoint),
        Some(0) => (raised & enabled & ARITHMETIC != 0).then_some(State::Exception),
        Some(_) => Some(State::Trapped),
        None => None,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_group_in_a_cluster_gets_its_id_in_the_grid() {
        // It is (3, 1, 0) in a cluster of 4 by 2, and its wave is stopped.
        assert_eq!(super::group_in_cluster([5, 7, 9], 0x4701_3013), [23, 15, 9]);
    }
}
