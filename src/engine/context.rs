//! All that the engine knows of the world.

use std::rc::Rc;

use super::events::StepProgress;
use super::warnings::Warnings;
use super::{Event, Interrupt, Observer};
use crate::base::{Result, RunId, Variables, words};
use crate::flink::{Client, Program};
use crate::journal::{Build, Store};
use crate::runbook::{Address, RunValues, Runbook, Template};
use crate::storage::Storage;

#[derive(Clone)]
pub struct Context<'a> {
    pub runbook: &'a Runbook,
    pub variables: Rc<Variables>,
    pub storage: Rc<Storage>,
    pub connect: &'a dyn Fn(&Address) -> Result<Client>,
    pub observer: &'a dyn Observer,
    pub interrupt: &'a Interrupt,
    pub warnings: Rc<Warnings>,
    /// The id that a new run gets. It also marks this process's lock and uploads.
    pub run: RunId,
    /// Who and where, for the journal.
    pub by: String,
    pub is_ci: bool,
}

impl<'a> Context<'a> {
    pub(super) fn step(&self, title: impl AsRef<str>) -> StepProgress<'a> {
        StepProgress::begin(self.observer, title)
    }

    pub(super) fn warn(&self, message: impl AsRef<str>) {
        self.warnings.add(message.as_ref());
        self.observer.event(Event::Warning(message.as_ref()));
    }

    pub(super) async fn confirm(&self, question: &str) -> bool {
        let answer = async { Ok(self.observer.confirm(question).await) };
        self.interrupt.unless_raised(answer).await.unwrap_or(false)
    }

    /// How `main()` is called, with secrets and the run's values filled in.
    pub(super) fn program(&self, build: &Build, values: RunValues) -> Result<Program> {
        let values = RunValues { colour: build.colour, ..values };
        let fill = |template: &Template| template.fill(&self.variables, values);
        let entry = |(key, value): (&String, _)| Ok((key.clone(), fill(value)?));
        Ok(Program {
            entry_class: build.options.entry_class.clone(),
            args: build.options.args.iter().map(fill).collect::<Result<_>>()?,
            config: build.options.config.iter().map(entry).collect::<Result<_>>()?,
            parallelism: build.parallelism,
            timeout: self.runbook.main_timeout()?,
        })
    }

    /// A recorded address, with the runbook's way in if the runbook still names that cluster. The
    /// recorded one has the files and the variables of another machine.
    pub(super) fn way_in(&self, recorded: &Address) -> Address {
        let own = [self.runbook.cluster().ok(), self.runbook.destination().ok().flatten()];
        own.into_iter().flatten().find(|own| own == recorded).unwrap_or_else(|| recorded.clone())
    }

    pub(super) fn store(&self) -> Result<Store> {
        Ok(Store::new(self.storage.clone(), &self.runbook.state()?, &self.runbook.name()?))
    }

    /// A command on this runbook, ready to paste.
    pub(super) fn command(&self, verb: &str, flags: &[&str]) -> String {
        let runbook = self.runbook.path().to_string_lossy();
        let line = ["flinkup", verb, &runbook].into_iter().chain(flags.iter().copied());
        line.map(words::shell_word).collect::<Vec<_>>().join(" ")
    }
}
