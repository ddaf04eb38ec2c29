//! The session's end of the socket to one process.
//!
//! A closed socket does not show that a process has ended: it may have closed all its descriptors, and then it connects
//! again when it has more to say. So it is kept until the system says that it is gone.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::process::{Pid, PidfdFlags, pidfd_open};
use wavetrap_model::{Finding, Report};
use wavetrap_system::Progress;

use crate::process::{Process, Tuning, with_prefix, with_process};
use crate::protocol::{Channel, Client, Message, Settings, VERSION};
use crate::viewer::Viewer;

pub(crate) struct Connection {
    channel: Option<Channel>,
    client: Client,
    /// Can be read once the process has ended. `None` before Linux 5.3, and for another namespace of process ids.
    ending: Option<OwnedFd>,
    pub process: Process,
}

/// Where the messages of all processes go.
pub(crate) struct Audience<'a> {
    pub settings: &'a Settings,
    pub viewer: &'a mut dyn Viewer,
    /// The findings that the user has seen.
    pub shown: Vec<Finding>,
}

impl Connection {
    pub fn new(channel: Channel, client: Client, process: Process) -> Connection {
        let ending = (channel.peer() == Some(process.id)).then(|| ending_of(process.id)).flatten();
        Connection { channel: Some(channel), client, ending, process }
    }

    /// Whether this connection is known to be with that client of the same process.
    pub fn is_with(&self, channel: &Channel, client: Client) -> bool {
        self.client == client && self.ending.is_some() && channel.peer() == Some(self.process.id)
    }

    /// Takes what is left in the old socket, and goes on with `channel`.
    pub fn replace_channel(&mut self, channel: Option<Channel>, audience: &mut Audience) {
        self.channel.iter().for_each(Channel::refuse_more);
        while self.channel.is_some() {
            self.listen(audience);
        }
        self.channel = channel;
    }

    /// What must be readable before [`Connection::listen`].
    pub fn awaited(&self) -> Option<BorrowedFd<'_>> {
        self.channel.as_ref().map(Channel::socket).or(self.ending.as_ref().map(AsFd::as_fd))
    }

    /// Whether messages have been read from the socket that are still to be taken.
    pub fn has_more(&self) -> bool {
        self.channel.as_ref().is_some_and(Channel::has_more)
    }

    /// Takes what has arrived. Gives false when the process has gone.
    pub fn listen(&mut self, audience: &mut Audience) -> bool {
        while let Some(channel) = &mut self.channel {
            match channel.receive() {
                Ok(Some(message)) => self.take(message, audience),
                ended => {
                    if let Err(error) = ended {
                        self.fail(different_builds(&error), audience);
                    }
                    self.channel = None;
                    return self.ending.is_some();
                }
            }
            if !self.has_more() {
                return true;
            }
        }
        false
    }

    /// Answers [`Message::Hello`].
    pub fn welcome(&mut self, version: &str, submitted: PathBuf, audience: &mut Audience) {
        self.process.owes_leak_check = self.client == Client::Runtime && audience.settings.options.checks_leaks;
        self.answer(Settings { submitted, ..settings_for(&self.process, audience.settings) });
        if version != VERSION {
            self.fail(format!("the runtime library has version {version}, and not {VERSION}"), audience);
        }
    }

    /// An answer that cannot be sent needs no handling: the next read finds that the process has gone.
    fn answer(&mut self, value: impl serde::Serialize) {
        let _ = self.channel.as_mut().map(|channel| channel.send(&[value]));
    }

    fn take(&mut self, message: Message, audience: &mut Audience) {
        let process = &mut self.process;
        match message {
            Message::Hello { .. } => {}
            Message::Chose { chip, reason } => audience.viewer.chose(process, &chip, &reason),
            Message::Began { kernel } => {
                process.begun += 1;
                process.running.push(kernel);
            }
            Message::Progress { kernel, groups_finished, groups, instructions, elapsed } => {
                audience.viewer.progress(Progress { kernel: &kernel, groups_finished, groups, instructions, elapsed });
            }
            Message::Stopped(snapshot) => audience.viewer.stopped(process, &snapshot),
            Message::Report(report) => {
                process.update(*report, audience.settings.lists_dispatches);
                // A running kernel's findings wait for their final counts.
                if process.running.is_empty() {
                    audience.show_findings(process);
                }
            }
            Message::Ended { kernel, is_checked } => {
                process.end_dispatch(kernel, is_checked);
                audience.show_findings(process);
            }
            Message::Warning(text) => self.note(text, false, audience),
            Message::Failure(text) => self.fail(text, audience),
            Message::Unsaved(text) => self.note(text, true, audience),
            Message::NoCode(text) => {
                process.lack_of_code = Some(text.clone());
                self.note(text, false, audience);
            }
            Message::LeaksChecked => process.owes_leak_check = false,
            Message::Profile(text) => process.profile = text,
            Message::Tuned { tried, offered } => process.tuning.add(Tuning { tried, offered }),
            Message::Goodbye => self.ending = None,
            Message::Flush => self.answer(()),
        }
    }

    fn fail(&mut self, problem: String, audience: &mut Audience) {
        self.process.gaps.add(&problem, 1);
        self.note(problem, true, audience);
    }

    fn note(&mut self, problem: String, is_failure: bool, audience: &mut Audience) {
        audience.viewer.problem(&self.process, &problem, is_failure);
        self.process.has_failed |= is_failure;
        self.process.problems.push(problem);
    }

    pub fn close(mut self, submitted: u64, audience: &mut Audience) -> Process {
        audience.show_findings(&mut self.process);
        self.process.close(submitted);
        audience.viewer.ended(&self.process);
        self.process
    }
}

impl Audience<'_> {
    /// Those whose cause no process has shown yet.
    fn show_findings(&mut self, process: &mut Process) {
        let known = self.shown.len();
        let findings = &process.report.findings;
        if findings.len() > process.findings_shown {
            let directory = &process.report.directory;
            let report_of = |findings| Report { findings, directory: directory.clone(), ..Report::default() };
            let reports = vec![report_of(std::mem::take(&mut self.shown)), report_of(findings.clone())];
            self.shown = Report::merge(reports).findings;
        }
        process.findings_shown = findings.len();
        self.viewer.found(process, self.shown.get(known..).unwrap_or_default());
    }
}

pub(crate) fn different_builds(error: &io::Error) -> String {
    format!("the runtime library and this command are of different builds ({error})")
}

/// A process saves its own statistics and capture. Unless `%p` keeps them apart, all but the first get their id as a prefix.
fn settings_for(process: &Process, common: &Settings) -> Settings {
    let mut settings = common.clone();
    for path in settings.options.own_files() {
        if process.rank > 0 && with_process(path, process.id).is_none() {
            *path = with_prefix(path, &process.id.to_string());
        }
    }
    settings
}

fn ending_of(id: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(id.try_into().ok()?)?, PidfdFlags::empty()).ok()
}
