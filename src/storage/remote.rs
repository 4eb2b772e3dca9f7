//! Clients for object stores and HDFS, configured from the environment variables that each store's
//! own tools read.

use std::sync::Arc;

use object_store::ObjectStore;

use super::{Location, Result, StorageError};
use crate::base::Variables;

/// Creates the client for a location's store. It sends no request yet.
#[cfg_attr(not(any(feature = "s3", feature = "gcs", feature = "azure")), expect(unused_variables))]
pub fn open(location: &Location, variables: &Variables) -> Result<Arc<dyn ObjectStore>> {
    // This is a macro because the clouds' builders have the same methods but share no trait.
    #[allow(unused_macros)]
    macro_rules! cloud {
        ($builder:ty, $prefix:literal, $scheme:literal) => {{
            use std::time::Duration;
            // The timeouts are short, because this machine often cannot reach the store, and
            // preflight then has to continue without it.
            let client = object_store::ClientOptions::new()
                .with_connect_timeout(Duration::from_secs(3))
                .with_allow_http(true);
            let retry = object_store::RetryConfig {
                max_retries: 3,
                retry_timeout: Duration::from_secs(5),
                ..Default::default()
            };
            let mut builder = <$builder>::new().with_client_options(client).with_retry(retry);
            for (name, value) in variables.starting_with($prefix) {
                if let Ok(key) = name.to_lowercase().parse() {
                    builder = builder.with_config(key, value);
                }
            }
            Ok(Arc::new(builder.with_url(format!("{}://{}", $scheme, location.authority)).build()?))
        }};
    }
    match &*location.scheme {
        #[cfg(feature = "s3")]
        "s3" => cloud!(object_store::aws::AmazonS3Builder, "AWS_", "s3"),
        #[cfg(feature = "gcs")]
        "gs" => cloud!(object_store::gcp::GoogleCloudStorageBuilder, "GOOGLE_", "gs"),
        #[cfg(feature = "azure")]
        "az" | "abfs" | "abfss" | "wasb" | "wasbs" => {
            cloud!(object_store::azure::MicrosoftAzureBuilder, "AZURE_", "az")
        }
        #[cfg(feature = "hdfs")]
        scheme @ ("hdfs" | "viewfs") => {
            let builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new();
            Ok(Arc::new(match &*location.authority {
                "" => builder.build()?,
                authority => builder.with_url(format!("{scheme}://{authority}")).build()?,
            }))
        }
        scheme => Err(StorageError::Unreachable(match feature_for(scheme) {
            Some(feature) => format!("this flinkup was built without its `{feature}` feature"),
            None => format!("flinkup cannot read `{scheme}:` paths"),
        })),
    }
}

fn feature_for(scheme: &str) -> Option<&'static str> {
    match scheme {
        "s3" => Some("s3"),
        "gs" => Some("gcs"),
        "az" | "abfs" | "abfss" | "wasb" | "wasbs" => Some("azure"),
        "hdfs" | "viewfs" => Some("hdfs"),
        _ => None,
    }
}

/// Collects the cloud credentials to mask. A store's error can quote a request, including its
/// signature or its token.
pub fn credentials(variables: &Variables) -> Variables {
    let secrets = Variables::default();
    for prefix in ["AWS_", "GOOGLE_", "AZURE_"] {
        for (name, value) in variables.starting_with(prefix) {
            if ["SECRET", "KEY", "TOKEN"].iter().any(|word| name.contains(word)) {
                // An Azure shared access signature is a query string whose parts are encoded again
                // in a request, so its `sig` part is also masked by itself.
                let parts = url::form_urlencoded::parse(value.as_bytes());
                parts.filter(|(key, _)| key == "sig").for_each(|(_, sig)| secrets.hide(&sig));
                secrets.hide(value);
            }
        }
    }
    secrets
}
