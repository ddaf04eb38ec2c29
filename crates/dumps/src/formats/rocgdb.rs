//! A rocgdb session: `info threads`, stops, backtraces, `disassemble`, `info registers` and `info agents`.
//!
//! A wave can be named many times in one session, and what is said last holds. gdb wraps frames at the terminal's
//! width, so a frame stays open until a line comes that is not part of it.

use std::collections::{HashMap, HashSet};

use wavetrap_model::{Address, EventKind, Family, Frame, Passed, State, Stop, StopReason, Wave};

use super::gdb_listing::{Listing, take_numbered_line};
use super::{Reader, cells};
use crate::collector::Collector;
use crate::scan::{self, after, between, leading_decimal, leading_hex};

#[derive(Default)]
pub struct Rocgdb {
    /// Indices into the snapshot's waves, by agent and wave id.
    waves: HashMap<(u32, u64), usize>,
    /// The wave that gdb's next output is about.
    current: Option<usize>,
    /// A wave, a depth in its stack, and the text so far.
    frame: Option<(Option<usize>, usize, String)>,
    /// A stop, and the thread that had it. It counts once that thread turns out to be a wave.
    stop: Option<(Option<u32>, String)>,
    /// The PCs at which some wave has its frame.
    places: HashSet<u64>,
    listing: Listing,
    is_open: bool,
    /// The last command was `print $pc`.
    is_printing_pc: bool,
}

impl Reader for Rocgdb {
    fn name(&self) -> &'static str {
        "rocgdb"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if let Some((_, _, text)) = self.frame.as_mut().filter(|(_, _, text)| continues(text, line)) {
            text.extend([" ", line]);
            return Some(());
        }
        self.finish(out);
        if line.contains("precise memory violation signal reporting is not enabled") {
            out.simple_event(EventKind::ImprecisePlace, "rocgdb has warned that the place is imprecise");
            return Some(());
        } else if line.contains("\"show amdgpu precise-memory\"") {
            return Some(());
        }
        if let Some((before, rest)) = line.contains("AMDGPU ").then(|| line.split_once("AMDGPU ")).flatten() {
            return self.take_gpu_object(before, rest, out).inspect(|()| self.is_open = true);
        }
        if line.starts_with("Thread ") || line.starts_with("Program ") {
            self.take_stop(line, out);
        }
        self.is_open |= self.stop.is_some() || line.starts_with("Id") && line.contains("Target Id");
        self.is_open.then_some(())?;
        self.take_session_line(line, out)
    }

    fn finish(&mut self, out: &mut Collector) {
        let Some((Some(index), depth, text)) = self.frame.take() else { return };
        // In a very long listing only the first wave at each PC keeps its frame, which halves the memory.
        const WAVES_WITH_FRAMES: usize = 100_000;
        if let Some((pc, _)) =
            text.strip_prefix("0x").and_then(leading_hex).filter(|(_, rest)| depth == 0 && rest.starts_with(" in "))
            && !self.places.insert(pc)
            && index >= WAVES_WITH_FRAMES
            && self.current != Some(index)
        {
            out.snapshot.waves[index].pc = Some(Address(pc));
            return;
        }
        let Some(frame) = parse_frame(&text) else { return };
        let wave = &mut out.snapshot.waves[index];
        if depth == 0 {
            // gdb leaves out the address at the start of a line, and for a function that was inlined.
            let has_moved = wave.stack.first().is_some_and(|top| top.line != frame.line);
            wave.pc = frame.pc.or(wave.pc.filter(|_| !has_moved));
            if has_moved || wave.stack.is_empty() {
                wave.stack = vec![frame];
            }
            if self.current == Some(index) {
                wave.pointers = pointers(&text);
            }
        } else if depth == wave.stack.len() {
            wave.stack.push(Frame { inlined: frame.pc.is_none(), ..frame });
        }
    }
}

