//! Virtual memory management: reserved address ranges, pieces of memory, and mappings of one into the other.
//!
//! Pieces are parts of one file in memory, so their content moves with them. Kernels see neighbouring mappings as one
//! buffer, since that is what programs build them for. A reserved range is never given back to the system, and what is
//! unmapped reads as zeros, so a kernel that races with the host cannot crash the process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use wavetrap_machine::{Allocation, AllocationKind, Memory, Purpose};

use wavetrap_run::MOST_GPUS;

use super::memory::Block;
use super::pages::{Content, file_in_memory, place};
use crate::locks::lock;
use crate::status::{Result, Status, require};
use crate::topology::{self, Agent, PAGE, Pool};

/// `hsa_access_permission_t` has these two bits.
const READ: u32 = 1;
const WRITE: u32 = 2;
/// Far from the numbers of other handles.
const FIRST_HANDLE: u64 = 0x564d_0000_0000_0000;
const FIRST_IMPORT: u64 = FIRST_HANDLE + (1 << 52);
/// The filler takes real memory here, so the rest of a larger piece counts as written.
const MOST_FILLED: u64 = 256 << 20;

#[derive(Default)]
pub struct Mappings(Mutex<State>);

#[derive(Default)]
struct State {
    /// With its length.
    file: Option<(File, u64)>,
    /// By handle, which also gives the place in the file.
    pieces: BTreeMap<u64, Piece>,
    /// A piece that is shared with other processes has a file of its own.
    own_files: BTreeMap<u64, File>,
    /// Sizes, by address.
    reservations: BTreeMap<u64, u64>,
    mapped: BTreeMap<u64, Mapping>,
    /// What kernels can use.
    loans: Vec<Arc<Allocation>>,
}

#[derive(Clone, Copy)]
pub struct Piece {
    pub pool: Pool,
    pub kind: u32,
    size: u64,
    /// It lives until both are 0.
    holders: usize,
    mappings: usize,
}

struct Mapping {
    size: u64,
    handle: u64,
    /// By the agent's node.
    permissions: [u32; 1 + MOST_GPUS as usize],
}

/// Neighbouring mappings that kernels see as one buffer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stretch {
    address: u64,
    size: u64,
    is_read_only: bool,
    owner: Option<u8>,
    /// A bit for each GPU that may use it.
    users: u8,
}

fn pages(address: u64, size: u64) -> Result<Range<u64>> {
    require(size > 0 && (address | size).is_multiple_of(PAGE))?;
    Ok(address..address.checked_add(size).ok_or(Status::ERROR_INVALID_ARGUMENT)?)
}

impl Mappings {
    /// `wish` is a hint, and may be 0.
    pub fn reserve(&self, size: u64, wish: u64, alignment: u64) -> Result<u64> {
        pages(0, size).and(require(alignment.is_power_of_two() && alignment >= PAGE))?;
        let room = size.checked_add(alignment - PAGE).ok_or(Status::ERROR_OUT_OF_RESOURCES)?;
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: without `FIXED` no existing mapping is replaced.
        let start = unsafe { mmap_anonymous(wish as _, room as usize, ProtFlags::empty(), flags) };
        let start = start.or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        let address = (start as u64).next_multiple_of(alignment);
        lock(&self.0).reservations.insert(address, size);
        Ok(address)
    }

    pub fn end_reservation(&self, address: u64, size: u64) -> Result {
        let state = &mut *lock(&self.0);
        require(*state.reservations.get(&address).ok_or(Status::ERROR_INVALID_ALLOCATION)? == size)?;
        if state.mapped.range(address..address + size).next().is_some() {
            return Err(Status::ERROR_RESOURCE_FREE);
        }
        state.reservations.remove(&address);
        Ok(())
    }

