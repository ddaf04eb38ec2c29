//! The kinds of monitor that can be read.

use std::str::FromStr;

use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Aim,
    Am,
    Asm,
    Lapc,
    Spc,
    Deadlock,
}

impl Kind {
    pub(super) const ALL: [Kind; 6] = [Kind::Aim, Kind::Am, Kind::Asm, Kind::Lapc, Kind::Spc, Kind::Deadlock];

    pub(super) fn layout_type(self) -> &'static str {
        match self {
            Kind::Aim => "AXI_MM_MONITOR",
            Kind::Am => "ACCEL_MONITOR",
            Kind::Asm => "AXI_STREAM_MONITOR",
            Kind::Lapc => "LAPC",
            Kind::Spc => "AXI_STREAM_PROTOCOL_CHECKER",
            Kind::Deadlock => "ACCEL_DEADLOCK_DETECTOR",
        }
    }

    /// The number of lines in its sysfs file.
    pub(super) fn value_count(self) -> usize {
        match self {
            Kind::Aim => 13,
            Kind::Am => 10,
            Kind::Asm => 5,
            Kind::Lapc => 9,
            Kind::Spc => 3,
            Kind::Deadlock => 1,
        }
    }
}

impl FromStr for Kind {
    type Err = Error;

    /// From today's name, the name before 2019.1, or the number of the `xclDebugReadType`.
    fn from_str(name: &str) -> Result<Kind> {
        match name.to_ascii_lowercase().as_str() {
            "lapc" | "checkers" | "1" => Ok(Kind::Lapc),
            "aim" | "spm" | "counters" | "2" => Ok(Kind::Aim),
            "asm" | "sspm" | "3" => Ok(Kind::Asm),
            "am" | "sam" | "4" => Ok(Kind::Am),
            "spc" | "5" => Ok(Kind::Spc),
            "deadlock" | "add" | "6" => Ok(Kind::Deadlock),
            "apm" | "0" => Err(Error::Unsupported(
                "XRT's old APM read type is unsupported, as XRT defines no result struct for it: dump the AIM counters"
                    .into(),
            )),
            _ => Err(Error::Options(format!("`{name}` is not one of aim, am, asm, lapc, spc and deadlock"))),
        }
    }
}