/// Whether `line` is more of the frame that so far reads `text`.
fn continues(text: &str, line: &str) -> bool {
    let starts_anew = line.starts_with(['#', '[', '*', '$'])
        || line.starts_with("(gdb)")
        || line.starts_with("Thread ")
        || line.contains("AMDGPU ")
        || line.contains("(LWP ");
    if starts_anew || text.len() > 1 << 14 {
        false
    } else if text.is_empty() {
        line.starts_with("0x") && line.contains(" in ") || line.contains(" (") && !line.contains(": ")
    } else {
        let is_in_arguments = text.matches('(').count() > text.matches(')').count() || !text.contains('(');
        is_in_arguments && line.contains(['=', '(', ')'])
            || text.ends_with(')') && (line.starts_with("at ") || line.starts_with("from "))
    }
}

/// `0x15554a001094 in saxpy (n=1) at saxpy.hip:57`. Every part may be missing.
fn parse_frame(text: &str) -> Option<Frame> {
    let text = text.trim();
    let addressed = text
        .strip_prefix("0x")
        .and_then(leading_hex)
        .and_then(|(pc, rest)| Some((pc, rest.trim_start().strip_prefix("in")?)));
    // People cut addresses out of what they post.
    let call = addressed.map(|(_, call)| call).or(text.strip_prefix("0x... in")).unwrap_or(text);
    let place = call.rsplit_once(") at ").and_then(|(_, place)| place.rsplit_once(':'));
    let place = place.and_then(|(file, line)| Some((file, line.trim().parse().ok()?)));
    // Template arguments can hold spaces and brackets.
    let mut depth = 0;
    let arguments = call.char_indices().position(|(at, c)| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth <= 0 && call[at..].starts_with(" (")
    });
    let function = arguments.map(|end| call.chars().take(end).collect::<String>().trim().to_owned());
    let frame = Frame {
        function: function.filter(|name| !name.is_empty() && name != "??"),
        file: place.map(|(file, _)| file.trim().into()),
        line: place.map(|(_, line)| line),
        pc: addressed.map(|(pc, _)| Address(pc)),
        ..Frame::default()
    };
    (frame != Frame::default()).then_some(frame)
}

/// The arguments that are pointers in a frame such as `f (this=generic#0xe8, n=3, out=0x7f00 <table>) at f.h:3`.
fn pointers(frame: &str) -> Vec<Passed> {
    let pointer = |(position, assignment): (u32, &str)| {
        let (name, value) = assignment.split_once('=')?;
        // gdb prints `p=p@entry=0x0` for an argument that has not changed, and `@0x0` for a reference.
        let value = value.rsplit('=').next()?.trim_start_matches('@');
        let (space, digits) = value.split_once('#').unwrap_or(("global", value));
        let (address, rest) = leading_hex(digits.strip_prefix("0x")?)?;
        // In LDS and in private memory, low addresses are the usual ones.
        let is_whole_and_global = !rest.is_empty() && matches!(space, "global" | "generic");
        let name = Some(name.rsplit('(').next()?.trim().into());
        is_whole_and_global.then(|| Passed { position, name, pointer: Some(Address(address)), ..Passed::default() })
    };
    let first_name = frame.find('=').and_then(|equals| frame[..equals].rfind('('));
    let assignments = frame[first_name.unwrap_or(frame.len())..].split_inclusive(", ");
    (0..64).zip(assignments).filter_map(pointer).collect()
}

/// `$1 = (void (*)()) 0x7ffff5e01a00 <check+12>`.
fn printed_pc(line: &str) -> Option<Address> {
    let (_, value) = leading_decimal::<u32>(line.strip_prefix('$')?)?;
    let (pc, rest) = leading_hex(after(value, " 0x")?)?;
    rest.starts_with(" <").then_some(Address(pc))
}

/// The `6` of `* 6`, `1.6`, `Thread 6 "x"` and `[Switching to thread 6, lane 1`.
fn thread_number(text: &str) -> Option<u32> {
    let (number, rest) = leading_decimal(&text[text.find(|c: char| c.is_ascii_digit())?..])?;
    Some(rest.strip_prefix('.').and_then(leading_decimal).map_or(number, |(number, _)| number))
}

