//! One emulated GPU in a Python process. It is alone, or it is part of the session of `python -m wavetrap`.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wavetrap_model::{Address, Finding, Frame, Gaps, HostStack, Tensor};
use wavetrap_report::{Style, write_finding};
use wavetrap_run::client::{counters, messages, socket};
use wavetrap_run::{Client, Message, Settings};
use wavetrap_session::launch::{Argument, Grid, Launch};
use wavetrap_session::{InPlace, LentTensor};
use wavetrap_system::{Check, Checks, Device, Outcome};

use crate::kernel::{Code, Kernel, target_named};
use crate::relay::Relay;

#[pyclass(frozen, module = "wavetrap._native")]
pub struct Emulator {
    device: Arc<Device>,
    session: Option<Settings>,
    /// Launches take turns, also those of several threads. It holds the gaps that they have been told of.
    turn: Mutex<Gaps>,
}

/// The fields of `Call` in `_gpu.py`.
#[derive(FromPyObject)]
struct Call([u32; 3], [u32; 3], u32, Vec<Value>, Vec<View>, bool);

#[derive(FromPyObject)]
enum Value {
    Address(u64),
    /// As `wavetrap launch` takes a number.
    Word(String),
}

/// The fields of `View` in `_views.py`.
#[derive(FromPyObject)]
struct View(String, Option<u32>, u64, String, u32, Vec<u64>, Vec<u64>, (u64, u64), bool, bool);

/// Each finding as JSON and as text, what went unchecked, and whether the kernel ran to its end.
type Launched = (Vec<(String, String)>, Vec<String>, bool);

#[pymethods]
impl Emulator {
    /// With options, it is alone. With `None`, it joins the session.
    #[new]
    fn new(options: Option<Vec<String>>) -> PyResult<Emulator> {
        let (options, session) = match options {
            Some(words) => (wavetrap::options_for_library(&words).map_err(PyValueError::new_err)?, None),
            None => {
                let settings = messages::connect(Client::Python);
                (settings.options.clone(), Some(settings))
            }
        };
        Ok(Emulator { device: Device::new(options), session, turn: Mutex::default() })
    }

    /// The session's, if it names one.
    #[getter]
    fn target(&self) -> Option<String> {
        self.session.as_ref()?.target.clone()
    }

    #[getter]
    fn most_configurations(&self) -> Option<u32> {
        self.session.as_ref()?.python?.most_configurations
    }

    #[getter]
    fn checks_unwritten(&self) -> bool {
        self.device.system.options.checks.has(Check::Uninit)
    }

    #[pyo3(signature = (code, name, target, parameters, cluster = None))]
    fn load(
        &self,
        code: Code,
        name: &str,
        target: Option<&str>,
        parameters: Vec<(String, String)>,
        cluster: Option<[u32; 3]>,
    ) -> PyResult<Kernel> {
        let target = target.map(target_named).transpose()?;
        Kernel::load(&self.device, code, name, target, &parameters, cluster).map_err(bad_input)
    }

    /// For statistics, which would otherwise show an autotuner's variants under one name.
    fn name_configuration(&self, kernel: &Kernel, configuration: &str) {
        self.device.system.name_configuration(&kernel.0.kernel, configuration);
    }

    /// `describe` is called only if there are findings. It gives the configuration, and the stack of the launch.
    fn launch(&self, py: Python, kernel: &Kernel, call: Call, describe: Py<PyAny>) -> PyResult<Launched> {
        let Call(grid, block, lds_bytes, values, views, has_pointer_tables) = call;
        let arguments = values.into_iter().map(Value::argument).collect::<Result<_, _>>().map_err(bad_input)?;
        let launch = Launch { dynamic_lds_bytes: lds_bytes, ..Launch::new(Grid::Groups(grid), block, arguments) };
        let tensors = views.into_iter().map(View::lent).collect();
        py.detach(|| {
            let known_gaps = &mut *self.turn.lock();
            // SAFETY: the package takes each view from an array that it holds until this returns.
            let launch = unsafe { InPlace::new(&self.device, &kernel.0, launch, tensors, has_pointer_tables) };
            let result = self.run(&launch.map_err(bad_input)?, &describe);
            // Also after an interruption, whose gap is not the next launch's.
            let gaps = self.device.system.findings.gaps();
            let new_gaps = gaps.iter().filter(|&gap| !gap.follows_finding && !known_gaps.iter().any(|it| it == gap));
            let new_gaps = new_gaps.map(|gap| gap.reason.clone()).collect();
            *known_gaps = gaps;
            let (outcome, findings) = result?;
            Ok((findings.iter().map(rendered).collect(), new_gaps, outcome == Outcome::Completed))
        })
    }

