//! The sections of a host's executable or library in which device code may lie.

use object::LittleEndian;
use object::elf::{FileHeader64, SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

/// Where clang puts the code of HIP and of OpenMP.
const OFFLOAD_SECTIONS: [&[u8]; 2] = [b".hip_fatbin", b".llvm.offloading"];
/// Large sections of data that the compiler makes for itself.
const UNWIND_SECTIONS: [&[u8]; 3] = [b".eh_frame", b".eh_frame_hdr", b".gcc_except_table"];

pub(super) struct HostSection<'a> {
    pub name: &'a [u8],
    pub content: &'a [u8],
    header: &'a SectionHeader64<LittleEndian>,
}

impl HostSection<'_> {
    fn is_data(&self) -> bool {
        let flags = self.header.sh_flags(LittleEndian) as u32;
        self.header.sh_type(LittleEndian) == SHT_PROGBITS
            && flags & (SHF_ALLOC | SHF_EXECINSTR) == SHF_ALLOC
            && !UNWIND_SECTIONS.contains(&self.name)
    }
}

/// Empty unless `file` is a 64-bit ELF file for a host.
pub(super) fn sections(file: &[u8]) -> Vec<HostSection<'_>> {
    let header = FileHeader64::<LittleEndian>::parse(file).ok().filter(|_| !crate::elf::is_amdgpu(file));
    let Some(table) = header.and_then(|header| header.sections(LittleEndian, file).ok()) else { return Vec::new() };
    let read = |header| {
        let name = table.section_name(LittleEndian, header).ok()?;
        Some(HostSection { name, content: header.data(LittleEndian, file).ok()?, header })
    };
    table.iter().filter_map(read).collect()
}

/// clang's own sections if the file has any, and otherwise its data, where GCC and people put arrays of code.
pub(super) fn places_for_code(file: &[u8]) -> Vec<&[u8]> {
    let sections = sections(file);
    if sections.is_empty() {
        return vec![file];
    }
    let is_clangs = |section: &HostSection| OFFLOAD_SECTIONS.contains(&section.name) && !section.content.is_empty();
    let is_wanted = if sections.iter().any(is_clangs) { is_clangs } else { |section: &HostSection| section.is_data() };
    sections.into_iter().filter(is_wanted).map(|section| section.content).collect()
}
