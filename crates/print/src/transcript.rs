//! What the host has taken out of the buffers, in order.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Error,
}

impl Stream {
    /// From the lowest bit of a HIP message's control word.
    pub(crate) fn from_control(control: u64) -> Stream {
        if control & 1 == 0 { Stream::Out } else { Stream::Error }
    }
}

/// How a dispatch came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Completed,
    /// Waves may have been stopped in the middle of a print.
    CutShort,
}

/// What HIP's `assert` says before it traps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assertion {
    /// `file:line: function`
    pub place: String,
    pub condition: String,
}

impl Assertion {
    pub(crate) fn parse(message: &[u8]) -> Option<Assertion> {
        let (place, rest) = str::from_utf8(message).ok()?.split_once(": Device-side assertion `")?;
        Some(Assertion { place: place.into(), condition: rest.rsplit_once("' failed")?.0.into() })
    }

    /// Keeps each once, the latest last.
    pub fn add_to(self, failed: &mut Vec<Assertion>) {
        const MOST: usize = 256;
        if failed.len() < MOST {
            failed.retain(|earlier| *earlier != self);
            failed.push(self);
        }
    }

    pub fn is_on_line(&self, line: u32) -> bool {
        self.place.contains(&format!(":{line}: "))
    }
}

#[derive(Debug, Default)]
pub struct Transcript {
    /// Neighbours go to different streams.
    pub pieces: Vec<(Stream, Vec<u8>)>,
    /// Lost or damaged prints, each kind once.
    pub problems: Vec<String>,
}

impl Transcript {
    pub fn push(&mut self, stream: Stream, text: &[u8]) {
        match self.pieces.last_mut() {
            _ if text.is_empty() => {}
            Some((last, piece)) if *last == stream => piece.extend_from_slice(text),
            _ => self.pieces.push((stream, text.to_vec())),
        }
    }

    pub(crate) fn problem(&mut self, problem: impl Into<String>) {
        let problem = problem.into();
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }

    pub(crate) fn unfinished(&mut self) {
        self.problem("some waves were stopped in the middle of a print; those prints are not shown");
    }

    pub(crate) fn damaged(&mut self, what: &str) {
        self.problem(format!("{what} holds data that is no print, so prints may be missing; look for a stray store"));
    }

    #[cfg(test)]
    pub(crate) fn text(&self) -> String {
        self.pieces.iter().map(|(_, piece)| String::from_utf8_lossy(piece)).collect()
    }
}
