//! What the commands can see of the waves, whether they run in the emulator or lie in a snapshot.

use std::sync::Arc;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::Register;
use wavetrap_model::{Dispatch, Finding, Snapshot, State};

use crate::space::Space;
use crate::symbols::{Depth, Frame, Module};

/// A wave.
#[derive(Clone, Debug)]
pub struct Thread {
    /// From 1, and the same for one wave in every run of its dispatch.
    pub number: u64,
    pub group: [u32; 3],
    pub group_size: [u32; 3],
    pub index: u32,
    pub lanes: usize,
    pub pc: u64,
    pub exec: u64,
    /// The lanes that hold a work-item.
    pub launched: u64,
    pub state: State,
    /// Outermost first: each return address, with the frame registers at the call if they are known.
    pub calls: Vec<(u64, Option<[u32; 5]>)>,
    pub barriers_passed: Option<u64>,
}

impl Thread {
    /// A lane's position in its work-group.
    pub fn work_item(&self, lane: usize) -> [u32; 3] {
        let [x, y, _] = self.group_size.map(|size| size.max(1));
        let item = self.index * self.lanes as u32 + lane as u32;
        [item % x, item / x % y, item / x / y]
    }
}

/// The wave, lane and frame that commands are about.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Focus {
    pub thread: Option<u64>,
    pub lane: usize,
    pub level: usize,
}

/// The lanes that made the finding at which a wave stands. Its other findings are in its past, unless it `has_failed`.
pub fn blamed_lanes(findings: &[Finding], thread: &Thread, has_failed: bool) -> u64 {
    let is_own = |it: &&Finding| (it.workgroup, it.wave) == (Some(thread.group), Some(thread.index));
    let mut own = findings.iter().rev().filter(is_own);
    let here = own.clone().find(|finding| finding.location.pc.is_some_and(|pc| pc.0 == thread.pc));
    here.or(own.next().filter(|_| has_failed)).and_then(|finding| finding.lanes).map_or(0, |lanes| lanes.0)
}

/// The dispatch that the waves belong to.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub record: Dispatch,
    /// Counts the dispatches of one run, from 1.
    pub number: u64,
    pub entry: Option<u64>,
    pub arguments: Option<u64>,
    pub groups_not_started: u64,
}

pub trait Inferior {
    fn modules(&self) -> &[Arc<Module>];
    fn launch(&self) -> Option<Launch>;
    /// In the order of their numbers.
    fn threads(&self) -> Vec<Thread>;
    fn thread(&self, number: u64) -> Option<Thread>;
    fn register(&self, thread: u64, register: Register, lane: usize) -> Option<u32>;
    /// Takes what [`Space::resolve`] gives.
    fn read(&self, thread: Option<u64>, space: Space, address: u64, out: &mut [u8]) -> Option<()>;
    /// With `thread` as the wave to blame, if there is one.
    fn snapshot(&self, thread: Option<u64>) -> Snapshot;

    fn module_at(&self, pc: u64) -> Option<&Arc<Module>> {
        self.modules().iter().find(|module| module.contains(pc))
    }

    /// The first instruction of the function that the wave was launched in.
    fn kernel_of(&self, thread: &Thread) -> Option<u64> {
        let outermost = thread.calls.first().map_or(thread.pc, |call| call.0);
        Some(self.module_at(outermost)?.symbol_at(outermost)?.1.start)
    }

    fn mask(&self, thread: &Thread, first: Sreg) -> Option<u64> {
        let word = |index: u8| self.register(thread.number, Register::Scalar(Sreg(first.0 + index)), 0).map(u64::from);
        Some(word(0)? | if thread.lanes == 64 { word(1)? << 32 } else { 0 })
    }

    /// The lanes that run the source at the wave's PC. That is EXEC, except while the compiler has switched all lanes
    /// on to spill a register, and in GCC's code, where a wave is one thread and EXEC changes for single instructions.
    fn active_lanes(&self, thread: &Thread) -> u64 {
        let Some(module) = self.module_at(thread.pc) else { return thread.exec };
        if module.is_from_gcc() {
            return thread.exec | 1;
        }
        let saved = module.saved_exec(thread.pc).and_then(|first| self.mask(thread, first));
        saved.unwrap_or(thread.exec) & thread.launched
    }
}

pub fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

/// At most `most` real frames with their inlined ones, innermost first. Never empty.
pub fn backtrace(inferior: &dyn Inferior, thread: &Thread, most: usize) -> Vec<Frame> {
    let callers = thread.calls.iter().enumerate().rev().map(|(depth, &(pc, registers))| (depth, pc, true, registers));
    let mut frames = Vec::new();
    for (depth, pc, is_caller, registers) in [(thread.calls.len(), thread.pc, false, None)].into_iter().chain(callers) {
        if thread.calls.len() - depth == most {
            return frames;
        }
        let function = "??".into();
        let depth = Depth { calls: depth, inlined: 0 };
        let mut frame = Frame { pc, module: None, function, line: None, depth, is_caller, registers };
        frame.module = inferior.module_at(frame.code_address()).cloned();
        frames.extend(frame.with_inlined());
    }
    // clang splits an OpenCL kernel into a wrapper and a body. The source has one function, so one frame is shown.
    if let [.., body, kernel] = &frames[..]
        && body.function == kernel.function
        && kernel.module.as_ref().is_some_and(|module| module.has_body_apart(&kernel.function))
    {
        frames.pop();
    }
    frames
}
