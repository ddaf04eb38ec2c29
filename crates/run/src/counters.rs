//! Numbers that a process leaves in the session's folder, for events that it cannot send a message about.
//!
//! Each is a file of eight bytes, which the process maps. So counting takes no lock and no descriptor, and the count
//! outlasts a process that is killed.

use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Copy)]
pub enum Counter {
    /// How often a process had something to say and no way to say it.
    Unheard,
    /// How many children, forked after `hsa_init`, have asked for work on the GPU.
    Forked,
    /// How many dispatches the process of this rank has put into its queues.
    Submitted(usize),
}

impl Counter {
    pub fn path(self, socket: &Path) -> PathBuf {
        socket.with_file_name(match self {
            Counter::Unheard => "unheard".into(),
            Counter::Forked => "forked".into(),
            Counter::Submitted(rank) => format!("submitted-{rank}"),
        })
    }

    pub(crate) fn create(self, socket: &Path) -> io::Result<()> {
        fs::write(self.path(socket), 0u64.to_ne_bytes())
    }

    /// Gives the final count, and removes the file.
    pub(crate) fn take(self, socket: &Path) -> u64 {
        let path = self.path(socket);
        let bytes = fs::read(&path).unwrap_or_default();
        let _ = fs::remove_file(path);
        bytes.try_into().map_or(0, u64::from_ne_bytes)
    }
}
