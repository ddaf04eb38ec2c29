//! The functions with which a program asks for a launch, a copy, a memset or a free.
//!
//! A name that ends in `_spt` is what a build with `-fgpu-default-stream=per-thread` calls.

use super::arguments::Function::{Loaded, Stub};
use super::arguments::{Arguments, Dimensions, Extent, LaunchLayout, Pitched, Side, copy_of_cuboids};
use super::real::{self, Handle, HipStatus, NOT_INITIALIZED, NULL_STREAM};
use super::versions::stand_ins;
use super::{asynchronous, host_memory, pool, refusals};
use crate::runtime::hold;

const ARRAY_COPY: Arguments = Arguments::Other("copy");

/// A row has the functions with the same parameters and what these mean. After `by` comes what is called, unless
/// that is HIP's function of the same name.
macro_rules! work {
    ($([$($name:ident),+] $parameters:tt => $arguments:expr $(, by $call:expr)?;)+) => {
        $(work!(@each [$($name),+] $parameters, $arguments, [$($call)?]);)+
    };
    (@each [$($name:ident),+] $parameters:tt, $arguments:expr, $call:tt) => {
        $(work!(@one $name $parameters, $arguments, $call);)+
    };
    (@one $name:ident $parameters:tt, $arguments:expr, []) => {
        work!(@one $name $parameters, $arguments, [
            real::call!($name $parameters -> HipStatus).unwrap_or(NOT_INITIALIZED)
        ]);
    };
    (@one $name:ident $parameters:tt, $arguments:expr, [$call:expr]) => {
        stand_ins! { $name $parameters = request(stringify!($name), &|| $arguments, &|| $call); }
    };
}

fn request(function: &str, arguments: &dyn Fn() -> Arguments, call: &dyn Fn() -> HipStatus) -> HipStatus {
    host_memory::watch_new_variables();
    hold::around(|| refusals::judge(function, arguments, call)).unwrap_or_else(call)
}

