//! A kernel argument, and how it is written on the command line.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use wavetrap_image::Sampler;

use super::element::{Element, integer};
use super::image::{ImageOptions, parse_sampler};

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    /// One number, or several for a vector or a structure. Each may have its type.
    Value(Vec<(Option<Element>, String)>),
    Buffer {
        content: Content,
        save_to: Option<PathBuf>,
    },
    Image {
        options: ImageOptions,
        content: Content,
        save_to: Option<PathBuf>,
    },
    Sampler(Sampler),
    /// Bytes of LDS.
    Lds(u32),
    /// To memory that the caller has made, or null.
    Pointer(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    File(PathBuf),
    Zeros { element: Element, shape: Vec<u64> },
}

impl Argument {
    pub fn input(&self) -> Option<&Path> {
        match self {
            Argument::Buffer { content: Content::File(path), .. }
            | Argument::Image { content: Content::File(path), .. } => Some(path),
            _ => None,
        }
    }

    pub fn output(&self) -> Option<&Path> {
        match self {
            Argument::Buffer { save_to, .. } | Argument::Image { save_to, .. } => save_to.as_deref(),
            _ => None,
        }
    }
}

impl FromStr for Argument {
    type Err = String;

    fn from_str(text: &str) -> Result<Argument, String> {
        if text == "null" {
            return Ok(Argument::Pointer(0));
        }
        if let Some(numbers) = text.split(',').map(number).collect() {
            return Ok(Argument::Value(numbers));
        }
        if let Some(words) = text.strip_prefix("sampler").filter(|rest| rest.is_empty() || rest.starts_with(',')) {
            return parse_sampler(words).map(Argument::Sampler);
        }
        let (before, buffer) = text.split_once('=').unwrap_or((text, ""));
        match ImageOptions::parse(before).transpose()?.map(|options| (options, Argument::memory(buffer))) {
            Some((options, Ok(Argument::Buffer { content, save_to }))) => {
                Ok(Argument::Image { options, content, save_to })
            }
            Some((_, Err(problem))) if buffer.contains(['[', ':']) => Err(problem),
            Some(_) => Err(format!("give the image its texels, as in `{before}=in.npy` or `{before}=f32[48,64,4]`")),
            None => Argument::memory(text),
        }
    }
}

impl Argument {
    /// A buffer, or LDS.
    fn memory(text: &str) -> Result<Argument, String> {
        // A path may have colons of its own, so the buffer's end is found by its ending.
        let lower = text.to_ascii_lowercase();
        let end = [("]:", 1), (".npy:", 4)].iter().filter_map(|(mark, length)| Some(lower.find(mark)? + length)).min();
        let (buffer, save_to) = end.map_or((text, None), |end| (&text[..end], Some(PathBuf::from(&text[end + 1..]))));
        if save_to.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
            return Err("name the file to save to after the colon, as in `f32[64]:out.npy`".into());
        }
        let Some((name, sizes)) = buffer.strip_suffix(']').and_then(|rest| rest.split_once('[')) else {
            if lower[..buffer.len()].ends_with(".npy") || Path::new(buffer).exists() {
                return Ok(Argument::Buffer { content: Content::File(buffer.into()), save_to });
            }
            return Err(
                "write a number (42, -1.5, f16:2.5), a buffer (in.npy, f32[64], f32[64]:out.npy), lds[512] or null"
                    .into(),
            );
        };
        let shape: Option<Vec<u64>> = sizes.split(',').map(|size| integer(size.trim())?.try_into().ok()).collect();
        let shape = shape.ok_or_else(|| format!("`{sizes}` is no size; write a count, as in `{name}[1024]`"))?;
        match (name, Element::from_name(name), &shape[..]) {
            ("lds", _, &[bytes]) if save_to.is_none() => Ok(Argument::Lds(bytes.try_into().unwrap_or(u32::MAX))),
            ("lds", ..) => Err("LDS has one size, in bytes, and cannot be saved".into()),
            (_, Some(element), _) => Ok(Argument::Buffer { content: Content::Zeros { element, shape }, save_to }),
            _ => Err(format!("`{name}` is no type; use {}", Element::ALL_NAMES)),
        }
    }
}

fn number(text: &str) -> Option<(Option<Element>, String)> {
    let (element, digits) = match text.trim().split_once(':') {
        Some((name, digits)) => (Some(Element::from_name(name)?), digits),
        None => (None, text.trim()),
    };
    // C's `1.5f`.
    let digits = digits.strip_suffix('f').filter(|rest| rest.contains('.')).unwrap_or(digits);
    (integer(digits).is_some() || digits.parse::<f64>().is_ok()).then(|| (element, digits.to_owned()))
}
