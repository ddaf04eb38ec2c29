//! The emulator's waves in the model's terms, with the code and source lines that explain them.

use std::collections::BTreeSet;

use wavetrap_checks::Locator;
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_machine::{Allocation, AllocationKind, Execution, Fault, Group, Wave, WaveId, WaveState};
use wavetrap_model::{
    self as model, Address, Family, Frame, Gprs, LaneMask, Registers, Slot, Snapshot, State, StopReason,
    VectorRegisters, WaveFacts,
};

/// Later waves keep their state and lose their registers, so that a file stays small enough to attach.
const MOST_WAVES_WITH_REGISTERS: usize = 1024;
/// Source lines are kept for this many bytes of code either side of each PC.
const SOURCE_REACH: u64 = 128;

pub(super) fn take(
    execution: &Execution,
    locator: &Locator,
    reason: StopReason,
    detail: Option<String>,
    culprit: Option<WaveId>,
) -> Snapshot {
    let memory = execution.memory();
    let target = execution.dispatch().kernel.target();
    let mut resident: Vec<_> = execution.waves().collect();
    resident.sort_by_key(|(_, wave)| wave.id);
    let mut waves = Vec::new();
    let mut place = 0;
    for (index, &(group, wave)) in resident.iter().enumerate() {
        let is_first_of_group = index == 0 || resident[index - 1].1.id.group != wave.id.group;
        place += usize::from(is_first_of_group && index > 0);
        let mut shown = describe(execution, group, wave, place, reason);
        if index < MOST_WAVES_WITH_REGISTERS || Some(wave.id) == culprit {
            let lds =
                group.lds.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).filter(|_| is_first_of_group);
            shown.gprs = Some(Box::new(Gprs { lds: lds.collect(), ..registers(execution, wave) }));
        }
        waves.push(shown);
    }

    let (code_objects, source_lines) = code_and_lines(locator, &waves);
    let allocations = memory.allocations();
    let allocations = allocations.iter().filter(|allocation| allocation.purpose.kind != AllocationKind::Scratch);
    let allocations = allocations.map(|allocation| model::Allocation {
        address: Address(allocation.address),
        size: allocation.size,
        name: allocation.purpose.name.clone(),
        argument: allocation.purpose.argument,
        read_only: allocation.purpose.read_only_bytes >= allocation.size,
        freed: false,
    });
    let mut notes = Vec::new();
    if execution.groups_not_started() > 0 {
        notes.push(format!("work-groups not started yet: {}", execution.groups_not_started()));
    }
    if waves.len() > MOST_WAVES_WITH_REGISTERS {
        notes.push(format!("only the first {MOST_WAVES_WITH_REGISTERS} waves have their SGPRs and VGPRs"));
    }
    Snapshot {
        target: Some(target.name().into()),
        device: model::Device {
            name: execution.dispatch().gpu().map(|gpu| format!("GPU {gpu}")),
            ..Default::default()
        },
        stop: Some(model::Stop {
            reason,
            detail,
            wave: resident.iter().position(|(_, wave)| Some(wave.id) == culprit),
            lane: None,
        }),
        arguments: arguments(execution),
        waves,
        allocations: allocations.collect(),
        code_objects,
        source_lines,
        notes,
        ..Snapshot::default()
    }
}

fn arguments(execution: &Execution) -> Option<model::CodeBytes> {
    let dispatch = execution.dispatch();
    let size = dispatch.kernel.info().explicit_arguments().map(|it| it.offset.saturating_add(it.size)).max()?;
    let allocation = execution.memory().find(dispatch.arguments)?;
    let mut bytes = vec![0; u64::from(size).min(allocation.size) as usize];
    allocation.read(dispatch.arguments, &mut bytes)?;
    Some(model::CodeBytes { address: Address(dispatch.arguments), bytes, ..Default::default() })
}

/// The code objects that the waves are in, and the source round their PCs.
fn code_and_lines(locator: &Locator, waves: &[model::Wave]) -> (Vec<model::CodeObject>, Vec<model::SourceLine>) {
    let pcs: BTreeSet<u64> = waves.iter().flat_map(|wave| &wave.stack).filter_map(|frame| Some(frame.pc?.0)).collect();
    let mut code_objects = Vec::new();
    let mut lines = BTreeSet::new();
    for program in locator.memory.programs() {
        let inside: Vec<_> = pcs.range(program.base..program.image.end()).map(|pc| pc - program.base).collect();
        let near = inside.iter().flat_map(|pc| (pc.saturating_sub(SOURCE_REACH)..pc + SOURCE_REACH).step_by(4));
        let sources =
            near.flat_map(|address| program.code.debug_info().frames(address)).filter_map(|frame| frame.source);
        lines.extend(sources.map(|source| (source.file.to_owned(), source.line)));
        if !inside.is_empty() {
            let name = program.name.clone();
            let load_base = Address(program.base);
            let bytes = program.code.bytes().to_vec();
            code_objects.push(model::CodeObject { name, load_base, bytes });
        }
    }
    let with_text =
        |(file, line): (String, u32)| Some(model::SourceLine { text: locator.source_line(&file, line)?, file, line });
    (code_objects, lines.into_iter().filter_map(with_text).collect())
}

/// Takes its size from the bytes that are `left`, if they suffice.
fn content(allocation: &Allocation, left: &mut u64) -> Option<Vec<u8>> {
    *left = left.checked_sub(allocation.size)?;
    let mut bytes = vec![0; allocation.size as usize];
    allocation.read(allocation.address, &mut bytes).map(|()| bytes)
}

