//! Rebuilds a nested Parquet value from its leaf columns, using their definition and repetition
//! levels.

use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;

use super::leaf::Leaf;
use crate::diff::value::{self, LIST, MAX_DEPTH, NULL, TEXT, TypeInference, Value};

pub struct ParquetNode {
    pub name: String,
    /// The indexes of this node's leaf columns in the file.
    pub columns: Range<usize>,
    repetition: Repetition,
    /// The definition level at which this node is present.
    definition_level: i16,
    /// The repetition level at which this node repeats.
    repetition_level: i16,
    kind: ParquetNodeKind,
    children: Vec<ParquetNode>,
}

#[derive(Clone, Copy, PartialEq)]
enum ParquetNodeKind {
    Leaf,
    Object,
    /// The node has the value of its only child. Two of the three levels of a Parquet list are
    /// wrappers.
    Wrapper,
    /// The node's only child is a list of key-value pairs.
    Map,
}

impl ParquetNode {
    pub fn all(schema: &Type) -> Result<Vec<Self>, String> {
        Self::children(schema, (0, 0), &mut 0, 1)
    }

    fn children(
        parent: &Type,
        levels: (i16, i16),
        next: &mut usize,
        depth: usize,
    ) -> Result<Vec<Self>, String> {
        if depth > MAX_DEPTH {
            return Err(format!("it is nested deeper than the limit of {MAX_DEPTH}"));
        }
        let is_list = parent.get_basic_info().converted_type() == ConvertedType::LIST;
        let node = |field: &std::sync::Arc<Type>| {
            let (info, first) = (field.get_basic_info(), *next);
            let repetition = info.repetition();
            let definition_level = levels.0 + i16::from(repetition != Repetition::REQUIRED);
            let repetition_level = levels.1 + i16::from(repetition == Repetition::REPEATED);
            let children = match field.is_group() {
                true => {
                    Self::children(field, (definition_level, repetition_level), next, depth + 1)?
                }
                false => Vec::new(),
            };
            *next += usize::from(field.is_primitive());
            // In the older list format with two levels, a group with one of these names is the
            // element itself.
            let is_element = field.name() == "array" || field.name().ends_with("_tuple");
            let kind = match (info.converted_type(), &children[..]) {
                _ if field.is_primitive() => ParquetNodeKind::Leaf,
                (_, []) => return Err(format!("`{}` has no fields", field.name())),
                (ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE, [pairs])
                    if pairs.children.len() == 2 =>
                {
                    ParquetNodeKind::Map
                }
                (ConvertedType::LIST, [_]) => ParquetNodeKind::Wrapper,
                (_, [_]) if is_list && !is_element => ParquetNodeKind::Wrapper,
                _ => ParquetNodeKind::Object,
            };
            Ok(Self {
                name: field.name().into(),
                columns: first..*next,
                repetition,
                definition_level,
                repetition_level,
                kind,
                children,
            })
        };
        parent.get_fields().iter().map(node).collect()
    }

    /// Reads one value from `leaves`, which must be the leaf columns of this node.
    #[inline]
    pub fn put(
        &self,
        out: &mut Vec<u8>,
        leaves: &mut [Leaf],
        inference: TypeInference,
    ) -> Result<(), String> {
        if self.repetition == Repetition::REPEATED {
            out.push(LIST);
            return self.for_each_item(leaves, |leaves| {
                value::framed(out, |out| self.put_present(out, leaves, inference.nested()))
                    .map(drop)
            });
        }
        if leaves[0].definition() < self.definition_level {
            leaves.iter_mut().for_each(Leaf::skip);
            out.push(NULL);
            return Ok(());
        }
        match self.kind {
            ParquetNodeKind::Leaf => leaves[0].put(out, inference),
            _ => self.put_present(out, leaves, inference),
        }
    }

    fn put_present(
        &self,
        out: &mut Vec<u8>,
        leaves: &mut [Leaf],
        inference: TypeInference,
    ) -> Result<(), String> {
        let (mut members, nested) = (Vec::new(), inference.nested());
        match self.kind {
            ParquetNodeKind::Leaf => return leaves[0].put(out, inference),
            ParquetNodeKind::Wrapper => return self.children[0].put(out, leaves, nested),
            ParquetNodeKind::Object => {
                let names = self.children.iter().map(|child| child.name.clone());
                members.extend(names.zip(self.values(leaves, nested)?));
            }
            ParquetNodeKind::Map => self.children[0].for_each_item(leaves, |leaves| {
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

    fn values(
        &self,
        leaves: &mut [Leaf],
        inference: TypeInference,
    ) -> Result<Vec<Vec<u8>>, String> {
        let values = self.children.iter().map(|child| {
            let (mut value, first) = (Vec::new(), self.columns.start);
            let leaves = &mut leaves[child.columns.start - first..child.columns.end - first];
            child.put(&mut value, leaves, inference).map(|()| value)
        });
        values.collect::<Vec<_>>().into_iter().collect()
    }

    /// Calls `item` for each repetition. It continues after an error, so that all leaf columns stay
    /// at the same row.
    fn for_each_item(
        &self,
        leaves: &mut [Leaf],
        mut item: impl FnMut(&mut [Leaf]) -> Result<(), String>,
    ) -> Result<(), String> {
        if leaves[0].definition() < self.definition_level {
            leaves.iter_mut().for_each(Leaf::skip);
            return Ok(());
        }
        let mut result = item(leaves);
        while leaves[0].repetition() >= self.repetition_level {
            result = result.and(item(leaves));
        }
        result
    }
}
