//! Decodes a function, and finds where its branches and calls go.

use std::collections::HashSet;

use wavetrap_code::{CodeObject, Kernel, Symbol};
use wavetrap_isa::op::{BranchIf, Control, Effects, Op, Register};
use wavetrap_isa::{Encoded, Instruction, Operand, Sreg, WaveSize};

use crate::Class;

/// By the calling convention.
const RETURN_ADDRESS: Sreg = Sreg(30);

pub(crate) struct Step {
    pub address: u64,
    encoded: Result<Encoded, u32>,
    /// `None` for a word that is no instruction.
    pub instruction: Option<Instruction>,
    pub op: Op,
    pub effects: Effects,
    /// The index of the step that a branch or a long jump goes to.
    pub jumps_to: Option<usize>,
}

pub(crate) struct Decoded {
    pub name: String,
    pub address: u64,
    pub steps: Vec<Step>,
    /// The addresses that it computes from its own, among them those of the functions that it calls.
    references: Vec<u64>,
}

impl Step {
    pub fn text(&self) -> String {
        match &self.encoded {
            Ok(encoded) => {
                let mut text = Vec::new();
                encoded.write_text(&mut text);
                String::from_utf8_lossy(&text).into_owned()
            }
            Err(word) => format!(".long {word:#010x}"),
        }
    }

    pub fn class(&self) -> Class {
        self.instruction.map_or(Class::Control, |instruction| Class::of(&instruction, &self.op))
    }

    pub fn control(&self) -> Option<Control> {
        if let Op::Control(control) = self.op { Some(control) } else { None }
    }

    pub fn falls_through(&self) -> bool {
        !matches!(self.control(), Some(Control::End | Control::Jump | Control::Branch(BranchIf::Always)))
    }

    pub fn writes_exec(&self) -> bool {
        let is_exec = |register| matches!(register, Register::Scalar(number) if number >= Sreg::EXEC);
        self.effects.writes.iter().any(|written| is_exec(written.first))
    }

    /// A jump that is no return, and whose target is not known.
    pub fn is_computed_jump(&self) -> bool {
        let is_return =
            |instruction: Instruction| matches!(instruction.src[0], Operand::Scalar { first: RETURN_ADDRESS, .. });
        self.control() == Some(Control::Jump) && self.jumps_to.is_none() && !self.instruction.is_some_and(is_return)
    }
}

impl Decoded {
    pub fn new(code: &CodeObject, wave_size: WaveSize, name: &str, address: u64, size: u64) -> Decoded {
        let (bytes, mut offset, mut steps) = (code.bytes_at(address, size), 0, Vec::new());
        while let Some(word) = bytes[offset..].first_chunk() {
            let encoded =
                Encoded::read(code.target(), wave_size, &bytes[offset..]).map_err(|_| u32::from_le_bytes(*word));
            let instruction = encoded.ok().map(|encoded| encoded.decode());
            let op = instruction.map_or(Op::Unsupported, |instruction| instruction.op());
            let effects = instruction.map(|instruction| Effects::of(&instruction, &op)).unwrap_or_default();
            let address = address.wrapping_add(offset as u64);
            steps.push(Step { address, encoded, instruction, op, effects, jumps_to: None });
            offset += encoded.map_or(4, |encoded| encoded.size());
        }
        let mut function =
            Decoded { name: wavetrap_code::demangle(name).into_owned(), address, steps, references: Vec::new() };
        function.link();
        function
    }

    fn of_symbol(code: &CodeObject, kernel: &Kernel, symbol: &Symbol) -> Decoded {
        Decoded::new(code, kernel.descriptor.wave_size, &symbol.name, symbol.address, symbol.size)
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, |step| step.address).ok()
    }

    /// Far addresses are made by `s_getpc_b64` and an addition of a constant to the low register.
    fn link(&mut self) {
        let (mut pc_copy, mut computed) = (None, None);
        for index in 0..self.steps.len() {
            let Step { address, instruction: Some(instruction), .. } = self.steps[index] else { continue };
            let mut target = instruction.branch_target(address);
            match (self.steps[index].control(), instruction.src) {
                (Some(Control::GetPc), _) => pc_copy = Some((instruction.dst, address.wrapping_add(4))),
                (Some(Control::Jump), [pair, ..]) => {
                    target = computed.filter(|(own, _)| *own == pair).map(|(_, to)| to)
                }
                (None, [low, Operand::Literal(distance), ..]) if instruction.mnemonic.starts_with("s_add") => {
                    if let Some((pair, pc)) = pc_copy.take_if(|(pair, _)| pair.part(0) == low) {
                        let address = pc.wrapping_add_signed((distance as i32).into());
                        computed = Some((pair, address));
                        self.references.push(address);
                    }
                }
                _ => {}
            }
            self.steps[index].jumps_to = target.and_then(|address| self.index_of(address));
            self.references.extend(target.filter(|_| self.steps[index].jumps_to.is_none()));
        }
    }
}

fn own_function(code: &CodeObject, kernel: &Kernel) -> Decoded {
    Decoded::new(code, kernel.descriptor.wave_size, &kernel.name, kernel.entry_address, kernel.code_bytes)
}

/// The kernel, and the functions whose addresses it or they compute.
pub(crate) fn reachable(code: &CodeObject, kernel: &Kernel) -> Vec<Decoded> {
    let (mut functions, mut seen) = (vec![own_function(code, kernel)], HashSet::from([kernel.entry_address]));
    let mut next = 0;
    while let Some(function) = functions.get_mut(next) {
        for address in std::mem::take(&mut function.references) {
            let is_code = code.section_at(address).is_some_and(|section| section.is_executable);
            let symbol = code.symbol_at(address).filter(|symbol| is_code && seen.insert(symbol.address));
            functions.extend(symbol.map(|symbol| Decoded::of_symbol(code, kernel, symbol)));
        }
        next += 1;
    }
    functions
}

/// The kernel and, if it calls or jumps anywhere, every function that is no kernel: a pointer can lead to any of them.
pub(crate) fn callable(code: &CodeObject, kernel: &Kernel) -> Vec<Decoded> {
    let mut functions = vec![own_function(code, kernel)];
    let leaves = |step: &Step| matches!(step.control(), Some(Control::Call | Control::Jump)) && step.jumps_to.is_none();
    if functions[0].steps.iter().any(leaves) {
        let mut seen: HashSet<_> = code.kernels().iter().map(|kernel| kernel.entry_address).collect();
        let others = code.functions().filter(|symbol| seen.insert(symbol.address));
        functions.extend(others.map(|symbol| Decoded::of_symbol(code, kernel, symbol)));
    }
    functions
}
