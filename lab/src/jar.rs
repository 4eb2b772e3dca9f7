//! Builds of the sample job.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::Kafka;
use crate::distribution::{entries, home};
use crate::java::{self, Edit};

/// One build of the job in `java/sample`, or with the trait `kafka`, of that in `java/relay`.
#[derive(Clone, Copy)]
pub struct Jar<'a> {
    name: &'a str,
    traits: &'a str,
    edit: Option<Edit<'a>>,
    megabytes: usize,
}

impl<'a> Jar<'a> {
    /// A sound build, which signs its output with `name`.
    pub fn named(name: &'a str) -> Self {
        Self { name, traits: "", edit: None, megabytes: 0 }
    }

    /// Gives the build faults or optional parts, between spaces. The Java source names them.
    pub fn with(self, traits: &'a str) -> Self {
        Self { traits, ..self }
    }

    /// Edits the source of the class that `carts` keeps in state.
    pub fn editing(self, old: &'a str, new: &'a str) -> Self {
        Self { edit: Some((old, new)), ..self }
    }

    /// Pads the jar with bytes that do not compress.
    pub fn with_megabytes(self, megabytes: usize) -> Self {
        Self { megabytes, ..self }
    }

    /// Compiles the job against this version of Flink, and writes the jar.
    pub fn write(self, version: &str, path: &Path) {
        let mut zip = ZipWriter::new(BufWriter::new(File::create(path).unwrap()));
        let mut add = |name: &str, bytes: &[u8]| {
            zip.start_file(name, SimpleFileOptions::default()).unwrap();
            zip.write_all(bytes).unwrap();
        };
        let main = if self.has("kafka") { "relay.Relay" } else { "sample.Orders" };
        add(
            "META-INF/MANIFEST.MF",
            format!("Manifest-Version: 1.0\nMain-Class: {main}\n").as_bytes(),
        );
        add("build.properties", format!("name={}\ntraits={}\n", self.name, self.traits).as_bytes());
        let mut megabyte = Vec::new();
        for index in 0..self.megabytes {
            megabyte.resize_with(1_000_000, || fastrand::u8(..));
            add(&format!("padding/{index}"), &megabyte);
        }
        let mut add_all = |prefix: &str, folder: &Path| {
            for file in entries(folder) {
                add(
                    &format!("{prefix}/{}", file.file_name().unwrap().display()),
                    &fs::read(&file).unwrap(),
                );
            }
        };
        add_all("sample", &java::for_flink(version, "sample").join("sample"));
        if self.has("kafka") {
            let (connector, sample) =
                (Kafka::connector(version), java::for_flink(version, "sample"));
            let class_path = [home(version).join("lib/*"), connector.join("*"), sample];
            add_all("relay", &java::compile_against("relay", &class_path, None).join("relay"));
            if self.has("bundled") {
                add_all("lib", &connector);
            }
        } else if self.has("avro") {
            // Any patch of a minor version will do.
            let release = if version.starts_with("1.20") { "1.20.3" } else { version };
            let jars = java::maven(&[&format!("org.apache.flink:flink-avro:{release}")], true);
            add_all("records", &java::compile("records", Some(&jars), self.edit).join("records"));
            add_all("lib", &jars);
        } else if self.has("carts") {
            add_all("carts", &java::compile("carts", None, self.edit).join("carts"));
        }
        zip.finish().unwrap().flush().unwrap();
    }

    fn has(self, wanted: &str) -> bool {
        self.traits.split(' ').any(|own| own == wanted)
    }
}
