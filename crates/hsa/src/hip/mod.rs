//! Functions of HIP that this library stands in for, since it is loaded before HIP.
//!
//! The HSA interface does not say what an allocation is for, whether the program asked for a wait, or what HIP has
//! refused. These functions learn it from the program's call, and let HIP's own functions, which are in `real`, do the
//! work. A program that looks HIP's functions up by itself passes them by, and is checked as far as the HSA interface
//! allows.

mod arguments;
mod asynchronous;
mod host_memory;
mod managed;
mod pool;
mod real;
mod reasons;
mod refusals;
mod streams;
mod versions;
mod work;

use host_memory::{allocated, register, unregister};
pub use pool::block_with_twin;
use real::Handle;
use versions::stand_ins;

use crate::runtime::watch::{self, BufferKind::*};

stand_ins! {
    hipMallocManaged(to: *mut u64, size: usize, flags: u32) =
        managed::allocated(to, size, allocated(to, Managed, real::hipMallocManaged(to, size, flags)));
    hipHostMalloc(to: *mut u64, size: usize, flags: u32) = allocated(to, Pinned, real::hipHostMalloc(to, size, flags));
    hipHostAlloc(to: *mut u64, size: usize, flags: u32) = allocated(to, Pinned, real::hipHostAlloc(to, size, flags));
    hipMallocHost(to: *mut u64, size: usize) = allocated(to, Pinned, real::hipMallocHost(to, size));
    hipMemAllocHost(to: *mut u64, size: usize) = allocated(to, Pinned, real::hipMemAllocHost(to, size));
    hipExtMallocWithFlags(to: *mut u64, size: usize, flags: u32) =
        allocated(to, FineGrained, real::hipExtMallocWithFlags(to, size, flags));
    hipHostRegister(address: u64, size: usize, flags: u32) = register(address, size, flags);
    hipHostUnregister(address: u64) = unregister(address);
    __hipRegisterManagedVar(module: u64, pointer: u64, value: u64, name: u64, size: usize, alignment: u32) = {
        real::call!(__hipRegisterManagedVar(
            module: u64, pointer: u64, value: u64, name: u64, size: usize, alignment: u32
        ) -> ());
        host_memory::note_variable(pointer, size)
    };

    hipMallocAsync(to: *mut u64, size: usize, stream: Handle) =
        pool::allocate(to, size, stream, |stream| real::hipMallocAsync(to, size, stream));
    hipMallocFromPoolAsync(to: *mut u64, size: usize, from: Handle, stream: Handle) =
        pool::allocate(to, size, stream, |stream| real::hipMallocFromPoolAsync(to, size, from, stream));
    hipMemGetInfo(free: *mut usize, total: *mut usize) = pool::memory_info(free, total);

    hipStreamDestroy(stream: Handle) = streams::destroy(stream);
    hipDeviceReset() = {
        streams::destroy_all_kept();
        pool::forget();
        watch::forget(0..u64::MAX);
        real::hipDeviceReset()
    };
}
