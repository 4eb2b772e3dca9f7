//! The old and the new build of the job in `java/changes`.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::distribution::home;
use crate::java;
use crate::tools::{cached, run};

/// Returns the paths of the two jars.
pub fn changed_jars(version: &str) -> [PathBuf; 2] {
    let libraries = home(version).join("lib/*");
    let compile = |package: &str, others: &[PathBuf]| {
        java::compile_against(package, &[std::slice::from_ref(&libraries), others].concat(), None)
    };
    let own = compile(&format!("changes_flink{}", &version[..1]), &[]);
    ["changes_before", "changes_after"].map(|shapes| {
        let parts = [own.clone(), compile(shapes, &[])];
        let job = compile("changes", &parts);
        let name = Path::new(job.file_name().unwrap()).with_extension("jar");
        let folder = cached(&name.to_string_lossy(), |folder| {
            let mut jar = Command::new("jar");
            jar.arg("cfe").arg(folder.join("job.jar")).arg("changes.Job");
            for classes in parts.iter().chain([&job]) {
                jar.arg("-C").arg(classes).arg("changes");
            }
            run(&mut jar);
        });
        folder.join("job.jar")
    })
}
