//! Functions of HIP that this library stands in for, since it is loaded before HIP.
//!
//! The HSA interface does not say what an allocation is for, or whether the program asked for a wait. These functions
//! learn it from the program's call, and let HIP's own functions, which are in `real`, do the work. A program that looks
//! HIP's functions up by itself passes them by, and is checked as far as the HSA interface allows.

mod asynchronous;
mod pool;
mod real;
mod streams;
mod versions;

use real::{Handle, HipStatus, SUCCESS};

use crate::runtime::Runtime;

macro_rules! stand_ins {
    ($($name:ident($($parameter:ident: $type:ty),*) = $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $type),*) -> HipStatus {
            if let Some(address) = versions::function_of_other_hip(stringify!($name)) {
                // SAFETY: each version of HIP gives the function this type.
                let function = unsafe { std::mem::transmute::<usize, extern "C" fn($($type),*) -> HipStatus>(address) };
                return function($($parameter),*);
            }
            // With a tail call, this function's name would be missing from the call stack of an allocation.
            std::hint::black_box($body)
        }
    )+};
}

stand_ins! {
    hipMallocManaged(to: *mut u64, size: usize, flags: u32) = unwritten(to, real::hipMallocManaged(to, size, flags));
    hipHostMalloc(to: *mut u64, size: usize, flags: u32) = unwritten(to, real::hipHostMalloc(to, size, flags));
    hipHostAlloc(to: *mut u64, size: usize, flags: u32) = unwritten(to, real::hipHostAlloc(to, size, flags));
    hipMallocHost(to: *mut u64, size: usize) = unwritten(to, real::hipMallocHost(to, size));
    hipMemAllocHost(to: *mut u64, size: usize) = unwritten(to, real::hipMemAllocHost(to, size));
    hipExtMallocWithFlags(to: *mut u64, size: usize, flags: u32) =
        unwritten(to, real::hipExtMallocWithFlags(to, size, flags));

    hipMallocAsync(to: *mut u64, size: usize, stream: Handle) =
        pool::allocate(to, size, stream, |stream| real::hipMallocAsync(to, size, stream));
    hipMallocFromPoolAsync(to: *mut u64, size: usize, from: Handle, stream: Handle) =
        pool::allocate(to, size, stream, |stream| real::hipMallocFromPoolAsync(to, size, from, stream));
    hipFreeAsync(address: u64, stream: Handle) = pool::free_in_stream(address, stream);
    hipFree(address: u64) = pool::free(address);
    hipMemGetInfo(free: *mut usize, total: *mut usize) = pool::memory_info(free, total);

    hipMemset(to: u64, value: i32, size: usize) = match asynchronous::applies_to(&[to]) {
        true => real::hipMemsetAsync(to, value, size, real::NULL_STREAM),
        false => real::hipMemset(to, value, size),
    };
    hipMemsetD8(to: u64, value: u8, count: usize) = match asynchronous::applies_to(&[to]) {
        true => real::hipMemsetD8Async(to, value, count, real::NULL_STREAM),
        false => real::hipMemsetD8(to, value, count),
    };
    hipMemsetD16(to: u64, value: u16, count: usize) = match asynchronous::applies_to(&[to]) {
        true => real::hipMemsetD16Async(to, value, count, real::NULL_STREAM),
        false => real::hipMemsetD16(to, value, count),
    };
    hipMemsetD32(to: u64, value: i32, count: usize) = match asynchronous::applies_to(&[to]) {
        true => real::hipMemsetD32Async(to, value, count, real::NULL_STREAM),
        false => real::hipMemsetD32(to, value, count),
    };
    hipMemset2D(to: u64, pitch: usize, value: i32, width: usize, rows: usize) = match asynchronous::applies_to(&[to]) {
        true => real::hipMemset2DAsync(to, pitch, value, width, rows, real::NULL_STREAM),
        false => real::hipMemset2D(to, pitch, value, width, rows),
    };
    hipMemcpy(to: u64, from: u64, size: usize, kind: u32) = match asynchronous::applies_to(&[to, from]) {
        true => real::hipMemcpyAsync(to, from, size, kind, real::NULL_STREAM),
        false => real::hipMemcpy(to, from, size, kind),
    };
    hipMemcpyDtoD(to: u64, from: u64, size: usize) = match asynchronous::applies_to(&[to, from]) {
        true => real::hipMemcpyDtoDAsync(to, from, size, real::NULL_STREAM),
        false => real::hipMemcpyDtoD(to, from, size),
    };

    hipStreamDestroy(stream: Handle) = streams::destroy(stream);
    hipDeviceReset() = {
        streams::destroy_all_kept();
        pool::forget();
        real::hipDeviceReset()
    };
}

/// Follows a call that may have put the address of memory which the host can write into `result`.
fn unwritten(result: *mut u64, status: HipStatus) -> HipStatus {
    if let (SUCCESS, Ok(runtime)) = (status, Runtime::existing()) {
        // SAFETY: HIP has just written there.
        runtime.start_unwritten(unsafe { result.read_unaligned() });
    }
    status
}
