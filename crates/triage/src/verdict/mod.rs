//! Names the cause, with its evidence and a next step.
//!
//! Rules are tried from the most specific to the least, and the first that applies decides. A flag that the hardware
//! set comes before a log's report, and that before anything inferred from where the waves are. One look at running
//! waves proves little, so such verdicts are marked as likely, and where nothing applies the answer is "cannot tell".

mod driver;
mod faults;
mod hangs;
mod pointers;
mod progress;
mod stops;
mod strays;

use serde::Serialize;
use wavetrap_model::{Event, EventKind, Snapshot, State, Wave};

pub use driver::{describe_event, describe_queue};
pub use faults::describe_fault;

use crate::code::CodeMap;
use crate::group::Group;
use crate::ranks::RankSet;
use crate::words::place;
use progress::Progress;
use wavetrap_model::counted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Cause {
    StackOverflow,
    IllegalInstruction,
    MemoryFault,
    Trap,
    Exception,
    EndlessLoop,
    Barrier,
    Deadlock,
    WaitingOnMemory,
    CommandStream,
    Firmware,
    Hardware,
    QueueError,
    Timeout,
    RankDiffers,
    /// A check of the emulator found something, and the kernel could go on.
    Finding,
    Breakpoint,
    Busy,
    NoWaves,
    CannotTell,
}

impl Cause {
    /// As in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Cause::StackOverflow => "stack-overflow",
            Cause::IllegalInstruction => "illegal-instruction",
            Cause::MemoryFault => "memory-fault",
            Cause::Trap => "trap",
            Cause::Exception => "exception",
            Cause::EndlessLoop => "endless-loop",
            Cause::Barrier => "barrier",
            Cause::Deadlock => "deadlock",
            Cause::WaitingOnMemory => "waiting-on-memory",
            Cause::CommandStream => "command-stream",
            Cause::Firmware => "firmware",
            Cause::Hardware => "hardware",
            Cause::QueueError => "queue-error",
            Cause::Timeout => "timeout",
            Cause::RankDiffers => "rank-differs",
            Cause::Finding => "finding",
            Cause::Breakpoint => "breakpoint",
            Cause::Busy => "busy",
            Cause::NoWaves => "no-waves",
            Cause::CannotTell => "cannot-tell",
        }
    }
}

impl From<Cause> for &str {
    fn from(cause: Cause) -> &'static str {
        cause.name()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub kind: Cause,
    /// One line, with no full stop.
    pub message: String,
    /// False where the cause is the likeliest reading, and not proven.
    pub certain: bool,
    pub evidence: Vec<String>,
    pub next_steps: Vec<String>,
    /// The numbers of the groups that it is about.
    pub groups: Vec<usize>,
    /// The wave, as an index, and its lane, where the registers single one out.
    #[serde(skip)]
    pub culprit: Option<(usize, u8)>,
}

impl Verdict {
    fn new(kind: Cause, message: impl Into<String>) -> Verdict {
        Verdict {
            kind,
            message: message.into(),
            certain: true,
            evidence: Vec::new(),
            next_steps: Vec::new(),
            groups: Vec::new(),
            culprit: None,
        }
    }

    fn certain_if(self, certain: bool) -> Verdict {
        Verdict { certain, ..self }
    }

    fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Verdict {
        self.evidence.extend(evidence);
        self
    }

    fn next(mut self, step: impl Into<String>) -> Verdict {
        self.next_steps.push(step.into());
        self
    }

    fn about(mut self, waves: &Waves) -> Verdict {
        self.groups.push(waves.largest.number);
        self
    }
}

/// All that the rules look at.
pub(crate) struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub code: &'a CodeMap<'a>,
    pub groups: &'a [Group],
    pub states: &'a [State],
}

/// The waves that are in one state.
struct Waves<'a> {
    state: State,
    count: u64,
    /// The group that has most of them.
    largest: &'a Group,
}

impl Waves<'_> {
    /// `1 wave is` or `3 waves are`.
    fn with_verb(&self, singular: &str, plural: &str) -> String {
        format!("{} {}", counted(self.count, "wave"), if self.count == 1 { singular } else { plural })
    }

    /// `at scan.hip:57 in scan`.
    fn whereabouts(&self) -> String {
        let there = self.largest.count_in(self.state);
        let place = place(&self.largest.location);
        if there == self.count { format!("at {place}") } else { format!("at several places ({there} at {place})") }
    }

    fn instruction(&self) -> Option<String> {
        self.largest.location.instruction.as_ref().map(|text| format!("the instruction at the PC is `{text}`"))
    }
}

