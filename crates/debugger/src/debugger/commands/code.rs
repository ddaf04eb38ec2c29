//! Source listings and disassembly.

use crate::debugger::{Debugger, Subject, say};
use crate::error::{Result, fail};
use crate::expression::address_label;
use crate::space::Space;
use crate::symbols::{Location, find_file, shown_name};
use crate::text::short_path;

/// Where `list` and `x` carry on.
#[derive(Default)]
pub struct Cursors {
    pub(super) listing: Option<(String, u32)>,
    pub(super) memory: Option<(Space, u64)>,
    pub(super) form: Option<super::memory::Form>,
}

impl Debugger {
    fn source(&mut self, file: &str) -> Option<&[String]> {
        let moved = self.settings.moved_sources.iter().rev().filter_map(|(from, to)| match from {
            Some(from) => Some(format!("{to}{}", file.strip_prefix(from)?)),
            None => Some(format!("{to}/{}", wavetrap_triage::file_name(file))),
        });
        let read = || moved.chain([file.into()]).find_map(|path| wavetrap_code::read_source(&path));
        let lines = || read().map(|text| text.lines().map(String::from).collect());
        self.sources.entry(file.into()).or_insert_with(lines).as_deref()
    }

    pub(super) fn add_source_folder(&mut self, folder: &str) -> Result {
        if !std::path::Path::new(folder).is_dir() {
            fail!("\"{folder}\" is not a directory.");
        }
        self.settings.moved_sources.push((None, folder.into()));
        self.sources.clear();
        Ok(())
    }

    pub(super) fn listed_lines(&self) -> u32 {
        self.settings.listed_lines.unwrap_or(10)
    }

    /// The selected frame's, or one to begin with.
    pub(super) fn current_line(&self) -> Option<(String, u32)> {
        self.scope().frame().and_then(|frame| frame.line.clone()).or_else(|| self.default_line())
    }

    /// A snapshot has the lines as they were when it was taken.
    pub(crate) fn source_line(&mut self, file: &str, line: u32) -> Option<String> {
        if let Subject::Saved(saved) = &self.subject
            && let Some(kept) = saved.snapshot.source_lines.iter().find(|kept| kept.line == line && kept.file == file)
        {
            return Some(kept.text.clone());
        }
        self.source(file)?.get(line.checked_sub(1)? as usize).cloned()
    }

    pub(crate) fn line_at(&self, address: u64) -> Option<(String, u32)> {
        let module = self.inferior().module_at(address)?;
        module.code.debug_info().nearest_line(address - module.base).map(|source| (source.file.into(), source.line))
    }

    /// The same, but for a library's code that was inlined, the line that called it.
    pub(crate) fn users_line_at(&self, address: u64) -> Option<(String, u32)> {
        let module = self.inferior().module_at(address)?;
        module.code.debug_info().users_line(address - module.base).map(|source| (source.file.into(), source.line))
    }

    /// Before there is a frame: the launched kernel's, or else the first kernel's that has one.
    fn default_line(&self) -> Option<(String, u32)> {
        let modules = self.inferior().modules().iter();
        let kernels = modules.flat_map(|it| it.code.kernels().iter().map(|kernel| it.base + kernel.entry_address));
        self.inferior()
            .launch()
            .and_then(|launch| launch.entry)
            .into_iter()
            .chain(kernels)
            .find_map(|it| self.line_at(it))
    }

    fn line_named(&self, text: &str) -> Result<(String, u32)> {
        match self.location(text)? {
            Location::Line(file, line) => {
                let found = find_file(self.inferior().modules(), &file);
                Ok((found.ok_or_else(|| format!("No source file named {file}."))?, line))
            }
            _ => Ok(self.line_at(self.addresses_of(text)?[0]).ok_or("That has no line information; build with -g.")?),
        }
    }

