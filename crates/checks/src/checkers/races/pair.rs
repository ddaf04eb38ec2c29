//! Two conflicting accesses with no order between them: the one that is being checked, and an earlier one.

use std::sync::Arc;

use wavetrap_isa::op::Counter;
use wavetrap_machine::Dispatch;
use wavetrap_model::Related;

use super::stamp::Stamp;
use super::tasks::{Maker, Task};
use crate::context::Context;

pub const NO_BARRIER: &str = "no barrier lies between them";
pub const NO_EVENT: &str = "they come from different streams, and no event or wait of the host lies between them";

pub struct Pair {
    pub earlier: Earlier,
    pub reason: Reason,
    /// A store that looks plain cannot be an atomic one, at the scope that these two would need.
    pub stores_are_marked: bool,
    /// Both are volatile, and are judged as plain accesses.
    pub is_volatile: bool,
}

/// What is missing between them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    NoBarrier,
    /// There is a barrier, but no wait on this counter before it.
    InFlight(Counter),
    NoHandOver,
    NoRelease,
    NoAcquire,
    NoEvent,
    /// Between two GPUs, that has only device scope.
    NarrowRelease,
    NarrowAcquire,
    NarrowAtomic,
}

impl Reason {
    pub fn is_within_group(self) -> bool {
        matches!(self, Reason::NoBarrier | Reason::InFlight(_))
    }
}

#[derive(Clone)]
pub struct Earlier {
    pub pc: Option<u64>,
    pub stamp: Stamp,
    /// The work-group and the wave. `None` for a copy or a fill.
    pub who: Option<([u32; 3], u32)>,
    pub task: Option<Arc<Task>>,
    /// The word or line that the stamp stands for.
    pub place: u64,
    pub bytes: u64,
    /// It is a store to global memory that left these bytes as they were.
    pub changes_nothing: bool,
}

impl Earlier {
    /// In global memory.
    pub fn by(stamp: Stamp, Maker { task, segment }: Maker, place: u64, bytes: u64) -> Earlier {
        let number = segment.wave - task.waves.start;
        let dispatch = task.dispatch.as_ref().filter(|_| !task.is_transfer());
        let who = dispatch.map(Dispatch::group_counts).map(|[columns, rows, _]| {
            let group = number >> task.group_shift;
            ([group % columns, group / columns % rows, group / columns / rows], number % (1 << task.group_shift))
        });
        let site = task.site(stamp.site()).filter(|_| who.is_some());
        let changes_nothing = site.is_some_and(|site| site.changes_nothing);
        Earlier { pc: site.map(|site| site.pc), stamp, who, task: Some(task), place, bytes, changes_nothing }
    }

    pub fn gpu(&self) -> Option<u8> {
        self.task.as_ref()?.gpu()
    }

    pub fn as_last_writer(&self, context: &Context) -> Related {
        self.related(context, format!("the last {} of that address", self.stamp.kind().noun()))
    }

    pub fn related(&self, context: &Context, message: String) -> Related {
        let location = self.pc.map(|pc| context.location(pc)).unwrap_or_default();
        let (workgroup, wave) = self.who.unzip();
        Related { message, location, device: self.gpu(), workgroup, wave, lanes: None }
    }
}
