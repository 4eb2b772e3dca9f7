//! Text on its way to a terminal or a log.

use std::io::{self, Write};

use console::{Style, Term, measure_text_width};

/// Where text is going, which decides its colours and its width.
#[derive(Clone, Copy)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn style(self) -> Style {
        match self {
            Self::Out => Style::new().for_stdout(),
            Self::Err => Style::new().for_stderr(),
        }
    }

    /// `head`, then `text` wrapped beside it. A log gets one line, so that it can be searched.
    pub fn hang(self, head: &str, text: &str) -> String {
        let (text, indent) = (inert(text), measure_text_width(head));
        let terminal = match self {
            Self::Out => Term::stdout(),
            Self::Err => Term::stderr(),
        };
        let Some((_, columns)) = terminal.size_checked() else { return format!("{head}{text}\n") };
        // Words stay whole, since many are paths and ids that someone will copy.
        let options = textwrap::Options::new(usize::from(columns).saturating_sub(indent).max(30))
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        format!("{head}{}\n", textwrap::wrap(&text, options).join(&format!("\n{:indent$}", "")))
    }
}

/// A job's name or an error's text must not move the cursor, reorder a line or forge one.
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

// Errors are dropped: a closed pipe or terminal must not end a run.

pub fn to_stdout(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_shown_and_not_obeyed() {
        assert_eq!(inert("a\x1b[2J\nerror: ß\u{202e}"), r"a\u{1b}[2J\nerror: ß\u{202e}");
    }
}
