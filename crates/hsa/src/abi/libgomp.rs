//! Functions of libgomp that this library stands in for, to learn where the variables that it maps end.
//!
//! Some of them take any number of arguments, which only assembly can pass on.

use crate::process::ClientFunction;
use crate::runtime::{Construct, MapCall, space_out};

/// The top of the stack while a stand-in prepares a call.
#[repr(C)]
struct Frame {
    /// The first six arguments.
    registers: [u64; 6],
    /// `rax`, which counts the vector registers of a variadic call.
    vector_count: u64,
    return_address: u64,
    /// The later arguments, as far as there are any.
    stacked: [u64; 2],
}

/// Defines `$name`, which lets `$prepare` change its arguments and then jumps to libgomp's function.
macro_rules! stand_in {
    ($name:ident, $construct:expr) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            extern "C" fn before(frame: *mut Frame) -> usize {
                static REAL: ClientFunction = ClientFunction::new("libgomp", stringify!($name));
                // SAFETY: the assembly below has made the frame, for a call of that construct's function.
                unsafe { prepare(frame, $construct) };
                REAL.address().expect("a program that calls libgomp has loaded it")
            }
            std::arch::naked_asm!(
                "push rax; push r9; push r8; push rcx; push rdx; push rsi; push rdi",
                "mov rdi, rsp",
                "call {before}",
                "mov r11, rax",
                "pop rdi; pop rsi; pop rdx; pop rcx; pop r8; pop r9; pop rax",
                "jmp r11",
                before = sym before,
            )
        }
    };
}

stand_in!(GOMP_target_ext, Construct::Target);
stand_in!(GOMP_target_data_ext, Construct::TargetData);
stand_in!(GOMP_target_enter_exit_data, Construct::TargetEnterOrExit);
stand_in!(GOACC_parallel_keyed, Construct::AccCompute);
stand_in!(GOACC_data_start, Construct::AccData);
stand_in!(GOACC_enter_data, Construct::AccEnter);

/// # Safety
/// `frame` must hold the arguments of a valid call of the construct's function.
unsafe fn prepare(frame: *mut Frame, construct: Construct) {
    // The first argument names the device. The count and the three lists follow, after the kernel if there is one.
    let count_at = if matches!(construct, Construct::Target | Construct::AccCompute) { 2 } else { 1 };
    // SAFETY: only the arguments that the function has are read, and each list has that many entries.
    unsafe {
        let registers = &mut (*frame).registers;
        let (flags, dependencies) = match construct {
            Construct::Target => ((*frame).stacked[0], (*frame).stacked[1]),
            Construct::TargetEnterOrExit => (registers[5], (*frame).stacked[0]),
            _ => (0, 0),
        };
        let count = registers[count_at] as usize;
        if count == 0 {
            return;
        }
        let call = MapCall {
            construct,
            caller: (*frame).return_address,
            device: registers[0] as i32,
            flags: flags as u32,
            has_dependencies: dependencies != 0,
            addresses: std::slice::from_raw_parts_mut(registers[count_at + 1] as *mut u64, count),
            sizes: std::slice::from_raw_parts(registers[count_at + 2] as *const u64, count),
            kinds: std::slice::from_raw_parts(registers[count_at + 3] as *const u16, count),
        };
        if let Some(kinds) = space_out(call) {
            registers[count_at + 3] = kinds as u64;
        }
    }
}
