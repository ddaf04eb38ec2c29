//! Code objects, executables, their symbols, and AMD's loader extension.

use std::fs::{self, File};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use super::{In, Out, Text, UserData, call, call_for_work, missing};
use crate::gpus::Gpu;
use crate::locks::lock;
use crate::runtime::{Executable, Runtime, Source};
use crate::status::{Result, Status, require};
use crate::topology::{Agent, Value};

const TO_NEAREST: u32 = 2;

/// `action` must not call the program, which may call us again.
fn with<T>(runtime: &Runtime, handle: u64, action: impl FnOnce(&mut Executable) -> Result<T>) -> Result<T> {
    let executable = runtime.code.executables.get(handle).ok_or(Status::ERROR_INVALID_EXECUTABLE)?;
    action(&mut lock(&executable))
}

fn source_in_memory(runtime: &Runtime, bytes: In<u8>, size: usize) -> Result<Source> {
    require(size > 0)?;
    let file = crate::process::file_at(bytes.0 as u64);
    let bytes = runtime.code.copy_of(bytes.list(size)?);
    Ok(Source { name: file.unwrap_or_else(|| "the program's memory".into()), bytes })
}

/// With no size, to the end of the file.
fn source_in_file(runtime: &Runtime, descriptor: i32, offset: u64, size: Option<u64>) -> Result<Source> {
    let name = fs::read_link(format!("/proc/self/fd/{descriptor}")).or(Err(Status::ERROR_INVALID_FILE))?;
    // SAFETY: the descriptor is open, and is not closed here.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    let rest = file.metadata().ok().filter(|file| file.is_file()).and_then(|file| file.len().checked_sub(offset));
    let size = rest.and_then(|rest| Some(size.unwrap_or(rest)).filter(|&size| size <= rest));
    let mut bytes = vec![0; size.ok_or(Status::ERROR_INVALID_FILE)? as usize];
    file.read_exact_at(&mut bytes, offset).or(Err(Status::ERROR_INVALID_FILE))?;
    Ok(Source { name: name.display().to_string(), bytes: runtime.code.copy_of(&bytes) })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_create_from_memory(bytes: In<u8>, size: usize, reader: Out<u64>) -> Status {
    call(|runtime| reader.set_with(|| Ok(runtime.code.readers.add(source_in_memory(runtime, bytes, size)?))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_create_from_file(file: i32, reader: Out<u64>) -> Status {
    call(|runtime| reader.set_with(|| Ok(runtime.code.readers.add(source_in_file(runtime, file, 0, None)?))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_reader_destroy(reader: u64) -> Status {
    call(|runtime| runtime.code.readers.remove(reader).map(drop).ok_or(Status::ERROR_INVALID_CODE_OBJECT_READER))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_deserialize(bytes: In<u8>, size: usize, _options: Text, object: Out<u64>) -> Status {
    call(|runtime| {
        let source = source_in_memory(runtime, bytes, size)?;
        object.set_with(|| source.parse().map(|_| runtime.code.objects.add(source)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_code_object_destroy(object: u64) -> Status {
    call(|runtime| runtime.code.objects.remove(object).map(drop).ok_or(Status::ERROR_INVALID_CODE_OBJECT))
}

fn create(runtime: &Runtime, profile: u32, rounding: u32, state: u32, handle: Out<u64>) -> Result {
    require(profile < 2 && rounding <= TO_NEAREST && state < 2)?;
    handle.set_with(|| Ok(runtime.code.executables.add(Executable::new(profile, rounding, state == 1).into())))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_create(profile: u32, state: u32, _options: Text, handle: Out<u64>) -> Status {
    call_for_work(|runtime| create(runtime, profile, TO_NEAREST, state, handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_create_alt(profile: u32, rounding: u32, _options: Text, handle: Out<u64>) -> Status {
    call_for_work(|runtime| create(runtime, profile, rounding, 0, handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_destroy(handle: u64) -> Status {
    call(|runtime| runtime.destroy_executable(handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_load_agent_code_object(
    handle: u64,
    agent: u64,
    reader: u64,
    _options: Text,
    loaded: Out<u64>,
) -> Status {
    call(|runtime| {
        with(runtime, handle, |executable| {
            let agent = Agent::of(agent)?;
            let source = runtime.code.readers.get(reader).ok_or(Status::ERROR_INVALID_CODE_OBJECT_READER)?;
            runtime.load(executable, agent, &source).map(|base| loaded.offer(base))
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_load_code_object(handle: u64, agent: u64, object: u64, _options: Text) -> Status {
    call(|runtime| {
        let source = runtime.code.objects.get(object).ok_or(Status::ERROR_INVALID_CODE_OBJECT);
        with(runtime, handle, |executable| runtime.load(executable, Agent::of(agent)?, &*source?).map(drop))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_freeze(handle: u64, _options: Text) -> Status {
    call(|runtime| with(runtime, handle, Executable::freeze))
}

/// All that could be wrong was refused when it was loaded.
#[unsafe(no_mangle)]
extern "C" fn hsa_executable_validate(handle: u64, problems: Out<u32>) -> Status {
    call(|runtime| with(runtime, handle, |_| problems.set(0)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_validate_alt(handle: u64, _options: Text, problems: Out<u32>) -> Status {
    hsa_executable_validate(handle, problems)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_info(handle: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| {
        let all = with(runtime, handle, |it| Ok([it.profile, it.is_frozen.into(), it.rounding]))?;
        value.answer(all.get(attribute.wrapping_sub(1) as usize).copied().map(Value::U32))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_global_variable_define(handle: u64, name: Text, address: u64) -> Status {
    call(|runtime| with(runtime, handle, |executable| executable.define(None, &name.get()?, address)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_agent_global_variable_define(handle: u64, agent: u64, name: Text, address: u64) -> Status {
    call(|runtime| {
        with(runtime, handle, |executable| executable.define(Agent::of(agent)?.gpu(), &name.get()?, address))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_readonly_variable_define(handle: u64, agent: u64, name: Text, address: u64) -> Status {
    hsa_executable_agent_global_variable_define(handle, agent, name, address)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_symbol_by_name(handle: u64, name: Text, agent: In<u64>, symbol: Out<u64>) -> Status {
    call(|runtime| {
        let gpu = agent.get().and_then(Agent::of).ok().and_then(Agent::gpu);
        with(runtime, handle, |executable| symbol.set_with(|| executable.symbol(gpu, &name.get()?)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_get_symbol(
    handle: u64,
    _module: Text,
    name: Text,
    agent: u64,
    _convention: i32,
    symbol: Out<u64>,
) -> Status {
    hsa_executable_get_symbol_by_name(handle, name, In(&agent), symbol)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_symbol_get_info(symbol: u64, attribute: u32, value: Out<u8>) -> Status {
    call(|runtime| {
        value.answer(runtime.code.symbols.get(symbol).ok_or(Status::ERROR_INVALID_EXECUTABLE_SYMBOL)?.info(attribute))
    })
}

fn visit_symbols<V>(handle: u64, visitor: Option<V>, visit: impl Fn(&V, Gpu, u64) -> Status) -> Status {
    call(|runtime| {
        let symbols = with(runtime, handle, |executable| Ok(executable.symbols.clone()))?;
        let visitor = visitor.ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        symbols.into_iter().try_for_each(|(gpu, symbol)| visit(&visitor, gpu, symbol).into_result())
    })
}

type SymbolVisitor = Option<extern "C" fn(u64, u64, UserData) -> Status>;

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_iterate_symbols(handle: u64, visitor: SymbolVisitor, data: UserData) -> Status {
    visit_symbols(handle, visitor, |visitor, _, symbol| visitor(handle, symbol, data))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_executable_iterate_agent_symbols(
    handle: u64,
    agent: u64,
    visitor: Option<extern "C" fn(u64, u64, u64, UserData) -> Status>,
    data: UserData,
) -> Status {
    visit_symbols(handle, visitor, |visitor, gpu, symbol| match Agent::of(agent) {
        Ok(wanted) if wanted == Agent::Gpu(gpu) => visitor(handle, agent, symbol, data),
        Ok(_) => Status::SUCCESS,
        Err(status) => status,
    })
}

/// Every symbol belongs to a GPU.
#[unsafe(no_mangle)]
extern "C" fn hsa_executable_iterate_program_symbols(handle: u64, visitor: SymbolVisitor, _data: UserData) -> Status {
    visit_symbols(handle, visitor, |_, _, _| Status::SUCCESS)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_loader_query_host_address(address: u64, on_host: Out<u64>) -> Status {
    call(|runtime| require(runtime.system.memory.program_at(address).is_some()).and_then(|()| on_host.set(address)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_loader_query_executable(address: u64, handle: Out<u64>) -> Status {
    call(|runtime| {
        let found = runtime.code.executables.all().into_iter().find(|(_, executable)| lock(executable).holds(address));
        handle.set(found.ok_or(Status::ERROR_INVALID_ARGUMENT)?.0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size(
    file: i32,
    offset: u64,
    size: u64,
    reader: Out<u64>,
) -> Status {
    call(|runtime| reader.set_with(|| Ok(runtime.code.readers.add(source_in_file(runtime, file, offset, Some(size))?))))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_ven_amd_loader_iterate_executables(visitor: super::Visitor, data: UserData) -> Status {
    call(|runtime| super::visit(runtime.code.executables.all().into_iter().map(|(handle, _)| handle), visitor, data))
}

/// `hsa_ven_amd_loader_1_03_pfn_t`, of which each earlier version is a start.
pub fn loader_table() -> [*const (); 7] {
    [
        hsa_ven_amd_loader_query_host_address as _,
        missing::hsa_ven_amd_loader_query_segment_descriptors as _,
        hsa_ven_amd_loader_query_executable as _,
        missing::hsa_ven_amd_loader_executable_iterate_loaded_code_objects as _,
        missing::hsa_ven_amd_loader_loaded_code_object_get_info as _,
        hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size as _,
        hsa_ven_amd_loader_iterate_executables as _,
    ]
}