    pub fn create(&self, pool: Pool, size: u64, kind: u32, starts_unwritten: bool) -> Result<u64> {
        pages(0, size).and(pool.kind().ok_or(Status::ERROR_INVALID_ALLOCATION))?;
        if size > topology::capacity().saturating_sub(self.bytes_of(pool.owner())) {
            return Err(Status::ERROR_OUT_OF_RESOURCES);
        }
        let state = &mut *lock(&self.0);
        let (file, length) = match &mut state.file {
            Some(file) => file,
            none => none.insert((file_in_memory()?, 0)),
        };
        file.set_len(*length + size).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        if starts_unwritten {
            wavetrap_system::unwritten::fill_file(file, *length..*length + size.min(MOST_FILLED))
                .or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
        }
        let handle = FIRST_HANDLE + std::mem::replace(length, *length + size);
        state.pieces.insert(handle, Piece { pool, kind, size, holders: 1, mappings: 0 });
        Ok(handle)
    }

    pub fn bytes_of(&self, owner: Agent) -> u64 {
        lock(&self.0).pieces.values().filter(|piece| piece.pool.owner() == owner).map(|piece| piece.size).sum()
    }

    /// Nothing may write the piece meanwhile.
    pub(super) fn export(&self, handle: u64) -> Result<File> {
        let state = &mut *lock(&self.0);
        let size = state.held(handle)?.size;
        if let (false, Some((common, _))) = (state.own_files.contains_key(&handle), &mut state.file) {
            let mut own = file_in_memory()?;
            let copied = common.seek(SeekFrom::Start(handle - FIRST_HANDLE));
            copied.and_then(|_| io::copy(&mut common.take(size), &mut own)).or(Err(Status::ERROR_OUT_OF_RESOURCES))?;
            for (&start, mapping) in state.mapped.iter().filter(|(_, mapping)| mapping.handle == handle) {
                place(&(start..start + mapping.size), Content::Shared(&own, 0))?;
            }
            state.own_files.insert(handle, own);
        }
        state.own_files[&handle].try_clone().or(Err(Status::ERROR_OUT_OF_RESOURCES))
    }

    pub(super) fn import(&self, file: File, size: u64, pool: Pool) -> u64 {
        const PINNED: u32 = 1;
        let state = &mut *lock(&self.0);
        let handle = FIRST_IMPORT.max(state.pieces.last_key_value().map_or(0, |(last, _)| last + 1));
        state.pieces.insert(handle, Piece { pool, kind: PINNED, size, holders: 1, mappings: 0 });
        state.own_files.insert(handle, file);
        handle
    }

    /// Of the pieces that are shared.
    pub(super) fn all_files(&self, test: impl Fn(&File) -> bool) -> bool {
        lock(&self.0).own_files.values().all(test)
    }

    pub fn piece(&self, handle: u64) -> Result<Piece> {
        lock(&self.0).held(handle).copied()
    }

    /// Gives the handle of what is mapped at `address`, which then needs one more release.
    pub fn retain(&self, address: u64) -> Result<u64> {
        let state = &mut *lock(&self.0);
        let handle = state.mapping_at(address).ok_or(Status::ERROR_INVALID_ALLOCATION)?.1.handle;
        state.change_piece(handle, |piece| piece.holders += 1);
        Ok(handle)
    }

    pub fn release(&self, handle: u64) -> Result {
        let state = &mut *lock(&self.0);
        state.held(handle)?;
        state.change_piece(handle, |piece| piece.holders -= 1);
        Ok(())
    }

