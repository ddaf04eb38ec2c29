//! A report as SARIF 2.1.0, which code hosts and editors show beside the source.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde_json::{Value, json};
use wavetrap_code::is_library_source;
use wavetrap_model::{Finding, FindingKind, Frame, Location, Report, without_dots};

use crate::{finding, short_path};

pub(crate) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let kinds: BTreeSet<FindingKind> = report.findings.iter().map(|finding| finding.kind).collect();
    let rules = kinds.iter().map(|&kind| json!({"id": kind.name(), "shortDescription": {"text": kind.meaning()}}));
    let notes = finding::notes(report).into_iter().map(|text| json!({"level": "note", "message": {"text": text}}));
    // GitHub drops the results of a run that was no success, so a fault that is among them must not count as that.
    let failures: Vec<_> = report.unexplained_gaps().map(finding::describe_gap).collect();
    let errors = failures.iter().map(|text| json!({"level": "error", "message": {"text": text}}));
    let invocation = json!({
        "executionSuccessful": failures.is_empty(),
        "toolExecutionNotifications": errors.chain(notes).collect::<Vec<_>>(),
    });
    let complete = report.gaps.is_empty();
    let document = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "wavetrap",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.collect::<Vec<_>>(),
            }},
            "invocations": [invocation],
            "results": report.findings.iter().map(result).collect::<Vec<_>>(),
            "properties": {"checks": report.checks, "seed": report.seed, "complete": complete, "gaps": report.gaps},
        }],
    });
    serde_json::to_writer_pretty(&mut *out, &without_nulls(document))?;
    writeln!(out)
}

/// GitHub refuses a whole file if one place in it is in no file. So a place with no source gets the finding's nearest
/// line, or else the first line of its program.
fn stand_in(finding: &Finding) -> Value {
    let host_frames = finding.host_stacks.iter().flat_map(|stack| &stack.frames);
    let callers = finding.location.frames.iter().chain(host_frames).map(|frame| (&frame.file, frame.line));
    let related = finding.related.iter().map(|related| (&related.location.file, related.location.line));
    let mut candidates = related.chain(callers).filter_map(|(file, line)| Some((file.as_deref()?, line)));
    let nearest = candidates.find(|(file, _)| !is_library_source(file));
    let (file, line) = nearest.unwrap_or((finding.program.as_deref().unwrap_or("unknown"), None));
    json!({"artifactLocation": {"uri": uri(file)}, "region": {"startLine": line.unwrap_or(1).max(1)}})
}

fn result(finding: &Finding) -> Value {
    let in_some_file = |own: &Location| {
        let mut place = location(own);
        if own.file.is_none() {
            place["physicalLocation"] = stand_in(finding);
        }
        place
    };
    let related = finding.related.iter().enumerate().map(|(id, related)| {
        let mut place = in_some_file(&related.location);
        place["id"] = id.into();
        place["message"] = json!({"text": related.message});
        place
    });
    let frame = |frame: &Frame| {
        let Frame { function, file, line, column, pc, .. } = frame.clone();
        json!({"location": location(&Location { function, file, line, column, pc, ..Location::default() })})
    };
    let mut stacks = Vec::new();
    if !finding.location.frames.is_empty() {
        let innermost = json!({"location": location(&finding.location)});
        let frames: Vec<_> = [innermost].into_iter().chain(finding.location.frames.iter().map(frame)).collect();
        stacks.push(json!({"message": {"text": "on the GPU"}, "frames": frames}));
    }
    for stack in &finding.host_stacks {
        stacks.push(
            json!({"message": {"text": stack.message}, "frames": stack.frames.iter().map(frame).collect::<Vec<_>>()}),
        );
    }
    // The schema allows no two that are equal.
    stacks.dedup();
    json!({
        "ruleId": finding.kind.name(),
        "level": "error",
        "message": {"text": finding.message},
        "occurrenceCount": finding.count.max(1),
        "locations": [in_some_file(&finding.location)],
        "relatedLocations": related.collect::<Vec<_>>(),
        "stacks": stacks,
        "properties": {
            "kernel": finding.kernel, "workgroup": finding.workgroup, "wave": finding.wave, "lanes": finding.lanes,
            "otherKernels": finding.other_kernels, "notes": finding.notes,
        },
    })
}

fn location(location: &Location) -> Value {
    let region = location.line.filter(|&line| line > 0).map(|line| {
        let snippet = location.source.as_ref().map(|text| json!({"text": text}));
        json!({"startLine": line, "startColumn": location.column.filter(|&column| column > 0), "snippet": snippet})
    });
    let physical = location.file.as_ref().map(|file| json!({"artifactLocation": {"uri": uri(file)}, "region": region}));
    let function = location.function.as_ref().or(location.symbol.as_ref());
    json!({
        "physicalLocation": physical,
        "logicalLocations": function.map(|name| json!([{"name": name, "kind": "function"}])),
        "properties": {"pc": location.pc, "instruction": location.instruction},
    })
}

/// Relative where it can be, since that is how a code host finds the file in its repository.
fn uri(file: &str) -> String {
    let plain = without_dots(file.as_ref());
    let plain = plain.to_string_lossy();
    let path = short_path(&plain);
    let encode = |byte: u8| match byte {
        b'/' | b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("{}{}", if path.starts_with('/') { "file://" } else { "" }, path.bytes().map(encode).collect::<String>())
}

/// SARIF has no null: what is unknown is left out.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            let known = fields.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(known.map(|(name, value)| (name, without_nulls(value))).collect())
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