work! {
    [hipLaunchKernel, hipLaunchKernel_spt]
    (stub: u64, grid: Dimensions, block: Dimensions, values: u64, lds: usize, stream: Handle) =>
        Arguments::launch(Stub(stub), grid.0, block.0, lds);
    [hipLaunchCooperativeKernel, hipLaunchCooperativeKernel_spt]
    (stub: u64, grid: Dimensions, block: Dimensions, values: u64, lds: u32, stream: Handle) =>
        Arguments::launch(Stub(stub), grid.0, block.0, lds as usize);
    [hipExtLaunchKernel] (
        stub: u64, grid: Dimensions, block: Dimensions, values: u64, lds: usize, stream: Handle,
        start: Handle, stop: Handle, flags: i32
    ) => Arguments::launch(Stub(stub), grid.0, block.0, lds);
    [hipModuleLaunchKernel] (
        function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: u32, stream: Handle,
        values: u64, extra: u64
    ) => Arguments::launch(Loaded(function), [x, y, z], [width, height, depth], lds as usize);
    [hipModuleLaunchCooperativeKernel] (
        function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: u32, stream: Handle,
        values: u64
    ) => Arguments::launch(Loaded(function), [x, y, z], [width, height, depth], lds as usize);
    [
        hipExtModuleLaunchKernel,
        _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
    ] (
        function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: usize, stream: Handle,
        values: u64, extra: u64, start: Handle, stop: Handle, flags: u32
    ) => Arguments::launch_of_threads(function, [x, y, z], [width, height, depth], lds);
    [
        hipHccModuleLaunchKernel,
        _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_
    ] (
        function: Handle, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, lds: usize, stream: Handle,
        values: u64, extra: u64, start: Handle, stop: Handle
    ) => Arguments::launch_of_threads(function, [x, y, z], [width, height, depth], lds);
    [hipLaunchKernelExC] (configuration: u64, stub: u64, values: u64) =>
        LaunchLayout::CONFIGURATION.read(configuration, |_| Stub(stub));
    [hipDrvLaunchKernelEx] (configuration: u64, function: Handle, values: u64, extra: u64) =>
        LaunchLayout::CONFIGURATION.read(configuration, |_| Loaded(function));
    [hipLaunchCooperativeKernelMultiDevice, hipExtLaunchMultiKernelMultiDevice] (list: u64, count: i32, flags: u32) =>
        LaunchLayout::LIST.read(list, |words| Stub(words[0]));
    [hipModuleLaunchCooperativeKernelMultiDevice] (list: u64, count: u32, flags: u32) =>
        LaunchLayout::MODULE_LIST.read(list, |words| Loaded(words[0]));
    [hipLaunchByPtr] (stub: u64) => Arguments::Other("launch");

    [hipGraphAddKernelNode] (node: u64, graph: Handle, earlier: u64, count: usize, launch: u64) =>
        LaunchLayout::NODE.read(launch, |words| Stub(words[3]));
    [hipGraphInstantiate] (result: u64, graph: Handle, node: u64, log: u64, size: usize) => Arguments::Other("graph");
    [hipGraphInstantiateWithFlags] (result: u64, graph: Handle, flags: u64) => Arguments::Other("graph");
    [hipGraphLaunch, hipGraphLaunch_spt] (graph: Handle, stream: Handle) => Arguments::Other("graph's launch");

    [hipMemcpy] (to: u64, from: u64, size: usize, kind: u32) => Arguments::copy(to, from, size),
        by match asynchronous::applies_to(&[to, from]) {
            true => real::hipMemcpyAsync(to, from, size, kind, NULL_STREAM),
            false => real::hipMemcpy(to, from, size, kind),
        };
    [hipMemcpyDtoD] (to: u64, from: u64, size: usize) => Arguments::copy(to, from, size),
        by match asynchronous::applies_to(&[to, from]) {
            true => real::hipMemcpyDtoDAsync(to, from, size, NULL_STREAM),
            false => real::hipMemcpyDtoD(to, from, size),
        };
    [hipMemcpy_spt] (to: u64, from: u64, size: usize, kind: u32) => Arguments::copy(to, from, size);
    [hipMemcpyAsync, hipMemcpyAsync_spt, hipMemcpyWithStream]
    (to: u64, from: u64, size: usize, kind: u32, stream: Handle) => Arguments::copy(to, from, size);
    [hipMemcpyHtoD, hipMemcpyDtoH] (to: u64, from: u64, size: usize) => Arguments::copy(to, from, size);
    [hipMemcpyHtoDAsync, hipMemcpyDtoHAsync, hipMemcpyDtoDAsync] (to: u64, from: u64, size: usize, stream: Handle) =>
        Arguments::copy(to, from, size);
    [hipMemcpyPeer] (to: u64, to_gpu: i32, from: u64, from_gpu: i32, size: usize) => Arguments::copy(to, from, size);
    [hipMemcpyPeerAsync] (to: u64, to_gpu: i32, from: u64, from_gpu: i32, size: usize, stream: Handle) =>
        Arguments::copy(to, from, size);
    [hipMemcpyToSymbol, hipMemcpyToSymbol_spt] (symbol: u64, from: u64, size: usize, offset: usize, kind: u32) =>
        Arguments::Copy { to: Side::symbol(symbol, offset, size), from: Side::row(from, size) };
    [hipMemcpyToSymbolAsync, hipMemcpyToSymbolAsync_spt]
    (symbol: u64, from: u64, size: usize, offset: usize, kind: u32, stream: Handle) =>
        Arguments::Copy { to: Side::symbol(symbol, offset, size), from: Side::row(from, size) };
    [hipMemcpyFromSymbol, hipMemcpyFromSymbol_spt] (to: u64, symbol: u64, size: usize, offset: usize, kind: u32) =>
        Arguments::Copy { to: Side::row(to, size), from: Side::symbol(symbol, offset, size) };
    [hipMemcpyFromSymbolAsync, hipMemcpyFromSymbolAsync_spt]
    (to: u64, symbol: u64, size: usize, offset: usize, kind: u32, stream: Handle) =>
        Arguments::Copy { to: Side::row(to, size), from: Side::symbol(symbol, offset, size) };
    [hipMemcpy2D, hipMemcpy2D_spt]
    (to: u64, to_pitch: usize, from: u64, from_pitch: usize, width: usize, rows: usize, kind: u32) =>
        Arguments::Copy { to: Side::rows(to, to_pitch, width, rows), from: Side::rows(from, from_pitch, width, rows) };
    [hipMemcpy2DAsync, hipMemcpy2DAsync_spt]
    (to: u64, to_pitch: usize, from: u64, from_pitch: usize, width: usize, rows: usize, kind: u32, stream: Handle) =>
        Arguments::Copy { to: Side::rows(to, to_pitch, width, rows), from: Side::rows(from, from_pitch, width, rows) };
    [hipMemcpy3D, hipMemcpy3D_spt] (copy: u64) => copy_of_cuboids(copy);
    [hipMemcpy3DAsync, hipMemcpy3DAsync_spt] (copy: u64, stream: Handle) => copy_of_cuboids(copy);
    [hipMemcpyParam2D, hipDrvMemcpy2DUnaligned, hipDrvMemcpy3D, hipMemcpy3DPeer] (copy: u64) =>
        Arguments::Other("copy");
    [hipMemcpyParam2DAsync, hipDrvMemcpy3DAsync, hipMemcpy3DPeerAsync] (copy: u64, stream: Handle) =>
        Arguments::Other("copy");
    [hipMemcpyBatchAsync] (
        to: u64, from: u64, sizes: u64, count: usize, hints: u64, indices: u64, hint_count: usize, failed: u64,
        stream: Handle
    ) => Arguments::Other("batch of copies");
    [hipMemcpy3DBatchAsync] (count: usize, copies: u64, failed: u64, flags: u64, stream: Handle) =>
        Arguments::Other("batch of copies");

    [hipMemcpyToArray] (to: Handle, x: usize, y: usize, from: u64, size: usize, kind: u32) => ARRAY_COPY;
    [hipMemcpyFromArray, hipMemcpyFromArray_spt] (to: u64, from: Handle, x: usize, y: usize, size: usize, kind: u32) =>
        ARRAY_COPY;
    [hipMemcpy2DToArray, hipMemcpy2DToArray_spt]
    (to: Handle, x: usize, y: usize, from: u64, pitch: usize, width: usize, rows: usize, kind: u32) => ARRAY_COPY;
    [hipMemcpy2DToArrayAsync, hipMemcpy2DToArrayAsync_spt]
    (to: Handle, x: usize, y: usize, from: u64, pitch: usize, width: usize, rows: usize, kind: u32, stream: Handle) =>
        ARRAY_COPY;
    [hipMemcpy2DFromArray, hipMemcpy2DFromArray_spt]
    (to: u64, pitch: usize, from: Handle, x: usize, y: usize, width: usize, rows: usize, kind: u32) => ARRAY_COPY;
    [hipMemcpy2DFromArrayAsync, hipMemcpy2DFromArrayAsync_spt]
    (to: u64, pitch: usize, from: Handle, x: usize, y: usize, width: usize, rows: usize, kind: u32, stream: Handle) =>
        ARRAY_COPY;
    [hipMemcpy2DArrayToArray]
    (to: Handle, to_x: usize, to_y: usize, from: Handle, x: usize, y: usize, width: usize, rows: usize, kind: u32) =>
        ARRAY_COPY;
    [hipMemcpyAtoH, hipMemcpyAtoD] (to: u64, from: Handle, offset: usize, size: usize) => ARRAY_COPY;
    [hipMemcpyHtoA, hipMemcpyDtoA] (to: Handle, offset: usize, from: u64, size: usize) => ARRAY_COPY;
    [hipMemcpyAtoHAsync] (to: u64, from: Handle, offset: usize, size: usize, stream: Handle) => ARRAY_COPY;
    [hipMemcpyHtoAAsync] (to: Handle, offset: usize, from: u64, size: usize, stream: Handle) => ARRAY_COPY;
    [hipMemcpyAtoA] (to: Handle, to_offset: usize, from: Handle, offset: usize, size: usize) => ARRAY_COPY;

    [hipMemset] (to: u64, value: i32, size: usize) => Arguments::set(to, size, 1),
        by match asynchronous::applies_to(&[to]) {
            true => real::hipMemsetAsync(to, value, size, NULL_STREAM),
            false => real::hipMemset(to, value, size),
        };
    [hipMemsetD8] (to: u64, value: u8, count: usize) => Arguments::set(to, count, 1),
        by match asynchronous::applies_to(&[to]) {
            true => real::hipMemsetD8Async(to, value, count, NULL_STREAM),
            false => real::hipMemsetD8(to, value, count),
        };
    [hipMemsetD16] (to: u64, value: u16, count: usize) => Arguments::set(to, count, 2),
        by match asynchronous::applies_to(&[to]) {
            true => real::hipMemsetD16Async(to, value, count, NULL_STREAM),
            false => real::hipMemsetD16(to, value, count),
        };
    [hipMemsetD32] (to: u64, value: i32, count: usize) => Arguments::set(to, count, 4),
        by match asynchronous::applies_to(&[to]) {
            true => real::hipMemsetD32Async(to, value, count, NULL_STREAM),
            false => real::hipMemsetD32(to, value, count),
        };
    [hipMemset2D] (to: u64, pitch: usize, value: i32, width: usize, rows: usize) =>
        Arguments::Set(Side::rows(to, pitch, width, rows)),
        by match asynchronous::applies_to(&[to]) {
            true => real::hipMemset2DAsync(to, pitch, value, width, rows, NULL_STREAM),
            false => real::hipMemset2D(to, pitch, value, width, rows),
        };
    [hipMemset_spt] (to: u64, value: i32, size: usize) => Arguments::set(to, size, 1);
    [hipMemsetAsync, hipMemsetAsync_spt] (to: u64, value: i32, size: usize, stream: Handle) =>
        Arguments::set(to, size, 1);
    [hipMemsetD8Async] (to: u64, value: u8, count: usize, stream: Handle) => Arguments::set(to, count, 1);
    [hipMemsetD16Async] (to: u64, value: u16, count: usize, stream: Handle) => Arguments::set(to, count, 2);
    [hipMemsetD32Async] (to: u64, value: i32, count: usize, stream: Handle) => Arguments::set(to, count, 4);
    [hipMemset2D_spt] (to: u64, pitch: usize, value: i32, width: usize, rows: usize) =>
        Arguments::Set(Side::rows(to, pitch, width, rows));
    [hipMemset2DAsync, hipMemset2DAsync_spt]
    (to: u64, pitch: usize, value: i32, width: usize, rows: usize, stream: Handle) =>
        Arguments::Set(Side::rows(to, pitch, width, rows));
    // The value is passed on as it came, whatever its size.
    [hipMemsetD2D8, hipMemsetD2D16, hipMemsetD2D32] (to: u64, pitch: usize, value: u32, width: usize, rows: usize) =>
        Arguments::Set(Side::rows(to, pitch, width, rows));
    [hipMemsetD2D8Async, hipMemsetD2D16Async, hipMemsetD2D32Async]
    (to: u64, pitch: usize, value: u32, width: usize, rows: usize, stream: Handle) =>
        Arguments::Set(Side::rows(to, pitch, width, rows));
    [hipMemset3D, hipMemset3D_spt] (to: Pitched, value: i32, extent: Extent) =>
        Arguments::Set(Side::cuboid(to, Extent([0; 3]), extent));
    [hipMemset3DAsync, hipMemset3DAsync_spt] (to: Pitched, value: i32, extent: Extent, stream: Handle) =>
        Arguments::Set(Side::cuboid(to, Extent([0; 3]), extent));

    [hipFree] (address: u64) => Arguments::Free(address),
        by refusals::free("hipFree", address, || pool::free(address));
    [hipFreeAsync] (address: u64, stream: Handle) => Arguments::Free(address),
        by refusals::free("hipFreeAsync", address, || pool::free_in_stream(address, stream));
    [hipHostFree] (address: u64) => Arguments::Free(address),
        by refusals::free("hipHostFree", address, || real::hipHostFree(address));
    [hipFreeHost] (address: u64) => Arguments::Free(address),
        by refusals::free("hipFreeHost", address, || real::hipFreeHost(address));
}
