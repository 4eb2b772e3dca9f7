//! Expands `${...}` in a runbook's values.
//!
//! Plain variables are expanded when the runbook is read. Secrets, run values and files stay as
//! placeholders until the text is used, so a template is safe to record and to show.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{ClaimMode, Colour};
use crate::base::{JobId, Problem, Result, RunId, Variables, words};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredTemplate", into = "StoredTemplate")]
pub struct Template(Vec<TemplatePart>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum TemplatePart {
    Text(String),
    Secret { secret: String },
    Run { run: RunValue },
    File { file: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunValue {
    Id,
    JobId,
    Savepoint,
    Colour,
    Jar,
    ClaimMode,
}

/// The values of `${run:...}`. A value that does not exist yet expands to empty text.
#[derive(Clone, Copy, Default)]
pub struct RunValues<'a> {
    pub id: Option<&'a RunId>,
    pub job: Option<&'a JobId>,
    pub savepoint: Option<&'a str>,
    pub colour: Colour,
    /// `jar` and `claim_mode` are set only for a `launch` command.
    pub jar: Option<&'a str>,
    pub claim_mode: ClaimMode,
}

impl<'a> RunValues<'a> {
    /// The colour is left at its default. It is set later, when the build is started.
    pub fn new(id: &'a RunId, job: &'a JobId, savepoint: Option<&'a str>) -> Self {
        Self { id: Some(id), job: Some(job), savepoint, ..Self::default() }
    }
}

impl Template {
    pub fn parse(mut rest: &str, variables: &Variables) -> Result<Self> {
        let mut template = Self::default();
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                template.push_text(before);
                template.push_text("${");
                rest = after;
                continue;
            }
            let (reference, after) = split_reference(after).ok_or_else(|| {
                Problem::new("`${` has no closing `}`").hint("write `$${` for a literal `${`")
            })?;
            template.push_text(before);
            template.push_part(resolve(reference, variables)?);
            rest = after;
        }
        template.push_text(rest);
        Ok(template)
    }

    pub fn file(path: &str) -> Self {
        Self(vec![TemplatePart::File { file: path.to_owned() }])
    }

    pub(super) fn push(&mut self, other: Self) {
        other.0.into_iter().for_each(|part| self.push_part(part));
    }

    fn push_part(&mut self, part: TemplatePart) {
        match part {
            TemplatePart::Text(text) => self.push_text(&text),
            placeholder => self.0.push(placeholder),
        }
    }

    pub(super) fn push_text(&mut self, text: &str) {
        match self.0.last_mut() {
            Some(TemplatePart::Text(last)) => last.push_str(text),
            _ if text.is_empty() => {}
            _ => self.0.push(TemplatePart::Text(text.to_owned())),
        }
    }

    /// Returns the text, if it has no placeholders.
    pub fn as_text(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [TemplatePart::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// The pieces of text between the placeholders.
    pub(super) fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::Text(text) => Some(text.as_str()),
            _ => None,
        })
    }

    /// The text, with `other` in the place of each placeholder.
    pub(super) fn text_with(&self, other: &str) -> String {
        let parts = self.0.iter().map(|part| match part {
            TemplatePart::Text(text) => text,
            _ => other,
        });
        parts.collect()
    }

    pub(super) fn map_texts(mut self, change: impl Fn(&str) -> String) -> Self {
        for part in &mut self.0 {
            if let TemplatePart::Text(text) = part {
                *text = change(text);
            }
        }
        self
    }

    /// The path in each `${file:...}`, as it was typed.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::File { file } => Some(file.as_str()),
            _ => None,
        })
    }

    /// Whether each placeholder will be filled with a single word.
    pub(super) fn has_only_words(&self) -> bool {
        self.0.iter().all(|part| match part {
            TemplatePart::Text(_) => true,
            TemplatePart::Run { run } => !matches!(run, RunValue::Savepoint | RunValue::Jar),
            TemplatePart::Secret { .. } | TemplatePart::File { .. } => false,
        })
    }

    /// Returns the text as a bundle holds it, and each secret or run value by the word that stands
    /// for it there.
    pub fn deferred(&self) -> (String, Vec<(String, Self)>) {
        let (mut text, mut values) = (String::new(), Vec::new());
        for part in &self.0 {
            match part {
                TemplatePart::Text(own) => text += own,
                TemplatePart::File { file } => text += &file_placeholder(file),
                TemplatePart::Secret { .. } | TemplatePart::Run { .. } => {
                    let value = Self(vec![part.clone()]);
                    let word = placeholder("value", &value.to_string());
                    text += &word;
                    values.push((word, value));
                }
            }
        }
        (text, values)
    }

    pub fn has(&self, run: RunValue) -> bool {
        self.0.contains(&TemplatePart::Run { run })
    }

    pub fn has_secret(&self) -> bool {
        self.secret_names().next().is_some()
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            TemplatePart::Secret { secret } => Some(secret.as_str()),
            _ => None,
        })
    }

    /// Returns the text that the job or the command receives. It may contain secrets, so never show
    /// or record it.
    pub fn fill(&self, variables: &Variables, values: RunValues) -> Result<String> {
        let text = |value: Option<&dyn Display>| value.map(ToString::to_string).unwrap_or_default();
        (self.0.iter())
            .map(|part| match part {
                TemplatePart::Text(text) => Ok(text.clone()),
                TemplatePart::Secret { secret } => {
                    secret_value(secret, variables).map(str::to_owned)
                }
                TemplatePart::File { file } => Ok(file_placeholder(file)),
                TemplatePart::Run { run: RunValue::Id } => Ok(text(values.id.map(|id| id as _))),
                TemplatePart::Run { run: RunValue::JobId } => {
                    Ok(text(values.job.map(|job| job as _)))
                }
                TemplatePart::Run { run: RunValue::Colour } => Ok(words::name_of(values.colour)),
                TemplatePart::Run { run: RunValue::Jar } => {
                    Ok(values.jar.unwrap_or_default().to_owned())
                }
                TemplatePart::Run { run: RunValue::ClaimMode } => {
                    Ok(values.claim_mode.in_flink().to_owned())
                }
                TemplatePart::Run { run: RunValue::Savepoint } => {
                    Ok(values.savepoint.unwrap_or_default().to_owned())
                }
            })
            .collect()
    }
}

