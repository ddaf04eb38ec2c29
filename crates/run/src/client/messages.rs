//! What the process tells `wavetrap run`. With no socket to it, findings and problems go straight to standard error.

use std::collections::BTreeSet;
use std::env;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use wavetrap_report::{Style, clean, write_finding};
use wavetrap_system::{Checks, Options, System};

use super::socket::Socket;
use crate::protocol::{Client, Message, SOCKET_VARIABLE, Settings};

/// A program that repeats a mistake with ever new addresses must not drown the findings.
const MOST_WARNINGS: usize = 50;

static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { socket: None, said: BTreeSet::new(), findings: 0 });

static HAS_TOLD_OF_FAILURE: AtomicBool = AtomicBool::new(false);

struct Outbox {
    socket: Option<Socket>,
    said: BTreeSet<String>,
    /// How many have been passed on.
    findings: usize,
}

pub fn connect(client: Client) -> Settings {
    let greet = |path: std::ffi::OsString| {
        let (socket, settings) = Socket::open(path.into(), client)?;
        OUTBOX.lock().socket = Some(socket);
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
    OUTBOX.lock().send(vec![message]);
}

/// Returns once the user has seen it, after all that the program has printed.
pub fn show(message: Message) {
    flush_program_output();
    OUTBOX.lock().send(vec![message, Message::Flush]);
}

/// Says it once.
pub fn warn(text: String) {
    let said = &mut OUTBOX.lock();
    if said.said.len() < MOST_WARNINGS && said.said.insert(text.clone()) {
        said.send(vec![Message::Warning(text), Message::Flush]);
    }
}

pub fn fail(text: String) {
    let outbox = &mut OUTBOX.lock();
    if outbox.said.insert(text.clone()) {
        outbox.send(vec![Message::Failure(text), Message::Flush]);
    }
}

/// Whether the run fails already because the process has no code for the chip, or because something could not be run.
pub fn has_told_of_failure() -> bool {
    HAS_TOLD_OF_FAILURE.load(Relaxed)
}

/// For a process that goes on without the session.
pub fn leave() {
    let outbox = &mut OUTBOX.lock();
    outbox.send(vec![Message::Goodbye, Message::Flush]);
    outbox.socket = None;
}

/// For the end of the process: what copies have changed in the report since the last dispatch, and the statistics.
pub fn conclude(system: &System, style: Style) {
    report_last(system);
    let Some(statistics) = system.statistics() else { return };
    for path in &system.options.statistics.files {
        if let Err(error) = statistics.save(path) {
            show(Message::Unsaved(format!("cannot write {}: {error}", path.display())));
        }
    }
    let mut profiles = Vec::new();
    if statistics.write_profiles(&mut profiles, style).is_ok() {
        send(Message::Profile(String::from_utf8_lossy(&profiles).into_owned()));
    }
}

fn report_last(system: &System) {
    let outbox = &mut OUTBOX.lock();
    outbox.send(vec![Message::Report(system.take_update().into())]);
    outbox.findings = system.findings.count();
}

/// Passes on what is new in the system's report, and then `ended`. Without that, only new findings are worth
/// it, or a capture that may have been saved before the kernel began.
pub fn report(system: &System, ended: Option<Message>) {
    let has_news = system.findings.count() > OUTBOX.lock().findings;
    if has_news {
        flush_program_output();
    } else if ended.is_none() && system.options.capture.as_ref().is_none_or(|capture| capture.waits_for_finding) {
        return;
    }
    let outbox = &mut OUTBOX.lock();
    let count = system.findings.count();
    let update = system.take_update();
    let flush = (!update.findings.is_empty()).then_some(Message::Flush);
    outbox.send([Message::Report(update.into())].into_iter().chain(ended).chain(flush).collect());
    outbox.findings = count;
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

impl Outbox {
    fn send(&mut self, messages: Vec<Message>) {
        if messages.iter().any(|message| matches!(message, Message::Failure(_) | Message::NoCode(_))) {
            HAS_TOLD_OF_FAILURE.store(true, Relaxed);
        }
        if self.socket.as_mut().is_some_and(|socket| socket.send(&messages)) {
            return;
        }
        let mut out = io::stderr();
        let style = Style::of(&io::stderr());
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
