//! Asynchronous and tensor copies between global memory and LDS. Like loads, they complete at issue.
//!
//! A copy is a load into temporary registers and a store from there, so it is located, announced and checked as any
//! access is. The two need other lanes than EXEC has, and a tensor copy needs them many times. So they are lowered as
//! *routines*: rows of micro-operations after the copy's own, which calls them and then skips them.

use wavetrap_isa::op::{Action, Atomic, MemoryOp, Space, Type};
use wavetrap_isa::{Operand, Sreg};
use wavetrap_machine::{Announced, Fault, Wave, lanes_of};
use wavetrap_semantics::Engine;
use wavetrap_semantics::places::{ODD_OPERAND, Row, Source, Translated};

use super::tensor::{Descriptor, Run};
use super::{fast, multicast};
use crate::code::{AccessForm, Context, Handler, Next, Read, Registers, Uop};
use crate::lowering::Lowering;

const NO_LDS_LIMIT: Source = Source::constant(u32::MAX as u64);
/// The bytes that a lane of a tensor copy can move. Its routines are a copy and a filling with zeros for each of these,
/// and then the arrival at a barrier.
const WIDTHS: [u32; 3] = [16, 4, 1];
const ARRIVAL: usize = 2 * WIDTHS.len();

/// Where the two sides of a copy have their addresses.
#[derive(Clone, Copy)]
struct Sides {
    form: AccessForm,
    global: [Source; 2],
    lds: Source,
    data: Row,
}

impl Sides {
    fn in_global(&self, lowering: &mut Lowering) {
        fast::emit(lowering, self.form, &[self.global[0], self.global[1], Source::vector(self.data)], self.data);
    }

    fn in_lds(&self, lowering: &mut Lowering, action: Action) {
        let form =
            AccessForm { op: MemoryOp { space: Space::Lds, action, ..self.form.op }, is_wide: false, ..self.form };
        fast::emit(lowering, form, &[self.lds, NO_LDS_LIMIT, Source::vector(self.data)], self.data);
    }

    fn copy(&self, lowering: &mut Lowering) {
        if self.form.op.action == Action::Load {
            self.in_global(lowering);
            self.in_lds(lowering, Action::Store);
        } else {
            self.in_lds(lowering, Action::Load);
            self.in_global(lowering);
        }
    }

    fn arrive(&self, lowering: &mut Lowering) {
        lowering.copy(Source::constant(1), self.data);
        lowering.copy(Source::ZERO, lowering.places.after(self.data, 1));
        let form = AccessForm { op: MemoryOp { bytes: 8, ..self.form.op }, ..self.form };
        Sides { form, ..*self }.in_lds(lowering, Action::Atomic(Atomic::Arrive, Type::U64));
    }
}

/// Emits `handler`, and then `count` routines. Each has a micro-operation before it that has its length.
fn with_routines(
    lowering: &mut Lowering,
    handler: Handler,
    sides: Sides,
    count: usize,
    routine: impl Fn(&mut Lowering, usize),
) {
    lowering.emit(handler, &[sides.global[0], sides.lds]).to(sides.data).with([count as u32, 0]).form = sides.form;
    for index in 0..count {
        lowering.skippable(|lowering| {
            routine(lowering, index);
            lowering.emit(|_, uop, _| uop.next(), &[]);
        });
    }
}

/// The micro-operation before the routine numbered `index`. After the last routine comes the next instruction.
fn heading(uop: &Uop, index: usize) -> Next {
    (0..index).fold(uop.next(), |heading, _| heading.uop().after(heading.uop().extra[0] as usize))
}

/// Runs a routine in these lanes. `None` if the wave has been stopped.
fn call(wave: &mut Wave, uop: &Uop, context: &mut Context, index: usize, lanes: u64) -> Option<()> {
    let exec = wave.exec();
    let end = heading(uop, index + 1);
    wave.set_mask(Sreg::EXEC.0, lanes);
    let has_ended = context.run_until(wave, heading(uop, index).uop().next(), end);
    wave.set_mask(Sreg::EXEC.0, exec);
    has_ended.then_some(())
}

/// `sources` are those of a plain access.
pub(super) fn lower_async(lowering: &mut Lowering, form: AccessForm, sources: [Source; 4]) -> Translated {
    let data = lowering.places.temporary(4)?;
    let global = [sources[0], sources[1]];
    if form.op.space == Space::Lds {
        Sides { form, global, lds: sources[0], data }.arrive(lowering);
        return Ok(());
    }
    let lds = lowering.source(lowering.site.instruction.src[0], Type::U32)?;
    let sides = Sides { form, global, lds, data };
    with_routines(lowering, copy_lanes, sides, 1, |lowering, _| sides.copy(lowering));
    Ok(())
}

/// A load is dropped where its address is beyond LDS. Compilers switch lanes off so, with an address beyond any LDS.
fn copy_lanes(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    const FAR: u32 = 1 << 20;
    let is_off = |&lane: &usize| (FAR..=FAR.wrapping_neg()).contains(&uop.src[1].lane(wave, 0, lane));
    let off = lanes_of(wave.exec()).filter(is_off).fold(0, |off, lane| off | 1 << lane);
    let lanes = if uop.form.op.action == Action::Load { wave.exec() & !off } else { wave.exec() };
    call(wave, uop, context, 0, lanes).map_or(Next::LEAVE, |()| heading(uop, 1))
}

