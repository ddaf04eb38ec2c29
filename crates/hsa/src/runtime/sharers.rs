//! The session's processes that share memory, and so may end each other's kernels' waits.
//!
//! Each such *sharer* has a file, named by its id, in a folder of the session. While nothing in a sharer can go on, it
//! keeps writing its kernels' waits to that file. Further files mark each export that has been imported, and each
//! process whose wait a finding has told of.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use wavetrap_model::Related;
use wavetrap_run::session_folder;

use crate::locks::lock;

/// A sharer whose kernels wait writes its file several times within this.
const FRESH: Duration = Duration::from_secs(1);

/// After this, a process's wait is taken for a new one.
const NOTICE_HOLDS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Sharers {
    has_joined: AtomicBool,
    /// The processes whose kernels were last seen to wait with one of ours.
    waiting_along: Mutex<Vec<u32>>,
}

fn folder() -> Option<PathBuf> {
    Some(session_folder()?.join("sharers"))
}

fn file_of(process: u32) -> Option<PathBuf> {
    Some(folder()?.join(process.to_string()))
}

fn mark_of(inode: u64) -> Option<PathBuf> {
    Some(folder()?.join(format!("imported-{inode}")))
}

fn notice_for(process: u32) -> Option<PathBuf> {
    Some(folder()?.join(format!("deadlocked-{process}")))
}

fn is_younger(file: &Path, age: Duration) -> bool {
    file.metadata().and_then(|file| file.modified()).is_ok_and(|time| time.elapsed().unwrap_or_default() < age)
}

impl Sharers {
    /// This process shares memory from now on.
    pub fn join(&self) {
        if !self.has_joined.swap(true, SeqCst) {
            folder().map(fs::create_dir_all);
            self.tell(&[]);
        }
    }

    pub(super) fn has_joined(&self) -> bool {
        self.has_joined.load(SeqCst)
    }

    pub(super) fn note_import(&self, inode: u64) {
        self.join();
        mark_of(inode).map(|mark| fs::write(mark, ""));
    }

    pub(super) fn was_imported(&self, inode: u64) -> bool {
        mark_of(inode).is_some_and(|mark| mark.exists())
    }

    /// Their ids, in order. `None` if they cannot be known.
    pub(super) fn others(&self) -> Option<Vec<u32>> {
        let ids = fs::read_dir(folder()?).ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let mut others: Vec<u32> = ids.filter(|&id| id != std::process::id()).collect();
        others.sort_unstable();
        Some(others)
    }

    /// If this fails, the others take this process to be busy.
    pub(super) fn tell(&self, waits: &[Related]) {
        let Some((file, text)) = file_of(std::process::id()).zip(serde_json::to_vec(waits).ok()) else { return };
        let draft = file.with_extension(super::blocked::this_thread().to_string());
        let _ = fs::write(&draft, text).and_then(|()| fs::rename(draft, file));
    }

    pub(super) fn note_waiting_along(&self, processes: Vec<u32>) {
        *lock(&self.waiting_along) = processes;
    }

    /// This process has reported a deadlock, so those that wait with it need not.
    pub(super) fn announce_deadlock(&self) {
        folder().map(fs::create_dir_all);
        lock(&self.waiting_along).drain(..).filter_map(notice_for).for_each(|notice| _ = fs::write(notice, ""));
    }

    pub(super) fn is_in_reported_deadlock(&self) -> bool {
        notice_for(std::process::id()).is_some_and(|notice| is_younger(&notice, NOTICE_HOLDS))
    }

    /// Empty unless that process has just told of some.
    pub(super) fn waits_of(&self, process: u32) -> Vec<Related> {
        let read = |file: PathBuf| {
            is_younger(&file, FRESH).then_some(())?;
            serde_json::from_slice(&fs::read(file).ok()?).ok()
        };
        file_of(process).and_then(read).unwrap_or_default()
    }
}
