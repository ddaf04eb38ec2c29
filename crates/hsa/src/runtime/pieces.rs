//! The functions that `wavetrap.h` looks up for a host's pool. Programs keep their copy of that, so these must stay.
//!
//! A pool takes a piece back as soon as the kernels that use it are queued. So both calls let that work end first.

use std::panic::catch_unwind;

use wavetrap_run::client::messages;
use wavetrap_system::{Check, HostTrace, System};

use super::{Runtime, stacks};

fn change_pool(address: u64, bytes: u64, change: fn(&System, u64, u64, HostTrace)) {
    let Some(runtime) = Runtime::existing().ok().filter(|it| bytes > 0 && it.system.options.checks.has(Check::Bounds))
    else {
        return;
    };
    let trace = stacks::capture();
    runtime.let_earlier_work_end();
    let findings_before = runtime.system.findings.count();
    change(&runtime.system, address, bytes, trace);
    if runtime.system.findings.count() > findings_before {
        messages::report(&runtime.system, None);
    }
}

fn guarded(address: u64, bytes: u64, change: fn(&System, u64, u64, HostTrace)) {
    if catch_unwind(|| change_pool(address, bytes, change)).is_err() {
        messages::fail(
            "wavetrap itself failed in a call for a pool; please report this, with the message above".into(),
        );
    }
}

#[unsafe(no_mangle)]
extern "C" fn wavetrap_mark_piece_v1(address: u64, bytes: u64) {
    guarded(address, bytes, System::mark_piece);
}

#[unsafe(no_mangle)]
extern "C" fn wavetrap_release_piece_v1(address: u64, bytes: u64) {
    guarded(address, bytes, System::release_pieces);
}
