//! The code of a run before it belongs to a worker.
//!
//! Each worker has its own micro-operations, hints and doors, whose addresses the code needs. An image has a hole for
//! each of those. Filling them in takes a fraction of the time of compiling.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::from_ref;
use std::sync::Arc;

use memmap2::MmapMut;
use wavetrap_machine::{Chunk, PlannedLoad, Stretch};

use crate::code::{Attachments, Compiled, Memo};
use crate::request::{Move, Request};

/// What goes into a hole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Link {
    Name,
    Runs,
    FollowingDoor,
    /// These five by line.
    Site(usize),
    SuccessorDoor(usize),
    UsualContinuation(usize),
    AcceptedContinuation(usize),
    Hint(usize),
    /// The rest by their index in [`Needs`].
    Memo(usize),
    Stretch(usize),
    LastAcceptance(usize),
    MoveFunction(usize),
    MovePlan(usize),
}

/// What each worker makes for itself, since it changes while the code runs.
#[derive(Default)]
pub(crate) struct Needs {
    /// The result of each remembered node for sources of zero.
    pub memos: Vec<u32>,
    pub moves: Vec<Move>,
    /// The lines and the loads of each.
    pub stretches: Vec<(Range<usize>, Vec<PlannedLoad>)>,
}

pub(crate) struct Image {
    pub code: Vec<u8>,
    /// Each hole has 8 bytes, and ends at this position.
    pub holes: Vec<(usize, Link)>,
    /// Where the first segment starts.
    pub body: usize,
    pub constants: Arc<[Chunk]>,
    pub lines: usize,
    pub needs: Needs,
}

impl Needs {
    fn attachments(&self, request: &Request) -> Attachments {
        let memo = |&for_zeros: &u32| Cell::new(Memo { sources: 0, result: [for_zeros; _] });
        let stretch = |(lines, loads): &(Range<usize>, Vec<PlannedLoad>)| {
            let sites = request.lines[lines.clone()].iter().map(|line| line.site.clone());
            Stretch::new(sites.collect(), loads.clone())
        };
        Attachments {
            memos: self.memos.iter().map(memo).collect(),
            moves: self.moves.iter().map(|how| (request.mover)(how.clone(), request.simd)).collect(),
            stretches: self.stretches.iter().map(stretch).collect(),
        }
    }
}

impl Link {
    fn word(self, request: &Request, attachments: &Attachments) -> Option<usize> {
        Some(match self {
            Link::Name => request.name,
            Link::Runs => request.door.runs.as_ptr().expose_provenance(),
            Link::FollowingDoor => from_ref(request.following?.door).expose_provenance(),
            Link::SuccessorDoor(line) => from_ref(request.lines[line].successor?.door).expose_provenance(),
            Link::UsualContinuation(line) => request.continuations[line].usual,
            Link::AcceptedContinuation(line) => request.continuations[line].accepted,
            Link::Site(line) => Arc::as_ptr(request.lines[line].site).expose_provenance(),
            Link::Hint(line) => request.lines[line].hint.as_ptr().expose_provenance(),
            Link::Memo(index) => attachments.memos[index].as_ptr().expose_provenance(),
            Link::Stretch(index) => from_ref(&attachments.stretches[index]).expose_provenance(),
            Link::LastAcceptance(index) => {
                attachments.stretches[index].last_acceptance.as_ref()?.as_ptr().expose_provenance()
            }
            Link::MoveFunction(index) => attachments.moves[index].function as usize,
            Link::MovePlan(index) => attachments.moves[index].plan_address().expose_provenance(),
        })
    }
}

impl Image {
    /// `request` must differ from the one that was compiled only in what holes stand for. `None` where the system
    /// refuses executable memory.
    pub fn link(&self, request: &Request) -> Option<Compiled> {
        let attachments = self.needs.attachments(request);
        let mut pages = MmapMut::map_anon(self.code.len()).ok()?;
        pages.copy_from_slice(&self.code);
        for &(end, link) in &self.holes {
            let word = link.word(request, &attachments)? as u64;
            pages[end - 8..end].copy_from_slice(&word.to_le_bytes());
        }
        Some(Compiled {
            code: pages.make_exec().ok()?,
            body: self.body,
            constants: self.constants.clone(),
            lines: self.lines,
            _attachments: attachments,
        })
    }
}
