//! Findings that the user has accepted. A file has one `kind:pattern` a line, as for the sanitizers of LLVM.
//!
//! A finding goes by several names: its kernel, and the function, file and line of each of its places. A rule matches
//! if its pattern fits one of them. `PLACE in KERNEL` asks for both at once.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetrap_model::{Finding, FindingKind, Location, Report, portable_path};
use wildmatch::WildMatchPattern;

const MOST_RULES: usize = 100_000;
const LONGEST_PATTERN: usize = 16 << 10;
/// Between a place and a kernel.
const IN: &str = " in ";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rule {
    /// `None` for `*`.
    kind: Option<FindingKind>,
    pattern: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suppressions {
    rules: Vec<Rule>,
    /// Where paths that begin with `./` or `../` start.
    pub directory: Option<String>,
}

impl Rule {
    fn matches(&self, places: &[String], kernel: Option<&str>) -> bool {
        let fits_place = |pattern: &str| {
            let pattern = Pattern::new(pattern);
            places.iter().any(|place| pattern.matches(place))
        };
        let fits_kernel = |pattern: &str| kernel.is_some_and(|kernel| Pattern::new(pattern).matches(kernel));
        // A file's name may have the word too.
        let mut splits = self.pattern.match_indices(IN).map(|(at, _)| self.pattern.split_at(at));
        fits_place(&self.pattern)
            || fits_kernel(&self.pattern)
            || splits.any(|(place, rest)| fits_kernel(&rest[IN.len()..]) && fits_place(place))
    }
}

impl Suppressions {
    pub fn extend(&mut self, other: Suppressions) {
        self.rules.extend(other.rules);
    }

    /// Reads a file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark.
    pub fn from_bytes(bytes: &[u8]) -> Result<Suppressions, String> {
        encoding_rs::UTF_8.decode(bytes).0.parse()
    }

    /// For a report that was made without them. Takes out the findings that they name, and gives those. A finding
    /// stays as long as one of its kernels is not named.
    pub fn apply(&self, report: &mut Report) -> Vec<Finding> {
        let there = Suppressions { rules: self.rules.clone(), directory: report.directory.clone() };
        // The rules may have been written where the report was made, or where it is read.
        let matches = |finding: &Finding| there.matches(finding) || self.matches(finding);
        let suppress = |finding: &mut Finding| {
            // The callers are known only for the kernel of the example.
            let mut elsewhere = finding.clone();
            elsewhere.location.frames.clear();
            finding.other_kernels.retain(|kernel| {
                elsewhere.kernel = Some(kernel.clone());
                !matches(&elsewhere)
            });
            if !matches(finding) {
                return false;
            } else if finding.other_kernels.is_empty() {
                return true;
            }
            let named = finding.kernel.replace(finding.other_kernels.remove(0)).unwrap_or_default();
            finding.notes.push(format!("the details are those of `{named}`, in which this is suppressed"));
            false
        };
        report.findings.extract_if(.., suppress).collect()
    }

    pub fn note(count: usize) -> Option<String> {
        (count > 0).then(|| format!("{count} finding{} suppressed", if count == 1 { " was" } else { "s were" }))
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        if self.rules.is_empty() {
            return false;
        }
        let places = self.places_of(finding);
        let mut rules = self.rules.iter().filter(|rule| rule.kind.is_none_or(|kind| kind == finding.kind));
        rules.any(|rule| rule.matches(&places, finding.kernel.as_deref()))
    }

    /// All that a finding can be named by, but for its kernel.
    fn places_of(&self, finding: &Finding) -> Vec<String> {
        let mut names = Vec::new();
        if finding.kernel.is_none() && narrowest_place(&finding.location, None).is_none() {
            names.push(finding.message.clone());
        }
        for location in finding.related.iter().map(|related| &related.location).chain([&finding.location]) {
            let callers = location.frames.iter().map(|frame| (&frame.function, &frame.file, frame.line));
            for (function, file, line) in callers.chain([(&location.function, &location.file, location.line)]) {
                names.extend(function.clone());
                let Some(file) = file else { continue };
                let anchored = self.directory.as_ref().map(|directory| portable_path(file, directory));
                // Any other path matches from any of its folders on.
                let tails = file.match_indices('/').map(|(at, _)| &file[at + 1..]);
                for path in tails.chain([&file[..]]).chain(anchored.as_deref()) {
                    names.push(path.into());
                    names.push(format!("{path}:{}", line.unwrap_or(0)));
                }
            }
        }
        names
    }

    /// A file that suppresses the report's findings, each as narrowly as its debug information allows.
    pub fn text_for(report: &Report) -> String {
        let mut text =
            String::from("# KIND:PATTERN names a kernel, a function, a file, FILE:LINE or PLACE in KERNEL\n");
        let mut seen = BTreeSet::new();
        for finding in &report.findings {
            let patterns = narrowest_patterns(finding, report.directory.as_deref());
            let rules = patterns.iter().map(|pattern| format!("{}:{pattern}\n", finding.kind));
            let rules: String = rules.filter(|rule| seen.insert(rule.clone())).collect();
            if !rules.is_empty() {
                text += &format!("\n# {}\n{rules}", finding.message.replace(char::is_control, " "));
            }
        }
        text
    }
}

/// One for each place and kernel. A finding that has neither goes by its message.
fn narrowest_patterns(finding: &Finding, directory: Option<&str>) -> Vec<String> {
    // All uses of one unwritten read share a finding, and only one of them is shown.
    let read = finding.related.first().filter(|_| finding.kind == FindingKind::Uninitialized);
    let locations = [&finding.location].into_iter().chain(read.map(|read| &read.location));
    let places = locations.filter_map(|location| narrowest_place(location, directory));
    let places: Vec<_> = places.map(|place| pattern_for(&place)).collect();
    let kernels: Vec<_> = finding.kernel.iter().chain(&finding.other_kernels).map(|name| pattern_for(name)).collect();
    let in_each_kernel = |place| kernels.iter().map(move |kernel| format!("{place}{IN}{kernel}"));
    match (places.is_empty(), kernels.is_empty()) {
        (true, true) => vec![pattern_for(&finding.message)],
        (true, false) => kernels,
        (false, true) => places,
        (false, false) => places.iter().flat_map(in_each_kernel).collect(),
    }
}

fn narrowest_place(location: &Location, directory: Option<&str>) -> Option<String> {
    let Some((file, line)) = location.file.as_ref().zip(location.line) else { return location.function.clone() };
    let path = directory.map_or_else(|| file.clone(), |directory| portable_path(file, directory));
    Some(format!("{path}:{line}"))
}

/// What a line of a file cannot hold becomes `*`: control characters, space at the ends, and an overlong rest.
fn pattern_for(name: &str) -> String {
    let kept = name[..name.floor_char_boundary(LONGEST_PATTERN / 4)].trim_matches(is_blank);
    let is_cut = name.len() > LONGEST_PATTERN / 4 || name.ends_with(is_blank) || kept.is_empty();
    let star = |is_needed: bool| if is_needed { "*" } else { "" };
    format!("{}{}{}", star(name.starts_with(is_blank)), kept.replace(char::is_control, "*"), star(is_cut))
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// `*` stands for any text, and `?` for itself. The crate wants a second wildcard, so it gets one that no line can hold.
type Pattern = WildMatchPattern<'*', '\n'>;

impl FromStr for Suppressions {
    type Err = String;

    fn from_str(text: &str) -> Result<Suppressions, String> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let line = line.trim_matches(is_blank);
            if line.is_empty() || line.starts_with('#') {
                continue;
            } else if line.len() > LONGEST_PATTERN || rules.len() == MOST_RULES {
                return Err(format!("line {number}: the limits are {MOST_RULES} rules of {LONGEST_PATTERN} bytes"));
            }
            let parts = line.split_once(':').map(|(kind, pattern)| (kind.trim(), pattern.trim()));
            let (kind, pattern) = parts
                .filter(|(_, pattern)| !pattern.is_empty())
                .ok_or_else(|| format!("line {number}: write KIND:PATTERN, such as `race:reduce.cl:40`"))?;
            let kinds = || FindingKind::ALL.map(FindingKind::name).join(", ");
            let unknown = || format!("line {number}: that is no kind of finding; use *, or one of {}", kinds());
            let kind = (kind != "*").then(|| FindingKind::from_name(kind).ok_or_else(unknown)).transpose()?;
            rules.push(Rule { kind, pattern: pattern.into() });
        }
        Ok(Suppressions { rules, directory: None })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn race(file: &str) -> Finding {
        let location =
            Location { file: Some(file.into()), line: Some(40), function: Some("sum".into()), ..Location::default() };
        Finding { kind: FindingKind::Race, kernel: Some("reduce<float>".into()), location, ..Finding::default() }
    }

    fn text_for(finding: Finding) -> String {
        Suppressions::text_for(&Report { findings: vec![finding], ..Report::default() })
    }

    #[test]
    fn a_rule_can_ask_for_one_folder_and_one_kernel() {
        let matches = |text: &str| {
            let rules = Suppressions { directory: Some("/src".into()), ..text.parse().unwrap() };
            rules.matches(&race("/src/gpu/a.cl"))
        };
        for rule in ["race:./gpu/a.cl:40", "race:./gpu/*", "race:a.cl:40 in reduce<*>", "race:sum in reduce<float>"] {
            assert!(matches(rule), "{rule}");
        }
        for rule in ["race:./a.cl:40", "race:../gpu/a.cl", "race:a.cl:40 in scan*", "race:b.cl in reduce<*>"] {
            assert!(!matches(rule), "{rule}");
        }
    }

    #[test]
    fn a_rule_names_a_kernel_a_function_a_file_or_a_line() {
        let matches = |text: &str| text.parse::<Suppressions>().unwrap().matches(&race("/src/gpu/a.cl"));
        for rule in ["race:reduce<*>", "*:sum", "\u{feff}race: a.cl \r\n", "race:gpu/a.cl:40", "race:r*c*t>"] {
            assert!(matches(rule), "{rule}");
        }
        for rule in ["deadlock:sum", "race:su", "race:a.cl:4", "race:pu/a.cl", "# race:sum", "race:sum*m", "race:su?"] {
            assert!(!matches(rule), "{rule}");
        }
        assert!("\nraces:sum".parse::<Suppressions>().unwrap_err().starts_with("line 2"));
    }

    #[test]
    fn a_finding_with_no_place_is_suppressed_by_its_message() {
        let of =
            |message: &str| Finding { kind: FindingKind::UseAfterFree, message: message.into(), ..Finding::default() };
        let rules_for = |message: &str| text_for(of(message)).parse::<Suppressions>().unwrap();
        for message in ["re, v[2:3], off", "", " a\nb ", &"\u{e9}".repeat(LONGEST_PATTERN)] {
            assert!(rules_for(message).matches(&of(message)), "{message}");
        }
        assert!(!rules_for("one").matches(&of("another")));
    }

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

            #[test]
            fn a_generated_file_suppresses_its_finding(file in "[a-z][a-z/*:# \n\u{e9}]{0,12}[a-z]", noise: Vec<u8>) {
                let finding = race(&format!("{file}/x{file}"));
                // Any bytes give rules or an error, and no panic.
    let _ = Suppressions::from_bytes(&noise);
                let text = text_for(finding.clone());
                prop_assert!(Suppressions::from_bytes(text.as_bytes()).unwrap().matches(&finding));
            }
        }
}
