//! As `system_calls`, for reads and writes that go on after their call has returned. Each is judged when it is asked for.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;

use libc::aiocb;

use crate::c_library::{real, stand_ins};
use crate::locks::lock;
use crate::runtime::watch::{self, Loan};

/// By the address of their request. Its pages stay open until the program takes its result.
static LOANS: Mutex<BTreeMap<usize, Loan>> = Mutex::new(BTreeMap::new());

fn judged_loan(address: u64, size: u64, writes_memory: bool) -> Option<Loan> {
    Loan::of(address..address.saturating_add(size)).inspect(|loan| loan.judge(size, writes_memory))
}

/// # Safety
/// The request is null or valid.
unsafe fn begin(request: *const aiocb, operation: impl FnOnce(&aiocb) -> c_int) {
    // SAFETY: the caller vouches for it.
    let Some(fields) = (unsafe { request.as_ref() }) else { return };
    let operation = operation(fields);
    if matches!(operation, libc::LIO_READ | libc::LIO_WRITE)
        && let Some(loan) = judged_loan(fields.aio_buf as u64, fields.aio_nbytes as u64, operation == libc::LIO_READ)
    {
        lock(&LOANS).insert(request.addr(), loan);
    }
}

/// The start of the kernel's `iocb`.
#[repr(C)]
pub struct KernelRequest {
    _tags: [u64; 2],
    operation: u16,
    _priority_and_file: [u16; 3],
    address: u64,
    size: u64,
}

/// For `io_submit`, which copies the bytes or pins their pages before it returns.
///
/// # Safety
/// The list is null, or has so many valid entries.
pub unsafe fn loans_for_kernel(list: *const *const KernelRequest, count: isize) -> Vec<Loan> {
    const READ: u16 = 0;
    const WRITE: u16 = 1;
    let count = if watch::is_on() && !list.is_null() { count } else { 0 };
    // SAFETY: the caller vouches for them.
    let requests = (0..count).filter_map(|index| unsafe { list.offset(index).read().as_ref() });
    let transfers = requests.filter(|request| matches!(request.operation, READ | WRITE));
    transfers.filter_map(|request| judged_loan(request.address, request.size, request.operation == READ)).collect()
}

stand_ins! {
    aio_read(request: *const aiocb) -> c_int = aio_read64(request);
    aio_read64(request: *const aiocb) -> c_int = {
        begin(request, |_| libc::LIO_READ);
        real::aio_read64(request)
    };
    aio_write(request: *const aiocb) -> c_int = aio_write64(request);
    aio_write64(request: *const aiocb) -> c_int = {
        begin(request, |_| libc::LIO_WRITE);
        real::aio_write64(request)
    };
    lio_listio(mode: c_int, list: *const *const aiocb, count: c_int, event: u64) -> c_int =
        lio_listio64(mode, list, count, event);
    lio_listio64(mode: c_int, list: *const *const aiocb, count: c_int, event: u64) -> c_int = {
        (0..count as isize).for_each(|index| begin(list.offset(index).read(), |request| request.aio_lio_opcode));
        real::lio_listio64(mode, list, count, event)
    };
    aio_return(request: *const aiocb) -> isize = aio_return64(request);
    // A signal handler may call this, so it waits for no lock. The loan then ends with the request's next use.
    aio_return64(request: *const aiocb) -> isize = {
        let loan = LOANS.try_lock().ok().and_then(|mut loans| loans.remove(&request.addr()));
        drop(loan);
        real::aio_return64(request)
    };
}
