//! Virtual memory management: reserved address ranges, pieces of memory, and mappings of one into the other.
//!
//! Pieces are parts of one file in memory, so their content moves with them. Kernels see neighbouring mappings as one
//! buffer, since that is what programs build them for. A reserved range is never given back to the system, and what is
//! unmapped reads as zeros, so a kernel that races with the host cannot crash the process.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use wavetrap_machine::{Allocation, AllocationKind, Memory, Purpose};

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
    /// For the CPU and for the GPU.
    permissions: [u32; 2],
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
        if size > topology::capacity().saturating_sub(self.bytes()) {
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

    pub fn bytes(&self) -> u64 {
        lock(&self.0).pieces.values().map(|piece| piece.size).sum()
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
        place(
            &range,
            state.file.as_ref().map_or(Content::Zeros, |(file, _)| Content::Shared(file, handle - FIRST_HANDLE)),
        )?;
        state.mapped.insert(address, Mapping { size, handle, permissions: [0; 2] });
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
            permissions.iter().for_each(|&(agent, bits)| mapping.permissions[usize::from(agent == Agent::Gpu)] = bits);
        }
        state.lend_to(memory);
        Ok(())
    }

    pub fn permission(&self, address: u64, agent: Agent) -> Result<u32> {
        let state = lock(&self.0);
        let (_, mapping) = state.mapping_at(address).ok_or(Status::ERROR_INVALID_ALLOCATION)?;
        Ok(mapping.permissions[usize::from(agent == Agent::Gpu)])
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
        let (Some(piece), Some((file, _))) = (self.pieces.get_mut(&handle), &self.file) else { return };
        change(piece);
        if piece.holders + piece.mappings == 0 {
            let mode = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(file, mode, handle - FIRST_HANDLE, piece.size);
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
        // Address, size and read-only bytes.
        let mut wanted: Vec<(u64, u64, u64)> = Vec::new();
        for (&start, Mapping { size, permissions: [_, bits], .. }) in &self.mapped {
            let read_only = if bits & WRITE == 0 { *size } else { 0 };
            match wanted.last_mut() {
                _ if *bits == 0 => {}
                Some(run) if run.0 + run.1 == start && (run.2 == 0) == (read_only == 0) => {
                    run.1 += size;
                    run.2 += read_only;
                }
                _ => wanted.push((start, *size, read_only)),
            }
        }
        let shape = |loan: &Allocation| (loan.address, loan.size, loan.purpose.read_only_bytes);
        let outdated: Vec<_> = self.loans.extract_if(.., |loan| wanted.binary_search(&shape(loan)).is_err()).collect();
        wanted.retain(|run| self.loans.iter().all(|loan| shape(loan) != *run));
        for (address, size, read_only_bytes) in wanted {
            let kind = AllocationKind::HostVisible;
            let name = Some("mapped range".into());
            let purpose = Purpose { kind, name, read_only_bytes, is_written: true, argument: None };
            // SAFETY: a range that was mapped once stays readable and writable.
            let loan = unsafe { memory.lend(address, size, purpose) };
            loan.note_filler();
            self.loans.push(loan);
        }
        outdated.iter().for_each(|loan| drop(memory.take_back(loan)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_are_one_buffer_until_one_is_unmapped() {
        let memory = Memory::new();
        let mappings = Mappings::default();
        let start = mappings.reserve(3 * PAGE, 0, PAGE).unwrap();
        for (page, starts_unwritten) in [(0, false), (1, true)] {
            let piece = mappings.create(Pool::Device, PAGE, 1, starts_unwritten).unwrap();
            mappings.map(start + page * PAGE, PAGE, piece).unwrap();
        }
        assert!(memory.find(start).is_none());
        mappings.permit(&memory, start, 2 * PAGE, &[(Agent::Gpu, READ | WRITE)]).unwrap();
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
