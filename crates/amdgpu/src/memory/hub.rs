//! The registers of the graphics memory hub: where VRAM lies, and where each VMID's page tables start.

use std::ops::Range;

use super::walk::{EntryFormat, Tables};
use super::{Physical, Unreadable};
use crate::GcVersion;
use crate::card::{Bank, Card};

/// Register offsets from gfx9 on. The others are at fixed distances from these.
struct Layout {
    context_control: u32,
    fb_offset: u32,
    fb_location: u32,
    /// The offset of XGMI_LFB_CNTL, which XGMI_LFB_SIZE follows, and the width of its node number.
    xgmi: Option<(u32, u32)>,
}

fn layout(version: GcVersion) -> Layout {
    let (context_control, fb_offset, fb_location, xgmi) = match version {
        GcVersion(9, 4, 0 | 1) => (0x880, 0x96b, 0x980, Some((0x977, 3))),
        GcVersion(9, 4, 2) => (0x880, 0x96b, 0x980, Some((0x978, 4))),
        GcVersion(9, 4.., _) => (0x860, 0x947, 0x95c, Some((0x957, 4))),
        GcVersion(..=9, ..) => (0x880, 0x96b, 0x980, None),
        GcVersion(10, ..3, _) => (0x1620, 0x170b, 0x1720, None),
        GcVersion(10, 3, 0) => (0x15fc, 0x16e7, 0x16fc, Some((0x16f7, 4))),
        GcVersion(10, ..) => (0x15fc, 0x16e7, 0x16fc, None),
        GcVersion(11, 0, 3) => (0x1698, 0x15a7, 0x1688, None),
        GcVersion(11, 0, _) => (0x1688, 0x15a7, 0x1678, None),
        GcVersion(11, ..) => (0x168c, 0x15a7, 0x167c, None),
        GcVersion(12.., ..) => (0x1624, 0x15a7, 0x1614, None),
    };
    Layout { context_control, fb_offset, fb_location, xgmi }
}

/// One VMID's view of memory.
#[derive(Clone, Debug)]
pub(super) struct AddressSpace {
    pub tables: Tables,
    /// Ranges that bypass the page tables, each with the place of its first byte. Only VMID 0 has any.
    pub apertures: Vec<(Range<u64>, Physical)>,
}

impl AddressSpace {
    pub fn read(card: &Card, xcc: u32, vmid: u32) -> Result<AddressSpace, Unreadable> {
        let at = |address| {
            card.read_register(xcc, Bank::Unbanked, address).map(u64::from).map_err(Unreadable::PageTableRegisters)
        };
        let format = EntryFormat::of(card.chip.family);
        if format == EntryFormat::Gfx6 {
            return before_gfx9(vmid, |word| at(u64::from(word) * 4));
        }
        let register = |offset| at(card.chip.register_address(xcc, offset).ok_or(Unreadable::UnknownXcc)?);
        from_gfx9(format, &layout(card.chip.version), vmid, register)
    }
}

type Word = Result<u64, Unreadable>;

fn before_gfx9(vmid: u32, register: impl Fn(u32) -> Word) -> Result<AddressSpace, Unreadable> {
    // VMIDs 1 to 15 share the registers of context 1, but for the base of their tables.
    let context = vmid.min(1);
    let control = register(0x504 + context)?;
    let location = register(0x809)?;
    let frame_buffer = (location & 0xffff) << 24..((location >> 16) + 1) << 24;
    let tables = Tables {
        format: EntryFormat::Gfx6,
        root: register(if vmid < 8 { 0x54f + vmid } else { 0x50e + vmid - 8 })? << 12 | 1,
        depth: (control >> 1 & 3) as u32,
        block_size: (control >> 24 & 0xf) as u32,
        first_page: register(0x557 + context)?,
        last_page: register(0x55f + context)?,
        vram_in_directories: frame_buffer.start,
        vram_in_pages: (register(0x81a)? & 0x3ffff) << 22,
    };
    let apertures = if vmid == 0 { vec![(frame_buffer, Physical::Vram(0))] } else { Vec::new() };
    Ok(AddressSpace { tables, apertures })
}

fn from_gfx9(
    format: EntryFormat,
    layout: &Layout,
    vmid: u32,
    register: impl Fn(u32) -> Word,
) -> Result<AddressSpace, Unreadable> {
    let pair = |distance: u32| {
        let low = layout.context_control + distance + vmid * 2;
        Ok::<_, Unreadable>(register(low)? | register(low + 1)? << 32)
    };
    let control = register(layout.context_control + vmid)?;
    let root = pair(0x6b)?;
    if root == u64::MAX {
        return Err(Unreadable::PoweredDown);
    }
    // The cards of an XGMI hive lay their VRAM end to end in one address range.
    let mut node_start = 0;
    if let Some((offset, node_bits)) = layout.xgmi {
        let hive = register(offset)?;
        let mask = (1 << node_bits) - 1;
        if hive >> 4 & mask != 0 {
            node_start = (hive & mask) * ((register(offset + 1)? & 0x1ffff) << 24);
        }
    }
    let vram = ((register(layout.fb_offset)? & 0xff_ffff) << 24) + node_start;
    let tables = Tables {
        format,
        root,
        depth: (control >> 1 & 3) as u32,
        block_size: (control >> if format == EntryFormat::Gfx12 { 4 } else { 3 } & 0xf) as u32,
        first_page: pair(0x8b)? & 0xf_ffff_ffff,
        last_page: pair(0xab)? & 0xf_ffff_ffff,
        vram_in_directories: vram,
        vram_in_pages: vram,
    };
    let mut apertures = Vec::new();
    if vmid == 0 {
        let at = |distance: u32| register(layout.fb_location + distance);
        let system = at(5)? << 18..(at(6)? + 1) << 18;
        let frame_buffer = (at(0)? << 24) + node_start..(at(1)? + 1) << 24;
        let agp = at(3)? << 24..(at(2)? + 1) << 24;
        for (range, place) in [(frame_buffer, Physical::Vram(0)), (agp, Physical::System(at(4)? << 24))] {
            let inside = range.start.max(system.start)..range.end.min(system.end);
            apertures.push((inside.clone(), place.plus(inside.start - range.start)));
        }
    }
    Ok(AddressSpace { tables, apertures })
}
