//! Whether every operator that holds state has a home in the new graph.

use super::assignment::{OldOperator, StateAssignment};
use super::successor::Successors;
use crate::base::words;
use crate::checks::{Check, Finding};
use crate::graph::{HoldsState, Operator};

const CHECK: Check = Check::StateMapping;

pub fn judge(assignment: &StateAssignment) -> Vec<Finding> {
    let successors = Successors::new(assignment);
    let found: Vec<_> = (assignment.orphans().filter(|held| !assignment.is_dropped(held)))
        .map(|held| orphan(assignment, held, successors.of(held)))
        .collect();
    if !found.is_empty() {
        return found;
    }
    let kept = words::count(assignment.pairs().count() as u64, "operator");
    let tally = match assignment.orphans().count() {
        0 => format!("{kept} with state, and each has a home"),
        dropped => format!("{kept} with state and a home, and {dropped} in `drop-state`"),
    };
    vec![match assignment.evidence.snapshot {
        Ok(snapshot) => CHECK.pass(format!("{tally}, going by {}", snapshot.title())),
        Err(cause) if assignment.is_complete() => {
            CHECK.pass(format!("{tally}, going by the two graphs: {cause}"))
        }
        Err(cause) => CHECK
            .inconclusive(format!("the old job's operators are unknown: {cause}"))
            .hint("give this machine read access to the state, or name the old build in `from`"),
    }]
}

fn orphan(
    assignment: &StateAssignment,
    held: &OldOperator,
    successor: Option<&Operator>,
) -> Finding {
    let id = held.id;
    let who = match held.uid.or(held.name) {
        Some(label) => format!("`{label}` ({id:.8})"),
        None => id.to_string(),
    };
    let holds = match (held.holds, held.bytes) {
        (HoldsState::Maybe, _) => "may hold state".to_owned(),
        (_, Some(bytes)) => format!("holds {}", words::size(bytes)),
        (_, None) => "holds state".to_owned(),
    };
    let mut message = format!("operator {who} {holds}, and ");
    let (entry, side) = (held.entry(), assignment.side);
    let to_drop = format!("to abandon that state on purpose, add `{entry}` to `{side}`");

    if let Some(Operator { uid_hash: Some(hash), .. }) =
        assignment.new.operators.iter().find(|operator| operator.id == id)
    {
        message += &format!("its `setUidHash` would restore the state of {hash:.8} in its place");
        return CHECK.fail(message).about(held.label()).hint("remove that `setUidHash`");
    }
    message += "the build has no operator with that id";
    message.extend(successor.map(|new| format!(". `{}` is likely its new self", new.label())));
    // Without `drop-state`, Flink itself refuses to lose it. With it, Flink would not.
    let is_certain = held.holds == HoldsState::Yes || !assignment.drops.is_empty();
    let finding = if is_certain { CHECK.fail(message) } else { CHECK.inconclusive(message) };
    Finding { hints: ways_to_keep(held, successor), ..finding }.about(held.label()).hint(to_drop)
}

fn ways_to_keep(held: &OldOperator, successor: Option<&Operator>) -> Vec<String> {
    if held.built.or(successor).is_some_and(|operator| operator.is_sql) {
        let hint = "an edit of a query or a new Flink can change a SQL job's ids: undo the edit, or \
                    run the old query's COMPILE PLAN";
        return vec![hint.to_owned()];
    }
    let (id, new) =
        (held.id, successor.map_or("its new self".into(), |new| format!("`{}`", new.label())));
    let uid = held.uid.map(|uid| uid.trim_start_matches("Sink Committer: "));
    let name = successor.map(|new| new.name.as_str()).or(held.name).unwrap_or_default();
    let pin = match name.rsplit_once(": ") {
        // A sink is several operators, and its own `setUidHash` throws.
        Some((_, part @ ("Writer" | "Committer"))) => format!(
            "to keep the state, give `sinkTo` for {new} a \
             `CustomSinkOperatorUidHashes.builder().set{part}UidHash(\"{id}\")`"
        ),
        _ => format!("to keep the state, add `.setUidHash(\"{id}\")` to {new}"),
    };
    uid.map(|uid| format!("give the operator its old uid `{uid}` back"))
        .into_iter()
        .chain([pin])
        .collect()
}
