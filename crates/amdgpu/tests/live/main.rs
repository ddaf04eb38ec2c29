//! Scans of a simulated card. The driver is called directly, so these need no FUSE.

mod memory;
mod release;
mod waves;

use std::cell::Cell;
use std::io;
use std::path::Path;

use tempfile::TempDir;
use wavetrap_amdgpu::{Card, KernelFile, Options, Result, Roots};
use wavetrap_model::{Family, Snapshot};
use wavetrap_simcard::{Driver, Errno, Gpu, example};

struct SimulatedFile {
    driver: Driver,
    handle: usize,
    position: Cell<u64>,
}

fn to_io<T>(result: std::result::Result<T, Errno>) -> io::Result<T> {
    result.map_err(io::Error::from_raw_os_error)
}

impl KernelFile for SimulatedFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        let read = to_io(self.driver.state().read(self.handle, offset, bytes.len()))?;
        bytes[..read.len()].copy_from_slice(&read);
        Ok(read.len())
    }

    fn write_word_at(&self, word: u32, offset: u64) -> io::Result<()> {
        to_io(self.driver.state().write(self.handle, offset, &word.to_le_bytes()))
    }

    fn write_word(&self, word: u32) -> io::Result<()> {
        self.write_word_at(word, self.position.get()).map(|()| self.position.update(|position| position + 4))
    }

    fn position(&self) -> io::Result<u64> {
        Ok(self.position.get())
    }

    fn ioctl(&self, number: u32, words: &mut [u32]) -> io::Result<()> {
        let request = 0xc000_2000 | (size_of_val(words) as u32) << 16 | number;
        to_io(self.driver.state().ioctl(self.handle, request, words))
    }
}

fn example_driver(family: Family, waves: usize) -> Driver {
    Driver::new(Gpu::from_snapshot(&example(family, waves)))
}

fn open(driver: &Driver) -> Result<Card> {
    let tree = TempDir::new().unwrap();
    driver.write_tree(tree.path());
    let folder = Roots { debugfs: Some(tree.path().join("kernel/debug")), sysfs: None }.find(None)?.remove(0);
    let driver = driver.clone();
    let opener = move |path: &Path, _| {
        let handle = to_io(driver.state().open(path.strip_prefix(tree.path()).unwrap().to_str().unwrap()))?;
        Ok(Box::new(SimulatedFile { driver: driver.clone(), handle, position: Cell::new(0) }) as Box<dyn KernelFile>)
    };
    Card::open_with(folder, Box::new(opener))
}

fn halting() -> Options {
    Options { halt: true, ..Options::default() }
}

/// A scan that must succeed and leave the card as it was.
fn scan(driver: &Driver, options: &Options) -> Snapshot {
    let snapshot = wavetrap_amdgpu::scan(&open(driver).unwrap(), options).unwrap().snapshot;
    driver.assert_restored("after a scan");
    snapshot
}

#[track_caller]
fn assert_note(snapshot: &Snapshot, words: &str) {
    assert!(snapshot.notes.iter().any(|note| note.contains(words)), "no `{words}` in {:?}", snapshot.notes);
}
