//! Setting, changing and listing breakpoints, watchpoints and catchpoints.

mod anchoring;

use super::{numbers, split};
use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::points::{Kind, Point, Watched};
use crate::symbols::{Location, find_file};
use crate::text::short_path;

/// Takes `-lane N`, `thread N`, `lane N` and `if CONDITION` off a place or an expression.
fn qualified(text: &str, kind: Kind) -> Result<(String, Point)> {
    let mut point = Point::new(kind);
    let padded = format!(" {text} ");
    let start = padded.find(" if ").or(padded.find(" if(")).unwrap_or(padded.len());
    point.condition = padded.get(start + 3..).map(|condition| condition.trim().into());
    let mut words = padded[..start].split_whitespace().peekable();
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        let is_keyword = matches!(word, "thread" | "-thread" | "lane" | "-lane");
        match words.next_if(|next| is_keyword && next.parse::<u64>().is_ok()).and_then(|next| next.parse::<u64>().ok())
        {
            Some(number) if word.ends_with("thread") => point.thread = Some(number),
            Some(number @ ..64) => point.lane = Some(number as usize),
            Some(number) => fail!("Lane {number} does not exist: a wave has at most 64."),
            None => rest.push(word),
        }
    }
    Ok((rest.join(" "), point))
}

impl Debugger {
    /// With no text, the selected frame's place.
    pub(crate) fn location(&self, text: &str) -> Result<Location> {
        let text = text.trim().trim_matches(['\'', '"']);
        let scope = self.scope();
        let in_file = |line: &dyn Fn(u32) -> u32| {
            let (file, now) =
                self.current_line().ok_or("There is no current source file; write FILE:LINE, or build with -g.")?;
            // As in gdb, the file that was listed last counts.
            Ok(Location::Line(self.cursors.listing.clone().map_or(file, |(listed, _)| listed), line(now)))
        };
        let at = |address: u64| {
            let module = self.inferior().module_at(address);
            let symbol = module.and_then(|it| Some((it, it.code.symbol_at(address - it.base)?)));
            let (module, symbol) = symbol.ok_or_else(|| format!("There is no code at {address:#x}."))?;
            let start = module.base + symbol.address;
            let mut boundaries = module.instructions(start..address + 1, module.wave_size().lanes());
            if !boundaries.any(|(pc, _)| pc == address) {
                fail!("{address:#x} is inside an instruction; `disassemble' shows where they begin.");
            }
            Ok(Location::Function(symbol.name.clone(), Some(address - start)))
        };
        match text.rsplit_once(':') {
            _ if text.is_empty() => at(scope.frame().ok_or("No default breakpoint location now selected.")?.pc),
            _ if text.starts_with('*') => at(self.integer(&text[1..])? as u64),
            _ if let (Ok(offset), true) = (text.parse(), text.starts_with(['+', '-'])) => {
                in_file(&|now| now.saturating_add_signed(offset))
            }
            _ if let Ok(line) = text.parse() => in_file(&|_| line),
            Some((file, line)) if let Ok(line) = line.trim().parse() => Ok(Location::Line(file.into(), line)),
            Some((file, name)) if file.contains('.') => Ok(Location::Function(name.into(), None)),
            _ if text.contains('+') && !text.contains("operator") => at(self.integer(text)? as u64),
            _ => Ok(Location::Function(text.into(), None)),
        }
    }

    fn not_found(&self, location: &Location) -> String {
        match location {
            Location::Function(name, _) => format!("Function \"{name}\" not defined."),
            Location::Line(file, line) if find_file(self.inferior().modules(), file).is_some() => {
                format!("No line {line} in file \"{}\".", short_path(file))
            }
            Location::Line(file, _) => format!("No source file named {file}."),
        }
    }

    /// Never empty.
    pub(crate) fn addresses_of(&self, text: &str) -> Result<Vec<u64>> {
        let location = self.location(text)?;
        let found = Point::new(Kind::Break(location.clone())).addresses(self.inferior().modules());
        if found.is_empty() { Err(self.not_found(&location).into()) } else { Ok(found) }
    }

