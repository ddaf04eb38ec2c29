//! All that the watch knows, and the rules for which work the host counts as having waited for.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{Deref, DerefMut, Range};
use std::sync::{Arc, Mutex, MutexGuard};

use wavetrap_system::{Rule, TaskId, Timeline, Touches};

use super::buffers::Buffers;
use super::masks::Blocked;
use super::pages::{Conflict, PAGE, Pages, Work};
use crate::locks::lock;
use crate::runtime::Runtime;

/// So many accesses beside the device's bytes are stepped over, and a few more for each dispatch or copy. A step takes
/// some 20 microseconds.
const MOST_STEPS: u32 = 8192;
const STEPS_FOR_EACH_WORK: u32 = 2;

static TABLE: Mutex<Table> = Mutex::new(Table {
    buffers: Buffers::new(),
    pages: Pages::new(),
    unawaited: BTreeMap::new(),
    flagged: None,
    steps: MOST_STEPS,
    held_threads: 0,
});

pub struct Table {
    pub buffers: Buffers,
    pub pages: Pages,
    /// By stream, oldest first.
    unawaited: BTreeMap<u64, VecDeque<Unawaited>>,
    /// All that a host would know to be finished if it saw every flag.
    flagged: Option<Timeline>,
    steps: u32,
    pub held_threads: usize,
}

struct Unawaited {
    task: TaskId,
    thread: i32,
    pages: Vec<Range<u64>>,
}

/// The lock is given up before signals come in again, since their handlers may need it.
pub struct Locked {
    table: MutexGuard<'static, Table>,
    _signals: Blocked,
}

/// Nothing may touch the program's memory meanwhile.
pub fn table() -> Locked {
    let signals = Blocked::all();
    Locked { table: lock(&TABLE), _signals: signals }
}

impl Deref for Locked {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Table {
        &mut self.table
    }
}

fn excuse(rule: Rule) {
    Runtime::existing().into_iter().for_each(|runtime| runtime.system.findings.excuses.count(rule));
}

impl Table {
    /// For work whose thread was held while it ran. Other threads may have run, if the program `has_threads`.
    pub fn add(&mut self, mut work: Work, mut touches: Touches, has_threads: bool) {
        self.catch_up();
        self.steps = MOST_STEPS.min(self.steps + STEPS_FOR_EACH_WORK);
        let mut is_out_of_sight = touches.talks_to_host;
        touches.pages.retain(|&page, touch| {
            let Some(buffer) = self.buffers.overlapping(&(page..page + PAGE)) else { return false };
            let is_own = buffer.own_pages.contains(&page);
            let may_have_flag = !touch.writes.is_empty() && (touches.may_set_flag || buffer.own_pages.is_empty());
            is_out_of_sight |= may_have_flag && (!is_own || self.pages.is_given_up(page));
            is_own
        });
        work.may_be_overheard = has_threads && work.may_set_flag;
        if is_out_of_sight || work.may_be_overheard && touches.has_several_stores {
            return self.assume_awaited(&work.timeline);
        } else if work.may_be_overheard {
            // Another thread may have seen the flag, and may tell anyone. Only the word itself can still be judged.
            self.assume_awaited(&work.timeline);
            touches.pages.values_mut().for_each(|touch| touch.reads = Default::default());
            touches.pages.retain(|_, touch| !touch.writes.is_empty());
        }
        if touches.pages.is_empty() {
            return;
        } else if work.may_set_flag {
            self.flagged.get_or_insert_default().join(&work.timeline);
        }
        let work = Arc::new(work);
        let pages = self.pages.add(&work, touches.pages);
        let entry = Unawaited { task: work.task, thread: work.request.thread, pages };
        self.unawaited.entry(work.task.stream).or_default().push_back(entry);
    }

    /// Of the buffers that start in this range.
    pub fn forget(&mut self, starts: Range<u64>) {
        self.buffers.remove(starts).iter().for_each(|buffer| self.pages.forget(&buffer.own_pages));
    }

    /// Gives whether any of it was unawaited.
    pub fn settle(&mut self, awaited: &Timeline) -> bool {
        self.settle_first(|stream| stream.partition_point(|work| awaited.includes(work.task)))
    }

    /// A flag may have told the host of the end of this work.
    pub fn assume_awaited(&mut self, work: &Timeline) {
        if self.settle(work) {
            excuse(Rule::HostFlag);
        }
    }

    /// As if the thread had waited for the device, so that one missing wait gives one finding.
    pub fn settle_thread(&mut self, thread: i32) {
        self.settle_first(|stream| stream.iter().rposition(|work| work.thread == thread).map_or(0, |last| last + 1));
    }

    /// `count_in` says how much of one stream's work is awaited.
    fn settle_first(&mut self, count_in: impl Fn(&VecDeque<Unawaited>) -> usize) -> bool {
        let mut has_settled = false;
        self.unawaited.retain(|_, stream| {
            for work in stream.drain(..count_in(stream)) {
                work.pages.iter().for_each(|range| self.pages.remove(work.task, range));
                has_settled = true;
            }
            !stream.is_empty()
        });
        self.flagged.take_if(|_| self.unawaited.is_empty());
        has_settled
    }

    /// Draws the conclusion from pages that were open, which a signal handler could not do at the time.
    fn catch_up(&mut self) {
        if std::mem::take(&mut self.pages.has_lost_sight) {
            self.flagged.take().inspect(|flagged| self.assume_awaited(flagged));
        }
    }

    pub fn conflict(&mut self, bytes: &Range<u64>, host_writes: bool) -> Option<Conflict> {
        self.pages.conflict(bytes, host_writes)?;
        self.catch_up();
        self.pages.conflict(bytes, host_writes)
    }

    pub fn open_for_device(&mut self, address: u64) {
        self.pages.has_lost_sight |= self.held_threads == 0;
        self.pages.open_for_device(address);
    }

    /// For an access that faults and has no conflict. Gives whether its page is lent for one step, and not given up.
    pub fn allow_step(&mut self, address: u64, is_atomic: bool) -> bool {
        let steps = self.steps > 0 && !is_atomic;
        if steps {
            self.steps -= 1;
            self.pages.lend(&(address..address + 1));
        } else {
            excuse(Rule::BusyPage);
            self.pages.give_up(address, is_atomic);
        }
        steps
    }
}
