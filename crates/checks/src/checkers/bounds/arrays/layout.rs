//! Where a kernel's variables lie in LDS and on the stack.

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use wavetrap_analysis::{Function, reachable};
use wavetrap_code::variables::{Named, Place, Placed, Places, StackFrame, Variables};
use wavetrap_isa::Sreg;
use wavetrap_isa::op::Space;
use wavetrap_machine::{FRAME_REGISTERS, Wave};

use super::described::variables;
use super::source::{MOST_CALLERS, subscript};
use crate::context::Context;

fn has_dynamic_lds(context: &Context) -> bool {
    context.dispatch.lds_bytes > context.dispatch.kernel.descriptor().lds_bytes
}

/// Of the variables in LDS whose places are not sure, those that the code indexes. The optimiser cannot have split or
/// dropped them, which leaves fewer ways to pack LDS. The kernel is the first of the `functions`.
fn indexed_variables(context: &Context, functions: &[Function], places: &Places) -> Vec<usize> {
    let mut found = Vec::new();
    for (number, function) in functions.iter().enumerate() {
        for (index, step) in function.steps.iter().enumerate() {
            let Some(memory) = step.memory().filter(|memory| matches!(memory.space, Space::Lds | Space::Flat)) else {
                continue;
            };
            let pc = context.dispatch.kernel.program.base + step.address;
            if let Some(Named::Unplaced(id)) = subscript(context, pc, &[], memory.action, places).map(|it| it.named)
                && !found.contains(&id)
                && function.terms_of_address(index, number == 0).is_indexed
            {
                found.push(id);
            }
        }
    }
    found
}

/// A variable, or the bytes between two.
#[derive(Clone)]
pub struct Area<'a> {
    /// In LDS, or in one work-item's stack.
    pub bytes: Range<i64>,
    pub variable: Option<&'a Arc<Placed>>,
}

impl<'a> Area<'a> {
    /// `base` is that of its frame.
    pub fn of(variable: &'a Arc<Placed>, base: i64) -> Area<'a> {
        let start = base + variable.start as i64;
        Area { bytes: start..start + variable.size as i64, variable: Some(variable) }
    }

    /// Among variables that count from the start of `whole`.
    fn around(address: i64, variables: &'a [Arc<Placed>], whole: Range<i64>) -> Area<'a> {
        let area = |variable| Area::of(variable, whole.start);
        let (before, after) =
            variables.split_at(variables.partition_point(|it| whole.start + it.start as i64 <= address));
        let end = after.first().map_or(whole.end, |next| area(next).bytes.start);
        match before.last().map(area) {
            Some(last) if address < last.bytes.end => last,
            last => Area { bytes: last.map_or(whole.start, |last| last.bytes.end)..end, variable: None },
        }
    }
}

#[derive(Default)]
pub struct Layout {
    pub places: Places,
    /// Empty unless one of them can overrun into something else.
    pub lds: Vec<Arc<Placed>>,
    /// Whether the frames have several arrays.
    pub checks_stack: bool,
    /// In the order of their code.
    frames: Vec<StackFrame>,
    /// Of the code object.
    base: u64,
    /// Whether the registers of a frame count the bytes of all lanes.
    has_wide_frames: bool,
}

impl Layout {
    /// `None` if there is nothing to check.
    pub fn of(context: &Context) -> Option<Arc<Layout>> {
        let dispatch = &context.dispatch;
        if dispatch.kernel.descriptor().lds_bytes == 0 && dispatch.scratch_bytes == 0 {
            return None;
        }
        context.remember([dispatch.kernel.entry(), has_dynamic_lds(context).into()], |context| {
            let layout = Layout::find(context, &*variables(context)?);
            (!layout.lds.is_empty() || layout.checks_stack).then(|| Arc::new(layout))
        })
    }

    fn find(context: &Context, variables: &Variables) -> Layout {
        let kernel = &context.dispatch.kernel;
        let mut layout = Layout { base: kernel.program.base, ..Layout::default() };
        layout.has_wide_frames = kernel.descriptor().user_sgprs.private_segment_buffer;
        let functions = LazyCell::new(|| reachable(&kernel.program.code, kernel.info()));
        layout.places = variables.lds_places(kernel.info(), has_dynamic_lds(context));
        if layout.places.len() > 1 && layout.places.iter().any(|(_, place)| !matches!(place, Place::Sure(_))) {
            let whole = indexed_variables(context, &functions, &layout.places);
            layout.places = variables.lds_places_with(kernel.info(), has_dynamic_lds(context), &whole);
        }
        layout.lds = variables.in_lds(&layout.places);
        // The machine itself sees what leaves the only variable in LDS.
        if matches!(&layout.lds[..], [only] if only.size.next_multiple_of(16) >= context.dispatch.lds_bytes.into()) {
            layout.lds.clear();
        }
        if context.dispatch.scratch_bytes > 0 && variables.entries().functions().next().is_some() {
            layout.frames = functions.iter().filter_map(|function| variables.stack_frame(function.address)).collect();
            layout.frames.sort_by_key(|frame| frame.code.start);
            layout.checks_stack = layout.frames.iter().map(|frame| frame.array_count).sum::<usize>() > 1;
        }
        layout
    }

    pub fn has_variable(&self, name: &str) -> bool {
        let on_stack = self.frames.iter().flat_map(|frame| &frame.variables).filter(|variable| variable.is_array());
        self.lds.iter().chain(on_stack).any(|variable| variable.name == name)
    }

    pub fn in_lds(&self, address: i64) -> Area<'_> {
        Area::around(address, &self.lds, 0..i64::MAX)
    }

    /// `pc` is where the wave is.
    pub fn on_stack(&self, address: i64, wave: &Wave, pc: u64) -> Area<'_> {
        let mut end = i64::MAX;
        for level in 0..=wave.calls.len().min(MOST_CALLERS) {
            match self.frame(wave, pc, level) {
                Some((frame, base)) if base <= address => return Area::around(address, &frame.variables, base..end),
                Some((_, base)) => end = base,
                None => {}
            }
        }
        Area { bytes: 0..end, variable: None }
    }

    /// With its base. Level 0 is that of the function at `pc`, 1 its caller's, and so on.
    pub fn frame(&self, wave: &Wave, pc: u64, level: usize) -> Option<(&StackFrame, i64)> {
        let call = wave.calls.len().checked_sub(level)?;
        let address = wave.calls.get(call).map_or(pc, |back| back - 4).wrapping_sub(self.base);
        let frame = self.frames[..self.frames.partition_point(|frame| frame.code.start <= address)].last()?;
        let at_call =
            |base: Sreg| Some(wave.call_frames.get(call)?[FRAME_REGISTERS.iter().position(|&it| it == base)?]);
        let value =
            frame.base.map_or(Some(0), |base| if level == 0 { Some(wave.scalar(base)) } else { at_call(base) })?;
        let lanes = if self.has_wide_frames { wave.lanes() as i64 } else { 1 };
        frame.code.contains(&address).then_some((frame, i64::from(value) / lanes))
    }
}
