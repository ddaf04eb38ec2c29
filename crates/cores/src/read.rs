//! From a process's memory and the GPU core's note to a snapshot.

use std::collections::{BTreeMap, BTreeSet};

use wavetrap_code::Kernel;
use wavetrap_model::{self as model, Address, CodeBytes, Event, EventKind, Snapshot, State, StopReason, Wave, counted};

use crate::bytes::words_of;
use crate::code::{self, Loaded};
use crate::layout::{Layout, Scratch};
use crate::memory::Memory;
use crate::note::{self, Agent, Note, Queue};
use crate::packet::{PACKET_BYTES, Packet};
use crate::save_area::{self, Problem, Record};
use crate::saved_wave::Saver;

/// Eight MI300X cards hold 77,824.
const MOST_WAVES: usize = 1 << 18;
/// For registers and LDS, and as much again for private memory. Waves that failed are served first.
const MOST_COPIED_BYTES: u64 = 512 << 20;
const MOST_DISPATCHES: usize = 4096;
const MOST_ARGUMENT_BYTES: usize = 1 << 14;
/// Of a queue's waiting packets, this many are looked at.
const MOST_PENDING: u64 = 16;
/// Without its code object, this much code is kept on each side of a PC.
const SURROUNDINGS: u64 = 1024;
const MOST_PLACES: usize = 4096;
/// The version of the trap handler's protocol since ROCm 6.3, for when the host core is missing.
const LATEST_DEBUG_VERSION: u32 = 10;

const HOST_CORE_MISSING: &str = "give the host's core too, which has the list of code objects and often the waves. Linux \
    writes it as the process aborts if `ulimit -c` allows; under systemd, `coredumpctl dump PID -o core` fetches it";

/// A queue's number in the note, and a packet's place in its ring.
type PacketPlace = (usize, u32);

struct Found<'a> {
    wave: Wave,
    record: Record,
    saver: Saver,
    agent: &'a Agent,
    queue: usize,
    die: u32,
    packet: Option<u32>,
}

struct Reader<'a> {
    memory: &'a Memory,
    note: &'a Note,
    snapshot: Snapshot,
}

pub fn snapshot(memory: &Memory, note: &Note, with_private_memory: bool) -> Snapshot {
    let mut reader = Reader { memory, note, snapshot: Snapshot { source: model::Source::Dump, ..Snapshot::default() } };
    reader.describe_files();
    let mut found = reader.find_waves();
    found.sort_by_key(|it| (it.queue, it.packet, it.wave.workgroup.map(|[x, y, z]| [z, y, x]), it.wave.index));
    let mut by_urgency: Vec<usize> = (0..found.len()).collect();
    by_urgency.sort_by_key(|&index| found[index].wave.state.unwrap_or(State::Running));
    reader.copy_registers(&mut found, &by_urgency, with_private_memory);
    reader.name_chip(by_urgency.first().map(|&index| found[index].agent));
    reader.add_dispatches_and_code(&mut found);
    let mut snapshot = reader.snapshot;
    snapshot.stop = by_urgency.first().and_then(|&index| {
        let reason = match found[index].wave.state? {
            State::IllegalInstruction => StopReason::IllegalInstruction,
            State::MemoryFault => StopReason::Fault,
            State::Breakpoint => StopReason::Breakpoint,
            _ => StopReason::Trap,
        };
        Some(model::Stop { reason, wave: Some(index), ..model::Stop::default() })
    });
    snapshot.waves = found.into_iter().map(|it| it.wave).collect();
    snapshot
}

