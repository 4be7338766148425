//! Runs templates.

mod call;
mod control;
mod cycles;
mod expression;
mod site;

use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use crate::budget::MAX_EVALUATION_DEPTH;
use crate::syntax::{Expr, Place, Source, Tree};
use crate::value::meter::Charge;
use crate::{Args, Budget, Error, File, Limits, Map, Str, Templates, Value, reservation, strconv};
use cycles::CycleBreaker;
use site::CallStack;

/// How many bytes of parsed text one render keeps for [`Evaluator::execute_text`].
const MAX_CACHE_WEIGHT: usize = 2 << 20;

/// All that a template can reach beyond its data.
pub trait Host {
    /// The time. Every function that depends on the clock asks here.
    fn now(&self) -> SystemTime;

    /// Fills `bytes` with randomness that is fit for passwords. Every function with a random result asks here.
    fn fill_random(&self, bytes: &mut [u8]);

    /// What this call returned in an earlier render, if it is to return that again. The function ignores a result that
    /// it could not have returned.
    fn recall(&self, _call: &RandomCall<'_>) -> Option<String> {
        None
    }

    /// Learns what a call returns, whether that was recalled or drawn anew.
    fn remember(&self, _call: &RandomCall<'_>, _result: &str) {}

    /// Learns that the evaluator is about to hold `bytes` of heap and stack in all, which is more than at the last
    /// call. An error ends the render with that message, as the breach of a limit.
    fn reserve_memory(&self, _bytes: usize) -> Result<(), String> {
        Ok(())
    }

    /// Carries out a [`Function::hosted`](crate::Function::hosted).
    fn call(&self, name: &str, _evaluator: &mut Evaluator<'_>, _args: Args<'_>) -> Result<Value, Error> {
        Err(Error::new(format!("{name} is not available here")))
    }
}

/// A call of a function whose result depends on chance or on the clock.
#[derive(Clone, Copy, Debug)]
pub struct RandomCall<'a> {
    /// A name for the function. Functions that return the same kind of result may share one.
    pub function: &'static str,
    /// The arguments, as text.
    pub arguments: &'a [u8],
    /// See [`Evaluator::call_site`].
    pub site: &'a [u8],
}

/// One render: any number of templates that run under one [`Budget`].
///
/// It must stay on one thread, which needs a stack of [`STACK_SIZE`](crate::STACK_SIZE). A missing map key reads as
/// the zero value, as with Go's `missingkey=zero`.
///
/// Dropping it empties every map into which a template put a map or a list, since those may form cycles.
pub struct Evaluator<'a> {
    templates: &'a Templates,
    host: &'a dyn Host,
    budget: Budget,
    /// Texts with definitions that [`Evaluator::execute_text`] is running, innermost last.
    overlays: Vec<File>,
    cache: HashMap<Str, (File, Charge)>,
    cache_weight: usize,
    /// The variables of all running templates.
    variables: Vec<Operand>,
    /// The unfinished output of all running templates.
    output: Vec<u8>,
    output_charge: Charge,
    /// Finished output, held so that it counts against the budget whatever the caller does with it.
    results: Vec<Str>,
    depth: usize,
    cycles: CycleBreaker,
    stack: CallStack,
}

/// A value as the evaluator passes it around.
#[derive(Clone, Default)]
struct Operand {
    value: Value,
    /// Whether it still sits in the `interface{}` of a map or a list. A nil that does is a nil pointer, and asking
    /// for its field fails; any other nil is Go's "no value", whose fields are no value too. A pipeline unboxes,
    /// which is why `(.a).b` works where `.a.b` fails.
    boxed: bool,
}

impl Operand {
    fn type_name(&self) -> &'static str {
        if self.boxed { "interface {}" } else { self.value.type_name() }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Operand {
        Operand { value, boxed: false }
    }
}

/// Where the evaluator is: in which template, with which variables and which dot.
#[derive(Clone, Copy)]
struct Scope<'s> {
    tree: &'s Tree,
    source: &'s Source,
    first_variable: usize,
    dot: &'s Operand,
}

impl Scope<'_> {
    #[cold]
    fn blame(&self, place: Place<'_>, error: Error) -> Error {
        error.at(self.tree.frame(place))
    }

    /// Blames the last thing that `expr` evaluates, as Go does for a result that does not fit.
    #[cold]
    fn blame_result(&self, expr: &Expr, error: Error) -> Error {
        self.blame(Place::Expr(expr.last_evaluated(&self.source.arena)), error)
    }
}

