//! `wavetrap demo`: runs `examples/row_sums.cl`, which has a bug.

use std::io::{self, Write};

use wavetrap_code::CodeObject;
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_system::{Checks, Device, Options};

use crate::console::Status;
use crate::output::Log;
use crate::terminal::Terminal;

const SOURCE: &str = include_str!("../../../../examples/row_sums.cl");
const CODE: &[u8] = include_bytes!("../../../../examples/row_sums.hsaco");
const GROUPS: u32 = 2;
const BLOCK: u32 = 64;
const ARGUMENTS: [&str; 4] = ["f32[100]", "f32[100,8]", "100", "8"];

pub fn run() -> anyhow::Result<Status> {
    let arguments =
        ARGUMENTS.map(|argument| if argument.contains('[') { format!("'{argument}'") } else { argument.into() });
    writeln!(
        io::stdout(),
        "This runs the gfx942 machine code of a kernel with a bug, on the CPU. It is the same as:\n\n  \
         wavetrap launch examples/row_sums.hsaco row_sums --grid {GROUPS} --block {BLOCK} {}\n",
        arguments.join(" ")
    )?;
    let code = CodeObject::parse(CODE)?;
    let sources = code.debug_info().files().iter().map(|file| (file.clone(), SOURCE.into())).collect();
    let device = Device::new(Options {
        checks: Checks::ALL,
        stops_at_finding: true,
        seed: Some(0),
        sources,
        ..Options::default()
    });
    let launch = Launch {
        grid: Grid::Groups([GROUPS, 1, 1]),
        block: [BLOCK, 1, 1],
        dimensions: 1,
        dynamic_lds_bytes: 0,
        stack_bytes: None,
        arguments: ARGUMENTS.into_iter().map(str::parse).collect::<Result<_, _>>().map_err(anyhow::Error::msg)?,
        placed: Vec::new(),
    };
    let mut terminal = Terminal::new(Log::Stdout);
    terminal.shows_findings = true;
    let status = super::launch::execute(
        &device,
        launch.prepare(&device, "row_sums.hsaco", code, 0)?,
        terminal,
        None,
        &Default::default(),
    )?;
    // Finding the bug is the demo's success.
    Ok(if status == Status::FINDINGS { Status::CLEAN } else { Status::FAILED })
}
