//! Why a file or a name could not be used. Each message gives the cause and the next step.

use std::fmt::Display;

use wavetrap_isa::{Target, TargetId};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("no AMD GPU code found: {0}")]
    NoGpuCode(&'static str),
    #[error("the {what} is cut short ({has} of {needs} bytes); copy or build the file again")]
    Truncated { what: &'static str, has: u64, needs: u64 },
    #[error("damaged {what}: {cause}; copy or build the file again")]
    Damaged { what: &'static str, cause: String },
    #[error("{what} is {size} bytes, above the limit of {limit}; split it into smaller files")]
    TooLarge { what: &'static str, size: u64, limit: u64 },
    #[error(
        "a {what} of {size} bytes is too much for so small a file; build it again without --offload-compress or -gz"
    )]
    Bomb { what: &'static str, size: u64 },
    #[error(
        "code object version {0} is not supported; build with -mcode-object-version=5 (versions 3 to 6 can be read)"
    )]
    UnsupportedVersion(u32),
    #[error("version {0} of the compressed offload bundle is not supported; build with --no-offload-compress")]
    UnsupportedBundle(u16),
    #[error("version {0} of the kpack archive is not supported; only version 1 can be read")]
    UnsupportedArchive(u32),
    #[error("the code is not for the HSA runtime (ELF OS ABI {0}); compile with -target amdgcn-amd-amdhsa")]
    NotHsa(u8),
    #[error("target {0} is not supported; build for one of {all}", all = list(Target::all(), ", "))]
    UnsupportedTarget(String),
    #[error("there is no code for {wanted}, only for {}; choose one of those with --target", list(.present, ", "))]
    MissingTarget { wanted: TargetId, present: Vec<String> },
    #[error("the code object is not linked; compile without -c, or link it with `ld.lld -shared`")]
    NotLinked,
    #[error("the code refers to `{0}`, which nothing defines; link in the library that has it")]
    UndefinedSymbol(String),
    #[error("relocation type {0} cannot be applied at load time; link the code with `ld.lld -shared`")]
    UnsupportedRelocation(u32),
    #[error("no kernel is named `{name}`; {}", suggest(.near, *.total))]
    UnknownKernel { name: String, near: Vec<String>, total: usize },
    #[error("`{name}` fits several kernels; give one of these names in full:\n  {}", list(.candidates, "\n  "))]
    AmbiguousKernel { name: String, candidates: Vec<String> },
}

impl Error {
    pub(crate) fn damaged(what: &'static str, cause: impl Display) -> Error {
        Error::Damaged { what, cause: cause.to_string() }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn suggest(near: &[String], total: usize) -> String {
    match total {
        0 => "the file has no kernels".to_owned(),
        _ if near.len() == total => format!("the file has:\n  {}", list(near, "\n  ")),
        _ => format!("the nearest of its {total} kernels (`wavetrap stats` lists all):\n  {}", list(near, "\n  ")),
    }
}
