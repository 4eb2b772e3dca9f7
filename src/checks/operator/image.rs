//! Checks that the images and the jars of a resource exist, and are still what they were.

use crate::checks::{Check, Finding};
use crate::image::{FetchError, ImageId};

/// What has become of the attempt to get a build from its image.
pub struct ImageEvidence {
    pub name: String,
    /// The digest of the content that was asked for.
    pub digest: Result<String, FetchError>,
    /// The name now stands for this digest, and no longer for that of the running image.
    pub moved_to: Option<String>,
    /// A file of the job that could not be had, and why.
    pub file: Option<(String, FetchError)>,
}

/// If this machine does not find the running build either, the nodes may get their images or jars
/// in another way. The absence of the new one then proves nothing.
pub fn of_new(evidence: &ImageEvidence, running: Option<&ImageEvidence>) -> Finding {
    let ImageEvidence { name, digest, file, .. } = evidence;
    let is_reachable = running.is_none_or(|old| match digest {
        Err(_) => old.digest.is_ok() || old.moved_to.is_some(),
        Ok(_) => !matches!(old.file, Some((_, FetchError::Missing))),
    });
    let check = Check::Image;
    let (what, error) = match (digest, file) {
        (Err(error), _) => (format!("the image {name}"), error),
        (_, Some((path, error))) => (path.clone(), error),
        (Ok(digest), None) => return check.pass(format!("{name} is {digest}")),
    };
    match error {
        FetchError::Missing if digest.is_err() && is_reachable => {
            check.fail(format!("the registry does not have {what}"))
        }
        FetchError::Missing if is_reachable => check.fail(format!("{what} does not exist")),
        FetchError::Missing => check.inconclusive(format!(
            "this machine finds neither {what} nor the running build, so the cluster may get both \
             from elsewhere"
        )),
        FetchError::Unavailable(cause) => check
            .inconclusive(format!("this machine cannot get {what}: {cause}"))
            .hint("give this machine access to it, or set `image-check: off` in the runbook"),
    }
}

/// Nothing about the running build refuses an upgrade, because that may be the way out of it.
pub fn of_running(evidence: &ImageEvidence) -> Option<Finding> {
    let ImageEvidence { name, digest, moved_to, file } = evidence;
    let message = match (digest, moved_to, file) {
        (Err(FetchError::Missing), ..) => format!(
            "the registry does not have the running image {name}, so a rollback can start only on \
             a node that has kept it"
        ),
        (Ok(running), Some(now), _) => {
            format!(
                "the tag of the running image has been overwritten: {name} is now {now}, and the job runs {running}"
            )
        }
        (_, _, Some((path, FetchError::Missing))) => {
            format!("{path} no longer exists, and a rollback needs it")
        }
        _ => return None,
    };
    Some(Check::Image.warn(message).about("running"))
}

/// What a rollback finds in the registry.
pub enum RecordedImage {
    Unchanged,
    /// The name stands for other content or for none. Nothing shows that the digest is gone too.
    OnlyByDigest,
    /// The name stands for other content, and the recorded content is gone.
    Replaced,
    Unknown(FetchError),
}

pub fn of_rollback(ImageId { name, digest }: &ImageId, found: &RecordedImage) -> Finding {
    let check = Check::Image;
    let hint = "push the old image again, or add `image` to the runbook's `accept` section";
    match found {
        RecordedImage::Unchanged => check.pass(format!("{name} is still {digest}")),
        RecordedImage::OnlyByDigest => check.warn(format!(
            "{name} is no longer the image that the old job ran, so flinkup names that image by \
             its digest, {digest}"
        )),
        RecordedImage::Replaced => check
            .fail(format!(
                "{name} has been overwritten, and the registry no longer has {digest}, which the \
                 old job ran"
            ))
            .hint(hint),
        RecordedImage::Unknown(FetchError::Missing) => {
            check.fail(format!("the registry no longer has {name}")).hint(hint)
        }
        RecordedImage::Unknown(FetchError::Unavailable(cause)) => check.inconclusive(format!(
            "this machine cannot see whether {name} is still {digest}: {cause}"
        )),
    }
}
