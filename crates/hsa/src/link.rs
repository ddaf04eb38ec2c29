//! What the process tells `wavetrap run`. With no line to it, findings and problems go straight to standard error.

use std::collections::BTreeSet;
use std::env;
use std::io::{self, Write};
use std::sync::Mutex;

use wavetrap_report::{Style, clean, write_finding};
use wavetrap_run::{Message, SOCKET_VARIABLE, Settings};
use wavetrap_system::{Checks, Device, Options};

use crate::line::Line;
use crate::lock;

/// A program that repeats a mistake with ever new addresses must not drown the findings.
const MOST_WARNINGS: usize = 50;

static LINK: Mutex<Link> = Mutex::new(Link { line: None, said: BTreeSet::new(), findings: 0 });

struct Link {
    line: Option<Line>,
    said: BTreeSet<String>,
    /// How many have been passed on.
    findings: usize,
}

pub fn connect() -> Settings {
    let greet = |path: std::ffi::OsString| {
        let (line, settings) = Line::open(path.into())?;
        lock(&LINK).line = Some(line);
        Ok(settings)
    };
    let greeted: Option<io::Result<Settings>> = env::var_os(SOCKET_VARIABLE).map(greet);
    if let Some(Err(error)) = &greeted {
        warn(format!("cannot reach `wavetrap run` ({error}), so its options and reports leave out this process"));
    }
    let alone = || Settings { options: Options { checks: Checks::ALL, ..Options::default() }, ..Settings::default() };
    let mut settings = greeted.and_then(Result::ok).unwrap_or_else(alone);
    settings.options.origin.program = env::current_exe().ok().map(|path| path.display().to_string());
    settings
}

pub fn send(message: Message) {
    lock(&LINK).send(vec![message]);
}

/// Returns once the user has seen it, after all that the program has printed.
pub fn show(message: Message) {
    flush_program_output();
    lock(&LINK).send(vec![message, Message::Flush]);
}

/// Says it once.
pub fn warn(text: String) {
    let said = &mut lock(&LINK);
    if said.said.len() < MOST_WARNINGS && said.said.insert(text.clone()) {
        said.send(vec![Message::Warning(text), Message::Flush]);
    }
}

pub fn fail(text: String) {
    let link = &mut lock(&LINK);
    if link.said.insert(text.clone()) {
        link.send(vec![Message::Failure(text), Message::Flush]);
    }
}

/// For the end of the process: what copies have changed in the report since the last dispatch.
pub fn report_last(device: &Device) {
    let link = &mut lock(&LINK);
    link.send(vec![Message::Report(device.take_update().into())]);
    link.findings = device.findings.count();
}

/// Passes on what is new in the device's report, and then `ended`. Without that, only new findings are worth
/// it, or a capture that may have been saved before the kernel began.
pub fn report(device: &Device, ended: Option<Message>) {
    let has_news = device.findings.count() > lock(&LINK).findings;
    if has_news {
        flush_program_output();
    } else if ended.is_none() && device.options.capture.as_ref().is_none_or(|capture| capture.waits_for_finding) {
        return;
    }
    let link = &mut lock(&LINK);
    let count = device.findings.count();
    let update = device.take_update();
    let flush = (!update.findings.is_empty()).then_some(Message::Flush);
    link.send([Message::Report(update.into())].into_iter().chain(ended).chain(flush).collect());
    link.findings = count;
}

pub fn flush_program_output() {
    // A thread may hold the stream while it waits for a kernel, so we cannot wait for it long.
    for _ in 0..200 {
        if try_flush_program_output() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

/// Gives false if another thread holds the stream.
pub fn try_flush_program_output() -> bool {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        fn ftrylockfile(file: *mut libc::FILE) -> i32;
        fn funlockfile(file: *mut libc::FILE);
    }
    // SAFETY: the C library's stream lives as long as the process, and is unlocked only if we locked it.
    unsafe {
        let is_ours = ftrylockfile(stdout) == 0;
        if is_ours {
            libc::fflush(stdout);
            funlockfile(stdout);
        }
        is_ours
    }
}

impl Link {
    fn send(&mut self, messages: Vec<Message>) {
        if self.line.as_mut().is_some_and(|line| line.send(&messages)) {
            return;
        }
        let (mut out, style) = (io::stderr(), Style::of(&io::stderr()));
        for message in messages {
            let _ = match message {
                Message::Warning(text) | Message::Failure(text) | Message::Unsaved(text) | Message::NoCode(text) => {
                    writeln!(out, "wavetrap: {}", clean(&text))
                }
                Message::Report(update) => {
                    let mut new = update.findings.iter().filter(|(position, _)| *position >= self.findings);
                    new.try_for_each(|(_, finding)| write_finding(&mut out, finding, style))
                }
                _ => Ok(()),
            };
        }
    }
}
