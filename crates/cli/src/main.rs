//! The executable.

use std::env;
use std::process::ExitCode;

use wavetrap::Installation;

fn main() -> ExitCode {
    #[cfg(debug_assertions)]
    let library = &[];
    #[cfg(not(debug_assertions))]
    let library = wavetrap_embed::shared_library!(hsa_runtime64);
    let mut words = env::args_os();
    let name = words.next().unwrap_or_default();
    let file = env::current_exe().unwrap_or_else(|_| name.clone().into());
    let command = vec![file.clone().into()];
    wavetrap::main(Installation { file, library, command, name, arguments: words.collect(), python: None }).into()
}
