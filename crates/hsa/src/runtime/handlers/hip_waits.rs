//! Which threads wait inside HIP for one of its handlers.
//!
//! Such a wait makes no HSA call, and from outside it looks like a program that computes or waits for a thread of its
//! own. So HIP's references to the functions that it waits with are pointed here. No other code is affected.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{LazyLock, Mutex};

use memmap2::Mmap;
use object::{Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use crate::locks::lock;
use crate::process::{self, ClientFunction, HIP_LIBRARY};
use crate::runtime::{Runtime, blocked};

/// HIP also yields a few times at a lock.
const YIELDS_OF_A_WAIT: u32 = 64;

static YIELD: ClientFunction = ClientFunction::new(HIP_LIBRARY, "sched_yield");
/// Up to HIP 6.
static SEMAPHORE: ClientFunction = ClientFunction::new(HIP_LIBRARY, "sem_timedwait");
static CONDITION: ClientFunction =
    ClientFunction::new(HIP_LIBRARY, "_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE");

static SPINNING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());
static SLEEPING: Mutex<BTreeSet<i32>> = Mutex::new(BTreeSet::new());

thread_local! {
    /// Since its last HSA call.
    static YIELDS: Cell<u32> = const { Cell::new(0) };
}

/// The first call sets the watch up.
pub fn can_be_seen() -> bool {
    static IS_WATCHING: LazyLock<bool> = LazyLock::new(|| watch().is_some());
    *IS_WATCHING
}

/// A loop that makes HSA calls waits for the device, and for no handler.
pub fn note_hsa_call() {
    if YIELDS.replace(0) >= YIELDS_OF_A_WAIT {
        lock(&SPINNING).remove(&blocked::this_thread());
    }
}

/// Those that have been seen to spin are given once, until they spin again.
pub fn take_waiting_threads() -> BTreeSet<i32> {
    let mut threads = lock(&SLEEPING).clone();
    // One that has been woken may not have run yet.
    threads.retain(|&thread| blocked::sleeps_until_woken(thread));
    threads.append(&mut lock(&SPINNING));
    threads
}

pub fn forget_spinning() {
    lock(&SPINNING).clear();
}

pub fn has_sleepers() -> bool {
    !lock(&SLEEPING).is_empty()
}

fn watch() -> Option<()> {
    let replacements = [(&YIELD, spin as *const ()), (&SEMAPHORE, at_semaphore as _), (&CONDITION, at_condition as _)];
    let library = process::libraries().into_iter().find(|library| process::name_starts(&library.path, HIP_LIBRARY))?;
    // SAFETY: the loader has mapped this file too, so it must not change anyway.
    let bytes = unsafe { Mmap::map(&File::open(&library.path).ok()?) }.ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    let symbols = elf.dynamic_symbol_table()?;
    // Through this file, pages can be written that the loader has made read-only.
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    let mut replaced = 0;
    for (offset, relocation) in elf.dynamic_relocations()? {
        let RelocationTarget::Symbol(index) = relocation.target() else { continue };
        let name = symbols.symbol_by_index(index).ok()?.name().ok()?;
        if let Some((real, replacement)) = replacements.iter().find(|(real, _)| real.name == name) {
            real.address()?;
            memory.write_all_at(&replacement.addr().to_ne_bytes(), library.base + offset).ok()?;
            replaced += 1;
        }
    }
    // Each version has one way to spin and one to sleep.
    (replaced >= 2).then_some(())
}

extern "C" fn spin() -> i32 {
    YIELDS.set(YIELDS.get().wrapping_add(1));
    if YIELDS.get().is_multiple_of(YIELDS_OF_A_WAIT)
        && let Ok(runtime) = Runtime::existing()
    {
        lock(&SPINNING).insert(blocked::this_thread());
        runtime.handlers.look_again();
    }
    std::thread::yield_now();
    0
}

extern "C" fn at_semaphore(semaphore: usize, deadline: usize) -> i32 {
    sleep(&SEMAPHORE, semaphore, deadline)
}

extern "C" fn at_condition(condition: usize, lock: usize) -> i32 {
    sleep(&CONDITION, condition, lock)
}

fn sleep(real: &ClientFunction, first: usize, second: usize) -> i32 {
    // SAFETY: both functions take two pointers, and `watch` has found this one.
    let real = unsafe { real.typed::<extern "C" fn(usize, usize) -> i32>().unwrap_unchecked() };
    let Ok(runtime) = Runtime::existing() else { return real(first, second) };
    let thread = blocked::this_thread();
    lock(&SLEEPING).insert(thread);
    runtime.handlers.look_again();
    let result = real(first, second);
    let error = errno::errno();
    lock(&SLEEPING).remove(&thread);
    errno::set_errno(error);
    result
}