    pub(super) fn list(&mut self, rest: &str) -> Result {
        let size = self.listed_lines();
        let around = |(file, line): (String, u32)| (file, line.saturating_sub(size / 2).max(1), None);
        let (file, first, last) =
            match (rest.split_once(',').filter(|_| !rest.contains(['<', '('])), rest, self.cursors.listing.clone()) {
                (None, "" | "+", Some((file, line))) => (file, line, None),
                (None, "-", Some((file, line))) => (file, line.saturating_sub(2 * size).max(1), None),
                (None, "" | "." | "-" | "+", _) => {
                    around(self.current_line().ok_or("This code has no line information; build it with -g.")?)
                }
                (None, ..) => around(self.line_named(rest)?),
                (Some(("", last)), ..) => self
                    .line_named(last)
                    .map(|(file, last)| (file, last.saturating_sub(size - 1).max(1), Some(last)))?,
                (Some((first, last)), ..) => {
                    let (file, first) = self.line_named(first)?;
                    let last = last.trim();
                    (file, first, (!last.is_empty()).then(|| self.line_named(last)).transpose()?.map(|(_, line)| line))
                }
            };
        let length = self.source(&file).map(|lines| lines.len() as u32);
        let last = last.unwrap_or(first.saturating_add(size - 1)).min(length.unwrap_or(first.saturating_add(999)));
        let lines: Vec<_> = (first..=last).filter_map(|line| Some((line, self.source_line(&file, line)?))).collect();
        match (lines.is_empty(), length) {
            (true, Some(length)) => {
                fail!("Line number {first} out of range; \"{}\" has {length} lines.", short_path(&file))
            }
            (true, None) => fail!("{file}: No such file or directory."),
            _ => lines.into_iter().for_each(|(line, text)| say!(self, "{line}\t{text}")),
        }
        self.cursors.listing = Some((file, last.saturating_add(1)));
        Ok(())
    }

    pub(crate) fn instruction_at(&self, pc: u64) -> Option<wavetrap_isa::Instruction> {
        self.inferior().module_at(pc)?.instruction(pc, self.thread().map_or(0, |thread| thread.lanes))
    }

    pub(crate) fn instruction_text(&self, pc: u64) -> String {
        self.instruction_at(pc).map_or("(bad)".into(), |instruction| instruction.to_string())
    }

    /// With its source line.
    pub(crate) fn describe_instruction(&self, pc: u64) -> String {
        let place = self.users_line_at(pc).map(|(file, line)| format!("  at {}:{line}", short_path(&file)));
        self.instruction_text(pc) + &place.unwrap_or_default()
    }

    /// Gives its size.
    pub(super) fn show_instruction(&mut self, pc: u64, with_words: bool) -> u64 {
        let is_current = self.scope().frame().is_some_and(|frame| frame.pc == pc);
        let size = self.instruction_at(pc).map_or(4, |instruction| instruction.size.into());
        let module = self.inferior().module_at(pc).filter(|_| with_words);
        let words = module.map_or(&[][..], |module| module.code.bytes_at(pc - module.base, size)).as_chunks().0.iter();
        let words: String = words.map(|&word| format!("{:08x} ", u32::from_le_bytes(word))).collect();
        let mark = if is_current { "=>" } else { "  " };
        let label = address_label(self.inferior(), pc);
        say!(self, "{mark} {label}:\t{words}{}", self.instruction_text(pc));
        size
    }

