//! From the emulator's snapshot to one file that is a GPU core with the host's part merged into it.
//!
//! The emulator has no queue or save area in its memory. They are made up here, in a region of their own.

use std::io::{self, Write};

use wavetrap_code::CodeObject;
use wavetrap_model::{CodeBytes, Family, FindingKind, Gprs, Snapshot, Source, State, Wave};

use crate::bytes::{bytes_of, put_u32, put_u64};
use crate::elf::{self, Region};
use crate::error::Error;
use crate::layout::{Layout, Scratch, Shape};
use crate::note::{Agent, Note, Queue, exception};
use crate::packet::{PACKET_BYTES, Packet};
use crate::saved_wave::{Saver, Start};
use crate::{code, save_area};

const DEBUG_VERSION: u32 = 10;
const AGENT_ID: u32 = 1;
const SHADER_ENGINES: u32 = 4;
const RING_PACKETS: usize = 64;
/// The number of the dispatch's packet, as if a few had gone before.
const PACKET_NUMBER: u32 = 3;
/// In `amd_queue_t`.
const QUEUE_BYTES: usize = 256;
const WRITE_INDEX: usize = 56;
const READ_INDEX: usize = 128;
/// Of scratch memory, and of a code object's image.
const MOST_MADE_BYTES: u64 = 1 << 30;

pub struct CoreImage {
    note: Note,
    regions: Vec<Region>,
    /// The waves whose registers the snapshot lacks.
    pub waves_left_out: usize,
}

/// A wave and its place on the chip.
struct Seated<'a> {
    wave: Wave,
    gprs: &'a Gprs,
    die: u32,
    engine: u32,
    slot: u32,
    scratch_address: u64,
    /// Of a group's first wave.
    lds: Option<&'a [u32]>,
    group_lds_bytes: u32,
    is_last: bool,
}

/// The region that is made up, as it grows.
struct Runtime {
    address: u64,
    bytes: Vec<u8>,
}

impl Runtime {
    fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// Gives their address.
    fn add(&mut self, bytes: &[u8]) -> u64 {
        let address = self.end();
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4096), 0);
        address
    }
}

