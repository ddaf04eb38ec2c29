//! Waves and lanes: choosing one, and the tables of them.

use std::collections::{BTreeMap, HashMap};

use wavetrap_isa::Instruction;
use wavetrap_isa::op::{Control, Counter, Effects, LaneOp, Op, Routing};
use wavetrap_machine::lanes_of;
use wavetrap_model::{State, counted};

use super::{numbers, split};
use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::expression::address_label;
use crate::inferior::{Focus, Inferior, Thread, backtrace, triple};
use crate::live::Traps;
use crate::scan::{Cause, Scanner, search_back};
use crate::text::{ranges, short_path};

/// More waves than this are listed in groups.
const MOST_LISTED: usize = 64;

/// A lane takes no part in scalar instructions, or in spilling scalar registers. It does in a barrier.
fn is_work_of_lanes(instruction: &Instruction) -> bool {
    match instruction.op() {
        Op::Lane(LaneOp::ReadLane | LaneOp::WriteLane) => false,
        Op::Control(Control::Barrier | Control::BarrierSignal { .. } | Control::BarrierWait) => true,
        op => Effects::of(instruction, &op).routing != Routing::Scalar,
    }
}

impl Debugger {
    pub(super) fn wave_id(&self, thread: &Thread, lane: Option<usize>) -> String {
        let dispatch = self.inferior().launch_of(Some(thread.number)).map_or(1, |launch| launch.number);
        let group = triple(thread.group);
        let agent = self.agent_id();
        let Some(lane) = lane else {
            return format!("AMDGPU Wave {agent}:1:{dispatch}:{} {group}/{}", thread.number, thread.index);
        };
        let [x, y, z] = thread.work_item(lane);
        format!("AMDGPU Lane {agent}:1:{dispatch}:{}/{lane} {group}[{x},{y},{z}]", thread.number)
    }

    pub(crate) fn focus_text(&self, thread: &Thread) -> String {
        format!("thread {}, lane {} ({})", thread.number, self.focus.lane, self.wave_id(thread, Some(self.focus.lane)))
    }

    /// `function () at file:line`
    fn place_of(&self, thread: &Thread) -> String {
        let frame = backtrace(self.inferior(), thread, 1).swap_remove(0);
        match frame.line {
            Some((file, line)) => format!("{} () at {}:{line}", frame.function, short_path(&file)),
            None => format!("{} in {} ()", address_label(self.inferior(), frame.pc), frame.function),
        }
    }

