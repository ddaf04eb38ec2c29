//! Opening a file and telling from its content whether it is a waveform.
//!
//! The waveform library wants a plain file that it can map, so a pipe, a gzipped file or text with a byte order mark
//! is first copied to a temporary one. That has no name, so it goes when the process does.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use wavetrap_files::Gunzip;

use crate::error::{Error, Result};
use crate::trace::ending::{self, Ending};

/// The limit for a file that is read whole. The largest xclbins have a few hundred megabytes.
const MAX_WHOLE_BYTES: u64 = 2 << 30;
/// The limit for a temporary copy.
const MAX_COPY_BYTES: u64 = 64 << 30;
/// The limit for a copy that starts as none of the large kinds of file does.
const MAX_OTHER_BYTES: u64 = 16 << 20;
const HEAD_BYTES: u64 = 4096;
/// The start of a header block, which has 329 bytes.
const FST_HEADER: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0x01, 0x49];

pub struct Input {
    name: PathBuf,
    /// With the path by which this process and its children can open it.
    copy: Option<(File, PathBuf)>,
    head: Vec<u8>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(name: &Path) -> Result<Input> {
        let mut input = Input { name: name.to_owned(), copy: None, head: Vec::new() };
        if name == Path::new("-") {
            input.replace(io::stdin())?;
        } else if name.is_dir() {
            return Err(Error::Options(format!("{} is a folder: give a copy of sysfs with --sysfs", name.display())));
        } else if name.is_file() {
            input.head = head_of(input.file()?).map_err(Error::reading(name))?;
        } else {
            input.replace(input.file()?)?;
        }
        if input.head.starts_with(&[0x1f, 0x8b, 0x08]) && !input.is_struct_sized() {
            input.replace(Gunzip::new(input.file()?, "gunzip it first"))?;
        }
        // A struct dump may start with the bytes of a byte order mark, so the text after it must fit too.
        let decoded = |bytes| DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let text = head_of(decoded(Box::new(io::Cursor::new(input.head.clone())) as Box<dyn Read>)).unwrap_or_default();
        if text.first() != input.head.first() && matches!(text.trim_ascii_start().first(), Some(b'$' | b'{')) {
            input.replace(decoded(Box::new(input.file()?)))?;
        }
        if input.head.is_empty() {
            return Err(Error::Damaged(format!("{} is empty", name.display())));
        }
        Ok(input)
    }

    /// The file that holds the plain content.
    pub fn path(&self) -> &Path {
        self.copy.as_ref().map_or(&self.name, |(_, path)| path)
    }

    pub fn is_waveform(&self) -> bool {
        // An FST file opens with its header, or with the block that wraps a compressed one.
        let is_fst = self.head.starts_with(FST_HEADER)
            || self.head.first() == Some(&0xfe) && self.head.get(17..19) == Some(&[0x1f, 0x8b]);
        self.is_vcd() || is_fst || self.head.starts_with(b"GHDLwave")
    }

    fn is_vcd(&self) -> bool {
        let commands = ["$date", "$version", "$timescale", "$comment", "$scope", "$var", "$attrbegin", "$enddef"];
        commands.iter().any(|command| self.head.trim_ascii_start().starts_with(command.as_bytes()))
    }

    fn is_struct_sized(&self) -> bool {
        let is_gzip = |file| head_of(Gunzip::new(file, "")).is_ok();
        crate::card::is_struct_size(self.head.len()) && !self.file().is_ok_and(is_gzip)
    }

    /// Refuses a VCD file that stops in the middle of a line, or with `allow_cut` drops its last time step.
    /// Gives a warning for the user, if there is one.
    pub fn check_ending(&mut self, allow_cut: bool) -> Result<Option<String>> {
        if !self.is_vcd() {
            return Ok(None);
        }
        match ending::of(&mut self.file()?).map_err(Error::reading(&self.name))? {
            Ending::Whole => Ok(None),
            Ending::Open { whole_bytes: Some(length), .. } if allow_cut => {
                self.replace(self.file()?.take(length))?;
                Ok(Some("the trace is cut short: its last time step is left out".into()))
            }
            Ending::Open { is_plausible: true, .. } => {
                Ok(Some("the trace has no final line break: if it is cut short, use --allow-cut".into()))
            }
            Ending::Open { whole_bytes, .. } => Err(Error::Damaged(format!(
                "the trace is cut short in the middle of a line: let the simulator close the file{}",
                if whole_bytes.is_some() { ", or check the part before the cut with --allow-cut" } else { "" }
            ))),
        }
    }

    pub fn bytes(&self) -> Result<Vec<u8>> {
        if self.path().metadata().is_ok_and(|file| file.len() > MAX_WHOLE_BYTES) {
            return Err(Error::Unsupported("it is not a waveform, and at over 2 GiB too large for XRT's files".into()));
        }
        std::fs::read(self.path()).map_err(Error::reading(&self.name))
    }

    fn file(&self) -> Result<File> {
        File::open(self.path()).map_err(Error::reading(&self.name))
    }

    fn replace(&mut self, content: impl Read) -> Result<()> {
        let copy = |mut content| {
            let head = head_of(&mut content)?;
            let (limit, problem) = match may_be_large(&head) {
                true => (MAX_COPY_BYTES, "it has over 64 GiB: give it as a plain file"),
                false => {
                    (MAX_OTHER_BYTES, "it has over 16 MiB, and starts as no waveform or file of XRT does: check it")
                }
            };
            let mut content = BufReader::with_capacity(1 << 20, head.chain(content).take(limit));
            let mut copy = tempfile::tempfile().map_err(no_room)?;
            if io::copy(&mut content, &mut copy).map_err(no_room)? == limit {
                return Err(io::Error::other(problem));
            }
            let path = format!("/proc/{}/fd/{}", std::process::id(), copy.as_raw_fd());
            Ok((head.clone(), Some((copy, path.into()))))
        };
        (self.head, self.copy) = copy(content).map_err(Error::reading(&self.name))?;
        Ok(())
    }
}

/// A waveform, an xclbin, JSON or gzip, or text with a byte order mark.
fn may_be_large(head: &[u8]) -> bool {
    let starts: [&[u8]; 9] =
        [b"$", b"{", b"GHDLwave", FST_HEADER, b"\xfe", b"xclbin", b"\x1f\x8b", b"\xef\xbb\xbf", b"\xff\xfe"];
    starts.iter().any(|start| head.trim_ascii_start().starts_with(start))
}

fn no_room(error: io::Error) -> io::Error {
    use io::ErrorKind::{NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    if ![NotFound, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull].contains(&error.kind()) {
        return error;
    }
    io::Error::other(format!("a temporary copy cannot be made ({error}): set TMPDIR to a folder with room"))
}

fn head_of(content: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    content.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}
