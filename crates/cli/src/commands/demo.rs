//! `wavetrap demo`: runs `examples/row_sums.cl`, which has a bug.

use std::io::{self, Write};

use wavetrap_code::CodeObject;
use wavetrap_files::Content;
use wavetrap_session::launch::{Grid, Launch};
use wavetrap_session::{CodeFile, Session, Subject, Work};
use wavetrap_system::{Checks, Options};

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
    let options = Options { checks: Checks::ALL, stops_at_finding: true, seed: Some(0), sources, ..Options::default() };
    let arguments = ARGUMENTS.into_iter().map(str::parse).collect::<Result<_, _>>().map_err(anyhow::Error::msg)?;
    let work = Work::Kernel {
        file: CodeFile { name: "row_sums.hsaco".into(), bytes: Content::Read(CODE.into()) },
        name: "row_sums".into(),
        launch: Launch::new(Grid::Groups([GROUPS, 1, 1]), [BLOCK, 1, 1], arguments),
    };
    let session = Session::new(&Subject { work, target: None }, options)?;
    let mut terminal = Terminal::new(Log::Stdout);
    terminal.shows_findings = true;
    let status = super::launch::execute(session, terminal, None, &Default::default())?;
    // Finding the bug is the demo's success.
    Ok(if status == Status::FINDINGS { Status::CLEAN } else { Status::FAILED })
}
