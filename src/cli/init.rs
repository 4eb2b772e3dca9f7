//! `init`: writes a first runbook, whose comments describe the running job.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use serde_json::Value;

use crate::base::JobId;
use crate::base::words::{self, inert};
use crate::engine::JobOutline;
use crate::flink::VertexGraph;
use crate::kubernetes::spec;
use crate::runbook::{Address, Kubernetes, Place, Template};
use crate::savepoint::{OperatorId, Snapshot};

const AUTO_FORMAT: &str = "  format: auto    # a native savepoint wherever that is safe";

#[derive(Default, Serialize)]
pub struct InitResult {
    pub job_id: Option<JobId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yaml: Option<String>,
}

pub fn runbook(outline: &JobOutline) -> String {
    let JobOutline { address, name, spec, job, cluster, graph, parallelism, settings, snapshot } =
        outline;
    let mut about =
        format!("Job {job} runs on Flink {} at parallelism {parallelism}", cluster.version);
    if let Some(settings) = settings {
        let interval = settings.interval.map(|time| format!("every {}", words::duration(time)));
        let (backend, interval) = (&settings.state_backend, interval.unwrap_or("off".into()));
        about += &format!(", with the {backend} backend and checkpoints {interval}");
    }
    let mut lines = vec![comment(&about), "#".into()];
    lines.extend(operators(graph, snapshot).iter().map(|line| comment(line)));
    let kafka: Vec<_> = snapshot.iter().flat_map(super::snapshot::kafka).collect();
    lines.extend((!kafka.is_empty()).then(|| comment("Its Kafka state:")));
    lines.extend(
        kafka.iter().map(|[label, what, value]| comment(&format!("  {label}  {what}: {value}"))),
    );
    lines.extend(["version: 1".into(), format!("job: {}", value(name)), "cluster:".into()]);
    match (&address.place, spec) {
        (Place::Kubernetes(place), Some(spec)) => lines.extend(resource_keys(place, spec)),
        _ => lines.extend(session_keys(outline)),
    }
    if !kafka.is_empty() {
        lines.push("# kafka:    # needed to check retention, lag and open transactions".into());
        lines.push("#   bootstrap-servers: kafka:9092".into());
    }
    if !graph.sinks.is_empty() {
        lines.push("# sinks:    # transactional, idempotent or append-only".into());
        lines.extend(graph.sinks.iter().map(|sink| format!("#   {}: append-only", quoted(sink))));
    }
    lines.push("# rehearsal:    # makes `upgrade` first compare the builds' outputs".into());
    lines.push("#   sinks: tap".into());
    lines.join("\n") + "\n"
}

/// The keys from `cluster` to `to`, for a job on a session cluster.
fn session_keys(JobOutline { address, cluster, graph, snapshot, .. }: &JobOutline) -> Vec<String> {
    let mut lines = cluster_keys(address);
    lines.push(match &cluster.savepoint_dir {
        Some(dir) => format!("savepoints:\n  dir: {}", value(dir)),
        None => "savepoints:\n  dir: ${SAVEPOINT_DIR}    # the cluster has no default".into(),
    });
    lines.push(AUTO_FORMAT.into());
    lines.push(builds(graph, snapshot.as_ref().ok()).into());
    let limits: BTreeSet<_> = graph.vertices.iter().filter_map(|v| v.max_parallelism).collect();
    if let [limit] = Vec::from_iter(limits)[..] {
        lines.push(format!(
            "  config:\n    pipeline.max-parallelism: {limit}    # the value that \
            the state was written with"
        ));
    }
    lines
}

/// `to` says what runs now, so an upgrade changes nothing until someone edits it.
fn resource_keys(place: &Kubernetes, spec: &Value) -> Vec<String> {
    let mut lines = vec!["  kubernetes:".to_owned()];
    let resource = Some(format!("{}/{}", place.kind.singular(), place.name));
    for (key, text) in
        [("context", &place.context), ("namespace", &place.namespace), ("resource", &resource)]
    {
        lines.extend(text.iter().map(|text| format!("    {key}: {}", value(text))));
    }
    lines.extend(["savepoints:".into(), AUTO_FORMAT.into()]);
    lines.push("to:    # change this, or name a rendered manifest in `manifest`".into());
    let own = spec::deployment(spec);
    // A URL's query can hold a signature, and a runbook is kept in git.
    let uri = own["job"]["jarURI"]
        .as_str()
        .filter(|uri| !uri.starts_with("local:") && !uri.contains(['?', '@']));
    let keys = [("image", own["image"].as_str()), ("jar-uri", uri)];
    let stated: Vec<_> =
        keys.into_iter().filter_map(|(key, it)| Some(format!("  {key}: {}", value(it?)))).collect();
    lines.extend(if stated.is_empty() { vec!["  config: {}".into()] } else { stated });
    lines
}

