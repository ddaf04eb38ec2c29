//! Lowers the instructions of one block, with the announcements that the observers want.
//!
//! A run of instructions that work on registers alone is lowered twice, with announcements and without. An observer
//! that needs to know only what they read and write can accept the whole [`Stretch`], and so pick the second.

use std::sync::Arc;

use wavetrap_compiler::is_candidate;
use wavetrap_isa::Sreg;
use wavetrap_isa::op::{Control, Op, Register, Use};
use wavetrap_machine::{Announced, Core, Fault, Flow, Instructions, Site, Stretch, Wave};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::places::{Translated, UNSUPPORTED};
use wavetrap_semantics::{scalar, vector};

use crate::code::{Block, CodeCache, Context, Entry, Handler, Next, Station, Uop, follows_in_block};
use crate::lowering::Lowering;
use crate::{access, control, cross_lane, matrix, small_floats, tier};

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
    stations: Vec<Station>,
    /// The micro-operations that belong to a station, each with that station.
    marked: Vec<(usize, usize)>,
    /// The first station of the track that is still growing.
    track_start: usize,
    wants_entry: bool,
}

pub(crate) fn lower(cache: &mut CodeCache, core: &Core, pc: u64, mode: u32, is_step: bool) -> Result<Block, Fault> {
    cache.decode(core, pc)?;
    let cursor = Cursor { pc, mode: Mode(mode), position: 0 };
    let mut builder = Builder {
        cache,
        core,
        is_step,
        uops: Vec::new(),
        cursor,
        stations: Vec::new(),
        marked: Vec::new(),
        track_start: 0,
        wants_entry: true,
    };
    loop {
        let goes_on = match builder.find_stretch() {
            Some(sites) => builder.stretch(sites),
            None => builder.instruction(true),
        };
        if !goes_on {
            return Ok(Block::new(builder.uops, builder.stations, &builder.marked));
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
        let is_announced = may_announce && self.listeners(pc).next().is_some();
        let has_station = !is_announced && self.may_compile(pc);
        if has_station {
            self.add_station();
        } else {
            self.end_track();
        }
        if is_announced {
            self.lowering().emit(announce, &[]);
        }
        let start = self.uops.len();
        let mut lowering = self.lowering();
        let lowered = lower_operation(&mut lowering);
        let Lowering { ends_block, is_generic, access, places, .. } = lowering;
        if let Err(refusal) = lowered {
            self.uops.truncate(start);
            self.end_track();
            self.cache.sites[&pc].refusal.set(Some(refusal));
            self.lowering().emit(refuse, &[]);
            return false;
        }
        if has_station {
            self.complete_station(access, is_generic);
        }
        if follower.is_none() {
            self.end_track();
        }
        if !ends_block && follower.is_none() {
            self.lowering().emit(|wave, uop, context| context.branch(wave, uop, || uop.site().next_pc()), &[]);
        }
        self.cursor = Cursor { pc: follower.unwrap_or(pc), mode: places.mode, position: position + 1 };
        !ends_block && follower.is_some()
    }

    fn may_compile(&mut self, pc: u64) -> bool {
        let is_heard = self.lowering().announces_accesses && matches!(self.site(pc).op, Op::Memory(_));
        self.core.options.compile_after.is_some() && !self.is_step && !is_heard && is_candidate(self.site(pc))
    }

    fn station_here(&self) -> Station {
        Station {
            decoded: &*self.cache.sites[&self.cursor.pc],
            mode: self.cursor.mode,
            uop: Next::unplaced(self.uops.len()),
            access: Next::unplaced(0),
            following: 0,
            entry: None,
            executions: Default::default(),
            vote: Default::default(),
            strikes: Default::default(),
        }
    }

    /// A micro-operation for the station with this index.
    fn emit_for_station(&mut self, handler: Handler, station: usize) {
        self.marked.push((self.uops.len(), station));
        self.lowering().emit(handler, &[]);
    }

    fn add_station(&mut self) {
        let is_entry = std::mem::take(&mut self.wants_entry);
        if is_entry {
            self.emit_for_station(tier::enter, self.stations.len());
        }
        self.stations.push(Station { entry: is_entry.then(Entry::default), ..self.station_here() });
    }

    /// A run may have to end at an access or a rare operation, and what EXEC holds is seen only at an entry.
    fn complete_station(&mut self, access: usize, is_generic: bool) {
        let index = self.stations.len() - 1;
        self.stations[index].access = Next::unplaced(access);
        let site = self.site(self.cursor.pc);
        let is_vector_access = matches!(site.op, Op::Memory(op) if !op.is_scalar());
        self.wants_entry = is_vector_access || !is_generic || writes_exec(site);
        if is_vector_access {
            self.emit_for_station(tier::sample, index);
        }
    }

    fn end_track(&mut self) {
        self.wants_entry = true;
        if self.track_start < self.stations.len() {
            self.stations.push(self.station_here());
            for (following, station) in self.stations[self.track_start..].iter_mut().rev().enumerate() {
                station.following = following;
            }
            self.track_start = self.stations.len();
        }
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
            has_new_exec |= writes_exec(site);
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
        self.end_track();
        let offer_at = self.uops.len();
        self.lowering().emit(offer, &[]).stretch = stretch;
        let goes_on = (0..length).all(|_| self.instruction(true));
        self.end_track();
        let skip_at = self.uops.len();
        self.cursor = start;
        self.lowering().emit(|_, uop, _| uop.after(uop.extra[0] as usize), &[]);
        (0..length).all(|_| self.instruction(false));
        self.end_track();
        self.uops[offer_at].extra[0] = (skip_at - offer_at) as u32;
        self.uops[skip_at].extra[0] = (self.uops.len() - skip_at - 1) as u32;
        goes_on
    }
}

fn writes_exec(site: &Site) -> bool {
    let is_exec = |register| matches!(register, Register::Scalar(Sreg(number)) if number & !1 == Sreg::EXEC.0);
    site.effects.writes.iter().flat_map(Use::registers).any(is_exec)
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
