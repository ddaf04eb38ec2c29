//! Processes that outlive the program and have not started the runtime.
//!
//! One may be about to, as after `./test &` in a script. Another may be a server that never will and never ends. So
//! they get a moment, and the report names those that are still there.

use std::fs;
use std::time::Duration;

use wavetrap_model::Report;

pub(crate) const PATIENCE: Duration = Duration::from_secs(2);
pub(crate) const GLANCE: Duration = Duration::from_millis(20);

/// The libraries through which programs reach the runtime.
const CLIENTS: [&str; 4] = ["/libamdhip64", "/libgomp-plugin-gcn", "/libomptarget", "/libamdocl"];

/// One that has loaded a GPU's runtime is a gap, and any other is worth a note.
pub(crate) fn account_for(id: i32, report: &mut Report) {
    let Ok(name) = fs::read_to_string(format!("/proc/{id}/comm")) else { return };
    let mappings = fs::read(format!("/proc/{id}/maps")).unwrap_or_default();
    let mappings = String::from_utf8_lossy(&mappings);
    let text = format!("`{}` outlived the program, and kernels that it starts later are not checked", name.trim_end());
    if CLIENTS.iter().any(|client| mappings.contains(client)) {
        report.gaps.add(text, 1);
    } else if !report.notes.contains(&text) {
        report.notes.push(text);
    }
}
