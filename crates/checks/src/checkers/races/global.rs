//! An access to global memory, from its announcement to its stamps.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use wavetrap_isa::Operand;
use wavetrap_machine::{Access, Allocation, At, Shape};
use wavetrap_model::Related;

use super::cells::{last_writes, touch, touch_among_atomics, touch_settled};
use super::group::{GroupState, PlainRead, WaveState};
use super::ordering::Meeting;
use super::pair::Earlier;
use super::read_logs::{Log, ReadLogs};
use super::stamp::{Kind, Stamp};
use super::tasks::StampedSite;
use super::{Inspector, Races, Visit, is_checked, unchanged};
use crate::flag_classes::Flags;
use crate::inputs;
use crate::runs::{Run, Runs, is_surely_spread};
use crate::shadow::Shadow;

/// A buffer of so many bytes does, with its stamps.
const FITS_IN_CACHE: u64 = 256 << 10;

/// One worker's logs of reads.
#[derive(Default)]
pub struct OwnLogs {
    /// `None` for a buffer whose reads are stamped.
    logs: Vec<Option<Arc<Log>>>,
    /// Indices of those, by the buffer's id.
    by_buffer: FxHashMap<u64, usize>,
}

/// What an instruction did last, which saves it a look-up.
#[derive(Clone, Copy, Default)]
pub struct SiteLogging {
    /// The buffer's id. If the instruction writes, it has closed that buffer's logs.
    buffer: Option<u64>,
    log: usize,
    pattern: u32,
}

impl OwnLogs {
    /// Gives whether the log with this index is there, and takes what `add` gives it.
    #[inline(always)]
    pub fn add(&mut self, index: usize, wave: &WaveState, add: impl FnOnce(&Log) -> bool) -> bool {
        let place = &mut self.logs[index];
        let Some(log) = place else { return false };
        let is_logged = wave.clock.number != 0 && add(log);
        if !is_logged {
            *place = None;
        }
        is_logged
    }

    #[cold]
    pub fn index_for(&mut self, check: &Races, memory: &Arc<Allocation>) -> usize {
        *self.by_buffer.entry(memory.id).or_insert_with(|| {
            let reader = check.remains.get_or_init(|| Arc::new(check.running.remains()));
            let shadow = check.context.ledger.shadows.of(memory);
            self.logs.push(shadow.and_then(|shadow| ReadLogs::of(shadow).open(reader, &check.context.ledger)));
            self.logs.len() - 1
        })
    }
}

impl Inspector {
    /// The guard: a plain read, by an instruction that is known to read more than one word, can mostly be logged.
    #[inline(always)]
    pub(super) fn logs_read(
        &mut self,
        check: &Races,
        group: &mut GroupState,
        at: At,
        access: &Access,
        memory: &Arc<Allocation>,
    ) -> bool {
        let Some(site) = self.sites.get_mut(at.site.id) else { return false };
        let Some(number) = site.number_for_logs() else { return false };
        let logging = &mut site.logging;
        if logging.buffer != Some(memory.id) {
            *logging = SiteLogging { buffer: Some(memory.id), log: self.logs.index_for(check, memory), pattern: 0 };
        }
        let index = at.wave.id.index as usize;
        group.catch_up(index);
        group.note_read(at, access, memory, Kind::Read);
        let wave = &group.waves[index];
        let stamp = Stamp::new(wave.clock.number, wave.clock.offset, number, Kind::Read);
        self.logs.add(logging.log, wave, |log| log.add(stamp, access, wave, &mut logging.pattern))
    }

    pub(super) fn global_access(
        &mut self,
        visit: &mut Visit,
        group: &mut GroupState,
        runs: &Runs,
        memory: &Arc<Allocation>,
    ) {
        let Visit { check, context, access, index, .. } = *visit;
        if access.writes() && context.only_reads(memory) {
            context.findings.gap(inputs::WRITTEN_AFTER_ALL);
        }
        let wave = &mut group.waves[index];
        wave.talks_to_host |= visit.synchronises && is_shared_with_hosts(memory);
        wave.has_touched_global = true;
        if !check.is_on || wave.clock.number == 0 || !is_checked(memory) {
            return;
        }
        let Some(shadow) = context.ledger.shadows.of(memory) else { return };
        if access.writes() {
            if self.sites[visit.at.site.id].logging.buffer.replace(memory.id) != Some(memory.id) {
                ReadLogs::of(shadow).close_for(&check.running, &check.tasks, shadow);
            }
            if runs.runs.len() > 1 && memory.size > FITS_IN_CACHE {
                runs.runs.iter().for_each(|run| shadow.prefetch(run.start));
            }
            self.before_write(visit, group, runs, memory);
        } else {
            group.note_read(visit.at, access, memory, visit.stamp.kind());
            visit.synchronises = visit.synchronises || self.is_known_poll(check, visit.at.site);
        }
        // An atomic's own stamp is about to displace the one that it reads, so this cannot wait.
        let returns = access.destination != Operand::None;
        let flags = match visit.synchronises && returns {
            true => self.read_flags(check, group.waves[index].id(), memory, &runs.runs),
            false => Flags::NONE,
        };
        match unchanged::lanes(visit, group, memory, shadow) {
            0 => self.stamp(visit, group, shadow, runs),
            unchanged => self.stamp_in_two(visit, group, shadow, unchanged),
        }
        if !self.doubts.is_empty() {
            self.settle_doubts(visit, &mut group.unused_reads);
        }
        // Meeting the stamps may have shown that a plain load polls, so `synchronises` is looked at anew.
        if visit.synchronises && returns {
            self.begin_acquire(visit.at, &runs.runs, memory, flags);
        }
    }

