//! The vocabulary of AXI: channels, their signals, and who drives each.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protocol {
    Axi4,
    Axi4Lite,
    AxiStream,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Protocol::Axi4 => "AXI4",
            Protocol::Axi4Lite => "AXI4-Lite",
            Protocol::AxiStream => "AXI-Stream",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Side {
    Master,
    Slave,
    /// The design around the port, such as its reset or the size of its checker.
    System,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Side::Master => "master",
            Side::Slave => "slave",
            Side::System => "system",
        })
    }
}

/// Declares an enum whose variants, in lower case, are the words of AXI's signal names.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal),* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$variant),*];

            pub fn word(self) -> &'static str {
                match self { $($name::$variant => $word),* }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.word().to_ascii_uppercase())
            }
        }
    };
}

words!(Channel { Aw = "aw", Ar = "ar", W = "w", B = "b", R = "r", T = "t" });
words!(Field {
    Valid = "valid", Ready = "ready", Id = "id", Addr = "addr", Len = "len", Size = "size", Burst = "burst",
    Lock = "lock", Cache = "cache", Prot = "prot", Qos = "qos", Region = "region", Data = "data", Strb = "strb",
    Keep = "keep", Last = "last", Resp = "resp", Dest = "dest", User = "user"
});

impl Channel {
    /// The signals that travel with VALID.
    pub fn payload(self) -> &'static [Field] {
        use Field::*;
        match self {
            Channel::Aw | Channel::Ar => &[Id, Addr, Len, Size, Burst, Lock, Cache, Prot, Qos, Region, User],
            Channel::W => &[Data, Strb, Last, User],
            Channel::B => &[Id, Resp, User],
            Channel::R => &[Id, Data, Resp, Last, User],
            Channel::T => &[Id, Data, Strb, Keep, Last, Dest, User],
        }
    }

    pub fn fields(self) -> impl Iterator<Item = Field> {
        [Field::Valid, Field::Ready].into_iter().chain(self.payload().iter().copied())
    }

    pub fn sender(self) -> Side {
        if matches!(self, Channel::B | Channel::R) { Side::Slave } else { Side::Master }
    }

    pub fn receiver(self) -> Side {
        if self.sender() == Side::Master { Side::Slave } else { Side::Master }
    }
}

impl Field {
    pub fn is_handshake(self) -> bool {
        matches!(self, Field::Valid | Field::Ready)
    }

    /// Whether the meaning of a transfer depends on it, so that it may not be X or Z under VALID.
    ///
    /// Data may be X, since memory that was never written reads so in most models.
    pub fn is_control(self) -> bool {
        use Field::*;
        matches!(self, Id | Addr | Len | Size | Burst | Strb | Keep | Last | Resp | Dest)
    }
}

/// One signal of a port, such as AWADDR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Role(pub Channel, pub Field);

impl Role {
    pub fn all() -> impl Iterator<Item = Role> {
        Channel::ALL.iter().flat_map(|&channel| channel.fields().map(move |field| Role(channel, field)))
    }

    /// From a lower-case name such as `awaddr`.
    pub fn named(word: &str) -> Option<Role> {
        Channel::ALL.iter().find_map(|&channel| {
            let rest = word.strip_prefix(channel.word())?;
            channel.fields().find(|field| field.word() == rest).map(|field| Role(channel, field))
        })
    }

    pub fn driver(self) -> Side {
        if self.1 == Field::Ready { self.0.receiver() } else { self.0.sender() }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0, self.1)
    }
}
