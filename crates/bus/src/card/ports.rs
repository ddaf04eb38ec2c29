//! From the readings of a card to ports: joining a port's counters with its checker, and comparing two samples.
//!
//! Counters show that a port is stuck but not whose fault it is. A side is named only where a checker's timeout or a
//! stream's stall counter shows it.

use wavetrap_model::counted;

use super::{Kind, Layout, Reading, Sample, Traffic};
use crate::axi::{Field, Protocol, Role, Side};
use crate::model::{Address, ComputeUnit, Latency, Port, Report, Source, StreamCounters, Wait};
use crate::rules::Check;

/// Bits of an AIM's `properties`.
const HOST_PORT: u8 = 0x4;
const WIDE_COUNTERS: u8 = 0x8;

pub(super) fn report(sample: &Sample, earlier: Option<&Sample>) -> Report {
    let mut report = Report::new(sample.source);
    report.monitors = sample.layout.monitors.clone();
    report.memory_banks = sample.layout.banks.clone();
    report.notes = sample.notes.clone();
    if sample.source == Source::Xclbin {
        for kind in [Kind::Aim, Kind::Lapc] {
            for monitor in sample.layout.monitors_of(kind) {
                port_for(&mut report.ports, &monitor.name, Protocol::Axi4, kind == Kind::Lapc);
            }
        }
    }
    for (index, (name, reading)) in sample.readings.iter().enumerate() {
        let before = earlier.map(|earlier| &earlier.readings[index].1);
        let protocol = |is_stream| if is_stream { Protocol::AxiStream } else { Protocol::Axi4 };
        match reading {
            &Reading::Counters { write, read, outstanding } => {
                let port = port_for(&mut report.ports, name, Protocol::Axi4, false);
                set_counters(port, write, read, outstanding);
                check_addresses(port, name, [write, read], &sample.layout);
                compare_counters(port, [write, read], outstanding, before);
            }
            &Reading::Stream { transactions, bytes, cycles } => {
                let port = port_for(&mut report.ports, name, Protocol::AxiStream, false);
                port.write_transactions = Some(transactions);
                port.write_bytes = Some(bytes);
                port.stream = Some(cycles);
                if let Some(&Reading::Stream { transactions: old, bytes: old_bytes, cycles: old_cycles }) = before {
                    compare_stream(port, (transactions, bytes) != (old, old_bytes), cycles, old_cycles);
                }
            }
            Reading::Checker(status) => {
                let port = port_for(&mut report.ports, name, protocol(status.is_stream), true);
                status.apply_to(port);
                let timeout = status.broken().into_iter().map(|(rule, _)| rule).find(|rule| rule.is_timeout());
                if let Some((rule, wait)) =
                    timeout.zip(port.waits.iter_mut().find(|wait| wait.hang && wait.side.is_none()))
                {
                    let field = if rule.check == Check::ReadyWait { Field::Ready } else { Field::Valid };
                    let signal = Role(rule.channel, field);
                    wait.message += &format!("; by the checker's timeout, the {} owes {signal}", rule.side());
                    wait.side = Some(rule.side());
                    wait.signal = Some(signal.to_string());
                }
            }
            Reading::Unit(unit) => {
                let state = unit_state(unit, before);
                report.compute_units.push(ComputeUnit { name: name.clone(), state, ..unit.clone() });
            }
            Reading::Deadlock(fired) => report.deadlock = Some(*fired || report.deadlock == Some(true)),
            Reading::Missing { is_stream, cause } => {
                let port = port_for(&mut report.ports, name, protocol(*is_stream), true);
                port.unreadable = true;
                port.notes.push(cause.clone());
            }
            Reading::AllOnes => {}
        }
    }
    report
}

/// A checker joins the counters of its port, whose name may also carry a bank: `krnl_1/m_axi_gmem-DDR[1]`.
fn port_for<'a>(ports: &'a mut Vec<Port>, name: &str, protocol: Protocol, may_join: bool) -> &'a mut Port {
    let name = name.trim_start_matches('/');
    let ends = |name: &'_ str| -> Vec<String> {
        let count = if protocol == Protocol::AxiStream { 2 } else { 1 };
        name.splitn(2, '-').take(count).map(|end| end.trim_start_matches('/').to_ascii_lowercase()).collect()
    };
    let is_same = |port: &Port| {
        let shares_an_end =
            port.name == name || ends(&port.name).iter().any(|end| end.contains('/') && ends(name).contains(end));
        may_join && !port.checked && port.protocol == Some(protocol) && shares_an_end
    };
    let index = ports.iter().position(is_same).unwrap_or_else(|| {
        ports.push(Port { name: name.into(), protocol: Some(protocol), ..Port::default() });
        ports.len() - 1
    });
    &mut ports[index]
}

impl Traffic {
    fn has_been_used(&self) -> bool {
        self.bytes != 0 || self.transactions != 0 || self.last_address != 0
    }

    fn latency(&self) -> Option<Latency> {
        let sum = self.latency_sum.filter(|&sum| sum > 0 && self.transactions > 0)?;
        Some(Latency { mean: sum as f64 / self.transactions as f64, min: None, max: None })
    }

    fn last(&self) -> (Option<Address>, Option<String>) {
        self.has_been_used().then(|| (Address(self.last_address), format!("{:#x}", self.last_data))).unzip()
    }

