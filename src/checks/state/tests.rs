//! Tests of the rules that the tests with a real job do not reach. Those are in
//! `tests/it/state.rs`.

use super::compatibility::{Compatibility, compatibility};
use super::*;
use crate::checks::Verdict::{self, Fail, Inconclusive, Pass, Warn};
use crate::checks::samples;
use crate::graph::{Class, Declared, HoldsState, JobGraph, Operator};
use crate::savepoint::{Field, OperatorId, SavedOperator, Serializer, Snapshot, State};

fn built_in(family: &str, nested: &[Serializer]) -> Serializer {
    let snapshot = format!("org.apache.flink.{family}SerializerSnapshot");
    Serializer::Other { snapshot, nested: nested.to_vec() }
}

fn long() -> Serializer {
    built_in("Long", &[])
}

fn kryo() -> Serializer {
    Serializer::Kryo { class: "java.util.List".into() }
}

fn cart(fields: &[(&str, Serializer)]) -> Serializer {
    let fields =
        fields.iter().cloned().map(|(name, serializer)| Field { name: name.into(), serializer });
    Serializer::Pojo { class: "Cart".into(), fields: fields.collect(), subclasses: Vec::new() }
}

fn operator(uid: &str) -> Operator {
    Operator { key: Some(long()), ..samples::operator(uid) }
}

fn build(operators: &[Operator]) -> JobGraph {
    JobGraph { operators: operators.to_vec(), ..JobGraph::default() }
}

/// Each operator has one keyed state, named `state`.
fn snapshot(operators: &[(&str, Serializer)]) -> Snapshot {
    let saved = |(uid, serializer): &(&str, Serializer)| SavedOperator {
        key: Some(long()),
        states: vec![State {
            name: "state".into(),
            kind: "value".into(),
            serializer: serializer.clone(),
            map_key: None,
            namespace: None,
            is_asynchronous: false,
            snapshots: Default::default(),
        }],
        ..samples::saved_operator(uid)
    };
    samples::checkpoint(operators.iter().map(saved).collect())
}

fn finding(
    check: Check,
    saved: Option<&Snapshot>,
    old: Option<&JobGraph>,
    new: &JobGraph,
    drops: &[&str],
) -> Finding {
    let evidence =
        StateEvidence { snapshot: saved.ok_or("unread"), old, ..StateEvidence::none("") };
    let drops: Vec<_> = drops.iter().map(|entry| entry.to_string()).collect();
    let findings = all(&StateAssignment::new(evidence, new, &drops, "to.drop-state"), false);
    findings.into_iter().find(|finding| finding.id == check).unwrap()
}

#[test]
fn a_hash_that_shadows_an_operator_s_own_state_is_refused() {
    let saved = snapshot(&[("a", long()), ("b", long())]);
    let new = build(&[Operator { uid_hash: Some(OperatorId::of_uid("b")), ..operator("a") }]);
    let found = finding(Check::StateMapping, Some(&saved), None, &new, &[]);
    assert!(found.failed() && found.message.contains("its `setUidHash` would restore"));
}

#[test]
fn state_that_may_exist_is_refused_only_where_flink_would_drop_it() {
    let old = build(&[Operator { holds_state: HoldsState::Maybe, ..operator("a") }, operator("b")]);
    let verdict = |new, drops| finding(Check::StateMapping, None, Some(&old), &new, drops).verdict;
    assert_eq!(verdict(build(&[operator("b")]), &[]), Inconclusive);
    assert_eq!(verdict(build(&[]), &["b"]), Fail);
    assert_eq!(verdict(build(&[]), &["a", "b"]), Pass);
}

#[test]
fn flink_may_drop_state_only_if_there_are_unmatched_operators_and_all_are_named() {
    let saved = snapshot(&[("a", long()), ("b", long())]);
    let evidence = StateEvidence { snapshot: Ok(&saved), ..StateEvidence::none("") };
    let by_id = OperatorId::of_uid("b").to_string();
    for (kept, drops, expected) in [
        (&["a"][..], &["b"][..], true),
        (&["a"], &[&*by_id], true),
        (&["a", "b"], &["gone"], false),
        (&[], &["b"], false),
    ] {
        let new = build(&Vec::from_iter(kept.iter().copied().map(operator)));
        let drops = Vec::from_iter(drops.iter().map(|entry| entry.to_string()));
        let state_mapping =
            StateAssignment::new(evidence, &new, &drops, "to.drop-state").state_mapping();
        assert_eq!(
            [state_mapping.may_drop, state_mapping.allows_dropping(&saved).0],
            [expected; 2]
        );
    }
}

