//! What a handler can reach besides its wave, and the ways in which it leaves a block.

use std::sync::Arc;

use super::{CodeCache, Next, Uop, block_key};
use crate::access::Located;
use crate::grid_barrier::GridBarriers;
use crate::memory::AllocationCache;
use crate::observer::Observers;
use crate::wave::Announced;
use crate::{At, Dispatch, Fault, Group, Wave, WaveState};

/// The parts of a worker that outlast a wave's turn.
pub(crate) struct Core {
    pub allocations: AllocationCache,
    pub located: Located,
    pub observers: Observers,
    pub code: CodeCache,
    /// Made by the first matrix instruction.
    pub matrix: Option<Box<crate::matrix::Workspace>>,
    pub dispatch: Arc<Dispatch>,
    pub grid_barriers: Arc<GridBarriers>,
    pub exact_bounds: bool,
    pub exact_matrices: bool,
    /// Clocks count instructions, and not time.
    pub is_deterministic: bool,
    /// Wave-instructions that this worker has executed, up to the current turn.
    pub executed: u64,
}

pub(crate) struct Context<'a> {
    /// In this turn, up to the start of the current block.
    pub executed: u64,
    /// One block leads straight to the next while `executed` is below this.
    pub chain_limit: u64,
    /// The wave has given up the rest of its turn.
    pub has_yielded: bool,
    pub core: &'a mut Core,
    pub group: &'a mut Group,
}

impl Context<'_> {
    /// Runs micro-operations until one leaves the wave. `next` must belong to this context's code cache.
    #[inline(always)]
    pub fn run(&mut self, wave: &mut Wave, mut next: Next) {
        while next != Next::LEAVE {
            // SAFETY: blocks live as long as the cache, and end with a micro-operation that leaves them. The cache
            // was made for this wave's kernel and for this CPU.
            next = unsafe { ((*next.0).handler)(wave, &*next.0, self) };
        }
    }

    /// Completes the instruction, and goes on at `pc`.
    #[inline(always)]
    pub fn jump(&mut self, wave: &mut Wave, uop: &Uop, pc: u64) -> Next {
        self.executed += u64::from(uop.position) + 1;
        let (key, next) = uop.link.get();
        if key == block_key(pc, wave.mode) && self.executed < self.chain_limit {
            return next;
        }
        self.jump_unlinked(wave, uop, pc)
    }

    /// As [`Self::jump`], where the target and the mode are the same every time.
    #[inline(always)]
    pub fn branch(&mut self, wave: &mut Wave, uop: &Uop, pc: impl FnOnce() -> u64) -> Next {
        self.executed += u64::from(uop.position) + 1;
        let (_, next) = uop.link.get();
        if next != Next::LEAVE && self.executed < self.chain_limit {
            return next;
        }
        self.jump_unlinked(wave, uop, pc())
    }

    #[inline(never)]
    fn jump_unlinked(&mut self, wave: &mut Wave, uop: &Uop, pc: u64) -> Next {
        (wave.pc, wave.resume, wave.last_jump) = (pc, Next::LEAVE, Some(uop.site().pc));
        wave.is_mid_block = uop.site().is_followed_in_block_by(pc);
        if self.executed >= self.chain_limit {
            return Next::LEAVE;
        }
        // Where there is no code, the wave leaves, and faults when it is next fetched.
        self.link(wave, uop).unwrap_or(Next::LEAVE)
    }

    fn link(&mut self, wave: &Wave, uop: &Uop) -> Option<Next> {
        let next = self.core.code.block(&self.core.allocations.memory, wave.pc, wave.mode).ok()?;
        uop.link.set((block_key(wave.pc, wave.mode), next));
        Some(next)
    }

    /// Completes the instruction, and ends the wave's turn.
    #[inline(always)]
    pub fn leave_after(&mut self, wave: &mut Wave, uop: &Uop) -> Next {
        self.executed += u64::from(uop.position) + 1;
        self.has_yielded = true;
        (wave.pc, wave.resume, wave.is_mid_block) = (uop.site().next_pc(), uop.link.get().1, false);
        if wave.resume == Next::LEAVE {
            wave.resume = self.link(wave, uop).unwrap_or(Next::LEAVE);
        }
        Next::LEAVE
    }

    /// Ends the wave's turn with the instruction not executed.
    #[cold]
    pub fn leave_before(&mut self, wave: &mut Wave, uop: &Uop, state: WaveState) -> Next {
        self.executed += u64::from(uop.position);
        (wave.pc, wave.resume, wave.is_mid_block, wave.state) = (uop.site().pc, Next::LEAVE, true, state);
        Next::LEAVE
    }

    #[cold]
    pub fn hold(&mut self, wave: &mut Wave, uop: &Uop, announced: Announced) -> Next {
        wave.announced = announced;
        self.leave_before(wave, uop, WaveState::Held)
    }

    #[cold]
    pub fn fault(&mut self, wave: &mut Wave, uop: &Uop, fault: Fault) -> Next {
        self.leave_before(wave, uop, WaveState::Faulted(fault))
    }

    #[inline(always)]
    pub fn announce<'a>(&'a mut self, wave: &'a Wave, uop: &'a Uop) -> (&'a mut Observers, At<'a>) {
        (&mut self.core.observers, At { wave, group: self.group, site: uop.site() })
    }
}
