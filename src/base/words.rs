//! Formats figures and lists for use in a sentence.

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// Uses at most two units: `412 ms`, `3.2 s`, `4 min 10 s`, `2 d 3 h`.
pub fn duration(duration: Duration) -> String {
    let seconds = duration.as_secs();
    let pair = |large: u64, large_unit, small: u64, small_unit| match seconds % large / small {
        0 => format!("{} {large_unit}", seconds / large),
        rest => format!("{} {large_unit} {rest} {small_unit}", seconds / large),
    };
    match seconds {
        0 if duration.is_zero() => "0 s".to_owned(),
        0 => format!("{} ms", duration.as_millis()),
        1..60 => format!("{} s", (duration.as_millis() / 100) as f64 / 10.0),
        60..3600 => pair(60, "min", 1, "s"),
        3600..86400 => pair(3600, "h", 60, "min"),
        _ => pair(86400, "d", 3600, "h"),
    }
}

/// The time from `start` to `end`, or zero where two clocks disagree.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

pub fn moment(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Gives `1 restart` or `2 restarts`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    let number = number.into();
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Puts each item in backticks, and joins them with commas.
pub fn quoted(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| format!("`{item}`")).collect::<Vec<_>>().join(", ")
}

/// Like `quoted`, but it shows only the first five items.
pub fn some_of(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first = quoted(items.by_ref().take(5));
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// Quotes one word of a command, so that a person can paste it into a shell.
pub fn shell_word(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}

/// The name by which a unit variant is stored and typed.
pub fn name_of(variant: impl serde::Serialize) -> String {
    serde_plain::to_string(&variant).expect("a unit variant")
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    (candidates.into_iter())
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Cuts text from outside to a length that a person will read.
pub fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Escapes control characters. A job's name or an error's text must not be able to move the cursor,
/// or to reorder or forge a line.
pub fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            inert.extend(character.escape_default());
        } else {
            inert.push(character);
        }
    }
    inert
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\nerror: ß\u{202e}"), r"a\u{1b}[2J\nerror: ß\u{202e}");
    }

    #[test]
    fn durations_keep_two_units() {
        let shown = [0, 412, 3_250, 30_000, 250_000, 3_600_000, 183_600_000]
            .map(|ms| duration(Duration::from_millis(ms)));
        assert_eq!(shown, ["0 s", "412 ms", "3.2 s", "30 s", "4 min 10 s", "1 h", "2 d 3 h"]);
    }

    #[test]
    fn only_a_likely_slip_is_suggested() {
        assert_eq!(nearest("entryClass", ["args", "entry-class"]), Some("entry-class"));
        assert_eq!(nearest("zebra", ["args", "entry-class"]), None);
    }
}
