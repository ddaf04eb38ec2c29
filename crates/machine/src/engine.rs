//! What executes instructions. The machine decides which wave runs and for how long, and an engine does the rest.

use std::sync::Arc;

use crate::dispatch::Dispatch;
use crate::grid_barrier::GridBarriers;
use crate::group::Group;
use crate::memory::AllocationCache;
use crate::observer::Observers;
use crate::options::Options;
use crate::site::Site;
use crate::wave::Wave;

/// What the waves of one worker can reach, besides their own registers and their work-group.
pub struct Core {
    pub allocations: AllocationCache,
    pub observers: Observers,
    pub dispatch: Arc<Dispatch>,
    pub grid_barriers: Arc<GridBarriers>,
    pub options: Options,
    /// Wave-instructions that this worker has executed, up to the current turn.
    pub executed: u64,
    /// How many work-groups it has started, and about how many the dispatch has left.
    pub groups_started: u64,
    pub groups_left: u64,
    /// How many of all that it has executed ran as compiled code.
    pub compiled: u64,
}

/// How far a wave came.
#[derive(Clone, Copy)]
pub struct Ran {
    pub instructions: u64,
    /// It gave up the rest of its turn.
    pub has_yielded: bool,
}

/// Each worker has its own.
pub trait Engine: Send {
    /// Runs a wave for exactly `count` instructions, unless it yields or stops being ready.
    fn run(&mut self, core: &mut Core, group: &mut Group, wave: &mut Wave, count: u64) -> Ran;

    /// No whole wave of the dispatch reads a vector register from this row on before it has written it.
    fn rows_read_at_start(&self) -> u16;

    /// The observers want other events now. No wave has a bookmark.
    fn observers_changed(&mut self, core: &Core);

    /// If it has decoded that instruction.
    fn site_at(&self, pc: u64) -> Option<&Site>;

    /// One instruction for each mnemonic that it has decoded.
    fn sample_sites(&self) -> Box<dyn Iterator<Item = &Site> + '_>;
}

/// Makes the engine of one worker.
pub type EngineSource = fn(&Core) -> Box<dyn Engine>;
