//! Lowers the instructions of one block, with the announcements that the observers want.
//!
//! Where an observer takes stretches, each is lowered twice: with announcements, and without for when the observer
//! accepts it. Its last operation follows both copies, so an access has one memory of the allocation that it used.

use std::cell::Cell;
use std::sync::Arc;

use wavetrap_compiler::is_candidate;
use wavetrap_isa::op::{Action, Control, Op, Routing};
use wavetrap_machine::{Announced, Core, Fault, Flow, Instructions, Interest, Offer, Site, Stretch, Wave};
use wavetrap_semantics::mode::Mode;
use wavetrap_semantics::places::{Refusal, Translated, UNSUPPORTED};
use wavetrap_semantics::{scalar, vector};

use crate::code::{Block, CodeCache, Context, Handler, Next, Station, Uop, follows_in_block};
use crate::lowering::Lowering;
use crate::tracks::Tracks;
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
    /// An observer takes stretches.
    makes_offers: bool,
    uops: Vec<Uop>,
    cursor: Cursor,
    tracks: Tracks,
    /// Over the copies of stretches that have no announcements.
    accepted_tracks: Tracks,
}

/// What lowering an operation has shown.
#[derive(Clone, Copy)]
struct Lowered {
    /// The index of the micro-operation that looks the allocation up.
    access: usize,
    /// A run may have to end at an access or a rare operation, and what EXEC holds is seen only at an entry.
    wants_entry: bool,
    ends_block: bool,
    next_mode: Mode,
}

