//! Finds the function that holds a PC in a code object that ROCm has loaded.
//!
//! ROCm's queues are not in debugfs, so no packet gives their kernels' addresses. But its loader copies a code object's
//! segments into one page-aligned range, and the first holds the ELF header and the dynamic symbols. So we go back from
//! the PC, a page at a time, to that header. The memory is a user's: anything odd in it just means "not found".

use std::collections::HashMap;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::pod::{self, Pod};

use crate::memory::ReadWords;

const PAGE: u64 = 4096;
/// The waves may be halted meanwhile, so a search looks at 64 MiB of pages and reads 4 MiB of tables at most.
const MOST_PAGES: usize = 16 << 10;
const MOST_BYTES: u64 = 4 << 20;
const LONGEST_NAME: u64 = 4096;

pub(crate) struct Function {
    pub name: String,
    pub range: Range<u64>,
}

/// Each function's place, and the offset of its name.
type Functions = Vec<(Range<u64>, u32)>;

struct Image {
    end: u64,
    strings: Range<u64>,
    functions: Functions,
}

#[derive(Default)]
pub(crate) struct Images {
    /// By VMID and page: where the header at or before it is.
    headers: HashMap<(u32, u64), Option<u64>>,
    images: HashMap<(u32, u64), Option<Image>>,
    bytes_read: u64,
}

impl Images {
    /// The load address of the code object that holds `pc`, and the exported function, such as a kernel, that does.
    pub fn find(&mut self, memory: &mut impl ReadWords, vmid: u32, pc: u64) -> Option<(u64, Option<Function>)> {
        let base = self.header_before(memory, vmid, pc / PAGE * PAGE)?;
        let mut reader = Reader { memory, vmid, bytes_read: &mut self.bytes_read };
        let image = self.images.entry((vmid, base)).or_insert_with(|| reader.image(base));
        let image = image.as_ref().filter(|image| pc < image.end)?;
        let function = image.functions.iter().find(|(range, _)| range.contains(&pc)).and_then(|(range, name)| {
            let start = image.strings.start.checked_add((*name).into())?;
            let bytes = reader.table::<u8>(start, image.strings.end.checked_sub(start)?.min(LONGEST_NAME))?;
            let name = String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next()?).into_owned();
            Some(Function { name, range: range.clone() })
        });
        Some((base, function))
    }

    fn header_before(&mut self, memory: &mut impl ReadWords, vmid: u32, first: u64) -> Option<u64> {
        let mut pages = Vec::new();
        let mut found = None;
        for page in (0..=first / PAGE).rev().map(|number| number * PAGE) {
            if let Some(&known) = self.headers.get(&(vmid, page)) {
                found = known;
                break;
            }
            if self.headers.len() + pages.len() >= MOST_PAGES {
                break;
            }
            pages.push(page);
            let Ok(start) = memory.read_words(vmid, page, 1) else { break };
            if start == [u32::from_le_bytes(elf::ELFMAG)] {
                found = Some(page);
                break;
            }
        }
        self.headers.extend(pages.into_iter().map(|page| ((vmid, page), found)));
        found
    }
}

struct Reader<'a, M> {
    memory: &'a mut M,
    vmid: u32,
    bytes_read: &'a mut u64,
}

impl<M: ReadWords> Reader<'_, M> {
    /// As many whole records as `size` bytes hold.
    fn table<T: Pod>(&mut self, address: u64, size: u64) -> Option<Vec<T>> {
        *self.bytes_read = self.bytes_read.checked_add(size).filter(|&total| total <= MOST_BYTES)?;
        let skip = address as usize % 4;
        let size = size as usize;
        let words = self.memory.read_words(self.vmid, address / 4 * 4, (skip + size).div_ceil(4)).ok()?;
        let bytes: Vec<u8> = words.into_iter().flat_map(u32::to_le_bytes).skip(skip).collect();
        Some(pod::slice_from_bytes(&bytes, size / size_of::<T>()).ok()?.0.to_vec())
    }

    fn image(&mut self, base: u64) -> Option<Image> {
        let at = |offset: u64| base.saturating_add(offset);
        let header: FileHeader64<LE> = self.table(base, 64)?.pop()?;
        if header.e_machine.get(LE) != elf::EM_AMDGPU {
            return None;
        }
        let segments: Vec<ProgramHeader64<LE>> =
            self.table(at(header.e_phoff.get(LE)), u64::from(header.e_phnum.get(LE)) * 56)?;
        let of_type = |kind| segments.iter().filter(move |segment| segment.p_type.get(LE) == kind);
        let end =
            of_type(elf::PT_LOAD).map(|load| at(load.p_vaddr.get(LE)).saturating_add(load.p_memsz.get(LE))).max()?;
        let dynamic = of_type(elf::PT_DYNAMIC).next();
        let (strings, functions) = dynamic.and_then(|dynamic| self.symbols(base, dynamic)).unwrap_or_default();
        Some(Image { end, strings, functions })
    }

    fn symbols(&mut self, base: u64, dynamic: &ProgramHeader64<LE>) -> Option<(Range<u64>, Functions)> {
        let range = |offset: u64, size| base.saturating_add(offset)..base.saturating_add(offset).saturating_add(size);
        let entries: Vec<Dyn64<LE>> =
            self.table(base.checked_add(dynamic.p_vaddr.get(LE))?, dynamic.p_memsz.get(LE))?;
        let value = |tag: u32| Some(entries.iter().find(|entry| entry.d_tag.get(LE) == u64::from(tag))?.d_val.get(LE));
        // No entry gives the symbol table's size. The linker puts one of these right after it.
        let start = value(elf::DT_SYMTAB)?;
        let followers = [elf::DT_HASH, elf::DT_GNU_HASH, elf::DT_STRTAB].into_iter().filter_map(value);
        let size = followers.filter_map(|next| next.checked_sub(start)).min()?;
        let symbols: Vec<Sym64<LE>> = self.table(base.checked_add(start)?, size)?;
        let functions = (symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC))
            .map(|symbol| (range(symbol.st_value.get(LE), symbol.st_size.get(LE)), symbol.st_name.get(LE)));
        Some((range(value(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?), functions.collect()))
    }
}