/// `from` and `to`, with the keys for the kind of code that has built this job.
fn builds(graph: &VertexGraph, snapshot: Option<&Snapshot>) -> &'static str {
    let names = || graph.vertices.iter().flat_map(|vertex| &vertex.operators);
    let kinds = || names().filter_map(|name| name.split('(').next());
    let mut states = snapshot.into_iter().flat_map(|it| &it.operators).flat_map(|it| &it.states);
    let is_python = states.any(|state| state.name.starts_with("python-"))
        || kinds().any(|kind| kind.starts_with("Python") || kind.starts_with("_stream_key_by_"));
    // The planner names both of the operators that convert between a table and a DataStream.
    let has_streams = kinds().any(|kind| kind.contains("DataStream") || kind.contains("DataSteam"));
    if is_python {
        "from:    # Flink never shows a job's program or arguments: fill in what runs now\n  \
         python: old.py\n  args: []\nto:\n  python: new.py\n  args: []\n  \
         libraries: []    # the jars of its connectors"
    } else if kinds().any(|kind| kind == "TableSourceScan") && !has_streams {
        "from:    # Flink never shows a job's script: fill in what runs now\n  \
         sql: old.sql    # or `jar`, if a program runs the SQL\nto:\n  sql: new.sql\n  \
         libraries: []    # the jars of its connectors and functions"
    } else {
        "from:    # Flink never shows a job's jar or arguments: fill in what runs now\n  \
         jar: old.jar\n  args: []\nto:\n  jar: new.jar\n  args: []"
    }
}

fn operators(graph: &VertexGraph, snapshot: &Result<Snapshot, String>) -> Vec<String> {
    let snapshot = match snapshot {
        Ok(snapshot) => snapshot,
        Err(cause) => {
            let chains = graph.vertices.iter().map(|vertex| {
                let (names, limit) = (vertex.operators.join(" -> "), vertex.max_parallelism);
                let limit = limit.map(|limit| format!(" of at most {limit}")).unwrap_or_default();
                format!("  {}  {names}: parallelism {}{limit}", vertex.id, vertex.parallelism)
            });
            return [format!("Its operator chains, because {cause}:")]
                .into_iter()
                .chain(chains)
                .collect();
        }
    };
    let (uids, heads) = known_labels(graph);
    let stateful = snapshot.operators.iter().filter(|operator| operator.has_state()).map(|op| {
        let uid = op.uid.as_ref().or(uids.get(&op.id)).map(|uid| format!("uid `{uid}`, "));
        let name =
            op.name.as_deref().or(heads.get(&op.id).copied()).map(|name| format!("`{name}`, "));
        let states = op.states.iter().filter(|state| !state.is_timers()).map(|state| &state.name);
        let states = Some(words::some_of(states)).filter(|states| !states.is_empty());
        format!(
            "  {}  {}parallelism {} of at most {}, {}{}",
            op.id,
            uid.or(name).unwrap_or_default(),
            op.parallelism,
            op.max_parallelism,
            words::size(op.bytes),
            states.map(|states| format!(" in {states}")).unwrap_or_default(),
        )
    });
    [format!("Its operators with state, in {}:", snapshot.title())]
        .into_iter()
        .chain(stateful)
        .collect()
}

/// Flink 1 saves no uid. But a uid is often the operator's name, which its id then proves, because
/// the id is the uid's hash. And the first operator of a chain has the chain's id.
fn known_labels(graph: &VertexGraph) -> (HashMap<OperatorId, String>, HashMap<OperatorId, &str>) {
    let names = graph.vertices.iter().flat_map(|vertex| &vertex.operators);
    let guesses = names
        .flat_map(|name| name.split(": "))
        .flat_map(|part| [part.to_owned(), format!("Sink Committer: {part}")]);
    let heads = (graph.vertices.iter())
        .filter_map(|v| Some((OperatorId::parse(&v.id)?, v.operators.first()?.as_str())));
    (guesses.map(|uid| (OperatorId::of_uid(&uid), uid)).collect(), heads.collect())
}

/// A runbook is kept in git, so a credential becomes a variable.
fn cluster_keys(address: &Address) -> Vec<String> {
    let mut url = address.url.as_text().and_then(|text| url::Url::parse(text).ok());
    let mut lines = match url.take_if(|url| url.password().is_some()) {
        Some(mut url) => {
            let user = percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy();
            let password = quoted("${secret:FLINK_PASSWORD}");
            let login = format!("  basic-auth: {{user: {}, password: {password}}}", value(&user));
            url.set_username("").and(url.set_password(None)).expect("it has a host");
            vec![format!("  url: {}", value(url.as_str())), login]
        }
        None => vec![format!("  url: {}", template(&address.url))],
    };
    lines.extend((!address.headers.is_empty()).then(|| "  headers:".to_owned()));
    let shown = address.recordable().headers;
    lines.extend(address.headers.keys().map(|name| {
        let variable = format!("${{secret:{}}}", name.to_uppercase().replace('-', "_"));
        format!("    {}: {}", quoted(name), shown.get(name).map_or(quoted(&variable), template))
    }));
    let Address { ca_file, client_cert, client_key, .. } = address;
    for (key, path) in
        [("ca-file", ca_file), ("client-cert", client_cert), ("client-key", client_key)]
    {
        lines
            .extend(path.iter().map(|path| format!("  {key}: {}", value(&path.to_string_lossy()))));
    }
    lines
}

fn template(template: &Template) -> String {
    template.as_text().map_or_else(|| quoted(&template.to_string()), value)
}

fn comment(text: &str) -> String {
    format!("# {}", inert(text))
}

fn value(text: &str) -> String {
    quoted(&text.replace("${", "$${"))
}

/// YAML's double quotes, with nothing in them that a terminal would obey.
fn quoted(text: &str) -> String {
    let escape = |character: char| match character.to_string() {
        plain if matches!(character, '"' | '\\') => format!("\\{plain}"),
        plain if inert(&plain) == plain => plain,
        _ => format!("\\u{:04x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
