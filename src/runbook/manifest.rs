//! A resource in a YAML file, which may also contain other resources.

use std::path::PathBuf;

use serde_json::Value;

use super::{Kubernetes, ResourceKind, locate, read_text};
use crate::base::{Problem, Result};

#[derive(Clone, Debug)]
pub struct Manifest {
    path: PathBuf,
    resource: Kubernetes,
    /// The documents with the resource's kind and name. They can be in several namespaces.
    documents: Vec<Value>,
}

impl Manifest {
    pub(super) fn read(path: PathBuf, resource: &Kubernetes) -> Result<Self> {
        let options = serde_saphyr::options! { with_snippet: false };
        let all: Vec<Value> = serde_saphyr::from_multiple_with_options(&read_text(&path)?, options)
            .map_err(|error| {
                locate(Problem::new("this is not valid YAML"), &path, error.location())
            })?;
        // `kubectl get` prints several resources as the items of a list.
        let all =
            all.iter().flat_map(|it| it["items"].as_array().into_iter().flatten().chain([it]));
        let is_it = |it: &&Value| {
            it["kind"].as_str().and_then(ResourceKind::parse) == Some(resource.kind)
                && it["metadata"]["name"] == *resource.name
                && it["spec"].is_object()
        };
        let documents: Vec<_> = all.filter(is_it).cloned().collect();
        if documents.is_empty() {
            let message = format!(
                "no document in this file has the `kind` and the `metadata.name` of {resource}, \
                 and a `spec`"
            );
            return Err(locate(Problem::new(message), &path, None));
        }
        Ok(Self { path, resource: resource.clone(), documents })
    }

    /// The namespace matters only if the file has the resource more than once.
    pub fn spec_in(&self, namespace: &str) -> Result<&Value> {
        let is_there = |it: &&Value| {
            self.documents.len() == 1
                || it["metadata"]["namespace"].as_str().is_none_or(|own| own == namespace)
        };
        match self.documents.iter().filter(is_there).collect::<Vec<_>>()[..] {
            [document] => Ok(&document["spec"]),
            _ => {
                let message = format!(
                    "this file has to contain {} exactly once for the namespace `{namespace}`",
                    self.resource
                );
                Err(locate(Problem::new(message), &self.path, None))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_namespace_decides_between_resources_of_one_name() {
        let document = |namespace| {
            format!(
                "kind: FlinkDeployment\nmetadata: {{name: orders, namespace: {namespace}}}\n\
                 spec: {{image: {namespace}}}\n---\n"
            )
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, document("staging") + &document("production")).unwrap();
        let (kind, name) = (ResourceKind::Deployment, "orders".into());
        let resource = Kubernetes { kind, name, namespace: None, context: None };
        let manifest = Manifest::read(file.path().into(), &resource).unwrap();
        assert_eq!(manifest.spec_in("production").unwrap()["image"], "production");
        assert!(manifest.spec_in("test").unwrap_err().message.contains("exactly once"));
        let other = Kubernetes { name: "carts".into(), ..resource };
        assert!(
            Manifest::read(file.path().into(), &other).unwrap_err().message.contains("no document")
        );
    }
}
