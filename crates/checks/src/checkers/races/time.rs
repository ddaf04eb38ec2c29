//! A wave's own clock, and how a stamp of few bits holds it.
//!
//! A wave's *time* is its *phase*, the number of barriers that it has reached, and a *tick* that starts from 0 at each.
//! The clock ticks where a flag before would hand over less than a flag after: when the wave's stores have all
//! completed, and when it reads after raising a flag.
//!
//! A stamp has room for 4,095 phases and 31 ticks, counted from the start of a *segment*. A wave that outgrows its
//! segment takes a new one, which has a number of its own as if it were another wave.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time {
    pub phase: u32,
    pub tick: u32,
}

impl Time {
    pub const NEVER: Time = Time { phase: u32::MAX, tick: u32::MAX };
}

/// A time of one wave, and that of its oldest store which was then in flight.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub time: Time,
    pub stores_since: Time,
}

const TICK_BITS: u32 = 5;
const LAST_TICK: u32 = (1 << TICK_BITS) - 1;
const LAST_PHASE: u32 = (1 << 12) - 1;

/// What the number in a stamp stands for.
#[derive(Clone, Copy, Default)]
pub struct Segment {
    /// The number of the wave's first segment.
    pub wave: u32,
    pub start: Time,
}

/// Who made an access, and when.
#[derive(Clone, Copy)]
pub struct Event {
    pub wave: u32,
    pub time: Time,
    /// The ticks had run out, so this time stands for several. Whether its stores had landed is not known.
    pub is_blurred: bool,
}

impl Segment {
    /// `offset` is the time in a stamp.
    #[inline(always)]
    pub fn event(self, offset: u32) -> Event {
        let phases = offset >> TICK_BITS;
        let ticks = offset & LAST_TICK;
        let first_tick = if phases == 0 { self.start.tick } else { 0 };
        let time = Time { phase: self.start.phase + phases, tick: first_tick + ticks };
        Event { wave: self.wave, time, is_blurred: ticks == LAST_TICK }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// Of its current segment. 0 if the numbers are used up.
    pub number: u32,
    pub segment: Segment,
    /// The time as a stamp has it.
    pub offset: u32,
}

impl Clock {
    pub fn new(number: u32) -> Clock {
        Clock { number, segment: Segment { wave: number, start: Time::default() }, offset: 0 }
    }

    #[inline(always)]
    pub fn now(&self) -> Time {
        self.segment.event(self.offset).time
    }

    /// Ticks stop at their limit, since a loop of plain stores would otherwise use up a segment in 31 rounds.
    #[inline(always)]
    pub fn tick(&mut self) {
        self.offset += u32::from(self.offset & LAST_TICK != LAST_TICK);
    }

    /// A flag, and the few stores after it, need ticks of their own.
    #[inline(always)]
    pub fn is_short_of_ticks(&self) -> bool {
        self.offset & LAST_TICK >= LAST_TICK - 3
    }

    #[inline(always)]
    pub fn is_short_of_phases(&self) -> bool {
        self.offset >> TICK_BITS == LAST_PHASE
    }

    #[inline(always)]
    pub fn next_phase(&mut self) {
        self.offset = (self.offset | LAST_TICK) + 1;
    }

    /// `register` gives the new segment its number.
    #[cold]
    pub fn start_segment(&mut self, register: impl FnOnce(Segment) -> u32) {
        self.segment.start = self.now();
        self.offset = 0;
        if self.number != 0 {
            self.number = register(self.segment);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_goes_on_across_segments() {
        let mut clock = Clock::new(32);
        for phase in 0..10_000 {
            for tick in 0..phase % 100 {
                if clock.is_short_of_ticks() {
                    clock.start_segment(|_| 33);
                }
                assert_eq!(clock.now(), Time { phase, tick });
                clock.tick();
            }
            if clock.is_short_of_phases() {
                clock.start_segment(|_| 34);
            }
            clock.next_phase();
        }
        assert_eq!(clock.segment.event(clock.offset).wave, 32);
    }
}
