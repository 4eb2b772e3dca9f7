//! Turns the runbook's `to` or `from` into a build whose jar is on this machine.

use std::fs::File;
use std::path::PathBuf;

use serde_json::Value;

use super::named_files;
use crate::base::hashing::off_thread;
use crate::base::{Problem, Result, http, words};
use crate::bundle::{self, Ingredients, MainFile};
use crate::checks::before::plain_secret;
use crate::engine::Environment;
use crate::engine::job_context::JobContext;
use crate::flink::LARGEST_JAR;
use crate::graph::FlinkHome;
use crate::journal::{Artifact, Build, Jar};
use crate::kubernetes::spec;
use crate::planning::rehearsal;
use crate::runbook::{BuildSpec, Code, JarSource, RehearsalSpec, Template};
use crate::storage::{self, StorageError};
use crate::target::ResourceState;

/// Hashes the jar, or makes the bundle. There is no build if the runbook only edits a resource, and
/// names no jar.
pub async fn load_build(env: &Environment<'_>, keys: &BuildSpec) -> Result<Option<Build>> {
    let home = keys.flink_home.clone().map(FlinkHome::open).transpose()?;
    let jar = match &keys.code {
        Some(code) => Some(load_jar(env, code, keys, home.as_ref()).await?),
        None => None,
    };
    let artifact = match (keys.launch.is_empty(), jar) {
        (true, None) => return Ok(None),
        (true, Some(jar)) => Artifact::Jar(jar),
        (false, jar) => Artifact::Command { words: keys.launch.clone(), jar },
    };
    let named_files = named_files::hashes(env, &keys.options).await;
    Ok(Some(Build { named_files, ..Build::new(artifact, keys.options.clone(), home) }))
}

pub async fn load_jar(
    env: &Environment<'_>,
    code: &Code,
    keys: &BuildSpec,
    home: Option<&FlinkHome>,
) -> Result<Jar> {
    let (path, main) = match code {
        Code::Jar(source) => {
            let entry_class = keys.options.entry_class.clone();
            (on_this_machine(env, source).await?, MainFile::Jar { entry_class })
        }
        Code::Sql(path) => (path.clone(), MainFile::Sql(env.runbook.script(path)?)),
        Code::Python(path) => (path.clone(), MainFile::Python),
    };
    let (plain, mut files) =
        (Jar::read(&path, keys.sha256.as_deref()).await?, keys.options.files());
    match &main {
        MainFile::Jar { .. } if files.is_empty() => return Ok(plain),
        MainFile::Sql(script) => files.extend(script.texts().flat_map(Template::files)),
        MainFile::Jar { .. } | MainFile::Python => {}
    }
    let resolved = |typed: &str| match env.runbook.resolve(typed) {
        Ok(path) => Ok((typed.to_owned(), path)),
        Err(problem) => Err(problem.under(format!("cannot use `${{file:{typed}}}`"))),
    };
    let files = files.into_iter().map(resolved).collect::<Result<_>>()?;
    let mut libraries = Vec::new();
    for source in &keys.libraries {
        libraries.push(on_this_machine(env, source).await?);
    }
    let flink_python =
        home.filter(|_| matches!(main, MainFile::Python)).and_then(FlinkHome::python_jar);
    let ingredients = Ingredients { path, main, libraries, files, flink_python };
    let target = scratch_file(env, "bundle.jar")?;
    let contents = off_thread({
        let target = target.clone();
        move || bundle::write(ingredients, &target)
    })
    .await?;

    let secrets = contents.plain_secrets();
    secrets.iter().for_each(|(_, secret)| env.variables.hide(secret));
    let is_withheld = !plain_secret::are_accepted(&secrets, &env.runbook.accepted()?);
    Ok(Jar { contents: Some(contents.into()), is_withheld, ..Jar::read(&target, None).await? })
}

