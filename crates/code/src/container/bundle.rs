//! clang's offload bundles, plain and compressed.

use std::ops::Range;

use memchr::memmem;

use super::cursor::{Cursor, within};
use crate::Error;
use crate::inflate::{Method, charge, inflate, inflate_start};

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";

const PLAIN: &str = "offload bundle";
const COMPRESSED: &str = "compressed offload bundle";
const MAX_ENTRIES: u64 = 4096;
const MAX_ID_LENGTH: u64 = 4096;
const MAX_SHARING: usize = 16;
const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

struct Entry<'a> {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    id: &'a [u8],
    offset: u64,
    size: u64,
}

fn entry_count(cursor: &mut Cursor) -> Result<u64, Error> {
    if cursor.take(MAGIC.len())? != MAGIC {
        return Err(Error::damaged(PLAIN, "its signature is missing"));
    }
    match cursor.number(8)? {
        count @ 1..=MAX_ENTRIES => Ok(count),
        count => Err(Error::damaged(PLAIN, format!("it claims {count} entries (the limit is {MAX_ENTRIES})"))),
    }
}

fn entry<'a>(cursor: &mut Cursor<'a>) -> Result<Entry<'a>, Error> {
    let offset = cursor.number(8)?;
    let size = cursor.number(8)?;
    let id_length = cursor.number(8)?;
    if !(1..=MAX_ID_LENGTH).contains(&id_length) {
        return Err(Error::damaged(PLAIN, format!("an entry's name claims {id_length} bytes")));
    }
    Ok(Entry { id: cursor.take(id_length as usize)?, offset, size })
}

pub(super) fn is_plausible(bytes: &[u8]) -> bool {
    let mut cursor = Cursor::new(PLAIN, bytes);
    entry_count(&mut cursor).is_ok() && entry(&mut cursor).is_ok_and(|first| first.id.is_ascii())
}

/// Where the bundle's AMD GPU machine code lies. Host code, bitcode and other vendors' entries are left out.
pub(super) fn device_entries(bytes: &[u8]) -> Result<Vec<Result<Range<usize>, Error>>, Error> {
    let mut cursor = Cursor::new(PLAIN, bytes);
    let mut found = Vec::new();
    for _ in 0..entry_count(&mut cursor)? {
        let Entry { id, offset, size } = entry(&mut cursor)?;
        if size > 0 && memmem::find(id, b"amdgcn-").is_some() {
            let range = within(PLAIN, bytes, offset, size);
            if !range.as_ref().is_ok_and(|range| bytes[range.clone()].starts_with(BITCODE_MAGIC)) {
                found.push(range);
            }
        }
    }
    // Each entry is copied when it is loaded, so thousands that share their bytes would fill the memory.
    if found.iter().flatten().map(Range::len).sum::<usize>() > MAX_SHARING * bytes.len() {
        return Err(Error::damaged(PLAIN, "its entries overlap"));
    }
    Ok(found)
}

struct CompressedHeader {
    method: Method,
    length: usize,
    /// With the header. Version 1 does not record it.
    packed_size: Option<u64>,
    unpacked_size: u64,
}

fn compressed_header(bytes: &[u8]) -> Result<CompressedHeader, Error> {
    let mut cursor = Cursor::new(COMPRESSED, bytes);
    cursor.take(COMPRESSED_MAGIC.len())?;
    let version = cursor.number(2)? as u16;
    let method = cursor.number(2)?;
    let (packed_size, unpacked_size) = match version {
        1 => (None, cursor.number(4)?),
        2 => (Some(cursor.number(4)?), cursor.number(4)?),
        3 => (Some(cursor.number(8)?), cursor.number(8)?),
        _ => return Err(Error::UnsupportedBundle(version)),
    };
    let _hash = cursor.take(8)?;
    let method = match method {
        0 => Method::Zlib,
        1 => Method::Zstd,
        _ => return Err(Error::damaged(COMPRESSED, format!("compression method {method} is unknown"))),
    };
    Ok(CompressedHeader { method, length: cursor.position, packed_size, unpacked_size })
}

/// The bundle's signature is short enough to occur by chance, so zlib's or zstd's must follow it.
pub(super) fn is_plausibly_compressed(bytes: &[u8]) -> bool {
    compressed_header(bytes).is_ok_and(|header| match header.method {
        Method::Zlib => bytes[header.length..].starts_with(&[0x78]),
        Method::Zstd => bytes[header.length..].starts_with(&[0x28, 0xb5, 0x2f, 0xfd]),
    })
}

/// Gives the plain bundle, and the length of the compressed one. All bundles of a file share one `allowance`.
pub(super) fn decompress(bytes: &[u8], allowance: &mut u64) -> Result<(Vec<u8>, usize), Error> {
    let header = compressed_header(bytes)?;
    let size = header.unpacked_size;
    let end = within(COMPRESSED, bytes, 0, header.packed_size.unwrap_or(bytes.len() as u64))?.end;
    let stream = bytes.get(header.length..end).unwrap_or_default();
    charge(COMPRESSED, allowance, size)?;
    let (unpacked, taken) = inflate(COMPRESSED, header.method, stream, size)?;
    Ok((unpacked, header.length + taken))
}

/// The target ids that a compressed bundle lists at its start, and how much of `bytes` is known to be the bundle's.
pub(super) fn compressed_target_ids(bytes: &[u8]) -> Option<(Vec<String>, usize)> {
    /// Room for the names of hundreds of targets.
    const LIST_BYTES: usize = 64 << 10;
    let header = compressed_header(bytes).ok()?;
    let start = inflate_start(header.method, &bytes[header.length..], LIST_BYTES)?;
    let mut cursor = Cursor::new(PLAIN, &start);
    let mut ids = Vec::new();
    for _ in 0..entry_count(&mut cursor).ok()? {
        let Entry { id, size, .. } = entry(&mut cursor).ok()?;
        let id = String::from_utf8_lossy(id);
        let processor = id.find("-gfx").filter(|_| size > 0 && id.contains("amdgcn-"));
        ids.extend(processor.map(|dash| id[dash + 1..].to_owned()));
    }
    let length = header.packed_size.map_or(header.length, |size| size.min(bytes.len() as u64) as usize);
    Some((ids, length))
}
