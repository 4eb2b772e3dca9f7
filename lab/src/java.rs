//! Compiling the lab's Java, fetching its libraries, and running it.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::distribution::{entries, home};
use crate::tools::{cached, run, try_cached, try_run};

/// The packages of `java.base` that Flink reflects into.
const OPENS: &str = "java.lang java.lang.reflect java.io java.net java.nio sun.nio.ch sun.net.util \
                     java.text java.time java.util java.util.concurrent java.util.concurrent.atomic \
                     java.util.concurrent.locks";

/// The options with which a JVM starts soonest.
pub const QUICK_JVM: &str = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1";

/// A text in a source file, and what replaces it.
pub type Edit<'a> = (&'a str, &'a str);

/// The lab's Java package `package`, compiled against the jars in `libraries`.
pub fn compile(package: &str, libraries: Option<&Path>, edit: Option<Edit>) -> PathBuf {
    compile_against(package, &Vec::from_iter(libraries.map(|folder| folder.join("*"))), edit)
}

pub fn compile_against(package: &str, class_path: &[PathBuf], edit: Option<Edit>) -> PathBuf {
    let files = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("java").join(package));
    let mut sources: Vec<_> = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    if let Some((old, new)) = edit {
        assert!(sources.concat().contains(old), "no `{old}` in {package}");
        sources.iter_mut().for_each(|source| *source = source.replace(old, new));
    }
    cached(&format!("{package}-{:x}", hash((&sources, class_path))), |classes| {
        let scratch = tempfile::tempdir().unwrap();
        for (file, source) in files.iter().zip(&sources) {
            fs::write(scratch.path().join(file.file_name().unwrap()), source).unwrap();
        }
        run(Command::new("javac")
            // Flink's own jars trip the `path` and `classfile` lints.
            .args(["--release", "11", "-proc:none", "-Werror"])
            .args(["-Xlint:all,-path,-classfile,-options", "-cp"])
            .arg(
                std::env::join_paths(class_path.iter().map(|path| &**path).chain([classes]))
                    .unwrap(),
            )
            .arg("-d")
            .arg(classes)
            .args(entries(scratch.path())));
    })
}

/// The lab's Java package `package`, compiled against this version of Flink.
pub fn for_flink(version: &str, package: &str) -> PathBuf {
    compile(package, Some(&home(version).join("lib")), None)
}

/// A folder with one jar, which holds the lab's Java package `package` and needs no library.
pub fn jar_of(package: &str) -> PathBuf {
    let classes = compile(package, None, None);
    cached(&format!("jar-{:x}", hash(&classes)), |folder| {
        let jar = folder.join(format!("{package}.jar"));
        run(Command::new("jar").arg("cf").arg(jar).arg("-C").arg(&classes).arg(package));
    })
}

/// A folder with these jars, each as `group:artifact:version` and perhaps `:classifier`.
pub fn maven(artifacts: &[&str], with_dependencies: bool) -> PathBuf {
    fetch(artifacts, with_dependencies).unwrap_or_else(|output| panic!("{output}"))
}

/// Like `maven`, for jars that the repository may not serve.
pub fn try_maven(artifacts: &[&str]) -> Option<PathBuf> {
    fetch(artifacts, false).ok()
}

fn fetch(artifacts: &[&str], with_dependencies: bool) -> Result<PathBuf, String> {
    let dependency = |artifact: &&str| {
        let tags =
            ["groupId", "artifactId", "version", "classifier"].iter().zip(artifact.split(':'));
        let tags: String = tags.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect();
        let none = "<exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion>";
        let excluded = if with_dependencies { "" } else { none };
        format!("<dependency>{tags}<exclusions>{excluded}</exclusions></dependency>")
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>lab</groupId><artifactId>lab\
         </artifactId><version>0</version><dependencies>{}</dependencies></project>",
        artifacts.iter().map(dependency).collect::<String>(),
    );
    try_cached(&format!("maven-{:x}", hash(&pom)), |jars| {
        let scratch = tempfile::tempdir().unwrap();
        fs::write(scratch.path().join("pom.xml"), &pom).unwrap();
        try_run(
            Command::new("mvn")
                .args(["--batch-mode", "--quiet"])
                .arg("org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
                .arg(format!("-DoutputDirectory={}", jars.display()))
                .current_dir(scratch.path()),
        )
        .map(drop)
    })
}

pub fn opens() -> impl Iterator<Item = String> {
    OPENS.split(' ').map(|name| format!("--add-opens=java.base/{name}=ALL-UNNAMED"))
}

/// A JVM that starts quickly, and keeps its temporary files in `folder`.
pub fn command(class_path: &[PathBuf], folder: &Path) -> Command {
    let mut command = Command::new("java");
    command.arg("-Xmx1g").args(QUICK_JVM.split(' ')).args(opens());
    command.arg(format!("-Djava.io.tmpdir={}", folder.display()));
    command.arg("-cp").arg(std::env::join_paths(class_path).unwrap()).current_dir(folder);
    // Without this, an AWS client could ask the machine's metadata service for a region.
    command.env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// A JVM that ends when this is dropped, or when this process ends in any other way.
pub struct Server {
    process: Child,
    log: PathBuf,
}

impl Server {
    /// The function `arguments` adds the arguments for the main class `class`.
    pub fn start(
        class_path: &[PathBuf],
        folder: &Path,
        class: &str,
        arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Self {
        let log = folder.join(format!("{}.log", class.rsplit('.').next().unwrap()));
        let file = File::create(&log).unwrap();
        let mut java = command(&[&[compile("lab", None, None)], class_path].concat(), folder);
        java.args(["lab.Lifeline", class]).stdin(Stdio::piped());
        java.stdout(file.try_clone().unwrap()).stderr(file);
        Self { process: arguments(&mut java).spawn().unwrap(), log }
    }

    pub fn await_port(&mut self, port: u16) {
        crate::wait_until("a server's port", || {
            self.assert_alive();
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
    }

    /// Lets the JVM end the processes that it has started, which a kill would leave behind. A JVM
    /// that does not react is still killed when this is dropped.
    pub fn end_with_its_children(&mut self) {
        drop(self.process.stdin.take());
        let began = Instant::now();
        while !self.has_ended() && began.elapsed() < Duration::from_secs(10) {
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.process.try_wait().unwrap().is_some()
    }

    pub fn assert_alive(&mut self) {
        assert!(!self.has_ended(), "a server has ended:\n{}", self.log());
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // An error means that it has already ended.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
