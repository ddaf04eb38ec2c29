//! Builds the snapshot from what the readers find. Dumps repeat themselves a great deal, and each fact is kept once.

use std::collections::{BTreeMap, HashMap, HashSet};

use wavetrap_model::*;

use crate::{family, line};

/// An instruction in another tool's listing. The text is borrowed, since most lines are repeats.
#[derive(Default)]
pub struct Listed<'a> {
    pub address: u64,
    pub text: &'a str,
    pub symbol: Option<&'a str>,
    pub offset: Option<u64>,
    pub source: Option<(&'a str, u32)>,
}

#[derive(Default)]
pub struct Collector {
    pub snapshot: Snapshot,
    /// Where the present line came from.
    pub part: u32,
    /// The family that a dump suggests, for when it has no waves to tell by.
    pub family_hint: Option<Family>,
    /// How many faults and failures each part has reported so far.
    failures: HashMap<u32, u64>,
    listed: HashSet<(u32, u64)>,
    words: BTreeMap<(u32, Option<u8>, u64), u32>,
    source_lines: HashMap<String, HashSet<u32>>,
    objects: HashSet<(String, u64)>,
    shaders: HashMap<(Option<u8>, u64), usize>,
    faults_by_page: HashMap<Option<u64>, Vec<usize>>,
    events: HashMap<(EventKind, String, Option<String>), usize>,
}

fn page_of(fault: &Fault) -> Option<u64> {
    fault.address.map(|address| address.low_48_bits().0 >> 12)
}

/// Whether two reports can be of one process on one card.
fn may_be_same(old: &Fault, new: &Fault) -> bool {
    may_match(old.vmid, new.vmid)
        && may_match(old.pasid, new.pasid)
        && may_match(old.node, new.node)
        && may_match(old.device.as_ref(), new.device.as_ref())
}

impl Collector {
    pub fn found_format(&mut self, name: &str) {
        let formats = &mut self.snapshot.parts[self.part as usize].formats;
        if !formats.iter().any(|known| known == name) {
            formats.push(name.into());
        }
    }

