//! kpack archives, into which ROCm's packages move the GPU code of their libraries, with an archive for each chip.
//!
//! An archive starts with `KPAK`, a 32-bit version and the 64-bit offset of its table, which is MessagePack and ends the
//! file. The table gives each code object a number, by library and target. The objects lie either as they are, at places
//! that the table lists, or as a count followed by that many zstd frames, each after its 32-bit size.
//!
//! A library that has lost its code has a [`Reference`] to the archives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wavetrap_isa::{Target, TargetId};

use super::cursor::{Cursor, within};
use super::host;
use crate::Error;

pub(super) const WHAT: &str = "kpack archive";
const MAGIC: &[u8] = b"KPAK";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 16;
const PLAIN: &str = "none";
const ZSTD: &str = "zstd-per-kernel";
/// An entry takes about a hundred bytes, and the largest libraries have some thousands.
const MAX_TABLE_BYTES: u64 = 64 << 20;
/// AMD's reader has the same limit.
const MAX_FRAMES: u64 = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Table {
    compression_scheme: String,
    blobs: Vec<Blob>,
    zstd_offset: u64,
    zstd_size: u64,
    /// By `LIBRARY#N`, where N counts the library's source files, and then by target id.
    toc: BTreeMap<String, BTreeMap<String, Listing>>,
}

#[derive(Serialize, Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Listing {
    ordinal: usize,
    #[serde(default)]
    original_size: u64,
}

/// One code object, as it lies in an archive.
pub(super) struct Entry<'a> {
    key: String,
    target_id: String,
    /// Of `stored` in the file.
    pub offset: usize,
    pub stored: &'a [u8],
    /// `None` if it is not compressed.
    pub unpacked_size: Option<u64>,
}

pub struct Archive<'a> {
    file: &'a [u8],
    table: Table,
}

