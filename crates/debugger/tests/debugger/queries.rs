//! An editor's queries, as JSON in the shapes that the Debug Adapter Protocol gives them.

use serde_json::{Value, json};
use wavetrap_debugger::query::Answer;
use wavetrap_debugger::{Backend, Request};

use crate::Steps;

/// Also checks that the answer survives the socket to a program's process, where it is told apart by its fields.
fn ask(steps: &mut Steps, query: Value) -> Value {
    let reply = steps.0.request(Request::Query(serde_json::from_value(query).unwrap()));
    let answer = reply.answer.unwrap_or_else(|| panic!("{:?}", reply.error));
    let sent = serde_json::to_value(&answer).unwrap();
    assert_eq!(format!("{:?}", serde_json::from_value::<Answer>(sent.clone()).unwrap()), format!("{answer:?}"));
    sent
}

#[test]
fn variables_are_listed_set_and_found_in_memory() {
    let steps = &mut Steps::at("12 thread 2");
    let threads = ask(steps, json!({"command": "threads"}))["threads"].take();
    assert!(threads.as_array().unwrap().contains(&json!({"id": 2, "name": "wave 2 (0,0,0)/1"})));
    let frame = ask(steps, json!({"command": "stackTrace", "threadId": 2}))["stackFrames"][0].take();
    assert_eq!(frame["line"], 12);
    let locals =
        ask(steps, json!({"command": "scopes", "frameId": frame["id"]}))["scopes"][0]["variablesReference"].take();
    let n = ask(steps, json!({"command": "variables", "variablesReference": locals}))["variables"][1].take();
    assert_eq!([&n["name"], &n["value"], &n["type"]], ["n", "5", "int"]);

    let set = json!({"command": "setVariable", "variablesReference": locals, "name": "n", "value": "i + 1"});
    assert_eq!(ask(steps, set)["value"], "33");
    let place = &n["memoryReference"];
    assert_eq!(ask(steps, json!({"command": "readMemory", "memoryReference": place, "count": 4}))["data"], "IQAAAA==");
    let write = json!({"command": "writeMemory", "memoryReference": place, "offset": 1, "data": "AQ=="});
    assert_eq!(ask(steps, write)["bytesWritten"], 1);
    assert_eq!(ask(steps, json!({"command": "evaluate", "expression": "n"}))["result"], "289");

    let pc = &frame["instructionPointerReference"];
    let code = ask(steps, json!({"command": "disassemble", "memoryReference": pc, "instructionCount": 2}));
    assert_eq!(&code["instructions"][0]["address"], pc);
    assert_eq!(ask(steps, json!({"command": "dataBreakpointInfo", "name": "n"}))["dataId"], "n");
    assert_eq!(
        ask(steps, json!({"command": "completions", "text": "info loc"}))["targets"],
        json!([{"label": "locals"}])
    );
}

#[test]
fn a_request_for_points_replaces_only_those_of_its_own_kind() {
    let steps = &mut Steps::new();
    let lines = |line| json!({"command": "setBreakpoints", "source": {"path": "/elsewhere/steps.cl"}, "breakpoints": [{"line": line}]});
    ask(steps, json!({"command": "setFunctionBreakpoints", "breakpoints": [{"name": "twice"}]}));
    assert_eq!(ask(steps, lines(7))["breakpoints"][0]["line"], 8);
    assert_eq!(ask(steps, lines(99))["breakpoints"][0]["verified"], false);
    steps.run("run");
    assert_eq!(steps.line(), 3);
}
