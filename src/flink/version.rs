//! A Flink version, in the form that a cluster or a vendor reports.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Version(String);

impl Version {
    /// The major and the minor version number, which decide which versions can restore a savepoint.
    pub fn line(&self) -> Option<(u32, u32)> {
        let mut numbers = self.0.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        numbers.next()?.ok().zip(numbers.next()?.ok())
    }
}

impl From<&str> for Version {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
