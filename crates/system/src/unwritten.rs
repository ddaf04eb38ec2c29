//! Makes memory that the host can write start unwritten, by filling it with the word that the `uninit` check looks for.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap};
pub use wavetrap_checks::FILLER;

/// A buffer's whole tiles are private copies of one file, so they take memory only where they are written.
const TILE: u64 = 16 << 20;
const CHUNK: u64 = 64 << 10;

static FILLED_CHUNK: LazyLock<Vec<u8>> = LazyLock::new(|| FILLER.to_le_bytes().repeat(CHUNK as usize / 4));
static FILLED_TILE: LazyLock<Option<File>> = LazyLock::new(|| {
    let file = File::from(memfd_create("wavetrap", MemfdFlags::CLOEXEC).ok()?);
    fill_file(&file, 0..TILE).ok()?;
    Some(file)
});

/// The range consists of whole words.
pub fn fill_file(file: &File, range: Range<u64>) -> io::Result<()> {
    let fill_chunk = |start: u64| file.write_all_at(&FILLED_CHUNK[..CHUNK.min(range.end - start) as usize], start);
    range.clone().step_by(CHUNK as usize).try_for_each(fill_chunk)
}

/// The bytes begin at a whole word.
pub fn fill(bytes: &mut [u8]) {
    bytes.chunks_mut(CHUNK as usize).for_each(|chunk| chunk.copy_from_slice(&FILLED_CHUNK[..chunk.len()]));
}

/// The same, at little cost however many there are.
///
/// # Safety
/// They begin at a page, of a mapping that is ours to replace.
pub unsafe fn fill_pages(bytes: &mut [u8]) {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::FIXED | MapFlags::PRIVATE | MapFlags::NORESERVE;
    for tile in bytes.chunks_mut(TILE as usize) {
        let file = (tile.len() as u64 == TILE).then(|| FILLED_TILE.as_ref()).flatten();
        // SAFETY: the caller vouches for the pages, and they stay readable and writable.
        let map = |file| unsafe { mmap(tile.as_mut_ptr().cast(), tile.len(), access, flags, file, 0) }.is_ok();
        if !file.is_some_and(map) {
            fill(tile);
        }
    }
}

/// The offset of the first word that is still filled, as far as it lies in these bytes.
pub fn first_filled(bytes: &[u8]) -> Option<usize> {
    let filler = FILLER.to_le_bytes();
    let (words, rest) = bytes.as_chunks::<4>();
    // A search that does not stop at each word becomes vector code.
    let has_filler = |block: &[[u8; 4]]| block.iter().fold(false, |has_it, word| has_it | (*word == filler));
    let skipped = 64 * words.chunks(64).take_while(|block| !has_filler(block)).count();
    let found = (skipped..words.len()).find(|&index| words[index] == filler);
    found.or((!rest.is_empty() && filler.starts_with(rest)).then_some(words.len())).map(|index| 4 * index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_word_that_nothing_has_written_is_found() {
        let mut bytes = vec![0; 1002];
        assert_eq!(first_filled(&bytes), None);
        for written in [0, 4, 256, 700, 1000] {
            fill(&mut bytes);
            bytes[..written].fill(1);
            assert_eq!(first_filled(&bytes), Some(written));
        }
    }
}
