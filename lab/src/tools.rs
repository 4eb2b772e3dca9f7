//! The programs that the lab needs, and the cache that it fills with them.

use std::convert::Infallible;
use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

/// Names every missing program at once, before any slow work.
pub fn require() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once_force(|_| check());
}

fn check() {
    let needed: [(&str, &[&str], &str); 4] = [
        ("java", &["-version"], "a JDK, 17 or 21 (`java`)"),
        ("javac", &["-version"], "a JDK, 17 or 21 (`javac`)"),
        ("python3", &["-m", "pip", "--version"], "Python's pip (`python3 -m pip`)"),
        ("mvn", &["--version"], "Maven (`mvn`)"),
    ];
    let works = |program, args| {
        let output = Command::new(program).args(args).output();
        output.is_ok_and(|output| output.status.success())
    };
    let missing: Vec<_> = needed
        .into_iter()
        .filter(|(program, args, _)| !works(*program, *args))
        .map(|(_, _, name)| name)
        .collect();
    assert!(missing.is_empty(), "please install {}", missing.join(" and "));
}

/// Runs a command to its end, and returns its standard output. Panics with all output if it fails.
pub fn run(command: &mut Command) -> String {
    try_run(command).unwrap_or_else(|output| panic!("{output}"))
}

pub fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    match output.status.success() {
        true => Ok(stdout.into_owned()),
        false => Err(format!("{command:?} failed:\n{stdout}{stderr}")),
    }
}

/// Returns the cache's folder `name`, which `fill` creates on first use. The folder appears only
/// when it is complete.
pub fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let Ok(folder) = try_cached::<Infallible>(name, |folder| {
        fill(folder);
        Ok(())
    });
    folder
}

pub fn try_cached<E>(name: &str, fill: impl FnOnce(&Path) -> Result<(), E>) -> Result<PathBuf, E> {
    let cache = env::var_os("FLINKUP_LAB_CACHE").map_or_else(
        || env::home_dir().expect("a home folder").join(".cache/flinkup-lab"),
        PathBuf::from,
    );
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let folder = std::path::absolute(cache.join(name)).unwrap();
    if !folder.exists() {
        let scratch = tempfile::tempdir_in(&cache).unwrap();
        fill(scratch.path())?;
        fs::rename(scratch.keep(), &folder).unwrap();
    }
    Ok(folder)
}

/// The `bin` folder of an environment with these packages from conda-forge.
pub fn conda(name: &str, packages: &[&str]) -> PathBuf {
    let environment = cached(name, |folder| {
        run(Command::new("micromamba")
            .args(["create", "-y", "-c", "conda-forge", "-p"])
            .arg(folder.join("env"))
            // Programs record where they are installed, and this folder is about to be renamed.
            .arg("--relocate-prefix")
            .arg(std::path::absolute(folder.with_file_name(name).join("env")).unwrap())
            .args(packages));
    });
    environment.join("env/bin")
}
