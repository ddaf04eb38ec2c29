//! Device memory that several processes share, as behind `hipIpcGetMemHandle`.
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

use wavetrap_machine::{Allocation, AllocationKind, Purpose};
use wavetrap_run::client::messages;

use super::Runtime;
use super::pages::{Content, file_in_memory, place};
use crate::locks::lock;
use crate::status::{Result, Status, require};
use crate::topology::{Agent, PAGE, Pool};

const MAGIC: u32 = u32::from_le_bytes(*b"wtrp");
const CHUNK_BYTES: u64 = 1 << 20;

/// `hsa_amd_ipc_memory_t`, which is 32 bytes for the runtime to use.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub struct Ticket {
    magic: u32,
    process: u32,
    descriptor: u32,
    /// Where the memory starts in the file's first page.
    offset: u32,
    inode: u64,
    size: u64,
}

#[derive(Default)]
pub struct Ipc {
    /// By address.
    shared: Mutex<BTreeMap<u64, Share>>,
    /// Whatever writes device memory holds this for reading, and pages are replaced only when nothing does.
    writers: RwLock<()>,
    /// An export holds this while it waits. Otherwise a kernel that pauses would get its permit back first, every time.
    turnstile: Mutex<()>,
}

struct Share {
    file: File,
    size: u64,
    /// What kernels see in place of an exported allocation. `None` for an imported one.
    loan: Option<Arc<Allocation>>,
}

impl Ipc {
    pub fn allow_writes(&self) -> RwLockReadGuard<'_, ()> {
        drop(lock(&self.turnstile));
        self.writers.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn is_in_use(&self) -> bool {
        !lock(&self.shared).is_empty()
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
        let block = self.memory.find(address, |_| {}).filter(|block| block.pool.owner() == Agent::Gpu);
        let whole = block.filter(|block| block.address == address && is_whole(size, block.size));
        let size = whole.ok_or(Status::ERROR_INVALID_ARGUMENT)?.size;
        let _turn = lock(&self.ipc.turnstile);
        let _stillness = self.ipc.writers.write().unwrap_or_else(PoisonError::into_inner);
        let shared = &mut *lock(&self.ipc.shared);
        if let Entry::Vacant(entry) = shared.entry(address) {
            entry.insert(self.move_to_file(address, size)?);
        }
        let file = &shared[&address].file;
        let inode = file.metadata().or(Err(Status::ERROR))?.ino();
        let descriptor = file.as_raw_fd() as u32;
        Ok(Ticket {
            magic: MAGIC,
            process: std::process::id(),
            descriptor,
            offset: (address % PAGE) as u32,
            inode,
            size,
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
        let kind = AllocationKind::HostVisible;
        let name = Some("exported memory".into());
        let purpose = Purpose { kind, name, is_written: true, ..Purpose::default() };
        // SAFETY: the range lies in the emulator's arena, which stays readable and writable.
        Ok(Share { file, size, loan: Some(unsafe { self.system.memory.lend(address, size, purpose) }) })
    }

    pub fn import(&self, ticket: Ticket, given_size: u64) -> Result<u64> {
        let Ticket { magic, process, descriptor, offset, inode, size } = ticket;
        let offset = u64::from(offset);
        require(magic == MAGIC && offset < PAGE && is_whole(given_size, size))?;
        let path = format!("/proc/{process}/fd/{descriptor}");
        let is_same = fs::metadata(&path).is_ok_and(|file| file.ino() == inode && file.len() >= size);
        let Some(Ok(file)) = is_same.then(|| File::options().read(true).write(true).open(path)) else {
            messages::warn(format!(
                "cannot open the memory that process {process} exported; was it freed, or has that ended?"
            ));
            return Err(Status::ERROR_INVALID_ARGUMENT);
        };
        let size = offset + size;
        let address = self.allocate(Pool::DeviceFine, size)?;
        place(&pages(address, size), Content::Shared(&file, 0)).inspect_err(|_| _ = self.free(address))?;
        lock(&self.ipc.shared).insert(address, Share { file, size, loan: None });
        Ok(address + offset)
    }

    pub fn end_import(&self, address: u64) -> Result {
        let address = address - address % PAGE;
        require(lock(&self.ipc.shared).get(&address).is_some_and(|share| share.loan.is_none()))?;
        self.free(address)
    }

    /// For an allocation that is being freed. The other processes keep its content.
    pub(super) fn stop_sharing(&self, address: u64) -> Result {
        let Some(share) = lock(&self.ipc.shared).remove(&address) else { return Ok(()) };
        share.loan.inspect(|loan| drop(self.system.memory.take_back(loan)));
        place(&pages(address, share.size), Content::Zeros)
    }
}
