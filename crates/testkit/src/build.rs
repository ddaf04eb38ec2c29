//! Compiles test kernels, once for each content: results are kept under `target/test-builds`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::paths::repository;
use crate::tools::output_of;

/// The targets that the emulator is tested on.
pub const TARGETS: [&str; 10] =
    ["gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1201"];

const CLANG: &str = "clang-22";
const HEADERS: [&str; 2] = [include_str!("../include/work_items.h"), include_str!("../include/hip_builtins.h")];

/// A source and its flags. OpenCL and HIP are built with `-O2 -g`, unless a later flag says otherwise.
///
/// `Build::opencl(text).flag("-O0").compile("gfx942")` gives the path of a linked code object.
#[derive(Clone, Hash)]
pub struct Build {
    /// A bare name for a source given as text. Its extension tells the language.
    path: PathBuf,
    text: String,
    flags: Vec<String>,
}

impl Build {
    /// OpenCL C 1.2 with libclc, as `kernel.cl`.
    pub fn opencl(text: &str) -> Build {
        Build::named("kernel.cl", text)
    }

    /// The device side of HIP, as `kernel.hip`, with `__global__`, `threadIdx` and the like but no library.
    pub fn hip(text: &str) -> Build {
        Build::named("kernel.hip", text)
    }

    /// Assembly with its own `.amdhsa_kernel` blocks, as `kernel.s`.
    pub fn assembly(text: &str) -> Build {
        Build::named("kernel.s", text)
    }

    /// A source that line tables will call `name`, which ends in `.cl`, `.hip` or `.s`.
    pub fn named(name: &str, text: &str) -> Build {
        Build { path: name.into(), text: text.to_owned(), flags: Vec::new() }
    }

    /// A source file, absolute or relative to the repository. Files that it includes are not watched for changes.
    pub fn file(path: impl AsRef<Path>) -> Build {
        let path = repository().join(path);
        let text = fs::read_to_string(&path).unwrap_or_else(|cause| panic!("cannot read {}: {cause}", path.display()));
        Build { path, text, flags: Vec::new() }
    }

    pub fn flag(mut self, flag: impl Into<String>) -> Build {
        self.flags.push(flag.into());
        self
    }

    pub fn flags(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Build {
        flags.into_iter().fold(self, Build::flag)
    }

    /// Gives the path of the code object for `target`. Other tests share the file, so it must not be changed.
    pub fn compile(&self, target: &str) -> PathBuf {
        let header = |name: &str| format!("-include{}/include/{name}", env!("CARGO_MANIFEST_DIR"));
        let bare = format!("-target amdgcn-amd-amdhsa -mcpu={target} -nogpulib");
        let (flags, header) = match self.path.extension().and_then(|extension| extension.to_str()) {
            Some("cl") => {
                let libclc = "-Xclang -mlink-builtin-bitcode -Xclang /usr/lib/clc/amdgcn-amd-amdhsa.bc";
                let language = "-cl-std=CL1.2 -Xclang -finclude-default-header -mllvm -amdgpu-internalize-symbols";
                (format!("{bare} -O2 -g -w {language} {libclc}"), Some(header("work_items.h")))
            }
            Some("hip") => {
                let device = "--offload-device-only --no-gpu-bundle-output -nogpulib -nogpuinc";
                (format!("--offload-arch={target} {device} -O2 -g -w"), Some(header("hip_builtins.h")))
            }
            Some("s") => (bare, None),
            _ => panic!("{} is not a .cl, .hip or .s file", self.path.display()),
        };
        self.run_clang(flags.split(' ').map(String::from).chain(header).collect(), "code.hsaco")
    }

    pub fn bytes(&self, target: &str) -> Vec<u8> {
        fs::read(self.compile(target)).expect("the build has just been checked")
    }

    /// Builds HIP source into a host library with code for all `targets`. Its runtime calls stay unresolved.
    pub fn host_library(&self, targets: &[&str]) -> PathBuf {
        let flags = format!("--offload-arch={} -nogpulib -nogpuinc -no-hip-rt -fPIC -shared -O2 -w", targets.join(","));
        let header = format!("-include{}/include/hip_builtins.h", env!("CARGO_MANIFEST_DIR"));
        self.run_clang(flags.split(' ').map(String::from).chain([header]).collect(), "library.so")
    }

    /// HIP device code from Debian's `hipcc`, with ROCm's headers and device libraries.
    pub fn with_hipcc(&self, target: &str) -> PathBuf {
        self.run(
            "hipcc",
            ["--genco", "-O2", "-g", &format!("--offload-arch={target}")].map(String::from).into(),
            "code.co",
        )
    }

    /// A C source as a stand-alone program from GCC 12.
    pub fn gcc_program(&self, target: &str) -> PathBuf {
        let script = ["-euc", include_str!("gcc_program.sh"), "gcc_program", target];
        self.run("sh", script.map(String::from).into(), "program.elf")
    }

    /// A whole host program, from a compiler's command line such as `hipcc --offload-arch=gfx900`.
    pub fn program(&self, command: &str) -> PathBuf {
        let mut words = command.split(' ').map(String::from);
        self.run(&words.next().unwrap_or_default(), words.collect(), "program")
    }

    fn run_clang(&self, defaults: Vec<String>, output_name: &str) -> PathBuf {
        self.run(CLANG, defaults, output_name)
    }

    fn run(&self, compiler: &str, defaults: Vec<String>, output_name: &str) -> PathBuf {
        static VERSION: LazyLock<String> = LazyLock::new(|| output_of(Command::new(CLANG).arg("--version")));
        let mut hasher = DefaultHasher::new();
        (self, &defaults, HEADERS, &*VERSION).hash(&mut hasher);
        let folder = repository().join(format!("target/test-builds/{:016x}", hasher.finish()));
        let output = folder.join(output_name);
        // Tests run side by side. One builds, and the others wait for it.
        fs::create_dir_all(&folder).expect("target/ is writable");
        let lock = fs::File::open(&folder).expect("the folder has just been made");
        lock.lock().expect("a folder in target/ can be locked");
        if let Ok(file) = fs::File::open(&output) {
            // wavetrap distrusts source that is newer than its build, as it is after a checkout.
            file.set_modified(std::time::SystemTime::now()).expect("target/ is writable");
            return output;
        }
        // A run may be interrupted, so each file appears whole or not at all.
        let publish = |path: &Path, write: &dyn Fn(&Path)| {
            let partial = tempfile::NamedTempFile::new_in(&folder).expect("target/ is writable").into_temp_path();
            write(&partial);
            partial.persist(path).expect("target/ is writable");
        };
        if self.path.is_relative() {
            publish(&folder.join(&self.path), &|path| fs::write(path, &self.text).expect("target/ is writable"));
        }
        publish(&output, &|path| {
            let mut build = Command::new(compiler);
            output_of(build.current_dir(&folder).args(&defaults).args(&self.flags).arg(&self.path).arg("-o").arg(path));
        });
        output
    }
}
