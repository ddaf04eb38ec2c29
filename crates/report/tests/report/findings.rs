use serde_json::Value;
use wavetrap_model::*;
use wavetrap_report::{NumberFormat, Style, write_finding, write_lanes, write_report_file, write_tally};

use crate::text;

fn overread() -> Finding {
    Finding {
        message: "read of 4 bytes, 0 to 220 bytes past `matrix` (argument 1, 1024 bytes)".into(),
        count: 224,
        wave_count: 1,
        workgroup: Some([0; 3]),
        wave: Some(0),
        lanes: Some(LaneMask(!0xff)),
        location: Location {
            file: Some("tile_overread.cl".into()),
            line: Some(10),
            function: Some("tile_overread".into()),
            offset: Some(0x1a4),
            instruction: Some("global_load_dword v18, v[2:3], off".into()),
            source: Some("\t\tsum += matrix[row * columns + column];".into()),
            ..Location::default()
        },
        ..Finding::default()
    }
}

#[test]
fn a_finding_reads_like_a_compilers_diagnostic() {
    let expected = "\
error[out-of-bounds]: read of 4 bytes, 0 to 220 bytes past `matrix` (argument 1, 1024 bytes)
  --> tile_overread.cl:10 in tile_overread, work-group (0,0,0), wave 0, lanes 8-63
   |
10 |   sum += matrix[row * columns + column];
   |   +0x1a4  global_load_dword v18, v[2:3], off
   = seen 224 times in 1 wave
";
    assert_eq!(text(|out| write_finding(out, &overread(), Style::PLAIN)), expected);
}

#[test]
fn callers_related_places_and_notes_follow_the_excerpt() {
    let mut finding = Finding { count: 1, notes: vec!["a\x1b[2J".into()], ..overread() };
    let caller = Frame { function: Some("outer".into()), file: Some("k.cl".into()), line: Some(3), ..Frame::default() };
    finding.location.frames = vec![Frame { inlined: true, ..caller.clone() }, caller.clone()];
    let location =
        Location { symbol: Some("other".into()), offset: Some(16), pc: Some(Address(80)), ..Location::default() };
    finding.related = vec![Related { message: "written here".into(), location, wave: Some(1), ..Related::default() }];
    finding.host_stacks = vec![HostStack { message: "freed".into(), frames: vec![caller] }];
    let expected = "   = inlined at k.cl:3 in outer
   = called from k.cl:3 in outer
note: written here
  --> other+0x10, wave 1
   = freed on the host:
       #0 k.cl:3 in outer
   = a\u{fffd}[2J
";
    let shown = text(|out| write_finding(out, &finding, Style::PLAIN));
    assert!(shown.ends_with(expected), "{shown}");
}

#[test]
fn a_run_without_checks_is_not_called_clean() {
    let mut report = Report { dispatches: vec![Dispatch::default()], ..Report::default() };
    assert!(text(|out| write_tally(out, &report, Style::PLAIN)).starts_with("nothing checked in 1 dispatch"));
    report.checks.push("bounds".into());
    assert!(text(|out| write_tally(out, &report, Style::PLAIN)).starts_with("no findings in 1 dispatch"));
}

#[test]
fn the_ending_of_a_file_chooses_its_format() {
    let mut finding = overread();
    finding.location.file = Some("/a b/<script>.cl".into());
    let report = Report { findings: vec![finding], ..Report::default() };
    let saved = |name: &str| text(|out| write_report_file(out, name, &report));

    assert_eq!(Report::from_json(saved("r.json").as_bytes()).unwrap(), report);

    let sarif = saved("r.sarif");
    let result = &serde_json::from_str::<Value>(&sarif).unwrap()["runs"][0]["results"][0];
    assert_eq!(result["ruleId"], "out-of-bounds");
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "file:///a%20b/%3Cscript%3E.cl");
    assert_eq!(place["region"]["startLine"], 10);
    assert!(!sarif.contains("null"));

    let page = saved("r.HTML");
    assert!(page.contains("/a b/&lt;script&gt;.cl:10") && !page.contains("<script"));
    assert!(page.contains("past <code>matrix</code> (argument 1") && !page.contains("`matrix`"));
}

#[test]
fn a_grid_marks_inactive_and_unknown_lanes() {
    let mut lanes: Vec<_> = (0..10).map(|lane| Some((lane as f32 / 2.0).to_bits().into())).collect();
    lanes[9] = None;
    let grid = text(|out| write_lanes(out, &lanes, LaneMask(0x3fd), NumberFormat::Float, Style::PLAIN));
    let expected =
        "   0:      0.0 xxxxxxxx      1.0      1.5      2.0      2.5      3.0      3.5\n   8:      4.0        ?\n";
    assert_eq!(grid, expected);
}