    pub fn note(&mut self, note: impl Into<String>) {
        const MOST_NOTES: usize = 100;
        let note = note.into();
        let notes = &mut self.snapshot.notes;
        if notes.len() < MOST_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn target(&mut self, name: Option<&str>) {
        if self.snapshot.target.is_none() {
            self.snapshot.target = name.map(String::from);
        }
    }

    /// Gives the wave's index.
    pub fn wave(&mut self, mut wave: Wave) -> usize {
        if let Some(gprs) = &mut wave.gprs {
            for words in [&mut gprs.sgprs, &mut gprs.vgprs.words, &mut gprs.agprs.words, &mut gprs.lds] {
                words.shrink_to_fit();
            }
        }
        self.snapshot.waves.push(Wave { part: self.part, ..wave });
        self.snapshot.waves.len() - 1
    }

    /// Gives the dispatch's index.
    pub fn dispatch(&mut self, dispatch: Dispatch, arguments: DispatchArguments) -> u32 {
        let index = self.snapshot.dispatches.len() as u32;
        self.snapshot.dispatches.push(dispatch);
        if arguments != DispatchArguments::default() {
            self.snapshot.dispatch_arguments.push(DispatchArguments { dispatch: index, ..arguments });
        }
        index
    }

    /// Grows whenever the present part reports that the GPU failed.
    pub fn failures(&self) -> u64 {
        self.failures.get(&self.part).copied().unwrap_or(0)
    }

    pub fn instruction(&mut self, listed: Listed) {
        if self.listed.insert((self.part, listed.address)) {
            self.snapshot.listing.push(ListedInstruction {
                part: self.part,
                address: Address(listed.address),
                text: crate::scan::squeezed(listed.text),
                symbol: listed.symbol.map(String::from),
                offset: listed.offset,
                file: listed.source.map(|(file, _)| file.into()),
                line: listed.source.map(|(_, line)| line),
            });
        }
    }

    /// Machine code from `address` on.
    pub fn code(&mut self, vmid: Option<u8>, address: u64, words: &[u32]) {
        for (offset, &word) in (0..).step_by(4).zip(words) {
            self.words.insert((self.part, vmid, address.wrapping_add(offset)), word);
        }
    }

    pub fn source_line(&mut self, file: &str, line: u32, text: &str) {
        if !self.source_lines.get(file).is_some_and(|lines| lines.contains(&line)) {
            self.source_lines.entry(file.into()).or_default().insert(line);
            self.snapshot.source_lines.push(SourceLine { file: file.into(), line, text: text.trim().into() });
        }
    }

    pub fn code_object(&mut self, name: &str, load_base: u64) {
        if self.objects.insert((name.into(), load_base)) {
            let object = CodeObject { name: name.into(), load_base: Address(load_base), bytes: Vec::new() };
            self.snapshot.code_objects.push(object);
        }
    }

    /// Gives the shader's index.
    pub fn shader(&mut self, shader: Shader) -> usize {
        *self.shaders.entry((shader.vmid, shader.address.0)).or_insert_with(|| {
            self.snapshot.shaders.push(shader);
            self.snapshot.shaders.len() - 1
        })
    }

    /// The driver and the runtime each report a fault, and each knows things that the other does not.
    pub fn fault(&mut self, new: Fault) {
        *self.failures.entry(self.part).or_default() += 1;
        let faults = &mut self.snapshot.faults;
        let on_page = self.faults_by_page.entry(page_of(&new)).or_default();
        let Some(&index) = on_page.iter().rev().take(64).find(|&&index| may_be_same(&faults[index], &new)) else {
            on_page.push(faults.len());
            faults.push(Fault { count: new.count.max(1), ..new });
            return;
        };
        let old = &mut faults[index];
        macro_rules! fill {
            ($($field:ident)*) => { $(old.$field = old.$field.take().or(new.$field);)* };
        }
        fill!(vmid pasid access client client_id hub status reason process pid device node);
        old.from_recovery &= new.from_recovery;
        old.count = old.count.saturating_add(new.count.max(1));
        for die in new.dies {
            if old.dies.len() < 64 && !old.dies.contains(&die) {
                old.dies.push(die);
            }
        }
    }

    /// Gives the entry, which may be that of an earlier event of the same wording.
    pub fn event(&mut self, event: Event) -> usize {
        *self.failures.entry(self.part).or_default() += 1;
        let events = &mut self.snapshot.events;
        let count = event.count.max(1);
        let index = *self.events.entry((event.kind, event.message.clone(), event.ring.clone())).or_insert_with(|| {
            events.push(Event { count: 0, ..event });
            events.len() - 1
        });
        events[index].count = events[index].count.saturating_add(count);
        index
    }

    pub fn simple_event(&mut self, kind: EventKind, message: &str) -> usize {
        self.event(Event { kind, message: crate::scan::squeezed(message), ..Event::default() })
    }

    /// Works out what needs all of the text: the family, what the registers mean, and the runs of code.
    pub fn settle(&mut self, target: Option<&str>) {
        self.snapshot.source = Source::Dump;
        if let Some(target) = target {
            self.snapshot.target = Some(target.into());
        }
        family::settle(&mut self.snapshot, self.family_hint);
        let code = &mut self.snapshot.code;
        for (&(part, vmid, address), word) in &self.words {
            let goes_on = |run: &&mut CodeBytes| {
                (run.part, run.vmid, run.address.plus(run.bytes.len() as u64).0) == (part, vmid, address)
            };
            match code.last_mut().filter(goes_on) {
                Some(run) => run.bytes.extend(word.to_le_bytes()),
                None => {
                    code.push(CodeBytes { part, vmid, address: Address(address), bytes: word.to_le_bytes().into() })
                }
            }
        }
        self.fold_faults_without_address();
        let family = self.snapshot.family();
        self.snapshot.faults.iter_mut().for_each(|fault| crate::fault_status::name_client(fault, family));
        if let Some(scans) = crate::repeats::count_scans(&mut self.snapshot) {
            self.note(format!(
                "the same slots come up to {scans} times, as from several scans or XCCs; each record counts as a wave"
            ));
        }
    }

    /// A log that is cut, thinned out or in reverse leaves opening lines without their address. Such a line is no
    /// fault of its own if a whole one matches it. The rest go last.
    fn fold_faults_without_address(&mut self) {
        const MOST_COMPARED: usize = 64;
        let faults = &mut self.snapshot.faults;
        let partial: Vec<Fault> = faults.extract_if(.., |fault| fault.address.is_none()).collect();
        let whole = faults.len().min(MOST_COMPARED);
        for part in partial {
            match faults[..whole].iter_mut().find(|fault| part.status.is_none() && may_be_same(fault, &part)) {
                Some(fault) => fault.pasid = fault.pasid.or(part.pasid),
                None => faults.push(part),
            }
        }
        self.faults_by_page.clear();
        for (index, fault) in faults.iter().enumerate() {
            self.faults_by_page.entry(page_of(fault)).or_default().push(index);
        }
    }

    /// Adds a snapshot file to the picture.
    pub fn absorb(&mut self, name: &str, mut other: Snapshot) {
        let all = &mut self.snapshot;
        let first_part = all.parts.len() as u32;
        if other.parts.is_empty() {
            let formats = vec!["snapshot".into()];
            other.parts.push(Part { name: name.into(), rank: line::rank_in_name(name), formats, skipped_lines: 0 });
        }
        let waves = other.waves.iter_mut().map(|wave| &mut wave.part);
        let code = other.code.iter_mut().map(|run| &mut run.part);
        let parts = waves.chain(code).chain(other.listing.iter_mut().map(|entry| &mut entry.part));
        parts.for_each(|part| *part = part.saturating_add(first_part));
        let first_dispatch = all.dispatches.len() as u32;
        let of_waves = other.waves.iter_mut().filter_map(|wave| wave.dispatch.as_mut());
        let dispatches = of_waves.chain(other.dispatch_arguments.iter_mut().map(|arguments| &mut arguments.dispatch));
        dispatches.for_each(|dispatch| *dispatch = dispatch.saturating_add(first_dispatch));
        if all.waves.is_empty() {
            all.source = other.source;
            all.samples = other.samples;
            all.family_inferred = other.family_inferred;
            all.family = other.family.or(all.family);
        } else {
            // Samples are told apart by slot, which holds on one card only.
            all.samples.clear();
        }
        if all.device == Device::default() {
            all.device = other.device;
        }
        let renumbered = |stop: Stop| Stop { wave: stop.wave.map(|wave| wave.saturating_add(all.waves.len())), ..stop };
        all.stop = all.stop.take().or(other.stop.map(renumbered));
        all.target = all.target.take().or(other.target);
        macro_rules! append {
            ($($field:ident)*) => { $(all.$field.append(&mut other.$field);)* };
        }
        append!(parts waves queues dispatches findings allocations code_objects code shaders listing source_lines);
        append!(dispatch_arguments memory);
        other.faults.into_iter().for_each(|fault| self.fault(fault));
        other.events.into_iter().for_each(|event| _ = self.event(event));
        other.notes.into_iter().for_each(|note| self.note(note));
    }
}
