//! Reads files and folders into kernel statistics.
//!
//! Files are mapped and only their symbols and notes are touched, so a library of gigabytes costs little. Whatever is
//! damaged is listed beside the result and hides nothing else. In a folder, a file without GPU code is passed over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use wavetrap_code::{CodeObject, Kernel, find_images};
use wavetrap_files::{Content, files_below};
use wavetrap_isa::op::Space;
use wavetrap_model::Capture;

use crate::code::Listing;
use crate::error::Error;
use crate::kernel::{KernelStats, Launch, Name, Origin};
use crate::rocprof::{self, Trace};
use crate::select::Filter;
use crate::triton;

#[derive(Default)]
pub struct Scan {
    pub kernels: Vec<KernelStats>,
    /// Before the filter.
    pub kernels_seen: usize,
    pub traces: Vec<Trace>,
    /// Named files that gave nothing.
    pub failures: Vec<Error>,
    /// Code objects, and files in folders, that had to be left out.
    pub damage: Vec<Error>,
    names: HashMap<String, Arc<Name>>,
    /// A pipe cannot be read again for the listings, and nor can code that was gathered from archives.
    piped: Vec<(Arc<Path>, Arc<Content>)>,
}

impl Scan {
    pub fn of(paths: &[PathBuf], filter: &Filter, launch: Launch) -> Scan {
        let mut scan = Scan::default();
        for path in paths {
            let read =
                if path.is_dir() { scan.folder(path, filter, launch) } else { scan.named_file(path, filter, launch) };
            scan.failures.extend(read.err());
        }
        scan
    }

    fn named_file(&mut self, path: &Path, filter: &Filter, launch: Launch) -> Result<(), Error> {
        let content = Content::of(path).map_err(|cause| Error::new(path, cause))?;
        self.content(path, content, filter, launch)
    }

    pub(crate) fn content(
        &mut self,
        path: &Path,
        content: Content,
        filter: &Filter,
        launch: Launch,
    ) -> Result<(), Error> {
        if Capture::is_capture_file(&content) {
            let capture = Capture::read(&content).map_err(|cause| Error::new(path, cause))?;
            let code = capture.code().map(|code| code.bytes.clone()).filter(|code| !Capture::is_capture_file(code));
            return self.content(path, Content::Read(code.unwrap_or_default()), filter, launch);
        }
        let content = wavetrap_code::code_or_archives(content, path).map_err(|cause| Error::new(path, cause))?;
        let damage_before = self.damage.len();
        if self.objects(path, &content, filter, launch) > 0 {
            if matches!(content, Content::Read(_)) {
                self.piped.push((path.into(), Arc::new(content)));
            }
            Ok(())
        } else if self.damage.len() > damage_before {
            Err(self.damage.remove(damage_before))
        } else if rocprof::is_meant(path, &content) {
            self.traces.push(Trace::read(path, &content)?);
            Ok(())
        } else {
            Err(Error::new(path, wavetrap_code::Error::no_gpu_code(&content)))
        }
    }

    fn folder(&mut self, root: &Path, filter: &Filter, launch: Launch) -> Result<(), Error> {
        let mut objects = 0;
        for file in files_below(root) {
            match file.and_then(|path| Ok((Content::of(&path).map_err(|cause| (path.clone(), cause))?, path))) {
                Ok((content, path)) => objects += self.objects(&path, &content, filter, launch),
                Err((path, cause)) => self.damage.push(Error::new(&path, cause)),
            }
        }
        if objects == 0 {
            return Err(Error::new(root, "no file in this folder holds AMD GPU code that can be read"));
        }
        Ok(())
    }