impl CoreImage {
    pub fn of(snapshot: &Snapshot) -> Result<CoreImage, Error> {
        if snapshot.source != Source::Emulator {
            return Err(Error::CannotWrite("only the emulator's waves can be written as a ROCm core"));
        }
        let name = snapshot.target.as_deref().unwrap_or_default();
        let (layout, version) = Layout::of(name).zip(Agent::version_of(name)).ok_or(Error::CannotWrite(
            "wavetrap does not know a ROCm core of this target; choose a chip from gfx900 to gfx1251 that is not generic",
        ))?;
        let dies = if layout.family == Family::Gfx942 { 8 } else { 1 };
        let mut waves = seat(snapshot, dies);
        let objects: Vec<_> = snapshot
            .code_objects
            .iter()
            .filter_map(|it| Some((it.load_base.0, CodeObject::parse(&*it.bytes).ok()?)))
            .collect();
        let packet = packet(snapshot, &objects, &waves)
            .ok_or(Error::CannotWrite("no wave has its registers and its kernel's code"))?;
        let mut regions = regions(snapshot, &objects);
        let mut runtime = Runtime { address: free_address(&regions), bytes: Vec::new() };
        let debug_record = runtime.add(&code::write_list(runtime.end(), DEBUG_VERSION, &snapshot.code_objects));
        let mut ring = vec![0; RING_PACKETS * PACKET_BYTES];
        ring[PACKET_NUMBER as usize * PACKET_BYTES..][..PACKET_BYTES].copy_from_slice(&packet.to_bytes());
        let header = add_queue_header(&mut runtime, &layout, &mut waves, dies)?;
        let areas: Vec<_> = (0..dies).map(|die| save_area_of(&layout, &waves, die)).collect();
        let area_bytes = areas.iter().map(Vec::len).max().unwrap_or(0).next_multiple_of(4096);
        let queue = Queue {
            exceptions: waves
                .iter()
                .filter_map(|it| exception_of(&it.wave))
                .fold(0, |all, number| all | 1 << (number - 1)),
            ring: runtime.add(&ring),
            ring_bytes: ring.len() as u32,
            write_index: header + WRITE_INDEX as u64,
            read_index: header + READ_INDEX as u64,
            save_area: runtime.end(),
            save_area_bytes: area_bytes as u32,
            id: 0,
            agent: AGENT_ID,
            is_aql: true,
        };
        for mut area in areas {
            area.resize(area_bytes, 0);
            runtime.add(&area);
        }
        regions.push(Region { address: runtime.address, size: runtime.bytes.len() as u64, bytes: runtime.bytes });
        let agent = Agent {
            exceptions: 0,
            id: AGENT_ID,
            pci_device: 0,
            version,
            shader_engines: SHADER_ENGINES,
            dies,
            always_numbers_waves: true,
        };
        let note = Note { debug_record, numbers_waves: true, agents: vec![agent], queues: vec![queue] };
        Ok(CoreImage {
            note,
            regions,
            waves_left_out: snapshot.waves.iter().filter(|wave| wave.gprs.is_none()).count(),
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        elf::write(out, &self.note, &self.regions)
    }
}

fn exception_of(wave: &Wave) -> Option<u32> {
    match wave.state? {
        State::MemoryFault => Some(exception::MEMORY_VIOLATION),
        State::IllegalInstruction => Some(exception::ILLEGAL_INSTRUCTION),
        State::Trapped => Some(exception::TRAP),
        _ => None,
    }
}

/// A check holds a wave before a stray access, for which a card has only a fault.
fn state_on_a_card(snapshot: &Snapshot, wave: &Wave) -> Option<State> {
    let is_stray = snapshot.findings.iter().any(|finding| {
        matches!(finding.kind, FindingKind::OutOfBounds | FindingKind::UseAfterFree)
            && finding.address.is_some()
            && (finding.location.pc, finding.workgroup, finding.wave) == (wave.pc, wave.workgroup, wave.index)
    });
    if is_stray { Some(State::MemoryFault) } else { wave.state }
}

/// Deals the work-groups out to the dies and their shader engines.
fn seat(snapshot: &Snapshot, dies: u32) -> Vec<Seated<'_>> {
    let mut seated = Vec::new();
    let mut slots = vec![0; (dies * SHADER_ENGINES) as usize];
    for (number, group) in (0..).zip(snapshot.waves.chunk_by(|a, b| a.workgroup == b.workgroup)) {
        let waves: Vec<_> = group.iter().filter_map(|wave| Some((wave, wave.gprs.as_deref()?))).collect();
        let lds = waves.iter().map(|(_, gprs)| &gprs.lds[..]).max_by_key(|lds| lds.len()).unwrap_or_default();
        let next_slot = &mut slots[(number % (dies * SHADER_ENGINES)) as usize];
        for (index, &(wave, gprs)) in waves.iter().enumerate() {
            seated.push(Seated {
                wave: Wave { gprs: None, vcc: wave.vcc(), state: state_on_a_card(snapshot, wave), ..wave.clone() },
                gprs,
                die: number % dies,
                engine: number / dies % SHADER_ENGINES,
                slot: *next_slot,
                scratch_address: 0,
                lds: (index == 0).then_some(lds),
                group_lds_bytes: 4 * lds.len() as u32,
                is_last: index + 1 == waves.len(),
            });
            *next_slot += 1;
        }
    }
    seated
}

fn packet(snapshot: &Snapshot, objects: &[(u64, CodeObject)], waves: &[Seated]) -> Option<Packet> {
    let dispatch = snapshot.dispatches.last()?;
    let first = waves.first()?;
    let descriptor = objects.iter().find_map(|(base, object)| {
        let mut kernels = object.kernels().iter();
        let kernel = kernels.find(|kernel| Some(kernel.demangled_name()) == first.wave.kernel.as_deref())?;
        Some(base.wrapping_add(kernel.descriptor_address))
    })?;
    Some(Packet {
        block: dispatch.block,
        grid: std::array::from_fn(|axis| dispatch.grid[axis].saturating_mul(dispatch.block[axis])),
        scratch_bytes: (4 * first.gprs.scratch.len() / usize::from(first.wave.wave_size?.max(1))) as u32,
        lds_bytes: dispatch.lds_bytes.unwrap_or(0),
        descriptor,
        arguments: snapshot.arguments.as_ref().map_or(0, |arguments| arguments.address.0),
    })
}

/// The emulator's allocations, with as much of their content as the snapshot has.
fn regions(snapshot: &Snapshot, objects: &[(u64, CodeObject)]) -> Vec<Region> {
    let content = |address: u64, size: u64| {
        let kept = snapshot.memory.iter().find(|region| region.address.0 == address).map(|region| region.bytes.clone());
        let code = || {
            let (_, object) = objects.iter().find(|(base, object)| *base == address && object.image_size() == size)?;
            let mut image = vec![0; Some(size).filter(|&size| size <= MOST_MADE_BYTES)? as usize];
            object.write_image(address, &mut image, |_| Some(0)).ok().map(|()| image)
        };
        kept.or_else(code).unwrap_or_default()
    };
    let region = |it: &wavetrap_model::Allocation| Region {
        address: it.address.0,
        size: it.size,
        bytes: content(it.address.0, it.size),
    };
    let mut regions: Vec<_> = snapshot.allocations.iter().map(region).collect();
    // The arguments are kept even where the allocation that holds them is not.
    if let Some(CodeBytes { address, bytes, .. }) = &snapshot.arguments
        && !regions
            .iter()
            .any(|it| address.0.checked_sub(it.address).is_some_and(|offset| offset < it.bytes.len() as u64))
    {
        regions.push(Region { address: address.0, size: bytes.len() as u64, bytes: bytes.clone() });
    }
    regions.sort_by_key(|region| region.address);
    regions
}

/// The start of 16 GiB that are far from everything else, so that no stray access leads there.
fn free_address(regions: &[Region]) -> u64 {
    const ROOM: u64 = 1 << 34;
    let is_free = |start: &u64| {
        !regions.iter().any(|it| it.address < start + 2 * ROOM && it.address.saturating_add(it.size) > start - ROOM)
    };
    (1..128).map(|step| step << 40).find(is_free).unwrap_or(1 << 47)
}

/// Adds the waves' private memory, and the `amd_queue_t` that says where it is. Gives that header's address.
fn add_queue_header(runtime: &mut Runtime, layout: &Layout, waves: &mut [Seated], dies: u32) -> Result<u64, Error> {
    let scratch = Scratch {
        slots_per_engine: waves.iter().map(|it| it.slot + 1).max().unwrap_or(0),
        engines_per_die: SHADER_ENGINES,
        wave_bytes: waves.iter().map(|it| 4 * it.gprs.scratch.len() as u32).max().unwrap_or(0).next_multiple_of(1024),
    };
    let register = scratch.register(layout);
    let fits = Scratch::of_register(layout, register, SHADER_ENGINES).wave_bytes == scratch.wave_bytes;
    let all_bytes = scratch.offset(dies, 0, 0);
    if !fits || scratch.slots_per_engine > layout.wave.scratch_slot.most() || all_bytes > MOST_MADE_BYTES {
        return Err(Error::CannotWrite(
            "there are more waves, or they have more private memory, than a card could save",
        ));
    }
    let mut memory = vec![0; all_bytes as usize];
    for it in waves {
        let bytes = bytes_of(&it.gprs.scratch);
        let offset = scratch.offset(it.die, it.engine, it.slot);
        memory[offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        it.scratch_address = runtime.end() + offset;
    }
    let mut header = [0; QUEUE_BYTES];
    put_u64(&mut header, WRITE_INDEX, u64::from(PACKET_NUMBER) + 1);
    put_u64(&mut header, READ_INDEX, PACKET_NUMBER.into());
    put_u32(&mut header, READ_INDEX + Scratch::REGISTER_OFFSET, register);
    put_u64(&mut header, READ_INDEX + Scratch::ADDRESS_OFFSET, runtime.add(&memory));
    put_u64(&mut header, READ_INDEX + Scratch::DIE_BYTES_OFFSET, scratch.offset(1, 0, 0));
    Ok(runtime.add(&header))
}

fn save_area_of(layout: &Layout, waves: &[Seated], die: u32) -> Vec<u8> {
    let saver = Saver { layout: *layout, debug_version: DEBUG_VERSION, numbers_waves: true };
    let fields = layout.wave;
    let saved = |it: &Seated| {
        let state = layout.state(Shape {
            lanes: it.wave.wave_size.unwrap_or(64).into(),
            vgprs: it.gprs.vgprs.len() as u32,
            agprs: it.gprs.agprs.len() as u32,
            sgprs: it.gprs.sgprs.len() as u32,
            lds_bytes: it.group_lds_bytes,
            ..Shape::default()
        });
        let wave_word = fields.scratch_slot.with(it.slot)
            | fields.shader_engine.with(it.engine)
            | fields.has_scratch.with(!it.gprs.scratch.is_empty())
            | fields.is_first.with(it.lds.is_some())
            | fields.is_last.with(it.is_last);
        let start = Start { packet: PACKET_NUMBER, scratch: it.scratch_address };
        (state, wave_word, saver.write(&it.wave, it.gprs, layout.shape(state), start, it.lds))
    };
    save_area::write(layout, &waves.iter().filter(|it| it.die == die).map(saved).collect::<Vec<_>>())
}
