//! Findings that the user has accepted. A file has one `kind:pattern` a line, as for the sanitizers of LLVM.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetrap_model::{Finding, FindingKind, Report};

const MOST_RULES: usize = 100_000;
const LONGEST_PATTERN: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rule {
    /// `None` for `*`.
    kind: Option<FindingKind>,
    pattern: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suppressions(Vec<Rule>);

impl Suppressions {
    pub fn extend(&mut self, other: Suppressions) {
        self.0.extend(other.0);
    }

    /// Reads a file as editors save it: UTF-8 or UTF-16, with or without a byte-order mark.
    pub fn from_bytes(bytes: &[u8]) -> Result<Suppressions, String> {
        let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
            String::from_utf16_lossy(&rest.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
        };
        match bytes {
            [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes).parse(),
            [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes).parse(),
            _ => String::from_utf8_lossy(bytes).parse(),
        }
    }

    /// For a report that was made without them.
    pub fn apply(&self, report: &mut Report) {
        let count = report.findings.extract_if(.., |finding| self.matches(finding)).count();
        report.notes.extend(Suppressions::note(count));
    }

    pub(crate) fn note(count: usize) -> Option<String> {
        (count > 0).then(|| format!("{count} finding{} suppressed", if count == 1 { " was" } else { "s were" }))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, finding: &Finding) -> bool {
        if self.0.is_empty() {
            return false;
        }
        let mut names: Vec<String> = finding.kernel.iter().cloned().chain([narrowest_name(finding)]).collect();
        for location in finding.related.iter().map(|related| &related.location).chain([&finding.location]) {
            let callers = location.frames.iter().map(|frame| (&frame.function, &frame.file, frame.line));
            for (function, file, line) in callers.chain([(&location.function, &location.file, location.line)]) {
                names.extend(function.clone());
                // A path matches from any of its folders on.
                let tails = file
                    .iter()
                    .flat_map(|file| file.match_indices('/').map(|(at, _)| &file[at + 1..]).chain([&file[..]]));
                names.extend(tails.flat_map(|tail| [tail.to_owned(), format!("{tail}:{}", line.unwrap_or(0))]));
            }
        }
        let mut rules = self.0.iter().filter(|rule| rule.kind.is_none_or(|kind| kind == finding.kind));
        rules.any(|rule| names.iter().any(|name| fits(&rule.pattern, name)))
    }

    /// A file that suppresses these findings, each as narrowly as its debug information allows.
    pub fn text_for(findings: &[Finding]) -> String {
        let (mut seen, mut text) =
            (BTreeSet::new(), String::from("# KIND:PATTERN, which names a kernel, a function, a file or FILE:LINE\n"));
        for finding in findings {
            let rule = format!("{}:{}", finding.kind, pattern_for(&narrowest_name(finding)));
            if seen.insert(rule.clone()) {
                text += &format!("\n# {}\n{rule}\n", finding.message.replace(char::is_control, " "));
            }
        }
        text
    }
}

/// A finding that has no place and no kernel, such as a leak, goes by its message.
fn narrowest_name(finding: &Finding) -> String {
    let location = &finding.location;
    let line = location.file.as_ref().zip(location.line);
    let line = line.map(|(file, line)| format!("{}:{line}", file.rsplit('/').next().unwrap_or(file)));
    line.or(location.function.clone()).or(finding.kernel.clone()).unwrap_or_else(|| finding.message.clone())
}

/// What a line of a file cannot hold becomes `*`: control characters, space at the ends, and an overlong rest.
fn pattern_for(name: &str) -> String {
    let kept = name[..name.floor_char_boundary(LONGEST_PATTERN / 2)].trim_matches(is_blank);
    let is_cut = name.len() > LONGEST_PATTERN / 2 || name.ends_with(is_blank) || kept.is_empty();
    let star = |is_needed: bool| if is_needed { "*" } else { "" };
    format!("{}{}{}", star(name.starts_with(is_blank)), kept.replace(char::is_control, "*"), star(is_cut))
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// `*` stands for any text.
fn fits(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let name = name.strip_prefix(first).and_then(|name| name.strip_suffix(last));
    name.and_then(|name| middle.split('*').try_fold(name, |name, part| Some(name.split_once(part)?.1))).is_some()
}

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
        Ok(Suppressions(rules))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use wavetrap_model::Location;

    use super::*;

    fn race(file: &str) -> Finding {
        let location =
            Location { file: Some(file.into()), line: Some(40), function: Some("sum".into()), ..Location::default() };
        Finding { kind: FindingKind::Race, kernel: Some("reduce<float>".into()), location, ..Finding::default() }
    }

    #[test]
    fn a_rule_names_a_kernel_a_function_a_file_or_a_line() {
        let matches = |text: &str| text.parse::<Suppressions>().unwrap().matches(&race("/src/gpu/a.cl"));
        for rule in ["race:reduce<*>", "*:sum", "\u{feff}race: a.cl \r\n", "race:gpu/a.cl:40", "race:r*c*t>"] {
            assert!(matches(rule), "{rule}");
        }
        for rule in ["deadlock:sum", "race:su", "race:a.cl:4", "race:pu/a.cl", "# race:sum", "race:sum*m"] {
            assert!(!matches(rule), "{rule}");
        }
        assert!("\nraces:sum".parse::<Suppressions>().unwrap_err().starts_with("line 2"));
    }

    #[test]
    fn a_finding_with_no_place_is_suppressed_by_its_message() {
        let of =
            |message: &str| Finding { kind: FindingKind::UseAfterFree, message: message.into(), ..Finding::default() };
        let rules_for = |message: &str| Suppressions::text_for(&[of(message)]).parse::<Suppressions>().unwrap();
        for message in ["re, v[2:3], off", "", " a\nb ", &"\u{e9}".repeat(LONGEST_PATTERN)] {
            assert!(rules_for(message).matches(&of(message)), "{message}");
        }
        assert!(!rules_for("one").matches(&of("another")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_generated_file_suppresses_its_finding(file in "[a-z][a-z/*:# \n\u{e9}]{0,12}[a-z]", noise: Vec<u8>) {
            let (finding, _) = (race(&format!("{file}/x{file}")), Suppressions::from_bytes(&noise));
            let text = Suppressions::text_for(std::slice::from_ref(&finding));
            prop_assert!(Suppressions::from_bytes(text.as_bytes()).unwrap().matches(&finding));
        }
    }
}
