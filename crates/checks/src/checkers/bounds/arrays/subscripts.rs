//! Reads the few forms of C that tell which array an access is for.
//!
//! A *chain* is a name with subscripts and members, as `tile[y][x].re`. clang puts a load at the chain's name or at a
//! member's, a store or an update at the operator, and an atomic function at the start of its call.

use wavetrap_isa::op::Action;

const UPDATES: [&str; 12] = ["++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Columns count bytes, from 1.
pub fn name_at(line: &str, column: u32, action: Action) -> Option<&str> {
    let (before, after) = line.split_at_checked((column as usize).checked_sub(1)?)?;
    let (word, rest) = leading_name(after);
    if let Some(operator) = UPDATES.iter().find(|&operator| after.starts_with(operator)) {
        let is_prefix = !before.trim_end().ends_with(|c| c == ']' || is_in_name(c));
        return if is_prefix { chain_at_start(&after[operator.len()..]) } else { chain_at_end(before, false) };
    }
    match action {
        Action::Store if after.starts_with('=') && !after.starts_with("==") => chain_at_end(before, false),
        // The load of `a[i] ? b[i] : c[i]` may stand for both sides, and is then put at the condition.
        Action::Load if !word.is_empty() && !rest.contains('?') => {
            chain_at_end(&line[..before.len() + word.len()], has_subscript(rest))
        }
        Action::Atomic(..) if word.contains("atom") => {
            let argument = rest.trim_start().strip_prefix('(')?.trim_start();
            let (name, rest) = leading_name(argument);
            let is_sum = !name.is_empty() && rest.trim_start().starts_with('+');
            if is_sum { Some(name) } else { chain_at_start(argument.strip_prefix('&')?) }
        }
        _ => None,
    }
}

/// And what follows it.
fn leading_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()))
}

fn has_subscript(rest: &str) -> bool {
    rest.trim_start().starts_with('[')
}

fn chain_at_start(text: &str) -> Option<&str> {
    let (name, rest) = leading_name(text.trim_start());
    (!name.is_empty() && has_subscript(rest)).then_some(name)
}

/// `is_subscripted` says that a subscript follows the text.
fn chain_at_end(mut text: &str, mut is_subscripted: bool) -> Option<&str> {
    loop {
        text = text.trim_end();
        if text.ends_with(']') {
            let mut depth = 0;
            let opens_last = |c: char| {
                depth += i32::from(c == ']') - i32::from(c == '[');
                depth == 0
            };
            text = &text[..text.rfind(opens_last)?];
            is_subscripted = true;
            continue;
        }
        let (before, name) = text.split_at(text.trim_end_matches(is_in_name).len());
        let before = before.trim_end();
        if name.is_empty() || before.ends_with("->") || before.ends_with("::") {
            return None;
        }
        match before.strip_suffix('.') {
            Some(owner) => text = owner,
            None => return is_subscripted.then_some(name),
        }
    }
}

/// In the arguments of the call with which the text starts, as `f<T>(a, b)` or `x.f(a, b)`.
pub fn names_in_call(text: &str) -> Option<Vec<String>> {
    let arguments = &text[text.find(['(', ';'])?..];
    let mut depth = 0;
    let closes_first = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    let names = arguments[..arguments.find(closes_first)?].split(|c| !is_in_name(c));
    Some(names.filter(|name| !name.is_empty()).map(String::from).collect())
}

/// Whether the text has `p = name + i` or `c ? q : &name[i]`, or unless it must point `inside`, just `p = name`.
pub fn sets_pointer_to(text: &str, name: &str, inside: bool) -> bool {
    text.match_indices(name).any(|(at, _)| {
        let before = text[..at].trim_end();
        let after = text[at + name.len()..].trim_start();
        let (before, is_pointer) = match before.strip_suffix('&') {
            Some(before) => (before, after.starts_with('[')),
            None => (before, after.starts_with(['+', '-']) || !inside && after.starts_with([';', ',', ':', ')'])),
        };
        is_pointer && before.trim_end_matches([' ', '(']).ends_with(['=', '?', ':'])
    })
}

#[cfg(test)]
mod tests {
    use wavetrap_isa::op::{Atomic, Type};

    use super::*;

    /// The `@` stands before the column.
    fn name(marked: &str, action: Action) -> Option<String> {
        name_at(&marked.replace('@', ""), marked.find('@')? as u32 + 1, action).map(String::from)
    }

    #[test]
    fn a_chain_is_found_from_each_place_that_clang_gives() {
        for marked in ["x = b[@a[i]];", "x = a[b[i]].@re;", "x = a.@row [i];", "a[b[i]][j] @+= 1;", "b[0] = @++a[i];"] {
            assert_eq!(name(marked, Action::Load).as_deref(), Some("a"), "{marked}");
        }
        assert_eq!(name("b[0] = a[b[i]].re @= 1;", Action::Store).as_deref(), Some("a"));
        for marked in ["@atomicAdd(&a[i], b[i]);", "@atomic_inc(a + i);"] {
            assert_eq!(name(marked, Action::Atomic(Atomic::Add, Type::U32)).as_deref(), Some("a"), "{marked}");
        }
    }

    #[test]
    fn anything_else_gives_no_name() {
        for marked in ["p->@a[i]", "n::@a[i]", "f().@a[i]", "@a + 1", "@a[i] ? b[i] : c[i]", "a[i] @= 1", "@(a)[i]"] {
            assert_eq!(name(marked, Action::Load), None, "{marked}");
        }
        for marked in ["b[i] = @a[i];", "a[i] @== 1", "(*a)[i] @= 1", "a @= 1", "i] @= 1"] {
            assert_eq!(name(marked, Action::Store), None, "{marked}");
        }
    }

    #[test]
    fn a_call_ends_at_its_own_parenthesis() {
        assert_eq!(names_in_call("sum<4>(a + f(i),\n n) * sum(b)").unwrap(), ["a", "f", "i", "n"]);
    }

    #[test]
    fn only_what_sets_a_pointer_counts() {
        for text in ["p = i < 8 ? a + i : b + i - 8;", "p = &b[i - 8];"] {
            assert!(sets_pointer_to(text, "b", true), "{text}");
        }
        assert!(sets_pointer_to("p = b;", "b", false) && !sets_pointer_to("p = b;", "b", true));
        assert!(!sets_pointer_to("x = b[i]; f(&b[i]); y = ab + 1; z = bb + 1;", "b", false));
    }
}
