//! From the number in a stamp to the wave that made it. The register of tasks is shared, so each worker has a cache.

use super::Races;
use super::stamp::Stamp;
use super::tasks::Maker;
use super::time::{Event, Segment};

const CACHED: usize = 32;

#[derive(Default)]
struct Entry {
    number: u32,
    maker: Option<Maker>,
}

#[derive(Default)]
pub struct Makers([Entry; CACHED]);

impl Makers {
    /// `None` if it is in another task that is ordered before this one.
    #[inline]
    pub fn of(&mut self, check: &Races, stamp: Stamp) -> Option<&Maker> {
        let number = stamp.segment();
        let entry = &mut self.0[number as usize % CACHED];
        if entry.number != number {
            *entry = Entry { number, maker: check.maker_of(stamp) };
        }
        entry.maker.as_ref()
    }

    #[inline(always)]
    pub fn event(&mut self, check: &Races, stamp: Stamp) -> Option<Event> {
        let segment = match check.running.standpoint.waves.contains(&stamp.segment()) {
            true => Segment { wave: stamp.segment(), ..Segment::default() },
            false => self.of(check, stamp)?.segment,
        };
        Some(segment.event(stamp.time_offset()))
    }
}

impl Races {
    /// The same with no cache.
    pub(super) fn maker_of(&self, stamp: Stamp) -> Option<Maker> {
        let number = Some(stamp.segment()).filter(|&number| number >= self.running.standpoint.floor)?;
        self.tasks.maker(&self.running, number)
    }
}
