//! Encodes a run's function: its frame, its instructions on real registers, and its exits.

use std::mem::offset_of;

use iced_x86::{Code, Encoder, Instruction, OpKind, Register};

use super::listing::{Address, CONSTANTS, Departure, FRAME, Operand, Place, Target, signed};
use crate::code::Frame;
use crate::door::Door;
use crate::image::Link;
use crate::request::{Assumption, Successor};

/// Those of them that the allocator uses, and that the caller expects back. An odd number keeps the stack aligned.
const SAVED: [Register; 5] = [Register::RBX, Register::RBP, Register::R12, Register::R13, Register::R14];

pub(super) struct Assembler {
    encoder: Encoder,
    bytes: usize,
    /// Of the first segment.
    pub start: usize,
    /// As [`Image::holes`](crate::image::Image::holes).
    pub holes: Vec<(usize, Link)>,
    /// The end of each jump out of a segment.
    leaves: Vec<(usize, Target)>,
    loop_start: usize,
    /// The end of a jump whose target is yet to come.
    skip: Option<usize>,
    /// The end of each other jump, and its target.
    jumps: Vec<(usize, usize)>,
    has_failed: bool,
}

impl Assembler {
    pub fn new() -> Assembler {
        let encoder = Encoder::new(64);
        let mut assembler = Assembler {
            encoder,
            bytes: 0,
            start: 0,
            holes: Vec::new(),
            leaves: Vec::new(),
            loop_start: 0,
            skip: None,
            jumps: Vec::new(),
            has_failed: false,
        };
        SAVED.into_iter().for_each(|register| assembler.emit(Code::Push_r64, &[register.into()]));
        assembler.start = assembler.bytes;
        assembler.set(Register::RAX, Link::Runs.into());
        assembler.emit(Code::Inc_rm64, &[Address::at(Register::RAX, 0).into()]);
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
                Operand::Link(_) => instruction.set_op_kind(index, OpKind::Immediate64),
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
        self.note_hole(operands);
    }

    /// For the instruction that was encoded last. An immediate is its last operand and its last bytes.
    pub fn note_hole(&mut self, operands: &[Operand]) {
        if let Some(&Operand::Link(link)) = operands.last() {
            self.holes.push((self.bytes, link));
        }
    }

    /// A jump whose distance is filled in at the end. Gives the position after it.
    fn jump(&mut self, code: Code) -> usize {
        let mut instruction = Assembler::instruction(code, &[]);
        instruction.set_op0_kind(OpKind::NearBranch64);
        self.encode(&instruction);
        self.bytes
    }

    pub fn leave(&mut self, code: Code, exit: Target) {
        let end = self.jump(code);
        self.leaves.push((end, exit));
    }

    pub fn skip(&mut self, code: Code) {
        self.skip = Some(self.jump(code));
    }

    pub fn end_skip(&mut self) {
        self.jumps.extend(self.skip.take().map(|end| (end, self.bytes)));
    }

    pub fn start_loop(&mut self) {
        self.loop_start = self.bytes;
    }

    pub fn repeat(&mut self, code: Code) {
        self.jump_to(code, self.loop_start);
    }

    fn jump_to(&mut self, code: Code, target: usize) {
        let end = self.jump(code);
        self.jumps.push((end, target));
    }

    fn set_result(&mut self, exit: Departure) {
        if exit.failure != Assumption::None {
            self.set(Register::RAX, Link::Name.into());
            self.emit(
                Code::Mov_rm64_r64,
                &[Address::at(FRAME, offset_of!(Frame, failed_run)).into(), Register::RAX.into()],
            );
        }
        [Register::RAX, Register::RDX]
            .into_iter()
            .zip(exit.words())
            .for_each(|(register, word)| self.set(register, word));
    }

    fn set(&mut self, register: Register, word: Operand) {
        self.emit(Code::Mov_r64_imm64, &[register.into(), word]);
    }

    /// Counts `instructions` off and does `go`, if that leaves room.
    fn if_there_is_room(&mut self, instructions: u32, go: impl FnOnce(&mut Self)) {
        let operands = [Address::at(FRAME, offset_of!(Frame, room)).into(), signed(instructions as i32)];
        self.emit(Code::Sub_rm64_imm32, &operands);
        let if_none = self.jump(Code::Jbe_rel32_64);
        go(self);
        self.jumps.push((if_none, self.bytes));
        self.emit(Code::Add_rm64_imm32, &operands);
    }

    fn go_through(&mut self, door: Link, instructions: u32) {
        let field = |offset: usize| Operand::from(Address::at(Register::RAX, offset));
        self.set(Register::RAX, door.into());
        self.emit(Code::Cmp_rm64_imm32, &[field(offset_of!(Door, body)), signed(0)]);
        let if_closed = self.jump(Code::Je_rel32_64);
        self.if_there_is_room(instructions, |this| {
            this.emit(Code::Mov_r64_rm64, &[CONSTANTS.into(), field(offset_of!(Door, constants))]);
            this.emit(Code::Jmp_rm64, &[field(offset_of!(Door, body))]);
        });
        self.jumps.push((if_closed, self.bytes));
    }

    /// The code so far runs on into the `following` run, or else into the exit `last`.
    pub fn finish(&mut self, last: Departure, following: Option<Successor>) -> Option<Vec<u8>> {
        if let Some(Successor { instructions, .. }) = following {
            self.go_through(Link::FollowingDoor, instructions);
        }
        self.set_result(last);
        let epilogue = self.bytes;
        SAVED.into_iter().rev().for_each(|register| self.emit(Code::Pop_r64, &[register.into()]));
        self.emit(Code::VEX_Vzeroupper, &[]);
        self.emit(Code::Retnq, &[]);
        for leaves in std::mem::take(&mut self.leaves).chunk_by(|a, b| a.1 == b.1) {
            self.jumps.extend(leaves.iter().map(|&(end, _)| (end, self.bytes)));
            let (Target::Exit(exit) | Target::Loop(exit) | Target::Successor { exit, .. }) = leaves[0].1;
            match leaves[0].1 {
                Target::Exit(_) => {}
                Target::Loop(_) => {
                    self.if_there_is_room(exit.lines + 1, |this| this.jump_to(Code::Jmp_rel32_64, this.start))
                }
                Target::Successor { door, instructions, .. } => self.go_through(door, instructions),
            }
            self.set_result(exit);
            self.jump_to(Code::Jmp_rel32_64, epilogue);
        }
        if self.has_failed {
            return None;
        }
        let mut code = self.encoder.take_buffer();
        for &(end, target) in &self.jumps {
            code[end - 4..end].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
        }
        Some(code)
    }
}
