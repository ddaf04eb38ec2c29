//! Memory in the user's words: an argument, a variable, or an allocation.

use std::sync::Arc;

use wavetrap_code::{Symbol, SymbolKind, demangle};
use wavetrap_emulator::{Allocation, AllocationKind};

use crate::Context;

/// The argument that points into `allocation`: its position, and its name if the metadata has one.
pub fn argument_for<'a>(context: &'a Context, allocation: &Allocation) -> Option<(usize, Option<&'a str>)> {
    let mut arguments = context.dispatch.kernel.info().explicit_arguments().enumerate();
    let (index, argument) = arguments.find(|(_, argument)| {
        let (mut bytes, address) = ([0; 8], context.dispatch.arguments + u64::from(argument.offset));
        let is_read = argument.size == 8 && context.findings.locator.memory.read(address, &mut bytes).is_some();
        is_read && allocation.distance_to(u64::from_le_bytes(bytes)) == 0
    })?;
    Some((index, argument.name.as_deref()))
}

pub fn allocation(context: &Context, allocation: &Allocation) -> String {
    let (size, purpose) = (allocation.size, &allocation.purpose);
    let argument = argument_for(context, allocation).or(purpose.argument.map(|index| (index as usize, None)));
    match (argument, purpose.name.as_deref(), purpose.kind) {
        (.., AllocationKind::Code) => "the code object's constants and variables".into(),
        (Some((index, Some(name))), ..) | (Some((index, None)), Some(name), _) => {
            format!("`{name}` (argument {index}, {size} bytes)")
        }
        (Some((index, None)), None, _) => format!("argument {index} ({size} bytes)"),
        (None, Some(name), AllocationKind::Runtime) => format!("the {name} ({size} bytes)"),
        (None, Some(name), _) => format!("`{name}` ({size} bytes)"),
        (None, None, _) => format!("the allocation at {:#x} ({size} bytes)", allocation.address),
    }
}

pub fn variable(symbol: &Symbol) -> String {
    format!("`{}` (a device variable, {} bytes)", demangle(&symbol.name), symbol.size)
}

/// One byte of LDS, or of an allocation.
pub fn place(context: &Context, memory: Option<&Arc<Allocation>>, address: u64) -> String {
    let Some(memory) = memory else { return format!("LDS byte {address}") };
    let (program, offset) = (context.findings.locator.memory.program_at(address), address - memory.address);
    match program
        .as_ref()
        .and_then(|program| program.code.symbol_at(offset))
        .filter(|symbol| symbol.kind == SymbolKind::Data)
    {
        Some(symbol) => format!("byte {} of {}", offset - symbol.address, variable(symbol)),
        None => format!("byte {offset} of {}", allocation(context, memory)),
    }
}
