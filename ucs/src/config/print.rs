//! Settings in the layout of `ucx_info -c` and `-f`, which is also that of a settings file.

use super::file::without_comment;
use super::{Declaration, Source};

bitflags::bitflags! {
    /// What [`print`] shows, with the values of `ucs_config_print_flags_t`.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct PrintFlags: u32 {
        /// `UCX_NAME=value` lines.
        const CONFIG = 1;
        /// The title.
        const HEADER = 1 << 1;
        /// The help text and the syntax of each setting.
        const DOC = 1 << 2;
        /// Settings that are usually left out.
        const HIDDEN = 1 << 3;
        /// Comment out the settings that are at their default.
        const COMMENT_DEFAULT = 1 << 4;
    }
}

/// The listing of declared settings, with the values that `source` gives them.
pub fn print(
    title: &str,
    declared: &[Declaration],
    source: &dyn Source,
    flags: PrintFlags,
) -> String {
    let listed = declared.iter().map(|declaration| {
        let value = source.get(declaration.name).unwrap_or_else(|| declaration.default.into());
        Listed {
            variable: format!("UCX_{}", declaration.name),
            is_default: value == declaration.default,
            value: Some(value),
            help: declaration.help_text(),
            facts: vec![("syntax:", declaration.syntax.into())],
            remark: None,
        }
    });
    listing(title, listed, flags)
}

/// One setting in a listing.
#[derive(Clone, Debug)]
pub struct Listed {
    pub variable: String,
    /// Without one, the setting is only named, in a comment.
    pub value: Option<String>,
    pub is_default: bool,
    pub help: String,
    /// Labels and texts that follow the help.
    pub facts: Vec<(&'static str, String)>,
    /// A comment that follows the value.
    pub remark: Option<String>,
}

impl Listed {
    fn line(&self, comments_default: bool) -> String {
        let mut line = self.variable.clone();
        if let Some(value) = &self.value {
            let quote = if without_comment(value) == value { "" } else { "\"" };
            line += &format!("={quote}{value}{quote}");
        }
        line.extend(self.remark.iter().map(|remark| format!("  # {remark}")));
        let is_comment = self.value.is_none() || self.is_default && comments_default;
        format!("{}{}\n", if is_comment { "# " } else { "" }, line.replace('\n', " "))
    }

    fn documentation(&self) -> String {
        let help = String::from_iter(self.help.lines().map(|line| format!("# {line}\n")));
        let facts = self.facts.iter().map(|(label, text)| format!("# {label:<10} {text}\n"));
        format!("#\n{help}#\n{}#\n", String::from_iter(facts))
    }
}

/// Like [`print`], for settings that are not known at compile time.
pub fn listing(
    title: &str,
    settings: impl IntoIterator<Item = Listed>,
    flags: PrintFlags,
) -> String {
    let mut text = String::new();
    if flags.contains(PrintFlags::HEADER) {
        text += &format!("#\n# {title}\n#\n\n");
    }
    for setting in settings.into_iter().filter(|_| flags.contains(PrintFlags::CONFIG)) {
        let line = setting.line(flags.contains(PrintFlags::COMMENT_DEFAULT));
        match flags.contains(PrintFlags::DOC) {
            true => text += &format!("{}{line}\n", setting.documentation()),
            false => text += &line,
        }
    }
    text
}