/// Only the bundle knows where its files are, so it replaces this word with the path.
pub fn file_placeholder(path: &str) -> String {
    placeholder("file", path)
}

fn placeholder(kind: &str, name: &str) -> String {
    format!("flinkup-{kind}-{}", hex::encode(&Sha256::digest(name)[..8]))
}

/// Splits at the `}` that ends a reference. The path of a file can have variables in it.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let mut inner = 0;
    for (at, found) in text.match_indices(['{', '}']) {
        match found {
            "{" => inner += usize::from(text.starts_with("file:") && text[..at].ends_with('$')),
            _ if inner > 0 => inner -= 1,
            _ => return Some((&text[..at], &text[at + 1..])),
        }
    }
    None
}

fn resolve(reference: &str, variables: &Variables) -> Result<TemplatePart> {
    // `${file:-text}` is the variable `file`, with a default.
    if let Some(path) = reference.strip_prefix("file:").filter(|path| !path.starts_with('-')) {
        let path = Some(path).filter(|path| !path.contains("${file:"));
        let path = path.map(|path| Template::parse(path, variables)).transpose()?;
        match path.as_ref().and_then(Template::as_text) {
            Some("") | None => {
                Err(Problem::new("`${file:...}` needs a path, with only plain variables in it"))
            }
            Some(path) => Ok(TemplatePart::File { file: path.to_owned() }),
        }
    } else if let Some((name, default)) = reference.split_once(":-") {
        if name.starts_with("secret:") {
            return Err(Problem::new("a secret cannot have a default"));
        }
        if default.contains("${") {
            return Err(Problem::new("a default cannot contain another `${...}`"));
        }
        // As in a shell, the default also replaces an empty value.
        let value = variables.get(checked_name(name)?).filter(|value| !value.is_empty());
        Ok(TemplatePart::Text(value.unwrap_or(default).to_owned()))
    } else if let Some(name) = reference.strip_prefix("secret:") {
        secret_value(checked_name(name)?, variables)?;
        Ok(TemplatePart::Secret { secret: name.to_owned() })
    } else if let Some(name) = reference.strip_prefix("run:") {
        serde_plain::from_str(name).map(|run| TemplatePart::Run { run }).map_err(|_| {
            Problem::new(format!("there is no `${{run:{name}}}`")).hint(
                "`run:` has to be followed by `id`, `job-id`, `savepoint`, `colour`, `jar` \
                 or `claim-mode`",
            )
        })
    } else {
        let value = variables.get(checked_name(reference)?).ok_or_else(|| {
            Problem::new(format!("the variable {reference} is not set"))
                .hint(format!("set it, or give it a default: `${{{reference}:-value}}`"))
        })?;
        Ok(TemplatePart::Text(value.to_owned()))
    }
}

