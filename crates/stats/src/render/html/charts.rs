//! Step curves as inline SVG: occupancy against each resource, and live registers along the code.

use std::io::{self, Write};

use crate::code::Function;
use crate::hardware::{MAX_GROUP_SIZE, MAX_SGPRS};
use crate::kernel::KernelStats;
use crate::occupancy::Demand;

const HEIGHT: f64 = 170.0;
const LEFT: f64 = 34.0;
const RIGHT: f64 = 22.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 22.0;

struct Chart {
    width: f64,
    x_end: u32,
    y_end: u32,
}

impl Chart {
    fn x(&self, value: u32) -> f64 {
        LEFT + (self.width - LEFT - RIGHT) * f64::from(value.min(self.x_end)) / f64::from(self.x_end.max(1))
    }

    fn y(&self, value: f64) -> f64 {
        HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * value / f64::from(self.y_end.max(1))
    }

    fn open(&self, out: &mut dyn Write, class: &str, caption: &str) -> io::Result<()> {
        write!(out, "<figure class=\"{class}\"><figcaption>{caption}</figcaption>")?;
        write!(out, "<svg viewBox=\"0 0 {} {HEIGHT}\" role=\"img\">", self.width)?;
        for value in [0, self.y_end / 2, self.y_end] {
            let y = self.y(value.into());
            write!(out, "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{:.1}\"/>", self.x(self.x_end))?;
            write!(out, "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{value}</text>", LEFT - 6.0, y + 4.0)?;
        }
        (0..=4).map(|quarter| self.x_end * quarter / 4).try_for_each(|value| {
            write!(out, "<text x=\"{:.1}\" y=\"{}\" text-anchor=\"middle\">{value}</text>", self.x(value), HEIGHT - 5.0)
        })
    }

    /// Each level holds from the previous point up to its own.
    fn steps(&self, out: &mut dyn Write, class: &str, points: impl Iterator<Item = (u32, f64)>) -> io::Result<()> {
        write!(out, "<path class=\"{class}\" d=\"")?;
        let mut points = points.peekable();
        write!(out, "M{LEFT} {:.1}", self.y(points.peek().map_or(0.0, |(_, level)| *level)))?;
        while let Some((x, level)) = points.next() {
            match points.peek() {
                Some(&(_, next)) if next == level => {}
                Some(&(_, next)) => write!(out, "H{:.1}V{:.1}", self.x(x), self.y(next))?,
                None => write!(out, "H{:.1}", self.x(x))?,
            }
        }
        write!(out, "\"/>")
    }

    fn close_with_mark(&self, out: &mut dyn Write, x: u32, y: f64) -> io::Result<()> {
        writeln!(out, "<circle cx=\"{:.1}\" cy=\"{:.1}\" r=\"4.5\"/></svg></figure>", self.x(x), self.y(y))
    }
}

pub(super) fn write_occupancy_curves(out: &mut dyn Write, kernel: &KernelStats) -> io::Result<()> {
    let hardware = kernel.hardware;
    let used = kernel.used;
    type Field = fn(&mut Demand) -> &mut u32;
    let axes: [(&str, u32, u32, Field); 4] = [
        ("vector registers", hardware.max_vector_registers(), 4, |demand| &mut demand.vector_registers),
        ("LDS bytes", hardware.target.max_lds_bytes(), hardware.lds_granule(), |demand| &mut demand.lds_bytes),
        ("work-group size", MAX_GROUP_SIZE, hardware.lanes(), |demand| &mut demand.group_size),
        ("SGPRs", MAX_SGPRS, 4, |demand| &mut demand.sgprs),
    ];
    writeln!(out, "<h3>Waves per SIMD, if one thing changed and the kernel were rebuilt</h3><div class=\"curves\">")?;
    for (name, end, step, field) in axes.into_iter().take(if hardware.is_rdna() { 3 } else { 4 }) {
        let waves_with = |value| {
            let mut demand = used;
            *field(&mut demand) = value;
            hardware.resident_waves(demand).get()
        };
        let chart = Chart { width: 300.0, x_end: end, y_end: hardware.waves_per_simd() };
        let now = *field(&mut { used });
        chart.open(out, "curve", &format!("{name}: now {now}"))?;
        chart.steps(out, "first", (step..=end).step_by(step as usize).map(|value| (value, waves_with(value))))?;
        chart.close_with_mark(out, now, waves_with(now))?;
    }
    writeln!(out, "</div>")
}

pub(super) fn write_pressure(out: &mut dyn Write, function: &Function) -> io::Result<()> {
    /// Long code is drawn with the highest count of each stretch.
    const MOST_POINTS: usize = 1200;
    let peak = &function.peak;
    let length = function.instructions.len();
    let y_end = u32::from(peak.live.vector().max(peak.sgprs)).next_multiple_of(8);
    let chart = Chart { width: 1160.0, x_end: length as u32, y_end };
    let legend = "Live <b class=\"first\">vector</b> and <b class=\"second\">scalar</b> registers, by instruction";
    chart.open(out, "pressure", legend)?;
    let stretch = length.div_ceil(MOST_POINTS);
    for (class, is_vector) in [("second", false), ("first", true)] {
        let points = function.instructions.chunks(stretch).zip(1..).map(|(chunk, number)| {
            let counts = chunk.iter().map(|listed| if is_vector { listed.live.vector() } else { listed.live.sgprs });
            (number * stretch as u32, counts.max().unwrap_or(0).into())
        });
        chart.steps(out, class, points)?;
    }
    chart.close_with_mark(out, peak.index as u32, peak.live.vector().into())
}
