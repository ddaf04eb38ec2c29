//! How far a queue has come: what each of its packets is ordered after, and what is to be done between them.

use std::collections::VecDeque;
use std::sync::Arc;

use wavetrap_system::{Stream, Timeline};

/// Work of the runtime's own that takes a place in a queue's order.
pub type Errand = Box<dyn FnOnce(&mut Stream) + Send>;

pub struct Progress {
    packets_done: u64,
    /// For each ring of the doorbell, the index after its last packet and what the host had seen by then. What it has
    /// waited for since does not order those packets.
    rings: VecDeque<(u64, Arc<Timeline>)>,
    /// Each with the number of packets that must be done first, in that order.
    errands: VecDeque<(u64, Errand)>,
    /// `None` while a packet is being processed.
    stream: Option<Stream>,
}

impl Progress {
    pub fn new() -> Progress {
        Progress { packets_done: 0, rings: VecDeque::new(), errands: VecDeque::new(), stream: Some(Stream::default()) }
    }

    pub fn add_ring(&mut self, end: u64, after: Arc<Timeline>) {
        if end > self.rings.back().map_or(self.packets_done, |&(end, _)| end) {
            self.rings.push_back((end, after));
        }
    }

    /// It is done at once if the queue has come that far and is idle.
    pub fn add_errand(&mut self, packets: u64, errand: Errand) {
        let index = self.errands.partition_point(|&(other, _)| other <= packets);
        self.errands.insert(index, (packets, errand));
        self.do_errands();
    }

    /// Gives the queue's stream, and what the packet is ordered after. That is `seen_by_now` if the queue has found the
    /// packet before the ring.
    pub fn begin_packet(&mut self, seen_by_now: Arc<Timeline>) -> (Stream, Arc<Timeline>) {
        let after = self.rings.front().map_or(seen_by_now, |(_, after)| after.clone());
        let mut stream = self.stream.take().expect("a queue takes one packet at a time");
        stream.wait_for(&after);
        (stream, after)
    }

    /// Gives the stream as it is after the errands that follow the packet.
    pub fn end_packet(&mut self, stream: Stream) -> &Stream {
        self.packets_done += 1;
        self.rings.pop_front_if(|(end, _)| *end <= self.packets_done);
        self.stream = Some(stream);
        self.do_errands();
        self.stream.as_ref().expect("it was just put back")
    }

    /// For a queue that takes no more packets. Whoever waits for one of its errands is let go.
    pub fn abandon(&mut self) {
        self.errands.clear();
    }

    fn do_errands(&mut self) {
        let Some(stream) = &mut self.stream else { return };
        while let Some((_, errand)) = self.errands.pop_front_if(|(packets, _)| *packets <= self.packets_done) {
            errand(stream);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    fn run_packet(progress: &mut Progress) -> Arc<Timeline> {
        let (stream, after) = progress.begin_packet(Arc::default());
        progress.end_packet(stream);
        after
    }

    #[test]
    fn a_packet_is_ordered_after_what_the_host_had_seen_at_its_own_ring() {
        let mut progress = Progress::new();
        let seen: [Arc<Timeline>; 3] = Default::default();
        progress.add_ring(2, seen[0].clone());
        // The doorbell is rung again with no new packet.
        progress.add_ring(2, seen[1].clone());
        progress.add_ring(3, seen[2].clone());
        for ring in [Some(0), Some(0), Some(2), None] {
            let after = run_packet(&mut progress);
            assert_eq!(seen.iter().position(|seen| Arc::ptr_eq(seen, &after)), ring);
        }
    }

    #[test]
    fn an_errand_is_done_after_its_packet_and_never_during_one() {
        let mut progress = Progress::new();
        let (sender, done) = channel();
        let errand = |name: &'static str| -> Errand {
            let sender = sender.clone();
            Box::new(move |_| sender.send(name).unwrap())
        };
        let done = || done.try_iter().collect::<Vec<_>>();
        progress.add_errand(2, errand("second"));
        progress.add_errand(1, errand("first"));
        assert!(done().is_empty());
        run_packet(&mut progress);
        progress.add_errand(1, errand("late"));
        assert_eq!(done(), ["first", "late"]);
        let (stream, _) = progress.begin_packet(Arc::default());
        progress.add_errand(1, errand("later"));
        assert!(done().is_empty());
        progress.end_packet(stream);
        assert_eq!(done(), ["later", "second"]);
    }
}
