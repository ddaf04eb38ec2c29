//! A card whose files lead to the simulated driver. The fuzz target `card` uses it too.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::rc::Rc;

use tempfile::TempDir;
use wavetrap_amdgpu::{Card, KernelFile, Result, Roots};
use wavetrap_simcard::{Driver, Errno};

/// May change the bytes of each read.
pub type Tamper = Rc<dyn Fn(&mut [u8])>;

struct SimulatedFile {
    driver: Driver,
    tamper: Tamper,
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
        (self.tamper)(&mut bytes[..read.len()]);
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

pub fn open(driver: &Driver, tamper: Tamper) -> Result<Card> {
    let tree = TempDir::new().unwrap();
    driver.write_tree(tree.path());
    let folder = Roots { debugfs: Some(tree.path().join("kernel/debug")), sysfs: None }.find(None)?.remove(0);
    let driver = driver.clone();
    let opener = move |path: &Path, _| {
        let handle = to_io(driver.state().open(path.strip_prefix(tree.path()).unwrap().to_str().unwrap()))?;
        Ok(Box::new(SimulatedFile { driver: driver.clone(), tamper: tamper.clone(), handle, position: Cell::new(0) })
            as Box<dyn KernelFile>)
    };
    Card::open_with(folder, Box::new(opener))
}
