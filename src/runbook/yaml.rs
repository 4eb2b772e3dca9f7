//! YAML text to keys, and the parser's errors in a runbook's terms.

use serde_saphyr::{Error, Location, UserMessageFormatter};

use super::file::File;
use crate::base::{Problem, words};

pub fn parse(text: &str) -> Result<File, (Problem, Option<Location>)> {
    let options = serde_saphyr::options! {
        // `null` and `~` are arguments like any other.
        null_as_string: true,
        // An unquoted `!x` would otherwise vanish from an argument list.
        reject_unsupported_tags: true,
        // A quoted line could hold a password.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| (explain(error.original_error()), error.location()))
}

fn explain(error: &Error) -> Problem {
    match error {
        Error::SerdeUnknownField { field, expected, .. } => {
            let hint = match words::nearest(field, expected.iter().copied()) {
                Some(key) => format!("did you mean `{key}`?"),
                None => "check its indentation: `flinkup schema` lists every key".to_owned(),
            };
            Problem::new(format!("unknown key `{field}`")).hint(hint)
        }
        Error::DuplicateMappingKey { key: Some(key), .. } => {
            Problem::new(format!("the key `{key}` is repeated")).hint("keep one of the two")
        }
        Error::SerdeMissingField { field, .. } => {
            Problem::new(format!("the key `{field}` is missing"))
        }
        Error::Unexpected { expected, .. } if expected.contains("sequence") => {
            Problem::new("a list is expected here")
                .hint("write each item on its own, as in `[--topic, orders]`: no shell splits them")
        }
        Error::Unexpected { expected, .. } if expected.contains("mapping") => {
            Problem::new("keys and values are expected here")
        }
        Error::Unexpected { .. } => Problem::new("a single value is expected here")
            .hint("put quotes around text that holds `: ` or starts with `{` or `[`"),
        Error::UnsupportedTag { .. } => Problem::new("YAML takes this for a tag")
            .hint("put quotes around text that starts with `!`"),
        Error::MultipleDocuments { .. } => {
            Problem::new("a second document starts here").hint("give each job a runbook of its own")
        }
        Error::Eof { .. } => Problem::new("the runbook is empty"),
        other => {
            use serde_saphyr::MessageFormatter;
            Problem::new("this is not valid YAML")
                .detail(UserMessageFormatter.format_message(other))
                .hint(
                    "indent with spaces, and put quotes around `${...}` inside `[...]` or `{...}`",
                )
        }
    }
}
