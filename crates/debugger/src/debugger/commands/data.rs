//! Showing and changing values.

use wavetrap_machine::lanes_of;

use super::settings::limit;
use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::expression::{Expression, PrintStyle, Scope, Touch, register_name, unescaped};
use crate::live::Edit;
use crate::symbols::{Kind, Piece, Source, Value};

const GRID_COLUMNS: usize = 100;

/// What follows a `/`, and the rest.
pub(super) fn flags(text: &str) -> (&str, &str) {
    text.strip_prefix('/').map_or(("", text), super::split)
}

/// gdb's `r` switches off pretty-printers, and there are none.
pub(super) fn format_in(flags: &str) -> Result<Option<char>> {
    match flags.chars().find(|letter| !"xzotduacfsr".contains(*letter)) {
        Some(letter) => fail!("Undefined output format \"{letter}\"."),
        None => Ok(flags.chars().find(|&letter| letter != 'r')),
    }
}

/// What stands before the expression in `print`.
struct Options {
    format: Option<char>,
    is_for_lanes: bool,
    style: PrintStyle,
}

impl Options {
    /// Gives the expression too. Since that may begin with a minus, gdb's own options count only before a `--`.
    fn parse(mut text: &str, style: PrintStyle) -> Result<(Options, &str)> {
        let mut options = Options { format: None, is_for_lanes: false, style };
        loop {
            let (word, rest) = super::split(text);
            let (value, after) = super::split(rest);
            text = match word {
                "" if text.starts_with('/') && options.format.is_none() => {
                    options.format = format_in(flags(text).0)?;
                    flags(text).1
                }
                "-lanes" | "-all-lanes" | "-all" if !rest.is_empty() => {
                    options.is_for_lanes = true;
                    rest
                }
                "--" if text.starts_with("-- ") => return Ok((options, rest)),
                _ if !text.contains(" -- ") => return Ok((options, text)),
                "-pretty" => {
                    options.style.is_pretty = value != "off";
                    if matches!(value, "on" | "off") { after } else { rest }
                }
                "-elements" | "-repeats" => {
                    let style = &mut options.style;
                    *if word == "-elements" { &mut style.elements } else { &mut style.repeats } = limit(value)?;
                    after
                }
                _ => fail!("Unrecognized option at: {text}"),
            };
        }
    }
}

impl Debugger {
    /// Carries out an assignment, if that is what it is.
    pub(crate) fn evaluate(&mut self, text: &str) -> Result<Value> {
        let scope = self.scope();
        match scope.parse(if text.is_empty() { "$" } else { text })? {
            Expression::Assign { place, value, gives_old } => {
                let old = gives_old.then(|| scope.evaluate(&place)).transpose()?.map(|old| scope.frozen(&old));
                let new = self.assign(&place, scope.evaluate(&value)?)?;
                Ok(old.unwrap_or(new))
            }
            expression => scope.evaluate(&expression),
        }
    }

    fn assign(&mut self, place: &Expression, value: Value) -> Result<Value> {
        let scope = self.scope();
        match place {
            Expression::Dollar(name) if name == "pc" => {
                let thread = self.thread()?.number;
                let pc = scope.number(&value)?.integer() as u64;
                self.change(vec![Edit::Jump { thread, pc }])?;
            }
            Expression::Dollar(name) if !Scope::is_register(name) => {
                if !name.starts_with(char::is_alphabetic) {
                    fail!("${name} cannot be changed.");
                }
                self.memo.variables.insert(name.clone(), scope.frozen(&value));
            }
            _ => {
                let (target, bytes) = scope.assignment(place, value)?;
                self.change(edits(&scope, &target, &bytes)?)?;
                // The expression may now lead elsewhere, as `a[a[0]]` does. Only a bit field must be read through it.
                if !matches!(place, Expression::Member(..) | Expression::Name(_)) {
                    return Ok(target);
                }
            }
        }
        self.scope().evaluate(place)
    }

