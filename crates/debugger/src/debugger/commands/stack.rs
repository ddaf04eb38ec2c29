//! Frames, their variables, and the lines that say where a wave is.

use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::inferior::{Focus, backtrace};
use crate::symbols::{Frame, Kind, Value};
use crate::text::short_path;

/// More real calls than this are not listed.
const MOST_FRAMES: usize = 1024;

impl Debugger {
    pub(crate) fn frames(&self) -> Result<Vec<Frame>> {
        Ok(backtrace(self.inferior(), &self.thread().map_err(|_| "No stack.")?, MOST_FRAMES))
    }

    /// The frame's arguments or variables. For arguments that a kernel has lost, there is what the host passed.
    pub(crate) fn variables(&self, focus: Focus, arguments: bool) -> Vec<(String, Value)> {
        let scope = self.scope_at(focus);
        let all = scope.locals(|name| !name.starts_with('.'));
        let passed = scope.kernel_arguments().filter(|_| arguments && scope.is_in_kernel()).unwrap_or_default();
        let mut found = Vec::new();
        for (name, _, value) in all.iter().filter(|(_, is_argument, _)| *is_argument == arguments) {
            if !value.is_missing() || !all.iter().any(|(other, _, value)| other == name && !value.is_missing()) {
                found.push((name.clone(), value.clone()));
            }
            let original = passed.iter().find(|(own, _)| own == name && value.is_unreadable());
            found.extend(original.map(|(_, value)| (format!("{name}@entry"), value.clone())));
        }
        if found.is_empty() { passed } else { found }
    }

    /// `function (arguments) at file:line`, after the address unless that begins a line.
    fn frame_text(&self, level: usize) -> String {
        let focus = Focus { level, ..self.focus };
        let scope = self.scope_at(Focus { level, ..self.focus });
        let Some(frame) = scope.frame() else { return String::new() };
        let argument = |(name, value): (String, Value)| match &value.ty.kind {
            _ if value.is_missing() => format!("{name}=<optimized out>"),
            Kind::Struct(_) | Kind::Array { .. } => format!("{name}=..."),
            Kind::Pointer { is_reference: true, to, .. }
                if matches!(to.get().kind, Kind::Struct(_) | Kind::Array { .. }) =>
            {
                format!("{name}=...")
            }
            _ => format!("{name}={}", scope.brief(&value, None)),
        };
        let arguments: Vec<_> = self.variables(focus, true).into_iter().map(argument).collect();
        let has_address = frame.is_caller || frame.line.is_none();
        let address = if has_address { format!("{:#018x} in ", frame.pc) } else { String::new() };
        let place = frame.line.as_ref().map(|(file, line)| format!(" at {}:{line}", short_path(file)));
        format!("{address}{} ({}){}", frame.function, arguments.join(", "), place.unwrap_or_default())
    }

    pub(super) fn frame_line(&self, level: usize) -> String {
        format!("#{level:<2} {}", self.frame_text(level))
    }

    pub(crate) fn show_position(&mut self, with_function: bool, with_instruction: bool) {
        let Some(frame) = self.scope().frame().cloned() else { return };
        if with_function || frame.line.is_none() {
            say!(self, "{}", self.frame_text(self.focus.level));
        }
        self.show_source_line(&frame);
        if with_instruction || frame.line.is_none() {
            self.show_instruction(frame.pc, false);
        }
    }

    fn show_source_line(&mut self, frame: &Frame) {
        self.cursors.listing = None;
        if let Some((file, line)) = &frame.line {
            let text = self.source_line(file, *line).unwrap_or_else(|| format!("in {}", short_path(file)));
            say!(self, "{line}\t{text}");
        }
    }

    pub(crate) fn show_selected_frame(&mut self) {
        let Some(frame) = self.scope().frame().cloned() else { return };
        say!(self, "{}", self.frame_line(self.focus.level));
        self.show_source_line(&frame);
    }

