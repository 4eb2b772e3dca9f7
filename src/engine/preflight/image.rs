//! Gets a resource's build from its image and its jar's URI, so that it can be read on this machine.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use super::build::{download, load_jar};
use crate::base::{Problem, Result, words};
use crate::bundle::{PYTHON_DRIVER, PythonCall};
use crate::checks::before::build::{BuildEvidence, BuildReading};
use crate::checks::operator::image::{self, ImageEvidence, RecordedImage};
use crate::checks::{Check, Finding};
use crate::engine::Environment;
use crate::engine::job_context::JobContext;
use crate::graph::FlinkHome;
use crate::image::{FetchError, ImageId, LayerCache, Logins, Manifest, Repository, Unpacked};
use crate::journal::{Artifact, Build};
use crate::kubernetes::{pods, spec};
use crate::runbook::{BuildSpec, Code, JarSource};
use crate::storage::{Location, StorageError};

const CACHE_LIMIT: u64 = 10 << 30;
/// The job may be down during a rollback, so a registry that is slow to answer is not awaited.
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(5);

/// Where the image of one spec is, and how to get at it.
struct Source {
    name: String,
    /// The spec whose pods run the job. For a FlinkSessionJob, it is that of the session cluster.
    cluster: Value,
    is_session: bool,
    logins: Logins,
    running_digest: Option<String>,
}

/// `running` is what `unpack_running` has found.
pub async fn unpack(
    context: &JobContext<'_>,
    mut build: Build,
    running: Option<&ImageEvidence>,
) -> Result<(Build, Option<Finding>)> {
    let Some(source) = Source::of(context, &build).await? else { return Ok((build, None)) };
    let digest = source.running_digest.clone().filter(|_| source.is_session);
    let evidence = Box::pin(source.fill(context.env, &mut build, digest)).await?;
    Ok((build, Some(image::of_new(&evidence, running))))
}

/// The tag may have been overwritten, so the image is pulled by the digest that runs.
pub async fn unpack_running(
    context: &JobContext<'_>,
    build: &mut Build,
) -> Result<Option<ImageEvidence>> {
    let Some(source) = Source::of(context, build).await? else { return Ok(None) };
    let digest = source.digest_of_running(build);
    Box::pin(source.fill(context.env, build, digest)).await.map(Some)
}

/// Asks only whether the name of the running image still stands for it.
pub async fn check_running(context: &JobContext<'_>, build: &Build) -> Result<Option<Finding>> {
    let Some(source) = Source::of(context, build).await? else { return Ok(None) };
    let (evidence, _) = source.resolve(context.env, source.digest_of_running(build)).await;
    Ok(image::of_running(&evidence))
}

/// Makes an old spec name the very image that it ran, if its tag no longer does.
pub async fn keep_recorded(context: &JobContext<'_>, build: &mut Build) -> Result<Option<Finding>> {
    let Some(recorded) = build.image.clone() else { return Ok(None) };
    let Some(source) = Source::of(context, build).await? else { return Ok(None) };
    let find = async |name: &str| {
        let too_slow = Err(FetchError::Unavailable("the registry has timed out".into()));
        let found = tokio::time::timeout(ROLLBACK_TIMEOUT, source.find(context.env, name)).await;
        found.unwrap_or(too_slow).map(|(_, manifest)| manifest.has_digest(&recorded.digest))
    };
    let latest = context.history.last_build().and_then(|build| build.image.as_ref());
    let has_moved =
        latest.is_some_and(|it| it.name == recorded.name && it.digest != recorded.digest);
    let found = match find(&recorded.name).await {
        Ok(true) => RecordedImage::Unchanged,
        Err(FetchError::Unavailable(_)) if has_moved => RecordedImage::OnlyByDigest,
        Err(error @ FetchError::Unavailable(_)) => RecordedImage::Unknown(error),
        by_name => match find(&recorded.pinned()).await {
            Err(FetchError::Missing) if by_name.is_ok() => RecordedImage::Replaced,
            Err(FetchError::Missing) => RecordedImage::Unknown(FetchError::Missing),
            _ => RecordedImage::OnlyByDigest,
        },
    };
    // Even if the registry has lost the image, the job must not start from another one unasked.
    let is_accepted = context.env.runbook.accepted()?.contains_key(&Check::Image.to_string());
    if matches!(
        (&found, is_accepted),
        (RecordedImage::OnlyByDigest, _) | (RecordedImage::Replaced, false)
    ) {
        let patch = json!({"image": recorded.pinned()});
        build.edit_spec(|spec| spec::merge(spec::deployment_mut(spec), &patch));
    }
    Ok(Some(image::of_rollback(&recorded, &found)))
}

