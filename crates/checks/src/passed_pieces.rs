//! The pieces that a dispatch's arguments point into. An access through such an argument must stay in its piece.

use std::sync::OnceLock;

use wavetrap_machine::{ALIAS_BIT, Allocation};

use crate::context::Context;
use crate::meanings::Meanings;
use crate::names;
use crate::pieces::{Piece, Pieces};

#[derive(Default)]
pub struct PassedPieces {
    /// As they were when the dispatch began.
    list: Vec<Piece>,
    meanings: Meanings,
}

impl PassedPieces {
    pub fn of(context: &Context) -> &PassedPieces {
        context.extras.get_or_default::<OnceLock<PassedPieces>>().get_or_init(|| PassedPieces::new(context))
    }

    fn new(context: &Context) -> PassedPieces {
        let divided = |value: u64| context.findings.locator.memory.find(value).filter(|it| Pieces::of(it).is_some());
        let values = names::placed_pointers(&context.findings, &context.dispatch).map(|(.., value)| value & !ALIAS_BIT);
        let list: Vec<_> = values.filter_map(|value| Pieces::holder(&*divided(value)?, value)).collect();
        if list.is_empty() {
            return PassedPieces::default();
        }
        let points_to = |piece: &Piece, _, value: u64| piece.holds(value & !ALIAS_BIT, 1);
        let meanings = Meanings::new(context, &list, points_to, |value| divided(value & !ALIAS_BIT).is_some());
        PassedPieces { list, meanings }
    }

    pub fn all(&self) -> &[Piece] {
        &self.list
    }

    /// Those of one allocation that the access at `pc` goes through. None if the code does not show that.
    pub fn meant<'a>(&'a self, pc: u64, memory: &'a Allocation) -> impl Iterator<Item = &'a Piece> + Clone {
        let meant = self.meanings.at(pc).into_iter().flatten().map(|index| &self.list[index]);
        meant.filter(|piece| memory.contains(piece.start, 1))
    }

    /// The piece that the access at `pc` has missed, if it went to `address`, in or near `memory`.
    pub fn missed(context: &Context, pc: u64, memory: &Allocation, address: u64, bytes: u64) -> Option<Piece> {
        let nearest = Pieces::nearest(&context.ledger, memory, address)?;
        let passed = PassedPieces::of(context);
        let distance = |piece: &&Piece| piece.distance_to(address);
        // Only lanes that walk out of a passed piece can miss it and hit a live one, where the code shows nothing.
        let left = || {
            let is_hit = nearest.freed.is_none() && nearest.holds(address, bytes);
            passed.list.iter().filter(|piece| is_hit && piece.end() <= address).min_by_key(distance)
        };
        let meant = passed.meant(pc, memory).min_by_key(distance).or_else(left);
        // A kernel may have freed it since it began.
        Some(meant.filter(|meant| **meant != nearest).cloned().unwrap_or(nearest))
    }
}
