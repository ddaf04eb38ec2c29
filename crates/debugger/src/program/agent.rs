//! The debugger inside a program's process. Queues hand it their dispatches, and it runs them one at a time.

use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use wavetrap_model::StopReason;
use wavetrap_run::Channel;

use super::{FromAgent, GLANCE, SOCKET_VARIABLE, ToAgent};
use crate::debugger::Debugger;
use crate::error::Result;
use crate::host::{Host, Work};
use crate::interrupt::{is_interrupted, set_interrupted};
use crate::request::Backend;

/// For the debugger's recursion over expressions and types, whatever the program's own threads get.
const STACK_BYTES: usize = 16 << 20;

type Ending = Sender<Option<StopReason>>;

pub struct Agent(Sender<(Work, Ending)>);

struct Queues {
    waiting: Receiver<(Work, Ending)>,
    current: Option<Ending>,
    flush: fn(),
}

impl Host for Queues {
    fn next(&mut self) -> Result<Option<Work>> {
        while !is_interrupted() {
            if let Ok((work, ending)) = self.waiting.recv_timeout(GLANCE) {
                self.current = Some(ending);
                (self.flush)();
                return Ok(Some(work));
            }
        }
        Ok(None)
    }

    fn conclude(&mut self, failure: Option<StopReason>) -> Result<Option<u8>> {
        let _ = self.current.take().map(|ending| ending.send(failure));
        Ok(None)
    }
}

impl Agent {
    /// `None` unless a debugger wants this process. `flush` writes out what the program has printed.
    pub fn connect(flush: fn()) -> Option<Agent> {
        let stream = UnixStream::connect(std::env::var_os(SOCKET_VARIABLE)?).ok()?;
        let mut incoming = Channel::new(stream.try_clone().ok()?);
        let outgoing = Arc::new(Mutex::new(Channel::new(stream)));
        let Ok(Some(ToAgent::Begin(settings))) = incoming.receive() else { return None };
        let (works, waiting) = channel();
        let (forward, requests) = channel();
        std::thread::spawn(move || {
            while let Ok(Some(message)) = incoming.receive() {
                set_interrupted(matches!(message, ToAgent::Interrupt));
                if let ToAgent::Request(request) = message {
                    let _ = forward.send(request);
                }
            }
            // SAFETY: the call only ends the process, whose debugger has gone.
            unsafe { libc::_exit(1) }
        });
        let send = move |message: FromAgent| {
            flush();
            let _ = outgoing.lock().send(&[message]);
        };
        let serve = move || {
            let mut debugger =
                Debugger::of_program(Vec::new(), Some(Box::new(Queues { waiting, current: None, flush })));
            let send_text = send.clone();
            debugger.sink = Box::new(move |text| {
                if !text.is_empty() {
                    send_text(FromAgent::Text(text.into()))
                }
            });
            debugger.import(settings);
            for request in requests {
                let reply = debugger.request(request);
                send(FromAgent::Reply(reply.into(), debugger.export().into()));
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(serve).ok()?;
        Some(Agent(works))
    }

    /// Returns when the dispatch is over, with the reason if it did not complete.
    pub fn run(&self, work: Work) -> Option<StopReason> {
        let (ending, ended) = channel();
        let _ = self.0.send((work, ending));
        ended.recv().unwrap_or(Some(StopReason::Interrupted))
    }
}
