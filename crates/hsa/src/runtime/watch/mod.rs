//! Finds the host's accesses to pinned, registered and managed memory that race with the device's.
//!
//! # The algorithm
//!
//! 1. A thread that asks HIP for work is *held* until that work has run. The program is not ordered by this.
//! 2. The bytes that the work has read and written are noted, and their pages are protected. The work is *unawaited*.
//! 3. When the program waits for it, they are opened again.
//! 4. So a fault on one of those bytes is a race, however the two sides would have been timed on a card. A fault on
//!    another byte of the page is stepped over.
//!
//! The emulator uses the same addresses, so it faults too. It then gets the pages, until its thread is let go.
//!
//! # Flags
//!
//! A host can also wait by polling a *flag*, which is a word that the device writes. A look at one counts as a wait for
//! the work that wrote it. Wherever the host may have seen a flag unnoticed, that work counts as awaited too: in a page
//! that was open, from another thread, or while its own thread was not held. All of that can hide a race, and cannot
//! make one up.
//!
//! | Module | Its job |
//! |---|---|
//! | `table`, `running` | The state, and the rules for flags |
//! | `buffers`, `pages` | What is watched, and what is protected |
//! | `faults`, `polls`, `verdict` | From a fault to a finding |
//! | `actions`, `masks`, `threads` | Keep the program's signals and threads working |

pub mod actions;
mod buffers;
#[cfg(target_arch = "x86_64")]
mod faults;
pub mod masks;
mod pages;
#[cfg(target_arch = "x86_64")]
mod polls;
mod running;
mod table;
mod threads;
mod verdict;

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use buffers::Buffer;
pub use buffers::BufferKind;
use pages::Work;
pub use running::Running;
use table::{Locked, table};
pub use threads::{inside_hip, note_new_thread};
use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_system::{Check, Stream, Timeline, Touches};

use super::requests::Share;
use super::{Runtime, stacks};
use crate::process::{file_at, has_library};

#[cfg(target_arch = "x86_64")]
const HANDLER: Option<actions::Handler> = Some(faults::on_signal);
#[cfg(not(target_arch = "x86_64"))]
const HANDLER: Option<actions::Handler> = None;

const NOT_HELD: &str = "the host went on before some work on its memory could run, as behind a callback, so its races with \
                        that work are not looked for";

/// The program has a buffer to watch.
static IS_ON: AtomicBool = AtomicBool::new(false);

pub fn is_on() -> bool {
    IS_ON.load(SeqCst)
}

/// The first call sets the process up.
fn can_watch() -> bool {
    static CAN_WATCH: LazyLock<bool> = LazyLock::new(|| {
        // A debugger would stop at each fault, and Valgrind has no trap flag.
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let can_watch = HANDLER.is_some() && status.contains("TracerPid:\t0\n") && !has_library("vgpreload");
        // SAFETY: the library is never unloaded, so the functions stay.
        can_watch && unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) } == 0
    });
    *CAN_WATCH
}

thread_local! {
    static DURING_FORK: Cell<Option<ManuallyDrop<Locked>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    DURING_FORK.set(Some(ManuallyDrop::new(table())));
}

extern "C" fn in_parent() {
    drop(DURING_FORK.take().map(ManuallyDrop::into_inner));
}

/// It has a copy of the memory, and no device.
extern "C" fn in_child() {
    IS_ON.store(false, SeqCst);
    if let Some(mut table) = DURING_FORK.take().map(ManuallyDrop::into_inner) {
        table.pages.forget(&(0..u64::MAX));
        actions::give_back();
    }
}

impl Runtime {
    /// For memory that HIP has allocated for the program.
    pub fn watch_allocation(&self, address: u64, kind: BufferKind) {
        let is_hosts = |it: &Allocation| it.address == address && it.purpose.kind == AllocationKind::HostVisible;
        if let Some(allocation) = self.system.memory.find(address).filter(|it| is_hosts(it) && !it.is_lent()) {
            self.watch(|| Buffer::allocated(address..allocation.end(), kind));
        }
    }

    /// For a `__managed__` variable. HIP 7 maps pages for each by itself, and pins them later.
    pub fn watch_variable(&self, bytes: Range<u64>) {
        let is_allocated = self.system.memory.find(bytes.start).is_some_and(|it| !it.is_lent());
        if is_allocated {
            self.watch_allocation(bytes.start, BufferKind::Managed);
        } else if bytes.start != 0 && bytes.start.is_multiple_of(Touches::PAGE) && file_at(bytes.start).is_none() {
            self.watch(|| Buffer::allocated(bytes, BufferKind::Managed));
        }
    }