/// Outside its pod, `main()` can fail for want of a Secret, a volume or the cluster's network. So a
/// failure counts against the new build only if the running build, with the same needs, runs here.
pub fn weigh_failures(
    (build, new): (&Build, &mut BuildEvidence),
    old: Option<(&Build, &mut BuildEvidence)>,
) {
    let needs = |build: &Build| build.spec().map(pods::outside_inputs);
    let mut is_comparable = false;
    if let Some((old_build, old)) = old {
        is_comparable = old.built().is_some() && needs(old_build) == needs(build);
        if old_build.unpacked().is_some() {
            old.doubt_failure();
        }
    }
    let needs_newer_java =
        matches!(&new.reading, BuildReading::Failed(cause) if cause.contains("class file version"));
    if build.spec().is_some() && build.unpacked().is_some() && (!is_comparable || needs_newer_java)
    {
        new.doubt_failure();
    }
}

impl Source {
    /// There is none unless the build is a spec that names its image.
    async fn of(context: &JobContext<'_>, build: &Build) -> Result<Option<Self>> {
        let (runbook, variables) = (context.env.runbook, &context.env.variables);
        let Some(spec) = build.spec() else { return Ok(None) };
        if !runbook.allows_image_check()? {
            return Ok(None);
        }
        let evidence = context.current.target.pods(spec).await?;
        let (is_session, cluster) =
            (evidence.session.is_some(), evidence.session.unwrap_or(spec.clone()));
        let folder = (variables.get("DOCKER_CONFIG").map(PathBuf::from))
            .or(variables.get("HOME").map(|home| Path::new(home).join(".docker")));
        let logins = Logins {
            docker_config: folder.map(|folder| folder.join("config.json")),
            pull_secrets: evidence.pull_secrets,
            ca_file: runbook.cluster().ok().and_then(|cluster| cluster.ca_file),
        };
        let running_digest = evidence.running_digest;
        Ok(pods::image(&cluster).map(|name| Self {
            name,
            cluster,
            is_session,
            logins,
            running_digest,
        }))
    }

    fn digest_of_running(&self, build: &Build) -> Option<String> {
        self.running_digest.clone().or(build.image.as_ref().map(|it| it.digest.clone()))
    }

    async fn find(
        &self,
        env: &Environment<'_>,
        name: &str,
    ) -> Result<(Repository, Manifest), FetchError> {
        Repository::find(name, &self.logins, &env.variables).await.map_err(|error| match error {
            FetchError::Unavailable(cause) => FetchError::Unavailable(env.variables.mask(&cause)),
            FetchError::Missing => error,
        })
    }

    /// Finds the image with this digest, or else whichever image the name stands for.
    async fn resolve(
        &self,
        env: &Environment<'_>,
        digest: Option<String>,
    ) -> (ImageEvidence, Option<(Repository, Manifest)>) {
        let (name, mut moved_to) = (self.name.clone(), None);
        let mut found = self.find(env, &name).await;
        if let Some(digest) =
            digest.filter(|own| !found.as_ref().is_ok_and(|it| it.1.has_digest(own)))
        {
            moved_to = found.as_ref().ok().map(|(_, manifest)| manifest.digest.clone());
            if !matches!(found, Err(FetchError::Unavailable(_))) {
                found = self.find(env, &ImageId { name: name.clone(), digest }.pinned()).await;
            }
        }
        let digest =
            found.as_ref().map(|(_, manifest)| manifest.digest.clone()).map_err(Clone::clone);
        (ImageEvidence { name, digest, moved_to, file: None }, found.ok())
    }

