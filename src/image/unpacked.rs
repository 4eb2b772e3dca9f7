//! The files of an image on this machine, and what a job needs to find them there.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use regex::{Captures, Regex};

use super::FileTree;

/// An absolute path, alone or as a URI, a value or an entry of a list. It has at least two names, so
/// that an argument such as `/tmp` is left alone.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?<before>^|[=,;]|(?:file|local):(?://)?)(?<path>(?:/[^/,;#\s]+){2,})")
        .expect("it is valid")
});

/// The variables that describe the container's own programs, which do not run here.
static OF_THE_CONTAINER: LazyLock<Regex> = LazyLock::new(|| {
    let names = "PATH|HOME|TMPDIR|LANG|CLASSPATH|FLINK_(CONF|PLUGINS)_DIR|PYFLINK_.*|PYTHON.*";
    Regex::new(&format!("^({names}|(LC|LD|_?JAVA|JDK)_.*)$")).expect("it is valid")
});

#[derive(Debug)]
pub struct Unpacked {
    pub digest: String,
    pub flink_home: PathBuf,
    /// The job's environment variables, with the paths of this machine.
    pub variables: BTreeMap<String, String>,
    /// The jars in `usrlib`, apart from the job's own.
    pub libraries: Vec<PathBuf>,
    /// Each path that the job's settings name and that the image has, with its path here.
    named: BTreeMap<String, PathBuf>,
}

impl Unpacked {
    /// Unpacks Flink below `root`, and also each file or folder that `texts` or a variable names.
    pub fn new<'a>(
        (tree, digest): (&FileTree, &str),
        root: PathBuf,
        mut variables: BTreeMap<String, String>,
        texts: impl IntoIterator<Item = &'a str>,
        jar: Option<&str>,
    ) -> io::Result<Self> {
        variables.retain(|name, _| !OF_THE_CONTAINER.is_match(name));
        let home = variables.entry("FLINK_HOME".into()).or_insert("/opt/flink".into()).clone();
        let flink_home = tree.export(&home, &root)?;
        // The entry point of Flink's own images does the same.
        let plugins =
            variables.get("ENABLE_BUILT_IN_PLUGINS").into_iter().flat_map(|it| it.split(';'));
        for plugin in plugins.map(str::trim).filter(|it| !it.contains('/') && it.ends_with(".jar"))
        {
            let target = flink_home.join(format!("plugins/{plugin}.d/{plugin}"));
            tree.export_as(&format!("{home}/opt/{plugin}"), &target)?;
        }

        let paths_in =
            |text: &str| Vec::from_iter(PATH.captures_iter(text).map(|it| it["path"].to_owned()));
        let named = texts
            .into_iter()
            .flat_map(paths_in)
            .chain(variables.values().flat_map(|it| paths_in(it)));
        let export = |path: String| tree.export(&path, &root).map(|file| (path, file));
        let named = named.chain(jar.map(Into::into)).filter(|it| tree.has(it)).map(export);
        let named: BTreeMap<_, _> = named.collect::<io::Result<_>>()?;

        let own = jar.and_then(|jar| named.get(jar));
        let in_usrlib = fs::read_dir(flink_home.join("usrlib")).into_iter().flatten().flatten();
        let mut libraries: Vec<_> = in_usrlib.map(|entry| entry.path()).collect();
        libraries.retain(|it| it.extension().is_some_and(|it| it == "jar") && Some(it) != own);
        libraries.sort();
        let mut unpacked = Self {
            digest: digest.into(),
            flink_home,
            variables: BTreeMap::new(),
            libraries,
            named,
        };
        unpacked.variables =
            variables.into_iter().map(|(name, it)| (name, unpacked.localize(&it))).collect();
        Ok(unpacked)
    }

    /// Where this machine has a file that was named when the image was unpacked.
    pub fn file(&self, path: &str) -> Option<PathBuf> {
        self.named.get(path).cloned()
    }

    /// Replaces each path of the image in an argument or an option by its path on this machine.
    pub fn localize(&self, text: &str) -> String {
        let local = |found: &Captures| match self.file(&found["path"]) {
            Some(file) => format!("{}{}", &found["before"], file.display()),
            None => found[0].to_owned(),
        };
        PATH.replace_all(text, local).into_owned()
    }
}
