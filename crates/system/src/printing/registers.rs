//! `--print LOCATION:REGISTER[/FORMAT]`: what it means, and how it reads a wave.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use wavetrap_isa::{Sreg, Vreg};
use wavetrap_machine::{Kernel, Wave};
use wavetrap_report::NumberFormat;

use crate::error::Error;
use crate::place::Place;

const USAGE: &str = "write LOCATION:REGISTER[/FORMAT], such as `saxpy+0x40:v2/float` or `saxpy.cl:7:s[4:5]`";
const SGPRS: u16 = 106;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct RegisterPrint {
    text: String,
    pub(crate) place: Place,
    registers: Registers,
    pub(crate) format: NumberFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Registers {
    /// `file` is `v`, `a` or `s`.
    Range {
        file: char,
        first: u16,
        count: u16,
    },
    Mask(&'static str, Sreg),
    M0,
    Scc,
}

pub(crate) enum Value {
    Lanes(Vec<Option<u64>>),
    Scalar(u64),
}

impl Value {
    /// Lanes are unknown if the kernel has no such register.
    pub fn of_vectors(wave: &Wave, low: Vreg, high: Option<Vreg>) -> Vec<Option<u64>> {
        let word = |register, lane: usize| wave.vector(register).map(|words| u64::from(words[lane]));
        let value = |lane| Some(high.map_or(Some(0), |high| word(high, lane))? << 32 | word(low, lane)?);
        (0..wave.lanes()).map(value).collect()
    }
}

impl Registers {
    fn parse(name: &str) -> Option<Registers> {
        let (file, numbers) = match name {
            "exec" => return Some(Registers::Mask("exec", Sreg::EXEC)),
            "vcc" => return Some(Registers::Mask("vcc", Sreg::VCC)),
            "m0" => return Some(Registers::M0),
            "scc" => return Some(Registers::Scc),
            _ => (name.chars().next().filter(|&file| "vas".contains(file))?, name.get(1..)?),
        };
        let numbers = numbers.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(numbers);
        let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
        let first: u8 = first.trim().parse().ok()?;
        let last: u8 = last.trim().parse().ok()?;
        Some(Registers::Range { file, first: first.into(), count: u16::from(last.checked_sub(first)?) + 1 })
    }
}

impl FromStr for RegisterPrint {
    type Err = String;

    fn from_str(text: &str) -> Result<RegisterPrint, String> {
        // Paths have slashes, and places and ranges have colons.
        let text = text.trim();
        let with_format = text.rsplit_once('/').filter(|(_, format)| !format.contains(':'));
        let (rest, format) = with_format.map_or((text, None), |(rest, format)| (rest, Some(format)));
        let range_start = rest.rfind('[').filter(|_| rest.ends_with(']')).unwrap_or(rest.len());
        let colon = rest[..range_start].rfind(':').filter(|&colon| colon > 0).ok_or(USAGE)?;
        let name = rest[colon + 1..].trim().to_ascii_lowercase();
        let mut registers = Registers::parse(&name)
            .ok_or_else(|| format!("`{name}` is none of v3, v[2:3], a0, s4, exec, vcc, m0 or scc; {USAGE}"))?;
        let format = match (format, registers) {
            (Some(format), _) => format.trim().parse()?,
            (None, Registers::Range { count: 2, .. } | Registers::Mask(..)) => NumberFormat::Hex64,
            (None, _) => NumberFormat::Hex,
        };
        if let Registers::Range { file, first, count } = &mut registers {
            *count = count.next_multiple_of(format.registers() as u16);
            let most = match file {
                's' => SGPRS,
                'v' => Vreg::MOST_VGPRS,
                _ => Vreg::MOST_AGPRS,
            };
            if *first + *count > most {
                return Err(format!("the last register is {file}{}", most - 1));
            }
        }
        Ok(RegisterPrint { text: text.into(), place: rest[..colon].parse()?, registers, format })
    }
}

impl TryFrom<String> for RegisterPrint {
    type Error = String;

    fn try_from(text: String) -> Result<RegisterPrint, String> {
        text.parse()
    }
}

impl From<RegisterPrint> for String {
    fn from(print: RegisterPrint) -> String {
        print.text
    }
}

impl fmt::Display for RegisterPrint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl RegisterPrint {
    /// Refuses a place or a register that `kernel` does not have.
    pub fn check(&self, kernel: &Kernel) -> Result<(), Error> {
        let refusal = |problem| Error::Print { print: self.to_string(), problem };
        self.place.addresses(kernel).map_err(|error| match error {
            Error::Place { problem, .. } => refusal(problem),
            other => other,
        })?;
        let (vgprs, agprs) = kernel.vector_counts();
        match self.registers {
            Registers::Range { file: 'v', first, count } if first + count > vgprs => {
                Err(refusal(format!("the kernel has {vgprs} VGPRs")))
            }
            Registers::Range { file: 'a', first, count } if first + count > agprs => {
                Err(refusal(format!("the kernel has {agprs} AGPRs")))
            }
            _ => Ok(()),
        }
    }

    /// Each value, with the name of its register or pair.
    pub(crate) fn read(&self, wave: &Wave) -> Vec<(String, Value)> {
        let scalar = |name: &str, value| vec![(name.into(), Value::Scalar(value))];
        let (file, first, count) = match self.registers {
            Registers::Range { file, first, count } => (file, first, count),
            Registers::Mask(name, register) => return scalar(name, wave.mask(register)),
            Registers::M0 => return scalar("m0", wave.scalar(Sreg::M0).into()),
            Registers::Scc => return scalar("scc", wave.scc().into()),
        };
        let is_pair = self.format.registers() == 2;
        let read = |number: u16| {
            let name = if is_pair { format!("{file}[{number}:{}]", number + 1) } else { format!("{file}{number}") };
            let low = if file == 'a' { Vreg::agpr(number).0 } else { number };
            let value = match file {
                's' if is_pair => Value::Scalar(wave.scalar_pair(Sreg(number as u8))),
                's' => Value::Scalar(wave.scalar(Sreg(number as u8)).into()),
                _ => Value::Lanes(Value::of_vectors(wave, Vreg(low), is_pair.then_some(Vreg(low + 1)))),
            };
            (name, value)
        };
        (first..first + count).step_by(self.format.registers()).map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn colons_and_slashes_find_their_parts() {
        let cases = [
            ("k:v3", "k", 'v', 3, 1, NumberFormat::Hex),
            ("src/a.cl:12:V[2:3]", "src/a.cl:12", 'v', 2, 2, NumberFormat::Hex64),
            ("ns::k+0x10:s4/f64", "ns::k+0x10", 's', 4, 2, NumberFormat::Double),
            ("/tmp/a.cl:1:a[0:3]/float", "/tmp/a.cl:1", 'a', 0, 4, NumberFormat::Float),
        ];
        for (text, place, file, first, count, format) in cases {
            let print: RegisterPrint = text.parse().unwrap();
            let expected = (place.to_owned(), Registers::Range { file, first, count }, format);
            assert_eq!((print.place.to_string(), print.registers, print.format), expected);
        }
        for text in
            ["k", "v3", ":v3", "a.cl:12", "k:v1024", "k:v1023/f64", "k:a256", "k:s106", "k:v[3:2]", "k:v3/octal"]
        {
            assert!(text.parse::<RegisterPrint>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_parses_is_sent_on_unchanged(text in r"[kvsé:/+\[\] 0-9]{0,6}(:[vsé]\[?[0-9:]{0,5}\]?)?(/[xf])?") {
            if let Ok(print) = text.parse::<RegisterPrint>() {
                prop_assert_eq!(RegisterPrint::try_from(String::from(print.clone())).unwrap().registers, print.registers);
            }
        }
    }
}
