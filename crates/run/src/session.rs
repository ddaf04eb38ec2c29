//! One run of a program: starts it, and listens until it and every process that uses the runtime have ended.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, kill_process};

use crate::connection::{Audience, Connection, different_builds};
use crate::counters::Counter;
use crate::environment::Folder;
use crate::error::Error;
use crate::input::Input;
use crate::library::Library;
use crate::machine::Machine;
use crate::process::{Process, Totals};
use crate::protocol::{Channel, Message, Settings};
use crate::signals::Signals;
use crate::stragglers;
use crate::viewer::Viewer;

/// How long processes may outlast the program before the user is told what we wait for.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub(crate) struct Ending {
    pub status: ExitStatus,
    pub totals: Totals,
}

pub(crate) struct Session<'a> {
    program: Child,
    input: &'a mut Input,
    listener: UnixListener,
    connections: Vec<Connection>,
    totals: Totals,
    /// Whether the user has told the program to end.
    is_cancelled: bool,
    folder: Folder,
    /// Last, so that the folder is gone before a signal can end us.
    signals: Signals,
}

impl<'a> Session<'a> {
    /// Call this before other threads are started: they would take the signals that are to be passed on.
    pub fn start(
        library: &Library,
        machine: &Machine,
        name: &OsStr,
        words: &[OsString],
        input: &'a mut Input,
    ) -> Result<Self, Error> {
        let signals = Signals::catch()?;
        let folder = Folder::new(library).map_err(Error::Folder)?;
        machine.save(folder.path()).map_err(Error::Folder)?;
        let listener = UnixListener::bind(folder.socket()).map_err(Error::Folder)?;
        let mut command = Command::new(name);
        folder.apply_to(command.args(words).stdin(input.for_next_run().map_err(Error::Input)?));
        signals.prepare(&mut command);
        let failure = |error| Error::Program { program: name.display().to_string(), problem: explain(name, &error) };
        let program = if is_code_object(name) { Err(ErrorKind::InvalidData.into()) } else { command.spawn() };
        let program = program.map_err(failure)?;
        let connections = Vec::new();
        let totals = Totals::default();
        Ok(Session { program, input, listener, connections, totals, is_cancelled: false, folder, signals })
    }

    pub fn watch(mut self, settings: &Settings, viewer: &mut dyn Viewer) -> Result<Ending, Error> {
        let audience = &mut Audience { settings, viewer, shown: Vec::new() };
        let mut status = None;
        let mut timeout = None;
        let mut passed_on = None;
        let mut idle_since = None;
        loop {
            let is_idle = status.is_some() && self.connections.is_empty();
            idle_since = is_idle.then(|| idle_since.unwrap_or_else(Instant::now));
            let stragglers = if is_idle && !self.is_cancelled { self.folder.users() } else { Vec::new() };
            let is_patient = idle_since.is_some_and(|since| since.elapsed() < stragglers::PATIENCE);
            let is_over = is_idle && (stragglers.is_empty() || !is_patient);
            let wait = match (is_over, is_idle) {
                (true, _) => Some(Duration::ZERO),
                (_, true) => Some(stragglers::GLANCE),
                _ => timeout,
            };
            let own =
                [Some(readable(self.signals.as_fd())), Some(readable(self.listener.as_fd())), self.input.awaited()];
            let others = self.connections.iter().map(|connection| connection.awaited().map(readable));
            let ready = poll(own.into_iter().chain(others).collect(), wait)?;
            let [has_signal, has_caller, has_input] = [ready[0], ready[1], ready[2]];
            let has_news = &ready[3..];
            if has_caller {
                // This comes first, since a process may have called again and then ended.
                self.accept(audience)?;
            } else if let Some(status) = status.filter(|_| is_over) {
                stragglers.into_iter().for_each(|id| stragglers::account_for(id, &mut self.totals.report));
                return Ok(self.end(status, audience));
            } else {
                for index in (0..has_news.len()).rev().filter(|&index| has_news[index]) {
                    if !self.connections[index].listen(audience) {
                        self.close(index, audience);
                    }
                }
            }
            if has_input {
                self.input.advance().map_err(Error::Input)?;
            }
            if !ready.contains(&true) && !is_idle {
                self.connections.iter().for_each(|connection| audience.viewer.waiting_for(&connection.process));
                timeout = None;
            }
            let signal = has_signal.then(|| self.signals.next()).transpose()?;
            self.is_cancelled |= signal.as_ref().is_some_and(|signal| signal.is_to_end());
            match signal {
                Some(signal) if signal.number == Signal::CHILD => {
                    status = self.program.try_wait()?;
                    timeout = status.map(|_| QUIET_TIME);
                    // A shell or a test driver that is told to end leaves its children running.
                    if let Some(signal) = passed_on.take_if(|_| status.is_some()) {
                        self.folder.signal_users(signal);
                    }
                }
                Some(signal) if status.is_some() => {
                    self.folder.signal_users(if signal.is_to_end() { Signal::KILL } else { signal.number });
                    let abandoned = self.connections.len() as u64;
                    self.totals.gaps.add("a signal ended the wait for a process that outlived the program", abandoned);
                    (0..self.connections.len()).for_each(|_| self.close(0, audience));
                }
                Some(signal) if !signal.is_from_keyboard => {
                    let _ = kill_process(Pid::from_child(&self.program), signal.number);
                    passed_on = signal.is_to_end().then_some(signal.number).or(passed_on);
                }
                _ => {}
            }
        }
    }