    /// Gives the build its image's digest, and its jar and its Flink unless the runbook has both.
    async fn fill(
        &self,
        env: &Environment<'_>,
        build: &mut Build,
        digest: Option<String>,
    ) -> Result<ImageEvidence> {
        let (mut evidence, found) = self.resolve(env, digest.clone()).await;
        let digest = evidence.digest.clone().ok().or(digest).filter(|_| !self.is_session);
        build.image = digest.map(|digest| ImageId { name: self.name.clone(), digest });
        let Some(found) = found.filter(|_| build.jar().is_none() || build.home.is_none()) else {
            return Ok(evidence);
        };
        let main = MainFile::of(build);
        let home = match self.unpack_files(env, &found, build, &main).await? {
            Ok(home) => home,
            Err(cause) => {
                return Ok(ImageEvidence {
                    digest: Err(FetchError::Unavailable(cause)),
                    ..evidence
                });
            }
        };
        match self.locate(env, &main, &home).await? {
            Ok(code) => {
                let own = load_jar(env, &code, &BuildSpec::default(), Some(&home)).await?;
                if let Artifact::Resource { jar, .. } = &mut build.artifact {
                    (*jar, build.home) = (Some(own), Some(home));
                }
            }
            Err(error) => evidence.file = Some((main.describe(env, &self.name), error)),
        }
        Ok(evidence)
    }

    /// The inner error says why this machine cannot use the image.
    async fn unpack_files(
        &self,
        env: &Environment<'_>,
        found @ (_, manifest): &(Repository, Manifest),
        build: &Build,
        main: &MainFile,
    ) -> Result<Result<FlinkHome, String>> {
        let (scratch, step) = (env.storage.scratch()?, env.step(format!("Unpack {}", self.name)));
        let folder = env.cache_folder.as_deref().unwrap_or(scratch).join("layers");
        let cache = LayerCache { folder, limit: cache_limit(env)? };
        let root = tempfile::tempdir_in(scratch).map_err(Problem::io("write", scratch))?.keep();
        let mut variables = manifest.variables.clone();
        variables.extend(pods::variables(&self.cluster));
        let settings = build.options.config.iter().filter(|(key, _)| !key.ends_with("executable"));
        let texts = build.options.args.iter().chain(settings.map(|(_, value)| value));
        let (path, folder) = (main.path_in_image(), main.python_folder());
        let texts = texts.filter_map(|it| it.as_text()).chain(folder);

        let pulling = |layer: &crate::image::LayerId| {
            step.waiting(format!("pulling {}", words::size(layer.bytes)))
        };
        let unpacked = cache.files_of(found, pulling).await.and_then(|tree| {
            Ok(Unpacked::new((&tree, &manifest.digest), root, variables, texts, path)?)
        });
        cache.trim();
        let mut unpacked = match unpacked {
            Ok(unpacked) => unpacked,
            Err(error) => return Ok(Err(env.variables.mask(&error.to_string()))),
        };
        // A program imports the modules that are next to it.
        let modules = folder.and_then(|folder| unpacked.file(folder));
        unpacked
            .variables
            .extend(modules.map(|it| ("PYTHONPATH".into(), it.display().to_string())));
        let Ok(home) = FlinkHome::open(unpacked.flink_home.clone()) else {
            return Ok(Err("it has no Flink distribution in its FLINK_HOME".into()));
        };
        step.done(format!("Flink {}", home.version));
        Ok(Ok(FlinkHome { image: Some(unpacked.into()), ..home }))
    }