    pub(crate) fn change(&mut self, edits: Vec<Edit>) -> Result {
        for edit in edits {
            if self.subject.timeline_before_start()?.edit(edit)? {
                say!(
                    self,
                    "That changed the past, so what followed is forgotten, and the rest of this dispatch is not checked."
                );
            }
        }
        Ok(())
    }

    /// Adds a value to the history, and gives `$N = ...`.
    pub(super) fn remember(&mut self, value: &Value, format: Option<char>) -> Result<String> {
        let text = self.scope().show(value, format)?;
        let kept = self.scope().frozen(value);
        self.memo.history.push(Some(kept));
        Ok(format!("${} = {text}", self.memo.history.len()))
    }

    pub(super) fn print(&mut self, rest: &str) -> Result {
        let (Options { format, is_for_lanes, style }, text) = Options::parse(rest, self.memo.style)?;
        let usual = std::mem::replace(&mut self.memo.style, style);
        let result = match is_for_lanes {
            true => self.print_lanes(text, format),
            false => self.evaluate(text).and_then(|it| self.remember(&it, format)).map(|line| say!(self, "{line}")),
        };
        self.memo.style = usual;
        self.explain_lds(text);
        result
    }

    fn explain_lds(&mut self, name: &str) {
        if let Some(hint) = self.scope().lds_hint(name) {
            say!(self, "{hint}");
        }
    }

    fn print_lanes(&mut self, text: &str, format: Option<char>) -> Result {
        let thread = self.thread()?;
        let mut scope = self.scope();
        let expression = scope.parse(text)?;
        let active = self.inferior().active_lanes(&thread);
        scope.evaluate(&expression)?;
        let mut cell = |lane: usize| {
            scope.lane = lane;
            let text = scope.evaluate(&expression).map_or("?".into(), |it| scope.brief(&scope.in_lane(it), format));
            if active >> lane & 1 == 1 { text } else { format!("({text})") }
        };
        let cells: Vec<_> = lanes_of(thread.launched).map(&mut cell).collect();
        let width = cells.iter().map(String::len).max().unwrap_or(1).min(GRID_COLUMNS);
        let per_row = 1 << (GRID_COLUMNS / (width + 1)).clamp(1, 8).ilog2();
        for (row, cells) in cells.chunks(per_row).enumerate() {
            let cells: String = cells.iter().map(|cell| format!(" {cell:>width$}")).collect();
            say!(self, "lane {:>2}:{cells}", row * per_row);
        }
        if active & thread.launched != thread.launched {
            say!(self, "Inactive lanes are in parentheses.");
        }
        Ok(())
    }

    fn shown(&self, rest: &str) -> Result<String> {
        let (flags, text) = flags(rest);
        let scope = self.scope();
        scope.show(&scope.value_of(text)?, format_in(flags)?)
    }

    pub(super) fn output(&mut self, rest: &str) -> Result {
        self.shown(rest).map(|text| self.write(&text))
    }

