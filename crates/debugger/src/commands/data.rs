//! Showing and changing values and memory.

use wavetrap_emulator::lanes_of;
use wavetrap_isa::op::Register;

use crate::debugger::Debugger;
use crate::expression::{Expression, Scope, Source, Touch, Value, address_label, register_name};
use crate::inferior::Space;
use crate::live::Edit;
use crate::symbols::{Kind, Type};
use crate::{Result, fail, is_interrupted, say};

const MOST_EXAMINED: u64 = 1 << 20;
const GRID_COLUMNS: usize = 100;

/// What follows a `/`, and the rest.
fn flags(text: &str) -> (&str, &str) {
    text.strip_prefix('/').map_or(("", text), super::split)
}

fn format_in(flags: &str) -> Result<Option<char>> {
    match flags.chars().find(|letter| !"xzotduacfs".contains(*letter)) {
        Some(letter) => fail!("Undefined output format \"{letter}\"."),
        None => Ok(flags.chars().next()),
    }
}

fn unescaped(text: &str) -> String {
    let parts = text.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\""));
    parts.collect::<Vec<_>>().join("\\")
}

impl Debugger {
    /// Carries out an assignment, if that is what it is.
    pub(crate) fn evaluate(&mut self, text: &str) -> Result<Value> {
        let scope = self.scope();
        let (place, value) = match scope.parse(if text.is_empty() { "$" } else { text })? {
            Expression::Assign(place, value) => (*place, scope.evaluate(&value)?),
            expression => return scope.evaluate(&expression),
        };
        match place {
            Expression::Dollar(name) if name == "pc" => {
                let (thread, pc) = (self.thread()?.number, scope.number(&value)?.integer() as u64);
                self.change(vec![Edit::Jump { thread, pc }])?;
                self.scope().value_of("$pc")
            }
            Expression::Dollar(name) if !Scope::is_register(&name) => {
                if !name.starts_with(char::is_alphabetic) {
                    fail!("${name} cannot be changed.");
                }
                let value = scope.frozen(&value);
                self.memo.variables.insert(name, value.clone());
                Ok(value)
            }
            place => {
                let place = scope.evaluate(&place)?;
                let place = if matches!(place.ty.kind, Kind::Array { is_lanes: true, .. }) {
                    scope.decayed(place)
                } else {
                    place
                };
                let edits = edits(&scope, &place, &scope.bytes(&scope.cast(value, place.ty.clone())?)?)?;
                self.change(edits).map(|()| place)
            }
        }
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
        let (text, kept) = (self.scope().show(value, format)?, self.scope().frozen(value));
        self.memo.history.push(Some(kept));
        Ok(format!("${} = {text}", self.memo.history.len()))
    }

    pub(super) fn print(&mut self, rest: &str) -> Result {
        let for_lanes = |text| match super::split(text) {
            ("-lanes" | "-all-lanes" | "-all", rest) if !rest.is_empty() => (true, rest),
            _ => (false, text),
        };
        let (is_before, rest) = for_lanes(rest);
        let (flags, rest) = flags(rest);
        let ((is_after, text), format) = (for_lanes(rest), format_in(flags)?);
        let text = text.strip_prefix("-- ").unwrap_or(text);
        if is_before || is_after {
            return self.print_lanes(text, format);
        }
        let value = self.evaluate(text)?;
        let line = self.remember(&value, format)?;
        say!(self, "{line}");
        Ok(())
    }