pub(super) fn is_archive(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

impl<'a> Archive<'a> {
    /// Reads only the header and the table.
    pub fn parse(file: &'a [u8]) -> Result<Archive<'a>, Error> {
        let mut header = Cursor::new(WHAT, file);
        if header.take(MAGIC.len())? != MAGIC {
            return Err(Error::damaged(WHAT, "its signature is missing"));
        }
        let version = header.number(4)? as u32;
        if version != VERSION {
            return Err(Error::UnsupportedArchive(version));
        }
        let table_start = within(WHAT, file, header.number(8)?, 1)?.start;
        let size = (file.len() - table_start) as u64;
        if size > MAX_TABLE_BYTES {
            return Err(Error::TooLarge { what: "a kpack archive's table", size, limit: MAX_TABLE_BYTES });
        }
        let table = rmp_serde::from_slice(&file[table_start..]).map_err(|cause| Error::damaged(WHAT, cause))?;
        Ok(Archive { file, table })
    }

    /// The targets that it has code for. With a `library`, only that one's code counts.
    pub fn target_ids(&self, library: Option<&str>) -> impl Iterator<Item = &str> {
        let wanted = self.table.toc.iter().filter(move |(key, _)| library.is_none_or(|name| belongs_to(key, name)));
        wanted.flat_map(|(_, targets)| targets.keys().map(String::as_str))
    }

    /// In file order.
    pub(super) fn entries(&self) -> Result<Vec<Entry<'a>>, Error> {
        let (places, is_compressed) = match self.table.compression_scheme.as_str() {
            PLAIN => (self.table.blobs.iter().map(|blob| (blob.offset, blob.size)).collect(), false),
            ZSTD => (self.frames()?, true),
            other => return Err(Error::damaged(WHAT, format!("compression scheme {other:.40} is unknown"))),
        };
        let mut entries = Vec::new();
        for (key, targets) in &self.table.toc {
            for (target_id, listing) in targets {
                let absent = || Error::damaged(WHAT, format!("it lists object {}, which it lacks", listing.ordinal));
                let &(offset, size) = places.get(listing.ordinal).ok_or_else(absent)?;
                let range = within(WHAT, self.file, offset, size)?;
                entries.push(Entry {
                    key: key.clone(),
                    target_id: target_id.clone(),
                    offset: range.start,
                    stored: &self.file[range],
                    unpacked_size: is_compressed.then_some(listing.original_size),
                });
            }
        }
        entries.sort_by_key(|entry| entry.offset);
        // Objects that shared their bytes could make a small file cost any amount of memory.
        if entries.windows(2).any(|pair| pair[0].offset + pair[0].stored.len() > pair[1].offset) {
            return Err(Error::damaged(WHAT, "its objects overlap"));
        }
        Ok(entries)
    }

    /// The offset and the size of each.
    fn frames(&self) -> Result<Vec<(u64, u64)>, Error> {
        let range = within(WHAT, self.file, self.table.zstd_offset, self.table.zstd_size)?;
        let mut cursor = Cursor::new(WHAT, &self.file[..range.end]);
        cursor.position = range.start;
        let count = cursor.number(4)?;
        if count > MAX_FRAMES {
            return Err(Error::damaged(WHAT, format!("it claims {count} objects (the limit is {MAX_FRAMES})")));
        }
        let mut frames = Vec::new();
        for _ in 0..count {
            let size = cursor.number(4)?;
            frames.push((cursor.position as u64, size));
            cursor.take(size as usize)?;
        }
        Ok(frames)
    }
}

fn belongs_to(key: &str, library: &str) -> bool {
    key.rsplit_once('#').map_or(key, |(name, _)| name) == library
}

/// Where the code of a library has gone.
#[derive(Debug, Deserialize)]
pub struct Reference {
    /// What the archives call the library.
    #[serde(rename = "kernel_name")]
    pub library: String,
    /// Paths from the library's folder, in which `@GFXARCH@` stands for a target id.
    #[serde(rename = "kpack_search_paths")]
    pub patterns: Vec<String>,
}

impl Reference {
    /// `None` for any file but a library or an executable whose code has been moved out.
    pub fn of(file: &[u8]) -> Option<Result<Reference, Error>> {
        /// AMD's reader has the same limit.
        const MAX_BYTES: usize = 64 << 10;
        let section = host::sections(file).into_iter().find(|section| section.name == b".rocm_kpack_ref")?;
        let content = &section.content[..section.content.len().min(MAX_BYTES)];
        Some(rmp_serde::from_slice(content).map_err(|cause| Error::damaged("reference to a kpack archive", cause)))
    }

    /// The patterns, spelt out for every target that we know. Few of these files exist.
    pub fn paths(&self) -> Vec<String> {
        const PLACEHOLDER: &str = "@GFXARCH@";
        const MOST_PATTERNS: usize = 64;
        let mut paths = Vec::new();
        for pattern in self.patterns.iter().take(MOST_PATTERNS) {
            if pattern.contains(PLACEHOLDER) {
                let ids = Target::all_with_siblings().flat_map(TargetId::variants);
                paths.extend(ids.map(|id| pattern.replacen(PLACEHOLDER, &id.to_string(), 1)));
            } else {
                paths.push(pattern.clone());
            }
        }
        paths
    }

    /// Makes one archive of this library's code in all of `archives`. The code stays packed until it is looked at.
    pub fn gather(&self, archives: &[Archive]) -> Result<Vec<u8>, Error> {
        let mut table = Table { compression_scheme: ZSTD.into(), ..Table::default() };
        // The header and the count are filled in at the end.
        let mut file = vec![0; HEADER_BYTES + 4];
        let mut count = 0;
        for archive in archives {
            for entry in archive.entries()?.into_iter().filter(|entry| belongs_to(&entry.key, &self.library)) {
                let targets = table.toc.entry(entry.key.clone()).or_default();
                // As for AMD's loader, the first archive that has an object decides.
                if !targets.contains_key(&entry.target_id) {
                    let original_size = entry.unpacked_size.unwrap_or(entry.stored.len() as u64);
                    targets.insert(entry.target_id.clone(), Listing { ordinal: count, original_size });
                    append_frame(&mut file, &entry)?;
                    count += 1;
                }
            }
        }
        table.zstd_offset = HEADER_BYTES as u64;
        table.zstd_size = (file.len() - HEADER_BYTES) as u64;
        let table_start = file.len() as u64;
        let start = [MAGIC, &VERSION.to_le_bytes(), &table_start.to_le_bytes(), &(count as u32).to_le_bytes()].concat();
        file[..start.len()].copy_from_slice(&start);
        file.extend(rmp_serde::to_vec_named(&table).map_err(|cause| Error::damaged(WHAT, cause))?);
        Ok(file)
    }
}

fn append_frame(file: &mut Vec<u8>, entry: &Entry) -> Result<(), Error> {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};
    let wrapped = entry.unpacked_size.is_none().then(|| compress_to_vec(entry.stored, CompressionLevel::Uncompressed));
    let frame = wrapped.as_deref().unwrap_or(entry.stored);
    let too_large = |_| Error::TooLarge { what: "a code object", size: frame.len() as u64, limit: u32::MAX.into() };
    file.extend(u32::try_from(frame.len()).map_err(too_large)?.to_le_bytes());
    file.extend(frame);
    Ok(())
}
