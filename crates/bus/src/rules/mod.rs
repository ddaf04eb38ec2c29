//! The protocol rules: name, side at fault and explanation.
//!
//! A rule is a [`Check`] on a channel. Cards and waveforms share the rules, so a finding has one name in both.

mod table;

use crate::axi::{Channel, Field, Role, Side};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Check {
    Boundary,
    WrapAlignment,
    ReservedBurst,
    LockLength,
    ReservedCache,
    FixedLength,
    WrapLength,
    WideBeat,
    ValidAfterReset,
    Stable(Field),
    /// The signal is X or Z. Only a waveform can show it.
    Unknown(Field),
    ReadyWait,
    ValidWait,
    BeatCount,
    Strobe,
    KeepStrobe,
    ResponseBeforeData,
    Unrequested,
    ExOkay,
    ExclusiveAlignment,
    ExclusiveLength,
    ExclusiveMatch,
    ExclusiveMaximum,
    ExclusivePair,
    ExclusiveOverflow,
    TableOverflow,
    TableUnderflow,
    LiteExOkay,
    LiteWidth,
    Narrow,
    NarrowCache,
    LongBurst,
    ReadyAfterReset,
    ResetWidth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    pub(crate) channel: Channel,
    pub(crate) check: Check,
}

impl Rule {
    /// The rules of the memory-mapped checker, by status bit.
    pub fn memory_mapped() -> impl Iterator<Item = Rule> {
        table::LAPC.iter().map(|&(_, channel, check)| Rule { channel, check })
    }

    /// The rules of the stream checker, by status bit.
    pub fn stream() -> impl Iterator<Item = Rule> {
        table::SPC.iter().map(|&(_, channel, check)| Rule { channel, check })
    }

    /// Those, and the rules against X and Z.
    pub fn all() -> impl Iterator<Item = Rule> {
        let unknown = Role::all().filter(|role| role.1.is_handshake() || role.1.is_control());
        let unknown = unknown.map(|Role(channel, field)| Rule { channel, check: Check::Unknown(field) });
        Rule::memory_mapped().chain(Rule::stream()).chain(unknown)
    }

    fn row(self) -> Option<(usize, &'static str)> {
        let rows = || table::LAPC.iter().enumerate().chain(table::SPC.iter().enumerate());
        // Some rules, such as those on exclusive accesses, have one row for all channels.
        let row = rows().find(|(_, row)| (row.1, row.2) == (self.channel, self.check));
        row.or_else(|| rows().find(|(_, row)| row.2 == self.check)).map(|(bit, row)| (bit, row.0))
    }

    /// The rule's bit in a checker's status words.
    pub fn bit(self) -> Option<usize> {
        self.row().map(|(bit, _)| bit)
    }

    pub fn name(self) -> String {
        let Check::Unknown(field) = self.check else {
            return self.row().map(|(_, name)| name.to_owned()).unwrap_or_default();
        };
        let family = if self.channel == Channel::T { "AXI4STREAM" } else { "AXI" };
        let side = if self.side() == Side::Master { 'M' } else { 'S' };
        format!("{family}_ERR{side}_{}_X", Role(self.channel, field))
    }

    pub fn side(self) -> Side {
        match self.check {
            Check::Unknown(field) => Role(self.channel, field).driver(),
            Check::ReadyWait | Check::ReadyAfterReset => self.channel.receiver(),
            Check::TableOverflow | Check::ExclusiveOverflow | Check::LiteWidth | Check::ResetWidth => Side::System,
            _ => self.channel.sender(),
        }
    }

    pub fn is_timeout(self) -> bool {
        matches!(self.check, Check::ReadyWait | Check::ValidWait)
    }

    /// False for the bits that describe the hardware checker's own tables.
    pub fn shows_in_a_trace(self) -> bool {
        !matches!(self.check, Check::TableOverflow | Check::TableUnderflow | Check::ExclusiveOverflow)
    }

