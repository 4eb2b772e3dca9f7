//! Builds of the sample job.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::distribution::{classes, entries};

/// One build of the job in `java/sample`.
#[derive(Clone, Copy)]
pub struct Jar<'a> {
    name: &'a str,
    fault: &'a str,
    megabytes: usize,
}

impl<'a> Jar<'a> {
    /// A sound build, which signs its output with `name`.
    pub fn named(name: &'a str) -> Self {
        Self { name, fault: "", megabytes: 0 }
    }

    /// Breaks the build. The Java source names the faults.
    pub fn with_fault(self, fault: &'a str) -> Self {
        Self { fault, ..self }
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
        add("META-INF/MANIFEST.MF", b"Manifest-Version: 1.0\nMain-Class: sample.Orders\n");
        add("build.properties", format!("name={}\nfault={}\n", self.name, self.fault).as_bytes());
        for class in entries(&classes(version, "sample").join("sample")) {
            let name = format!("sample/{}", class.file_name().unwrap().display());
            add(&name, &fs::read(class).unwrap());
        }
        let mut megabyte = Vec::new();
        for index in 0..self.megabytes {
            megabyte.resize_with(1_000_000, || fastrand::u8(..));
            add(&format!("padding/{index}"), &megabyte);
        }
        zip.finish().unwrap().flush().unwrap();
    }
}
