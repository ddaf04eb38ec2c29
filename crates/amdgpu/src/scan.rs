//! A whole scan: samples of the waves, halted on request, and their code.
//!
//! Nothing is returned, and so nothing is printed or saved, until the waves run again and GFXOFF is released.

use std::time::{Duration, Instant};

use wavetrap_model::{ChipShape, Device, Queue, Sample, Snapshot, Source, Word};

use crate::gprs::{GprChoice, GprReader};
use crate::slots::Census;
use crate::{Awake, Card, CardFolder, Commands, Error, GcVersion, Result, code, ring};

/// A halt misses waves that start just after it, so it is sent in bursts, and the chip is checked after each.
const HALTS_IN_A_BURST: usize = 4;
const MOST_BURSTS: usize = 4;
const BETWEEN_HALTS: Duration = Duration::from_micros(100);

const OUT_OF_TIME: &str = "the waves were resumed before all their registers were read, so that their job would not time \
    out; if it cannot, as with amdgpu.gpu_recovery=0 or under ROCm, lift the limit with `--halt-limit 0`";

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub halt: bool,
    /// How long the waves may be halted, over all samples.
    pub halt_limit: Option<Duration>,
    pub commands: Commands,
    pub gprs: GprChoice,
    /// All of them by default.
    pub xcc: Option<u32>,
    /// Samples to take before the one whose waves are kept.
    pub earlier_samples: u32,
    /// How long the waves run between two samples.
    pub interval: Duration,
}

pub struct Scan {
    pub snapshot: Snapshot,
    /// No ring that was read stood still on pending work, so its commands may not be those that the waves came from.
    pub rings_not_halted: bool,
}

pub fn scan(card: &Card, options: &Options) -> Result<Scan> {
    let rings = options.commands.rings(card)?;
    let awake = Awake::new(card, options.xcc)?;
    let scan = take_samples(&awake, options, &rings);
    // A card that is left halted matters more than why the scan failed.
    awake.restore().and(scan)
}

/// Opens the card with the most waves. Where there are several cards, it also says what the others hold.
pub fn busiest(mut folders: Vec<CardFolder>) -> Result<(Card, Option<String>)> {
    if folders.len() == 1 {
        return Ok((Card::open(folders.remove(0))?, None));
    }
    let count_waves = |card: Card| {
        let awake = Awake::new(&card, None)?;
        let census = Census::take(&awake);
        awake.restore()?;
        Ok((census?.residents.len(), card))
    };
    let mut best = None::<(usize, Card)>;
    let mut failure = None;
    let mut lines = Vec::new();
    for folder in folders {
        let name = folder.to_string();
        match Card::open(folder).and_then(count_waves) {
            Ok((count, card)) => {
                lines.push(format!("{name} with {count}"));
                if best.as_ref().is_none_or(|(most, _)| count > *most) {
                    best = Some((count, card));
                }
            }
            Err(cause @ (Error::Interrupted | Error::NotReleased(_))) => return Err(cause),
            Err(cause) => {
                lines.push(format!("{name}, which cannot be read"));
                failure = failure.or(Some(cause));
            }
        }
    }
    let (_, card) = best.ok_or_else(|| failure.expect("the list of cards is never empty"))?;
    let note = format!("card {} has the most waves; `--card` chooses among {}", card.folder, lines.join("; "));
    Ok((card, Some(note)))
}

