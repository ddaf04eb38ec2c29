//! One command for many waves, lanes or frames.

use std::ops::RangeInclusive;

use wavetrap_machine::lanes_of;

use super::{numbers, split};
use crate::debugger::{Debugger, say};
use crate::error::{Result, fail};
use crate::inferior::{Focus, Thread};
use crate::interrupt::is_interrupted;

/// Waves, their lanes, and their frames.
const MOST_NESTED: usize = 3;

/// `all|N... [FLAG...] COMMAND`
#[derive(Default)]
struct Application<'a> {
    /// Empty for `all`.
    ranges: Vec<RangeInclusive<u64>>,
    flags: Vec<&'a str>,
    command: &'a str,
}

impl<'a> Application<'a> {
    fn parse(text: &'a str) -> Result<Application<'a>> {
        let mut it = Application { command: text, ..Application::default() };
        let mut is_all = false;
        loop {
            let (word, rest) = split(it.command);
            match word {
                "all" if !is_all => is_all = true,
                "-all" | "-active" | "-inactive" | "-ascending" | "-q" | "-s" | "-c" => {
                    is_all |= word.len() > 2;
                    it.flags.push(word);
                }
                _ if word.starts_with(|c: char| c.is_ascii_digit()) => it.ranges.extend(numbers(word)?),
                _ => break,
            }
            it.command = rest.trim_start_matches(',').trim_start();
        }
        if !is_all && it.ranges.is_empty() || it.command.is_empty() {
            fail!("Write `apply all COMMAND', or numbers in place of `all'.");
        } else if it.command.matches("apply").count() >= MOST_NESTED {
            fail!("`apply' can be nested {MOST_NESTED} deep.");
        }
        Ok(it)
    }

    fn names(&self, number: u64) -> bool {
        self.ranges.is_empty() || self.ranges.iter().any(|range| range.contains(&number))
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.contains(&flag)
    }
}

impl Debugger {
    pub(super) fn apply_to_threads(&mut self, rest: &str) -> Result {
        let application = Application::parse(rest)?;
        let each = |it: Thread| {
            let lane = lanes_of(self.inferior().active_lanes(&it)).next().unwrap_or(0);
            let title = format!("\nThread {} ({}):", it.number, self.wave_id(&it, None));
            (Focus { thread: Some(it.number), lane, level: 0 }, title)
        };
        let threads = self.inferior().threads().into_iter().filter(|it| application.names(it.number));
        self.apply(threads.map(each).collect(), &application)
    }

    pub(super) fn apply_to_lanes(&mut self, rest: &str) -> Result {
        let application = Application::parse(rest)?;
        let thread = self.thread()?;
        let active = self.inferior().active_lanes(&thread);
        let lanes = match (application.has("-active"), application.has("-inactive")) {
            (true, false) => active,
            (false, true) => thread.launched & !active,
            _ => thread.launched,
        };
        let each =
            |lane| (Focus { lane, ..self.focus }, format!("\nLane {lane} ({}):", self.wave_id(&thread, Some(lane))));
        self.apply(lanes_of(lanes).filter(|&lane| application.names(lane as u64)).map(each).collect(), &application)
    }

    /// As in gdb, a number is a count of the innermost frames, unless `level` stands before it.
    pub(super) fn apply_to_frames(&mut self, rest: &str) -> Result {
        let mut application = Application::parse(rest.trim_start_matches("level"))?;
        if let ([count], false) = (&application.ranges[..], rest.starts_with("level")) {
            application.ranges = vec![0..=count.end().saturating_sub(1)];
        }
        let levels = (0..self.frames()?.len()).filter(|&level| application.names(level as u64));
        self.apply(levels.map(|level| (Focus { level, ..self.focus }, self.frame_line(level))).collect(), &application)
    }

    fn apply(&mut self, each: Vec<(Focus, String)>, application: &Application) -> Result {
        let before = self.focus;
        let result = each.into_iter().take_while(|_| !is_interrupted()).try_for_each(|(focus, title)| {
            let length = self.reply.text.len();
            self.focus = focus;
            if !application.has("-q") {
                say!(self, "{title}");
            }
            match self.execute(application.command) {
                Err(_) if application.has("-s") => self.reply.text.truncate(length),
                Err(error) if application.has("-c") => say!(self, "{error}"),
                result => return result,
            }
            Ok(())
        });
        // After the waves have moved, the old focus may name a frame that has gone.
        self.focus = if self.reply.event.is_none() { before } else { self.focus };
        result
    }
}
