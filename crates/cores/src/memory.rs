//! A process's memory, as its core files have it together.

use std::borrow::Cow;
use std::sync::Arc;

use wavetrap_model::{Address, Allocation};

use crate::bytes::u64_at;
use crate::elf::CoreFile;

pub struct Memory {
    /// The GPU core first.
    pub files: Vec<Arc<CoreFile>>,
    /// Of each segment that has bytes: its address, its file and its place in that. Sorted.
    stored: Vec<(u64, usize, std::ops::Range<usize>)>,
}

impl Memory {
    pub fn new(files: Vec<Arc<CoreFile>>) -> Memory {
        let mut stored = Vec::new();
        for (index, file) in files.iter().enumerate() {
            let with_bytes = file.segments.iter().filter(|segment| !segment.stored.is_empty());
            stored.extend(with_bytes.map(|segment| (segment.address, index, segment.stored.clone())));
        }
        stored.sort_by_key(|(address, _, place)| (*address, place.len()));
        Memory { files, stored }
    }

    /// To the end of the segment.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        let below = &self.stored[..self.stored.partition_point(|(start, ..)| *start <= address)];
        // Both files can have a part of one mapping, so the nearest segment need not be the one.
        let mut rests = below.iter().rev().take(4).filter_map(|(start, file, place)| {
            self.files[*file].content[place.clone()].get((address - start) as usize..).filter(|rest| !rest.is_empty())
        });
        rests.next().unwrap_or_default()
    }

    /// All of the bytes or none. They may lie in several segments.
    pub fn read(&self, address: u64, size: usize) -> Option<Cow<'_, [u8]>> {
        let first = self.bytes_from(address);
        if let Some(whole) = first.get(..size) {
            return Some(whole.into());
        }
        let mut bytes = Vec::new();
        while bytes.len() < size {
            let more =
                Some(self.bytes_from(address.checked_add(bytes.len() as u64)?)).filter(|more| !more.is_empty())?;
            bytes.extend_from_slice(&more[..more.len().min(size - bytes.len())]);
        }
        Some(bytes.into())
    }

    pub fn u64(&self, address: u64) -> Option<u64> {
        Some(u64_at(&self.read(address, 8)?, 0))
    }

    pub fn u32(&self, address: u64) -> Option<u32> {
        Some(u64_at(&self.read(address, 4)?, 0) as u32)
    }

    /// All that the process had mapped, whether or not the files have its bytes.
    pub fn mappings(&self) -> Vec<Allocation> {
        let segments = self.files.iter().flat_map(|file| &file.segments);
        let mut places: Vec<_> = segments.map(|segment| (segment.address, segment.size)).collect();
        places.sort_unstable();
        places.dedup();
        places
            .into_iter()
            .map(|(address, size)| Allocation { address: Address(address), size, ..Allocation::default() })
            .collect()
    }
}