    pub fn watch_registered(&self, bytes: Range<u64>) {
        // HIP lets a program register its pinned memory too.
        if self.system.memory.find(bytes.start).is_none_or(|it| it.is_lent()) {
            self.watch(|| Buffer::registered(bytes));
        }
    }

    fn watch(&self, buffer: impl FnOnce() -> Buffer) {
        if !self.system.options.checks.has(Check::Races) {
            return;
        } else if !can_watch() {
            return self.system.note("races between the host and the device are not looked for in this process".into());
        }
        let buffer = buffer();
        let mut table = table();
        // Such a one is gone unnoticed, as a variable does with its library.
        while let Some(start) = table.buffers.overlapping(&buffer.bytes).map(|stale| stale.bytes.start) {
            table.forget(start..start + 1);
        }
        table.buffers.insert(buffer);
        IS_ON.store(true, SeqCst);
    }
}

/// The buffers that start in this range are freed or unregistered.
pub fn forget(starts: Range<u64>) {
    if is_on() {
        let mut table = table();
        table.forget(starts);
        IS_ON.store(!table.buffers.is_empty(), SeqCst);
    }
}

fn has_any_of(bytes: &Range<u64>) -> bool {
    is_on() && buffers::may_overlap(bytes) && table().buffers.overlapping(bytes).is_some()
}

pub fn covers(allocation: &Allocation) -> bool {
    has_any_of(&(allocation.address..allocation.end()))
}

/// Runs a call of HIP and the hold after it. Pages are protected only at its end, which a call that waits never needs.
pub fn while_held<T>(call: impl FnOnce() -> T) -> T {
    table().held_threads += 1;
    let result = call();
    let mut table = table();
    table.held_threads -= 1;
    table.pages.close();
    result
}

/// Before the stream runs a dispatch, a copy or a fill.
pub fn begin_work(stream: &Stream) -> Option<Running> {
    is_on().then(|| Running::on(stream))
}

/// The stream has run a dispatch, or with no `kernel` a copy or a fill. Nobody has been told of its end yet.
pub fn note_work(stream: &Stream, kernel: Option<String>, share: Option<&Share>, touches: Touches) {
    if !is_on() {
        return;
    } else if !touches.pages.is_empty() {
        HANDLER.into_iter().for_each(actions::take_over);
    }
    let mut table = table();
    match share.filter(|share| share.0.is_held.load(SeqCst)) {
        Some(Share(request)) => {
            let work = Work {
                task: stream.last_task(),
                timeline: stream.timeline().clone(),
                kernel,
                request: request.clone(),
                may_set_flag: touches.may_set_flag,
                only_counts: touches.counts && !touches.has_several_stores,
                may_be_overheard: false,
            };
            table.add(work, touches, threads::has_threads());
        }
        None => {
            if touches.talks_to_host || touches.pages.values().any(|touch| !touch.writes.is_empty()) {
                table.assume_awaited(stream.timeline());
            }
            table.pages.close();
            let is_watched = |&page: &u64| table.buffers.overlapping(&(page..page + Touches::PAGE)).is_some();
            if !touches.talks_to_host && touches.pages.keys().any(is_watched) {
                drop(table);
                Runtime::existing().into_iter().for_each(|runtime| runtime.system.note(NOT_HELD.into()));
            }
        }
    }
}

/// The same for work whose accesses are not known, and which may have set any flag.
pub fn note_unseen_work(stream: &Stream) {
    note_work(stream, None, None, Touches { talks_to_host: true, ..Touches::default() });
}

/// Adds one side of a copy that an engine makes.
pub fn touch(touches: &mut Touches, bytes: Range<u64>, writes: bool) {
    if has_any_of(&bytes) {
        touches.add(bytes, writes);
    }
}

/// Before any thread of the program can know that it has waited for this.
pub fn note_awaited(work: &Timeline) {
    if is_on() {
        table().settle(work);
    }
}

/// Keeps the pages of these bytes open for a system call, which would fail where an instruction faults.
pub struct Loan(Range<u64>);

impl Loan {
    /// `None` if none is needed.
    pub fn of(bytes: Range<u64>) -> Option<Loan> {
        (is_on() && !bytes.is_empty() && buffers::may_overlap(&bytes)).then(|| {
            table().pages.lend(&bytes);
            Loan(bytes)
        })
    }

    /// The call reads or writes the first `count` of the bytes.
    pub fn judge(&self, count: u64, writes: bool) {
        let bytes = self.0.start..self.0.end.min(self.0.start.saturating_add(count));
        let next_conflict = || table().conflict(&bytes, writes).filter(|_| !threads::works_for_device());
        while let Some(conflict) = next_conflict() {
            verdict::judge(&conflict, writes, || false, || stacks::capture()());
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        table().pages.take_back(&self.0);
    }
}
