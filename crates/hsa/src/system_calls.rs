//! Keeps system calls working on the pages that the `watch` protects, and shows it what they read and write.
//!
//! The library is preloaded, so these functions stand in for the C library's. On other memory they cost one look at a
//! table.

use std::ffi::{c_int, c_long, c_uint};
use std::fs::File;
use std::os::unix::fs::FileExt;

use libc::{FILE, iovec, msghdr, pid_t};

use crate::async_io;
use crate::c_library::{real, stand_ins};
use crate::runtime::watch::{self, Loan};
use crate::runtime::{OwnMemory, Runtime};

/// What a call does with the program's memory.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Sends,
    Receives,
}
use Use::{Receives, Sends};

fn loan(address: u64, size: usize) -> Option<Loan> {
    Loan::of(address..address.saturating_add(size as u64))
}

/// `call` gives the number of bytes that it has moved, or -1. `parts` are the sizes of its buffers, and their loans.
fn lent(what: Use, parts: &[(usize, Option<Loan>)], call: impl FnOnce() -> isize) -> isize {
    let judge = |mut left: usize| {
        let error = errno::errno();
        for (size, loan) in parts {
            loan.iter().for_each(|loan| loan.judge(left as u64, what == Receives));
            left = left.saturating_sub(*size);
        }
        errno::set_errno(error);
    };
    // What is sent is judged first, since the receiver may answer, and the buffer be used anew, before the call returns.
    if what == Sends {
        judge(usize::MAX);
    }
    let result = call();
    if what == Receives {
        judge(result.max(0) as usize);
    }
    result
}

fn with_bytes(what: Use, address: u64, size: usize, call: impl FnOnce() -> isize) -> isize {
    match loan(address, size) {
        None => call(),
        loan => lent(what, &[(size, loan)], call),
    }
}

/// # Safety
/// The list is null, or has so many entries.
unsafe fn entries<'a>(list: *const iovec, count: usize) -> &'a [iovec] {
    const MOST: usize = 1024;
    // SAFETY: the caller vouches for it. The kernel refuses a longer one without reading it.
    if list.is_null() || count > MOST { &[] } else { unsafe { std::slice::from_raw_parts(list, count) } }
}

/// # Safety
/// As for [`entries`].
unsafe fn with_list(what: Use, list: *const iovec, count: usize, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the caller vouches for the list.
    let entries = if watch::is_on() { unsafe { entries(list, count) } } else { &[] };
    let part = |entry: &iovec| (entry.iov_len, loan(entry.iov_base as u64, entry.iov_len));
    // A signal handler may make the call, so nothing is allocated without need.
    if entries.iter().all(|entry| part(entry).1.is_none()) {
        return call();
    }
    lent(what, &entries.iter().map(part).collect::<Vec<_>>(), call)
}

/// # Safety
/// The message is null or valid.
unsafe fn with_message(what: Use, message: *const msghdr, call: impl FnOnce() -> isize) -> isize {
    // SAFETY: the caller vouches for it, and so for its list.
    unsafe {
        match message.as_ref() {
            Some(message) => with_list(what, message.msg_iov, message.msg_iovlen, call),
            None => call(),
        }
    }
}

/// `call` gives the number of items that it has moved.
///
/// # Safety
/// The stream is open.
unsafe fn with_items(
    what: Use,
    address: u64,
    [size, count]: [usize; 2],
    stream: *mut FILE,
    call: impl FnOnce() -> usize,
) -> usize {
    unsafe extern "C" {
        fn __fbufsize(stream: *mut FILE) -> usize;
    }
    let bytes = size.saturating_mul(count);
    // SAFETY: the caller vouches for the stream. What is smaller than its buffer is copied by instructions.
    if !watch::is_on() || bytes == 0 || bytes < unsafe { __fbufsize(stream) } {
        return call();
    }
    with_bytes(what, address, bytes, || (call() * size) as isize) as usize / size
}

