//! Where the host allocated and freed a buffer. Only addresses are kept; names and lines are read for a finding.

use std::backtrace::Backtrace;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use wavetrap_model::Frame;

use crate::lock;
use crate::process::{file_at, function_at, name_starts, offset_in_file};

/// Of their frames, only the one that the program called is of interest.
const RUNTIMES: [&str; 5] = ["libhsa", "libamdhip64", "libamdocl64", "libgomp", "libomptarget"];

pub fn capture() -> Box<dyn Fn() -> Vec<Frame> + Send + Sync> {
    let (backtrace, frames) = (Backtrace::force_capture(), OnceLock::new());
    Box::new(move || frames.get_or_init(|| of_the_program(parse(&format!("{backtrace:#}")))).clone())
}

/// The standard library gives its frames only as text: `3: 0x55d0 - main`, and perhaps `at /src/a.c:12:5` below it.
fn parse(text: &str) -> Vec<(u64, Frame)> {
    let mut frames: Vec<(u64, Frame)> = Vec::new();
    for line in text.lines().map(str::trim) {
        if let Some((place, (_, frame))) = line.strip_prefix("at ").zip(frames.last_mut()) {
            let split = |text: &'_ str| text.rsplit_once(':').and_then(|(a, b)| Some((a.to_owned(), b.parse().ok()?)));
            let Some((rest, last)) = split(place) else { continue };
            let (file, line, column) = split(&rest).map_or((rest, last, None), |(file, line)| (file, line, Some(last)));
            (frame.file, frame.line, frame.column) = (Some(file), Some(line), column);
        } else if let Some((start, name)) = line.split_once(" - ") {
            let Some(Ok(address)) = start.split_once("0x").map(|(_, hex)| u64::from_str_radix(hex, 16)) else {
                continue;
            };
            let function = (name != "<unknown>").then(|| wavetrap_code::demangle(name).into_owned());
            if let Some((_, callee)) = frames.last_mut().filter(|(before, _)| *before == address) {
                callee.inlined = true;
            }
            frames.push((address, Frame { function, ..Frame::default() }));
        }
    }
    frames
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

fn is_in(address: u64, libraries: &[&str]) -> bool {
    file_at(address).is_some_and(|file| libraries.iter().any(|library| name_starts(Path::new(&file), library)))
}

/// This thread's, innermost first.
fn return_addresses() -> impl Iterator<Item = u64> {
    let mut addresses = [std::ptr::null_mut(); 64];
    // SAFETY: the call fills in at most that many addresses.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as i32) };
    addresses.into_iter().take(count as usize).map(|address| address as u64)
}

/// Where the program has called into the runtimes, and how many calls deep in them this thread is.
pub fn entry() -> Option<(u64, usize)> {
    return_addresses().zip(0..).find(|&(address, _)| !is_in_runtime(address))
}

/// The return addresses in one of the runtimes since the program called them, innermost first.
pub fn calls_in(library: &str) -> Vec<u64> {
    return_addresses().take_while(|&address| is_in_runtime(address)).filter(|&it| is_in(it, &[library])).collect()
}

/// Whether the program is in one of HIP's calls that only queue work.
pub fn is_queueing_in_hip() -> bool {
    /// By return address, since the loader searches a library's symbols one by one.
    static KNOWN: Mutex<BTreeMap<u64, bool>> = Mutex::new(BTreeMap::new());
    let queues = |name: String| {
        let is_launch = name.contains("Launch") && !name.contains("Cooperative") && !name.contains("HostFunc");
        name.starts_with("hip")
            && (is_launch || name.contains("Async") || ["hipStreamWaitEvent", "hipEventRecord"].contains(&&*name))
    };
    let known = &mut lock(&KNOWN);
    let name_at = |address| if is_in_runtime(address) { function_at(address) } else { callee(address) };
    return_addresses().any(|address| *known.entry(address).or_insert_with(|| name_at(address).is_some_and(queues)))
}

/// The library function that x86-64 code has called before this address. From HIP 6 on, `hipMalloc` jumps to a function
/// with no name and leaves no frame, so only the call shows it.
pub fn callee(return_address: u64) -> Option<String> {
    let memory = File::open("/proc/self/mem").ok().filter(|_| cfg!(target_arch = "x86_64"))?;
    let read = |address: u64| {
        let mut bytes = [0; 16];
        memory.read_exact_at(&mut bytes, address).ok().map(|()| bytes)
    };
    let relative = |end: u64| Some(end.wrapping_add_signed(i32::from_le_bytes(*read(end - 4)?.first_chunk()?).into()));
    let slot = match read(return_address.checked_sub(6)?)? {
        [_, 0xe8, ..] => {
            // The entry in the PLT is an indirect jump, perhaps after an `endbr64` and a prefix.
            let entry = relative(return_address)?;
            relative(entry + read(entry)?[..8].windows(2).position(|bytes| bytes == [0xff, 0x25])? as u64 + 6)?
        }
        [0xff, 0x15, ..] => relative(return_address)?,
        _ => return None,
    };
    function_at(u64::from_le_bytes(*read(slot)?.first_chunk()?))
}
