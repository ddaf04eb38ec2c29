//! Where the host allocated and freed a buffer. Of native code only addresses are kept, and names and lines are read
//! for a finding. Python's frames are gone by then, so they are read at once.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use wavetrap_model::Frame;

use super::own_memory::OwnMemory;
use super::python;
use crate::locks::lock;
use crate::process::{HIP_LIBRARY, file_at, function_at, name_starts, offset_in_file};

/// Of their frames, only the one that the program called is of interest.
const RUNTIMES: [&str; 5] = ["libhsa", "libamdhip64", "libamdocl64", "libgomp", "libomptarget"];
const FRAMES_SHOWN: usize = 256;
/// Enough to get out of the runtimes. An interpreter's stack is far deeper, and each frame takes time.
pub const FRAMES_SEARCHED: usize = 64;

/// The answers to one question about return addresses, since the loader searches a library's symbols one by one.
pub struct Answers(Mutex<BTreeMap<u64, bool>>);

impl Answers {
    pub const fn new() -> Answers {
        Answers(Mutex::new(BTreeMap::new()))
    }

    /// `look_up` runs unlocked, since a library's constructor can get here while it holds the loader's lock.
    pub fn get_or(&self, address: u64, look_up: impl FnOnce() -> bool) -> bool {
        if let Some(&answer) = lock(&self.0).get(&address) {
            return answer;
        }
        let answer = look_up();
        lock(&self.0).insert(address, answer);
        answer
    }
}

pub fn capture() -> Box<dyn Fn() -> Vec<Frame> + Send + Sync> {
    capture_from(return_addresses(FRAMES_SHOWN))
}

/// In a signal handler: the return addresses of the code that was interrupted at `instruction`, from that on. The
/// C library's own frames are left out at the start.
pub fn interrupted_at(instruction: u64) -> Vec<u64> {
    let callers = return_addresses(FRAMES_SHOWN).into_iter().skip_while(|&address| address != instruction).skip(1);
    // A line is looked up for the byte before a return address.
    [instruction + 1].into_iter().chain(callers).skip_while(|&address| is_in(address, &["libc.so"])).collect()
}

pub fn capture_from(addresses: Vec<u64>) -> Box<dyn Fn() -> Vec<Frame> + Send + Sync> {
    let in_python = python::frames(FRAMES_SHOWN);
    let frames = OnceLock::new();
    Box::new(move || frames.get_or_init(|| resolve(&addresses, &in_python)).clone())
}

/// Python's frames take the place of the interpreter's, and of all that lies beyond.
fn resolve(addresses: &[u64], in_python: &[Frame]) -> Vec<Frame> {
    let native = addresses.iter().take_while(|&&address| in_python.is_empty() || !python::is_interpreter(address));
    let mut frames = of_the_program(native.flat_map(frames_at).collect());
    frames.extend_from_slice(in_python);
    frames
}

/// The function that holds a return address, after those that are inlined there.
fn frames_at(&address: &u64) -> Vec<(u64, Frame)> {
    let mut frames = Vec::new();
    backtrace::resolve(address as _, |symbol| {
        let name = symbol.name().map(|name| String::from_utf8_lossy(name.as_bytes()));
        frames.push(Frame {
            function: name.map(|name| wavetrap_code::demangle(&name).into_owned()),
            file: symbol.filename().map(|path| path.display().to_string()),
            line: symbol.lineno(),
            column: symbol.colno(),
            inlined: true,
            ..Frame::default()
        });
    });
    let outermost = Frame { inlined: false, ..frames.pop().unwrap_or_default() };
    frames.into_iter().chain([outermost]).map(|frame| (address, frame)).collect()
}

/// From the runtime's function that the program has called, up to `main` or to the start of its thread.
fn of_the_program(mut frames: Vec<(u64, Frame)>) -> Vec<Frame> {
    let is_start = |name: &str| name == "main" || name.starts_with("__libc_start_");
    let outermost = frames.iter().position(|(_, frame)| frame.function.as_deref().is_some_and(is_start));
    frames.truncate(outermost.map_or(usize::MAX, |index| index + 1));
    while frames.last().is_some_and(|&(address, _)| address == 0 || is_in(address, &["libc.so"])) {
        frames.pop();
    }
    let inside = frames.iter().take_while(|(address, _)| is_in_runtime(*address)).count();
    let own = frames.split_off(inside);
    let entry = frames.pop().map(|(_, frame)| frame).filter(|frame| frame.function.is_some());
    entry.into_iter().chain(own.into_iter().map(|(address, frame)| with_binary(address, frame))).collect()
}

/// Without debug information, the place in the binary is all that leads to a source line.
fn with_binary(address: u64, frame: Frame) -> Frame {
    let offset = offset_in_file(address).filter(|_| frame.line.is_none());
    Frame { binary: file_at(address), offset, ..frame }
}

