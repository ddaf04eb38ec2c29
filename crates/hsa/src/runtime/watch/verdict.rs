//! What becomes of an access that conflicts with unawaited work: it is a look at a flag, or it is a race.

use std::sync::mpsc;
use std::time::Duration;

use wavetrap_model::{Address, Finding, FindingKind, Frame, Related, counted};
use wavetrap_run::client::messages;

use super::pages::Conflict;
use super::running;
use super::table::table;
use crate::runtime::{Runtime, blocked, spawn};

const NO_WAIT: &str = "only a wait for the stream, for a later event or for the device orders the host, however long ago \
                       the work has ended";

/// Either way, the work counts as awaited afterwards. `polls` is asked only if nothing else shows a flag.
pub fn judge(
    conflict: &Conflict,
    host_writes: bool,
    polls: impl FnOnce() -> bool,
    frames: impl FnOnce() -> Vec<Frame>,
) {
    let work = &conflict.work;
    let has_overheard = work.may_be_overheard && work.request.thread != blocked::this_thread();
    if conflict.is_flag || has_overheard || running::has_successor_of(work.task) || conflict.device_writes && polls() {
        return table().assume_awaited(&work.timeline);
    } else if table().conflict(&(conflict.address..conflict.address + 1), host_writes).is_none() {
        // A successor has just ended, and has set a flag.
        return;
    }
    table().settle_thread(work.request.thread);
    if let Ok(runtime) = Runtime::existing() {
        report(runtime, conflict, host_writes, &frames());
    }
}

fn report(runtime: &'static Runtime, conflict: &Conflict, host_writes: bool, frames: &[Frame]) {
    let Conflict { ref work, address, device_writes, .. } = *conflict;
    let system = &runtime.system;
    let Some(buffer) = table().buffers.overlapping(&(address..address + 1)).cloned() else { return };
    let verb = |writes| if writes { "writes" } else { "reads" };
    let size = counted(buffer.bytes.end - buffer.bytes.start, "byte");
    let place = format!("byte {} of a {} buffer of {size}", address - buffer.bytes.start, buffer.kind.name());
    let (user, request) = match &work.kernel {
        Some(kernel) => ("the kernel", format!("the launch of `{kernel}`")),
        None => ("the copy or fill", "that copy or fill".into()),
    };
    let requested_at = system.host_location(&work.request.frames());
    let detail = (requested_at.file.clone(), requested_at.line);
    let finding = Finding {
        kind: FindingKind::Race,
        message: format!(
            "the host {} {place} before it has waited for {user} that {} it",
            verb(host_writes),
            verb(device_writes)
        ),
        kernel: work.kernel.clone(),
        location: system.host_location(frames),
        address: Some(Address(address)),
        related: vec![Related { message: request, location: requested_at, ..Related::default() }],
        notes: vec![NO_WAIT.into()],
        host_stacks: system.findings.host_stacks(system.memory.find(address).as_deref()),
        ..Finding::default()
    };
    let earlier_findings = system.findings.count();
    system.report_on_host(finding, detail);
    if system.findings.count() > earlier_findings {
        pass_on_findings(runtime);
    }
}

/// That flushes the program's output, which this thread may be in the middle of. So another thread does it.
fn pass_on_findings(runtime: &'static Runtime) {
    const PATIENCE: Duration = Duration::from_secs(5);
    let (sender, done) = mpsc::channel();
    let pass_on = move || {
        messages::report(&runtime.system, None);
        _ = sender.send(());
    };
    _ = spawn("report", pass_on).map(|_| done.recv_timeout(PATIENCE));
}
