//! Where this copy of wavetrap is. It may be an executable, or the Python package's extension module.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

static CURRENT: OnceLock<Installation> = OnceLock::new();

#[derive(Default)]
pub struct Installation {
    /// The file that holds this code. A debug build's runtime library lies beside it.
    pub file: PathBuf,
    /// The runtime library, which an optimised build carries.
    pub library: &'static [u8],
    /// The program and first arguments that start this command once more.
    pub command: Vec<OsString>,
    /// What it was started with this time, after its own name.
    pub arguments: Vec<OsString>,
    /// The name under which it was started.
    pub name: OsString,
    /// The interpreter that has the Python package.
    pub python: Option<PathBuf>,
}

impl Installation {
    pub(crate) fn make_current(self) {
        CURRENT.get_or_init(|| self);
    }

    pub(crate) fn current() -> &'static Installation {
        CURRENT.get_or_init(Installation::default)
    }
}
