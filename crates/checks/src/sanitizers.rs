//! Says what a trap from clang's `-fsanitize-trap` has caught.
//!
//! Every check becomes a branch to the same `s_trap 2`, so the code does not tell. clang 22 wraps the trap in an inlined
//! function whose name has the reason. Older versions leave only the column of the operator. When optimising, all merge
//! like traps into one that has no line, and then only the branch that led there has one.

use wavetrap_analysis::Function;
use wavetrap_isa::op::Control;
use wavetrap_machine::Wave;

use crate::code::Place;
use crate::context::Context;

/// It is followed by a category, a `$` and the reason. `__builtin_verbose_trap` gives such names too.
const REASON_PREFIX: &str = "__clang_trap_msg$";
const SANITIZER: &str = "Undefined Behavior Sanitizer";
/// The most instructions from a check's comparison to its branch.
const LONGEST_CHECK: usize = 4;

const FROM_SOURCE: &str = "the compiler recorded only the place of the check, so its kind is taken from the source. A check \
                           of a pointer would have the same place";
const MERGED: &str = "the trap has no line of its own, since the compiler merged several. Build with -O0 to tell them apart, \
                      or for clang's sanitizers from version 20 on with -fno-sanitize-merge";

pub struct Trap {
    /// The instruction whose line is to blame.
    pub pc: u64,
    /// `None` if it may be any trap.
    pub message: Option<String>,
    pub note: Option<&'static str>,
}

/// For a wave that stands at an `s_trap`.
pub fn explain(context: &Context, wave: &Wave) -> Trap {
    let unknown = Trap { pc: wave.pc, message: None, note: None };
    let Some(place) = context.place(wave.pc) else { return unknown };
    let debug = place.program.code.debug_info();
    let frames = debug.frames(wave.pc - place.program.base);
    let recorded = frames.iter().find_map(|frame| recorded_reason(frame.function?));
    let is_merged = !frames.is_empty() && frames.iter().all(|frame| frame.source.is_none());
    let check = if is_merged { check_before(&place, wave.last_jump) } else { Some(wave.pc) };
    match check {
        None => Trap { message: recorded, note: Some(MERGED), ..unknown },
        Some(pc) if recorded.is_some() => Trap { pc, message: recorded, note: None },
        Some(pc) => {
            let message = reason_in_source(context, pc, is_merged).map(|reason| caught(&reason));
            Trap { pc, note: message.is_some().then_some(FROM_SOURCE), message }
        }
    }
}

fn caught(reason: &str) -> String {
    format!("the sanitizer caught undefined behaviour: {reason}")
}

fn recorded_reason(function: &str) -> Option<String> {
    let (category, reason) = function.strip_prefix(REASON_PREFIX)?.split_once('$')?;
    Some(match reason {
        _ if category != SANITIZER => format!("the kernel trapped with a reason: {category}: {reason}"),
        // That check is also the one for a divisor of 0.
        "Integer divide or remainder overflowed" => caught("division by zero, or one that overflowed"),
        _ => {
            let mut letters = reason.chars();
            caught(&letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect::<String>())
        }
    })
}

/// The branch that led to a trap, or else the nearest part of its condition that has a line.
fn check_before(trap: &Place, last_jump: Option<u64>) -> Option<u64> {
    let steps = &trap.function.steps;
    let branch = branch_to(&trap.function, trap.index, last_jump.map(|pc| pc.wrapping_sub(trap.program.base)))?;
    // Where lanes rejoin, the condition is a mask that several checks have added to.
    let condition = (0..=branch).rev().take(LONGEST_CHECK).take_while(|&index| !steps[index].rejoins_lanes());
    let debug = trap.program.code.debug_info();
    condition.into_iter().find(|&index| debug.line_at(steps[index].address).is_some()).map(|index| trap.pc_of(index))
}

fn branch_to(function: &Function, trap: usize, last_jump: Option<u64>) -> Option<usize> {
    let steps = &function.steps;
    let is_branch = |index: usize| matches!(steps[index].control(), Some(Control::Branch(_)));
    let ends_block = |index: usize| is_branch(index) || !steps[index].falls_through();
    let start = (0..trap).rfind(|&index| ends_block(index)).map_or(0, |index| index + 1);
    let jumps_in = |&index: &usize| steps[index].jumps_to.is_some_and(|target| (start..=trap).contains(&target));
    let falls_in = start.checked_sub(1).filter(|&index| steps[index].falls_through());
    let ways: Vec<_> = (0..steps.len()).filter(jumps_in).chain(falls_in).collect();
    let taken = ways.iter().find(|&&index| Some(steps[index].address) == last_jump);
    taken.or(ways.first().filter(|_| ways.len() == 1)).copied().or(falls_in)
}

