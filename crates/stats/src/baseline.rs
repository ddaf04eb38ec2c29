//! The figures of one build by target and demangled name, and the file that keeps them.
//!
//! The file is sorted CSV, so that it reads well in a review. The JSON and CSV that `stats` prints serve as well.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use wavetrap_files::Content;
use wavetrap_model::JSON_VERSION;

use crate::error::Error;
use crate::kernel::{KernelStats, Launch};
use crate::occupancy::WavesPerSimd;
use crate::scan::Scan;
use crate::select::Filter;
use crate::tables::{Column, Table, decode, guarded, optional, write_row};

const TITLE: &str = "wavetrap baseline version";
const VERSION: u32 = 1;
const NAME: Column = &["name"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Figures {
    pub vgprs: Option<u32>,
    pub agprs: Option<u32>,
    pub sgprs: Option<u32>,
    pub lds_bytes: Option<u32>,
    pub scratch_bytes: Option<u32>,
    pub vgpr_spills: Option<u32>,
    pub sgpr_spills: Option<u32>,
    pub compiler_occupancy: Option<u32>,
    pub waves_per_simd: Option<WavesPerSimd>,
}

impl Figures {
    pub const NAMES: [&str; 9] = [
        "vgprs",
        "agprs",
        "sgprs",
        "lds_bytes",
        "scratch_bytes",
        "vgpr_spills",
        "sgpr_spills",
        "compiler_occupancy",
        "waves_per_simd",
    ];

    fn of(kernel: &KernelStats) -> Figures {
        Figures {
            vgprs: Some(kernel.vgprs),
            agprs: kernel.agprs,
            sgprs: kernel.sgprs,
            lds_bytes: Some(kernel.lds_bytes),
            scratch_bytes: Some(kernel.scratch_bytes),
            vgpr_spills: kernel.vgpr_spills,
            sgpr_spills: kernel.sgpr_spills,
            compiler_occupancy: Some(kernel.occupancy.compiler),
            waves_per_simd: Some(kernel.occupancy.waves_per_simd),
        }
    }

    /// In the order of [`Self::NAMES`].
    pub fn values(&self) -> [Option<f64>; 9] {
        let Figures { vgprs, agprs, sgprs, lds_bytes, scratch_bytes, vgpr_spills, sgpr_spills, .. } = *self;
        let counts = [vgprs, agprs, sgprs, lds_bytes, scratch_bytes, vgpr_spills, sgpr_spills, self.compiler_occupancy];
        std::array::from_fn(|index| match counts.get(index) {
            Some(count) => count.map(f64::from),
            None => self.waves_per_simd.map(WavesPerSimd::get),
        })
    }

    fn worst(self, other: Figures) -> Figures {
        fn least<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
            a.into_iter().chain(b).min()
        }
        Figures {
            vgprs: self.vgprs.max(other.vgprs),
            agprs: self.agprs.max(other.agprs),
            sgprs: self.sgprs.max(other.sgprs),
            lds_bytes: self.lds_bytes.max(other.lds_bytes),
            scratch_bytes: self.scratch_bytes.max(other.scratch_bytes),
            vgpr_spills: self.vgpr_spills.max(other.vgpr_spills),
            sgpr_spills: self.sgpr_spills.max(other.sgpr_spills),
            compiler_occupancy: least(self.compiler_occupancy, other.compiler_occupancy),
            waves_per_simd: least(self.waves_per_simd, other.waves_per_simd),
        }
    }
}

/// Kernels that share a name and a processor, as Triton's variants do, count as one with the worst of each figure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Baseline {
    /// By demangled name, then processor.
    pub kernels: BTreeMap<(String, String), Figures>,
}

impl Baseline {
    pub fn of(kernels: &[KernelStats]) -> Baseline {
        let mut baseline = Baseline::default();
        kernels
            .iter()
            .for_each(|kernel| baseline.add(&kernel.name.demangled, kernel.target().name(), Figures::of(kernel)));
        baseline
    }

    fn add(&mut self, name: &str, target: &str, figures: Figures) {
        let processor = target.split(':').next().unwrap_or(target).to_ascii_lowercase();
        let key = (wavetrap_code::stable_name(wavetrap_report::clean(name).trim()).into_owned(), processor);
        self.kernels.entry(key).and_modify(|known| *known = known.worst(figures)).or_insert(figures);
    }

    /// Takes out what the filter does not take.
    pub fn split_off_others(&mut self, filter: &Filter) -> Baseline {
        let processors = filter.targets.iter().filter_map(|target| target.split(':').next().map(String::from));
        let names = filter.names.iter().map(|name| wavetrap_code::demangle(name).into_owned());
        let filter = Filter { names: names.collect(), targets: processors.collect() };
        let is_other = |(name, target): &(String, String), _: &mut Figures| {
            !(filter.takes_name(name, "") && filter.takes_target(target))
        };
        Baseline { kernels: self.kernels.extract_if(.., is_other).collect() }
    }

    pub fn read(path: &Path) -> Result<Baseline, Error> {
        let content = Content::of(path).map_err(|cause| Error::new(path, cause))?;
        Baseline::parse(&content).map_err(|cause| Error::new(path, cause))
    }

