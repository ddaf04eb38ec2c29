//! What each operation reads and writes, implicit operands included.
//!
//! Checkers, liveness and the debugger read this, and never restate the instruction set.

use smallvec::SmallVec;

use super::{Action, Alu, BranchIf, Control, Counter, Func, Half, LaneOp, MemoryOp, Op, ScalarFunc, ScalarOp};
use super::{AddressPart, Conversion, ImageOp, MatrixOp, NamedBarrier, Space, Transfer, Type};
use crate::{Encoding, Instruction, Operand, Special, Sreg, Vreg};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Register {
    Scalar(Sreg),
    Vector(Vreg),
    Scc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Goes into the result, or is the result.
    Value,
    /// Decides an address, a lane or a register number.
    Address,
    /// One bit a lane: a carry, a comparison's result, or the choice of a select.
    Mask,
    /// EXEC, where it only says which lanes take part.
    Exec,
    /// Decides a branch.
    Condition,
}

/// Consecutive registers that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Use {
    pub first: Register,
    pub count: u8,
    pub role: Role,
    /// The bits of each register that are used. A write leaves the others as they were.
    pub bits: u32,
}

impl Use {
    #[inline]
    pub fn registers(&self) -> impl DoubleEndedIterator<Item = Register> + use<> {
        let first = self.first;
        (0..self.count).map(move |index| match first {
            Register::Scalar(Sreg(number)) => Register::Scalar(Sreg(number.saturating_add(index))),
            Register::Vector(Vreg(number)) => Register::Vector(Vreg(number + u16::from(index))),
            Register::Scc => Register::Scc,
        })
    }
}

