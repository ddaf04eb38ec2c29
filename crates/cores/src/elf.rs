//! A core file's frame: its segments and the GPU's note.

use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::LittleEndian as LE;
use object::elf::{EM_AMDGPU, ET_CORE, FileHeader64, PF_R, PF_W, PN_XNUM, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use wavetrap_files::Content;

use crate::bytes::{put_u32, put_u64};
use crate::error::Error;
use crate::note::Note;

const NOTE_NAME: &[u8] = b"AMDGPU";
const NOTE_TYPE: u32 = 33;
/// Linux allows a process 65,530 mappings unless it is told otherwise.
const MOST_SEGMENTS: usize = 1 << 20;

pub struct CoreFile {
    pub path: PathBuf,
    pub content: Content,
    pub segments: Vec<Segment>,
    /// A host core has none.
    pub note: Option<Note>,
    /// How much of its segments is missing at the file's end.
    pub cut_bytes: u64,
}

pub struct Segment {
    pub address: u64,
    pub size: u64,
    /// Of as much of its start as the file has.
    pub stored: Range<usize>,
}

pub fn is_core(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF") && start.get(16..18) == Some(&ET_CORE.to_le_bytes())
}

impl CoreFile {
    pub fn parse(path: &Path, content: Content) -> Result<CoreFile, Error> {
        let damaged = |what| Error::Damaged { path: path.into(), what };
        let bytes = &*content;
        let header =
            FileHeader64::<LE>::parse(bytes).map_err(|_| damaged("this is no whole header of a 64-bit core"))?;
        let headers = header.program_headers(LE, bytes).map_err(|_| damaged("it ends within its list of segments"))?;
        if headers.len() > MOST_SEGMENTS {
            return Err(damaged("it lists more than 1,048,576 segments"));
        }
        let mut segments = Vec::new();
        let mut note = None;
        let mut cut_bytes = 0u64;
        // Address space that is only reserved has no flags.
        for own in headers.iter().filter(|own| own.p_type(LE) == PT_LOAD && own.p_flags(LE) != 0) {
            let address = own.p_vaddr(LE);
            let size = own.p_memsz(LE).min(u64::MAX - address);
            let stored_bytes = own.p_filesz(LE).min(size);
            let start = own.p_offset(LE).min(bytes.len() as u64);
            let end = start.saturating_add(stored_bytes).min(bytes.len() as u64);
            cut_bytes = cut_bytes.saturating_add(stored_bytes - (end - start));
            segments.push(Segment { address, size, stored: start as usize..end as usize });
        }
        for own in headers.iter().filter(|own| own.p_type(LE) == PT_NOTE).take(16) {
            let Ok(Some(mut notes)) = own.notes(LE, bytes) else { continue };
            while let Ok(Some(found)) = notes.next() {
                if note.is_none() && found.name() == NOTE_NAME && found.n_type(LE) == NOTE_TYPE {
                    note = Some(Note::parse(path, found.desc())?);
                }
            }
        }
        if note.is_none() && header.e_machine(LE) == EM_AMDGPU {
            return Err(damaged("its note of the GPUs and their queues is cut off or missing"));
        }
        Ok(CoreFile { path: path.into(), content, segments, note, cut_bytes })
    }
}

/// Memory that goes into a core.
pub struct Region {
    pub address: u64,
    pub size: u64,
    /// Empty if only the place is known.
    pub bytes: Vec<u8>,
}

pub fn write(out: &mut dyn Write, note: &Note, regions: &[Region]) -> io::Result<()> {
    const HEADER_BYTES: usize = 64;
    const ENTRY_BYTES: usize = 56;
    const SECTION_BYTES: usize = 64;
    /// 64 bits, little-endian, version 1, for HSA.
    const IDENTITY: &[u8] = b"\x7fELF\x02\x01\x01\x40";
    let description = note.to_bytes();
    let sizes = [NOTE_NAME.len() as u32 + 1, description.len() as u32, NOTE_TYPE];
    let note = [&crate::bytes::bytes_of(&sizes), NOTE_NAME, b"\0\0", &description].concat();
    let count = regions.len() + 1;
    // A count that does not fit the header goes into a section's.
    let has_section = count >= PN_XNUM.into();
    let table_end = HEADER_BYTES + count * ENTRY_BYTES;
    let mut head = vec![0; table_end + if has_section { SECTION_BYTES } else { 0 }];
    head[..IDENTITY.len()].copy_from_slice(IDENTITY);
    put_u32(&mut head, 16, u32::from(ET_CORE) | u32::from(EM_AMDGPU) << 16);
    put_u32(&mut head, 20, 1);
    put_u64(&mut head, 32, HEADER_BYTES as u64);
    put_u32(&mut head, 52, (HEADER_BYTES | ENTRY_BYTES << 16) as u32);
    put_u32(&mut head, 56, count.min(PN_XNUM.into()) as u32);
    if has_section {
        put_u64(&mut head, 40, table_end as u64);
        put_u32(&mut head, 58, SECTION_BYTES as u32 | 1 << 16);
        put_u32(&mut head, table_end + 44, count as u32);
    }
    let loads = regions.iter().map(|region| (PT_LOAD, PF_R | PF_W, region.address, region.bytes.len(), region.size));
    let entries = [(PT_NOTE, 0, 0, note.len(), note.len() as u64)].into_iter().chain(loads);
    let mut offset = head.len();
    for (entry, (kind, flags, address, stored_bytes, size)) in head[HEADER_BYTES..].chunks_mut(ENTRY_BYTES).zip(entries)
    {
        put_u32(entry, 0, kind);
        put_u32(entry, 4, flags);
        put_u64(entry, 8, offset as u64);
        put_u64(entry, 16, address);
        put_u64(entry, 32, stored_bytes as u64);
        put_u64(entry, 40, size);
        offset += stored_bytes;
    }
    [&head, &note]
        .into_iter()
        .chain(regions.iter().map(|region| &region.bytes))
        .try_for_each(|part| out.write_all(part))
}
