//! The C library's own functions, where this library stands in for them.

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::{FILE, iovec, msghdr, pid_t, sighandler_t, sigset_t};

pub type Text = *const c_char;
/// Ends with a null pointer.
pub type List = *const Text;

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = real::find_all;

macro_rules! stand_ins {
    ($($name:ident $parameters:tt -> $result:ty = $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name $parameters -> $result {
            // SAFETY: the caller keeps the rules of the C library's function, which gets the same or a valid copy.
            unsafe { $body }
        }
    )+};
}
pub(crate) use stand_ins;

macro_rules! real_functions {
    ($($name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)+) => {
        pub mod real {
            use super::*;

            $(mod $name {
                pub static ADDRESS: super::AtomicPtr<super::c_void> = super::AtomicPtr::new(std::ptr::null_mut());
            }

            pub unsafe fn $name($($parameter: $type),*) -> $result {
                let address = find(&$name::ADDRESS, concat!(stringify!($name), "\0"));
                // SAFETY: the C library has this function, with this signature, and the caller keeps its rules.
                unsafe {
                    let function: unsafe extern "C-unwind" fn($($type),*) -> $result = std::mem::transmute(address);
                    function($($parameter),*)
                }
            })+

            /// Ahead of time, since the search takes a lock that a forked child may never get.
            pub extern "C" fn find_all() {
                $(find(&$name::ADDRESS, concat!(stringify!($name), "\0"));)+
            }
        }
    };
}

real_functions! {
    execve(path: Text, words: List, environment: List) -> c_int;
    execvpe(name: Text, words: List, environment: List) -> c_int;
    fexecve(file: c_int, words: List, environment: List) -> c_int;
    posix_spawn(id: *mut c_int, path: Text, actions: Text, attributes: Text, words: List, environment: List) -> c_int;
    posix_spawnp(id: *mut c_int, name: Text, actions: Text, attributes: Text, words: List, environment: List) -> c_int;
    system(command: Text) -> c_int;
    popen(command: Text, mode: Text) -> *mut c_void;

    open64(path: Text, flags: c_int, mode: c_uint) -> c_int;
    __open_2(path: Text, flags: c_int) -> c_int;
    openat64(folder: c_int, path: Text, flags: c_int, mode: c_uint) -> c_int;
    __openat_2(folder: c_int, path: Text, flags: c_int) -> c_int;
    fopen64(path: Text, mode: Text) -> *mut FILE;
    opendir(path: Text) -> *mut c_void;
    chdir(path: Text) -> c_int;
    access(path: Text, mode: c_int) -> c_int;
    faccessat(folder: c_int, path: Text, mode: c_int, flags: c_int) -> c_int;
    realpath(path: Text, result: u64) -> u64;
    __realpath_chk(path: Text, result: u64, room: usize) -> u64;
    readlink(path: Text, result: u64, room: usize) -> isize;
    getxattr(path: Text, name: Text, result: u64, room: usize) -> isize;
    lgetxattr(path: Text, name: Text, result: u64, room: usize) -> isize;
    statx(folder: c_int, path: Text, flags: c_int, mask: c_uint, result: u64) -> c_int;

    read(file: c_int, to: u64, size: usize) -> isize;
    __read_chk(file: c_int, to: u64, size: usize, room: usize) -> isize;
    pread64(file: c_int, to: u64, size: usize, at: i64) -> isize;
    __pread64_chk(file: c_int, to: u64, size: usize, at: i64, room: usize) -> isize;
    recv(socket: c_int, to: u64, size: usize, flags: c_int) -> isize;
    __recv_chk(socket: c_int, to: u64, size: usize, room: usize, flags: c_int) -> isize;
    recvfrom(socket: c_int, to: u64, size: usize, flags: c_int, sender: u64, length: u64) -> isize;
    getrandom(to: u64, size: usize, flags: c_uint) -> isize;
    readv(file: c_int, list: *const iovec, count: c_int) -> isize;
    preadv64(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize;
    recvmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize;
    fread(to: u64, size: usize, count: usize, stream: *mut FILE) -> usize;
    fread_unlocked(to: u64, size: usize, count: usize, stream: *mut FILE) -> usize;
    __fread_chk(to: u64, room: usize, size: usize, count: usize, stream: *mut FILE) -> usize;
    write(file: c_int, from: u64, size: usize) -> isize;
    pwrite64(file: c_int, from: u64, size: usize, at: i64) -> isize;
    send(socket: c_int, from: u64, size: usize, flags: c_int) -> isize;
    sendto(socket: c_int, from: u64, size: usize, flags: c_int, receiver: u64, length: c_uint) -> isize;
    writev(file: c_int, list: *const iovec, count: c_int) -> isize;
    pwritev64(file: c_int, list: *const iovec, count: c_int, at: i64) -> isize;
    sendmsg(socket: c_int, message: *const msghdr, flags: c_int) -> isize;
    fwrite(from: u64, size: usize, count: usize, stream: *mut FILE) -> usize;
    fwrite_unlocked(from: u64, size: usize, count: usize, stream: *mut FILE) -> usize;
    process_vm_readv(
        process: pid_t, local: *const iovec, count: usize, remote: *const iovec, parts: usize, flags: u64
    ) -> isize;
    process_vm_writev(
        process: pid_t, local: *const iovec, count: usize, remote: *const iovec, parts: usize, flags: u64
    ) -> isize;
    aio_read64(request: *const libc::aiocb) -> c_int;
    aio_write64(request: *const libc::aiocb) -> c_int;
    lio_listio64(mode: c_int, list: *const *const libc::aiocb, count: c_int, event: u64) -> c_int;
    aio_return64(request: *const libc::aiocb) -> isize;
    syscall(number: c_long, a: u64, b: u64, c: usize, d: u64, e: u64, f: u64) -> isize;
    sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    signal(number: c_int, handler: sighandler_t) -> sighandler_t;
    __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t;
    pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
    sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int;
    sigsuspend(mask: *const sigset_t) -> c_int;
    pthread_create(thread: u64, attributes: u64, start: u64, argument: u64) -> c_int;

    malloc(size: usize) -> u64;
    calloc(count: usize, each: usize) -> u64;
    realloc(address: u64, size: usize) -> u64;
    memalign(alignment: usize, size: usize) -> u64;
    aligned_alloc(alignment: usize, size: usize) -> u64;
    valloc(size: usize) -> u64;
    posix_memalign(result: *mut u64, alignment: usize, size: usize) -> c_int;
    free(address: u64) -> ();
    munmap(address: u64, size: usize) -> c_int;
}

/// `name` ends with a zero.
fn find(address: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if address.load(Relaxed).is_null() {
        // SAFETY: the call only looks the name up.
        address.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
    }
    address.load(Relaxed)
}
