//! The places at which a wave is to be held, and whether an instruction or an access hits one.

use std::collections::BTreeSet;
use std::ops::Range;

use wavetrap_isa::Operand;
use wavetrap_isa::op::{Action, Register, Routing, Use};
use wavetrap_machine::{Access, AddressSpace, At, Instructions, Interest, WaveId, lanes_of};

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

impl Traps {
    /// What must be announced for them, and for the undo log.
    pub(super) fn interest(&self) -> Interest {
        let Traps { addresses, follow, spans, nans } = self;
        let has_registers =
            spans.iter().any(|span| matches!(span.target, Target::Register(..) | Target::AnyRegister(_)));
        let instructions = match addresses.is_empty() {
            _ if follow.is_some() || *nans || has_registers => Instructions::All,
            false => Instructions::At(addresses.clone()),
            true => Instructions::None,
        };
        Interest { instructions, accesses: true, ..Interest::default() }
    }
}

impl Span {
    pub(super) fn register_hit(&self, At { wave, site, .. }: At) -> Option<Hit> {
        let effects = &site.effects;
        let hit = |lanes| Hit::Span { tag: self.tag, lanes, transfer: None };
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

    pub(super) fn access_hit(&self, wave: WaveId, access: &Access) -> Option<Hit> {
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