    pub(super) fn echo(&mut self, text: &str) -> Result {
        self.write(&unescaped(text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text), None).0);
        Ok(())
    }

    pub(super) fn printf(&mut self, rest: &str) -> Result {
        self.scope().printf(rest).map(|text| self.write(&text))
    }

    pub(super) fn display(&mut self, rest: &str) -> Result {
        if !rest.is_empty() {
            let text = flags(rest).1;
            let scope = self.scope();
            match scope.parse(text).and_then(|expression| scope.evaluate(&expression)) {
                Err(error) if error.0.starts_with("No symbol") && scope.thread.is_some() => return Err(error),
                _ => scope.parse(text)?,
            };
            self.settings.displays.push(Some(rest.into()));
            self.show_display(self.settings.displays.len(), rest);
        } else {
            self.show_displays();
        }
        Ok(())
    }

    pub(super) fn undisplay(&mut self, rest: &str) -> Result {
        let ranges = super::numbers(rest)?;
        let is_named = |number| ranges.is_empty() || ranges.iter().any(|range| range.contains(&number));
        (1..).zip(&mut self.settings.displays).filter(|(number, _)| is_named(*number)).for_each(|(_, it)| *it = None);
        Ok(())
    }

    pub(crate) fn show_displays(&mut self) {
        for (number, display) in (1..).zip(self.settings.displays.clone()) {
            if let Some(display) = display {
                self.show_display(number, &display);
            }
        }
    }

    /// One that is out of scope is left out.
    fn show_display(&mut self, number: usize, display: &str) {
        if flags(display).0.contains(|c: char| "ibhwg".contains(c) || c.is_ascii_digit()) && self.focus.thread.is_some()
        {
            say!(self, "{number}: x{display}");
            let _ = self.examine(display);
        } else if let Ok(text) = self.shown(display) {
            say!(self, "{number}: {display} = {text}");
        }
    }

    /// With `with_members` as `ptype`, and else as `whatis`.
    pub(super) fn describe_type(&mut self, text: &str, with_members: bool) -> Result {
        let text = flags(text).1;
        let scope = self.scope();
        let name = match (scope.parse(&format!("({text}) 0")), with_members) {
            (Ok(Expression::Cast(ty, zero)), _) if matches!(*zero, Expression::Constant(_)) => {
                if with_members {
                    ty.definition()
                } else {
                    ty.aliased_name()
                }
            }
            (_, true) => scope.value_of(if text.is_empty() { "$" } else { text })?.ty.definition(),
            (_, false) => scope.value_of(if text.is_empty() { "$" } else { text })?.ty.name.clone(),
        };
        say!(self, "type = {name}");
        Ok(())
    }

    pub(super) fn info_display(&mut self) -> Result {
        let displays = (1..).zip(&self.settings.displays);
        let lines: String =
            displays.filter_map(|(number, it)| Some(format!("{number}:   y  {}\n", it.as_ref()?))).collect();
        match &*lines {
            "" => say!(self, "There are no auto-display expressions now."),
            _ => self.write(&format!("Auto-display expressions now in effect:\nNum Enb Expression\n{lines}")),
        }
        Ok(())
    }

    pub(super) fn info_address(&mut self, name: &str) -> Result {
        let scope = self.scope();
        let value = scope.local(name).map_or_else(|| scope.value_of(name), Ok)?;
        let piece = |piece: &Piece| match piece.source {
            Source::Memory(space, address) => format!("at {}", scope.label(space, address)),
            Source::Register { register, .. } => format!("in ${}", register_name(register)),
            Source::Bytes(_) => "a computed value".into(),
            Source::Missing | Source::Row { .. } | Source::Behind { .. } => "optimized out".into(),
        };
        let place = match value.ty.kind {
            Kind::Code => format!("a function at address {:#x}", scope.bits(&value)?),
            _ => value.pieces.iter().map(piece).collect::<Vec<_>>().join(", then "),
        };
        say!(self, "Symbol \"{name}\" is {place}.");
        self.explain_lds(name);
        Ok(())
    }
}

/// What puts `bytes` in a place.
fn edits(scope: &Scope, place: &Value, mut bytes: &[u8]) -> Result<Vec<Edit>> {
    let thread = scope.thread.as_ref().map(|thread| thread.number);
    let mut edits = Vec::new();
    scope.bytes(place)?;
    for piece in &place.pieces {
        if matches!(piece.source, Source::Bytes(_)) {
            fail!("Left operand of assignment is not an lvalue.");
        }
        for touch in scope.touches(piece) {
            let length = if let Touch::Memory(.., length) = touch { length } else { piece.size };
            let own = bytes.split_off(..length as usize).ok_or("The value is too short.")?;
            edits.push(match (touch, &piece.source, thread) {
                (Touch::Memory(space, address, _), ..) => Edit::Memory { thread, space, address, bytes: own.into() },
                (Touch::Register(register, lane), &Source::Register { byte, .. }, Some(thread)) => {
                    let mut word = scope.inferior.register(thread, register, lane).unwrap_or(0).to_le_bytes();
                    word.iter_mut().skip(byte as usize).zip(own).for_each(|(old, new)| *old = *new);
                    Edit::Register { thread, register, lane, value: u32::from_le_bytes(word) }
                }
                _ => fail!("No registers."),
            });
        }
    }
    Ok(edits)
}
