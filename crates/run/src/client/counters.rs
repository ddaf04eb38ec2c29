//! This process's side of the counters that it shares with `wavetrap run`. Without a session they do nothing.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use memmap2::MmapRaw;

pub static UNHEARD: SharedCounter = SharedCounter(OnceLock::new());
pub static FORKED: SharedCounter = SharedCounter(OnceLock::new());
pub static SUBMITTED: SharedCounter = SharedCounter(OnceLock::new());

pub struct SharedCounter(OnceLock<MmapRaw>);

impl SharedCounter {
    pub fn open(&self, path: &Path) -> io::Result<()> {
        let mapping = MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)?;
        if mapping.len() != size_of::<u64>() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.0.get_or_init(|| mapping);
        Ok(())
    }

    pub fn add_one(&self) {
        if let Some(mapping) = self.0.get() {
            // SAFETY: the mapping is aligned, has eight bytes and is never undone. Only atomics change it.
            unsafe { AtomicU64::from_ptr(mapping.as_mut_ptr().cast()) }.fetch_add(1, SeqCst);
        }
    }
}
