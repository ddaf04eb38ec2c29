//! One run of a program: starts it, and listens until it and every process that uses the runtime have ended.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

use wavetrap_device::Progress;
use wavetrap_model::{Finding, Report, Snapshot};

use crate::environment::Folder;
use crate::signals::Signals;
use crate::{Channel, Error, Library, Message, Process, Settings, Totals, VERSION, with_process};

/// How long processes may outlast the program before the user is told what we wait for.
const QUIET_MILLISECONDS: i32 = 1000;

/// Shows what the processes have to say, as it happens.
pub trait Watcher {
    /// The program is about to run on this one of several targets.
    fn begins(&mut self, target: &str);
    fn progress(&mut self, progress: Progress);
    fn stopped(&mut self, process: &Process, snapshot: &Snapshot);
    /// A dispatch has ended, or the process. These findings are new, to every process.
    fn found(&mut self, process: &Process, findings: &[Finding]);
    fn problem(&mut self, process: &Process, message: &str, is_failure: bool);
    /// The program has ended, and this process of it has not.
    fn waiting_for(&mut self, process: &Process);
    fn ended(&mut self, process: &Process);
}

pub struct Ending {
    pub status: ExitStatus,
    pub totals: Totals,
}

struct Connection {
    channel: Channel,
    process: Process,
}

/// The findings that the user has seen, from all processes.
#[derive(Default)]
struct Shown(Vec<Finding>);

pub struct Session {
    settings: Settings,
    program: Child,
    listener: UnixListener,
    connections: Vec<Connection>,
    totals: Totals,
    shown: Shown,
    folder: Folder,
    /// Last, so that the folder is gone before a signal can end us.
    signals: Signals,
}

impl Session {
    /// Call this before other threads are started: they would take the signals that are to be passed on.
    pub fn start(library: &Library, settings: Settings, name: &OsStr, words: &[OsString]) -> Result<Session, Error> {
        let signals = Signals::catch()?;
        let folder = Folder::new(library).map_err(Error::Folder)?;
        let listener = UnixListener::bind(folder.socket()).map_err(Error::Folder)?;
        let mut command = Command::new(name);
        folder.apply_to(command.args(words));
        signals.prepare(&mut command);
        let failure = |error| Error::Program { program: name.display().to_string(), problem: explain(name, &error) };
        let program = if is_code_object(name) { Err(ErrorKind::InvalidData.into()) } else { command.spawn() };
        let (program, connections, totals) = (program.map_err(failure)?, Vec::new(), Totals::default());
        Ok(Session { settings, program, listener, connections, totals, shown: Shown::default(), folder, signals })
    }

    pub fn watch(mut self, watcher: &mut dyn Watcher) -> Result<Ending, Error> {
        let (mut status, mut timeout, mut passed_on) = (None, -1, None);
        loop {
            if let Some(status) = status.filter(|_| self.connections.is_empty()) {
                return Ok(Ending { status, totals: self.totals });
            }
            let channels = self.connections.iter().map(|connection| connection.channel.as_raw_fd());
            let ready =
                poll([self.signals.as_raw_fd(), self.listener.as_raw_fd()].into_iter().chain(channels), timeout)?;
            if !ready.contains(&true) {
                self.connections.iter().for_each(|connection| watcher.waiting_for(&connection.process));
                timeout = -1;
            }
            for index in (0..self.connections.len()).rev().filter(|index| ready[2 + index]) {
                if !self.connections[index].listen(&self.settings, &mut self.shown, watcher) {
                    self.close(index, watcher);
                }
            }
            if ready[1] {
                let process = Process::new(self.totals.processes + self.connections.len());
                self.connections.iter_mut().for_each(|other| other.process.has_company = true);
                self.connections.push(Connection { channel: Channel::new(self.listener.accept()?.0), process });
            }
            match ready[0].then(|| self.signals.next()).transpose()? {
                Some(signal) if signal.number == libc::SIGCHLD => {
                    status = self.program.try_wait()?;
                    timeout = if status.is_some() { QUIET_MILLISECONDS } else { -1 };
                    // A shell or a test driver that is told to end leaves its children running.
                    if let Some(signal) = passed_on.take_if(|_| status.is_some()) {
                        self.folder.signal_users(signal);
                    }
                }
                Some(signal) if status.is_some() => {
                    self.folder.signal_users(if signal.is_to_end() { libc::SIGKILL } else { signal.number });
                    (0..self.connections.len()).for_each(|_| self.close(0, watcher));
                }
                Some(signal) if !signal.is_from_keyboard => {
                    // SAFETY: the program has not been waited for, so the id is still its own.
                    unsafe { libc::kill(self.program.id() as i32, signal.number) };
                    passed_on = signal.is_to_end().then_some(signal.number).or(passed_on);
                }
                _ => {}
            }
        }
    }

    fn close(&mut self, index: usize, watcher: &mut dyn Watcher) {
        let mut connection = self.connections.remove(index);
        connection.show_findings(&mut self.shown, watcher);
        connection.process.close();
        watcher.ended(&connection.process);
        self.totals.add(connection.process);
    }
}