    /// A point that is not in any code is refused, unless a program may yet load that code.
    pub(crate) fn checked(&mut self, point: Point) -> Result<u32> {
        let addresses = point.addresses(self.inferior().modules());
        if let Some(condition) = &point.condition {
            self.scope().parse(condition)?;
        }
        if let (Kind::Break(location), []) = (&point.kind, &addresses[..]) {
            let problem = self.not_found(location);
            if !self.is_program {
                return Err(problem.into());
            }
            say!(self, "{problem}");
        }
        Ok(self.add_point(point))
    }

    pub(crate) fn add_point(&mut self, point: Point) -> u32 {
        self.settings.last_point += 1;
        let id = self.settings.last_point;
        let title = point.title();
        let addresses = point.addresses(self.inferior().modules());
        match (&point.kind, &addresses[..]) {
            (Kind::Break(location), []) => say!(self, "{title} {id} ({location}) pending."),
            (Kind::Break(_), [address, more @ ..]) => {
                let line = self
                    .line_of_point(&point, *address)
                    .map(|(file, line)| format!(": file {}, line {line}", short_path(&file)));
                let more = if more.is_empty() { String::new() } else { format!(" ({} locations)", more.len() + 1) };
                say!(self, "{title} {id} at {address:#x}{}.{more}", line.unwrap_or_default());
            }
            (Kind::Watch { text, .. }, _) => say!(self, "{title} {id}: {text}"),
            (kind, _) => say!(self, "{title} {id} ({})", caught(kind)),
        }
        self.settings.points.insert(id, point);
        self.set_variable("bpnum", id);
        id
    }

    /// The line that the user asked for may be that of a call which is inlined at the address.
    pub(crate) fn line_of_point(&self, point: &Point, address: u64) -> Option<(String, u32)> {
        let module = self.inferior().module_at(address)?;
        let mut sources = module.code.debug_info().frames(address - module.base).into_iter().filter_map(|it| it.source);
        let asked =
            sources.find(|source| matches!(point.kind, Kind::Break(Location::Line(_, line)) if line == source.line));
        asked.map(|source| (source.file.into(), source.line)).or_else(|| self.users_line_at(address))
    }

    pub(super) fn set_breakpoint(&mut self, rest: &str, is_temporary: bool) -> Result {
        let (place, point) = qualified(rest, Kind::Nan)?;
        self.checked(Point { kind: Kind::Break(self.location(&place)?), is_temporary, ..point }).map(drop)
    }

    pub(super) fn set_printing_point(&mut self, rest: &str) -> Result {
        let (place, printf) = rest.split_once(",\"").or(rest.split_once(", \"")).ok_or("Format string required")?;
        let (place, point) = qualified(place, Kind::Nan)?;
        let printf = format!("\"{printf}");
        self.scope().parse_printf(&printf)?;
        self.checked(Point { kind: Kind::Break(self.location(&place)?), printf: Some(printf), ..point }).map(drop)
    }

    pub(super) fn watch(&mut self, rest: &str, reads: bool, writes: bool) -> Result {
        let (is_location, rest) = match split(rest) {
            ("-l" | "-location", rest) => (true, rest),
            _ => (false, rest),
        };
        let (text, point) = qualified(rest, Kind::Nan)?;
        self.add_watch(Point { kind: Kind::Watch { text, reads, writes }, ..point }, is_location).map(drop)
    }

