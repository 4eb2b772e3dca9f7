//! A real image registry on loopback, and the Flink images that the lab assembles for it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use ureq::AsSendBody;
use ureq::http::{Method, Request, Response};

use crate::distribution::{entries, home};
use crate::tools::cached;
use crate::{Daemon, free_ports, wait_until};

const REPOSITORY: &str = "shop/orders";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar";
/// The bcrypt hash of `Registry::PASSWORD`.
const PASSWORD_HASH: &str = "$2y$04$EwFsbEaeRsJziJgI7CUYZe2xr/QJiFVZRUDOcfW9Qsg.YOufQZf6O";

/// It serves only those who log in.
pub struct Registry {
    /// The host and the port.
    pub address: String,
    http: ureq::Agent,
    _process: Daemon,
    _folder: TempDir,
}

impl Registry {
    pub const USER: &str = "puller";
    pub const PASSWORD: &str = "pull-secret-4711";

    pub fn start() -> Self {
        let (folder, [port]) = (tempfile::tempdir().unwrap(), free_ports());
        let (address, users) = (format!("127.0.0.1:{port}"), folder.path().join("users"));
        fs::write(&users, format!("{}:{PASSWORD_HASH}\n", Self::USER)).unwrap();
        let config = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": folder.path()}, "delete": {"enabled": true}},
            "http": {"addr": address},
            "auth": {"htpasswd": {"realm": "lab", "path": users}},
        });
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let args = ["serve", "config.yml"].map(Into::into);
        let process = Daemon::start("docker-registry".as_ref(), &args, folder.path());
        wait_until("`docker-registry`", || TcpStream::connect(&address).is_ok());
        let http = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        Self { address, http: http.build().into(), _process: process, _folder: folder }
    }

    /// The name of the image with this tag.
    pub fn image(&self, tag: &str) -> String {
        format!("{}/{REPOSITORY}:{tag}", self.address)
    }

    /// The content of a Docker configuration file that logs in to this registry.
    pub fn docker_config(&self) -> Value {
        json!({"auths": {&self.address: {"auth": login()}}})
    }

    /// Pushes an image that has this Flink in `/opt/flink`, and these files in a second layer. As
    /// with `docker buildx`, the tag names an index. Returns the digest of that index.
    pub fn push(&self, tag: &str, flink: &str, files: &[(&str, &[u8])]) -> String {
        // The registry can lose a blob that is uploaded twice at the same time.
        static PUSH: Mutex<()> = Mutex::new(());
        let _one_at_a_time = PUSH.lock();
        let mut own = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            header.set_mode(0o644);
            own.append_data(&mut header, path.trim_start_matches('/'), *content).unwrap();
        }
        let own = own.into_inner().unwrap().finish().unwrap();
        let config = json!({"config": {"Env": ["FLINK_HOME=/opt/flink", "PATH=/opt/flink/bin"]}});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.push_blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes()),
            "layers": [self.push_flink(flink), self.push_blob(&format!("{LAYER}+gzip"), &own)],
            // With its tag in it, no image has the digest of another test's image.
            "annotations": {"lab.flink": flink, "lab.tag": tag},
        });
        let mut entry = describe(MANIFEST, manifest.to_string().as_bytes());
        self.push_manifest(entry["digest"].as_str().unwrap(), &manifest);
        entry["platform"] = json!({"os": "linux", "architecture": "amd64"});
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": [entry]});
        self.push_manifest(tag, &index);
        digest(index.to_string().as_bytes())
    }

    /// Removes an image, as a registry's retention policy does.
    pub fn delete(&self, digest: &str) {
        succeed(self.send(Method::DELETE, &format!("manifests/{digest}"), INDEX, ()));
    }

    /// Unpacks an image below `root`, with links in the place of Flink's own large files. Returns
    /// the image's digest, or `None` if there is no such image.
    pub fn unpack(&self, image: &str, root: &Path) -> Option<String> {
        let read = |path: String, media_type| {
            let (mut reply, mut bytes) = (self.send(Method::GET, &path, media_type, ()), vec![]);
            reply.body_mut().as_reader().read_to_end(&mut bytes).unwrap();
            reply.status().is_success().then_some(bytes)
        };
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).unwrap();
        let (_, version) = image.rsplit_once('@').or(image.rsplit_once(':'))?;
        let index = read(format!("manifests/{version}"), INDEX)?;
        let entry = parse(&index)["manifests"][0]["digest"].take();
        let manifest = parse(&read(format!("manifests/{}", entry.as_str()?), MANIFEST)?);
        let flink = home(manifest["annotations"]["lab.flink"].as_str()?);
        for folder in ["lib", "opt"] {
            let target = root.join("opt/flink").join(folder);
            fs::create_dir_all(&target).unwrap();
            for file in entries(&flink.join(folder)) {
                std::os::unix::fs::symlink(&file, target.join(file.file_name()?)).unwrap();
            }
        }
        let own = read(format!("blobs/{}", manifest["layers"][1]["digest"].as_str()?), LAYER)?;
        tar::Archive::new(GzDecoder::new(&own[..])).unpack(root).unwrap();
        Some(digest(&index))
    }

    /// This layer is not compressed, because a debug build needs long to decompress it.
    fn push_flink(&self, version: &str) -> Value {
        let folder = cached(&format!("layer-{version}"), |folder| {
            let mut layer = tar::Builder::new(File::create(folder.join("layer")).unwrap());
            for name in ["conf", "lib", "opt", "plugins"] {
                let source = home(version).join(name);
                layer.append_dir_all(format!("opt/flink/{name}"), source).unwrap();
            }
            layer.finish().unwrap();
            let descriptor = describe(LAYER, &fs::read(folder.join("layer")).unwrap());
            fs::write(folder.join("descriptor"), descriptor.to_string()).unwrap();
        });
        let descriptor = fs::read(folder.join("descriptor")).unwrap();
        let descriptor = serde_json::from_slice(&descriptor).unwrap();
        self.upload(&descriptor, File::open(folder.join("layer")).unwrap());
        descriptor
    }

    fn push_blob(&self, media_type: &str, content: &[u8]) -> Value {
        let descriptor = describe(media_type, content);
        self.upload(&descriptor, content);
        descriptor
    }

    fn upload(&self, descriptor: &Value, content: impl AsSendBody) {
        let (digest, bytes) = (descriptor["digest"].as_str().unwrap(), "application/octet-stream");
        if self.send(Method::HEAD, &format!("blobs/{digest}"), bytes, ()).status() != 200 {
            let begun = succeed(self.send(Method::POST, "blobs/uploads/", bytes, ""));
            let location = begun.headers()["location"].to_str().unwrap();
            let (_, path) = location.split_once(&format!("/{REPOSITORY}/")).unwrap();
            succeed(self.send(Method::PUT, &format!("{path}&digest={digest}"), bytes, content));
        }
    }

    fn push_manifest(&self, name: &str, manifest: &Value) {
        let (path, media_type) = (format!("manifests/{name}"), manifest["mediaType"].as_str());
        succeed(self.send(Method::PUT, &path, media_type.unwrap(), manifest.to_string()));
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: impl AsSendBody,
    ) -> Response<ureq::Body> {
        let request = Request::builder()
            .method(method)
            .uri(format!("http://{}/v2/{REPOSITORY}/{path}", self.address))
            .header("authorization", format!("Basic {}", login()))
            .header("accept", media_type)
            .header("content-type", media_type);
        self.http.run(request.body(body).unwrap()).unwrap()
    }
}

fn login() -> String {
    BASE64_STANDARD.encode(format!("{}:{}", Registry::USER, Registry::PASSWORD))
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

fn describe(media_type: &str, content: &[u8]) -> Value {
    json!({"mediaType": media_type, "digest": digest(content), "size": content.len()})
}

#[track_caller]
fn succeed(mut reply: Response<ureq::Body>) -> Response<ureq::Body> {
    let text = io::read_to_string(reply.body_mut().as_reader()).unwrap();
    assert!(reply.status().is_success(), "{text}");
    reply
}
