//! Keeps rocBLAS's own programs from warning of a search path that only `wavetrap run` has set.

use std::env;
use std::path::PathBuf;

use wavetrap_run::SOCKET_VARIABLE;

use crate::process::has_library;

const SEARCH_PATH: &str = "LD_LIBRARY_PATH";

/// The loader calls this before `main`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = hide_search_path;

/// The loader has read the variable by now, so this process loses nothing. Its children still get the preload.
extern "C" fn hide_search_path() {
    let Some(socket) = env::var_os(SOCKET_VARIABLE).map(PathBuf::from) else { return };
    let is_only_ours = env::var_os(SEARCH_PATH).map(PathBuf::from).as_deref() == socket.parent();
    if is_only_ours && has_library("librocblas.so") {
        // SAFETY: the program's own code has not begun, so none of its threads reads the environment.
        unsafe { env::remove_var(SEARCH_PATH) };
    }
}