    fn print_lanes(&mut self, text: &str, format: Option<char>) -> Result {
        let (thread, mut scope) = (self.thread()?, self.scope());
        let (expression, active) = (scope.parse(text)?, self.inferior().active_lanes(&thread));
        scope.evaluate(&expression)?;
        let mut cell = |lane: usize| {
            scope.lane = lane;
            let value = scope.evaluate(&expression);
            let value = value.map(|it| {
                if matches!(it.ty.kind, Kind::Array { is_lanes: true, .. }) { scope.decayed(it) } else { it }
            });
            let text = value.map_or("?".into(), |value| scope.brief(&value, format));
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
        let ((flags, text), scope) = (flags(rest), self.scope());
        scope.show(&scope.value_of(text)?, format_in(flags)?)
    }

    pub(super) fn output(&mut self, rest: &str) -> Result {
        self.shown(rest).map(|text| self.write(&text))
    }

    pub(super) fn echo(&mut self, text: &str) -> Result {
        self.write(&unescaped(text));
        Ok(())
    }

    pub(super) fn printf(&mut self, rest: &str) -> Result {
        let quoted = rest.strip_prefix('"').and_then(|rest| rest.rsplit_once('"'));
        let (format, arguments) = quoted.ok_or("Bad format string")?;
        let (format, scope, mut text) = (unescaped(format), self.scope(), String::new());
        let (mut arguments, mut rest) = (arguments.split(',').skip(1), &format[..]);
        while let Some((before, after)) = rest.split_once('%') {
            let end = after.find(|c: char| !"0123456789.-lhz".contains(c)).ok_or("Incomplete format specifier")?;
            let (options, letter) = (after[..end].trim_end_matches(['l', 'h', 'z']), after.as_bytes()[end] as char);
            let (width, precision) = options.split_once('.').unwrap_or((options, "6"));
            let size = |digits: &str| digits.trim_start_matches('-').parse().unwrap_or(0usize).min(999);
            let mut next =
                || scope.value_of(arguments.next().ok_or("Wrong number of arguments for specified format-string")?);
            let part = match letter {
                '%' => "%".into(),
                'f' => format!("{:.*}", size(precision), scope.number(&next()?)?.float()),
                'g' | 'e' | 's' => scope.brief(&next()?, None).trim_matches('"').into(),
                'd' | 'i' => scope.number(&next()?)?.integer().to_string(),
                'c' => (scope.number(&next()?)?.integer() as u8 as char).into(),
                'u' | 'x' => scope.brief(&next()?, Some(letter)).trim_start_matches("0x").into(),
                'p' => scope.brief(&next()?, Some('x')),
                _ => fail!("Unrecognized format specifier in printf"),
            };
            text += before;
            text += &match (width.chars().next(), size(width)) {
                (Some('-'), width) => format!("{part:<width$}"),
                (Some('0'), width) => format!("{part:0>width$}"),
                (_, width) => format!("{part:>width$}"),
            };
            rest = &after[end + 1..];
        }
        self.write(&(text + rest));
        Ok(())
    }

    pub(super) fn display(&mut self, rest: &str) -> Result {
        if !rest.is_empty() {
            self.scope().parse(flags(rest).1)?;
            self.settings.displays.push(Some(rest.into()));
        }
        self.show_displays();
        Ok(())
    }

    pub(super) fn undisplay(&mut self, rest: &str) -> Result {
        let ranges = super::numbers(rest)?;
        let is_named = |number| ranges.is_empty() || ranges.iter().any(|range| range.contains(&number));
        (1..).zip(&mut self.settings.displays).filter(|(number, _)| is_named(*number)).for_each(|(_, it)| *it = None);
        Ok(())
    }

    /// One that is out of scope is left out.
    pub(crate) fn show_displays(&mut self) {
        for (number, display) in (1..).zip(self.settings.displays.clone()) {
            let Some(display) = display else { continue };
            if flags(&display).0.contains('i') && self.focus.thread.is_some() {
                say!(self, "{number}: x{display}");
                let _ = self.examine(&display);
            } else if let Ok(text) = self.shown(&display) {
                say!(self, "{number}: {display} = {text}");
            }
        }
    }

    pub(super) fn describe_type(&mut self, text: &str, with_members: bool) -> Result {
        let scope = self.scope();
        let named = || Some(scope.value_of(&format!("*({text} *) 0")).ok()?.ty);
        let ty = scope.value_of(text).map(|value| value.ty).or_else(|error| named().ok_or(error))?;
        let (shown, stars) = match &ty.kind {
            Kind::Pointer { to, .. } => (to.get(), " *"),
            _ => (ty.clone(), ""),
        };
        match &shown.kind {
            Kind::Struct(members) if with_members => {
                say!(self, "type = struct {} {{", shown.name);
                for member in members {
                    let (base, extents) =
                        member.ty.name.split_at(member.ty.name.find(" [").unwrap_or(member.ty.name.len()));
                    say!(self, "    {base} {}{};", member.name.as_deref().unwrap_or(""), extents.trim_start());
                }
                say!(self, "}}{stars}");
            }
            _ => say!(self, "type = {}", ty.name),
        }
        Ok(())
    }

    pub(super) fn examine(&mut self, rest: &str) -> Result {
        let ((flags, text), scope) = (flags(rest), self.scope());
        let (digits, letters) = flags.split_at(flags.find(|c: char| !c.is_ascii_digit()).unwrap_or(flags.len()));
        let (last_format, last_size, last_count) = self.cursors.form.unwrap_or(('x', 4, 1));
        let count = digits.parse().unwrap_or(if rest.is_empty() { last_count } else { 1 }).min(MOST_EXAMINED);
        let named = letters.replace(['b', 'h', 'w', 'g'], "");
        let format = if named == "i" { 'i' } else { format_in(&named)?.unwrap_or(last_format) };
        let size = letters.chars().find_map(|letter| "bhwg".find(letter)).map(|power| 1 << power);
        let size = size.unwrap_or(match format {
            'a' => 8,
            'c' => 1,
            'f' if last_size == 1 => 4,
            _ => last_size,
        });
        let (space, mut address) = if text.is_empty() {
            self.cursors.memory.ok_or("Argument required (starting display address).")?
        } else {
            let value = scope.decayed(scope.value_of(text)?);
            let space = if let Kind::Pointer { space, .. } = value.ty.kind { space } else { Space::Global };
            (space, scope.number(&value)?.integer() as u64)
        };
        let per_row = if matches!(format, 's' | 'i') { 1 } else { (16 / size).min(8) };
        for first in (0..count).step_by(per_row as usize).take_while(|_| !is_interrupted()) {
            let scope = self.scope();
            let label = if space == Space::Global {
                address_label(self.inferior(), address)
            } else {
                format!("{space}{address:#x}")
            };
            if format == 'i' {
                self.inferior()
                    .module_at(address)
                    .ok_or_else(|| format!("Cannot access memory at address {address:#x}"))?;
                address += self.show_instruction(address, false);
            } else if format == 's' {
                let (text, bytes) = scope.string_at(space, address)?;
                say!(self, "{label}:\t{text}");
                address += bytes;
            } else {
                let (ty, mut cells, mut failure) = (Type::integer(size, true), String::new(), None);
                for _ in first..count.min(first + per_row) {
                    match scope.bits(&Value::new(ty.clone(), Source::Memory(space, address))) {
                        Ok(bits) => {
                            cells += &format!(
                                "\t{}",
                                scope.scalar(&ty, bits, Some(if format == 'x' { 'z' } else { format }))
                            )
                        }
                        Err(error) => failure = failure.or(Some(error)),
                    }
                    address = address.wrapping_add(size);
                }
                if !cells.is_empty() {
                    say!(self, "{label}:{cells}");
                }
                failure.map_or(Ok(()), Err)?;
            }
        }
        (self.cursors.memory, self.cursors.form) = (Some((space, address)), Some((format, size, count)));
        Ok(())
    }

    /// The registers that the wave has, by name: `scalar`, `vector`, `special` or `all`.
    pub(crate) fn register_names(&self, thread: u64, class: &str) -> Vec<String> {
        use wavetrap_isa::{Sreg, Vreg};
        let scalars =
            (0..Sreg::VCC.0).map(|number| Register::Scalar(Sreg(number))).filter(|_| matches!(class, "scalar" | "all"));
        let vectors =
            (0..512).map(|number| Register::Vector(Vreg(number))).filter(|_| matches!(class, "vector" | "all"));
        let small =
            [Register::Scc, Register::Scalar(Sreg::M0)].into_iter().filter(|_| matches!(class, "special" | "all"));
        let wide = ["pc", "exec", "vcc"].into_iter().filter(|_| matches!(class, "special" | "all")).map(String::from);
        let held = small.chain(scalars).chain(vectors).filter(|&it| self.inferior().register(thread, it, 0).is_some());
        wide.chain(held.map(register_name)).collect()
    }

    pub(super) fn info_registers(&mut self, rest: &str) -> Result {
        let thread = self.thread().map_err(|_| "The program has no registers now.")?.number;
        let names = |word: &str| match word {
            "scalar" | "vector" | "special" | "all" => self.register_names(thread, word),
            "general" | "-all" => self.register_names(thread, "all"),
            name => vec![name.trim_start_matches('$').into()],
        };
        for name in if rest.is_empty() { "all" } else { rest }.split_whitespace().flat_map(names).collect::<Vec<_>>() {
            if !Scope::is_register(&name) {
                fail!("Invalid register `{name}'");
            }
            let scope = self.scope();
            let value = scope.value_of(&format!("${name}"))?;
            let is_vector = matches!(value.ty.kind, Kind::Array { .. });
            let natural = if is_vector { String::new() } else { scope.brief(&value, None) };
            say!(self, "{}", format!("{name:<14} {:<19} {natural}", scope.show(&value, Some('x'))?).trim_end());
        }
        Ok(())
    }
}

/// What puts `bytes` in a place.
fn edits(scope: &Scope, place: &Value, mut bytes: &[u8]) -> Result<Vec<Edit>> {
    let (thread, mut edits) = (scope.thread.as_ref().map(|thread| thread.number), Vec::new());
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
