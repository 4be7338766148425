//! `values.schema.json`.

mod dialect;
mod pieces;
mod references;
mod rules;
mod validator;

use std::sync::OnceLock;

use go_template::Map;

use super::{map_to_json, size_as_json};
use crate::error::Violation;
use crate::package::Content;
use crate::{Error, HelmVersion};
pub(crate) use references::ChartFolder;
use references::References;
use rules::Rules;
use validator::{Soundness, Validator};

/// About what `boon` takes for each subschema while it compiles, with the parsed document.
const BYTES_PER_SUBSCHEMA: usize = 2 << 10;

pub(crate) struct Schema {
    path: String,
    text: Content,
    rules: Option<Rules>,
    references: References,
    /// Kept only if the rules are missing, or have once been unable to decide.
    validator: OnceLock<Result<Validator, Error>>,
}

impl Schema {
    /// `folders` are those of the schema's own chart, and then of every chart that was loaded with it.
    pub(crate) fn compile(
        path: String,
        text: Content,
        folders: Vec<ChartFolder>,
        helm: HelmVersion,
    ) -> Result<Self, Error> {
        let references = References { folders: folders.into(), helm };
        let schema = Self { rules: Rules::read(&text.read()), path, text, references, validator: OnceLock::new() };
        if schema.rules.is_none() {
            schema.kept_validator()?;
        }
        Ok(schema)
    }

    /// What is wrong with the `values` of `chart`, ordered by path. `reserve` learns how many bytes that takes.
    pub(crate) fn violations(
        &self,
        chart: &str,
        values: &Map,
        reserve: impl Fn(usize) -> Result<(), Error>,
    ) -> Result<Vec<Violation>, Error> {
        let verdict = self.rules.as_ref().and_then(|rules| rules.judge(&values.clone().into()));
        if verdict == Some(true) {
            return Ok(Vec::new());
        }
        let to_compile = match &self.rules {
            Some(rules) if self.validator.get().is_none() => rules.subschema_count(),
            _ => 0,
        };
        reserve(size_as_json(values) + to_compile * BYTES_PER_SUBSCHEMA)?;
        // Invalid values are soon corrected, so they do not leave a validator behind.
        let validator = match verdict {
            Some(false) if self.validator.get().is_none() => &self.new_validator()?,
            _ => self.kept_validator()?,
        };
        Ok(validator.violations(chart, &map_to_json(values).into()))
    }

    fn kept_validator(&self) -> Result<&Validator, Error> {
        self.validator.get_or_init(|| self.new_validator()).as_ref().map_err(Error::clone)
    }

    fn new_validator(&self) -> Result<Validator, Error> {
        let soundness = if self.rules.is_some() { Soundness::Known } else { Soundness::Unknown };
        Validator::compile(&self.path, &self.text.read(), soundness, &self.references)
    }
}
