//! The observer behind all printing. It asks for the few instructions where something is due.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use wavetrap_emulator::{At, Dispatch, Flow, Group, Instructions, Interest, Observer, Wave, lanes_of};
use wavetrap_model::{LaneMask, Location};
use wavetrap_print::{Action, Audience, Host, Marker, Notation};
use wavetrap_report::{NumberFormat, Style, Tone, clean, short_path, write_lanes};

use super::Markers;
use super::probe::Value;
use crate::Device;

const LONGEST_LABEL: usize = 100;

#[derive(Clone)]
pub(crate) struct Watcher {
    pub(super) device: Arc<Device>,
    pub(super) dispatch: Dispatch,
    pub(super) markers: Markers,
    /// `--kernel` has not left this kernel out.
    pub(super) has_breaks: bool,
    serving_places: Arc<BTreeSet<u64>>,
    is_buffered: bool,
    probes: BTreeMap<u64, Vec<usize>>,
    /// Where `abort` starts in a GCC program that we host.
    abort: Option<u64>,
    style: Style,
    locations: HashMap<u64, Arc<Location>>,
}

/// The lanes for which a marker counts.
pub(super) fn active_lanes(marker: &Marker, wave: &Wave) -> u64 {
    if marker.is_scalar { 1 } else { wave.exec() }
}

/// Such as `sum.cl:10 in sum, work-group (0,0,0), wave 1`.
pub(super) fn describe(location: &Location, group: &Group, wave: &Wave) -> String {
    let place = match (&location.file, location.line, &location.function) {
        (Some(file), Some(line), Some(function)) => format!("{}:{line} in {function}", short_path(file)),
        _ => format!("{}+{:#x}", location.symbol.as_deref().unwrap_or_default(), location.offset.unwrap_or(0)),
    };
    let [x, y, z] = group.id;
    format!("{}, work-group ({x},{y},{z}), wave {}", clean(&place), wave.id.index)
}

