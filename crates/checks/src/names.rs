//! Memory in the user's words: an argument, a tensor, a variable, a piece, or an allocation.

use std::sync::Arc;

use wavetrap_code::{Argument, Symbol, SymbolKind, demangle};
use wavetrap_machine::{Allocation, AllocationKind, Dispatch};
use wavetrap_model::Tensor;

use crate::context::Context;
use crate::findings::Findings;
use crate::pieces::{Piece, Pieces};

/// All that may be a pointer in the arguments, structures included: the arguments' positions, and the values.
fn pointers<'a>(findings: &'a Findings, dispatch: &'a Dispatch) -> impl Iterator<Item = (usize, &'a Argument, u64)> {
    placed_pointers(findings, dispatch).map(|(index, argument, _, value)| (index, argument, value))
}

/// The same, with each one's offset in the arguments before its value.
pub fn placed_pointers<'a>(
    findings: &'a Findings,
    dispatch: &'a Dispatch,
) -> impl Iterator<Item = (usize, &'a Argument, u32, u64)> {
    let arguments = dispatch.kernel.info().explicit_arguments().enumerate();
    let words = arguments.flat_map(|(index, argument)| (0..argument.size / 8).map(move |word| (index, argument, word)));
    words.filter_map(|(index, argument, word)| {
        let mut bytes = [0; 8];
        findings
            .locator
            .memory
            .read(dispatch.arguments + u64::from(argument.offset) + 8 * u64::from(word), &mut bytes)?;
        Some((index, argument, argument.offset + 8 * word, u64::from_le_bytes(bytes)))
    })
}

/// The position of the argument that points into `allocation`.
pub fn argument_for(context: &Context, allocation: &Allocation) -> Option<usize> {
    let pointers = pointers(&context.findings, &context.dispatch);
    let into_it = pointers.filter(|&(.., address)| allocation.distance_to(address) == 0);
    into_it.min_by_key(|(_, argument, _)| argument.size).map(|(index, ..)| index)
}

/// From the metadata, or else from the debug information.
fn argument_name(context: &Context, index: usize) -> Option<&str> {
    let kernel = &context.dispatch.kernel;
    context.parameters.get_or_init(|| kernel.program.code.parameters(kernel.info())).get(index)?.name.as_deref()
}

pub fn tensor(tensor: &Tensor) -> String {
    format!("`{}` ({})", tensor.name, tensor.details())
}

pub fn allocation(context: &Context, allocation: &Allocation) -> String {
    if let Some(first) = context.tensors().iter().find(|tensor| allocation.contains(tensor.address.0, 1)) {
        return tensor(first);
    }
    named_by(context, allocation, argument_for(context, allocation))
}

fn named_by(context: &Context, allocation: &Allocation, argument: Option<usize>) -> String {
    let size = allocation.size;
    let purpose = &allocation.purpose;
    if purpose.is_host_block() {
        return described(context, "a block from the host's `malloc` or `new`", size, argument);
    }
    let argument = argument.map(|index| (index, argument_name(context, index)));
    let argument = argument.or(purpose.argument.map(|index| (index as usize, None)));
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

pub fn piece(context: &Context, piece: &Piece) -> String {
    let what = if piece.is_block() { "a block from the kernel's `malloc`" } else { "a piece of a pool" };
    let pointers = pointers(&context.findings, &context.dispatch);
    let into_it = pointers.filter(|&(.., address)| piece.holds(address, 1));
    described(context, what, piece.size, into_it.min_by_key(|(_, argument, _)| argument.size).map(|(index, ..)| index))
}

fn described(context: &Context, what: &str, size: u64, argument: Option<usize>) -> String {
    let size = bytes(size);
    match argument {
        Some(index) => match argument_name(context, index) {
            Some(name) => format!("`{name}` (argument {index}, {what}, {size})"),
            None => format!("argument {index} ({what}, {size})"),
        },
        None => format!("{what} ({size})"),
    }
}

/// The piece that holds `address`, or else the whole allocation.
pub fn memory_at(context: &Context, memory: &Allocation, address: u64) -> String {
    Pieces::holder(memory, address).map_or_else(|| allocation(context, memory), |holder| piece(context, &holder))
}

pub fn variable(symbol: &Symbol) -> String {
    format!("`{}` (a device variable, {} bytes)", demangle(&symbol.name), symbol.size)
}

/// One byte of LDS, or of an allocation.
pub fn place(context: &Context, memory: Option<&Arc<Allocation>>, address: u64) -> String {
    let Some(memory) = memory else { return format!("LDS byte {address}") };
    if let Some(tensor) = context.tensors().iter().find(|tensor| tensor.footprint().covers(address..address + 1)) {
        return format!("`{}` ({})", tensor.element_at(address), tensor.details());
    }
    if let Some(holder) = Pieces::holder(memory, address) {
        return format!("byte {} of {}", address - holder.start, piece(context, &holder));
    }
    let program = context.findings.locator.memory.program_at(address);
    let offset = address - memory.address;
    match program
        .as_ref()
        .and_then(|program| program.code.symbol_at(offset))
        .filter(|symbol| symbol.kind == SymbolKind::Data)
    {
        Some(symbol) => format!("byte {} of {}", offset - symbol.address, variable(symbol)),
        None => match pointer_before(context, memory, address) {
            Some((index, pointer)) if pointer != memory.address => {
                let argument = match argument_name(context, index) {
                    Some(name) => format!("`{name}` (argument {index}, "),
                    None => format!("argument {index} ("),
                };
                let start = pointer - memory.address;
                format!("byte {} of {argument}from byte {start} of a buffer of {})", address - pointer, memory.size)
            }
            Some((index, _)) => format!("byte {offset} of {}", named_by(context, memory, Some(index))),
            None => format!("byte {offset} of {}", allocation(context, memory)),
        },
    }
}

/// Several arguments may point into one workspace. This gives the one that is nearest below `address`, with its value.
fn pointer_before(context: &Context, memory: &Allocation, address: u64) -> Option<(usize, u64)> {
    let pointers = pointers(&context.findings, &context.dispatch);
    let before = pointers.filter(|(.., pointer)| (memory.address..=address).contains(pointer));
    let nearest = before.min_by_key(|&(_, argument, pointer)| (address - pointer, argument.size));
    nearest.map(|(index, _, pointer)| (index, pointer))
}

pub fn bytes(count: u64) -> String {
    if count == 1 { "1 byte".into() } else { format!("{count} bytes") }
}
