//! From a runbook's `to` or `from` to a build whose jar is at hand.

use std::fs::File;
use std::path::PathBuf;

use serde_json::Value;

use crate::base::{Problem, Result, http, words};
use crate::engine::Context;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::journal::{Build, Jar};
use crate::kubernetes::{self, Resource};
use crate::runbook::{BuildSpec, Colour, JarSource};

/// Flink reads a jar into one Java array.
const LARGEST_DOWNLOAD: u64 = 2 << 30;

/// Hashes the jar. A build that states no parallelism runs at 1 until it inherits one.
pub async fn read_build(context: &Context<'_>, spec: &BuildSpec) -> Result<Build> {
    let path = match &spec.jar {
        Some(JarSource::Stored(file)) if let Some(path) = file.on_disk() => Some(path),
        Some(source) => Some(download(context, source).await?),
        None => None,
    };
    Ok(Build {
        jar: match path {
            Some(path) => Some(Jar::read(&path, spec.sha256.as_deref()).await?),
            None => None,
        },
        options: spec.options.clone(),
        parallelism: spec.options.parallelism.unwrap_or(1),
        colour: Colour::default(),
        home: spec.flink_home.clone().map(FlinkHome::open).transpose()?,
        resource: None,
    })
}

/// Under the operator, a build is what the runbook makes of the resource as it is now.
pub async fn resolve_build(site: &JobContext<'_>, spec: &BuildSpec) -> Result<Build> {
    let build = read_build(site.context, spec).await?;
    let (Some(operator), Some(edit)) = (site.here.target.operator(), &spec.edit) else {
        return Ok(build);
    };
    let resource = operator.resource().await?;
    Ok(with_spec(
        site,
        build,
        &resource,
        kubernetes::spec::edited(&operator.stated(&resource), edit),
    ))
}

pub fn with_spec(site: &JobContext, build: Build, resource: &Resource, spec: Value) -> Build {
    let (options, resource) = (kubernetes::spec::options(spec), Some(resource.uid().to_owned()));
    let build = Build { options, resource, ..build }.inheriting(1);
    build.hide_secrets(&site.context.variables);
    build
}

/// The file keeps its name, by which people know the build.
async fn download(context: &Context<'_>, source: &JarSource) -> Result<PathBuf> {
    let (name, place) = match source {
        JarSource::Stored(file) => (file.name(), file.parent().to_string()),
        JarSource::Web(url) => {
            let name = url.path_segments().and_then(|mut segments| segments.next_back());
            (name.unwrap_or_default(), url.origin().ascii_serialization())
        }
    };
    let name = context.variables.mask(if name.is_empty() { "job.jar" } else { name });
    let step = context.step(format!("Download {name}"));
    let storage = &context.storage;
    let folder = tempfile::tempdir_in(storage.scratch()?)
        .map_err(Problem::io("write", storage.scratch()?))?;
    let path = folder.keep().join(&name);
    let mut file = File::create(&path).map_err(Problem::io("write", &path))?;
    let result = match source {
        JarSource::Stored(stored) => storage.download(stored, &mut file, LARGEST_DOWNLOAD).await,
        JarSource::Web(url) => {
            // A private CA that signs the cluster's certificate often signs the repository's too.
            let ca_file = context.runbook.cluster().ok().and_then(|cluster| cluster.ca_file);
            let roots = ca_file.as_deref().map(http::certificates).transpose()?.unwrap_or_default();
            storage.download_url(url.clone(), roots, &mut file, LARGEST_DOWNLOAD).await
        }
    };
    let place = context.variables.mask(&place);
    result
        .map_err(|error| Problem::new(format!("cannot download {name} from {place}: {error}")))?;
    step.done(file.metadata().map(|file| words::size(file.len())).unwrap_or_default());
    Ok(path)
}
