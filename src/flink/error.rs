//! The ways in which a request goes wrong. They differ in what they prove.

use crate::base::Problem;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request may or may not have been carried out.
    #[error("no answer from {url}: {cause}")]
    NoAnswer { url: String, cause: String },
    /// Something in front of Flink wants credentials. This says nothing about the job.
    #[error("authentication failed at {url}: {reply}")]
    Denied { url: String, reply: String },
    /// Something answered, but not as Flink does.
    #[error("unexpected reply from {url}: {reply}")]
    Strange { url: String, reply: String },
    /// Flink itself said no.
    #[error("{cause}")]
    Flink { status: u16, cause: String },
    /// The request was never sent.
    #[error("{0}")]
    Local(String),
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = Problem::new(error.to_string());
        match error {
            Error::NoAnswer { .. } => problem.hint("check the address, and that the cluster is up"),
            Error::Flink { .. } => problem.under("Flink answered with an error"),
            Error::Denied { .. } | Error::Strange { .. } | Error::Local(_) => problem,
        }
    }
}
