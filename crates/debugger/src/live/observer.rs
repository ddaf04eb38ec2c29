//! The debugger's observer. It keeps the undo log, and holds a wave wherever a stop might be due.
//!
//! Whoever set the traps looks at the held wave, and lets it go on. Filters only spare them holds that come to nothing.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavetrap_machine::{Access, Allocation, At, Flow, Group, HostLink, Interest, Memory, Observer, Wave, WaveId};

use super::filters::Filter;
use super::host_view::HostView;
use super::nans::Nans;
use super::pages::Pages;
use super::reader::{Reader, Recent};
use super::traps::{Hit, Traps};
use crate::inferior::Seat;

pub struct DebugObserver {
    pub pages: Pages,
    view: Arc<Mutex<HostView>>,
    /// A program's host runs beside the kernel, so what it can change goes through the view.
    has_host: bool,
    memory: Arc<Memory>,
    recent: Recent,
    waves_per_group: u64,
    /// What the code has been lowered for, which may be more than the traps need.
    pub interest: Interest,
    pub traps: Traps,
    /// For some of the traps' addresses, one for each breakpoint there.
    pub filters: FxHashMap<u64, Vec<Filter>>,
    pub hits: Vec<Hit>,
    pub(super) nans: Nans,
    has_lost_followed: bool,
}

/// A wave's number as a thread.
pub(super) fn number_of(id: WaveId, waves_per_group: u64) -> u64 {
    id.group * waves_per_group + u64::from(id.index) + 1
}

impl DebugObserver {
    pub fn new(view: Arc<Mutex<HostView>>, has_host: bool, memory: Arc<Memory>, waves_per_group: u64) -> DebugObserver {
        let traps = Traps::default();
        DebugObserver {
            pages: Pages::default(),
            view,
            has_host,
            memory,
            recent: Recent::default(),
            waves_per_group,
            interest: traps.interest(),
            traps,
            filters: FxHashMap::default(),
            hits: Vec::new(),
            nans: Nans::default(),
            has_lost_followed: false,
        }
    }

    pub fn is_viewed(&self, allocation: &Allocation) -> bool {
        self.has_host && allocation.is_host_visible()
    }

    /// After a jump in time.
    pub fn forget(&mut self) {
        self.hits.clear();
        self.nans = Nans::default();
        self.has_lost_followed = false;
    }

    fn may_break(&mut self, at: At) -> bool {
        let At { wave, group, site } = at;
        if !self.traps.addresses.contains(&site.pc) {
            return false;
        }
        let Some(filters) = self.filters.get_mut(&site.pc) else { return true };
        let number = number_of(wave.id, self.waves_per_group);
        let seat = Seat { number, group: group.id, group_size: group.size, index: wave.id.index, lanes: wave.lanes() };
        let view = self.has_host.then_some(&self.view);
        let mut reader = Reader::new(&self.memory, view, Some((group, wave)), &mut self.recent);
        filters.iter_mut().any(|filter| filter.may_be_due(wave, seat, &mut reader))
    }

    fn flow(&self) -> Flow {
        if self.hits.is_empty() { Flow::Continue } else { Flow::Stop }
    }
}

impl HostLink for DebugObserver {
    fn load(&mut self, allocation: &Arc<Allocation>, address: u64, out: &mut [u8]) {
        self.view.lock().load(&mut self.pages.lines, allocation, address, out);
    }

    fn store(&mut self, allocation: &Arc<Allocation>, address: u64, data: &[u8]) {
        self.view.lock().store(&mut self.pages.lines, allocation, address, data);
    }

    fn update(&mut self, allocation: &Arc<Allocation>, address: u64, bytes: u8, change: &dyn Fn(u64) -> u64) -> u64 {
        self.view.lock().update(&mut self.pages.lines, allocation, address, bytes, change)
    }
}

impl Observer for DebugObserver {
    fn interest(&self) -> Interest {
        self.interest.clone()
    }

    fn instruction(&mut self, at: At) -> Flow {
        if self.traps.nans {
            self.hits.extend(self.nans.settle(at.wave, at.site.pc));
            self.nans.expect(at.wave, at.site);
        }
        self.hits.extend(self.traps.spans.iter().filter_map(|span| span.register_hit(at)));
        let is_followed = self.traps.follow.is_some_and(|(id, depth)| id == at.wave.id && at.wave.calls.len() <= depth);
        if is_followed || std::mem::take(&mut self.has_lost_followed) || self.may_break(at) {
            return Flow::Stop;
        }
        self.flow()
    }

    fn access(&mut self, at: At, access: &Access) -> Flow {
        if let Some(allocation) = access.allocation.filter(|it| access.writes() && !self.is_viewed(it)) {
            self.pages.before_write(allocation, access);
        }
        if self.traps.spans.is_empty() {
            return Flow::Continue;
        }
        self.hits.extend(self.traps.spans.iter().filter_map(|span| span.access_hit(at.wave.id, access)));
        self.flow()
    }

    fn host_link(&mut self) -> Option<&mut dyn HostLink> {
        self.has_host.then_some(self)
    }

    fn wave_ended(&mut self, wave: &Wave, _: &Group) {
        self.has_lost_followed |= self.traps.follow.is_some_and(|(id, _)| id == wave.id);
        if self.traps.nans {
            self.nans.forget(wave.id);
        }
    }
}
