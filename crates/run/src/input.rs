//! Gives each of several runs of a program the same standard input.
//!
//! A file is rewound. What comes through a pipe or a socket is kept in a temporary file as it is passed on, and each run
//! gets that and then whatever follows. So input need not have ended before the first run, or ever. A terminal is left
//! alone: its user answers each run.

use std::fs::File;
use std::io::{self, ErrorKind, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::process::Stdio;

use rustix::event::{PollFd, PollFlags};

const CHUNK_BYTES: usize = 1 << 16;

pub(crate) enum Input {
    Inherited,
    File { file: File, start: u64 },
    Stream(Stream),
}

pub(crate) struct Stream {
    source: File,
    has_ended: bool,
    kept: File,
    kept_bytes: u64,
    /// Until this run has had all, or has closed its end.
    to_program: Option<PipeWriter>,
    given_bytes: u64,
}

impl Input {
    pub fn repeatable() -> io::Result<Input> {
        let Ok(mut file) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
            return Ok(Input::Inherited);
        };
        let kind = file.metadata()?.file_type();
        Ok(if kind.is_file() {
            Input::File { start: file.stream_position()?, file }
        } else if kind.is_fifo() || kind.is_socket() {
            let kept = tempfile::tempfile()?;
            Input::Stream(Stream {
                source: file,
                has_ended: false,
                kept,
                kept_bytes: 0,
                to_program: None,
                given_bytes: 0,
            })
        } else {
            Input::Inherited
        })
    }

    pub fn for_next_run(&mut self) -> io::Result<Stdio> {
        match self {
            Input::Inherited => Ok(Stdio::inherit()),
            Input::File { file, start } => file.seek(SeekFrom::Start(*start)).map(|_| Stdio::inherit()),
            Input::Stream(stream) => {
                let (reader, writer) = io::pipe()?;
                rustix::io::ioctl_fionbio(&writer, true)?;
                stream.to_program = Some(writer);
                stream.given_bytes = 0;
                Ok(reader.into())
            }
        }
    }

    /// What must be ready before [`Input::advance`].
    pub fn awaited(&self) -> Option<PollFd<'_>> {
        let Input::Stream(stream @ Stream { to_program: Some(pipe), .. }) = self else { return None };
        Some(match stream.needs_more() {
            true => PollFd::new(&stream.source, PollFlags::IN),
            false => PollFd::new(pipe, PollFlags::OUT),
        })
    }

    pub fn advance(&mut self) -> io::Result<()> {
        match self {
            Input::Stream(stream) if stream.needs_more() => stream.take(),
            Input::Stream(stream) => stream.give(),
            _ => Ok(()),
        }
    }
}

impl Stream {
    fn needs_more(&self) -> bool {
        self.given_bytes == self.kept_bytes && !self.has_ended
    }

    fn take(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        match self.source.read(&mut chunk) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => self.has_ended = true,
            Ok(bytes) => {
                self.kept.write_all(&chunk[..bytes])?;
                self.kept_bytes += bytes as u64;
            }
        }
        Ok(())
    }

    fn give(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        let bytes = self.kept.read_at(&mut chunk, self.given_bytes)?;
        match self.to_program.as_mut().filter(|_| bytes > 0).map(|pipe| pipe.write(&chunk[..bytes])) {
            Some(Ok(bytes)) => self.given_bytes += bytes as u64,
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {}
            Some(Err(_)) | None => self.to_program = None,
        }
        Ok(())
    }
}
