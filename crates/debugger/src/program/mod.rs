//! Debugging a whole program.
//!
//! The waves live in the program's process, so the debugger does too: the `agent` runs it on a thread there. This side
//! starts `wavetrap run`, passes requests on, and keeps the settings between processes. The socket is in a folder that
//! only the user can enter. One process is debugged at a time; others that start meanwhile run freely.

mod agent;

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

pub use agent::Agent;
use rustix::process::{Pid, Signal, getpid, kill_process, set_child_subreaper, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};
use wavetrap_code::CodeObject;
use wavetrap_run::{Channel, Janitor};

use crate::debugger::{Debugger, Settings};
use crate::error::{Error, Result};
use crate::interrupt::is_interrupted;
use crate::request::{Backend, Event, Reason, Reply, Request, Wish};
use crate::text::print;

/// The environment variable that holds the path of the debugger's socket.
pub const SOCKET_VARIABLE: &str = "WAVETRAP_DEBUGGER";
const GLANCE: Duration = Duration::from_millis(10);
/// How long `wavetrap run` gets to tidy up after its program.
const GRACE: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
enum ToAgent {
    Begin(Settings),
    Request(Request),
    Interrupt,
}

#[derive(Serialize, Deserialize)]
enum FromAgent {
    Text(String),
    Reply(Box<Reply>, Box<Settings>),
}

/// What the thread that listens on the socket has to tell.
enum News {
    Connected(Channel),
    Message(Box<FromAgent>),
    Disconnected,
}

struct Process {
    child: Child,
    news: Receiver<News>,
    agent: Option<Channel>,
    folder: tempfile::TempDir,
    _janitor: Janitor,
}

pub struct Program {
    /// `wavetrap run` with its arguments.
    command: Vec<OsString>,
    name: String,
    /// Answers while no process does.
    local: Debugger,
    process: Option<Process>,
}

fn listen(listener: &UnixListener, news: &Sender<News>, is_over: impl Fn() -> bool) -> io::Result<()> {
    let is_busy = Arc::new(AtomicBool::new(false));
    for stream in listener.incoming() {
        let stream = stream?;
        if is_over() {
            break;
        } else if is_busy.swap(true, SeqCst) {
            continue;
        }
        let _ = news.send(News::Connected(Channel::new(stream.try_clone()?)));
        let mut channel = Channel::new(stream);
        let news = news.clone();
        let is_busy = is_busy.clone();
        std::thread::spawn(move || {
            while let Ok(Some(message)) = channel.receive() {
                let _ = news.send(News::Message(message));
            }
            let _ = news.send(News::Disconnected);
            is_busy.store(false, SeqCst);
        });
    }
    Ok(())
}

/// All of them, parents first.
fn descendants(id: Pid) -> Vec<Pid> {
    let tasks = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = tasks.filter_map(|task| fs::read_to_string(task.path().join("children")).ok()).collect();
    let children =
        lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|word| Pid::from_raw(word.parse().ok()?));
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}

impl Process {
    fn start(words: &[OsString]) -> io::Result<Process> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("wavetrap-debug-").permissions(Permissions::from_mode(0o700));
        // A socket's whole path has at most 107 bytes.
        let folder = if std::env::temp_dir().as_os_str().len() < 64 {
            builder.tempdir()?
        } else {
            builder.tempdir_in("/tmp")?
        };
        let janitor = Janitor::start(folder.path(), None)?;
        let path = std::path::absolute(folder.path().join("socket"))?;
        let listener = UnixListener::bind(&path)?;
        let (sender, news) = channel();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).env(SOCKET_VARIABLE, &path);
        // SAFETY: these calls may be made between fork and exec. Ctrl-C is for the debugger, and if that is killed, so
        // is the program. Orphans stay below `wavetrap run`, where they can be found.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_IGN);
                let _ = set_parent_process_death_signal(Some(Signal::KILL));
                let _ = set_child_subreaper(Some(getpid()));
                Ok(())
            });
        }
        let over = folder.path().join("over");
        std::thread::spawn(move || listen(&listener, &sender, || over.exists() || !path.exists()));
        Ok(Process { child: command.spawn()?, news, agent: None, folder, _janitor: janitor })
    }

    fn send(&mut self, message: ToAgent) {
        // If the process has gone, the listener says so.
        let _ = self.agent.as_mut().map(|agent| agent.send(&[message]));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let start = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && start.elapsed() < GRACE {
            for id in descendants(Pid::from_child(&self.child)).into_iter().rev() {
                let _ = kill_process(id, Signal::KILL);
            }
            std::thread::sleep(GLANCE);
        }
        let _ = self.child.kill().and_then(|()| self.child.wait());
        // This wakes the listener, which then ends.
        let _ = fs::write(self.folder.path().join("over"), "")
            .and_then(|()| UnixStream::connect(self.folder.path().join("socket")));
    }
}

