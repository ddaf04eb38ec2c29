//! Gives virtual registers real ones, in one pass. When none is free, the value that is needed last makes room.

use iced_x86::{Code, Register};
use smallvec::SmallVec;
use wavetrap_semantics::value::Width;

use super::assembler::Assembler;
use super::codes::{self, Level};
use super::listing::{Address, Class, Entry, Home, Instruction, Listing, Operand, Place, View, Virtual, word};

/// RAX, R10, R11, RBX, RBP and R12 to R14.
const GENERAL: [u32; 8] = [0, 10, 11, 3, 5, 12, 13, 14];

struct Allocator<'a> {
    listing: Listing,
    level: Level,
    assembler: &'a mut Assembler,
    /// For each value, the entries that still read it, with the next at the end.
    uses: Vec<SmallVec<[u32; 4]>>,
    /// For each value, its register among those of its class.
    registers: Vec<Option<usize>>,
    /// For each class and register, its value.
    holders: [Vec<Option<usize>>; 3],
    /// The values of the instruction at hand, which must keep their registers.
    pinned: Vec<usize>,
}

fn reads(instruction: &Instruction) -> SmallVec<[usize; 6]> {
    let mut values = SmallVec::new();
    let mut add = |place: Place| {
        if let Place::Virtual(value) = place {
            values.push(value.number);
        }
    };
    for operand in &instruction.operands {
        match *operand {
            Operand::Register(place) => add(place),
            Operand::Memory(Address { base, index, .. }) => {
                add(base);
                index.inspect(|&(place, _)| add(place));
            }
            Operand::Immediate(..) | Operand::Link(_) => {}
        }
    }
    values.extend(instruction.mask.map(|mask| mask.number));
    values
}

/// Gives how much of the frame the code needs.
pub(super) fn allocate(mut listing: Listing, level: Level, assembler: &mut Assembler) -> usize {
    let mut entries = std::mem::take(&mut listing.prelude);
    entries.append(&mut listing.body);
    let mut uses = vec![SmallVec::new(); listing.values.len()];
    for (position, entry) in entries.iter().enumerate().rev() {
        if let Entry::Instruction(instruction) = entry {
            reads(instruction).into_iter().for_each(|value| uses[value].push(position as u32));
        }
    }
    let registers = vec![None; uses.len()];
    let holders = [GENERAL.len(), level.vector_registers(), 7].map(|count| vec![None; count]);
    let mut allocator = Allocator { listing, level, assembler, uses, registers, holders, pinned: Vec::new() };
    for entry in entries {
        allocator.pinned.clear();
        match entry {
            Entry::Instruction(instruction) => allocator.instruction(instruction),
            Entry::Leave(code, exit) => allocator.assembler.leave(code, exit),
            Entry::Flush => allocator.flush(),
            Entry::LoopStart => {
                allocator.flush();
                allocator.assembler.start_loop();
            }
            Entry::Skip(code) => allocator.assembler.skip(code),
            Entry::SkipEnd => allocator.assembler.end_skip(),
            Entry::Repeat(code) => allocator.assembler.repeat(code),
            Entry::Evict(value) if allocator.uses[value.number].is_empty() => {}
            Entry::Evict(value) => {
                allocator.load(value.number);
                allocator.listing.values[value.number].home = None;
            }
        }
    }
    allocator.listing.frame_bytes
}

