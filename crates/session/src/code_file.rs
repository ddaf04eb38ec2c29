//! A file of GPU code, with the name that messages give it.

use std::path::Path;

use wavetrap_code::CodeObject;
use wavetrap_files::Content;
use wavetrap_isa::TargetId;

use crate::error::Error;

/// A code object, or any file that holds some.
pub struct CodeFile {
    pub name: String,
    pub bytes: Content,
}

impl CodeFile {
    pub fn read(path: &Path) -> Result<CodeFile, Error> {
        let bytes = wavetrap_code::read_code_file(path).map_err(|error| Error::in_file(path, error))?;
        Ok(CodeFile { name: path.display().to_string(), bytes })
    }

    /// The code object that has this kernel, and the kernel's number in it.
    pub fn load_kernel(&self, target: Option<TargetId>, kernel: &str) -> Result<(CodeObject, usize), Error> {
        wavetrap_code::load_kernel(&self.bytes, target, kernel).map_err(|error| Error::in_file(&self.name, error))
    }
}
