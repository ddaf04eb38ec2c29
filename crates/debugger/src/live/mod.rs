//! A dispatch in the emulator as an inferior, with the `timeline` that moves it both ways.

mod filters;
mod host_view;
mod nans;
mod observer;
mod pages;
mod reader;
mod timeline;
mod traps;

use std::sync::Arc;

pub use filters::Filter;
use observer::number_of;
use reader::{Reader, Recent, scratch_address};
pub use timeline::{Edit, INTERVAL, Pause, Timeline};
pub use traps::{Hit, Span, Target, Transfer, Traps};
use wavetrap_isa::op::Register;
use wavetrap_machine::{Fault, Group, Wave, WaveId, WaveState};
use wavetrap_model::{Snapshot, State, StopReason};

use crate::expression::Loader;
use crate::inferior::{Inferior, Launch, Thread, register_of};
use crate::space::Space;
use crate::symbols::Module;

/// How much of global memory `gcore` keeps.
const CORE_BYTES: u64 = 256 << 20;

impl Timeline {
    pub fn number_of(&self, id: WaveId) -> u64 {
        number_of(id, self.job.execution.dispatch().waves_per_group() as u64)
    }

    pub fn id_of(&self, number: u64) -> WaveId {
        let place = number.wrapping_sub(1);
        let per_group = self.job.execution.dispatch().waves_per_group() as u64;
        WaveId { group: place / per_group, index: (place % per_group) as u32 }
    }

    pub fn wave(&self, number: u64) -> Option<(&Group, &Wave)> {
        self.job.execution.wave(self.id_of(number))
    }

    fn describe(&self, (group, wave): (&Group, &Wave)) -> Thread {
        Thread {
            number: self.number_of(wave.id),
            group: group.id,
            group_size: group.size,
            index: wave.id.index,
            lanes: wave.lanes(),
            pc: wave.shown_pc(),
            exec: wave.exec(),
            launched: wave.launched,
            state: match wave.state {
                WaveState::AtBarrier { .. } | WaveState::Faulted(Fault::EndlessWait { .. }) => State::AtBarrier,
                WaveState::Faulted(Fault::Memory(_) | Fault::MisalignedAtomic { .. }) => State::MemoryFault,
                WaveState::Faulted(Fault::Trap(_) | Fault::Halt) => State::Trapped,
                WaveState::Faulted(_) => State::IllegalInstruction,
                _ if wave.is_waiting => State::Spinning,
                _ => State::Running,
            },
            calls: wave.calls.iter().zip(&wave.call_frames).map(|(&pc, &registers)| (pc, Some(registers))).collect(),
            barriers_passed: Some(group.barriers_passed()),
        }
    }

    /// The device's address for one in a wave's private memory.
    pub fn scratch_address(&self, thread: u64, offset: u64, bytes: u64) -> Option<u64> {
        scratch_address(self.wave(thread)?.1, offset, bytes)
    }
}

impl Inferior for Timeline {
    fn modules(&self) -> &[Arc<Module>] {
        &self.modules
    }

    fn launch(&self) -> Option<Launch> {
        let execution = &self.job.execution;
        let dispatch = self.job.execution.dispatch();
        Some(Launch {
            record: self.job.record(),
            number: self.number,
            entry: Some(dispatch.kernel.entry()),
            arguments: Some(dispatch.arguments),
            groups_not_started: execution.groups_not_started(),
            tensors: dispatch.tensors.clone(),
        })
    }

    fn threads(&self) -> Vec<Thread> {
        let mut threads: Vec<_> = self.job.execution.waves().map(|wave| self.describe(wave)).collect();
        threads.sort_by_key(|thread| thread.number);
        threads
    }

    fn thread(&self, number: u64) -> Option<Thread> {
        self.wave(number).map(|wave| self.describe(wave))
    }

    fn register(&self, thread: u64, register: Register, lane: usize) -> Option<u32> {
        register_of(self.wave(thread)?.1, register, lane)
    }

    fn read(&self, thread: Option<u64>, space: Space, address: u64, out: &mut [u8]) -> Option<()> {
        let wave = thread.and_then(|number| self.wave(number));
        Reader::new(&self.job.device.system.memory, Some(&self.view), wave, &mut Recent::default())
            .read(space, address, out)
    }

    fn snapshot(&self, thread: Option<u64>) -> Snapshot {
        let failure = self.failure();
        let wave = thread.map(|number| self.id_of(number));
        let mut snapshot = self.job.snapshot(failure.unwrap_or(StopReason::Breakpoint), None, wave);
        self.job.keep_memory(&mut snapshot, CORE_BYTES);
        for region in &mut snapshot.memory {
            if let Some(allocation) = self.job.device.system.memory.find(region.address.0) {
                self.view.lock().overlay(&allocation, region.address.0, &mut region.bytes);
            }
        }
        snapshot
    }
}
