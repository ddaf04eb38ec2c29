//! Reads AQL packets, and says what is wrong with a malformed one.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use wavetrap_machine::{Dispatch, DispatchError};

use super::Queue;
use crate::runtime::record::Record;
use crate::runtime::{Condition, Runtime, Signal};
use crate::status::Status;

pub const BYTES: u64 = 64;
const COMPLETION: u64 = 56;

const VENDOR: u32 = 0;
const INVALID: u32 = 1;
const KERNEL_DISPATCH: u32 = 2;
const BARRIER_AND: u32 = 3;
const BARRIER_OR: u32 = 5;
const AMD_BARRIER_VALUE: u32 = 2;

pub enum Packet {
    Dispatch(Dispatch),
    Barrier { waits: Vec<Wait>, needs_all: bool },
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub signal: Signal,
    pub mask: i64,
    pub condition: Condition,
}

pub struct Malformed(pub Status, pub String);

fn header(slot: Record) -> u32 {
    slot.u32(0).load(SeqCst)
}

pub fn is_written(slot: Record) -> bool {
    header(slot) & 0xff != INVALID
}

pub fn is_dispatch(slot: Record) -> bool {
    header(slot) & 0xff == KERNEL_DISPATCH
}

pub fn clear(slot: Record) {
    slot.u32(0).store(INVALID, SeqCst);
}

pub fn completion(runtime: &Runtime, slot: Record) -> Result<Option<Signal>, Malformed> {
    signal(runtime, slot, COMPLETION)
}

fn signal(runtime: &Runtime, slot: Record, field: u64) -> Result<Option<Signal>, Malformed> {
    let handle = slot.u64(field).load(Relaxed);
    let invalid = |status| Malformed(status, format!("it has {handle:#x} as a signal, which is none or was destroyed"));
    runtime.signals.optional(handle).map_err(invalid)
}

pub fn read(runtime: &Runtime, queue: &Queue, index: u64) -> Result<Packet, Malformed> {
    let slot = queue.slot(index);
    let format = |problem| Malformed(Status::ERROR_INVALID_PACKET_FORMAT, problem);
    completion(runtime, slot)?;
    match (header(slot) & 0xff, header(slot) >> 16 & 0xff) {
        (KERNEL_DISPATCH, _) => dispatch(runtime, queue, index).map(Packet::Dispatch),
        (kind @ (BARRIER_AND | BARRIER_OR), _) => {
            let signals: Result<Vec<_>, _> = (1..=5).map(|word| signal(runtime, slot, 8 * word)).collect();
            let waits =
                signals?.into_iter().flatten().map(|signal| Wait { signal, mask: -1, condition: Condition::ZERO });
            Ok(Packet::Barrier { waits: waits.collect(), needs_all: kind == BARRIER_AND })
        }
        (VENDOR, AMD_BARRIER_VALUE) => {
            let [value, mask] = [16, 24].map(|at| slot.i64(at).load(Relaxed));
            let comparison = slot.u32(32).load(Relaxed);
            let condition =
                Condition::new(comparison, value).map_err(|_| format(format!("{comparison} is no condition")))?;
            let waits = signal(runtime, slot, 8)?.map(|signal| Wait { signal, mask, condition });
            Ok(Packet::Barrier { waits: waits.into_iter().collect(), needs_all: true })
        }
        (VENDOR, other) => Err(format(format!("it has type 0 and vendor format {other}; was its header left zero?"))),
        (other, _) => Err(format(format!("it has type {other}, and a GPU takes dispatches (2) and barriers (3, 5)"))),
    }
}

fn dispatch(runtime: &Runtime, queue: &Queue, index: u64) -> Result<Dispatch, Malformed> {
    let slot = queue.slot(index);
    let word = |field| slot.u32(field).load(Relaxed);
    let long = |field| slot.u64(field).load(Relaxed);
    let dimensions = (header(slot) >> 16 & 3) as usize;
    if dimensions == 0 {
        return Err(Malformed(Status::ERROR_INCOMPATIBLE_ARGUMENTS, "its `setup` field gives 0 dimensions".into()));
    }
    let sizes = |sizes: [u32; 3]| std::array::from_fn(|axis| sizes[axis].max((axis >= dimensions).into()));
    let kernel = runtime.code.kernels.get(long(32)).ok_or_else(|| {
        let problem = format!("its kernel object {:#x} is the descriptor of no loaded kernel", long(32));
        Malformed(Status::ERROR_INVALID_CODE_OBJECT, problem)
    })?;
    if let Some(other) = kernel.program.image.purpose.gpu.filter(|&gpu| gpu != queue.gpu.0) {
        let problem = format!(
            "`{}` was loaded for GPU {other}, and the queue is on GPU {}; load the code for each GPU",
            kernel.info().demangled_name(),
            queue.gpu.0
        );
        return Err(Malformed(Status::ERROR_INVALID_CODE_OBJECT, problem));
    }
    let dispatch = Dispatch {
        kernel,
        group_size: sizes([word(4) & 0xffff, word(4) >> 16, word(8) & 0xffff]),
        grid_size: sizes([12, 16, 20].map(word)),
        scratch_bytes: word(24),
        lds_bytes: word(28),
        arguments: long(40),
        packet: slot.address,
        queue: queue.address(),
        id: index,
        tensors: None,
    };
    dispatch.validate().map_err(|error| {
        let status = match error {
            DispatchError::Lds { .. } => Status::ERROR_INVALID_ALLOCATION,
            DispatchError::GroupSize(_) | DispatchError::GridSize(_) | DispatchError::GridHeight(_) => {
                Status::ERROR_INVALID_ARGUMENT
            }
            _ => Status::ERROR_OUT_OF_RESOURCES,
        };
        Malformed(status, format!("for `{}`, {error}", dispatch.kernel.info().demangled_name()))
    })?;
    Ok(dispatch)
}