impl Connection {
    /// Takes what has arrived. Gives false when the process has gone.
    fn listen(&mut self, settings: &Settings, shown: &mut Shown, watcher: &mut dyn Watcher) -> bool {
        loop {
            match self.channel.receive() {
                Ok(Some(message)) => self.take(message, settings, shown, watcher),
                Ok(None) => return false,
                Err(error) => {
                    self.note(
                        format!("the runtime library and this command are of different builds ({error})"),
                        true,
                        watcher,
                    );
                    return false;
                }
            }
            if !self.channel.has_more() {
                return true;
            }
        }
    }

    /// An answer that cannot be sent needs no handling: the next read finds that the process has gone.
    fn take(&mut self, message: Message, settings: &Settings, shown: &mut Shown, watcher: &mut dyn Watcher) {
        let process = &mut self.process;
        match message {
            Message::Hello { version, id, program } => {
                (process.id, process.program) = (id, program);
                let _ = self.channel.send(&[settings_for(process, settings)]);
                if version != VERSION {
                    self.note(format!("the runtime library has version {version}, and not {VERSION}"), true, watcher);
                }
            }
            Message::Began { kernel } => process.running.push(kernel),
            Message::Progress { kernel, groups_finished, groups, instructions, elapsed } => {
                watcher.progress(Progress { kernel: &kernel, groups_finished, groups, instructions, elapsed });
            }
            Message::Stopped(snapshot) => watcher.stopped(process, &snapshot),
            Message::Report(report) => {
                process.update(*report, settings.lists_dispatches);
                // A running kernel's findings wait for their final counts.
                if process.running.is_empty() {
                    self.show_findings(shown, watcher);
                }
            }
            Message::Ended { kernel, is_checked } => {
                process.end_dispatch(kernel, is_checked);
                self.show_findings(shown, watcher);
            }
            Message::Warning(text) => self.note(text, false, watcher),
            Message::Failure(text) => self.note(text, true, watcher),
            Message::Profile(text) => process.profile = text,
            Message::Flush => drop(self.channel.send(&[()])),
        }
    }

    fn note(&mut self, problem: String, is_failure: bool, watcher: &mut dyn Watcher) {
        watcher.problem(&self.process, &problem, is_failure);
        self.process.has_failed |= is_failure;
        self.process.problems.push(problem);
    }

    fn show_findings(&mut self, shown: &mut Shown, watcher: &mut dyn Watcher) {
        let findings = &self.process.report.findings;
        watcher
            .found(&self.process, if findings.len() > self.process.findings_shown { shown.add(findings) } else { &[] });
        self.process.findings_shown = findings.len();
    }
}

impl Shown {
    /// Takes all findings of one process, and gives those whose cause no process has shown yet.
    fn add(&mut self, findings: &[Finding]) -> &[Finding] {
        let (known, report) = (self.0.len(), |findings| Report { findings, ..Report::default() });
        self.0 = Report::merge(vec![report(std::mem::take(&mut self.0)), report(findings.to_vec())]).findings;
        self.0.get(known..).unwrap_or_default()
    }
}

/// A process saves its own statistics and capture. Unless `%p` keeps them apart, all but the first get their id as a prefix.
fn settings_for(process: &Process, common: &Settings) -> Settings {
    let mut settings = common.clone();
    for path in settings.options.own_files() {
        if process.rank > 0 && with_process(path, process.id).is_none() {
            path.set_file_name(format!("{}.{}", process.id, path.file_name().unwrap_or_default().display()));
        }
    }
    settings
}

/// Which of the descriptors can be read. None of them after the timeout.
fn poll(descriptors: impl Iterator<Item = RawFd>, milliseconds: i32) -> io::Result<Vec<bool>> {
    let mut entries: Vec<_> = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
    // SAFETY: the pointer and the length are those of one vector.
    while unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(entries.iter().map(|entry| entry.revents != 0).collect())
}

/// The C library would hand such a file to the shell as a script.
fn is_code_object(name: &OsStr) -> bool {
    const AMDGPU: [u8; 2] = 224u16.to_le_bytes();
    let (path, mut header) = (Path::new(name), [0; 20]);
    let read = |mut file| io::Read::read_exact(&mut file, &mut header);
    let is_read = path.is_file() && std::fs::File::open(path).and_then(read).is_ok();
    is_read && header.starts_with(b"\x7fELF") && header.ends_with(&AMDGPU)
}

fn explain(name: &OsStr, error: &io::Error) -> String {
    let (path, has_folder) = (Path::new(name), name.as_encoded_bytes().contains(&b'/'));
    match error.kind() {
        ErrorKind::InvalidData => {
            "it is GPU code with no host program; use `wavetrap launch`, or run `gcn-run` on it".into()
        }
        ErrorKind::NotFound if !has_folder && path.is_file() => {
            format!("it is not on PATH; write ./{}", name.display())
        }
        ErrorKind::NotFound if !has_folder => "there is no such program on PATH".into(),
        ErrorKind::NotFound if path.is_file() => "the interpreter that it names is missing".into(),
        ErrorKind::NotFound => "there is no such file; check the path, or build it first".into(),
        ErrorKind::PermissionDenied if path.is_dir() => "it is a folder; name a program in it".into(),
        ErrorKind::PermissionDenied => "it is not executable; `chmod +x` makes it so".into(),
        _ => error.to_string(),
    }
}
