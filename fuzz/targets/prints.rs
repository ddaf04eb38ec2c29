//! A format on the first line, and after it what a kernel left in a print buffer. The first byte chooses the protocol.
#![no_main]

use wavetrap_code::{PrintfFormat, ValueKind};
use wavetrap_machine::Memory;
use wavetrap_print::{Ending, Host, Transcript};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&[protocol, sizes], input)) = input.split_first_chunk() else { return };
    let (format, data) = input.split_at(input.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let (format, protocol) = (String::from_utf8_lossy(format).into_owned(), protocol % 5);
    let argument_sizes = (0..4).map(|index| [1, 4, 8, 16][usize::from(sizes >> (2 * index) & 3)]).collect();
    let format = PrintfFormat { id: u32::from(protocol == 0), argument_sizes, format };
    let (memory, mut transcript) = (Memory::new(), Transcript::default());
    let load = |address| {
        let mut bytes = [0; 8];
        memory.read(address, &mut bytes).map(|()| u64::from_le_bytes(bytes)).unwrap()
    };
    let (mut host, ring) = if protocol == 4 {
        Host::for_gcc(&memory)
    } else {
        Host::for_buffers(&memory, &[format], 4096).map(|it| (it, 0))
    }
    .unwrap();
    match protocol {
        0 | 1 => {
            let buffer = host.hidden_argument(ValueKind::HiddenPrintfBuffer).unwrap();
            memory.write(buffer, &(data.len() as u32).to_le_bytes());
            memory.write(buffer + 8, data);
        }
        // One hostcall after another in packet 1, each from one lane: a service, and its payload.
        2 => {
            let buffer = host.hidden_argument(ValueKind::HiddenHostcallBuffer).unwrap();
            for call in data.chunks(65) {
                let header = [0, 1, 1 << 32 | u64::from(call[0] % 4)].map(u64::to_le_bytes);
                memory.write(load(buffer) + 24, header.as_flattened());
                memory.write(load(buffer + 8) + 4096, &call[1..]);
                memory.write(buffer + 32, &1u64.to_le_bytes());
                host.serve(&mut transcript);
            }
        }
        3 => drop(memory.write(host.hidden_argument(ValueKind::HiddenHostcallBuffer).unwrap() + 24, data)),
        _ => drop(memory.write(ring, data)),
    }
    host.show(&mut transcript);
    host.serve(&mut transcript);
    host.finish(if sizes % 2 == 0 { Ending::Completed } else { Ending::CutShort }, &mut transcript);
});