    pub fn explanation(self) -> String {
        let c = self.channel;
        let access = if matches!(c, Channel::Ar | Channel::R) { "read" } else { "write" };
        match self.check {
            Check::Boundary => format!("a {access} burst must stay within one 4 KB page"),
            Check::WrapAlignment => format!("a wrapping {access} must start at a multiple of its beat size"),
            Check::ReservedBurst => format!("{c}BURST must be FIXED, INCR or WRAP: 3 is reserved"),
            Check::LockLength => format!("an exclusive {access} can have 16 beats at most"),
            Check::ReservedCache => format!("{c}CACHE may ask for allocation (bits 3:2) only if it sets bit 1"),
            Check::FixedLength => format!("a {access} burst to a fixed address can have 16 beats at most"),
            Check::WrapLength => format!("a wrapping {access} must have 2, 4, 8 or 16 beats"),
            Check::WideBeat => format!("{c}SIZE cannot ask for beats wider than the data bus"),
            Check::ValidAfterReset => format!("{c}VALID must be low at the first clock edge after reset"),
            Check::Stable(Field::Valid) => format!("once high, {c}VALID must stay high until {c}READY answers"),
            Check::Stable(field) => format!("{c}{field} must not change while {c}VALID waits for {c}READY"),
            Check::Unknown(field) if field.is_handshake() => format!("{c}{field} must be 0 or 1 outside reset"),
            Check::Unknown(field) => format!("{c}{field} must not hold X or Z while {c}VALID is high"),
            Check::ReadyWait => format!("{c}READY should answer {c}VALID within the time limit"),
            Check::ValidWait => match c {
                Channel::R => "read data should keep coming, within the time limit, while a read is open",
                Channel::W => "write data should keep coming, within the time limit, once its address is accepted",
                Channel::B => "a response should follow a complete write within the time limit",
                _ => "an address should follow a burst of write data within the time limit",
            }
            .into(),
            Check::BeatCount => format!("a {access} must have A{c}LEN + 1 beats, with {c}LAST on the last one only"),
            Check::Strobe => "WSTRB may enable only the byte lanes that the beat's address and size cover".into(),
            Check::KeepStrobe => "TSTRB must be low for every byte whose TKEEP is low".into(),
            Check::ResponseBeforeData => "BVALID may rise only after the write's last beat has been accepted".into(),
            Check::Unrequested => format!("{c}VALID may rise only after a {access} address with that ID was accepted"),
            Check::ExOkay => format!("only an exclusive {access} may be answered with EXOKAY"),
            Check::ExclusiveAlignment => "an exclusive access must start at a multiple of its total size".into(),
            Check::ExclusiveLength => "the total size of an exclusive access must be a power of two".into(),
            Check::ExclusiveMatch => "an exclusive write should repeat the address, size and length of its read".into(),
            Check::ExclusiveMaximum => "an exclusive access can cover 128 bytes at most".into(),
            Check::ExclusivePair => "an exclusive write should follow an exclusive read with the same ID".into(),
            Check::ExclusiveOverflow => "more exclusive accesses were open than the checker can follow".into(),
            Check::TableOverflow => format!("more {access}s were open than the checker can follow"),
            Check::TableUnderflow => format!("the checker saw a {access} end while it knew of none that was open"),
            Check::LiteExOkay => format!("AXI4-Lite has no exclusive {access}s, so {c}RESP cannot be EXOKAY"),
            Check::LiteWidth => "an AXI4-Lite data bus is 32 or 64 bits wide".into(),
            Check::Narrow => format!("this link takes no narrow bursts, so a {access} burst must use the whole bus"),
            Check::NarrowCache => format!("this link takes no narrow bursts, so a burst must set {c}CACHE bit 1"),
            Check::LongBurst => format!("a {access} burst cannot be longer than the link was configured for"),
            Check::ReadyAfterReset => format!("AMD's IP expects {c}READY low at the first clock edge after reset"),
            Check::ResetWidth => "AMD's IP expects a reset to last 16 clock cycles or more".into(),
        }
    }
}
