//! The runtime's state, which is made at the first `hsa_init` and lasts as long as the process.
//!
//! Each queue has a thread that takes its packets in order, so kernels run beside the host's threads and beside
//! those of other queues. Copies and signal handlers have threads of their own. All of them sleep when idle.

mod activity;
pub mod advice;
mod blocked;
mod copies;
mod executable;
mod filler;
mod flags;
mod handlers;
mod handles;
pub mod hold;
mod host;
mod hostcalls;
mod images;
mod ipc;
mod leaks;
mod libgomp;
mod mappings;
mod memory;
mod order;
mod own_memory;
mod pages;
mod patience;
mod pieces;
mod python;
mod queue;
pub mod queueing;
mod record;
mod requests;
mod reuse;
mod sharers;
mod signal;
pub mod stacks;
mod standstill;
mod threads;
mod unified;
mod unwritten_copies;
mod wakeups;
pub mod watch;

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use wavetrap_isa::TargetId;
use wavetrap_report::Style;
use wavetrap_run::Client;
use wavetrap_run::client::{counters, messages, socket};
use wavetrap_system::{Device, System};

pub use copies::{Place, Step, Transfer};
pub use executable::{Executable, Source};
pub use flags::{Flag, FlagChange, FlagTest};
pub use handlers::Handler;
pub use handlers::hip_waits::note_hsa_call;
pub use handles::Handles;
pub use ipc::Ticket;
#[cfg(target_arch = "x86_64")]
pub use libgomp::{Construct, MapCall, space_out};
pub use memory::Span;
pub use own_memory::OwnMemory;
pub use queue::{ErrorHandler, Position};
pub use signal::{Condition, Signal};

use crate::gpus::{self, Gpu};
use crate::process::{HIP_LIBRARY, has_library};
use crate::status::{Result, Status};
use crate::target;

static RUNTIME: OnceLock<Result<Runtime>> = OnceLock::new();
/// How many calls of `hsa_init` have not been matched by `hsa_shut_down`.
static USERS: AtomicU32 = AtomicU32::new(0);
static IS_FORKED: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

pub struct Runtime {
    pub system: Arc<System>,
    /// By number.
    devices: Vec<Arc<Device>>,
    pub chip: TargetId,
    pub signals: signal::Signals,
    pub handlers: handlers::Handlers,
    pub queues: queue::Queues,
    pub memory: memory::Blocks,
    pub mappings: mappings::Mappings,
    pub code: executable::Code,
    copies: copies::Engines,
    order: order::Order,
    ipc: ipc::Ipc,
    pub sharers: sharers::Sharers,
    blocked: blocked::BlockedThreads,
    style: Style,
}

impl Runtime {
    pub fn init() -> Result {
        RUNTIME.get_or_init(Runtime::new);
        Runtime::existing()?;
        let counted = USERS.try_update(SeqCst, SeqCst, |users| (users < i32::MAX as u32).then(|| users + 1));
        counted.map(drop).map_err(|_| Status::ERROR_REFCOUNT_OVERFLOW)
    }

    fn new() -> Result<Runtime> {
        let settings = messages::connect(Client::Runtime);
        gpus::reason_for_none(has_library(HIP_LIBRARY)).into_iter().for_each(messages::warn);
        let system = System::new(settings.options);
        let signals = signal::Signals::new(&system.memory).map_err(|error| {
            messages::fail(error.to_string());
            Status::ERROR_OUT_OF_RESOURCES
        })?;
        extern "C" fn at_exit() {
            IS_EXITING.store(true, SeqCst);
            if let Ok(runtime) = Runtime::existing() {
                runtime.let_queues_finish();
                messages::conclude(&runtime.system, runtime.style);
            }
        }
        extern "C" fn in_forked_child() {
            IS_FORKED.store(true, SeqCst);
            socket::close();
        }
        // SAFETY: the library is never unloaded, so both functions stay.
        unsafe {
            libc::atexit(at_exit);
            libc::pthread_atfork(None, None, Some(in_forked_child));
        }
        let chip = target::choose(settings.target.as_deref());
        unified::start(&system.memory, chip);
        Ok(Runtime {
            chip,
            style: if settings.colour { Style::COLOUR } else { Style::PLAIN },
            devices: Gpu::installed().map(|_| Device::in_system(&system)).collect(),
            system,
            signals,
            handlers: Default::default(),
            queues: Default::default(),
            memory: Default::default(),
            mappings: Default::default(),
            code: Default::default(),
            copies: Default::default(),
            order: Default::default(),
            ipc: Default::default(),
            sharers: Default::default(),
            blocked: Default::default(),
        })
    }

    /// Between `hsa_init` and `hsa_shut_down`.
    pub fn get() -> Result<&'static Runtime> {
        if USERS.load(SeqCst) == 0 { Err(Status::ERROR_NOT_INITIALIZED) } else { Runtime::existing() }
    }

    /// Also after `hsa_shut_down`, for the threads that clients leave waiting on a signal.
    pub fn existing() -> Result<&'static Runtime> {
        let runtime = RUNTIME.get().filter(|_| !Runtime::is_forked()).ok_or(Status::ERROR_NOT_INITIALIZED)?;
        runtime.as_ref().map_err(|&status| status)
    }

    /// A forked child has none of the runtime's threads, and its locks may be held for ever.
    pub fn is_forked() -> bool {
        IS_FORKED.load(SeqCst)
    }

    /// For the calls that lead up to a dispatch. In a forked child they fail, and then some work goes unchecked. A child
    /// that only frees what it has inherited, or exits, loses nothing.
    pub fn note_demand() {
        static HAS_COUNTED: AtomicBool = AtomicBool::new(false);
        if Runtime::is_forked() && !IS_EXITING.load(SeqCst) && !HAS_COUNTED.swap(true, SeqCst) {
            counters::FORKED.add_one();
        }
    }

    pub fn shut_down(&self) -> Result {
        let before = USERS.try_update(SeqCst, SeqCst, |users| users.checked_sub(1));
        if before.map_err(|_| Status::ERROR_NOT_INITIALIZED)? == 1 {
            self.destroy_queues();
        }
        Ok(())
    }
}

/// Starts a thread that takes none of the program's signals and none of its floating-point modes: one that was linked
/// with `-ffast-math` flushes denormals, and the emulator must not.
fn spawn(role: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    const STACK_BYTES: usize = 8 << 20;
    const DEFAULT_ENVIRONMENT: isize = -1;
    unsafe extern "C" {
        fn fesetenv(environment: isize) -> i32;
    }
    let thread = std::thread::Builder::new().name(format!("wavetrap-{role}")).stack_size(STACK_BYTES).spawn(|| {
        // SAFETY: the set is plain data, and the default environment is the one that Rust code assumes.
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &watch::masks::without_faults(all), std::ptr::null_mut());
            fesetenv(DEFAULT_ENVIRONMENT);
        }
        work();
    });
    thread.map_err(|_| Status::ERROR_OUT_OF_RESOURCES)
}
