//! Versions as templates see them.

use std::cmp::Ordering;

use go_template::Param::{self, Named};
use go_template::{Args, Budget, Error, Evaluator, Function, Json, Object, Str, Value};

use super::version::{check_prerelease, is_dotted_identifiers};
use super::{Constraints, Version};
use crate::Outcome;
use crate::convert::nil_dereference;

/// Far above any real version. Methods are not charged for the size of their receiver, so it has to be small.
const MAX_VERSION_LEN: usize = 256;

pub(crate) static FUNCTIONS: &[Function] = &[
    Function::new("semver", &[Param::String], |_, args| {
        let version = Version::parse(&args.str(0).to_string_lossy()).map_err(Error::new)?;
        Semver { version, original: args.str(0).clone(), is_pointer: true }.into_value()
    }),
    Function::new("semverCompare", &[Param::String, Param::String], compare),
];

const OTHER: &[Param] = &[Named("*semver.Version")];

static METHODS: &[Function] = &[
    Function::new("Major", &[], |_, args| Ok(Value::Uint64(receiver(args).major()))),
    Function::new("Minor", &[], |_, args| Ok(Value::Uint64(receiver(args).minor()))),
    Function::new("Patch", &[], |_, args| Ok(Value::Uint64(receiver(args).patch()))),
    Function::new("Prerelease", &[], |_, args| Ok(receiver(args).prerelease.as_str().into())),
    Function::new("Metadata", &[], |_, args| Ok(receiver(args).metadata.as_str().into())),
    Function::new("String", &[], |_, args| Ok(receiver(args).to_string().into())),
    Function::new("IncMajor", &[], |_, args| increment(args, 0)),
    Function::new("IncMinor", &[], |_, args| increment(args, 1)),
    Function::new("IncPatch", &[], |_, args| increment(args, 2)),
    Function::new("SetPrerelease", &[Param::String], set_prerelease),
    Function::new("SetMetadata", &[Param::String], set_metadata),
    Function::new("Original", &[], |_, args| Ok((&args.object::<Semver>(0).original).into())),
    Function::new("Compare", OTHER, |_, args| Ok(Value::Int(order(args)? as i64))),
    Function::new("Equal", OTHER, |_, args| Ok((!args[1].is_nil() && order(args)?.is_eq()).into())),
    Function::new("LessThan", OTHER, |_, args| Ok(order(args)?.is_lt().into())),
    Function::new("LessThanEqual", OTHER, |_, args| Ok(order(args)?.is_le().into())),
    Function::new("GreaterThan", OTHER, |_, args| Ok(order(args)?.is_gt().into())),
    Function::new("GreaterThanEqual", OTHER, |_, args| Ok(order(args)?.is_ge().into())),
];

/// The methods from `Original` on belong to the pointer only.
const VALUE_METHODS: usize = 11;

#[derive(Debug)]
struct Semver {
    version: Version,
    original: Str,
    /// `semver` gives a pointer, but the methods that make a new version give a struct.
    is_pointer: bool,
}

impl Semver {
    fn into_value(self) -> Outcome {
        if self.original.len() > MAX_VERSION_LEN {
            return Err(Error::limit(format!("a version is longer than {MAX_VERSION_LEN} bytes")));
        }
        Ok(Value::object(self))
    }
}

impl Object for Semver {
    fn type_name(&self) -> &'static str {
        if self.is_pointer { "*semver.Version" } else { "semver.Version" }
    }

    fn fields(&self) -> Vec<(&'static str, Value)> {
        let numbers = ["major", "minor", "patch"].into_iter().zip(self.version.numbers.map(Value::Uint64));
        let texts = [("pre", &self.version.prerelease), ("metadata", &self.version.metadata)];
        numbers
            .chain(texts.map(|(name, text)| (name, text.as_str().into())))
            .chain([("original", (&self.original).into())])
            .collect()
    }

    fn field(&self, _: &str) -> Option<Value> {
        None
    }

    fn methods(&self) -> &'static [Function] {
        if self.is_pointer { METHODS } else { &METHODS[..VALUE_METHODS] }
    }

    fn string(&self) -> Option<Str> {
        Some(self.version.to_string().into())
    }

    fn json(&self) -> Json {
        Json::Value(self.version.to_string().into())
    }
}

fn compare(evaluator: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let (constraints, version) = (args.str(0), args.str(1));
    charge(constraints.len(), version.len(), evaluator.budget())?;
    let constraints = Constraints::parse(&constraints.to_string_lossy()).map_err(Error::new)?;
    Ok(constraints.matches(&Version::parse(&version.to_string_lossy()).map_err(Error::new)?).into())
}

/// Two bytes of text can make a comparison of a hundred bytes, and each comparison may read the whole version.
fn charge(constraints_len: usize, version_len: usize, budget: &Budget) -> Result<(), Error> {
    budget.reserve(constraints_len * 128)?;
    budget.spend(constraints_len * (1 + version_len / 64))
}

fn receiver(args: Args<'_>) -> &Version {
    &args.object::<Semver>(0).version
}

fn order(args: Args<'_>) -> Result<Ordering, Error> {
    Ok(receiver(args).cmp(&args[1].downcast::<Semver>().ok_or_else(nil_dereference)?.version))
}

/// A new version, whose `Original` has a `v` if the receiver's has.
fn derive(args: Args<'_>, version: Version) -> Outcome {
    let prefix = if args.object::<Semver>(0).original.starts_with(b"v") { "v" } else { "" };
    Semver { original: format!("{prefix}{version}").into(), version, is_pointer: false }.into_value()
}

fn increment(args: Args<'_>, index: usize) -> Outcome {
    let mut numbers = receiver(args).numbers;
    // The next patch after `1.2.3-rc.1` is `1.2.3`.
    if index < 2 || receiver(args).prerelease.is_empty() {
        numbers[index] = numbers[index].wrapping_add(1);
    }
    numbers[index + 1..].fill(0);
    derive(args, Version { numbers, prerelease: String::new(), metadata: String::new() })
}

fn set_prerelease(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let prerelease = args.str(1).to_string();
    check_prerelease(&prerelease).map_err(Error::new)?;
    derive(args, Version { prerelease, ..receiver(args).clone() })
}

fn set_metadata(_: &mut Evaluator<'_>, args: Args<'_>) -> Outcome {
    let metadata = args.str(1).to_string();
    if !metadata.is_empty() && !is_dotted_identifiers(&metadata) {
        return Err(Error::new(super::Error::Metadata));
    }
    derive(args, Version { metadata, ..receiver(args).clone() })
}
