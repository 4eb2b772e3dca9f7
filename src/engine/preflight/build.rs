//! Turns the runbook's `to` or `from` into a build whose jar is on this machine.

use std::fs::File;
use std::path::PathBuf;

use serde_json::Value;

use crate::base::{Problem, Result, http, words};
use crate::engine::Environment;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::journal::{Artifact, Build, Jar};
use crate::kubernetes::spec;
use crate::runbook::{BuildSpec, Colour, JarSource};
use crate::target::ResourceState;

/// Flink reads a jar into one Java array, which can be no larger than this.
const LARGEST_DOWNLOAD: u64 = 2 << 30;

/// Hashes the jar. There is no build if the runbook only edits a resource, and names no jar.
pub async fn load_build(env: &Environment<'_>, keys: &BuildSpec) -> Result<Option<Build>> {
    let path = match &keys.jar {
        Some(JarSource::Stored(file)) if let Some(path) = file.on_disk() => Some(path),
        Some(source) => Some(download(env, source).await?),
        None => None,
    };
    let jar = match path {
        Some(path) => Some(Jar::read(&path, keys.sha256.as_deref()).await?),
        None => None,
    };
    let home = keys.flink_home.clone().map(FlinkHome::open).transpose()?;
    let artifact = match keys.launch.is_empty() {
        true => jar.map(Artifact::Jar),
        false => Some(Artifact::Command { words: keys.launch.clone(), jar }),
    };
    let (options, parallelism) = (keys.options.clone(), keys.options.parallelism.unwrap_or(1));
    Ok(artifact.map(|artifact| Build {
        artifact,
        options,
        parallelism,
        colour: Colour::default(),
        home,
    }))
}

/// If the target has a resource, the build is that resource's spec with the runbook's edits.
pub async fn resolve_build(context: &JobContext<'_>, keys: &BuildSpec) -> Result<Build> {
    let build = load_build(context.env, keys).await?;
    match context.current.target.resource().await?.zip(keys.edit.as_ref()) {
        Some((state, edit)) => {
            Ok(of_resource(context.env, &state, spec::edited(&state.stated_spec(), edit), build))
        }
        None => build.ok_or_else(|| Problem::new("the build has no `jar`")),
    }
}

/// `for_checks` supplies the jar and the Flink distribution with which the build can be read.
pub fn of_resource(
    env: &Environment,
    state: &ResourceState,
    spec: Value,
    for_checks: Option<Build>,
) -> Build {
    let (options, uid) = (spec::options(&spec), state.resource.uid().to_owned());
    let artifact =
        Artifact::Resource { uid, spec, jar: for_checks.as_ref().and_then(Build::jar).cloned() };
    let (parallelism, home) = (options.parallelism.unwrap_or(1), for_checks.and_then(|it| it.home));
    let build = Build { artifact, options, parallelism, colour: Colour::default(), home };
    build.hide_secrets(&env.variables);
    build
}

/// The file keeps its name, because messages call the build by that name.
async fn download(env: &Environment<'_>, source: &JarSource) -> Result<PathBuf> {
    let (name, place) = match source {
        JarSource::Stored(file) => (file.name(), file.parent().to_string()),
        JarSource::Web(url) => {
            let name = url.path_segments().and_then(|mut segments| segments.next_back());
            (name.unwrap_or_default(), url.origin().ascii_serialization())
        }
    };
    let name = env.variables.mask(if name.is_empty() { "job.jar" } else { name });
    let step = env.step(format!("Download {name}"));
    let storage = &env.storage;
    let folder = tempfile::tempdir_in(storage.scratch()?)
        .map_err(Problem::io("write", storage.scratch()?))?;
    let path = folder.keep().join(&name);
    let mut file = File::create(&path).map_err(Problem::io("write", &path))?;
    let result = match source {
        JarSource::Stored(stored) => storage.download(stored, &mut file, LARGEST_DOWNLOAD).await,
        JarSource::Web(url) => {
            // A private CA that signs the cluster's certificate often signs the repository's too.
            let ca_file = env.runbook.cluster().ok().and_then(|cluster| cluster.ca_file);
            let roots = ca_file.as_deref().map(http::certificates).transpose()?.unwrap_or_default();
            storage.download_url(url.clone(), roots, &mut file, LARGEST_DOWNLOAD).await
        }
    };
    let place = env.variables.mask(&place);
    result
        .map_err(|error| Problem::new(format!("cannot download {name} from {place}: {error}")))?;
    step.done(file.metadata().map(|file| words::size(file.len())).unwrap_or_default());
    Ok(path)
}
