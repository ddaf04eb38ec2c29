//! Explains an access outside its allocation, LDS or stack: which buffer was meant, and how far off the access was.
//!
//! The machine finds such a *stray* itself, since it looks up every access anyway.

use std::collections::HashMap;

use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_isa::op::{Action, Counter};
use wavetrap_machine::{AddressSpace, Allocation, AllocationKind, CARRY, Flow, Group, Memory, Stray, Wave, lanes_of};
use wavetrap_model::{Address, FindingKind, Tensor};

use crate::code::Place;
use crate::context::Context;
use crate::findings::{Cause, Occurrence};
use crate::passed_pieces::PassedPieces;
use crate::pieces::Piece;
use crate::{image_misses, names, tensors};

const NULL_PAGES: u64 = 1 << 24;
/// Within this many bytes of a pinned range, an access is taken for an overrun of it.
const NEAR_PINNED: u64 = 4096;

/// By finding: how its example has missed, and the least and the greatest distance by which this dispatch has missed so.
#[derive(Default)]
struct Spans(Mutex<HashMap<usize, (Miss, Span)>>);

type Span = (u64, u64);

/// How an address misses what it was meant for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Miss {
    Before,
    Past,
    /// It starts inside and ends outside.
    Across,
    ReadOnly,
    Freed,
    Null,
    Wild,
    /// It is in the host's heap, stack or variables.
    Host,
    /// It is between the elements of a view.
    Gap,
    /// It is a valid address, which a buffer descriptor cannot reach.
    Refused,
    /// It lacks the carry into its high half.
    LostCarry,
    /// It lacks the borrow from there.
    LostBorrow,
    /// It is in another GPU's memory, to which this one has no access.
    Peer,
}

impl Miss {
    /// An overrun begins across the end, and goes on past it.
    fn or_past(self) -> Miss {
        if self == Miss::Across { Miss::Past } else { self }
    }
}

/// One lane's miss. Lanes are reported together if they differ only in `distance`.
struct Diagnosis<'a> {
    miss: Miss,
    distance: u64,
    allocation: Option<Arc<Allocation>>,
    tensor: Option<&'a Tensor>,
    piece: Option<Piece>,
}

impl<'a> Diagnosis<'a> {
    fn new((miss, distance): (Miss, u64), allocation: Option<Arc<Allocation>>) -> Diagnosis<'a> {
        Diagnosis { miss, distance, allocation, tensor: None, piece: None }
    }

    /// For a [`Miss::Peer`].
    fn owner(&self) -> u8 {
        self.allocation.as_ref().and_then(|allocation| allocation.purpose.gpu).unwrap_or_default()
    }

    fn key(&self) -> (Miss, Option<u64>, Option<&'a Tensor>) {
        (self.miss, self.allocation.as_ref().map(|allocation| allocation.id), self.tensor)
    }
}

pub fn report(context: &Context, group: &Group, wave: &Wave, pc: u64, stray: &Stray) -> Flow {
    if let Some(miss) = &stray.image_miss {
        let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes: Some(stray.lanes) };
        return image_misses::report(context, occurrence, pc, stray, miss);
    } else if stray.is_scalar {
        image_misses::note_scalar_stray(context, wave);
    }
    let mut diagnoses: Vec<_> = lanes_of(stray.lanes).map(|lane| (lane, diagnose(context, pc, stray, lane))).collect();
    let mut flow = Flow::Continue;
    while let Some(key) = diagnoses.first().map(|(_, diagnosis)| diagnosis.key()) {
        let alike: Vec<_> = diagnoses.extract_if(.., |(_, other)| other.key() == key).collect();
        let (first_lane, first) = &alike[0];
        let lanes = (!stray.is_scalar).then(|| alike.iter().fold(0, |lanes, (lane, _)| lanes | 1 << lane));
        let cause = Cause { kind: kind(stray, first), pc, detail: detail(context, stray, first) };
        let occurrence = Occurrence { dispatch: &context.dispatch, group, wave, lanes };
        flow = flow.max(context.findings.record(cause, occurrence, |finding, number, is_example| {
            let mut spans = context.extras.get_or_default::<Spans>().0.lock();
            // A finding of an earlier dispatch keeps its words.
            if !is_example && !spans.contains_key(&number) {
                return;
            }
            let fresh = (first.miss.or_past(), (u64::MAX, 0));
            let known = spans.entry(number).or_insert(fresh);
            if known.0 != fresh.0 {
                if !is_example {
                    return;
                }
                *known = fresh;
            }
            let span = &mut known.1;
            let before = *span;
            *span =
                alike.iter().fold(before, |(low, high), (_, lane)| (low.min(lane.distance), high.max(lane.distance)));
            if is_example {
                finding.address = Some(Address(stray.addresses[*first_lane]));
                finding.host_stacks = context.findings.host_stacks(first.allocation.as_deref());
                finding.related.clear();
                first.piece.iter().for_each(|piece| piece.tell_history(finding));
                finding.notes = advice_on_tensor_copy(context, pc, stray)
                    .or_else(|| advice(context, stray, first))
                    .into_iter()
                    .collect();
            }
            if *span != before || is_example {
                finding.message = message(context, stray, first, *span, finding.address.unwrap_or_default());
            }
        }));
    }
    flow
}