impl Allocator<'_> {
    fn class(&self, value: usize) -> Class {
        self.listing.values[value].class
    }

    fn real(&self, Virtual { number, view }: Virtual) -> Register {
        let Some(index) = self.registers[number] else { return Register::None };
        match (self.class(number), view) {
            (Class::General, View::Wide) => Register::RAX + GENERAL[index],
            // The four old high bytes come between BL and SPL.
            (Class::General, View::Byte) => Register::AL + GENERAL[index] + if GENERAL[index] < 4 { 0 } else { 4 },
            (Class::General, _) => Register::EAX + GENERAL[index],
            (Class::Vector, View::HalfVector) => self.level.pick([Register::XMM0, Register::YMM0]) + index as u32,
            (Class::Vector, _) => self.level.pick([Register::YMM0, Register::ZMM0]) + index as u32,
            (Class::Mask, _) => Register::K1 + index as u32,
        }
    }

    fn whole(&self, number: usize) -> Operand {
        self.real(Virtual { number, view: View::Wide }).into()
    }

    fn instruction(&mut self, mut instruction: Instruction) {
        let is_broadcast = self.fold(&mut instruction);
        let read = reads(&instruction);
        let first = read.first().copied().filter(|_| instruction.overwrites_first);
        self.pinned.extend(&read);
        read.iter().for_each(|&value| self.load(value));
        let mask = instruction.mask.map(|mask| self.real(mask));
        read.iter().for_each(|&value| _ = self.uses[value].pop());

        let real =
            |this: &Self, place| if let Place::Virtual(it) = place { Place::Fixed(this.real(it)) } else { place };
        let mut operands = SmallVec::<[Operand; 5]>::new();
        for &operand in &instruction.operands[usize::from(first.is_some())..] {
            operands.push(match operand {
                Operand::Register(place) => Operand::Register(real(self, place)),
                Operand::Memory(Address { base, index, displacement }) => Operand::Memory(Address {
                    base: real(self, base),
                    index: index.map(|(place, scale)| (real(self, place), scale)),
                    displacement,
                }),
                immediate => immediate,
            });
        }
        if let Some((first, result)) = first.zip(instruction.result) {
            self.inherit(first, result.number);
        }
        read.iter().for_each(|&value| self.release_if_dead(value));
        if let Some(result) = instruction.result {
            self.assign(result.number);
            operands.insert(0, self.real(result).into());
            self.release_if_dead(result.number);
        }
        let mut encoded = Assembler::instruction(instruction.code, &operands);
        encoded.set_is_broadcast(is_broadcast);
        encoded.set_op_mask(mask.unwrap_or(Register::None));
        self.assembler.encode(&encoded);
        self.assembler.note_hole(&operands);
    }

    /// Reads an operand from its home, if no later instruction could use the register. Gives whether it is a broadcast.
    fn fold(&mut self, instruction: &mut Instruction) -> bool {
        let Some(index) = instruction.foldable else { return false };
        let Operand::Register(Place::Virtual(Virtual { number, view: View::Usual })) = instruction.operands[index]
        else {
            return false;
        };
        let (address, is_broadcast) = match self.listing.values[number].home {
            _ if self.registers[number].is_some() => return false,
            Some(Home::Memory(address) | Home::Wide(address)) if self.uses[number].len() == 1 => (address, false),
            Some(Home::Broadcast(address, _)) if self.level == Level::Avx512 => (address, true),
            _ => return false,
        };
        instruction.operands[index] = address.into();
        self.uses[number].pop();
        is_broadcast
    }

    /// Gives `result` a register that holds `first`.
    fn inherit(&mut self, first: usize, result: usize) {
        let class = self.class(first);
        if self.uses[first].is_empty()
            || self.listing.values[first].home.is_some() && self.free_register(class).is_none()
        {
            self.registers[result] = self.registers[first].take();
            self.registers[result].inspect(|&index| self.holders[class as usize][index] = Some(result));
            return;
        }
        self.assign(result);
        let code = if class == Class::General { Code::Mov_r64_rm64 } else { self.level.pick(codes::LOAD) };
        self.assembler.emit(code, &[self.whole(result), self.whole(first)]);
    }

    fn release_if_dead(&mut self, value: usize) {
        if self.uses[value].is_empty() {
            self.release(value);
        }
    }

    fn release(&mut self, value: usize) {
        if let Some(index) = self.registers[value].take() {
            self.holders[self.class(value) as usize][index] = None;
        }
    }

    fn free_register(&self, class: Class) -> Option<usize> {
        self.holders[class as usize].iter().position(Option::is_none)
    }

    /// Gives a value a register, if it has none.
    fn assign(&mut self, value: usize) {
        let class = self.class(value);
        if self.registers[value].is_some() {
            return;
        } else if self.free_register(class).is_none() {
            let holders = self.holders[class as usize].iter().flatten().filter(|held| !self.pinned.contains(held));
            holders.copied().max_by_key(|&held| self.uses[held].last()).inspect(|&victim| self.spill(victim));
        }
        self.registers[value] = self.free_register(class);
        self.registers[value].inspect(|&index| self.holders[class as usize][index] = Some(value));
    }

    fn spill(&mut self, value: usize) {
        if self.listing.values[value].home.is_none() {
            let (bytes, code, home): (_, _, fn(Address) -> Home) = match self.class(value) {
                Class::General => (8, Code::Mov_rm64_r64, Home::Wide),
                Class::Vector => (self.level.vector_bytes(), self.level.pick(codes::STORE), Home::Memory),
                Class::Mask => (2, Code::VEX_Kmovw_m16_kr, Home::Memory),
            };
            let slot = self.listing.slot(bytes);
            self.assembler.emit(code, &[slot.into(), self.whole(value)]);
            self.listing.values[value].home = Some(home(slot));
        }
        self.release(value);
    }

    fn flush(&mut self) {
        let held: SmallVec<[_; 8]> = self.holders.iter().flatten().flatten().copied().collect();
        held.into_iter().for_each(|value| self.spill(value));
    }

    /// Brings a value into a register. None of these instructions changes the host's flags.
    fn load(&mut self, value: usize) {
        let Some(home) = self.listing.values[value].home.filter(|_| self.registers[value].is_none()) else { return };
        self.assign(value);
        let usual = self.real(Virtual { number: value, view: View::Usual }).into();
        let (code, operands) = match (home, self.class(value)) {
            (Home::Constant(bits), _) => (Code::Mov_r32_imm32, [usual, word(bits)]),
            (Home::Wide(address), _) => (Code::Mov_r64_rm64, [self.whole(value), address.into()]),
            (Home::Memory(address), Class::General) => (Code::Mov_r32_rm32, [usual, address.into()]),
            (Home::Memory(address), Class::Vector) => (self.level.pick(codes::LOAD), [usual, address.into()]),
            (Home::Memory(address), Class::Mask) => (Code::VEX_Kmovw_kr_km16, [usual, address.into()]),
            (Home::Broadcast(address, Width::Single), _) => {
                (self.level.pick(codes::BROADCAST), [usual, address.into()])
            }
            (Home::Broadcast(address, _), _) => (self.level.pick(codes::BROADCAST_DOUBLE), [usual, address.into()]),
        };
        self.assembler.emit(code, &operands);
    }
}
