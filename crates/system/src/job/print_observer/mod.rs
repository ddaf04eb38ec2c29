//! The observer behind all printing. It asks for the few instructions where something is due.

mod grid;
mod stops;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::{self, Write};
use std::sync::Arc;

use wavetrap_code::Compiler;
use wavetrap_machine::{At, Dispatch, Flow, Group, Instructions, Interest, Observer, Wave, lanes_of};
use wavetrap_model::Location;
use wavetrap_print::{Action, Audience, Host, Listener, Marker, Notation};
use wavetrap_report::{NumberFormat, Style, Tone, clean, short_path};

use self::grid::Grid;
use crate::device::Device;
use crate::printing::{Markers, Value};

const LONGEST_LABEL: usize = 100;

#[derive(Clone)]
pub(super) struct PrintObserver {
    device: Arc<Device>,
    pub(super) dispatch: Dispatch,
    markers: Markers,
    /// `--kernel` has not left this kernel out.
    has_breaks: bool,
    serving_places: Arc<BTreeSet<u64>>,
    listener: Option<Listener>,
    listening_places: Arc<BTreeSet<u64>>,
    is_buffered: bool,
    /// By address: positions in the options' list of `--print`s.
    register_prints: BTreeMap<u64, Vec<usize>>,
    /// Where `abort` starts in GCC's code.
    abort: Option<u64>,
    style: Style,
    locations: HashMap<u64, Arc<Location>>,
}

