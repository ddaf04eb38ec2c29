//! The usual access: every active lane falls into one allocation, so its address is a small offset from one base.

use std::marker::PhantomData;

use wavetrap_isa::op::{Action, Space, Type};

use super::buffer::Buffer;
use super::{Access, AddressSpace, PRIVATE_APERTURE, Plan, SHARED_APERTURE, by_lane, data_operands, general, placed};
use crate::alu::lanes::read;
use crate::alu::value::Shape;
use crate::code::{Context, Handler, Next, Uop};
use crate::simd::{Chunk, Routine, Simd, Words, prefetch};
use crate::wave::Announced;
use crate::{Flow, SimdLevel, Wave, lanes_of};

/// Gathers take signed 32-bit offsets. A larger allocation is seen through a window round the first lane.
const REACH: u64 = 1 << 30;

pub(super) fn handler(simd: SimdLevel, plan: &Plan) -> Handler {
    fn of<F: Form>(simd: SimdLevel, plan: &Plan) -> Handler {
        match plan.op.action {
            Action::Load if plan.op.bytes >= 4 => simd.handler::<Fast<F, LOADS_WORDS>>(),
            Action::Store if plan.op.bytes >= 4 => simd.handler::<Fast<F, STORES_WORDS>>(),
            _ => simd.handler::<Fast<F, BY_LANE>>(),
        }
    }
    match plan.op.space {
        Space::Lds => of::<Lds>(simd, plan),
        Space::Scratch => of::<Scratch>(simd, plan),
        Space::Buffer => of::<Descriptor>(simd, plan),
        _ if plan.is_wide => of::<Pointers>(simd, plan),
        _ => of::<BaseAndOffsets>(simd, plan),
    }
}

type Offsets = [Chunk; 2];

/// Where the offsets count from.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub space: AddressSpace,
    pub host: *mut u8,
    /// The active lanes, less those that a buffer's range check refused.
    pub lanes: u64,
    dword_stride: usize,
    /// In the allocation cache.
    entry: u8,
}

/// A way of addressing.
trait Form {
    /// Fills in `offsets`, or gives up if any lane of `exec` is elsewhere.
    fn locate<S: Simd>(
        wave: &Wave,
        uop: &Uop,
        context: &mut Context,
        exec: u64,
        offsets: &mut Offsets,
    ) -> Option<Window>;
}

#[inline(always)]
pub(super) fn half_of(mask: u64, half: usize) -> u32 {
    (mask >> (32 * half)) as u32
}

/// The lanes for which `holds` is true.
#[inline(always)]
fn lanes_where<S: Simd>(wave: &Wave, values: &Offsets, holds: impl Fn(u32) -> bool) -> u64 {
    let mut lanes = 0;
    for (half, values) in values.iter().enumerate().take(wave.halves()) {
        let flags = Chunk::from_fn(
            #[inline(always)]
            |lane| if holds(values.0[lane]) { !0 } else { 0 },
        );
        lanes |= u64::from(S::mask_of(&flags)) << (32 * half);
    }
    lanes
}

/// The low word of the vector address, plus `addend`.
#[inline(always)]
fn low_words<S: Simd>(wave: &Wave, uop: &Uop, addend: u32, offsets: &mut Offsets) {
    for (half, offsets) in offsets.iter_mut().enumerate().take(wave.halves()) {
        let [low, _] = read::<S>(wave, &uop.src[0], Shape::Word, half);
        *offsets = Chunk::from_fn(
            #[inline(always)]
            |lane| low.0[lane].wrapping_add(addend),
        );
    }
}

#[inline(always)]
fn first_lane(mask: u64) -> usize {
    mask.trailing_zeros() as usize % 64
}

/// The window for an access whose first lane is at `address`, and the largest offset in it.
#[inline(always)]
fn global_window(uop: &Uop, context: &mut Context, address: u64, lanes: u64) -> Option<(Window, u32)> {
    let (extent, op) = (context.core.allocations.find(address, &uop.hint)?, &uop.plan.op);
    let start = extent.start_for(op.action != Action::Load).max(address.saturating_sub(REACH));
    let last = extent.end.min(address + REACH - 64).checked_sub(start + u64::from(op.bytes))?;
    let window =
        Window { space: AddressSpace::Global, host: start as *mut u8, lanes, dword_stride: 4, entry: extent.entry };
    Some((window, last as u32))
}

