//! Device memory and signals that several processes share, as behind `hipIpcGetMemHandle`.
//!
//! An exported allocation keeps its address, and its pages are replaced with those of a file in memory, which other
//! processes open through `/proc`. The checkers of one process do not see what another does. So from then on it counts
//! as host-visible: it is written, and it may change at any time.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use wavetrap_code::{bare_name, is_housekeeping};
use wavetrap_machine::{Allocation, AllocationKind, Dispatch, Purpose};
use wavetrap_model::{Address, Finding, FindingKind};
use wavetrap_run::client::messages;
use wavetrap_system::Check;

use super::Runtime;
use super::blocked::this_thread;
use super::memory::Block;
use super::pages::{Content, file_in_memory, is_file_in_memory, place};
use super::threads::{Thread, has_ended};
use crate::gpus::Gpu;
use crate::locks::lock;
use crate::status::{Result, Status, require};
use crate::topology::{PAGE, Pool};

const MAGIC: u32 = u32::from_le_bytes(*b"wtrp");
const SIGNAL_MAGIC: u32 = u32::from_le_bytes(*b"wtrs");
const CHUNK_BYTES: u64 = 1 << 20;

/// `hsa_amd_ipc_memory_t` and `hsa_amd_ipc_signal_t`, which are 32 bytes for the runtime to use.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Ticket {
    magic: u32,
    process: u32,
    descriptor: u32,
    /// Where the memory starts in the file's first page.
    offset: u16,
    gpu: u8,
    is_uncached: u8,
    inode: u64,
    size: u64,
}

#[derive(Default)]
pub struct Ipc {
    /// By address.
    shared: Mutex<BTreeMap<u64, Share>>,
    /// The file of each signal that can be shared, by its handle.
    signals: Mutex<BTreeMap<u64, File>>,
    /// Whatever writes device memory holds this for reading, and pages are replaced only when nothing does.
    writers: RwLock<()>,
    /// An export holds this while it waits. Otherwise a kernel that pauses would get its permit back first, every time.
    turnstile: Mutex<()>,
}

struct Share {
    file: File,
    size: u64,
    origin: Origin,
    /// It was exported for some process to open. RCCL exports its buffers also among the ranks of one process.
    awaits_importer: bool,
}

enum Origin {
    /// With what kernels see in place of the allocation.
    Exported(Arc<Allocation>),
    Imported(Ticket),
}

impl Ticket {
    fn for_file(magic: u32, file: &File, size: u64) -> Result<Ticket> {
        let inode = file.metadata().or(Err(Status::ERROR))?.ino();
        let descriptor = file.as_raw_fd() as u32;
        Ok(Ticket { magic, process: std::process::id(), descriptor, offset: 0, gpu: 0, is_uncached: 0, inode, size })
    }

    /// `None` once the exporter has freed it, or has ended.
    fn path(self) -> Option<String> {
        let Ticket { process, descriptor, inode, size, .. } = self;
        let path = format!("/proc/{process}/fd/{descriptor}");
        fs::metadata(&path).is_ok_and(|file| file.ino() == inode && file.len() >= size).then_some(path)
    }

    fn open(self, what: &str) -> Result<File> {
        let process = self.process;
        self.path().and_then(|path| File::options().read(true).write(true).open(path).ok()).ok_or_else(|| {
            messages::warn(format!(
                "cannot open the {what} that process {process} exported; was it freed, or has that ended?"
            ));
            Status::ERROR_INVALID_ARGUMENT
        })
    }
}

impl Ipc {
    pub fn allow_writes(&self) -> RwLockReadGuard<'_, ()> {
        drop(lock(&self.turnstile));
        self.writers.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `replace` while nothing writes device memory.
    fn in_stillness<T>(&self, replace: impl FnOnce() -> T) -> T {
        let _turn = lock(&self.turnstile);
        let _stillness = self.writers.write().unwrap_or_else(PoisonError::into_inner);
        replace()
    }
}

fn pages(address: u64, size: u64) -> Range<u64> {
    address - address % PAGE..(address + size).next_multiple_of(PAGE)
}

/// HIP 5 gives the size in whole pages.
fn is_whole(given: u64, size: u64) -> bool {
    given == size || Some(given) == size.checked_next_multiple_of(PAGE)
}

