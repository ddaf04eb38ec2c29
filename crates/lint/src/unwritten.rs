//! Registers of a kernel that are read although no path has written them.
//!
//! Compilers read such registers on purpose where the value does not matter: they copy them, fill the spare half of a pair
//! with them, or select them for lanes that are off. So a copy only hands its source's state on, and a read counts only
//! if all of it is unwritten, and it is an address, the data of a store, or an operand of plain arithmetic.

use wavetrap_analysis::{Function, Step};
use wavetrap_checks::{cancels_itself, register_name};
use wavetrap_code::Descriptor;
use wavetrap_isa::op::{Control, Func, Op, Register, Role, ScalarFunc, Space, Use};
use wavetrap_isa::{Sreg, Target, Vreg};
use wavetrap_model::FindingKind;

use crate::flaw::{Flaw, Subject};

const SCC: usize = 128;
const FIRST_VECTOR: usize = 192;
const WORDS: usize = (FIRST_VECTOR + Vreg::END as usize) / 64;

/// A bit for each register that some path has written.
#[derive(Clone, Copy)]
struct Written([u64; WORDS]);

impl Written {
    const ALL: Written = Written([!0; WORDS]);

    fn at_start(descriptor: &Descriptor, target: Target) -> Written {
        let system = &descriptor.system_sgprs;
        // LLVM adds the wave's offset to the stack's descriptor also where no stack is used, and the offset is not set up.
        let has_offset = system.scratch_wave_offset || descriptor.user_sgprs.private_segment_buffer;
        let system_count = system.group_id.iter().chain([&system.group_info, &has_offset]).filter(|&&it| it).count();
        let scalars = (0..(descriptor.user_sgpr_count as usize + system_count) as u8).chain(Sreg::TTMP.0..Sreg::M0.0);
        let scalars = scalars.chain([Sreg::EXEC.0, Sreg::EXEC.0 + 1]).map(|number| Register::Scalar(Sreg(number)));
        let id_count = if target.has_packed_item_ids() { 1 } else { descriptor.item_id_count as u16 };
        let mut written = Written([0; WORDS]);
        scalars.chain((0..id_count).map(|number| Register::Vector(Vreg(number)))).for_each(|it| written.set(it, true));
        written
    }

    fn place(register: Register) -> (usize, u64) {
        let number = match register {
            Register::Scalar(Sreg(number)) => usize::from(number).min(SCC - 1),
            Register::Scc => SCC,
            Register::Vector(Vreg(number)) => FIRST_VECTOR + usize::from(number),
        };
        (number / 64, 1 << (number % 64))
    }

    fn has(&self, register: Register) -> bool {
        let (word, bit) = Written::place(register);
        self.0[word] & bit != 0
    }

    fn set(&mut self, register: Register, is_written: bool) {
        let (word, bit) = Written::place(register);
        self.0[word] = if is_written { self.0[word] | bit } else { self.0[word] & !bit };
    }

    fn lacks(&self, usage: &Use) -> bool {
        usage.registers().all(|register| !self.has(register))
    }

    fn join(&mut self, other: &Written) -> bool {
        let before = self.0;
        self.0.iter_mut().zip(other.0).for_each(|(own, other)| *own |= other);
        self.0 != before
    }

    fn pass(&mut self, step: &Step) {
        // What a callee writes, or a move by M0, is not known.
        if step.is_untraceable() || step.effects.is_relative || step.control() == Some(Control::IndexingOn) {
            *self = Written::ALL;
        }
        let is_move = match step.op {
            Op::Scalar(op) => op.func == ScalarFunc::Move,
            Op::Alu(alu) => alu.func == Func::Move && !alu.packed,
            _ => false,
        };
        let source = step.effects.reads.first().filter(|source| is_move && source.role == Role::Value);
        let copies_nothing = source.is_some_and(|source| self.lacks(source));
        for register in step.effects.writes.iter().flat_map(Use::registers) {
            // The lanes that are off keep what they had.
            let is_vector = matches!(register, Register::Vector(_));
            self.set(register, !copies_nothing || is_vector && self.has(register));
        }
    }
}

/// Whether every bit of this read reaches the result, an address or memory.
fn matters(step: &Step, usage: &Use) -> bool {
    match (step.op, usage.role) {
        (op, Role::Value) if step.instruction.is_some_and(|it| cancels_itself(&op, &it)) => false,
        (Op::Memory(_), Role::Address) | (_, Role::Condition) => true,
        // Registers are saved on the stack whatever they hold.
        (Op::Memory(memory), _) => !matches!(memory.space, Space::Scratch | Space::Buffer),
        (Op::Alu(alu), Role::Value) => !alu.packed && is_arithmetic(alu.func),
        (Op::Scalar(op), Role::Value) => matches!(op.func, ScalarFunc::Add | ScalarFunc::Sub | ScalarFunc::Mul),
        (Op::Matrix(_), _) => true,
        _ => false,
    }
}

fn is_arithmetic(func: Func) -> bool {
    use Func::*;
    func.is_transcendental()
        || func.chooses_a_source()
        || matches!(func, Add | Sub | AddCarry | SubBorrow | Add3 | Mul | MulHigh | Mul24 | Mad | Mad24 | Fma | Convert)
        || matches!(func, ShiftLeft | ShiftRight | ShiftLeftAdd | AddShiftLeft | Xor | Not | Compare(_))
}

pub fn check(subject: Subject, function: &Function) -> Vec<Flaw> {
    // Any step might be the target of a computed jump.
    if function.steps.iter().any(Step::is_computed_jump) {
        return Vec::new();
    }
    let start = function.index_of(subject.kernel.first_instruction());
    // By step. The last visit has the state of all paths.
    let mut unwritten = vec![None; function.steps.len()];
    let at_start = Written::at_start(&subject.kernel.descriptor, subject.code.target());
    function.along_paths(start, at_start, Written::join, |index, written| {
        let step = &function.steps[index];
        let read = step.effects.reads.iter().find(|usage| written.lacks(usage) && matters(step, usage));
        unwritten[index] = read.map(|usage| usage.first);
        written.pass(step);
        true
    });
    let mut reported = Vec::new();
    let mut flaws = Vec::new();
    for (step, register) in function.steps.iter().zip(unwritten) {
        let Some(register) = register.filter(|register| !reported.contains(register)) else { continue };
        reported.push(register);
        flaws.push(subject.flaw(FindingKind::Uninitialized, "register", step.address, |finding| {
            finding.message = format!("{} is read, and no path to here has given it a value", register_name(register));
        }));
    }
    flaws
}
