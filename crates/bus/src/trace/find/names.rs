//! What a signal's name says: its role in a port, or that it is a clock or a reset.
//!
//! A name is cut into lower-case words, across scopes too, so `m_axi_AWADDR`, `io_axi_aw_bits_addr`, `axi.aw.addr` and
//! `axi__aw__payload__addr` all hold the same role between a prefix and a suffix.

use crate::axi::{Channel, Field, Role};

/// What generators put between a channel and its field.
const FILLERS: [&str; 5] = ["bits", "payload", "param", "p", "chan"];
/// Other words for a field.
const SPELLINGS: [(&str, Field); 4] =
    [("address", Field::Addr), ("strobe", Field::Strb), ("vld", Field::Valid), ("rdy", Field::Ready)];
/// The number of path elements that a role can be spread over, as in `aw.payload.addr`.
const ROLE_DEPTH: usize = 3;

#[derive(Clone, Debug)]
struct Word {
    text: String,
    /// The path element that it is in, and its bytes there.
    element: usize,
    start: usize,
    end: usize,
}

fn words_in(element: usize, name: &str) -> Vec<Word> {
    let mut words: Vec<Word> = Vec::new();
    let mut previous = '_';
    for (at, letter) in name.char_indices() {
        let goes_on = previous.is_alphanumeric() && !(previous.is_lowercase() && letter.is_uppercase());
        match words.last_mut() {
            _ if !letter.is_alphanumeric() => {}
            Some(word) if goes_on => {
                word.text.push(letter.to_ascii_lowercase());
                word.end = at + letter.len_utf8();
            }
            _ => words.push(Word {
                text: letter.to_ascii_lowercase().into(),
                element,
                start: at,
                end: at + letter.len_utf8(),
            }),
        }
        previous = letter;
    }
    words.into_iter().flat_map(unglued).collect()
}

/// VHDL simulators write `axisMaster` as one lower-case word, so endings such as `master` are cut off here.
fn unglued(word: Word) -> Vec<Word> {
    let endings = ["masters", "master", "slaves", "slave", "m2s", "s2m", "mosi", "miso"];
    match endings.iter().find_map(|ending| word.text.strip_suffix(ending)).map(str::len) {
        Some(cut @ 1..) => vec![
            Word { text: word.text[..cut].into(), end: word.start + cut, ..word },
            Word { text: word.text[cut..].into(), start: word.start + cut, ..word },
        ],
        _ => vec![word],
    }
}

pub(super) fn words(name: &str) -> Vec<String> {
    words_in(0, name).into_iter().map(|word| word.text).collect()
}

/// `name` without some of its words, and the separators before them.
pub(super) fn without(name: &str, dropped: &[&str]) -> String {
    let mut name = name.to_owned();
    for word in words_in(0, &name).iter().rev().filter(|word| dropped.contains(&word.text.as_str())) {
        name.replace_range(name[..word.start].trim_end_matches('_').len()..word.end, "");
    }
    name.trim_matches('_').into()
}

/// A signal's role, and the rest of its name, which tells its port from the others.
#[derive(Debug)]
pub(super) struct Parsed {
    pub role: Role,
    /// The scopes, and then what stands before the role in its own element.
    pub prefix: Vec<String>,
    pub suffix: String,
}

pub(super) fn parse(path: &[String]) -> Option<Parsed> {
    // Most of a design's signals are ruled out here, before their path is taken apart.
    let leaf = path.last()?.to_ascii_lowercase();
    Field::ALL
        .iter()
        .map(|field| field.word())
        .chain(SPELLINGS.map(|(word, _)| word))
        .find(|word| leaf.contains(word))?;
    let first = path.len().saturating_sub(ROLE_DEPTH);
    let words: Vec<Word> = (first..path.len()).flat_map(|element| words_in(element, &path[element])).collect();
    let in_leaf = || (0..words.len()).rev().take_while(|&at| words[at].element + 1 == path.len());
    let split = |role, first: &Word, start: usize, last: &Word, end: usize| {
        let mut prefix = path[..first.element].to_vec();
        prefix.push(path[first.element][..start].into());
        Parsed { role, prefix, suffix: path[last.element][end..].into() }
    };
    let whole = in_leaf().find_map(|at| {
        let word = &words[at];
        Role::named(&word.text).map(|role| split(role, word, word.start, word, word.end))
    });
    let spread = || {
        in_leaf().find_map(|at| {
            let field = field_named(&words[at].text)?;
            let before = (0..at).rev().find(|&before| !FILLERS.contains(&words[before].text.as_str()))?;
            let channel = Channel::ALL.iter().find(|channel| channel.word() == words[before].text)?;
            let role = channel.fields().any(|known| known == field).then_some(Role(*channel, field))?;
            Some(split(role, &words[before], words[before].start, &words[at], words[at].end))
        })
    };
    // A stream whose name says so may do without the T: `axis_in_valid`, `io_axis_bits_data`.
    let bare = || {
        let at = in_leaf().find(|&at| Role::named(&format!("t{}", words[at].text)).is_some())?;
        let start = (0..at).rev().find(|&before| !FILLERS.contains(&words[before].text.as_str()))? + 1;
        let is_near = |word: &&Word| word.element >= words[start - 1].element;
        let is_stream = words[..start].iter().filter(is_near).any(|word| word.text.ends_with("axis"));
        let role = Role::named(&format!("t{}", words[at].text)).filter(|_| is_stream)?;
        Some(split(role, &words[start], words[start].start, &words[at], words[at].end))
    };
    // No separator at all, as in `MAXIGP0ARVALID` and `AWVALIDM0`.
    let glued = || {
        let word = &words[in_leaf().next()?];
        let stem = word.text.trim_end_matches(|letter: char| letter.is_ascii_digit());
        [Some(stem), stem.strip_suffix(['m', 's'])].into_iter().flatten().find_map(|stem| {
            let (start, role) = stem.char_indices().find_map(|(at, _)| Some((at, Role::named(&stem[at..])?)))?;
            Some(split(role, word, word.start + start, word, word.start + stem.len()))
        })
    };
    whole.or_else(spread).or_else(bare).or_else(glued)
}

