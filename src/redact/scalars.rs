//! Visits the strings and numbers of a JSON document as it is read, because the tree of a large one takes much memory.

use std::fmt;

use serde::Deserializer;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

/// Calls `visit` with every string, and with every number in the forms that a template may print. `document` is a tree or
/// raw JSON.
pub fn each_scalar<'de>(document: impl Deserializer<'de>, visit: &mut dyn FnMut(&str)) {
    // Only a document that is nested too deeply fails, and a chart cannot have been rendered with that.
    Scalars(visit).deserialize(document).ok();
}

struct Scalars<'a>(&'a mut dyn FnMut(&str));

impl Scalars<'_> {
    fn visit_number(self, number: &Number) {
        self.0(&number.to_string());
        // A number from YAML is a float to Go, which prints 12345678 as 1.2345678e+07.
        let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
        if let Some((digits, exponent)) = scientific.split_once('e') {
            self.0(&format!("{digits}e+{exponent:0>2}"));
        }
    }
}

impl<'de> DeserializeSeed<'de> for Scalars<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Scalars<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.visit_number(&number.into());
        Ok(())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.visit_number(&number.into());
        Ok(())
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        if let Some(number) = Number::from_f64(number) {
            self.visit_number(&number);
        }
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0(text);
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Scalars(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while fields.next_key::<IgnoredAny>()?.is_some() {
            fields.next_value_seed(Scalars(self.0))?;
        }
        Ok(())
    }
}
