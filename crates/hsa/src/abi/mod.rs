//! The exported C functions, by topic.
//!
//! Pointers arrive as [`Out`], [`In`] and [`Text`], which only a C caller can make. That caller promises what the HSA
//! specification asks: a pointer is null, or good for its type and length during the call. The `unsafe` blocks of the
//! functions are here, and rest on that promise.

mod batch;
mod executable;
mod image;
#[cfg(target_arch = "x86_64")]
mod libgomp;
mod mapping;
mod memory;
mod missing;
mod queue;
mod signal;
mod svm;
mod system;

use std::ffi::{CStr, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use wavetrap_run::client::messages;

use crate::runtime::{Runtime, note_hsa_call};
use crate::status::{Result, Status, require};
use crate::topology::Value;

#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    fn is_null(&self) -> bool {
        self.0.is_null()
    }

    fn set(&self, value: T) -> Result {
        // SAFETY: see the module.
        require(!self.is_null()).map(|()| unsafe { self.0.write_unaligned(value) })
    }

    /// Makes the value only if there is a place for it.
    fn set_with(&self, make: impl FnOnce() -> Result<T>) -> Result {
        require(!self.is_null())?;
        self.set(make()?)
    }

    /// For a result that the caller may do without.
    fn offer(&self, value: T) {
        let _ = self.set(value);
    }

    fn set_bytes(&self, bytes: &[u8]) -> Result {
        // SAFETY: see the module.
        require(!self.is_null()).map(|()| unsafe { self.0.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) })
    }

    /// `None` is an attribute that does not exist.
    fn answer(&self, value: Option<Value>) -> Result {
        self.set_bytes(&value.ok_or(Status::ERROR_INVALID_ARGUMENT)?.into_bytes())
    }
}

#[repr(transparent)]
struct In<T>(*const T);

impl<T: Copy> In<T> {
    fn get(&self) -> Result<T> {
        Ok(self.list(1)?[0])
    }

    fn list(&self, count: usize) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        require(!self.0.is_null() && self.0.is_aligned() && count <= isize::MAX as usize / size_of::<T>())?;
        // SAFETY: see the module.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }
}

#[repr(transparent)]
struct Text(*const c_char);

impl Text {
    fn get(&self) -> Result<String> {
        // SAFETY: see the module.
        require(!self.0.is_null()).map(|()| unsafe { CStr::from_ptr(self.0) }.to_string_lossy().into_owned())
    }
}

/// The caller's own pointer, which is only handed back.
type UserData = u64;
type Visitor = Option<extern "C" fn(u64, UserData) -> Status>;

fn visit(handles: impl IntoIterator<Item = u64>, visitor: Visitor, data: UserData) -> Result {
    let visitor = visitor.ok_or(Status::ERROR_INVALID_ARGUMENT)?;
    handles.into_iter().try_for_each(|handle| visitor(handle, data).into_result())
}

/// Runs the body of a function that needs `hsa_init` first.
fn call(body: impl FnOnce(&'static Runtime) -> Result) -> Status {
    guard(|| body(Runtime::get()?)).err().unwrap_or(Status::SUCCESS)
}

/// The same, for one that leads up to a dispatch.
fn call_for_work(body: impl FnOnce(&'static Runtime) -> Result) -> Status {
    Runtime::note_demand();
    call(body)
}

/// Runs the body of a function that has no status to return. A failure is told to the user, and gives `otherwise`.
fn call_for<T>(function: &str, otherwise: T, body: impl FnOnce(&'static Runtime) -> Result<T>) -> T {
    // Every packet begins with a look at the write index.
    if Runtime::is_forked() && function.contains("write_index") {
        Runtime::note_demand();
    }
    guard(|| body(Runtime::existing()?)).unwrap_or_else(|status| {
        if !Runtime::is_forked() {
            messages::warn(format!("{function} did nothing: {}", status.text().unwrap_or_default().to_string_lossy()));
        }
        otherwise
    })
}

fn guard<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static HAS_TOLD_OF_FORK: AtomicBool = AtomicBool::new(false);
    if Runtime::is_forked() {
        if !HAS_TOLD_OF_FORK.swap(true, Relaxed) {
            let text = "wavetrap: a process that was forked after hsa_init cannot use the GPU; fork earlier, or exec\n";
            // Rust's own way to write takes a lock.
            let _ = rustix::io::write(std::io::stderr(), text.as_bytes());
        }
        return Err(Status::ERROR_NOT_INITIALIZED);
    }
    note_hsa_call();
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| {
        messages::fail("wavetrap itself failed in an HSA call; please report this, with the message above".into());
        Err(Status::ERROR)
    })
}

/// Exports one body under each of its names. HSA has one for each memory order; we give all the strongest.
macro_rules! export {
    ([$($name:ident),+] $parameters:tt -> $result:ty, or $otherwise:expr, $body:expr) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> $result {
            $crate::abi::call_for(stringify!($name), $otherwise, $body)
        }
    )+};
    ([$($name:ident),+] $parameters:tt -> Status = $body:expr) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name $parameters -> Status {
            $body
        }
    )+};
}
use export;
