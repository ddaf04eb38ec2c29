//! The ELF layer of a code object: header, sections, segments, symbols, notes and relocations.

pub(crate) mod metadata;
pub(crate) mod naming;

use std::borrow::Cow;
use std::ops::Range;

use object::LittleEndian as Le;
use object::elf::{self, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use object::read::{SectionIndex, SymbolIndex};
use wavetrap_isa::Target;

use crate::Error;
use crate::inflate::{Method, inflate};

type Header = FileHeader64<Le>;

const WHAT: &str = "code object";
const HEADER_SIZE: usize = size_of::<Header>();
const OS_ABI_HSA: u8 = 64;
const NT_AMDGPU_METADATA: u32 = 32;
/// The most address space that one loaded code object may span.
const MAX_IMAGE_BYTES: u64 = 16 << 30;

fn damaged(cause: object::Error) -> Error {
    Error::damaged(WHAT, cause)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Data,
    /// A symbol without a type, as labels in assembly are.
    Label,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    pub kind: SymbolKind,
    pub address: u64,
    /// A function that declares no size reaches to the next function, or to the end of its section.
    pub size: u64,
    /// Visible to a loader, and not only inside this object.
    pub is_global: bool,
}

/// A part of the file that a loader maps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: u64,
    /// In memory. What the file does not supply is zero.
    pub size: u64,
    pub file_range: Range<usize>,
    pub is_writable: bool,
    pub is_executable: bool,
}

/// A section that takes up memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Section {
    pub name: String,
    pub address: u64,
    pub size: u64,
    /// Empty for a section of zeros.
    pub file_range: Range<usize>,
    pub is_writable: bool,
    pub is_executable: bool,
}

pub(crate) struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub addend: i64,
    pub symbol: Referent,
}

pub(crate) enum Referent {
    Absolute(u64),
    InImage(u64),
    Undefined { name: String, is_weak: bool },
}

pub(crate) struct Identity {
    pub target: Option<Target>,
    /// Such as `:sramecc+:xnack-`. Empty when the code runs either way.
    pub features: String,
    pub version: u32,
    flags: u32,
}

impl Identity {
    pub fn machine_name(&self) -> String {
        format!("number {:#x}", self.flags & 0xff)
    }
}

pub(crate) fn is_amdgpu(bytes: &[u8]) -> bool {
    bytes.starts_with(&elf::ELFMAG) && bytes.get(18..20) == Some(&elf::EM_AMDGPU.to_le_bytes())
}

fn header(bytes: &[u8]) -> Result<&Header, Error> {
    if !is_amdgpu(bytes) {
        return Err(Error::damaged(WHAT, "it does not start with an AMD GPU ELF header"));
    }
    if bytes.len() < HEADER_SIZE {
        return Err(Error::Truncated { what: WHAT, has: bytes.len() as u64, needs: HEADER_SIZE as u64 });
    }
    let header = Header::parse(bytes).map_err(damaged)?;
    header.endian().map_err(damaged)?;
    Ok(header)
}

pub(crate) fn identify(bytes: &[u8]) -> Result<Identity, Error> {
    let header = header(bytes)?;
    let flags = header.e_flags(Le);
    let version = u32::from(header.e_ident.abi_version) + 2;
    let setting = |name: &str, bits: u32| match bits & 3 {
        2 => format!(":{name}-"),
        3 => format!(":{name}+"),
        _ => String::new(),
    };
    // Version 3 has one bit for each feature, which cannot say "either".
    let features =
        if version >= 4 { setting("sramecc", flags >> 10) + &setting("xnack", flags >> 8) } else { String::new() };
    Ok(Identity { target: Target::from_elf_flags(flags), features, version, flags })
}

