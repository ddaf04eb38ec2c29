//! Makes one report of those of several processes or machines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use wavetrap_code::without_template_arguments;

use crate::{Excused, Finding, FindingKind, Location, Report, portable_path, without_dots};

/// Two facts agree unless both are known and differ.
pub fn may_match<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

/// What stays the same from one process or machine to the next: no address, and no folder.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Place {
    Line(String, u32),
    /// For code with no line information.
    Function(Option<String>),
}

fn place(location: &Location) -> Place {
    match (&location.file, location.line) {
        (Some(file), Some(line)) => Place::Line(file.rsplit('/').next().unwrap_or(file).into(), line),
        _ => Place::Function(location.symbol.as_deref().map(template_name)),
    }
}

/// The same for all instances of a template: `ns::f`, for `void ns::f<int>(int*)`.
fn template_name(kernel: &str) -> String {
    let name = without_template_arguments(kernel).replace("(anonymous namespace)", "");
    name.split('(').next().and_then(|name| name.split_whitespace().next_back()).unwrap_or_default().into()
}

/// Findings with one cause agree in this, and in their [`Files`].
#[derive(PartialEq, Eq, Hash)]
struct Outline {
    kind: FindingKind,
    kernel: Option<String>,
    places: Vec<Place>,
}

/// A finding's own place, and the other side of a race.
fn sides(finding: &Finding) -> impl Iterator<Item = &Location> {
    finding.related.iter().take(1).map(|related| &related.location).chain([&finding.location])
}

impl Outline {
    fn of(finding: &Finding) -> Outline {
        let mut places: Vec<_> = sides(finding).map(place).collect();
        places.sort();
        Outline { kind: finding.kind, kernel: finding.kernel.as_deref().map(template_name), places }
    }
}

/// Tells apart files of one name in different folders.
struct Files {
    whole: Vec<String>,
    /// `None` if the report does not say where it was made.
    portable: Option<Vec<String>>,
}

impl Files {
    fn of(finding: &Finding, directory: Option<&str>) -> Files {
        let mut whole: Vec<String> = sides(finding).filter_map(|side| side.file.clone()).collect();
        whole.sort();
        let portable = directory.map(|directory| whole.iter().map(|file| portable_path(file, directory)).collect());
        Files { whole, portable }
    }

    fn may_be(&self, other: &Files) -> bool {
        self.whole == other.whole || may_match(self.portable.as_ref(), other.portable.as_ref())
    }
}

/// A finding of the merged report.
struct Known {
    index: usize,
    files: Files,
    /// The last report that has added to it. One report may have several findings on a line, as for two buffers.
    report: usize,
}

impl Report {
    /// One finding for each cause, with the counts added up. The checks are those that ran on all dispatches.
    pub fn merge(reports: Vec<Report>) -> Report {
        let (checks, seed) = common_settings(&reports);
        let directory = reports.iter().find_map(|report| report.directory.clone());
        let mut merged = Report { checks, seed, directory, ..Report::default() };
        let mut causes: HashMap<Outline, Vec<Known>> = HashMap::new();
        let mut notes = HashSet::new();
        let mut excused = BTreeMap::new();
        for (number, report) in reports.into_iter().enumerate() {
            merged.dispatches.extend(report.dispatches);
            report.linted.inspect(|&linted| merged.linted.get_or_insert_default().add(linted));
            merged.captures.extend(report.captures);
            merged.gaps.extend(report.gaps);
            for Excused { rule, count } in report.excused {
                let total: &mut u64 = excused.entry(rule).or_default();
                *total = total.saturating_add(count);
            }
            merged.approximate_instructions.extend(report.approximate_instructions);
            merged.notes.extend(report.notes.into_iter().filter(|note| notes.insert(note.clone())));
            for finding in report.findings {
                let files = Files::of(&finding, report.directory.as_deref());
                let alike = causes.entry(Outline::of(&finding)).or_default();
                let earlier = alike.iter_mut().find(|known| known.report != number && known.files.may_be(&files));
                if let Some(known) = earlier {
                    known.report = number;
                    merged.findings[known.index].absorb(finding);
                } else {
                    alike.push(Known { index: merged.findings.len(), files, report: number });
                    merged.findings.push(finding);
                }
            }
        }
        merged.excused = excused.into_iter().map(|(rule, count)| Excused { rule, count }).collect();
        merged.approximate_instructions.sort();
        merged.approximate_instructions.dedup();
        merged
    }

    /// For a report that is read in the directory `here`. A file that lies below the report's own directory, and not
    /// below `here`, is taken to be one of another checkout, and gets a relative path.
    pub fn move_to(&mut self, here: &str) {
        let Some(own) = self.directory.clone().filter(|own| own != here) else { return };
        let mut has_stayed = false;
        for path in self.findings.iter_mut().flat_map(Finding::paths_mut) {
            let whole = without_dots(&Path::new(&own).join(&*path));
            let portable = portable_path(path, &own);
            if whole.starts_with(here) && here != "/" {
                *path = whole.display().to_string();
            } else if let Some(below) = portable.strip_prefix("./") {
                *path = below.into();
            } else {
                has_stayed |= portable.starts_with("../");
            }
        }
        // A path beside the report's directory can only be compared from there.
        if !has_stayed {
            self.directory = Some(here.into());
        }
    }
}

/// The checks and the seed that all reports have in common, leaving out those with no dispatch.
fn common_settings(reports: &[Report]) -> (Vec<String>, Option<u64>) {
    let mut active: Vec<_> = reports.iter().filter(|report| !report.dispatches.is_empty()).collect();
    if active.is_empty() {
        active = reports.iter().filter(|report| !report.checks.is_empty()).collect();
    }
    let Some(first) = active.first() else { return (Vec::new(), None) };
    let mut checks = first.checks.clone();
    checks.retain(|check| active.iter().all(|report| report.checks.contains(check)));
    let seed = first.seed.filter(|_| active.iter().all(|report| report.seed == first.seed));
    (checks, seed)
}

impl Finding {
    /// Adds a finding with the same cause.
    fn absorb(&mut self, other: Finding) {
        self.count = self.count.saturating_add(other.count);
        self.wave_count = self.wave_count.saturating_add(other.wave_count);
        other.kernel.iter().chain(&other.other_kernels).for_each(|kernel| self.add_kernel(kernel));
    }

    /// Notes that the cause was seen in this kernel too.
    pub fn add_kernel(&mut self, kernel: &str) {
        if self.kernel.as_deref() != Some(kernel)
            && let Err(at) = self.other_kernels.binary_search_by(|known| known.as_str().cmp(kernel))
        {
            self.other_kernels.insert(at, kernel.into());
        }
    }

    fn paths_mut(&mut self) -> Vec<&mut String> {
        let mut paths = vec![&mut self.program];
        let related = self.related.iter_mut().map(|related| &mut related.location);
        for location in related.chain([&mut self.location]) {
            let frames = location.frames.iter_mut().chain(location.library.as_deref_mut());
            paths.push(&mut location.file);
            paths.extend(frames.map(|frame| &mut frame.file));
        }
        let host_frames = self.host_stacks.iter_mut().flat_map(|stack| &mut stack.frames);
        paths.extend(host_frames.map(|frame| &mut frame.file));
        paths.into_iter().flatten().collect()
    }
}
