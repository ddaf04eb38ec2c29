//! Why HIP has refused a call, in numbers.
//!
//! Its status seldom says, and differs between versions. So the arguments are held against the limits once more.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use wavetrap_machine::{ALIAS_BIT, Allocation, Kernel};
use wavetrap_model::counted;

use super::arguments::{Arguments, Function, Launch, Side};
use super::pool;
use super::real::{self, HipStatus, SUCCESS};
use crate::runtime::Runtime;

const MOST_THREADS: u64 = 1024;
const MOST_BLOCKS_ON_Y_AND_Z: u32 = 65536;
const INVALID_SYMBOL: HipStatus = 13;
const INVALID_DIRECTION: HipStatus = 21;
const INVALID_FUNCTION: HipStatus = 98;
const NO_BINARY: HipStatus = 209;
const TOO_LARGE_TO_COOPERATE: HipStatus = 720;

#[derive(Default)]
pub struct Reason {
    pub text: String,
    /// The one whose size or history explains it.
    pub buffer: Option<Arc<Allocation>>,
    pub address: Option<u64>,
}

impl From<String> for Reason {
    fn from(text: String) -> Reason {
        Reason { text, ..Reason::default() }
    }
}

/// `kernel` is that of a launch, if it is known.
pub fn of(runtime: &Runtime, arguments: Arguments, kernel: Option<&Kernel>, status: HipStatus) -> Option<Reason> {
    match arguments {
        Arguments::Launch(launch) => of_launch(runtime, launch, kernel, status).map(Reason::from),
        Arguments::Copy { to, from } => of_side(runtime, to, "target", status)
            .or_else(|| of_side(runtime, from, "source", status))
            .or_else(|| of_direction(runtime, [to, from], status).map(|text| text.to_owned().into())),
        Arguments::Set(to) => of_side(runtime, to, "target", status).or_else(|| {
            is_unknown(runtime, to).then(|| "the target is neither device memory nor pinned".to_owned().into())
        }),
        Arguments::Free(address) => of_free(runtime, address),
        Arguments::Other(_) => None,
    }
}

/// The allocation, live or freed, that this address lies in or at the end of.
pub fn buffer_at(runtime: &Runtime, address: u64) -> Option<Arc<Allocation>> {
    let memory = &runtime.system.memory;
    let address = address & !ALIAS_BIT;
    let near = || memory.nearest(address).filter(|near| !near.is_lent() && near.distance_to(address) == 0);
    memory.find(address).or_else(near)
}

fn of_launch(runtime: &Runtime, launch: Launch, kernel: Option<&Kernel>, status: HipStatus) -> Option<String> {
    let Launch { grid, block, dynamic_lds, .. } = launch;
    let target = runtime.chip.target;
    let threads = product(block);
    let bounds = kernel.and_then(|kernel| kernel.info().metadata.as_ref()?.max_group_size).map(u64::from);
    let static_lds = kernel.map_or(0, |kernel| u64::from(kernel.descriptor().lds_bytes));
    let threads_on = |axis: usize| u64::from(grid[axis]) * u64::from(block[axis]);
    let [grid_text, block_text] = [grid, block].map(shape);
    Some(if grid.contains(&0) {
        format!("its grid of {grid_text} blocks is empty")
    } else if threads == 0 {
        format!("its block of {block_text} threads is empty")
    } else if threads > MOST_THREADS {
        format!("a block of {block_text} threads exceeds the limit of {MOST_THREADS}")
    } else if let Some(bounds) = bounds.filter(|&bounds| threads > bounds) {
        format!("a block of {block_text} threads exceeds the kernel's launch bounds of {bounds}")
    } else if static_lds.saturating_add(dynamic_lds) > target.max_lds_bytes().into() {
        let beside = if static_lds > 0 { format!(" beside the kernel's own {static_lds}") } else { String::new() };
        format!("it asks for {dynamic_lds} bytes of dynamic LDS{beside}, and {target} has {}", target.max_lds_bytes())
    } else if let Some(axis) = (0..3).find(|&axis| threads_on(axis) > u32::MAX.into()) {
        let name = ["x", "y", "z"][axis];
        format!(
            "{} blocks of {} are {} threads on {name}, and the limit is {}",
            grid[axis],
            block[axis],
            threads_on(axis),
            u32::MAX
        )
    } else if status == TOO_LARGE_TO_COOPERATE {
        let each = resident_blocks(launch).map(|blocks| format!(", and each multiprocessor holds {blocks}"));
        format!("a cooperative grid of {grid_text} blocks must be resident all at once{}", each.unwrap_or_default())
    } else if grid[1].max(grid[2]) > MOST_BLOCKS_ON_Y_AND_Z {
        format!("its grid of {grid_text} blocks exceeds the limit of {MOST_BLOCKS_ON_Y_AND_Z} on y and z")
    } else if kernel.is_none() && [INVALID_FUNCTION, NO_BINARY].contains(&status) {
        format!("the function is no kernel, or has no code for {target}")
    } else {
        return None;
    })
}

