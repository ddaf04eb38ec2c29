//! Finding and checking AXI ports. The waveform library's own parser is kept out, by making a sound VCD file of the input.
//!
//! The first line has signals, as `SCOPE/NAME:WIDTH`, the clock first; a word that starts with `-` is an option. The
//! rest is pairs of a signal's number and its new value, where a number beyond the signals ends the cycle.
#![no_main]

use std::fmt::Write;

use wavetrap_bus::trace::{Options, check};

fn declare(vcd: &mut String, number: usize, signal: &str) -> usize {
    let (path, width) = signal.rsplit_once(':').unwrap_or((signal, ""));
    let width = width.parse().unwrap_or(1).clamp(1, 2048);
    let (scopes, name) = path.rsplit_once('/').unwrap_or(("top", path));
    scopes.split('/').for_each(|scope| writeln!(vcd, "$scope module m{scope} $end").unwrap());
    writeln!(vcd, "$var wire {width} s{number} {} $end", if name.is_empty() { "x" } else { name }).unwrap();
    scopes.split('/').for_each(|_| vcd.push_str("$upscope $end\n"));
    width
}

/// Small numbers, all ones from some bit on, or unknown.
fn change(vcd: &mut String, number: usize, width: usize, value: u8) {
    let bits = match value {
        255 => "x".repeat(width),
        224.. => "1".repeat(width) + &"0".repeat(usize::from(value % 16)),
        _ => format!("{value:0width$b}"),
    };
    writeln!(vcd, "b{} s{number}", &bits[bits.len() - width..]).unwrap();
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (line, changes) = input.split_at(input.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let Ok(line) = str::from_utf8(line) else { return };
    let (flags, signals): (Vec<_>, Vec<_>) = line.split_whitespace().partition(|word| word.starts_with('-'));
    let is_plain = |signal: &&str| signal.chars().all(|c| c.is_ascii_alphanumeric() || "_./:".contains(c));
    if signals.is_empty() || !signals.iter().all(is_plain) {
        return;
    }
    let given = |flag| flags.iter().filter_map(|word| word.strip_prefix(flag)).map(String::from).collect::<Vec<_>>();
    let options = Options {
        ports: given("-p"),
        clocks: given("-c"),
        resets: given("-r"),
        signals: given("-s"),
        ignored: given("-i"),
        max_wait: given("-w").first().and_then(|cycles| cycles.parse().ok()),
        max_burst: given("-b").first().and_then(|beats| beats.parse().ok()),
        no_narrow: flags.contains(&"-n"),
        xilinx_reset: flags.contains(&"-x"),
    };
    let mut vcd = String::from("$timescale 1ns $end\n");
    let widths: Vec<_> = signals.iter().enumerate().map(|(number, signal)| declare(&mut vcd, number, signal)).collect();
    vcd.push_str("$enddefinitions $end\n#0\n");
    widths.iter().enumerate().for_each(|(number, &width)| change(&mut vcd, number, width, 0));
    for (time, &[number, value]) in changes.as_chunks().0.iter().enumerate() {
        let number = usize::from(number % 64);
        match widths.get(number) {
            Some(&width) => change(&mut vcd, number, width, value),
            None => writeln!(vcd, "#{time}1\nb1 s0\n#{time}6\nb0 s0").unwrap(),
        }
    }
    wavetrap_fuzz::with_file(".vcd", vcd.as_bytes(), |path| {
        let _ = check(path, &options).map(|report| (report.to_text(), report.to_json()));
    });
});