fn advice_on_tensor_copy(context: &Context, pc: u64, stray: &Stray) -> Option<String> {
    let is_tensor_copy = |place: &Place| {
        place.function.steps[place.index].memory().is_some_and(|op| op.copy_counter() == Some(Counter::Tensor))
    };
    let cause = match stray.space {
        AddressSpace::Global => "a descriptor's sizes count from its address, so they must shrink when that moves",
        _ => "the tile, with its padding, must fit in LDS from the descriptor's address on",
    };
    (context.dispatch.kernel.target().has_copy_counters() && context.ask(pc, false, is_tensor_copy))
        .then(|| format!("{cause}. The lanes here stand for the pieces of the tile"))
}

fn diagnose<'a>(context: &'a Context, pc: u64, stray: &Stray, lane: usize) -> Diagnosis<'a> {
    let address = stray.addresses[lane];
    let size = match stray.space {
        AddressSpace::Lds => context.dispatch.lds_bytes,
        AddressSpace::Scratch => context.dispatch.scratch_bytes,
        AddressSpace::Global if let Some(tensor) = tensors::meant(context, pc, address) => {
            return diagnose_in(context, tensor, stray, address);
        }
        AddressSpace::Global => {
            let allocation = context.findings.locator.memory.nearest(address);
            if is_on_host(address, allocation.as_deref()) {
                return Diagnosis::new((Miss::Host, address), None);
            }
            let is_closed = |near: &&Allocation| {
                near.contains(address, 1) && !near.is_freed() && !near.is_open_to(context.dispatch.gpu())
            };
            if let Some(closed) = allocation.as_deref().filter(is_closed) {
                return Diagnosis::new((Miss::Peer, address - closed.address), allocation);
            }
            if let Some(miss) = allocation.as_deref().and_then(|near| lost_carry(near, address)) {
                return Diagnosis::new(miss, allocation);
            }
            let missed = |near: &Allocation| PassedPieces::missed(context, pc, near, address, stray.bytes.into());
            if let Some(piece) = allocation.as_deref().and_then(missed) {
                let miss = miss_of_piece(&piece, stray, address);
                return Diagnosis { piece: Some(piece), ..Diagnosis::new(miss, allocation) };
            }
            let miss = match &allocation {
                Some(near) if near.is_freed() && near.contains(address, 1) => (Miss::Freed, address - near.address),
                Some(near) if near.contains(address, stray.bytes.into()) => {
                    (miss_inside(near, stray, address), address - near.address)
                }
                Some(near) => miss_of(address.wrapping_sub(near.address) as i64, stray.bytes, near.size),
                None => (if address < NULL_PAGES { Miss::Null } else { Miss::Wild }, address),
            };
            return Diagnosis::new(miss, allocation);
        }
    };
    Diagnosis::new(miss_of((address as i32).into(), stray.bytes, size.into()), None)
}

/// For an address that a carry or a borrow would have brought into `near`, on the other side of a multiple of 4 GiB than
/// its pointer was. In a buffer of 2 GiB, an index that has overflowed looks the same.
fn lost_carry(near: &Allocation, address: u64) -> Option<(Miss, u64)> {
    let crossing = near.address.next_multiple_of(CARRY);
    (crossing > near.address && crossing < near.end() && near.size < CARRY / 2 && !near.is_freed()).then_some(())?;
    let (miss, meant, side) = match address < crossing {
        true => (Miss::LostCarry, address + CARRY, crossing..near.end()),
        false => (Miss::LostBorrow, address - CARRY, near.address..crossing),
    };
    side.contains(&meant).then(|| (miss, meant - near.address))
}