fn field_named(word: &str) -> Option<Field> {
    Field::ALL
        .iter()
        .map(|&field| (field.word(), field))
        .chain(SPELLINGS)
        .find(|known| known.0 == word)
        .map(|known| known.1)
}

/// Words that tell a signal's direction, and so differ within one port. Each list is tried after those before it.
pub(super) const DIRECTIONS: [&[&str]; 5] = [
    &["i", "o", "pi", "po"],
    &["req", "resp", "rsp", "request", "response", "m2s", "s2m", "mosi", "miso", "ms", "sm", "fwd", "bwd"],
    &["in", "out", "input", "output"],
    &["master", "slave", "masters", "slaves", "mst", "slv", "src", "dst", "source", "sink"],
    &["m", "s"],
];

/// Whether a suffix marks a module's own copy of a signal, which need not follow the protocol.
pub(super) fn is_internal(suffix: &str) -> bool {
    const MARKS: &str =
        "reg next nxt int d q r ff dly delay delayed pipe early tmp temp prev past last pre string sync";
    let is_mark =
        |word: &String| MARKS.split(' ').any(|mark| mark == word.trim_end_matches(|c: char| c.is_ascii_digit()));
    words(suffix).iter().any(is_mark)
}

/// Splits a clock's or reset's name into the word that says so and the others.
fn control_words(name: &str, is_stem: impl Fn(&str) -> bool) -> Option<(String, Vec<String>)> {
    let mut words = words(name);
    let stem = words.remove(words.iter().rposition(|word| is_stem(word))?);
    let is_about_it = ["en", "enable", "cnt", "count", "counter", "done", "busy", "req", "sel", "locked", "period"];
    (!words.iter().any(|word| is_about_it.contains(&word.as_str()))).then_some((stem, words))
}

/// For the name of a clock, its words other than `clk`, which hint at its domain.
pub(super) fn clock_words(name: &str) -> Option<Vec<String>> {
    let is_stem =
        |word: &str| ["clk", "clock"].iter().any(|stem| word.contains(stem)) && !word.ends_with("en") || word == "ck";
    let (stem, mut words) = control_words(name, is_stem)?;
    words.extend(leftover(&stem, &["aclk", "clock", "clk", "ck"]));
    Some(words)
}

/// For the name of a reset, its other words and the level at which it is asserted.
pub(super) fn reset_words(name: &str) -> Option<(Vec<String>, u128)> {
    let is_stem = |word: &str| {
        word.contains("reset")
            || word.contains("rst")
                && !["burst", "first", "rstrb", "rstat", "rstall"].iter().any(|other| word.contains(other))
    };
    let (stem, mut words) = control_words(name, is_stem)?;
    words.extend(leftover(&stem, &["areset", "reset", "arst", "srst", "rst"]));
    let count = words.len();
    words.retain(|word| !["n", "ni", "no", "b", "l", "neg", "low", "x", "an"].contains(&word.as_str()));
    let level = u128::from(words.len() == count);
    Some((words, level))
}

/// What stands around the stem in one word: `maxigp0` in `maxigp0aclk`, `n` in `aresetn`.
fn leftover(word: &str, stems: &[&str]) -> Vec<String> {
    let around = stems.iter().find_map(|stem| word.split_once(stem));
    around
        .into_iter()
        .flat_map(|(before, after)| [before, after])
        .filter(|part| !part.is_empty())
        .map(Into::into)
        .collect()
}
