//! The ways in which a request to Flink can fail. They are kept apart because each one proves
//! something different about whether the request took effect.

use crate::base::{Outage, Problem};

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request may or may not have been carried out.
    #[error("no answer from {url}: {cause}")]
    NoAnswer { url: String, cause: String },
    /// The cluster exists only while its job runs, and it does not exist now.
    #[error("no cluster is at {url}: {cause}")]
    Absent { url: String, cause: String },
    /// A proxy or gateway in front of Flink requires credentials. This says nothing about the job.
    #[error("authentication failed at {url}: {reply}")]
    Denied { url: String, reply: String, is_lasting: bool },
    /// A server answered, but the reply is not one that Flink would send.
    #[error("unexpected reply from {url}: {reply}")]
    UnexpectedReply { url: String, reply: String },
    /// Flink itself answered with an error.
    #[error("{cause}")]
    Flink { status: u16, cause: String },
    /// The request was never sent.
    #[error("{0}")]
    Local(String),
}

/// Fragments of TLS error messages, each with the hint to show for it.
const TLS_HINTS: [(&str, &str); 6] = [
    ("UnknownIssuer", "set `cluster.ca-file` to the certificate of the cluster's CA"),
    ("CaUsedAsEndEntity", "give the cluster a certificate that is not marked as a CA certificate"),
    ("not valid for name", "use a host name that the certificate lists"),
    ("CertificateRequired", "set `cluster.client-cert`"),
    (
        "fatal alert",
        "check `cluster.client-cert`, and that `security.ssl.algorithms` has a cipher suite with \
         ECDHE and GCM, which older Flink versions lack by default",
    ),
    ("corrupt message", "this port does not speak TLS: use http://"),
];

impl Error {
    pub(super) fn is_not_found(&self) -> bool {
        // `/status` answers 500 for a job that it does not know.
        matches!(self, Self::Absent { .. })
            || matches!(self, Self::Flink { status, cause }
                if *status == 404 || cause.starts_with("FlinkJobNotFoundException"))
    }

    /// Whether a retry is pointless. Credentials that keep being rejected do not become valid by
    /// waiting.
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
            Error::Denied { .. } => {
                problem.hint("check or renew the credentials in the runbook's `cluster` section")
            }
            // A JobManager that is exiting answers with all kinds of internal errors.
            Error::Flink { status: 500, .. } => Problem { outage: Some(Outage::Silent), ..problem }
                .under("Flink answered with an error"),
            Error::Flink { .. } => problem.under("Flink answered with an error"),
            Error::Absent { .. } => Problem { outage: Some(Outage::Gone), ..problem },
            Error::UnexpectedReply { .. } | Error::Local(_) => problem,
        }
    }
}
