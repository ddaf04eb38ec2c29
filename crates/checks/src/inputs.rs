//! Buffers that a kernel only reads. With no other task beside it, those reads cannot race and need no stamps.

use wavetrap_analysis::Function;
use wavetrap_machine::{Allocation, Dispatch};

use crate::code::repays_analysis;
use crate::findings::Findings;
use crate::names;

pub const WRITTEN_AFTER_ALL: &str = "a kernel wrote to one of its inputs through a pointer that it loaded, so earlier reads of it were not checked for races";

/// The ids of the buffers that no argument is used to write to.
pub fn of(findings: &Findings, dispatch: &Dispatch) -> Vec<u64> {
    let memory = &findings.locator.memory;
    let pointers = names::placed_pointers(findings, dispatch);
    let (offsets, buffers): (Vec<_>, Vec<_>) =
        pointers.filter_map(|(.., offset, address)| Some((offset, memory.find(address)?))).unzip();
    if !repays_analysis(dispatch) {
        return Vec::new();
    }
    let kernel = dispatch.kernel.info();
    let only_read = Function::of_kernel(&dispatch.kernel.program.code, kernel).only_reads_through(kernel, &offsets);
    // A buffer that `launch` has made for an argument is in no table of pointers.
    let has_no_tables = dispatch.tensors.as_ref().is_some_and(|tensors| !tensors.has_pointer_tables);
    let is_argument_only =
        |buffer: &Allocation| buffer.purpose.argument.is_some() && (has_no_tables || !buffer.is_lent());
    let is_input = |id: u64| buffers.iter().zip(&only_read).all(|(buffer, &only_read)| buffer.id != id || only_read);
    buffers.iter().filter(|buffer| is_argument_only(buffer) && is_input(buffer.id)).map(|buffer| buffer.id).collect()
}
