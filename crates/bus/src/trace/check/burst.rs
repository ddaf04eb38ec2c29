//! A request on an address channel: where its beats fall, and the rules on its shape.

use std::fmt;

use wavetrap_model::counted;

use super::super::timeline::Cycle;
use super::super::wire::{Step, low_bits};
use super::Tick;
use super::channel::Link;
use crate::axi::{Channel, Field};
use crate::rules::Check;

const FIXED: u64 = 0;
const INCR: u64 = 1;
const WRAP: u64 = 2;
const PAGE_BYTES: u64 = 4096;
const MODIFIABLE: u64 = 0b10;

/// What the signals that a port has say about all its bursts.
#[derive(Clone, Copy)]
pub(super) struct Bus {
    pub bytes: Option<u64>,
    /// The bits of the ID that both the request and the response carry.
    id_mask: Option<u64>,
    has_last: bool,
    pub is_lite: bool,
    /// Only the address, the length and the data mean anything, and the adapter cuts bursts to size later.
    pub is_hls_internal: bool,
}

impl Bus {
    pub fn new(address: &Link<'_>, data: &Link<'_>, response: &Link<'_>, is_lite: bool) -> Bus {
        let ids = address.sampler(Field::Id).zip(response.sampler(Field::Id));
        let id_mask = ids.map(|(request, response)| low_bits(request.width.min(response.width).into()) as u64);
        let is_hls_internal = address.sampler(Field::Len).is_some_and(|len| len.width == 32);
        Bus { bytes: data.bus_bytes(), id_mask, has_last: data.has(Field::Last), is_lite, is_hls_internal }
    }

    pub fn last(&self, link: &Link<'_>, step: Step) -> Option<bool> {
        link.get(Field::Last, step).filter(|_| !self.is_hls_internal).map(|last| last != 0)
    }

    pub fn id(&self, link: &Link<'_>, step: Step) -> Option<u64> {
        self.id_mask.map(|mask| link.get(Field::Id, step).unwrap_or(0) & mask)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub channel: Channel,
    /// When it was accepted, or first offered if it has not been.
    pub cycle: Cycle,
    pub id: Option<u64>,
    pub address: Option<u64>,
    /// `None` if only LAST can tell.
    pub beats: Option<u64>,
    /// The bytes in a beat.
    size: Option<u64>,
    kind: u64,
    /// `None` if the port does not show it.
    pub is_exclusive: Option<bool>,
    /// The beats that have been transferred.
    pub done: u64,
}

impl Burst {
    pub fn read(link: &Link<'_>, bus: &Bus, cycle: Cycle, step: Step) -> Burst {
        let get =
            |field| link.get(field, step).filter(|_| !bus.is_hls_internal || matches!(field, Field::Addr | Field::Len));
        // Inside a Vitis HLS kernel, before its bus adapter, the length has 32 bits and counts beats from one.
        let beats =
            get(Field::Len).map(|len| if bus.is_hls_internal { (len & 0xffff_ffff).max(1) } else { (len & 0xff) + 1 });
        Burst {
            channel: link.channel,
            cycle,
            id: bus.id(link, step),
            address: get(Field::Addr),
            beats: beats.or((!bus.has_last && !link.has(Field::Len)).then_some(1)),
            size: get(Field::Size).map(|size| 1 << (size & 7)).or(bus.bytes),
            kind: get(Field::Burst).map_or(INCR, |kind| kind & 3),
            is_exclusive: get(Field::Lock).map(|lock| lock == 1),
            done: 0,
        }
    }

    /// The byte lanes `first..end` that the next beat may use.
    fn lane_range(&self, bus: &Bus) -> Option<(u64, u64)> {
        let width = bus.bytes?;
        let size = self.size?.min(width);
        let Some(start) = self.address.filter(|_| width.is_power_of_two() && !bus.is_hls_internal) else {
            return Some((0, size));
        };
        let next = (start & !(size - 1)).wrapping_add(self.done.wrapping_mul(size));
        let address = match (self.kind, self.beats) {
            _ if self.done == 0 => start,
            (FIXED, _) => start,
            (WRAP, Some(beats)) => (start - start % (beats * size)).wrapping_add(next % (beats * size)),
            _ => next,
        };
        Some((address & (width - 1), (address & !(size - 1) & (width - 1)) + size))
    }

