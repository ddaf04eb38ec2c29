//! Pasted text reads as a clean file does.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavetrap_model::{Snapshot, Wave, may_match};
use wavetrap_report::{Format, View, write_waves};

use crate::formats::{AGENT, DEVCOREDUMP, KERNEL_LOG, MESA, ROCGDB, TABLE};
use crate::{our_logs, published, read, try_read};

const OURS: [&str; 6] = [TABLE, AGENT, ROCGDB, KERNEL_LOG, MESA, DEVCOREDUMP];

/// The large one is cut to its first waves, to keep the tests quick.
fn all_dumps() -> Vec<(String, String)> {
    let ours = OURS.iter().enumerate().map(|(index, text)| (format!("ours {index}"), text.to_string()));
    let shorten = |(name, text): (String, String)| (name, text.split_inclusive('\n').take(280).collect());
    ours.chain(our_logs()).chain(published().into_iter().map(shorten)).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn forms(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let each =
        |change: &dyn Fn(&str) -> String| text.lines().map(|line| change(line) + "\n").collect::<String>().into_bytes();
    let utf16 =
        |start: &str, order: fn(u16) -> [u8; 2]| format!("{start}{text}").encode_utf16().flat_map(order).collect();
    let mut forms = vec![
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("byte-order mark", format!("\u{feff}{text}").into()),
        ("UTF-16LE", utf16("\u{feff}", u16::to_le_bytes)),
        ("UTF-16BE", utf16("\u{feff}", u16::to_be_bytes)),
        ("UTF-16 without a mark", utf16("", u16::to_le_bytes)),
        ("colour", each(&|line| format!("\x1b[1;32m{}\x1b[0m", line.replace(": ", ": \x1b[34m")))),
        (
            "fence and prose",
            format!("Hi, it hangs (again):\n\n```console\n{text}\n```\n\n2 more things, at most.\nThanks").into(),
        ),
        ("expanded tabs", text.replace('\t', "        ").into()),
        ("single spaces", each(&|line| line.split_whitespace().collect::<Vec<_>>().join(" "))),
        ("no-break spaces", text.replace("  ", "\u{a0} ").into()),
        ("double spacing", text.replace('\n', "\n\n").into()),
        ("no last line break", text.trim_end().into()),
        ("gzip", gzip(text)),
    ];
    for prefix in [
        "> ",
        ">> >",
        "    ",
        "[ 1234.567890] ",
        "2025-01-06T14:37:38.123Z ",
        "[14:37:38] ",
        "Jan 06 14:37:38 host app[12]: ",
        "Jan  6 14:37:38 host kernel: ",
        "(Worker pid=7) ",
        "web_1  | ",
        "[INFO] ",
    ] {
        forms.push((prefix, each(&|line| format!("{prefix}{line}"))));
    }
    forms
}

fn content(mut snapshot: Snapshot) -> Snapshot {
    snapshot.parts.clear();
    snapshot.source_lines.iter_mut().for_each(|line| line.text.retain(|c| !c.is_whitespace()));
    snapshot
}

#[test]
fn every_form_of_every_dump_gives_the_same_snapshot() {
    let mut wrong = Vec::new();
    for (name, text) in all_dumps() {
        let clean = Some(content(read(&text)));
        let differing = forms(&text).into_iter().filter(|(_, bytes)| try_read(bytes).ok().map(content) != clean);
        wrong.extend(differing.map(|(form, _)| format!("{name}: {form}")));
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn skipped_lines_are_counted() {
    assert_eq!(read(&format!("Hello\n\n```\n{TABLE}```\nBye\n")).parts[0].skipped_lines, 2);
}

#[test]
fn a_cut_end_loses_values_and_invents_none() {
    for (name, text) in all_dumps() {
        let whole = read(&text);
        for end in (0..text.len()).step_by(text.len() / 100 + 1) {
            let Ok(cut) = try_read(&text.as_bytes()[..end]) else { continue };
            let agrees = |(cut, whole): (&Wave, &Wave)| {
                may_match(cut.pc, whole.pc)
                    && (whole.torn || may_match(cut.exec, whole.exec) && may_match(cut.vmid, whole.vmid))
                    && (0..108).all(|number| may_match(cut.sgpr(number), whole.sgpr(number)))
            };
            assert!(
                cut.waves.len() <= whole.waves.len() && cut.waves.iter().zip(&whole.waves).all(agrees),
                "{name} at {end}"
            );
            for fault in &cut.faults {
                let is_known = whole
                    .faults
                    .iter()
                    .any(|own| may_match(own.address, fault.address) && may_match(own.vmid, fault.vmid));
                assert!(is_known, "{name} at {end}: {fault:?}");
            }
        }
    }
}

#[test]
fn a_cut_gzip_file_gives_what_came_before() {
    let packed = gzip(&TABLE.repeat(2000));
    let snapshot = try_read(&packed[..packed.len() / 2]).unwrap();
    assert!(snapshot.waves.len() > 500 && snapshot.notes[0].contains("cut short"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_damage_makes_a_reader_or_a_view_panic(
        dump in any::<prop::sample::Index>(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), 0..12usize, "[ \n\x07:é\\[\\]()<>=.@0-9a-fx]{0,3}|f{16}|9{20}"), 1..12),
    ) {
        static DUMPS: std::sync::LazyLock<Vec<(String, String)>> = std::sync::LazyLock::new(all_dumps);
        let mut bytes: Vec<u8> = dump.get(&DUMPS).1.bytes().take(6000).collect();
        for (at, removed, inserted) in edits {
            let at = at.index(bytes.len() + 1);
            bytes.splice(at..(at + removed).min(bytes.len()), inserted.bytes());
        }
        if let Ok(snapshot) = try_read(&bytes) {
            prop_assert!(snapshot.waves.iter().all(|wave| (wave.part as usize) < snapshot.parts.len()));
            for format in [Format::Summary, Format::Table, Format::Bits, Format::Umr, Format::Json, Format::Html] {
                let mut out = Vec::new();
                write_waves(&mut out, &snapshot, &View { format, ..View::default() }).unwrap();
                prop_assert!(!out.iter().any(|byte| byte.is_ascii_control() && !b"\t\n".contains(byte)));
            }
        }
    }
}
