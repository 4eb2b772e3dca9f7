//! `from` and `to`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use super::scalar::{Kind, Scalar};
use super::{
    Address, BuildOptions, BuildSpec, ClaimMode, JarSource, RunValues, Runbook, Template, file,
};
use crate::base::{Problem, Result};
use crate::storage::Location;

/// Options that decide what a job restores from, or its id, in each version's spelling.
const OWN_OPTIONS: [&str; 7] = [
    "execution.savepoint.path",
    "execution.savepoint.ignore-unclaimed-state",
    "execution.savepoint-restore-mode",
    "execution.state-recovery.path",
    "execution.state-recovery.ignore-unclaimed-state",
    "execution.state-recovery.claim-mode",
    "$internal.pipeline.job-id",
];

impl Runbook {
    pub fn from(&self) -> Result<Option<BuildSpec>> {
        let Some(keys) = &self.file.from else { return Ok(None) };
        let spec = self.build(keys)?;
        if let (Some(scalar), ClaimMode::Claim) = (&keys.claim_mode, spec.claim_mode) {
            return Err(self.at(scalar, Problem::new("a rollback never claims its savepoint")));
        }
        if keys.cluster.is_some() {
            let problem = Problem::new("`from` takes no `cluster`: it runs on the runbook's own");
            return Err(self.at(&keys.jar, problem));
        }
        Ok(Some(spec))
    }

    /// `from.drop-state`, which holds even where the journal's build wins over `from`.
    pub fn dropped_on_return(&self) -> Result<Vec<String>> {
        let entries = self.file.from.as_ref().and_then(|keys| keys.drop_state.as_deref());
        self.list(entries.unwrap_or_default())
    }

    /// `to.cluster`.
    pub fn destination(&self) -> Result<Option<Address>> {
        let keys = self.file.to.as_ref().and_then(|keys| keys.cluster.as_ref());
        keys.map(|keys| self.address(Some(keys), "to.cluster")).transpose()
    }

    pub fn to(&self) -> Result<BuildSpec> {
        let keys = self.file.to.as_ref();
        self.build(keys.ok_or_else(|| self.whole(Problem::new("the key `to` is missing")))?)
    }

    fn jar(&self, template: Template, has_hash: bool) -> Result<JarSource> {
        let text = template.fill(&self.variables, RunValues::default())?;
        match text.split_once("://") {
            Some(("http", _)) if !has_hash => {
                Err(Problem::new("a jar from plain http needs `sha256`"))
            }
            Some(("http" | "https", _)) => (text.parse().map(JarSource::Web))
                .map_err(|error| Problem::new(format!("this is not a URL: {error}"))),
            Some(_) => Ok(JarSource::Stored(Location::parse(&String::from_template(template)?))),
            None => {
                let path = self.resolve(&String::from_template(template)?)?;
                Ok(JarSource::Stored(Location::of_path(&path)))
            }
        }
    }

    pub(super) fn config(
        &self,
        keys: &Option<BTreeMap<String, Scalar<Template>>>,
    ) -> Result<BTreeMap<String, Template>> {
        match keys.iter().flatten().find(|(key, _)| OWN_OPTIONS.contains(&key.as_str())) {
            Some((key, scalar)) => {
                Err(self.at(scalar, Problem::new(format!("flinkup sets `{key}` itself"))))
            }
            None => self.map(keys),
        }
    }

    fn build(&self, keys: &file::Build) -> Result<BuildSpec> {
        let config = self.config(&keys.config)?;
        let mut parallelism = self.optional(&keys.parallelism)?;
        for (key, scalar) in keys.config.iter().flatten() {
            // The request's parallelism would silently beat this option.
            if key == "parallelism.default" {
                let stated = NonZeroU32::from_template(config[key].clone())
                    .map_err(|problem| self.at(scalar, problem))?;
                if *parallelism.get_or_insert(stated) != stated {
                    return Err(self.at(scalar, Problem::new("this contradicts `parallelism`")));
                }
            }
        }
        let sha256 = self.optional(&keys.sha256)?.map(|hash| hash.trim().to_lowercase());
        if let (Some(scalar), Some(hash)) = (&keys.sha256, &sha256)
            && hex::decode_to_slice(hash, &mut [0; 32]).is_err()
        {
            return Err(self.at(scalar, Problem::new("a SHA-256 has 64 hexadecimal digits")));
        }
        let options = BuildOptions {
            entry_class: self.optional(&keys.entry_class)?,
            args: self.listed(&keys.args)?,
            config,
            parallelism: parallelism.map(Into::into),
        };
        options.plain_secrets().iter().for_each(|(_, secret)| self.variables.hide(secret));
        Ok(BuildSpec {
            jar: self
                .jar(self.read(&keys.jar)?, sha256.is_some())
                .map_err(|p| self.at(&keys.jar, p))?,
            sha256,
            options,
            claim_mode: self.optional(&keys.claim_mode)?.unwrap_or_default(),
            drop_state: self.listed(&keys.drop_state)?,
        })
    }
}
