//! Sets a captured dispatch up again, with its own code or with another build of the kernel.

use std::sync::Arc;

use wavetrap_code::{CodeObject, Compiler, SymbolKind};
use wavetrap_isa::TargetId;
use wavetrap_machine::{Allocation, AllocationKind, Kernel, Program, Purpose};
use wavetrap_model::{Capture, CapturedRegion, RegionKind};
use wavetrap_print::Host;
use wavetrap_system::Device;

use crate::code_file::CodeFile;
use crate::error::Error;
use crate::launch::{Bound, Grid, Launch, Prepared};

/// `device` must be new. `other` has another build of the kernel, of which `target` or else the captured target is
/// taken. The capture's own file stands for its code.
pub fn replay(
    device: &Device,
    capture: &Capture,
    other: Option<&CodeFile>,
    target: Option<TargetId>,
) -> Result<Prepared, Error> {
    let captured_chip = capture.target_id.parse().ok();
    let captured = restore(device, capture, target.into_iter().chain(captured_chip))?;
    let settings = captured.program.code.settings();
    // XNACK only decides which build is taken, so another build need not have the captured setting.
    let target = target.unwrap_or(captured.target().into()).or(TargetId { xnack: None, ..settings });
    let kernel = match other {
        Some(CodeFile { name, bytes }) if Capture::is_capture_file(bytes) => {
            if Capture::read(bytes).ok().is_none_or(|named| named.code() != capture.code()) {
                return Err(Error::Refused(format!("{name} is another capture; give a build of the kernel")));
            }
            captured.clone()
        }
        Some(file) => {
            let (code, index) = file.load_kernel(Some(target), &capture.kernel)?;
            let kernel =
                Kernel::new(Program::load(&device.system.memory, &file.name, Arc::new(code), |_| None)?, index);
            require_same_parameters(&captured, &kernel)?;
            copy_variables(&captured.program, &kernel.program);
            kernel
        }
        None if !target.accepts(settings) => {
            let own = captured.program.code.target_id();
            return Err(Error::Refused(format!(
                "the capture has code for {own}; give a build for {target} with --code"
            )));
        }
        None => captured.clone(),
    };
    let launch = Launch {
        dimensions: capture.dimensions,
        dynamic_lds_bytes: capture.dynamic_lds_bytes,
        stack_bytes: Some(kernel.descriptor().scratch_bytes.saturating_add(capture.dynamic_stack_bytes)),
        tensors: capture.tensors.clone().map(Arc::new),
        ..Launch::new(Grid::Items(capture.grid_size), capture.group_size, Vec::new())
    };
    let bytes = arguments_for(&kernel, &captured, &capture.arguments);
    let lds_bytes = kernel.descriptor().lds_bytes;
    let prepared = launch.set_up(device, kernel, |_| Ok(Bound { bytes, lds_bytes, outputs: Vec::new() }))?;
    // GCC's print ring is no hidden argument, and has come along with the memory.
    if captured.program.code.compiler() == Compiler::Gcc {
        device.printer.attach(Host::adopt_ring(&device.system.memory, &prepared.dispatch), &prepared.dispatch.kernel);
    }
    Ok(prepared)
}

/// Makes and fills every allocation, and gives the captured kernel. The first of `chips` that sets a feature decides it.
fn restore(
    device: &Device,
    capture: &Capture,
    chips: impl Iterator<Item = TargetId> + Clone,
) -> Result<Arc<Kernel>, Error> {
    let allocate =
        |region: &CapturedRegion| device.system.memory.allocate_at(region.address.0, region.size, purpose(region));
    let allocations = capture.regions.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
    let mut programs = Vec::new();
    for (region, allocation) in capture.regions.iter().zip(allocations) {
        fill(device, region, &allocation)?;
        if let Some(saved) = &region.code {
            let code = chips.clone().fold(CodeObject::parse(&saved.bytes[..])?, CodeObject::on_chip);
            if code.image_size() != region.size || region.is_freed {
                return Err(Error::Capture("its code does not fit its allocation"));
            }
            programs.push(Program::adopt(&device.system.memory, &saved.name, Arc::new(code), allocation));
        }
    }
    let program = programs.into_iter().next().ok_or(Error::Capture("it has no code"))?;
    let index = program.code.kernels().iter().position(|kernel| kernel.name == capture.kernel);
    Ok(Kernel::new(program, index.ok_or(Error::Capture("its code lacks its kernel"))?))
}

