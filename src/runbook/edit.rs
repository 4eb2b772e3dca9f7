//! What `to` changes in a resource of the Flink Kubernetes Operator.

use serde_json::{Value, json};

use super::scalar::Kind;
use super::{BuildOptions, Kubernetes, ResourceKind, Runbook, Template, file, locate, read_text};
use crate::base::{Problem, Result};

/// Applied in this order.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// A manifest's, in place of the resource's own.
    pub spec: Option<Value>,
    /// A merge patch on `spec`.
    pub patch: Option<Value>,
    /// One on the job's deployment, which in a FlinkBlueGreenDeployment is the template.
    pub keys: Value,
}

impl Runbook {
    pub(super) fn edit(
        &self,
        keys: &file::Build,
        options: &BuildOptions,
        resource: &Kubernetes,
    ) -> Result<Edit> {
        let text = |template: &Template| {
            template.as_text().map(Value::from).ok_or_else(|| {
                let problem =
                    Problem::new("`${secret:...}` and `${run:...}` would stay in the resource");
                self.whole(problem.hint("hand secrets to the job in a Kubernetes Secret"))
            })
        };
        let config = options.config.iter().map(|(key, value)| Ok((key.clone(), text(value)?)));
        let args = options.args.iter().map(text).collect::<Result<Vec<_>>>()?;
        let version = self.optional(&keys.flink_version)?;
        let mut own = json!({
            "image": self.optional(&keys.image)?,
            "flinkVersion": version.map(|it| format!("v{}", it.trim_start_matches('v').replace('.', "_"))),
            "flinkConfiguration": keys.config.as_ref().map(|_| config.collect::<Result<Value>>()).transpose()?,
            "job": {
                "jarURI": self.optional(&keys.jar_uri)?,
                "entryClass": options.entry_class,
                "args": keys.args.as_ref().map(|_| args),
                "parallelism": options.parallelism,
            },
        });
        // In a merge patch a null would remove the key.
        for pointer in ["/job", ""] {
            let map = own.pointer_mut(pointer).and_then(Value::as_object_mut);
            map.expect("it was just made").retain(|_, value| !value.is_null());
        }
        if let (ResourceKind::SessionJob, Some(scalar)) =
            (resource.kind, keys.image.as_ref().or(keys.flink_version.as_ref()))
        {
            return Err(
                self.at(scalar, Problem::new("a FlinkSessionJob has no image or Flink of its own"))
            );
        }
        let patch = keys.patch.as_ref().map(|patch| match patch.get("spec") {
            Some(spec) if patch.len() == 1 && spec.is_object() => self.expanded(spec),
            _ => {
                Err(Problem::new("`patch` takes the one key `spec`, as in `{spec: {image: ...}}`"))
            }
        });
        let spec =
            keys.manifest.as_ref().map(|scalar| manifest(&self.local_path(scalar)?, resource));
        Ok(Edit {
            spec: spec.transpose()?,
            patch: patch.transpose().map_err(|it| self.whole(it))?,
            keys: own,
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

/// The file may hold other resources as well.
fn manifest(path: &std::path::Path, resource: &Kubernetes) -> Result<Value> {
    let options = serde_saphyr::options! { with_snippet: false };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(&read_text(path)?, options).map_err(|error| {
            locate(Problem::new("this is not valid YAML"), path, error.location())
        })?;
    let mut own = documents.into_iter().filter(|it| {
        it["kind"].as_str().and_then(ResourceKind::parse) == Some(resource.kind)
            && it["metadata"]["name"] == *resource.name
            && it["spec"].is_object()
    });
    match (own.next(), own.next()) {
        (Some(mut document), None) => Ok(document["spec"].take()),
        _ => Err(locate(Problem::new(format!("it has to hold {resource} once")), path, None)),
    }
}
