//! The usual access: every active lane falls into one allocation, so its address is a small offset from one base.
//!
//! It is a row of micro-operations that pass on a [`Located`]: locate, announce if anyone listens, and transfer. Where
//! one of the first gives up, `general` does the whole access and the rest are skipped.

use std::marker::PhantomData;

use wavetrap_isa::op::{Action, Space};
use wavetrap_machine::{Access, AddressSpace, Announced, At, Chunk, Flow, Shape, SimdLevel, Wave, lanes_of};
use wavetrap_semantics::places::{Row, Source};

use super::locate::{self, Form, Search};
use super::whole_access;
use super::{general, located_atomics};
use crate::code::{AccessForm, Context, Handler, Located, Next, Registers, Uop};
use crate::lowering::Lowering;
use crate::simd;
use crate::simd::{Layout, Routine, Simd, Transfer};

pub(super) fn emit(lowering: &mut Lowering, form: AccessForm, sources: &[Source], dst: Row) {
    let handlers = if lowering.places.file.halves == 1 { handlers::<1> } else { handlers::<2> };
    let handlers = handlers(lowering.simd, &form, lowering.announces_accesses);
    lowering.start_access();
    for (index, &handler) in handlers.iter().enumerate() {
        lowering.emit(handler, sources).to(dst).with([0, (handlers.len() - index - 1) as u32]).form = form;
    }
}

fn handlers<const HALVES: usize>(simd: SimdLevel, form: &AccessForm, announces: bool) -> Vec<Handler> {
    let mut handlers = vec![match form.op.space {
        Space::Lds => simd::handler::<Locate<locate::Lds, HALVES>>(simd),
        Space::Scratch => simd::handler::<Locate<locate::Scratch, HALVES>>(simd),
        Space::Buffer => simd::handler::<Locate<locate::Descriptor, HALVES>>(simd),
        _ if form.is_wide => simd::handler::<Locate<locate::Pointers, HALVES>>(simd),
        _ => simd::handler::<Locate<locate::BaseAndOffsets, HALVES>>(simd),
    }];
    if matches!(form.op.action, Action::Atomic(..)) {
        handlers.push(simd::handler::<RequireAlignment>(simd));
    }
    if announces {
        handlers.push(if HALVES == 1 {
            simd::handler::<Announce<32>>(simd)
        } else {
            simd::handler::<Announce<64>>(simd)
        });
    }
    handlers.push(match form.op.action {
        Action::Load => transfer::<false, HALVES>(simd, form.op.bytes),
        Action::Store => transfer::<true, HALVES>(simd, form.op.bytes),
        Action::Atomic(..) => atomics,
    });
    handlers
}

/// The micro-operation after the access.
#[inline(always)]
fn skip_rest(uop: &Uop) -> Next {
    uop.after(uop.extra[1] as usize)
}

#[cold]
fn give_up(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if general::run(wave, uop, context) == Next::LEAVE { Next::LEAVE } else { skip_rest(uop) }
}

/// The first try is in the allocation that the instruction used last, which needs no look at a single lane.
struct Locate<F, const HALVES: usize, const IS_SECOND_TRY: bool = false>(PhantomData<F>);

impl<F: Form, const HALVES: usize, const IS_SECOND_TRY: bool> Routine for Locate<F, HALVES, IS_SECOND_TRY> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let lanes = wave.exec_of::<HALVES>();
        if lanes == 0 {
            return skip_rest(uop);
        }
        match F::locate::<S, HALVES>(Search { wave, uop, context, lanes, looks_up: IS_SECOND_TRY }) {
            Some(()) => uop.run_next(wave, context),
            None if IS_SECOND_TRY || !F::USES_ALLOCATIONS => give_up(wave, uop, context),
            None => S::hand_over::<Locate<F, HALVES, true>>(wave, uop, context),
        }
    }
}

struct RequireAlignment;

impl Routine for RequireAlignment {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let Located { offsets, host, lanes, .. } = &context.state.located;
        for (half, offsets) in offsets.iter().enumerate().take(wave.halves()) {
            let low_bits = Chunk::from_fn(
                #[inline(always)]
                |lane| offsets.0[lane].wrapping_add(*host as u32) & (u32::from(uop.form.op.bytes) - 1),
            );
            if !S::are_at_most(&low_bits, 0, (lanes >> (32 * half)) as u32) {
                return give_up(wave, uop, context);
            }
        }
        uop.run_next(wave, context)
    }
}

struct Announce<const LANES: usize>;

