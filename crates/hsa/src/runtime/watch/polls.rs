//! Whether the host's x86-64 code polls a word.
//!
//! A load that polls looks like any other, and since the device has run, the loop ends in its first round. So the code
//! is followed from the load on, with the thread's real registers and memory, and both ways at every branch. A value
//! is *fetched* if it comes from the word. The code polls if it can branch on such a value and then read the same
//! address with the same instruction again, without asking HIP for more work in between.

use std::collections::{HashMap, VecDeque};

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use crate::process::{HIP_LIBRARY, function_at};
use crate::runtime::OwnMemory;
use crate::runtime::stacks::{self, Answers};

const MOST_STEPS: usize = 50_000;
/// How often one path may go one way at a branch, and how often all may.
const MOST_ROUNDS: usize = 2;
const MOST_PASSES: usize = 6;
const DEEPEST_CALL: usize = 16;
/// Calls into these libraries are skipped.
const SYSTEM: [&str; 8] = ["libc.so", "libm.so", "libstdc++", "libgcc", "libgomp", "ld-linux", "libhsa", HIP_LIBRARY];

const RSP: usize = 4;
const RBP: usize = 5;
/// By their numbers in instructions, their places in a context.
const REGISTERS: [i32; 16] = {
    use libc::*;
    [
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8, REG_R9, REG_R10, REG_R11,
        REG_R12, REG_R13, REG_R14, REG_R15,
    ]
};
/// Those that a call leaves as they were.
const PRESERVED: [usize; 7] = [3, RSP, RBP, 12, 13, 14, 15];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Polls,
    DoesNot,
    /// It branches on the value, and cannot be followed to the end.
    Unclear,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Known(u64),
    Unknown,
    Fetched,
}
use Value::{Fetched, Known, Unknown};

impl Value {
    fn known(self) -> Option<u64> {
        if let Known(number) = self { Some(number) } else { None }
    }

    fn cut_to(self, bytes: usize) -> Value {
        self.known().filter(|_| bytes < 8).map_or(self, |number| Known(number & !(!0 << (8 * bytes))))
    }
}

/// The general registers, the vector registers, and the masks.
type Registers = [Value; 56];

fn index_of(register: Register) -> Option<usize> {
    let number = register.full_register().number();
    let first = [(register.is_gpr(), 0), (register.is_vector_register(), 16), (register.is_k(), 48)];
    first.into_iter().find_map(|(is_such, first)| is_such.then_some(first + number))
}

#[derive(Clone)]
struct Path {
    next: u64,
    registers: Registers,
    has_fetched_flags: bool,
    /// Address, size and value, oldest first.
    stores: Vec<(u64, usize, Value)>,
    /// For each call that was entered, its return address and the caller's registers.
    calls: Vec<(u64, Registers)>,
    /// The instructions that have fetched, and from where. One that has read the word may go on to other flags.
    fetches: Vec<(u64, u64)>,
    /// How many of those came before the last branch on a fetched value.
    decided: usize,
    turns: Vec<(u64, u64)>,
}

struct Search {
    memory: OwnMemory,
    word: u64,
    is_counter: bool,
    verdict: Verdict,
    passes: HashMap<(u64, u64, bool), usize>,
    paths: VecDeque<Path>,
}

/// `context` is that of a load from `word` which has yet to be carried out. A counter of the device's progress is
/// polled by any loop that reads it again, whatever the loop tests.
pub fn follow(context: &libc::mcontext_t, word: u64, is_counter: bool) -> Verdict {
    let Some(memory) = OwnMemory::open() else { return Verdict::Unclear };
    let register = |place: i32| context.gregs[place as usize] as u64;
    let first = Path {
        next: register(libc::REG_RIP),
        registers: std::array::from_fn(|index| REGISTERS.get(index).map_or(Unknown, |&place| Known(register(place)))),
        has_fetched_flags: false,
        stores: Vec::new(),
        calls: Vec::new(),
        fetches: Vec::new(),
        decided: 0,
        turns: Vec::new(),
    };
    let mut search =
        Search { memory, word, is_counter, verdict: Verdict::DoesNot, passes: HashMap::new(), paths: [first].into() };
    let mut factory = InstructionInfoFactory::new();
    for _ in 0..MOST_STEPS {
        let Some(path) = search.paths.pop_front().filter(|_| search.verdict != Verdict::Polls) else { break };
        search.step(path, &mut factory);
    }
    std::mem::take(&mut search.paths).iter().for_each(|path| search.lose(path));
    search.verdict
}

fn is_systems(code: u64) -> bool {
    static KNOWN: Answers = Answers::new();
    KNOWN.get_or(code, || stacks::is_in(code, &SYSTEM))
}

/// It is one of this library's stand-ins for HIP, or the call with which `<<<...>>>` begins.
fn asks_for_work(code: u64) -> bool {
    static KNOWN: Answers = Answers::new();
    let is_such =
        |name: String| name == "__hipPushCallConfiguration" || name.contains("hip") && stacks::is_in(code, &["libhsa"]);
    KNOWN.get_or(code, || function_at(code).is_some_and(is_such))
}