#[test]
fn an_unrelated_or_ambiguous_operator_is_not_suggested_as_the_match() {
    let (saved, old) = (snapshot(&[("count", long())]), build(&[operator("count")]));
    let guesses = |old, new: &[&str]| {
        let new = build(&Vec::from_iter(new.iter().copied().map(operator)));
        finding(Check::StateMapping, Some(&saved), old, &new, &[]).message.contains("probably")
    };
    assert!(guesses(Some(&old), &["count-2", "window"]) && guesses(None, &["window"]));
    assert!(!guesses(Some(&old), &["window"]) && !guesses(None, &["count-2", "window"]));
}

#[test]
fn a_sink_gets_the_hint_that_works_for_a_sink() {
    let writer = |uid| Operator { name: "out: Writer".into(), ..operator(uid) };
    let (old, new) = (build(&[writer("out")]), build(&[writer("out-2")]));
    let hints = finding(Check::StateMapping, None, Some(&old), &new, &[]).hints;
    assert!(hints[1].contains("CustomSinkOperatorUidHashes.builder().setWriterUidHash(\""));
}

#[test]
fn a_key_cannot_evolve_as_a_value_can() {
    let (before, after) = (cart(&[("a", long())]), cart(&[("a", long()), ("b", long())]));
    assert!(matches!(compatibility(&before, &after), Compatibility::Migrates(_)));
    let [old, new] =
        [before, after].map(|key| build(&[Operator { key: Some(key), ..operator("a") }]));
    assert_eq!(finding(Check::KeyType, None, Some(&old), &new, &[]).verdict, Fail);
}

#[test]
fn keyed_state_needs_a_keyed_operator_in_the_new_graph() {
    let new = build(&[Operator { is_keyed: false, key: None, ..operator("a") }]);
    let found = finding(Check::KeyType, Some(&snapshot(&[("a", long())])), None, &new, &[]);
    assert!(found.failed() && found.message.contains("no longer keyed"));
}

#[test]
fn a_descriptor_is_compared_through_a_ttl_but_not_through_a_custom_serializer() {
    let verdict = |saved, declared| {
        let states = vec![Declared { name: "state".into(), serializer: Some(declared) }];
        let new = build(&[Operator { states, ..operator("a") }]);
        finding(Check::StateSchema, Some(&snapshot(&[("a", saved)])), None, &new, &[]).verdict
    };
    let custom = Serializer::Other { snapshot: "shop.Snapshot".into(), nested: Vec::new() };
    assert_eq!(verdict(built_in("Ttl", &[long(), long()]), long()), Pass);
    assert_eq!(verdict(built_in("List", &[long()]), built_in("List", &[kryo()])), Fail);
    assert_eq!(verdict(custom.clone(), custom.clone()), Pass);
    assert_eq!(verdict(custom, long()), Inconclusive);
}

#[test]
fn explicit_type_information_does_not_fail_the_check() {
    let saved = snapshot(&[("a", cart(&[("items", built_in("List", &[long()]))]))]);
    let with_cart = |field: &str| {
        let class = Class {
            fields: vec![field.into()],
            serializer: Some(cart(&[("items", kryo())])),
            verdicts: Default::default(),
        };
        JobGraph { classes: [("Cart".into(), Some(class))].into(), ..build(&[operator("a")]) }
    };
    let (old, edited) = (with_cart("List items"), with_cart("Set items"));
    let verdict = |old, new| finding(Check::StateSchema, Some(&saved), old, new, &[]).verdict;
    let verdicts: [Verdict; 3] =
        [verdict(Some(&old), &old), verdict(Some(&old), &edited), verdict(None, &old)];
    assert_eq!(verdicts, [Pass, Inconclusive, Inconclusive]);
}

#[test]
fn kryo_inside_a_pojo_is_found() {
    let (saved, new) = (snapshot(&[("a", cart(&[("items", kryo())]))]), build(&[operator("a")]));
    let found = finding(Check::Kryo, Some(&saved), None, &new, &[]);
    assert_eq!((found.verdict, found.key()), (Warn, "kryo/a".into()));
}

#[test]
fn a_name_drops_state_only_if_it_means_one_removed_operator_that_has_no_uid() {
    let named = |uid: &str, has_uid: bool| Operator {
        name: "Map".into(),
        uid: has_uid.then(|| uid.to_owned()),
        ..operator(uid)
    };
    let short_id = format!("{:.8}", OperatorId::of_uid("a"));
    let verdicts = |old: &[Operator], entry| {
        [Check::StateMapping, Check::DropState]
            .map(|check| finding(check, None, Some(&build(old)), &build(&[]), &[entry]).verdict)
    };
    assert_eq!(verdicts(&[named("a", false)], "Map"), [Pass, Pass]);
    assert_eq!(verdicts(&[named("a", true)], &short_id), [Pass, Pass]);
    assert_eq!(verdicts(&[named("a", true)], "Map"), [Fail, Warn]);
    assert_eq!(verdicts(&[named("a", false), named("b", false)], "Map"), [Fail, Fail]);
}
