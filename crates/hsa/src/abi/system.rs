//! Start and end, the system, agents, instruction sets and extensions.

use std::ffi::c_char;

use super::{Out, Text, UserData, Visitor, call, executable, guard, image, visit};
use crate::runtime::Runtime;
use crate::status::{Result, Status, require};
use crate::topology::{self, Agent, IMAGE_EXTENSION, ISA, LOADER_EXTENSION, Value, WAVEFRONT};

#[unsafe(no_mangle)]
extern "C" fn hsa_init() -> Status {
    Runtime::note_demand();
    guard(Runtime::init).err().unwrap_or(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_shut_down() -> Status {
    call(Runtime::shut_down)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_status_string(status: Status, text: Out<*const c_char>) -> Status {
    let known = status.text().ok_or(Status::ERROR_INVALID_ARGUMENT);
    known.and_then(|known| text.set(known.as_ptr())).err().unwrap_or(Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_info(attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| value.answer(topology::system_info(runtime.chip, attribute)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_iterate_agents(visitor: Visitor, data: UserData) -> Status {
    call(|_| visit(Agent::all().map(Agent::handle), visitor, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_get_info(agent: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| {
        let agent = Agent::of(agent)?;
        let used_bytes = runtime.memory.bytes_of(agent) + runtime.mappings.bytes_of(agent);
        value.answer(agent.info(runtime.chip, used_bytes, attribute))
    })
}

/// The emulator has no caches.
#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_caches(agent: u64, visitor: Visitor, data: UserData) -> Status {
    call(|_| Agent::of(agent).and_then(|_| visit([], visitor, data)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_cache_get_info(_cache: u64, _attribute: u32, _value: Out<u8>) -> Status {
    call(|_| Err(Status::ERROR_INVALID_CACHE))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_get_exception_policies(agent: u64, profile: u32, mask: Out<u16>) -> Status {
    call(|_| Agent::of(agent).and(require(profile < 2)).and_then(|()| mask.set(0)))
}

/// Memory is always coherent here, which is as good as either type.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_coherency_set_type(agent: u64, kind: u32) -> Status {
    call(|_| Agent::of(agent).and(require(kind < 2)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_coherency_get_type(agent: u64, kind: Out<u32>) -> Status {
    call(|_| Agent::of(agent).and_then(|_| kind.set(0)))
}

/// It is never called: a fault goes to the error handler of its queue.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_register_system_event_handler(handler: u64, _data: UserData) -> Status {
    call(|_| require(handler != 0))
}

/// The logs are of the packets with which AMD's runtime copies memory, and we make none.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_enable_logging(_flags: u64, _file: u64) -> Status {
    call(|_| Ok(()))
}

/// The answer for an agent that does not reclaim scratch memory.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_set_async_scratch_limit(agent: u64, _bytes: u64) -> Status {
    call(|_| Agent::of(agent).and(Err(Status::ERROR_INVALID_ARGUMENT)))
}

/// A hint to set things up early, and nothing here is set up late.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_agent_preload(agent: u64, _flags: u64) -> Status {
    call(|_| if Agent::of(agent)?.is_gpu() { Ok(()) } else { Err(Status::ERROR_INVALID_AGENT) })
}

fn check_isa(isa: u64) -> Result {
    if isa == ISA { Ok(()) } else { Err(Status::ERROR_INVALID_ISA) }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_iterate_isas(agent: u64, visitor: Visitor, data: UserData) -> Status {
    call(|_| visit(Agent::of(agent)?.is_gpu().then_some(ISA), visitor, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_from_name(name: Text, isa: Out<u64>) -> Status {
    call(|runtime| {
        let name = name.get()?;
        let own = topology::isa_name(runtime.chip);
        let is_own = name.split(':').next() == own.split(':').next() && name.split(':').all(|part| own.contains(part));
        if is_own { isa.set(ISA) } else { Err(Status::ERROR_INVALID_ISA_NAME) }
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_get_info_alt(isa: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| check_isa(isa).and_then(|()| value.answer(topology::isa_info(runtime.chip, attribute))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_get_info(isa: u64, attribute: u32, index: u32, value: Out<u8>) -> Status {
    if index == 0 { hsa_isa_get_info_alt(isa, attribute, value) } else { call(|_| Err(Status::ERROR_INVALID_INDEX)) }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_compatible(of_code: u64, of_agent: u64, result: Out<bool>) -> Status {
    call(|_| check_isa(of_code).and(check_isa(of_agent)).and_then(|()| result.set(true)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_isa_iterate_wavefronts(isa: u64, visitor: Visitor, data: UserData) -> Status {
    call(|_| check_isa(isa).and_then(|()| visit([WAVEFRONT], visitor, data)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_wavefront_get_info(wavefront: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| {
        let size = Value::U32(runtime.chip.target.default_wave_size().lanes() as u32);
        let size = (attribute == 0).then_some(size);
        if wavefront == WAVEFRONT { value.answer(size) } else { Err(Status::ERROR_INVALID_WAVEFRONT) }
    })
}

/// The newest minor version that we have of an extension.
fn minor_version(extension: u16, major: u16) -> Result<Option<u16>> {
    require(matches!(extension, 0..=3 | 0x200..=0x203))?;
    Ok(match (extension, major) {
        (LOADER_EXTENSION, 1) => Some(3),
        (IMAGE_EXTENSION, 1) => Some(0),
        _ => None,
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_extension_supported(extension: u16, major: u16, minor: u16, result: Out<bool>) -> Status {
    call(|_| result.set(minor_version(extension, major)? >= Some(minor)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_major_extension_supported(id: u16, major: u16, minor: Out<u16>, result: Out<bool>) -> Status {
    call(|_| {
        let newest = minor_version(id, major)?;
        minor.set(newest.unwrap_or(0)).and_then(|()| result.set(newest.is_some()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_extension_supported(id: u16, agent: u64, major: u16, minor: u16, result: Out<bool>) -> Status {
    call(|_| Agent::of(agent).and_then(|_| hsa_system_extension_supported(id, major, minor, result).into_result()))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_agent_major_extension_supported(
    id: u16,
    agent: u64,
    major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Status {
    call(|_| {
        Agent::of(agent).and_then(|_| hsa_system_major_extension_supported(id, major, minor, result).into_result())
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_major_extension_table(id: u16, major: u16, bytes: usize, table: Out<u8>) -> Status {
    call(|_| {
        minor_version(id, major)?.ok_or(Status::ERROR)?;
        let functions = if id == IMAGE_EXTENSION { &image::table()[..] } else { &executable::loader_table() };
        let entries: Vec<_> = functions.iter().flat_map(|&function| (function as usize).to_ne_bytes()).collect();
        table.set_bytes(&entries[..bytes.min(entries.len())])
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_system_get_extension_table(id: u16, major: u16, minor: u16, table: Out<u8>) -> Status {
    let entries_by_version = if id == IMAGE_EXTENSION { &[10][..] } else { &[3, 5, 6, 7] };
    match entries_by_version.get(usize::from(minor)) {
        Some(entries) => hsa_system_get_major_extension_table(id, major, entries * size_of::<usize>(), table),
        None => Status::ERROR_INVALID_ARGUMENT,
    }
}