impl Search {
    fn lose(&mut self, path: &Path) {
        if path.decided > 0 && !self.is_counter && self.verdict == Verdict::DoesNot {
            self.verdict = Verdict::Unclear;
        }
    }

    fn step(&mut self, mut path: Path, factory: &mut InstructionInfoFactory) {
        let Some(bytes) = self.memory.array::<15>(path.next) else { return };
        let instruction = Decoder::with_ip(64, &bytes, path.next, DecoderOptions::NONE).decode();
        path.next = instruction.next_ip();
        match instruction.flow_control() {
            FlowControl::Next => self.compute(&mut path, &instruction, factory),
            FlowControl::ConditionalBranch => return self.branch(path, &instruction),
            FlowControl::Interrupt | FlowControl::Exception => return,
            FlowControl::Return => {
                path.calls.pop();
                let Known(target) = self.pop(&mut path, &instruction) else { return self.lose(&path) };
                // `main` or a thread has ended.
                if is_systems(target) && !is_systems(instruction.ip()) {
                    return;
                }
                path.next = target;
            }
            _ if instruction.op_count() == 0 => path.registers[0] = Unknown,
            _ => return self.transfer(path, &instruction),
        }
        self.paths.push_back(path);
    }

    fn branch(&mut self, mut path: Path, instruction: &Instruction) {
        if path.has_fetched_flags || self.is_counter {
            path.decided = path.fetches.len();
        }
        for next in [instruction.near_branch_target(), path.next] {
            let turn = (instruction.ip(), next);
            let passes =
                self.passes.entry((turn.0 ^ turn.1 << 32, path.registers[RSP].known().unwrap_or(0), path.decided > 0));
            let passes = passes.or_default();
            if *passes < MOST_PASSES && path.turns.iter().filter(|&&it| it == turn).count() < MOST_ROUNDS {
                *passes += 1;
                let mut way = Path { next, ..path.clone() };
                way.turns.push(turn);
                self.paths.push_back(way);
            }
        }
    }

    /// A call or a jump.
    fn transfer(&mut self, mut path: Path, instruction: &Instruction) {
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        let target = self.operand(&mut path, instruction, 0).known();
        if target.is_some_and(asks_for_work) {
            return;
        } else if is_call {
            let return_address = path.next;
            path.calls.push((return_address, path.registers));
            path.push(Known(return_address));
        }
        let entered = target.filter(|&target| !is_systems(target) || is_systems(instruction.ip()));
        match entered {
            Some(_) if path.calls.len() > DEEPEST_CALL => return self.lose(&path),
            Some(target) => path.next = target,
            None if target.is_none() && !is_call => return self.lose(&path),
            None => match path.calls.pop() {
                Some((return_address, registers)) => {
                    path.next = return_address;
                    path.registers = [Unknown; _];
                    PRESERVED.iter().for_each(|&index| path.registers[index] = registers[index]);
                }
                // The function of the load ends with a jump into a library.
                None => match self.pop(&mut path, instruction) {
                    Known(return_address) if !is_systems(return_address) => path.next = return_address,
                    _ => return,
                },
            },
        }
        self.paths.push_back(path);
    }

