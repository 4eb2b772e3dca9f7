//! Object stores and HDFS, set up from the variables that their own tools read.

use std::sync::Arc;

use object_store::ObjectStore;

use super::{Error, Location, Result};
use crate::base::Variables;

/// Sends nothing yet.
#[cfg_attr(not(any(feature = "s3", feature = "gcs", feature = "azure")), expect(unused_variables))]
pub fn open(location: &Location, variables: &Variables) -> Result<Arc<dyn ObjectStore>> {
    // Each cloud's builder has the same methods, and no trait for them.
    #[allow(unused_macros)]
    macro_rules! cloud {
        ($builder:ty, $prefix:literal, $scheme:literal) => {{
            use std::time::Duration;
            // Often the store is out of this machine's reach, and preflight has to go on without it.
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
        scheme => Err(Error::Unreachable(match feature_for(scheme) {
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

/// A store's errors can quote a request, with its signature or its token.
pub fn credentials(variables: &Variables) -> Variables {
    let secrets = Variables::default();
    for prefix in ["AWS_", "GOOGLE_", "AZURE_"] {
        for (name, value) in variables.starting_with(prefix) {
            if ["SECRET", "KEY", "TOKEN"].iter().any(|word| name.contains(word)) {
                // A shared access signature is a query, whose parts are encoded anew.
                let parts = url::form_urlencoded::parse(value.as_bytes());
                parts.filter(|(key, _)| key == "sig").for_each(|(_, sig)| secrets.hide(&sig));
                secrets.hide(value);
            }
        }
    }
    secrets
}