/// Which lanes' values reach which lanes' results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Routing {
    /// The scalar unit: no lanes, whatever EXEC holds.
    #[default]
    Scalar,
    /// Each active lane on its own.
    PerLane,
    /// Lanes read other lanes, or one lane is read or written whatever EXEC holds.
    AcrossLanes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DataFlow {
    /// Values arrive unchanged: moves, selects, lane exchanges, loads and stores.
    Copies,
    #[default]
    Computes,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Effects {
    pub reads: SmallVec<[Use; 4]>,
    pub writes: SmallVec<[Use; 2]>,
    pub routing: Routing,
    pub flow: DataFlow,
    /// The counters that count this instruction until it completes. Its writes land only then.
    pub counters: SmallVec<[Counter; 2]>,
    /// The registers named here have M0 added to their numbers.
    pub is_relative: bool,
}

const M0: Operand = Operand::Scalar { first: Sreg::M0, count: 1 };
const SCC: Operand = Operand::Special(Special::Scc);

impl Instruction {
    /// VCC, as wide as this wave's masks.
    pub fn vcc(&self) -> Operand {
        Operand::Scalar { first: Sreg::VCC, count: (self.wave_size.lanes() / 32) as u8 }
    }

    /// EXEC, as wide as this wave's masks.
    pub fn exec(&self) -> Operand {
        Operand::Scalar { first: Sreg::EXEC, count: (self.wave_size.lanes() / 32) as u8 }
    }
}

impl Effects {
    /// For a VOPD pair this is both halves together; [`Effects::of_alu`] gives them apart.
    pub fn of(instruction: &Instruction, op: &Op) -> Effects {
        let mut effects = Effects::default();
        match op {
            Op::Scalar(scalar) => effects.scalar(instruction, scalar),
            Op::Alu(alu) => effects.alu(instruction, alu),
            Op::Dual(first, second) => {
                effects.alu(instruction, first);
                let first_flow = std::mem::take(&mut effects.flow);
                effects.alu(&instruction.second_half().unwrap_or(*instruction), second);
                if first_flow == DataFlow::Computes {
                    effects.flow = first_flow;
                }
            }
            Op::Lane(lane) => effects.lane(instruction, *lane),
            Op::Convert(conversion) => effects.convert(instruction, conversion),
            Op::Matrix(matrix) => effects.matrix(instruction, matrix),
            Op::Memory(memory) => effects.memory(instruction, memory),
            Op::Control(control) => effects.control(instruction, *control),
            Op::Unsupported => {
                effects.routing = Routing::AcrossLanes;
                effects.read_address(instruction);
                effects.read_sources_and_write_result(instruction);
            }
        }
        effects
    }

    pub fn of_alu(instruction: &Instruction, alu: &Alu) -> Effects {
        Effects::of(instruction, &Op::Alu(*alu))
    }

    fn read(&mut self, operand: Operand, role: Role) {
        self.reads.extend(usage(operand, role, !0));
    }

    fn write(&mut self, operand: Operand, role: Role) {
        self.writes.extend(usage(operand, role, !0));
    }

    fn read_sources_and_write_result(&mut self, instruction: &Instruction) {
        instruction.src.iter().for_each(|&source| self.read(source, Role::Value));
        self.write(instruction.dst, Role::Value);
    }

    fn read_address(&mut self, instruction: &Instruction) {
        let addressing = &instruction.addressing;
        match ImageOp::of(instruction) {
            Some(image) => image.address(instruction).for_each(|part| self.read_image_address(part)),
            None => self.read(addressing.vector, Role::Address),
        }
        self.read(addressing.base, Role::Address);
        self.read(addressing.scalar_offset, Role::Address);
    }

    fn read_image_address(&mut self, AddressPart { register, half }: AddressPart) {
        let whole = Use { first: Register::Vector(register), count: 1, role: Role::Address, bits: !0 };
        match (half, self.reads.last_mut()) {
            (Some(Half::High), Some(low_half)) => *low_half = whole,
            // The checks take all of an address's register to matter, and this one may have no other half.
            (Some(_), _) => self.reads.push(Use { role: Role::Value, bits: 0xffff, ..whole }),
            (None, _) => self.reads.push(whole),
        }
    }

    fn scalar(&mut self, instruction: &Instruction, op: &ScalarOp) {
        op.sources.iter().for_each(|&source| self.read(source, Role::Value));
        self.write(instruction.dst, Role::Value);
        if matches!(op.func, ScalarFunc::Move | ScalarFunc::Select) {
            self.flow = DataFlow::Copies;
        }
        if op.reads_scc() {
            self.read(SCC, Role::Mask);
        }
        if op.writes_scc() {
            self.write(SCC, Role::Mask);
        }
        if matches!(op.func, ScalarFunc::SaveExec(_) | ScalarFunc::WriteExec(_)) {
            let exec = Operand::Scalar { first: Sreg::EXEC, count: (op.ty.bits() / 32) as u8 };
            self.read(exec, Role::Value);
            self.write(exec, Role::Value);
        }
    }

    fn alu(&mut self, instruction: &Instruction, alu: &Alu) {
        let modifiers = &instruction.modifiers;
        for (index, ty) in alu.sources.iter().enumerate().filter_map(|(index, ty)| Some((index, (*ty)?))) {
            let role = if ty == Type::Mask { Role::Mask } else { Role::Value };
            let (operand, bits) = used_part(instruction, alu, index, ty);
            self.reads.extend(usage(operand, role, bits));
        }
        if alu.func == Func::DivFmas {
            self.read(instruction.vcc(), Role::Mask);
        }
        let written = match modifiers.sdwa {
            Some(sdwa) if sdwa.dst_unused == 2 => selected_bits(sdwa.dst_sel),
            None if alu.keeps_other_half => half_bits(alu.writes_high_half(instruction)),
            _ => !0,
        };
        self.writes.extend(usage(instruction.dst, Role::Value, written));
        self.write(instruction.mask_dst, Role::Mask);
        if alu.writes_exec {
            self.write(instruction.exec(), Role::Mask);
        }
        if matches!(alu.func, Func::Move | Func::Select) {
            self.flow = DataFlow::Copies;
        }
        if instruction.encoding == Encoding::Sopc {
            self.write(SCC, Role::Mask);
        } else if !matches!(instruction.dst, Operand::Scalar { .. }) {
            self.read(instruction.exec(), Role::Exec);
            self.routing = if modifiers.dpp.is_some() { Routing::AcrossLanes } else { Routing::PerLane };
        }
    }

    fn convert(&mut self, instruction: &Instruction, op: &Conversion) {
        for (index, &source) in instruction.src.iter().enumerate() {
            let is_shared_scale = op.shared_scales.filter(|_| index == op.value_sources);
            let others = is_shared_scale.map_or(!0, |scales| scales.bits());
            self.reads.extend(usage(
                source,
                Role::Value,
                if index < op.value_sources { op.read_bits() } else { others },
            ));
        }
        self.writes.extend(usage(instruction.dst, Role::Value, op.written_bits()));
        self.read(instruction.exec(), Role::Exec);
        let crosses = instruction.modifiers.dpp.is_some() || op.shared_scales.is_some();
        self.routing = if crosses { Routing::AcrossLanes } else { Routing::PerLane };
    }

    /// All lanes take part, whatever EXEC holds.
    fn matrix(&mut self, instruction: &Instruction, op: &MatrixOp) {
        self.routing = Routing::AcrossLanes;
        let bits = op.result_half(instruction).map_or(!0, half_bits);
        instruction.src[..2].iter().for_each(|&input| self.read(input, Role::Value));
        self.reads.extend(usage(op.addend(instruction), Role::Value, bits));
        if op.is_sparse {
            self.reads.extend(usage(instruction.src[2], Role::Value, op.index_bits(instruction)));
        }
        for input in 0..2 {
            self.reads.extend(usage(instruction.src[3 + input], Role::Value, op.scale_bits(instruction, input)));
        }
        self.writes.extend(usage(instruction.dst, Role::Value, bits));
    }

    fn lane(&mut self, instruction: &Instruction, op: LaneOp) {
        self.flow = DataFlow::Copies;
        self.routing = Routing::AcrossLanes;
        self.read(instruction.src[0], Role::Value);
        instruction.src[1..].iter().for_each(|&selector| self.read(selector, Role::Address));
        let swizzles = op == LaneOp::Swizzle;
        self.read(instruction.addressing.vector, if swizzles { Role::Value } else { Role::Address });
        self.write(instruction.dst, Role::Value);
        match op {
            LaneOp::ReadLane | LaneOp::WriteLane => return,
            LaneOp::Pull { .. } | LaneOp::Push | LaneOp::Swizzle => self.counters.push(Counter::Lds),
            LaneOp::SwapRegisters | LaneOp::SwapHalves | LaneOp::SwapRelative | LaneOp::SwapRows(_) => {
                self.read(instruction.dst, Role::Value);
                self.write(instruction.src[0], Role::Value);
                if op == LaneOp::SwapHalves {
                    let [source, destination] = [1, 8].map(|bit| half_bits(instruction.modifiers.op_sel & bit != 0));
                    self.reads.iter_mut().zip([source, destination]).for_each(|(read, bits)| read.bits = bits);
                    self.writes.iter_mut().zip([destination, source]).for_each(|(write, bits)| write.bits = bits);
                } else if op == LaneOp::SwapRelative {
                    self.is_relative = true;
                    self.read(M0, Role::Address);
                }
                if !matches!(op, LaneOp::SwapRows(_)) {
                    self.routing = Routing::PerLane;
                }
            }
            LaneOp::MoveRelative { .. } => {
                self.is_relative = true;
                self.read(M0, Role::Address);
                if instruction.encoding == Encoding::Sop1 {
                    self.routing = Routing::Scalar;
                    return;
                }
                if instruction.modifiers.dpp.is_none() {
                    self.routing = Routing::PerLane;
                }
            }
            LaneOp::ReadFirstLane | LaneOp::PermuteRow { .. } | LaneOp::SwapWaveHalves | LaneOp::InGroup(_) => {}
        }
        self.read(instruction.exec(), Role::Exec);
    }

    fn memory(&mut self, instruction: &Instruction, op: &MemoryOp) {
        self.read_address(instruction);
        if op.is_multicast {
            self.read(M0, Role::Address);
        }
        if let Some(counter) = op.copy_counter() {
            return self.copy(instruction, counter);
        }
        let half = op.half.map(|half| half_bits(half == Half::High));
        let stored = match op.bytes {
            1 => half.unwrap_or(0xffff) & 0x00ff_00ff,
            2 => half.unwrap_or(0xffff),
            _ => !0,
        };
        self.reads.extend(instruction.src.iter().filter_map(|&data| usage(data, Role::Value, stored)));
        if op.to_lds
            || (op.adds_lane && op.space == Space::Lds)
            || matches!(op.transfer, Transfer::Block | Transfer::Counts)
        {
            self.read(M0, Role::Address);
        }
        if !op.to_lds {
            let written = half.filter(|_| !op.clears_other_half).unwrap_or(!0);
            self.writes.extend(usage(instruction.dst, Role::Value, written));
        }
        if !matches!(op.action, Action::Atomic(..)) && !matches!(op.transfer, Transfer::Formatted { .. }) {
            self.flow = DataFlow::Copies;
        }

        if op.is_scalar() {
            return self.counters.push(Counter::of_scalar_unit(instruction.target));
        }
        let crosses = matches!(op.transfer, Transfer::Transposed { .. } | Transfer::Counts);
        self.routing = if crosses { Routing::AcrossLanes } else { Routing::PerLane };
        self.read(instruction.exec(), Role::Exec);
        // gfx12 has a counter for samples alone, which is not followed.
        let is_sample = ImageOp::of(instruction).is_some_and(|image| image.has_sampler());
        if op.space != Space::Lds && !(is_sample && instruction.target.has_split_counters()) {
            let returns = op.action == Action::Load || instruction.dst != Operand::None;
            self.counters.push(if returns { Counter::VectorLoad } else { Counter::of_stores(instruction.target) });
        }
        if matches!(op.space, Space::Lds | Space::Flat) {
            self.counters.push(Counter::Lds);
        }
    }

    fn copy(&mut self, instruction: &Instruction, counter: Counter) {
        instruction.src.iter().for_each(|&source| self.read(source, Role::Address));
        self.flow = DataFlow::Copies;
        self.counters.push(counter);
        if counter == Counter::Tensor {
            self.routing = Routing::AcrossLanes;
        } else {
            self.routing = Routing::PerLane;
            self.read(instruction.exec(), Role::Exec);
        }
    }

    fn control(&mut self, instruction: &Instruction, op: Control) {
        match op {
            Control::Hint | Control::Wait(_) => return,
            Control::Jump | Control::Call => {
                self.read(instruction.src[0], Role::Address);
                return self.write(instruction.dst, Role::Value);
            }
            Control::Branch(BranchIf::Scc(_)) => self.read(SCC, Role::Condition),
            Control::Branch(BranchIf::VccZero(_)) => self.read(instruction.vcc(), Role::Condition),
            Control::Branch(BranchIf::ExecZero(_)) => self.read(instruction.exec(), Role::Condition),
            Control::Fork | Control::Join => {
                // Which SGPRs hold the top of the stack is known only at run time.
                self.is_relative = true;
                self.read(instruction.exec(), Role::Condition);
                self.write(instruction.exec(), Role::Mask);
            }
            Control::BarrierSignal { reports_first: true }
            | Control::ClusterSignal { reports_first: true }
            | Control::NamedBarrier(NamedBarrier::Signal { reports_first: true } | NamedBarrier::Leave) => {
                self.write(SCC, Role::Mask)
            }
            Control::ReadClock { .. } if instruction.encoding == Encoding::Sop1 => {}
            Control::GridBarrier | Control::Semaphore(_) => {
                self.read(M0, Role::Address);
                self.read(instruction.addressing.vector, Role::Value);
                self.counters.push(Counter::Lds);
            }
            Control::Message
            | Control::MessageWithReply
            | Control::ReadClock { .. }
            | Control::BarrierState
            | Control::NamedBarrier(NamedBarrier::State) => {
                self.counters.push(Counter::of_scalar_unit(instruction.target));
            }
            // On gfx12 the cache controls are counted as loads and stores.
            Control::Invalidate { .. } if instruction.mnemonic == "global_inv" => {
                self.counters.push(Counter::VectorLoad)
            }
            Control::Invalidate { .. } | Control::WriteBack if instruction.encoding == Encoding::Global => {
                self.counters.push(Counter::VectorStore);
            }
            Control::IndexingOn | Control::SetIndex | Control::SetIndexedOperands => self.write(M0, Role::Value),
            _ => {}
        }
        self.read_sources_and_write_result(instruction);
    }
}

/// The registers and bits of a source that reach the result.
fn used_part(instruction: &Instruction, alu: &Alu, index: usize, ty: Type) -> (Operand, u32) {
    let modifiers = &instruction.modifiers;
    let operand = alu.operand(instruction, index);
    let [low, high] = [modifiers.op_sel, modifiers.op_sel_hi].map(|mask| mask >> index & 1 != 0);
    let selects = alu.packed && instruction.encoding == Encoding::Vop3p;
    let bits = match modifiers.sdwa {
        Some(sdwa) if index < 2 && sdwa.src_sel[index] < 6 => selected_bits(sdwa.src_sel[index]),
        _ if selects && ty.bits() == 16 => half_bits(low) | half_bits(high),
        _ if selects && alu.repeats_scalar(instruction, index) => return (operand.part(0), !0),
        _ if selects && (low == high || alu.func == Func::Move) => return (operand.part(low.into()), !0),
        _ if matches!(alu.func, Func::FmaMix | Func::MadMix) && high => half_bits(low),
        _ if ty.bits() == 16 && !alu.packed => half_bits(alu.reads_high_half(instruction, index)),
        _ => !0,
    };
    (operand, bits)
}

impl Operand {
    /// One register out of several. Constants stay as they are.
    #[inline(always)]
    pub fn part(self, index: u8) -> Operand {
        match self {
            Operand::Scalar { first: Sreg::NULL, .. } => Operand::Scalar { first: Sreg::NULL, count: 1 },
            Operand::Scalar { first, .. } => Operand::Scalar { first: Sreg(first.0.saturating_add(index)), count: 1 },
            Operand::Vector { first, .. } => Operand::Vector { first: Vreg(first.0 + u16::from(index)), count: 1 },
            other => other,
        }
    }
}

fn half_bits(high: bool) -> u32 {
    if high { 0xffff_0000 } else { 0xffff }
}

fn selected_bits(sdwa_selector: u8) -> u32 {
    match sdwa_selector {
        0..4 => 0xff << (8 * sdwa_selector),
        4 | 5 => half_bits(sdwa_selector == 5),
        _ => !0,
    }
}

fn usage(operand: Operand, role: Role, bits: u32) -> Option<Use> {
    let (first, count) = match operand {
        Operand::Scalar { first: Sreg::NULL, .. } => return None,
        Operand::Scalar { first, count } => (Register::Scalar(first), count),
        Operand::Vector { first, count } => (Register::Vector(first), count),
        Operand::Special(Special::Scc) => (Register::Scc, 1),
        Operand::Special(Special::Vccz) => (Register::Scalar(Sreg::VCC), 2),
        Operand::Special(Special::Execz) => (Register::Scalar(Sreg::EXEC), 2),
        _ => return None,
    };
    Some(Use { first, count, role, bits })
}