    fn count_configurations(&self, tried: u64, offered: u64) {
        self.tell(Message::Tuned { tried, offered });
    }

    /// Saves the statistics, and leaves the session.
    fn close(&self, py: Python) {
        let Some(settings) = &self.session else { return };
        py.detach(|| {
            messages::conclude(&self.device.system, if settings.colour { Style::COLOUR } else { Style::PLAIN });
            messages::leave();
        });
    }
}

impl Emulator {
    fn tell(&self, message: Message) {
        if self.session.is_some() {
            messages::send(message);
        }
    }

    fn run(&self, launch: &InPlace, describe: &Py<PyAny>) -> PyResult<(Outcome, Vec<Finding>)> {
        let system = &self.device.system;
        let dispatch = &launch.prepared.dispatch;
        let kernel = dispatch.kernel.info().demangled_name().to_owned();
        let mut relay = Relay { is_in_session: self.session.is_some(), interruption: None };
        self.tell(Message::Began { kernel: kernel.clone() });
        let is_checked = system.applied_to(dispatch).0 != Checks::NONE;
        let (outcome, findings) =
            system.findings.of_one_dispatch(|| launch.run(&mut relay), |findings| annotate(findings, describe));
        let outcome = outcome.map_err(|error| format!("cannot run `{kernel}`: {error}"));
        if self.session.is_some() {
            outcome.as_ref().err().cloned().into_iter().for_each(messages::fail);
            messages::report(system, Some(Message::Ended { kernel, is_checked }));
        } else {
            system.take_update();
        }
        relay.interruption.map_or(Ok(()), Err)?;
        Ok((outcome.map_err(PyRuntimeError::new_err)?, findings))
    }
}

impl Value {
    fn argument(self) -> Result<Argument, String> {
        match self {
            Value::Address(address) => Ok(Argument::Pointer(address)),
            Value::Word(word) => word.parse(),
        }
    }
}

impl View {
    fn lent(self) -> LentTensor {
        let View(
            name,
            argument,
            address,
            dtype,
            element_bytes,
            shape,
            strides,
            (start, end),
            is_writable,
            may_be_unwritten,
        ) = self;
        let tensor = Tensor { name, argument, address: Address(address), dtype, element_bytes, shape, strides };
        LentTensor { tensor, storage: start..end, is_writable, may_be_unwritten }
    }
}

/// Adds what only Python knows of a launch.
fn annotate(findings: Vec<&mut Finding>, describe: &Py<PyAny>) {
    type Description = (Option<String>, Vec<(String, u32, String)>);
    let Some((configuration, calls)) = Python::attach(|py| {
        let description = describe.call0(py).and_then(|it| it.extract::<Description>(py));
        description.map_err(|error| error.write_unraisable(py, None)).ok()
    }) else {
        return;
    };
    let frame = |(file, line, function)| Frame {
        file: Some(file),
        line: Some(line),
        function: Some(function),
        ..Frame::default()
    };
    let stack = HostStack { message: "launched".into(), frames: calls.into_iter().map(frame).collect() };
    for finding in findings {
        if let Some(([x, y, z], configuration)) = finding.workgroup.zip(configuration.as_ref()) {
            finding.notes.insert(0, format!("program id ({x}, {y}, {z}), with {configuration}"));
        }
        finding.host_stacks.push(stack.clone());
    }
}

fn rendered(finding: &Finding) -> (String, String) {
    let mut text = Vec::new();
    let _ = write_finding(&mut text, finding, Style::PLAIN);
    (serde_json::to_string(finding).unwrap_or_default(), String::from_utf8_lossy(&text).into_owned())
}

fn bad_input(problem: impl ToString) -> PyErr {
    PyValueError::new_err(problem.to_string())
}

/// A forked child's copy of the socket would keep the session waiting.
#[pyfunction]
pub fn leave_after_fork() {
    socket::close();
}

/// The emulator's threads are not in a forked child, so its work does not run.
#[pyfunction]
pub fn note_launch_after_fork() {
    counters::FORKED.add_one();
}