impl<const LANES: usize> Routine for Announce<LANES> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let core = &mut *context.core;
        let at = At { wave, group: context.group, site: uop.site() };
        let Located { ref offsets, space, host, lanes, entry } = context.state.located;
        let is_host_visible = || core.allocations.allocation(entry).is_some_and(|it| it.is_host_visible());
        if core.observers.has_host_link() && space == AddressSpace::Global && is_host_visible() {
            return give_up(wave, uop, context);
        }
        if wave.announced == Announced::Accesses || lanes == 0 {
            return uop.next();
        }
        let (base, allocation, dword_stride) = match space {
            AddressSpace::Global => (host, core.allocations.allocation(entry), 4),
            AddressSpace::Scratch => (host, wave.scratch.as_ref(), 4 * wave.lanes() as u32),
            AddressSpace::Lds => (0, None, 4),
        };
        let offsets = Chunk::lanes(offsets);
        let shape = match space {
            AddressSpace::Scratch => Shape::General,
            _ => Shape::of::<LANES>(offsets, lanes, uop.form.op.bytes),
        };
        let mut flow = Flow::Continue;
        for part in 0..uop.form.op.parts() {
            let base = base.wrapping_add_signed(uop.form.distance_to(part).into());
            let whole = whole_access(uop, part, (space, allocation), lanes, base, offsets);
            flow = flow.max(core.observers.access(at, &Access { dword_stride, shape, ..whole }));
        }
        if flow == Flow::Stop { context.hold(wave, uop, Announced::Accesses) } else { uop.run_next(wave, context) }
    }
}

fn atomics(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    if let Action::Atomic(atomic, ty) = uop.form.op.action {
        // SAFETY: the lanes have been located, and their alignment checked.
        unsafe { located_atomics::run(wave, uop, (atomic, ty), &context.state.located) };
    }
    zero_refused_lanes(wave, uop, context.state.located.lanes);
    uop.next()
}

fn transfer<const IS_STORE: bool, const HALVES: usize>(simd: SimdLevel, bytes: u8) -> Handler {
    match bytes {
        1 => simd::handler::<Regular<1, IS_STORE, HALVES>>(simd),
        2 => simd::handler::<Regular<2, IS_STORE, HALVES>>(simd),
        4 => simd::handler::<Regular<4, IS_STORE, HALVES>>(simd),
        8 => simd::handler::<Regular<8, IS_STORE, HALVES>>(simd),
        12 => simd::handler::<Regular<12, IS_STORE, HALVES>>(simd),
        _ => simd::handler::<Regular<16, IS_STORE, HALVES>>(simd),
    }
}

/// The data of the address numbered `part`, in memory and in registers.
#[inline(always)]
fn part_of<const IS_STORE: bool>(
    wave: &mut Wave,
    uop: &Uop,
    located: &Located,
    part: usize,
    chunks: usize,
) -> Transfer {
    let first = if IS_STORE { AccessForm::data(uop, part).at.into() } else { uop.dst.chunk() + part * chunks };
    let distance = if part == 0 { 0 } else { uop.form.distance_to(part) };
    Transfer {
        base: located.host.wrapping_add_signed(distance.into()) as *mut u8,
        rows: wave.vectors.as_mut_ptr().wrapping_add(first),
    }
}

/// A transfer in which every lane takes part, and their addresses follow each other or are the same.
struct Regular<const BYTES: usize, const IS_STORE: bool, const HALVES: usize>;

impl<const BYTES: usize, const IS_STORE: bool, const HALVES: usize> Routine for Regular<BYTES, IS_STORE, HALVES> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let located = &context.state.located;
        let is_whole = located.lanes == u64::MAX >> (64 - 32 * HALVES);
        if is_whole && (BYTES <= 4 || located.space != AddressSpace::Scratch) {
            let chunks = BYTES.div_ceil(4) * HALVES;
            let first = part_of::<IS_STORE>(wave, uop, located, 0, chunks);
            let is_pair = (BYTES == 4 || BYTES == 8) && uop.form.op.parts() == 2;
            let second = is_pair.then(|| part_of::<IS_STORE>(wave, uop, located, 1, chunks));
            // SAFETY: the lanes have been located at each address of a pair, and lowering has checked the registers.
            if unsafe { S::move_if_regular::<BYTES, IS_STORE, HALVES>(&located.offsets, first, second) } {
                return uop.run_next(wave, context);
            }
        }
        S::hand_over::<Irregular<IS_STORE>>(wave, uop, context)
    }
}

struct Irregular<const IS_STORE: bool>;

impl<const IS_STORE: bool> Routine for Irregular<IS_STORE> {
    #[inline(always)]
    fn run<S: Simd>(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
        let located = &context.state.located;
        let op = &uop.form.op;
        let halves = wave.halves();
        let mut bytes = op.bytes;
        let mut layout = Layout { stride: 0, elements: 1, halves: halves as u8 };
        if located.space == AddressSpace::Scratch && bytes > 4 {
            layout.stride = 128 * halves as i32;
            layout.elements = bytes / 4;
            bytes = 4;
        }
        for part in 0..uop.form.op.parts() {
            let Transfer { base, rows } = part_of::<IS_STORE>(wave, uop, located, part, op.dwords() * halves);
            // SAFETY: as for a regular transfer.
            unsafe { S::mover(IS_STORE, bytes)(base, &located.offsets, located.lanes, rows, layout) };
        }
        if !IS_STORE {
            zero_refused_lanes(wave, uop, located.lanes);
        }
        uop.next()
    }
}

#[inline(always)]
fn zero_refused_lanes(wave: &mut Wave, uop: &Uop, accepted: u64) {
    let refused = wave.exec() & !accepted;
    for word in (0..uop.form.op.dwords()).take_while(|_| refused != 0) {
        let row = wave.lanes_mut(uop.dst, word);
        lanes_of(refused).for_each(|lane| row[lane] = 0);
    }
}
