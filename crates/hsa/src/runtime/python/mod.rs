//! The Python call stack of this thread, if the process is CPython.
//!
//! CPython's functions for frames need the GIL, and ctypes and most extension modules release it round a call. Taking
//! it here could deadlock: this thread holds HIP's locks, and the thread with the GIL may be waiting for one. While the
//! interpreter shuts down, asking for it ends the thread.
//!
//! So only three functions of the stable ABI are called, which need no GIL, and the frames are read from memory, as
//! profilers do. They cannot change meanwhile, since their thread is here. Only a shutdown can free them under a daemon
//! thread. Therefore no read can crash, and the result counts only if the interpreter still runs afterwards.

mod layout;
mod lines;

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::Path;
use std::sync::OnceLock;

use wavetrap_model::Frame;

use super::own_memory::OwnMemory;
use crate::process::{file_at, name_starts};
use layout::{BYTES, LENGTH, Layout, Position, STRING_STATE, TYPE};

/// How the names of the libraries begin through which Python calls any C function.
const BRIDGES: [&str; 3] = ["libffi", "_ctypes", "_cffi_backend"];

struct Python {
    is_initialized: extern "C" fn() -> c_int,
    /// Null for a thread that Python does not know.
    thread_state: extern "C" fn() -> *mut c_void,
    code_type: u64,
    layout: Layout,
}

/// At most `most`, innermost first. Empty if there are none, or if they cannot be read.
pub fn frames(most: usize) -> Vec<Frame> {
    Python::get().and_then(|python| python.frames(most)).unwrap_or_default()
}

/// Whether this is the code of the interpreter, or of a library through which it calls C functions.
pub fn is_interpreter(address: u64) -> bool {
    let Some((python, file)) = Python::get().zip(file_at(address)) else { return false };
    BRIDGES.iter().any(|bridge| name_starts(Path::new(&file), bridge)) || file_at(python.code_type) == Some(file)
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}

/// # Safety
/// The function must take nothing, give a `T`, and be harmless on any thread at any time.
unsafe fn function<T>(name: &CStr) -> Option<extern "C" fn() -> T> {
    // SAFETY: the caller vouches for the type.
    symbol(name).map(|address| unsafe { std::mem::transmute(address) })
}

impl Python {
    /// The look-up runs unlocked, since a library's constructor can get here while it holds the loader's lock.
    fn get() -> Option<&'static Python> {
        static PYTHON: OnceLock<Option<Python>> = OnceLock::new();
        if PYTHON.get().is_none() {
            let _ = PYTHON.set(Python::look_up());
        }
        PYTHON.get()?.as_ref()
    }

    fn look_up() -> Option<Python> {
        // SAFETY: these are the types in Python's stable ABI, and the version is a static C string.
        unsafe {
            let version = CStr::from_ptr(function::<*const c_char>(c"Py_GetVersion")?());
            Some(Python {
                is_initialized: function(c"Py_IsInitialized")?,
                thread_state: function(c"PyGILState_GetThisThreadState")?,
                code_type: symbol(c"PyCode_Type")? as u64,
                layout: Layout::of(&version.to_string_lossy())?,
            })
        }
    }

    fn frames(&self, most: usize) -> Option<Vec<Frame>> {
        let is_running = || (self.is_initialized)() != 0;
        let thread = is_running().then(|| (self.thread_state)() as u64).filter(|&thread| thread != 0)?;
        let memory = OwnMemory::open()?;
        let follow = |from: u64, offset: &u64| memory.word(from.checked_add(*offset)?).filter(|&to| is_address(to));
        let innermost = self.layout.innermost.iter().try_fold(thread, follow);
        let chain = std::iter::successors(innermost, |&frame| follow(frame, &self.layout.caller));
        let frames = chain.take(most).filter_map(|frame| self.frame(&memory, frame)).collect();
        is_running().then_some(frames)
    }

    /// `None` for a frame that is not the program's, or that is not laid out as expected.
    fn frame(&self, memory: &OwnMemory, frame: u64) -> Option<Frame> {
        /// Lower ones are a thread, a generator and a frame object.
        const FIRST_INTERNAL_OWNER: u8 = 3;
        let layout = &self.layout;
        // From 3.14 on, the low bits of a frame's references are flags.
        let pointer = |at: u64| memory.word(at).map(|word| word & !7).filter(|&word| is_address(word));
        let code = pointer(frame + layout.code).filter(|code| pointer(code + TYPE) == Some(self.code_type))?;
        let table = pointer(code + layout.line_table)?;
        let table = memory.bytes(table + BYTES, memory.word(table + LENGTH)?)?;
        let distance = match layout.position {
            Position::Index(index) => lines::in_pairs(&table, memory.int(frame + index)?.try_into().ok()?)?,
            Position::Pointer { owner, .. } if memory.array(frame + owner)? >= [FIRST_INTERNAL_OWNER] => return None,
            Position::Pointer { instruction, bytecode, .. } => {
                lines::in_locations(&table, memory.word(frame + instruction)?.checked_sub(code + bytecode)? / 2)?
            }
        };
        let line = i64::from(memory.int(code + layout.first_line)?) + distance;
        Some(Frame {
            function: Some(self.string(memory, pointer(code + layout.name)?)?),
            file: Some(self.string(memory, pointer(code + layout.file)?)?),
            line: line.try_into().ok(),
            ..Frame::default()
        })
    }

    fn string(&self, memory: &OwnMemory, string: u64) -> Option<String> {
        let [state] = memory.array(string + STRING_STATE)?;
        let width = state >> 2 & 7;
        let is_compact = state & 0x20 != 0;
        let is_ascii = state & 0x40 != 0;
        if !is_compact || width == 0 {
            return None;
        }
        let start = string + if is_ascii { self.layout.ascii } else { self.layout.unicode };
        let bytes = memory.bytes(start, memory.word(string + LENGTH)?.checked_mul(width.into())?)?;
        let character = |bytes: &[u8]| {
            let number = bytes.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
            char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(bytes.chunks(width.into()).map(character).collect())
    }
}

/// Whether it can point to an object, so that adding a field's offset cannot overflow.
fn is_address(word: u64) -> bool {
    (1..1 << 63).contains(&word)
}