/// `SIGABRT, Aborted`
fn signal_text(status: ExitStatus) -> String {
    let text = status.to_string();
    let number = status.signal().unwrap_or(0);
    let name = text.split(['(', ')']).nth(1).map_or(number.to_string(), String::from);
    // SAFETY: the call gives a string for any number, which is copied before this thread can call it again.
    let meaning = unsafe { std::ffi::CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy();
    format!("{name}, {meaning}")
}

fn ending(id: u32, status: ExitStatus) -> Reply {
    let text = match (status.code(), status.signal()) {
        (Some(0), _) => format!("[Inferior 1 (process {id}) exited normally]\n"),
        (Some(code), _) => format!("[Inferior 1 (process {id}) exited with code {code:02o}]\n"),
        _ => format!("\nProgram terminated with signal {}.\nThe program no longer exists.\n", signal_text(status)),
    };
    let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1);
    Reply { text, event: Some(Event::Exited(code)), ..Reply::default() }
}

impl Program {
    /// `code` is what can be known of the program before it runs.
    pub fn new(name: String, command: Vec<OsString>, code: Vec<CodeObject>) -> Program {
        Program { command, name, local: Debugger::of_program(code, None), process: None }
    }

    fn start(&mut self) -> Result<Reply> {
        self.process = None;
        self.local.settings.points.values_mut().for_each(|point| point.hits = 0);
        print(&format!("Starting program: {}\n", wavetrap_report::clean(&self.name)));
        self.process = Some(Process::start(&self.command).map_err(|cause| format!("Cannot start it: {cause}."))?);
        self.wait()
    }

    /// For the reply to a request that is under way, from this process of the program or a later one.
    fn wait(&mut self) -> Result<Reply> {
        let Some(process) = &mut self.process else { return Ok(Reply::default()) };
        let mut has_told = false;
        loop {
            match process.news.recv_timeout(GLANCE) {
                Ok(News::Connected(channel)) => {
                    process.agent = Some(channel);
                    process.send(ToAgent::Begin(self.local.export()));
                    process.send(ToAgent::Request(Request::Resume));
                }
                Ok(News::Message(message)) => match *message {
                    FromAgent::Text(text) => print(&text),
                    FromAgent::Reply(reply, settings) => {
                        self.local.import(*settings);
                        return Ok(*reply);
                    }
                },
                Ok(News::Disconnected) => process.agent = None,
                Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {}
            }
            if let Some(status) = process.child.try_wait().map_err(Error::of)?.filter(|_| process.agent.is_none()) {
                let id = process.child.id();
                self.process = None;
                self.local.settings.entry = None;
                self.local.release_watchpoints();
                if let Some(code) = status.code() {
                    self.local.set_variable("_exitcode", code);
                }
                let ending = ending(id, status);
                return Ok(Reply { text: std::mem::take(&mut self.local.reply.text) + &ending.text, ..ending });
            } else if is_interrupted() && process.agent.is_none() {
                let text =
                    "\nInterrupted. No kernel is running; the host's code runs on, up to its next dispatch.\n".into();
                return Ok(Reply {
                    text,
                    event: Some(Event::Stopped { reason: Reason::Pause, thread: None }),
                    ..Reply::default()
                });
            } else if is_interrupted() && !std::mem::replace(&mut has_told, true) {
                process.send(ToAgent::Interrupt);
            }
        }
    }

    fn forward(&mut self, request: Request) -> Result<Reply> {
        let is_continue =
            matches!(&request, Request::Command(line) if crate::debugger::name_of(line) == Some("continue"));
        let mut reply = match &mut self.process {
            Some(process) if process.agent.is_some() => {
                process.send(ToAgent::Request(request));
                self.wait()?
            }
            Some(_) if is_continue => self.wait()?,
            _ => self.local.request(request),
        };
        match reply.wish {
            Some(Wish::Start) => {
                print(&reply.text);
                return self.start();
            }
            Some(Wish::Kill) => {
                let process = self.process.take().ok_or("The program is not being run.")?;
                reply.text += &format!("[Inferior 1 (process {}) killed]\n", process.child.id());
            }
            _ => {}
        }
        Ok(reply)
    }
}

impl Backend for Program {
    fn request(&mut self, request: Request) -> Reply {
        self.forward(request).unwrap_or_else(|error| Reply { error: Some(error), ..Reply::default() })
    }
}