/// For addresses that are `base` plus an unsigned word, which `offsets` holds on entry.
#[inline(always)]
fn rebase<S: Simd>(
    wave: &Wave,
    uop: &Uop,
    context: &mut Context,
    base: u64,
    lanes: u64,
    offsets: &mut Offsets,
) -> Option<Window> {
    let address = base.wrapping_add(Chunk::words(offsets)[first_lane(lanes)].into());
    let (mut window, mut last) = global_window(uop, context, address, lanes)?;
    // Keep to the addresses that a word can reach, so that no difference below wraps round.
    let start = (window.host as u64).max(base);
    last = last.checked_sub(u32::try_from(start - window.host as u64).ok()?)?;
    let origin = u32::try_from(start - base).ok()?;
    (window.host, last) = (start as *mut u8, last.min(!origin));
    for offsets in offsets.iter_mut().take(wave.halves()) {
        *offsets = Chunk::from_fn(
            #[inline(always)]
            |lane| offsets.0[lane].wrapping_sub(origin),
        );
    }
    (lanes_where::<S>(
        wave,
        offsets,
        #[inline(always)]
        |offset| offset > last,
    ) & lanes
        == 0)
        .then_some(window)
}

/// Checks addresses in LDS.
#[inline(always)]
fn lds_window<S: Simd>(
    wave: &Wave,
    uop: &Uop,
    context: &mut Context,
    limit: u32,
    lanes: u64,
    offsets: &Offsets,
) -> Option<Window> {
    let last = limit.min(context.group.lds.len() as u32).checked_sub(uop.plan.op.bytes.into())?;
    let to_second = if uop.plan.parts() == 2 { (uop.plan.offsets[1] - uop.plan.offsets[0]) as u32 } else { 0 };
    let outside = lanes_where::<S>(
        wave,
        offsets,
        #[inline(always)]
        |offset| offset.max(offset.wrapping_add(to_second)) > last,
    );
    let host = context.group.lds.as_mut_ptr();
    (outside & lanes == 0).then_some(Window { space: AddressSpace::Lds, host, lanes, dword_stride: 4, entry: 0 })
}

/// Checks offsets into a work-item's private memory, and interleaves them.
#[inline(always)]
fn scratch_window<S: Simd>(wave: &Wave, uop: &Uop, lanes: u64, offsets: &mut Offsets) -> Option<Window> {
    let (scratch, bytes, shift) = (wave.scratch.as_ref()?, u32::from(uop.plan.op.bytes), 4 + wave.halves());
    let (last, misaligned) = (((scratch.size >> shift) as u32).checked_sub(bytes)?, bytes.min(4) - 1);
    let outside = lanes_where::<S>(
        wave,
        offsets,
        #[inline(always)]
        |offset| (offset > last) | (offset & misaligned != 0),
    );
    for (half, offsets) in offsets.iter_mut().enumerate().take(wave.halves()) {
        *offsets = Chunk::from_fn(
            #[inline(always)]
            |lane| (offsets.0[lane] & !3) << shift | (4 * (32 * half + lane)) as u32 | offsets.0[lane] & 3,
        );
    }
    let window =
        Window { space: AddressSpace::Scratch, host: scratch.address as _, lanes, dword_stride: 4 << shift, entry: 0 };
    (outside & lanes == 0 && !matches!(uop.plan.op.action, Action::Atomic(_, Type::U64 | Type::I64 | Type::F64)))
        .then_some(window)
}

/// A 64-bit address in each lane.
struct Pointers;

impl Form for Pointers {
    #[inline(always)]
    fn locate<S: Simd>(
        wave: &Wave,
        uop: &Uop,
        context: &mut Context,
        exec: u64,
        offsets: &mut Offsets,
    ) -> Option<Window> {
        let (low, high) = (uop.src[0].lane(wave, 0, first_lane(exec)), uop.src[0].lane(wave, 1, first_lane(exec)));
        let (low, high) = (u64::from(low), u64::from(high));
        let (aperture, immediate) = (high << 32, i64::from(uop.plan.offsets[0]));
        if uop.plan.op.space == Space::Flat && (aperture == SHARED_APERTURE || aperture == PRIVATE_APERTURE) {
            for (half, highs) in offsets.iter_mut().enumerate().take(wave.halves()) {
                *highs = read::<S>(wave, &uop.src[0], Shape::Pair, half)[1];
            }
            (lanes_where::<S>(wave, offsets, |other| other != high as u32) & exec == 0).then_some(())?;
            low_words::<S>(wave, uop, immediate as u32, offsets);
            return if aperture == SHARED_APERTURE {
                lds_window::<S>(wave, uop, context, u32::MAX, exec, offsets)
            } else {
                scratch_window::<S>(wave, uop, exec, offsets)
            };
        }
        let (window, last) = global_window(uop, context, (aperture | low).wrapping_add_signed(immediate), exec)?;
        let origin = (window.host as u64).wrapping_add_signed(-immediate);
        for (half, offsets) in offsets.iter_mut().enumerate().take(wave.halves()) {
            let [low, high] = read::<S>(wave, &uop.src[0], Shape::Pair, half);
            *offsets = Chunk::from_fn(
                #[inline(always)]
                |lane| {
                    let (offset, borrow) = (low.0[lane].wrapping_sub(origin as u32), low.0[lane] < origin as u32);
                    if high.0[lane].wrapping_sub(borrow.into()) == (origin >> 32) as u32 { offset } else { !0 }
                },
            );
        }
        (lanes_where::<S>(
            wave,
            offsets,
            #[inline(always)]
            |offset| offset > last,
        ) & exec
            == 0)
            .then_some(window)
    }
}

