//! Executables: code objects that are loaded together, and their symbols.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use wavetrap_code::{CodeObject, SymbolKind};
use wavetrap_machine::{Kernel, LoadError, Program};
use wavetrap_run::client::messages;

use super::{Handles, Runtime};
use crate::gpus::Gpu;
use crate::locks::lock;
use crate::status::{Result, Status};
use crate::topology::{Agent, Value};

/// The bytes behind a reader or a deserialised code object.
pub struct Source {
    /// The file that they came from, for messages.
    pub name: String,
    pub bytes: Arc<[u8]>,
}

#[derive(Default)]
pub struct Executable {
    pub is_frozen: bool,
    pub profile: u32,
    pub rounding: u32,
    /// The variables that the program has defined, and the global ones of the code. Some are for one GPU only.
    variables: HashMap<(Option<Gpu>, String), u64>,
    programs: Vec<Arc<Program>>,
    /// The kernels and global variables.
    pub symbols: Vec<(Gpu, u64)>,
    /// With no GPU, the first of that name.
    by_name: HashMap<(Option<Gpu>, String), u64>,
}

pub struct Symbol {
    name: String,
    gpu: Gpu,
    address: u64,
    size: u64,
    is_constant: bool,
    kernel: Option<Arc<Kernel>>,
}

#[derive(Default)]
pub struct Code {
    pub readers: Handles<Source>,
    pub objects: Handles<Source>,
    pub executables: Handles<Mutex<Executable>>,
    pub symbols: Handles<Symbol>,
    /// By the address of the descriptor, which is what a packet has.
    pub(super) kernels: Handles<Kernel>,
    /// Several GPUs load the same code, whose tables and debug information can take seconds to read.
    parsed: Mutex<Vec<Weak<CodeObject>>>,
    /// And which can have hundreds of megabytes.
    copies: Mutex<Vec<Weak<[u8]>>>,
}

impl Code {
    /// With several GPUs, equal bytes share one copy.
    pub fn copy_of(&self, bytes: &[u8]) -> Arc<[u8]> {
        if Gpu::visible().len() == 1 {
            return bytes.into();
        }
        let mut copies = lock(&self.copies);
        copies.retain(|copy| copy.strong_count() > 0);
        copies.iter().filter_map(Weak::upgrade).find(|copy| **copy == *bytes).unwrap_or_else(|| {
            let copy = Arc::from(bytes);
            copies.push(Arc::downgrade(&copy));
            copy
        })
    }

    /// `name` is mangled. Of several, it is any one.
    pub fn kernel_named(&self, name: &str) -> Option<Arc<Kernel>> {
        self.kernels.all().into_iter().map(|(_, kernel)| kernel).find(|kernel| kernel.info().name == name)
    }
}

impl Source {
    pub fn parse(&self) -> Result<CodeObject> {
        CodeObject::parse(self.bytes.clone()).map_err(|error| self.refuse(error, Status::ERROR_INVALID_CODE_OBJECT))
    }

    fn refuse(&self, problem: impl std::fmt::Display, status: Status) -> Status {
        messages::fail(format!("cannot load the code object in {}: {problem}", self.name));
        status
    }
}

impl Executable {
    pub fn new(profile: u32, rounding: u32, is_frozen: bool) -> Executable {
        Executable { is_frozen, profile, rounding, ..Executable::default() }
    }

    fn require_open(&self) -> Result {
        if self.is_frozen { Err(Status::ERROR_FROZEN_EXECUTABLE) } else { Ok(()) }
    }

    pub fn freeze(&mut self) -> Result {
        self.require_open().map(|()| self.is_frozen = true)
    }

    pub fn define(&mut self, gpu: Option<Gpu>, name: &str, address: u64) -> Result {
        self.require_open()?;
        if self.variables.contains_key(&(gpu, name.into())) {
            return Err(Status::ERROR_VARIABLE_ALREADY_DEFINED);
        }
        self.variables.insert((gpu, name.into()), address);
        Ok(())
    }

    pub fn symbol(&self, gpu: Option<Gpu>, name: &str) -> Result<u64> {
        self.by_name.get(&(gpu, name.into())).copied().ok_or(Status::ERROR_INVALID_SYMBOL_NAME)
    }

    pub fn holds(&self, address: u64) -> bool {
        self.programs.iter().any(|program| program.image.contains(address, 1))
    }
}

