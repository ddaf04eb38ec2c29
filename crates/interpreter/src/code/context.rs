//! What a handler can reach besides its wave, and the ways in which it leaves a block.

use std::sync::Arc;

use wavetrap_compiler::Library;
use wavetrap_machine::{Announced, At, Core, Fault, Group, Observers, Wave, WaveState};

use super::access::Located;
use super::cache::{CodeCache, block_key, follows_in_block};
use super::matrix::Workspace;
use super::{Next, Uop};

/// What the interpreter of one worker keeps between turns.
pub(crate) struct State {
    pub code: CodeCache,
    pub library: Arc<Library>,
    pub located: Located,
    /// Made by the first matrix instruction.
    pub matrix: Option<Box<Workspace>>,
}

pub(crate) struct Context<'a> {
    /// In this turn, up to the start of the current block.
    pub executed: u64,
    /// One block leads straight to the next while `executed` is below this.
    pub chain_limit: u64,
    /// The wave has given up the rest of its turn.
    pub has_yielded: bool,
    pub core: &'a mut Core,
    pub state: &'a mut State,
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

    /// As [`Self::run`], up to `end`, to which the micro-operation before it must return. Gives whether it came there.
    pub fn run_until(&mut self, wave: &mut Wave, mut next: Next, end: Next) -> bool {
        while next != end && next != Next::LEAVE {
            // SAFETY: as in `run`.
            next = unsafe { ((*next.0).handler)(wave, &*next.0, self) };
        }
        next == end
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
        let may_go_on = self.executed < self.chain_limit;
        wave.pc = pc;
        wave.bookmark = 0;
        wave.last_jump = Some(uop.site().pc);
        wave.is_mid_block = !may_go_on && follows_in_block(uop.site(), pc);
        if may_go_on { self.link(wave, uop) } else { Next::LEAVE }
    }

    /// The block at the wave's PC. If there is none yet, the wave leaves for the driver to lower it.
    fn link(&mut self, wave: &Wave, uop: &Uop) -> Next {
        let key = block_key(wave.pc, wave.mode);
        let Some(next) = self.state.code.find(key, false) else { return Next::LEAVE };
        uop.link.set((key, next));
        next
    }

    /// Completes the instruction, and ends the wave's turn.
    #[inline(always)]
    pub fn leave_after(&mut self, wave: &mut Wave, uop: &Uop) -> Next {
        self.executed += u64::from(uop.position) + 1;
        self.has_yielded = true;
        wave.pc = uop.site().next_pc();
        wave.is_mid_block = false;
        let (_, known) = uop.link.get();
        wave.bookmark = if known == Next::LEAVE { self.link(wave, uop) } else { known }.bookmark();
        Next::LEAVE
    }

    /// Ends the wave's turn with the instruction not executed.
    #[cold]
    pub fn leave_before(&mut self, wave: &mut Wave, uop: &Uop, state: WaveState) -> Next {
        self.executed += u64::from(uop.position);
        wave.pc = uop.site().pc;
        wave.bookmark = 0;
        wave.is_mid_block = true;
        wave.state = state;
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
