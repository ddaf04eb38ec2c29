//! The debugger's observer. It keeps the undo log, and holds a wave wherever a stop might be due.
//!
//! Conditions and values are no concern of it: whoever set the traps looks at the held wave, and lets it go on.

use std::sync::{Arc, Mutex};

use wavetrap_machine::{Access, Allocation, At, Flow, Group, HostLink, Instructions, Interest, Observer, Wave};

use super::host_view::HostView;
use super::nans::Nans;
use super::pages::Pages;
use super::traps::{Hit, Target, Traps};
use crate::sync::lock;

#[derive(Default)]
pub struct DebugObserver {
    pub pages: Pages,
    view: Arc<Mutex<HostView>>,
    /// A program's host runs beside the kernel, so what it can change goes through the view.
    has_host: bool,
    pub traps: Traps,
    pub hits: Vec<Hit>,
    pub(super) nans: Nans,
    has_lost_followed: bool,
}

impl DebugObserver {
    pub fn new(view: Arc<Mutex<HostView>>, has_host: bool) -> DebugObserver {
        DebugObserver { view, has_host, ..DebugObserver::default() }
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

    fn flow(&self) -> Flow {
        if self.hits.is_empty() { Flow::Continue } else { Flow::Stop }
    }
}

impl HostLink for DebugObserver {
    fn load(&mut self, allocation: &Arc<Allocation>, address: u64, out: &mut [u8]) {
        lock(&self.view).load(&mut self.pages.lines, allocation, address, out);
    }

    fn store(&mut self, allocation: &Arc<Allocation>, address: u64, data: &[u8]) {
        lock(&self.view).store(&mut self.pages.lines, allocation, address, data);
    }

    fn update(&mut self, allocation: &Arc<Allocation>, address: u64, bytes: u8, change: &dyn Fn(u64) -> u64) -> u64 {
        lock(&self.view).update(&mut self.pages.lines, allocation, address, bytes, change)
    }
}

impl Observer for DebugObserver {
    fn interest(&self) -> Interest {
        let Traps { addresses, follow, spans, nans } = &self.traps;
        let has_registers =
            spans.iter().any(|span| matches!(span.target, Target::Register(..) | Target::AnyRegister(_)));
        let instructions = match addresses.is_empty() {
            _ if follow.is_some() || *nans || has_registers => Instructions::All,
            false => Instructions::At(addresses.clone()),
            true => Instructions::None,
        };
        Interest { instructions, accesses: true }
    }

    fn instruction(&mut self, at: At) -> Flow {
        if self.traps.nans {
            self.hits.extend(self.nans.settle(at.wave));
            self.nans.expect(at.wave, at.site);
        }
        self.hits.extend(self.traps.spans.iter().filter_map(|span| span.register_hit(at)));
        let is_followed = self.traps.follow.is_some_and(|(id, depth)| id == at.wave.id && at.wave.calls.len() <= depth);
        if is_followed || std::mem::take(&mut self.has_lost_followed) || self.traps.addresses.contains(&at.site.pc) {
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