    /// A process speaks as soon as it has connected.
    fn accept(&mut self, audience: &mut Audience) -> io::Result<()> {
        let mut channel = Channel::new(self.listener.accept()?.0);
        let (version, id, program, client, is_back) = match channel.receive() {
            Ok(Some(Message::Hello { version, id, program, client, is_back })) => {
                (version, id, program, client, is_back)
            }
            Ok(_) => return Ok(()),
            Err(error) => {
                self.fail(different_builds(&error), audience);
                return Ok(());
            }
        };
        let index = match self.connections.iter().position(|connection| connection.is_with(&channel, client)) {
            Some(index) if is_back => {
                self.connections[index].replace_channel(Some(channel), audience);
                index
            }
            before_exec => {
                if let Some(index) = before_exec {
                    self.connections[index].replace_channel(None, audience);
                    self.close(index, audience);
                }
                let process = Process::new(id, program, self.totals.processes + self.connections.len());
                self.connections.iter_mut().for_each(|other| other.process.has_company = true);
                self.connections.push(Connection::new(channel, client, process));
                self.connections.len() - 1
            }
        };
        let connection = &mut self.connections[index];
        if !is_back {
            let submitted = Counter::Submitted(connection.process.rank);
            submitted.create(&self.folder.socket())?;
            connection.welcome(&version, submitted.path(&self.folder.socket()), audience);
        } else if connection.has_more() && !connection.listen(audience) {
            self.close(index, audience);
        }
        Ok(())
    }

    fn close(&mut self, index: usize, audience: &mut Audience) {
        let connection = self.connections.remove(index);
        let submitted = Counter::Submitted(connection.process.rank).take(&self.folder.socket());
        self.totals.add(connection.close(submitted, audience));
    }

    fn fail(&mut self, problem: String, audience: &mut Audience) {
        audience.viewer.problem(&Process::default(), &problem, true);
        self.totals.gaps.add(&problem, 1);
        self.totals.report.notes.push(problem);
        self.totals.has_failed = true;
    }

    fn end(mut self, status: ExitStatus, audience: &mut Audience) -> Ending {
        let forked = Counter::Forked.take(&self.folder.socket());
        self.totals
            .gaps
            .add("a process that was forked after hsa_init asked for the GPU, and its work did not run", forked);
        if Counter::Unheard.take(&self.folder.socket()) > 0 {
            let problem = "a process had no connection to wavetrap and could not open another, so its later \
                           dispatches and findings are not counted; it printed those findings itself";
            self.fail(problem.into(), audience);
        }
        Ending { status, totals: self.totals }
    }
}

fn readable(file: BorrowedFd) -> PollFd {
    PollFd::from_borrowed_fd(file, PollFlags::IN)
}

/// Which of the entries are ready. None of them after the timeout.
fn poll(entries: Vec<Option<PollFd>>, timeout: Option<Duration>) -> io::Result<Vec<bool>> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    let mut present: Vec<PollFd> = entries.iter().flatten().cloned().collect();
    retry_on_intr(|| rustix::event::poll(&mut present, timeout.as_ref()))?;
    let mut are_ready = present.iter().map(|entry| !entry.revents().is_empty());
    Ok(entries.iter().map(|entry| entry.is_some() && are_ready.next() == Some(true)).collect())
}

/// The C library would hand such a file to the shell as a script.
fn is_code_object(name: &OsStr) -> bool {
    const AMDGPU: [u8; 2] = 224u16.to_le_bytes();
    let path = Path::new(name);
    let mut header = [0; 20];
    let read = |mut file| io::Read::read_exact(&mut file, &mut header);
    let is_read = path.is_file() && std::fs::File::open(path).and_then(read).is_ok();
    is_read && header.starts_with(b"\x7fELF") && header.ends_with(&AMDGPU)
}

fn explain(name: &OsStr, error: &io::Error) -> String {
    let path = Path::new(name);
    let has_folder = name.as_encoded_bytes().contains(&b'/');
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