fn checked_name(name: &str) -> Result<&str> {
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(Problem::new(format!("`{name}` is not the name of a variable"))
            .hint("write `$${` for a literal `${`"));
    }
    Ok(name)
}

fn secret_value<'a>(name: &str, variables: &'a Variables) -> Result<&'a str> {
    variables.secret(name).ok_or_else(|| {
        Problem::new(format!("the secret {name} is not set"))
            .hint(format!("set the environment variable {name}; flinkup never records its value"))
    })
}

impl Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            TemplatePart::Text(text) => f.write_str(text),
            TemplatePart::Secret { secret } => write!(f, "${{secret:{secret}}}"),
            TemplatePart::Run { run } => write!(f, "${{run:{}}}", words::name_of(run)),
            TemplatePart::File { file } => write!(f, "${{file:{file}}}"),
        })
    }
}

impl From<&str> for Template {
    fn from(text: &str) -> Self {
        let mut template = Self::default();
        template.push_text(text);
        template
    }
}

/// Text with no placeholders is stored as a string, which is never expanded again.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum StoredTemplate {
    Text(String),
    Parts(Vec<TemplatePart>),
}

impl From<StoredTemplate> for Template {
    fn from(stored: StoredTemplate) -> Self {
        match stored {
            StoredTemplate::Text(text) => text.as_str().into(),
            StoredTemplate::Parts(parts) => Self(parts),
        }
    }
}

impl From<Template> for StoredTemplate {
    fn from(template: Template) -> Self {
        match template.as_text() {
            Some(text) => Self::Text(text.to_owned()),
            None => Self::Parts(template.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn variables() -> Variables {
        [("ENV", "prod"), ("EMPTY", ""), ("TRICK", "${secret:TOKEN}"), ("TOKEN", "hunter2")]
            .into_iter()
            .collect()
    }

    fn filled(text: &str) -> Result<String, String> {
        let variables = variables();
        let values = RunValues { savepoint: Some("file:/sp"), ..RunValues::default() };
        Template::parse(text, &variables)
            .and_then(|template| template.fill(&variables, values))
            .map_err(|problem| problem.message)
    }

    #[test]
    fn references_expand_and_other_dollars_stay() {
        for (text, expected) in [
            ("orders-${ENV}", "orders-prod"),
            ("${NONE:-a:-b} ${EMPTY:-c} ${ENV:-d} ${EMPTY}.", "a:-b c prod ."),
            ("Outer$Inner $ENV $$ $", "Outer$Inner $ENV $$ $"),
            ("$${ENV} $${table.name}", "${ENV} ${table.name}"),
            ("${file:-a}", "a"),
            ("${TRICK}", "${secret:TOKEN}"),
            ("${secret:TOKEN}@${run:savepoint}", "hunter2@file:/sp"),
        ] {
            assert_eq!(filled(text).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn the_path_of_a_file_can_have_variables_in_it() {
        let template = Template::parse("a=${file:${ENV}/${NONE:-b}.txt},c", &variables()).unwrap();
        assert_eq!(template.to_string(), "a=${file:prod/b.txt},c");
    }

    #[test]
    fn a_bad_reference_is_named() {
        for (text, expected) in [
            ("${NONE}", "the variable NONE is not set"),
            ("${secret:NONE}", "the secret NONE is not set"),
            ("${secret:TOKEN:-x}", "a secret cannot have a default"),
            ("${NONE:-${ENV}}", "a default cannot contain another `${...}`"),
            ("${ENV", "`${` has no closing `}`"),
            ("${table.name}", "`table.name` is not the name of a variable"),
            (
                "${file:${secret:TOKEN}}",
                "`${file:...}` needs a path, with only plain variables in it",
            ),
            ("${run:color}", "there is no `${run:color}`"),
        ] {
            assert_eq!(filled(text).unwrap_err(), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_stored_template_is_the_same_and_holds_no_secret(
            text in r"(\$|\{|\}|a|é|\$\$\{|\$\{TRICK\}|\$\{secret:TOKEN\}|\$\{run:id\}|\$\{file:a\}){0,8}",
        ) {
            if let Ok(template) = Template::parse(&text, &variables()) {
                let stored = serde_json::to_string(&template).unwrap();
                prop_assert!(!stored.contains("hunter2"));
                prop_assert_eq!(serde_json::from_str::<Template>(&stored).unwrap(), template);
            }
        }
    }
}