fn purpose(region: &CapturedRegion) -> Purpose {
    Purpose {
        kind: match region.kind {
            RegionKind::Device => AllocationKind::Device,
            RegionKind::HostVisible => AllocationKind::HostVisible,
            RegionKind::Runtime => AllocationKind::Runtime,
            RegionKind::Code => AllocationKind::Code,
        },
        name: region.name.clone(),
        argument: region.argument,
        read_only_bytes: region.read_only_bytes,
        is_written: region.unwritten != [[0, region.size]],
        ..Purpose::default()
    }
}

fn fill(device: &Device, region: &CapturedRegion, allocation: &Arc<Allocation>) -> Result<(), Error> {
    for piece in &region.content {
        allocation.write(allocation.address + piece.offset, &piece.bytes);
    }
    if allocation.purpose.is_written || allocation.is_host_visible() {
        region.unwritten.iter().for_each(|&range| device.system.ledger.mark_unwritten(allocation, range));
    }
    for stack in region.host_stacks.iter().cloned() {
        let event = if stack.message == "freed" { "freed" } else { "allocated" };
        device.system.findings.note_host_stack(allocation, event, Box::new(move || stack.frames.clone()));
    }
    if region.is_freed {
        device.system.memory.free(allocation.address)?;
    }
    Ok(())
}

fn require_same_parameters(captured: &Kernel, other: &Kernel) -> Result<(), Error> {
    let layout = |kernel: &Kernel| -> Vec<_> {
        kernel.info().explicit_arguments().map(|argument| (argument.offset, argument.size)).collect()
    };
    if layout(captured) == layout(other) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "`{}` in {} takes other arguments than the captured kernel; capture a dispatch of that build",
        other.info().demangled_name(),
        other.program.name
    )))
}

/// Another build may have other hidden arguments, or have them elsewhere.
fn arguments_for(kernel: &Kernel, captured: &Kernel, saved: &[u8]) -> Vec<u8> {
    let hidden = |kernel: &Kernel| -> Vec<_> {
        let hidden = kernel.info().arguments().iter().filter(|argument| argument.kind.is_hidden());
        hidden.map(|argument| (argument.kind, argument.offset as usize, argument.size as usize)).collect()
    };
    let old = hidden(captured);
    let new = hidden(kernel);
    let kept = old.first().filter(|_| old != new).map_or(saved.len(), |&(_, offset, _)| offset.min(saved.len()));
    saved[..kept].to_vec()
}

/// The variables that both builds have, with the same name and size, get the captured values.
fn copy_variables(from: &Program, to: &Program) {
    let is_variable = |symbol: &&wavetrap_code::Symbol| {
        let is_descriptor = symbol.name.ends_with(".kd");
        // The host can set `__constant__` variables, which are read-only for kernels.
        let is_settable = symbol.address >= to.image.purpose.read_only_bytes || symbol.is_global && !is_descriptor;
        symbol.kind == SymbolKind::Data && is_settable && symbol.size <= to.image.size
    };
    for new in to.code.symbols().iter().filter(is_variable) {
        let Some(old) = from.code.symbol(&new.name).filter(|old| old.size == new.size) else { continue };
        let mut value = vec![0; new.size as usize];
        if from.image.read(from.base.wrapping_add(old.address), &mut value).is_some() {
            to.image.write(to.base.wrapping_add(new.address), &value);
        }
    }
}
