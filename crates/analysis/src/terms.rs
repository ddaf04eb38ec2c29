//! Takes an address in LDS or on the stack apart into the terms of its sum.
//!
//! The place of an array is a constant there, which compilers add up with the constant parts of an index. So the sum does
//! not say which array is meant. It does show whether the code can choose between several: with a select, by way of two
//! paths, or with a pointer that it has loaded. A term that is scaled or masked is an index, since pointers never are.

use std::collections::HashSet;

use wavetrap_isa::op::{Alu, Control, Func, LaneOp, Logic, Op, Register, ScalarFunc, ScalarOp, Space};
use wavetrap_isa::{Instruction, Operand, Special, Sreg};

use crate::function::Function;
use crate::step::{Step, registers_of};

/// How many operands are looked up for one address.
const MOST_OPERANDS: u32 = 96;
/// The stack and frame pointers of LLVM's calling convention.
const FRAME_REGISTERS: [Register; 2] = [Register::Scalar(Sreg(32)), Register::Scalar(Sreg(33))];
/// Ways into nested branches are told apart up to this depth.
const DEEPEST_BRANCH: u8 = 4;

/// Of the low word of an address.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub constant: i32,
    /// It starts from the base of the function's frame.
    pub is_in_frame: bool,
    /// It starts from what the function's caller has put into this register.
    pub argument: Option<Operand>,
    pub is_indexed: bool,
    /// An index is subtracted.
    pub descends: bool,
    /// The factors and masks of the indices. Compilers turn a select between two constants into one of those.
    pub weights: Vec<u32>,
    pub has_select: bool,
    /// Some term may be any pointer.
    pub is_opaque: bool,
    /// It starts from its own earlier value, as a pointer does that a loop advances.
    is_circular: bool,
}

impl Terms {
    fn constant(constant: i32) -> Terms {
        Terms { constant, ..Terms::default() }
    }

    fn index() -> Terms {
        Terms { is_indexed: true, ..Terms::default() }
    }

    pub fn opaque() -> Terms {
        Terms { is_opaque: true, ..Terms::default() }
    }

    fn as_constant(&self) -> Option<i32> {
        (*self == Terms::constant(self.constant)).then_some(self.constant)
    }

    pub fn plus(mut self, other: Terms) -> Terms {
        self.weights.extend(other.weights);
        Terms {
            constant: self.constant.wrapping_add(other.constant),
            is_in_frame: self.is_in_frame || other.is_in_frame,
            argument: self.argument.or(other.argument),
            is_indexed: self.is_indexed || other.is_indexed,
            descends: self.descends || other.descends,
            weights: self.weights,
            has_select: self.has_select || other.has_select,
            is_opaque: self.is_opaque || other.is_opaque || self.argument.and(other.argument).is_some(),
            is_circular: self.is_circular || other.is_circular,
        }
    }

    fn negated(self) -> Terms {
        let is_opaque = self.is_opaque || self.is_circular || self.is_in_frame || self.argument.is_some();
        let descends = self.is_indexed && !self.descends;
        Terms { constant: self.constant.wrapping_neg(), descends, is_opaque, ..self }
    }

    /// An index that is multiplied or masked by one of these, if that is a constant.
    fn weighted(factors: [Option<i32>; 2]) -> Terms {
        let weights = factors.into_iter().flatten().map(i32::unsigned_abs).collect();
        Terms { weights, descends: factors.into_iter().flatten().any(i32::is_negative), ..Terms::index() }
    }
}

struct Search<'a> {
    function: &'a Function,
    is_kernel: bool,
    /// The registers whose values are being worked out, each with the steps that may have written it.
    open: Vec<(Register, Vec<Option<usize>>)>,
    operands: u32,
}

impl Function {
    /// Without the instruction's own offset.
    pub fn terms_of_address(&self, access: usize, is_kernel: bool) -> Terms {
        let step = &self.steps[access];
        let Some((instruction, memory)) = step.instruction.zip(step.memory()) else { return Terms::opaque() };
        let addressing = instruction.addressing;
        let mut search = Search { function: self, is_kernel, open: Vec::new(), operands: 0 };
        if memory.copy_counter().is_some() {
            return search.terms(access, instruction.src[0]);
        }
        let uniform = match memory.space {
            // This offset counts the bytes of all lanes.
            Space::Buffer => {
                let terms = search.terms(access, addressing.scalar_offset);
                Terms { constant: terms.constant / instruction.wave_size.lanes() as i32, ..terms }
            }
            _ => search.terms(access, addressing.base),
        };
        uniform.plus(search.terms(access, addressing.vector))
    }

