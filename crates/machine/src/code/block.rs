//! Lowers the instructions of one block, with the announcements that the observers want.
//!
//! A run of instructions that work on registers alone is lowered twice, with announcements and without. An observer
//! that needs to know only what they read and write can accept the whole [`Stretch`], and so pick the second.

use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Control, Op, Register, Use};

use super::{CodeCache, Context, Lowering, Next, Site, Uop};
use crate::{Fault, Instructions, Memory, Wave};

/// Instructions that run one after another and touch no memory. All that work by lane have the same EXEC, and only the
/// last can be a branch.
pub struct Stretch {
    /// Small, and unique among the stretches of one worker: an index for what observers work out once.
    pub id: usize,
    sites: Vec<*const Site>,
}

impl Stretch {
    /// Without the hints.
    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        // SAFETY: a code cache keeps its sites in boxes for as long as its stretches.
        self.sites.iter().map(|&site| unsafe { &*site }).filter(|site| !site.is_hint())
    }
}

/// The next instruction to lower.
#[derive(Clone, Copy)]
struct Cursor {
    pc: u64,
    mode: u32,
    position: u16,
}

struct Builder<'a> {
    cache: &'a mut CodeCache,
    memory: &'a Memory,
    is_step: bool,
    uops: Vec<Uop>,
    cursor: Cursor,
}

pub(super) fn lower(
    cache: &mut CodeCache,
    memory: &Memory,
    (pc, mode): (u64, u32),
    is_step: bool,
) -> Result<Box<[Uop]>, Fault> {
    cache.decode(memory, pc)?;
    let mut builder = Builder { cache, memory, is_step, uops: Vec::new(), cursor: Cursor { pc, mode, position: 0 } };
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

impl Builder<'_> {
    /// The address after the instruction at `pc`, if the block can go on there.
    fn follower(&mut self, pc: u64) -> Option<u64> {
        let site = &self.cache.sites[&pc];
        let next = site.next_pc();
        (!self.is_step && site.is_followed_in_block_by(next) && self.cache.decode(self.memory, next).is_ok())
            .then_some(next)
    }

    /// The interests of the observers that want to hear of an instruction.
    fn listeners(&self, pc: u64) -> impl Iterator<Item = &Instructions> {
        let is_hint = self.cache.sites[&pc].is_hint();
        let interests = self.cache.interests.iter().map(|interest| &interest.instructions);
        interests.filter(move |wanted| wanted.contains(pc) && !(is_hint && **wanted == Instructions::Effective))
    }

    fn lowering(&mut self) -> Lowering<'_> {
        let Cursor { pc, mode, position } = self.cursor;
        Lowering::new(&self.cache.sites[&pc], &mut self.uops, position, mode, self.cache)
    }

    /// Gives false if the instruction has closed the block.
    fn instruction(&mut self, may_announce: bool) -> bool {
        let Cursor { pc, position, .. } = self.cursor;
        let (follower, is_announced) = (self.follower(pc), may_announce && self.listeners(pc).next().is_some());
        let mut lowering = self.lowering();
        let goes_on = lowering.instruction(is_announced, follower.is_some());
        self.cursor = Cursor { pc: follower.unwrap_or(pc), mode: lowering.mode, position: position + 1 };
        goes_on
    }

    fn find_stretch(&mut self) -> Option<Vec<*const Site>> {
        let (mut sites, mut effective, mut has_new_exec) = (Vec::new(), 0, false);
        let mut next = Some(self.cursor.pc).filter(|pc| !self.cache.sites[pc].is_hint());
        while let Some(pc) = next {
            let site = &*self.cache.sites[&pc];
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
            sites.push(std::ptr::from_ref(site));
            effective += usize::from(!site.is_hint());
            has_new_exec |= site.effects.writes.iter().flat_map(Use::registers).any(is_exec);
            next = if is_branch { None } else { self.follower(pc) };
        }
        (effective > 1).then_some(sites)
    }

    /// Gives false if the stretch has closed the block.
    fn stretch(&mut self, sites: Vec<*const Site>) -> bool {
        let (start, length, id) = (self.cursor, sites.len(), self.cache.stretches.len());
        let known = self.cache.stretches.entry((start.pc, length));
        let stretch = std::ptr::from_ref(&**known.or_insert_with(|| Box::new(Stretch { id, sites })));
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
