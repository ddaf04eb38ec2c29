//! The xclbin container, and its two sections that matter here: the debug IP layout and the memory topology.
//!
//! sysfs shows the same two sections as raw bytes.

use super::Kind;
use crate::error::{Error, Result};
use crate::model::{Address, MemoryBank, Monitor};

const LENGTH_AT: usize = 304;
const SECTION_COUNT_AT: usize = 448;
const SECTIONS_AT: usize = 456;
const SECTION_HEADER_BYTES: usize = 40;
const MEM_TOPOLOGY: u64 = 6;
const DEBUG_IP_LAYOUT: u64 = 9;
const MONITOR_BYTES: usize = 144;
const BANK_BYTES: usize = 40;
/// Entries of these memory types hold route numbers where others hold an address range.
const STREAMING_TYPES: [u8; 2] = [3, 9];

/// By type number.
const MONITOR_TYPES: [&str; 16] = [
    "UNDEFINED",
    "LAPC",
    "ILA",
    "AXI_MM_MONITOR",
    "AXI_TRACE_FUNNEL",
    "AXI_MONITOR_FIFO_LITE",
    "AXI_MONITOR_FIFO_FULL",
    "ACCEL_MONITOR",
    "AXI_STREAM_MONITOR",
    "AXI_STREAM_PROTOCOL_CHECKER",
    "TRACE_S2MM",
    "AXI_DMA",
    "TRACE_S2MM_FULL",
    "AXI_NOC",
    "ACCEL_DEADLOCK_DETECTOR",
    "HSDP_TRACE",
];

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub(super) monitors: Vec<Monitor>,
    pub(super) banks: Vec<MemoryBank>,
}

/// Also true of the older container, and of a file that is cut inside its magic.
pub(super) fn is_xclbin(bytes: &[u8]) -> bool {
    bytes.starts_with(b"xclbin")
}

impl Layout {
    pub(super) fn from_xclbin(bytes: &[u8]) -> Result<Layout> {
        let cut = |needed: u64| {
            let size = bytes.len();
            Error::Damaged(format!("the xclbin is cut short: it has {size} bytes and needs {needed}. Copy it again"))
        };
        if bytes.len() < SECTIONS_AT {
            return Err(cut(SECTIONS_AT as u64));
        }
        if !bytes.starts_with(b"xclbin2\0") {
            return Err(Error::Unsupported("only the xclbin2 container is supported: link the design again".into()));
        }
        let part = |start: u64, size: u64| {
            let end = start.saturating_add(size);
            bytes.get(start as usize..end as usize).ok_or_else(|| cut(end))
        };
        part(0, number(bytes, LENGTH_AT, 8))?;
        let headers = part(SECTIONS_AT as u64, number(bytes, SECTION_COUNT_AT, 4) * SECTION_HEADER_BYTES as u64)?;
        let mut layout = Layout::default();
        for header in headers.chunks_exact(SECTION_HEADER_BYTES) {
            let section = part(number(header, 24, 8), number(header, 32, 8))?;
            match number(header, 0, 4) {
                DEBUG_IP_LAYOUT if layout.monitors.is_empty() => layout.monitors = monitors(section)?,
                MEM_TOPOLOGY if layout.banks.is_empty() => layout.banks = banks(section)?,
                _ => {}
            }
        }
        Ok(layout)
    }

    /// In the order in which XRT gives them their slots.
    pub(super) fn monitors_of(&self, kind: Kind) -> impl Iterator<Item = &Monitor> {
        self.monitors.iter().filter(move |monitor| monitor.kind == kind.layout_type())
    }
}

pub(super) fn monitors(section: &[u8]) -> Result<Vec<Monitor>> {
    let monitor = |entry: &[u8]| Monitor {
        kind: MONITOR_TYPES.get(usize::from(entry[0])).map_or(format!("TYPE_{}", entry[0]), |name| name.to_string()),
        name: text(&entry[16..]),
        index: u16::from_le_bytes([entry[1], entry[5]]),
        properties: entry[2],
        version: version(entry[3].into(), entry[4].into()),
        base_address: Address(number(entry, 8, 8)),
    };
    Ok(entries(section, 2, MONITOR_BYTES, "debug IP layout")?.map(monitor).collect())
}

/// Before 2018.3 these two bytes were padding.
pub(super) fn version(major: u64, minor: u64) -> Option<String> {
    ((major, minor) != (0, 0)).then(|| format!("{major}.{minor}"))
}

pub(super) fn banks(section: &[u8]) -> Result<Vec<MemoryBank>> {
    let bank = |entry: &[u8]| MemoryBank {
        name: text(&entry[24..]),
        base_address: Address(number(entry, 16, 8)),
        bytes: number(entry, 8, 8).saturating_mul(1024),
        used: entry[1] != 0,
    };
    let entries = entries(section, 4, BANK_BYTES, "memory topology")?;
    Ok(entries.filter(|entry| !STREAMING_TYPES.contains(&entry[0])).map(bank).collect())
}

/// Both sections are a count, padding up to 8 bytes, and entries of one size. An empty section has none.
fn entries<'a>(section: &'a [u8], width: usize, size: usize, what: &str) -> Result<impl Iterator<Item = &'a [u8]>> {
    if section.len() >= 8 && section.iter().all(|&byte| byte == 0xff) {
        return Err(Error::DeadCard(format!("the {what}")));
    }
    let count = number(section, 0, width.min(section.len())) as usize;
    let entries = if count == 0 { Some(&[][..]) } else { section.get(8..8 + count * size) };
    let cut =
        || Error::Damaged(format!("the {what} is cut short: {} bytes cannot hold {count} entries", section.len()));
    Ok(entries.ok_or_else(cut)?.chunks_exact(size))
}

/// A little-endian number of `width` bytes, which the caller knows to be there.
pub(super) fn number(bytes: &[u8], at: usize, width: usize) -> u64 {
    bytes[at..at + width].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

pub(super) fn text(padded: &[u8]) -> String {
    String::from_utf8_lossy(padded.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