    /// Nobody can use it before [`Mappings::permit`].
    pub fn map(&self, address: u64, size: u64, handle: u64) -> Result {
        let range = pages(address, size)?;
        let state = &mut *lock(&self.0);
        let piece = state.held(handle).or(Err(Status::ERROR_INVALID_ARGUMENT))?;
        require(size <= piece.size)?;
        require(state.reservations.range(..=address).next_back().is_some_and(|(at, size)| range.end <= at + size))?;
        require(state.mapped.range(..range.end).next_back().is_none_or(|(at, other)| at + other.size <= address))?;
        let common =
            state.file.as_ref().map_or(Content::Zeros, |(file, _)| Content::Shared(file, handle - FIRST_HANDLE));
        place(&range, state.own_files.get(&handle).map_or(common, |own| Content::Shared(own, 0)))?;
        state.mapped.insert(address, Mapping { size, handle, permissions: Default::default() });
        state.change_piece(handle, |piece| piece.mappings += 1);
        Ok(())
    }

    pub fn unmap(&self, memory: &Memory, address: u64, size: u64) -> Result {
        let range = pages(address, size)?;
        let state = &mut *lock(&self.0);
        let starts = state.covering(&range)?;
        let gone: Vec<_> = starts.iter().filter_map(|start| state.mapped.remove(start)).collect();
        state.lend_to(memory);
        let result = place(&range, Content::Zeros);
        gone.iter().for_each(|mapping| state.change_piece(mapping.handle, |piece| piece.mappings -= 1));
        result
    }

    pub fn permit(&self, memory: &Memory, address: u64, size: u64, permissions: &[(Agent, u32)]) -> Result {
        let range = pages(address, size)?;
        let state = &mut *lock(&self.0);
        state.covering(&range).and(require(permissions.iter().all(|&(_, bits)| bits <= READ | WRITE)))?;
        for (_, mapping) in state.mapped.range_mut(range) {
            permissions.iter().for_each(|&(agent, bits)| mapping.permissions[agent.node() as usize] = bits);
        }
        state.lend_to(memory);
        Ok(())
    }

    pub fn permission(&self, address: u64, agent: Agent) -> Result<u32> {
        let state = lock(&self.0);
        let (_, mapping) = state.mapping_at(address).ok_or(Status::ERROR_INVALID_ALLOCATION)?;
        Ok(mapping.permissions[agent.node() as usize])
    }

    pub fn block_at(&self, address: u64) -> Option<Block> {
        let state = lock(&self.0);
        let (address, mapping) = state.mapping_at(address)?;
        let pool = state.pieces.get(&mapping.handle)?.pool;
        Some(Block { address, size: mapping.size, pool, is_pinned: false, user_data: 0 })
    }

    /// Whether the range starts in a reservation, and some of it is not mapped.
    pub fn has_hole(&self, address: u64, size: u64) -> bool {
        let state = lock(&self.0);
        let is_reserved =
            state.reservations.range(..=address).next_back().is_some_and(|(at, size)| address < at + size);
        let next = |&at: &u64| state.mapping_at(at).map(|(start, mapping)| start + mapping.size);
        is_reserved && std::iter::successors(Some(address), next).all(|reached| reached - address < size)
    }
}

impl State {
    fn held(&self, handle: u64) -> Result<&Piece> {
        self.pieces.get(&handle).filter(|piece| piece.holders > 0).ok_or(Status::ERROR_INVALID_ALLOCATION)
    }

    /// Gives its memory back if it is no longer used after that.
    fn change_piece(&mut self, handle: u64, change: impl FnOnce(&mut Piece)) {
        let Some(piece) = self.pieces.get_mut(&handle) else { return };
        change(piece);
        if piece.holders + piece.mappings == 0 {
            let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if let Some((file, _)) = self.file.as_ref().filter(|_| handle < FIRST_IMPORT) {
                let _ = fallocate(file, mode, handle - FIRST_HANDLE, piece.size);
            }
            self.own_files.remove(&handle);
            self.pieces.remove(&handle);
        }
    }

    fn mapping_at(&self, address: u64) -> Option<(u64, &Mapping)> {
        let (&start, mapping) = self.mapped.range(..=address).next_back()?;
        (address - start < mapping.size).then_some((start, mapping))
    }

