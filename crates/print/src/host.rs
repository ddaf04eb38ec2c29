//! The protocols of one kernel together: which it needs, and where its waves need the host.

use std::collections::BTreeSet;
use std::sync::Arc;

use wavetrap_code::{Compiler, PrintfFormat, ValueKind};
use wavetrap_isa::WaveSize;
use wavetrap_isa::op::{Action, Atomic, Control, Op, Space};
use wavetrap_machine::{Dispatch, Kernel, Memory, MemoryError, Program};

use crate::buffer::Buffer;
use crate::hostcall::Hostcall;
use crate::region::Region;
use crate::ring::Ring;
use crate::{Assertion, Ending, Transcript};

/// Where GCC's kernels find the ring among their arguments.
const RING_ARGUMENT: u64 = 16;
/// The tables of HIP's `malloc`, which start as zeros.
const HEAP_TABLE_BYTES: u64 = 128 << 10;

/// A clone shares the buffers and keeps its own positions in them, so it serves as a checkpoint.
#[derive(Clone, Default)]
pub struct Host {
    ring: Option<Ring>,
    buffer: Option<Buffer>,
    hostcall: Option<Hostcall>,
    heap_tables: Option<Region>,
}

pub(crate) fn argument_offset(kernel: &Kernel, kind: ValueKind) -> Option<u64> {
    kernel.info().arguments().iter().find(|argument| argument.kind == kind).map(|argument| argument.offset.into())
}

pub(crate) fn pointer_argument(memory: &Memory, dispatch: &Dispatch, offset: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    memory.read(dispatch.arguments.checked_add(offset)?, &mut bytes).map(|()| u64::from_le_bytes(bytes))
}

pub fn has_hostcalls(kernel: &Kernel) -> bool {
    argument_offset(kernel, ValueKind::HiddenHostcallBuffer).is_some()
}

/// Where the buffer that a program's runtime gave to a dispatch has the packets that await the host. The word there is
/// 0 while there are none.
pub fn hostcall_ready_stack(memory: &Memory, dispatch: &Dispatch) -> Option<u64> {
    let offset = argument_offset(&dispatch.kernel, ValueKind::HiddenHostcallBuffer)?;
    pointer_argument(memory, dispatch, offset).filter(|&buffer| buffer != 0)?.checked_add(crate::hostcall::READY_STACK)
}

/// The device addresses of the wanted instructions in `size` bytes of the code object, from its address `start`.
pub(crate) fn places_in(
    program: &Program,
    wave_size: WaveSize,
    start: u64,
    size: u64,
    is_wanted: impl Fn(Op) -> bool,
) -> Vec<u64> {
    let instructions = program.code.instructions(wave_size, start, size);
    let wanted = instructions.filter(|(_, encoded)| encoded.is_ok_and(|encoded| is_wanted(encoded.decode().op())));
    wanted.map(|(address, _)| program.base + address).collect()
}

/// How many bytes a compare-and-swap outside LDS exchanges. `None` for any other operation.
pub(crate) fn compare_swap_bytes(op: Op) -> Option<u8> {
    let Op::Memory(access) = op else { return None };
    let is_swap = matches!(access.action, Action::Atomic(Atomic::CompareSwap { .. }, _));
    (is_swap && access.space != Space::Lds).then_some(access.bytes)
}

impl Host {
    /// Sets up what the kernel's hidden arguments ask for.
    pub fn for_dispatch(memory: &Arc<Memory>, dispatch: &Dispatch, buffer_bytes: u32) -> Result<Host, MemoryError> {
        let kernel = &dispatch.kernel;
        let formats = dispatch.kernel.program.code.printf_formats();
        let has = |kind| argument_offset(kernel, kind).is_some();
        let waves = dispatch.group_count().min(dispatch.residency().groups) * dispatch.waves_per_group() as u64;
        let heap_tables = || Region::allocate(memory, "device heap tables", HEAP_TABLE_BYTES);
        Ok(Host {
            ring: None,
            buffer: has(ValueKind::HiddenPrintfBuffer)
                .then(|| Buffer::new(memory, formats, buffer_bytes))
                .transpose()?,
            hostcall: has(ValueKind::HiddenHostcallBuffer).then(|| Hostcall::new(memory, waves)).transpose()?,
            heap_tables: has(ValueKind::HiddenHeapV1).then(heap_tables).transpose()?,
        })
    }

