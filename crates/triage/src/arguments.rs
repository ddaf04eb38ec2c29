//! The arguments of a dispatch, from a log's list or from their bytes.

use wavetrap_code::{Argument, ValueKind, demangle, short_name, types_in_signature};
use wavetrap_model::{Address, Allocation, Dispatch, Passed, Snapshot};

use crate::code::{CodeMap, kernel_named};

/// In the order of their positions, each pointer with the buffer that it points into.
pub(crate) fn of(snapshot: &Snapshot, code: &CodeMap, dispatch: u32) -> Vec<Passed> {
    let given = snapshot.dispatch_arguments.iter().find(|arguments| arguments.dispatch == dispatch);
    let Some((given, Dispatch { kernel, .. })) = given.zip(snapshot.dispatches.get(dispatch as usize)) else {
        return Vec::new();
    };
    let mut all = given.listed.clone();
    if let Some(segment) = &given.segment {
        let declared = code.objects().find_map(|object| Some(object.parameters(kernel_named(object, kernel)?)));
        let parameters = declared.unwrap_or_else(|| from_signature(&demangle(kernel)));
        for (position, parameter) in (0..).zip(&parameters) {
            let bytes = segment.bytes.get(parameter.offset as usize..).and_then(|it| it.get(..parameter.size as usize));
            all.extend(bytes.map(|bytes| decode(snapshot, position, parameter, bytes)).unwrap_or_default());
        }
    }
    for passed in all.iter_mut().filter(|passed| passed.buffer.is_none()) {
        passed.buffer = passed.pointer.and_then(|pointer| allocation_at(snapshot, pointer)).cloned();
    }
    all
}

pub(crate) fn allocation_at(snapshot: &Snapshot, address: Address) -> Option<&Allocation> {
    snapshot.allocations.iter().find(|allocation| address.offset_in(allocation.address, allocation.size).is_some())
}

fn decode(snapshot: &Snapshot, position: u32, parameter: &Argument, bytes: &[u8]) -> Vec<Passed> {
    let plain = Passed { position, name: parameter.name.clone(), ..Passed::default() };
    let words = bytes.as_chunks().0.iter().map(|&word| Address(u64::from_le_bytes(word)));
    let is_buffer = parameter.kind == ValueKind::GlobalBuffer;
    // A structure may hold pointers too.
    let pointers = words.filter(|&word| is_buffer || allocation_at(snapshot, word).is_some());
    let pointers: Vec<_> = pointers.take(64).map(|word| Passed { pointer: Some(word), ..plain.clone() }).collect();
    if !pointers.is_empty() {
        return pointers;
    }
    let type_name = parameter.type_name.as_deref().unwrap_or_default();
    let is_unsigned = type_name.starts_with('u') || type_name == "size_t";
    let value = match *bytes {
        [a] => Some(a.to_string()),
        [a, b] if type_name.ends_with("short") && !is_unsigned => Some(i16::from_le_bytes([a, b]).to_string()),
        [a, b] => Some(format!("{:#x}", u16::from_le_bytes([a, b]))),
        [a, b, c, d] if type_name == "float" => Some(format!("{:?}", f32::from_le_bytes([a, b, c, d]))),
        [a, b, c, d] if is_unsigned => Some(u32::from_le_bytes([a, b, c, d]).to_string()),
        [a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).to_string()),
        _ => bytes.try_into().ok().map(|long| match type_name {
            "double" => format!("{:?}", f64::from_le_bytes(long)),
            _ if is_unsigned => u64::from_le_bytes(long).to_string(),
            _ => i64::from_le_bytes(long).to_string(),
        }),
    };
    vec![Passed { value, ..plain }]
}

/// Lays the parameters out as the compiler does, up to the first whose size its name does not tell.
fn from_signature(name: &str) -> Vec<Argument> {
    let mut end = 0u32;
    let parameter = |type_name: &str| {
        let is_pointer = type_name.ends_with(['*', '&']) || type_name.ends_with("restrict");
        let size = match type_name.trim_start_matches("unsigned ").trim_start_matches("signed ") {
            _ if is_pointer => 8,
            "bool" | "char" => 1,
            "short" | "_Float16" | "__half" => 2,
            "int" | "float" => 4,
            "long" | "long long" | "double" => 8,
            _ => return None,
        };
        let offset = end.next_multiple_of(size);
        end = offset + size;
        let kind = if is_pointer { ValueKind::GlobalBuffer } else { ValueKind::ByValue };
        let type_name = Some(type_name.into());
        Some(Argument { name: None, type_name, offset, size, kind, address_space: None, pointee_alignment: None })
    };
    types_in_signature(name).unwrap_or_default().into_iter().map_while(parameter).collect()
}

/// `` `y` (argument 1, 400 bytes) ``, as findings have it.
pub(crate) fn title(passed: &Passed) -> String {
    let position = format!("argument {}", passed.position);
    let extent = passed.buffer.as_ref().zip(passed.pointer).map(|(buffer, pointer)| {
        match pointer.0.wrapping_sub(buffer.address.0) {
            0 => format!("{} bytes", buffer.size),
            start => format!("from byte {start} of a buffer of {}", buffer.size),
        }
    });
    match (&passed.name, extent) {
        (Some(name), Some(extent)) => format!("`{name}` ({position}, {extent})"),
        (Some(name), None) => format!("`{name}` ({position})"),
        (None, Some(extent)) => format!("{position} ({extent})"),
        (None, None) => position,
    }
}

/// `y = 0x7f00, argument 2 = 64`
pub(crate) fn listed(arguments: &[Passed]) -> Option<String> {
    let assignment = |passed: &Passed| {
        let name = passed.name.clone().unwrap_or_else(|| format!("argument {}", passed.position));
        Some(format!("{name} = {}", passed.pointer.map(|pointer| pointer.to_string()).or(passed.value.clone())?))
    };
    let all: Vec<_> = arguments.iter().filter_map(assignment).collect();
    (!all.is_empty()).then(|| all.join(", "))
}

pub(crate) fn kernel_name(dispatch: &Dispatch) -> String {
    // LLVM makes the names of a file's own functions unique with such an ending.
    let symbol = [".intern.", ".static."].iter().find_map(|mark| dispatch.kernel.split_once(mark));
    format!("`{}`", short_name(&demangle(symbol.map_or(&dispatch.kernel, |(symbol, _)| symbol))))
}

/// `` `scale(float*)`, with a grid of 4,1,1 work-groups of 256,1,1 ``
pub(crate) fn describe(dispatch: &Dispatch) -> String {
    let [x, y, z] = dispatch.grid;
    let [width, height, depth] = dispatch.block;
    let name = kernel_name(dispatch);
    if x == 0 { name } else { format!("{name}, with a grid of {x},{y},{z} work-groups of {width},{height},{depth}") }
}