/// A scalar pointer, and an unsigned offset in each lane.
struct BaseAndOffsets;

impl Form for BaseAndOffsets {
    #[inline(always)]
    fn locate<S: Simd>(
        wave: &Wave,
        uop: &Uop,
        context: &mut Context,
        exec: u64,
        offsets: &mut Offsets,
    ) -> Option<Window> {
        low_words::<S>(wave, uop, 0, offsets);
        let base = uop.src[1].pair(wave).wrapping_add_signed(uop.plan.offsets[0].into());
        rebase::<S>(wave, uop, context, base, exec, offsets)
    }
}

struct Lds;

impl Form for Lds {
    #[inline(always)]
    fn locate<S: Simd>(
        wave: &Wave,
        uop: &Uop,
        context: &mut Context,
        exec: u64,
        offsets: &mut Offsets,
    ) -> Option<Window> {
        low_words::<S>(wave, uop, uop.plan.offsets[0] as u32, offsets);
        lds_window::<S>(wave, uop, context, uop.src[1].word(wave), exec, offsets)
    }
}

struct Scratch;

impl Form for Scratch {
    #[inline(always)]
    fn locate<S: Simd>(wave: &Wave, uop: &Uop, _: &mut Context, exec: u64, offsets: &mut Offsets) -> Option<Window> {
        low_words::<S>(wave, uop, uop.src[1].word(wave).wrapping_add_signed(uop.plan.offsets[0]), offsets);
        scratch_window::<S>(wave, uop, exec, offsets)
    }
}

/// A buffer that is the stack, or plain bytes.
struct Descriptor;

impl Form for Descriptor {
    #[inline(always)]
    fn locate<S: Simd>(
        wave: &Wave,
        uop: &Uop,
        context: &mut Context,
        exec: u64,
        offsets: &mut Offsets,
    ) -> Option<Window> {
        let (buffer, immediate) = (Buffer::of(wave, uop), uop.plan.offsets[0] as u32);
        (!uop.site().instruction.addressing.idxen).then_some(())?;
        if let Some(frame) = buffer.scratch_frame(wave) {
            low_words::<S>(wave, uop, frame.wrapping_add(immediate), offsets);
            return scratch_window::<S>(wave, uop, exec, offsets);
        }
        let last = buffer.records.checked_sub(uop.plan.op.bytes.into()).filter(|_| buffer.is_raw())?;
        low_words::<S>(wave, uop, immediate, offsets);
        let inside = exec
            & lanes_where::<S>(
                wave,
                offsets,
                #[inline(always)]
                |offset| offset <= last,
            );
        let outside = exec
            & lanes_where::<S>(
                wave,
                offsets,
                #[inline(always)]
                |offset| offset >= buffer.records,
            );
        (inside != 0 && inside | outside == exec).then_some(())?;
        rebase::<S>(wave, uop, context, buffer.base + u64::from(buffer.scalar_offset), inside, offsets)
    }
}

const LOADS_WORDS: u8 = 0;
const STORES_WORDS: u8 = 1;
const BY_LANE: u8 = 2;

struct Fast<F, const KIND: u8>(PhantomData<F>);

