//! The framing of the Debug Adapter Protocol, and then its requests: a name and its arguments on each line.
#![no_main]

use serde_json::Value;
use wavetrap_debugger::{Backend, Request};
use wavetrap_debugger_ui::dap;
use wavetrap_fuzz::{ROW_SUMS, debugger, may_save, obey};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = dap::receive(&mut text.as_bytes());
    let mut debugger = debugger(ROW_SUMS).unwrap();
    obey(&mut debugger, "tbreak 8\nrun");
    for (name, arguments) in text.lines().filter_map(|line| line.split_once(' ')) {
        let Ok(arguments) = serde_json::from_str::<Value>(arguments) else { continue };
        let is_harmless = !arguments["expression"].as_str().is_some_and(may_save);
        let request = dap::Incoming { seq: 1, command: name.into(), arguments };
        if is_harmless && let Ok(query) = request.parse() {
            debugger.request(Request::Query(query));
        }
    }
});
