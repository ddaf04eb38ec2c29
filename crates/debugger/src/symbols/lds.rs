//! Variables in LDS, which clang gives no location, or as in version 15 a false one.
//!
//! A place is given only where there is no choice: when one variable fills its kernel's LDS. The order of several is
//! the compiler's secret.

use super::Module;
use super::entries::{Entries, Entry};
use super::location::Step;

impl Entries {
    /// Whether a variable has static storage, can change, and is in no section of the file.
    pub fn is_in_lds(&self, variable: &Entry) -> bool {
        let variable = self.origins(variable).last().unwrap_or(variable);
        let Some(parent) = variable.parent.and_then(|id| self.get(id)).filter(|_| self.gcc_version.is_none()) else {
            return false;
        };
        // clang lists a function's static variables before its parameters.
        let mut later = self.children(parent).skip_while(|(_, child)| !std::ptr::eq(*child, variable));
        let is_static = later.any(|(_, child)| child.tag == gimli::DW_TAG_formal_parameter)
            || variable.number(gimli::DW_AT_external).is_some();
        let is_placed = variable.locations.iter().any(|(_, steps)| !matches!(steps[..], [Step::Address(0), ..]));
        variable.tag == gimli::DW_TAG_variable
            && variable.name.is_some()
            && variable.number(gimli::DW_AT_declaration).is_none()
            && is_static
            && !is_placed
            && !self.type_name(variable.ty, 0).starts_with("const ")
    }
}

impl Module {
    /// The variable's address in the LDS of the kernel that begins at `kernel`.
    pub(super) fn lds_address(&self, variable: &Entry, kernel: u64) -> Option<u64> {
        let entries = self.entries();
        let variable = entries.origins(variable).last().filter(|variable| entries.is_in_lds(variable))?;
        let kernel = self.code.kernels().iter().find(|it| self.base + it.entry_address == kernel)?;
        let (fixed, ty) = (u64::from(kernel.descriptor.lds_bytes), entries.type_of(variable));
        let owner = |variable: &Entry| {
            let function = entries.ancestors(variable).find(|outer| outer.tag == gimli::DW_TAG_subprogram)?;
            entries.full_name(function)
        };
        let is_kernel = |name: &str| self.code.kernels().iter().any(|it| super::shown_name(&it.name) == name);
        let own = super::shown_name(&kernel.name);
        let may_be_used = |other: &Entry| owner(other).is_none_or(|name| name == own || !is_kernel(&name));
        let is_rival = |other: &&Entry| {
            other.origin.is_none()
                && entries.is_in_lds(other)
                && (1..=fixed).contains(&entries.type_of(other).size)
                && may_be_used(other)
        };
        let is_alone = || entries.iter().filter(is_rival).all(|other| std::ptr::eq(other, variable));
        (ty.size == fixed && may_be_used(variable) && is_alone()).then_some(0)
    }
}
