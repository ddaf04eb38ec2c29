//! Decodes a function, and finds where its branches and calls go.

use std::collections::HashSet;
use std::sync::OnceLock;

use wavetrap_code::{CodeObject, Kernel, Symbol};
use wavetrap_isa::Operand;
use wavetrap_isa::op::{Control, Op, ScalarFunc, Space};

use crate::step::Step;

#[derive(Default)]
pub struct Function {
    /// Demangled.
    pub name: String,
    pub address: u64,
    pub steps: Vec<Step>,
    /// The addresses that it computes from its own, among them those of the functions that it calls.
    pub references: Vec<u64>,
    /// Whether the kernel that runs it has private memory.
    has_stack: bool,
    pub(crate) predecessors: OnceLock<Vec<Vec<usize>>>,
    pub(crate) joins: OnceLock<Vec<Option<usize>>>,
}

impl Function {
    /// `kernel` is the one that runs this code.
    fn new(code: &CodeObject, kernel: &Kernel, name: &str, address: u64, size: u64) -> Function {
        let descriptor = &kernel.descriptor;
        // Steps are large, so they are counted before any is made.
        let instructions: Vec<_> = code.instructions(descriptor.wave_size, address, size).collect();
        let mut function = Function {
            name: wavetrap_code::demangle(name).into_owned(),
            address,
            steps: instructions.into_iter().map(|(address, encoded)| Step::new(code, address, encoded)).collect(),
            has_stack: descriptor.scratch_bytes > 0 || descriptor.uses_dynamic_stack,
            ..Function::default()
        };
        function.link();
        function
    }

    pub fn of_kernel(code: &CodeObject, kernel: &Kernel) -> Function {
        Function::new(code, kernel, &kernel.name, kernel.entry_address, kernel.code_bytes)
    }

    fn of_symbol(code: &CodeObject, kernel: &Kernel, symbol: &Symbol) -> Function {
        Function::new(code, kernel, &symbol.name, symbol.address, symbol.size)
    }

    /// The function that holds `address`, as `kernel` runs it.
    pub fn around(code: &CodeObject, kernel: &Kernel, address: u64) -> Option<Function> {
        if address.wrapping_sub(kernel.entry_address) < kernel.code_bytes {
            return Some(Function::of_kernel(code, kernel));
        }
        code.symbol_at(address).map(|symbol| Function::of_symbol(code, kernel, symbol))
    }

    /// A stretch of code from a dump. Each step comes with the address that it branches to, if any.
    pub fn of_excerpt(steps: impl Iterator<Item = (Step, Option<u64>)>) -> Function {
        let (steps, targets): (Vec<_>, Vec<_>) = steps.unzip();
        let mut function = Function { steps, ..Function::default() };
        for (index, target) in targets.into_iter().enumerate() {
            function.set_target(index, target);
        }
        function
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.steps.binary_search_by_key(&address, |step| step.address).ok()
    }

    /// Buffer and flat instructions reach the stack as well as other memory, so they count if there is a stack.
    pub(crate) fn may_touch_stack(&self, step: &Step) -> bool {
        match step.memory().map(|memory| memory.space) {
            Some(Space::Scratch) => true,
            Some(Space::Buffer | Space::Flat) => self.has_stack,
            _ => false,
        }
    }

    /// The address that a step computes, if it adds a constant to the PC that `s_getpc_b64` has just read.
    pub(crate) fn far_address(&self, index: usize) -> Option<u64> {
        /// Compilers put at most a sign extension and a wait between the two.
        const FURTHEST_READ: usize = 4;
        let Op::Scalar(op) = self.steps[index].op else { return None };
        let (low, distance) = match (op.func, op.sources) {
            (ScalarFunc::Add, [low, Operand::Literal(distance)]) => (low, (distance as i32).into()),
            (ScalarFunc::AddNoCarry, [pair, Operand::Literal(distance)]) => (pair.part(0), distance.into()),
            (ScalarFunc::AddNoCarry, [pair, Operand::WideLiteral([low, high])]) => {
                (pair.part(0), i64::from(high) << 32 | i64::from(low))
            }
            _ => return None,
        };
        let mut before = self.steps[..index].iter().rev().take(FURTHEST_READ);
        let read = before.find(|step| step.control() == Some(Control::GetPc))?;
        let is_same_register = read.instruction?.dst.part(0) == low;
        is_same_register.then(|| read.address.wrapping_add(4).wrapping_add_signed(distance))
    }

    fn set_target(&mut self, index: usize, address: Option<u64>) {
        if let Some(target) = address.and_then(|address| self.index_of(address)) {
            self.steps[index].jumps_to = Some(target);
            self.steps[target].is_jumped_to = true;
        }
    }

    fn link(&mut self) {
        // The low register of the newest far address, and that address.
        let mut computed = None;
        for index in 0..self.steps.len() {
            // Only the scalar unit steers a wave.
            let Step { address, instruction: Some(instruction), op: Op::Scalar(_) | Op::Control(_), .. } =
                self.steps[index]
            else {
                continue;
            };
            if let Some(far) = self.far_address(index) {
                computed = Some((instruction.dst, far));
                self.references.push(far);
            }
            let far = computed.filter(|&(low, _)| low == instruction.src[0].part(0)).map(|(_, to)| to);
            let target = match self.steps[index].control() {
                Some(Control::Jump) => far,
                _ => instruction.branch_target(address),
            };
            if self.steps[index].control() == Some(Control::Call) {
                self.steps[index].calls = target.or(far);
            }
            self.set_target(index, target);
            self.references.extend(target.filter(|_| self.steps[index].jumps_to.is_none()));
        }
    }
}

/// The kernel, and the functions whose addresses it or they compute.
pub fn reachable(code: &CodeObject, kernel: &Kernel) -> Vec<Function> {
    let mut functions = vec![Function::of_kernel(code, kernel)];
    let mut seen = HashSet::from([kernel.entry_address]);
    let mut next = 0;
    while let Some(function) = functions.get(next) {
        for address in function.references.clone() {
            let is_code = code.section_at(address).is_some_and(|section| section.is_executable);
            let symbol = code.symbol_at(address).filter(|symbol| is_code && seen.insert(symbol.address));
            functions.extend(symbol.map(|symbol| Function::of_symbol(code, kernel, symbol)));
        }
        next += 1;
    }
    functions
}

/// The kernel and, if it calls or jumps anywhere, every function that is no kernel: a pointer can lead to any of them.
pub fn callable(code: &CodeObject, kernel: &Kernel) -> Vec<Function> {
    let mut functions = vec![Function::of_kernel(code, kernel)];
    if functions[0].steps.iter().any(|step| step.leaves_function() && step.jumps_to.is_none()) {
        functions.extend(called_functions(code, kernel));
    }
    functions
}

/// Every function that is no kernel, as `kernel` runs it.
pub fn called_functions<'a>(code: &'a CodeObject, kernel: &'a Kernel) -> impl Iterator<Item = Function> + 'a {
    let mut seen: HashSet<_> = code.kernels().iter().map(|kernel| kernel.entry_address).collect();
    let others = code.functions().filter(move |symbol| seen.insert(symbol.address));
    others.map(|symbol| Function::of_symbol(code, kernel, symbol))
}
