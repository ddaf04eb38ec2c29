//! XRT's JSON: the report of `xrt-smi examine -r debug-ip-status`, and xclbinutil's form of the debug IP layout.
//!
//! XRT writes every number as a string, in decimal or hex, and an empty list as `""`.

use serde_json::Value;

use super::layout::{self, Layout};
use super::{Kind, Reading, Sample};
use crate::error::{Error, Result};
use crate::model::{Address, MemoryBank, Monitor, Source};

/// The key of each value, in the order of the monitor's sysfs file. A number picks an element of an array.
const SECTIONS: [(Kind, &str, &str); 6] = [
    (
        Kind::Aim,
        "axi_interface_monitor_counters",
        "write_kBytes write_trans - - read_kBytes read_tranx - - outstanding_count last_write_addr last_write_data \
         last_read_addr last_read_data",
    ),
    (
        Kind::Am,
        "accelerator_monitor_counters",
        "ends starts execution pipe_stall stream_stall memory_stall - max_parallel_itr max_exec min_exec",
    ),
    (Kind::Asm, "axi_stream_monitor_counters", "num_trans data_kBytes busy_cycles stall_cycles starve_cycles"),
    (
        Kind::Lapc,
        "light_weight_axi_protocol_checkers",
        "overall_status cumulative_status/0 cumulative_status/1 cumulative_status/2 cumulative_status/3 \
         snapshot_status/0 snapshot_status/1 snapshot_status/2 snapshot_status/3",
    ),
    (Kind::Spc, "axi_streaming_protocol_checkers", "pc_asserted current_pc snapshot_pc"),
    (Kind::Deadlock, "accel_deadlock_detector_status", "is_deadlocked"),
];

pub(super) fn parse(bytes: &[u8]) -> Result<Sample> {
    let document: Value = serde_json::from_slice(bytes)
        .map_err(|cause| Error::Damaged(format!("the JSON is damaged or cut short: {cause}")))?;
    let statuses = find(&document, "debug_ip_status");
    let mut layout = Layout::default();
    if statuses.len() <= 1 {
        layout.banks = find(&document, "memories").into_iter().flat_map(entries).filter_map(bank).collect();
    }
    if statuses.is_empty() {
        let Some(list) = find(&document, "debug_ip_layout").pop() else {
            return Err(Error::NothingFound(
                "the JSON has no debug_ip_status: write it with `xrt-smi examine -r debug-ip-status -f json -o FILE`"
                    .into(),
            ));
        };
        layout.monitors = entries(&list["m_debug_ip_data"]).iter().map(monitor).collect::<Result<_>>()?;
        return Ok(Sample::new(Source::Xclbin, layout));
    }
    let mut sample = Sample::new(Source::XrtSmi, layout);
    for (device, status) in statuses.iter().enumerate() {
        let prefix = if statuses.len() > 1 { format!("device {device}: ") } else { String::new() };
        for (kind, section, keys) in SECTIONS {
            for (slot, entry) in entries(&status[section]).iter().enumerate() {
                let value = |key| if key == "-" { Ok(None) } else { number(entry, key).map(Some) };
                let values = keys.split(' ').map(value).collect::<Result<Vec<_>>>()?;
                let name = name_of(entry).unwrap_or_else(|| format!("slot {slot}"));
                sample.readings.push((format!("{prefix}{name}"), Reading::new(kind, &values)));
            }
        }
    }
    if sample.readings.is_empty() {
        return Err(super::sysfs::no_monitors());
    }
    Ok(sample)
}

/// Every value under `key`, at any depth. The parser has already limited the nesting.
fn find<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    match value {
        Value::Object(members) if members.contains_key(key) => vec![&members[key]],
        Value::Object(members) => members.values().flat_map(|member| find(member, key)).collect(),
        Value::Array(items) => items.iter().flat_map(|item| find(item, key)).collect(),
        _ => Vec::new(),
    }
}

fn entries(section: &Value) -> &[Value] {
    match section {
        Value::Array(entries) => entries,
        Value::Object(_) => std::slice::from_ref(section),
        _ => &[],
    }
}

fn name_of(entry: &Value) -> Option<String> {
    let pair = |first: &str, between: char, second: &str| {
        Some(format!("{}{between}{}", entry[first].as_str()?, entry[second].as_str()?))
    };
    pair("region_or_cu", '/', "type_or_port")
        .or_else(|| pair("cu_name", '/', "axi_port"))
        .or_else(|| pair("stream_master", '-', "stream_slave"))
        .or_else(|| entry["compute_unit"].as_str().or(entry["name"].as_str()).map(str::to_owned))
}

fn number(entry: &Value, key: &str) -> Result<u64> {
    let value = entry.pointer(&format!("/{key}"));
    let value = value.ok_or_else(|| Error::Damaged(format!("an entry has no `{key}`: XRT's report is incomplete")))?;
    let text = value.as_str().map_or(value.to_string(), |text| text.trim().to_ascii_lowercase());
    let number = match (text.as_str(), text.strip_prefix("0x")) {
        ("true", _) => Some(1),
        ("false", _) => Some(0),
        (_, Some(digits)) => u64::from_str_radix(digits, 16).ok(),
        // Thousands of bytes with three decimals, which is exact.
        _ if key.ends_with("kBytes") => {
            text.parse::<f64>().ok().filter(|&value| value >= 0.0).map(|value| (value * 1000.0).round() as u64)
        }
        _ => text.parse().ok(),
    };
    number.ok_or_else(|| Error::Damaged(format!("`{key}` is {value:.40}, which is not a number")))
}

fn monitor(entry: &Value) -> Result<Monitor> {
    let optional = |key| entry.get(key).map_or(Ok(0), |_| number(entry, key));
    let text = |key| entry[key].as_str().ok_or_else(|| Error::Damaged(format!("a debug IP entry has no `{key}`")));
    Ok(Monitor {
        kind: text("m_type")?.into(),
        name: text("m_name")?.into(),
        index: optional("m_index")? as u16,
        properties: optional("m_properties")? as u8,
        version: layout::version(optional("m_major")?, optional("m_minor")?),
        base_address: Address(number(entry, "m_base_address")?),
    })
}

/// From the `memory` report, if it was asked for as well.
fn bank(entry: &Value) -> Option<MemoryBank> {
    Some(MemoryBank {
        name: entry["tag"].as_str()?.into(),
        base_address: Address(number(entry, "base_address").ok()?),
        bytes: number(entry, "range_bytes").ok()?,
        used: number(entry, "enabled").ok()? != 0,
    })
}