fn miss_of_piece(piece: &Piece, stray: &Stray, address: u64) -> (Miss, u64) {
    match piece.freed {
        Some(_) if piece.holds(address, 1) => (Miss::Freed, address - piece.start),
        None if piece.holds(address, stray.bytes.into()) => (Miss::Refused, address - piece.start),
        _ => miss_of(address.wrapping_sub(piece.start) as i64, stray.bytes, piece.size),
    }
}

fn diagnose_in<'a>(context: &Context, tensor: &'a Tensor, stray: &Stray, address: u64) -> Diagnosis<'a> {
    let footprint = tensor.footprint();
    let span = &footprint.span;
    let offset = address.wrapping_sub(span.start);
    let end = address.saturating_add(stray.bytes.into());
    let allocation = context.findings.locator.memory.find(span.start);
    let miss = match &allocation {
        _ if address < span.start || end > span.end => miss_of(offset as i64, stray.bytes, span.end - span.start),
        Some(allocation) if footprint.covers(address..end) => (miss_inside(allocation, stray, address), offset),
        _ => (Miss::Gap, offset),
    };
    Diagnosis { tensor: Some(tensor), ..Diagnosis::new(miss, allocation) }
}

fn miss_inside(allocation: &Allocation, stray: &Stray, address: u64) -> Miss {
    let is_protected = address - allocation.address < allocation.purpose.read_only_bytes;
    if is_protected && stray.action != Action::Load { Miss::ReadOnly } else { Miss::Refused }
}

/// The same line overrunning the same argument of a later dispatch is the same cause.
fn detail(context: &Context, stray: &Stray, diagnosis: &Diagnosis) -> u64 {
    let own = diagnosis.allocation.as_ref().filter(|allocation| allocation.purpose.kind != AllocationKind::Scratch);
    let argument = match diagnosis.tensor {
        Some(tensor) => Some(tensor.argument.map(u64::from)),
        None => own.map(|allocation| names::argument_for(context, allocation).map(|index| index as u64)),
    };
    let buffer = argument.map_or(0, |argument| argument.map_or(1 << 20, |index| 1 + index));
    // What runs on past one piece comes before the next.
    let is_between_pieces = diagnosis.piece.is_some() && diagnosis.miss == Miss::Before;
    let miss = if is_between_pieces { Miss::Past } else { diagnosis.miss.or_past() };
    buffer << 16 | (stray.space as u64) << 12 | (miss as u64) << 4 | u64::from(stray.action != Action::Load)
}

fn name(context: &Context, stray: &Stray, allocation: Option<&Allocation>) -> String {
    let Some(allocation) = allocation.filter(|allocation| allocation.purpose.kind != AllocationKind::Scratch) else {
        return match stray.space {
            AddressSpace::Lds => format!("the work-group's LDS ({} bytes)", context.dispatch.lds_bytes),
            _ => format!("the stack ({} bytes for each work-item)", context.dispatch.scratch_bytes),
        };
    };
    names::allocation(context, allocation)
}

fn message(context: &Context, stray: &Stray, diagnosis: &Diagnosis, (low, high): Span, example: Address) -> String {
    let verb = match stray.action {
        Action::Load => "read",
        Action::Store => "write",
        Action::Atomic(..) => "atomic update",
    };
    let element = diagnosis.tensor.map(|tensor| format!(" at `{}`", tensor.element_at(example.0)));
    let what = format!("{verb} of {}{}", names::bytes(stray.bytes.into()), element.unwrap_or_default());
    let span = if low == high { names::bytes(low) } else { format!("{low} to {high} bytes") };
    let name = match (diagnosis.tensor, &diagnosis.piece) {
        (Some(tensor), _) => names::tensor(tensor),
        (None, Some(piece)) => names::piece(context, piece),
        (None, None) => name(context, stray, diagnosis.allocation.as_deref()),
    };
    let is_from_pool = diagnosis.piece.as_ref().is_some_and(|piece| !piece.is_block());
    match diagnosis.miss {
        Miss::Before => format!("{what}, {span} before {name}"),
        Miss::Across if high == 0 => format!("{what}, across the end of {name}"),
        Miss::Past | Miss::Across => format!("{what}, {span} past {name}"),
        Miss::ReadOnly => format!("{what} to read-only memory, {span} into {name}"),
        Miss::Freed if is_from_pool => format!("{what}, {span} into {name}, which was released"),
        Miss::Freed => format!("{what}, {span} into {name}, which was freed"),
        Miss::Null => format!("{what}, {span} past a null pointer"),
        Miss::Wild => format!("{what} at {low:#x}, which is near no allocation"),
        Miss::Host => format!("{what} at {low:#x}, which is the host's own memory"),
        Miss::Peer => {
            format!("{what}, {span} into {name}, which is on GPU {}: peer access is not enabled", diagnosis.owner())
        }
        Miss::Gap => format!("{what}, between the elements of {name}"),
        Miss::Refused => format!("{what}, {span} into {name}, by an offset that its buffer descriptor refuses"),
        Miss::LostCarry => format!("{what}, 4 GiB below its place {span} into {name}: the address lost a carry"),
        Miss::LostBorrow => format!("{what}, 4 GiB above its place {span} into {name}: the address lost a borrow"),
    }
}

