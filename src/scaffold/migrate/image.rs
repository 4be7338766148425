//! Decides how a Dockerfile gets this operator in place of the Go operator.

use std::ops::Range;
use std::str::FromStr;

use super::dockerfile::{Dockerfile, Instruction};
use super::go_version::GoVersion;
use super::{Container, Migration};
use crate::image::Reference;
use crate::scaffold::Error;

/// Where both operators' images have their binary.
const BINARY: &str = "/usr/local/bin/helm-operator";
/// Stands for the base image while the user has named none, in an edit that is then not made.
const PLACEHOLDER: &str = "IMAGE";

/// An image with this operator's binary.
#[derive(Clone)]
pub struct BaseImage(String);

impl FromStr for BaseImage {
    type Err = &'static str;

    fn from_str(image: &str) -> Result<Self, Self::Err> {
        if image.parse::<Reference>().is_err() {
            return Err("it must be an image, such as registry.example.com/helm-operator:v0.1.0");
        }
        if GoVersion::of_image(image).is_some() {
            return Err("that is an image of the Go operator; name one that has this operator's binary");
        }
        Ok(Self(image.to_owned()))
    }
}

#[derive(Debug, PartialEq)]
enum Verdict {
    /// The Dockerfile builds something else, such as a bundle.
    Unrelated,
    Done,
    /// It takes the operator from this image, which may hold either one.
    Unknown(String),
    Edit(Change),
}

#[derive(Debug, PartialEq)]
struct Change {
    place: Range<usize>,
    text: String,
    why: String,
    /// `None` if no image's name says that the Go operator is replaced.
    replaces: Option<GoVersion>,
}

/// Returns the oldest version of the Go operator that a Dockerfile names.
pub fn migrate(
    dockerfiles: &[(String, String)],
    base: Option<&BaseImage>,
    containers: &[Container],
    migration: &mut Migration,
) -> Result<Option<GoVersion>, Error> {
    let base = base.map(|base| base.0.as_str());
    let program = containers.iter().find_map(Container::other_program);
    let mut versions = Vec::new();
    let mut is_found = false;
    for (path, text) in dockerfiles {
        let verdict = decide(text, base, program);
        is_found |= verdict != Verdict::Unrelated;
        match verdict {
            Verdict::Unrelated | Verdict::Done => {}
            Verdict::Unknown(image) => {
                let doubt = format!("{path} takes the operator from {image}. If that is the Go operator,");
                match base {
                    Some(base) => {
                        let line = copy_line(base, &[], BINARY);
                        migration.to_do.push(format!("{doubt} end the file with:\n  {}", line.trim_end()));
                    }
                    None => migration.notes.push(format!("{doubt} name an image of this operator with --base.")),
                }
            }
            Verdict::Edit(change) => {
                versions.extend(change.replaces);
                if base.is_none() {
                    migration.to_do.push(format!(
                        "{path} still has the Go operator. Push an image with this operator to your registry, and \
                         name it with --base."
                    ));
                    continue;
                }
                let by_hand = format!("Use this:\n  {}", change.text.trim_end());
                migration.edit(path, &change.why, &by_hand, |text| match decide(text, base, program) {
                    Verdict::Edit(change) => Some(change.made_in(text)),
                    _ => None,
                })?;
            }
        }
    }
    if !is_found {
        migration
            .to_do
            .push("No Dockerfile here builds the operator's image, so change its base image yourself.".into());
    }
    Ok(versions.into_iter().min())
}

/// `program` is one that the operator's Pod runs beside the operator, if it does.
fn decide(text: &str, given: Option<&str>, program: Option<&str>) -> Verdict {
    let dockerfile = Dockerfile::parse(text);
    let Some(last) = dockerfile.stages.len().checked_sub(1) else { return Verdict::Unrelated };
    let lineage = dockerfile.lineage(last);
    let first = &dockerfile.stages[lineage[0]];
    let instructions: Vec<_> = lineage.iter().flat_map(|index| &dockerfile.stages[*index].instructions).collect();
    let base = given.unwrap_or(PLACEHOLDER);

    if let Some(copy) = instructions.iter().rfind(|instruction| copies_binary(instruction)) {
        return replace_copy(&dockerfile, copy, given);
    }
    if given == Some(first.image.as_str()) {
        return Verdict::Done;
    }
    let replaces = GoVersion::of_image(&first.image);
    let add_copy = |to: &str, why| {
        let mut lines = if text.ends_with('\n') { String::new() } else { "\n".to_owned() };
        lines += &copy_line(base, &[], to);
        // The script that starts an old image passes a subcommand that this operator lacks.
        if replaces == Some(GoVersion::Zero) {
            lines += &format!("ENTRYPOINT [\"{BINARY}\", \"run\", \"--watches-file=/opt/helm/watches.yaml\"]\n");
        }
        Verdict::Edit(Change { place: text.len()..text.len(), text: lines, why, replaces })
    };
    // A mirror of the Go operator and an older base image of this one are both to be replaced.
    if replaces.is_some() || (given.is_some() && is_operator(name_of(&first.image))) {
        let built_on_it = (0..=last).filter(|index| dockerfile.lineage(*index)[0] == lineage[0]);
        let mut users = built_on_it.flat_map(|index| &dockerfile.stages[index].instructions);
        let need = users.find_map(need_of).or(program.map(|program| format!("the Deployment runs {program}")));
        return match need {
            Some(need) => add_copy(BINARY, format!("Only the binary is replaced, because {need}.")),
            None => replace_image(text, &first.from, base, replaces),
        };
    }
    let mentions = |word: &str| instructions.iter().flat_map(|it| &it.arguments).any(|it| it.contains(word));
    let entrypoint = instructions.iter().rfind(|it| it.keyword == "ENTRYPOINT").and_then(|it| it.arguments.first());
    if let Some(program) = entrypoint.filter(|program| is_operator(program) && !program.starts_with('.'))
        && mentions("operator-sdk")
    {
        // A bare name is looked up on PATH, where our usual place comes before /usr/bin and /bin.
        let path = if program.starts_with('/') { program } else { BINARY };
        return add_copy(path, "This operator's binary takes the place of the one that the build installs.".into());
    }
    match first.image.as_str() {
        _ if !mentions("watches.yaml") => Verdict::Unrelated,
        // The Dockerfile that `init` writes builds its own base.
        "scratch" => Verdict::Done,
        image => Verdict::Unknown(image.to_owned()),
    }
}

