//! The front for editors: the Debug Adapter Protocol on standard input and output.
//!
//! Requests that move the waves become the prompt's commands, and the rest are `queries`. The protocol gets
//! descriptors of its own, and whatever a kernel or a program then prints reaches the client as output events.
//! Editors ask for threads and set breakpoints while the waves run, so a request pauses them, unseen by the client.

mod queries;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

pub use queries::Handle;
use serde_json::{Value, json};

use crate::{Backend, Event, Reply, Request, Result, fail, lock, set_interrupted};

const MOST_MESSAGE_BYTES: usize = 16 << 20;

/// Opens what the words after `wavetrap debug` name.
pub type Opener<'a> = &'a dyn Fn(&[String]) -> Result<Box<dyn Backend>>;

/// The way to the client, with the number of the last message.
#[derive(Clone)]
struct Client(Arc<Mutex<(File, u64)>>);

impl Client {
    fn send(&self, mut message: Value) {
        let Ok(mut guard) = self.0.lock() else { return };
        guard.1 += 1;
        message["seq"] = guard.1.into();
        let text = message.to_string();
        let _ = guard.0.write_all(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes());
    }

    fn event(&self, name: &str, body: Value) {
        self.send(json!({"type": "event", "event": name, "body": body}));
    }

    fn output(&self, category: &str, text: &str) {
        if !text.is_empty() {
            self.event("output", json!({"category": category, "output": text}));
        }
    }

    fn respond(&self, request: &Value, result: Result<Value>) {
        let (seq, command) = (&request["seq"], &request["command"]);
        let mut message =
            json!({"type": "response", "request_seq": seq, "command": command, "success": result.is_ok()});
        match result {
            Ok(body) => message["body"] = if body.is_null() { json!({}) } else { body },
            Err(error) => message["message"] = error.0.into(),
        }
        self.send(message);
    }
}

/// `None` at the end of the input.
pub fn receive(input: &mut impl BufRead) -> io::Result<Option<Value>> {
    const MOST_HEADERS: usize = 64;
    let mut length = None;
    for _ in 0..MOST_HEADERS {
        let mut line = String::new();
        if input.by_ref().take(1024).read_line(&mut line)? == 0 {
            return Ok(None);
        }
        match line.split_once(':') {
            Some((name, value)) if name.eq_ignore_ascii_case("content-length") => length = value.trim().parse().ok(),
            _ if line.trim().is_empty() => break,
            _ => {}
        }
    }
    let length = length.filter(|&length| length <= MOST_MESSAGE_BYTES);
    let mut body = vec![0; length.ok_or_else(|| io::Error::other("a message needs a Content-Length of up to 16 MiB"))?];
    input.read_exact(&mut body)?;
    Ok(Some(serde_json::from_slice(&body)?))
}

/// Takes the standard descriptors for the protocol, and gives the program others in their place.
fn take_descriptors() -> io::Result<(File, Client)> {
    let (input, output) = (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    let (client, nothing, (mut printed, writer)) =
        (Client(Arc::new(Mutex::new((output.into(), 0)))), File::open("/dev/null")?, io::pipe()?);
    // SAFETY: the calls take open descriptors, and 0, 1 and 2 stay open.
    let replace = |old, new| unsafe { libc::dup2(new, old) >= 0 };
    if !(replace(0, nothing.as_raw_fd()) && replace(1, writer.as_raw_fd()) && replace(2, writer.as_raw_fd())) {
        return Err(io::Error::last_os_error());
    }
    let relay = client.clone();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = printed.read(&mut buffer) {
            relay.output("stdout", &String::from_utf8_lossy(&buffer[..count]));
        }
    });
    Ok((input.into(), client))
}

/// Lets what has been printed reach the client before an event that may end the session.
fn drain_output() {
    for _ in 0..200 {
        let mut unread: libc::c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe { libc::ioctl(1, libc::FIONREAD, &mut unread) };
        std::thread::sleep(std::time::Duration::from_millis(1));
        if unread == 0 {
            return;
        }
    }
}

