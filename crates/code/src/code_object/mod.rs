//! One parsed code object.

pub(crate) mod compiler;
pub(crate) mod parameters;

use std::fmt;
use std::sync::{Arc, OnceLock};

use wavetrap_isa::op::Op;
use wavetrap_isa::{BankMap, Banks, DecodeError, Encoded, Instruction, Target, TargetId, WaveSize};

use crate::elf::{self, Elf, metadata};
use crate::{Compiler, DebugInfo, Error, Kernel, PrintfFormat, Section, Segment, Symbol, SymbolKind};
use crate::{debug, kernel, loader};

/// Owns its bytes. Share it between threads in an `Arc`.
pub struct CodeObject {
    bytes: Arc<[u8]>,
    target: Target,
    target_id: String,
    /// The settings that it was built for, and for those that it leaves open, the settings of the chip that runs it.
    settings: TargetId,
    version: u32,
    is_linked: bool,
    kernels: Vec<Kernel>,
    printf_formats: Vec<PrintfFormat>,
    symbols: Vec<Symbol>,
    /// Indices of the symbols that have a size.
    extents: Vec<usize>,
    sections: Vec<Section>,
    segments: Vec<Segment>,
    debug_info: OnceLock<DebugInfo>,
    compiler: OnceLock<Compiler>,
    banks: OnceLock<BankMap>,
}

impl CodeObject {
    /// Takes a bare ELF file. For anything that may be wrapped, use [`crate::load`] or [`crate::find_images`].
    pub fn parse(bytes: impl Into<Arc<[u8]>>) -> Result<CodeObject, Error> {
        let bytes = bytes.into();
        let elf = Elf::parse(&bytes)?;
        let symbols = elf.symbols()?;
        let metadata = metadata::read(&elf)?;
        let target_id = format!("{}{}", elf.target, elf.identity.features);
        Ok(CodeObject {
            target: elf.target,
            settings: target_id.parse().unwrap_or(elf.target.into()),
            target_id,
            version: elf.identity.version,
            is_linked: elf.is_linked(),
            kernels: kernel::read_all(&elf, &symbols, metadata.kernels)?,
            printf_formats: metadata.printf_formats,
            extents: (0..symbols.len()).filter(|&index| symbols[index].size > 0).collect(),
            symbols,
            sections: elf.sections()?,
            segments: elf.segments()?,
            debug_info: OnceLock::new(),
            compiler: OnceLock::new(),
            banks: OnceLock::new(),
            bytes: bytes.clone(),
        })
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// The processor with its features, such as `gfx90a:xnack-`.
    pub fn target_id(&self) -> &str {
        &self.target_id
    }

    /// The same code on a chip with these settings, which decide the features that the code leaves open.
    pub fn on_chip(mut self, chip: TargetId) -> CodeObject {
        self.settings = self.settings.or(chip);
        self
    }

    /// The settings that it runs with.
    pub fn settings(&self) -> TargetId {
        self.settings.or_usual()
    }

    /// What one of its instructions does with those settings.
    pub fn operation(&self, instruction: &Instruction) -> Op {
        let operation = Op::of(instruction);
        if self.settings().sramecc == Some(true) { operation.with_ecc() } else { operation }
    }

    pub fn compiler(&self) -> Compiler {
        *self.compiler.get_or_init(|| compiler::identify(self))
    }

    /// The code object version, 3 to 6.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The output of `clang -c` is not linked: it can be read, but not loaded.
    pub fn is_linked(&self) -> bool {
        self.is_linked
    }

    /// The ELF file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// In the order of their code.
    pub fn kernels(&self) -> &[Kernel] {
        &self.kernels
    }

    /// Takes a mangled or demangled name, or one without signature, template arguments or namespaces if it is unique.
    pub fn find_kernel(&self, name: &str) -> Result<&Kernel, Error> {
        Ok(&self.kernels[kernel::find(&self.kernels.iter().collect::<Vec<_>>(), name)?])
    }

    pub fn printf_formats(&self) -> &[PrintfFormat] {
        &self.printf_formats
    }

    /// The defined symbols, sorted by address.
    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    /// The kernels and other functions, sorted by address. An alias is a second entry at the same address.
    pub fn functions(&self) -> impl Iterator<Item = &Symbol> {
        self.symbols.iter().filter(|symbol| match symbol.kind {
            SymbolKind::Function => true,
            SymbolKind::Data => false,
            SymbolKind::Label => symbol.size > 0 && self.section_at(symbol.address).is_some_and(|s| s.is_executable),
        })
    }

    pub fn symbol(&self, name: &str) -> Option<&Symbol> {
        self.symbols.iter().find(|symbol| symbol.name == name)
    }

    /// The function or variable that covers `address`.
    pub fn symbol_at(&self, address: u64) -> Option<&Symbol> {
        /// Symbols rarely overlap, so only the nearest few can reach the address.
        const LOOK_BACK: usize = 8;
        let before = &self.extents[..self.extents.partition_point(|&index| self.symbols[index].address <= address)];
        let nearest = before.iter().rev().take(LOOK_BACK).map(|&index| &self.symbols[index]);
        nearest.filter(|symbol| address - symbol.address < symbol.size).min_by_key(|s| s.kind == SymbolKind::Label)
    }

    /// The sections that take up memory, sorted by address.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    pub fn section_at(&self, address: u64) -> Option<&Section> {
        elf::section_at(&self.sections, address)
    }

