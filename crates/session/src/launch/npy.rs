//! NumPy's `.npy` files.
//!
//! A kernel wants bytes, so any type is carried through as its description, structures and bf16 included, and the
//! data goes straight into device memory. Column-major and big-endian files are put right as they are read.

use std::io::{self, Read, Write};

use super::element::Element;

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy itself refuses headers of more than 10,000 bytes.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// As in NumPy.
const MAX_AXES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Header {
    /// As Python text: a quoted name, or a list of fields.
    description: String,
    shape: Vec<u64>,
    is_column_major: bool,
}

impl Header {
    pub fn new(element: Element, shape: Vec<u64>) -> Header {
        Header { description: format!("'{}'", element.numpy_name()), shape, is_column_major: false }
    }

    /// Leaves `file` at the first byte of the data.
    pub fn read(file: &mut impl Read) -> Result<Header, String> {
        let mut take = |count: u64| {
            let mut bytes = Vec::new();
            file.by_ref().take(count).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
            Ok::<_, String>(bytes)
        };
        let start = take(8)?;
        if !start.starts_with(MAGIC) || start.len() < 8 {
            return Err(advice_for(&[start, take(512)?].concat()).into());
        }
        let length =
            take(if start[6] == 1 { 2 } else { 4 })?.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
        if length > MAX_HEADER_BYTES {
            return Err(format!(
                "its header claims {length} bytes, and the limit is {MAX_HEADER_BYTES}; save it again"
            ));
        }
        let text = take(length)?;
        let header = Header::parse(&String::from_utf8_lossy(&text)).filter(|_| text.len() as u64 == length);
        let header = header.ok_or("its header is cut short or damaged; save it again")?;
        if header.description.contains("'|O") {
            return Err("it holds Python objects; save numbers, as with `array.astype(numpy.float32)`".into());
        } else if header.shape.len() > MAX_AXES {
            return Err(format!("it has {} axes, and the limit is {MAX_AXES}; save it again", header.shape.len()));
        }
        Ok(header)
    }

    fn parse(text: &str) -> Option<Header> {
        let text = text.replace('"', "'");
        let value = |key: &str| {
            Some(text[text.rfind(&format!("'{key}'"))? + key.len() + 2..].trim_start().strip_prefix(':')?.trim_start())
        };
        let description = value("descr")?;
        let end = if description.starts_with('[') {
            description.rfind(']')?
        } else {
            1 + description.get(1..)?.find('\'')?
        };
        let sizes = value("shape")?.strip_prefix('(')?.split_once(')')?.0.split(',').map(str::trim);
        Some(Header {
            description: description[..=end].into(),
            // Python 2 wrote long integers with an L.
            shape: sizes
                .filter(|size| !size.is_empty())
                .map(|size| size.trim_end_matches('L').parse().ok())
                .collect::<Option<_>>()?,
            is_column_major: value("fortran_order")?.starts_with("True"),
        })
    }

    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    pub fn element(&self) -> Option<Element> {
        Element::from_numpy(self.description.trim_matches('\''))
    }

    fn element_count(&self) -> Option<u64> {
        self.shape.iter().try_fold(1u64, |count, &size| count.checked_mul(size))
    }

    /// The letter and the size of a type that is no structure.
    fn simple_type(&self) -> Option<(char, u64)> {
        let mut name = self.description.strip_prefix('\'')?.trim_start_matches(['<', '>', '|', '=']).chars();
        let letter = name.next()?;
        let size = name.take_while(char::is_ascii_digit).collect::<String>().parse().ok()?;
        Some((letter, if letter == 'U' { 4u64.checked_mul(size)? } else { size }))
    }

    /// `None` for a structure, whose size is that of the rest of the file. `u64::MAX` if it cannot be counted.
    pub fn data_bytes(&self) -> Option<u64> {
        let (_, size) = self.simple_type()?;
        Some(self.element_count().and_then(|count| count.checked_mul(size)).unwrap_or(u64::MAX))
    }

