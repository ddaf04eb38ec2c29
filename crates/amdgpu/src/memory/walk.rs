//! The walk from a virtual address to a physical one. The entries are those of the kernel's `amdgpu_vm.h`.

use wavetrap_model::Family;

use super::{Physical, Unreadable};

/// The layouts of a page table's entries, each named after the first chips that had it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EntryFormat {
    Gfx6,
    Gfx9,
    Gfx11,
    Gfx12,
}

impl EntryFormat {
    pub fn of(family: Family) -> EntryFormat {
        match family {
            Family::Gfx6 | Family::Gfx7 | Family::Gfx8 => EntryFormat::Gfx6,
            Family::Gfx9 | Family::Gfx90a | Family::Gfx942 | Family::Gfx1010 | Family::Gfx1030 => EntryFormat::Gfx9,
            Family::Gfx11 => EntryFormat::Gfx11,
            Family::Gfx12 => EntryFormat::Gfx12,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Tables {
    pub format: EntryFormat,
    /// A directory entry that points to the top table.
    pub root: u64,
    /// The number of directory levels above the page table.
    pub depth: u32,
    /// One page table covers 2 MiB times two to this power.
    pub block_size: u32,
    pub first_page: u64,
    pub last_page: u64,
    /// The address under which VRAM's first byte appears in entries that point to tables, and to pages.
    pub vram_in_directories: u64,
    pub vram_in_pages: u64,
}

const VALID: u64 = 1;
const SYSTEM: u64 = 2;

impl Tables {
    /// Where `address` is, and how many bytes follow it in the same page.
    pub fn translate(
        &self,
        address: u64,
        mut read_entry: impl FnMut(Physical) -> Result<u64, Unreadable>,
    ) -> Result<(Physical, u64), Unreadable> {
        let page = address >> 12;
        // An end of 0 was never programmed, and sets no limit.
        if page < self.first_page || (self.last_page != 0 && page > self.last_page) {
            return Err(Unreadable::OutsideAddressSpace);
        }
        let offset = address - (self.first_page << 12);
        // The table that `parent` points to covers `span` bits of the address, and each of its entries `shift` bits.
        let mut entry_in = |table: Physical, span: u32, shift: u32| {
            let entry = read_entry(table.plus((low_bits(offset, span) >> shift) * 8))?;
            if entry & VALID == 0 { Err(Unreadable::NotMapped) } else { Ok(entry) }
        };
        let mut parent = self.root;
        let mut span = 48;
        if parent & VALID == 0 {
            return Err(Unreadable::NotMapped);
        }
        for level in (0..self.depth).rev() {
            let shift = 21 + self.block_size + 9 * level;
            parent = entry_in(self.table(parent)?, span, shift)?;
            span = shift;
            if self.is_large_page(parent) {
                return self.page(parent, offset, shift);
            }
        }
        let shift = 12 + self.fragment_size(parent);
        let entry = entry_in(self.table(parent)?, span, shift)?;
        if shift == 12 || !self.translates_further(entry) {
            return self.page(entry, offset, shift);
        }
        let table = match self.further_tables_are_relative(parent) {
            true => self.table(parent)?.plus(entry & self.table_mask()),
            false => self.table(entry)?,
        };
        let last_shift = 12 + self.fragment_size(entry);
        self.page(entry_in(table, shift, last_shift)?, offset, last_shift)
    }

    fn table_mask(&self) -> u64 {
        if self.format == EntryFormat::Gfx6 { 0xff_ffff_f000 } else { 0xffff_ffff_ffc0 }
    }

    fn table(&self, entry: u64) -> Result<Physical, Unreadable> {
        place(entry, entry & self.table_mask(), self.vram_in_directories)
    }

    fn page(&self, entry: u64, offset: u64, size_bits: u32) -> Result<(Physical, u64), Unreadable> {
        let inside = low_bits(offset, size_bits);
        let start = place(entry, entry & self.table_mask() & !0xfff, self.vram_in_pages)?;
        Ok((start.plus(inside), (1 << size_bits) - inside))
    }

    fn is_large_page(&self, directory_entry: u64) -> bool {
        match self.format {
            EntryFormat::Gfx6 => false,
            EntryFormat::Gfx9 | EntryFormat::Gfx11 => bit(directory_entry, 54),
            EntryFormat::Gfx12 => bit(directory_entry, 63),
        }
    }

    fn translates_further(&self, page_entry: u64) -> bool {
        if self.format == EntryFormat::Gfx12 { !bit(page_entry, 63) } else { bit(page_entry, 56) }
    }

    fn further_tables_are_relative(&self, directory_entry: u64) -> bool {
        match self.format {
            EntryFormat::Gfx11 => bit(directory_entry, 57),
            EntryFormat::Gfx12 => bit(directory_entry, 56),
            EntryFormat::Gfx6 | EntryFormat::Gfx9 => false,
        }
    }

    /// Each entry of the table that this one points to covers 4 KiB times two to this power.
    fn fragment_size(&self, directory_entry: u64) -> u32 {
        match self.format {
            EntryFormat::Gfx12 => (directory_entry >> 58 & 0x1f) as u32,
            EntryFormat::Gfx9 | EntryFormat::Gfx11 => (directory_entry >> 59) as u32,
            EntryFormat::Gfx6 => 0,
        }
    }
}

fn place(entry: u64, address: u64, vram_start: u64) -> Result<Physical, Unreadable> {
    if entry & SYSTEM != 0 {
        return Ok(Physical::System(address));
    }
    address.checked_sub(vram_start).map(Physical::Vram).ok_or(Unreadable::OutsideVram)
}

fn bit(entry: u64, number: u32) -> bool {
    entry >> number & 1 != 0
}

fn low_bits(value: u64, count: u32) -> u64 {
    value & ((1 << count) - 1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_walk_through_garbage_ends_within_five_reads(
            format in prop::sample::select(vec![EntryFormat::Gfx6, EntryFormat::Gfx11, EntryFormat::Gfx12]),
            (depth, block_size, address) in (0..4_u32, 0..16_u32, 0..1_u64 << 48),
            entries in any::<[u64; 6]>(),
        ) {
            let mut entries = entries.into_iter().map(|entry| entry | VALID);
            let root = entries.next().unwrap();
            let tables = Tables {
                format, root, depth, block_size,
                first_page: 0, last_page: 0, vram_in_directories: 0, vram_in_pages: 0,
            };
            let (_, bytes_left) = tables.translate(address, |_| Ok(entries.next().unwrap())).unwrap();
            prop_assert!(bytes_left > 0);
        }
    }
}