/// MPI copies a message straight out of the other rank's memory, or into it. That fails on a page which the other rank
/// protects. Its file in `/proc` needs the same rights, and takes no notice of the protection.
///
/// # Safety
/// As for [`entries`], and the local buffers are valid.
unsafe fn across_processes(
    what: Use,
    process: pid_t,
    [(local, local_count), (remote, remote_count)]: [(*const iovec, usize); 2],
    call: impl FnOnce() -> isize,
) -> isize {
    // SAFETY: the caller vouches for both lists.
    let [ours, theirs] = unsafe { [entries(local, local_count), entries(remote, remote_count)] };
    let through_file = || {
        let memory = File::options().read(true).write(what == Sends).open(format!("/proc/{process}/mem")).ok()?;
        let own = OwnMemory::open()?;
        let mut bytes = Vec::new();
        let size = total(ours).min(total(theirs));
        for entry in if what == Sends { ours } else { theirs } {
            let start = bytes.len();
            bytes.resize(size.min(start.saturating_add(entry.iov_len)), 0);
            if what == Sends { own.file() } else { &memory }
                .read_exact_at(&mut bytes[start..], entry.iov_base as u64)
                .ok()?;
        }
        let mut rest = &bytes[..];
        for entry in if what == Sends { theirs } else { ours } {
            let part = rest.split_off(..entry.iov_len.min(rest.len()))?;
            if what == Sends {
                memory.write_all_at(part, entry.iov_base as u64).ok()?;
            } else {
                // SAFETY: the caller vouches for the local buffers.
                unsafe { entry.iov_base.cast::<u8>().copy_from(part.as_ptr(), part.len()) };
            }
        }
        Some(size as isize)
    };
    let whole = || {
        let result = call();
        let error = errno::errno();
        let is_cut_short =
            if result < 0 { error.0 == libc::EFAULT } else { (result as usize) < total(ours).min(total(theirs)) };
        // Only a process that uses a GPU is taken to have peers that do.
        let retried = (is_cut_short && Runtime::existing().is_ok()).then(through_file).flatten();
        errno::set_errno(error);
        retried.unwrap_or(result)
    };
    // SAFETY: the caller vouches for the list.
    unsafe { with_list(what, local, local_count, whole) }
}

fn total(entries: &[iovec]) -> usize {
    entries.iter().map(|entry| entry.iov_len).fold(0, usize::saturating_add)
}

