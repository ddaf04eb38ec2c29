//! `set` and `show`.

use super::split;
use crate::debugger::{Debugger, Locking, say};
use crate::error::{Result, fail};
use crate::points::{Kind, Point};

/// Settings of gdb that scripts often make, and that there is nothing to change for here.
const ACCEPTED: &str = "pagination confirm width height print breakpoint style verbose debuginfod editing history \
                        amdgpu can-use-hw-watchpoints record non-stop startup-with-shell language disassembly-flavor \
                        auto-load max-value-size schedule-multiple target-async filename-display cuda";

pub(super) const NAMES: &str = "scheduler-locking exec-direction listsize output-radix substitute-path print record";

pub(super) fn limit(text: &str) -> Result<usize> {
    match text.parse() {
        Ok(0) => Ok(usize::MAX),
        Ok(number) => Ok(number),
        Err(_) if abbreviates(text, "unlimited", 1) => Ok(usize::MAX),
        Err(_) => fail!("Argument required (integer to set it to, or \"unlimited\")."),
    }
}

fn abbreviates(word: &str, name: &str, least: usize) -> bool {
    word.len() >= least && name.starts_with(word)
}

fn chosen<T: Copy>(word: &str, choices: &[(&str, T)]) -> Result<T> {
    let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
    let found = choices.iter().find(|(name, _)| *name == word || abbreviates(word, name, 2));
    Ok(found.ok_or_else(|| format!("Undefined item: \"{word}\"; use one of {}.", names.join(", ")))?.1)
}

impl Debugger {
    pub(super) fn set(&mut self, rest: &str) -> Result {
        let (name, value) = split(rest);
        match name {
            "var" | "variable" if !value.starts_with('=') => drop(self.evaluate(value)?),
            "args" if !value.starts_with('=') => fail!("Arguments go on wavetrap's command line."),
            _ if rest.contains('=') || rest.contains("++") || rest.ends_with("--") => drop(self.evaluate(rest)?),
            _ if abbreviates(name, "scheduler-locking", 4) => {
                let modes =
                    [("on", Locking::On), ("step", Locking::Step), ("off", Locking::Off), ("replay", Locking::Off)];
                self.settings.locking = chosen(value, &modes)?;
            }
            _ if abbreviates(name, "exec-direction", 6) => {
                self.settings.is_reversed = chosen(value, &[("forward", false), ("reverse", true)])?;
            }
            _ if abbreviates(name, "listsize", 4) => {
                self.settings.listed_lines = Some(limit(value)?.min(1 << 20) as u32)
            }
            "radix" | "output-radix" => self.memo.style.is_hexadecimal = chosen(value, &[("10", false), ("16", true)])?,
            "substitute-path" => {
                let (from, to) = value.split_once(' ').ok_or("Incorrect usage, too few arguments in command")?;
                self.settings.moved_sources.push((Some(from.into()), to.trim().into()));
                self.sources.clear();
            }
            "record" if let ("memory-limit", mebibytes) = split(value) => {
                self.settings.budget = Some(limit(mebibytes)?.saturating_mul(1 << 20));
                self.apply_history_settings();
            }
            "record" if let ("checkpoint-interval", count) = split(value) => {
                self.settings.interval = Some(limit(count)? as u64);
                self.apply_history_settings();
            }
            "print" | "p" | "pr" => self.set_print(value)?,
            "cuda" if value.starts_with("break_on_launch") && !value.ends_with("none") => {
                self.add_point(Point::new(Kind::DispatchStart));
            }
            _ if ACCEPTED.split(' ').any(|own| own == name) => {}
            _ => fail!("No setting \"{name}\"; to change a value, write `set var NAME = VALUE'."),
        }
        Ok(())
    }

    pub(crate) fn apply_history_settings(&mut self) {
        if let Ok(timeline) = self.subject.timeline_before_start() {
            timeline.budget = self.settings.budget.unwrap_or(timeline.budget);
            timeline.interval = self.settings.interval.unwrap_or(timeline.interval);
        }
    }

    fn set_print(&mut self, rest: &str) -> Result {
        let (name, value) = split(rest);
        let style = &mut self.memo.style;
        if abbreviates(name, "elements", 1) {
            style.elements = limit(value)?;
        } else if abbreviates(name, "repeats", 3) {
            style.repeats = limit(value)?;
        } else if abbreviates(name, "pretty", 3) {
            style.is_pretty = chosen(value, &[("on", true), ("off", false), ("", true), ("1", true), ("0", false)])?;
        }
        Ok(())
    }

    pub(super) fn show_setting(&mut self, name: &str) -> Result {
        let settings = &self.settings;
        let style = self.memo.style;
        let limit = |number: usize| if number == usize::MAX { "unlimited".into() } else { number.to_string() };
        let locking = format!("{:?}", settings.locking).to_lowercase();
        let variable = |(name, value)| format!("${name} = {}", self.scope().brief(value, None));
        let all = [
            ("scheduler-locking", format!("Mode for locking scheduler during execution is \"{locking}\".")),
            ("exec-direction", if settings.is_reversed { "Reverse." } else { "Forward." }.into()),
            ("listsize", format!("Number of source lines that are listed by default is {}.", self.listed_lines())),
            ("output-radix", format!("Default output radix is {}.", if style.is_hexadecimal { 16 } else { 10 })),
            (
                "print elements",
                format!("Limit on string chars or array elements to print is {}.", limit(style.elements)),
            ),
            ("print repeats", format!("Threshold for repeated print elements is {}.", limit(style.repeats))),
            (
                "print pretty",
                format!("Pretty formatting of structures is {}.", ["off", "on"][style.is_pretty as usize]),
            ),
            ("convenience", self.memo.variables.iter().map(variable).collect::<Vec<_>>().join("\n")),
            ("version", format!("wavetrap {}", env!("CARGO_PKG_VERSION"))),
        ];
        let lines: Vec<_> = all.into_iter().filter(|(own, _)| own.starts_with(name)).map(|(_, line)| line).collect();
        if lines.is_empty() {
            fail!("Undefined show command: \"{name}\".  Try \"help show\".");
        }
        lines.iter().filter(|line| !line.is_empty()).for_each(|line| say!(self, "{line}"));
        Ok(())
    }
}
