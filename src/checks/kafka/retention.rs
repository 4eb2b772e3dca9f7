//! Whether the broker still has what a savepoint needs, and for how much longer.

use std::time::Duration;

use super::{Bookmark, offsets};
use crate::base::words::{self, duration};
use crate::checks::{Check, Finding};
use crate::kafka::{Extents, Offsets, Policies};

/// Kafka's default, for a broker that is not asked or does not say.
const ID_EXPIRY: Duration = Duration::from_secs(7 * 24 * 3600);

/// The consumer would go by `auto.offset.reset`, and tell nobody.
pub fn retained(saved: &Offsets, extents: &Extents) -> Finding {
    let check = Check::OffsetsRetained;
    let mut lost =
        saved.iter().filter(|(_, offset)| **offset >= 0).filter_map(|(partition, offset)| {
            match extents.get(partition) {
                Some(extent) if (extent.start..=extent.end).contains(offset) => None,
                Some(extent) => Some(format!(
                    "{partition} is saved at {offset}, and the broker has {} to {}",
                    extent.start, extent.end
                )),
                None => Some(format!("{partition} is saved, and the broker has no such partition")),
            }
        });
    match (lost.next(), lost.count()) {
        (None, _) => {
            let partitions = words::count(saved.len() as u64, "partition");
            check.pass(format!("the broker still has the saved offsets of {partitions}"))
        }
        (Some(first), 0) => check.fail(first),
        (Some(first), more) => check.fail(format!("{first}. So it is with {more} more")),
    }
}

/// Warns in the last quarter of a time limit, and in the oldest tenth of a topic that is being cut.
pub fn rollback_point(
    bookmark: &Bookmark,
    age: Duration,
    extents: Option<&Extents>,
    policies: &Policies,
) -> Vec<Finding> {
    let (check, saved) = (Check::RollbackPoint, offsets(&bookmark.offsets));
    let by_age = |what: String, limit: Duration| {
        let message =
            format!("the savepoint is {} old, and {what} for {}", duration(age), duration(limit));
        if age > limit / 4 * 3 { check.warn(message) } else { check.pass(message) }
    };
    let input = extents.and_then(|extents| {
        let gone = retained(&saved, extents);
        let is_near = |(partition, offset): &(_, &i64)| {
            extents.get(*partition).is_some_and(|extent| {
                extent.start > 0
                    && (extent.start..extent.start + (extent.end - extent.start) / 10)
                        .contains(*offset)
            })
        };
        let limits = saved
            .keys()
            .filter_map(|own| Some((policies.retention.get(&own.topic)?.as_ref()?, own)));
        if gone.failed() {
            Some(check.warn(format!("a rollback would skip records: {}", gone.message)))
        } else if let Some((partition, offset)) = saved.iter().find(is_near) {
            Some(check.warn(format!("offset {offset} is among the oldest that {partition} keeps")))
        } else {
            limits
                .min()
                .map(|(limit, own)| by_age(format!("`{}` keeps records", own.topic), *limit))
        }
    });
    let ids = (bookmark.pending > 0).then(|| {
        let finding = match policies.id_expiry {
            Some(limit) => by_age("the broker keeps transactional ids".into(), limit),
            None => by_age("a broker by default keeps transactional ids".into(), ID_EXPIRY),
        };
        Finding {
            message: format!("{}. After that its sink cannot restore", finding.message),
            ..finding
        }
    });
    let about = |finding: Option<Finding>, subject| finding.map(|finding| finding.about(subject));
    [about(input, "retention"), about(ids, "transactional-ids")].into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::Verdict::{Pass, Warn};
    use crate::kafka::{Extent, Partition};
    use crate::savepoint::Position;

    #[test]
    fn a_warning_comes_before_either_limit_is_reached() {
        let day = |days: u64| Duration::from_secs(days * 24 * 3600);
        let offsets = vec![Position { topic: "in".into(), partition: 0, offset: 500 }];
        let bookmark = Bookmark { offsets, pending: 1 };
        let policies =
            Policies { retention: [("in".into(), Some(day(4)))].into(), ..Policies::default() };
        let verdicts = |days, start| {
            let extent = Extent { start, stable: 1000, end: 1000 };
            let extents = [(Partition { topic: "in".into(), number: 0 }, extent)].into();
            let findings = rollback_point(&bookmark, day(days), Some(&extents), &policies);
            findings.iter().map(|finding| finding.verdict).collect::<Vec<_>>()
        };
        assert_eq!(verdicts(3, 0), [Pass, Pass]);
        assert_eq!(verdicts(4, 0), [Warn, Pass]);
        assert_eq!(verdicts(6, 0), [Warn, Warn]);
        assert_eq!([400, 480, 501].map(|start| verdicts(1, start)[0]), [Pass, Warn, Warn]);
    }
}