stand_ins! {
    read(file: c_int, to: u64, size: usize) -> isize = with_bytes(Receives, to, size, || real::read(file, to, size));
    __read_chk(file: c_int, to: u64, size: usize, room: usize) -> isize =
        with_bytes(Receives, to, size, || real::__read_chk(file, to, size, room));
    pread(file: c_int, to: u64, size: usize, at: i64) -> isize = pread64(file, to, size, at);
    pread64(file: c_int, to: u64, size: usize, at: i64) -> isize =
        with_bytes(Receives, to, size, || real::pread64(file, to, size, at));
    __pread_chk(file: c_int, to: u64, size: usize, at: i64, room: usize) -> isize = __pread64_chk(file, to, size, at, room);
    __pread64_chk(file: c_int, to: u64, size: usize, at: i64, room: usize) -> isize =
        with_bytes(Receives, to, size, || real::__pread64_chk(file, to, size, at, room));
    recv(socket: c_int, to: u64, size: usize, flags: c_int) -> isize =
        with_bytes(Receives, to, size, || real::recv(socket, to, size, flags));
    __recv_chk(socket: c_int, to: u64, size: usize, room: usize, flags: c_int) -> isize =
        with_bytes(Receives, to, size, || real::__recv_chk(socket, to, size, room, flags));
    recvfrom(socket: c_int, to: u64, size: usize, flags: c_int, sender: u64, length: u64) -> isize =
        with_bytes(Receives, to, size, || real::recvfrom(socket, to, size, flags, sender, length));
    getrandom(to: u64, size: usize, flags: c_uint) -> isize =
        with_bytes(Receives, to, size, || real::getrandom(to, size, flags));
    readv(file: c_int, list: *const iovec, count: c_int) -> isize =
        with_list(Receives, list, count as usize, || real::readv(file, list, count));
    preadv(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize = preadv64(file, list, count, at);
    preadv64(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize =
        with_list(Receives, list, count as usize, || real::preadv64(file, list, count, at));
    recvmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize =
        with_message(Receives, message, || real::recvmsg(socket, message, flags));
    fread(to: u64, size: usize, count: usize, stream: *mut FILE) -> usize =
        with_items(Receives, to, [size, count], stream, || real::fread(to, size, count, stream));
    fread_unlocked(to: u64, size: usize, count: usize, stream: *mut FILE) -> usize =
        with_items(Receives, to, [size, count], stream, || real::fread_unlocked(to, size, count, stream));
    __fread_chk(to: u64, room: usize, size: usize, count: usize, stream: *mut FILE) -> usize =
        with_items(Receives, to, [size, count], stream, || real::__fread_chk(to, room, size, count, stream));

    write(file: c_int, from: u64, size: usize) -> isize = with_bytes(Sends, from, size, || real::write(file, from, size));
    pwrite(file: c_int, from: u64, size: usize, at: i64) -> isize = pwrite64(file, from, size, at);
    pwrite64(file: c_int, from: u64, size: usize, at: i64) -> isize =
        with_bytes(Sends, from, size, || real::pwrite64(file, from, size, at));
    send(socket: c_int, from: u64, size: usize, flags: c_int) -> isize =
        with_bytes(Sends, from, size, || real::send(socket, from, size, flags));
    sendto(socket: c_int, from: u64, size: usize, flags: c_int, receiver: u64, length: c_uint) -> isize =
        with_bytes(Sends, from, size, || real::sendto(socket, from, size, flags, receiver, length));
    writev(file: c_int, list: *const iovec, count: c_int) -> isize =
        with_list(Sends, list, count as usize, || real::writev(file, list, count));
    pwritev(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize = pwritev64(file, list, count, at);
    pwritev64(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize =
        with_list(Sends, list, count as usize, || real::pwritev64(file, list, count, at));
    sendmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize =
        with_message(Sends, message, || real::sendmsg(socket, message, flags));
    fwrite(from: u64, size: usize, count: usize, stream: *mut FILE) -> usize =
        with_items(Sends, from, [size, count], stream, || real::fwrite(from, size, count, stream));
    fwrite_unlocked(from: u64, size: usize, count: usize, stream: *mut FILE) -> usize =
        with_items(Sends, from, [size, count], stream, || real::fwrite_unlocked(from, size, count, stream));

    process_vm_readv(
        process: pid_t, local: *const iovec, count: usize, remote: *const iovec, parts: usize, flags: u64
    ) -> isize =
        across_processes(Receives, process, [(local, count), (remote, parts)], || {
            real::process_vm_readv(process, local, count, remote, parts, flags)
        });
    process_vm_writev(
        process: pid_t, local: *const iovec, count: usize, remote: *const iovec, parts: usize, flags: u64
    ) -> isize =
        across_processes(Sends, process, [(local, count), (remote, parts)], || {
            real::process_vm_writev(process, local, count, remote, parts, flags)
        });

    // It is variadic, but its arguments come in the same places.
    syscall(number: c_long, a: u64, b: u64, c: usize, d: u64, e: u64, f: u64) -> isize = {
        let call = || real::syscall(number, a, b, c, d, e, f);
        match number {
            libc::SYS_read | libc::SYS_pread64 | libc::SYS_recvfrom => with_bytes(Receives, b, c, call),
            libc::SYS_write | libc::SYS_pwrite64 | libc::SYS_sendto => with_bytes(Sends, b, c, call),
            libc::SYS_io_submit => {
                let _loans = async_io::loans_for_kernel(c as _, b as isize);
                call()
            }
            _ => call(),
        }
    };
}