    pub(super) fn disassemble(&mut self, rest: &str) -> Result {
        let (flags, words): (Vec<_>, Vec<_>) = rest.split_whitespace().partition(|word| word.starts_with('/'));
        let flags = flags.concat();
        let text = words.join(" ");
        let range = if let Some((start, end)) = text.split_once(',') {
            let start = self.integer(start)? as u64;
            let is_length = end.trim_start().starts_with('+');
            let range = start..(self.integer(end)? as u64).wrapping_add(if is_length { start } else { 0 });
            self.inferior().module_at(start).ok_or_else(|| format!("There is no code at {start:#x}."))?;
            say!(self, "Dump of assembler code from {:#x} to {:#x}:", range.start, range.end);
            range
        } else {
            let inferior = self.inferior();
            let body = || {
                inferior.modules().iter().find_map(|it| {
                    it.function_start(&text, it.only_calls_its_body(it.function_start(&text, false)? - it.base))
                })
            };
            let address = match self.scope().frame() {
                Some(frame) if text.is_empty() => frame.code_address(),
                None if text.is_empty() => inferior.launch().and_then(|it| it.entry).ok_or("No frame selected.")?,
                _ => body().map_or_else(|| self.integer(&text).map(|address| address as u64), Ok)?,
            };
            let function = inferior.module_at(address).and_then(|module| module.symbol_at(address));
            let (name, range) = function.ok_or("No function contains specified address.")?;
            say!(self, "Dump of assembler code for function {name}:");
            range
        };
        let mut pc = range.start;
        let mut shown = None;
        while pc < range.end && self.inferior().module_at(pc).is_some() {
            let line = self.line_at(pc).filter(|_| flags.contains(['s', 'm']));
            if let Some((file, number)) = line.as_ref().filter(|_| line != shown) {
                let text = self.source_line(file, *number).unwrap_or_else(|| format!("in {}", short_path(file)));
                say!(self, "{number}\t{text}");
                shown = line;
            }
            pc += self.show_instruction(pc, flags.contains('r'));
        }
        say!(self, "End of assembler dump.");
        Ok(())
    }

    pub(super) fn info_line(&mut self, place: &str) -> Result {
        for address in self.addresses_of(place)? {
            let (file, line) = self.line_at(address).ok_or("No line number information available.")?;
            let here = self.line_at(address);
            let end =
                (address..).step_by(4).take(1 << 16).find(|&later| self.line_at(later) != here).unwrap_or(address);
            let [start, end] = [address, end].map(|address| address_label(self.inferior(), address));
            say!(self, "Line {line} of \"{}\" starts at address {start} and ends at {end}.", short_path(&file));
        }
        Ok(())
    }

    pub(super) fn info_source(&mut self) -> Result {
        let (file, _) = self.current_line().ok_or("No current source file.")?;
        say!(self, "Current source file is {}\nLocated in {file}", short_path(&file));
        if let Some(count) = self.source(&file).map(<[String]>::len) {
            say!(self, "Contains {count} lines.");
        }
        Ok(())
    }

    pub(super) fn info_functions(&mut self, part: &str) -> Result {
        let all = self.inferior().modules().iter().flat_map(|module| {
            let own = module.code.functions().filter(|function| !module.only_calls_its_body(function.address));
            own.map(|function| (shown_name(&function.name), module.base + function.address))
        });
        let fits = |name: &str| match (part.strip_prefix('^'), part.strip_suffix('$')) {
            (Some(start), Some(_)) => name == start.trim_end_matches('$'),
            (Some(start), None) => name.starts_with(start),
            (None, end) => end.map_or(name.contains(part), |end| name.ends_with(end)),
        };
        let mut found: Vec<_> = all.filter(|(name, _)| fits(name)).collect();
        found.sort();
        say!(self, "All functions{}:", if part.is_empty() { String::new() } else { format!(" matching \"{part}\"") });
        for (name, address) in found {
            let place = self.line_at(address).map(|(file, line)| format!(" at {}:{line}", short_path(&file)));
            say!(self, "{address:#018x}  {name}{}", place.unwrap_or_default());
        }
        Ok(())
    }

    pub(super) fn info_symbol(&mut self, text: &str) -> Result {
        let address = self.integer(text)? as u64;
        let symbol = self.inferior().module_at(address).and_then(|module| module.symbol_at(address));
        let buffer = || {
            let mut all = self.inferior().snapshot(None).allocations.into_iter();
            let own = all.find(|allocation| address.wrapping_sub(allocation.address.0) < allocation.size)?;
            Some((own.name.unwrap_or(format!("a buffer of {} bytes", own.size)), own.address.0))
        };
        match symbol.map(|(name, range)| (name, range.start)).or_else(buffer) {
            Some((name, start)) => say!(self, "{name} + {}", address - start),
            None => say!(self, "No symbol matches {text}."),
        }
        Ok(())
    }
}