fn is_in_runtime(address: u64) -> bool {
    is_in(address, &RUNTIMES)
}

pub fn is_in(address: u64, libraries: &[&str]) -> bool {
    file_at(address).is_some_and(|file| libraries.iter().any(|library| name_starts(Path::new(&file), library)))
}

/// This thread's, innermost first.
pub fn return_addresses(most: usize) -> Vec<u64> {
    map_frames(most, |frame| frame.ip() as u64)
}

/// The starts of the functions that this thread is in, innermost first. They need no names.
pub fn functions() -> Vec<u64> {
    map_frames(FRAMES_SEARCHED, |frame| frame.symbol_address() as u64)
}

fn map_frames(most: usize, address_of: impl Fn(&backtrace::Frame) -> u64) -> Vec<u64> {
    let mut addresses = Vec::with_capacity(32);
    walk(|frame| {
        addresses.push(address_of(frame));
        addresses.len() < most
    });
    addresses
}

/// Goes outwards for as long as `visit` gives `true`.
fn walk(visit: impl FnMut(&backtrace::Frame) -> bool) {
    // SAFETY: the unwinder of Linux needs no lock, and a forked child could find the crate's own one held.
    unsafe { backtrace::trace_unsynchronized(visit) }
}

/// The innermost frame whose return address passes a test. `known` is kept for that test.
fn innermost_frame(known: &Answers, passes: fn(u64) -> bool) -> Option<backtrace::Frame> {
    let mut found = None;
    walk(|frame| {
        let address = frame.ip() as u64;
        found = known.get_or(address, || passes(address)).then(|| frame.clone());
        found.is_none()
    });
    found
}

/// The start of the innermost function of HIP that this thread is in.
pub fn innermost_function_of_hip() -> Option<u64> {
    static KNOWN: Answers = Answers::new();
    innermost_frame(&KNOWN, |address| is_in(address, &[HIP_LIBRARY])).map(|frame| frame.symbol_address() as u64)
}

/// The return address of the call into this library.
pub fn caller() -> Option<u64> {
    static KNOWN: Answers = Answers::new();
    let is_outside = |address| file_at(address) != file_at(caller as *const () as u64);
    innermost_frame(&KNOWN, is_outside).map(|frame| frame.ip() as u64)
}

/// HIP calls some of its own functions by their names, and so gets the stand-ins.
pub fn is_called_by_hip() -> bool {
    caller().is_some_and(|address| is_in(address, &[HIP_LIBRARY]))
}

/// Where the program has called into the runtimes, and how many calls deep in them this thread is.
pub fn entry() -> Option<(u64, usize)> {
    return_addresses(FRAMES_SEARCHED).into_iter().zip(0..).find(|&(address, _)| !is_in_runtime(address))
}

/// The return addresses in one of the runtimes since the program called them, innermost first.
pub fn calls_in(library: &str) -> Vec<u64> {
    return_addresses(FRAMES_SEARCHED)
        .into_iter()
        .take_while(|&address| is_in_runtime(address))
        .filter(|&it| is_in(it, &[library]))
        .collect()
}

/// Whether this thread is in one of the runtimes' functions whose name passes a test. `known` is kept for that test.
pub fn is_in_call(known: &Answers, passes: fn(&str) -> bool) -> bool {
    let is_such_call = |address| runtime_function_at(address).is_some_and(|name| passes(&name));
    return_addresses(FRAMES_SEARCHED).into_iter().any(|address| known.get_or(address, || is_such_call(address)))
}

/// The exported function that a return address lies in, if that is a runtime's, and otherwise the one that was called.
fn runtime_function_at(address: u64) -> Option<String> {
    if is_in_runtime(address) { function_at(address) } else { callee(address) }
}

/// The library function that x86-64 code has called before this address. From HIP 6 on, `hipMalloc` jumps to a function
/// with no name and leaves no frame, so only the call shows it.
pub fn callee(return_address: u64) -> Option<String> {
    let memory = OwnMemory::open().filter(|_| cfg!(target_arch = "x86_64"))?;
    let read = |address: u64| memory.array::<16>(address);
    let relative = |end: u64| Some(end.wrapping_add_signed(memory.int(end - 4)?.into()));
    let slot = match read(return_address.checked_sub(6)?)? {
        [_, 0xe8, ..] => {
            // The entry in the PLT is an indirect jump, perhaps after an `endbr64` and a prefix.
            let entry = relative(return_address)?;
            relative(entry + read(entry)?[..8].windows(2).position(|bytes| bytes == [0xff, 0x25])? as u64 + 6)?
        }
        [0xff, 0x15, ..] => relative(return_address)?,
        _ => return None,
    };
    function_at(memory.word(slot)?)
}
