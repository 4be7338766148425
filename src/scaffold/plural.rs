//! The plural of a kind, which names its CRD.
//!
//! It has to be the one that operator-sdk picks, or a project scaffolded anew would not find its old resources. So
//! this is that tool's English, Latin included: `cilium` becomes `cilia`, and `gitea` counts as a plural already.

/// Endings that inflect alike: a singular ending, its plural, and the letters that may stand before either.
const FAMILIES: &[(&str, &str, &str)] = &[
    ("", "", "aircraft beef bison chassis deer equipment fish graffiti information money moose police rice salmon"),
    ("", "", "sheep shrimp swine trout tuna you"),
    ("", "s", "agenda ay bureau curriculum dwarf ey formula hoof human io ano lo oo oy pretorium quota seum"),
    ("", "s", "stadium to uy vedalia"),
    ("", "es", "buffalo ch o potato sh ss tomato topaz tz us x zz"),
    ("", "e", "alumna bula differentia larva minutia postcava praecava uva vertebra vita"),
    ("", "x", "adieu eau fabliau"),
    ("", "ren", "child"),
    ("", "zes", "ez iz"),
    ("an", "en", "m"),
    ("ex", "ices", "ap cod ind lat vert vort"),
    ("f", "ves", "ea l oa r thie"),
    ("fe", "ves", "*"),
    ("is", "es", "bas cris ellips genes gnos ias kines mes oas ops res test thes ys"),
    ("ix", "ices", "append hel rad tr"),
    ("on", "a", "criteri gangli hedr lexic mitochondri noumen phenomen tax"),
    ("oose", "eese", "g"),
    ("oot", "eet", "f"),
    ("ooth", "eeth", "t"),
    ("ouse", "ice", "m"),
    ("rson", "ople", "pe"),
    ("um", "a", "ant at br cr ct d e el ent ern et gn i il im it ll o ol ot ov ser strac ter tr ul ut yl"),
    ("us", "era", "gen"),
    ("us", "i", "alumn bacill cact cocc foc loc nucle radi syllab"),
    ("us", "ora", "corp"),
    ("y", "ies", "* qu"),
];

/// Words that inflect oddly only when they stand alone.
const WORDS: &[(&str, &str)] =
    &[("alias", "aliases"), ("axis", "axes"), ("die", "dice"), ("ox", "oxen"), ("ssh", "sshs")];

pub fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    if let Some((_, plural)) = WORDS.iter().find(|(singular, plural)| word == *singular || word == *plural) {
        return (*plural).to_owned();
    }
    let inflections = FAMILIES.iter().flat_map(|&(singular, plural, stems)| {
        let word = word.as_str();
        stems.split(' ').map(|stem| stem.trim_matches('*')).flat_map(move |stem| {
            [singular, plural].into_iter().filter_map(move |ending| {
                let root = word.strip_suffix(ending).filter(|root| root.ends_with(stem))?;
                Some((stem.len() + ending.len(), format!("{root}{plural}")))
            })
        })
    });
    // The longest ending that fits decides.
    match inflections.max_by_key(|(matched, _)| *matched) {
        Some((_, plural)) => plural,
        None if word.ends_with('s') => word,
        None => word + "s",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_operator_sdk() {
        let cases = "Nginx:nginxes Policy:policies Gateway:gateways Ingress:ingresses Status:statuses \
            Prometheus:prometheuses Elasticsearch:elasticsearches Kafka:kafkas MySQL:mysqls Memcached:memcacheds \
            Index:indices Leaf:leaves Person:people Redis:redis Postgres:postgres Data:data Sheep:sheep \
            Cilium:cilia Keda:keda Tempo:tempoes Minio:minios ResourceQuota:resourcequotas Mailbox:mailboxes";
        for (kind, expected) in cases.split_whitespace().filter_map(|case| case.split_once(':')) {
            assert_eq!(plural(kind), expected);
        }
    }
}
