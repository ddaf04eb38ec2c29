//! One instruction of a function, and what the analyses ask about it.

use wavetrap_code::CodeObject;
use wavetrap_isa::op::{Action, BranchIf, Control, Effects, Logic, MemoryOp, Op, Register, Role, ScalarFunc};
use wavetrap_isa::{Encoded, Instruction, Operand, Sreg};

/// By the calling convention.
const RETURN_ADDRESS: Sreg = Sreg(30);

#[derive(Clone)]
pub struct Step {
    pub address: u64,
    /// The error holds a word that is no instruction.
    encoded: Result<Encoded, u32>,
    pub instruction: Option<Instruction>,
    pub op: Op,
    pub effects: Effects,
    /// The step that a branch or a long jump goes to.
    pub jumps_to: Option<usize>,
    pub(crate) is_jumped_to: bool,
    /// The address that a call goes to, if the code shows it.
    pub calls: Option<u64>,
}

pub(crate) fn is_exec(register: Register) -> bool {
    matches!(register, Register::Scalar(number) if number >= Sreg::EXEC)
}

/// The registers of an operand. A constant has none.
pub(crate) fn registers_of(operand: Operand) -> Vec<Register> {
    match operand {
        Operand::Scalar { first: Sreg::NULL, .. } => Vec::new(),
        Operand::Scalar { first, count } => {
            (0..count).map(|index| Register::Scalar(Sreg(first.0.saturating_add(index)))).collect()
        }
        Operand::Vector { first, count } => {
            (0..count).map(|index| Register::Vector(wavetrap_isa::Vreg(first.0 + u16::from(index)))).collect()
        }
        _ => Vec::new(),
    }
}

impl Step {
    pub(crate) fn new(code: &CodeObject, address: u64, encoded: Result<Encoded, u32>) -> Step {
        let instruction = encoded.ok().map(|encoded| encoded.decode());
        let op = instruction.map_or(Op::Unsupported, |instruction| code.operation(&instruction));
        Step { encoded, ..Step::of(address, instruction, op) }
    }

    /// With no instruction, as where only a listing's text is known, it has no effects.
    pub fn of(address: u64, instruction: Option<Instruction>, op: Op) -> Step {
        let encoded = instruction.map(|instruction| instruction.encoded).ok_or(0);
        let effects = instruction.map(|instruction| Effects::of(&instruction, &op)).unwrap_or_default();
        Step { address, encoded, instruction, op, effects, jumps_to: None, is_jumped_to: false, calls: None }
    }

    /// The two operations of a pair, as steps of their own. Neither reads what the other writes.
    pub(crate) fn halves(&self) -> Option<[Step; 2]> {
        let (Op::Dual(first, second), Some(instruction)) = (self.op, self.instruction) else { return None };
        let halves = [(instruction, first), (instruction.second_half()?, second)];
        Some(halves.map(|(half, alu)| Step::of(self.address, Some(half), Op::Alu(alu))))
    }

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

    #[inline]
    pub fn control(&self) -> Option<Control> {
        if let Op::Control(control) = self.op { Some(control) } else { None }
    }

    #[inline]
    pub fn memory(&self) -> Option<MemoryOp> {
        if let Op::Memory(memory) = self.op { Some(memory) } else { None }
    }

    #[inline]
    pub fn falls_through(&self) -> bool {
        !matches!(self.control(), Some(Control::End | Control::Jump | Control::Branch(BranchIf::Always)))
    }

    /// The trap of `abort`. Compilers put nothing after it, so it only seems to fall through.
    #[inline]
    pub(crate) fn aborts(&self) -> bool {
        const ABORT: u16 = 2;
        self.control() == Some(Control::Trap) && self.instruction.is_some_and(|it| it.immediate == ABORT)
    }

    /// The graph does not show what runs after it.
    #[inline]
    pub fn is_untraceable(&self) -> bool {
        match self.control() {
            Some(Control::Fork | Control::Join) => true,
            Some(Control::Branch(_)) => self.jumps_to.is_none(),
            _ => self.instruction.is_none() || self.leaves_function(),
        }
    }

    /// A jump that is no return, and whose target is not known.
    pub fn is_computed_jump(&self) -> bool {
        let is_return =
            |instruction: Instruction| matches!(instruction.src[0], Operand::Scalar { first: RETURN_ADDRESS, .. });
        self.control() == Some(Control::Jump) && self.jumps_to.is_none() && !self.instruction.is_some_and(is_return)
    }

    /// A call, a return or a computed jump: what runs next is outside the graph.
    #[inline]
    pub(crate) fn leaves_function(&self) -> bool {
        match self.control() {
            Some(Control::Call) => true,
            Some(Control::Jump) => self.jumps_to.is_none(),
            _ => false,
        }
    }

    pub(crate) fn is_barrier(&self) -> bool {
        matches!(self.control(), Some(Control::Barrier | Control::BarrierSignal { .. } | Control::BarrierWait))
    }

    pub fn writes_memory(&self) -> bool {
        self.memory().is_some_and(|memory| memory.action != Action::Load || memory.to_lds)
    }

    pub fn writes_exec(&self) -> bool {
        self.written().any(is_exec)
    }

    /// It gives EXEC back the lanes that a branch or a loop had set aside.
    pub fn rejoins_lanes(&self) -> bool {
        self.writes_exec() && matches!(self.op, Op::Scalar(op) if op.func == ScalarFunc::Logic(Logic::Or))
    }

    /// Where it keeps EXEC, if it switches lanes on whatever they were, as compilers do to spill a register.
    pub fn sets_exec_aside(&self) -> Option<Sreg> {
        let Op::Scalar(op) = self.op else { return None };
        let Operand::Scalar { first, .. } = self.instruction?.dst else { return None };
        (matches!(op.func, ScalarFunc::SaveExec(_)) && op.sources[0] == Operand::Int(-1)).then_some(first)
    }

    /// A wait or a hint.
    pub fn is_idle(&self) -> bool {
        matches!(self.control(), Some(Control::Wait(_) | Control::Hint))
    }

    /// It writes EXEC, and not in a way that can only take lanes away.
    pub(crate) fn may_widen_exec(&self) -> bool {
        let narrows = match self.op {
            Op::Alu(alu) => alu.writes_exec,
            Op::Scalar(op) => op.func == ScalarFunc::SaveExec(Logic::And),
            _ => false,
        };
        self.writes_exec() && !narrows
    }

    pub(crate) fn written(&self) -> impl Iterator<Item = Register> {
        self.effects.writes.iter().flat_map(|usage| usage.registers())
    }

    pub(crate) fn read_as(&self, is_wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = Register> {
        let reads = self.effects.reads.iter().filter(move |usage| is_wanted(usage.role));
        reads.flat_map(|usage| usage.registers())
    }

    /// What its result is computed from. EXEC is left out, since it only says which lanes get that result.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = Register> {
        self.read_as(|_| true).filter(|&register| !is_exec(register))
    }

    pub(crate) fn address_registers(&self) -> impl Iterator<Item = Register> {
        self.read_as(|role| role == Role::Address)
    }
}
