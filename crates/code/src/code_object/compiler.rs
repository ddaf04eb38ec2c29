//! Which compiler made a code object, and which of its kernels belong to a runtime and not to the program.

use crate::CodeObject;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compiler {
    /// It runs one thread in each wave, with the lanes as that thread's vector unit.
    Gcc,
    /// Known only by its debug information, which it writes unless it is told not to.
    Triton,
    /// clang, or another front end of LLVM that signs its code.
    Llvm,
    /// An assembler, or a compiler that has left no sign.
    Other,
}

impl Compiler {
    /// Whether LLVM has chosen its instructions, apart from inline assembly.
    pub fn is_llvm(self) -> bool {
        matches!(self, Compiler::Triton | Compiler::Llvm)
    }
}

pub(crate) fn identify(code: &CodeObject) -> Compiler {
    let comment = code.debug_section(".comment").unwrap_or_default();
    let signatures = || comment.split(|&byte| byte == 0).filter(|entry| !entry.is_empty());
    let is_signed_by_gcc = signatures().any(|entry| entry.starts_with(b"GCC: "));
    // The signature is missing after `-fno-ident`, but GCC's start-up code always brings these two.
    let has_kernel = |name: &&str| code.kernels().iter().any(|kernel| kernel.name == *name);
    if is_signed_by_gcc || GCC_KERNELS.iter().all(has_kernel) {
        return Compiler::Gcc;
    }
    // Triton names no language. Asking that first saves reading the debug information of large libraries.
    let names_language =
        code.kernels().iter().any(|kernel| kernel.metadata.as_ref().is_some_and(|it| it.language.is_some()));
    if !names_language && code.debug_info().producer() == Some("triton") {
        return Compiler::Triton;
    }
    if signatures().any(|entry| !entry.starts_with(b"Linker: ")) { Compiler::Llvm } else { Compiler::Other }
}

const GCC_KERNELS: [&str; 2] = ["_init_array", "_fini_array"];
const LLVM_KERNELS: [&str; 2] = ["amdgcn.device.init", "amdgcn.device.fini"];

/// The kernels with which HIP, GCC and LLVM set themselves up and copy memory. They do not show that the program's
/// own code reached the device.
pub fn is_housekeeping(kernel: &str) -> bool {
    kernel.starts_with("__amd_rocclr_") || GCC_KERNELS.contains(&kernel) || LLVM_KERNELS.contains(&kernel)
}

/// HIP carries out many of the program's copies with these.
pub fn is_copy_kernel(kernel: &str) -> bool {
    kernel.starts_with("__amd_rocclr_copy")
}

pub fn is_fill_kernel(kernel: &str) -> bool {
    kernel.starts_with("__amd_rocclr_fill")
}
