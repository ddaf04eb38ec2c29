//! The engine on its own, driven by requests as a front does.

mod conditions;
mod expressions;
mod nans;
mod points;
mod queries;
mod symbols;
mod timeline;

use wavetrap_code::CodeObject;
use wavetrap_debugger::{Backend, Debugger, Event, Launcher, Reason, Reply, Request};
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_system::{Checks, Device, Options};
use wavetrap_testkit::Build;

/// `tests/debugger/steps.cl` without optimisation, in one work-group of 128 with `n` = 5. Its waves have 32 lanes.
struct Steps(Debugger);

impl Steps {
    fn new() -> Steps {
        let code = Build::file("tests/debugger/steps.cl").flag("-O0").bytes("gfx1100");
        Steps::of(code, [1, 1, 1], [128, 1, 1])
    }

    /// Any kernel with the same name and arguments.
    fn of(code: Vec<u8>, groups: [u32; 3], block: [u32; 3]) -> Steps {
        Steps::with_checks(Options::default().checks, code, groups, block)
    }

    fn with_checks(checks: Checks, code: Vec<u8>, groups: [u32; 3], block: [u32; 3]) -> Steps {
        let prepare = move || {
            let device = Device::new(Options { seed: Some(0), checks, ..Options::default() });
            let arguments = ["i32[128]", "5"].map(|word| word.parse().unwrap()).into();
            let launch = Launch::new(Grid::Groups(groups), block, arguments);
            let prepared = launch.prepare(&device, "steps", CodeObject::parse(code.clone()).unwrap(), 0).unwrap();
            Ok((device, prepared))
        };
        Steps(Debugger::of_launch(Launcher::new(Box::new(prepare), None)).unwrap())
    }

    /// Stopped at the first hit of `tbreak PLACE`.
    fn at(place: &str) -> Steps {
        let mut steps = Steps::new();
        steps.run(&format!("tbreak {place}"));
        assert_eq!(steps.go("run"), Some(Reason::Breakpoint));
        steps
    }

    #[track_caller]
    fn run(&mut self, line: &str) -> Reply {
        let reply = self.0.request(Request::Command(line.into()));
        assert!(reply.error.is_none(), "{line}: {reply:?}");
        reply
    }

    /// Why the waves stopped. `None` if the kernel ran to its end.
    #[track_caller]
    fn go(&mut self, line: &str) -> Option<Reason> {
        match self.run(line).event.expect("the command moves the waves") {
            Event::Stopped { reason, .. } => Some(reason),
            Event::Exited(_) => None,
        }
    }

    #[track_caller]
    fn value(&mut self, expression: &str) -> String {
        self.run(&format!("output {expression}")).text
    }

    #[track_caller]
    fn error(&mut self, line: &str) -> String {
        self.0.request(Request::Command(line.into())).error.expect("the command fails").0
    }

    /// In the selected frame.
    fn line(&mut self) -> u32 {
        let text = self.run("frame").text;
        text.lines().last().unwrap().split('\t').next().unwrap().parse().unwrap()
    }
}
