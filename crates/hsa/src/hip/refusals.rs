//! Reports the launches, copies, memsets and frees that HIP refuses, and two mistakes that it lets through.

use std::path::Path;

use wavetrap_code::{bare_name, demangle, is_library_source, without_template_arguments};
use wavetrap_model::{Address, Finding, FindingKind, Frame};
use wavetrap_run::client::messages;
use wavetrap_system::{Check, Rule};

use super::arguments::{Arguments, Function, Launch, Side};
use super::real::{self, HipStatus, SUCCESS};
use super::reasons::{self, Reason};
use crate::process::name_starts;
use crate::runtime::{Runtime, stacks};

/// HIP has not started or has shut down, there is no GPU, or the work is only not finished yet.
const NO_MISTAKES: [HipStatus; 4] = [3, 4, 100, 600];
/// How the names of AMD's libraries begin, and the namespaces of those that are only headers.
const LIBRARIES: [&str; 4] = ["libroc", "libhip", "libMIOpen", "librccl"];
const NAMESPACES: [&str; 3] = ["rocprim::", "hipcub::", "thrust::"];

fn checking_runtime() -> Option<&'static Runtime> {
    Runtime::existing().ok().filter(|runtime| runtime.system.options.checks.has(Check::Bounds))
}

/// `call` is HIP's function, which is named `function`.
pub fn judge(function: &str, arguments: impl FnOnce() -> Arguments, call: impl FnOnce() -> HipStatus) -> HipStatus {
    let bad_copies = Runtime::bad_copies_of_this_thread();
    let status = call();
    let is_reported = Runtime::bad_copies_of_this_thread() != bad_copies;
    let Some(runtime) = checking_runtime().filter(|_| !is_reported) else { return status };
    if status == SUCCESS {
        look_for_freed_side(runtime, arguments());
    } else if !NO_MISTAKES.contains(&status) && !follows_failure(runtime) && !stacks::is_called_by_hip() {
        report_refusal(runtime, function, arguments(), status);
    }
    status
}

/// The cause of any refusal has been told already.
fn follows_failure(runtime: &Runtime) -> bool {
    messages::has_told_of_failure() || runtime.queues.has_failure()
}

/// HIP takes a freed buffer for the host's own memory, and some versions copy it.
fn look_for_freed_side(runtime: &Runtime, arguments: Arguments) {
    let Arguments::Copy { to, from } = arguments else { return };
    for side in [to, from] {
        if let Side::Memory { address, span: span @ 1.., .. } = side
            && let Some(freed) = reasons::buffer_at(runtime, address).filter(|buffer| buffer.is_freed())
        {
            runtime.system.report_bad_copy(&freed, address, span, Some(stacks::capture()()));
            messages::report(&runtime.system, None);
        }
    }
}

/// HIP takes a pointer into a buffer, and frees the whole of it.
pub fn free(function: &str, address: u64, call: impl FnOnce() -> HipStatus) -> HipStatus {
    let runtime = checking_runtime();
    let is_inside = |runtime: &&Runtime| {
        let is_ours = runtime.system.memory.find(address).is_some_and(|it| it.address != address && !it.is_lent());
        // HIP may have cut the buffer out of a larger one.
        let mut start = 0;
        is_ours && real::hipMemGetAddressRange(&mut start, &mut 0, address) == SUCCESS && start != address
    };
    let mistake = runtime.filter(is_inside).and_then(|runtime| reasons::of_free(runtime, address));
    let status = call();
    if let (SUCCESS, Some(runtime), Some(reason)) = (status, runtime, mistake) {
        let note = format!("`{function}` returned hipSuccess, and has freed the whole buffer");
        report(runtime, "a free is wrong".into(), None, Some(reason), note, &stacks::capture()());
    }
    status
}

fn report_refusal(runtime: &Runtime, function: &str, arguments: Arguments, status: HipStatus) {
    let launch = if let Arguments::Launch(launch) = arguments { Some(launch) } else { None };
    let symbol = launch.and_then(|launch| match launch.function {
        Function::Stub(stub) => real::name_of_stub(stub),
        Function::Loaded(handle) => real::name_of_function(handle),
    });
    let name = symbol.as_deref().map(|symbol| demangle(symbol).into_owned());
    let mut frames = stacks::capture()();
    // The compiler's stub has the line of the kernel, and not that of the launch.
    frames.retain(|frame| !frame.function.as_ref().is_some_and(|name| name.contains("__device_stub__")));
    if launch.is_some_and(|launch| is_empty_in_library(launch, name.as_deref(), &frames)) {
        return runtime.system.findings.excuses.count(Rule::EmptyLaunch);
    }
    let kernel = symbol.as_deref().and_then(|symbol| runtime.code.kernel_named(symbol));
    let reason = reasons::of(runtime, arguments, kernel.as_deref(), status);
    let headline = match &symbol {
        Some(symbol) => format!("HIP refused the launch of `{}`", without_template_arguments(&bare_name(symbol))),
        None => format!("HIP refused a {}", arguments.noun()),
    };
    let note = format!("`{}` returned {}", bare_name(function), real::name_of_status(status));
    report(runtime, headline, name, reason, note, &frames);
}

fn is_empty_in_library(launch: Launch, kernel: Option<&str>, frames: &[Frame]) -> bool {
    let is_hips = |frame: &Frame| frame.binary.is_none() || frame.file.as_ref().is_some_and(|it| it.contains("/hip/"));
    let is_librarys = |frame: &Frame| {
        let is_named = |binary: &String| LIBRARIES.iter().any(|start| name_starts(Path::new(binary), start));
        frame.binary.as_ref().is_some_and(is_named) || frame.file.as_deref().is_some_and(is_library_source)
    };
    let has_namespace = |name: &str| NAMESPACES.iter().any(|start| name.trim_start_matches("void ").starts_with(start));
    let launcher = frames.iter().find(|frame| !is_hips(frame));
    launch.grid.contains(&0) && (launcher.is_some_and(is_librarys) || kernel.is_some_and(has_namespace))
}

fn report(
    runtime: &Runtime,
    headline: String,
    kernel: Option<String>,
    reason: Option<Reason>,
    note: String,
    frames: &[Frame],
) {
    let system = &runtime.system;
    let message = reason.as_ref().map_or_else(|| headline.clone(), |reason| format!("{headline}: {}", reason.text));
    let Reason { buffer, address, .. } = reason.unwrap_or_default();
    let finding = Finding {
        kind: FindingKind::ApiError,
        message,
        kernel,
        location: system.host_location(frames),
        address: address.map(Address),
        host_stacks: system.findings.host_stacks(buffer.as_deref()),
        notes: vec![note],
        ..Finding::default()
    };
    system.report_on_host(finding, headline);
    messages::report(system, None);
}
