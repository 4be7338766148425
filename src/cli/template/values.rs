//! The flags of `template` that set values.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use helm_chart::{HelmVersion, Values, strvals};

#[derive(clap::Args)]
#[group(id = "value-flags")]
pub struct Args {
    /// A file of values, or - for standard input. Later files win
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',')]
    value_files: Vec<PathBuf>,
    /// Values such as a.b=1,c={x,y}, which win over files and --set-json
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// As --set, but every value is a string. Wins over --set
    #[arg(long, value_name = "KEY=VALUE")]
    set_string: Vec<String>,
    /// As --set, but every value is JSON. Wins over files
    #[arg(long, value_name = "KEY=JSON")]
    set_json: Vec<String>,
    /// As --set, but every value is the text of a file. Wins over --set-string
    #[arg(long, value_name = "KEY=FILE")]
    set_file: Vec<String>,
    /// One string, with no escapes or commas. Wins over all others
    #[arg(long, value_name = "KEY=TEXT")]
    set_literal: Vec<String>,
}

type Setter<'a> = &'a dyn Fn(&mut Values, &str) -> Result<(), strvals::Error>;

impl Args {
    /// Helm applies the flags by kind, whatever their order on the command line.
    pub fn merge(&self, helm: HelmVersion) -> Result<Values, String> {
        let mut values = Values::new();
        for path in &self.value_files {
            let name = path.display().to_string();
            let bytes = read(path).map_err(|error| format!("{name}: {error}"))?;
            helm_chart::merge_values(&mut values, helm.parse_values(&name, &bytes).map_err(|error| error.report())?);
        }
        let read_text =
            |path: &str| String::from_utf8(read(path.as_ref())?).map_err(|_| io::Error::other("it is not UTF-8 text"));
        let flags: [(&str, &[String], Setter); 5] = [
            ("--set-json", &self.set_json, &|values, line| helm.set_json(values, line)),
            ("--set", &self.set, &strvals::set),
            ("--set-string", &self.set_string, &strvals::set_string),
            ("--set-file", &self.set_file, &|values, line| strvals::set_file(values, line, &read_text)),
            ("--set-literal", &self.set_literal, &strvals::set_literal),
        ];
        for (flag, lines, set) in flags {
            lines
                .iter()
                .try_for_each(|line| set(&mut values, line).map_err(|error| format!("{flag} {line}: {error}")))?;
        }
        Ok(values)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    if path != Path::new("-") {
        return std::fs::read(path);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map(|_| bytes)
}
