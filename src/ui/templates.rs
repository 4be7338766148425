//! The pages' Tera templates, compiled into the binary.
//!
//! Tera escapes every variable in a file whose name ends in `.html`. No template may use the filter `safe`, because
//! nearly all text comes from the cluster.

use axum::response::Html;
use tera::{Context, Kwargs, State, Tera};

use crate::preview::status::age;

const FILES: [(&str, &str); 6] = [
    ("components.html", include_str!("templates/components.html")),
    ("layout.html", include_str!("templates/layout.html")),
    ("fleet.html", include_str!("templates/fleet.html")),
    ("release.html", include_str!("templates/release.html")),
    ("diff.html", include_str!("templates/diff.html")),
    ("not_found.html", include_str!("templates/not_found.html")),
];

pub struct Templates(Tera);

impl Templates {
    /// `context` and `server` name the cluster in the header of each page.
    pub fn new(context: Option<&str>, server: &str) -> Self {
        let mut tera = Tera::new();
        tera.register_filter("age", |time: &str, _: Kwargs, _: &State| age(time.parse().ok()));
        tera.register_filter("thousands", |number: u64, _: Kwargs, _: &State| thousands(number));
        tera.add_raw_templates(FILES).expect("the templates are constants, and a test parses them");
        tera.global_context().insert("context", &context);
        tera.global_context().insert("server", server);
        Self(tera)
    }

    pub fn render(&self, name: &str, context: &Context) -> Html<String> {
        Html(self.0.render(name, context).unwrap_or_else(|error| {
            eprintln!("Error: cannot render {name}. This is a bug; please report it: {error}");
            "<title>Error</title><main id=\"main\">This page cannot be shown. The terminal says why.</main>".into()
        }))
    }
}

fn thousands(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_parses_and_escapes_its_variables() {
        let Html(page) = Templates::new(Some("<b>\"'&"), "server").render("not_found.html", &Context::new());
        assert!(page.contains("&lt;b&gt;&quot;&#39;&amp;"), "{page}");
        for (name, text) in FILES {
            assert!(name.ends_with(".html") && !text.replace(' ', "").contains("|safe"), "{name}");
        }
    }

    #[test]
    fn large_numbers_get_commas() {
        assert_eq!([7, 999, 10_000, 1_002_003].map(thousands), ["7", "999", "10,000", "1,002,003"]);
    }
}
