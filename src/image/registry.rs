//! Asks a registry for an image's manifest and its layers.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::ImageIndexEntry;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::{Value, json};

use super::{FetchError, LayerId, Logins, Manifest};
use crate::base::hashing::off_thread;
use crate::base::{Variables, http};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A download fails only if no data arrives for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// The user name that goes with a token from `az acr login`.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";

/// A repository that has accepted one of the logins.
pub struct Repository {
    client: Client,
    reference: Reference,
}

impl Repository {
    /// Tries each login for this registry, and then none.
    pub async fn find(
        name: &str,
        logins: &Logins,
        variables: &Variables,
    ) -> Result<(Self, Manifest), FetchError> {
        let reference: Reference = name
            .parse()
            .map_err(|_| FetchError::Unavailable("this is not a valid name of an image".into()))?;
        let (known, trouble) = credentials(reference.registry(), logins, variables).await;
        let mut refusal = match known.len() {
            0 => "the registry asks for a login, and this machine has none for it".to_owned(),
            _ => "the registry does not accept this machine's login for that repository".to_owned(),
        };
        for login in known.into_iter().chain([RegistryAuth::Anonymous]) {
            // A client keeps the first login that it is given.
            let repository =
                Self { client: client(&reference, logins)?, reference: reference.clone() };
            match Box::pin(repository.manifest(&login)).await {
                Ok(manifest) => return Ok((repository, manifest)),
                Err(error) if is_refusal(&error) => {}
                Err(error) => return Err(error.into()),
            }
        }
        refusal.extend(trouble.map(|trouble| format!(": {trouble}")));
        Err(FetchError::Unavailable(refusal))
    }

    /// Fails unless the content has the layer's digest.
    pub async fn download(&self, layer: &LayerId, path: &Path) -> Result<(), FetchError> {
        let file = tokio::fs::File::create(path).await?;
        Ok(self.client.pull_blob(&self.reference, layer.digest.as_str(), file).await?)
    }

    async fn manifest(&self, login: &RegistryAuth) -> Result<Manifest, OciDistributionError> {
        let (manifest, platform_digest, config, index_digest) =
            self.client.pull_manifest_and_config_and_list_digest(&self.reference, login).await?;
        let config: Value = serde_json::from_str(&config)?;
        let variables = (config["config"]["Env"].as_array().into_iter().flatten())
            .filter_map(|line| line.as_str()?.split_once('='));
        let layers = manifest.layers.into_iter().map(|layer| LayerId {
            digest: layer.digest,
            media_type: layer.media_type,
            bytes: layer.size.unsigned_abs(),
        });
        Ok(Manifest {
            digest: index_digest.unwrap_or(platform_digest.clone()),
            platform_digest,
            layers: layers.collect(),
            variables: variables.map(|(name, value)| (name.into(), value.into())).collect(),
        })
    }
}

fn client(reference: &Reference, logins: &Logins) -> Result<Client, FetchError> {
    let registry = reference.registry();
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_local = host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
    let roots = logins.ca_file.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?;
    let roots =
        roots.into_iter().map(|data| Certificate { encoding: CertificateEncoding::Pem, data });
    Ok(Client::try_from(ClientConfig {
        protocol: if is_local { ClientProtocol::Http } else { ClientProtocol::Https },
        extra_root_certificates: roots.collect(),
        platform_resolver: Some(Box::new(any_linux)),
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(STALL_TIMEOUT),
        ..ClientConfig::default()
    })?)
}

/// Only jars and scripts are used, and those are the same for every processor.
fn any_linux(entries: &[ImageIndexEntry]) -> Option<String> {
    let is_linux =
        |it: &&ImageIndexEntry| it.platform.as_ref().is_some_and(|it| it.os.to_string() == "linux");
    entries.iter().find(is_linux).map(|entry| entry.digest.clone())
}

/// Also returns why Docker's configuration could not be used, if it could not.
async fn credentials(
    registry: &str,
    logins: &Logins,
    variables: &Variables,
) -> (Vec<RegistryAuth>, Option<String>) {
    let server = if registry == "docker.io" { "https://index.docker.io/v1/" } else { registry };
    let own = logins.docker_config.iter().filter_map(|path| std::fs::read(path).ok());
    // A Secret on the cluster must not be able to name a helper for this machine to run.
    let secrets =
        logins.pull_secrets.iter().map(|it| json!({"auths": it["auths"]}).to_string().into());
    let (mut known, mut trouble) = (Vec::new(), None);
    for config in own.chain(secrets) {
        let server = server.to_owned();
        let read = move || docker_credential::get_credential_from_reader(&config[..], &server);
        let (user, password) = match off_thread(read).await {
            Ok(DockerCredential::UsernamePassword(user, password)) => (user, password),
            Ok(DockerCredential::IdentityToken(token)) => (TOKEN_USER.into(), token),
            Err(CredentialRetrievalError::NoCredentialConfigured) => continue,
            Err(error) => {
                trouble = Some(match error {
                    // What a helper has printed can hold a secret.
                    CredentialRetrievalError::HelperFailure { helper, .. } => {
                        format!("`{helper}` has failed")
                    }
                    other => format!("Docker's configuration cannot be used ({other})"),
                });
                continue;
            }
        };
        variables.hide(&password);
        known.push(RegistryAuth::Basic(user, password));
    }
    (known, trouble)
}

fn is_refusal(error: &OciDistributionError) -> bool {
    use OciDistributionError::{AuthenticationFailure, ServerError, UnauthorizedError};
    matches!(
        error,
        AuthenticationFailure(_) | UnauthorizedError { .. } | ServerError { code: 403, .. }
    ) || has_code(error, &[OciErrorCode::Denied, OciErrorCode::Unauthorized])
}

fn has_code(error: &OciDistributionError, codes: &[OciErrorCode]) -> bool {
    matches!(error, OciDistributionError::RegistryError { envelope, .. }
        if envelope.errors.iter().any(|it| codes.contains(&it.code)))
}

impl From<OciDistributionError> for FetchError {
    fn from(error: OciDistributionError) -> Self {
        use OciErrorCode::{ManifestUnknown, NameUnknown, NotFound};
        match error {
            _ if has_code(&error, &[ManifestUnknown, NameUnknown, NotFound]) => Self::Missing,
            OciDistributionError::RequestError(error) => Self::Unavailable(http::cause(error)),
            other => Self::Unavailable(crate::base::words::clipped(&other.to_string(), 300)),
        }
    }
}