pub(crate) fn lower(cache: &mut CodeCache, core: &Core, pc: u64, mode: u32, is_step: bool) -> Result<Block, Fault> {
    cache.decode(core, pc)?;
    let makes_offers = core.observers.interests.iter().any(Interest::takes_stretches);
    let mut builder = Builder {
        cache,
        core,
        is_step,
        makes_offers,
        uops: Vec::new(),
        cursor: Cursor { pc, mode: Mode(mode), position: 0 },
        tracks: Tracks::new(makes_offers),
        accepted_tracks: Tracks::new(false),
    };
    loop {
        let goes_on = match builder.find_stretch() {
            Some(sites) => builder.stretch(sites),
            None => builder.lone_instruction(),
        };
        if goes_on.is_none() {
            builder.tracks.append(builder.accepted_tracks);
            return Ok(Block::new(builder.uops, builder.tracks.stations, &builder.tracks.marked));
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
        Op::Unsupported if lowering.site.instruction.encoded.has_unsure_bank() => {
            Err(Refusal::Unsupported("a register whose bank depends on the path to the instruction"))
        }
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
    fn listeners(&self, pc: u64) -> impl Iterator<Item = &Interest> {
        let is_hint = self.site(pc).is_hint();
        let wants =
            move |wanted: &Instructions| wanted.contains(pc) && !(is_hint && *wanted == Instructions::Effective);
        self.core.observers.interests.iter().filter(move |interest| wants(&interest.instructions))
    }

    fn fits_stretch(&self, pc: u64) -> bool {
        Stretch::can_hold(self.site(pc)) && self.listeners(pc).all(Interest::takes_stretches)
    }

    /// Whether compiled code may execute the instruction, or at least offer it.
    fn has_station(&self, pc: u64) -> bool {
        let site = self.site(pc);
        let interests = &self.core.observers.interests;
        let is_heard =
            matches!(site.op, Op::Memory(_)) && interests.iter().any(|it| it.accesses && !it.takes_stretches());
        let fits = match self.makes_offers {
            true => self.fits_stretch(pc),
            false => is_candidate(site) && self.listeners(pc).next().is_none(),
        };
        self.core.options.compile_after.is_some() && !self.is_step && !is_heard && fits
    }

    fn lowering(&mut self) -> Lowering<'_> {
        let Cursor { pc, mode, position } = self.cursor;
        Lowering::new(&self.cache.sites[&pc], &mut self.uops, position, mode, self.core)
    }

    /// Gives its index.
    fn emit(&mut self, handler: Handler) -> usize {
        self.lowering().emit(handler, &[]);
        self.uops.len() - 1
    }

    fn station_here(&self) -> Station {
        Station::new(&self.cache.sites[&self.cursor.pc], self.cursor.mode, self.cursor.position, self.uops.len())
    }

    fn end_track(&mut self) {
        let following = self.station_here();
        self.tracks.end(following);
    }

    fn end_accepted_track(&mut self) {
        let following = self.station_here();
        self.accepted_tracks.end(following);
    }

    /// Gives the index of the current instruction's station, or ends the track if it has none.
    fn add_station(&mut self, rest_of_stretch: usize, may_enter: bool) -> Option<usize> {
        if !self.has_station(self.cursor.pc) {
            self.end_track();
            return None;
        }
        let is_entry = may_enter && std::mem::take(&mut self.tracks.wants_entry);
        let enter = is_entry.then(|| self.emit(tier::enter));
        self.tracks.add(Station { rest_of_stretch, ..self.station_here() }, enter);
        Some(self.tracks.stations.len() - 1)
    }

    fn announce(&mut self) {
        if self.listeners(self.cursor.pc).next().is_some() {
            self.emit(announce);
        }
        if self.listeners(self.cursor.pc).any(|interest| matches!(interest.instructions, Instructions::StandsInAt(_))) {
            self.emit(stand_in);
        }
    }

    /// `None` if it is refused, which closes the block.
    fn operation(&mut self) -> Option<Lowered> {
        let start = self.uops.len();
        let mut lowering = self.lowering();
        let outcome = lower_operation(&mut lowering);
        let Lowering { ends_block, is_generic, access, places, site, .. } = lowering;
        let is_vector_access = matches!(site.op, Op::Memory(op) if !op.is_scalar());
        let wants_entry = is_vector_access || !is_generic || !is_candidate(site) || site.writes_exec();
        if let Err(refusal) = outcome {
            self.uops.truncate(start);
            self.end_track();
            self.cache.sites[&self.cursor.pc].refusal.set(Some(refusal));
            self.emit(refuse);
            return None;
        }
        Some(Lowered { access, wants_entry, ends_block, next_mode: places.mode })
    }

    fn advance(&mut self, lowered: Lowered) {
        let pc = self.site(self.cursor.pc).next_pc();
        self.cursor = Cursor { pc, mode: lowered.next_mode, position: self.cursor.position + 1 };
    }

    /// `None` if it has closed the block.
    fn lone_instruction(&mut self) -> Option<()> {
        let station = self.add_station(1, true);
        self.announce();
        self.last_operation(station)
    }

    /// Of a stretch or a lone instruction. `None` if it has closed the block.
    fn last_operation(&mut self, station: Option<usize>) -> Option<()> {
        let start = Next::unplaced(self.uops.len());
        station.inspect(|&station| self.tracks.stations[station].accepted = start);
        let lowered = self.operation()?;
        self.tracks.wants_entry |= lowered.wants_entry;
        if let Some(station) = station {
            self.tracks.stations[station].access = Next::unplaced(lowered.access);
            if self.is_sampled(self.site(self.cursor.pc)) {
                let uop = self.emit(tier::sample);
                self.tracks.marked.push((uop, station));
            }
        }
        if lowered.ends_block || self.follower(self.cursor.pc).is_none() {
            self.end_track();
            if !lowered.ends_block {
                self.emit(|wave, uop, context| context.branch(wave, uop, || uop.site().next_pc()));
            }
            return None;
        }
        self.advance(lowered);
        Some(())
    }

    /// Whether the compiler can use the pattern of an access. An observer needs a store's data, so it gets none.
    fn is_sampled(&self, site: &Site) -> bool {
        let Op::Memory(op) = site.op else { return false };
        is_candidate(site) && !op.is_scalar() && (op.action == Action::Load || !self.makes_offers)
    }

    fn find_stretch(&mut self) -> Option<Vec<Arc<Site>>> {
        let mut sites = Vec::new();
        let mut announced = 0;
        let mut has_new_exec = false;
        let mut next = Some(self.cursor.pc).filter(|_| self.makes_offers);
        while let Some(pc) = next {
            let site = self.site(pc);
            let needs_new_stretch =
                has_new_exec && site.effects.routing != Routing::Scalar || self.core.observers.counts(pc);
            if !self.fits_stretch(pc) || needs_new_stretch && !sites.is_empty() {
                break;
            }
            sites.push(site.clone());
            announced += self.listeners(pc).count();
            has_new_exec |= site.writes_exec();
            let is_last = matches!(site.op, Op::Control(Control::Branch(_) | Control::End) | Op::Memory(_));
            next = if is_last { None } else { self.follower(pc) };
        }
        (announced > 0).then_some(sites)
    }

    /// `None` if it has closed the block.
    fn stretch(&mut self, sites: Vec<Arc<Site>>) -> Option<()> {
        let start = self.cursor;
        let length = sites.len();
        let mut stations = vec![self.add_station(length, true)];
        let offer_at = self.emit(offer);
        self.uops[offer_at].stretch = self.cache.stretch(sites);
        for rest in (1..length).rev() {
            self.announce();
            let Some(lowered) = self.operation() else {
                // The wave will fault, and needs no second copy.
                self.uops[offer_at].handler = |_, uop, _| uop.next();
                stations.into_iter().flatten().for_each(|station| self.tracks.stations[station].rest_of_stretch = 0);
                return None;
            };
            self.tracks.wants_entry |= lowered.wants_entry;
            self.advance(lowered);
            stations.push(self.add_station(rest, false));
        }
        self.announce();
        let skip_at = self.emit(|_, uop, _| uop.after(uop.extra[0] as usize));

        self.cursor = start;
        let last_station = stations.pop()?;
        self.accepted_copy(&stations)?;
        self.uops[offer_at].extra[0] = (skip_at - offer_at) as u32;
        self.uops[skip_at].extra[0] = (self.uops.len() - skip_at - 1) as u32;
        self.last_operation(last_station)
    }

    /// Lowers the instructions of these stations again. Runs start here only after what the compiler does not take.
    fn accepted_copy(&mut self, stations: &[Option<usize>]) -> Option<()> {
        self.accepted_tracks.wants_entry = false;
        for &station in stations {
            let here = Next::unplaced(self.uops.len());
            if let Some(station) = station {
                self.tracks.stations[station].accepted = here;
                let is_entry = is_candidate(self.site(self.cursor.pc)) && self.accepted_tracks.wants_entry;
                let enter = is_entry.then(|| self.emit(tier::enter));
                self.accepted_tracks.wants_entry &= !is_entry;
                self.accepted_tracks.add(self.station_here(), enter);
            }
            let lowered = self.operation()?;
            self.accepted_tracks.wants_entry |= lowered.wants_entry;
            self.advance(lowered);
        }
        self.end_accepted_track();
        Some(())
    }
}

fn offer(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let Core { observers, allocations, .. } = &mut *context.core;
    // SAFETY: a code cache keeps its stretches in boxes for as long as its blocks.
    let stretch = unsafe { &*uop.stretch };
    let exec = wave.exec();
    let offer = Offer {
        wave,
        group: context.group,
        stretch,
        exec,
        regions: &[],
        computed: &[],
        ignored: Cell::new(0),
        allocations,
        doubted: Cell::new(0),
    };
    let is_accepted = wave.announced == Announced::Nothing && observers.stretch(&offer);
    uop.after(if is_accepted { uop.extra[0] as usize } else { 0 }).run(wave, context)
}

fn announce(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let (observers, at) = context.announce(wave, uop);
    if wave.announced == Announced::Nothing && observers.instruction(at) == Flow::Stop {
        return context.hold(wave, uop, Announced::Instruction);
    }
    uop.run_next(wave, context)
}

fn stand_in(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    let time = context.core.options.seed.map(|_| context.core.executed + context.executed + u64::from(uop.position));
    let mut observers = context.core.observers.all.iter_mut();
    match observers.find_map(|observer| observer.stand_in(wave, context.group, uop.site(), time)) {
        Some(pc) => context.jump(wave, uop, pc),
        None => uop.run_next(wave, context),
    }
}

fn refuse(wave: &mut Wave, uop: &Uop, context: &mut Context) -> Next {
    context.fault(wave, uop, uop.decoded().refusal.get().unwrap_or(UNSUPPORTED).into())
}
