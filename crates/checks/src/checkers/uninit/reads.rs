//! The reads that gave undefined values, numbered so that an [`Origin`] can name one.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::report::Source;
use super::table::Origin;
use crate::registers::SCC;

/// An origin keeps two bits for its flags.
const MOST_READS: usize = (1 << 14) - 1;

/// Of one worker.
#[derive(Default)]
pub struct Reads {
    /// The instruction, and what it read.
    list: Vec<(u64, Source)>,
    by_place: FxHashMap<(u64, u64), Origin>,
}

impl Reads {
    pub fn get(&self, origin: Origin) -> Option<&(u64, Source)> {
        self.list.get(usize::from(origin.0 >> 2).checked_sub(1)?)
    }

    pub fn is_crowded(&self) -> bool {
        self.list.len() > MOST_READS / 2
    }

    pub fn origin(&mut self, pc: u64, source: Source) -> Origin {
        let key = match &source {
            Source::Register(number) => *number as u64,
            Source::Global(allocation) => allocation.address,
            Source::Piece(piece) => FxBuildHasher.hash_one((piece.start, piece.size)),
            Source::Result(held) => Arc::as_ptr(held) as u64,
            Source::InactiveLane(fetch) => FxBuildHasher.hash_one(fetch),
            Source::Lds => u64::MAX,
            Source::OutOfBounds => u64::MAX - 1,
            Source::Stack(Some(store)) => *store,
            Source::Stack(None) | Source::Unknown => u64::MAX - 2,
        };
        let flags = match source {
            Source::Register(..SCC) => 0,
            // These count even if they are only copied.
            Source::Result(_) | Source::OutOfBounds | Source::InactiveLane(_) => Origin::DECISIVE | Origin::COMPUTED,
            _ => Origin::DECISIVE,
        };
        let list = &mut self.list;
        *self.by_place.entry((pc, key)).or_insert_with(|| {
            if list.len() < MOST_READS {
                list.push((pc, if list.len() + 1 < MOST_READS { source } else { Source::Unknown }));
            }
            Origin((list.len() as u16) << 2 | flags)
        })
    }
}
