//! The same traffic under the names that different tools and authors give it.

use wavetrap_bus::Report;
use wavetrap_bus::trace::Options;

use crate::script::{AXI4, LITE, STREAM, Var, broken_rules, check_text, plain, var, vars, vcd};

const TRAFFIC: &str =
    "2* rst; ; aw awaddr=0x1234 awlen=1 t; w wlast=0; w; b tvalid; ar; r; arvalid araddr=4; ar araddr=8; r;";

fn run(all: &[Var], options: &Options) -> Report {
    check_text(&vcd(all, TRAFFIC), options).unwrap()
}

fn with_controls(mut all: Vec<Var>) -> Vec<Var> {
    all.extend([var("top/clk", "clk", 1), var("top/rst", "rst", 1)]);
    all
}

fn assert_read_in_full(report: &Report, name: &str) {
    let [port] = &report.ports[..] else { panic!("{name}:\n{}", report.to_text()) };
    assert_eq!(port.name, name);
    assert_eq!(broken_rules(port), ["AXI_ERRM_ARADDR_STABLE"], "{name}");
    assert_eq!([port.write_bytes, port.read_bytes, port.write_transactions], [8, 8, 1].map(Some), "{name}");
    assert_eq!((port.last_write_address.unwrap().0, port.cycles), (0x1234, Some(11)), "{name}");
}

/// In a pattern, `@` is the channel and `%` the field. `{a|b}` differs between the master's signals and the slave's,
/// and `(a|b)` between payload and handshake.
fn named(pattern: &str, channel: &str, field: &str) -> String {
    let pick = |text: &str, brackets: [char; 2], is_second: bool| -> String {
        let choose = |(index, piece): (usize, &'_ str)| {
            piece
                .split('|')
                .nth(index % 2 * usize::from(is_second))
                .filter(|_| index % 2 == 1)
                .unwrap_or(piece)
                .to_owned()
        };
        text.split(brackets).enumerate().map(choose).collect()
    };
    let text = pick(pattern, ['{', '}'], ["b", "r"].contains(&channel) != (field == "ready"));
    let text = pick(&text, ['(', ')'], ["valid", "ready"].contains(&field));
    let capital = field[..1].to_uppercase() + &field[1..];
    let text = text.replace("@%^", &format!("{channel}{field}").to_uppercase()).replace("%^", &capital);
    format!("top/{}", text.replace('@', channel).replace('%', field))
}

#[test]
fn memory_mapped_ports_are_found_under_every_habit() {
    let habits = [
        ("@%", "top"),
        ("m_axi_gmem_@%^", "top.m_axi_gmem"),
        ("io_axi_@_(bits_|)%", "top.io_axi"),
        ("auto_out_@_(bits_|)%", "top.auto_out"),
        ("io_bus_@_(payload_|)%", "top.io_bus"),
        ("bus__@__(payload__|)%", "top.bus"),
        ("bus/@/(payload/|)%", "top.bus"),
        ("s_axi[1]/@%", "top.s_axi[1]"),
        ("\\s_axi.@%", "top.s_axi"),
        ("\\s_axi\\.@%", "top.s_axi"),
        ("{m|s}_@%", "top"),
        ("{i|o}_axi_@%", "top.axi"),
        ("cfg_@%_{i|o}", "top.cfg"),
        ("slv_{req_i|resp_o}/@(/|_)%", "top.slv"),
        ("axi_{m2s|s2m}/@/%", "top.axi"),
        ("axi_{mosi|miso}.@%", "top.axi"),
        ("axi{Master|Slave}/@%", "top.axi"),
        ("axi{master|slave}s[0]/@%", "top.axi[0]"),
        ("\\axi_{req|rsp}_in[1][@(][|_)%]", "top.axi_in[1]"),
        ("mem_@%^", "top.mem"),
        ("cpu_@%^_M0", "top.cpu_M0"),
        ("MAXIGP0@%^", "top.MAXIGP0"),
        ("@%^S1", "top.S1"),
        ("axi@%^", "top.axi"),
        ("@%$1", "top.$1"),
    ];
    for (pattern, name) in habits {
        let all = with_controls(vars(AXI4, |channel, field| named(pattern, channel, field)));
        assert_read_in_full(&run(&all, &Options::default()), name);
    }
}

#[test]
fn streams_are_found_under_every_habit() {
    let habits = ["s_axis_t%", "in_r_@%^", "sAxis{Master|Slave}/t%^", "io_axis_(payload_|)%", "axis_in/%", "t%_{o|i}"];
    for pattern in habits {
        let report =
            run(&with_controls(vars(STREAM, |channel, field| named(pattern, channel, field))), &Options::default());
        assert_eq!(report.ports.len(), 1, "{pattern}");
        assert_eq!(broken_rules(&report.ports[0]), ["AXI4STREAM_ERRM_TVALID_STABLE"], "{pattern}");
        assert_eq!(report.ports[0].write_bytes, Some(4), "{pattern}");
    }
}

