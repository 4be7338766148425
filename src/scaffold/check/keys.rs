//! Finds keys of a watch that have no effect, which is how a misspelt name shows.

use helm_chart::Chart;
use serde_json::Value;

use super::Findings;
use super::samples::RenderedSample;
use crate::cluster::ApiResource;
use crate::cluster::expressions::ObjectExpressions;
use crate::cluster::summary::RawObject;
use crate::expression::Expression;
use crate::json::{self, text};
use crate::manifest;
use crate::scaffold::crd;
use crate::storage::HookEvent;
use crate::watches::{KindApi, KindDesign, TestPolicy, ValuePath, Watch, nearest};

/// Gives the file, the line and the name of one of the watch's keys.
type Place<'a> = &'a dyn Fn(&str) -> String;

/// Checks that `defaultValues` and `api` name values that the chart has.
pub fn check_values(place: Place, design: &KindDesign, charts: &[Chart], findings: &mut Findings) {
    if charts.is_empty() || (design.default_values.is_empty() && design.api.is_none()) {
        return;
    }
    let known = crd::all_keys(&KindDesign::default(), charts);
    for key in design.default_values.keys().filter(|key| known["properties"].get(key).is_none()) {
        let Ok(path) = ValuePath::parse(key) else { continue };
        if path.keys().len() > 1 && known["properties"].get(&path.keys()[0]).is_some() {
            findings.warn(&place("defaultValues"), format!("{key} is one key here, and no path; nest the keys"));
        } else if let Some(meant) = misspelling(&path, &known) {
            findings.warn(&place("defaultValues"), format!("the chart has no value {path}; did you mean {meant}?"));
        }
    }
    if let Some(api) = &design.api {
        api_advice(api, design, &known).iter().for_each(|advice| findings.warn(&place("api"), advice));
    }
}

fn api_advice(api: &KindApi, design: &KindDesign, known: &Value) -> Vec<String> {
    let mut advice = Vec::new();
    for path in api.exposed.iter().chain(api.mappings.iter().map(|mapping| &mapping.path)) {
        advice.extend(
            misspelling(path, known).map(|meant| format!("the chart has no value {path}; did you mean {meant}?")),
        );
    }
    for mapping in &api.mappings {
        let (path, fields) = (&mapping.path, Vec::from_iter(mapping.expression.fields_of("spec")));
        if let Some(field) = fields.iter().find(|field| api.schema()["properties"].get(field).is_none()) {
            advice.push(format!("the mapping to {path} reads spec.{field}, and the API has no such field"));
        } else if api.exposed.contains(path) && !fields.contains(&path.keys()[0].as_str()) {
            advice.push(format!("{path} is exposed, but its mapping overrides what a resource sets"));
        }
    }
    for path in &api.exposed {
        let has_default = path.schema_in(&api.own_schema).is_some_and(|schema| schema.get("default").is_some());
        if has_default && (design.allows_values_from || path.get(&design.default_values).is_some()) {
            advice.push(format!("the schema's default for {path} overrides values-from and defaultValues"));
        }
    }
    advice
}

/// A chart may take any key in a map, or print all its values. So only a key that is nearly a known one counts.
fn misspelling<'a>(path: &ValuePath, mut schema: &'a Value) -> Option<&'a str> {
    for key in path.keys() {
        let known = schema["properties"].as_object()?;
        let Some(inner) = known.get(key) else {
            let meant = nearest(key, known.keys().map(String::as_str));
            let slips = strsim::damerau_levenshtein(&key.to_lowercase(), &meant.to_lowercase());
            return (key.len() > 2 && slips <= 1 + key.len() / 8).then_some(meant);
        };
        schema = inner;
    }
    None
}

/// Checks that each patch, image and expression finds something in at least one of the watch's samples.
pub fn check_on_samples(place: Place, watch: &Watch, samples: &[RenderedSample], findings: &mut Findings) {
    if samples.is_empty() {
        return;
    }
    if let Some(changes) = &watch.post_renderer {
        for index in (0..changes.patches.len()).filter(|at| !samples.iter().any(|it| it.matches.patches.contains(at))) {
            findings.warn(&place("patches"), format!("[{index}] matches nothing that a sample renders"));
        }
        for index in (0..changes.images.len()).filter(|at| !samples.iter().any(|it| it.matches.images.contains(at))) {
            findings.warn(&place("images"), format!("no sample renders the image {}", changes.images[index].name));
        }
    }
    let mut events = samples.iter().flat_map(|sample| &sample.rendered.hooks).flat_map(|hook| &hook.events);
    if watch.tests != TestPolicy::Skip && !events.any(|event| event == HookEvent::Test.as_str()) {
        findings.warn(&place("tests"), "no sample renders a test hook");
    }
    if let Some(expressions) = &watch.expressions {
        check_expressions(place, expressions, samples, findings);
    }
}

fn check_expressions(place: Place, all: &ObjectExpressions, samples: &[RenderedSample], findings: &mut Findings) {
    let mut objects = Vec::new();
    for RenderedSample { file, rendered, .. } in samples {
        for object in manifest::objects(&rendered.manifest).unwrap_or_default() {
            let tree: Value = json::Raw(&object).parse().unwrap_or_default();
            let resource = ApiResource::well_known(text(&tree["apiVersion"]), text(&tree["kind"]));
            let results = RawObject::parse(object.as_bytes()).map(|raw| all.evaluate(&resource, &raw).outputs);
            for result in results.unwrap_or_default() {
                if let Err(why) = result.value {
                    findings.problem(file, format!("the output {} fails: {why}", all.outputs[result.index].name));
                }
            }
            objects.push((resource, tree));
        }
    }
    let mut check = |key: &str, what: &str, expression: &Expression, matching: Vec<&Value>| {
        let is_unknown = |name: &&str| *name != "status" && matching.iter().all(|object| object.get(name).is_none());
        if matching.is_empty() {
            findings.warn(&place(key), format!("{what} matches nothing that a sample renders"));
        } else if let Some(name) = expression.variables().find(is_unknown) {
            findings.warn(&place(key), format!("{what} reads {name}, which is not a field of its object"));
        }
    };
    for output in &all.outputs {
        let matching =
            objects.iter().filter(|(resource, tree)| output.is_for(resource, text(&tree["metadata"]["name"])));
        check("outputs", &output.name, &output.expression, matching.map(|(_, tree)| tree).collect());
    }
    for health in &all.health_checks {
        let matching = objects.iter().filter(|(resource, _)| resource.is(&health.group, &health.kind));
        let matching: Vec<_> = matching.map(|(_, tree)| tree).collect();
        for (name, expression, _) in health.expressions() {
            check("healthCheckExprs", &format!("{name} of {}", health.kind), expression, matching.clone());
        }
    }
}
