//! A place in a kernel's code, as the user writes it for `--break` and `--print`.

use std::fmt;
use std::str::FromStr;

use wavetrap_code::{bare_name, demangle};
use wavetrap_machine::Kernel;

use crate::error::Error;

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Place {
    /// A kernel or function, and bytes from its start.
    Symbol { name: String, offset: Option<u64> },
    /// The file is any tail of its path.
    Line { file: String, line: u32 },
}

impl FromStr for Place {
    type Err = String;

    fn from_str(text: &str) -> Result<Place, String> {
        let number =
            |text: &str| text.strip_prefix("0x").map_or(text.parse().ok(), |hex| u64::from_str_radix(hex, 16).ok());
        let text = text.trim();
        let line = text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
        let offset = text.rsplit_once('+').and_then(|(name, offset)| Some((name, number(offset.trim())?)));
        match (line, offset) {
            (Some(("", _)), _) | (None, Some(("", _))) => {
                Err("write a kernel's name, `file:line` or `kernel+0x10`".into())
            }
            (Some((file, line)), _) => Ok(Place::Line { file: file.into(), line }),
            (None, Some((name, offset))) => Ok(Place::Symbol { name: name.trim().into(), offset: Some(offset) }),
            (None, None) => Ok(Place::Symbol { name: text.into(), offset: None }),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Symbol { name, offset: None } => write!(f, "{name}"),
            Place::Symbol { name, offset: Some(offset) } => write!(f, "{name}+{offset:#x}"),
            Place::Line { file, line } => write!(f, "{file}:{line}"),
        }
    }
}

impl Place {
    /// The device addresses of this place in the kernel's program. Never empty.
    pub fn addresses(&self, kernel: &Kernel) -> Result<Vec<u64>, Error> {
        let found = match self {
            Place::Symbol { name, offset } => symbol_addresses(kernel, name, *offset),
            Place::Line { file, line } => line_addresses(kernel, file, *line),
        };
        let addresses = found.map_err(|problem| Error::Place { place: self.to_string(), problem })?;
        let base = kernel.program.base;
        let start = kernel.program.base + kernel.info().entry_address;
        // With preloaded arguments, a wave starts after the first instructions.
        let reached = |pc: u64| if (start..kernel.entry()).contains(&pc) { kernel.entry() } else { pc };
        Ok(addresses.into_iter().map(|address| reached(base + address)).collect())
    }
}

fn symbol_addresses(kernel: &Kernel, name: &str, offset: Option<u64>) -> Result<Vec<u64>, String> {
    let code = &kernel.program.code;
    let is_named = |symbol: &str| symbol == name || demangle(symbol) == name || bare_name(&demangle(symbol)) == name;
    let mut functions: Vec<_> = code.functions().filter(|f| is_named(&f.name)).map(|f| (f.address, f.size)).collect();
    if functions.is_empty() {
        // The word `kernel` stands for whichever kernel runs.
        let named =
            code.find_kernel(name).or_else(|error| if name == "kernel" { Ok(kernel.info()) } else { Err(error) });
        let named = named.map_err(|error| error.to_string())?;
        functions.push((named.entry_address, named.code_bytes));
    }
    let offset = offset.unwrap_or(0);
    let boundary = |(start, size): (u64, u64)| {
        let mut at = 0;
        let mut before = 0;
        while at < offset.min(size) {
            let instruction =
                wavetrap_isa::decode(code.target(), kernel.descriptor().wave_size, code.bytes_from(start + at));
            before = at;
            at += instruction.map_or(4, |instruction| instruction.size.into());
        }
        match at {
            _ if offset >= size => Err(format!("the function has only {size:#x} bytes")),
            _ if at != offset => {
                Err(format!("that is inside an instruction; use {name}+{before:#x} or {name}+{at:#x}"))
            }
            _ => Ok(start + offset),
        }
    };
    functions.into_iter().map(boundary).collect()
}

fn line_addresses(kernel: &Kernel, file: &str, line: u32) -> Result<Vec<u64>, String> {
    let debug_info = kernel.program.code.debug_info();
    let addresses = debug_info.addresses_of_line(file, line);
    let lines = debug_info.lines_with_code(file);
    if debug_info.is_empty() {
        Err("the code has no line table; build it with -g or -gline-tables-only".into())
    } else if lines.is_empty() {
        let files: Vec<_> = debug_info.files().iter().take(8).map(String::as_str).collect();
        Err(format!("no code comes from such a file; there is code from {}", files.join(", ")))
    } else if addresses.is_empty() {
        let after = lines.partition_point(|&other| other < line);
        let near: Vec<_> = lines[after.saturating_sub(1)..].iter().take(2).map(u32::to_string).collect();
        Err(format!("that line has no code of its own; the nearest with code: {}", near.join(" and ")))
    } else {
        Ok(addresses)
    }
}
