//! What a process and the session say to each other, as a line of JSON each.
//!
//! Both ends are of one build, and nothing here is stored, so the format is free to change.

use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{SendFlags, send};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wavetrap_model::Snapshot;
use wavetrap_system::{Options, Update};

/// The environment variable that holds the path of the session's socket.
pub const SOCKET_VARIABLE: &str = "WAVETRAP_SOCKET";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The answer to a process's first [`Message::Hello`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    pub options: Options,
    /// `None` lets the process choose from the code that it has.
    pub target: Option<String>,
    pub colour: bool,
    /// Whether the report is to list every dispatch. Otherwise they are only counted, and take no memory.
    pub lists_dispatches: bool,
    /// The process's own [`Counter::Submitted`](crate::counters::Counter::Submitted).
    pub submitted: PathBuf,
    /// Under `python -m wavetrap`.
    pub python: Option<PythonSettings>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PythonSettings {
    /// Of an autotuner, for each key.
    pub most_configurations: Option<u32>,
}

/// What runs the kernels in a process. One process may have both, and each has a connection of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Client {
    #[default]
    Runtime,
    Python,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Hello {
        version: String,
        id: u32,
        program: String,
        client: Client,
        /// It has lost an earlier connection.
        is_back: bool,
    },
    /// Which chip the process has taken, with no `--target` to say it, and why.
    Chose {
        chip: String,
        reason: String,
    },
    Began {
        kernel: String,
    },
    Progress {
        kernel: String,
        groups_finished: u64,
        groups: u64,
        instructions: u64,
        elapsed: Duration,
    },
    Stopped(Box<Snapshot>),
    Report(Box<Update>),
    /// It follows the report that has the dispatch.
    Ended {
        kernel: String,
        is_checked: bool,
    },
    /// The program did something wrong, or asked for something that we lack, and was told so.
    Warning(String),
    /// We could not do what a card would have done, so the run is no success.
    Failure(String),
    /// A file could not be written. The run fails, though all was checked.
    Unsaved(String),
    /// The process's code is for other chips. That is a gap, unless it runs some kernel after all.
    NoCode(String),
    /// The process has looked for leaks.
    LeaksChecked,
    /// All that `--profile` has to show so far.
    Profile(String),
    /// An autotuner has run so many of its configurations.
    Tuned {
        tried: u64,
        offered: u64,
    },
    /// The process goes on, and runs no more kernels.
    Goodbye,
    /// Is answered with `()` once everything before it has been shown.
    Flush,
}

pub struct Channel(BufReader<UnixStream>);

impl Channel {
    pub fn new(stream: UnixStream) -> Channel {
        Channel(BufReader::with_capacity(1 << 16, stream))
    }

    pub fn send<T: Serialize>(&mut self, values: &[T]) -> io::Result<()> {
        let mut lines = Vec::with_capacity(1024);
        for value in values {
            serde_json::to_writer(&mut lines, value)?;
            lines.push(b'\n');
        }
        let mut rest = &lines[..];
        while !rest.is_empty() {
            // A plain write would raise SIGPIPE in the user's program if the session has gone.
            let sent = retry_on_intr(|| send(self.socket(), rest, SendFlags::NOSIGNAL))?;
            rest = &rest[sent..];
        }
        Ok(())
    }

    /// Gives `None` when the other end has gone, even in the middle of a line.
    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let mut line = Vec::new();
        match self.0.read_until(b'\n', &mut line) {
            Ok(_) if line.ends_with(b"\n") => Ok(Some(serde_json::from_slice(&line)?)),
            Err(error) if error.kind() != io::ErrorKind::ConnectionReset => Err(error),
            _ => Ok(None),
        }
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.0.get_ref().as_fd()
    }

    /// The id of the process at the other end. It is 0 in another namespace of ids, which `rustix` cannot express.
    pub(crate) fn peer(&self) -> Option<u32> {
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut size = size_of::<libc::ucred>() as _;
        let socket = self.as_raw_fd();
        let place = (&raw mut peer).cast();
        // SAFETY: the pointer and the size are those of one structure.
        let is_known = unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, place, &mut size) } == 0;
        is_known.then_some(peer.pid as u32)
    }

    /// What has arrived can still be received, and then the end follows.
    pub(crate) fn refuse_more(&self) {
        let _ = self.0.get_ref().shutdown(Shutdown::Read);
    }

    /// Whether more has been read from the socket than has been received.
    pub(crate) fn has_more(&self) -> bool {
        !self.0.buffer().is_empty()
    }
}

impl AsRawFd for Channel {
    fn as_raw_fd(&self) -> RawFd {
        self.0.get_ref().as_raw_fd()
    }
}
