//! What the user changes. An edit is part of the history, and is made again by each replay that passes it.

use wavetrap_isa::op::Register;
use wavetrap_machine::{HostLink, WaveState};

use super::Timeline;
use crate::space::Space;

#[derive(Clone)]
pub enum Edit {
    Register { thread: u64, register: Register, lane: usize, value: u32 },
    Memory { thread: Option<u64>, space: Space, address: u64, bytes: Vec<u8> },
    Jump { thread: u64, pc: u64 },
}

impl Timeline {
    pub(super) fn apply(&mut self, edit: &Edit) -> Option<()> {
        match *edit {
            Edit::Jump { thread, pc } => {
                let (_, wave) = self.job.execution.wave_mut(self.id_of(thread))?;
                wave.set_pc(pc);
                if matches!(wave.state, WaveState::Faulted(_)) {
                    wave.state = WaveState::Ready;
                }
            }
            Edit::Register { thread, register, lane, value } => {
                let (_, wave) = self.job.execution.wave_mut(self.id_of(thread))?;
                match register {
                    Register::Scalar(register) => *wave.scalars_mut().get_mut(usize::from(register.0))? = value,
                    Register::Vector(register) => *wave.vector_mut(register)?.get_mut(lane)? = value,
                    Register::Scc => wave.set_scc(value != 0),
                }
                // An access that has been announced may now go elsewhere, and the undo log must hear of it.
                wave.announce_accesses_again();
            }
            Edit::Memory { thread, space: Space::Local, address, ref bytes } => {
                let (group, _) = self.job.execution.wave_mut(self.id_of(thread?))?;
                group.lds.get_mut(address as usize..)?.get_mut(..bytes.len())?.copy_from_slice(bytes);
            }
            Edit::Memory { thread, space, address, ref bytes } => {
                let length = bytes.len() as u64;
                let address =
                    if space == Space::Global { address } else { self.scratch_address(thread?, address, length)? };
                let allocation =
                    self.job.device.system.memory.find(address).filter(|found| found.contains(address, length))?;
                (address - allocation.address >= allocation.purpose.read_only_bytes).then_some(())?;
                if self.observer().is_viewed(&allocation) {
                    self.observer().store(&allocation, address, bytes);
                } else {
                    self.observer().pages.save(&allocation, address, length);
                    allocation.write(address, bytes)?;
                }
            }
        }
        Some(())
    }
}
