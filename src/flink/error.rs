//! The ways in which a request goes wrong. They differ in what they prove.

use crate::base::{Outage, Problem};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request may or may not have been carried out.
    #[error("no answer from {url}: {cause}")]
    NoAnswer { url: String, cause: String },
    /// The cluster lives only as long as its job, and is not there.
    #[error("no cluster is at {url}: {cause}")]
    Absent { url: String, cause: String },
    /// Something in front of Flink wants credentials. This says nothing about the job.
    #[error("authentication failed at {url}: {reply}")]
    Denied { url: String, reply: String, is_lasting: bool },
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

/// What TLS says, and what to do about it.
const TLS_HINTS: [(&str, &str); 6] = [
    ("UnknownIssuer", "name the certificate of the cluster's CA in `cluster.ca-file`"),
    ("CaUsedAsEndEntity", "give the cluster a certificate that is not marked as a CA's"),
    ("not valid for name", "use a host name that the certificate lists"),
    ("CertificateRequired", "set `cluster.client-cert`"),
    (
        "fatal alert",
        "check `cluster.client-cert`, and that `security.ssl.algorithms` has a suite with ECDHE and \
         GCM, which older Flinks lack by default",
    ),
    ("corrupt message", "this port does not speak TLS: use http://"),
];

impl Error {
    pub(super) fn is_not_found(&self) -> bool {
        // `/status` answers 500 for a job that it does not know.
        matches!(self, Self::Absent { .. })
            || matches!(self, Self::Flink { status, cause } if *status == 404 || cause.starts_with("FlinkJobNotFoundException"))
    }

    /// Whether waiting will not help: credentials do not come back by themselves.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Denied { is_lasting: true, .. })
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let problem = Problem::new(error.to_string());
        match error {
            Error::NoAnswer { cause, .. } => {
                let tls = TLS_HINTS.iter().find(|(sign, _)| cause.contains(sign));
                Problem { outage: Some(Outage::Silent), ..problem }.hint(
                    tls.map_or("check the address, and that the cluster is up", |(_, hint)| hint),
                )
            }
            Error::Denied { .. } => problem.hint("check or renew the credentials in `cluster`"),
            Error::Flink { .. } => problem.under("Flink answered with an error"),
            Error::Absent { .. } => Problem { outage: Some(Outage::Gone), ..problem },
            Error::Strange { .. } | Error::Local(_) => problem,
        }
    }
}
