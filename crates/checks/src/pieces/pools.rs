//! The host's calls that mark and release the pieces of its pool. A call that makes no sense is a finding at its line.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use wavetrap_machine::{Allocation, AllocationKind};
use wavetrap_model::{Address, Finding, FindingKind, counted};

use super::{Event, Piece, Pieces};
use crate::findings::{Cause, Findings, HostTrace};
use crate::ledger::Ledger;
use crate::shadow::Shadow;

/// One call of the host.
struct Request<'a> {
    findings: &'a Findings,
    /// What is done to the piece.
    verb: &'static str,
    address: u64,
    bytes: u64,
    trace: Arc<HostTrace>,
}

impl Request<'_> {
    fn refuse(&self, kind: FindingKind, problem: &str, pool: Option<&Allocation>, other: Option<&Piece>) {
        let location = self.findings.locator.on_host(&(self.trace)());
        let place = match pool {
            Some(pool) => {
                format!("byte {} of a buffer of {}", offset_in(pool, self.address), counted(pool.size, "byte"))
            }
            None => format!("{:#x}", self.address),
        };
        let mut finding = Finding {
            message: format!("a piece of {} is {} at {place}, {problem}", counted(self.bytes, "byte"), self.verb),
            location: location.clone(),
            address: Some(Address(self.address)),
            ..Finding::default()
        };
        match other {
            Some(other) => other.tell_history(&mut finding),
            None => finding.host_stacks = self.findings.host_stacks(pool),
        }
        self.findings.record_alone(Cause::on_host(kind, &location), || finding);
    }

    /// The allocation that holds the whole piece, and the piece's addresses.
    fn place(&self) -> Option<(Arc<Allocation>, Range<u64>)> {
        let memory = &self.findings.locator.memory;
        let is_near = |near: &Arc<Allocation>| !near.is_lent() && near.distance_to(self.address) <= near.size;
        match memory.find(self.address).or_else(|| memory.nearest(self.address).filter(is_near)) {
            None => self.refuse(FindingKind::OutOfBounds, "which is no memory that kernels can use", None, None),
            Some(pool) if pool.is_freed() => {
                self.refuse(FindingKind::UseAfterFree, "which was freed", Some(&pool), None)
            }
            Some(pool) if !pool.contains(self.address, self.bytes) => {
                self.refuse(FindingKind::OutOfBounds, "and does not fit", Some(&pool), None)
            }
            Some(pool) if pool.purpose.kind == AllocationKind::Code => {
                let problem = "which holds device variables; only allocated or pinned memory can be a pool";
                self.refuse(FindingKind::OutOfBounds, problem, Some(&pool), None)
            }
            Some(pool) => return Some((pool, self.address..self.address + self.bytes)),
        }
        None
    }
}

fn offset_in(pool: &Allocation, address: u64) -> i64 {
    address.wrapping_sub(pool.address) as i64
}

fn describe(pool: &Allocation, piece: &Piece) -> String {
    format!("the piece of {} at byte {}", counted(piece.size, "byte"), offset_in(pool, piece.start))
}

impl Ledger {
    /// `bytes` is not 0. No dispatch or copy that was asked for earlier may still use them.
    pub fn mark_piece(&self, findings: &Findings, address: u64, bytes: u64, trace: HostTrace) {
        let request = Request { findings, verb: "marked", address, bytes, trace: Arc::new(trace) };
        let Some((pool, range)) = request.place() else { return };
        let mut table = Pieces::divide(self, &pool).0.write();
        let overlapped: Vec<_> = table.live_in(range.clone()).cloned().collect();
        if let Some(other) = overlapped.last() {
            let problem = format!("and overlaps {}", describe(&pool, other));
            request.refuse(FindingKind::OutOfBounds, &problem, Some(&pool), Some(other));
            // The program will use both, and one finding is enough for that.
            overlapped.iter().for_each(|other| drop(table.live.remove(&other.start)));
        }
        let Range { start, end } =
            overlapped.iter().fold(range, |all, other| all.start.min(other.start)..all.end.max(other.end()));
        let piece = Piece { start, size: end - start, made: Event::Host(request.trace), freed: None };
        table.is_tangled |= !overlapped.is_empty();
        table.add(piece);
        let is_untouched = Shadow::of(&pool).map_or(!pool.purpose.is_written, |shadow| {
            shadow.is_blank.load(Relaxed) && !shadow.has_marks.load(Relaxed)
        });
        if overlapped.is_empty() && !is_untouched && !pool.is_host_visible() {
            self.mark_unwritten(&pool, [start - pool.address, end - pool.address]);
        }
    }

    /// Releases all pieces in these bytes. The same conditions hold.
    pub fn release_pieces(&self, findings: &Findings, address: u64, bytes: u64, trace: HostTrace) {
        let request = Request { findings, verb: "released", address, bytes, trace: Arc::new(trace) };
        let Some((pool, range)) = request.place() else { return };
        let is_whole_pool = bytes == pool.size;
        let mut untouched = Default::default();
        let mut guard = Pieces::of(&pool).map(|pieces| pieces.0.write());
        let table = guard.as_deref_mut().unwrap_or(&mut untouched);
        let inside: Vec<_> = table.live_in(range.clone()).cloned().collect();
        let cut = inside.iter().find(|piece| piece.start < range.start || piece.end() > range.end);
        match (cut, table.freed.get(&address)) {
            _ if table.is_tangled && (cut.is_some() || inside.is_empty()) => return,
            (Some(cut), _) => {
                let problem = format!("which is only a part of {}", describe(&pool, cut));
                request.refuse(FindingKind::OutOfBounds, &problem, Some(&pool), Some(cut))
            }
            // A pool may be reset while it is empty.
            _ if !inside.is_empty() || is_whole_pool => {}
            (None, Some(old)) => {
                request.refuse(FindingKind::UseAfterFree, "and was released before", Some(&pool), Some(old))
            }
            (None, None) => request.refuse(FindingKind::OutOfBounds, "where none is marked", Some(&pool), None),
        }
        inside.iter().for_each(|piece| _ = table.free(piece.start, Event::Host(request.trace.clone())));
    }
}