    /// One side of a comparison: a build or a saved file. A build with damage would seem to have lost kernels.
    pub fn of_path(path: &Path, filter: &Filter, launch: Launch) -> Result<Baseline, Error> {
        let mut scan = Scan::default();
        if path.is_dir() {
            scan = Scan::of(&[path.to_owned()], filter, launch);
        } else {
            let content = Content::of(path).map_err(|cause| Error::new(path, cause))?;
            let start = decode(&content[..content.len().min(1 << 16)]).unwrap_or_default();
            if start.trim_start().starts_with('{') || !start.contains('\0') && Table::find(&start, NAME).is_some() {
                let mut saved = Baseline::parse(&content).map_err(|cause| Error::new(path, cause))?;
                saved.split_off_others(filter);
                return Ok(saved);
            }
            scan.content(path, content, filter, launch)?;
        }
        scan.failures.into_iter().chain(scan.damage).next().map_or_else(|| Ok(Baseline::of(&scan.kernels)), Err)
    }

    pub fn parse(bytes: &[u8]) -> Result<Baseline, String> {
        let text = decode(bytes)?;
        if let Some(line) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
            return Err(format!("line {} starts a merge conflict; resolve it, or write a new baseline", line + 1));
        }
        if text.trim_start().starts_with('{') { Baseline::parse_json(&text) } else { Baseline::parse_csv(&text) }
    }

    fn parse_csv(text: &str) -> Result<Baseline, String> {
        let mut table = Table::find(text, NAME).ok_or("this is not a baseline: no row names the columns")?;
        let stated = table.above_header.iter().find_map(|row| row.split_once(TITLE)?.1.trim().parse::<u32>().ok());
        if let Some(version) = stated.filter(|&version| version != VERSION) {
            return Err(format!(
                "this baseline has version {version}, and this wavetrap reads {VERSION}; update wavetrap"
            ));
        }
        let needed = |column: Column, title: &str| {
            table.column(column).ok_or_else(|| format!("the column {title} is missing, so nothing could be compared"))
        };
        let name = needed(NAME, "name")?;
        let target = needed(&["target"], "target")?;
        let spills = [needed(&["vgprspills"], "vgpr_spills")?, needed(&["sgprspills"], "sgpr_spills")?];
        let waves = needed(&["wavespersimd"], "waves_per_simd")?;
        let others: [Column; 6] =
            [&["vgprs"], &["agprs"], &["sgprs"], &["ldsbytes"], &["scratchbytes"], &["compileroccupancy"]];
        let [vgprs, agprs, sgprs, lds, scratch, compiler] = others.map(|column| table.column(column));
        let calls = table.column(&["calls"]);
        let mut baseline = Baseline::default();
        table.for_each_row(|row| {
            let waves = row.small_decimal(Some(waves))?;
            // A profiler's file can leave the occupancy unknown.
            let lacks_waves = waves.is_none() && row.whole::<u64>(calls)?.is_none();
            if row.text(name).is_empty() || !row.text(target).to_ascii_lowercase().starts_with("gfx") || lacks_waves {
                return Err(
                    "a kernel needs a name, a target and waves_per_simd; remove other rows, such as totals".into()
                );
            }
            let figures = Figures {
                vgprs: row.whole(vgprs)?,
                agprs: row.whole(agprs)?,
                sgprs: row.whole(sgprs)?,
                lds_bytes: row.whole(lds)?,
                scratch_bytes: row.whole(scratch)?,
                vgpr_spills: row.whole(Some(spills[0]))?,
                sgpr_spills: row.whole(Some(spills[1]))?,
                compiler_occupancy: row.whole(compiler)?,
                waves_per_simd: waves.map(WavesPerSimd::nearest),
            };
            baseline.add(row.text(name), row.text(target), figures);
            Ok(())
        })?;
        Ok(baseline)
    }

    fn parse_json(text: &str) -> Result<Baseline, String> {
        #[derive(Deserialize)]
        struct Document {
            version: u32,
            kernels: Vec<Kernel>,
        }
        #[derive(Deserialize)]
        struct Kernel {
            name: String,
            target: String,
            vgprs: Option<u32>,
            agprs: Option<u32>,
            sgprs: Option<u32>,
            lds_bytes: Option<u32>,
            scratch_bytes: Option<u32>,
            vgpr_spills: Option<u32>,
            sgpr_spills: Option<u32>,
            #[serde(deserialize_with = "Option::deserialize")]
            occupancy: Option<Occupancy>,
        }
        #[derive(Deserialize)]
        struct Occupancy {
            compiler: Option<u32>,
            waves_per_simd: f64,
        }
        let document: Document =
            serde_json::from_str(text).map_err(|cause| format!("this is not the JSON of `wavetrap stats`: {cause}"))?;
        if document.version != JSON_VERSION {
            return Err(format!("this file has version {}, which needs a newer wavetrap", document.version));
        }
        let mut baseline = Baseline::default();
        for kernel in document.kernels {
            let Kernel { vgprs, agprs, sgprs, lds_bytes, scratch_bytes, vgpr_spills, sgpr_spills, .. } = kernel;
            let figures = Figures {
                vgprs,
                agprs,
                sgprs,
                lds_bytes,
                scratch_bytes,
                vgpr_spills,
                sgpr_spills,
                compiler_occupancy: kernel.occupancy.as_ref().and_then(|occupancy| occupancy.compiler),
                waves_per_simd: kernel.occupancy.map(|occupancy| WavesPerSimd::nearest(occupancy.waves_per_simd)),
            };
            baseline.add(&kernel.name, &kernel.target, figures);
        }
        Ok(baseline)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# {TITLE} {VERSION}")?;
        write_row(out, ["name", "target"].into_iter().chain(Figures::NAMES))?;
        self.kernels.iter().try_for_each(|((name, target), figures)| {
            let key = [name, target].map(|text| guarded(text).into_owned());
            write_row(out, key.into_iter().chain(figures.values().map(optional)))
        })
    }
}
