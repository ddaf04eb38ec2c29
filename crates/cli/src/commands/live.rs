//! The options and the scan behind `wavetrap waves --live`.

use std::path::PathBuf;
use std::time::Duration;

use wavetrap_amdgpu::{Awake, Card, CardFolder, CardName, Commands, GprChoice, Options, Roots};
use wavetrap_model::Snapshot;

use crate::console;

/// Linux 7 gives a job 2 s, of which `--watch` has used a quarter.
const HALT_LIMIT_MILLISECONDS: u64 = 600;

#[derive(clap::Args)]
#[group(id = "live-options")]
#[command(next_help_heading = "Live card")]
pub struct Args {
    /// Read the waves of a card in this machine (needs root)
    #[arg(long)]
    pub live: bool,
    /// The card's number or PCI address [default: the one with the most waves]
    #[arg(long, requires = "live")]
    card: Option<CardName>,
    /// Halt the waves during the scan, which gives steady values and their GPRs. The display stands still meanwhile
    #[arg(long, requires = "live")]
    halt: bool,
    /// How long --halt may stop the waves in all, so that a healthy job does not time out; 0 is no limit
    /// [default: 600, or no limit with `--gprs all`]
    #[arg(long, requires = "halt", value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(..=600_000))]
    halt_limit: Option<u64>,
    /// Wait until a ring stalls, then scan and save a snapshot before the driver resets the card
    #[arg(long, requires = "live", conflicts_with = "resume")]
    pub watch: bool,
    /// How long a ring must finish nothing to count as stalled
    #[arg(long, requires = "watch", value_name = "MILLISECONDS", default_value_t = 500, value_parser = clap::value_parser!(u64).range(1..=3_600_000))]
    stall: u64,
    /// Where to find the shaders: a ring's name, VMID@ADDRESS.SIZE in hex, `all` or `none`
    #[arg(long, requires = "live", default_value = "all")]
    ring: Commands,
    /// How many scans to compare, to tell slow progress from none
    #[arg(long, requires = "live", value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=1000))]
    samples: u32,
    /// How long the waves run between two scans
    #[arg(long, requires = "live", value_name = "MILLISECONDS", default_value_t = 100, value_parser = clap::value_parser!(u64).range(..=60_000))]
    interval: u64,
    /// Which GPRs to read from halted waves
    #[arg(long, requires = "live", value_name = "WHICH", default_value = "some")]
    gprs: Gprs,
    /// Scan only this XCC of a chip that has several
    #[arg(long, requires = "live", value_name = "N")]
    xcc: Option<u32>,
    /// First resume all waves, such as those that another tool left halted
    #[arg(long, requires = "live", conflicts_with = "halt")]
    resume: bool,
    /// Where debugfs is mounted [default: /sys/kernel/debug]
    #[arg(long, requires = "live", value_name = "DIR")]
    debugfs: Option<PathBuf>,
    /// Where sysfs is mounted [default: the one that holds debugfs]
    #[arg(long, requires = "live", value_name = "DIR")]
    sysfs: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Gprs {
    None,
    /// SGPRs and TTMPs
    Scalar,
    /// Also VGPRs, for as many waves as a short halt allows, spread over the PCs
    Some,
    /// Also the VGPRs of every wave, however long that takes
    All,
}

pub fn snapshot(args: &Args) -> anyhow::Result<Snapshot> {
    let folders = Roots { debugfs: args.debugfs.clone(), sysfs: args.sysfs.clone() }.find(args.card)?;
    let (card, why_this_card) = if args.watch { stalled(folders, args)? } else { wavetrap_amdgpu::busiest(folders)? };
    if args.resume {
        resume(&card, args.xcc)?;
    }
    let default_limit = if matches!(args.gprs, Gprs::All) { 0 } else { HALT_LIMIT_MILLISECONDS };
    let options = Options {
        halt: args.halt,
        halt_limit: Some(Duration::from_millis(args.halt_limit.unwrap_or(default_limit)))
            .filter(|limit| !limit.is_zero()),
        commands: args.ring.clone(),
        gprs: match args.gprs {
            Gprs::None => GprChoice::None,
            Gprs::Scalar => GprChoice::Scalar,
            Gprs::Some => GprChoice::Some,
            Gprs::All => GprChoice::All,
        },
        xcc: args.xcc,
        earlier_samples: args.samples - 1,
        interval: Duration::from_millis(args.interval),
    };
    let mut snapshot = wavetrap_amdgpu::scan(&card, &options)?.snapshot;
    snapshot.notes.extend(why_this_card);
    Ok(snapshot)
}

/// Waits for a ring of any of the cards to stall, and says which has.
fn stalled(folders: Vec<CardFolder>, args: &Args) -> anyhow::Result<(Card, Option<String>)> {
    let (cards, failures): (Vec<_>, Vec<_>) = folders.into_iter().map(Card::open).partition(Result::is_ok);
    let mut cards: Vec<Card> = cards.into_iter().flatten().collect();
    for cause in failures.into_iter().filter_map(Result::err) {
        if cards.is_empty() {
            return Err(cause.into());
        }
        console::tell("warning", &format!("one card is not watched: {cause}"));
    }
    console::tell("note", &format!("waiting for a ring to stand still for {} ms; Ctrl-C stops", args.stall));
    let stall = wavetrap_amdgpu::watch(&cards, &args.ring, Duration::from_millis(args.stall))?;
    let card = cards.swap_remove(stall.card);
    let note = format!(
        "ring {} of card {} had finished nothing for {} ms",
        stall.ring,
        card.folder,
        stall.duration.as_millis()
    );
    Ok((card, Some(note)))
}

fn resume(card: &Card, xcc: Option<u32>) -> wavetrap_amdgpu::Result<()> {
    let awake = Awake::new(card, xcc)?;
    awake.resume_all()?;
    awake.restore()
}
