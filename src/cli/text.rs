//! Formats and writes text for a terminal or a log.

use std::io::{self, Write};

use console::{Style, Term, measure_text_width};

use crate::base::words::inert;

/// Unless `--verbose` is given, a longer list is cut short.
pub const LONGEST_LIST: usize = 8;

/// Where text is going, which decides its colours and its width.
#[derive(Clone, Copy)]
pub enum OutputStream {
    Out,
    Err,
}

impl OutputStream {
    pub fn style(self) -> Style {
        match self {
            Self::Out => Style::new().for_stdout(),
            Self::Err => Style::new().for_stderr(),
        }
    }

    pub fn is_terminal(self) -> bool {
        self.terminal().is_term()
    }

    fn terminal(self) -> Term {
        match self {
            Self::Out => Term::stdout(),
            Self::Err => Term::stderr(),
        }
    }

    /// Prints `head`, and wraps `text` next to it. A log gets one line, so that it can be searched.
    pub fn hang(self, head: &str, text: &str) -> String {
        let (text, indent) = (inert(text), measure_text_width(head));
        let Some((_, columns)) = self.terminal().size_checked() else {
            return format!("{head}{text}\n");
        };
        // Words stay whole, since many are paths and ids that someone will copy.
        let options = textwrap::Options::new(usize::from(columns).saturating_sub(indent).max(30))
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        format!("{head}{}\n", textwrap::wrap(&text, options).join(&format!("\n{:indent$}", "")))
    }
}

/// The first items of a list, and a last line that says how many `things` are left out.
pub fn first_lines(all: &[String], is_verbose: bool, things: &str) -> Vec<String> {
    if is_verbose || all.len() <= LONGEST_LIST + 1 {
        return all.to_vec();
    }
    let more = format!("and {} more {things} (`--verbose` lists them)", all.len() - LONGEST_LIST);
    all.iter().take(LONGEST_LIST).cloned().chain([more]).collect()
}

/// Returns false, and says why, if the text is lost. A reader that has closed its pipe, as `head`
/// does, has all that it wants.
pub fn to_stdout(text: &str) -> bool {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            to_stderr(&format!("error: cannot write the result to stdout: {error}\n"));
            false
        }
        _ => true,
    }
}

/// An error is dropped: a closed pipe or terminal must not end a run.
pub fn to_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