impl Watcher {
    /// `None` if the dispatch has nothing to print.
    pub fn new(device: &Arc<Device>, dispatch: &Dispatch) -> Option<Watcher> {
        let (program, mut state) = (&dispatch.kernel.program, device.printer.state());
        let (markers, serving_places) = (state.markers_of(program), state.serving_places.clone());
        let mut probes: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, probe) in device.options.print.probes.iter().enumerate() {
            let addresses = probe.place.addresses(&dispatch.kernel).into_iter().flatten();
            addresses.for_each(|pc| probes.entry(pc).or_default().push(index));
        }
        let is_gcc_program = state.host.as_ref().and_then(Host::exit).is_some();
        let abort = is_gcc_program.then(|| program.code.symbol("abort")).flatten();
        let is_needed = !(markers.is_empty() && serving_places.is_empty() && probes.is_empty() && abort.is_none());
        is_needed.then(|| Watcher {
            device: device.clone(),
            dispatch: dispatch.clone(),
            markers,
            has_breaks: device.selects(dispatch),
            serving_places,
            is_buffered: state.host.as_ref().is_some_and(Host::has_buffer),
            probes,
            abort: abort.map(|symbol| program.base + symbol.address),
            style: state.style(),
            locations: HashMap::new(),
        })
    }

    pub(super) fn locate(&self, pc: u64, calls: &[u64]) -> Location {
        self.device.findings.locator.location(pc, calls, self.dispatch.kernel.descriptor().wave_size)
    }

    fn location(&mut self, pc: u64) -> Arc<Location> {
        let location = self.locations.get(&pc).cloned().unwrap_or_else(|| Arc::new(self.locate(pc, &[])));
        self.locations.entry(pc).or_insert(location).clone()
    }

    fn write_marker(&mut self, out: &mut Vec<u8>, marker: &Marker, At { wave, group, site }: At) -> io::Result<()> {
        let Action::Print { audience, notation, low, high } = marker.action else { return Ok(()) };
        let lanes = active_lanes(marker, wave);
        let Some(last_lane) = lanes_of(lanes).last() else { return Ok(()) };
        let number = wave.id.group * self.dispatch.waves_per_group() as u64 + u64::from(wave.id.index);
        if let Audience::OneWave(wanted) = audience
            && Value::of_vectors(wave, wanted, None)[last_lane] != Some(number)
        {
            return Ok(());
        }
        let formats = match notation {
            Notation::Signed => [NumberFormat::Int, NumberFormat::Int64],
            Notation::Hex => [NumberFormat::Hex, NumberFormat::Hex64],
            Notation::Unsigned => [NumberFormat::Uint, NumberFormat::Uint64],
            Notation::Float => [NumberFormat::Float, NumberFormat::Double],
        };
        let (format, values) = (formats[usize::from(high.is_some())], Value::of_vectors(wave, low, high));
        let location = self.location(site.pc);
        let who = self.style.paint(Tone::Strong, describe(&location, group, wave));
        if audience == Audience::Lanes || marker.is_scalar {
            let prefix = if notation == Notation::Hex { "0x" } else { "" };
            let value = |lane: usize| values[lane].map_or("?".into(), |value| format.format(value));
            return lanes_of(lanes).try_for_each(|lane| writeln!(out, "{who}, lane {lane}: {prefix}{}", value(lane)));
        }
        let label: String = location.source.as_deref().unwrap_or_default().trim().chars().take(LONGEST_LABEL).collect();
        writeln!(out, "{who}:{}{}", if label.is_empty() { "" } else { " " }, clean(&label))?;
        write_lanes(out, &values, LaneMask(lanes), format, self.style)
    }

    fn write_probe(&mut self, out: &mut Vec<u8>, index: usize, At { wave, group, site }: At) -> io::Result<()> {
        let location = self.location(site.pc);
        let who = self.style.paint(Tone::Strong, describe(&location, group, wave));
        let (probe, offset) = (&self.device.options.print.probes[index], location.offset.unwrap_or(0));
        for (name, value) in probe.read(wave) {
            match value {
                Value::Scalar(value) => writeln!(out, "{who}: {name} = {}", probe.format.format(value))?,
                Value::Lanes(values) => {
                    writeln!(out, "{who}: {name} before +{offset:#x} `{}`", site.instruction)?;
                    write_lanes(out, &values, LaneMask(wave.exec()), probe.format, self.style)?;
                }
            }
        }
        Ok(())
    }
}

impl Observer for Watcher {
    fn interest(&self) -> Interest {
        let places = self.markers.keys().chain(self.probes.keys()).chain(&*self.serving_places).chain(&self.abort);
        Interest { instructions: Instructions::At(places.copied().collect()), ..Interest::default() }
    }

    fn instruction(&mut self, at: At) -> Flow {
        let (pc, mut text) = (at.site.pc, Vec::new());
        let (marker, probes) = (self.markers.get(&pc).copied(), self.probes.get(&pc).cloned().unwrap_or_default());
        // Writing to memory cannot fail.
        let _ = probes.iter().try_for_each(|&index| self.write_probe(&mut text, index, at));
        let _ = marker.map(|marker| self.write_marker(&mut text, &marker, at));
        if !text.is_empty() {
            let mut state = self.device.printer.state();
            state.reached_probes.extend(probes);
            state.remark(&text);
        }
        if self.serving_places.contains(&pc) {
            self.device.printer.state().with_host(Host::serve);
        }
        if self.abort == Some(pc) {
            return self.report_abort(at);
        }
        marker.map_or(Flow::Continue, |_| self.stop_if_due(at))
    }

    /// A wave that finds the printf buffer full gives up before any serving place, so it must be emptied elsewhere.
    fn group_ended(&mut self, _: &Group) {
        if self.is_buffered {
            self.device.printer.state().with_host(Host::serve);
        }
    }
}
