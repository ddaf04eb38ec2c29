//! A kernel: a descriptor, the code that it points to, and what the metadata says about both.

mod lookup;

use std::collections::HashMap;
use std::sync::OnceLock;

pub(crate) use lookup::find;

use crate::elf::{Elf, bytes_from};
use crate::{Argument, Descriptor, Error, KernelMetadata, Symbol, SymbolKind, names};

#[derive(Clone, Debug)]
pub struct Kernel {
    /// The symbol, mangled and without `.kd`.
    pub name: String,
    pub entry_address: u64,
    /// Of the kernel's own code, without the functions that it calls.
    pub code_bytes: u64,
    pub descriptor_address: u64,
    pub descriptor: Descriptor,
    /// Hand-written assembly may have none.
    pub metadata: Option<KernelMetadata>,
    demangled: OnceLock<String>,
}

impl Kernel {
    pub fn demangled_name(&self) -> &str {
        self.demangled.get_or_init(|| names::demangle(&self.name).into_owned())
    }

    /// Where a wave starts. With preloaded arguments, the hardware skips the code that would load them.
    pub fn first_instruction(&self) -> u64 {
        const PRELOAD_FALLBACK_BYTES: u64 = 256;
        self.entry_address + if self.descriptor.preload_dwords > 0 { PRELOAD_FALLBACK_BYTES } else { 0 }
    }

    /// All arguments, the hidden ones too.
    pub fn arguments(&self) -> &[Argument] {
        self.metadata.as_ref().map_or(&[], |metadata| &metadata.arguments)
    }

    /// The arguments that the caller gives.
    pub fn explicit_arguments(&self) -> impl Iterator<Item = &Argument> + Clone {
        self.arguments().iter().filter(|argument| !argument.kind.is_hidden())
    }

    pub fn kernarg_bytes(&self) -> u32 {
        self.descriptor.kernarg_bytes.max(self.metadata.as_ref().map_or(0, |metadata| metadata.kernarg_bytes))
    }
}

/// One kernel for each `.kd` symbol, in the order of their code.
pub(crate) fn read_all(elf: &Elf, symbols: &[Symbol], metadata: Vec<KernelMetadata>) -> Result<Vec<Kernel>, Error> {
    let sections = elf.sections()?;
    let mut metadata: HashMap<String, _> = metadata.into_iter().map(|entry| (entry.symbol.clone(), entry)).collect();
    let code: HashMap<&str, &Symbol> =
        symbols.iter().filter(|symbol| symbol.kind != SymbolKind::Data).map(|symbol| (&*symbol.name, symbol)).collect();
    let mut kernels = Vec::new();
    for symbol in symbols.iter().filter(|symbol| symbol.kind == SymbolKind::Data) {
        let Some(name) = symbol.name.strip_suffix(".kd") else { continue };
        let damaged = |cause: &str| Error::damaged("code object", format!("kernel `{name}` {cause}"));
        let raw = bytes_from(elf.bytes(), &sections, symbol.address).first_chunk();
        let descriptor = Descriptor::parse(raw.ok_or_else(|| damaged("has no whole descriptor"))?, elf.target);
        let function = code.get(name);
        let entry_address = match function {
            // The offset in the descriptor is still a relocation.
            Some(function) if !elf.is_linked() => function.address,
            _ => symbol.address.wrapping_add_signed(descriptor.entry_offset),
        };
        let rest = bytes_from(elf.bytes(), &sections, entry_address).len() as u64;
        if rest == 0 {
            return Err(damaged("starts outside the code"));
        }
        kernels.push(Kernel {
            name: name.to_owned(),
            entry_address,
            code_bytes: function.filter(|function| function.address == entry_address).map_or(rest, |f| f.size),
            descriptor_address: symbol.address,
            descriptor,
            metadata: metadata.remove(&symbol.name),
            demangled: OnceLock::new(),
        });
    }
    kernels.sort_by_key(|kernel| kernel.entry_address);
    for index in 1..kernels.len() {
        let room = kernels[index].entry_address - kernels[index - 1].entry_address;
        if room > 0 {
            kernels[index - 1].code_bytes = kernels[index - 1].code_bytes.min(room);
        }
    }
    Ok(kernels)
}