    /// Compares the access with the stamps on its bytes, and leaves its own.
    #[inline(always)]
    fn stamp(&mut self, visit: &mut Visit, group: &mut GroupState, shadow: &Shadow, runs: &Runs) {
        let running = &visit.check.running;
        let clock = group.waves[visit.index].clock;
        let is_spread = visit.stamp.kind() == Kind::MarkedRead && is_surely_spread(visit.access);
        let site = StampedSite { pc: visit.at.site.pc, changes_nothing: visit.changes_nothing, is_spread };
        let number = &mut self.sites[visit.at.site.id].numbers[usize::from(site.changes_nothing || is_spread)];
        let number = *number.get_or_insert_with(|| running.task.site_number(site));
        visit.stamp = Stamp::new(clock.number, clock.offset, number, visit.stamp.kind());
        let left = match visit.stamp.kind().is_atomic() {
            true => touch_among_atomics(
                shadow,
                &runs.runs,
                visit.stamp,
                &running.standpoint,
                running.task.group_shift,
                clock.segment.wave,
            ),
            false => touch_settled(shadow, &runs.runs, visit.stamp, running.standpoint.floor),
        };
        if !left.is_empty() {
            self.meet(visit, group, shadow, left);
        }
    }

    #[inline(never)]
    fn meet(&mut self, visit: &mut Visit, group: &mut GroupState, shadow: &Shadow, runs: &[Run]) {
        touch(shadow, runs, visit.stamp, &visit.check.running.standpoint, &mut Meeting::new(self, visit, group));
    }

    /// Stamps a store's `unchanged` lanes and its others apart.
    #[inline(never)]
    fn stamp_in_two(&mut self, visit: &Visit, group: &mut GroupState, shadow: &Shadow, unchanged: u64) {
        let mut runs = Runs::default();
        for (lanes, changes_nothing) in [(unchanged, true), (visit.access.lanes & !unchanged, false)] {
            if lanes != 0 {
                let access = Access { lanes, shape: Shape::General, ..*visit.access };
                runs.split(&access);
                self.stamp(&mut Visit { access: &access, changes_nothing, ..*visit }, group, shadow, &runs);
            }
        }
    }
}

/// The fine-grained memory of one of several GPUs is for the other GPUs, unless another process has it too.
#[inline(always)]
fn is_shared_with_hosts(memory: &Allocation) -> bool {
    memory.is_host_visible() && (memory.purpose.gpu.is_none() || memory.is_lent())
}

impl GroupState {
    #[inline(always)]
    fn note_read(&mut self, at: At, access: &Access, memory: &Allocation, kind: Kind) {
        let index = at.wave.id.index as usize;
        if kind == Kind::Read {
            let address = access.address(access.lanes.trailing_zeros() as usize % 64);
            self.note_plain_read(index, memory, Some(PlainRead { site: at.site.id, address }));
        } else {
            self.buffers_read.add(memory);
        }
    }

    /// `read` is needed only if it may be a poll.
    #[inline(always)]
    pub(super) fn note_plain_read(&mut self, index: usize, memory: &Allocation, read: Option<PlainRead>) {
        self.buffers_read.add(memory);
        let wave = &mut self.waves[index];
        wave.has_touched_global = true;
        wave.last_plain_read = read;
        wave.move_past_flag();
    }
}

impl Races {
    /// The last store and the last atomic of this dispatch, or of one beside it, at an address.
    pub fn last_writers(&self, memory: &Allocation, address: u64) -> Vec<Related> {
        let describe =
            |stamp: Stamp| Some(Earlier::by(stamp, self.maker_of(stamp)?, address, 4).as_last_writer(&self.context));
        Shadow::of(memory).into_iter().flat_map(|shadow| last_writes(shadow, address)).filter_map(describe).collect()
    }
}
