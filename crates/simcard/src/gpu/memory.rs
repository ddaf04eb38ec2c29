//! VRAM and system memory, and page tables as the driver builds them: four levels from gfx9, and two before.

use std::collections::HashMap;

use wavetrap_model::Family;

use super::Gpu;

const PAGE: u64 = 4096;
const VALID: u64 = 1;
const SYSTEM: u64 = 2;
const READ_AND_EXECUTE: u64 = 0x30;
/// Where VRAM lies in the card's own address space. Before gfx9, directories point there.
const FRAME_BUFFER: u64 = 0xf4_0000_0000;

/// Bytes that were never written are zero.
#[derive(Default)]
pub(crate) struct Sparse(HashMap<u64, Vec<u8>>);

impl Sparse {
    pub fn write(&mut self, start: u64, bytes: &[u8]) {
        for (address, &byte) in (start..).zip(bytes) {
            self.0.entry(address / PAGE).or_insert_with(|| vec![0; PAGE as usize])[(address % PAGE) as usize] = byte;
        }
    }

    pub fn read(&self, start: u64, count: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        let end = start + count as u64;
        for page in start / PAGE..end.div_ceil(PAGE) {
            let within = start.saturating_sub(page * PAGE) as usize..(end - page * PAGE).min(PAGE) as usize;
            bytes.extend_from_slice(&self.0.get(&page).map_or(&[0; PAGE as usize][..], |bytes| bytes)[within]);
        }
        bytes
    }
}

#[derive(Default)]
pub(crate) struct Memory {
    pub vram: Sparse,
    pub system: Sparse,
    roots: HashMap<u8, u64>,
    /// What the entry at each place in VRAM points to.
    targets: HashMap<u64, u64>,
    used: u64,
}

impl Memory {
    fn allocate(&mut self, bytes: u64) -> u64 {
        self.used += bytes;
        (1 << 20) + self.used - bytes
    }

    /// Follows the entry at `place`. A new one holds its target's address plus `flags`.
    fn follow(&mut self, place: u64, flags: u64) -> u64 {
        if !self.targets.contains_key(&place) {
            let target = self.allocate(PAGE);
            self.targets.insert(place, target);
            self.vram.write(place, &(target + flags).to_le_bytes());
        }
        self.targets[&place]
    }
}

impl Gpu {
    /// Puts bytes at a virtual address. Pages alternate between VRAM and system memory, so that both are used.
    pub fn map(&mut self, vmid: u8, mut address: u64, mut bytes: &[u8]) {
        let family = self.chip.family;
        let (shifts, directory): (&[u32], _) =
            if family < Family::Gfx9 { (&[21], FRAME_BUFFER | VALID) } else { (&[39, 30, 21], VALID) };
        let root = self.root(vmid);
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min((PAGE - address % PAGE) as usize));
            let mut table = root;
            let mut index_bits = address & ((1 << 48) - 1);
            for shift in shifts {
                table = self.memory.follow(table + (index_bits >> shift) * 8, directory);
                index_bits &= (1 << shift) - 1;
            }
            let in_system = address / PAGE % 2 == 1;
            let flags =
                VALID | READ_AND_EXECUTE | (SYSTEM * u64::from(in_system)) | u64::from(family == Family::Gfx12) << 63;
            let page = self.memory.follow(table + index_bits / PAGE * 8, flags);
            if in_system { &mut self.memory.system } else { &mut self.memory.vram }.write(page + address % PAGE, piece);
            address += piece.len() as u64;
            bytes = rest;
        }
    }

    fn root(&mut self, vmid: u8) -> u64 {
        if let Some(&root) = self.memory.roots.get(&vmid) {
            return root;
        }
        let is_old = self.chip.family < Family::Gfx9;
        // An old chip's one directory is made large enough for the emulator's addresses, which exceed its 40 bits.
        let root = self.memory.allocate(if is_old { 1 << 30 } else { PAGE });
        self.memory.roots.insert(vmid, root);
        let vmid = u32::from(vmid);
        if is_old {
            let base = if vmid < 8 { 0x54f + vmid } else { 0x50e + vmid - 8 };
            let values = [(0x504 + vmid.min(1), 3), (0x809, 0xf4ff_f400), (base, ((FRAME_BUFFER + root) >> 12) as u32)];
            self.registers.extend(values.map(|(word, value)| (u64::from(word) * 4, value)));
            return root;
        }
        let [control, location] = self.chip.hub;
        let base = control + 0x6b + vmid * 2;
        let end = control + 0xab + vmid * 2;
        let first = (FRAME_BUFFER >> 24) as u32;
        let last = (FRAME_BUFFER >> 24) as u32 + 0xff;
        let tables = [(control + vmid, 7), (base, (root | VALID) as u32), (end, u32::MAX), (end + 1, 0xf)];
        let apertures =
            [(location, first), (location + 1, last), (location + 5, first << 6), (location + 6, last << 6)];
        for xcc in 0..self.chip.shape.xccs.into() {
            for (offset, value) in tables.into_iter().chain(apertures) {
                self.registers.insert(self.chip.address(xcc, offset), value);
            }
        }
        root
    }
}

/// The address and content of each loadable segment of an ELF64 file.
pub(crate) fn segments(elf: &[u8]) -> Vec<(u64, &[u8])> {
    let number =
        |at: usize, size: usize| elf[at..at + size].iter().rfold(0, |high, &byte| high << 8 | usize::from(byte));
    let headers = (0..if elf.is_empty() { 0 } else { number(56, 2) }).map(|index| number(32, 8) + index * 56);
    let segment = |at| (number(at + 16, 8) as u64, &elf[number(at + 8, 8)..][..number(at + 32, 8)]);
    headers.filter(|&at| number(at, 4) == 1).map(segment).collect()
}
