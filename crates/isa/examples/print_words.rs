//! The decoder's side of `python3 -m suites disasm`.
//!
//! `print_words TARGET LANES samples` prints a valid encoding of each form of each opcode, in hex.
//! `print_words TARGET LANES` reads 24-byte records, and prints the size and text of the instruction that opens each.

use std::error::Error;
use std::io::{self, BufWriter, Read, Write};

use wavetrap_isa::{Encoded, Target, WaveSize, decode};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [target, lanes, mode @ ..] = &arguments[..] else {
        return Err("usage: print_words TARGET LANES [samples]".into());
    };
    let target = Target::from_name(target).ok_or("unknown target")?;
    let wave_size = if lanes == "32" { WaveSize::Wave32 } else { WaveSize::Wave64 };
    let mut out = BufWriter::new(io::stdout().lock());
    if mode == ["samples"] {
        for sample in Encoded::samples(target, wave_size) {
            sample.bytes().iter().try_for_each(|byte| write!(out, "{byte:02x}"))?;
            writeln!(out)?;
        }
    } else {
        let mut records = Vec::new();
        io::stdin().read_to_end(&mut records)?;
        for record in records.chunks(24) {
            match decode(target, wave_size, record) {
                Ok(instruction) => writeln!(out, "{} {instruction}", instruction.size)?,
                Err(_) => writeln!(out, "0 ")?,
            }
        }
    }
    Ok(out.flush()?)
}