    fn table(&mut self, rows: &[Vec<String>]) {
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
        for row in rows {
            let line: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:<width$} ")).collect();
            say!(self, "{}", line.trim_end());
        }
    }

    fn missing_thread(&self, number: &str) -> String {
        let total = self.inferior().launch().filter(|launch| launch.groups_not_started > 0);
        let hint = total.map(|_| format!(" It may not have started yet: try `break LOCATION thread {number}'."));
        format!("Unknown thread {number}.{}", hint.unwrap_or_default())
    }

    pub(super) fn choose_thread(&mut self, rest: &str) -> Result {
        match split(rest) {
            ("", "") => say!(self, "[Current {}]", self.focus_text(&self.thread()?)),
            ("apply", rest) => return self.apply_to_threads(rest),
            _ => {
                let thread = self.inferior().thread(self.count(rest)?).ok_or_else(|| self.missing_thread(rest))?;
                self.focus.lane = 0;
                self.focus_on(Some(thread.number), 0);
                say!(self, "[Switching to {}]", self.focus_text(&thread));
                self.show_selected_frame();
            }
        }
        Ok(())
    }

    pub(super) fn choose_lane(&mut self, rest: &str) -> Result {
        let thread = self.thread()?;
        let active = self.inferior().active_lanes(&thread);
        match split(rest) {
            ("", "") => say!(self, "[Current {}]", self.focus_text(&thread)),
            ("apply", rest) => return self.apply_to_lanes(rest),
            _ => {
                let lane = self.count(rest)?;
                if lane >= thread.lanes as u64 {
                    fail!("Lane {lane} does not exist on this thread, which has {}.", thread.lanes);
                }
                self.focus.lane = lane as usize;
                say!(self, "[Switching to {}]", self.focus_text(&thread));
                self.show_selected_frame();
                if active >> lane & 1 == 0 {
                    say!(self, "Lane {lane} is inactive here; `info lanes' says where it resumes.");
                }
            }
        }
        Ok(())
    }

    /// cuda-gdb's way to choose a work-item: `cuda block 1,0,0 thread 5`.
    pub(super) fn choose_work_item(&mut self, rest: &str) -> Result {
        let current = self.thread()?;
        let mut group = current.group;
        let mut item = current.work_item(self.focus.lane);
        let plain = rest.replace(['(', ')', ','], " ");
        let mut words = plain.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let position = match word {
                "block" => &mut group,
                "thread" => &mut item,
                _ => fail!("Write `cuda block X,Y,Z thread X,Y,Z', or only one of them."),
            };
            if words.peek().is_some_and(|next| next.parse::<u32>().is_ok()) {
                *position = [(); 3]
                    .map(|()| words.next_if(|it| it.parse::<u32>().is_ok()).map_or(0, |it| it.parse().unwrap_or(0)));
            }
        }
        let mut threads = self.inferior().threads().into_iter().filter(|thread| thread.group == group);
        let found = threads.find_map(|it| Some((lanes_of(it.launched).find(|&lane| it.work_item(lane) == item)?, it)));
        let (lane, thread) = found.ok_or(
            "No resident wave holds that work-item; a breakpoint with `if blockIdx.x == N' reaches a later one.",
        )?;
        self.focus = Focus { thread: Some(thread.number), lane, level: 0 };
        say!(self, "[Switching to {}]", self.focus_text(&thread));
        self.show_selected_frame();
        Ok(())
    }

    pub(super) fn info_cuda(&mut self, topic: &str) -> Result {
        match topic {
            "devices" => self.info_agents(),
            "kernels" => self.info_dispatches(),
            "blocks" | "warps" => self.info_threads(""),
            "lanes" | "threads" => self.info_lanes(""),
            "barriers" => self.info_barriers(),
            _ => fail!("There are devices, kernels, blocks, warps, lanes, threads and barriers."),
        }
    }

    pub(super) fn info_program(&mut self) -> Result {
        match (self.thread(), self.inferior().launch_of(self.focus.thread)) {
            (Ok(thread), Some(launch)) => {
                let kernel = launch.record.kernel;
                let place = address_label(self.inferior(), thread.pc);
                say!(self, "Dispatch {} runs {kernel}{}.\nProgram stopped at {place}.", launch.number, self.on_gpu());
            }
            _ => say!(self, "No kernel is running."),
        }
        Ok(())
    }

    fn gpu(&self) -> Option<u8> {
        self.inferior().launch()?.record.device
    }

    /// gdb counts from 1.
    fn agent_id(&self) -> u32 {
        self.gpu().map_or(1, |gpu| u32::from(gpu) + 1)
    }

    /// Empty unless the machine has several.
    pub(super) fn on_gpu(&self) -> String {
        self.gpu().map(|gpu| format!(" on GPU {gpu}")).unwrap_or_default()
    }

    pub(super) fn info_agents(&mut self) -> Result {
        let module = self.inferior().modules().first().ok_or("No agent is known yet.")?;
        let name = module.code.target().name();
        let agent = format!("*|{}|AMDGPU Agent (emulated){}|{name}", self.agent_id(), self.on_gpu());
        self.table(&[row("|Id|Target Id|Architecture"), row(&agent)]);
        Ok(())
    }

    pub(super) fn info_queues(&mut self) -> Result {
        self.thread().map_err(|_| "No queues are currently active.")?;
        self.table(&[row("|Id|Target Id|Type"), row(&format!("*|1|AMDGPU Queue {}:1|HSA", self.agent_id()))]);
        Ok(())
    }

    pub(super) fn info_dispatches(&mut self) -> Result {
        let Some(launch) = self.inferior().launch_of(self.focus.thread).filter(|_| self.focus.thread.is_some()) else {
            say!(self, "No dispatches are currently active.");
            return Ok(());
        };
        let [x, y, z] = launch.record.grid.map(u64::from);
        let [w, h, d] = launch.record.block.map(u64::from);
        let id = launch.number;
        let mut cells = row(&format!(
            "*|{id}|AMDGPU Dispatch {}:1:{id}|[{},{},{}]|[{w},{h},{d}]|[{x},{y},{z}]",
            self.agent_id(),
            x * w,
            y * h,
            z * d
        ));
        cells.push(launch.record.kernel);
        self.table(&[row("|Id|Target Id|Grid|Workgroup|Workgroups|Kernel Function"), cells]);
        Ok(())
    }

    pub(super) fn info_threads(&mut self, rest: &str) -> Result {
        let wanted = numbers(rest.trim_start_matches("-all"))?;
        let mut threads = self.inferior().threads();
        threads.retain(|it| wanted.is_empty() || wanted.iter().any(|range| range.contains(&it.number)));
        let mark = |is_focus: bool| if is_focus { "*" } else { "" }.to_owned();
        let frame = |it: &Thread| match it.state {
            State::Running | State::Breakpoint | State::Unknown => self.place_of(it),
            state => format!("{} ({state})", self.place_of(it)),
        };
        if threads.is_empty() {
            say!(self, "No threads{}.", if rest.is_empty() { "" } else { " match" });
        } else if threads.len() <= MOST_LISTED || !rest.is_empty() {
            let cells = |it: &Thread| {
                vec![
                    mark(Some(it.number) == self.focus.thread),
                    it.number.to_string(),
                    self.wave_id(it, None),
                    frame(it),
                ]
            };
            let rows: Vec<_> = [row("|Id|Target Id|Frame")].into_iter().chain(threads.iter().map(cells)).collect();
            self.table(&rows);
        } else {
            let mut groups = BTreeMap::<_, Vec<&Thread>>::new();
            threads.iter().for_each(|it| groups.entry((it.pc, it.state)).or_default().push(it));
            let mut groups: Vec<_> = groups.into_values().collect();
            groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
            let cells = |group: &Vec<&Thread>| {
                let has_focus = group.iter().any(|it| Some(it.number) == self.focus.thread);
                vec![
                    mark(has_focus),
                    group.len().to_string(),
                    frame(group[0]),
                    ranges(group.iter().map(|it| it.number)),
                ]
            };
            let rows: Vec<_> =
                [row("|Waves|Frame|Ids")].into_iter().chain(groups.iter().take(MOST_LISTED).map(cells)).collect();
            self.table(&rows);
            say!(
                self,
                "{} waves at {}; `info threads -all' lists each.",
                threads.len(),
                counted(groups.len() as u64, "place")
            );
        }
        let waiting = self.inferior().launch().map_or(0, |launch| launch.groups_not_started);
        if waiting > 0 && !threads.is_empty() {
            say!(self, "Not started yet: {}.", counted(waiting, "work-group"));
        }
        Ok(())
    }

    /// Runs ahead to see where each of these lanes next takes part, and comes back.
    fn resumptions(&mut self, number: u64, mut parked: u64) -> HashMap<usize, Thread> {
        let mut found = HashMap::new();
        if let Some(timeline) = self.subject.timeline().ok().filter(|_| parked != 0) {
            timeline.foresee(timeline.id_of(number), |timeline| {
                let Some(thread) = timeline.thread(number) else { return true };
                let line = timeline.module_at(thread.pc).map(|it| (it.code.debug_info(), thread.pc - it.base));
                if line.is_none_or(|(lines, address)| lines.is_empty() || lines.line_at(address).is_some()) {
                    // The compiler switches the lanes of an `else` on, and at once decides whether to branch.
                    let woken = timeline.active_lanes(&thread) & parked;
                    let instruction =
                        timeline.module_at(thread.pc).and_then(|it| it.instruction(thread.pc, thread.lanes));
                    if instruction.is_none_or(|instruction| is_work_of_lanes(&instruction)) {
                        found.extend(lanes_of(woken).map(|lane| (lane, thread.clone())));
                        parked &= !woken;
                    }
                }
                parked == 0
            });
        }
        found
    }

    pub(super) fn info_lanes(&mut self, rest: &str) -> Result {
        let thread = self.thread()?;
        let active = self.inferior().active_lanes(&thread);
        let shown = match rest {
            "" => thread.launched,
            "-all" => u64::MAX >> (64 - thread.lanes),
            "-active" => active,
            "-inactive" => thread.launched & !active,
            list => {
                let wanted = numbers(list)?;
                (0..thread.lanes as u64)
                    .filter(|lane| wanted.iter().any(|it| it.contains(lane)))
                    .map(|lane| 1 << lane)
                    .sum()
            }
        };
        let resumptions = self.resumptions(thread.number, shown & thread.launched & !active);
        let here = self.place_of(&thread);
        let is_live = self.subject.timeline().is_ok();
        let cells = |lane: usize| {
            let (state, place) = match resumptions.get(&lane) {
                _ if thread.launched >> lane & 1 == 0 => ("U", "<unused>".into()),
                _ if active >> lane & 1 == 1 => ("A", here.clone()),
                Some(there) => ("I", format!("resumes in {}", self.place_of(there))),
                None if is_live => ("I", "<inactive> does no more work, as far as can be seen".into()),
                None => ("I", "<inactive>".into()),
            };
            let mark = if lane == self.focus.lane { "*" } else { "" };
            vec![mark.into(), lane.to_string(), state.into(), self.wave_id(&thread, Some(lane)), place]
        };
        let rows: Vec<_> = [row("|Id|State|Target Id|Frame")].into_iter().chain(lanes_of(shown).map(cells)).collect();
        self.table(&rows);
        Ok(())
    }

    pub(super) fn info_barriers(&mut self) -> Result {
        let threads = self.inferior().threads();
        let waits = |thread: &&Thread| thread.state == State::AtBarrier;
        let mut rows = vec![row("Workgroup|Passed|Waiting|Yet to come|Barrier")];
        let groups: Vec<_> =
            threads.chunk_by(|a, b| a.group == b.group).filter(|it| it.iter().any(|it| waits(&it))).collect();
        for group in groups.iter().take(MOST_LISTED) {
            let mut places: Vec<_> = group.iter().filter(waits).map(|it| self.place_of(it)).collect();
            places.dedup();
            let ids = |waiting: bool| ranges(group.iter().filter(|it| waits(it) == waiting).map(|it| it.number));
            let passed = group[0].barriers_passed.map_or("?".into(), |count| count.to_string());
            rows.push(vec![triple(group[0].group), passed, ids(true), ids(false), places.join("; ")]);
        }
        match groups.len() {
            0 => say!(self, "No wave waits at a barrier."),
            _ => self.table(&rows),
        }
        if groups.len() > MOST_LISTED {
            say!(self, "... and {} more work-groups.", groups.len() - MOST_LISTED);
        }
        Ok(())
    }

    /// The instructions that the wave in focus has run, latest first, until `wants_more` says no.
    fn look_back(&mut self, mut wants_more: impl FnMut(u64) -> bool) -> Result {
        let thread = self.thread()?.number;
        let timeline = self.subject.timeline()?;
        let now = timeline.now();
        let follow = Some((timeline.id_of(thread), usize::MAX));
        let mut scanner = Scanner::of_traps(Traps { follow, ..Traps::default() }, &self.memo);
        search_back(
            &mut scanner,
            timeline,
            Some(thread),
            |it| matches!(it.cause, Cause::Passed(spot) if !wants_more(spot.pc)),
        )?;
        timeline.seek(now)
    }

    /// Loads complete at once in the emulator, so this is worked out from the instructions that the wave has run.
    pub(super) fn info_waits(&mut self) -> Result {
        const MOST_LOOKED_BACK: usize = 4096;
        let thread = self.thread()?;
        let mut trail = Vec::new();
        self.look_back(|pc| {
            trail.push(pc);
            trail.len() < MOST_LOOKED_BACK
        })?;
        let mut pending = Counter::ALL.map(|_| Vec::new());
        let mut target = None;
        for (pc, instruction) in trail.into_iter().rev().filter_map(|pc| Some((pc, self.instruction_at(pc)?))) {
            let op = Op::of(&instruction);
            let own = *target.insert(instruction.target);
            for (counter, pending) in Counter::ALL.into_iter().zip(&mut pending) {
                pending.extend(Effects::of(&instruction, &op).counters.contains(&counter).then_some(pc));
                let allowed = if let Op::Control(Control::Wait(waits)) = op { waits.get(counter) } else { None };
                pending.drain(..pending.len().saturating_sub(allowed.unwrap_or(counter.limit(own)).into()));
            }
        }
        if thread.state == State::AtBarrier {
            say!(self, "Thread {} waits at a barrier.", thread.number);
        }
        let Some(target) = target.filter(|_| pending.iter().any(|list| !list.is_empty())) else {
            say!(self, "No memory operations are outstanding.");
            return Ok(());
        };
        for (counter, pending) in Counter::ALL.into_iter().zip(pending).filter(|(_, pending)| !pending.is_empty()) {
            say!(self, "{}: {} outstanding, oldest first", counter.name(target), pending.len());
            for pc in pending {
                say!(self, "   {}:\t{}", address_label(self.inferior(), pc), self.describe_instruction(pc));
            }
        }
        Ok(())
    }
}

fn row(cells: &str) -> Vec<String> {
    cells.split('|').map(String::from).collect()
}
