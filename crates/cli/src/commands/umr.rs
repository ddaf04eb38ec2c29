//! `wavetrap umr`, and the link named `umr`: the part of umr's command line that dumps waves.
//!
//! As in umr, options hold for the whole line and commands run in order. Nothing runs until all of it is understood,
//! and nothing is printed until all of it has run.

use std::io::{self, Write};
use std::str::FromStr;

use wavetrap_amdgpu::{Awake, Card, CardName, Commands, GprChoice, Options, Roots, Scan};
use wavetrap_report::{Format, Style, View, write_waves};

use crate::console::{self, Status, WrongUsage};

const HELP: &str = "\
Commands, run in order:
  -wa, --waves [RING]       Dump the waves. RING is a ring's name, VMID@ADDRESS.SIZE in hex, or `none` [default: all]
  -go, --gfxoff [0|1]       Keep the graphics block powered (0), let it sleep (1), or show its state

Options, for the whole line:
  -O, --option LIST         bits, halt_waves, no_disasm, disasm_anyways, full_shader, skip_gprs, use_colour
  -i, --instance N          The card's number [default: the first amdgpu card]
      --by-pci ADDRESS      The card's PCI address
  -vmp, --vm-partition N    Scan only this XCC [default: all]
      --debugfs DIR         Where debugfs is mounted [default: /sys/kernel/debug]

Example: sudo wavetrap umr -O bits,halt_waves -go 0 -wa gfx_0.0.0 -go 1";

#[derive(clap::Args)]
#[command(after_help = HELP, arg_required_else_help = true)]
pub struct Args {
    /// umr's arguments
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "ARG")]
    words: Vec<String>,
}

enum Step {
    Waves(Commands),
    /// A hold on GFXOFF that outlasts us, or the release of one that was taken before us.
    AllowGfxoff(bool),
    /// `held` if it stands between `-go 0` and `-go 1`.
    ShowGfxoff {
        held: bool,
    },
}

/// All that a command line asks for.
#[derive(Default)]
struct Script {
    roots: Roots,
    card: Option<CardName>,
    scan: Options,
    view: View,
    disasm_anyways: bool,
    steps: Vec<Step>,
}

enum Output {
    Waves(Box<Scan>),
    Gfxoff(&'static str),
}

pub fn run(args: Args) -> anyhow::Result<Status> {
    let script = Script::parse(&args.words).map_err(WrongUsage)?;
    let card = Card::open(script.roots.find(script.card)?.remove(0))?;
    let mut outputs = Vec::new();
    let ran = script.steps.iter().try_for_each(|step| script.run(&card, step).map(|output| outputs.extend(output)));
    let printed = outputs.into_iter().try_for_each(|output| script.print(output));
    ran?;
    printed?;
    Ok(Status::CLEAN)
}

impl Script {
    fn parse(words: &[String]) -> Result<Script, String> {
        let mut script = Script::default();
        script.view.format = Format::Umr;
        script.scan.gprs = GprChoice::All;
        let mut words = words.iter().map(String::as_str).peekable();
        while let Some(flag) = words.next() {
            let value = words.next_if(|word| !word.starts_with('-') || *word == "-1");
            let needed = || value.ok_or_else(|| format!("`{flag}` needs a value"));
            match (flag, value) {
                ("-wa" | "--waves", _) => script.steps.push(Step::Waves(parsed(flag, value.unwrap_or("all"))?)),
                ("-go" | "--gfxoff", None) => script.steps.push(Step::ShowGfxoff { held: false }),
                ("-go" | "--gfxoff", Some("0")) => script.steps.push(Step::AllowGfxoff(false)),
                ("-go" | "--gfxoff", Some("1")) => script.release_gfxoff(),
                ("-go" | "--gfxoff", Some(other)) => return Err(format!("`{flag}` takes 0 or 1, not `{other}`")),
                ("-O" | "--option", _) => needed()?.split(',').try_for_each(|name| script.set_option(name))?,
                ("-i" | "--instance", _) => script.card = Some(CardName::Instance(parsed(flag, needed()?)?)),
                ("--by-pci", _) => script.card = Some(CardName::Pci(parsed(flag, needed()?)?)),
                ("-vmp" | "--vm-partition", Some("-1")) => script.scan.xcc = None,
                ("-vmp" | "--vm-partition", _) => script.scan.xcc = Some(parsed(flag, needed()?)?),
                ("--debugfs", _) => script.roots.debugfs = Some(needed()?.into()),
                _ => {
                    return Err(format!(
                        "`{flag}` is not among the arguments that wavetrap takes over from umr, which are those for \
                         dumping waves (see `wavetrap umr --help`). For other jobs, run umr itself"
                    ));
                }
            }
        }
        if script.steps.is_empty() {
            return Err("there is nothing to do: add `-wa` to dump the waves".into());
        }
        Ok(script)
    }

