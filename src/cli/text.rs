//! Text on its way to a terminal or a log.

use std::io::{self, Write};

use console::{Style, Term, measure_text_width};

use crate::base::words::inert;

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