impl Symbol {
    pub fn info(&self, attribute: u32) -> Option<Value> {
        use Value::*;
        let kernel = self.kernel.as_deref();
        Some(match (attribute, kernel.map(Kernel::descriptor)) {
            (0, _) => U32(kernel.is_some().into()),                             // TYPE
            (1, _) => U32(self.name.len() as u32),                              // NAME_LENGTH
            (2, _) => Bytes(self.name.clone().into()),                          // NAME
            (3 | 6 | 18, _) => U32(0),   // no module; allocated by agent; convention 0
            (4, _) => Bytes(Vec::new()), // MODULE_NAME
            (5, _) => U32(1),            // LINKAGE: program
            (17, _) => Bool(true),       // IS_DEFINITION
            (20, _) => U64(Agent::Gpu(self.gpu).handle()), // AGENT
            (21, _) | (22, Some(_)) => U64(self.address), // VARIABLE_ADDRESS, KERNEL_OBJECT
            (7, None) => U32(self.is_constant.into()), // VARIABLE_SEGMENT
            (8, None) => U32(1 << self.address.trailing_zeros().min(8)), // VARIABLE_ALIGNMENT
            (9, _) => U32(self.size as u32), // VARIABLE_SIZE
            (10, None) => Bool(self.is_constant), // VARIABLE_IS_CONST
            (11, Some(descriptor)) => U32(descriptor.kernarg_bytes), // KERNARG_SEGMENT_SIZE
            (12, Some(_)) => U32(16),    // KERNARG_SEGMENT_ALIGNMENT
            (13, Some(descriptor)) => U32(descriptor.lds_bytes), // GROUP_SEGMENT_SIZE
            (14, Some(descriptor)) => U32(descriptor.scratch_bytes), // PRIVATE_SEGMENT_SIZE
            (15, Some(descriptor)) => Bool(descriptor.uses_dynamic_stack), // DYNAMIC_CALLSTACK
            (19, Some(descriptor)) => U32(descriptor.wave_size.lanes() as u32), // WAVEFRONT_SIZE
            _ => return None,
        })
    }
}

impl Runtime {
    fn parse_once(&self, source: &Source) -> Result<Arc<CodeObject>> {
        let parse = || Ok(Arc::new(source.parse()?.on_chip(self.chip)));
        if Gpu::visible().len() == 1 {
            return parse();
        }
        let mut parsed = lock(&self.code.parsed);
        parsed.retain(|code| code.strong_count() > 0);
        match parsed.iter().filter_map(Weak::upgrade).find(|code| std::ptr::eq(code.bytes(), &*source.bytes)) {
            Some(code) => Ok(code),
            None => parse().inspect(|code| parsed.push(Arc::downgrade(code))),
        }
    }

    /// Gives the address at which it was loaded.
    pub fn load(&self, executable: &mut Executable, agent: Agent, source: &Source) -> Result<u64> {
        executable.require_open()?;
        let code = self.parse_once(source)?;
        // Code with other features is taken too, and runs with the settings that it was built for.
        let Some(gpu) = agent.gpu().filter(|_| self.chip.target.runs(code.target())) else {
            let wanted = code.target();
            let chosen = self.chip.target;
            let problem = format!("it is for {wanted}, and this process has a {chosen}; add `--target {wanted}`");
            return Err(source.refuse(problem, Status::ERROR_INCOMPATIBLE_ARGUMENTS));
        };
        let resolve = |name: &str| {
            [Some(gpu), None].into_iter().find_map(|gpu| executable.variables.get(&(gpu, name.into())).copied())
        };
        let program = Program::load_on(gpu.label(), &self.system.memory, &source.name, code.clone(), resolve).map_err(
            |error| {
                let status = match error {
                    LoadError::Code(wavetrap_code::Error::UndefinedSymbol(_)) => Status::ERROR_VARIABLE_UNDEFINED,
                    LoadError::Code(_) => Status::ERROR_INVALID_CODE_OBJECT,
                    LoadError::Memory(_) => Status::ERROR_OUT_OF_RESOURCES,
                };
                source.refuse(error, status)
            },
        )?;
        let kernels = code.kernels().iter().enumerate();
        let kernels: HashMap<_, _> = kernels.map(|(index, kernel)| (kernel.descriptor_address, index)).collect();
        for symbol in code.symbols().iter().filter(|symbol| symbol.kind == SymbolKind::Data) {
            let index = kernels.get(&symbol.address).filter(|_| symbol.name.ends_with(".kd"));
            let name = symbol.name.clone();
            let address = program.base + symbol.address;
            let kernel = index.map(|&index| Kernel::new(program.clone(), index));
            match &kernel {
                Some(kernel) => self.code.kernels.insert(address, kernel.clone()),
                None if symbol.is_global => {
                    _ = executable.variables.entry((Some(gpu), name.clone())).or_insert(address)
                }
                None => continue,
            }
            let is_constant = symbol.address < program.image.purpose.read_only_bytes;
            let handle = self.code.symbols.add(Symbol {
                name: name.clone(),
                gpu,
                address,
                size: symbol.size,
                is_constant,
                kernel,
            });
            executable.symbols.push((gpu, handle));
            executable.by_name.entry((None, name.clone())).or_insert(handle);
            executable.by_name.entry((Some(gpu), name)).or_insert(handle);
        }
        executable.programs.push(program.clone());
        Ok(program.base)
    }

    pub fn destroy_executable(&self, handle: u64) -> Result {
        let executable = self.code.executables.remove(handle).ok_or(Status::ERROR_INVALID_EXECUTABLE)?;
        let Executable { symbols, programs, .. } = std::mem::take(&mut *lock(&executable));
        for symbol in symbols.into_iter().filter_map(|(_, handle)| self.code.symbols.remove(handle)) {
            self.code.kernels.remove(symbol.address);
        }
        programs.iter().for_each(|program| drop(self.system.memory.free(program.base)));
        Ok(())
    }
}