impl Rocgdb {
    /// `rest` is such as `Wave 1:2:1:4 (1,0,0)/1 "saxpy" FRAME` or `Lane 1:2:1:1/1 (31,0,0)[0,0,1])]`.
    fn take_gpu_object(&mut self, before: &str, rest: &str, out: &mut Collector) -> Option<()> {
        let (kind, rest) = rest.split_once(' ')?;
        match kind {
            "Agent" if rest.starts_with("(GPUID") => {
                out.target(scan::processor(rest));
                return Some(());
            }
            "Queue" | "Dispatch" | "Workgroup" => return leading_decimal::<u32>(rest).map(drop),
            "Wave" | "Thread" | "Lane" => {}
            _ => return None,
        }
        let (ids, rest) = rest.split_once(' ')?;
        let ids: Vec<&str> = ids.split('/').next()?.split([':', '.']).collect();
        let [agent, _, _, id] = ids[..] else { return None };
        let key = (agent.parse().ok()?, id.parse().ok()?);
        let is_row = before
            .trim_start_matches(['*', ' ', '\t'])
            .split_ascii_whitespace()
            .next()
            .is_none_or(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        if before.ends_with("[New ") || rest.ends_with("exited]") || is_row && kind == "Lane" {
            return Some(());
        }
        // Anything else that names a wave is prose.
        (is_row || before.starts_with(['[', 'T']) && before.ends_with(['(', ' ']) && rest.ends_with([']', ':']))
            .then_some(())?;

        let index = *self.waves.entry(key).or_insert_with(|| out.wave(Wave { halted: Some(true), ..Wave::default() }));
        let wave = &mut out.snapshot.waves[index];
        wave.id = thread_number(before).or(wave.id);
        let mut rest = rest.trim_ascii_start();
        if let Some((ids, after)) = rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            let ids = ids.split(',').map(|id| id.trim().parse().ok()).collect::<Option<Vec<u32>>>();
            // `(cluster)/(work-group within it)/wave` does not give the work-group without the cluster's size.
            let in_cluster = after.strip_prefix("/(").and_then(|inner| inner.split_once(')'));
            wave.workgroup =
                ids.filter(|_| in_cluster.is_none()).and_then(|ids| ids.try_into().ok()).or(wave.workgroup);
            let after = in_cluster.map_or(after, |(_, after)| after);
            wave.index = after.strip_prefix('/').and_then(leading_decimal).map(|(index, _)| index).or(wave.index);
            rest = after.split_once([' ', '\t']).map_or("", |(_, rest)| rest).trim_ascii_start();
        }
        rest = rest
            .strip_prefix('"')
            .and_then(|named| named.split_once('"'))
            .map_or(rest, |(_, rest)| rest)
            .trim_ascii_start();
        if rest == "(running)" {
            wave.halted = Some(false);
        }
        if !is_row || before.starts_with('*') {
            self.current = Some(index);
        }
        self.frame = Some((Some(index), 0, if is_row && rest != "(running)" { rest.into() } else { String::new() }));
        if let Some((_, cause)) = self.stop.take_if(|(thread, _)| {
            if thread.is_some() && wave.id.is_some() { *thread == wave.id } else { before.starts_with('[') }
        }) {
            stop(index, cause, out);
        }
        Some(())
    }

    /// `Thread 6 "crux" received signal SIGSEGV, ...` or `Thread 6 "crux" hit Breakpoint 1, ...`.
    fn take_stop(&mut self, line: &str, out: &mut Collector) {
        let cause = between(line, " signal ", ",").filter(|signal| signal.starts_with("SIG"));
        let cause = cause.or(between(line, " hit ", ",").filter(|what| what.contains("point ")));
        let thread = line.strip_prefix("Thread ").and_then(thread_number);
        match (cause, self.current.filter(|&index| thread.is_some() && out.snapshot.waves[index].id == thread)) {
            (Some(cause), Some(index)) => stop(index, cause.into(), out),
            (Some(cause), None) => self.stop = Some((thread, cause.into())),
            (None, _) => return,
        }
        if let Some((_, frame)) =
            line.split_once(" hit ").and_then(|(_, rest)| rest.split_once("], ").or(rest.split_once(", ")))
        {
            let is_current = self.stop.is_none();
            self.frame = Some((self.current.filter(|_| is_current), 0, frame.into()));
        }
    }