    fn set_option(&mut self, name: &str) -> Result<(), String> {
        match name {
            "bits" => self.view.bit_fields = true,
            "halt_waves" => self.scan.halt = true,
            "no_disasm" => self.view.raw_words = true,
            "disasm_anyways" => self.disasm_anyways = true,
            "full_shader" => self.view.full_shader = true,
            "skip_gprs" => self.scan.gprs = GprChoice::None,
            "use_colour" | "use_color" => self.view.style = Style { colour: true },
            // Scripts pass these, and they change nothing here: a wave's size and a shader's end are found unaided.
            "wave64" | "disasm_early_term" | "quiet" | "verbose" => {}
            _ => {
                return Err(format!(
                    "`-O {name}` is not known. Choose from bits, halt_waves, no_disasm, disasm_anyways, full_shader, \
                     skip_gprs and use_colour"
                ));
            }
        }
        Ok(())
    }

    /// A `-go 1` cancels the `-go 0` before it. The steps between them hold GFXOFF themselves, in a way that an error
    /// or a signal cannot leave unbalanced.
    fn release_gfxoff(&mut self) {
        let Some(hold) = self.steps.iter().rposition(|step| matches!(step, Step::AllowGfxoff(false))) else {
            return self.steps.push(Step::AllowGfxoff(true));
        };
        self.steps.remove(hold);
        for step in &mut self.steps[hold..] {
            if let Step::ShowGfxoff { held } = step {
                *held = true;
            }
        }
    }

    fn run(&self, card: &Card, step: &Step) -> wavetrap_amdgpu::Result<Option<Output>> {
        match step {
            Step::Waves(commands) => {
                let scan = wavetrap_amdgpu::scan(card, &Options { commands: commands.clone(), ..self.scan.clone() })?;
                Ok(Some(Output::Waves(scan.into())))
            }
            Step::AllowGfxoff(allow) => card.allow_gfxoff(*allow).map(|()| None),
            Step::ShowGfxoff { held } => {
                let _hold = held.then(|| Awake::new(card, None)).transpose()?;
                Ok(Some(Output::Gfxoff(card.power_state()?)))
            }
        }
    }

    fn print(&self, output: Output) -> io::Result<()> {
        let Scan { snapshot, rings_not_halted } = match output {
            Output::Waves(scan) => *scan,
            Output::Gfxoff(state) => return writeln!(io::stdout(), "gfxoff status: {state}"),
        };
        let warning = match self.scan.halt {
            true => rings_not_halted.then_some("Rings are not halted!"),
            false => Some("Wave listing is unreliable if waves aren't halted; use -O halt_waves"),
        };
        for text in warning.into_iter().chain(snapshot.notes.iter().map(String::as_str)) {
            let _ = writeln!(io::stderr(), "[WARNING]: {text}");
        }
        let view = View { code_is_guessed: warning.is_some() && !self.disasm_anyways, ..self.view.clone() };
        let mut out = console::buffered_output();
        write_waves(&mut out, &snapshot, &view)?;
        out.flush()
    }
}

fn parsed<T: FromStr<Err: std::fmt::Display>>(flag: &str, value: &str) -> Result<T, String> {
    value.parse().map_err(|cause| format!("`{flag} {value}`: {cause}"))
}
