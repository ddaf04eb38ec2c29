//! The debugger's observer. It keeps the undo log, and holds a wave wherever a stop might be due.
//!
//! Conditions and values are no concern of it: whoever set the traps looks at the held wave, and lets it go on.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Register, Routing, Use};
use wavetrap_machine::{
    Access, AddressSpace, Allocation, At, Flow, Group, HostLink, Instructions, Interest, Observer, Wave, WaveId,
    lanes_of,
};

use super::host_view::HostView;
use super::nans::Nans;
use super::pages::Pages;
use crate::sync::lock;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Traps {
    pub addresses: BTreeSet<u64>,
    /// Every instruction of this wave, while it is at most so many calls deep.
    pub follow: Option<(WaveId, usize)>,
    pub spans: Vec<Span>,
    pub nans: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    /// Comes back in the hit.
    pub tag: u32,
    pub reads: bool,
    pub writes: bool,
    pub target: Target,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Global(Range<u64>),
    /// Of the work-group with this number.
    Local(u64, Range<u64>),
    /// The device's addresses, which another wave gets when this one has ended.
    Private(WaveId, Range<u64>),
    Register(WaveId, Register, usize),
    /// Every instruction of the wave that writes a register.
    AnyRegister(WaveId),
    AnyAccess(WaveId),
}

#[derive(Clone, Debug)]
pub enum Hit {
    /// The wave is about to touch a span with these lanes.
    Span { tag: u32, lanes: u64, transfer: Option<Transfer> },
    /// The wave's last instruction, at `pc`, made a NaN out of numbers.
    Nan { pc: u64, lanes: u64 },
}

/// An access, kept beyond its announcement.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub space: AddressSpace,
    pub first_byte: u8,
    pub source: Operand,
    pub destination: Operand,
    /// For each lane that hit, the runs of bytes that it touches.
    pub ranges: Vec<(usize, Vec<(u64, u8)>)>,
}

#[derive(Default)]
pub struct Probe {
    pub pages: Pages,
    view: Arc<Mutex<HostView>>,
    /// A program's host runs beside the kernel, so what it can change goes through the view.
    has_host: bool,
    pub traps: Traps,
    pub hits: Vec<Hit>,
    pub(super) nans: Nans,
    has_lost_followed: bool,
}

impl Probe {
    pub fn new(view: Arc<Mutex<HostView>>, has_host: bool) -> Probe {
        Probe { view, has_host, ..Probe::default() }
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

impl Span {
    fn register_hit(&self, At { wave, site, .. }: At) -> Option<Hit> {
        let (effects, hit) = (&site.effects, |lanes| Hit::Span { tag: self.tag, lanes, transfer: None });
        match self.target {
            Target::AnyRegister(id) if id == wave.id && !effects.writes.is_empty() => Some(hit(wave.exec())),
            Target::Register(id, register, lane) if id == wave.id => {
                let is_idle = matches!(register, Register::Vector(_))
                    && effects.routing == Routing::PerLane
                    && wave.exec() >> lane & 1 == 0;
                let uses = |list: &[Use]| !is_idle && list.iter().flat_map(Use::registers).any(|own| own == register);
                let writes = self.writes && (uses(&effects.writes) || effects.is_relative);
                (writes || self.reads && uses(&effects.reads)).then(|| hit(1 << lane))
            }
            _ => None,
        }
    }

    fn access_hit(&self, wave: WaveId, access: &Access) -> Option<Hit> {
        if !(self.writes && access.writes() || self.reads && access.action != Action::Store) {
            return None;
        }
        let is_local = access.space == AddressSpace::Lds;
        let range = match &self.target {
            Target::Global(range) if !is_local => range.clone(),
            Target::Local(group, range) if is_local && *group == wave.group => range.clone(),
            Target::Private(owner, range) if !is_local && *owner == wave => range.clone(),
            Target::AnyAccess(owner) if *owner == wave => 0..u64::MAX,
            _ => return None,
        };
        if access.allocation.is_some_and(|owner| range.end <= owner.address || owner.end() <= range.start) {
            return None;
        }
        let overlaps = |&lane: &usize| {
            access.ranges(lane).any(|(at, bytes)| at < range.end && range.start < at + u64::from(bytes))
        };
        let ranges: Vec<_> =
            lanes_of(access.lanes).filter(overlaps).map(|lane| (lane, access.ranges(lane).collect())).collect();
        let lanes = ranges.iter().fold(0, |all, (lane, _)| all | 1 << lane);
        let Access { space, first_byte, source, destination, .. } = *access;
        let transfer = Some(Transfer { space, first_byte, source, destination, ranges });
        (lanes != 0).then_some(Hit::Span { tag: self.tag, lanes, transfer })
    }
}

impl HostLink for Probe {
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

impl Observer for Probe {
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
