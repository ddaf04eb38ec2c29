//! The reads of LDS that a stretch of compiled code has planned, in groups that are deferred as one.
//!
//! A *batch* is reads whose addresses count from one base, and whose ranges lie close together. Until it is entered
//! into the cells, it stands for every byte from its lowest to its highest, and has the ticket of its last read.

use std::ops::Range;

use rustc_hash::FxHashMap;
use wavetrap_machine::Shape;

/// A read that lies further from the others starts a batch of its own, so that stores between them can be deferred.
const WIDEST_GAP: i64 = 32;

pub struct PlannedRead {
    /// These five as in its [`PlannedLoad`](wavetrap_machine::PlannedLoad).
    pub region: usize,
    pub offset: i32,
    pub offsets: [u32; 64],
    pub shape: Shape,
    pub bytes: u8,
    /// As stamps number it.
    pub site: usize,
    /// How many LDS operations the stretch has issued with this one.
    pub issued: u32,
    /// Its wave may throw its value away, which matters if it reads only one word.
    pub may_be_gated: bool,
}

impl PlannedRead {
    /// From its region's base.
    fn reach(&self) -> Range<i64> {
        let highest = self.offsets.iter().copied().max().unwrap_or(0);
        let start = i64::from(self.offset);
        start..start + i64::from(highest) + i64::from(self.bytes)
    }

    /// A shape holds only for lanes that are neighbours.
    pub fn shape_for(&self, lanes: u64) -> Shape {
        let is_unbroken = lanes.wrapping_add(lanes & lanes.wrapping_neg()) & lanes == 0;
        if is_unbroken { self.shape } else { Shape::General }
    }
}

pub struct Batch {
    pub region: usize,
    pub reach: Range<i64>,
    /// As that of its last read.
    pub issued: u32,
    pub reads: Vec<PlannedRead>,
}

#[derive(Default)]
pub struct Plans {
    /// By the id of a stretch: its part of `batches`.
    by_stretch: FxHashMap<u64, Range<usize>>,
    pub batches: Vec<Batch>,
}

impl Plans {
    #[inline(always)]
    pub fn of(&self, stretch: u64) -> Option<Range<usize>> {
        self.by_stretch.get(&stretch).cloned()
    }

    pub fn add(&mut self, stretch: u64, mut reads: Vec<PlannedRead>) -> Range<usize> {
        let first = self.batches.len();
        reads.sort_by_key(|read| (read.region, read.offset));
        for read in reads {
            let reach = read.reach();
            let region = read.region;
            match self.batches[first..].last_mut() {
                Some(last) if last.region == region && reach.start <= last.reach.end + WIDEST_GAP => {
                    last.reach.end = last.reach.end.max(reach.end);
                    last.issued = last.issued.max(read.issued);
                    last.reads.push(read);
                }
                _ => self.batches.push(Batch { region, reach, issued: read.issued, reads: vec![read] }),
            }
        }
        self.by_stretch.insert(stretch, first..self.batches.len());
        first..self.batches.len()
    }
}