impl<'a> Evaluator<'a> {
    /// Starts a render.
    pub fn new(templates: &'a Templates, host: &'a dyn Host, limits: Limits) -> Evaluator<'a> {
        Evaluator {
            templates,
            host,
            budget: Budget::asking_host(limits),
            overlays: Vec::new(),
            cache: HashMap::default(),
            cache_weight: 0,
            variables: Vec::new(),
            output: Vec::new(),
            output_charge: Charge::new(0),
            results: Vec::new(),
            depth: 0,
            cycles: CycleBreaker::default(),
            stack: CallStack::default(),
        }
    }

    /// Runs the named template and returns its output. A function may call this too.
    pub fn execute(&mut self, name: impl AsRef<[u8]>, dot: Value) -> Result<Str, Error> {
        let name = name.as_ref();
        // Go names the set here too. Ours have no names, so this is the one that users of Helm know.
        let tree = self.find(name).ok_or_else(|| {
            Error::new(format!("template: no template {} associated with template \"gotpl\"", strconv::quote(name)))
        })?;
        reservation::with_host(self.host, || self.capture(&tree, dot))
    }

    /// Parses `text` and runs it. It sees all templates, and what it defines is seen only while it runs.
    pub fn execute_text(&mut self, name: &str, text: &Str, dot: Value) -> Result<Str, Error> {
        if !text.contains(&b'{') {
            return Ok(text.clone());
        }
        reservation::with_host(self.host, || self.parse_and_capture(name, text, dot))
    }

    fn parse_and_capture(&mut self, name: &str, text: &Str, dot: Value) -> Result<Str, Error> {
        let (file, _charge) = self.parse(name, text)?;
        let outer = self.overlays.len();
        if file.0.by_name.len() > 1 {
            self.overlays.push(file.clone());
        }
        let output = self.capture(&file.0.main, dot);
        self.overlays.truncate(outer);
        output
    }

    /// What is left to spend.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The clock and the source of randomness.
    pub fn host(&self) -> &'a dyn Host {
        self.host
    }

    /// Tells the running call from others: by its line, the lines that led to it, and the names of the items that its
    /// loops have reached. It stays the same when other parts of the templates or of the data change.
    pub fn call_site(&self) -> Vec<u8> {
        self.stack.describe()
    }

    /// Sets a key for a template. Unlike [`Map::insert`], it charges for the work and sees that no cycle leaks.
    pub fn insert(&mut self, map: &Map, key: Str, value: Value) -> Result<(), Error> {
        if matches!(value, Value::Map(_) | Value::List(_)) {
            self.cycles.watch(map);
        }
        self.budget.spend(map.cost_of_insert(&key))?;
        map.insert(key, value);
        self.budget.reserve(0)
    }

    /// Removes a key for a template, and charges for the work.
    pub fn remove(&mut self, map: &Map, key: &[u8]) -> Result<(), Error> {
        self.budget.spend(map.cost_of_remove(key))?;
        map.remove(key);
        Ok(())
    }

    /// The parsed text, and the charge for it unless the cache bears that.
    fn parse(&mut self, name: &str, text: &Str) -> Result<(File, Option<Charge>), Error> {
        if let Some((file, _)) = self.cache.get(text).filter(|(file, _)| file.name() == name) {
            return Ok((file.clone(), None));
        }
        let file = File::parse_within(name, text.clone(), &self.templates.functions, &self.budget)?;
        let charge = Charge::new(file.0.weight);
        let weight = self.cache_weight + file.0.weight + text.len();
        if weight > MAX_CACHE_WEIGHT {
            return Ok((file, Some(charge)));
        }
        self.cache_weight = weight;
        self.cache.insert(text.clone(), (file.clone(), charge));
        Ok((file, None))
    }

    fn find(&self, name: &[u8]) -> Option<Arc<Tree>> {
        let overlaid = self.overlays.iter().rev().filter_map(|file| file.0.by_name.get(name));
        // A blank definition gives way to any earlier one.
        overlaid
            .chain(self.templates.get(name))
            .reduce(|later, earlier| if later.is_blank { earlier } else { later })
            .cloned()
    }

    fn capture(&mut self, tree: &Tree, dot: Value) -> Result<Str, Error> {
        let start = self.output.len();
        let output = self.run(tree, dot.into()).and_then(|()| {
            // The text is copied once, and `reserve` makes room for two copies.
            self.budget.reserve((self.output.len() - start) / 2)?;
            Ok(Str::from(&self.output[start..]))
        });
        self.output.truncate(start);
        if let (0, Ok(output)) = (self.depth, &output) {
            self.results.push(output.clone());
        }
        output
    }

    fn run(&mut self, tree: &Tree, dot: Operand) -> Result<(), Error> {
        let first_variable = self.variables.len();
        let _charge = Charge::new(2 * tree.slots * size_of::<Operand>());
        self.budget.spend(2 + tree.slots / 4 + self.overlays.len() / 2)?;
        self.budget.reserve(0)?;
        self.variables.push(dot.clone());
        self.variables.resize_with(first_variable + tree.slots, Operand::default);
        self.stack.enter(&tree.source);
        let flow = self.block(Scope { tree, source: &tree.source, first_variable, dot: &dot }, tree.body);
        self.stack.leave();
        self.variables.truncate(first_variable);
        flow.map(drop)
    }

    /// Checks that the stack has room for one more level. Every recursion passes a block or a parenthesis.
    #[inline]
    fn check_depth(&self) -> Result<(), Error> {
        if self.depth < MAX_EVALUATION_DEPTH {
            return Ok(());
        }
        Err(Error::limit(format_args!("templates and their blocks nest more than {MAX_EVALUATION_DEPTH} levels deep")))
    }

    #[inline]
    fn write(&mut self, text: &[u8]) -> Result<(), Error> {
        self.budget.spend_bytes(text.len())?;
        if text.len() > self.output.capacity() - self.output.len() {
            self.grow_output(text.len())?;
        }
        self.output.extend_from_slice(text);
        Ok(())
    }

    #[cold]
    fn grow_output(&mut self, additional: usize) -> Result<(), Error> {
        let capacity = (self.output.len() + additional).max(self.output.capacity() * 3 / 2).max(8 << 10);
        self.budget.reserve(capacity / 2)?;
        self.output.reserve_exact(capacity - self.output.len());
        self.output_charge = Charge::new(capacity);
        Ok(())
    }
}
