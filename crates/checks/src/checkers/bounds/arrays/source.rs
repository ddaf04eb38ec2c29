//! What the source says about an access: at its own line, and at those of the calls that have led to it.

use wavetrap_code::variables::{Named, Places};
use wavetrap_code::{SourceLine, is_library_source};
use wavetrap_isa::op::Action;

use super::described::variables;
use super::subscripts;
use crate::context::Context;

/// Of a wave's callers, so many are looked at.
pub const MOST_CALLERS: usize = 8;

#[derive(Clone)]
pub struct Subscript {
    pub named: Named,
    /// Of its function. Only there does the compiler move an access away from its line.
    pub is_optimised: bool,
}

/// One function of a call stack.
struct Level<'a> {
    /// In the file.
    address: u64,
    /// How many calls inside this one are inlined at that address.
    inlined: usize,
    source: Option<SourceLine<'a>>,
}

/// Innermost first.
fn levels<'a>(context: &'a Context, pc: u64, calls: &'a [u64]) -> impl Iterator<Item = Level<'a>> {
    let program = &context.dispatch.kernel.program;
    let callers = calls.iter().rev().take(MOST_CALLERS).map(|back| back - 4);
    [pc].into_iter().chain(callers).map(|pc| pc.wrapping_sub(program.base)).flat_map(|address| {
        let frames = program.code.debug_info().frames(address).into_iter().enumerate();
        frames.map(move |(inlined, frame)| Level { address, inlined, source: frame.source })
    })
}

/// Asks about the text of a file before a position, and from there on.
fn around<T>(context: &Context, source: SourceLine, ask: impl FnOnce(&str, &str) -> T) -> Option<T> {
    let text = context.source_as_built(source.file)?.text;
    let lines_before = text.split_inclusive('\n').take(source.line as usize - 1);
    let offset = lines_before.map(str::len).sum::<usize>() + (source.column as usize).checked_sub(1)?;
    text.split_at_checked(offset).map(|(before, after)| ask(before, after))
}

/// What the access at `pc` subscripts by name. An atomic may be in a library's function.
pub fn subscript(context: &Context, pc: u64, calls: &[u64], action: Action, places: &Places) -> Option<Subscript> {
    let variables = variables(context)?;
    let is_atomic = matches!(action, Action::Atomic(..));
    let is_wrapper = |level: &Level| is_atomic && level.source.is_some_and(|source| is_library_source(source.file));
    let Level { address, inlined, source } = levels(context, pc, calls).find(|level| !is_wrapper(level))?;
    let source = source?;
    let text = context.source_as_built(source.file)?;
    let name = subscripts::name_at(text.line(source.line)?, source.column, action)?;
    let named = variables.named(name, address, inlined, places)?;
    let is_in_caller = address != pc.wrapping_sub(context.dispatch.kernel.program.base);
    let entries = variables.entries();
    let is_optimised = entries.is_optimised(entries.function_at(address)?);
    (!is_in_caller || matches!(named, Named::InLds(_))).then_some(Subscript { named, is_optimised })
}

/// The names among the arguments of the calls. There are none unless all calls can be read.
pub fn arguments(context: &Context, pc: u64, calls: &[u64]) -> Vec<String> {
    let names_of = |level: Level| around(context, level.source?, |_, call| subscripts::names_in_call(call))?;
    levels(context, pc, calls).skip(1).map(names_of).collect::<Option<Vec<_>>>().unwrap_or_default().concat()
}

/// Whether the functions on the way to an access have set a pointer to this array. With `inside`, its start does not count.
pub fn has_pointer_to(context: &Context, pc: u64, calls: &[u64], name: &str, inside: bool) -> bool {
    let has_pointer = |before: &str, _: &str| {
        let end_of_other_function = before.rfind("\n}").unwrap_or(0);
        subscripts::sets_pointer_to(&before[end_of_other_function..], name, inside)
    };
    levels(context, pc, calls)
        .any(|level| level.source.and_then(|source| around(context, source, has_pointer)) == Some(true))
}
