//! Reads a GPU virtual address, through the card's page tables, from VRAM or system memory.

mod hub;
mod walk;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use crate::Awake;
use crate::file::words_of;
use hub::AddressSpace;

/// Addresses have 48 bits. Drivers sign-extend them and the hardware does not.
pub(crate) const ADDRESS_MASK: u64 = (1 << 48) - 1;

/// Why an address could not be read. None of these ends a scan.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not mapped")]
    NotMapped,
    #[error("it is outside the VMID's address range")]
    OutsideAddressSpace,
    #[error("it maps to memory outside this card's VRAM, perhaps a peer's")]
    OutsideVram,
    #[error("it is in system memory that the kernel does not let a debugger read")]
    ForeignPage,
    #[error("the graphics block is powered down")]
    PoweredDown,
    #[error("the registers of this XCC are not known without sysfs")]
    UnknownXcc,
    #[error("the page-table registers cannot be read: {0}")]
    PageTableRegisters(io::Error),
    #[error("{0} cannot be read: {1}")]
    File(&'static str, io::Error),
    #[error("the scan was interrupted")]
    Interrupted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Physical {
    Vram(u64),
    /// A bus address.
    System(u64),
}

impl Physical {
    fn plus(self, bytes: u64) -> Physical {
        match self {
            Physical::Vram(offset) => Physical::Vram(offset + bytes),
            Physical::System(address) => Physical::System(address + bytes),
        }
    }
}

/// GPU virtual memory. All addresses are multiples of four.
pub trait ReadWords {
    fn read_words(&mut self, vmid: u32, address: u64, count: usize) -> Result<Vec<u32>, Unreadable>;
}

/// The memory that one XCC sees. It remembers page-table entries, so it is good for one sample.
pub struct Memory<'a> {
    awake: &'a Awake<'a>,
    xcc: u32,
    /// By XCC and VMID.
    spaces: HashMap<(u32, u32), AddressSpace>,
    entries: HashMap<Physical, u64>,
}

impl<'a> Memory<'a> {
    pub fn new(awake: &'a Awake<'a>, xcc: u32) -> Memory<'a> {
        let mut memory = Memory { awake, xcc: 0, spaces: HashMap::new(), entries: HashMap::new() };
        memory.look_from(xcc);
        memory
    }

    /// Each XCC has page-table registers of its own, which differ when a card is split into partitions. Where we do
    /// not know their address, the first XCC's have to do.
    pub(crate) fn look_from(&mut self, xcc: u32) {
        self.xcc = if self.awake.card.chip.register_address(xcc, 0).is_some() { xcc } else { 0 };
    }

    fn translate(&mut self, vmid: u32, address: u64) -> Result<(Physical, u64), Unreadable> {
        let space = match self.spaces.entry((self.xcc, vmid)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(AddressSpace::read(self.awake.card, self.xcc, vmid)?),
        };
        if let Some((range, start)) = space.apertures.iter().find(|(range, _)| range.contains(&address)) {
            return Ok((start.plus(address - range.start), range.end - address));
        }
        space.tables.translate(address, |place| match self.entries.entry(place) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(new) => {
                let mut bytes = [0; 8];
                read_physical(self.awake, place, &mut bytes)?;
                Ok(*new.insert(u64::from_le_bytes(bytes)))
            }
        })
    }
}

impl ReadWords for Memory<'_> {
    fn read_words(&mut self, vmid: u32, address: u64, count: usize) -> Result<Vec<u32>, Unreadable> {
        let mut bytes = vec![0; count * 4];
        let mut done = 0;
        while done < bytes.len() {
            let (place, in_page) = self.translate(vmid & 0xf, address.wrapping_add(done as u64) & ADDRESS_MASK)?;
            // VRAM may be read a word at a time, so short pieces keep us quick to answer a signal.
            let length = (bytes.len() - done).min(in_page.min(64 << 10) as usize);
            read_physical(self.awake, place, &mut bytes[done..][..length])?;
            done += length;
        }
        Ok(words_of(&bytes))
    }
}

fn read_physical(awake: &Awake, place: Physical, bytes: &mut [u8]) -> Result<(), Unreadable> {
    awake.keep_watch().map_err(|_| Unreadable::Interrupted)?;
    let (name, file, offset) = match place {
        Physical::Vram(offset) => ("amdgpu_vram", &awake.card.vram, offset),
        Physical::System(address) => ("amdgpu_iomem", &awake.card.system_memory, address),
    };
    let file = file.as_ref().ok_or(Unreadable::File(name, io::ErrorKind::NotFound.into()))?;
    match (file.read_up_to(offset, bytes), place) {
        (Ok(count), _) if count == bytes.len() => Ok(()),
        (Ok(_), _) => Err(Unreadable::File(name, io::ErrorKind::UnexpectedEof.into())),
        (Err(cause), Physical::Vram(_)) if cause.raw_os_error() == Some(libc::ENXIO) => Err(Unreadable::OutsideVram),
        (Err(cause), Physical::System(_)) if cause.raw_os_error() == Some(libc::EPERM) => Err(Unreadable::ForeignPage),
        (Err(cause), _) => Err(Unreadable::File(name, cause)),
    }
}