async fn on_this_machine(env: &Environment<'_>, source: &JarSource) -> Result<PathBuf> {
    match source {
        JarSource::Stored(file) if let Some(path) = file.on_disk() => Ok(path),
        source => download(env, source).await?.map_err(|error| {
            let (name, place) = name_and_place(env, source);
            // A server can also answer 404 for want of a login, so the status itself is shown.
            let cause = match (source, error) {
                (JarSource::Web(_), StorageError::Missing) => "HTTP 404 Not Found".into(),
                (_, error) => error.to_string(),
            };
            Problem::new(format!("cannot download {name} from {place}: {cause}"))
        }),
    }
}

/// A new path, which is removed when flinkup ends.
fn scratch_file(env: &Environment, name: &str) -> Result<PathBuf> {
    let scratch = env.storage.scratch()?;
    Ok(tempfile::tempdir_in(scratch).map_err(Problem::io("write", scratch))?.keep().join(name))
}

/// The build that a rehearsal runs. Its own arguments can name other files than those of `to`.
pub async fn rehearsed_build(
    env: &Environment<'_>,
    to: &Build,
    spec: &RehearsalSpec,
) -> Result<Build> {
    if spec.taps.is_some() || to.options.files().is_superset(&spec.options.files()) {
        return rehearsal::build_of(to, spec);
    }
    let keys = BuildSpec { options: spec.options.clone(), ..env.runbook.to()? };
    let artifact =
        load_build(env, &keys).await?.ok_or_else(rehearsal::needs_jar_and_session)?.artifact;
    rehearsal::build_of(&Build { artifact, ..to.clone() }, spec)
}

/// If the target has a resource, the build is that resource's spec with the runbook's edits.
pub async fn resolve_build(context: &JobContext<'_>, keys: &BuildSpec) -> Result<Build> {
    let build = load_build(context.env, keys).await?;
    match context.current.target.resource().await?.zip(keys.edit.as_ref()) {
        Some((state, edit)) => {
            let spec = spec::edited(&state.stated_spec(), state.resource.namespace(), edit)?;
            Ok(of_resource(context.env, &state, spec, build))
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
    let (home, image) = for_checks.map(|it| (it.home, it.image)).unwrap_or_default();
    let build = Build { image, ..Build::new(artifact, options, home) };
    build.hide_secrets(&env.variables);
    build
}

/// The file keeps its name, because messages call the build by that name.
pub async fn download(
    env: &Environment<'_>,
    source: &JarSource,
) -> Result<storage::Result<PathBuf>> {
    let (name, _) = name_and_place(env, source);
    let step = env.step(format!("Download {name}"));
    let storage = &env.storage;
    let path = scratch_file(env, &name)?;
    let mut file = File::create(&path).map_err(Problem::io("write", &path))?;
    let result = match source {
        JarSource::Stored(stored) => storage.download(stored, &mut file, LARGEST_JAR).await,
        JarSource::Web(url) => {
            // A private CA that signs the cluster's certificate often signs the repository's too.
            let ca_file = env.runbook.cluster().ok().and_then(|cluster| cluster.ca_file);
            let roots = ca_file.as_deref().map(http::certificates).transpose()?.unwrap_or_default();
            storage.download_url(url.clone(), roots, &mut file, LARGEST_JAR).await
        }
    };
    Ok(result.map(|()| {
        step.done(file.metadata().map(|file| words::size(file.len())).unwrap_or_default());
        path
    }))
}

/// The file's name and where it is, without a URL's query or password.
fn name_and_place(env: &Environment, source: &JarSource) -> (String, String) {
    let (name, place) = match source {
        JarSource::Stored(file) => (file.name(), file.parent().to_string()),
        JarSource::Web(url) => {
            let name = url.path_segments().and_then(|mut segments| segments.next_back());
            (name.unwrap_or_default(), url.origin().ascii_serialization())
        }
    };
    (env.variables.mask(if name.is_empty() { "job.jar" } else { name }), env.variables.mask(&place))
}