impl<'a> Case<'a> {
    pub fn verdict(&self, ranks: &[RankSet]) -> Verdict {
        let progress = Progress::of(self.snapshot);
        let progress = progress.as_ref();
        let verdict = stops::breakpoint(self)
            .or_else(|| stops::stack_overflow(self))
            .or_else(|| stops::illegal_instruction(self))
            .or_else(|| faults::of_waves(self))
            .or_else(|| stops::trap(self))
            .or_else(|| stops::finding(self))
            .or_else(|| driver::bad_command(self))
            .or_else(|| faults::beside_a_loop(self, progress))
            .or_else(|| faults::reported(self))
            .or_else(|| stops::logged_exception(self))
            .or_else(|| stops::exception(self))
            .or_else(|| hangs::barrier(self, progress))
            .or_else(|| hangs::endless_loop(self, progress))
            .or_else(|| hangs::waiting_on_memory(self, progress))
            .or_else(|| hangs::deadlock(self))
            .or_else(|| driver::without_waves(self))
            .or_else(|| progress::busy(self, progress))
            .unwrap_or_else(|| progress::cannot_tell(self, progress));
        let in_flight = pointers::in_flight(self, &verdict.groups);
        let mut verdict = verdict.because(self.event(EventKind::FailedKernel).map(describe_event)).because(in_flight);
        let missing = self.snapshot.events.iter().filter(|event| event.kind == EventKind::MissingPart);
        verdict.next_steps.splice(..0, missing.map(|event| event.message.clone()));
        with_ranks(verdict, ranks)
    }

    fn waves_in(&self, state: State) -> Option<Waves<'a>> {
        let count = self.groups.iter().map(|group| group.count_in(state)).sum();
        let largest = self.groups.iter().rev().max_by_key(|group| group.count_in(state))?;
        (count > 0).then_some(Waves { state, count, largest })
    }

    /// Those that are not torn, with their states.
    fn real_waves(&self) -> impl Iterator<Item = (&'a Wave, State)> + Clone + use<'a> {
        self.snapshot.waves.iter().zip(self.states.iter().copied()).filter(|(wave, _)| !wave.torn)
    }

    fn real_count(&self) -> u64 {
        self.real_waves().map(|(wave, _)| wave.count()).sum()
    }

    fn event(&self, kind: EventKind) -> Option<&'a Event> {
        self.snapshot.events.iter().find(|event| event.kind == kind)
    }

    /// What to do to get from a PC to a source line, if that is missing.
    fn source_step(&self, waves: &Waves) -> Option<String> {
        let has_code = self.snapshot.code_objects.iter().any(|object| !object.bytes.is_empty());
        let step = if has_code {
            "build the kernel with -g to see source lines"
        } else {
            "add `--code FILE`, built with -g, to see source lines"
        };
        // A library's own code has no lines, however its caller was built.
        let location = &waves.largest.location;
        let has_line = location.line.is_some() || location.frames.iter().any(|frame| frame.line.is_some());
        (!has_line).then(|| step.into())
    }
}

/// In a collective operation every rank waits for the one that is elsewhere, so that one is the place to start.
fn with_ranks(mut verdict: Verdict, ranks: &[RankSet]) -> Verdict {
    let odd: Vec<&RankSet> = ranks.iter().filter(|set| set.differs).collect();
    let (Some(usual), [first, ..]) = (ranks.first(), &odd[..]) else { return verdict };
    let verb = if first.parts.len() == 1 { "differs" } else { "differ" };
    let difference = format!("{} {verb} from {} others", first.name, usual.parts.len());
    if matches!(verdict.kind, Cause::CannotTell | Cause::Busy) {
        verdict = Verdict::new(Cause::RankDiffers, format!("{difference}: {}", first.description)).certain_if(false);
    } else {
        verdict.message += &format!("; {difference}");
    }
    verdict.groups.extend(first.group.filter(|group| !verdict.groups.contains(group)));
    verdict.next_steps.insert(0, format!("start with {}: the others may only be waiting", first.name));
    verdict
}

const CAPTURE_WAVES: &str = "while it hangs, run `sudo wavetrap waves --live --halt`; if a reset clears the waves \
    too soon, add `--watch` and start that first";
const CAPTURE_WITH_AGENT: &str = "for a ROCm program, run it again with \
    HSA_TOOLS_LIB=librocm-debug-agent.so.2 and give wavetrap that output, to see the wave and its source line";
