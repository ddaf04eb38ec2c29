//! The listing as JSON, one instruction a line. It is streamed, since it can be far larger than the code.

use std::io::{self, Write};

use wavetrap_isa::{Encoding, Text};

use super::{ListedFunction, drain_if_full};

pub fn write_listing_json(out: &mut dyn Write, functions: &[ListedFunction]) -> io::Result<()> {
    let mut buffer = b"{\"version\": 1, \"functions\": [".to_vec();
    for (index, function) in functions.iter().enumerate() {
        buffer.text(if index == 0 { "\n  {\"name\": " } else { ",\n  {\"name\": " });
        serde_json::to_writer(&mut buffer, function.name)?;
        buffer.text(", \"demangled\": ");
        serde_json::to_writer(&mut buffer, &wavetrap_code::demangle(function.name))?;
        write!(
            buffer,
            ", \"kernel\": {}, \"target\": \"{}\", \"wave_size\": {}, \"address\": \"{:#x}\", \"size\": {}, \"instructions\": [",
            function.is_kernel,
            function.object.target_id(),
            function.wave_size.lanes(),
            function.address,
            function.code_end - function.address,
        )?;
        let mut is_first = true;
        function.for_each_line(|line| {
            if !std::mem::take(&mut is_first) {
                buffer.push(b',');
            }
            buffer.text("\n    {\"address\": \"");
            buffer.hex(line.address);
            buffer.text("\", \"text\": ");
            let label = line.branch_target().and_then(|target| function.label_at(target));
            // Only a label or the pattern of an LDS swizzle can hold a character that JSON escapes.
            if label.is_some() || line.instruction.as_ref().is_some_and(|it| it.encoding() == Encoding::Ds) {
                let mut text = Vec::new();
                line.write_text(&mut text, label);
                serde_json::to_writer(&mut buffer, &String::from_utf8_lossy(&text))?;
            } else {
                buffer.push(b'"');
                line.write_text(&mut buffer, None);
                buffer.push(b'"');
            }
            buffer.push(b'}');
            drain_if_full(&mut buffer, out)
        })?;
        buffer.text("\n  ]}");
    }
    buffer.text("\n]}\n");
    out.write_all(&buffer)
}