impl<F: Form, const KIND: u8> Routine for Fast<F, KIND> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let (exec, op, mut offsets) = (wave.exec(), &uop.plan.op, [Chunk::ZERO; 2]);
        if exec == 0 {
            return uop.next();
        }
        let Some(window) = F::locate::<S>(wave, uop, context, exec, &mut offsets) else {
            return general::run(wave, uop, context);
        };
        if KIND == BY_LANE && matches!(op.action, Action::Atomic(..)) {
            let (start, low_bits) = (window.host as u32, u32::from(op.bytes) - 1);
            if lanes_where::<S>(wave, &offsets, |offset| offset.wrapping_add(start) & low_bits != 0) & exec != 0 {
                return general::run(wave, uop, context);
            }
        }
        context.last_address = window.host as u64 + u64::from(Chunk::words(&offsets)[first_lane(window.lanes)]);
        if KIND != BY_LANE && window.space == AddressSpace::Global {
            // The next waves usually go on where this one ends, and an interpreter hides no cache miss.
            let span = 32 * wave.halves() as u64 * u64::from(op.bytes.min(8));
            (2 * span..3 * span).step_by(64).for_each(|ahead| prefetch(context.last_address + ahead));
        }
        if context.core.observers.want_accesses() && announce(wave, uop, context, &window, &offsets) == Flow::Stop {
            return context.hold(wave, uop, Announced::Accesses);
        }
        // SAFETY: `locate` has checked every lane of the window, at each address of a pair.
        unsafe {
            if KIND == BY_LANE {
                by_lane::run(wave, uop, &window, &offsets);
            } else {
                move_words::<S, KIND>(wave, uop, &window, &offsets);
            }
        }
        if window.lanes != exec && op.action != Action::Store {
            zero_refused_lanes(wave, uop, exec & !window.lanes);
        }
        uop.next()
    }
}

#[inline(always)]
pub(super) fn distance_to_part(uop: &Uop, part: usize) -> isize {
    (uop.plan.offsets[part] - uop.plan.offsets[0]) as isize
}

#[inline(never)]
fn announce(wave: &Wave, uop: &Uop, context: &mut Context, window: &Window, offsets: &Offsets) -> Flow {
    if wave.announced == Announced::Accesses {
        return Flow::Continue;
    }
    let (base, allocation) = match window.space {
        AddressSpace::Global => (window.host as u64, context.core.allocations.allocation(window.entry)),
        AddressSpace::Scratch => (window.host as u64, wave.scratch.as_ref()),
        AddressSpace::Lds => (0, None),
    };
    let (at, op) = (crate::At { wave, group: context.group, site: uop.site() }, &uop.plan.op);
    let Ok(offsets) = Chunk::words(offsets).try_into() else { return Flow::Continue };
    (0..uop.plan.parts()).fold(Flow::Continue, |flow, part| {
        let (source, destination) = data_operands(uop, part);
        let (space, lanes, dword_stride) = (window.space, window.lanes, window.dword_stride as u32);
        let base = base.wrapping_add_signed(distance_to_part(uop, part) as i64);
        let (action, bytes, first_byte) = (op.action, op.bytes, 0);
        let access = Access {
            space,
            action,
            lanes,
            base,
            offsets,
            bytes,
            dword_stride,
            first_byte,
            source,
            destination,
            allocation,
        };
        flow.max(context.core.observers.access(at, &access))
    })
}

/// # Safety
/// The window's lanes must be valid at their offsets.
#[inline(always)]
unsafe fn move_words<S: Simd, const KIND: u8>(wave: &mut Wave, uop: &Uop, window: &Window, offsets: &Offsets) {
    let (halves, count) = (wave.halves(), uop.plan.op.dwords());
    let (mut words, mut parts) =
        (Words { count, memory_stride: window.dword_stride, row_stride: halves }, uop.plan.parts());
    if KIND == LOADS_WORDS && parts == 2 && count == 1 && distance_to_part(uop, 1) >= 0 {
        // A pair of dwords is one access with a long stride.
        (words.count, words.memory_stride, parts) = (2, distance_to_part(uop, 1) as usize, 1);
    }
    for part in 0..parts {
        let host = window.host.wrapping_offset(distance_to_part(uop, part));
        let first =
            if KIND == LOADS_WORDS { uop.dst.chunk() + part * count * halves } else { Plan::data(uop, part).at.into() };
        for (half, offsets) in offsets.iter().enumerate().take(halves) {
            let (rows, mask) = (wave.vectors.as_mut_ptr().wrapping_add(first + half), half_of(window.lanes, half));
            // SAFETY: the caller vouches for the memory, and lowering has checked the registers.
            unsafe {
                if KIND == LOADS_WORDS {
                    S::load(host, offsets, mask, rows, words)
                } else {
                    S::store(host, offsets, mask, rows, words)
                }
            }
        }
    }
}

#[inline(never)]
fn zero_refused_lanes(wave: &mut Wave, uop: &Uop, lanes: u64) {
    for word in 0..uop.plan.op.dwords() {
        let row = wave.lanes_mut(uop.dst, word);
        lanes_of(lanes).for_each(|lane| row[lane] = placed(&uop.plan.op, 0, row[lane]));
    }
}
