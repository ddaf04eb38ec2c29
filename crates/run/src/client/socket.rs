//! The socket to `wavetrap run`, in a process whose descriptors belong to the program.
//!
//! The program may close ours and use its number again. So the descriptor is recognised before each use, and a lost one
//! is replaced. If that fails too, a counter in memory that is shared with the session keeps the run from looking clean.

use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI32, AtomicU64, Ordering::Relaxed};
use std::{env, io, process};

use rustix::io::fcntl_dupfd_cloexec;

use super::counters;
use crate::counters::Counter;
use crate::protocol::{Channel, Client, Message, Settings, VERSION};

/// Clear of the standard streams, and of the numbers that programs and shells count on.
const LOWEST_DESCRIPTOR: RawFd = 200;

static DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);
static INODE: AtomicU64 = AtomicU64::new(0);

pub struct Socket {
    socket: PathBuf,
    client: Client,
    channel: Option<Channel>,
}

impl Socket {
    pub fn open(socket: PathBuf, client: Client) -> io::Result<(Socket, Settings)> {
        counters::UNHEARD.open(&Counter::Unheard.path(&socket))?;
        Socket::greet(socket, client).inspect_err(|_| counters::UNHEARD.add_one())
    }

    fn greet(socket: PathBuf, client: Client) -> io::Result<(Socket, Settings)> {
        counters::FORKED.open(&Counter::Forked.path(&socket))?;
        let mut channel = connect(&socket, client, false)?;
        let settings: Settings = channel.receive()?.ok_or(io::ErrorKind::UnexpectedEof)?;
        counters::SUBMITTED.open(&settings.submitted)?;
        Ok((Socket { socket, client, channel: Some(channel) }, settings))
    }

    /// Gives whether the session has got them.
    pub fn send(&mut self, messages: &[Message]) -> bool {
        let is_sent = self.try_to_send(messages) || {
            self.channel = connect(&self.socket, self.client, true).ok();
            self.try_to_send(messages)
        };
        if !is_sent {
            counters::UNHEARD.add_one();
        } else if let (Some(Message::Flush), Some(channel)) = (messages.last(), &mut self.channel) {
            let _ = channel.receive::<()>();
        }
        is_sent
    }

    fn try_to_send(&mut self, messages: &[Message]) -> bool {
        let is_sent = self.channel.as_mut().is_some_and(|channel| is_ours() && channel.send(messages).is_ok());
        if !is_sent {
            std::mem::forget(self.channel.take());
            close();
        }
        is_sent
    }
}

/// Also for a forked child, whose copy of the socket would keep the session waiting.
pub fn close() {
    if is_ours() {
        // SAFETY: the channel that has the descriptor is never used or dropped after this.
        unsafe { libc::close(DESCRIPTOR.swap(-1, Relaxed)) };
    }
}

fn is_ours() -> bool {
    socket_inode(DESCRIPTOR.load(Relaxed)) == Some(INODE.load(Relaxed))
}

fn socket_inode(descriptor: RawFd) -> Option<u64> {
    // SAFETY: the call fills in the structure, which is plain data.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        let is_socket = libc::fstat(descriptor, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFSOCK;
        is_socket.then_some(status.st_ino)
    }
}

fn connect(socket: &Path, client: Client, is_back: bool) -> io::Result<Channel> {
    let mut stream = UnixStream::connect(socket)?;
    if let Some(copy) = [LOWEST_DESCRIPTOR, 3].into_iter().find_map(|lowest| fcntl_dupfd_cloexec(&stream, lowest).ok())
    {
        stream = copy.into();
    }
    let mut channel = Channel::new(stream);
    let program = env::args_os().next().unwrap_or_default().display().to_string();
    channel.send(&[Message::Hello { version: VERSION.into(), id: process::id(), program, client, is_back }])?;
    INODE.store(socket_inode(channel.as_raw_fd()).unwrap_or(0), Relaxed);
    DESCRIPTOR.store(channel.as_raw_fd(), Relaxed);
    Ok(channel)
}
