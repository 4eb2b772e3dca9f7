//! A build: the artifact that a job runs, and the options that it runs with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Jar;
use crate::base::Variables;
use crate::bundle::{self, Contents, OperatorIds};
use crate::flink::Version;
use crate::graph::FlinkHome;
use crate::image::{ImageId, Unpacked};
use crate::kubernetes::{Resource, difference, spec};
use crate::runbook::{BuildOptions, Colour, RunValue, Script, Template};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "StoredBuild", into = "StoredBuild")]
pub struct Build {
    pub artifact: Artifact,
    pub options: BuildOptions,
    /// The parallelism that the options state, or else that of the job before this one.
    pub parallelism: u32,
    pub colour: Colour,
    /// The Flink distribution of the build, if a cluster is created for its job.
    pub home: Option<FlinkHome>,
    /// The SHA-256 of each file that a plain argument names, by the path in that argument. Such a
    /// file is not part of the build, and is not kept.
    pub named_files: BTreeMap<String, String>,
    /// These depend on the state that the job has restored, so they do not identify the build.
    pub operator_ids: OperatorIds,
    /// The content that the name of the spec's image stood for.
    pub image: Option<ImageId>,
}

/// What is handed to a cluster to start the job.
#[derive(Clone, Debug)]
pub enum Artifact {
    Jar(Jar),
    /// A launch command. If the runbook names a jar too, the command gets the jar's path.
    Command {
        words: Vec<Template>,
        jar: Option<Jar>,
    },
    /// The spec of a resource of the Kubernetes operator. The jar is only there for the checks.
    Resource {
        uid: String,
        spec: Value,
        jar: Option<Jar>,
    },
}

impl Build {
    /// The parallelism is 1 unless the options state one.
    pub fn new(artifact: Artifact, options: BuildOptions, home: Option<FlinkHome>) -> Self {
        let parallelism = options.parallelism.unwrap_or(1);
        let (colour, named_files, operator_ids, image) = Default::default();
        Self { artifact, options, parallelism, colour, home, named_files, operator_ids, image }
    }

    /// The files of the build's image, if its jar and its Flink have been taken from there.
    pub fn unpacked(&self) -> Option<&Unpacked> {
        self.home.as_ref()?.image.as_deref()
    }

    /// Those files end with this process, so no record may refer to them.
    pub fn without_files_of_image(mut self) -> Self {
        if let (true, Artifact::Resource { jar, .. }) =
            (self.unpacked().is_some(), &mut self.artifact)
        {
            (*jar, self.home) = (None, None);
        }
        self
    }

    pub fn jar(&self) -> Option<&Jar> {
        match &self.artifact {
            Artifact::Jar(jar) => Some(jar),
            Artifact::Command { jar, .. } | Artifact::Resource { jar, .. } => jar.as_ref(),
        }
    }

    /// What is in the build's jar, if that is a bundle.
    pub fn contents(&self) -> Option<&Contents> {
        self.jar()?.contents.as_deref()
    }

    pub fn script(&self) -> Option<&Script> {
        self.contents()?.script()
    }

    /// This is empty unless both builds are SQL scripts.
    pub fn script_diff(&self, new: &Self) -> Vec<String> {
        let scripts = self.script().zip(new.script());
        scripts.map(|(old, new)| bundle::script_diff(old, new)).unwrap_or_default()
    }

    /// The launch command and its arguments. It is empty for any other artifact.
    pub fn launch_command(&self) -> &[Template] {
        if let Artifact::Command { words, .. } = &self.artifact { words } else { &[] }
    }

    pub fn spec(&self) -> Option<&Value> {
        if let Artifact::Resource { spec, .. } = &self.artifact { Some(spec) } else { None }
    }

    /// Whether both would start the same job. A parallelism counts only if the options state it.
    pub fn is_same_as(&self, other: &Self) -> bool {
        if let Some(specs) = self.spec().zip(other.spec()) {
            return difference::is_same(specs.0, specs.1);
        }
        let [hash, other_hash] = [self, other].map(|build| build.jar().map(Jar::fingerprint));
        // Another machine may not have the file, so only two known hashes can differ.
        let is_same_file = |(path, own)| other.named_files.get(path).is_none_or(|it| it == own);
        self.options == other.options
            && self.named_files.iter().all(is_same_file)
            && match (&self.artifact, &other.artifact) {
                // On YARN the job runs on the build's own Flink.
                (Artifact::Jar(_), Artifact::Jar(_)) => {
                    hash == other_hash && self.flink_version() == other.flink_version()
                }
                (Artifact::Command { words, .. }, Artifact::Command { words: others, .. }) => {
                    hash == other_hash && words == others
                }
                _ => false,
            }
    }

