//! Our headers against UCX's. The list of things to compare comes from UCX's.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use gtest::{Result, Stop, Tree, ensure, peers, work_dir};

use crate::headers::{self, Headers, Item};
use crate::{probe, tools};

/// These say which implementation a header is from.
const IDENTITY: &[&str] = &["UCT_SCM_VERSION", "UCT_SCM_BRANCH"];

/// What UCX itself changed between 1.13 and 1.22, other than by appending. We follow 1.22.
const CHANGED_SINCE_OLDEST: &[&str] = &[
    // The level itself.
    "UCP_API_MINOR",
    "UCP_API_VERSION",
    "UCT_API",
    "UCT_VERNO_MINOR",
    "UCT_VERNO_PATCH",
    "UCT_VERNO_STRING",
    // Memory types were added in front of "unknown".
    "UCS_MEMORY_TYPE_UNKNOWN",
    "UCS_MEMORY_TYPES_CPU_ACCESSIBLE",
    // The queue's elements shrank. The two layouts agree on the first element.
    "struct ucs_callbackq",
    "struct ucs_callbackq_elem",
    "uct_worker_t",
    // A member in the middle was widened.
    "ucm_global_config_t",
    // `mremap` gained its fifth argument.
    "ucm_event_t.mremap",
    "ucm_mremap",
    "ucm_orig_mremap",
    // Pointers became const.
    "ucs_list_is_empty",
    "ucs_list_is_only",
    // Renamed, and removed.
    "ucs_config_names_array_t.pad",
    "ucs_sys_topo_method_t",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// 1.22, which our headers equal.
    Current,
    /// 1.13, whose structs are prefixes of ours.
    Oldest,
}

impl Level {
    /// Compares sizes, offsets, tags, constants, callbacks and inline functions.
    pub fn types_match(self) -> Result {
        self.compare("types", |item| !matches!(item, Item::Symbol(_)))
    }

    /// Compares the signatures of functions, and the types of data.
    pub fn symbols_match(self) -> Result {
        self.compare("symbols", |item| matches!(item, Item::Symbol(_)))
    }

    fn tree(self) -> Result<Tree> {
        if self == Self::Current {
            return peers::reference_ucx();
        }
        let tree = peers::system_ucx()?;
        let version = fs::read_to_string(tree.include_dir().join("uct/api/version.h"))?;
        if version.contains("\"1.13.") {
            Ok(tree)
        } else {
            Err(Stop::Skipped("the system's UCX is not 1.13".into()))
        }
    }

    fn compare(self, name: &str, select: fn(&Item) -> bool) -> Result {
        let (ucx, rucx) = (self.tree()?, Tree::under_test()?);
        let dir = work_dir(&format!("abi/{name}-{self:?}"))?;
        let items = Headers::read(&ucx, &dir.join("ucx.h"))?.items;
        let our_words = Headers::read(&rucx, &dir.join("rucx.h"))?.words;

        let mut faults = BTreeSet::new();
        let mut questions = Vec::new();
        for (item, is_api) in items.iter().filter(|(item, _)| select(item)) {
            for question in probe::questions(item) {
                if self.is_exempt(&question.subject) {
                    continue;
                }
                if headers::words(&question.subject).all(|word| our_words.contains(word)) {
                    questions.push(question);
                } else if *is_api || is_part_of_a_type(item) {
                    faults.insert(format!("{} is missing", question.subject));
                }
            }
        }

        let theirs = probe::answers(&questions, &ucx, &dir.join("ucx"))?;
        let ours = probe::answers(&questions, &rucx, &dir.join("rucx"))?;
        ensure!(
            !theirs.is_empty() && theirs.keys().eq(ours.keys()),
            "a probe gave too few answers"
        );
        for ((title, theirs), ours) in theirs.iter().zip(ours.values()) {
            if ours != theirs && !self.may_grow(title, theirs, ours) {
                faults.insert(format!("{title} is {ours}, but {theirs} in UCX"));
            }
        }
        let faults = Vec::from_iter(faults);
        ensure!(faults.is_empty(), "{} differences:\n{}", faults.len(), faults.join("\n"));
        Ok(())
    }

    fn is_exempt(self, subject: &str) -> bool {
        let changed = if self == Self::Oldest { CHANGED_SINCE_OLDEST } else { &[] };
        let covers = |name: &&str| {
            subject.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        IDENTITY.iter().chain(changed).any(covers)
    }

    /// Appending to a struct raises its size, and appending to an enum raises its last value.
    fn may_grow(self, title: &str, old: &str, new: &str) -> bool {
        let is_struct_size = title.starts_with("size of") && !title.contains('.');
        let is_bound = title.starts_with("value of") && title.ends_with("_LAST");
        let has_grown =
            matches!((old.parse::<u64>(), new.parse()), (Ok(old), Ok(new)) if old < new);
        self == Self::Oldest && (is_struct_size || is_bound) && has_grown
    }
}

/// The headers that the API includes also hold UCX's private helpers, which we need not have.
fn is_part_of_a_type(item: &Item) -> bool {
    matches!(item, Item::Type(_) | Item::Complete(_) | Item::Field { .. } | Item::Enumerator { .. })
}

pub fn inline_code_acts_alike() -> Result {
    let (source, dir) = (tools::program("inline_code.cc"), work_dir("abi/inline")?);
    let theirs = tools::run_on_headers(&source, &peers::reference_ucx()?, &dir.join("ucx"))?;
    let ours = tools::run_on_headers(&source, &Tree::under_test()?, &dir.join("rucx"))?;
    for (ours, theirs) in ours.lines().zip(theirs.lines()) {
        ensure!(ours == theirs, "rucx: {ours}\nUCX:  {theirs}");
    }
    ensure!(!ours.is_empty() && ours == theirs, "the outputs differ in length");
    Ok(())
}

pub fn headers_stand_alone() -> Result {
    let include_dir = Tree::under_test()?.include_dir();
    let headers = files_below(&include_dir)?;
    ensure!(!headers.is_empty(), "{} is empty", include_dir.display());
    for (compiler, language) in
        [(tools::cc()?, ["-xc", "-std=c99"]), (tools::cxx()?, ["-xc++", "-std=c++11"])]
    {
        let compiler = compiler.args(language).args(tools::STRICT).arg("-fsyntax-only");
        compiler.arg("-I").arg(&include_dir).args(&headers).run()?;
    }
    Ok(())
}

pub fn files_below(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in path.read_dir()? {
        files.extend(files_below(&entry?.path())?);
    }
    Ok(files)
}
