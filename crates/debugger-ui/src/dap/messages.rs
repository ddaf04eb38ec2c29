//! The protocol's messages, as far as the adapter itself reads or writes them. The rest are the debugger's queries.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wavetrap_debugger::query::Answer;
use wavetrap_debugger::{Error, Reason, Result};

use super::dialect::Dialect;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Incoming {
    pub seq: i64,
    pub command: String,
    pub arguments: Value,
}

impl Incoming {
    /// As an enum that is tagged by `command`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let mut fields = self.arguments.as_object().cloned().unwrap_or_default();
        fields.insert("command".into(), self.command.clone().into());
        let refuse = |cause| Error(format!("The request \"{}\" has wrong arguments: {cause}.", self.command));
        serde_json::from_value(fields.into()).map_err(refuse)
    }
}

/// The requests that begin, move or end a session.
#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "camelCase")]
pub enum Control {
    Initialize(Dialect),
    #[serde(alias = "attach")]
    Launch(Box<Configuration>),
    ConfigurationDone,
    Continue(Motion),
    ReverseContinue(Motion),
    Next(Motion),
    StepIn(Motion),
    StepBack(Motion),
    StepOut(Motion),
    Pause,
    Terminate,
    Disconnect,
    #[serde(other)]
    Query,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Motion {
    pub thread_id: Option<u64>,
    granularity: Option<String>,
}

impl Motion {
    pub fn command(&self, by_line: &'static str, by_instruction: &'static str) -> &'static str {
        if self.granularity.as_deref() == Some("instruction") { by_instruction } else { by_line }
    }
}

/// A launch configuration. The user writes it, so a word may be a number too, and an extent a list.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    snapshot: Option<String>,
    program: Option<String>,
    kernel: Option<String>,
    options: Option<Vec<Value>>,
    args: Option<Vec<Value>>,
    grid: Option<Value>,
    global: Option<Value>,
    block: Option<Value>,
    lds: Option<Value>,
    pub cwd: Option<String>,
    pub stop_on_entry: Option<bool>,
}

fn word(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(extents) => extents.iter().map(word).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

impl Configuration {
    /// Those after `wavetrap debug`.
    pub fn words(&self) -> Result<Vec<String>> {
        let options = self.options.iter().flatten().map(word).collect();
        let args: Vec<_> = self.args.iter().flatten().map(word).collect();
        Ok(match (self.snapshot.clone(), self.program.clone(), self.kernel.clone()) {
            (Some(snapshot), ..) => vec!["--".into(), snapshot],
            (None, Some(file), Some(kernel)) => {
                let sizes =
                    [("grid", &self.grid), ("global", &self.global), ("block", &self.block), ("lds", &self.lds)];
                let sizes = sizes.iter().filter_map(|(name, size)| Some(format!("--{name}={}", word(size.as_ref()?))));
                [vec!["launch".into()], options, sizes.collect(), vec!["--".into(), file, kernel], args].concat()
            }
            (None, Some(program), None) => [vec!["run".into()], options, vec!["--".into(), program], args].concat(),
            _ if !args.is_empty() => args,
            _ => Err("The configuration needs \"program\" (with \"kernel\" for one launch), or \"snapshot\".")?,
        })
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Outgoing<'a> {
    Event(Notice<'a>),
    Response { request_seq: i64, command: &'a str, success: bool, body: Body, message: Option<String> },
}

#[derive(Serialize)]
#[serde(tag = "event", content = "body", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Notice<'a> {
    Initialized {},
    Output { category: &'a str, output: &'a str },
    Stopped { reason: Reason, thread_id: u64, all_threads_stopped: bool },
    Exited { exit_code: i32 },
    Terminated {},
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Body {
    Empty {},
    Capabilities {
        #[serde(flatten)]
        flags: BTreeMap<String, bool>,
        exception_breakpoint_filters: [Filter; 1],
    },
    Continued {
        all_threads_continued: bool,
    },
    Answer(Answer),
}

#[derive(Serialize)]
pub struct Filter {
    filter: &'static str,
    label: &'static str,
    default: bool,
}

pub fn capabilities() -> Body {
    let supported = "ConfigurationDoneRequest FunctionBreakpoints ConditionalBreakpoints HitConditionalBreakpoints \
        EvaluateForHovers StepBack SetVariable DataBreakpoints ReadMemoryRequest WriteMemoryRequest DisassembleRequest \
        SteppingGranularity InstructionBreakpoints LogPoints TerminateRequest CompletionsRequest";
    Body::Capabilities {
        flags: supported.split(' ').map(|name| (format!("supports{name}"), true)).collect(),
        exception_breakpoint_filters: [Filter { filter: "nan", label: "NaN made from numbers", default: false }],
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn words(arguments: Value) -> Result<String> {
        let Control::Launch(configuration) = Incoming { seq: 1, command: "attach".into(), arguments }.parse()? else {
            panic!("attach is taken as launch")
        };
        Ok(configuration.words()?.join(" "))
    }

    #[test]
    fn a_configuration_becomes_a_command_line_or_a_message() {
        let launch =
            json!({"program": "a", "kernel": "k", "grid": [2, 3], "block": 64, "args": ["x.npy", 1.5], "name": 7});
        assert_eq!(words(launch).unwrap(), "launch --grid=2,3 --block=64 -- a k x.npy 1.5");
        assert_eq!(words(json!({"program": "a", "options": ["--strict"], "args": null})).unwrap(), "run --strict -- a");
        assert!(words(json!({"program": "a", "args": "b c"})).unwrap_err().0.contains("expected a sequence"));
        assert!(words(json!([])).unwrap_err().0.contains("needs \"program\""));
    }
}
