//! What `to` changes in a resource of the Flink Kubernetes Operator.

use serde_json::{Value, json};

use super::manifest::Manifest;
use super::scalar::ScalarType;
use super::{BuildOptions, Kubernetes, ResourceKind, Runbook, Template, file};
use crate::base::{Problem, Result};

/// The changes to a resource. They are applied in the order of these fields.
#[derive(Clone, Debug, Default)]
pub struct ResourceEdit {
    /// Its `spec` replaces that of the resource.
    pub manifest: Option<Manifest>,
    /// A merge patch on `spec`.
    pub patch: Option<Value>,
    /// A merge patch made from keys such as `image` and `args`. It applies to the job's deployment,
    /// which in a FlinkBlueGreenDeployment is the template.
    pub keys: Value,
}

impl Runbook {
    pub(super) fn edit(
        &self,
        keys: &file::BuildKeys,
        options: &BuildOptions,
        resource: &Kubernetes,
    ) -> Result<ResourceEdit> {
        let text = |template: &Template| {
            template.as_text().map(Value::from).ok_or_else(|| {
                let problem = Problem::new(
                    "`${secret:...}` and `${run:...}` are not allowed with `cluster.kubernetes`, \
                     because their values would be stored in the resource",
                );
                self.whole(problem.hint("pass secrets to the job in a Kubernetes Secret"))
            })
        };
        let config = options.config.iter().map(|(key, value)| Ok((key.clone(), text(value)?)));
        let args = options.args.iter().map(text).collect::<Result<Vec<_>>>()?;
        let version = self.optional(&keys.flink_version)?;
        let version =
            version.map(|it| format!("v{}", it.trim_start_matches('v').replace('.', "_")));
        let config = keys.config.as_ref().map(|_| config.collect::<Result<Value>>());
        let mut key_patch = json!({
            "image": self.optional(&keys.image)?,
            "flinkVersion": version,
            "flinkConfiguration": config.transpose()?,
            "job": {
                "jarURI": self.optional(&keys.jar_uri)?,
                "entryClass": options.entry_class,
                "args": keys.args.as_ref().map(|_| args),
                "parallelism": options.parallelism,
            },
        });
        // Unset keys are left out, because a null in a merge patch would remove the key from the
        // resource.
        for pointer in ["/job", ""] {
            let map = key_patch.pointer_mut(pointer).and_then(Value::as_object_mut);
            map.expect("it was just made").retain(|_, value| !value.is_null());
        }
        if let (ResourceKind::SessionJob, Some(scalar)) =
            (resource.kind, keys.image.as_ref().or(keys.flink_version.as_ref()))
        {
            return Err(self.at(
                scalar,
                Problem::new("a FlinkSessionJob has no image or Flink version of its own"),
            ));
        }
        let patch = keys.patch.as_ref().map(|patch| match patch.get("spec") {
            Some(spec) if patch.len() == 1 && spec.is_object() => self.expanded(spec),
            _ => Err(Problem::new(
                "`patch` has to have `spec` as its only key, as in `{spec: {image: ...}}`",
            )),
        });
        let manifest =
            keys.manifest.as_ref().map(|it| Manifest::read(self.local_path(it)?, resource));
        Ok(ResourceEdit {
            manifest: manifest.transpose()?,
            patch: patch.transpose().map_err(|it| self.whole(it))?,
            keys: key_patch,
        })
    }

    fn expanded(&self, value: &Value) -> Result<Value> {
        match value {
            Value::String(text) if !text.trim().is_empty() => {
                String::from_template(Template::parse(text, &self.variables)?).map(Into::into)
            }
            Value::Array(items) => items.iter().map(|item| self.expanded(item)).collect(),
            Value::Object(map) => {
                map.iter().map(|(key, it)| Ok((key.clone(), self.expanded(it)?))).collect()
            }
            other => Ok(other.clone()),
        }
    }
}
