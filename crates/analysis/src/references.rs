//! Functions for those who have only an address, and no kernel that runs it.

use wavetrap_code::CodeObject;

use crate::function::Function;

impl Function {
    /// The function that holds `address`. One that is no kernel is decoded as the first kernel would run it.
    pub fn at(code: &CodeObject, address: u64) -> Option<Function> {
        let kernels = code.kernels();
        let own = kernels.iter().find(|kernel| address.wrapping_sub(kernel.entry_address) < kernel.code_bytes);
        Function::around(code, own.or(kernels.first())?, address)
    }
}

/// The addresses that the function at `address` computes from its own.
pub fn references(code: &CodeObject, address: u64) -> Vec<u64> {
    Function::at(code, address).map(|function| function.references).unwrap_or_default()
}
