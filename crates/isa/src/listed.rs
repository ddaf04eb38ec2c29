//! Instructions of which only the text is known, as in the listings of debuggers and drivers.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use crate::encoded::Encoded;
use crate::encoding::Encoding;
use crate::op::{Control, Op};
use crate::target::Target;

/// What a line of assembly says, whichever target it is for.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    text: &'a str,
    /// Without `_e32` and its kin, which versions of LLVM differ in printing.
    pub mnemonic: &'static str,
    pub encoding: Encoding,
    /// Of this mnemonic, with any operands but the immediate. So only its kind can be relied on.
    pub op: Op,
    /// The first operand, if it is a decimal number: the distance of a branch, or the code of a trap.
    pub immediate: Option<u16>,
}

/// Some instruction with this mnemonic. A target's names are indexed only when those before it lack one.
fn sample(mnemonic: &str) -> Option<Encoded> {
    type Samples = OnceLock<HashMap<&'static str, Encoded>>;
    static TARGETS: LazyLock<Vec<(Target, Samples)>> =
        LazyLock::new(|| Target::all().map(|target| (target, Samples::new())).collect());
    let index = |target: Target| {
        let mut samples = HashMap::new();
        for sample in Encoded::samples(target, target.default_wave_size()) {
            samples.entry(sample.mnemonic()).or_insert(sample);
        }
        samples
    };
    TARGETS.iter().find_map(|(target, samples)| samples.get_or_init(|| index(*target)).get(mnemonic).copied())
}

impl Listed<'_> {
    /// `None` if no target has the mnemonic.
    pub fn of(text: &str) -> Option<Listed<'_>> {
        let mut words = text.split_whitespace();
        let suffixes = ["_dpp", "_sdwa", "_e32", "_e64"];
        let name = suffixes.iter().fold(words.next()?, |name, suffix| name.trim_end_matches(suffix));
        let immediate = words.next().and_then(|word| word.parse::<i32>().ok()).map(|number| number as u16);
        let mut instruction = sample(name)?.decode();
        instruction.immediate = immediate.unwrap_or(instruction.immediate);
        Some(Listed {
            text,
            mnemonic: instruction.mnemonic,
            encoding: instruction.encoding,
            op: instruction.op(),
            immediate,
        })
    }

    /// Unlike [`Control::Wait`], this knows the counters of images too, which a real card has in flight.
    pub fn waits_for_memory(&self) -> bool {
        const COUNTERS: [&str; 12] = [
            "asynccnt",
            "tensorcnt",
            "vmcnt",
            "vscnt",
            "lgkmcnt",
            "loadcnt",
            "storecnt",
            "samplecnt",
            "bvhcnt",
            "dscnt",
            "kmcnt",
            "s_wait_idle",
        ];
        let may_wait = matches!(self.op, Op::Control(Control::Wait(_) | Control::Hint));
        may_wait && COUNTERS.iter().any(|name| self.text.contains(name))
    }

    /// It exports, or waits for exports alone.
    pub fn is_exporting(&self) -> bool {
        self.encoding == Encoding::Export || matches!(self.mnemonic, "s_wait_expcnt" | "s_waitcnt_expcnt")
    }
}

#[cfg(test)]
mod tests {
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn the_text_of_every_instruction_gives_its_mnemonic_and_its_kind_of_control_or_access() {
        for target in Target::all() {
            for sample in Encoded::samples(target, target.default_wave_size()) {
                let text = sample.to_string();
                let listed = Listed::of(&text).expect(&text);
                assert_eq!(listed.mnemonic, sample.mnemonic());
                match (sample.decode().op(), listed.op) {
                    // The operand says which kind of barrier it is.
                    _ if text.contains("barrier") && target.max_named_barriers() > 0 => {}
                    (Op::Control(own), Op::Control(found)) => {
                        assert_eq!(discriminant(&own), discriminant(&found), "{text}")
                    }
                    (Op::Memory(own), Op::Memory(found)) => {
                        assert_eq!(
                            (own.space, discriminant(&own.action)),
                            (found.space, discriminant(&found.action)),
                            "{text}"
                        );
                    }
                    (Op::Control(_) | Op::Memory(_), found) => panic!("{text} is taken for {found:?}"),
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn operands_tell_waits_and_halts_apart() {
        let listed = |text| Listed::of(text).unwrap();
        assert!(listed("s_waitcnt vmcnt(0) expcnt(0)").waits_for_memory());
        assert!(listed("s_wait_samplecnt 0x0").waits_for_memory());
        assert!(!listed("s_waitcnt expcnt(0)").waits_for_memory());
        assert_eq!(listed("s_sethalt 1").op, Op::Control(Control::Halt));
        assert_eq!(listed("s_sethalt 0").op, Op::Control(Control::Hint));
        assert_eq!(listed("s_branch -3").immediate, listed("s_branch 65533").immediate);
        assert!(Listed::of("s_no_such_thing 0x0").is_none());
    }
}
