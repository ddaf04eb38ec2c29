//! Launches on the caller's own tensors, for Python.
//!
//! The tensors' storages are lent to the machine for one launch, and nothing is copied. An access that leaves a view and
//! stays in its storage is carried out, as on a card. Storages that overlap share a loan, so that a race is found.

use std::ops::Range;
use std::sync::Arc;

use wavetrap_machine::{Allocation, Kernel, Memory, Program, Purpose};
use wavetrap_model::{Tensor, Tensors};
use wavetrap_system::{Console, Device, Outcome};

use crate::error::Error;
use crate::launch::{Launch, Prepared};

/// A kernel that stays in the machine's memory for as long as this lives.
pub struct Loaded {
    pub kernel: Arc<Kernel>,
    memory: Arc<Memory>,
}

impl Loaded {
    /// `name` is what messages call the code.
    pub fn new(device: &Device, name: &str, code: wavetrap_code::CodeObject, kernel: usize) -> Result<Loaded, Error> {
        let memory = device.system.memory.clone();
        let program = Program::load(&memory, name, Arc::new(code), |_| None)?;
        Ok(Loaded { kernel: Kernel::new(program, kernel), memory })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let _ = self.memory.free(self.kernel.program.base);
    }
}

pub struct LentTensor {
    pub tensor: Tensor,
    /// The memory that it is a view of.
    pub storage: Range<u64>,
    pub is_writable: bool,
    /// It began with the filler in it, and may still have some.
    pub may_be_unwritten: bool,
}

/// A launch that is ready to run. Dropping it gives everything back.
pub struct InPlace {
    pub prepared: Prepared,
    device: Arc<Device>,
    _loans: Loans,
}

impl InPlace {
    /// # Safety
    /// While the result lives, each tensor's storage must stay readable, and writable if it says so.
    pub unsafe fn new(
        device: &Arc<Device>,
        kernel: &Loaded,
        launch: Launch,
        tensors: Vec<LentTensor>,
        has_pointer_tables: bool,
    ) -> Result<InPlace, Error> {
        let memory = &device.system.memory;
        // SAFETY: the caller vouches for the storages. A word never crosses a page, so its other bytes are mapped too.
        let lend = |loan: Loan| unsafe { loan.make(memory) };
        let loans = Loans(memory.clone(), Loan::for_all(&tensors).into_iter().map(lend).collect());
        let list = tensors.into_iter().map(|lent| lent.tensor).collect();
        let launch = Launch { tensors: Some(Arc::new(Tensors { list, has_pointer_tables })), ..launch };
        let prepared = launch.prepare_in_series(device, kernel.kernel.clone())?;
        Ok(InPlace { prepared, device: device.clone(), _loans: loans })
    }

    pub fn run(&self, console: &mut dyn Console) -> Result<Outcome, Error> {
        let _modes = DefaultFloatModes::enter();
        Ok(self.device.run(self.prepared.dispatch.clone(), console)?)
    }
}

impl Drop for InPlace {
    fn drop(&mut self) {
        let dispatch = &self.prepared.dispatch;
        let buffers = self.device.printer.detach();
        for address in [dispatch.arguments, dispatch.packet, dispatch.queue].into_iter().chain(buffers) {
            let _ = self.device.system.memory.free(address);
        }
    }
}

struct Loans(Arc<Memory>, Vec<Arc<Allocation>>);

impl Drop for Loans {
    fn drop(&mut self) {
        self.1.iter().for_each(|loan| self.0.forget(loan));
    }
}

struct Loan {
    /// Whole words, since an atomic on a narrow element works on its word.
    bytes: Range<u64>,
    name: String,
    argument: Option<u32>,
    is_writable: bool,
    may_be_unwritten: bool,
}

impl Loan {
    fn for_all(tensors: &[LentTensor]) -> Vec<Loan> {
        let mut by_address: Vec<_> = tensors.iter().filter(|lent| !lent.tensor.span().is_empty()).collect();
        by_address.sort_by_key(|lent| lent.storage.start);
        let mut loans: Vec<Loan> = Vec::new();
        for &LentTensor { ref tensor, ref storage, is_writable, may_be_unwritten } in by_address {
            let bytes = storage.start / 4 * 4..storage.end.next_multiple_of(4);
            match loans.last_mut().filter(|last| bytes.start < last.bytes.end) {
                Some(last) => {
                    last.bytes.end = last.bytes.end.max(bytes.end);
                    last.is_writable |= is_writable;
                    last.may_be_unwritten |= may_be_unwritten;
                }
                None => {
                    let name = tensor.name.clone();
                    loans.push(Loan { bytes, name, argument: tensor.argument, is_writable, may_be_unwritten });
                }
            }
        }
        loans
    }

    /// # Safety
    /// As for [`Memory::lend`].
    unsafe fn make(self, memory: &Memory) -> Arc<Allocation> {
        let size = self.bytes.end - self.bytes.start;
        let purpose = Purpose {
            name: Some(self.name),
            argument: self.argument,
            read_only_bytes: if self.is_writable { 0 } else { size },
            is_written: true,
            ..Purpose::default()
        };
        // SAFETY: the caller vouches for the range.
        let loan = unsafe { memory.lend(self.bytes.start, size, purpose) };
        if self.may_be_unwritten {
            loan.note_filler();
        }
        loan
    }
}

/// The caller's thread may flush denormals, as after `torch.set_flush_denormal`, and the emulator must not.
struct DefaultFloatModes([u64; 8]);

unsafe extern "C" {
    fn fegetenv(environment: *mut [u64; 8]) -> i32;
    fn fesetenv(environment: *const [u64; 8]) -> i32;
}

impl DefaultFloatModes {
    fn enter() -> DefaultFloatModes {
        const DEFAULT_ENVIRONMENT: isize = -1;
        let mut saved = [0; 8];
        // SAFETY: no host's `fenv_t` is larger, and the default environment is the one that Rust code assumes.
        unsafe {
            fegetenv(&mut saved);
            fesetenv(DEFAULT_ENVIRONMENT as _);
        }
        DefaultFloatModes(saved)
    }
}

impl Drop for DefaultFloatModes {
    fn drop(&mut self) {
        // SAFETY: `fegetenv` has filled it in.
        unsafe { fesetenv(&self.0) };
    }
}
