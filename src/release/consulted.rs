//! What a render asked the cluster, and what it was told. If an answer changes, the chart is rendered again.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::lookup::{Found, Looker, Question};
use crate::cluster::{Catalog, ObjectId};
use crate::digest::Digest;

/// More questions than this would crowd the record's annotations. Later ones are not asked again.
const MAX_LOOKUPS: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Consulted {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub apis: Vec<(String, bool)>,
    /// Set if the chart went through the whole list of APIs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all: Option<Digest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lookups: Vec<Lookup>,
    /// It used randomness or the clock. It is then never rendered unasked: a cluster upgrade must not rotate passwords.
    pub random: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lookup {
    #[serde(flatten)]
    question: Question,
    found: Digest,
}

impl Consulted {
    /// `None` if the render depended on its inputs alone. `own` holds the objects that it made.
    pub fn new(
        asked: &helm_chart::Consulted,
        answers: Vec<(Question, Found)>,
        catalog: &Catalog,
        own: &HashSet<ObjectId>,
    ) -> Option<Box<Self>> {
        let outside =
            answers.into_iter().filter(|(question, _)| !question.id(catalog).is_some_and(|id| own.contains(&id)));
        let consulted = match asked.randomness || asked.clock {
            true => Self { random: true, ..Self::default() },
            false => Self {
                version: asked.kube_version.then(|| catalog.kube_version.clone()),
                apis: asked.api_versions.iter().map(|(name, served)| (name.clone(), *served)).collect(),
                all: asked.all_api_versions.then_some(catalog.apis),
                lookups: outside
                    .take(MAX_LOOKUPS)
                    .map(|(question, found)| Lookup { question, found: found.digest(own) })
                    .collect(),
                random: false,
            },
        };
        (consulted != Self::default()).then(|| Box::new(consulted))
    }

    pub fn agrees_with(&self, catalog: &Catalog) -> bool {
        self.version.as_ref().is_none_or(|version| *version == catalog.kube_version)
            && self.all.is_none_or(|all| all == catalog.apis)
            && self.apis.iter().all(|(name, served)| catalog.capabilities.has(name) == *served)
    }

    /// Asks each question again. One that gets no answer counts as unchanged, and is asked again next time.
    pub async fn lookups_hold(&self, looker: &Looker, own: &HashSet<ObjectId>) -> bool {
        for Lookup { question, found } in &self.lookups {
            if looker.ask(question).await.is_ok_and(|(_, now)| now.digest(own) != *found) {
                return false;
            }
        }
        true
    }
}
