//! Lowers the instructions of one block, with the announcements that the observers want.
//!
//! A run of instructions that work on registers alone is lowered twice, with announcements and without. An observer
//! that needs to know only what they read and write can accept the whole [`Stretch`], and so pick the second.

use std::sync::Arc;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Control, Op, Register, Use};
use wavetrap_machine::{Announced, Core, Fault, Flow, Instructions, Site, Stretch, Wave};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::places::{Translated, UNSUPPORTED};
use wavetrap_semantics::{scalar, vector};

use crate::code::{CodeCache, Context, Next, Uop, follows_in_block};
use crate::lowering::Lowering;
use crate::{access, control, cross_lane, matrix, small_floats};

/// The next instruction to lower.
#[derive(Clone, Copy)]
struct Cursor {
    pc: u64,
    mode: Mode,
    position: u16,
}

struct Builder<'a> {
    cache: &'a mut CodeCache,
    core: &'a Core,
    is_step: bool,
    uops: Vec<Uop>,
    cursor: Cursor,
}

pub(crate) fn lower(
    cache: &mut CodeCache,
    core: &Core,
    pc: u64,
    mode: u32,
    is_step: bool,
) -> Result<Box<[Uop]>, Fault> {
    cache.decode(core, pc)?;
    let cursor = Cursor { pc, mode: Mode(mode), position: 0 };
    let mut builder = Builder { cache, core, is_step, uops: Vec::new(), cursor };
    loop {
        let goes_on = match builder.find_stretch() {
            Some(sites) => builder.stretch(sites),
            None => builder.instruction(true),
        };
        if !goes_on {
            return Ok(builder.uops.into());
        }
    }
}

fn lower_operation(lowering: &mut Lowering) -> Translated {
    match &lowering.site.op {
        Op::Scalar(op) => scalar::translate(lowering, op),
        Op::Alu(op) => vector::translate(lowering, op),
        Op::Dual(first, second) => vector::translate_pair(lowering, first, second),
        Op::Lane(op) => cross_lane::lower(lowering, *op),
        Op::Convert(op) => small_floats::lower(lowering, op),
        Op::Matrix(op) => matrix::lower(lowering, op),
        Op::Memory(op) => access::lower(lowering, op),
        Op::Control(op) => control::lower(lowering, *op),
        Op::Unsupported => Err(UNSUPPORTED),
    }
}

impl Builder<'_> {
    fn site(&self, pc: u64) -> &Arc<Site> {
        &self.cache.sites[&pc].site
    }

    /// The address after the instruction at `pc`, if the block can go on there.
    fn follower(&mut self, pc: u64) -> Option<u64> {
        let next = self.site(pc).next_pc();
        let goes_on = !self.is_step && follows_in_block(self.site(pc), next);
        (goes_on && self.cache.decode(self.core, next).is_ok()).then_some(next)
    }

    /// The interests of the observers that want to hear of an instruction.
    fn listeners(&self, pc: u64) -> impl Iterator<Item = &Instructions> {
        let is_hint = self.site(pc).is_hint();
        let interests = self.core.observers.interests.iter().map(|interest| &interest.instructions);
        interests.filter(move |wanted| wanted.contains(pc) && !(is_hint && **wanted == Instructions::Effective))
    }

    fn lowering(&mut self) -> Lowering<'_> {
        let Cursor { pc, mode, position } = self.cursor;
        Lowering::new(&self.cache.sites[&pc], &mut self.uops, position, mode, self.core)
    }

    /// Gives false if the instruction has closed the block.
    fn instruction(&mut self, may_announce: bool) -> bool {
        let Cursor { pc, position, .. } = self.cursor;
        let follower = self.follower(pc);
        if may_announce && self.listeners(pc).next().is_some() {
            self.lowering().emit(announce, &[]);
        }
        let start = self.uops.len();
        let mut lowering = self.lowering();
        if let Err(refusal) = lower_operation(&mut lowering) {
            self.uops.truncate(start);
            self.cache.sites[&pc].refusal.set(Some(refusal));
            self.lowering().emit(refuse, &[]);
            return false;
        }
        if !lowering.ends_block && follower.is_none() {
            lowering.emit(|wave, uop, context| context.branch(wave, uop, || uop.site().next_pc()), &[]);
        }
        let goes_on = !lowering.ends_block && follower.is_some();
        self.cursor = Cursor { pc: follower.unwrap_or(pc), mode: lowering.places.mode, position: position + 1 };
        goes_on
    }

    fn find_stretch(&mut self) -> Option<Vec<Arc<Site>>> {
        let mut sites = Vec::new();
        let mut effective = 0;
        let mut has_new_exec = false;
        let mut next = Some(self.cursor.pc).filter(|&pc| !self.site(pc).is_hint());
        while let Some(pc) = next {
            let site = self.site(pc);
            let is_branch = matches!(site.op, Op::Control(Control::Branch(_)));
            let fits = match site.op {
                Op::Alu(_) | Op::Dual(..) => !has_new_exec,
                Op::Scalar(_) | Op::Control(Control::Hint) => true,
                _ => is_branch,
            };
            let wanted = [&Instructions::Effective].into_iter().filter(|_| !site.is_hint());
            if !fits || !self.listeners(pc).eq(wanted) {
                break;
            }
            sites.push(site.clone());
            effective += usize::from(!site.is_hint());
            has_new_exec |= site.effects.writes.iter().flat_map(Use::registers).any(is_exec);
            next = if is_branch { None } else { self.follower(pc) };
        }
        (effective > 1).then_some(sites)
    }

    /// Gives false if the stretch has closed the block.
    fn stretch(&mut self, all_sites: Vec<Arc<Site>>) -> bool {
        let start = self.cursor;
        let length = all_sites.len();
        let id = self.cache.stretches.len();
        let known = self.cache.stretches.entry((start.pc, length));
        let stretch = std::ptr::from_ref(&**known.or_insert_with(|| Box::new(Stretch { id, all_sites })));
        let offer_at = self.uops.len();
        self.lowering().emit(offer, &[]).stretch = stretch;
        let goes_on = (0..length).all(|_| self.instruction(true));
        let skip_at = self.uops.len();
        self.cursor = start;
        self.lowering().emit(|_, uop, _| uop.after(uop.extra[0] as usize), &[]);
        (0..length).all(|_| self.instruction(false));
        self.uops[offer_at].extra[0] = (skip_at - offer_at) as u32;
        self.uops[skip_at].extra[0] = (self.uops.len() - skip_at - 1) as u32;
        goes_on
    }
}

fn is_exec(register: Register) -> bool {
    matches!(register, Register::Scalar(Sreg(number)) if number & !1 == Sreg::EXEC.0)
}

fn offer(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let (observers, at) = context.announce(wave, uop);
    // SAFETY: a code cache keeps its stretches in boxes for as long as its blocks.
    let is_accepted = observers.stretch(at, unsafe { &*uop.stretch });
    uop.after(if is_accepted { uop.extra[0] as usize } else { 0 })
}

fn announce(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let (observers, at) = context.announce(wave, uop);
    if wave.announced == Announced::Nothing && observers.instruction(at) == Flow::Stop {
        return context.hold(wave, uop, Announced::Instruction);
    }
    uop.run_next(wave, context)
}

fn refuse(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.fault(wave, uop, uop.decoded().refusal.get().unwrap_or(UNSUPPORTED).into())
}
