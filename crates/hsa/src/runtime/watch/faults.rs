//! The handler for faults on protected pages, on x86-64.
//!
//! An access beside the device's bytes is *stepped* over: its page is lent, the processor's trap flag is set, and the
//! trap after that one instruction closes the page again.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;

use libc::{REG_EFL, REG_ERR, REG_RIP, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, siginfo_t, ucontext_t};
use memmap2::MmapOptions;

use super::pages::Conflict;
use super::polls::{self, Verdict};
use super::table::table;
use super::{actions, threads, verdict};
use crate::locks::lock;
use crate::process::HIP_LIBRARY;
use crate::runtime::{Runtime, stacks};

const TRAP_FLAG: i64 = 0x100;
const IS_WRITE: i64 = 2;
const ACCESS_ERROR: c_int = 2;
/// During a step only these come in, since another handler would find the page open.
const SYNCHRONOUS: [c_int; 5] = [SIGSEGV, SIGTRAP, SIGBUS, SIGFPE, SIGILL];

#[derive(Clone, Copy, Default)]
struct Step {
    /// The thread's signal mask before it.
    mask: u64,
    /// An instruction can touch several pages, and a gather one or two for each element.
    addresses: [u64; 32],
    count: usize,
}

thread_local! {
    static STEP: Cell<Option<Step>> = const { Cell::new(None) };
    /// The pages' count of changes when this thread last tried an instruction again.
    static LAST_RETRY: Cell<u64> = const { Cell::new(0) };
}

pub extern "C-unwind" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let error = errno::errno();
    // SAFETY: the kernel has filled in both records, and they are this thread's alone.
    let (code, address, interrupted) = unsafe { ((*info).si_code, (*info).si_addr() as u64, &mut *context.cast()) };
    let is_fault = signal == SIGSEGV && code == ACCESS_ERROR && !Runtime::is_forked();
    let is_ours = is_fault && on_fault(address, interrupted) || end_step(interrupted) && signal == SIGTRAP;
    errno::set_errno(error);
    if !is_ours {
        // SAFETY: these are the handler's arguments.
        unsafe { actions::pass_on(signal, info, context) };
    }
}

/// Gives whether the instruction is to be tried again.
fn on_fault(address: u64, context: &mut ucontext_t) -> bool {
    let writes = context.uc_mcontext.gregs[REG_ERR as usize] & IS_WRITE != 0;
    let instruction = context.uc_mcontext.gregs[REG_RIP as usize] as u64;
    let mut locked = table();
    if !locked.pages.forbids(address, writes) {
        // Another thread may have opened the page since the fault.
        return LAST_RETRY.replace(locked.pages.changes) != locked.pages.changes;
    } else if threads::works_for_device() {
        locked.open_for_device(address);
    } else if let Some(conflict) = locked.conflict(&(address..address + 1), writes) {
        drop(locked);
        if !on_large_stack(&mut || on_conflict(&conflict, writes, context)) {
            table().pages.give_up(address, false);
        }
    } else if locked.pages.forbids(address, writes) && locked.allow_step(address, is_atomic(instruction)) {
        drop(locked);
        begin_step(address, context);
    }
    true
}

fn on_conflict(conflict: &Conflict, writes: bool, context: &ucontext_t) {
    /// By call stack, since a loop with the bug comes here in each round.
    static VERDICTS: Mutex<BTreeMap<Vec<u64>, Verdict>> = Mutex::new(BTreeMap::new());
    let instruction = context.uc_mcontext.gregs[REG_RIP as usize] as u64;
    let stack = stacks::interrupted_at(instruction);
    if stack.first().is_some_and(|&code| stacks::is_in(code, &["libhsa", HIP_LIBRARY])) {
        // HIP makes some copies with the processor, in an order that it keeps to itself.
        return table().assume_awaited(&conflict.work.timeline);
    }
    let polls = || {
        let known = lock(&VERDICTS).get(&stack).copied();
        let found =
            known.unwrap_or_else(|| polls::follow(&context.uc_mcontext, conflict.address, conflict.work.only_counts));
        lock(&VERDICTS).insert(stack.clone(), found);
        found == Verdict::Polls || found == Verdict::Unclear && conflict.work.may_set_flag
    };
    let frames = || stacks::capture_from(stack.clone())();
    verdict::judge(conflict, writes, || is_atomic(instruction) || !writes && polls(), frames);
}

/// It has a `lock` prefix, or is an `xchg`.
fn is_atomic(instruction: u64) -> bool {
    // SAFETY: the processor has just read the instruction, and no byte past its opcode is asked for.
    let mut bytes = (instruction..).map(|address| unsafe { *(address as *const u8) });
    let is_other_prefix =
        |byte: &u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf2 | 0xf3);
    matches!(bytes.find(|byte| !is_other_prefix(byte)), Some(0xf0 | 0x86 | 0x87))
}

/// The kernel's sets have one word, and in a context other data follows it.
fn mask_of(context: &mut ucontext_t) -> &mut u64 {
    // SAFETY: the set begins with that word.
    unsafe { &mut *(&raw mut context.uc_sigmask).cast() }
}

fn begin_step(address: u64, context: &mut ucontext_t) {
    let mut step = STEP.get().unwrap_or_else(|| Step { mask: *mask_of(context), ..Step::default() });
    // Beyond these, a page stays open.
    if let Some(place) = step.addresses.get_mut(step.count) {
        *place = address;
        step.count += 1;
    }
    STEP.set(Some(step));
    *mask_of(context) = SYNCHRONOUS.iter().fold(!0, |mask, signal| mask & !(1 << (signal - 1)));
    context.uc_mcontext.gregs[REG_EFL as usize] |= TRAP_FLAG;
}

/// Gives whether the thread was in one.
fn end_step(context: &mut ucontext_t) -> bool {
    let Some(step) = STEP.take() else { return false };
    let mut locked = table();
    step.addresses[..step.count].iter().for_each(|&address| locked.pages.take_back(&(address..address + 1)));
    *mask_of(context) = step.mask;
    context.uc_mcontext.gregs[REG_EFL as usize] &= !TRAP_FLAG;
    true
}

/// The program's stack may have little room left, and reading debug information needs much. Gives false if there is no
/// memory for another, or if `work` panics.
fn on_large_stack(work: &mut dyn FnMut()) -> bool {
    const BYTES: usize = 8 << 20;
    extern "C" fn run(work: &mut &mut dyn FnMut()) -> bool {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_ok()
    }
    /// The directives let the unwinder find its way back to the interrupted code.
    #[unsafe(naked)]
    unsafe extern "C" fn switch(work: &mut &mut dyn FnMut(), top: *mut u8) -> bool {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rsi",
            "call {}",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
            sym run,
        )
    }
    let Ok(mut stack) = MmapOptions::new().len(BYTES).stack().map_anon() else { return false };
    // SAFETY: the stack is aligned, and outlives the call.
    unsafe { switch(&mut &mut *work, stack.as_mut_ptr_range().end) }
}
