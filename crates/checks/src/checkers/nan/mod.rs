//! NaNs that a kernel makes from numbers, and that reach global memory.
//!
//! Correct code makes NaNs all the time, and throws them away. So a NaN is not reported at its *birth*, the instruction
//! that gives it though no operand is one. It gets a *mark*, which points to that birth and lies on its highest byte.
//! The mark goes where the byte goes, through registers, LDS and the stack. Arithmetic passes it from an operand to a
//! result that is a NaN too, and any other result has none. A marked NaN that is written to global memory is the finding.
//! One that was loaded from there has no mark. Nor has a constant, unless a comparison of floats has chosen it.
//!
//! The machine's [`Passage`] says what an instruction has done with NaNs. It can only be asked once the instruction has
//! run, so each is *settled* when the wave's next one is announced.

mod access;
mod comparisons;
mod marks;
mod report;
mod writers;

use std::sync::{Arc, OnceLock};

use wavetrap_isa::op::{Action, Use};
use wavetrap_machine::{
    Access, Allocation, AllocationKind, At, Choice, Flow, Group, Interest, Lineage, Link, LinkKind, Nan, Offer,
    Passage, Spot, Wave,
};

use crate::checker::{Checker, State, everything_if};
use crate::context::Context;
use crate::runs::LazyRuns;
use crate::timeline::Stream;
use comparisons::Comparisons;
use marks::{Birth, Making, Mark, MemoryMarks, RegisterMarks};
use writers::Writers;

pub struct Nans {
    context: Arc<Context>,
}

#[derive(Default)]
pub struct WaveState {
    marks: RegisterMarks,
    stack: MemoryMarks,
    writers: Writers,
    comparisons: Comparisons,
    /// The wave's last instruction, if it may have made, moved or overwritten a NaN.
    unsettled: Option<Passage>,
    /// The marks that its last instruction has brought into registers.
    arriving: Vec<(Spot, Mark)>,
}

impl WaveState {
    fn settle(&mut self, wave: &Wave) {
        if let Some(passage) = self.unsettled.take() {
            self.follow_arithmetic(&passage, wave);
            if self.marks.has_any(&passage.lineage.effects.reads) {
                passage.links(wave, |link| self.follow_link(link, wave));
            }
            self.follow_choices(&passage, wave);
            self.comparisons.follow(&passage, wave, &self.marks);
            self.marks.remove_written(&passage);
            self.writers.note(passage.pc, &passage.lineage, passage.lanes);
        }
        for (spot, mark) in self.arriving.drain(..) {
            self.marks.add(spot, mark);
        }
    }

    fn follow_arithmetic(&mut self, passage: &Passage, wave: &Wave) {
        let nans = passage.nans(wave);
        let lanes = nans.iter().filter(|nan| nan.is_new()).fold(0, |lanes, nan| lanes | 1 << nan.spot.lane);
        for nan in nans {
            let Nan { spot, format, .. } = nan;
            let birth = if nan.is_new() {
                let writers = nan.inputs.iter().map(|input| Some(self.writers.of(input.spot?)?.pc)).collect();
                Some(Birth::new(passage, wave, lanes, Making::Computed(nan, writers)))
            } else {
                nan.carriers().find_map(|input| self.marks.get(input.spot?)).map(|mark| mark.birth.clone())
            };
            self.arriving.extend(birth.map(|birth| (spot, Mark { birth, format })));
        }
    }

    fn follow_choices(&mut self, passage: &Passage, wave: &Wave) {
        let is_constant = |source: Spot| self.writers.of(source).is_some_and(|writer| writer.wrote_constant);
        let mut choices = passage.choices(wave);
        choices.retain(|choice| choice.source.is_none_or(is_constant));
        let lanes = choices.iter().fold(0, |lanes, choice| lanes | 1 << choice.spot.lane);
        for Choice { spot, format, mask, .. } in choices {
            let Some(comparison) = self.comparisons.of(mask) else { continue };
            let birth = match comparison.nan_in(spot.lane) {
                Some(birth) => birth.clone(),
                None => Some(Birth::new(passage, wave, lanes, Making::Chosen(comparison.pc))),
            };
            self.arriving.extend(birth.map(|birth| (spot, Mark { birth, format })));
        }
    }