    /// Of what a register holds at a call.
    pub fn terms_of_argument(&self, call: usize, register: Operand, is_kernel: bool) -> Terms {
        Search { function: self, is_kernel, open: Vec::new(), operands: 0 }.terms(call, register)
    }

    /// The steps whose result some lane may have in a register before a step, with `None` for the function's entry. A
    /// step inside a branch that has ended since leaves the other lanes with what they had.
    fn writers_of_lanes(&self, index: usize, register: Register) -> Vec<Option<usize>> {
        let mut writers = Vec::new();
        let mut seen = HashSet::new();
        let mut open = vec![(index, 0u8)];
        while let Some((later, depth)) = open.pop() {
            writers.extend((later == 0).then_some(None));
            for &earlier in self.predecessors(later).iter().filter(|&&earlier| seen.insert((earlier, depth))) {
                let step = &self.steps[earlier];
                let writes = step.control() == Some(Control::Call) || step.written().any(|it| it == register);
                writers.extend(writes.then_some(Some(earlier)));
                if !writes || depth > 0 {
                    let change = if matches!(register, Register::Vector(_)) { branches_ended_by(step) } else { 0 };
                    let is_counted = depth < DEEPEST_BRANCH;
                    open.push((earlier, if is_counted { depth.saturating_add_signed(change) } else { depth }));
                }
            }
        }
        writers.sort_unstable();
        writers.dedup();
        writers
    }
}

/// 1 if the step may switch lanes on, -1 if it switches some off, and 0 if it goes on to the other side of a branch.
fn branches_ended_by(step: &Step) -> i8 {
    match step.op {
        _ if !step.writes_exec() => 0,
        _ if step.sets_exec_aside().is_some() => -1,
        Op::Alu(_) => -1,
        Op::Scalar(op) => match op.func {
            ScalarFunc::SaveExec(Logic::And) | ScalarFunc::Logic(Logic::And | Logic::Xor | Logic::AndNot1) => -1,
            ScalarFunc::SaveExec(Logic::AndNot1) => 0,
            _ => 1,
        },
        _ => 1,
    }
}

