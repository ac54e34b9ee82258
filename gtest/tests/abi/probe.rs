//! Asks a compiler what the items of a header are.
//!
//! The probe is C++, whose mangled names spell a type without its typedefs but with its tags.

use std::collections::BTreeMap;
use std::path::Path;

use gtest::{Result, Tree};

use crate::headers::{self, Item};
use crate::tools;

/// One thing to compare.
pub struct Question {
    /// Such as `offset of ucp_params_t.name`.
    pub title: String,
    /// The item's own text, all of whose words a header must have to answer.
    pub subject: String,
    expression: String,
}

pub fn questions(item: &Item) -> Vec<Question> {
    let type_of = |expression: &str| format!("spelling<std::decay_t<decltype({expression})>>()");
    let (subject, aspects) = match item {
        Item::Type(name) => (name.clone(), vec![("type", format!("spelling<{name}>()"))]),
        Item::Complete(name) => {
            let (size, alignment) = (format!("sizeof({name})"), format!("alignof({name})"));
            (name.clone(), vec![("size", size), ("alignment", alignment)])
        }
        Item::Field { owner, path, is_nameless } => {
            let member = format!("std::declval<{owner}>().{path}");
            let offset = format!("offsetof({owner}, {path})");
            let mut aspects = vec![("offset", offset), ("size", format!("sizeof({member})"))];
            aspects.extend((!is_nameless).then(|| ("type", type_of(&member))));
            (format!("{owner}.{path}"), aspects)
        }
        Item::Enumerator { name, is_nameless } => {
            let mut aspects = vec![("value", format!("+{name}"))];
            aspects.extend((!is_nameless).then(|| ("type", type_of(name))));
            (name.clone(), aspects)
        }
        Item::Constant(name) => (name.clone(), vec![("value", format!("({name})"))]),
        Item::Macro(name) => (name.clone(), vec![("definition", "\"present\"".into())]),
        Item::Symbol(name) | Item::Inline(name) => (name.clone(), vec![("type", type_of(name))]),
    };
    let ask = |(aspect, expression)| Question {
        title: format!("{aspect} of {subject}"),
        subject: subject.clone(),
        expression,
    };
    aspects.into_iter().map(ask).collect()
}

/// The answers that the headers of `tree` give, by title. The probe is built as `executable`.
pub fn answers<'a>(
    questions: impl IntoIterator<Item = &'a Question>,
    tree: &Tree,
    executable: &Path,
) -> Result<BTreeMap<String, String>> {
    let mut text = headers::includes(tree)? + include_str!("programs/probe.h") + "int main() {\n";
    for Question { title, expression, .. } in questions {
        text += &format!("answer({title:?}, {expression});\n");
    }
    let source = executable.with_extension("cc");
    std::fs::write(&source, text + "}\n")?;
    let printed = tools::run_on_headers(&source, tree, executable)?;
    let pairs = printed.lines().filter_map(|line| line.split_once('\t'));
    Ok(pairs.map(|(title, answer)| (title.into(), answer.into())).collect())
}
