//! Finds a kernel from the name that a person types.

use super::Kernel;
use crate::error::Error;
use crate::names::{bare_name, stable_name, without_template_arguments};
use crate::short_names::{has_tag_of, short_name};

const MAX_SUGGESTIONS: usize = 8;

/// Demanglers differ in where they put spaces.
fn squeeze(name: &str) -> String {
    name.split_whitespace().collect()
}

fn is_or_ends_path(path: &str, name: &str) -> bool {
    path.strip_suffix(name).is_some_and(|scope| scope.is_empty() || scope.ends_with("::"))
}

/// How well `wanted` (squeezed) names the kernel. Lower is better.
fn rank(kernel: &Kernel, wanted: &str) -> Option<u8> {
    let full = squeeze(kernel.demangled_name());
    let bare = squeeze(&bare_name(&kernel.name));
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