fn product(sizes: [u32; 3]) -> u64 {
    sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul)
}

/// Such as `512`, or `64 x 32 = 2048`.
fn shape(sizes: [u32; 3]) -> String {
    match sizes {
        [x, 1, 1] => x.to_string(),
        [x, y, 1] => format!("{x} x {y} = {}", product(sizes)),
        [x, y, z] => format!("{x} x {y} x {z} = {}", product(sizes)),
    }
}

fn resident_blocks(Launch { function, block, dynamic_lds, .. }: Launch) -> Option<i32> {
    let threads = product(block) as i32;
    let lds = dynamic_lds as usize;
    ask(move |blocks| match function {
        Function::Stub(stub) => real::hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, lds),
        Function::Loaded(handle) => {
            real::hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(blocks, handle, threads, lds)
        }
    })
}

/// Calls HIP on another thread, so that `hipGetLastError` still gives the program its own error.
fn ask<T: Default + Send + 'static>(question: impl FnOnce(*mut T) -> HipStatus + Send + 'static) -> Option<T> {
    /// A library's constructor holds a lock that a new thread may need.
    const PATIENCE: Duration = Duration::from_secs(5);
    let (sender, receiver) = mpsc::channel();
    let answer = move || {
        let mut answer = T::default();
        _ = sender.send((question(&mut answer) == SUCCESS).then_some(answer));
    };
    std::thread::Builder::new().spawn(answer).ok()?;
    receiver.recv_timeout(PATIENCE).ok()?
}

fn of_side(runtime: &Runtime, side: Side, role: &str, status: HipStatus) -> Option<Reason> {
    let misfit = |bytes: u64, offset: u64, what: &str, size: u64| {
        let bytes = counted(bytes, "byte");
        format!("a range of {bytes} at byte {offset} does not fit the {role}, {what} of {}", counted(size, "byte"))
    };
    match side {
        Side::Symbol { .. } if status == INVALID_SYMBOL => Some(format!("the {role} is no device variable").into()),
        Side::Symbol { symbol, offset, size } => {
            let room = ask(move |room| real::hipGetSymbolSize(room, symbol))? as u64;
            (offset.saturating_add(size) > room).then(|| misfit(size, offset, "a variable", room).into())
        }
        Side::Memory { address: 0, .. } => Some(format!("the {role} is a null pointer").into()),
        Side::Memory { width, pitch, .. } if width > pitch => {
            Some(format!("rows of {width} bytes are wider than the {role}'s pitch of {pitch}").into())
        }
        Side::Memory { address, span, .. } => {
            let buffer = buffer_at(runtime, address)?;
            let offset = (address & !ALIAS_BIT) - buffer.address;
            let text = if buffer.is_freed() {
                format!("the {role} is a freed buffer of {}", counted(buffer.size, "byte"))
            } else if offset.saturating_add(span) > buffer.size {
                misfit(span, offset, "a buffer", buffer.size)
            } else {
                return None;
            };
            Some(Reason { text, buffer: Some(buffer), address: Some(address) })
        }
    }
}

fn is_unknown(runtime: &Runtime, side: Side) -> bool {
    matches!(side, Side::Memory { address, .. } if buffer_at(runtime, address).is_none())
}

fn of_direction(runtime: &Runtime, sides: [Side; 2], status: HipStatus) -> Option<&'static str> {
    if sides.into_iter().all(|side| is_unknown(runtime, side)) {
        return Some("neither side is device memory");
    }
    (status == INVALID_DIRECTION).then_some("its kind is no direction, or not one that this function takes")
}

pub fn of_free(runtime: &Runtime, address: u64) -> Option<Reason> {
    let buffer = buffer_at(runtime, address).filter(|buffer| !buffer.is_lent());
    let text = match buffer.as_ref().map(|buffer| (buffer, counted(buffer.size, "byte"))) {
        None if address == 0 => "the pointer is null".into(),
        None => "the pointer does not come from one of HIP's allocators".into(),
        Some((buffer, size)) if buffer.is_freed() || pool::has_freed(address) => {
            format!("the buffer of {size} was freed before")
        }
        Some((buffer, size)) if buffer.address != address => {
            format!("the pointer is to byte {} of a buffer of {size}, and not to its start", address - buffer.address)
        }
        Some(_) => return None,
    };
    Some(Reason { text, buffer, address: Some(address) })
}