#[test]
fn vectors_are_put_together_from_their_bits() {
    let forms = ["@ [#]", "@[#]", "@(#)", "@<#>", "@_#", "\\@[#]"];
    for (form, is_sorted_as_text) in forms.into_iter().flat_map(|form| [(form, false), (form, true)]) {
        let blast = |whole: Var| -> Vec<Var> {
            let name = |bit: usize| form.replace('@', &whole.path[4..]).replace('#', &bit.to_string());
            let bit = |lsb| Var { lsb, ..var(&format!("top/{}", name(lsb)), &whole.signal, 1) };
            if whole.width == 1 {
                vec![var(&whole.path, &whole.signal, 1)]
            } else {
                (0..whole.width).rev().map(bit).collect()
            }
        };
        let mut all: Vec<_> = plain(AXI4).into_iter().flat_map(blast).collect();
        if is_sorted_as_text {
            all.sort_by(|one, other| one.path.cmp(&other.path));
        }
        assert_read_in_full(&run(&all, &Options::default()), "top.s");
    }
}

#[test]
fn ports_that_share_vectors_are_taken_apart() {
    let mut all = plain(LITE);
    all.iter_mut().filter(|var| var.path.contains("s_")).for_each(|var| var.width *= 2);
    let script = "arvalid=2 arready=3 araddr=0x1000000020; rvalid=2 rready=2; ar; ;";
    let report = check_text(&vcd(&all, script), &Options::default()).unwrap();
    let seen: Vec<_> =
        report.ports.iter().map(|port| (port.name.as_str(), port.read_bytes, port.outstanding)).collect();
    assert_eq!(seen, [("top.s[0]", Some(0), Some(1)), ("top.s[1]", Some(4), Some(0))]);
    assert_eq!(report.ports[1].last_read_address.unwrap().0, 0x10);
}

#[test]
fn arrays_of_signals_are_arrays_of_ports() {
    let element =
        |index: usize| vars("tvalid tready tdata:16", move |channel, field| format!("top/u_{channel}{field}[{index}]"));
    let mut all = element(1);
    all.extend(element(2).into_iter().map(|whole| Var { signal: format!("_{}", whole.signal), ..whole }));
    let report = check_text(&vcd(&with_controls(all), "; t tdata=5; _t; _t _tdata=6;"), &Options::default()).unwrap();
    let seen: Vec<_> = report
        .ports
        .iter()
        .map(|port| (port.name.as_str(), port.write_bytes, port.last_write_data.as_deref()))
        .collect();
    assert_eq!(seen, [("top.u[1]", Some(2), Some("0x5")), ("top.u[2]", Some(4), Some("0x6"))]);
}

#[test]
fn copies_in_other_scopes_and_internal_registers_are_not_ports() {
    let mut all = plain(AXI4);
    all.extend(vars(AXI4, |channel, field| format!("top/dut/s_axi_{channel}{field}")));
    all.extend(vars(STREAM, |channel, field| format!("top/dut/m_axis_{channel}{field}_reg")));
    let report = run(&all, &Options::default());
    assert_read_in_full(&report, "top.s");
    assert_eq!(report.ports[0].aliases, ["top.dut.s_axi"]);
}

#[test]
fn direction_marks_are_not_taken_for_names_of_ports() {
    let mut all = vars("tvalid tready tdata:8", |channel, field| named("{i|o}_@%", channel, field));
    let mut output = vars("tvalid tready tdata:8", |channel, field| named("{o|i}_@%", channel, field));
    output.iter_mut().for_each(|var| var.signal.insert(0, '_'));
    all.extend(output.into_iter().chain([var("top/i_clk", "clk", 1)]));
    let report = check_text(&vcd(&all, "; t; t _t; _t;"), &Options::default()).unwrap();
    assert!(report.ports.iter().all(|port| port.write_bytes == Some(2) && port.violations.is_empty()));
}

#[test]
fn clocks_and_resets_are_chosen_by_name() {
    let cases = [
        ("s_aclk m_aclk clk", "s_aresetn m_aresetn"),
        ("ap_clk clk_en", "ap_rst_n ap_rst_n_inv"),
        ("clk_i", "rst_ni"),
        ("clock clock_div3", "nReset first"),
        ("ACLK", "ARESETn"),
        ("clk_sys", "reset_l burst"),
    ];
    for (clocks, resets) in cases {
        let mut all = vars(AXI4, |channel, field| format!("top/s_{channel}{field}"));
        let declare = |names: &'static str, right: &'static str| {
            names
                .split(' ')
                .enumerate()
                .map(move |(index, name)| var(&format!("top/{name}"), if index == 0 { right } else { "slow" }, 1))
        };
        all.extend(declare(clocks, "clk").chain(declare(resets, "rstn")).collect::<Vec<_>>().into_iter().rev());
        let report = run(&all, &Options::default());
        assert_read_in_full(&report, "top.s");
        assert!(report.ports[0].notes.is_empty(), "{}", report.to_text());
    }
}