fn replace_image(text: &str, from: &Instruction, base: &str, replaces: Option<GoVersion>) -> Verdict {
    let written = from.arguments.first().map_or("", String::as_str);
    let start = from.place.start + text[from.place.clone()].find(written).unwrap_or_default();
    let why = "The new base image has this operator, with the same entrypoint, user and home folder.".into();
    Verdict::Edit(Change { place: start..start + written.len(), text: base.to_owned(), why, replaces })
}

fn replace_copy(dockerfile: &Dockerfile, copy: &Instruction, given: Option<&str>) -> Verdict {
    let source = copy.flag("--from");
    let stage = source.and_then(|name| dockerfile.stage_named(name));
    let image = stage.map(|index| dockerfile.stages[dockerfile.lineage(index)[0]].image.as_str()).or(source);
    let replaces = image.and_then(GoVersion::of_image);
    match image {
        Some(_) if image == given => return Verdict::Done,
        Some(image) if given.is_none() && stage.is_none() && replaces.is_none() => {
            return Verdict::Unknown(image.into());
        }
        _ => {}
    }
    let flags: Vec<_> = copy.flags.iter().map(String::as_str).filter(|flag| !flag.starts_with("--from=")).collect();
    let text = copy_line(given.unwrap_or(PLACEHOLDER), &flags, &copy.arguments[1]);
    let why = "The image gets this operator's binary, which runs on any base image if it is the static one.".into();
    Verdict::Edit(Change { place: copy.place.clone(), text, why, replaces })
}

fn copies_binary(instruction: &Instruction) -> bool {
    let [from, to] = &instruction.arguments[..] else { return false };
    // A folder of the build context may well have this name.
    let is_binary = is_operator(to) && to.contains("bin/") || is_operator(from) && instruction.flag("--from").is_some();
    ["COPY", "ADD"].contains(&instruction.keyword.as_str()) && is_binary
}

fn copy_line(base: &str, flags: &[&str], to: &str) -> String {
    [&["COPY", &format!("--from={base}")], flags, &[BINARY, to]].concat().join(" ") + "\n"
}

/// What the instruction needs that this operator's base image lacks, as a clause.
fn need_of(instruction: &Instruction) -> Option<String> {
    let keyword = instruction.keyword.as_str();
    let first = instruction.arguments.first().map_or("", String::as_str);
    let runs_program = match keyword {
        "RUN" => true,
        "ENTRYPOINT" => !instruction.is_json || !is_operator(first),
        "CMD" => !instruction.is_json,
        _ => false,
    };
    if runs_program {
        return Some(format!("{keyword} needs a shell or a program of the old base image"));
    }
    let owner = if keyword == "USER" { first } else { instruction.flag("--chown")? };
    let is_number = |id: &str| id.contains("UID") || id.contains("GID") || id.chars().all(|c| c.is_ascii_digit());
    let is_known = |id: &str| is_number(id) || ["root", "helm", "$USER_NAME", "${USER_NAME}"].contains(&id);
    (!owner.split(':').all(is_known)).then(|| format!("only the old base image knows the user {owner}"))
}

pub fn is_operator(path: &str) -> bool {
    path.rsplit('/').next() == Some("helm-operator")
}

/// The last part of an image's name, without its tag or digest.
fn name_of(image: &str) -> &str {
    image.rsplit('/').next().and_then(|last| last.split([':', '@']).next()).unwrap_or(image)
}

impl Change {
    fn made_in(&self, text: &str) -> String {
        [&text[..self.place.start], &self.text, &text[self.place.end..]].concat()
    }
}

#[cfg(test)]
mod tests;
