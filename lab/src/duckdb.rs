//! Runs DuckDB, which writes the tests' Parquet files. The benchmark compares `diff` with it.

use std::path::Path;
use std::process::Command;

use crate::tools::{cached, run};

const VERSION: &str = "2.0.1";

/// Runs the SQL in `folder`. Prints the last statement's rows as JSON, and then the seconds taken.
pub fn duckdb(folder: &Path, sql: &str) -> Command {
    let packages = cached(&format!("duckdb-{VERSION}"), |packages| {
        let install =
            ["-m", "pip", "install", "--no-deps", &format!("duckdb=={VERSION}"), "--target"];
        run(Command::new("python3").args(install).arg(packages));
    });
    let program = "import duckdb, json, sys, time\n\
                   db = duckdb.connect(config={'autoinstall_known_extensions': False})\n\
                   db.execute('SET enable_progress_bar = false')\n\
                   began = time.perf_counter()\n\
                   print(json.dumps(db.execute(sys.argv[1]).fetchall()))\n\
                   print(time.perf_counter() - began)";
    let mut command = Command::new("python3");
    command.args(["-c", program, sql]).env("PYTHONPATH", packages).current_dir(folder);
    command
}