impl<'a> Reader<'a> {
    fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if self.snapshot.notes.len() < 100 && !self.snapshot.notes.contains(&note) {
            self.snapshot.notes.push(note);
        }
    }

    fn lacks(&mut self, message: String) {
        self.snapshot.events.push(Event { kind: EventKind::MissingPart, message, count: 1, ..Event::default() });
    }

    fn describe_files(&mut self) {
        let files = &self.memory.files;
        let is_whole = code::debug_version(self.memory, self.note.debug_record).is_some();
        // With a half missing, an address that is in no mapping may be in that half.
        let format = if is_whole { model::CORE_FORMAT } else { "part of a ROCm core" };
        let name = files[0].path.display().to_string();
        self.snapshot.parts.push(model::Part { name, formats: vec![format.into()], ..model::Part::default() });
        self.snapshot.allocations = self.memory.mappings();
        if let Some(host) = files.get(1) {
            self.note(format!("the host's core is {}", host.path.display()));
        }
        for file in files.iter().filter(|file| file.cut_bytes > 0) {
            let name = file.path.display();
            self.lacks(format!(
                "{name} lacks its last {} bytes; for a whole core, raise `ulimit -c` and free some disk",
                file.cut_bytes
            ));
        }
        if !is_whole {
            self.lacks(HOST_CORE_MISSING.into());
        }
        for agent in &self.note.agents {
            self.snapshot.events.extend(note::events(&format!("GPU {}", agent.id), agent.exceptions));
        }
    }

    /// `culprit` is the card of the wave that is worst off.
    fn name_chip(&mut self, culprit: Option<&Agent>) {
        let agents = || self.note.agents.iter();
        let Some(agent) = culprit.or(agents().find(|agent| agent.exceptions != 0)).or(agents().next()) else { return };
        self.snapshot.target = Some(agent.target_name());
        self.snapshot.device.pci_device_id = Some(model::Word(agent.pci_device)).filter(|id| id.0 != 0);
    }

    fn find_waves(&mut self) -> Vec<Found<'a>> {
        let (memory, note) = (self.memory, self.note);
        let debug_version = code::debug_version(memory, note.debug_record).unwrap_or(LATEST_DEBUG_VERSION);
        let mut found = Vec::new();
        let mut walked = BTreeSet::new();
        let mut records_seen = 0;
        for (index, queue) in note.queues.iter().enumerate().filter(|(_, queue)| queue.is_aql) {
            let name = self.add_queue(queue);
            let Some(agent) = note.agents.iter().find(|agent| agent.id == queue.agent) else { continue };
            let Some(layout) = Layout::of(&agent.target_name()) else {
                self.note(format!("wavetrap does not know how {} saves its waves; rocgdb may", agent.target_name()));
                continue;
            };
            let saver =
                Saver { layout, debug_version, numbers_waves: note.numbers_waves || agent.always_numbers_waves };
            for die in 0..agent.dies {
                let area = queue.save_area.wrapping_add(u64::from(die) * u64::from(queue.save_area_bytes));
                if records_seen > MOST_WAVES || !walked.insert(area) {
                    self.note("the queues have more than 262,144 waves, or share a save area; the rest are left out");
                    break;
                }
                let records = save_area::walk(memory, &layout, area).unwrap_or_else(|problem| {
                    self.note(match problem {
                        Problem::Missing => format!("the files lack the waves of {name}"),
                        Problem::Inconsistent => format!("the saved waves of {name} do not add up, and are left out"),
                    });
                    Vec::new()
                });
                records_seen += records.len();
                for record in records {
                    match saver.read(memory, &record) {
                        Some((wave, packet)) => {
                            found.push(Found { wave, record, saver, agent, queue: index, die, packet })
                        }
                        None => self.note(format!("the files lack some waves of {name}")),
                    }
                }
            }
        }
        if found.iter().any(|it| it.packet.is_none()) {
            self.note("this chip tells waves their work-groups only if the program runs with HSA_ENABLE_DEBUG=1");
        }
        found
    }

    /// Gives its name.
    fn add_queue(&mut self, queue: &Queue) -> String {
        let name = format!("queue {} of GPU {}", queue.id, queue.agent);
        let in_words =
            |index| self.memory.u64(index)?.wrapping_mul(PACKET_BYTES as u64).checked_rem(queue.ring_bytes.into());
        let [read_pointer, write_pointer] =
            [queue.read_index, queue.write_index].map(|index| Some(in_words(index)? / 4));
        self.snapshot.events.extend(note::events(&name, queue.exceptions));
        let entry = model::Queue {
            name: name.clone(),
            read_pointer,
            write_pointer,
            aql: Some(true),
            ..model::Queue::default()
        };
        self.snapshot.queues.push(entry);
        name
    }

    fn copy_registers(&mut self, found: &mut [Found], order: &[usize], with_private_memory: bool) {
        let spend = |left: &mut u64, bytes: u32| left.checked_sub(bytes.into()).map(|rest| *left = rest);
        let mut for_registers = MOST_COPIED_BYTES;
        let mut for_scratch = if with_private_memory { MOST_COPIED_BYTES } else { 0 };
        let mut left_out = 0;
        for &index in order {
            let Found { wave, record, saver, agent, queue, die, .. } = &mut found[index];
            let afforded = spend(&mut for_registers, record.shape.lds_offset() + record.shape.lds_bytes);
            if afforded.and_then(|()| saver.read_gprs(self.memory, record, wave)).is_none() {
                left_out += 1;
                continue;
            }
            let fields = saver.layout.wave;
            let header = self.note.queues[*queue].read_index;
            let mut private = || {
                let register = self.memory.u32(header.wrapping_add(Scratch::REGISTER_OFFSET as u64))?;
                let start = self.memory.u64(header.wrapping_add(Scratch::ADDRESS_OFFSET as u64))?;
                let scratch = Scratch::of_register(&saver.layout, register, agent.shader_engines);
                let offset = scratch.offset(
                    *die,
                    fields.shader_engine.of(record.wave_word),
                    fields.scratch_slot.of(record.wave_word),
                );
                spend(&mut for_scratch, scratch.wave_bytes)?;
                Some(words_of(&self.memory.read(start.wrapping_add(offset), scratch.wave_bytes as usize)?))
            };
            if fields.has_scratch.is_set(record.wave_word) {
                wave.gprs_mut().scratch = private().unwrap_or_default();
            }
        }
        if left_out > 0 {
            self.note(format!(
                "the registers of {} are missing, or beyond the limit of 512 MiB",
                counted(left_out, "wave")
            ));
        }
    }

    fn packet_bytes(&self, (queue, place): PacketPlace) -> Option<std::borrow::Cow<'a, [u8]>> {
        let queue = &self.note.queues[queue];
        let offset = Some(u64::from(place) * PACKET_BYTES as u64).filter(|&offset| offset < queue.ring_bytes.into())?;
        self.memory.read(queue.ring.wrapping_add(offset), PACKET_BYTES)
    }

    /// The dispatches that a queue has not finished with, the oldest first.
    fn pending(&self, index: usize) -> Vec<(PacketPlace, Packet)> {
        let queue = &self.note.queues[index];
        let [read, written] = [queue.read_index, queue.write_index].map(|count| self.memory.u64(count).unwrap_or(0));
        let dispatch = |number: u64| {
            let place = (index, number.checked_rem(u64::from(queue.ring_bytes) / PACKET_BYTES as u64)? as u32);
            Some((place, Packet::parse(&self.packet_bytes(place).filter(|bytes| Packet::is_dispatch(bytes))?)?))
        };
        (read..written.min(read.saturating_add(MOST_PENDING))).filter(|_| queue.is_aql).filter_map(dispatch).collect()
    }

    fn add_dispatches_and_code(&mut self, found: &mut [Found]) {
        let pending: Vec<_> = (0..self.note.queues.len()).map(|queue| self.pending(queue)).collect();
        let named = found.iter().filter_map(|it| Some((it.queue, it.packet?))).collect::<BTreeSet<_>>();
        let named = named.into_iter().filter_map(|place| Some((place, Packet::parse(&self.packet_bytes(place)?)?)));
        let mut packets: BTreeMap<PacketPlace, Packet> = named.take(MOST_DISPATCHES).collect();
        // With no wave to tell, the oldest packet of each queue is the one that was running or was refused.
        packets.extend(pending.iter().filter(|_| found.is_empty()).filter_map(|queue| queue.first().copied()));
        let pcs: BTreeSet<u64> = found.iter().filter_map(|it| Some(it.wave.pc?.0)).collect();
        let addresses = pcs.iter().copied().chain(packets.values().map(|packet| packet.descriptor)).collect();
        let loaded = code::loaded_at(self.memory, self.note.debug_record, &addresses);
        let kernels = kernels_by_descriptor(&loaded);
        for it in found.iter_mut().filter(|it| it.packet.is_none()) {
            let runs_it = |(_, packet): &&(PacketPlace, Packet)| {
                let holds = |(base, kernel): &(u64, &Kernel)| {
                    it.wave.pc?.offset_in(Address(*base).plus(kernel.entry_address), kernel.code_bytes)
                };
                kernels.get(&packet.descriptor).and_then(holds).is_some()
            };
            if let Some(&(place, packet)) = pending[it.queue].iter().find(runs_it) {
                it.packet = Some(place.1);
                packets.insert(place, packet);
            }
        }
        let mut numbers = BTreeMap::new();
        for (&place, packet) in &packets {
            let kernel = kernels.get(&packet.descriptor).map(|(_, kernel)| *kernel);
            numbers.insert(place, (self.add_dispatch(packet, kernel), kernel));
        }
        for it in found {
            if let Some((number, kernel)) = it.packet.and_then(|packet| numbers.get(&(it.queue, packet))) {
                it.wave.dispatch = Some(*number);
                it.wave.kernel = kernel.map(|kernel| kernel.demangled_name().into());
            }
        }
        self.add_code(&loaded, &pcs);
    }

    fn add_dispatch(&mut self, packet: &Packet, kernel: Option<&Kernel>) -> u32 {
        const ARGUMENT_BYTES_IN_DESCRIPTOR: u64 = 8;
        let number = self.snapshot.dispatches.len() as u32;
        self.snapshot.dispatches.push(model::Dispatch {
            kernel: kernel
                .map_or_else(|| model::unnamed_kernel(Address(packet.descriptor)), |kernel| kernel.name.clone()),
            grid: std::array::from_fn(|axis| packet.grid[axis].div_ceil(packet.block[axis])),
            block: packet.block,
            lds_bytes: Some(packet.lds_bytes),
            ..model::Dispatch::default()
        });
        let size = kernel
            .map(Kernel::kernarg_bytes)
            .or(self.memory.u32(packet.descriptor.wrapping_add(ARGUMENT_BYTES_IN_DESCRIPTOR)));
        let bytes = self.memory.bytes_from(packet.arguments);
        let bytes = &bytes[..bytes.len().min(size.unwrap_or(0) as usize).min(MOST_ARGUMENT_BYTES)];
        let segment =
            Some(CodeBytes { address: Address(packet.arguments), bytes: bytes.into(), ..CodeBytes::default() });
        self.snapshot.dispatch_arguments.push(model::DispatchArguments {
            dispatch: number,
            segment,
            listed: Vec::new(),
        });
        number
    }

    fn add_code(&mut self, loaded: &[Loaded], pcs: &BTreeSet<u64>) {
        for Loaded { base, uri, object } in loaded {
            let bytes = object.as_ref().map(|object| object.bytes().to_vec()).unwrap_or_default();
            if object.is_none() {
                self.note(format!(
                    "{uri} is not in the core, and not on this machine as it was loaded; give it with --code"
                ));
            }
            self.snapshot.code_objects.push(model::CodeObject { name: uri.clone(), load_base: Address(*base), bytes });
        }
        let is_known = |pc: u64| {
            loaded.iter().any(|it| {
                it.object.as_ref().is_some_and(|object| object.section_at(pc.wrapping_sub(it.base)).is_some())
            })
        };
        for &pc in pcs.iter().filter(|&&pc| !is_known(pc)).take(MOST_PLACES) {
            let mut starts = (0..=SURROUNDINGS).rev().step_by(256).map(|before| pc.saturating_sub(before));
            let Some(start) = starts.find(|&start| self.memory.bytes_from(start).len() as u64 > pc - start) else {
                continue;
            };
            let bytes =
                self.memory.bytes_from(start).iter().take((pc - start + SURROUNDINGS) as usize).copied().collect();
            self.snapshot.code.push(CodeBytes { address: Address(start), bytes, ..CodeBytes::default() });
        }
    }
}

/// Each with its code object's load address.
fn kernels_by_descriptor(loaded: &[Loaded]) -> BTreeMap<u64, (u64, &Kernel)> {
    let mut kernels = BTreeMap::new();
    for Loaded { base, object, .. } in loaded {
        let own = object.iter().flat_map(|object| object.kernels());
        kernels.extend(own.map(|kernel| (base.wrapping_add(kernel.descriptor_address), (*base, kernel))));
    }
    kernels
}