pub(super) fn lower_tensor(lowering: &mut Lowering, form: AccessForm) -> Translated {
    let is_scalar = |part: &Operand| matches!(part, Operand::Scalar { .. } | Operand::None);
    if !lowering.site.instruction.src.iter().all(is_scalar) {
        return Err(ODD_OPERAND);
    }
    // The addresses follow the data: two rows for global memory, and one for LDS.
    let data = lowering.places.temporary(7)?;
    let [global, lds] = [4, 6].map(|row| Source::vector(lowering.places.after(data, row)));
    let sides = Sides { form, global: [global, Source::ZERO], lds, data };
    with_routines(lowering, copy_tile, sides, ARRIVAL + 1, |lowering, index| {
        let Some(&bytes) = WIDTHS.get(index / 2) else { return sides.arrive(lowering) };
        let sides = Sides { form: AccessForm { op: MemoryOp { bytes: bytes as u8, ..form.op }, ..form }, ..sides };
        if index % 2 == 0 {
            return sides.copy(lowering);
        }
        (0..4).for_each(|word| lowering.copy(Source::ZERO, lowering.places.after(data, word)));
        sides.in_lds(lowering, Action::Store);
    });
    Ok(())
}

fn descriptor(wave: &Wave, uop: &Uop) -> Descriptor {
    let parts = &uop.site().instruction.src;
    let mut descriptor = Descriptor([0; _]);
    for (&part, words) in parts.iter().zip([0..4, 4..12, 12..16, 16..20]) {
        if let Operand::Scalar { first, .. } = part
            && first != Sreg::NULL
        {
            descriptor.0[words.clone()].copy_from_slice(&wave.scalars[first.0.into()..][..words.len()]);
        }
    }
    // Code that has no use for the last part may name the third again. A list of rows, which the top bit announces, has.
    if parts[2] == parts[3] && descriptor.0[0] >> 31 == 0 {
        descriptor.0[16..].fill(0);
    }
    descriptor
}

/// The addresses of up to a wave's lanes for one routine.
#[derive(Clone, Copy, Default)]
struct Batch {
    lanes: usize,
    rows: [[u32; 32]; 3],
}

/// A tensor copy that is under way.
struct Copying<'a, 'b> {
    wave: &'a mut Wave,
    uop: &'a Uop,
    context: &'a mut Context<'b>,
    batches: [Batch; ARRIVAL + 1],
    started: u32,
}

impl Copying<'_, '_> {
    /// These give `None` if the wave has been stopped.
    fn add(&mut self, routine: usize, global: u64, lds: u32) -> Option<()> {
        let batch = &mut self.batches[routine];
        for (row, word) in batch.rows.iter_mut().zip([global as u32, (global >> 32) as u32, lds]) {
            row[batch.lanes] = word;
        }
        batch.lanes += 1;
        if batch.lanes == 32 { self.flush(routine) } else { Some(()) }
    }

    /// A wave that was held goes on with the batch that it was held at.
    fn flush(&mut self, routine: usize) -> Option<()> {
        let lanes = std::mem::take(&mut self.batches[routine].lanes);
        self.started += u32::from(lanes > 0);
        if lanes == 0 || self.started <= self.wave.copied_batches {
            return Some(());
        }
        for (index, row) in self.batches[routine].rows.iter().enumerate() {
            self.wave.lanes_mut(self.uop.dst, 4 + index).copy_from_slice(row);
        }
        call(self.wave, self.uop, self.context, routine, u64::MAX >> (64 - lanes))?;
        self.wave.copied_batches = self.started;
        self.wave.announced = self.wave.announced.min(Announced::Instruction);
        Some(())
    }

    fn add_run(&mut self, Run { global, lds, bytes }: Run) -> Option<()> {
        let mut done = 0;
        for (index, width) in WIDTHS.into_iter().enumerate() {
            while bytes - done >= width {
                let routine = 2 * index + usize::from(global.is_none());
                self.add(routine, global.unwrap_or(0).wrapping_add(done.into()), lds.wrapping_add(done))?;
                done += width;
            }
        }
        Some(())
    }

    fn all(&mut self, runs: &[Run], barrier: Option<u32>) -> Option<()> {
        let is_load = self.uop.form.op.action == Action::Load;
        runs.iter().filter(|run| is_load || run.global.is_some()).try_for_each(|&run| self.add_run(run))?;
        barrier.map_or(Some(()), |address| self.add(ARRIVAL, 0, address))?;
        (0..=ARRIVAL).try_for_each(|routine| self.flush(routine))
    }
}

fn copy_tile(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let descriptor = descriptor(wave, uop);
    if descriptor.is_valid() {
        let is_load = uop.form.op.action == Action::Load;
        if is_load && let Some(fault) = multicast::fault_for(descriptor.multicast_mask(), context) {
            return context.fault(wave, uop, fault);
        }
        let runs = match descriptor.runs(is_load) {
            Ok(runs) => runs,
            Err(what) => return context.fault(wave, uop, Fault::Unsupported(what)),
        };
        let mut copying = Copying { wave, uop, context, batches: Default::default(), started: 0 };
        if copying.all(&runs, descriptor.barrier()).is_none() {
            return Next::LEAVE;
        }
        wave.copied_batches = 0;
    }
    heading(uop, uop.extra[0] as usize)
}