    /// A printf buffer and a hostcall buffer that belong to no kernel, for a fuzzer to write into.
    pub fn for_buffers(memory: &Arc<Memory>, formats: &[PrintfFormat], buffer_bytes: u32) -> Result<Host, MemoryError> {
        let buffer = Buffer::new(memory, formats, buffer_bytes)?;
        let hostcall = Hostcall::new(memory, 1)?;
        Ok(Host { buffer: Some(buffer), hostcall: Some(hostcall), ..Host::default() })
    }

    /// Also gives the ring's address.
    pub fn for_gcc(memory: &Memory) -> Result<(Host, u64), MemoryError> {
        let ring = Ring::new(memory)?;
        let address = ring.region.address;
        Ok((Host { ring: Some(ring), ..Host::default() }, address))
    }

    /// Takes over the ring that GCC's own runtime gave to a dispatch, if there is one.
    pub fn adopt_ring(memory: &Memory, dispatch: &Dispatch) -> Host {
        let address = pointer_argument(memory, dispatch, RING_ARGUMENT)
            .filter(|_| dispatch.kernel.program.code.compiler() == Compiler::Gcc);
        Host { ring: address.and_then(|address| Ring::adopt(memory, address)), ..Host::default() }
    }

    pub fn has_buffer(&self) -> bool {
        self.buffer.is_some()
    }

    /// The addresses of those that [`Host::for_dispatch`] has made.
    pub fn buffers(&self) -> impl Iterator<Item = u64> {
        let kinds = [ValueKind::HiddenPrintfBuffer, ValueKind::HiddenHostcallBuffer, ValueKind::HiddenHeapV1];
        kinds.into_iter().filter_map(|kind| self.hidden_argument(kind))
    }

    pub fn hidden_argument(&self, kind: ValueKind) -> Option<u64> {
        let region = match kind {
            ValueKind::HiddenPrintfBuffer => &self.buffer.as_ref()?.region,
            ValueKind::HiddenHostcallBuffer => &self.hostcall.as_ref()?.region,
            ValueKind::HiddenHeapV1 => self.heap_tables.as_ref()?,
            _ => return None,
        };
        Some(region.address)
    }

    /// The instructions before which [`Host::serve`] is due: where a wave rings for the host, waits for it, or
    /// reserves room.
    pub fn serving_places(&self, kernel: &Kernel) -> BTreeSet<u64> {
        let is_awaited = self.ring.is_some() || self.hostcall.is_some();
        let is_due = |op| match op {
            Op::Control(Control::Sleep) => is_awaited,
            Op::Control(Control::Message) => self.hostcall.is_some(),
            _ => self.buffer.is_some() && compare_swap_bytes(op).is_some(),
        };
        let program = &kernel.program;
        let wave_size = kernel.descriptor().wave_size;
        let sections = program.code.sections().iter().filter(|section| section.is_executable);
        let sections = sections.filter(|_| is_awaited || self.buffer.is_some());
        sections.flat_map(|section| places_in(program, wave_size, section.address, section.size, is_due)).collect()
    }

    /// Takes the prints that are complete, and changes nothing that a kernel can see.
    pub fn show(&mut self, transcript: &mut Transcript) {
        self.ring.iter_mut().for_each(|ring| ring.show(transcript));
        self.buffer.iter_mut().for_each(|buffer| buffer.show(transcript));
    }

    /// Answers the waves that wait, and makes room for more.
    pub fn serve(&mut self, transcript: &mut Transcript) {
        self.ring.iter_mut().for_each(|ring| ring.serve(transcript));
        self.buffer.iter_mut().for_each(|buffer| buffer.serve(transcript));
        self.hostcall.iter_mut().for_each(|hostcall| hostcall.serve(transcript));
    }

    /// Takes all that is left, once no wave runs.
    pub fn finish(&mut self, ending: Ending, transcript: &mut Transcript) {
        self.ring.iter_mut().for_each(|ring| ring.finish(transcript));
        self.buffer.iter_mut().for_each(|buffer| buffer.finish(ending, transcript));
        self.hostcall.iter_mut().for_each(|hostcall| hostcall.finish(transcript));
    }

    /// Those that have failed so far, the latest last.
    pub fn assertions(&self) -> &[Assertion] {
        self.hostcall.as_ref().map_or(&[], |hostcall| &hostcall.assertions)
    }

    /// Of a GCC program that has set one.
    pub fn exit_status(&self) -> Option<u8> {
        self.ring.as_ref()?.exit_status()
    }
}