    /// Makes `data` row-major and little-endian, and this header with it.
    pub fn normalise(&mut self, data: &mut [u8]) -> Result<(), String> {
        let count = self.element_count().unwrap_or(u64::MAX) as usize;
        if !data.len().is_multiple_of(count) {
            return Err("its data does not match its shape; it may be cut short, so save it again".into());
        }
        if self.description.contains("'>") {
            let (letter, size) = self.simple_type().ok_or("it has big-endian fields; convert it with `astype`")?;
            let number_bytes = match letter {
                'c' => size / 2,
                'U' => 4,
                'S' | 'a' | 'V' => 1,
                _ => size,
            };
            data.chunks_mut(number_bytes.max(1) as usize).for_each(<[u8]>::reverse);
            self.description = self.description.replace('>', "<");
        }
        if std::mem::take(&mut self.is_column_major) && !data.is_empty() {
            let size = data.len() / count;
            let columns = data.to_vec();
            for (index, element) in data.chunks_mut(size).enumerate() {
                let axes = self.shape.iter().rev().map(|&extent| extent as usize);
                let (from, _) =
                    axes.fold((0, index), |(from, rest), extent| (from * extent + rest % extent, rest / extent));
                element.copy_from_slice(&columns[from * size..][..size]);
            }
        }
        Ok(())
    }

    pub fn write(&self, out: &mut dyn Write, data: &[u8]) -> io::Result<()> {
        let sizes: String = self.shape.iter().map(|size| format!("{size},")).collect();
        let text = format!("{{'descr': {}, 'fortran_order': False, 'shape': ({sizes}), }}", self.description);
        // Version 1 is what every reader knows; version 3 allows long headers and UTF-8.
        let (version, length_bytes) = if text.len() < 60_000 && text.is_ascii() { (1, 2) } else { (3, 4) };
        let length = (8 + length_bytes + text.len() + 1).next_multiple_of(64) - 8 - length_bytes;
        out.write_all(&[MAGIC, &[version, 0], &length.to_le_bytes()[..length_bytes], text.as_bytes()].concat())?;
        writeln!(out, "{}", " ".repeat(length - text.len() - 1))?;
        out.write_all(data)
    }
}

/// For a file that is no `.npy`, from its first bytes.
fn advice_for(start: &[u8]) -> &'static str {
    const TORCH: &str = "this is a PyTorch file; save one tensor with `numpy.save(name, tensor.cpu().numpy())`";
    /// The pickled number with which `torch.save` began its files before they were zip archives.
    const OLD_TORCH: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
    let has = |part: &[u8]| start.windows(part.len()).any(|window| window == part);
    match start {
        // The first member's name follows its header.
        [b'P', b'K', ..] if has(b"/data.pkl") || has(b"/data/0") => TORCH,
        [b'P', b'K', ..] if has(b".npy") => "this is an .npz archive; save the one array with numpy.save",
        [b'P', b'K', ..] => "this is a zip archive and no .npy file; write one with numpy.save",
        [0x80, ..] if has(OLD_TORCH) => TORCH,
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => "this is a safetensors file; save one tensor with numpy.save",
        _ => "this is no .npy file; write one with numpy.save",
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn big_endian_text_keeps_the_order_of_its_characters() {
        let mut header = Header::parse("{'descr': '>U2', 'fortran_order': False, 'shape': (2,)}").unwrap();
        let points = [97u32, 98, 99, 0];
        let mut data: Vec<u8> = points.into_iter().flat_map(u32::to_be_bytes).collect();
        header.normalise(&mut data).unwrap();
        assert_eq!(data, points.map(u32::to_le_bytes).concat());
        assert_eq!(header.description, "'<U2'");
    }

    #[test]
    fn other_files_of_arrays_are_named() {
        let archive = |member: &str| [b"PK\x03\x04", &[0; 26][..], member.as_bytes()].concat();
        let refusal = |bytes: &[u8]| Header::read(&mut &bytes[..]).unwrap_err();
        assert!(refusal(&archive("model/data.pkl")).contains("PyTorch"));
        assert!(refusal(b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.").contains("PyTorch"));
        assert!(refusal(&archive("arr_0.npy")).contains(".npz"));
        assert!(refusal(b"\x40\0\0\0\0\0\0\0{\"weight\"").contains("safetensors"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_header_reads_back_and_damage_never_panics(
            shape in prop::collection::vec(0u64..5, 0..4),
            damage in prop::collection::vec((0usize..128, prop::sample::select(&b"'\"[](),:<>|9\xff\0 T"[..])), 1..4),
        ) {
            let header = Header::new(Element::from_name("f16").unwrap(), shape);
            let mut file = Vec::new();
            header.write(&mut file, &[]).unwrap();
            prop_assert_eq!(Header::read(&mut &file[..]), Ok(header));
            let length = file.len();
            damage.into_iter().for_each(|(at, byte)| file[at % length] = byte);
            if let Ok(mut header) = Header::read(&mut &file[..]) {
                let mut data = vec![0; header.data_bytes().unwrap_or(8).min(4096) as usize];
                let _ = header.normalise(&mut data);
            }
        }
    }
}
