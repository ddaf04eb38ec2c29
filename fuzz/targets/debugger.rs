//! The debugger's commands and expressions, a line each, in a kernel that has begun.
#![no_main]

use wavetrap_debugger::query::Query;
use wavetrap_debugger::{Backend, Request};
use wavetrap_fuzz::{ROW_SUMS, debugger, may_save, obey};

libfuzzer_sys::fuzz_target!(|script: &str| {
    if may_save(script) {
        return;
    }
    let mut debugger = debugger(ROW_SUMS).unwrap();
    obey(&mut debugger, "tbreak 8\nrun");
    obey(&mut debugger, script);
    debugger.request(Request::Query(Query::Completions { text: script.lines().next().unwrap_or("").into() }));
});
