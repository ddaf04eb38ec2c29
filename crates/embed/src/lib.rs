//! Puts a shared library of the same build into an executable, since `cargo install` installs executables only.
//!
//! Stable Cargo has no artifact dependencies, and a build script runs too early to see the library. But an executable is
//! compiled only once its dependencies are complete, and the compiler is told where each one's `rlib` is. A dependency
//! that is a `cdylib` too has its shared library beside that. So nothing is compiled twice.
//!
//! This crate is internal to wavetrap and has no stable interface.

use std::path::{Path, PathBuf};
use std::{env, fs};

use proc_macro::{Literal, TokenStream};

/// The bytes of the shared library of the dependency with this crate name. They are empty where the code is only
/// checked, as by `cargo clippy` or an editor.
#[proc_macro]
pub fn shared_library(name: TokenStream) -> TokenStream {
    let arguments = env::args_os().flat_map(|argument| expand(argument.to_string_lossy().into_owned()));
    let expression = match library_of(&name.to_string(), arguments) {
        Some(path) => format!("include_bytes!({})", Literal::string(&path.to_string_lossy())),
        None => "&[]".into(),
    };
    expression.parse().expect("both are expressions")
}

/// Cargo passes a long command line in a file.
fn expand(argument: String) -> Vec<String> {
    match argument.strip_prefix('@').map(fs::read_to_string) {
        Some(Ok(text)) => text.lines().map(String::from).collect(),
        _ => vec![argument],
    }
}

fn library_of(name: &str, mut arguments: impl Iterator<Item = String>) -> Option<PathBuf> {
    arguments.find_map(|argument| {
        let path = Path::new(argument.strip_prefix(name)?.strip_prefix('=')?);
        (path.extension()? == "rlib").then(|| path.with_extension("so"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_library_lies_beside_the_rlib_of_that_very_crate() {
        let find = |line: &str| library_of("hsa", line.split(' ').map(String::from));
        let line = "--extern hsa_more=/deps/libhsa_more.rlib --extern hsa=/deps/libhsa-1f.rlib";
        assert_eq!(find(line), Some("/deps/libhsa-1f.so".into()));
        assert_eq!(find("--extern hsa=/deps/libhsa.rmeta"), None);
    }
}
