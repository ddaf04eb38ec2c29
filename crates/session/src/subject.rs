//! What there is to launch. It is read once, and can be set up on any number of devices.

use wavetrap_isa::TargetId;
use wavetrap_model::Capture;
use wavetrap_system::Device;

use crate::code_file::CodeFile;
use crate::error::Error;
use crate::launch::{GccProgram, Launch, Prepared};
use crate::replay::replay;

pub struct Subject {
    pub work: Work,
    /// `None` for the first that the code has, or the captured one.
    pub target: Option<TargetId>,
}

pub enum Work {
    Kernel {
        file: CodeFile,
        name: String,
        launch: Launch,
    },
    /// A stand-alone program from GCC, and the words that follow its name.
    Program {
        file: CodeFile,
        words: Vec<String>,
        stack_bytes: Option<u32>,
    },
    /// `code` has a build of the kernel that takes the place of the captured one.
    Replay {
        capture: Capture,
        code: Option<CodeFile>,
    },
}

impl Subject {
    /// Loads the code and the arguments into `device`.
    pub fn prepare(&self, device: &Device) -> Result<Prepared, Error> {
        self.prepare_build(device, None)
    }

    /// The same, with the code of `build` if there is one.
    pub(crate) fn prepare_build(&self, device: &Device, build: Option<&CodeFile>) -> Result<Prepared, Error> {
        match &self.work {
            Work::Kernel { file, name, launch } => {
                let file = build.unwrap_or(file);
                let (code, kernel) = file.load_kernel(self.target, name)?;
                launch.prepare(device, &file.name, code, kernel)
            }
            Work::Program { file, words, stack_bytes } => {
                let file = build.unwrap_or(file);
                let (code, _) = file.load_kernel(self.target, "main")?;
                let argv = [std::slice::from_ref(&file.name), words].concat();
                GccProgram::prepare(device, code, &argv, *stack_bytes)
            }
            Work::Replay { capture, code } => replay(device, capture, build.or(code.as_ref()), self.target),
        }
    }
}
