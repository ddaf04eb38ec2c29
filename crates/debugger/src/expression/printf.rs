//! The `printf` command. As in gdb, each argument is converted to what its conversion asks for.

use super::Scope;
use super::parse::Expression;
use super::tokens::unescaped;
use crate::error::{Result, fail};
use crate::space::Space;
use crate::symbols::Kind;

/// The letter of each conversion. gdb's `%V`, a value as `output` shows it, becomes `%s` in the template.
fn conversions(template: &mut String) -> Result<Vec<char>> {
    let mut letters = Vec::new();
    let mut done = 0;
    while let Some((_, after)) = template[done..].split_once('%') {
        let mut rest = after.trim_start_matches(|c| "0123456789.-+ #'lhzjtL".contains(c)).chars();
        let letter = rest.next().ok_or("Incomplete format specifier at end of format string")?;
        done = template.len() - rest.as_str().len();
        match letter {
            '%' => {}
            letter if "diuoxXcpsfFeEgGaAV".contains(letter) => letters.push(letter),
            letter => fail!("Unrecognized format specifier '{letter}' in printf"),
        }
        if letter == 'V' {
            template.replace_range(done - 1..done, "s");
        }
    }
    Ok(letters)
}

impl Scope<'_> {
    /// The template, and each argument with its conversion, from `"FORMAT", EXPRESSION...`.
    pub fn parse_printf(&self, text: &str) -> Result<(String, Vec<(char, Expression)>)> {
        let (mut template, rest) = unescaped(text.trim().strip_prefix('"').ok_or("Bad format string")?, Some('"'));
        let rest = rest.ok_or("Bad format string, non-terminated '\"'")?.trim();
        let list = if rest.is_empty() { rest } else { rest.strip_prefix(',').ok_or("Invalid argument syntax")? };
        let letters = conversions(&mut template)?;
        match self.parse(&format!("$({list})"))? {
            Expression::Call(_, arguments) if arguments.len() == letters.len() => {
                Ok((template, letters.into_iter().zip(arguments).collect()))
            }
            _ => fail!("Wrong number of arguments for specified format-string"),
        }
    }

    pub fn printf(&self, text: &str) -> Result<String> {
        let (template, arguments) = self.parse_printf(text)?;
        let mut slots = Vec::new();
        for (letter, argument) in arguments {
            let value = self.evaluate(&argument)?;
            match letter {
                'V' => slots.extend(self.brief(&value, None).bytes().chain([0])),
                's' if matches!(value.ty.kind, Kind::Array { count: 1.., .. }) => {
                    slots.extend(self.bytes(&value)?.into_iter().take_while(|&byte| byte != 0).chain([0]));
                }
                's' => {
                    let pointer = self.decayed(value);
                    let space = if let Kind::Pointer { space, .. } = pointer.ty.kind { space } else { Space::Global };
                    let text = self.c_string(space, self.number(&pointer)?.integer() as u64, usize::MAX)?.0;
                    slots.extend(text.into_iter().chain([0]));
                }
                'f' | 'F' | 'e' | 'E' | 'g' | 'G' | 'a' | 'A' => {
                    slots.extend(self.number(&value)?.float().to_le_bytes())
                }
                _ => slots.extend((self.number(&value)?.integer() as u64).to_le_bytes()),
            }
            slots.resize(slots.len().next_multiple_of(8), 0);
        }
        Ok(String::from_utf8_lossy(&wavetrap_print::format_slots(template.as_bytes(), &slots)).into_owned())
    }
}