    /// The bytes from `address` to the end of its section, before relocation. Empty where the file has none.
    pub fn bytes_from(&self, address: u64) -> &[u8] {
        elf::bytes_from(&self.bytes, &self.sections, address)
    }

    /// The `size` bytes at `address`, or as many of them as its section has.
    pub fn bytes_at(&self, address: u64, size: u64) -> &[u8] {
        let rest = self.bytes_from(address);
        &rest[..size.min(rest.len() as u64) as usize]
    }

    /// The instructions in the `size` bytes at `address`, each with its address. A word that is no instruction is an
    /// `Err`.
    pub fn instructions(
        &self,
        wave_size: WaveSize,
        address: u64,
        size: u64,
    ) -> impl Iterator<Item = (u64, Result<Encoded, u32>)> {
        let in_banks = |address, encoded: Encoded| encoded.in_banks(self.banks_at(address));
        let all = self.instructions_without_banks(wave_size, address, size);
        all.map(move |(address, encoded)| (address, encoded.map(|encoded| in_banks(address, encoded))))
    }

    pub fn encoded_at(&self, wave_size: WaveSize, address: u64) -> Result<Encoded, DecodeError> {
        Ok(Encoded::read(self.target, wave_size, self.bytes_from(address))?.in_banks(self.banks_at(address)))
    }

    /// The banks of the VGPRs that the instruction at `address` names.
    #[inline]
    pub fn banks_at(&self, address: u64) -> Banks {
        if self.target.has_banks() {
            self.banks.get_or_init(|| self.find_banks()).at(address)
        } else {
            Banks::default()
        }
    }

    fn find_banks(&self) -> BankMap {
        let wave_size = self.target.default_wave_size();
        let sections = self.sections.iter().filter(|section| section.is_executable);
        let code = sections.flat_map(|section| self.instructions_without_banks(wave_size, section.address, u64::MAX));
        let kernels = self.kernels.iter().map(Kernel::first_instruction);
        let entries: Vec<_> = self.functions().map(|function| function.address).chain(kernels).collect();
        BankMap::new(code.filter_map(|(address, encoded)| Some((address, encoded.ok()?))), &entries)
    }

    fn instructions_without_banks(
        &self,
        wave_size: WaveSize,
        address: u64,
        size: u64,
    ) -> impl Iterator<Item = (u64, Result<Encoded, u32>)> {
        let bytes = self.bytes_at(address, size);
        let mut offset = 0;
        std::iter::from_fn(move || {
            let rest = &bytes[offset..];
            let word = u32::from_le_bytes(*rest.first_chunk()?);
            let encoded = Encoded::read(self.target, wave_size, rest).map_err(|_| word);
            let own_address = address.wrapping_add(offset as u64);
            offset += encoded.map_or(4, |encoded| encoded.size());
            Some((own_address, encoded))
        })
    }

    pub fn segments(&self) -> &[Segment] {
        &self.segments
    }

    /// The size of the loaded image, from ELF address 0 to the end of the last segment.
    pub fn image_size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.address + segment.size).max().unwrap_or(0)
    }

    /// Writes the segments into `image` and relocates them, for ELF address 0 placed at `base`.
    ///
    /// `image` must hold [`Self::image_size`] zeros: what the file does not supply is left untouched.
    /// `resolve` gives the address of a symbol that this object does not define.
    pub fn write_image(
        &self,
        base: u64,
        image: &mut [u8],
        mut resolve: impl FnMut(&str) -> Option<u64>,
    ) -> Result<(), Error> {
        assert!(image.len() as u64 >= self.image_size(), "the buffer is smaller than the image");
        loader::write_image(&Elf::parse(&self.bytes)?, &self.segments, base, image, &mut resolve)
    }

    /// Source lines and inlining, read at the first call. Empty for code that was built without `-g`.
    pub fn debug_info(&self) -> &DebugInfo {
        self.debug_info.get_or_init(|| debug::read(&self.sections, |name| self.debug_section(name)))
    }

    /// A DWARF section such as `.debug_info`, decompressed and relocated. Empty if the object has none.
    pub fn debug_section(&self, name: &str) -> Result<std::borrow::Cow<'_, [u8]>, Error> {
        loader::debug_section(&Elf::parse(&self.bytes)?, name)
    }
}

impl fmt::Debug for CodeObject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CodeObject({}, v{}, {} kernels)", self.target_id, self.version, self.kernels.len())
    }
}