    fn take_session_line(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.contains("Thread 0x") || line.contains("(LWP ") {
            // A host thread. Its frame is read, and belongs to no wave.
            if !line.starts_with(|c: char| c.is_ascii_digit())
                && !line.starts_with("[New")
                && !line.ends_with("exited]")
            {
                self.current = None;
            }
            self.frame = Some((None, 0, line.into()));
        } else if let Some((depth, frame)) = line.strip_prefix('#').and_then(leading_decimal) {
            self.frame = Some((self.current, depth, frame.trim().into()));
        } else if let Some(name) = line.strip_prefix("Dump of assembler code") {
            self.listing = Listing::open(after(name, "for function").map(|name| name.trim_end_matches(':')));
        } else if let Some(pc) = printed_pc(line).filter(|_| self.is_printing_pc) {
            let wave = &mut out.snapshot.waves[self.current?];
            wave.pc = wave.pc.or(Some(pc));
        } else if line.starts_with("(gdb)") || line.starts_with("(rocgdb)") {
            // With -q, gdb does not say which thread each value is of.
            self.is_printing_pc = line.ends_with(" $pc") && !line.contains(" -q");
        } else if line == "End of assembler dump." {
            self.listing = Listing::default();
        } else if let Some(marked) = self.listing.take_instruction(line, out) {
            if let Some(index) = self.current {
                let wave = &mut out.snapshot.waves[index];
                wave.pc = wave.pc.or(marked.map(Address));
            }
        } else if !["Id ", "Thread ", "Program "].iter().any(|start| line.starts_with(start)) {
            return self.listing.take_source(line, out).or_else(|| take_wave_detail(self.current?, line, out));
        }
        Some(())
    }
}

fn stop(index: usize, cause: String, out: &mut Collector) {
    let (state, reason) = match cause.as_str() {
        "SIGSEGV" | "SIGBUS" => (State::MemoryFault, StopReason::Fault),
        "SIGILL" => (State::IllegalInstruction, StopReason::IllegalInstruction),
        "SIGABRT" | "SIGTRAP" => (State::Trapped, StopReason::Trap),
        "SIGFPE" => (State::Exception, StopReason::Trap),
        signal if signal.starts_with("SIG") => return,
        _ => (State::Breakpoint, StopReason::Breakpoint),
    };
    out.snapshot.waves[index].state = Some(state);
    out.snapshot.stop = Some(Stop { reason, detail: Some(cause), wave: Some(index), lane: None });
}

/// The source line under a frame, or a line of `info registers`.
fn take_wave_detail(index: usize, line: &str, out: &mut Collector) -> Option<()> {
    let wave = &mut out.snapshot.waves[index];
    if let Some((number, _)) = leading_decimal::<u32>(line) {
        let file = wave.stack.iter().find(|frame| frame.line == Some(number))?.file.clone()?;
        return take_numbered_line(&file, line, out).map(drop);
    }
    let (name, value) = line.split_once([' ', '\t'])?;
    let value = value.trim_ascii_start();
    if let Some(list) = value.strip_prefix('{') {
        let mut lanes = Vec::new();
        for item in list.strip_suffix('}')?.split(',').take(65) {
            let (word, rest) = leading_hex(item.trim().strip_prefix("0x")?)?;
            lanes.extend(std::iter::repeat_n(word as u32, scan::decimal_after(rest, "repeats").unwrap_or(1).min(65)));
        }
        cells::set_vector(wave, name, &lanes)?;
        wave.wave_size = Some(lanes.len() as u8);
        wave.registers.family = if lanes.len() == 32 { Family::Gfx1030 } else { Family::Gfx9 };
        return Some(());
    }
    // The value is given twice, so the first is whole.
    let (value, _) = leading_hex(value.strip_prefix("0x")?).filter(|(_, rest)| !rest.is_empty())?;
    cells::set_scalar(wave, name, value).then_some(())
}
