//! Builds the probe's jar from the classes that `probe/build` has compiled.

use std::io::{Cursor, Write};

macro_rules! classes {
    ($($name:literal)*) => {&[$(
        (
            concat!("flinkup/", $name, ".class"),
            include_bytes!(concat!("probe/flinkup/", $name, ".class")),
        )
    ),*]};
}

const CLASSES: &[(&str, &[u8])] = classes! {
    "Blobs" "Compatibility" "Connectors" "Description" "Diff" "Dispatcher" "DryStart"
    "DryStartOperator" "ExitBarrier"
    "FilledStates" "FinalTimers" "FinalTimers$Manager" "FinalTimers$Timers" "Graphs" "Guard"
    "GuardedLoader" "InputLimit" "Inquiry" "Interceptor" "KafkaInput" "KeySamples" "KryoLayouts"
    "Launcher" "Libraries" "LimitedFunction" "LimitedFunction$Context" "LimitedReader"
    "LimitedReader$Output" "LimitedSource" "LimitedSource$Context" "LimitedSource$Enumerator"
    "LimitedSource$Progress" "Lines" "Meaning" "Node" "Opening" "OperatorPack" "Operators" "Options"
    "PreparedGraph" "Printed" "Probe" "Program" "PythonCheck" "Records" "RegisteredStates"
    "Rewriter" "Rewriter$Body" "Rules"
    "SnapshotFiles" "Splits" "TableRecords" "Tables" "Tap" "TapFiles" "TappedGraph"
    "TextSearch" "Transport" "Types" "Verdicts" "Wrapper"
};

/// The classes that run a bundle. They are in each bundle, and not in the probe's jar.
pub const BUNDLE_CLASSES: &[(&str, &[u8])] = classes! {
    "bundle/BoundGateway" "bundle/Catalogs" "bundle/Environments" "bundle/Main" "bundle/Notes"
    "bundle/OperatorIds" "bundle/Placeholders" "bundle/PythonOutput" "bundle/PythonProgram"
    "bundle/SqlErrors" "bundle/SqlOptions" "bundle/SqlScript" "bundle/Uids"
};

/// Returns the same bytes on every call.
pub fn probe_jar() -> Vec<u8> {
    jar_of(CLASSES)
}

/// The jar for the class path of a private cluster. It has only the class `Node`. Any other probe
/// class on that class path would be shared by all calls of a `main()`, but each call needs its own
/// copy.
pub fn node_jar() -> Vec<u8> {
    jar_of(CLASSES.iter().filter(|(name, _)| name.ends_with("/Node.class")))
}

fn jar_of(classes: impl IntoIterator<Item = &'static (&'static str, &'static [u8])>) -> Vec<u8> {
    let manifest: &[u8] = b"Manifest-Version: 1.0\nMain-Class: flinkup.Probe\n";
    // The JobManager loads the launcher's classes while the job is down.
    let stored =
        zip::write::SimpleFileOptions::DEFAULT.compression_method(zip::CompressionMethod::Stored);
    let write = || {
        let mut jar = zip::ZipWriter::new(Cursor::new(Vec::new()));
        let classes = classes.into_iter().copied();
        for (name, bytes) in [("META-INF/MANIFEST.MF", manifest)].into_iter().chain(classes) {
            jar.start_file(name, stored)?;
            jar.write_all(bytes)?;
        }
        jar.finish()
    };
    write().expect("a write to memory cannot fail").into_inner()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_jar_has_every_compiled_class() {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/graph/probe/flinkup");
        let files = walkdir::WalkDir::new(folder).into_iter().flatten();
        let classes = files.filter(|entry| entry.file_type().is_file()).count();
        assert_eq!(super::CLASSES.len() + super::BUNDLE_CLASSES.len(), classes);
    }
}
