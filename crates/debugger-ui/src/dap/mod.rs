//! The front for editors: the Debug Adapter Protocol on standard input and output.
//!
//! Requests that move the waves become the prompt's commands, and the rest are the debugger's queries.
//! Editors ask for threads and set breakpoints while the waves run, so a request pauses them, unseen by the client.

mod dialect;
mod messages;
mod wire;

use std::fs::File;
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

pub use messages::Incoming;
use messages::{Body, Configuration, Control, Notice, capabilities};
use parking_lot::Mutex;
use wavetrap_debugger::query::Query;
use wavetrap_debugger::{Backend, Error, Event, Reason, Reply, Request, Result, is_interrupted, set_interrupted};
use wire::Client;
pub use wire::receive;

/// Opens what the words after `wavetrap debug` name.
pub type Opener<'a> = &'a dyn Fn(&[String]) -> Result<Box<dyn Backend>>;

/// Passes requests on, and breaks off what they should not wait for.
fn listen(input: File, requests: &Sender<io::Result<Option<Incoming>>>, is_running: &Mutex<bool>) {
    let mut input = BufReader::new(input);
    loop {
        let message = receive(&mut input);
        let control = message.as_ref().ok().and_then(Option::as_ref).map(Incoming::parse);
        let is_urgent = matches!(control, None | Some(Ok(Control::Pause | Control::Disconnect | Control::Terminate)));
        // The lock is held until the request is queued, so that no run starts between the look and the request.
        let is_running = is_running.lock();
        if *is_running || is_urgent {
            set_interrupted(true);
        }
        if requests.send(message).is_err() || control.is_none() {
            return;
        }
    }
}

pub fn serve(open: Opener) -> io::Result<()> {
    let errors = io::stderr().as_fd().try_clone_to_owned()?;
    let result = answer_requests(open);
    rustix::stdio::dup2_stderr(errors)?;
    result
}

fn answer_requests(open: Opener) -> io::Result<()> {
    let (input, client) = wire::take_descriptors()?;
    let (sender, requests) = channel();
    let mut adapter = Adapter { client, open, backend: None, first_command: None, run: None };
    let is_running = Arc::new(Mutex::new(false));
    let shared = is_running.clone();
    std::thread::spawn(move || listen(input, &sender, &shared));
    loop {
        let mut flag = is_running.lock();
        let waiting = requests.try_recv().ok();
        if let Some(line) = adapter.run.filter(|_| waiting.is_none()) {
            *flag = true;
            drop(flag);
            adapter.run_on(line);
            *is_running.lock() = false;
            set_interrupted(false);
            continue;
        }
        drop(flag);
        let Some(mut request) = waiting.or_else(|| requests.recv().ok()).unwrap_or(Ok(None))? else { return Ok(()) };
        adapter.client.understand(&mut request);
        if let Err(error) = adapter.handle(&request) {
            adapter.client.respond(&request, Err(error));
        }
        if let Ok(Control::Disconnect) = request.parse() {
            return Ok(());
        }
    }
}

struct Adapter<'a> {
    client: Client,
    open: Opener<'a>,
    backend: Option<Box<dyn Backend>>,
    /// `None` for a snapshot.
    first_command: Option<&'static str>,
    /// While the client takes the waves to be running: the command that has them do so when no request waits.
    run: Option<&'static str>,
}

