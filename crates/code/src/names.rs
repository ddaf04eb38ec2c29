//! Kernel names: demangling, and finding a kernel from the name that a person types.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::DemangleOptions;

use crate::{Error, Kernel, has_tag_of, short_name};

/// clang gives an OpenCL kernel's body a function of its own, named with this prefix.
pub(crate) const OPENCL_BODY_PREFIX: &str = "__clang_ocl_kern_imp_";

const MAX_SUGGESTIONS: usize = 8;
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

/// Demanglers differ in where they put spaces.
fn squeeze(name: &str) -> String {
    name.split_whitespace().collect()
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

fn is_or_ends_path(path: &str, name: &str) -> bool {
    path.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

/// How well `wanted` (squeezed) names the kernel. Lower is better.
fn rank(kernel: &Kernel, wanted: &str) -> Option<u8> {
    let (full, bare) = (squeeze(kernel.demangled_name()), squeeze(&bare_name(&kernel.name)));
    if has_tag_of(wanted, &kernel.name)
        || full == wanted
        || full.strip_prefix("void") == Some(wanted) && bare != full && !bare.starts_with("void")
    {
        Some(0)
    } else if stable_name(&bare) == stable_name(wanted) {
        Some(1)
    } else if is_or_ends_path(&bare, wanted) {
        Some(2)
    } else {
        is_or_ends_path(&without_template_arguments(&bare), wanted).then_some(3)
    }
}

/// The index of the one kernel that `name` means. Of several with the same symbol, the first is taken.
pub(crate) fn find(kernels: &[&Kernel], name: &str) -> Result<usize, Error> {
    let symbol = name.strip_suffix(".kd").unwrap_or(name);
    if let Some(index) = kernels.iter().position(|kernel| kernel.name == symbol) {
        return Ok(index);
    }
    let wanted = squeeze(symbol);
    let ranks: Vec<_> = kernels.iter().map(|kernel| rank(kernel, &wanted)).collect();
    let Some(&best) = ranks.iter().flatten().min() else {
        return Err(unknown(kernels, name));
    };
    let matches: Vec<usize> = (0..kernels.len()).filter(|&index| ranks[index] == Some(best)).collect();
    if matches.iter().all(|&index| kernels[index].name == kernels[matches[0]].name) {
        return Ok(matches[0]);
    }
    let shown = matches.iter().take(MAX_SUGGESTIONS);
    let mut candidates: Vec<_> = shown.map(|&index| short_name(kernels[index].demangled_name()).into_owned()).collect();
    if matches.len() > candidates.len() {
        candidates.push(format!("and {} more", matches.len() - candidates.len()));
    }
    Err(Error::AmbiguousKernel { name: name.to_owned(), candidates })
}

fn unknown(kernels: &[&Kernel], name: &str) -> Error {
    let simplify = |name: &str| without_template_arguments(&bare_name(name)).to_lowercase();
    let wanted = simplify(name);
    let mut scored: Vec<_> = kernels
        .iter()
        .map(|kernel| {
            let path = simplify(&kernel.name);
            let last = path.rsplit("::").next().unwrap_or_default();
            let likeness = strsim::jaro_winkler(&path, &wanted).max(strsim::jaro_winkler(last, &wanted));
            (likeness + f64::from(path.contains(&wanted)), kernel.demangled_name())
        })
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    let near = scored.iter().take(MAX_SUGGESTIONS).map(|&(_, name)| short_name(name).into_owned()).collect();
    Error::UnknownKernel { name: name.to_owned(), near, total: scored.len() }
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
