//! The resources that a Flink cluster needs in its namespace, and how much a ResourceQuota still
//! allows.

use serde_json::Value;

use super::{options, spec};

/// One limit of one ResourceQuota.
#[derive(Clone, Debug)]
pub struct Quota {
    /// `pods`, `cpu` or `memory`.
    pub resource: String,
    pub left: f64,
}

impl Quota {
    pub fn all_in(list: &Value) -> Vec<Self> {
        let each = |status: &Value| {
            let used = options::flatten(&status["used"]);
            let limit = |(key, hard): (String, String)| {
                let left =
                    quantity(&hard)? - used.get(&key).map_or(Some(0.0), |used| quantity(used))?;
                Some(Self { resource: key.rsplit(['.', '/']).next()?.to_owned(), left })
            };
            options::flatten(&status["hard"]).into_iter().filter_map(limit).collect::<Vec<_>>()
        };
        list["items"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|quota| each(&quota["status"]))
            .collect()
    }
}

/// How much of `resource` the JobManagers and the TaskManagers need together. The number of
/// TaskManagers follows from the job's parallelism, unless the spec sets it.
pub fn needs(spec: &Value, resource: &str) -> Option<f64> {
    let deployment = spec::deployment(spec);
    let parallelism = deployment["job"]["parallelism"].as_f64().unwrap_or(1.0);
    let task_managers = (parallelism / spec::slots(spec) as f64).ceil();
    let of = |role: &str, default_replicas: f64| {
        let asked = &deployment[role]["resource"];
        // Newer versions take Kubernetes' own `resources` in place of `resource`.
        let mut requested = options::flatten(&deployment[role]["resources"]["limits"]);
        requested.extend(options::flatten(&deployment[role]["resources"]["requests"]));
        let each = match resource {
            "pods" => 1.0,
            _ if let Some(amount) = requested.get(resource) => quantity(amount)?,
            "cpu" => asked["cpu"].as_f64().unwrap_or(1.0),
            // The suffix `m` means mebibytes in Flink, but thousandths in Kubernetes.
            "memory" => quantity(
                &(asked["memory"].as_str()?.to_uppercase().trim_end_matches(['B', 'I']).to_owned()
                    + "i"),
            )?,
            _ => return None,
        };
        Some(each * deployment[role]["replicas"].as_f64().unwrap_or(default_replicas))
    };
    Some(of("jobManager", 1.0)? + of("taskManager", task_managers)?)
}

fn quantity(text: &str) -> Option<f64> {
    match text.strip_suffix('m') {
        Some(thousandths) => Some(thousandths.parse::<f64>().ok()? / 1e3),
        None => {
            text.parse().ok().or_else(|| Some(text.parse::<bytesize::ByteSize>().ok()?.0 as f64))
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn both_spellings_of_a_size_are_read() {
        let spec = json!({
            "jobManager": {"resource": {"cpu": 0.5, "memory": "1024m"}},
            "taskManager": {"resource": {"cpu": 2, "memory": "2Gi"}},
            "flinkConfiguration": {"taskmanager.numberOfTaskSlots": 2},
            "job": {"parallelism": 3},
        });
        let expected = [3.0, 4.5, 5.0 * f64::from(1 << 30)].map(Some);
        assert_eq!(["pods", "cpu", "memory"].map(|it| needs(&spec, it)), expected);
        let newer = json!({
            "jobManager": {"resources": {"requests": {"cpu": "500m"}, "limits": {"cpu": 2, "memory": "1Gi"}}},
            "taskManager": {"resources": {"requests": {"cpu": 2, "memory": "2Gi"}}, "replicas": 2},
        });
        assert_eq!(["pods", "cpu", "memory"].map(|it| needs(&newer, it)), expected);
        let status = json!({"hard": {"requests.cpu": "4"}, "used": {"requests.cpu": "1500m"}});
        assert_eq!(Quota::all_in(&json!({"items": [{"status": status}]}))[0].left, 2.5);
    }
}
