//! The flags that a challenge's files say are right.

use std::fmt;

use regex::{Regex, RegexBuilder};
use serde_json::Value;

use super::fields::{Fields, as_text};

#[derive(Clone)]
pub(crate) struct Answer {
    whole: Regex,
    literal: Option<String>,
}

/// Whether one of a challenge's answers solves it, or only all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Logic {
    #[default]
    Any,
    All,
}

impl Answer {
    /// Reads a string, or ctfcli's `type`, `content` and `data`. An error never quotes the flag.
    pub(super) fn read(entry: &Value) -> Result<Self, String> {
        let (kind, content, data) = match entry {
            Value::Object(_) => {
                let mut fields = Fields::of(entry.clone())?;
                (fields.line(&["type"])?, fields.line(&["content", "flag"])?, fields.line(&["data"])?)
            }
            scalar => (None, as_text(scalar).map(|text| text.trim().to_owned()), None),
        };
        let content = content.filter(|content| !content.is_empty()).ok_or("a flag has no content")?;
        let (pattern, literal) = match kind.map(|kind| kind.to_lowercase()).as_deref() {
            None | Some("static") => (regex::escape(&content), Some(content)),
            Some("regex") => (crate::flag::with_plain_braces(&content), None),
            Some(other) => return Err(format!("a flag has the type `{other}`; static and regex are known")),
        };
        let whole = RegexBuilder::new(&format!(r"\A(?:{pattern})\z"))
            .case_insensitive(data.is_some_and(|data| data.to_lowercase().contains("insensitive")))
            .build()
            .map_err(|error| format!("a flag's regex cannot be used: {}", crate::flag::regex_fault(&error)))?;
        Ok(Self { whole, literal })
    }

    pub(crate) fn accepts(&self, flag: &str) -> bool {
        self.whole.is_match(flag)
    }

    pub(super) fn literal(&self) -> Option<&str> {
        self.literal.as_deref()
    }
}

impl fmt::Debug for Answer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Answer(..)")
    }
}
