//! Messages on standard input and output.
//!
//! The protocol gets descriptors of its own, and whatever a kernel or a program then prints reaches the client as
//! output events.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use serde_json::Value;
use wavetrap_debugger::Result;

use super::dialect::Dialect;
use super::messages::{Body, Incoming, Notice, Outgoing};

const MOST_MESSAGE_BYTES: usize = 16 << 20;

/// The way to the client, with the number of the last message and the client's way of counting.
#[derive(Clone)]
pub struct Client(Arc<Mutex<(File, u64, Dialect)>>);

/// The protocol leaves a field out, and has no null for it.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

impl Client {
    fn send(&self, message: Outgoing) {
        let mut message = serde_json::to_value(message).expect("all keys are text");
        drop_nulls(&mut message);
        let (output, last, dialect) = &mut *self.0.lock();
        dialect.write(&mut message);
        *last += 1;
        message["seq"] = (*last).into();
        let text = message.to_string();
        let _ = output.write_all(format!("Content-Length: {}\r\n\r\n{text}", text.len()).as_bytes());
    }

    pub fn adopt(&self, dialect: Dialect) {
        self.0.lock().2 = dialect;
    }

    /// Puts a request into the debugger's terms.
    pub fn understand(&self, request: &mut Incoming) {
        self.0.lock().2.read(&mut request.arguments);
    }

    pub fn notify(&self, notice: Notice) {
        self.send(Outgoing::Event(notice));
    }

    pub fn output(&self, category: &str, output: &str) {
        if !output.is_empty() {
            self.notify(Notice::Output { category, output });
        }
    }

    pub fn respond(&self, Incoming { seq, command, .. }: &Incoming, result: Result<Body>) {
        let message = result.as_ref().err().map(|error| error.0.clone());
        let body = result.unwrap_or(Body::Empty {});
        self.send(Outgoing::Response { request_seq: *seq, command, success: message.is_none(), body, message });
    }
}

/// `None` at the end of the input.
pub fn receive(input: &mut impl BufRead) -> io::Result<Option<Incoming>> {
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
    // JSON that is no request gets the answer to an unknown one, and the session goes on.
    Ok(Some(serde_json::from_value(serde_json::from_slice(&body)?).unwrap_or_default()))
}

/// Takes the standard descriptors for the protocol, and gives the program others in their place.
pub fn take_descriptors() -> io::Result<(File, Client)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let (mut printed, writer) = io::pipe()?;
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(&writer)?;
    dup2_stderr(&writer)?;
    let client = Client(Arc::new(Mutex::new((output.into(), 0, Dialect::default()))));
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
pub fn drain_output() {
    for _ in 0..200 {
        let unread = rustix::io::ioctl_fionread(io::stdout()).unwrap_or(0);
        std::thread::sleep(std::time::Duration::from_millis(1));
        if unread == 0 {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn only_a_whole_message_is_taken(length in 0usize..50, text in "[a-z]{0,30}") {
            let body = format!(r#"{{"command":"{text}"}}"#);
            let message = super::receive(&mut format!("Content-Length: {length}\r\n\r\n{body}").as_bytes());
            prop_assert_eq!(message.ok().flatten().map(|it| it.command), (length == body.len()).then_some(text));
        }
    }
}
