//! One debugfs file: the calls that reach it, and reads that survive being cut short.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result, os};

/// The system calls that reach the driver. Tests put a simulated driver behind them.
pub trait KernelFile {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_word_at(&self, word: u32, offset: u64) -> io::Result<()>;
    /// Writes at the descriptor's own position, and moves that on.
    fn write_word(&self, word: u32) -> io::Result<()>;
    fn position(&self) -> io::Result<u64>;
    /// Sends `words` with amdgpu's request `_IOWR(0x20, number, ...)`.
    fn ioctl(&self, number: u32, words: &mut [u32]) -> io::Result<()>;
}

/// Opens a file for reading and, if told so, for writing.
pub type Opener = Box<dyn Fn(&Path, bool) -> io::Result<Box<dyn KernelFile>>>;

pub(crate) fn open_real_file(path: &Path, write: bool) -> io::Result<Box<dyn KernelFile>> {
    Ok(Box::new(File::options().read(true).write(write).open(path)?))
}

impl KernelFile for File {
    fn read_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
        FileExt::read_at(self, bytes, offset)
    }

    fn write_word_at(&self, word: u32, offset: u64) -> io::Result<()> {
        self.write_all_at(&word.to_le_bytes(), offset)
    }

    fn write_word(&self, word: u32) -> io::Result<()> {
        Write::write_all(&mut &*self, &word.to_le_bytes())
    }

    fn position(&self) -> io::Result<u64> {
        Seek::stream_position(&mut &*self)
    }

    fn ioctl(&self, number: u32, words: &mut [u32]) -> io::Result<()> {
        os::ioctl(self, number, words)
    }
}

pub(crate) struct DebugFile {
    pub file: Box<dyn KernelFile>,
    pub path: PathBuf,
}

impl DebugFile {
    /// `None` if this kernel has no such file.
    pub fn open(opener: &Opener, path: PathBuf, write: bool) -> Result<Option<DebugFile>> {
        match opener(&path, write) {
            Ok(file) => Ok(Some(DebugFile { file, path })),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(Error::from_io(&path, cause)),
        }
    }

    /// Reads until `bytes` is full or the file ends, and returns how many it got.
    pub fn read_up_to(&self, offset: u64, bytes: &mut [u8]) -> io::Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.read_at(&mut bytes[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                Err(cause) => return Err(cause),
            }
        }
        Ok(done)
    }

    pub fn words(&self, offset: u64, most: usize) -> Result<Vec<u32>> {
        let mut bytes = vec![0; most * 4];
        let count = self.read_up_to(offset, &mut bytes).map_err(|cause| self.error(cause))?;
        Ok(words_of(&bytes[..count]))
    }

    /// For `amdgpu_gprwave`, where a read cannot be continued: the kernel takes the offset as a register number and
    /// again as a byte count. So a short read is repeated from the start.
    pub fn words_at_once(&self, most: usize, least: usize) -> Result<Vec<u32>> {
        let mut bytes = vec![0; most * 4];
        let mut count = 0;
        for _ in 0..4 {
            count = self.file.read_at(&mut bytes, 0).map_err(|cause| self.error(cause))?;
            if count >= least * 4 {
                break;
            }
        }
        Ok(words_of(&bytes[..count]))
    }

    pub fn at_least(&self, least: usize, words: Vec<u32>) -> Result<Vec<u32>> {
        if words.len() >= least {
            return Ok(words);
        }
        let what = format!("the kernel gave {} words where {least} were due", words.len());
        Err(Error::BadReply { path: self.path.clone(), what })
    }

    pub fn error(&self, cause: io::Error) -> Error {
        // Lockdown is decided when a file is opened.
        match cause.raw_os_error() {
            Some(libc::EPERM) => Error::Resetting(self.path.clone()),
            _ => Error::from_io(&self.path, cause),
        }
    }
}

pub(crate) fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}
