//! Counts on one worker, and adds to the kernel's totals when the dispatch ends.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use wavetrap_isa::op::{Action, Half, Op};
use wavetrap_isa::{Operand, Target, Vreg};
use wavetrap_machine::{Access, AddressSpace, Allocation, AllocationKind, At, Flow, Group, Instructions, Interest};
use wavetrap_machine::{Footstep, Kernel, Observer, Offer, Site, Stretches, Wave};

use super::banks::{Cost, Footprint, Memo, Seen};
use super::plan::{Allowance, CountingPlan, NO_WAIT, QUEUES};
use super::repeats::{Circumstances, Repeats};
use super::runs::{CurrentRun, RunCounter};
use crate::counts::{BufferCounters, Counts, Direction, SECTOR_BYTES};
use crate::hardware::Hardware;

/// A wave's counters reach no higher: it would stall until the oldest operation had completed.
const MOST_IN_FLIGHT: usize = 63;
const UNKNOWN: u32 = u32::MAX;

#[derive(Clone)]
pub(super) struct Buffer {
    pub counters: BufferCounters,
    /// The dispatch and the work-group of the last read, and of the last write.
    last_by: [(u64, u64); 2],
}

/// Of all dispatches of one kernel and launch shape.
pub(super) struct Totals {
    pub counts: Vec<Counts>,
    /// By allocation id.
    pub buffers: BTreeMap<u64, Buffer>,
}

#[derive(Default)]
struct WaveState {
    run: CurrentRun,
    /// A buffer's index, or `UNKNOWN`, and a number of transactions.
    in_flight: [VecDeque<(u32, u32)>; QUEUES],
    by_buffer: Vec<u32>,
}

impl WaveState {
    #[inline]
    fn complete(&mut self, queue: usize, allowed: usize) {
        while self.in_flight[queue].len() > allowed {
            if let Some((buffer, transactions)) =
                self.in_flight[queue].pop_front().filter(|(buffer, _)| *buffer != UNKNOWN)
            {
                self.by_buffer[buffer as usize] -= transactions;
            }
        }
    }

    #[inline]
    fn wait(&mut self, allowance: Allowance) {
        if allowance != NO_WAIT {
            (0..QUEUES).for_each(|queue| self.complete(queue, allowance[queue].into()));
        }
    }
}

/// What is kept for an instruction that accesses memory.
#[derive(Default)]
struct Accessor {
    /// For LDS and for global memory, since a flat access can reach both.
    memos: [Option<Box<Memo>>; 2],
    /// The id and the index of the buffer that it last touched.
    buffer: Option<(u64, u32)>,
    /// Of the stretch whose first load it is.
    repeats: Repeats,
}

/// Of one dispatch. A program's buffers have no names but those of the arguments that point into them.
#[derive(Clone)]
pub(super) struct Arguments {
    pub address: u64,
    /// Positions and values.
    pub pointers: Vec<(u32, u64)>,
}

pub(super) struct Profiler {
    arguments: Arguments,
    plan: Arc<CountingPlan>,
    totals: Arc<Mutex<Totals>>,
    sequence: u64,
    base: u64,
    target: Target,
    line_bytes: u32,
    /// From the emulator's site ids to the plan's indices.
    indices: Vec<u32>,
    counts: Vec<Counts>,
    runs: RunCounter,
    accessors: Vec<Accessor>,
    /// By slot.
    waves: Vec<WaveState>,
    buffers: Vec<Buffer>,
    buffer_indices: HashMap<u64, u32>,
    seen: Seen,
}