    /// Gives the number of code objects that could be read.
    fn objects(&mut self, path: &Path, content: &[u8], filter: &Filter, launch: Launch) -> usize {
        let shared_path = Arc::<Path>::from(path);
        let mut readable = 0;
        for (index, image) in find_images(content).enumerate() {
            let found = image.and_then(|image| match image.target {
                Some(target) => Ok((image.kernels()?, target, image.target_id)),
                None => Err(wavetrap_code::Error::UnsupportedTarget(image.target_id)),
            });
            let (kernels, target, target_id) = match found {
                Ok(found) => found,
                Err(cause) => {
                    self.damage.push(Error::new(path, format!("code object {}: {cause}", index + 1)));
                    continue;
                }
            };
            readable += 1;
            self.kernels_seen += kernels.len();
            if !filter.takes_target(&target_id) {
                continue;
            }
            let origin = Arc::new(Origin { path: shared_path.clone(), image: index, target_id });
            for kernel in &kernels {
                let name = self.name(&kernel.name);
                if filter.takes_name(&name.demangled, &name.symbol) {
                    let mut stats = KernelStats::new(kernel, target, name, origin.clone(), launch);
                    if kernels.len() == 1 {
                        triton::learn_from_cache(path, &mut stats);
                    }
                    self.kernels.push(stats);
                }
            }
        }
        readable
    }

    fn name(&mut self, symbol: &str) -> Arc<Name> {
        if !self.names.contains_key(symbol) {
            self.names.insert(symbol.to_owned(), Name::of(symbol));
        }
        self.names[symbol].clone()
    }

    /// Decodes the first `most` kernels and follows their registers. This reads the files again.
    pub fn add_listings(&mut self, most: usize) {
        let count = most.min(self.kernels.len());
        self.with_code(
            |index, _| index < count,
            |stats, code, kernel| {
                stats.listing = Some(Box::new(Listing::of(code, kernel)));
            },
        );
    }

    /// Marks the profiled kernels that use LDS and have none of their own. Their metadata need not say that they take
    /// it from the launch. This reads the files again.
    pub fn find_dynamic_lds(&mut self) {
        let is_doubtful =
            |_, it: &KernelStats| it.times.is_some() && it.lds_bytes == 0 && it.launch.dynamic_lds_bytes.is_none();
        self.with_code(is_doubtful, |stats, code, kernel| {
            let functions = wavetrap_analysis::reachable(code, kernel);
            let mut accesses = functions.iter().flat_map(|function| &function.steps).filter_map(|step| step.memory());
            stats.takes_dynamic_lds |= accesses.any(|access| access.space == Space::Lds);
        });
    }

    fn with_code(
        &mut self,
        is_wanted: impl Fn(usize, &KernelStats) -> bool,
        add: fn(&mut KernelStats, &CodeObject, &Kernel),
    ) {
        let numbered = self.kernels.iter_mut().enumerate();
        let mut wanted: Vec<_> =
            numbered.filter(|(index, stats)| is_wanted(*index, stats)).map(|(_, stats)| stats).collect();
        wanted.sort_by_cached_key(|kernel| (kernel.origin.path.clone(), kernel.origin.image));
        for in_file in wanted.chunk_by_mut(|a, b| a.origin.path == b.origin.path) {
            let path = in_file[0].origin.path.clone();
            let piped = self.piped.iter().find(|(known, _)| *known == path).map(|(_, content)| content.clone());
            let content = match piped.map_or_else(|| Content::of(&path).map(Arc::new), Ok) {
                Ok(content) => content,
                Err(cause) => {
                    self.damage.push(Error::new(&path, cause));
                    continue;
                }
            };
            let mut images = find_images(&content).enumerate();
            for in_image in in_file.chunk_by_mut(|a, b| a.origin.image == b.origin.image) {
                let image = images.find(|(index, _)| *index == in_image[0].origin.image);
                match image.map(|(_, image)| image?.parse()) {
                    Some(Ok(code)) => {
                        for stats in in_image {
                            if let Some(kernel) = code.kernels().iter().find(|kernel| kernel.name == stats.name.symbol)
                            {
                                add(stats, &code, kernel);
                            }
                        }
                    }
                    Some(Err(cause)) => self.damage.push(Error::new(&path, cause)),
                    None => self.damage.push(Error::new(&path, "the file changed while it was read; try again")),
                }
            }
        }
    }
}
