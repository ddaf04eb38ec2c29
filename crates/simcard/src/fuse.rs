//! Serves a [`Driver`] through FUSE. With direct I/O, offsets and ioctls arrive as the caller sent them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fuser::{
    BackgroundSession, Config, Errno, FileAttr, FileHandle, FileType, Filesystem, FopenFlags, Generation, INodeNo,
    IoctlFlags, LockOwner, OpenFlags, ReplyAttr, ReplyData, ReplyDirectory, ReplyEntry, ReplyIoctl, ReplyOpen,
    ReplyWrite, Request, WriteFlags,
};
use tempfile::TempDir;

use crate::Driver;

const KEEP: Duration = Duration::from_secs(3600);

/// A stand-in for `/sys`, in a temporary folder, until this is dropped.
pub struct Mount {
    _session: BackgroundSession,
    folder: TempDir,
}

impl Mount {
    pub fn sys(&self) -> &Path {
        self.folder.path()
    }

    pub fn debugfs(&self) -> PathBuf {
        self.sys().join("kernel/debug")
    }
}

impl Driver {
    /// Fails where FUSE is not available. Which files exist is settled now.
    pub fn mount(&self) -> io::Result<Mount> {
        let files: BTreeSet<PathBuf> = self.state().tree().into_keys().map(PathBuf::from).collect();
        let paths: BTreeSet<&Path> = files.iter().flat_map(|file| file.ancestors()).collect();
        let kind = |path| if files.contains(path) { FileType::RegularFile } else { FileType::Directory };
        let nodes = paths.into_iter().map(|path| (path.to_owned(), kind(path))).collect();
        let folder = tempfile::tempdir()?;
        let session = fuser::spawn_mount(Tree { driver: self.clone(), nodes }, folder.path(), &Config::default())?;
        Ok(Mount { _session: session, folder })
    }
}

struct Tree {
    driver: Driver,
    /// By inode number, from 1. The root's empty path sorts first.
    nodes: Vec<(PathBuf, FileType)>,
}

impl Tree {
    fn path(&self, inode: INodeNo) -> &Path {
        &self.nodes[inode.0 as usize - 1].0
    }

    fn children(&self, parent: INodeNo) -> impl Iterator<Item = (INodeNo, FileType, &OsStr)> {
        let inside = (1..).zip(&self.nodes).filter(move |(_, (path, _))| path.parent() == Some(self.path(parent)));
        inside.map(|(inode, (path, kind))| (INodeNo(inode), *kind, path.file_name().unwrap()))
    }

    fn attributes(&self, request: &Request, ino: INodeNo) -> FileAttr {
        let [atime, mtime, ctime, crtime] = [UNIX_EPOCH; 4];
        let kind = self.nodes[ino.0 as usize - 1].1;
        let uid = request.uid().unwrap_or(0);
        let gid = request.gid().unwrap_or(0);
        // As in debugfs, only a ring has a size.
        let ring = self.path(ino).to_str().and_then(|path| path.split_once("amdgpu_ring_"));
        let size = ring.map_or(0, |(_, name)| 12 + 4 * self.driver.state().gpu.rings[name].words.len() as u64);
        let blocks = 0;
        let perm = 0o700;
        let nlink = 1;
        let rdev = 0;
        let blksize = 4096;
        let flags = 0;
        FileAttr { ino, size, blocks, atime, mtime, ctime, crtime, kind, perm, nlink, uid, gid, rdev, blksize, flags }
    }
}

impl Filesystem for Tree {
    fn lookup(&self, request: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        match self.children(parent).find(|child| child.2 == name) {
            Some((inode, ..)) => reply.entry(&KEEP, &self.attributes(request, inode), Generation(0)),
            None => reply.error(Errno::ENOENT),
        }
    }

    fn getattr(&self, request: &Request, inode: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        reply.attr(&KEEP, &self.attributes(request, inode));
    }

    fn readdir(&self, _: &Request, inode: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectory) {
        for (next, (child, kind, name)) in (1..).zip(self.children(inode)).skip(offset as usize) {
            if reply.add(child, next, kind, name) {
                break;
            }
        }
        reply.ok();
    }

    fn open(&self, _: &Request, inode: INodeNo, _: OpenFlags, _: bool, reply: ReplyOpen) {
        match self.driver.state().open(&self.path(inode).to_string_lossy()) {
            Ok(handle) => reply.opened(FileHandle(handle as u64), FopenFlags::FOPEN_DIRECT_IO),
            Err(error) => reply.error(Errno::from_i32(error)),
        }
    }

    fn read(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        match self.driver.state().read(file.0 as usize, offset, size as usize) {
            Ok(bytes) => reply.data(&bytes),
            Err(error) => reply.error(Errno::from_i32(error)),
        }
    }

    fn write(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        match self.driver.state().write(file.0 as usize, offset, bytes) {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(error) => reply.error(Errno::from_i32(error)),
        }
    }

    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        file: FileHandle,
        _: IoctlFlags,
        request: u32,
        bytes: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        let words: Vec<u32> = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
        match self.driver.state().ioctl(file.0 as usize, request, &words) {
            Ok(()) => reply.ioctl(0, bytes),
            Err(error) => reply.error(Errno::from_i32(error)),
        }
    }
}
