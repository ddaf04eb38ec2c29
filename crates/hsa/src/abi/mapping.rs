//! Virtual memory management, as behind `hipMemMap` and PyTorch's expandable segments.

use std::os::fd::IntoRawFd;

use wavetrap_system::Check;

use super::memory::pool;
use super::{In, Out, call};
use crate::status::{Result, Status, require};
use crate::topology::{Agent, PAGE};

/// `hsa_amd_memory_access_desc_t`
#[derive(Clone, Copy)]
#[repr(C)]
struct Access {
    permission: u32,
    agent: u64,
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_reserve(address: Out<u64>, size: u64, wish: u64, flags: u64) -> Status {
    hsa_amd_vmem_address_reserve_align(address, size, wish, 0, flags)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_reserve_align(
    address: Out<u64>,
    size: u64,
    wish: u64,
    alignment: u64,
    _flags: u64,
) -> Status {
    let alignment = if alignment == 0 { PAGE } else { alignment };
    call(|runtime| address.set_with(|| runtime.mappings.reserve(size, wish, alignment)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_free(address: u64, size: u64) -> Status {
    call(|runtime| runtime.mappings.end_reservation(address, size))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_create(from: u64, size: u64, kind: u32, _flags: u64, handle: Out<u64>) -> Status {
    call(|runtime| {
        let starts_unwritten = runtime.system.options.checks.has(Check::Uninit);
        handle.set_with(|| runtime.mappings.create(pool(from)?, size, kind, starts_unwritten))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_export_shareable_handle(file: Out<i32>, handle: u64, _flags: u64) -> Status {
    call(|runtime| file.set_with(|| runtime.export_piece(handle).map(IntoRawFd::into_raw_fd)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_import_shareable_handle(file: i32, handle: Out<u64>) -> Status {
    call(|runtime| handle.set_with(|| runtime.import_piece(file)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_release(handle: u64) -> Status {
    call(|runtime| runtime.mappings.release(handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_retain_alloc_handle(handle: Out<u64>, address: u64) -> Status {
    call(|runtime| handle.set_with(|| runtime.mappings.retain(address)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_get_alloc_properties_from_handle(handle: u64, pool: Out<u64>, kind: Out<u32>) -> Status {
    call(|runtime| {
        runtime.mappings.piece(handle).and_then(|piece| pool.set(piece.pool.handle()).and(kind.set(piece.kind)))
    })
}

/// AMD's header calls the offset unsupported.
#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_map(address: u64, size: u64, _offset: u64, handle: u64, _flags: u64) -> Status {
    call(|runtime| runtime.mappings.map(address, size, handle))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_unmap(address: u64, size: u64) -> Status {
    call(|runtime| runtime.mappings.unmap(&runtime.system.memory, address, size))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_set_access(address: u64, size: u64, accesses: In<Access>, count: usize) -> Status {
    call(|runtime| {
        require(count > 0)?;
        let permissions = accesses.list(count)?.iter().map(|access| Ok((Agent::of(access.agent)?, access.permission)));
        runtime.mappings.permit(&runtime.system.memory, address, size, &permissions.collect::<Result<Vec<_>>>()?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_get_access(address: u64, permission: Out<u32>, agent: u64) -> Status {
    call(|runtime| permission.set_with(|| runtime.mappings.permission(address, Agent::of(agent)?)))
}