/// The lanes for which a marker counts.
fn active_lanes(marker: &Marker, wave: &Wave) -> u64 {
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

impl PrintObserver {
    /// `None` if the dispatch has nothing to print.
    pub fn new(device: &Arc<Device>, dispatch: &Dispatch) -> Option<PrintObserver> {
        let program = &dispatch.kernel.program;
        let mut state = device.printer.state.lock();
        let markers = state.markers_of(program);
        let serving_places = state.serving_places.clone();
        let mut register_prints: BTreeMap<u64, Vec<usize>> = BTreeMap::new();
        for (index, print) in device.system.options.print.registers.iter().enumerate() {
            let addresses = print.place.addresses(&dispatch.kernel).into_iter().flatten();
            addresses.for_each(|pc| register_prints.entry(pc).or_default().push(index));
        }
        let abort = (program.code.compiler() == Compiler::Gcc).then(|| program.code.symbol("abort")).flatten();
        let listener = state.host.is_none().then(|| Listener::new(&device.system.memory, dispatch)).flatten();
        let listening_places = if listener.is_some() { state.listening_places_of(program) } else { Arc::default() };
        let has_protocol = !(serving_places.is_empty() && listening_places.is_empty() && abort.is_none());
        let is_needed = has_protocol || !markers.is_empty() || !register_prints.is_empty();
        is_needed.then(|| PrintObserver {
            device: device.clone(),
            dispatch: dispatch.clone(),
            markers,
            has_breaks: device.system.selects(dispatch),
            serving_places,
            listener,
            listening_places,
            is_buffered: state.host.as_ref().is_some_and(Host::has_buffer),
            register_prints,
            abort: abort.map(|symbol| program.base + symbol.address),
            style: state.style(),
            locations: HashMap::new(),
        })
    }

    pub(super) fn locate(&self, pc: u64, calls: &[u64]) -> Location {
        self.device.system.findings.locator.location(pc, calls, self.dispatch.kernel.descriptor().wave_size)
    }

    fn location(&mut self, pc: u64) -> Arc<Location> {
        let location = self.locations.get(&pc).cloned().unwrap_or_else(|| Arc::new(self.locate(pc, &[])));
        self.locations.entry(pc).or_insert(location).clone()
    }

    fn number_of(&self, wave: &Wave) -> u64 {
        wave.id.group * self.dispatch.waves_per_group() as u64 + u64::from(wave.id.index)
    }

    fn write_marker(&mut self, out: &mut Vec<u8>, marker: &Marker, At { wave, group, site }: At) -> io::Result<()> {
        let Action::Print { audience, notation, low, high } = marker.action else { return Ok(()) };
        let lanes = active_lanes(marker, wave);
        let Some(last_lane) = lanes_of(lanes).last() else { return Ok(()) };
        let wave_number = self.number_of(wave);
        if let Audience::OneWave(wanted) = audience
            && Value::of_vectors(wave, wanted, None)[last_lane] != Some(wave_number)
        {
            return Ok(());
        }
        let formats = match notation {
            Notation::Signed => [NumberFormat::Int, NumberFormat::Int64],
            Notation::Hex => [NumberFormat::Hex, NumberFormat::Hex64],
            Notation::Unsigned => [NumberFormat::Uint, NumberFormat::Uint64],
            Notation::Float => [NumberFormat::Float, NumberFormat::Double],
        };
        let format = formats[usize::from(high.is_some())];
        let values = Value::of_vectors(wave, low, high);
        let location = self.location(site.pc);
        let who = self.style.paint(Tone::Strong, describe(&location, group, wave)).to_string();
        if audience == Audience::Lanes || marker.is_scalar {
            let prefix = if notation == Notation::Hex { "0x" } else { "" };
            let value = |lane: usize| values[lane].map_or("?".into(), |value| format.format(value));
            return lanes_of(lanes).try_for_each(|lane| writeln!(out, "{who}, lane {lane}: {prefix}{}", value(lane)));
        }
        let label: String = location.source.as_deref().unwrap_or_default().trim().chars().take(LONGEST_LABEL).collect();
        let what = if label.is_empty() { "wavetrap_print".into() } else { clean(&label) };
        Grid { wave_number, values: &values, active_lanes: lanes, format }.write(out, &what, &who, self.style)
    }

    fn write_registers(&mut self, out: &mut Vec<u8>, index: usize, At { wave, group, site }: At) -> io::Result<()> {
        let location = self.location(site.pc);
        let who = self.style.paint(Tone::Strong, describe(&location, group, wave)).to_string();
        let print = &self.device.system.options.print.registers[index];
        let offset = location.offset.unwrap_or(0);
        for (name, value) in print.read(wave) {
            match value {
                Value::Scalar(value) => writeln!(out, "{who}: {name} = {}", print.format.format(value))?,
                Value::Lanes(values) => {
                    let what = format!("{name} before +{offset:#x} `{}`", site.instruction);
                    let wave_number = self.number_of(wave);
                    let active_lanes = wave.exec();
                    let grid = Grid { wave_number, values: &values, active_lanes, format: print.format };
                    grid.write(out, &what, &who, self.style)?;
                }
            }
        }
        Ok(())
    }
}

impl Observer for PrintObserver {
    fn interest(&self) -> Interest {
        let places =
            self.markers.keys().chain(self.register_prints.keys()).chain(&*self.serving_places).chain(&self.abort);
        let places = places.chain(&*self.listening_places);
        Interest { instructions: Instructions::At(places.copied().collect()), ..Interest::default() }
    }

    fn instruction(&mut self, at: At) -> Flow {
        let pc = at.site.pc;
        let mut text = Vec::new();
        let marker = self.markers.get(&pc).copied();
        let register_prints = self.register_prints.get(&pc).cloned().unwrap_or_default();
        // Writing to memory cannot fail.
        let _ = register_prints.iter().try_for_each(|&index| self.write_registers(&mut text, index, at));
        let _ = marker.map(|marker| self.write_marker(&mut text, &marker, at));
        if !text.is_empty() {
            self.device.system.print_record.lock().reached_prints.extend(register_prints);
            self.device.printer.state.lock().remark(&text);
        }
        if self.serving_places.contains(&pc) {
            self.device.printer.state.lock().with_host(Host::serve);
        }
        if let Some(listener) = self.listener.as_mut().filter(|_| self.listening_places.contains(&pc)) {
            for assertion in listener.hear(at) {
                assertion.add_to(&mut self.device.printer.state.lock().overheard);
            }
        }
        if self.abort == Some(pc) {
            return self.report_abort(at);
        }
        marker.map_or(Flow::Continue, |_| self.stop_if_due(at))
    }

    /// A wave that finds the printf buffer full gives up before any serving place, so it must be emptied elsewhere.
    fn group_ended(&mut self, _: &Group) {
        if self.is_buffered {
            self.device.printer.state.lock().with_host(Host::serve);
        }
    }
}
