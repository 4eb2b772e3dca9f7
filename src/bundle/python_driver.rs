//! The arguments of Flink's `PythonDriver`, with which a resource of the Kubernetes operator starts
//! a PyFlink program.

use std::collections::BTreeMap;

pub const PYTHON_DRIVER: &str = "org.apache.flink.client.python.PythonDriver";

/// Each flag's two names, and the option that means the same. The interpreters and the requirements
/// are those of the cluster, so they have none.
const FLAGS: [([&str; 2], Option<&str>); 7] = [
    (["-py", "--python"], None),
    (["-pyfs", "--pyFiles"], Some("python.files")),
    (["-pyarch", "--pyArchives"], Some("python.archives")),
    (["-pyreq", "--pyRequirements"], None),
    (["-pyexec", "--pyExecutable"], None),
    (["-pyclientexec", "--pyClientExecutable"], None),
    (["-pypath", "--pyPythonPath"], None),
];

#[derive(Debug, Default, PartialEq)]
pub struct PythonCall {
    /// This is missing if the program is named as a module.
    pub program: Option<String>,
    pub options: BTreeMap<String, String>,
    /// The program's own arguments.
    pub args: Vec<String>,
}

impl PythonCall {
    pub fn of(args: impl IntoIterator<Item = String>) -> Self {
        let (mut call, mut args) = (Self::default(), args.into_iter());
        while let Some(arg) = args.next() {
            match FLAGS.iter().find(|(names, _)| names.contains(&arg.as_str())) {
                Some((["-py", _], _)) => call.program = args.next(),
                Some((_, option)) => call.options.extend(option.map(Into::into).zip(args.next())),
                None => call.args.push(arg),
            }
        }
        call
    }
}
