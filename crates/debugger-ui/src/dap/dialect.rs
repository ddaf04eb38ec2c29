//! How a client counts lines and columns, and names files. The debugger counts from 1, and uses paths.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::Value;

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The arguments of `initialize`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dialect {
    lines_start_at1: Option<bool>,
    columns_start_at1: Option<bool>,
    path_format: Option<String>,
}

impl Dialect {
    pub fn read(&self, arguments: &mut Value) {
        self.translate(arguments, 1, &|uri| {
            let path = uri.strip_prefix("file://")?;
            Some(percent_decode_str(&path[path.find('/')?..]).decode_utf8_lossy().into())
        });
    }

    pub fn write(&self, message: &mut Value) {
        self.translate(message, -1, &|path| {
            path.starts_with('/').then(|| format!("file://{}", utf8_percent_encode(path, ESCAPED_IN_PATHS)))
        });
    }

    /// These fields mean the same in every message that has them.
    fn translate(&self, value: &mut Value, step: i64, convert: &dyn Fn(&str) -> Option<String>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| self.translate(item, step, convert)),
            Value::Object(fields) => {
                for (name, field) in fields {
                    let counts_from_0 = match &**name {
                        "line" => self.lines_start_at1 == Some(false),
                        "column" => self.columns_start_at1 == Some(false),
                        _ => false,
                    };
                    let is_uri = name == "path" && self.path_format.as_deref() == Some("uri");
                    if let Some(number) = field.as_i64().filter(|_| counts_from_0) {
                        *field = number.saturating_add(step).max(0).into();
                    } else if let Some(converted) = field.as_str().filter(|_| is_uri).and_then(convert) {
                        *field = converted.into();
                    } else {
                        self.translate(field, step, convert);
                    }
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_clients_lines_and_uris_go_there_and_back() {
        let dialect: Dialect = serde_json::from_value(json!({"linesStartAt1": false, "pathFormat": "uri"})).unwrap();
        let theirs = json!({"source": {"path": "file:///my%20work/k.cl"}, "breakpoints": [{"line": 0, "column": 3}]});
        let mut message = theirs.clone();
        dialect.read(&mut message);
        assert_eq!(message, json!({"source": {"path": "/my work/k.cl"}, "breakpoints": [{"line": 1, "column": 3}]}));
        dialect.write(&mut message);
        assert_eq!(message, theirs);
    }
}
