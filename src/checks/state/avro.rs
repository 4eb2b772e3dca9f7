//! Avro's schema resolution, as its Java library applies it for Flink.

use std::collections::HashMap;

use serde_json::Value;

use super::compatibility::Compatibility;

/// The limit on nesting. It is needed because records can refer to each other in a chain of any
/// length.
const MAX_DEPTH: u32 = 200;

/// Whether data that was written with one schema can be read with another.
pub fn compatibility(written: &str, read: &str) -> Compatibility {
    let (Ok(written), Ok(read)) = (serde_json::from_str(written), serde_json::from_str(read))
    else {
        return Compatibility::Unknown("the old or the new schema is not valid JSON".into());
    };
    let (written, read) = (Type::root(&written), Type::root(&read));
    let mut resolution = Resolution::default();
    written.define(&mut resolution.written);
    read.define(&mut resolution.read);
    match resolution.check(written, read, 0) {
        _ if resolution.is_too_deep => Compatibility::Unknown(format!(
            "the types are nested more than {MAX_DEPTH} levels deep"
        )),
        Ok(()) => {
            Compatibility::Migrates("the schema has changed in a way that Avro can resolve".into())
        }
        Err(why) => Compatibility::Breaks(why),
    }
}

/// A part of a schema, with the namespace that its unqualified names belong to.
#[derive(Clone, Copy)]
struct Type<'a> {
    json: &'a Value,
    namespace: &'a str,
}

/// The named types of a schema, by their full names.
type Definitions<'a> = HashMap<String, Type<'a>>;

#[derive(Default)]
struct Resolution<'a> {
    written: Definitions<'a>,
    read: Definitions<'a>,
    /// The result for each pair of old and new records. A pair that is still being checked counts
    /// as compatible, so that the check of a recursive type ends.
    results: HashMap<[String; 2], Result<(), String>>,
    is_too_deep: bool,
}

impl<'a> Resolution<'a> {
    fn check(&mut self, old: Type<'a>, new: Type<'a>, depth: u32) -> Result<(), String> {
        self.is_too_deep |= depth > MAX_DEPTH;
        if self.is_too_deep {
            return Ok(());
        }
        let (old, new) = (old.resolve(&self.written), new.resolve(&self.read));
        let changed = || Err(format!("{} cannot be read as {}", old.title(), new.title()));
        match (old.kind(), new.kind()) {
            ("union", _) => old.branches().try_for_each(|old| self.check(old, new, depth + 1)),
            (_, "union") => {
                let mut results = new.branches().map(|new| (new, self.check(old, new, depth + 1)));
                // If no branch matches, report the error of the branch that has the same name.
                let has_same_name = |new: &Type| old.title() == new.title();
                let mut reason = None;
                let any_matches = results.any(|(new, result)| {
                    reason = reason.take().or(result.clone().err().filter(|_| has_same_name(&new)));
                    result.is_ok()
                });
                if any_matches { Ok(()) } else { reason.map_or_else(changed, Err) }
            }
            ("array", "array") => self.check(old.part("items"), new.part("items"), depth + 1),
            ("map", "map") => self.check(old.part("values"), new.part("values"), depth + 1),
            ("record" | "enum" | "fixed", _) if !new.has_name_or_alias_of(old) => changed(),
            ("fixed", "fixed") if old.json["size"] != new.json["size"] => {
                Err(format!("{} has a different size", new.title()))
            }
            ("enum", "enum") if new.json.get("default").is_none() => {
                let symbols = list(&new.json["symbols"]);
                match list(&old.json["symbols"]).iter().find(|symbol| !symbols.contains(symbol)) {
                    Some(gone) => Err(format!("{} no longer has the symbol {gone}", new.title())),
                    None => Ok(()),
                }
            }
            ("record", "record") => {
                let pair = [old.full_name(), new.full_name()];
                if let Some(result) = self.results.get(&pair) {
                    return result.clone();
                }
                self.results.insert(pair.clone(), Ok(()));
                let result = self.fields(old, new, depth + 1);
                self.results.insert(pair, result.clone());
                result
            }
            ("int", "long" | "float" | "double")
            | ("long", "float" | "double")
            | ("float", "double")
            | ("string", "bytes")
            | ("bytes", "string") => Ok(()),
            (old, new) if old == new => Ok(()),
            _ => changed(),
        }
    }

    fn fields(&mut self, old: Type<'a>, new: Type<'a>, depth: u32) -> Result<(), String> {
        let written: HashMap<_, _> = old.fields().map(|field| (field.name(), field)).collect();
        new.fields().try_for_each(|field| {
            let name = field.name();
            match [name].into_iter().chain(field.aliases()).find_map(|name| written.get(name)) {
                Some(old) => (self.check(old.part("type"), field.part("type"), depth))
                    .map_err(|why| format!("field `{name}`: {why}")),
                None if field.json.get("default").is_some() => Ok(()),
                None => Err(format!("the new field `{name}` has no default")),
            }
        })
    }
}

