//! A private CA, with a certificate for a cluster on loopback and one for a client.

use std::path::PathBuf;
use std::process::Command;

use crate::java;
use crate::tools::{cached, run};

/// A folder with `ca.pem`, `client.pem` and `client.key`, and for Flink `server.p12` and
/// `trust.p12`, whose password is `password`.
pub fn certificates() -> PathBuf {
    let classes = java::compile("pem", None, None);
    cached("certificates", |folder| {
        for (alias, options) in [
            ("ca", "-ext bc:c"),
            ("server", "-signer ca -ext san=ip:127.0.0.1"),
            ("client", "-signer ca"),
        ] {
            run(Command::new("keytool")
                .args(
                    "-genkeypair -keyalg RSA -keystore all.p12 -storepass password -validity 9999"
                        .split(' '),
                )
                .args(["-alias", alias, "-dname", &format!("CN={alias}")])
                .args(options.split(' '))
                .current_dir(folder));
        }
        run(java::command(&[classes], folder).arg("pem.Export"));
    })
}