fn advice(context: &Context, stray: &Stray, diagnosis: &Diagnosis) -> Option<String> {
    let is_dynamic = context.dispatch.kernel.descriptor().uses_dynamic_stack;
    Some(match (stray.space, diagnosis.miss) {
        (AddressSpace::Scratch, Miss::Past | Miss::Across) if is_dynamic => {
            let setting = if context.is_hosted { "hipLimitStackSize or LIBOMPTARGET_STACK_SIZE" } else { "--stack" };
            format!(
                "the kernel recurses or calls through pointers, so the launch decides its stack size; see {setting}"
            )
        }
        (AddressSpace::Global, Miss::Past | Miss::Before) if diagnosis.distance >= 1 << 30 => {
            "a miss of this size often comes from an index that overflowed 32 bits".into()
        }
        (_, Miss::Past | Miss::Before | Miss::Across | Miss::Gap) if is_in_storage(stray, diagnosis) => {
            "the tensor is a view, and the access stays in its storage. If that is meant, pass the whole tensor or \
             suppress this"
                .into()
        }
        (_, Miss::LostCarry | Miss::LostBorrow) => {
            "the buffer lies across a multiple of 4 GiB, as any buffer may on a card. Compute the address with 64 bits"
                .into()
        }
        (_, Miss::Peer) => format!(
            "if GPU {own} is meant to use it, call `hipDeviceEnablePeerAccess` for GPU {} while GPU {own} is current. \
             Otherwise a `hipSetDevice` is missing or wrong",
            diagnosis.owner(),
            own = context.dispatch.gpu()?
        ),
        (_, Miss::Refused) => "the offset is negative, so a card reads zero and stores nothing".into(),
        (_, Miss::Host) if context.dispatch.tensors.is_some() => {
            "a kernel can use only the tensors that it is given, and those that their pointers lead to".into()
        }
        (_, Miss::Host) => "a kernel can use only device, pinned or managed memory; pass it a copy on the device, \
                                or name the data in a `map` or `copy` clause. With HSA_XNACK=1, a chip that has XNACK \
                                can also use the host's live blocks and variables"
            .into(),
        _ => return None,
    })
}

fn is_in_storage(stray: &Stray, Diagnosis { allocation, tensor, .. }: &Diagnosis) -> bool {
    let (Some(storage), Some(tensor)) = (allocation, tensor) else { return false };
    // A loan is rounded to whole words.
    let is_view = tensor.footprint().has_gaps() || storage.size >= tensor.span().end - tensor.span().start + 4;
    is_view && lanes_of(stray.lanes).all(|lane| storage.contains(stray.addresses[lane], stray.bytes.into()))
}

/// Runtimes pin the host's memory for their copies, so a range that was pinned once says nothing about a pointer.
fn is_on_host(address: u64, nearest: Option<&Allocation>) -> bool {
    let is_meant = |near: &Allocation| {
        let is_pinned = near.is_lent() && near.purpose.name.is_none();
        !is_pinned || !near.is_freed() && near.distance_to(address) < near.size.max(NEAR_PINNED)
    };
    !nearest.is_some_and(is_meant) && Memory::belongs_to_host(address)
}

fn miss_of(offset: i64, bytes: u8, size: u64) -> (Miss, u64) {
    match u64::try_from(offset) {
        Err(_) => (Miss::Before, offset.unsigned_abs()),
        Ok(offset) if offset < size && offset + u64::from(bytes) > size => (Miss::Across, 0),
        Ok(offset) => (Miss::Past, offset.saturating_sub(size)),
    }
}

fn kind(stray: &Stray, diagnosis: &Diagnosis) -> FindingKind {
    let near_stack = diagnosis.allocation.as_ref().is_some_and(|near| near.purpose.kind == AllocationKind::Scratch);
    match diagnosis.miss {
        Miss::Freed => FindingKind::UseAfterFree,
        Miss::Past | Miss::Across if stray.space == AddressSpace::Scratch || near_stack => FindingKind::StackOverflow,
        _ => FindingKind::OutOfBounds,
    }
}
