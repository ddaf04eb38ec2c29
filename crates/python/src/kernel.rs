//! A loaded kernel, and what Triton asks about it and its chip.

use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wavetrap_code::CodeObject;
use wavetrap_isa::TargetId;
use wavetrap_session::launch::in_clusters;
use wavetrap_session::{CodeFile, Error, Loaded};
use wavetrap_system::Device;

#[pyclass(frozen, module = "wavetrap._native")]
pub struct Kernel(pub Loaded);

#[derive(FromPyObject)]
pub enum Code {
    Bytes(pyo3::pybacked::PyBackedBytes),
    File(PathBuf),
}

impl Kernel {
    /// `parameters` has a name and a type for each, if the code itself has none.
    pub fn load(
        device: &Device,
        code: Code,
        name: &str,
        target: Option<TargetId>,
        parameters: &[(String, String)],
        cluster: Option<[u32; 3]>,
    ) -> Result<Kernel, Error> {
        let (origin, (mut object, index)) = match code {
            Code::Bytes(bytes) => (name.into(), wavetrap_code::load_kernel(&bytes, target, name)?),
            Code::File(path) => {
                CodeFile::read(&path).and_then(|file| Ok((file.name.clone(), file.load_kernel(target, name)?)))?
            }
        };
        if !parameters.is_empty() {
            let named = wavetrap_code::with_parameter_names(object.bytes(), parameters)?;
            object = CodeObject::parse(named)?.on_chip(object.settings());
        }
        Loaded::new(device, &origin, in_clusters(object, index, cluster)?, index).map(Kernel)
    }
}

#[pymethods]
impl Kernel {
    #[getter]
    fn name(&self) -> &str {
        self.0.kernel.info().demangled_name()
    }

    #[getter]
    fn target(&self) -> &'static str {
        self.0.kernel.target().name()
    }

    #[getter]
    fn vector_registers(&self) -> u32 {
        self.0.kernel.descriptor().vgpr_count
    }

    #[getter]
    fn scratch_bytes(&self) -> u32 {
        self.0.kernel.descriptor().scratch_bytes
    }

    #[getter]
    fn parameter_names(&self) -> Vec<Option<String>> {
        let kernel = &self.0.kernel;
        kernel.program.code.parameters(kernel.info()).into_iter().map(|parameter| parameter.name).collect()
    }
}

pub fn target_named(name: &str) -> PyResult<TargetId> {
    name.parse().map_err(|problem| PyValueError::new_err(format!("`{name}` is no target: {problem}")))
}

/// The chip's name without its settings, the lanes of its usual wave, and the bytes of LDS that a work-group can have.
#[pyfunction]
pub fn target_facts(name: &str) -> PyResult<(&'static str, usize, u32)> {
    let target = target_named(name)?.target;
    Ok((target.name(), target.default_wave_size().lanes(), target.max_lds_bytes()))
}