    pub(super) fn backtrace(&mut self, rest: &str) -> Result {
        let (is_full, count) = match super::split(rest) {
            ("full" | "-full", count) => (true, count),
            _ => (false, rest),
        };
        let depth = self.frames()?.len();
        let focus = self.focus;
        let count = if count.is_empty() { depth as i128 } else { self.integer(count)? };
        let shown = count.unsigned_abs().min(depth as u128) as usize;
        for level in if count < 0 { depth - shown..depth } else { 0..shown } {
            say!(self, "{}", self.frame_line(level));
            if is_full {
                self.show_variables(Focus { level, ..focus }, false, "        ");
            }
        }
        if count >= 0 && shown < depth || self.thread()?.calls.len() >= MOST_FRAMES {
            say!(self, "(More stack frames follow...)");
        }
        Ok(())
    }

    fn show_variables(&mut self, focus: Focus, arguments: bool, indent: &str) {
        let scope = self.scope_at(focus);
        let line = |(name, value): (String, Value)| format!("{indent}{name} = {}\n", scope.brief(&value, None));
        let text: String = self.variables(focus, arguments).into_iter().map(line).collect();
        let none = if arguments { "No arguments.\n" } else { "No locals.\n" };
        self.write(if text.is_empty() { none } else { &text });
    }

    pub(super) fn info_variables(&mut self, arguments: bool) -> Result {
        self.thread().map_err(|_| "No frame selected.")?;
        self.show_variables(self.focus, arguments, "");
        Ok(())
    }

    pub(super) fn choose_frame(&mut self, rest: &str) -> Result {
        if let ("apply", rest) = super::split(rest) {
            return self.apply_to_frames(rest);
        }
        self.select_frame(rest)?;
        self.show_selected_frame();
        Ok(())
    }

    pub(super) fn select_frame(&mut self, rest: &str) -> Result {
        let frames = self.frames()?;
        self.focus.level = match super::split(rest) {
            ("", "") => self.focus.level,
            ("function", name) => {
                let is_named = |frame: &Frame| frame.function == name || frame.function.ends_with(&format!("::{name}"));
                frames.iter().position(is_named).ok_or_else(|| format!("No frame for function \"{name}\"."))?
            }
            (word, level) => {
                let level = if word == "level" { level } else { rest };
                let wanted = usize::try_from(self.integer(level)?).ok().filter(|&wanted| wanted < frames.len());
                wanted.ok_or_else(|| format!("No frame at level {level}."))?
            }
        };
        Ok(())
    }

    pub(super) fn info_frame(&mut self) -> Result {
        let frames = self.frames()?;
        let level = self.focus.level;
        let frame = &frames[level];
        let place = frame.line.as_ref().map(|(file, line)| format!(" ({}:{line})", short_path(file)));
        let saved = frames[level..].iter().find(|caller| caller.depth.calls < frame.depth.calls);
        let saved = saved.map_or("<not saved>".into(), |caller| format!("{:#x}", caller.pc));
        say!(self, "Stack level {level}:");
        say!(self, " pc = {:#x} in {}{}; saved pc = {saved}", frame.pc, frame.function, place.unwrap_or_default());
        match frames.get(level + 1) {
            Some(_) if frame.depth.inlined > 0 => say!(self, " inlined into frame {}", level + 1),
            Some(_) => say!(self, " called by frame {}", level + 1),
            None => say!(self, " Outermost frame."),
        }
        self.show_variables(self.focus, true, " ");
        Ok(())
    }

    pub(super) fn move_frame(&mut self, count: &str, is_up: bool) -> Result {
        let last = self.frames()?.len() - 1;
        let count = self.count(count)? as usize;
        let level = self.focus.level;
        self.focus.level = match is_up {
            true if level == last => fail!("Initial frame selected; you can't go up."),
            false if level == 0 => fail!("Bottom (innermost) frame selected; you can't go down."),
            true => level.saturating_add(count).min(last),
            false => level.saturating_sub(count),
        };
        self.show_selected_frame();
        Ok(())
    }
}