    /// Without the counters that run while the port only waits.
    fn progress(&self) -> [u64; 4] {
        [self.bytes, self.transactions, self.last_address, self.last_data]
    }
}

fn set_counters(port: &mut Port, write: Traffic, read: Traffic, outstanding: u64) {
    port.write_bytes = Some(write.bytes);
    port.write_transactions = Some(write.transactions);
    port.read_bytes = Some(read.bytes);
    port.read_transactions = Some(read.transactions);
    (port.last_write_address, port.last_write_data) = write.last();
    (port.last_read_address, port.last_read_data) = read.last();
    port.write_latency = write.latency();
    port.read_latency = read.latency();
    port.outstanding = Some(outstanding);
}

fn check_addresses(port: &mut Port, name: &str, traffic: [Traffic; 2], layout: &Layout) {
    let properties =
        layout.monitors_of(Kind::Aim).find(|monitor| monitor.name == name).map(|monitor| monitor.properties);
    // The host and a kernel's control port also reach registers, which are in no bank.
    let lower = name.to_ascii_lowercase();
    let reaches_registers = properties.is_some_and(|bits| bits & HOST_PORT != 0)
        || ["s_axi", "interconnect_host", "xdma/"].iter().any(|word| lower.contains(word));
    if reaches_registers || layout.banks.is_empty() {
        return;
    }
    for (access, traffic) in ["write", "read"].into_iter().zip(traffic).filter(|(_, traffic)| traffic.has_been_used()) {
        // A monitor with 32-bit counters keeps only the low half of an address.
        let is_whole = properties.is_some_and(|bits| bits & WIDE_COUNTERS != 0) || traffic.last_address >> 32 != 0;
        let mask = if is_whole { u64::MAX } else { u32::MAX.into() };
        let offset = |base: Address| traffic.last_address.wrapping_sub(base.0) & mask;
        let holders: Vec<_> = layout.banks.iter().filter(|bank| offset(bank.base_address) < bank.bytes).collect();
        if !holders.iter().any(|bank| bank.used) {
            let address = Address(traffic.last_address);
            let place =
                holders.first().map_or("no memory bank".into(), |bank| format!("{}, which is not in use", bank.name));
            port.stray_addresses.push(address);
            port.notes.push(format!("the last {access} address, {address}, is in {place}: check the buffer's offset"));
        }
    }
}

fn compare_counters(port: &mut Port, now: [Traffic; 2], outstanding: u64, before: Option<&Reading>) {
    let open = counted(outstanding, "transaction");
    let Some(&Reading::Counters { write, read, outstanding: old_outstanding }) = before else {
        let message = format!("{open} outstanding; a second sample would show whether the port still moves");
        port.waits.extend((outstanding > 0).then(|| Wait { message, ..Wait::default() }));
        return;
    };
    let before = [write, read];
    let is_moving = now.map(|now| now.progress()) != before.map(|old| old.progress()) || outstanding != old_outstanding;
    port.moving = Some(is_moving);
    if is_moving || outstanding == 0 {
        return;
    }
    let mut wait = Wait { hang: true, ..Wait::default() };
    wait.message = format!("{open} outstanding, and nothing moved between the two samples");
    // Only the direction with an open transaction counts busy cycles.
    let busy: Vec<_> = (0..2).filter(|&side| now[side].busy_cycles != before[side].busy_cycles).collect();
    if let [side] = busy[..] {
        let access = ["write", "read"][side];
        let address = Address(now[side].last_address);
        wait.address = Some(address);
        wait.message += &format!("; a {access} is unanswered, and the last {access} address is {address}");
    }
    port.waits.push(wait);
}

fn compare_stream(port: &mut Port, is_moving: bool, now: StreamCounters, before: StreamCounters) {
    port.moving = Some(is_moving);
    // An idle stream also counts cycles of starving, so that counter alone shows no hang.
    let (hang, side, signal, state) = match () {
        () if is_moving => return,
        () if now.stall_cycles != before.stall_cycles => (true, Side::Slave, "TREADY", "stalled"),
        () if now.starve_cycles != before.starve_cycles => (false, Side::Master, "TVALID", "starved"),
        () => return,
    };
    let message = format!("the stream was {state} from one sample to the next: the {side} owes {signal}");
    port.waits.push(Wait { hang, side: Some(side), signal: Some(signal.into()), message, ..Wait::default() });
}

fn unit_state(now: &ComputeUnit, before: Option<&Reading>) -> Option<String> {
    if now.starts <= now.ends {
        return None;
    }
    let Some(Reading::Unit(before)) = before else { return Some("running".into()) };
    if now.ends != before.ends {
        return Some("running, and runs are ending".into());
    }
    let stalls = [
        (now.memory_stall_cycles.saturating_sub(before.memory_stall_cycles), "on memory"),
        (now.stream_stall_cycles.saturating_sub(before.stream_stall_cycles), "on a stream"),
        (now.internal_stall_cycles.saturating_sub(before.internal_stall_cycles), "inside"),
    ];
    let stall = stalls.into_iter().max().filter(|&(cycles, _)| cycles > 0);
    let stall = stall.map(|(cycles, place)| format!(", stalled {place} for {}", counted(cycles, "cycle")));
    Some(format!("running, no run ended between the samples{}", stall.unwrap_or_default()))
}
