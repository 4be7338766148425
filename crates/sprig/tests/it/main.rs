//! Sprig's functions against the real `helm` and `openssl`, and against hostile templates.

mod crypto;
mod generated;
mod host;
mod limits;
mod names;
#[path = "../../../go-template/tests/it/oracle.rs"]
mod oracle;

use go_template::{Error, Evaluator, File, Functions, Host, Limits, Map, Templates};
use oracle::Oracle;
use sprig::SystemHost;

fn functions() -> Functions {
    let mut functions = Functions::new();
    functions.extend(sprig::functions());
    functions
}

fn oracle() -> Oracle<'static> {
    Oracle { functions: functions(), host: &SystemHost }
}

fn render_with(host: &dyn Host, template: &str) -> Result<String, Error> {
    let functions = functions();
    let mut templates = Templates::new(&functions);
    templates.add(&File::parse("test", template, &functions)?);
    Evaluator::new(&templates, host, Limits::default()).execute("test", Map::new().into()).map(|text| text.to_string())
}

fn render(template: &str) -> Result<String, Error> {
    render_with(&SystemHost, template)
}

macro_rules! tables {
    ($($name:ident),*) => {
        const TABLES: &[&str] = &[$(include_str!(concat!("../cases/", stringify!($name), ".txt"))),*];

        mod agrees_with_helm {$(
            #[test]
            fn $name() {
                crate::oracle().check_table(include_str!(concat!("../cases/", stringify!($name), ".txt")));
            }
        )*}
    };
}

tables!(collections, crypto, encoding, numbers, regex, semver, text, time, url);