fn take_samples(awake: &Awake, options: &Options, rings: &[&str]) -> Result<Scan> {
    let card = awake.card;
    let mut snapshot = describe(card);
    let mut gprs = GprReader::new(options.gprs);
    let start = Instant::now();
    let mut sample = |snapshot: &mut Snapshot| {
        let milliseconds = if snapshot.samples.is_empty() { 0 } else { start.elapsed().as_millis() as u64 };
        let mut census = Census::take(awake)?;
        if options.halt {
            // The last sample's waves are the ones that are shown, so it gets half of the time.
            let earlier = options.earlier_samples;
            let is_last = snapshot.samples.len() == earlier as usize;
            let parts = if earlier == 0 {
                1
            } else if is_last {
                2
            } else {
                2 * earlier
            };
            awake.limit_halt(options.halt_limit.map(|limit| limit / parts));
            census = halt(awake, census, &mut snapshot.notes)?;
        }
        let mut notes = Vec::from_iter(gprs.read(awake, &mut census.residents)?);
        let running = census.running().len();
        if awake.is_out_of_time() {
            notes.push(OUT_OF_TIME.into());
        } else if options.halt && running > 0 && card.chip.sq_cmd().is_some() {
            let all = census.residents.len();
            notes.push(format!("{running} of {all} waves did not halt, so only their status registers were read"));
        }
        snapshot.device.awake = if census.powered { awake.holds_gfxoff().then_some(true) } else { Some(false) };
        snapshot.queues = queues(card, rings);
        snapshot.waves = census.residents.into_iter().map(|resident| resident.wave).collect();
        snapshot
            .samples
            .push(Sample { queues: snapshot.queues.clone(), ..Sample::of(&snapshot.waves, Some(milliseconds)) });
        Ok::<_, Error>(notes)
    };
    for _ in 0..options.earlier_samples {
        sample(&mut snapshot)?;
        awake.undo_halt()?;
        awake.sleep(options.interval)?;
    }
    let notes = sample(&mut snapshot)?;
    snapshot.notes.extend(notes);
    if options.earlier_samples == 0 {
        snapshot.samples.clear();
    }
    if snapshot.device.awake != Some(false) {
        code::read(awake, &options.commands, &mut snapshot)?;
    }
    let is_stalled = |queue: &Queue| {
        let was_there = |before: &Queue| before.name == queue.name && before.read_pointer == queue.read_pointer;
        queue.has_pending_work() && snapshot.queues.iter().any(was_there)
    };
    let rings_not_halted = !rings.is_empty() && !queues(card, rings).iter().any(is_stalled);
    // Reads of memory that a signal cut short would otherwise pass for unmapped pages.
    awake.keep_watch()?;
    Ok(Scan { snapshot, rings_not_halted })
}

/// The waves are worth having even if a ring cannot be read. The search for shaders reports that.
fn queues(card: &Card, rings: &[&str]) -> Vec<Queue> {
    rings.iter().filter_map(|name| ring::queue(card, name).ok()).collect()
}

fn describe(card: &Card) -> Snapshot {
    let chip = &card.chip;
    let GcVersion(major, minor, revision) = chip.version;
    let shape = ChipShape {
        xccs: chip.xcc_count() as u8,
        ses: chip.shader_engines as u8,
        shs: chip.arrays_per_engine as u8,
        cus: chip.units_per_array as u8,
    };
    let device = Device {
        pci_address: card.folder.pci.map(|address| address.to_string()),
        pci_device_id: Some(Word(chip.pci_device)),
        gc_version: Some([major, minor, revision]),
        shape: Some(shape),
        ..Device::default()
    };
    Snapshot {
        source: Source::Live,
        target: chip.target_name(),
        family: Some(chip.family),
        device,
        ..Snapshot::default()
    }
}

/// Halts what it can, given how the waves were `before`, and returns how they are then.
fn halt(awake: &Awake, before: Census, notes: &mut Vec<String>) -> Result<Census> {
    let mut note = |text: String| {
        if !notes.contains(&text) {
            notes.push(text);
        }
    };
    let chip = &awake.card.chip;
    if chip.sq_cmd().is_none() {
        note("gfx6 has no command that halts waves, so they were read while they ran".into());
        return Ok(before);
    }
    // The only resume is one for all waves, which would undo the halts of a debugger or a trap handler.
    let halted = before.residents.iter().filter(|resident| resident.is_halted());
    if !before.residents.is_empty() && halted.clone().count() == before.residents.len() {
        note("every wave was halted already, and was left so; `--resume` lets them run".into());
        return Ok(before);
    }
    let released = halted.filter(|resident| !resident.wave.registers.is_fatally_halted()).count();
    if released > 0 {
        note(format!("something else had halted {released} of the waves, and they were resumed with the rest"));
    }
    if awake.xccs.iter().any(|&xcc| chip.register_address(xcc, 0).is_none()) {
        note("only XCC 0 can be halted: the others' registers are found through sysfs, which is not there".into());
    }
    let mut census = before;
    for burst in 0..MOST_BURSTS {
        for _ in 0..HALTS_IN_A_BURST {
            awake.halt()?;
            awake.sleep(BETWEEN_HALTS)?;
        }
        let were_running = census.running();
        census = Census::take(awake)?;
        if census.running().is_empty() || awake.is_out_of_time() || (burst > 0 && census.running() == were_running) {
            break;
        }
    }
    Ok(census)
}