#[test]
fn where_names_do_not_tell_the_values_do() {
    let mut all = vars(LITE, |channel, field| format!("top/s_{channel}{field}"));
    all.extend([var("top/clk", "slow", 1), var("top/clk_250", "clk", 1), var("top/reset", "rstn", 1)]);
    let report =
        check_text(&vcd(&all, &format!("rst; ; {}", "ar; r; ; ar; ; r; ;".repeat(9))), &Options::default()).unwrap();
    assert_eq!((report.ports[0].clock.as_deref(), report.ports[0].read_transactions), (Some("top.clk_250"), Some(18)));
    assert!(report.ports[0].notes[0].contains("in spite of its name"));
}

#[test]
fn enumerations_written_as_text_are_read() {
    let text = vcd(&plain(&AXI4.replace("awburst:2", "")), "aw awaddr=0xffc awlen=3;");
    let with_burst = |value: &str| {
        let declaration = "$scope module top $end\n$var string 1 ~~ s_awburst $end\n$upscope $end\n$enddefinitions";
        let text = text.replace("$enddefinitions", declaration).replace("#0\n", &format!("#0\ns{value} ~~\n"));
        check_text(&text, &Options::default()).unwrap().ports[0].violations.len()
    };
    assert_eq!(["WRAP/2", "fixed", "INCR/1"].map(with_burst), [0, 0, 1]);
}

#[test]
fn options_name_what_cannot_be_guessed() {
    let all = [
        var("top/tick", "clk", 1),
        var("top/run", "rstn", 1),
        var("top/go", "tvalid", 1),
        var("top/ok", "tready", 1),
        var("top/bundle", "tkeep", 40),
    ];
    let error = |options: &Options| check_text(&vcd(&all, TRAFFIC), options).unwrap_err().to_string();
    assert!(error(&Options::default()).contains("no AXI port"));
    let signals = ["link.tvalid=go", "link.TREADY=top.ok", "link.tdata=bundle[17:2]"].map(Into::into).into();
    let mut options = Options { signals, ..Options::default() };
    assert!(error(&options).contains("--clock"));
    options.clocks = vec!["tick".into()];
    options.resets = vec!["link=run:low".into()];
    let port = &run(&all, &options).ports[0];
    assert_eq!((port.name.as_str(), port.write_bytes, port.cycles), ("top.link", Some(2), Some(11)));
    assert_eq!(port.last_write_data.as_deref(), Some("0x3"));
    options.ports = vec!["other".into()];
    assert!(error(&options).contains("top.link"));
}

#[test]
fn a_trace_with_no_port_lists_the_near_misses() {
    let mut all = plain("awvalid awaddr:32 wvalid wready");
    all.push(var("top/axi_req", "wdata", 120));
    let error = check_text(&vcd(&all, TRAFFIC), &Options::default()).unwrap_err().to_string();
    assert!(error.contains("top.s has AWVALID, AWADDR, WVALID, WREADY but lacks AWREADY"), "{error}");
    assert!(error.contains("top.axi_req may be a packed struct"), "{error}");
}

#[test]
fn among_many_ports_each_gets_its_own_clock_and_alias() {
    const PORTS: usize = 300;
    let mut text = String::from("$timescale 1ns $end $scope module top $end\n");
    for port in 0..PORTS {
        let wires = |prefix: &str, copy: &str| {
            format!("$var wire 1 v{copy}{port} {prefix}tvalid $end $var wire 16 d{copy}{port} {prefix}tdata $end\n")
        };
        text += &format!("$var wire 1 c{port} lane{port}_clk $end {}", wires(&format!("lane{port}_"), ""));
        text += &format!("$scope module unit{port} $end {} $upscope $end\n", wires("s_", "x"));
    }
    text += "$upscope $end $enddefinitions $end\n";
    for time in 0..6 {
        text += &format!("#{time}\n");
        let level = time % 2;
        text.extend((0..PORTS).map(|n| format!("{level}c{n}\n1v{n}\n1vx{n}\nb{n:b} d{n}\nb{n:b} dx{n}\n")));
    }
    let report = check_text(&text, &Options::default()).unwrap();
    assert_eq!(report.ports.len(), PORTS);
    for (number, port) in report.ports.iter().enumerate() {
        assert_eq!(port.aliases, [format!("top.unit{number}.s")]);
        assert_eq!(port.clock, Some(format!("top.lane{number}_clk")));
    }
}