    fn follow_link(&mut self, Link { from, to, kind }: Link, wave: &Wave) {
        let Some(mark) = self.marks.get(from) else { return };
        let format = match kind {
            LinkKind::Mixes if !to.holds_nan(wave, mark.format) => return,
            LinkKind::Replaces(format) => format,
            _ => mark.format,
        };
        self.arriving.push((to, Mark { birth: mark.birth.clone(), format }));
    }
}

fn has_floats(lineage: &Lineage) -> bool {
    lineage.computes_floats || lineage.compares_floats
}

fn is_stack(memory: &Allocation) -> bool {
    memory.purpose.kind == AllocationKind::Scratch
}

/// The marks of the memory that an access goes to. Global memory has none.
fn memory_of<'a>(access: &Access, lds: &'a mut MemoryMarks, stack: &'a mut MemoryMarks) -> Option<&'a mut MemoryMarks> {
    access.allocation.map_or(Some(lds), |memory| is_stack(memory).then_some(stack))
}

impl Checker for Nans {
    const NAME: &str = "nan";
    type Worker = ();
    /// The marks in LDS.
    type Group = MemoryMarks;
    type Wave = WaveState;
    type Summary = ();
    /// Whether it works on floats. That is worked out late, so that it costs nothing while the check is off.
    type StretchSummary = OnceLock<bool>;

    fn new(context: &Arc<Context>, _: Option<&mut Stream>) -> Self {
        Nans { context: context.clone() }
    }

    fn interest(&self, is_sampled: bool) -> Interest {
        everything_if(is_sampled && self.context.is_on(Self::NAME))
    }

    fn start_group(&self, _: &mut (), lds: &mut MemoryMarks, _: &Group, _: &[Wave]) {
        lds.clear();
    }

    fn start_wave(&self, own: &mut WaveState, _: &Wave) {
        own.marks.clear();
        own.stack.clear();
        own.writers.reset();
        own.comparisons.clear();
        own.unsettled = None;
        own.arriving.clear();
    }

    fn passes_stretch(&self, state: State<Self>, offer: &Offer, with_floats: &OnceLock<bool>) -> bool {
        let WaveState { marks, comparisons, unsettled, arriving, .. } = state.wave;
        let is_idle = marks.is_empty() && comparisons.is_empty() && unsettled.is_none() && arriving.is_empty();
        let any_has_floats = || offer.stretch.sites.iter().any(|site| has_floats(&site.lineage(offer.wave)));
        is_idle && !with_floats.get_or_init(any_has_floats)
    }

    fn ignores_loads_from(&self, memory: &Arc<Allocation>) -> bool {
        !is_stack(memory)
    }

    fn skip_stretch(&self, state: State<Self>, offer: &Offer, _: &OnceLock<bool>) {
        for site in &offer.stretch.sites {
            state.wave.writers.note(site.pc, &site.lineage(offer.wave), offer.exec);
        }
    }

    fn passes_instruction(&self, _: &(), _: &WaveState, _: &(), _: u64) -> bool {
        false
    }

    fn instruction(&self, state: State<Self>, At { wave, site, .. }: At, _: &()) -> Flow {
        let own = state.wave;
        own.settle(wave);
        let lineage = site.lineage(wave);
        let is_followed = |uses: &[Use]| own.marks.has_any(uses) || own.comparisons.has_any(uses);
        if has_floats(&lineage) || is_followed(&lineage.effects.reads) || is_followed(&lineage.effects.writes) {
            own.unsettled = Some(Passage::begin(wave, site));
        } else {
            own.writers.note(site.pc, &lineage, wave.exec());
        }
        Flow::Continue
    }

    fn passes_access(&self, state: State<Self>, _: At, access: &Access, _: &mut LazyRuns) -> bool {
        let is_unmarked = memory_of(access, state.group, &mut state.wave.stack).is_none_or(|memory| memory.is_empty());
        is_unmarked && (!access.writes() || state.wave.marks.is_empty())
    }

    fn access(&self, state: State<Self>, at: At, access: &Access, _: &mut LazyRuns) -> Flow {
        let WaveState { marks, stack, arriving, .. } = state.wave;
        let Some(memory) = memory_of(access, state.group, stack) else {
            return report::report(&self.context, at, access, access::stored(at, access, marks));
        };
        if access.action != Action::Store {
            arriving.extend(access::loaded(at, access, memory));
        }
        if access.writes() {
            access::store(at, access, marks, memory);
        }
        Flow::Continue
    }
}