impl Search<'_> {
    /// Of `operand`, just before a step.
    fn terms(&mut self, index: usize, operand: Operand) -> Terms {
        let register = match (operand, registers_of(operand).first()) {
            (Operand::Int(value), _) => return Terms::constant(value.into()),
            (Operand::Literal(value), _) => return Terms::constant(value as i32),
            (Operand::None | Operand::Scalar { first: Sreg::NULL, .. }, _) => return Terms::default(),
            // It only turns an address on the stack into a flat one, and back.
            (Operand::Special(Special::FlatScratchBase), _) => return Terms::default(),
            (_, Some(&register)) if self.operands < MOST_OPERANDS => register,
            _ => return Terms::opaque(),
        };
        if !self.is_kernel && FRAME_REGISTERS.contains(&register) {
            return Terms { is_in_frame: true, ..Terms::default() };
        }
        self.operands += 1;
        let value = (register, self.function.writers_of_lanes(index, register));
        if self.open.contains(&value) {
            return Terms { is_circular: true, ..Terms::index() };
        }
        let writers = value.1.clone();
        self.open.push(value);
        let written = |writer: Option<usize>| match writer {
            Some(writer) => self.result(writer, operand.part(0)),
            None => self.at_entry(operand.part(0)),
        };
        let (rounds, starts): (Vec<_>, Vec<_>) = writers.into_iter().map(written).partition(|terms| terms.is_circular);
        self.open.pop();
        let joined = Terms { is_opaque: starts.len() > 1, ..Terms::default() };
        let is_circular = starts.is_empty();
        let rounds = rounds.into_iter().map(|terms| Terms { constant: 0, is_circular, ..terms });
        starts.into_iter().chain(rounds).fold(joined, Terms::plus)
    }

    fn at_entry(&self, operand: Operand) -> Terms {
        match operand {
            // The work-item's ids.
            Operand::Vector { .. } if self.is_kernel => Terms::index(),
            Operand::Vector { .. } => Terms { argument: Some(operand), ..Terms::default() },
            _ => Terms::opaque(),
        }
    }

    /// What a step puts into one register.
    fn result(&mut self, index: usize, word: Operand) -> Terms {
        let whole = &self.function.steps[index];
        let is_writer = |step: &Step| step.instruction.is_some_and(|instruction| instruction.dst.part(0) == word);
        let Some(step) = whole.halves().map_or(vec![whole.clone()], Vec::from).into_iter().find(is_writer) else {
            return Terms::opaque();
        };
        match (step.op, step.instruction) {
            (Op::Scalar(op), _) => self.scalar(index, op),
            (Op::Alu(alu), Some(instruction)) => self.vector(index, &instruction, &alu),
            (Op::Lane(LaneOp::ReadFirstLane), Some(instruction)) => self.terms(index, instruction.src[0]),
            _ => Terms::opaque(),
        }
    }

    fn scalar(&mut self, index: usize, ScalarOp { func, sources: [a, b], .. }: ScalarOp) -> Terms {
        let (func, sources) = match func {
            ScalarFunc::ShiftLeftAdd(count) => (Func::ShiftLeftAdd, [a, Operand::Int(count as i8), b]),
            _ => (vector_form(func), [a, b, Operand::None]),
        };
        self.computed(index, func, sources)
    }

    fn vector(&mut self, index: usize, instruction: &Instruction, alu: &Alu) -> Terms {
        let [a, b, c] = [0, 1, 2].map(|at| alu.sources[at].map_or(Operand::None, |_| alu.operand(instruction, at)));
        let modifiers = &instruction.modifiers;
        let takes_parts = modifiers.sdwa.is_some() || alu.packed || alu.result.bits() < 32;
        let scales = matches!(alu.func, Func::ShiftLeft | Func::Mul | Func::Mul24);
        if modifiers.dpp.is_some() || takes_parts && !scales {
            return Terms::opaque();
        }
        self.computed(index, alu.func, if alu.reversed { [b, a, c] } else { [a, b, c] })
    }

    fn computed(&mut self, index: usize, func: Func, [a, b, c]: [Operand; 3]) -> Terms {
        match func {
            Func::Move => self.terms(index, a),
            Func::Add | Func::Add3 | Func::Or | Func::Or3 => self.sum(index, &[a, b, c]),
            Func::Sub => self.terms(index, a).plus(self.terms(index, b).negated()),
            Func::AddCarry if c == Operand::None => self.sum(index, &[a, b]),
            Func::SubBorrow if c == Operand::None => self.computed(index, Func::Sub, [a, b, c]),
            Func::ShiftLeft | Func::ShiftLeftAdd | Func::ShiftLeftOr => {
                self.scaled(index, a, self.factor_of_shift(index, b)).plus(self.terms(index, c))
            }
            Func::AddShiftLeft => Terms::weighted([self.factor_of_shift(index, c), None]),
            Func::Mul | Func::Mul24 | Func::Mad | Func::Mad24 => {
                let (value, factor) = if self.constant(index, a).is_some() { (b, a) } else { (a, b) };
                self.scaled(index, value, self.constant(index, factor)).plus(self.terms(index, c))
            }
            Func::And | Func::AndOr => self.masked(index, a, b).plus(self.terms(index, c)),
            Func::Xor | Func::XorAdd => {
                // Its constant may hold the array's place, and the index then clears bits of it.
                let toggles = Terms::weighted([a, b].map(|source| self.constant(index, source)));
                Terms { descends: true, ..toggles }.plus(self.sum(index, &[a, b, c]))
            }
            // Where the frame's base counts the bytes of all lanes, this gives those of one.
            Func::ShiftRight => match (self.terms(index, a), self.constant(index, b)) {
                (terms, Some(count)) if terms.is_in_frame || terms.as_constant().is_some() => {
                    Terms { constant: terms.constant >> (count & 31), ..terms }
                }
                _ => Terms::index(),
            },
            Func::FieldExtract | Func::CountLowerLanesLow | Func::CountLowerLanesHigh => Terms::index(),
            Func::Select => self.selected(index, [a, b], c),
            _ => Terms::opaque(),
        }
    }

    /// A cast between a generic pointer and one into LDS or the stack is a select too, but no choice. It turns the null
    /// of one kind into that of the other: 0 and -1.
    fn selected(&mut self, index: usize, [a, b]: [Operand; 2], mask: Operand) -> Terms {
        let condition = registers_of(mask).first().copied().unwrap_or(Register::Scc);
        let is_cast = |&(null, pointer): &(Operand, Operand)| match self.constant(index, null) {
            _ if self.constant(index, pointer).is_some() => false,
            Some(-1) => true,
            Some(0) => self.function.writers(index, condition).steps.iter().all(|&comparison| {
                let sources = self.function.steps[comparison].instruction.map(|instruction| instruction.src);
                sources.is_some_and(|sources| sources.contains(&Operand::Int(-1)) && sources.contains(&pointer))
            }),
            _ => false,
        };
        match [(a, b), (b, a)].into_iter().find(is_cast) {
            Some((_, pointer)) => self.terms(index, pointer),
            None => Terms { has_select: true, ..Terms::default() },
        }
    }

    fn sum(&mut self, index: usize, operands: &[Operand]) -> Terms {
        operands.iter().fold(Terms::default(), |sum, &operand| sum.plus(self.terms(index, operand)))
    }

    /// Only a constant that is written as one or moved, so that no index is followed.
    fn constant(&self, index: usize, operand: Operand) -> Option<i32> {
        match self.function.behind_moves(index, operand.part(0)).1 {
            Operand::Int(value) => Some(value.into()),
            Operand::Literal(value) => Some(value as i32),
            _ => None,
        }
    }

    fn factor_of_shift(&self, index: usize, count: Operand) -> Option<i32> {
        self.constant(index, count).map(|count| 1i32.wrapping_shl(count as u32))
    }

    fn scaled(&mut self, index: usize, value: Operand, factor: Option<i32>) -> Terms {
        match (self.constant(index, value), factor) {
            (Some(value), Some(factor)) => Terms::constant(value.wrapping_mul(factor)),
            // That is how some targets add 64 bits.
            (_, Some(1)) => self.terms(index, value),
            _ => Terms::weighted([factor, None]),
        }
    }

    /// A mask that keeps all the high bits of an address may align a pointer.
    fn masked(&mut self, index: usize, a: Operand, b: Operand) -> Terms {
        const HIGH_BITS: i32 = 0xf000;
        let masks = [(a, b), (b, a)].map(|(mask, value)| self.constant(index, mask).map(|mask| (mask, value)));
        match masks[0].or(masks[1]) {
            Some((mask, value)) if mask & HIGH_BITS == HIGH_BITS => {
                let kept = self.terms(index, value);
                Terms { constant: kept.constant & mask, ..kept }
            }
            Some((mask, _)) => Terms::weighted([Some(mask), None]),
            None => Terms::opaque(),
        }
    }
}

/// The function of the vector unit that does the same to an address. Any that [`Search::computed`] does not know will do
/// for the rest.
fn vector_form(func: ScalarFunc) -> Func {
    match func {
        ScalarFunc::Move => Func::Move,
        ScalarFunc::Add | ScalarFunc::AddNoCarry => Func::Add,
        ScalarFunc::Sub | ScalarFunc::SubNoBorrow => Func::Sub,
        ScalarFunc::Mul => Func::Mul,
        ScalarFunc::ShiftLeft => Func::ShiftLeft,
        ScalarFunc::ShiftRight => Func::ShiftRight,
        ScalarFunc::FieldExtract => Func::FieldExtract,
        ScalarFunc::Logic(Logic::And) => Func::And,
        ScalarFunc::Logic(Logic::Or) => Func::Or,
        ScalarFunc::Logic(Logic::Xor) => Func::Xor,
        ScalarFunc::Select => Func::Select,
        _ => Func::Not,
    }
}
