//! The roofline as inline SVG, with both axes in powers of ten.

use std::io::{self, Write};

use crate::roofline::Roofline;

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 52.0;
const RIGHT: f64 = 24.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 40.0;

/// From one power of ten to another.
struct Axis {
    first: i32,
    last: i32,
}

impl Axis {
    fn spanning(least: f64, most: f64) -> Axis {
        Axis { first: least.log10().floor() as i32, last: most.log10().floor() as i32 + 1 }
    }

    /// From 0 to 1.
    fn share(&self, value: f64) -> f64 {
        (value.log10() - f64::from(self.first)) / f64::from(self.last - self.first)
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let label = |power: i32| format!("{:.*}", (-power).max(0) as usize, 10f64.powi(power));
        (self.first..=self.last).map(move |power| (10f64.powi(power), label(power)))
    }
}

/// With three digits or so.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize)
}

pub(super) fn write(out: &mut dyn Write, roofline: &Roofline) -> io::Result<()> {
    let Roofline { card, peak, bandwidth, uncached, cached, .. } = *roofline;
    let ridge = peak / bandwidth;
    let across = Axis::spanning(uncached.min(ridge / 10.0), cached.max(2.0 * ridge));
    let least = 10f64.powi(across.first);
    let up = Axis::spanning(roofline.bound(least), peak);
    let x = |ratio| LEFT + (WIDTH - LEFT - RIGHT) * across.share(ratio);
    let y = |rate| HEIGHT - BOTTOM - (HEIGHT - TOP - BOTTOM) * up.share(rate);
    writeln!(out, "<h3>Roofline: a bound, not a measurement</h3><div class=\"roofline\">")?;
    write!(out, "<svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"Roofline\">")?;
    for (rate, label) in up.ticks() {
        write!(out, "<path class=\"grid\" d=\"M{LEFT} {:.1}H{}\"/>", y(rate), WIDTH - RIGHT)?;
        write!(out, "<text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{label}</text>", LEFT - 6.0, y(rate) + 4.0)?;
    }
    for (ratio, label) in across.ticks() {
        write!(out, "<text x=\"{:.1}\" y=\"{}\" text-anchor=\"middle\">{label}</text>", x(ratio), HEIGHT - 24.0)?;
    }
    write!(out, "<text x=\"4\" y=\"12\">TFLOP/s</text>")?;
    write!(out, "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">flops a byte</text>", WIDTH - RIGHT, HEIGHT - 6.0)?;
    let start = y(roofline.bound(least));
    write!(out, "<path class=\"first\" d=\"M{LEFT} {start:.1}L{:.1} {:.1}H{}\"/>", x(ridge), y(peak), WIDTH - RIGHT)?;
    let points =
        [("cached", cached, 7, "If no buffer moves twice"), ("uncached", uncached, 4, "If no cache serves any access")];
    for (class, ratio, radius, _) in points {
        let height = y(roofline.bound(ratio));
        write!(out, "<circle class=\"{class}\" cx=\"{:.1}\" cy=\"{height:.1}\" r=\"{radius}\"/>", x(ratio))?;
    }
    write!(out, "</svg><div><p>From the published peaks of the {card}: {peak} TFLOP/s of ")?;
    write!(out, "{} arithmetic, and {bandwidth:.2} TB/s of memory.</p>", roofline.arithmetic.name())?;
    for (class, ratio, _, condition) in points.into_iter().rev() {
        let limit = if ratio < ridge { "memory" } else { "arithmetic" };
        write!(out, "<p><b class=\"{class}\">&#9679;</b> {condition}: {} flops a byte, ", rounded(ratio))?;
        write!(out, "for which {limit} allows at most {} TFLOP/s.</p>", rounded(roofline.bound(ratio)))?;
    }
    writeln!(out, "</div></div>")
}
