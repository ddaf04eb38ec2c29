//! Demangles names, and simplifies them.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::DemangleOptions;

/// clang gives an OpenCL kernel's body a function of its own, named with this prefix.
pub const OPENCL_BODY_PREFIX: &str = "__clang_ocl_kern_imp_";

/// Back-references let a short symbol expand exponentially. Real template names stay far below this.
const MAX_DEMANGLED_BYTES: usize = 1 << 18;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

fn demangle_with<'a>(symbol: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    // Without the test, a kernel named `f` would read as the type `float`.
    if symbol.starts_with("_Z")
        && let Ok(parsed) = cpp_demangle::Symbol::new(symbol.as_bytes())
    {
        let mut text = Bounded(String::new());
        if parsed.structured_demangle(&mut text, options).is_ok() {
            return Cow::Owned(text.0);
        }
    }
    Cow::Borrowed(symbol)
}

/// `_Z5scaleIfEvPT_` gives `void scale<float>(float*)`. A name that is not mangled stays as it is.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    demangle_with(symbol, &DemangleOptions::new())
}

/// The name with its namespaces and template arguments, but no signature: `_Z5scaleIfEvPT_` gives `scale<float>`.
pub fn bare_name(symbol: &str) -> Cow<'_, str> {
    let symbol = symbol.strip_prefix(OPENCL_BODY_PREFIX).unwrap_or(symbol);
    demangle_with(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// LLVM names an OpenMP region after its source file's device and inode, which a new checkout changes. This has stars
/// in their place.
pub fn stable_name(name: &str) -> Cow<'_, str> {
    const START: &str = "__omp_offloading_";
    let is_number = |text: &str| u64::from_str_radix(text, 16).is_ok();
    match name.strip_prefix(START).map(|rest| rest.splitn(3, '_').collect::<Vec<_>>()).as_deref() {
        Some([device, file, rest]) if is_number(device) && is_number(file) => format!("{START}*_*_{rest}").into(),
        _ => name.into(),
    }
}

/// `Vec::sum`, for `Vec<float, 3>::sum`.
pub fn without_template_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let outside = name.chars().filter(|&c| {
        depth += usize::from(c == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == '>'));
        is_outside
    });
    outside.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_stay() {
        for name in ["f", "i", "main", "_Z", "_Znot valid"] {
            assert_eq!(demangle(name), name);
        }
    }

    #[test]
    fn a_name_that_expands_exponentially_stays_mangled() {
        let doublings: String = (0..35).map(|n| format!("S_IS{0}_S{0}_E", char::from_digit(n, 36).unwrap())).collect();
        let symbol = format!("_Z1f1AIiiE{}", doublings.to_uppercase());
        assert_eq!(demangle(&symbol), symbol);
        assert_eq!(demangle("_Z1f1AIiiES_IS0_S0_E"), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
    }
}