/// The length of the ELF file at the start of `bytes`, which records it nowhere.
pub(crate) fn extent(bytes: &[u8]) -> Result<usize, Error> {
    let header = header(bytes)?;
    let reach = |needs: u64| match bytes.len() as u64 {
        has if has < needs => Err(Error::Truncated { what: WHAT, has, needs }),
        _ => Ok(needs as usize),
    };
    let table = |offset: u64, count: usize, size: u16| reach(offset.saturating_add(count as u64 * u64::from(size)));
    table(header.e_shoff(Le), header.e_shnum(Le).into(), header.e_shentsize(Le))?;
    let sections = header.section_headers(Le, bytes).map_err(damaged)?;
    let mut end = table(header.e_shoff(Le), sections.len(), header.e_shentsize(Le))?.max(HEADER_SIZE);
    end = end.max(table(header.e_phoff(Le), header.e_phnum(Le).into(), header.e_phentsize(Le))?);
    for (offset, size) in sections.iter().filter_map(|section| section.file_range(Le)) {
        end = end.max(reach(offset.saturating_add(size))?);
    }
    Ok(end)
}

pub(crate) struct Elf<'a> {
    pub target: Target,
    pub identity: Identity,
    bytes: &'a [u8],
    header: &'a Header,
    table: SectionTable<'a, Header>,
    /// By section index. The sections of an unlinked object have no addresses, so we lay them out, code first.
    addresses: Vec<u64>,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let header = header(bytes)?;
        let identity = identify(bytes)?;
        if header.e_ident.os_abi != OS_ABI_HSA {
            return Err(Error::NotHsa(header.e_ident.os_abi));
        }
        if !(3..=6).contains(&identity.version) {
            return Err(Error::UnsupportedVersion(identity.version));
        }
        extent(bytes)?;
        let Some(target) = identity.target else {
            let name = metadata::declared_target(bytes).unwrap_or_else(|| identity.machine_name());
            return Err(Error::UnsupportedTarget(name));
        };
        let table = header.sections(Le, bytes).map_err(damaged)?;
        let addresses = match header.e_type(Le) {
            elf::ET_REL => lay_out(&table),
            _ => table.iter().map(|section| section.sh_addr(Le)).collect(),
        };
        Ok(Elf { target, identity, bytes, header, table, addresses })
    }

    pub fn is_linked(&self) -> bool {
        self.header.e_type(Le) != elf::ET_REL
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    fn section_name(&self, section: &SectionHeader64<Le>) -> Cow<'a, str> {
        String::from_utf8_lossy(self.table.section_name(Le, section).unwrap_or_default())
    }

    /// Sorted by address.
    pub fn sections(&self) -> Result<Vec<Section>, Error> {
        let mut sections = Vec::new();
        for (section, &address) in self.table.iter().zip(&self.addresses) {
            if has_flag(section, elf::SHF_ALLOC) && section.sh_size(Le) > 0 {
                check_span(address, section.sh_size(Le))?;
                // `extent` has checked these ranges.
                let (offset, length) = section.file_range(Le).unwrap_or_default();
                sections.push(Section {
                    name: self.section_name(section).into_owned(),
                    address,
                    size: section.sh_size(Le),
                    file_range: offset as usize..(offset + length) as usize,
                    is_writable: has_flag(section, elf::SHF_WRITE),
                    is_executable: has_flag(section, elf::SHF_EXECINSTR),
                });
            }
        }
        sections.sort_by_key(|section| section.address);
        Ok(sections)
    }

    pub fn segments(&self) -> Result<Vec<Segment>, Error> {
        let headers = self.header.program_headers(Le, self.bytes).map_err(damaged)?;
        let loadable = headers.iter().filter(|segment| segment.p_type(Le) == elf::PT_LOAD && segment.p_memsz(Le) > 0);
        let segments = loadable.map(|segment| {
            let address = segment.p_vaddr(Le);
            let size = segment.p_memsz(Le);
            let (offset, length) = segment.file_range(Le);
            check_span(address, size)?;
            if length > size || offset.saturating_add(length) > self.bytes.len() as u64 {
                return Err(Error::damaged(WHAT, format!("the segment at {address:#x} lies outside the file")));
            }
            Ok(Segment {
                address,
                size,
                file_range: offset as usize..(offset + length) as usize,
                is_writable: segment.p_flags(Le) & elf::PF_W != 0,
                is_executable: segment.p_flags(Le) & elf::PF_X != 0,
            })
        });
        segments.collect()
    }

    /// The section that defines `symbol`, with the symbol's address.
    fn locate(&self, symbol: &Sym64<Le>, section: Option<SectionIndex>) -> Option<(SectionIndex, u64)> {
        let section = section?;
        let base = if self.is_linked() { 0 } else { *self.addresses.get(section.0)? };
        Some((section, base.wrapping_add(symbol.st_value(Le))))
    }

    /// The defined symbols, sorted by address.
    pub fn symbols(&self) -> Result<Vec<Symbol>, Error> {
        let mut table = self.table.symbols(Le, self.bytes, elf::SHT_SYMTAB).map_err(damaged)?;
        if table.is_empty() {
            table = self.table.symbols(Le, self.bytes, elf::SHT_DYNSYM).map_err(damaged)?;
        }
        let mut symbols = Vec::new();
        for (index, symbol) in table.enumerate() {
            let kind = match symbol.st_type() {
                elf::STT_FUNC => SymbolKind::Function,
                elf::STT_OBJECT => SymbolKind::Data,
                elf::STT_NOTYPE => SymbolKind::Label,
                _ => continue,
            };
            let home = table.symbol_section(Le, symbol, index).map_err(damaged)?;
            let Some((home, address)) = self.locate(symbol, home) else { continue };
            let section = self.table.section(home).map_err(damaged)?;
            let name = table.symbol_name(Le, symbol).map_err(damaged)?;
            if has_flag(section, elf::SHF_ALLOC) && !name.is_empty() {
                let room = self.addresses[home.0].saturating_add(section.sh_size(Le)).saturating_sub(address);
                let name = String::from_utf8_lossy(name).into_owned();
                let size = symbol.st_size(Le).min(room);
                symbols.push((Symbol { name, kind, address, size, is_global: !symbol.is_local() }, room));
            }
        }
        symbols.sort_by_key(|(symbol, _)| symbol.address);
        let is_entry = |symbol: &Symbol| match symbol.kind {
            SymbolKind::Label => symbol.is_global,
            kind => kind == SymbolKind::Function,
        };
        let entries: Vec<u64> = symbols.iter().filter(|(s, _)| is_entry(s)).map(|(s, _)| s.address).collect();
        let sized = symbols.into_iter().map(|(mut symbol, room)| {
            if symbol.size == 0 && is_entry(&symbol) {
                let next = entries.get(entries.partition_point(|&entry| entry <= symbol.address));
                symbol.size = next.map_or(room, |next| room.min(next - symbol.address));
            }
            symbol
        });
        Ok(sized.collect())
    }

    fn relocations_in(&self, section: &SectionHeader64<Le>, into: &mut Vec<Relocation>) -> Result<(), Error> {
        let Some((entries, link)) = section.rela(Le, self.bytes).map_err(damaged)? else { return Ok(()) };
        let table = self.table.symbol_table_by_index(Le, self.bytes, link).unwrap_or_default();
        for entry in entries {
            let symbol = match SymbolIndex(entry.r_sym(Le, false) as usize) {
                SymbolIndex(0) => Referent::Absolute(0),
                index => {
                    let symbol = table.symbol(index).map_err(damaged)?;
                    match self.locate(symbol, table.symbol_section(Le, symbol, index).map_err(damaged)?) {
                        Some((_, address)) => Referent::InImage(address),
                        None if symbol.is_absolute(Le) => Referent::Absolute(symbol.st_value(Le)),
                        None => Referent::Undefined {
                            name: String::from_utf8_lossy(table.symbol_name(Le, symbol).map_err(damaged)?).into_owned(),
                            is_weak: symbol.is_weak(),
                        },
                    }
                }
            };
            let offset = entry.r_offset(Le);
            let kind = entry.r_type(Le, false);
            let addend = Rela::r_addend(entry, Le);
            into.push(Relocation { offset, kind, addend, symbol });
        }
        Ok(())
    }

    /// The relocations that are left for the loader.
    pub fn dynamic_relocations(&self) -> Result<Vec<Relocation>, Error> {
        let mut relocations = Vec::new();
        for section in self.table.iter().filter(|section| has_flag(section, elf::SHF_ALLOC)) {
            self.relocations_in(section, &mut relocations)?;
        }
        Ok(relocations)
    }

    /// A section's contents, decompressed, with the relocations that a linker would still apply to them.
    pub fn unpack_section(&self, name: &str) -> Result<(Cow<'a, [u8]>, Vec<Relocation>), Error> {
        let mut relocations = Vec::new();
        let Some((index, section)) = self.table.section_by_name(Le, name.as_bytes()) else {
            return Ok((Cow::Borrowed(&[]), relocations));
        };
        if !self.is_linked() {
            for table in self.table.iter().filter(|table| table.info_link(Le) == index) {
                self.relocations_in(table, &mut relocations)?;
            }
        }
        let data = section.data(Le, self.bytes).map_err(damaged)?;
        let Some((header, ..)) = section.compression(Le, self.bytes).map_err(damaged)? else {
            return Ok((Cow::Borrowed(data), relocations));
        };
        let method = if header.ch_type.get(Le) == elf::ELFCOMPRESS_ZSTD { Method::Zstd } else { Method::Zlib };
        let stream = data.get(size_of_val(header)..).unwrap_or_default();
        Ok((Cow::Owned(inflate("debug section", method, stream, header.ch_size.get(Le))?.0), relocations))
    }
}

