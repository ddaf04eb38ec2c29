//! The readers, a module each, and the order in which they are offered a line.

mod agent_v1;
mod agent_v2;
mod cells;
mod devcoredump;
mod gdb_listing;
mod hip_log;
mod kernel_log;
mod mesa;
mod rocgdb;
mod runtime;
mod umr;

use crate::collector::Collector;
use crate::line;

trait Reader {
    /// The format, as users know it.
    fn name(&self) -> &'static str;

    /// `None` if the line is not this format's. It is trimmed, and not empty.
    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()>;

    /// Hands over what is still open. More lines may follow.
    fn finish(&mut self, _out: &mut Collector) {}
}

/// The readers of one stream of lines.
pub struct Readers {
    /// Their lines mean something only in sequence, so one is open at a time: the first.
    listings: [Box<dyn Reader>; 7],
    /// Their lines can turn up anywhere, behind any prefix.
    logs: [Box<dyn Reader>; 3],
    /// Text such as `[tag]` that stood before a line which a reader knew. It is taken off later lines too.
    prefix: String,
}

impl Readers {
    pub fn new() -> Readers {
        fn reader<R: Reader + Default + 'static>() -> Box<dyn Reader> {
            Box::<R>::default()
        }
        Readers {
            listings: [
                reader::<umr::Waves>(),
                reader::<umr::Queues>(),
                reader::<agent_v2::Agent>(),
                reader::<agent_v1::Agent>(),
                reader::<rocgdb::Rocgdb>(),
                reader::<devcoredump::Devcoredump>(),
                reader::<mesa::AnnotatedShader>(),
            ],
            logs: [reader::<runtime::Runtime>(), reader::<hip_log::HipLog>(), reader::<kernel_log::KernelLog>()],
            prefix: String::new(),
        }
    }

    /// Says whether some reader knew the line.
    pub fn offer(&mut self, line: &str, out: &mut Collector) -> bool {
        const MOST_PREFIXES: usize = 3;
        let known =
            line.strip_prefix(&self.prefix).filter(|_| !self.prefix.is_empty()).map_or(line, |rest| line::peel(rest).1);
        if line::is_blank(known)
            || self.offer_to_listings(known, out)
            || self.logs.iter_mut().any(|reader| offer(reader.as_mut(), line, out))
        {
            return true;
        }
        let bare = std::iter::successors(line::peel_doubtful(line), |line| line::peel_doubtful(line));
        let Some(rest) = bare.take(MOST_PREFIXES).find(|rest| !rest.is_empty() && self.offer_to_listings(rest, out))
        else {
            return false;
        };
        line.strip_suffix(rest).unwrap_or_default().trim_end().clone_into(&mut self.prefix);
        true
    }

    fn offer_to_listings(&mut self, line: &str, out: &mut Collector) -> bool {
        let taker = self.listings.iter_mut().position(|reader| offer(reader.as_mut(), line, out));
        if let Some(index @ 1..) = taker {
            self.listings[0].finish(out);
            self.listings.swap(0, index);
        }
        taker.is_some()
    }

    pub fn finish(&mut self, out: &mut Collector) {
        self.listings.iter_mut().chain(&mut self.logs).for_each(|reader| reader.finish(out));
    }
}

fn offer(reader: &mut dyn Reader, line: &str, out: &mut Collector) -> bool {
    reader.take(line, out).inspect(|()| out.found_format(reader.name())).is_some()
}
