//! Goes through files and folders, and makes one report of all their code.

use std::fmt::Display;
use std::io;
use std::path::Path;

use wavetrap_checks::{Locator, Suppressions};
use wavetrap_code::{Image, code_or_archives, find_images};
use wavetrap_files::{Content, files_below};
use wavetrap_machine::Memory;
use wavetrap_model::{Gaps, Linted, Report};
use wavetrap_stats::Filter;

use crate::causes::Causes;
use crate::object;

pub struct Options {
    pub filter: Filter,
    pub suppressions: Suppressions,
    /// Adds the hazards that only LLVM asks for.
    pub is_strict: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Code(#[from] wavetrap_code::Error),
    #[error("no file in this folder holds AMD GPU code")]
    EmptyFolder,
}

pub struct Linter {
    options: Options,
    locator: Locator,
    causes: Causes,
    linted: Linted,
    gaps: Gaps,
}

impl Linter {
    pub fn new(options: Options) -> Linter {
        let locator = Locator::new(Memory::new(), &[]);
        Linter { options, locator, causes: Causes::default(), linted: Linted::default(), gaps: Gaps::default() }
    }

    /// A file or a folder. It is an error if there is no GPU code at all. Code that cannot be read is a gap in the report.
    pub fn check(&mut self, path: &Path) -> Result<(), Error> {
        if !path.is_dir() {
            let content = code_or_archives(Content::of(path)?, path)?;
            let has_code = self.check_file(path, &content);
            return if has_code { Ok(()) } else { Err(wavetrap_code::Error::no_gpu_code(&content).into()) };
        }
        let mut has_code = false;
        for file in files_below(path) {
            match file.and_then(|path| Ok((Content::of(&path).map_err(|cause| (path.clone(), cause))?, path))) {
                Ok((content, path)) => has_code |= self.check_file(&path, &content),
                Err((path, cause)) => self.leave_out(&path, &cause),
            }
        }
        if has_code { Ok(()) } else { Err(Error::EmptyFolder) }
    }

    /// Puts a gap into the report.
    pub fn leave_out(&mut self, path: &Path, cause: &dyn Display) {
        self.gaps.add(format!("{} was not checked: {cause}", path.display()), 1);
    }

    /// Gives whether it has any code object, even a damaged one.
    fn check_file(&mut self, path: &Path, content: &[u8]) -> bool {
        let mut has_code = false;
        for image in find_images(content) {
            has_code = true;
            if let Err(cause) = image.and_then(|image| self.check_image(path, image)) {
                self.gaps.add(format!("a code object in {} was not checked: {cause}", path.display()), 1);
            }
        }
        has_code
    }

    fn check_image(&mut self, path: &Path, image: Image) -> Result<(), wavetrap_code::Error> {
        let Options { filter, suppressions, is_strict } = &self.options;
        if !filter.takes_target(&image.target_id) {
            return Ok(());
        }
        let code = image.parse()?;
        let is_chosen = |kernel: &&wavetrap_code::Kernel| {
            filter.names.is_empty() || filter.takes_name(kernel.demangled_name(), &kernel.name)
        };
        let kernels: Vec<_> = code.kernels().iter().filter(is_chosen).collect();
        let outcome = object::check(&code, &kernels, &self.locator, *is_strict);
        self.linted.add(outcome.linted);
        if outcome.undecodable > 0 {
            let reason = format!(
                "a function in {} can reach a word that is no instruction of {}",
                path.display(),
                code.target()
            );
            self.gaps.add(reason, outcome.undecodable);
        }
        for mut flaw in outcome.flaws {
            flaw.finding.program = Some(path.display().to_string());
            flaw.finding.notes.push(format!("this is the code for {} in {}", code.target_id(), path.display()));
            self.causes.add(flaw, suppressions);
        }
        Ok(())
    }

    pub fn into_report(self) -> Report {
        let strict = self.options.is_strict.then_some("cautious-hazards");
        Report {
            notes: Suppressions::note(self.causes.suppressed()).into_iter().collect(),
            findings: self.causes.into_findings(),
            checks: ["waits", "hazards", "registers"].into_iter().chain(strict).map(String::from).collect(),
            linted: Some(self.linted),
            gaps: self.gaps,
            directory: self.options.suppressions.directory,
            ..Report::default()
        }
    }
}