pub(super) fn keep_private_memory(execution: &Execution, snapshot: &mut Snapshot, most_bytes: u64) {
    let mut resident: Vec<_> = execution.waves().map(|(_, wave)| wave).collect();
    resident.sort_by_key(|wave| wave.id);
    let culprit = snapshot.stop.as_ref().and_then(|stop| stop.wave);
    let mut left = most_bytes;
    for index in culprit.into_iter().chain((0..resident.len()).filter(|&index| Some(index) != culprit)) {
        if let (Some(gprs), Some(scratch)) = (&mut snapshot.waves[index].gprs, &resident[index].scratch) {
            let bytes = content(scratch, &mut left).unwrap_or_default();
            gprs.scratch = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        }
    }
}

pub(super) fn keep_global_memory(execution: &Execution, snapshot: &mut Snapshot, most_bytes: u64) {
    let mut allocations = execution.memory().allocations();
    let mut left = most_bytes;
    allocations.retain(|allocation| {
        allocation.purpose.kind != AllocationKind::Scratch && !(allocation.is_lent() && allocation.is_host_visible())
    });
    allocations.sort_by_key(|allocation| allocation.size);
    let region = |allocation: &std::sync::Arc<Allocation>| {
        let address = Address(allocation.address);
        let bytes = content(allocation, &mut left)?;
        Some(model::CodeBytes { address, bytes, ..Default::default() })
    };
    snapshot.memory = allocations.iter().filter_map(region).collect();
}

fn state_of(wave: &Wave, reason: StopReason) -> State {
    match &wave.state {
        WaveState::Held if reason == StopReason::Breakpoint => State::Breakpoint,
        WaveState::Held => State::AtFinding,
        WaveState::AtBarrier { .. } | WaveState::Faulted(Fault::EndlessWait { .. }) => State::AtBarrier,
        WaveState::Faulted(Fault::Memory(_) | Fault::MisalignedAtomic { .. }) => State::MemoryFault,
        WaveState::Faulted(Fault::Trap(_) | Fault::Halt) => State::Trapped,
        WaveState::Faulted(_) => State::IllegalInstruction,
        WaveState::Ready if wave.is_waiting => State::Spinning,
        WaveState::Ready => State::Running,
        WaveState::Ended => State::Ended,
    }
}

/// `place` numbers the resident work-groups.
fn describe(execution: &Execution, group: &Group, wave: &Wave, place: usize, reason: StopReason) -> model::Wave {
    let dispatch = execution.dispatch();
    let pc = wave.shown_pc();
    let state = state_of(wave, reason);
    let mut words = [[0; 4]; 2];
    execution.memory().read(pc, words.as_flattened_mut());
    let family = Family::of(dispatch.kernel.target());
    let slot = Slot::modelled(family, place, wave.id.index as usize);
    let (vgprs, agprs) = wave.vector_counts();
    let facts = WaveFacts {
        slot,
        pc: Address(pc),
        instruction: words.map(u32::from_le_bytes),
        wave_size: wave.lanes() as u8,
        exec: LaneMask(wave.exec()),
        vcc: LaneMask(wave.vcc()),
        scc: wave.scc(),
        m0: wave.scalar(Sreg::M0),
        mode: wave.mode,
        halted: true,
        in_barrier: state == State::AtBarrier,
        trap: state == State::Trapped,
        illegal_instruction: state == State::IllegalInstruction,
        memory_fault: state == State::MemoryFault,
        sgprs: dispatch.kernel.descriptor().sgpr_count.unwrap_or(0),
        vgprs: vgprs.into(),
        agprs: agprs.into(),
        lds_bytes: dispatch.lds_bytes,
        ..WaveFacts::default()
    };
    let callers = wave.calls.iter().rev().take(64);
    model::Wave {
        slot: Some(slot),
        pc: Some(Address(pc)),
        exec: Some(LaneMask(wave.exec())),
        vcc: Some(LaneMask(wave.vcc())),
        halted: Some(true),
        wave_size: Some(wave.lanes() as u8),
        state: Some(state),
        workgroup: Some(group.id),
        index: Some(wave.id.index),
        kernel: Some(dispatch.kernel.info().demangled_name().into()),
        registers: Registers::modelled(family, &facts),
        stack: [&pc]
            .into_iter()
            .chain(callers)
            .map(|&pc| Frame { pc: Some(Address(pc)), ..Frame::default() })
            .collect(),
        ..model::Wave::default()
    }
}

fn registers(execution: &Execution, wave: &Wave) -> Gprs {
    let kernel = &execution.dispatch().kernel;
    let rows = |first: Vreg, count: u16| {
        let words = (0..count).filter_map(|index| wave.vector(Vreg(first.0 + index))).flatten();
        VectorRegisters::new(wave.lanes() as u8, words.copied().collect())
    };
    let (vgprs, agprs) = wave.vector_counts();
    let sgprs = kernel.descriptor().sgpr_count.map_or(usize::MAX, |count| count as usize).min(Sreg::VCC.0.into());
    let first_ttmp = usize::from(Sreg::TTMP.0) + if kernel.target().has_trap_addresses_in_ttmps() { 4 } else { 0 };
    Gprs {
        sgprs: wave.scalars()[..sgprs].to_vec(),
        ttmps: wave.scalars()[first_ttmp..Sreg::M0.0.into()].iter().copied().map(Some).collect(),
        vgprs: rows(Vreg(0), vgprs),
        agprs: rows(Vreg::FIRST_AGPR, agprs),
        lds: Vec::new(),
        scratch: Vec::new(),
        call_frames: wave.call_frames[..wave.calls.len()].iter().rev().take(64).copied().collect(),
    }
}
