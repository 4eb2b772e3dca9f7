//! Putting a nested value together again from its leaves, by their definition and repetition levels.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::leaf::Leaf;
use crate::diff::value::{self, DEEPEST, LIST, NULL, Reading, TEXT, Value};

pub struct Node {
    pub name: String,
    /// Its leaves, among the file's.
    pub columns: Range<usize>,
    repetition: Repetition,
    /// The levels that a leaf has where this is present, and where it repeats.
    defined: i16,
    repeated: i16,
    kind: Kind,
    children: Vec<Node>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Leaf,
    Object,
    /// It stands for its only child, as two of a list's three levels do.
    Wrapper,
    /// Its only child is a list of keys and values.
    Map,
}

impl Node {
    pub fn all(schema: &Type) -> Result<Vec<Self>, String> {
        Self::children(schema, (0, 0), &mut 0, 1)
    }

    fn children(
        parent: &Type,
        levels: (i16, i16),
        next: &mut usize,
        depth: usize,
    ) -> Result<Vec<Self>, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested deeper than the limit of {DEEPEST}"));
        }
        let is_list = parent.get_basic_info().converted_type() == ConvertedType::LIST;
        let node = |field: &std::sync::Arc<Type>| {
            let (info, first) = (field.get_basic_info(), *next);
            let repetition = info.repetition();
            let defined = levels.0 + i16::from(repetition != Repetition::REQUIRED);
            let repeated = levels.1 + i16::from(repetition == Repetition::REPEATED);
            let children = match field.is_group() {
                true => Self::children(field, (defined, repeated), next, depth + 1)?,
                false => Vec::new(),
            };
            *next += usize::from(field.is_primitive());
            // In an older list of two levels, a group of these names is the element itself.
            let is_element = field.name() == "array" || field.name().ends_with("_tuple");
            let kind = match (info.converted_type(), &children[..]) {
                _ if field.is_primitive() => Kind::Leaf,
                (_, []) => return Err(format!("`{}` has no fields", field.name())),
                (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pairs])
                    if pairs.children.len() == 2 =>
                {
                    Kind::Map
                }
                (ConvertedType::LIST, [_]) => Kind::Wrapper,
                (_, [_]) if is_list && !is_element => Kind::Wrapper,
                _ => Kind::Object,
            };
            Ok(Self {
                name: field.name().into(),
                columns: first..*next,
                repetition,
                defined,
                repeated,
                kind,
                children,
            })
        };
        parent.get_fields().iter().map(node).collect()
    }

    /// Takes one value from `leaves`, which are its own.
    #[inline]
    pub fn put(
        &self,
        out: &mut Vec<u8>,
        leaves: &mut [Leaf],
        reading: Reading,
    ) -> Result<(), String> {
        if self.repetition == Repetition::REPEATED {
            out.push(LIST);
            return self.each(leaves, |leaves| {
                value::framed(out, |out| self.put_present(out, leaves, reading.nested())).map(drop)
            });
        }
        if leaves[0].definition() < self.defined {
            leaves.iter_mut().for_each(Leaf::skip);
            out.push(NULL);
            return Ok(());
        }
        match self.kind {
            Kind::Leaf => leaves[0].put(out, reading),
            _ => self.put_present(out, leaves, reading),
        }
    }

    fn put_present(
        &self,
        out: &mut Vec<u8>,
        leaves: &mut [Leaf],
        reading: Reading,
    ) -> Result<(), String> {
        let (mut members, nested) = (Vec::new(), reading.nested());
        match self.kind {
            Kind::Leaf => return leaves[0].put(out, reading),
            Kind::Wrapper => return self.children[0].put(out, leaves, nested),
            Kind::Object => {
                let names = self.children.iter().map(|child| child.name.clone());
                members.extend(names.zip(self.values(leaves, nested)?));
            }
            Kind::Map => self.children[0].each(leaves, |leaves| {
                let [key, value] =
                    self.children[0].values(leaves, nested)?.try_into().expect("a pair");
                let key = Value(&key);
                members
                    .push((if key.tag() == TEXT { key.text().into() } else { key.json() }, value));
                Ok(())
            })?,
        }
        value::put_object(out, members)
    }

    fn values(&self, leaves: &mut [Leaf], reading: Reading) -> Result<Vec<Vec<u8>>, String> {
        let values = self.children.iter().map(|child| {
            let (mut value, first) = (Vec::new(), self.columns.start);
            let leaves = &mut leaves[child.columns.start - first..child.columns.end - first];
            child.put(&mut value, leaves, reading).map(|()| value)
        });
        values.collect::<Vec<_>>().into_iter().collect()
    }

    /// Goes on after a failure, to keep the leaves in step.
    fn each(
        &self,
        leaves: &mut [Leaf],
        mut item: impl FnMut(&mut [Leaf]) -> Result<(), String>,
    ) -> Result<(), String> {
        if leaves[0].definition() < self.defined {
            leaves.iter_mut().for_each(Leaf::skip);
            return Ok(());
        }
        let mut result = item(leaves);
        while leaves[0].repetition() >= self.repeated {
            result = result.and(item(leaves));
        }
        result
    }
}
