//! Runs the templates of a plan, and carries out the functions that need to know which render they are in.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::SystemTime;

use go_template::{Args, Evaluator, Map, RandomCall, Str, Value};

use super::capabilities::{self, Reads};
use super::footprint::Footprint;
use super::objects;
use super::plan::Plan;
use super::{Consulted, Request, lookup};
use crate::functions::without_no_value;
use crate::{Error, values};

/// Helm's bound on how often one template may be inside its own `include`.
const MAX_RECURSION: usize = 1_000;

/// A lookup is a round trip to a cluster, and is charged so that a render can make a few thousand.
const LOOKUP_STEPS: usize = 10_000;

/// Beyond this many different questions, a render counts as having read the whole list of APIs.
const MAX_API_QUESTIONS: usize = 256;
const MAX_API_NAME_LEN: usize = 512;

pub(super) struct Output<'a> {
    /// The path and the text of each template that is not a partial, ordered by path.
    pub(super) texts: Vec<(&'a str, Str)>,
    pub(super) consulted: Consulted,
}

pub(super) fn run<'a>(
    plan: &'a Plan,
    values: Map,
    request: &Request,
    footprint: &Footprint,
) -> Result<Output<'a>, Error> {
    let session = Session {
        request,
        footprint,
        reads: Arc::default(),
        consulted: RefCell::default(),
        includes: RefCell::default(),
    };
    let scopes = scopes(plan, values, &session);
    let values_type = objects::values_type(plan.helm);
    footprint.start_templates();
    let mut evaluator = Evaluator::new(&plan.templates, &session, plan.limits.evaluation);
    let (mut texts, mut printed) = (Vec::with_capacity(plan.jobs.len()), 0);
    for job in &plan.jobs {
        let scope = &scopes[job.member];
        scope.insert("Template", job.template.shallow_copy());
        let text = evaluator.execute(&job.path, scope.with_type(values_type).into()).map_err(Error::template)?;
        printed += text.len();
        if printed > plan.limits.output {
            let problem = format!("the chart prints more than its limit of {} MiB", plan.limits.output >> 20);
            return Err(Error::file(&job.path, problem));
        }
        texts.push((job.path.as_str(), without_no_value(text)));
    }
    drop(evaluator);
    let mut consulted = session.consulted.into_inner();
    session.reads.add_to(&mut consulted);
    texts.sort_by_key(|&(path, _)| path);
    Ok(Output { texts, consulted })
}

/// The dot of each member's templates.
fn scopes(plan: &Plan, values: Map, session: &Session) -> Vec<Map> {
    let release = objects::release(session.request.release);
    let capabilities = capabilities::new(session.request.capabilities, &session.reads, plan.helm);
    let mut scopes = Vec::<(Map, Map, Map)>::with_capacity(plan.members.len());
    for member in &plan.members {
        let parent = member.parent.map(|parent| &scopes[parent]);
        let own = parent.map_or(Some(values.clone()), |(_, values, _)| values::table(values, &member.name));
        let (own, subcharts) = (own.unwrap_or_default(), Map::new());
        let entries = [
            ("Capabilities", capabilities.clone()),
            ("Chart", member.chart.as_map().map_or_else(|| member.chart.clone(), |map| map.lazy_copy().into())),
            ("Files", member.files.clone()),
            ("Release", release.clone()),
            ("Subcharts", subcharts.clone().into()),
            ("Values", own.with_type(objects::values_type(plan.helm)).into()),
        ];
        let scope: Map = entries.into_iter().collect();
        if let Some((_, _, siblings)) = parent {
            siblings.insert(member.name.as_str(), scope.clone());
        }
        scopes.push((scope, own, subcharts));
    }
    scopes.into_iter().map(|(scope, ..)| scope).collect()
}

struct Session<'a> {
    request: &'a Request<'a>,
    footprint: &'a Footprint<'a>,
    reads: Arc<Reads>,
    consulted: RefCell<Consulted>,
    /// The names of the `include` calls under way.
    includes: RefCell<Vec<Str>>,
}

type Outcome = Result<Value, go_template::Error>;

impl go_template::Host for Session<'_> {
    fn now(&self) -> SystemTime {
        self.consulted.borrow_mut().clock = true;
        self.request.host.now().into()
    }

    fn fill_random(&self, bytes: &mut [u8]) {
        self.consulted.borrow_mut().randomness = true;
        self.request.host.fill_random(bytes);
    }

    fn recall(&self, call: &RandomCall<'_>) -> Option<String> {
        self.request.host.recall(call)
    }

    fn remember(&self, call: &RandomCall<'_>, result: &str) {
        // A recalled result asks neither of the above, and still makes the next render differ.
        let mut consulted = self.consulted.borrow_mut();
        if call.function == "now" {
            consulted.clock = true;
        } else {
            consulted.randomness = true;
        }
        self.request.host.remember(call, result);
    }

    fn reserve_memory(&self, bytes: usize) -> Result<(), String> {
        self.footprint.reserve_for_templates(bytes)
    }

    fn call(&self, name: &str, evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
        match name {
            "include" => self.include(evaluator, args.str(0), &args[1]),
            "lookup" => self.lookup(evaluator, args),
            "Has" => Ok(self.has_api(&args.str(1).to_string_lossy()).into()),
            _ => Err(go_template::Error::new(format!("{name} is not a function of the host"))),
        }
    }
}

impl Session<'_> {
    fn include(&self, evaluator: &mut Evaluator, name: &Str, dot: &Value) -> Outcome {
        let mut includes = self.includes.borrow_mut();
        if includes.len() > MAX_RECURSION {
            evaluator.budget().spend(includes.len() / 16)?;
            if includes.iter().filter(|running| *running == name).count() > MAX_RECURSION {
                let message =
                    format!("rendering template has a nested reference name: {name}: unable to execute template");
                return Err(go_template::Error::limit(message));
            }
        }
        includes.push(name.clone());
        drop(includes);
        let text = evaluator.execute(name, dot.clone());
        self.includes.borrow_mut().pop();
        text.map(Value::from)
    }

    fn lookup(&self, evaluator: &mut Evaluator, args: Args) -> Outcome {
        evaluator.budget().spend(LOOKUP_STEPS)?;
        let [api_version, kind, namespace, name] = [0, 1, 2, 3].map(|index| args.str(index).to_string_lossy());
        let text =
            self.request.host.lookup_json(&api_version, &kind, &namespace, &name).map_err(go_template::Error::new)?;
        let text = self.footprint.hold_lookup(text).map_err(go_template::Error::limit)?;
        lookup::parse(text, evaluator.budget()).map(Value::from)
    }

    fn has_api(&self, api: &str) -> bool {
        let answer = self.request.capabilities.has(api);
        let mut consulted = self.consulted.borrow_mut();
        if consulted.api_versions.len() < MAX_API_QUESTIONS && api.len() <= MAX_API_NAME_LEN {
            consulted.api_versions.insert(api.to_owned(), answer);
            self.reads.explain_api_read();
        } else {
            consulted.all_api_versions = true;
        }
        answer
    }
}
