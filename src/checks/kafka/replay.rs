//! The ranges of Kafka input that a rollback reads again, and whose output it writes a second time.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::kafka::{Offsets, Partition};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Range {
    #[serde(flatten)]
    pub partition: Partition,
    /// `None` if the savepoint has a placeholder for the partition, or does not list the partition.
    pub from: Option<i64>,
    /// The first offset after the range.
    pub until: i64,
}

pub fn ranges(from: &Offsets, until: &Offsets) -> Vec<Range> {
    let range = |(partition, &until): (&Partition, &i64)| {
        let from = from.get(partition).copied().filter(|from| *from >= 0);
        (until > from.unwrap_or(0)).then(|| Range { partition: partition.clone(), from, until })
    };
    until.iter().filter_map(range).collect()
}

impl Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, from, until } = self;
        match from {
            Some(from) => write!(f, "{partition}: offsets {from} to {}", until - 1),
            None => write!(f, "{partition}: from where the source starts to offset {}", until - 1),
        }
    }
}
