//! A real Postgres on loopback, with logical replication and one table, `orders`.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::tools::{conda, run};
use crate::{Daemon, free_ports, wait_until};

pub struct Postgres {
    pub port: u16,
    programs: PathBuf,
    _server: Daemon,
    _folder: TempDir,
}

impl Postgres {
    /// The user `lab` needs no password.
    pub fn start() -> Self {
        let (programs, [port]) = (conda("postgres-16", &["postgresql=16"]), free_ports());
        let folder = tempfile::tempdir().unwrap();
        let line = |program: &str, args: &str| {
            // Postgres refuses to run as root, so root runs it with another id in a user namespace.
            let prefix = if is_root() { "unshare --user --map-user=1000" } else { "" };
            let words = |text: &str| Vec::from_iter(text.split_whitespace().map(String::from));
            [words(prefix), vec![programs.join(program).display().to_string()], words(args)]
                .concat()
        };
        let init = line("initdb", "-D data -U lab -A trust --no-sync");
        run(Command::new(&init[0]).args(&init[1..]).current_dir(folder.path()));
        let options = format!(
            "-D data -p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
             -c wal_level=logical -c fsync=off"
        );
        let server = line("postgres", &options);
        let _server = Daemon::start(Path::new(&server[0]), &server[1..], folder.path());
        let own = Self { port, programs, _server, _folder: folder };
        wait_until("Postgres", || own.psql("SELECT 1").output().unwrap().status.success());
        own.execute("CREATE TABLE orders (id BIGINT PRIMARY KEY)");
        own
    }

    /// Adds rows with the next ids, from 0 on.
    pub fn insert(&self, rows: u32) {
        self.execute(&format!(
            "INSERT INTO orders SELECT (SELECT COUNT(*) FROM orders) + n \
             FROM generate_series(0, {rows} - 1) AS n"
        ));
    }

    /// The one value that this query gives.
    pub fn value(&self, query: &str) -> String {
        String::from_utf8(self.psql(query).output().unwrap().stdout).unwrap().trim().to_owned()
    }

    fn execute(&self, statement: &str) {
        run(&mut self.psql(statement));
    }

    fn psql(&self, sql: &str) -> Command {
        let mut command = Command::new(self.programs.join("psql"));
        command.args(["-XAt", "-h", "127.0.0.1", "-U", "lab", "-d", "postgres", "-c", sql]);
        command.args(["-p", &self.port.to_string()]);
        command
    }
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().unwrap().stdout.trim_ascii() == b"0"
}
