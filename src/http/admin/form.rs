//! A submitted form, and the proof that it came from one of our pages.

use indexmap::IndexMap;
use subtle::ConstantTimeEq;

use crate::config::Role;
use crate::http::access::Caller;
use crate::http::input;
use crate::http::refusal::{Refusal, Result};

#[derive(Clone, Default)]
pub struct Fields(pub IndexMap<String, String>);

impl Fields {
    /// Refuses a form that did not come from one of this session's pages. A key in a header needs
    /// no such proof, since no other site can make a browser send one.
    pub fn checked(caller: &Caller, role: Role, body: &[u8]) -> Result<Self> {
        caller.require(role)?;
        let pairs: Vec<(String, String)> = input::form(body)?;
        let fields =
            Self(pairs.into_iter().map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect());
        match caller
            .csrf
            .as_ref()
            .is_none_or(|csrf| csrf.as_bytes().ct_eq(fields.get("csrf").as_bytes()).into())
        {
            true => Ok(fields),
            false => Err(Refusal::Forbidden(
                "This form is not from your current sign-in. Go back, reload the page and send it again."
                    .into(),
            )),
        }
    }

    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    /// What was typed into this field, or `initial` if the form has not been sent yet.
    pub fn or(&self, name: &str, initial: impl FnOnce() -> String) -> String {
        self.0.get(name).cloned().unwrap_or_else(initial)
    }
}