#[inline]
fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if index >= items.len() {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

impl Profiler {
    pub fn new(
        kernel: &Kernel,
        arguments: Arguments,
        sequence: u64,
        plan: Arc<CountingPlan>,
        totals: Arc<Mutex<Totals>>,
    ) -> Profiler {
        Profiler {
            arguments,
            totals,
            sequence,
            base: kernel.program.base,
            target: kernel.target(),
            line_bytes: Hardware::usual(kernel.target()).cache_line_bytes(),
            counts: vec![Counts::default(); plan.instructions.len()],
            plan,
            indices: Default::default(),
            runs: RunCounter::new(kernel.program.base),
            accessors: Default::default(),
            waves: Default::default(),
            buffers: Default::default(),
            buffer_indices: Default::default(),
            seen: Default::default(),
        }
    }

    /// `None` for code in another code object.
    #[inline]
    fn index(&mut self, site: &Site) -> Option<usize> {
        match self.indices.get(site.id) {
            Some(&index) if index != UNKNOWN => Some(index as usize),
            _ => self.look_up(site),
        }
    }

    #[cold]
    fn look_up(&mut self, site: &Site) -> Option<usize> {
        let index = self.plan.index_of(site.pc.wrapping_sub(self.base))?;
        self.indices.resize(self.indices.len().max(site.id + 1), UNKNOWN);
        self.indices[site.id] = index;
        Some(index as usize)
    }

    #[cold]
    fn buffer_index(&mut self, allocation: &Allocation) -> u32 {
        let purpose = &allocation.purpose;
        // HIP keeps arguments in memory that it allocates as a program would.
        if matches!(purpose.kind, AllocationKind::Runtime | AllocationKind::Scratch)
            || allocation.contains(self.arguments.address, 1)
        {
            return UNKNOWN;
        }
        *self.buffer_indices.entry(allocation.id).or_insert_with(|| {
            let address = allocation.address;
            let size = allocation.size;
            let pointer = self.arguments.pointers.iter().find(|(_, value)| allocation.contains(*value, 1));
            let argument = purpose.argument.or(pointer.map(|&(index, _)| index));
            let parameter = || self.plan.parameter_names.get(argument? as usize)?.clone();
            let name = purpose
                .name
                .clone()
                .or((purpose.kind == AllocationKind::Code).then(|| "(variables)".into()))
                .or_else(parameter);
            let counters = BufferCounters { name, argument, address, size, ..BufferCounters::default() };
            self.buffers.push(Buffer { counters, last_by: [(self.sequence, 0); 2] });
            self.buffers.len() as u32 - 1
        })
    }

    #[inline]
    fn lds_cost(&mut self, at: At, access: &Access) -> Cost {
        let footprint = Footprint::of(access);
        let memo = grown(&mut self.accessors, at.site.id).memos[0].get_or_insert_default();
        memo.cost(&footprint, 4, || footprint.lds_cycles(self.target, access.action, &mut self.seen))
    }

    fn count_lds_loads(&mut self, offer: &Offer, regions: u32, first_site: usize) {
        let circumstances = Circumstances::of(offer);
        let repeats = &mut grown(&mut self.accessors, first_site).repeats;
        if repeats.circumstances == Some(circumstances) {
            repeats.times += 1;
            return;
        }
        repeats.settle(&mut self.counts);
        let mut costs = std::mem::take(&mut repeats.costs);
        let mut will_repeat = true;
        offer.all_loads(regions, |load, at, access| {
            will_repeat &= offer.stretch.loads[load].offsets.known().is_some();
            costs.extend(self.index(at.site).map(|index| (index, self.lds_cost(at, access))));
            true
        });
        self.accessors[first_site].repeats =
            Repeats { circumstances: will_repeat.then_some(circumstances), costs, times: 1 };
    }

    /// Gives the buffer's index and the number of transactions.
    #[inline]
    fn global_access(&mut self, index: usize, at: At, access: &Access, footprint: &Footprint) -> (u32, u32) {
        let accessor = grown(&mut self.accessors, at.site.id);
        let seen = &mut self.seen;
        let line_bytes = self.line_bytes;
        let lines = if matches!(at.site.op, Op::Memory(op) if op.is_scalar()) {
            footprint.cache_lines(line_bytes, seen)
        } else {
            let memo = accessor.memos[1].get_or_insert_default();
            let lines = memo.cost(footprint, line_bytes, || footprint.cache_lines(line_bytes, seen));
            let counts = &mut self.counts[index];
            counts.global_accesses += 1;
            counts.cache_lines += u64::from(lines.actual);
            counts.fewest_cache_lines += u64::from(lines.least);
            counts.sectors += u64::from(lines.sectors);
            counts.fewest_sectors +=
                u64::from(footprint.total_bytes().div_ceil(SECTOR_BYTES).min(lines.sectors.into()));
            counts.global_bytes += u64::from(footprint.total_bytes());
            lines
        };
        let Some(allocation) = access.allocation else { return (UNKNOWN, 0) };
        let buffer = match accessor.buffer {
            Some((id, buffer)) if id == allocation.id => buffer,
            _ => self.buffer_index(allocation),
        };
        self.accessors[at.site.id].buffer = Some((allocation.id, buffer));
        if let Some(Buffer { counters, last_by }) = self.buffers.get_mut(buffer as usize) {
            let lane = 63 - access.lanes.leading_zeros() as usize;
            let ends = [access.address(access.lanes.trailing_zeros() as usize), access.address(lane)];
            let count = |way: &mut Direction, last_group: &mut u64, data: &dyn Fn() -> Option<u32>| {
                way.bytes += u64::from(access.lanes.count_ones()) * u64::from(access.bytes);
                way.transactions += u64::from(lines.actual);
                way.touch(ends[0].min(ends[1]), ends[0].max(ends[1]).saturating_add(access.bytes.into()));
                if at.group.index >= *last_group {
                    let kept = u32::MAX >> (32 - 8 * u32::from(access.bytes.clamp(1, 4)));
                    *last_group = at.group.index;
                    way.last_address = Some(access.address(lane));
                    way.last_data = data().map(|data| (data & kept).into());
                }
            };
            if access.action != Action::Store {
                count(&mut counters.read, &mut last_by[0].1, &|| loaded(allocation, access, lane));
            }
            if access.action != Action::Load {
                count(&mut counters.written, &mut last_by[1].1, &|| stored(at, access, lane));
            }
        }
        (buffer, lines.actual.into())
    }
}

#[inline]
fn loaded(allocation: &Allocation, access: &Access, lane: usize) -> Option<u32> {
    let mut data = [0; 4];
    if access.bytes >= 4 {
        allocation.read(access.address(lane), &mut data)?;
    } else {
        allocation.read(access.address(lane), &mut data[..access.bytes.into()])?;
    }
    Some(u32::from_le_bytes(data))
}

/// Of an atomic, this is its operand.
#[inline]
fn stored(at: At, access: &Access, lane: usize) -> Option<u32> {
    let dword = access.first_byte / 4;
    let value = match access.source.part(dword) {
        Operand::Vector { first: Vreg(number), .. } => *at.wave.vector(Vreg(number))?.get(lane)?,
        Operand::Scalar { first, .. } => at.wave.scalar(first),
        _ => return None,
    };
    Some(if matches!(at.site.op, Op::Memory(op) if op.half == Some(Half::High)) { value >> 16 } else { value })
}

impl Observer for Profiler {
    fn interest(&self) -> Interest {
        let starts = self.plan.instructions.iter().filter(|planned| planned.starts_run);
        Interest {
            instructions: Instructions::At(starts.map(|planned| self.base + planned.address).collect()),
            accesses: true,
            stretches: Stretches::Counted,
        }
    }

    fn instruction(&mut self, at: At) -> Flow {
        self.count_footsteps(at.wave, &[Footstep { site: at.site, exec: at.wave.exec() }]);
        Flow::Continue
    }

    #[inline]
    fn count_footsteps(&mut self, wave: &Wave, footsteps: &[Footstep]) {
        let wave = grown(&mut self.waves, wave.slot);
        wave.run = self.runs.count(&self.plan, wave.run, footsteps, |allowance| wave.wait(allowance));
    }

    fn count_stretch(&mut self, offer: &Offer) {
        let at = offer.at(0);
        if self.index(at.site).is_some_and(|index| self.plan.instructions[index].starts_run) {
            self.instruction(at);
        }
        let Some(first_load) = offer.stretch.loads.first() else { return };
        let global = offer.regions_unless(|_, allocation| allocation.is_none());
        offer.all_loads(global, |_, at, access| self.access(at, access) == Flow::Continue);
        let lds = !global & ((1 << offer.regions.len()) - 1);
        if lds != 0 {
            self.count_lds_loads(offer, lds, offer.at(first_load.position).site.id);
        }
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        let Some(index) = self.index(at.site).filter(|_| access.lanes != 0) else { return Flow::Continue };
        let (buffer, transactions) = match access.space {
            AddressSpace::Global => self.global_access(index, at, access, &Footprint::of(access)),
            AddressSpace::Scratch => {
                self.counts[index].scratch_accesses += 1;
                (UNKNOWN, 0)
            }
            AddressSpace::Lds => {
                self.lds_cost(at, access).add_lds_accesses(1, &mut self.counts[index]);
                (UNKNOWN, 0)
            }
        };
        let planned = &self.plan.instructions[index];
        if let Some(queue) = planned.queue.map(usize::from) {
            let wave = grown(&mut self.waves, at.wave.slot);
            wave.wait(planned.waits_before);
            wave.complete(queue, MOST_IN_FLIGHT - 1);
            wave.in_flight[queue].push_back((buffer, transactions));
            if let Some(Buffer { counters, .. }) = self.buffers.get_mut(buffer as usize) {
                let in_flight = grown(&mut wave.by_buffer, buffer as usize);
                *in_flight += transactions;
                counters.most_outstanding = counters.most_outstanding.max((*in_flight).into());
            }
        }
        Flow::Continue
    }

    fn wave_ended(&mut self, wave: &Wave, _: &Group) {
        let state = grown(&mut self.waves, wave.slot);
        state.wait([0; QUEUES]);
        state.run = None;
    }

    fn finished(&mut self) {
        self.runs.settle(&self.plan, &mut self.counts);
        self.accessors.iter_mut().for_each(|accessor| accessor.repeats.settle(&mut self.counts));
        let mut totals = self.totals.lock();
        totals.counts.iter_mut().zip(&mut self.counts).for_each(|(total, own)| *total += &std::mem::take(own));
        for (id, index) in self.buffer_indices.drain() {
            let mut own = self.buffers[index as usize].clone();
            let in_flight = self.waves.iter().filter_map(|wave| wave.by_buffer.get(index as usize));
            own.counters.outstanding = in_flight.map(|&count| u64::from(count)).sum();
            totals.buffers.entry(id).and_modify(|total| total.add(&own)).or_insert(own);
        }
    }
}

impl Buffer {
    fn add(&mut self, other: &Buffer) {
        let own = &mut self.counters;
        let more = &other.counters;
        own.outstanding += more.outstanding;
        own.most_outstanding = own.most_outstanding.max(more.most_outstanding);
        for (index, (way, added)) in
            [(&mut own.read, more.read), (&mut own.written, more.written)].into_iter().enumerate()
        {
            if added.bytes > 0 && (way.bytes == 0 || other.last_by[index] > self.last_by[index]) {
                way.last_address = added.last_address;
                way.last_data = added.last_data;
                self.last_by[index] = other.last_by[index];
            }
            way.bytes += added.bytes;
            way.transactions += added.transactions;
            if let Some((start, end)) = added.span {
                way.touch(start, end);
            }
        }
    }
}
