//! Judges an access to an allocation that is divided into pieces.
//!
//! Each lane must stay in one live piece. Where it is known which pieces the access is meant for, it must be one of those.

use wavetrap_machine::{Access, Allocation, At, lanes_of};

use super::super::variables::walks_towards;
use super::lanes_outside;
use crate::context::Context;
use crate::passed_pieces::PassedPieces;
use crate::pieces::{Piece, Pieces};
use crate::runs::Run;

#[derive(Default)]
pub struct Misses {
    pub lanes: u64,
    /// The access is let pass since its pointer may stand for the end of the piece before.
    pub is_excused: bool,
}

#[inline(never)]
pub fn misses(context: &Context, at: At, access: &Access, memory: &Allocation) -> Misses {
    // The host may clear or copy a whole pool.
    let Some(pieces) = Pieces::of(memory).filter(|_| !context.is_transfer) else { return Misses::default() };
    let passed = PassedPieces::of(context);
    let table = pieces.0.read();
    let meant = passed.meant(at.site.pc, memory);
    let is_known = meant.clone().next().is_some();
    let around = Run::around(access);
    if let Some(holder) = table.live_at(around.start).filter(|piece| around.end <= piece.end()) {
        if !is_known || meant.clone().any(|piece| piece == holder) {
            return Misses::default();
        } else if passed.all().contains(holder) && meant.clone().any(|piece| piece.start == holder.end()) {
            return Misses { lanes: 0, is_excused: true };
        }
    }
    let left = if is_known { None } else { walked_out_of(passed, access) };
    let is_allowed = |piece: &Piece| match left {
        Some(left) => piece == left,
        None => !is_known || meant.clone().any(|meant| meant == piece),
    };
    let covers = |start: u64, end: u64| table.live_at(start).is_some_and(|it| end <= it.end() && is_allowed(it));
    Misses { lanes: lanes_outside(context, at, access, |bytes| covers(bytes.start, bytes.end)), is_excused: false }
}

/// The passed piece in which the lanes begin their even steps. That is all there is to go by in unoptimised code.
fn walked_out_of<'a>(passed: &'a PassedPieces, access: &Access) -> Option<&'a Piece> {
    let first = access.address(access.lanes.trailing_zeros() as usize % 64);
    let piece = passed.all().iter().find(|piece| piece.holds(first, 1))?;
    let addresses: Vec<_> = lanes_of(access.lanes).map(|lane| access.address(lane)).collect();
    walks_towards(&addresses, piece.end()).then_some(piece)
}
