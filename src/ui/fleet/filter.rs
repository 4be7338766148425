//! The search, the filters and the page number, which all live in the address.

use serde::{Deserialize, Serialize};

use super::{Member, Standing};

/// An empty field does not filter. Every field is text, so that an address with a typo still gives a page.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// Words that must all occur in a row.
    pub q: String,
    pub kind: String,
    pub namespace: String,
    pub health: String,
    pub version: String,
    pub rollout: String,
    pub page: String,
}

/// A filter that is in force, with the address that lifts it.
#[derive(Serialize)]
pub struct Chip {
    name: &'static str,
    value: String,
    href: String,
}

impl Filter {
    /// Whether the resource is of the chosen kind and namespace. The overview counts all of those.
    pub(super) fn covers(&self, member: &Member) -> bool {
        allows(&self.kind, member.kind_id) && allows(&self.namespace, &member.row.namespace)
    }

    /// Those of `members` that the table lists.
    pub(super) fn select<'a>(&self, members: &'a [Member<'a>]) -> Vec<&'a Member<'a>> {
        let search = self.q.to_lowercase();
        let has_words = |Member { row, .. }: &Member| {
            let text = format!(
                "{}/{} {} {} {} {}",
                row.namespace, row.name, row.kind, row.chart_version, row.reason, row.message
            );
            let text = text.to_lowercase();
            search.split_whitespace().all(|word| text.contains(word))
        };
        let matches = |member: &&Member| {
            allows(&self.health, Standing::of(&member.row).as_str())
                && allows(&self.version, &member.row.chart_version)
                && allows(&self.rollout, member.row.rollout.map_or("", |stage| stage.as_str()))
                && (search.is_empty() || has_words(member))
        };
        members.iter().filter(matches).collect()
    }

    /// The address of the first page after `change`.
    pub fn href(&self, change: impl FnOnce(&mut Self)) -> String {
        let mut changed = Self { page: String::new(), ..self.clone() };
        change(&mut changed);
        changed.href_without("")
    }

    pub fn chips(&self) -> Vec<Chip> {
        let first_page = Self { page: String::new(), ..self.clone() };
        let chosen = first_page.parameters().into_iter().filter(|(name, value)| *name != "q" && !value.is_empty());
        chosen.map(|(name, value)| Chip { name, value: value.into(), href: first_page.href_without(name) }).collect()
    }

    fn href_without(&self, left_out: &str) -> String {
        let given = self.parameters().into_iter().filter(|(name, value)| *name != left_out && !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        if query.is_empty() { "/".into() } else { format!("/?{query}") }
    }

    fn parameters(&self) -> [(&'static str, &str); 7] {
        let Self { q, kind, namespace, health, version, rollout, page } = self;
        [
            ("q", q),
            ("kind", kind),
            ("namespace", namespace),
            ("health", health),
            ("version", version),
            ("rollout", rollout),
            ("page", page),
        ]
    }
}

fn allows(wanted: &str, value: &str) -> bool {
    wanted.is_empty() || wanted.eq_ignore_ascii_case(value)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::health::Health;
    use crate::preview::status::{RolloutStage, Row};
    use crate::ui::fleet::fixtures::member;

    fn parse(query: &str) -> Filter {
        axum::extract::Query::try_from_uri(&format!("/?{query}").parse().unwrap()).unwrap().0
    }

    #[test]
    fn a_row_must_match_every_word_and_every_filter() {
        let healthy =
            Row { health: Some(Health::Healthy), ready: true, chart_version: "1.0.0".into(), ..Row::default() };
        let members = [
            member("web", Row { rollout: Some(RolloutStage::Waiting), ..healthy.clone() }),
            member("edited", Row { ready: false, ..healthy }),
            member(
                "db",
                Row { health: Some(Health::Degraded), message: "in CrashLoopBackOff".into(), ..Row::default() },
            ),
        ];
        let cases = [
            ("", "web edited db"),
            ("q=crashloop+SHOP", "db"),
            ("q=crashloop+web", ""),
            ("q=shop/w", "web"),
            ("health=healthy", "web"),
            ("health=Progressing", "edited"),
            ("health=typo", ""),
            ("version=1.0.0", "web edited"),
            ("version=1.0.0&rollout=Waiting", "web"),
        ];
        for (query, expected) in cases {
            let names: Vec<_> = parse(query).select(&members).iter().map(|member| member.row.name.as_str()).collect();
            assert_eq!(names.join(" "), expected, "{query}");
        }
    }

    #[test]
    fn a_link_keeps_the_other_filters_and_returns_to_the_first_page() {
        let filter = parse("q=a%26b&version=1.0.0%2B5&page=3&token=secret");
        assert_eq!(filter.href(|it| it.health = "Degraded".into()), "/?q=a%26b&health=Degraded&version=1.0.0%2B5");
        assert_eq!(filter.chips().iter().map(|chip| chip.href.as_str()).collect::<Vec<_>>(), ["/?q=a%26b"]);
    }
}
