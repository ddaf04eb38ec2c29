//! The listing of `wavetrap disasm`.
//!
//! Code is cut into functions, and each is decoded from its start. As in `llvm-objdump`, a word that is no instruction
//! is shown as data, and decoding starts afresh at every label.

mod choice;
mod json;
mod text;

use std::io::{self, Write};

use wavetrap_code::{CodeObject, Section, Symbol, SymbolKind};
use wavetrap_isa::{Encoded, Text, WaveSize};

pub use choice::{keep_named, left_out};
pub use json::write_listing_json;
pub use text::{ListingOptions, write_listing};

/// A function, with any padding after it.
pub struct ListedFunction<'a> {
    pub object: &'a CodeObject,
    pub name: &'a str,
    pub address: u64,
    pub is_kernel: bool,
    pub wave_size: WaveSize,
    /// Where its own code ends, and where the padding does.
    code_end: u64,
    end: u64,
    /// The symbols from its start to its end, sorted by address.
    symbols: &'a [Symbol],
}

impl<'a> ListedFunction<'a> {
    /// All the code of an object. What no function covers is named after a label, or else after its section.
    pub fn all(object: &'a CodeObject) -> Vec<ListedFunction<'a>> {
        let sections = object.sections().iter().filter(|section| section.is_executable);
        sections.flat_map(|section| Self::in_section(object, section)).collect()
    }

    fn in_section(object: &'a CodeObject, section: &'a Section) -> Vec<ListedFunction<'a>> {
        let between = |start: u64, end: u64| {
            let [first, last] = [start, end].map(|at| object.symbols().partition_point(|symbol| symbol.address < at));
            &object.symbols()[first..last]
        };
        let section_end = section.address.saturating_add(section.file_range.len() as u64);
        let opens_block = |symbol: &&Symbol| {
            symbol.kind != SymbolKind::Label || symbol.is_global || symbol.size > 0 || symbol.address == section.address
        };
        let at_each_address = between(section.address, section_end).chunk_by(|a, b| a.address == b.address);
        let mut starts: Vec<_> = at_each_address
            .filter_map(|aliases| {
                aliases.iter().filter(opens_block).max_by_key(|s| (s.kind == SymbolKind::Function, &s.name))
            })
            .map(|symbol| (symbol.address, Some(symbol)))
            .collect();
        if starts.first().is_none_or(|&(first, _)| first != section.address) {
            starts.insert(0, (section.address, None));
        }

        let kernels = object.kernels();
        let mut functions = Vec::new();
        for (index, &(address, symbol)) in starts.iter().enumerate() {
            let end = starts.get(index + 1).map_or(section_end, |next| next.0);
            if end == address || symbol.is_some_and(|symbol| symbol.kind == SymbolKind::Data) {
                continue;
            }
            // Only kernels declare a wave size. Compilers put a function just before the kernels that call it.
            let next_kernel = kernels.get(kernels.partition_point(|kernel| kernel.entry_address < address));
            let kernel = next_kernel.filter(|kernel| kernel.entry_address == address);
            let declared = next_kernel.or(kernels.last()).map(|kernel| kernel.descriptor.wave_size);
            let size = symbol.map(|symbol| symbol.size).filter(|&size| size > 0);
            functions.push(ListedFunction {
                object,
                name: kernel.map(|kernel| &kernel.name).or(symbol.map(|symbol| &symbol.name)).unwrap_or(&section.name),
                address,
                is_kernel: kernel.is_some(),
                wave_size: declared.unwrap_or(object.target().default_wave_size()),
                code_end: size.map_or(end, |size| address.saturating_add(size).min(end)),
                end,
                symbols: between(address, end),
            });
        }
        functions
    }

    fn contains(&self, address: u64) -> bool {
        (self.address..self.end).contains(&address)
    }

    fn labels(&self) -> impl Iterator<Item = &'a Symbol> + use<'a> {
        let start = self.address;
        self.symbols.iter().filter(move |symbol| symbol.kind == SymbolKind::Label && symbol.address > start)
    }

    /// The symbol without a type at `address`, which `llvm-objdump` prints in place of a branch's distance.
    fn label_at(&self, address: u64) -> Option<&'a str> {
        let symbols = if self.contains(address) { self.symbols } else { self.object.symbols() };
        let here =
            symbols[symbols.partition_point(|s| s.address < address)..].iter().take_while(|s| s.address == address);
        here.filter(|symbol| symbol.kind == SymbolKind::Label).map(|symbol| &*symbol.name).min()
    }

    #[inline]
    fn for_each_line(&self, mut visit: impl FnMut(&Line<'a>) -> io::Result<()>) -> io::Result<()> {
        /// Linkers fill the gaps between their inputs with zeros, and `llvm-objdump` leaves out this many or more.
        const SKIPPED_ZEROS: usize = 8;
        let target = self.object.target();
        let code = self.object.bytes_from(self.address);
        let mut address = self.address;
        for stop in self.labels().map(|label| label.address).chain([self.end]) {
            while address < stop {
                let rest = &code[(address - self.address) as usize..];
                if address >= self.code_end {
                    let zeros = rest.iter().take((stop - address) as usize).take_while(|&&byte| byte == 0).count();
                    if zeros >= SKIPPED_ZEROS {
                        address += zeros as u64 & !3;
                        continue;
                    }
                }
                let instruction = Encoded::read(target, self.wave_size, rest).ok();
                let instruction = instruction.map(|encoded| encoded.in_banks(self.object.banks_at(address)));
                let size = instruction.as_ref().map_or(rest.len().min(4), Encoded::size);
                visit(&Line { address, bytes: &rest[..size], instruction })?;
                address += size as u64;
            }
            address = stop;
        }
        Ok(())
    }
}

/// An instruction, or up to four bytes that are none.
#[derive(Clone, Copy)]
struct Line<'a> {
    address: u64,
    bytes: &'a [u8],
    instruction: Option<Encoded>,
}

impl Line<'_> {
    #[inline]
    fn branch_target(&self) -> Option<u64> {
        self.instruction.as_ref()?.branch_target(self.address)
    }

    /// `label` takes the place of a branch's distance.
    #[inline]
    fn write_text(&self, out: &mut Vec<u8>, label: Option<&str>) {
        match (&self.instruction, self.bytes) {
            (Some(instruction), _) => instruction.write_text(out),
            (None, &[a, b, c, d]) => out.text(&format!(".long {:#010x}", u32::from_le_bytes([a, b, c, d]))),
            (None, bytes) => {
                let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
                out.text(&format!(".byte {}", bytes.join(", ")));
            }
        }
        if let Some(label) = label {
            while out.pop_if(|byte| byte.is_ascii_digit()).is_some() {}
            out.text(label);
        }
    }
}

/// Passes `buffer` on once it holds enough to be worth a system call.
#[inline]
fn drain_if_full(buffer: &mut Vec<u8>, out: &mut dyn Write) -> io::Result<()> {
    if buffer.len() >= 60 << 10 {
        out.write_all(buffer)?;
        buffer.clear();
    }
    Ok(())
}