impl Adapter<'_> {
    fn ask(&mut self, request: Request) -> Result<Reply> {
        Ok(self.backend.as_mut().ok_or("Nothing has been launched yet.")?.request(request))
    }

    fn stopped(&self, reason: Reason, thread: Option<u64>) {
        self.client.notify(Notice::Stopped { reason, thread_id: thread.unwrap_or(1), all_threads_stopped: true });
    }

    fn tell(&mut self, reply: Reply) {
        self.run = self.run.filter(|_| reply.event.is_none());
        wire::drain_output();
        self.client.output("console", &reply.text);
        match reply.event {
            Some(Event::Stopped { reason, thread }) => self.stopped(reason, thread),
            Some(Event::Exited(exit_code)) => {
                self.client.notify(Notice::Exited { exit_code });
                self.client.notify(Notice::Terminated {});
            }
            None => {}
        }
    }

    /// The client takes the waves to be running until it hears of a stop, so even a failure ends in one.
    fn travel(&mut self, line: &str, thread: Option<u64>) -> Reply {
        let reply = self.ask(Request::Command(line.into()));
        let mut reply = reply.unwrap_or_else(|error| Reply { error: Some(error), ..Reply::default() });
        reply.text.extend(reply.error.take().map(|error| error.0 + "\n"));
        reply.event.get_or_insert(Event::Stopped { reason: Reason::Exception, thread });
        reply
    }

    /// The client is not told of a pause that only lets a request in.
    fn run_on(&mut self, line: &str) {
        let reply = self.travel(line, None);
        let is_pause = matches!(reply.event, Some(Event::Stopped { reason: Reason::Pause, .. }));
        self.run = (is_pause && is_interrupted()).then_some("continue");
        if self.run.is_none() {
            self.tell(reply);
        }
    }

    fn handle(&mut self, request: &Incoming) -> Result {
        let client = self.client.clone();
        let confirm = || client.respond(request, Ok(Body::Empty {}));
        match request.parse()? {
            Control::Initialize(dialect) => {
                client.adopt(dialect);
                client.respond(request, Ok(capabilities()));
            }
            Control::Launch(configuration) => {
                self.launch(&configuration)?;
                confirm();
                client.notify(Notice::Initialized {});
            }
            Control::ConfigurationDone => {
                let reply = self.ask(Request::Focus(None))?;
                confirm();
                client.output("console", &reply.text);
                self.run = self.first_command;
                if self.run.is_none() {
                    self.stopped(Reason::Exception, reply.focus);
                }
            }
            Control::Continue(motion) => self.set_off(request, motion.thread_id, "continue")?,
            Control::ReverseContinue(motion) => self.set_off(request, motion.thread_id, "reverse-continue")?,
            Control::Next(motion) => self.set_off(request, motion.thread_id, motion.command("next", "nexti"))?,
            Control::StepIn(motion) => self.set_off(request, motion.thread_id, motion.command("step", "stepi"))?,
            Control::StepBack(motion) => {
                self.set_off(request, motion.thread_id, motion.command("reverse-next", "reverse-stepi"))?
            }
            Control::StepOut(motion) => self.set_off(request, motion.thread_id, "finish")?,
            Control::Pause => {
                set_interrupted(false);
                confirm();
                if self.run.take().is_some() {
                    let focus = self.ask(Request::Focus(None)).ok().and_then(|reply| reply.focus);
                    self.stopped(Reason::Pause, focus);
                }
            }
            Control::Disconnect | Control::Terminate => {
                self.backend = None;
                self.run = None;
                confirm();
                client.notify(Notice::Terminated {});
            }
            Control::Query => self.pass_on(request)?,
        }
        Ok(())
    }

    fn launch(&mut self, configuration: &Configuration) -> Result {
        if let Some(folder) = &configuration.cwd {
            std::env::set_current_dir(folder).map_err(|cause| format!("Cannot work in {folder}: {cause}."))?;
        }
        let words = configuration.words()?;
        self.backend = Some((self.open)(&words)?);
        let first = if configuration.stop_on_entry == Some(true) { "start" } else { "run" };
        self.first_command = matches!(&*words[0], "launch" | "run").then_some(first);
        Ok(())
    }

    fn set_off(&mut self, request: &Incoming, thread: Option<u64>, line: &'static str) -> Result {
        self.ask(Request::Focus(thread))?;
        self.client.respond(request, Ok(Body::Continued { all_threads_continued: true }));
        self.run = (line == "continue").then_some(line);
        if self.run.is_none() {
            let reply = self.travel(line, thread);
            self.tell(reply);
        }
        Ok(())
    }

    fn pass_on(&mut self, request: &Incoming) -> Result {
        let mut reply = match request.parse()? {
            Query::Unknown => {
                return Err(Error(format!("wavetrap does not know the request \"{}\".", request.command)));
            }
            query => self.ask(Request::Query(query))?,
        };
        let body = reply.answer.take().map_or(Body::Empty {}, Body::Answer);
        self.client.respond(request, reply.error.take().map_or(Ok(body), Err));
        if reply.event.is_some() || !reply.text.is_empty() {
            self.tell(reply);
        }
        Ok(())
    }
}
