//! A path in the form that Flink uses. Unlike a URL, it is never percent-encoded.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// Empty for a bare path, which is on the cluster's default file system.
    pub(super) scheme: String,
    /// A bucket, a container or a NameNode.
    pub(super) authority: String,
    pub(super) segments: Vec<String>,
}

impl Location {
    pub fn parse(text: &str) -> Self {
        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if rest.starts_with('/') && !scheme.contains('/') => {
                (scheme, rest)
            }
            _ => ("", text),
        };
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) if !scheme.is_empty() => rest.split_once('/').unwrap_or((rest, "")),
            _ => ("", rest),
        };
        // These schemes select one of Flink's S3 plugins, but they all name the same object.
        let scheme = if matches!(scheme, "s3a" | "s3p") { "s3" } else { scheme };
        Self { scheme: scheme.into(), authority: authority.into(), segments: Vec::new() }.join(path)
    }

    /// Converts an absolute path on this machine. A `..` is kept, because it may follow a symbolic
    /// link.
    pub fn of_path(path: &Path) -> Self {
        let segments = path.iter().skip(1).map(|name| name.to_string_lossy().into()).collect();
        Self { scheme: String::new(), authority: String::new(), segments }
    }

    pub fn is_absolute(text: &str) -> bool {
        text.starts_with('/') || !Self::parse(text).scheme.is_empty()
    }

    pub fn join(&self, relative: &str) -> Self {
        let mut joined = self.clone();
        for segment in relative.split('/') {
            match segment {
                "" | "." => {}
                ".." => drop(joined.segments.pop()),
                name => joined.segments.push(name.to_owned()),
            }
        }
        joined
    }

    pub fn parent(&self) -> Self {
        self.join("..")
    }

    pub fn name(&self) -> &str {
        self.segments.last().map_or("", String::as_str)
    }

    /// Whether both locations name the same file. A missing scheme or authority matches any value,
    /// because Flink fills it in from its defaults.
    pub fn is(&self, other: &Self) -> bool {
        let agree = |own: &str, theirs: &str| own == theirs || own.is_empty() || theirs.is_empty();
        self.segments == other.segments
            && agree(&self.scheme, &other.scheme)
            && agree(&self.authority, &other.authority)
    }

    /// Whether the two locations are the same, or one is inside the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        let depth = self.segments.len().min(other.segments.len());
        let cut = |own: &Self| Self { segments: own.segments[..depth].into(), ..own.clone() };
        cut(self).is(&cut(other))
    }

    pub fn on_disk(&self) -> Option<PathBuf> {
        matches!(&*self.scheme, "" | "file").then(|| format!("/{}", self.segments.join("/")).into())
    }
}

impl Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.on_disk().is_none() {
            write!(f, "{}://{}", self.scheme, self.authority)?;
        }
        write!(f, "/{}", self.segments.join("/"))
    }
}
