//! What an editor asks about waves that stand still, and the answers.
//!
//! Names and shapes are those of the Debug Adapter Protocol, so that its front can pass both on as they are.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Query {
    Threads,
    StackTrace {
        thread_id: u64,
        start_frame: Option<usize>,
        levels: Option<usize>,
    },
    Scopes {
        frame_id: usize,
    },
    Variables {
        variables_reference: usize,
        start: Option<u64>,
        count: Option<u64>,
    },
    SetVariable {
        variables_reference: usize,
        name: String,
        value: String,
    },
    Evaluate {
        expression: String,
        frame_id: Option<usize>,
        context: Option<String>,
    },
    Completions {
        text: String,
    },
    ReadMemory {
        memory_reference: String,
        offset: Option<i64>,
        count: u64,
    },
    WriteMemory {
        memory_reference: String,
        offset: Option<i64>,
        data: String,
    },
    Disassemble {
        memory_reference: String,
        offset: Option<i64>,
        instruction_offset: Option<i64>,
        instruction_count: i64,
    },
    DataBreakpointInfo {
        variables_reference: Option<usize>,
        name: String,
    },
    SetBreakpoints {
        source: Source,
        breakpoints: Option<Vec<WantedPoint>>,
    },
    SetFunctionBreakpoints {
        breakpoints: Vec<WantedPoint>,
    },
    SetInstructionBreakpoints {
        breakpoints: Vec<WantedPoint>,
    },
    SetDataBreakpoints {
        breakpoints: Vec<WantedPoint>,
    },
    SetExceptionBreakpoints {
        filters: Vec<String>,
    },
    #[serde(other)]
    Unknown,
}

/// The protocol's four kinds of breakpoint in one. The request says which of the fields name the place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WantedPoint {
    pub line: Option<u32>,
    pub name: Option<String>,
    pub instruction_reference: Option<String>,
    pub offset: Option<i64>,
    pub data_id: Option<String>,
    pub access_type: Option<AccessType>,
    pub condition: Option<String>,
    pub hit_condition: Option<String>,
    pub log_message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum AccessType {
    Read,
    Write,
    ReadWrite,
}

/// Each has a field that the others lack, by which it is told apart when it is read back.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Answer {
    /// To a `Request::Test`.
    Truth(bool),
    Threads {
        threads: Vec<Thread>,
    },
    Stack {
        stack_frames: Vec<StackFrame>,
        total_frames: usize,
    },
    Scopes {
        scopes: Vec<Scope>,
    },
    Variables {
        variables: Vec<Variable>,
    },
    Assigned(Variable),
    Evaluated(Evaluation),
    Completions {
        targets: Vec<Completion>,
    },
    Read {
        address: String,
        unreadable_bytes: u64,
        data: String,
    },
    Written {
        bytes_written: usize,
    },
    Instructions {
        instructions: Vec<Instruction>,
    },
    Watchable {
        data_id: String,
        description: String,
        access_types: [AccessType; 3],
    },
    Points {
        breakpoints: Vec<Breakpoint>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub id: u64,
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub name: Option<String>,
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StackFrame {
    pub id: usize,
    pub name: String,
    pub source: Option<Source>,
    /// This and the column are 0 where there is no source.
    pub line: u32,
    pub column: u32,
    pub instruction_pointer_reference: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Scope {
    pub name: String,
    pub presentation_hint: Option<String>,
    pub variables_reference: usize,
    pub expensive: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub evaluate_name: Option<String>,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evaluation {
    pub result: String,
    #[serde(flatten)]
    pub details: Details,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub r#type: Option<String>,
    /// 0 for a value with nothing inside.
    pub variables_reference: usize,
    pub indexed_variables: Option<u64>,
    pub memory_reference: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Completion {
    pub label: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Instruction {
    pub address: String,
    pub instruction: String,
    pub location: Option<Source>,
    pub line: Option<u32>,
    pub presentation_hint: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breakpoint {
    pub id: Option<u32>,
    pub verified: bool,
    pub line: Option<u32>,
    pub message: Option<String>,
}