    pub(crate) fn add_watch(&mut self, point: Point, is_location: bool) -> Result<u32> {
        let Kind::Watch { text, .. } = &point.kind else { fail!("That is no watchpoint.") };
        if text.is_empty() {
            fail!("Argument required (expression to compute).");
        }
        if self.is_program && self.subject.timeline_before_start().is_err() {
            return self.add_pending_watch(&text.clone(), point);
        }
        self.subject.timeline_before_start()?;
        let crate::debugger::Subject::Live(timeline) = &self.subject else { fail!("The program is not being run.") };
        let watched = Watched::new(timeline, &self.scope(), self.focus, text, is_location)?;
        let anchor = self.anchor_of(text, &watched);
        let id = self.checked(Point { anchor, ..point })?;
        self.watched.insert(id, watched);
        Ok(id)
    }

    pub(super) fn set_catchpoint(&mut self, rest: &str, is_temporary: bool) -> Result {
        let (what, point) = qualified(rest, Kind::Nan)?;
        let kind = match &*what.to_lowercase() {
            "nan" => Kind::Nan,
            "dispatch" | "launch" => Kind::DispatchStart,
            "end" => Kind::DispatchEnd,
            _ => fail!("Catch nan, dispatch or end. Findings, faults and traps always stop the waves."),
        };
        self.checked(Point { kind, is_temporary, ..point }).map(drop)
    }

    /// With no number, the last one that was set.
    fn point(&mut self, number: &str) -> Result<&mut Point> {
        let id = if matches!(number, "" | "$bpnum") { Some(self.settings.last_point) } else { number.parse().ok() };
        Ok(id
            .and_then(|id| self.settings.points.get_mut(&id))
            .ok_or_else(|| format!("No breakpoint number {number}."))?)
    }

    pub(super) fn condition(&mut self, rest: &str) -> Result {
        let (number, condition) = rest.split_once(' ').map_or((rest, ""), |(number, rest)| (number, rest.trim()));
        if !condition.is_empty() {
            self.scope().parse(condition)?;
        }
        self.point(number)?.condition = Some(condition.to_owned()).filter(|text| !text.is_empty());
        if condition.is_empty() {
            say!(self, "Breakpoint {number} now unconditional.");
        }
        Ok(())
    }

    pub(super) fn ignore(&mut self, rest: &str) -> Result {
        let (number, count) = rest.split_once(' ').ok_or("Second argument (specified ignore-count) is missing.")?;
        let count = self.count(count)?;
        self.point(number)?.ignored = count;
        match count {
            0 => say!(self, "Will stop next time breakpoint {number} is reached."),
            1 => say!(self, "Will ignore next crossing of breakpoint {number}."),
            _ => say!(self, "Will ignore next {count} crossings of breakpoint {number}."),
        }
        Ok(())
    }

    /// The front has joined the lines up to `end`, and put `;` after the number.
    pub(super) fn set_commands(&mut self, rest: &str) -> Result {
        let (number, lines) = rest.split_once(';').unwrap_or((rest, ""));
        let lines = lines.lines().map(str::trim).filter(|line| !line.is_empty());
        self.point(number.trim())?.commands = lines.map(String::from).collect();
        Ok(())
    }

    /// Switches points on or off, or with `None` deletes them.
    pub(super) fn change_points(&mut self, rest: &str, is_enabled: Option<bool>) -> Result {
        let (word, list) = match (split(rest), is_enabled) {
            (("display", list), None | Some(false)) => return self.undisplay(list),
            ((word @ ("once" | "delete"), list), Some(true))
            | ((word @ ("b" | "br" | "break" | "breakpoints"), list), _) => (word, list),
            _ => ("", rest),
        };
        let ranges = numbers(&list.replace("$bpnum", &self.settings.last_point.to_string()))?;
        let is_named = |id: &u32| ranges.is_empty() || ranges.iter().any(|range| range.contains(&u64::from(*id)));
        let ids: Vec<_> = self.settings.points.keys().copied().filter(is_named).collect();
        if let Some(range) = ranges.iter().find(|range| !ids.iter().any(|&id| range.contains(&id.into()))) {
            fail!("No breakpoint number {}.", range.start());
        }
        for id in ids {
            match is_enabled {
                Some(is_enabled) => {
                    let point = self.point(&id.to_string())?;
                    point.is_enabled = is_enabled;
                    point.is_once = word == "once";
                    point.is_temporary |= word == "delete";
                }
                None => self.remove_point(id),
            }
        }
        Ok(())
    }

