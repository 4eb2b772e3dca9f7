//! The addresses of the Kafka brokers, and the credentials for them. A property can have the name
//! that the Java client uses, or the name that librdkafka uses.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::{RunValues, Runbook};
use crate::base::{Problem, Result, Variables, words};

/// This type contains a password in plain text, so it has no `Debug` and is never recorded.
#[derive(Clone)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code))]
pub struct Brokers {
    pub servers: Vec<(String, u16)>,
    pub tls: Option<Tls>,
    pub login: Option<Login>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code))]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
}

#[derive(Clone)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code))]
pub struct Login {
    pub mechanism: String,
    pub user: String,
    pub password: String,
}

const MECHANISMS: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];

impl Runbook {
    pub fn brokers(&self) -> Result<Option<Brokers>> {
        let Some(keys) = &self.file.kafka else { return Ok(None) };
        let fill = |(key, value): (String, super::Template)| {
            Ok((key, value.fill(&self.variables, RunValues::default())?))
        };
        let properties =
            self.map(&keys.properties)?.into_iter().map(fill).collect::<Result<_>>()?;
        let servers = self.read(&keys.bootstrap_servers)?;
        let brokers = Brokers::new(&servers, properties, &self.folder, &self.variables);
        brokers.map(Some).map_err(|problem| self.at(&keys.bootstrap_servers, problem))
    }
}

impl Brokers {
    /// Properties that only tune a client are ignored, so that the user can paste a complete client
    /// configuration.
    pub fn new(
        servers: &str,
        mut properties: BTreeMap<String, String>,
        folder: &Path,
        variables: &Variables,
    ) -> Result<Self> {
        let mut take = |keys: &[&str]| keys.iter().filter_map(|key| properties.remove(*key)).last();
        let protocol = take(&["security.protocol"]).unwrap_or("PLAINTEXT".into()).to_uppercase();
        let mut path = |keys: &[&str]| take(keys).map(|path| folder.join(path));
        let tls = Tls {
            ca_file: path(&["ssl.truststore.location", "ssl.ca.location"]),
            client_cert: path(&["ssl.certificate.location"]),
            client_key: path(&["ssl.key.location"]),
        };
        let jaas = take(&["sasl.jaas.config"]).unwrap_or_default();
        let user = take(&["sasl.username"]).or(jaas_option(&jaas, "username"));
        let password = take(&["sasl.password"]).or(jaas_option(&jaas, "password"));
        password.iter().for_each(|password| variables.hide(password));
        let mechanism = take(&["sasl.mechanisms", "sasl.mechanism"]);

        let is_default = |key: &str, value: &str| match key {
            "ssl.truststore.type" => value == "PEM",
            "ssl.endpoint.identification.algorithm" => value.eq_ignore_ascii_case("https"),
            _ => !["ssl.", "sasl.", "security."].iter().any(|prefix| key.starts_with(prefix)),
        };
        if let Some((key, _)) = properties.iter().find(|(key, value)| !is_default(key, value)) {
            return Err(Problem::new(format!("flinkup does not support this setting of `{key}`"))
                .hint(
                    "for TLS, give PEM files in `ssl.ca.location`, `ssl.certificate.location` and \
                 `ssl.key.location`",
                ));
        }
        let login = match &*protocol {
            "PLAINTEXT" | "SSL" => None,
            "SASL_PLAINTEXT" | "SASL_SSL" => Some(login(mechanism, user.zip(password))?),
            _ => {
                let known = "`PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`";
                return Err(Problem::new(format!("`security.protocol` has to be {known}")));
            }
        };
        Self { servers: Vec::new(), tls: protocol.ends_with("SSL").then_some(tls), login }
            .at(servers)
    }

    /// Keeps the TLS settings and the credentials, and replaces the servers.
    pub fn at(self, servers: &str) -> Result<Self> {
        let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty());
        let servers: Vec<_> = servers.map(server).collect::<Result<_>>()?;
        if servers.is_empty() {
            return Err(Problem::new("the list of brokers is empty"));
        }
        Ok(Self { servers, ..self })
    }
}

fn login(mechanism: Option<String>, credentials: Option<(String, String)>) -> Result<Login> {
    let mechanism = mechanism.map(|name| name.to_uppercase());
    let mechanism =
        mechanism.filter(|name| MECHANISMS.contains(&name.as_str())).ok_or_else(|| {
            Problem::new(format!("`sasl.mechanism` has to be one of {}", words::quoted(MECHANISMS)))
        })?;
    let (user, password) = credentials.ok_or_else(|| {
        Problem::new("SASL needs `sasl.username` and `sasl.password`, or `sasl.jaas.config`")
    })?;
    Ok(Login { mechanism, user, password })
}

fn jaas_option(config: &str, name: &str) -> Option<String> {
    let option = format!(r#"\b{name}\s*=\s*(?:"((?:\\.|[^"\\])*)"|'([^']*)'|([^\s;]+))"#);
    let [option, escape] = [&*option, r"\\(.)"].map(|text| Regex::new(text).expect("a pattern"));
    let value = option.captures(config)?.iter().skip(1).flatten().next()?.as_str();
    Some(escape.replace_all(value, "$1").into_owned())
}

/// Parses `host:port`. As in Kafka's own clients, a prefix such as `SASL_SSL://` is allowed.
fn server(text: &str) -> Result<(String, u16)> {
    let parsed = text.rsplit("://").next().and_then(|address| {
        let (host, port) = address.rsplit_once(':').filter(|(host, _)| !host.contains('@'))?;
        Some((host.trim_matches(['[', ']']).to_owned(), port.parse().ok()?))
    });
    parsed.ok_or_else(|| {
        Problem::new("brokers have to be written as `host:port`, separated by commas")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn properties_of_a_java_client_work_unchanged() {
        let properties = [
            ("security.protocol", "sasl_ssl"),
            ("sasl.mechanism", "SCRAM-SHA-512"),
            ("sasl.jaas.config", r#"a.ScramLoginModule required username='me' password="p\"; w";"#),
            ("linger.ms", "5"),
        ];
        let properties = properties.map(|(key, value)| (key.into(), value.into())).into();
        let variables = Variables::default();
        let brokers =
            Brokers::new("SASL_SSL://a:1, [::1]:2,", properties, Path::new("/"), &variables)
                .unwrap();
        assert_eq!(brokers.servers, [("a".into(), 1), ("::1".into(), 2)]);
        let Login { user, password, .. } = brokers.login.unwrap();
        assert_eq!((&*user, &*password, brokers.tls.is_some()), ("me", r#"p"; w"#, true));
        assert_eq!(variables.mask(&password), "***");
    }
}