    /// As a mask, if the trace shows enough to tell.
    pub fn lanes(&self, bus: &Bus) -> Option<u128> {
        let (first, end) = self.lane_range(bus).filter(|&(_, end)| self.address.is_some() && end <= 128)?;
        Some(low_bits(end) & !low_bits(first))
    }

    pub fn beat_bytes(&self, bus: &Bus) -> u64 {
        if bus.is_lite { bus.bytes.unwrap_or(0) } else { self.lane_range(bus).map_or(0, |(first, end)| end - first) }
    }

    /// Checks LAST on the next beat, and tells whether that beat ends the burst: by either its count or its LAST.
    pub fn check_last(&self, tick: &mut Tick<'_>, cycle: Cycle, channel: Channel, last: Option<bool>) -> bool {
        let is_due = self.beats.map(|beats| self.done + 1 >= beats);
        if let (Some(is_due), Some(last)) = (is_due, last)
            && is_due != last
        {
            let level = if last { "high" } else { "low" };
            let beat = self.done + 1;
            tick.log
                .add(cycle, channel, Check::BeatCount, || format!("{channel}LAST is {level} on beat {beat} of {self}"));
        }
        self.ends_with(last)
    }

    pub fn ends_with(&self, last: Option<bool>) -> bool {
        last == Some(true) || self.beats.map_or(last.is_none(), |beats| self.done + 1 >= beats)
    }

    pub fn has_shape_of(&self, other: &Burst) -> bool {
        (self.address, self.beats, self.size) == (other.address, other.beats, other.size)
    }

    pub fn check_shape(&self, tick: &mut Tick<'_>, link: &Link<'_>, bus: &Bus) {
        if bus.is_hls_internal {
            return;
        }
        let options = tick.options;
        let cache = link.get(Field::Cache, tick.step);
        let mut check = |check, is_broken: bool| {
            if is_broken {
                tick.flag(self.channel, check, || self.shape());
            }
        };
        let address = self.address.unwrap_or(0);
        let beats = self.beats.unwrap_or(1);
        let size = self.size.unwrap_or(1);
        let total = beats * size;
        check(Check::Boundary, self.kind == INCR && (address % PAGE_BYTES) / size * size + total > PAGE_BYTES);
        check(Check::WrapAlignment, self.kind == WRAP && !address.is_multiple_of(size));
        check(Check::WrapLength, self.kind == WRAP && self.beats.is_some() && ![2, 4, 8, 16].contains(&beats));
        check(Check::FixedLength, self.kind == FIXED && beats > 16);
        check(Check::ReservedBurst, self.kind > WRAP);
        check(Check::WideBeat, bus.bytes.is_some_and(|width| size > width));
        check(Check::ReservedCache, cache.is_some_and(|cache| cache & MODIFIABLE == 0 && cache & 0b1100 != 0));
        check(Check::LongBurst, options.max_burst.is_some_and(|limit| beats > limit));
        if options.no_narrow && beats > 1 {
            check(Check::Narrow, bus.bytes.is_some_and(|width| size < width));
            check(Check::NarrowCache, cache.is_some_and(|cache| cache & MODIFIABLE == 0));
        }
        if self.is_exclusive == Some(true) {
            check(Check::LockLength, beats > 16);
            check(Check::ExclusiveLength, !total.is_power_of_two());
            check(Check::ExclusiveMaximum, total > 128);
            check(Check::ExclusiveAlignment, total.is_power_of_two() && !address.is_multiple_of(total));
        }
    }

    pub fn shape(&self) -> String {
        let kind = ["FIXED", "INCR", "WRAP", "of the reserved type"][self.kind as usize];
        let size = self.size.map(|size| format!(", with {} a beat", counted(size, "byte"))).unwrap_or_default();
        format!("{self} is {kind}{size}")
    }
}

impl fmt::Display for Burst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (access, preposition) = if self.channel == Channel::Aw { ("write", "to") } else { ("read", "from") };
        write!(f, "the {access}")?;
        if let Some(beats @ 2..) = self.beats {
            write!(f, " of {beats} beats")?;
        }
        if let Some(address) = self.address {
            write!(f, " {preposition} {address:#x}")?;
        }
        self.id.map_or(Ok(()), |id| write!(f, " (ID {id})"))
    }
}