/// The MessagePack documents in the notes. LLVM writes one for each linked module, and GCC one for each kernel.
pub(crate) fn metadata_notes(bytes: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut documents = Vec::new();
    for section in header(bytes)?.section_headers(Le, bytes).map_err(damaged)? {
        let Some(mut notes) = section.notes(Le, bytes).map_err(damaged)? else { continue };
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() == b"AMDGPU" && note.n_type(Le) == NT_AMDGPU_METADATA {
                documents.push(note.desc());
            }
        }
    }
    Ok(documents)
}

fn has_flag(section: &SectionHeader64<Le>, flag: u32) -> bool {
    section.sh_flags(Le) & u64::from(flag) != 0
}

fn check_span(address: u64, size: u64) -> Result<(), Error> {
    match address.saturating_add(size) {
        size if size > MAX_IMAGE_BYTES => {
            Err(Error::TooLarge { what: "the loaded code object", size, limit: MAX_IMAGE_BYTES })
        }
        _ => Ok(()),
    }
}

fn lay_out(table: &SectionTable<Header>) -> Vec<u64> {
    let mut addresses = vec![0; table.len()];
    let mut next = 0u64;
    for is_code in [true, false] {
        for (section, address) in table.iter().zip(&mut addresses) {
            if has_flag(section, elf::SHF_ALLOC) && has_flag(section, elf::SHF_EXECINSTR) == is_code {
                *address = next.checked_next_multiple_of(section.sh_addralign(Le)).unwrap_or(next);
                next = address.saturating_add(section.sh_size(Le));
            }
        }
    }
    addresses
}

/// `sections` are sorted by address.
pub(crate) fn section_at(sections: &[Section], address: u64) -> Option<&Section> {
    let section = sections[..sections.partition_point(|section| section.address <= address)].last()?;
    (address - section.address < section.size).then_some(section)
}

/// The file's bytes from `address` to the end of the section that holds it.
pub(crate) fn bytes_from<'a>(bytes: &'a [u8], sections: &[Section], address: u64) -> &'a [u8] {
    let section = section_at(sections, address);
    let rest = section.and_then(|s| bytes[s.file_range.clone()].get(usize::try_from(address - s.address).ok()?..));
    rest.unwrap_or_default()
}