    /// Whether this build is that spec of that very resource.
    pub fn is_of(&self, resource: &Resource, spec: &Value) -> bool {
        matches!(&self.artifact, Artifact::Resource { uid, spec: own, .. }
            if uid == resource.uid() && difference::is_same(own, spec))
    }

    /// Changes the spec, if the build is one, and the options that follow from it.
    pub fn edit_spec<T: Default>(&mut self, edit: impl FnOnce(&mut Value) -> T) -> T {
        let Artifact::Resource { spec, .. } = &mut self.artifact else { return T::default() };
        let result = edit(spec);
        self.options = spec::options(spec);
        result
    }

    /// The name that messages use for the build.
    pub fn name(&self) -> String {
        let program = self.launch_command().first();
        (self.spec().and_then(spec::name))
            .or_else(|| self.jar().map(Jar::name))
            .or_else(|| program.map(|program| format!("the build of `{program}`")))
            .unwrap_or_else(|| "the resource's build".to_owned())
    }

    /// The version of Flink that the build brings with it. A session cluster has its own.
    pub fn flink_version(&self) -> Option<Version> {
        let of_home = self.home.as_ref().map(|home| home.version.clone());
        // The image is what runs, whatever the spec says of it.
        self.spec().filter(|_| self.unpacked().is_none()).and_then(spec::flink_version).or(of_home)
    }

    /// Sets the parallelism, unless the options state one.
    pub fn with_default_parallelism(self, parallelism: u32) -> Self {
        Self { parallelism: self.options.parallelism.unwrap_or(parallelism), ..self }
    }

    /// The place and the value of each secret that is not marked as one.
    pub fn plain_secrets(&self) -> Vec<(String, String)> {
        let own = self.options.plain_secrets(self.launch_command(), self.spec());
        let own = own.into_iter().map(|(place, secret)| (place, secret.to_owned()));
        own.chain(self.contents().into_iter().flat_map(Contents::plain_secrets)).collect()
    }

    /// Whether an argument, an option or the script has this `${run:...}`.
    pub fn uses(&self, value: RunValue) -> bool {
        self.templates().any(|template| template.has(value))
    }

    fn templates(&self) -> impl Iterator<Item = &Template> {
        let BuildOptions { args, config, .. } = &self.options;
        let own = args.iter().chain(config.values()).chain(self.launch_command());
        own.chain(self.contents().into_iter().flat_map(Contents::templates))
    }

    /// Masks the build's secrets from now on, because the runbook may no longer name them.
    pub fn hide_secrets(&self, variables: &Variables) {
        for name in self.templates().flat_map(Template::secret_names) {
            variables.secret(name);
        }
        self.plain_secrets().iter().for_each(|(_, secret)| variables.hide(secret));
        self.script().iter().for_each(|script| script.hide_plain_secrets(variables));
    }
}

/// A build in the journal's format, which has a field for each part of each kind of artifact.
#[derive(Serialize, Deserialize)]
struct StoredBuild {
    jar: Option<Jar>,
    options: StoredOptions,
    parallelism: u32,
    colour: Colour,
    home: Option<FlinkHome>,
    resource: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    named_files: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    operator_ids: OperatorIds,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<ImageId>,
}

#[derive(Serialize, Deserialize)]
struct StoredOptions {
    #[serde(flatten)]
    options: BuildOptions,
    launch: Vec<Template>,
    spec: Option<Value>,
}

impl From<StoredBuild> for Build {
    fn from(stored: StoredBuild) -> Self {
        let StoredBuild { jar, options, parallelism, colour, home, resource, .. } = stored;
        let (named_files, operator_ids, image) =
            (stored.named_files, stored.operator_ids, stored.image);
        let StoredOptions { options, launch, spec } = options;
        let artifact = match (resource.zip(spec), jar) {
            (Some((uid, spec)), jar) => Artifact::Resource { uid, spec, jar },
            (None, Some(jar)) if launch.is_empty() => Artifact::Jar(jar),
            (None, jar) => Artifact::Command { words: launch, jar },
        };
        Self { artifact, options, parallelism, colour, home, named_files, operator_ids, image }
    }
}

impl From<Build> for StoredBuild {
    fn from(build: Build) -> Self {
        let Build {
            artifact,
            options,
            parallelism,
            colour,
            home,
            named_files,
            operator_ids,
            image,
        } = build.without_files_of_image();
        let (jar, launch, resource, spec) = match artifact {
            Artifact::Jar(jar) => (Some(jar), Vec::new(), None, None),
            Artifact::Command { words, jar } => (jar, words, None, None),
            Artifact::Resource { uid, spec, jar } => (jar, Vec::new(), Some(uid), Some(spec)),
        };
        let options = StoredOptions { options, launch, spec };
        Self { jar, options, parallelism, colour, home, resource, named_files, operator_ids, image }
    }
}