impl Runtime {
    pub fn export(&self, address: u64, size: u64) -> Result<Ticket> {
        let block = self.memory.find(address, |_| {});
        let whole = block.filter(|block| block.address == address && is_whole(size, block.size));
        let Block { size, pool, .. } = whole.ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        let Gpu(gpu) = pool.owner().gpu().ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        self.sharers.join();
        self.ipc.in_stillness(|| {
            let shared = &mut *lock(&self.ipc.shared);
            if let Entry::Vacant(entry) = shared.entry(address) {
                entry.insert(self.move_to_file(address, size)?);
            }
            let ticket = Ticket::for_file(MAGIC, &shared[&address].file, size)?;
            Ok(Ticket {
                offset: (address % PAGE) as u16,
                gpu,
                is_uncached: pool.purpose().is_uncached.into(),
                ..ticket
            })
        })
    }

    fn move_to_file(&self, address: u64, size: u64) -> Result<Share> {
        let file = file_in_memory()?;
        let mut chunk = Vec::new();
        file.set_len((address % PAGE + size).next_multiple_of(PAGE)).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        for offset in (0..size).step_by(CHUNK_BYTES as usize) {
            chunk.resize(CHUNK_BYTES.min(size - offset) as usize, 0);
            self.system.memory.read(address + offset, &mut chunk).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
            // What was never touched should take no memory in the file either.
            if chunk.iter().any(|&byte| byte != 0) {
                file.write_all_at(&chunk, address % PAGE + offset).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
            }
        }
        place(&pages(address, size), Content::Shared(&file, 0))?;
        let original = self.system.memory.find(address).ok_or(Status::ERROR_INVALID_ARGUMENT)?;
        let kind = AllocationKind::HostVisible;
        let name = Some("exported memory".into());
        let purpose = Purpose { kind, name, is_written: true, ..original.purpose.clone() };
        // SAFETY: the range lies in the emulator's arena, which stays readable and writable.
        let loan = unsafe { self.system.memory.lend(address, size, purpose) };
        loan.admit(original.peers());
        let awaits_importer = !Thread { process: std::process::id(), id: this_thread() }.is_rccl_server();
        Ok(Share { file, size, origin: Origin::Exported(loan), awaits_importer })
    }

    /// `gpus` has a bit for each GPU that is to use it.
    pub fn import(&self, ticket: Ticket, given_size: u64, gpus: u8) -> Result<u64> {
        let offset = u64::from(ticket.offset);
        require(ticket.magic == MAGIC && offset < PAGE && is_whole(given_size, ticket.size))?;
        let file = ticket.open("memory")?;
        // The program must be able to ask about the owner, so a GPU that it does not see will not do.
        let visible = Gpu::visible();
        let owner =
            *visible.iter().find(|gpu| gpu.0 == ticket.gpu).or(visible.first()).ok_or(Status::ERROR_INVALID_AGENT)?;
        let pool = if ticket.is_uncached == 0 { Pool::DeviceFine(owner) } else { Pool::DeviceUncached(owner) };
        let size = offset + ticket.size;
        let address = self.allocate(pool, size)?;
        place(&pages(address, size), Content::Shared(&file, 0)).inspect_err(|_| _ = self.free(address))?;
        self.system.memory.find(address).inspect(|allocation| allocation.admit(gpus));
        let share = Share { file, size, origin: Origin::Imported(ticket), awaits_importer: false };
        lock(&self.ipc.shared).insert(address, share);
        self.sharers.note_import(ticket.inode);
        Ok(address + offset)
    }

    pub fn end_import(&self, address: u64) -> Result {
        let address = address - address % PAGE;
        require(matches!(lock(&self.ipc.shared).get(&address), Some(Share { origin: Origin::Imported(_), .. })))?;
        self.free(address)
    }

    /// For an allocation that is being freed. The other processes keep its content.
    pub(super) fn stop_sharing(&self, address: u64) -> Result {
        let Some(share) = lock(&self.ipc.shared).remove(&address) else { return Ok(()) };
        if let Origin::Exported(loan) = &share.origin {
            let _ = self.system.memory.take_back(loan);
        }
        place(&pages(address, share.size), Content::Zeros)
    }