    fn compute(&mut self, path: &mut Path, instruction: &Instruction, factory: &mut InstructionInfoFactory) {
        match instruction.mnemonic() {
            Mnemonic::Push => {
                let value = self.operand(path, instruction, 0);
                return path.push(value);
            }
            Mnemonic::Pop => {
                let value = self.pop(path, instruction);
                return path.set(instruction.op0_register(), value);
            }
            Mnemonic::Leave => {
                path.registers[RSP] = path.registers[RBP];
                path.registers[RBP] = self.pop(path, instruction);
                return;
            }
            _ => {}
        }
        let info = factory.info(instruction);
        let reads = |access| !matches!(access, OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess);
        let writes =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess);
        let mut is_fetched = path.has_fetched_flags && instruction.rflags_read() != 0;
        is_fetched |=
            info.used_registers().iter().any(|used| reads(used.access()) && path.get(used.register()) == Fetched);
        let mut targets = Vec::new();
        for used in info.used_memory() {
            let Some(address) = used.virtual_address(0, |register, _, _| path.get(register).known()) else {
                // It may be the same address again.
                if path.fetches[..path.decided].iter().any(|&(reader, _)| reader == instruction.ip()) {
                    self.verdict = Verdict::Polls;
                }
                continue;
            };
            let size = used.memory_size().size().max(1);
            is_fetched |= reads(used.access()) && self.load(path, instruction, address, size) == Fetched;
            targets.extend(writes(used.access()).then_some((address, size)));
        }
        let result = if is_fetched { Fetched } else { self.result(path, instruction).map_or(Unknown, Known) };
        for used in info.used_registers().iter().filter(|used| writes(used.access())) {
            // The list names the whole register where a write of its lower half clears the rest.
            let named = instruction.op0_register();
            path.set(if named.full_register() == used.register() { named } else { used.register() }, result);
        }
        targets.into_iter().for_each(|(address, size)| path.store(address, size, result));
        if instruction.rflags_modified() != 0 {
            path.has_fetched_flags = is_fetched;
        }
    }

    /// For the instructions with which addresses are made.
    fn result(&mut self, path: &mut Path, instruction: &Instruction) -> Option<u64> {
        let address = path.address(instruction);
        let rax = path.registers[0].known();
        let mut operand = |index| self.operand(path, instruction, index).known();
        let last = instruction.op_count().saturating_sub(1);
        Some(match instruction.mnemonic() {
            Mnemonic::Mov | Mnemonic::Movzx => operand(1)?,
            Mnemonic::Movsxd => operand(1)? as i32 as u64,
            Mnemonic::Cdqe => rax? as i32 as u64,
            Mnemonic::Lea => address?,
            Mnemonic::Add => operand(0)?.wrapping_add(operand(1)?),
            Mnemonic::Sub => operand(0)?.wrapping_sub(operand(1)?),
            Mnemonic::Inc => operand(0)?.wrapping_add(1),
            Mnemonic::Dec => operand(0)?.wrapping_sub(1),
            Mnemonic::And => operand(0)? & operand(1)?,
            Mnemonic::Or => operand(0)? | operand(1)?,
            Mnemonic::Shl => operand(0)?.wrapping_shl(operand(1)? as u32),
            Mnemonic::Imul if last > 0 => operand(last - 1)?.wrapping_mul(operand(last)?),
            Mnemonic::Xor if instruction.op0_register() == instruction.op1_register() => 0,
            _ => return None,
        })
    }

    fn operand(&mut self, path: &mut Path, instruction: &Instruction, index: u32) -> Value {
        match instruction.op_kind(index) {
            OpKind::Register => path.get(instruction.op_register(index)),
            OpKind::NearBranch64 => Known(instruction.near_branch_target()),
            OpKind::Memory => {
                let size = instruction.memory_size().size();
                path.address(instruction).map_or(Unknown, |address| self.load(path, instruction, address, size))
            }
            _ => instruction.try_immediate(index).map_or(Unknown, Known),
        }
    }

    fn pop(&mut self, path: &mut Path, instruction: &Instruction) -> Value {
        let Known(top) = path.registers[RSP] else { return Unknown };
        path.registers[RSP] = Known(top.wrapping_add(8));
        self.load(path, instruction, top, 8)
    }

    fn load(&mut self, path: &mut Path, instruction: &Instruction, address: u64, size: usize) -> Value {
        let overlaps = |other: u64, bytes: usize| {
            other.wrapping_sub(address) < size as u64 || address.wrapping_sub(other) < bytes as u64
        };
        let fetch = (instruction.ip(), address);
        if overlaps(self.word, 1) || path.fetches.iter().any(|&(reader, _)| reader == fetch.0) {
            if path.fetches[..path.decided].contains(&fetch) {
                self.verdict = Verdict::Polls;
            }
            path.fetches.push(fetch);
            return Fetched;
        }
        match path.stores.iter().rfind(|&&(other, bytes, _)| overlaps(other, bytes)) {
            Some(&(other, bytes, value)) if other == address && bytes >= size || value == Fetched => value.cut_to(size),
            None if size <= 8 => self.memory.word(address).map_or(Unknown, Known).cut_to(size),
            _ => Unknown,
        }
    }
}

impl Path {
    fn get(&self, register: Register) -> Value {
        match index_of(register) {
            Some(index) => self.registers[index].cut_to(register.size()),
            None if register.is_segment_register() && ![Register::FS, Register::GS].contains(&register) => Known(0),
            None => Unknown,
        }
    }

    fn set(&mut self, register: Register, value: Value) {
        let is_whole = register.is_gpr32() || register.is_gpr64();
        let value = if is_whole || value == Fetched { value.cut_to(register.size()) } else { Unknown };
        index_of(register).into_iter().for_each(|index| self.registers[index] = value);
    }

    /// Of the operand that is in memory.
    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let operand = (0..instruction.op_count()).find(|&index| instruction.op_kind(index) == OpKind::Memory)?;
        instruction.virtual_address(operand, 0, |register, _, _| self.get(register).known())
    }

    fn store(&mut self, address: u64, size: usize, value: Value) {
        self.stores.retain(|&(other, bytes, _)| (other, bytes) != (address, size));
        self.stores.push((address, size, value.cut_to(size)));
    }

    fn push(&mut self, value: Value) {
        if let Known(top) = self.registers[RSP] {
            self.registers[RSP] = Known(top.wrapping_sub(8));
            self.store(top.wrapping_sub(8), 8, value);
        }
    }
}