    pub(crate) fn remove_point(&mut self, id: u32) {
        self.settings.points.remove(&id);
        self.watched.remove(&id);
    }

    pub(super) fn clear(&mut self, place: &str) -> Result {
        let addresses = self.addresses_of(place)?;
        let modules = self.subject.inferior().modules();
        let is_there = |point: &Point| point.addresses(modules).iter().any(|address| addresses.contains(address));
        let gone: Vec<_> =
            self.settings.points.extract_if(.., |_, it| is_there(it)).map(|it| it.0.to_string()).collect();
        if gone.is_empty() {
            fail!("No breakpoint at {}.", if place.is_empty() { "this line" } else { place });
        }
        say!(self, "Deleted breakpoint {}", gone.join(" "));
        Ok(())
    }

    pub(super) fn info_points(&mut self, only_watches: bool) -> Result {
        let mut points = self.settings.points.clone();
        points.retain(|_, point| !only_watches || matches!(point.kind, Kind::Watch { .. }));
        if points.is_empty() {
            say!(self, "No {}watchpoints.", if only_watches { "" } else { "breakpoints or " });
            return Ok(());
        }
        say!(self, "Num     Type           Disp Enb Address            What");
        for (id, point) in points {
            let (kind, address, what) = match (&point.kind, &point.addresses(self.inferior().modules())[..]) {
                (Kind::Break(location), []) => ("breakpoint", "<PENDING>".into(), location.to_string()),
                (Kind::Break(location), &[address]) => {
                    let function = self.inferior().module_at(address).and_then(|it| it.symbol_at(address));
                    let line = self.line_of_point(&point, address);
                    let line =
                        line.map_or(location.to_string(), |(file, line)| format!("{}:{line}", short_path(&file)));
                    (
                        "breakpoint",
                        format!("{address:#018x}"),
                        format!("in {} at {line}", function.unwrap_or_default().0),
                    )
                }
                (Kind::Break(location), _) => ("breakpoint", "<MULTIPLE>".into(), location.to_string()),
                (Kind::Watch { text, reads, writes }, _) => {
                    let kinds = if *writes { ["hw watchpoint", "acc watchpoint"] } else { ["read watchpoint"; 2] };
                    let address = if self.watched.contains_key(&id) { "" } else { "<PENDING>" };
                    (kinds[usize::from(*reads)], address.into(), text.clone())
                }
                (kind, _) => ("catchpoint", String::new(), caught(kind).into()),
            };
            let kind = if point.printf.is_some() { "dprintf" } else { kind };
            let keep = if point.is_temporary { "del" } else { ["keep", "dis"][usize::from(point.is_once)] };
            let enabled = if point.is_enabled { 'y' } else { 'n' };
            say!(self, "{id:<7} {kind:<14} {keep:<4} {enabled:<3} {address:<18} {what}");
            let notes = [
                point.condition.map(|condition| format!("stop only if {condition}")),
                point.thread.map(|thread| format!("stop only in thread {thread}")),
                point.lane.map(|lane| format!("stop only in lane {lane}")),
                (point.hits > 0)
                    .then(|| format!("breakpoint already hit {}", wavetrap_model::counted(point.hits, "time"))),
                (point.ignored > 0).then(|| format!("ignore next {} hits", point.ignored)),
                point.printf.map(|arguments| format!("printf {arguments}")),
            ];
            notes.into_iter().flatten().chain(point.commands).for_each(|note| say!(self, "\t{note}"));
        }
        Ok(())
    }
}

fn caught(kind: &Kind) -> &'static str {
    match kind {
        Kind::DispatchStart => "dispatch",
        Kind::DispatchEnd => "end",
        _ => "nan",
    }
}
