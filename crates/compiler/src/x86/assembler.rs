//! Encodes a run's function: its frame, its instructions on real registers, and its exits.

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::listing::{Address, Operand, Place};

/// Those of them that the allocator uses, and that the caller expects back. An odd number keeps the stack aligned.
const SAVED: [Register; 5] = [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14];

pub(super) struct Assembler {
    encoder: Encoder,
    bytes: usize,
    /// The end of each jump to an exit, with the exit's number.
    leaves: Vec<(usize, usize)>,
    loop_start: usize,
    /// The end of each other jump, and its target.
    jumps: Vec<(usize, usize)>,
    has_failed: bool,
}

impl Assembler {
    pub fn new() -> Assembler {
        let encoder = Encoder::new(64);
        let mut assembler =
            Assembler { encoder, bytes: 0, leaves: Vec::new(), loop_start: 0, jumps: Vec::new(), has_failed: false };
        SAVED.into_iter().for_each(|register| assembler.emit(Code::Push_r64, &[register.into()]));
        assembler
    }

    /// The operands must have no virtual register.
    pub fn instruction(code: Code, operands: &[Operand]) -> Instruction {
        let real = |place| if let Place::Fixed(register) = place { register } else { Register::None };
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        for (index, &operand) in (0..).zip(operands) {
            match operand {
                Operand::Register(place) => instruction.set_op_register(index, real(place)),
                Operand::Memory(Address { base, index: scaled, displacement }) => {
                    instruction.set_op_kind(index, OpKind::Memory);
                    instruction.set_memory_base(real(base));
                    instruction.set_memory_index(scaled.map_or(Register::None, |(place, _)| real(place)));
                    instruction.set_memory_index_scale(scaled.map_or(1, |(_, scale)| scale));
                    instruction.set_memory_displacement64(i64::from(displacement) as u64);
                    // The encoder takes more bytes where it needs them.
                    instruction.set_memory_displ_size(1);
                }
                Operand::Immediate(kind, value) => {
                    instruction.set_op_kind(index, kind);
                    instruction.set_immediate_i64(index, value);
                }
            }
        }
        instruction
    }

    pub fn encode(&mut self, instruction: &Instruction) {
        let length = self.encoder.encode(instruction, 0);
        debug_assert!(length.is_ok(), "{length:?} for {:?}", instruction.code());
        self.has_failed |= length.is_err();
        self.bytes += length.unwrap_or(0);
    }

    pub fn emit(&mut self, code: Code, operands: &[Operand]) {
        self.encode(&Assembler::instruction(code, operands));
    }

    /// A jump whose distance is filled in at the end. Gives the position after it.
    fn jump(&mut self, code: Code) -> usize {
        let mut instruction = Assembler::instruction(code, &[]);
        instruction.set_op0_kind(OpKind::NearBranch64);
        self.encode(&instruction);
        self.bytes
    }

    pub fn leave(&mut self, code: Code, exit: usize) {
        let end = self.jump(code);
        self.leaves.push((end, exit));
    }

    pub fn start_loop(&mut self) {
        self.loop_start = self.bytes;
    }

    pub fn repeat(&mut self, code: Code) {
        let end = self.jump(code);
        self.jumps.push((end, self.loop_start));
    }

    /// The code so far runs on into the last of the exits.
    pub fn finish(mut self, exits: usize) -> Option<Vec<u8>> {
        let number = |exit: usize| [Register::EAX.into(), super::listing::word(exit as u32)];
        self.emit(Code::Mov_r32_imm32, &number(exits - 1));
        let epilogue = self.bytes;
        SAVED.into_iter().rev().for_each(|register| self.emit(Code::Pop_r64, &[register.into()]));
        self.emit(Code::VEX_Vzeroupper, &[]);
        self.emit(Code::Retnq, &[]);
        let mut stubs = Vec::new();
        for exit in 0..exits - 1 {
            stubs.push(self.bytes);
            self.emit(Code::Mov_r32_imm32, &number(exit));
            let end = self.jump(Code::Jmp_rel32_64);
            self.jumps.push((end, epilogue));
        }
        if self.has_failed {
            return None;
        }
        let mut code = self.encoder.take_buffer();
        for (end, target) in self.leaves.iter().map(|&(end, exit)| (end, stubs[exit])).chain(self.jumps) {
            code[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        Some(code)
    }
}
