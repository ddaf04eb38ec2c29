//! HIP's own functions.
//!
//! They are declared safe, because each pointer is either the program's, which it vouches for as it would to HIP, or is
//! made from a reference for the one call.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_char};

/// `hipError_t`
pub type HipStatus = i32;
/// Of a stream, an event or a pool.
pub type Handle = u64;

pub const SUCCESS: HipStatus = 0;
pub const INVALID_VALUE: HipStatus = 1;
pub const NOT_INITIALIZED: HipStatus = 3;
pub const INVALID_HANDLE: HipStatus = 400;
pub const NULL_STREAM: Handle = 0;

/// `hipMemPoolProps`
#[repr(C)]
#[derive(Default)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location_type: u32,
    pub device: i32,
    pub rest: [u64; 9],
}

pub fn check(status: HipStatus) -> Result<(), HipStatus> {
    if status == SUCCESS { Ok(()) } else { Err(status) }
}

/// Calls a function with the variables that are named like its parameters. `None` if this HIP lacks it.
macro_rules! call {
    ($name:ident($($parameter:ident: $type:ty),*) -> $result:ty) => {{
        use $crate::process::{ClientFunction, HIP_LIBRARY};
        static FUNCTION: ClientFunction = ClientFunction::new(HIP_LIBRARY, stringify!($name));
        // SAFETY: that is the function's type.
        let function = unsafe { FUNCTION.typed::<extern "C" fn($($type),*) -> $result>() };
        function.map(|function| function($($parameter),*))
    }};
}
pub(super) use call;

macro_rules! functions {
    ($($name:ident($($parameter:ident: $type:ty),*);)+) => {$(
        pub fn $name($($parameter: $type),*) -> HipStatus {
            call!($name($($parameter: $type),*) -> HipStatus).unwrap_or(NOT_INITIALIZED)
        }
    )+};
}

pub fn current_device() -> i32 {
    let mut device = 0;
    hipGetDevice(&mut device);
    device
}

pub fn device_of(stream: Handle) -> i32 {
    let device = call!(hipGetStreamDeviceId(stream: Handle) -> i32);
    device.filter(|&device| device >= 0).unwrap_or_else(current_device)
}

/// Makes calls with another GPU as the thread's current one.
pub fn on_device<T>(device: i32, calls: impl FnOnce() -> T) -> T {
    let before = current_device();
    if device == before {
        return calls();
    }
    hipSetDevice(device);
    let result = calls();
    hipSetDevice(before);
    result
}

// Unlike nearly all others, these three leave the thread's last error alone.

pub fn name_of_status(status: HipStatus) -> String {
    text(call!(hipGetErrorName(status: HipStatus) -> *const c_char)).unwrap_or_else(|| status.to_string())
}

pub fn name_of_stub(stub: u64) -> Option<String> {
    let stream = NULL_STREAM;
    text(call!(hipKernelNameRefByPtr(stub: u64, stream: Handle) -> *const c_char))
}

/// HIP follows the handle blindly, as it does in a launch.
pub fn name_of_function(function: Handle) -> Option<String> {
    text(call!(hipKernelNameRef(function: Handle) -> *const c_char))
}

fn text(result: Option<*const c_char>) -> Option<String> {
    // SAFETY: HIP gives a string that it keeps, or null.
    result.filter(|text| !text.is_null()).map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

functions! {
    hipDeviceReset();
    hipDeviceSynchronize();
    hipEventCreate(event: *mut Handle);
    hipEventDestroy(event: Handle);
    hipEventRecord(event: Handle, stream: Handle);
    hipExtMallocWithFlags(to: *mut u64, size: usize, flags: u32);
    hipFree(address: u64);
    hipFreeAsync(address: u64, stream: Handle);
    hipFreeHost(address: u64);
    hipGetDevice(device: *mut i32);
    hipGetSymbolSize(size: *mut usize, symbol: u64);
    hipHostAlloc(to: *mut u64, size: usize, flags: u32);
    hipHostFree(address: u64);
    hipHostMalloc(to: *mut u64, size: usize, flags: u32);
    hipHostRegister(address: u64, size: usize, flags: u32);
    hipHostUnregister(address: u64);
    hipInit(flags: u32);
    hipMallocAsync(to: *mut u64, size: usize, stream: Handle);
    hipMallocFromPoolAsync(to: *mut u64, size: usize, pool: Handle, stream: Handle);
    hipMallocHost(to: *mut u64, size: usize);
    hipMallocManaged(to: *mut u64, size: usize, flags: u32);
    hipMemAllocHost(to: *mut u64, size: usize);
    hipMemGetAddressRange(start: *mut u64, size: *mut usize, address: u64);
    hipMemGetInfo(free: *mut usize, total: *mut usize);
    hipMemPoolCreate(pool: *mut Handle, properties: *const PoolProperties);
    hipMemPoolTrimTo(pool: Handle, bytes: usize);
    hipMemcpy(to: u64, from: u64, size: usize, kind: u32);
    hipMemcpyAsync(to: u64, from: u64, size: usize, kind: u32, stream: Handle);
    hipMemcpyDtoD(to: u64, from: u64, size: usize);
    hipMemcpyDtoDAsync(to: u64, from: u64, size: usize, stream: Handle);
    hipMemset(to: u64, value: i32, size: usize);
    hipMemset2D(to: u64, pitch: usize, value: i32, width: usize, rows: usize);
    hipMemset2DAsync(to: u64, pitch: usize, value: i32, width: usize, rows: usize, stream: Handle);
    hipMemsetAsync(to: u64, value: i32, size: usize, stream: Handle);
    hipMemsetD16(to: u64, value: u16, count: usize);
    hipMemsetD16Async(to: u64, value: u16, count: usize, stream: Handle);
    hipMemsetD32(to: u64, value: i32, count: usize);
    hipMemsetD32Async(to: u64, value: i32, count: usize, stream: Handle);
    hipMemsetD8(to: u64, value: u8, count: usize);
    hipMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle);
    hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32, function: Handle, threads: i32, lds: usize);
    hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks: *mut i32, stub: u64, threads: i32, lds: usize);
    hipSetDevice(device: i32);
    hipStreamCreateWithFlags(stream: *mut Handle, flags: u32);
    hipStreamDestroy(stream: Handle);
    hipStreamIsCapturing(stream: Handle, status: *mut u32);
    hipStreamSynchronize(stream: Handle);
    hipThreadExchangeStreamCaptureMode(mode: *mut u32);
}