fn reason_in_source(context: &Context, pc: u64, is_merged: bool) -> Option<String> {
    let location = context.location(pc);
    // The column of a call says nothing about the library's own line.
    let source = context.source_as_built(location.file.as_ref().filter(|_| location.library.is_none())?)?;
    let line = source.line(location.line?)?;
    let (before, rest) = line.split_at_checked((location.column? as usize).checked_sub(1)?)?;
    // The branch to a trap that the program wrote itself has the place of its condition.
    let may_be_own = ["if", "while", "assert", "abort", "trap"].iter().any(|word| line.contains(word));
    reason_at(before, rest).filter(|_| !(is_merged && may_be_own))
}

/// What a sanitizer checks between these two parts of a line. The target of an assignment has the place of its `=`.
fn reason_at(before: &str, rest: &str) -> Option<String> {
    let index = |array: &str| format!("array index out of bounds in `{array}`");
    let before = before.trim_end();
    let operators = ["<<", ">>", "++", "--", "->", "==", "+", "-", "*", "/", "%", "&", "|", "^", "="];
    let Some(operator) = operators.into_iter().find(|operator| rest.starts_with(operator)) else {
        return array_at(rest)
            .map(index)
            .or_else(|| is_integer_cast(rest).then(|| "float out of range in a cast".into()));
    };
    let follows_operand = before.ends_with(|c| is_in_name(c) || c == ')' || c == ']');
    let own = match operator {
        "<<" | ">>" => Some(format!("shift out of range in `{operator}`")),
        "/" | "%" => Some(format!("division by zero, or one that overflowed, in `{operator}`")),
        "*" if !follows_operand => None,
        "++" | "--" | "+" | "-" | "*" => Some(format!("signed integer overflow in `{operator}`")),
        _ => None,
    };
    let assigns = operator == "=" || rest[operator.len()..].starts_with('=');
    let of_target = array_before(before).filter(|_| assigns).map(index);
    of_target.into_iter().chain(own).reduce(|one, other| format!("{one}, or {other}"))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Of a name with its fields, such as `tile->rows`.
fn is_in_path(c: char) -> bool {
    is_in_name(c) || ".->".contains(c)
}

/// The array that is indexed at the start of `text`.
fn array_at(text: &str) -> Option<&str> {
    let array = text.split_once('[')?.0.trim_end();
    let is_name = |part: &str| !part.is_empty() && part.chars().all(is_in_name);
    array.split("->").flat_map(|part| part.split('.')).all(is_name).then_some(array)
}

/// The array whose element, or a field of that, ends `text`.
fn array_before(text: &str) -> Option<&str> {
    let mut depth = 0;
    let start = text.rfind(|c| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        depth == 0 && c != '[' && !is_in_path(c)
    });
    array_at(text.get(start.map_or(0, |index| index + 1)..)?)
}

fn is_integer_cast(text: &str) -> bool {
    let is_integer = |word: &str| {
        let bare = word.trim_start_matches('u').trim_end_matches("_t").trim_end_matches(char::is_numeric);
        word == "unsigned" || ["char", "short", "int", "long", "size"].contains(&bare)
    };
    text.strip_prefix('(')
        .and_then(|rest| rest.split_once(')'))
        .is_some_and(|(words, _)| words.split(' ').all(is_integer))
}

#[cfg(test)]
mod tests {
    use super::reason_at;

    #[test]
    fn a_reason_follows_from_the_text_at_the_column() {
        for (line, expected) in [
            ("x = @s->m[i][j];", "array index out of bounds in `s->m`"),
            ("if (a) s.m[i + k[0]].x @= 1;", "array index out of bounds in `s.m`"),
            ("t[j] @+= i;", "array index out of bounds in `t`, or signed integer overflow in `+`"),
            ("t[j] @* 2", "signed integer overflow in `*`"),
            ("x @<<= n", "shift out of range in `<<`"),
            ("x = @(unsigned int)f", "float out of range in a cast"),
            ("x = @*p", ""),
            ("x @= *p", ""),
            ("@check(a[i]);", ""),
        ] {
            let (before, rest) = line.split_once('@').unwrap();
            assert_eq!(reason_at(before, rest).unwrap_or_default(), expected, "{line}");
        }
    }
}
