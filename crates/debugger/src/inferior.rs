//! What the commands can see of the waves, whether they run in the emulator or lie in a snapshot.

use std::sync::Arc;

use wavetrap_isa::Sreg;
use wavetrap_isa::op::Register;
use wavetrap_machine::Wave;
use wavetrap_model::{Dispatch, Finding, Snapshot, State, Tensors};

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

/// Where a wave is in its dispatch. The fields are those of a [`Thread`].
#[derive(Clone, Copy)]
pub struct Seat {
    pub number: u64,
    pub group: [u32; 3],
    pub group_size: [u32; 3],
    pub index: u32,
    pub lanes: usize,
}

/// One number that says where a lane is. Some are along an axis.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Coordinate {
    Lane,
    Thread,
    Wave,
    WorkItem(usize),
    Group(usize),
    GroupSize(usize),
}

impl Thread {
    pub fn seat(&self) -> Seat {
        let Thread { number, group, group_size, index, lanes, .. } = *self;
        Seat { number, group, group_size, index, lanes }
    }

    pub fn work_item(&self, lane: usize) -> [u32; 3] {
        self.seat().work_item(lane)
    }
}

impl Seat {
    /// A lane's position in its work-group.
    fn work_item(&self, lane: usize) -> [u32; 3] {
        let [x, y, _] = self.group_size.map(|size| size.max(1));
        let item = self.index * self.lanes as u32 + lane as u32;
        [item % x, item / x % y, item / x / y]
    }

    pub fn coordinate(&self, coordinate: Coordinate, lane: usize) -> u64 {
        match coordinate {
            Coordinate::Lane => lane as u64,
            Coordinate::Thread => self.number,
            Coordinate::Wave => self.index.into(),
            Coordinate::WorkItem(axis) => self.work_item(lane)[axis].into(),
            Coordinate::Group(axis) => self.group[axis].into(),
            Coordinate::GroupSize(axis) => self.group_size[axis].into(),
        }
    }
}

/// Which lanes run the source at some address. That is EXEC, except while the compiler has switched all lanes on to
/// spill a register, and in GCC's code, where a wave is one thread and EXEC changes for single instructions.
#[derive(Clone, Copy)]
pub enum Activity {
    UnknownCode,
    Gcc,
    /// With the register that holds the real EXEC during a spill.
    Lanes(Option<Sreg>),
}

impl Activity {
    pub fn lanes(self, exec: u64, launched: u64, mask: impl FnOnce(Sreg) -> Option<u64>) -> u64 {
        match self {
            Activity::UnknownCode => exec,
            Activity::Gcc => exec | 1,
            Activity::Lanes(saved) => saved.and_then(mask).unwrap_or(exec) & launched,
        }
    }
}

pub fn register_of(wave: &Wave, register: Register, lane: usize) -> Option<u32> {
    match register {
        Register::Scalar(register) => wave.scalars().get(usize::from(register.0)).copied(),
        Register::Vector(register) => wave.vector(register)?.get(lane).copied(),
        Register::Scc => Some(wave.scc().into()),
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
    pub tensors: Option<Arc<Tensors>>,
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

    /// The dispatch of one wave. A core file can have several.
    fn launch_of(&self, _thread: Option<u64>) -> Option<Launch> {
        self.launch()
    }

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

    fn activity(&self, pc: u64) -> Activity {
        match self.module_at(pc) {
            None => Activity::UnknownCode,
            Some(module) if module.is_from_gcc() => Activity::Gcc,
            Some(module) => Activity::Lanes(module.saved_exec(pc)),
        }
    }

    /// The lanes that run the source at the wave's PC.
    fn active_lanes(&self, thread: &Thread) -> u64 {
        self.activity(thread.pc).lanes(thread.exec, thread.launched, |first| self.mask(thread, first))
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