    /// Whether some process may yet come for memory that this one has exported.
    pub(super) fn has_unclaimed_export(&self) -> bool {
        let is_claimed = |file: &File| file.metadata().is_ok_and(|file| self.sharers.was_imported(file.ino()));
        let is_unclaimed = |share: &Share| share.awaits_importer && !is_claimed(&share.file);
        lock(&self.ipc.shared).values().any(is_unclaimed) || !self.mappings.all_files(is_claimed)
    }

    /// Before a copy or a dispatch with these pointers: reports imported memory that its exporter no longer has.
    pub(super) fn look_for_orphans(&self, pointers: impl IntoIterator<Item = u64>, dispatch: Option<&Dispatch>) {
        if !self.sharers.has_joined() || !self.system.options.checks.has(Check::Bounds) {
            return;
        }
        let ticket_at = |start: u64| match lock(&self.ipc.shared).get(&start)?.origin {
            Origin::Imported(ticket) => Some(ticket),
            Origin::Exported(_) => None,
        };
        for allocation in pointers.into_iter().filter_map(|pointer| self.system.memory.find(pointer)) {
            let Some(Ticket { process, size, .. }) = ticket_at(allocation.address).filter(|it| it.path().is_none())
            else {
                continue;
            };
            let kernel = dispatch.map(|it| it.kernel.info()).filter(|kernel| !is_housekeeping(&kernel.name));
            let user = kernel.map_or("a copy or fill".into(), |kernel| format!("`{}`", bare_name(&kernel.name)));
            let fate = if has_ended(process) { "has ended" } else { "has freed it" };
            let host_stacks = self.system.findings.host_stacks(Some(&allocation));
            let finding = Finding {
                kind: FindingKind::UseAfterFree,
                message: format!("{user} gets another process's buffer of {size} bytes, and that process {fate}"),
                kernel: kernel.map(|kernel| kernel.demangled_name().into()),
                device: dispatch.and_then(Dispatch::gpu),
                location: self.system.host_location(host_stacks.first().map_or(&[], |stack| &stack.frames)),
                address: Some(Address(allocation.address)),
                notes: vec![format!(
                    "process {process} must keep what it has exported until all others have closed it"
                )],
                ..Finding::default()
            };
            self.system.report_on_host(finding, ());
        }
    }

    /// For `hipMemExportToShareableHandle`.
    pub fn export_piece(&self, handle: u64) -> Result<File> {
        self.sharers.join();
        self.ipc.in_stillness(|| self.mappings.export(handle))
    }

    pub fn import_piece(&self, descriptor: i32) -> Result<u64> {
        let path = format!("/proc/self/fd/{descriptor}");
        let file = is_file_in_memory(&path).then(|| File::options().read(true).write(true).open(&path).ok()).flatten();
        let Some((file, Ok(status))) = file.map(|file| (file, fs::metadata(&path))) else {
            messages::warn(format!("descriptor {descriptor} is not one to which a process has exported memory"));
            return Err(Status::ERROR_INVALID_ARGUMENT);
        };
        self.sharers.note_import(status.ino());
        let &gpu = Gpu::visible().first().ok_or(Status::ERROR_INVALID_AGENT)?;
        Ok(self.mappings.import(file, status.len(), Pool::Device(gpu)))
    }

    pub fn create_shared_signal(&self, value: i64) -> Result<u64> {
        let file = file_in_memory()?;
        file.set_len(PAGE).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        self.adopt_signal(file, Some(value))
    }

    pub fn export_signal(&self, handle: u64) -> Result<Ticket> {
        let signals = lock(&self.ipc.signals);
        Ticket::for_file(SIGNAL_MAGIC, signals.get(&handle).ok_or(Status::ERROR_INVALID_ARGUMENT)?, PAGE)
    }

    pub fn import_signal(&self, ticket: Ticket) -> Result<u64> {
        require(ticket.magic == SIGNAL_MAGIC && ticket.size == PAGE)?;
        self.adopt_signal(ticket.open("signal")?, None)
    }

    fn adopt_signal(&self, file: File, value: Option<i64>) -> Result<u64> {
        let handle = self.signals.in_file(&file, value)?.handle();
        lock(&self.ipc.signals).insert(handle, file);
        self.sharers.join();
        Ok(handle)
    }

    /// `None` if it is not shared. The other processes keep theirs.
    pub(super) fn destroy_shared_signal(&self, handle: u64) -> Option<Result> {
        lock(&self.ipc.signals).remove(&handle).map(|_| place(&pages(handle, PAGE), Content::Zeros))
    }
}