    async fn locate(
        &self,
        env: &Environment<'_>,
        main: &MainFile,
        home: &FlinkHome,
    ) -> Result<Result<Code, FetchError>> {
        let unavailable = |cause: &str| Ok(Err(FetchError::Unavailable(cause.into())));
        let image = home.image.as_deref().expect("this Flink comes from an image");
        let file = match (main, main.path_in_image()) {
            (_, Some(path)) if pods::is_mounted(&self.cluster, path) => {
                return unavailable("a volume of the pod supplies it");
            }
            (_, Some(_)) if self.is_session => {
                return unavailable("it is on the Kubernetes operator's disk");
            }
            (_, Some(path)) => {
                image.file(path).filter(|file| file.is_file()).ok_or(FetchError::Missing)
            }
            (MainFile::Jar(uri), None) => fetch(env, uri).await?,
            (MainFile::Python(_), None) => return unavailable("it is not a file in the image"),
            (MainFile::Unnamed, None) => {
                return unavailable("the spec names no jar and no Python file");
            }
        };
        Ok(file.map(|file| match main {
            MainFile::Python(_) => Code::Python(file),
            _ => Code::Jar(JarSource::Stored(Location::of_path(&file))),
        }))
    }
}

/// The file with the job's `main()`, as the spec names it.
enum MainFile {
    Jar(String),
    Python(String),
    Unnamed,
}

impl MainFile {
    fn of(build: &Build) -> Self {
        // With this class, the spec's jar is only a placeholder.
        if build.options.entry_class.as_deref() == Some(PYTHON_DRIVER) {
            let call = PythonCall::of(build.options.args.iter().map(ToString::to_string));
            return call.program.map_or(Self::Unnamed, Self::Python);
        }
        let uri = build.spec().and_then(|spec| spec::deployment(spec)["job"]["jarURI"].as_str());
        uri.map_or(Self::Unnamed, |uri| Self::Jar(uri.into()))
    }

    fn path_in_image(&self) -> Option<&str> {
        match self {
            Self::Jar(uri) => uri.strip_prefix("local://").or(uri.strip_prefix("local:")),
            Self::Python(path) => Some(path.as_str()).filter(|path| path.starts_with('/')),
            Self::Unnamed => None,
        }
    }

    fn python_folder(&self) -> Option<&str> {
        Some(self.path_in_image().filter(|_| matches!(self, Self::Python(_)))?.rsplit_once('/')?.0)
    }

    fn describe(&self, env: &Environment, image: &str) -> String {
        match (self, self.path_in_image()) {
            (_, Some(path)) => format!("{path} in {image}"),
            // The query of a URL can hold a signature.
            (Self::Jar(uri) | Self::Python(uri), None) => {
                env.variables.mask(uri.split('?').next().unwrap_or(uri))
            }
            (Self::Unnamed, None) => "the job's code".into(),
        }
    }
}

/// Gets a jar that is not in the image.
async fn fetch(env: &Environment<'_>, uri: &str) -> Result<Result<PathBuf, FetchError>> {
    let source = match (uri.parse::<url::Url>(), Location::parse(uri).on_disk()) {
        (Ok(url), _) if url.scheme().starts_with("http") => JarSource::Web(url),
        (_, Some(file)) if file.is_file() => return Ok(Ok(file)),
        (_, Some(_)) => {
            return Ok(Err(FetchError::Unavailable("it is on the cluster's disk".into())));
        }
        (_, None) => JarSource::Stored(Location::parse(uri)),
    };
    Ok(download(env, &source).await?.map_err(|error| match error {
        StorageError::Missing => FetchError::Missing,
        other => FetchError::Unavailable(other.to_string()),
    }))
}

fn cache_limit(env: &Environment) -> Result<u64> {
    let Some(text) = env.variables.get("FLINKUP_IMAGE_CACHE") else { return Ok(CACHE_LIMIT) };
    let size = text.trim().parse::<bytesize::ByteSize>();
    size.map(|size| size.0)
        .map_err(|_| Problem::new("FLINKUP_IMAGE_CACHE has to be a size, such as 5GB"))
}
