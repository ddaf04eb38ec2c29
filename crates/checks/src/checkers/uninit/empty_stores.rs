//! Stores to the stack that ran with no active lane.
//!
//! A register that is saved after a loop has drained EXEC, and before EXEC is put back, is not saved at all. The
//! unwritten value shows up at the reload, and the store is the cause.

use wavetrap_isa::op::{Action, Op, Space};
use wavetrap_isa::{Operand, Sreg, Vreg};
use wavetrap_machine::{Access, At, PRIVATE_APERTURE, Wave, WaveId, lanes_of};

/// For each wave. Compilers run short branches with no lanes as a matter of course.
const MOST_KEPT: usize = 32;

struct EmptyStore {
    wave: WaveId,
    pc: u64,
    /// Where each lane would have stored, as an offset into its private memory.
    offsets: Vec<u32>,
    bytes: u32,
}

/// Of one worker, by a wave's slot. The latest come last.
#[derive(Default)]
pub struct EmptyStores(Vec<Vec<EmptyStore>>);

impl EmptyStores {
    /// For an instruction that is about to run with no lanes.
    #[cold]
    pub fn note(&mut self, At { wave, site, .. }: At) {
        let Op::Memory(op) = site.op else { return };
        if op.action != Action::Store || wave.scratch.is_none() {
            return;
        }
        let offset_of = |lane| private_offset(wave, op.space, &site.instruction.addressing, lane);
        let Some(offsets) = (0..wave.lanes()).map(offset_of).collect() else { return };
        self.0.resize_with(self.0.len().max(wave.slot + 1), Vec::new);
        let own = &mut self.0[wave.slot];
        own.retain(|store| store.wave == wave.id && store.pc != site.pc);
        own.drain(..(own.len() + 1).saturating_sub(MOST_KEPT));
        own.push(EmptyStore { wave: wave.id, pc: site.pc, offsets, bytes: op.bytes.into() });
    }

    /// The PC of the latest one that would have written what this load from the stack reads.
    pub fn meant_for(&self, wave: &Wave, load: &Access) -> Option<u64> {
        let stack = load.allocation?.address;
        let covers = |store: &EmptyStore, lane: usize| {
            // The lanes' words are interleaved.
            let place = load.address(lane) - stack;
            let offset = (place / (4 * wave.lanes() as u64) * 4 + place % 4) as u32;
            offset.wrapping_sub(store.offsets[lane]) < store.bytes
        };
        let mut own = self.0.get(wave.slot)?.iter().rev().filter(|store| store.wave == wave.id);
        own.find(|store| lanes_of(load.lanes).any(|lane| covers(store, lane))).map(|store| store.pc)
    }
}

/// `None` unless the access goes to private memory.
fn private_offset(wave: &Wave, space: Space, addressing: &wavetrap_isa::Addressing, lane: usize) -> Option<u32> {
    let word = |operand: Operand, index: u16| match operand {
        Operand::Scalar { first: Sreg::NULL, .. } | Operand::None => Some(0),
        Operand::Scalar { first, .. } => wave.scalars().get(usize::from(first.0) + usize::from(index)).copied(),
        Operand::Vector { first, .. } => wave.vector(Vreg(first.0 + index)).map(|words| words[lane]),
        Operand::Int(number) => Some(number as u32),
        _ => None,
    };
    let frame = match space {
        Space::Scratch => word(addressing.base, 0)?,
        Space::Flat if u64::from(word(addressing.vector, 1)?) << 32 == PRIVATE_APERTURE => 0,
        // A buffer's scalar offset counts the bytes of all lanes.
        Space::Buffer if word(addressing.base, 0)? == wave.scratch.as_ref()?.address as u32 => {
            word(addressing.scalar_offset, 0)? / wave.lanes() as u32
        }
        _ => return None,
    };
    Some(frame.wrapping_add(word(addressing.vector, 0)?).wrapping_add_signed(addressing.offset))
}
