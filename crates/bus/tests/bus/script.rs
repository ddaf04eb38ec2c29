//! Writes small VCD files from a script, and checks them.
//!
//! A script is cycles with `;` between them. A cycle lists the signals that are not at rest: `awvalid awaddr=0x10`.
//! `aw` is short for `awvalid awready`, and `9*` before a cycle repeats it. Cycle `n` is sampled at time `10n + 5`.

use std::fmt::Write;

use wavetrap_bus::trace::{self, Options};
use wavetrap_bus::{Port, Report, Result};

pub const AXI4: &str = "awvalid awready awid:4 awaddr:32 awlen:8 awsize:3 awburst:2 awlock awcache:4 awprot:3 awqos:4 \
    awregion:4 awuser wvalid wready wdata:32 wstrb:4 wlast wuser bvalid bready bid:4 bresp:2 buser arvalid arready arid:4 \
    araddr:32 arlen:8 arsize:3 arburst:2 arlock arcache:4 arprot:3 arqos:4 arregion:4 aruser rvalid rready rid:4 \
    rdata:32 rresp:2 rlast ruser";
pub const LITE: &str = "awvalid awready awaddr:32 wvalid wready wdata:32 wstrb:4 bvalid bready bresp:2 arvalid arready \
    araddr:32 rvalid rready rdata:32 rresp:2";
pub const STREAM: &str = "tvalid tready tdata:32 tkeep:4 tstrb:4 tlast tid:4 tdest:4 tuser";

/// A declaration in the file, and the bits of a script's signal that it shows.
pub struct Var {
    /// With `/` between scopes.
    pub path: String,
    pub signal: String,
    pub lsb: usize,
    pub width: usize,
}

pub fn var(path: &str, signal: &str, width: usize) -> Var {
    Var { path: path.into(), signal: signal.into(), lsb: 0, width }
}

/// The signals of `port`, each under the path that `name` makes of its channel and field.
pub fn vars(port: &str, name: impl Fn(&str, &str) -> String) -> Vec<Var> {
    let declare = |word: &str| {
        let (signal, width) = word.split_once(':').unwrap_or((word, "1"));
        let (channel, field) = signal.split_at(if signal.starts_with('a') { 2 } else { 1 });
        var(&name(channel, field), signal, width.parse().unwrap())
    };
    port.split_whitespace().map(declare).collect()
}

/// A port named `top.s` with a clock and an active-high reset.
pub fn plain(port: &str) -> Vec<Var> {
    let mut all = vars(port, |channel, field| format!("top/s_{channel}{field}"));
    all.extend([var("top/clk", "clk", 1), var("top/rst", "rst", 1)]);
    all
}

fn value_of(signal: &str, cycle: &str) -> Option<u128> {
    let given = cycle.split_whitespace().rev().find_map(|word| match word.split_once('=') {
        Some((name, value)) => (name == signal).then_some(value),
        None => [word, &format!("{word}valid"), &format!("{word}ready")].contains(&signal).then_some("1"),
    });
    match (given, signal) {
        (Some("x"), _) => None,
        (Some(value), _) => value.strip_prefix("0x").map_or(value.parse(), |hex| u128::from_str_radix(hex, 16)).ok(),
        (None, "rstn") => value_of("rst", cycle).map(|level| level ^ 1),
        (None, "awsize" | "arsize") => Some(2),
        (None, "awburst" | "arburst" | "wlast" | "rlast" | "tlast") => Some(1),
        (None, "wstrb" | "tkeep") => Some(0xf),
        (None, _) => Some(0),
    }
}

/// `clk` is the clock, and `slow` another one with three times its period.
pub fn vcd(vars: &[Var], script: &str) -> String {
    let code =
        |index: usize| format!("{}{}", char::from(b'%' + (index % 80) as u8), char::from(b'!' + (index / 80) as u8));
    let mut text = String::from("$timescale 1ns $end\n");
    for (index, var) in vars.iter().enumerate() {
        let mut scopes: Vec<_> = var.path.split('/').collect();
        let name = scopes.pop().unwrap();
        scopes.iter().for_each(|scope| writeln!(text, "$scope module {scope} $end").unwrap());
        writeln!(text, "$var wire {} {} {name} $end{}", var.width, code(index), "\n$upscope $end".repeat(scopes.len()))
            .unwrap();
    }
    text += "$enddefinitions $end\n";
    let cycles = script.split(';').flat_map(|cycle| {
        let (count, cycle) = cycle.split_once('*').unwrap_or(("1", cycle));
        std::iter::repeat_n(cycle, count.trim().parse().unwrap())
    });
    let mut shown = vec![String::new(); vars.len()];
    for (half, cycle) in cycles.flat_map(|cycle| [cycle; 2]).enumerate() {
        writeln!(text, "#{}", half * 5).unwrap();
        for (index, var) in vars.iter().enumerate() {
            let value = match var.signal.as_str() {
                "clk" => Some(half as u128 % 2),
                "slow" => Some(half as u128 / 3 % 2),
                _ if half % 2 == 1 => continue,
                signal => value_of(signal, cycle),
            };
            let bits = value.map_or("x".into(), |value| {
                format!("{:b}", value >> var.lsb & u128::MAX >> 128usize.saturating_sub(var.width))
            });
            if bits != shown[index] {
                writeln!(text, "{}{}", if var.width == 1 { bits.clone() } else { format!("b{bits} ") }, code(index))
                    .unwrap();
                shown[index] = bits;
            }
        }
    }
    text
}

pub fn check_text(text: &str, options: &Options) -> Result<Report> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    trace::check(file.path(), options)
}

pub fn check(port: &str, script: &str) -> Report {
    check_text(&vcd(&plain(port), script), &Options::default()).unwrap()
}

pub fn broken_rules(port: &Port) -> Vec<&str> {
    port.violations.iter().map(|violation| violation.rule.as_str()).collect()
}