/// Passes requests on, and breaks off what they should not wait for.
fn listen(input: File, requests: &Sender<io::Result<Option<Value>>>, is_running: &Mutex<bool>) {
    let mut input = BufReader::new(input);
    loop {
        let message = receive(&mut input);
        let command = message.as_ref().ok().and_then(Option::as_ref).map(|it| it["command"].as_str().unwrap_or(""));
        let (is_last, is_running) = (command.is_none(), lock(is_running));
        if *is_running || matches!(command, None | Some("pause" | "disconnect" | "terminate")) {
            set_interrupted(true);
        }
        if requests.send(message).is_err() || is_last {
            return;
        }
    }
}

pub fn serve(open: Opener) -> io::Result<()> {
    let errors = io::stderr().as_fd().try_clone_to_owned()?;
    let result = answer_requests(open);
    // SAFETY: the call takes an open descriptor, and 2 stays open.
    unsafe { libc::dup2(errors.as_raw_fd(), 2) };
    result
}

fn answer_requests(open: Opener) -> io::Result<()> {
    let ((input, client), (sender, requests)) = (take_descriptors()?, channel());
    let mut adapter = Adapter { client, open, backend: None, first_command: None, run: None };
    let is_running = Arc::new(Mutex::new(false));
    let shared = is_running.clone();
    std::thread::spawn(move || listen(input, &sender, &shared));
    loop {
        let mut flag = lock(&is_running);
        let waiting = requests.try_recv().ok();
        if let Some(line) = adapter.run.filter(|_| waiting.is_none()) {
            *flag = true;
            drop(flag);
            adapter.run_on(line);
            *lock(&is_running) = false;
            set_interrupted(false);
            continue;
        }
        drop(flag);
        let Some(request) = waiting.or_else(|| requests.recv().ok()).unwrap_or(Ok(None))? else { return Ok(()) };
        let command = request["command"].as_str().unwrap_or("");
        if let Err(error) = adapter.handle(command, &request) {
            adapter.client.respond(&request, Err(error));
        }
        if command == "disconnect" {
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

fn capabilities() -> Value {
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints HitConditionalBreakpoints \
        EvaluateForHovers StepBack SetVariable DataBreakpoints ReadMemoryRequest WriteMemoryRequest DisassembleRequest \
        SteppingGranularity InstructionBreakpoints LogPoints TerminateRequest CompletionsRequest";
    let mut all: Value = supported.split(' ').map(|name| (format!("supports{name}"), true)).collect();
    all["exceptionBreakpointFilters"] = json!([{"filter": "nan", "label": "NaN made from numbers", "default": false}]);
    all
}

/// The words after `wavetrap debug`, from a launch configuration.
fn words(configuration: &Value) -> Result<Vec<String>> {
    let word = |value: &Value| value.as_str().map_or(value.to_string(), String::from);
    let list = |name: &str| configuration[name].as_array().into_iter().flatten().map(word).collect::<Vec<_>>();
    let (text, mut words) = (|name: &str| configuration[name].as_str().map(String::from), Vec::new());
    match (text("snapshot"), text("program"), text("kernel")) {
        (Some(snapshot), ..) => words.extend(["--".into(), snapshot]),
        (None, Some(file), Some(kernel)) => {
            words.extend([vec!["launch".into()], list("options")].concat());
            for name in ["grid", "global", "block", "lds"].into_iter().filter(|name| !configuration[name].is_null()) {
                let extents =
                    if configuration[name].is_array() { list(name).join(",") } else { word(&configuration[name]) };
                words.push(format!("--{name}={extents}"));
            }
            words.extend([vec!["--".into(), file, kernel], list("args")].concat());
        }
        (None, Some(program), None) => {
            words = [vec!["run".into()], list("options"), vec!["--".into(), program], list("args")].concat();
        }
        _ if !list("args").is_empty() => words = list("args"),
        _ => fail!("The configuration needs \"program\" (with \"kernel\" for one launch), or \"snapshot\"."),
    }
    Ok(words)
}

impl Adapter<'_> {
    fn ask(&mut self, request: Request) -> Result<Reply> {
        Ok(self.backend.as_mut().ok_or("Nothing has been launched yet.")?.request(request))
    }

    fn stopped(&self, reason: &str, thread: Option<u64>) {
        self.client
            .event("stopped", json!({"reason": reason, "threadId": thread.unwrap_or(1), "allThreadsStopped": true}));
    }

    fn tell(&mut self, reply: Reply) {
        self.run = self.run.filter(|_| reply.event.is_none());
        drain_output();
        self.client.output("console", &reply.text);
        match reply.event {
            Some(Event::Stopped { reason, thread }) => self.stopped(&reason, thread),
            Some(Event::Exited(code)) => {
                self.client.event("exited", json!({"exitCode": code}));
                self.client.event("terminated", json!({}));
            }
            None => {}
        }
    }

    /// The client takes the waves to be running until it hears of a stop, so even a failure ends in one.
    fn travel(&mut self, line: &str, thread: Option<u64>) -> Reply {
        let reply = self.ask(Request::Command(line.into()));
        let mut reply = reply.unwrap_or_else(|error| Reply { error: Some(error), ..Reply::default() });
        reply.text.extend(reply.error.take().map(|error| error.0 + "\n"));
        reply.event.get_or_insert(Event::Stopped { reason: "exception".into(), thread });
        reply
    }

    /// A stop that only lets a request in is none to the client.
    fn run_on(&mut self, line: &str) {
        let reply = self.travel(line, None);
        let is_pause = matches!(&reply.event, Some(Event::Stopped { reason, .. }) if reason == "pause");
        self.run = (is_pause && crate::is_interrupted()).then_some("continue");
        if self.run.is_none() {
            self.tell(reply);
        }
    }

    fn handle(&mut self, command: &str, request: &Value) -> Result {
        let (arguments, client) = (&request["arguments"], self.client.clone());
        let (is_fine, thread) = (arguments["granularity"] == "instruction", arguments["threadId"].as_u64());
        let motion = match command {
            "continue" => Some("continue"),
            "reverseContinue" => Some("reverse-continue"),
            "next" => Some(if is_fine { "nexti" } else { "next" }),
            "stepIn" => Some(if is_fine { "stepi" } else { "step" }),
            "stepBack" => Some(if is_fine { "reverse-stepi" } else { "reverse-next" }),
            "stepOut" => Some("finish"),
            _ => None,
        };
        match (command, motion) {
            (_, Some(line)) => {
                self.ask(Request::Query("focus".into(), arguments.clone()))?;
                client.respond(request, Ok(json!({"allThreadsContinued": true})));
                self.run = (line == "continue").then_some(line);
                if self.run.is_none() {
                    let reply = self.travel(line, thread);
                    self.tell(reply);
                }
            }
            ("initialize", _) => client.respond(request, Ok(capabilities())),
            ("launch" | "attach", _) => {
                if let Some(folder) = arguments["cwd"].as_str() {
                    std::env::set_current_dir(folder).map_err(|cause| format!("Cannot work in {folder}: {cause}."))?;
                }
                let words = words(arguments)?;
                self.backend = Some((self.open)(&words)?);
                let first = if arguments["stopOnEntry"] == true { "start" } else { "run" };
                self.first_command = matches!(&*words[0], "launch" | "run").then_some(first);
                client.respond(request, Ok(Value::Null));
                client.event("initialized", json!({}));
            }
            ("configurationDone", _) => {
                let focus = self.ask(Request::Query("focus".into(), Value::Null))?;
                client.respond(request, Ok(Value::Null));
                client.output("console", &focus.text);
                self.run = self.first_command;
                if self.run.is_none() {
                    self.stopped("exception", focus.body.as_u64());
                }
            }
            ("pause", _) => {
                set_interrupted(false);
                client.respond(request, Ok(Value::Null));
                if self.run.take().is_some() {
                    let focus = self.ask(Request::Query("focus".into(), Value::Null));
                    self.stopped("pause", focus.ok().and_then(|reply| reply.body.as_u64()));
                }
            }
            ("disconnect" | "terminate", _) => {
                (self.backend, self.run) = (None, None);
                client.respond(request, Ok(Value::Null));
                client.event("terminated", json!({}));
            }
            _ => {
                let mut reply = self.ask(Request::Query(command.into(), arguments.clone()))?;
                client.respond(request, reply.error.take().map_or(Ok(reply.body.take()), Err));
                if reply.event.is_some() || !reply.text.is_empty() {
                    self.tell(reply);
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn only_a_whole_message_is_taken(length in 0usize..40, text in "[a-z]{0,30}") {
            let body = format!("\"{text}\"");
            let message = super::receive(&mut format!("Content-Length: {length}\r\n\r\n{body}").as_bytes());
            prop_assert_eq!(message.ok().flatten(), (length == body.len()).then(|| text.into()));
        }
    }
}
