//! `umr -cpc`: the compute queues that are mapped to the hardware. It lists no waves.

use wavetrap_model::Queue;

use crate::collector::Collector;
use crate::formats::Reader;
use crate::scan::{decimal_after, hex_after, leading_decimal};

#[derive(Default)]
pub struct Queues {
    queue: Option<Queue>,
}

impl Reader for Queues {
    fn name(&self) -> &'static str {
        "umr -cpc"
    }

    fn take(&mut self, line: &str, out: &mut Collector) -> Option<()> {
        if line.starts_with("Pipe ") {
            let pipe: u32 = decimal_after(line, "Pipe")?;
            let number: u32 = decimal_after(line, "Queue")?;
            let vmid = Some(decimal_after(line, "VMID")?);
            self.finish(out);
            self.queue = Some(Queue { name: format!("pipe {pipe} queue {number}"), vmid, ..Queue::default() });
            return Some(());
        }
        if let Some(engine) = line.strip_prefix("ME ").and_then(leading_decimal::<u32>).filter(|_| self.queue.is_some())
        {
            // Each pipe's queues come before the line that names their micro engine.
            self.finish(out);
            let unnamed = out.snapshot.queues.iter_mut().rev().take_while(|queue| queue.name.starts_with("pipe "));
            unnamed.for_each(|queue| queue.name = format!("ME {} {}", engine.0, queue.name));
            return Some(());
        }
        let queue = self.queue.as_mut()?;
        match line.split(' ').next()? {
            "PQ" if line.contains("RPTR_ADDR") => {
                queue.read_pointer = hex_after(line, "RPTR ");
                queue.write_pointer = hex_after(line, "WPTR ");
            }
            "MQD" => queue.aql = hex_after(line, "AQL_CONTROL").map(|control| control & 1 == 1),
            "EOP" | "SAVE" | "IB" => {}
            _ => return None,
        }
        Some(())
    }

    fn finish(&mut self, out: &mut Collector) {
        out.snapshot.queues.extend(self.queue.take());
    }
}