    /// The starts of the whole mappings that make up `range`.
    fn covering(&self, range: &Range<u64>) -> Result<Vec<u64>> {
        let mut starts = Vec::new();
        let mut at = range.start;
        while at < range.end {
            starts.push(at);
            at += self.mapped.get(&at).ok_or(Status::ERROR_INVALID_ALLOCATION)?.size;
        }
        require(at == range.end).map(|()| starts)
    }

    /// Brings the loans up to date. The new ones come first, so that a running kernel never misses what stays.
    fn lend_to(&mut self, memory: &Memory) {
        let mut wanted: Vec<Stretch> = Vec::new();
        for (&address, Mapping { size, handle, permissions: [_, of_gpus @ ..] }) in &self.mapped {
            let users = of_gpus.iter().rev().fold(0, |users, &bits| users << 1 | u8::from(bits != 0));
            let is_read_only = of_gpus.iter().all(|bits| bits & WRITE == 0);
            // An imported piece does not say where it lies.
            let owner = self.pieces.get(handle).filter(|_| *handle < FIRST_IMPORT).and_then(|it| it.pool.purpose().gpu);
            match wanted.last_mut() {
                _ if users == 0 => {}
                Some(last)
                    if last.address + last.size == address
                        && (last.is_read_only, last.users) == (is_read_only, users) =>
                {
                    last.size += size;
                }
                _ => wanted.push(Stretch { address, size: *size, is_read_only, owner, users }),
            }
        }
        let shape = |loan: &Allocation| Stretch {
            address: loan.address,
            size: loan.size,
            is_read_only: loan.purpose.read_only_bytes > 0,
            owner: loan.purpose.gpu,
            users: loan.peers(),
        };
        let outdated: Vec<_> = self.loans.extract_if(.., |loan| wanted.binary_search(&shape(loan)).is_err()).collect();
        wanted.retain(|stretch| self.loans.iter().all(|loan| shape(loan) != *stretch));
        for Stretch { address, size, is_read_only, owner, users } in wanted {
            let purpose = Purpose {
                kind: AllocationKind::HostVisible,
                name: Some("mapped range".into()),
                read_only_bytes: if is_read_only { size } else { 0 },
                is_written: true,
                gpu: owner,
                ..Purpose::default()
            };
            // SAFETY: a range that was mapped once stays readable and writable.
            let loan = unsafe { memory.lend(address, size, purpose) };
            loan.admit(users);
            loan.note_filler();
            self.loans.push(loan);
        }
        outdated.iter().for_each(|loan| drop(memory.take_back(loan)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpus::Gpu;

    #[test]
    fn neighbours_are_one_buffer_until_one_is_unmapped() {
        let memory = Memory::new();
        let mappings = Mappings::default();
        let start = mappings.reserve(3 * PAGE, 0, PAGE).unwrap();
        for (page, starts_unwritten) in [(0, false), (1, true)] {
            let piece = mappings.create(Pool::Device(Gpu(0)), PAGE, 1, starts_unwritten).unwrap();
            mappings.map(start + page * PAGE, PAGE, piece).unwrap();
        }
        assert!(memory.find(start).is_none());
        mappings.permit(&memory, start, 2 * PAGE, &[(Agent::Gpu(Gpu(0)), READ | WRITE)]).unwrap();
        let mut across = [1; 8];
        memory.read(start + PAGE - 4, &mut across).unwrap();
        assert_eq!(u64::from_le_bytes(across), u64::from(wavetrap_system::unwritten::FILLER) << 32);
        assert!(!mappings.has_hole(start, 2 * PAGE));
        assert!(mappings.has_hole(start, 2 * PAGE + 1));

        mappings.unmap(&memory, start, PAGE).unwrap();
        assert!(memory.find(start).is_none());
        assert_eq!(memory.find(start + PAGE).unwrap().size, PAGE);
        assert_eq!(mappings.end_reservation(start, 3 * PAGE), Err(Status::ERROR_RESOURCE_FREE));
    }
}