impl<'a> Type<'a> {
    fn root(json: &'a Value) -> Self {
        Self { json, namespace: "" }.enter(json)
    }

    fn enter(self, json: &'a Value) -> Self {
        let qualifier = json["name"].as_str().and_then(|name| Some(name.rsplit_once('.')?.0));
        Self { json, namespace: qualifier.or(json["namespace"].as_str()).unwrap_or(self.namespace) }
    }

    fn part(self, key: &str) -> Self {
        self.enter(&self.json[key])
    }

    fn branches(self) -> impl Iterator<Item = Self> {
        list(self.json).iter().map(move |branch| self.enter(branch))
    }

    fn fields(self) -> impl Iterator<Item = Self> {
        list(&self.json["fields"]).iter().map(move |json| Self { json, ..self })
    }

    /// A primitive, the name of a defined type, or `record`, `union` and the like.
    fn kind(self) -> &'a str {
        match self.json {
            Value::Array(_) => "union",
            json => json.as_str().or(json["type"].as_str()).unwrap_or_default(),
        }
    }

    fn name(self) -> &'a str {
        self.json["name"].as_str().and_then(|name| name.rsplit('.').next()).unwrap_or_default()
    }

    fn title(self) -> &'a str {
        if self.name().is_empty() { self.kind() } else { self.name() }
    }

    fn aliases(self) -> impl Iterator<Item = &'a str> {
        list(&self.json["aliases"]).iter().filter_map(Value::as_str)
    }

    fn qualify(self, name: &str) -> String {
        let is_full = name.contains('.') || self.namespace.is_empty();
        if is_full { name.to_owned() } else { format!("{}.{name}", self.namespace) }
    }

    fn full_name(self) -> String {
        self.qualify(self.name())
    }

    fn has_name_or_alias_of(self, old: Self) -> bool {
        self.name() == old.name()
            || self.aliases().any(|name| self.qualify(name) == old.full_name())
    }

    fn define(self, definitions: &mut Definitions<'a>) {
        if !self.name().is_empty() {
            definitions.insert(self.full_name(), self);
        }
        let contents = ["items", "values"].map(|key| self.part(key));
        let parts = self.fields().map(|field| field.part("type")).chain(self.branches());
        for part in parts.chain(contents).filter(|part| !part.json.is_null()) {
            part.define(definitions);
        }
    }

    fn resolve(self, definitions: &Definitions<'a>) -> Self {
        definitions.get(&self.qualify(self.kind())).copied().unwrap_or(self)
    }
}

fn list(json: &Value) -> &[Value] {
    json.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn incompatibility(old: &Value, new: &Value) -> Option<String> {
        let record = |fields| json!({"type": "record", "name": "shop.Cart", "fields": fields});
        match compatibility(&record(old).to_string(), &record(new).to_string()) {
            Compatibility::Breaks(why) => Some(why),
            Compatibility::Migrates(_) => None,
            other => panic!("{other:?}"),
        }
    }

    fn typed(of: Value) -> Value {
        json!([{"name": "a", "type": of}])
    }

    #[test]
    fn what_avro_resolves_passes() {
        let status =
            |symbols| json!({"type": "enum", "name": "S", "symbols": symbols, "default": "A"});
        let cases = [
            (typed(json!("int")), typed(json!("long"))),
            (typed(json!("string")), typed(json!(["null", {"type": "string"}]))),
            (typed(json!(["int", "long"])), typed(json!("double"))),
            (typed(json!("int")), json!([])),
            (typed(json!("int")), json!([{"name": "b", "aliases": ["a"], "type": "int"}])),
            (json!([]), json!([{"name": "b", "type": ["null", "int"], "default": null}])),
            (typed(status(json!(["A", "B"]))), typed(status(json!(["A"])))),
            (typed(json!(["null", "Cart"])), typed(json!(["null", "shop.Cart", "int"]))),
        ];
        for (old, new) in cases {
            assert_eq!(incompatibility(&old, &new), None, "{old} to {new}");
        }
    }

    #[test]
    fn what_avro_cannot_resolve_is_named() {
        let status = |symbols| json!({"type": "enum", "name": "S", "symbols": symbols});
        let item =
            |name, fields| json!(["null", {"type": "record", "name": name, "fields": fields}]);
        let array = |items| json!({"type": "array", "items": items});
        let cases = [
            (json!("long"), json!("int"), "long cannot be read as int"),
            (json!(["null", "int"]), json!("int"), "null cannot be read as int"),
            (array("int"), array("string"), "int cannot be read as string"),
            (status(json!(["A", "B"])), status(json!(["A"])), "S no longer has the symbol \"B\""),
            (item("Item", json!([])), item("Line", json!([])), "Item cannot be read as union"),
            (
                item("Item", json!([])),
                item("Item", typed(json!("int"))),
                "the new field `a` has no default",
            ),
        ];
        for (old, new, why) in cases {
            assert_eq!(
                incompatibility(&typed(old), &typed(new)),
                Some(format!("field `a`: {why}"))
            );
        }
    }
}
