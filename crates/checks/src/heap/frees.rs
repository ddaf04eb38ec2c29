//! Frees a block, and reports a pointer that is not the start of a live one.

use std::sync::Arc;

use wavetrap_machine::{Allocation, At, Flow};
use wavetrap_model::{Address, FindingKind};

use super::blocks::Heap;
use super::entries::Convention;
use super::{CALL_BYTES, StandIn};
use crate::checkers::Check;
use crate::context::Context;
use crate::findings::{Cause, Occurrence};
use crate::names;
use crate::pieces::{Event, Piece, Pieces};

/// A pointer this close to the heap is taken to come from it.
const NEAR: u64 = 4096;

/// What is wrong with a pointer that is freed.
enum BadFree {
    Twice(Option<Piece>),
    NotAtStart(Piece),
    Foreign,
}

impl StandIn {
    /// The part of the heap in or near which `pointer` lies.
    pub(super) fn chunk_of(&self, pointer: u64) -> Option<Arc<Allocation>> {
        let memory = &self.shared.context.findings.locator.memory;
        let near = memory.find(pointer).or_else(|| memory.nearest(pointer))?;
        let has_block = || Pieces::nearest(&self.shared.context.ledger, &near, pointer).is_some_and(|it| it.is_block());
        ((near.purpose.is_heap() || has_block()) && near.distance_to(pointer) <= NEAR).then_some(near)
    }

    /// Carries out one lane's `free`.
    pub(super) fn free(&self, at: At, lane: usize, pointer: u64, event: &Event) -> Flow {
        match self.try_free(pointer, event) {
            Err(problem) if self.shared.context.is_on(Check::Bounds.name()) => self.report(at, lane, pointer, problem),
            _ => Flow::Continue,
        }
    }

    fn try_free(&self, pointer: u64, event: &Event) -> Result<(), BadFree> {
        let context = &self.shared.context;
        let Some(chunk) = self.chunk_of(pointer) else {
            // GCC's libraries keep their own heap, and what they allocate the program may free.
            let is_harmless = pointer == 0 || self.entries.convention == Convention::Gcc;
            return if is_harmless { Ok(()) } else { Err(BadFree::Foreign) };
        };
        // A capture brings the heap's memory along, and not its blocks.
        if chunk.is_lent() || Heap::of(context).free(&chunk, pointer, event) {
            return Ok(());
        }
        Err(match Pieces::nearest(&context.ledger, &chunk, pointer) {
            Some(block) if block.start != pointer => BadFree::NotAtStart(block),
            block => BadFree::Twice(block),
        })
    }

    fn report(&self, at: At, lane: usize, pointer: u64, problem: BadFree) -> Flow {
        let context = &*self.shared.context;
        let (kind, detail) = match problem {
            BadFree::Twice(_) => (FindingKind::UseAfterFree, 0),
            BadFree::NotAtStart(_) => (FindingKind::OutOfBounds, 0),
            BadFree::Foreign => (FindingKind::OutOfBounds, 1),
        };
        // The finding belongs to the user's call, which unoptimised code makes through the headers' functions.
        let mut caller = at.wave.clone();
        let mut pc = at.site.pc;
        while let Some(return_address) = caller.calls.pop_if(|_| !is_users(context, pc)) {
            pc = return_address - CALL_BYTES;
        }
        let lanes = (self.entries.convention == Convention::Llvm).then_some(1 << lane);
        let occurrence = Occurrence { wave: &caller, ..context.occurrence(at, lanes) };
        context.findings.record(Cause { kind, pc, detail }, occurrence, |finding, _, is_example| {
            if !is_example {
                return;
            }
            finding.address = Some(Address(pointer));
            finding.related.clear();
            finding.message = match &problem {
                BadFree::Twice(None) => "a block from the kernel's `malloc` is freed a second time".into(),
                BadFree::Twice(Some(block)) => format!("{} is freed a second time", names::piece(context, block)),
                BadFree::NotAtStart(block) => {
                    let side = if pointer < block.start { "before" } else { "after" };
                    let distance = names::bytes(pointer.abs_diff(block.start));
                    format!("free of a pointer {distance} {side} the start of {}", names::piece(context, block))
                }
                BadFree::Foreign => {
                    let owner = context.findings.locator.memory.find(pointer);
                    finding.host_stacks = context.findings.host_stacks(owner.as_deref());
                    let place = owner.map_or(format!("{pointer:#x}"), |it| {
                        format!("a pointer to {}", names::memory_at(context, &it, pointer))
                    });
                    format!("free of {place}, which no kernel's `malloc` gave")
                }
            };
            if let BadFree::Twice(Some(block)) | BadFree::NotAtStart(block) = &problem {
                block.tell_history(finding);
            }
        })
    }
}

/// Whether the code at `pc` is more than the allocator, or one of the functions that only pass a call on to it.
fn is_users(context: &Context, pc: u64) -> bool {
    let program = &context.dispatch.kernel.program;
    program.code.symbol_at(pc.wrapping_sub(program.base)).is_none_or(|symbol| !frees(&symbol.name))
}

/// Whether a function is one through which programs free a block. The last two are `delete` and `delete[]`.
fn frees(symbol: &str) -> bool {
    ["__ockl_dm_dealloc", "free", "realloc"].contains(&symbol)
        || symbol.starts_with("_Zdl")
        || symbol.starts_with("_Zda")
}
