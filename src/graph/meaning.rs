//! The facts about an operator and its classes that decide what its saved state means. Flink
//! compares none of them on a restore.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Meaning {
    /// For example, `event-time windows of 10 s, every 5 s`.
    pub window: Option<String>,
    /// One of Flink's own aggregations, such as `sum(total)`.
    pub aggregation: Option<String>,
    /// The bounds of an interval join.
    pub interval: Option<String>,
    /// The names of the stages of a CEP pattern.
    pub pattern: Vec<String>,
    /// The operator is a `Source`, which keeps its position in splits.
    pub has_splits: bool,
    /// The serializer with which a source or a sink saves its state.
    pub format: Option<StateFormat>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct StateFormat {
    pub class: String,
    pub version: i32,
}

/// The key that an operator's key selector returned for a made-up record.
#[derive(Clone, Debug, Deserialize)]
pub struct KeySample {
    /// This and `key` are serialized, and are only compared.
    pub record_type: Option<String>,
    pub key: String,
    /// The key, if it is a text or a number.
    pub text: Option<String>,
}

/// How Kryo writes one of the job's classes.
#[derive(Debug, Deserialize)]
pub struct KryoLayout {
    pub form: KryoForm,
    #[serde(default)]
    pub serializer: String,
    /// The fields, the enum's constants or the `serialVersionUID`, depending on `form`.
    pub parts: Vec<String>,
    /// The job's classes that each field can hold.
    #[serde(default)]
    pub contains: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KryoForm {
    /// The value of each field, with no names.
    Fields,
    /// The position of an enum's constant.
    Ordinal,
    /// Java's own serialization.
    Java,
    /// A serializer that was chosen for this class, such as the one for Protobuf.
    Registered,
    Unknown,
}

impl KryoLayout {
    /// Whether the job has replaced Kryo's own serializers for this class.
    pub fn has_own_serializer(&self) -> bool {
        self.form == KryoForm::Registered && !self.serializer.starts_with("com.esotericsoftware.")
    }
}
