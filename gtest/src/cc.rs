//! Building C programs.

use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::Mutex;

use crate::{Result, Tree, ensure, files_in, peers, source_path, work_dir};

const FLAGS: [&str; 7] = ["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];

/// A C program, which is built again only when its flags or its preprocessed text change.
#[derive(Clone, Debug)]
pub struct CProgram {
    name: OsString,
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
}

impl CProgram {
    /// The program that is named after `main`, its first source file.
    pub fn new(main: impl Into<PathBuf>) -> Self {
        let main = main.into();
        Self::named_after(&main).sources([main])
    }

    /// The program that is made of all the C files in a folder of `gtest/`.
    pub fn of_folder(folder: &str) -> Self {
        Self::named_after(folder.as_ref()).sources(files_in(&source_path(folder), "c"))
    }

    fn named_after(path: &Path) -> Self {
        let name = path.file_stem().unwrap_or_default().into();
        Self { name, sources: Vec::new(), flags: Vec::new() }
    }

    /// Adds the case runner and the fixtures of `gtest/c/support`.
    pub fn with_support(self) -> Self {
        let support = source_path("c/support");
        self.sources(files_in(&support, "c")).flags(["-I".into(), support])
    }

    /// Adds source files.
    pub fn sources(mut self, sources: impl IntoIterator<Item = PathBuf>) -> Self {
        self.sources.extend(sources);
        self
    }

    /// Adds flags for the compiler or the linker.
    pub fn flags(mut self, flags: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Uses the headers and libraries of `tree`. [`crate::Job::libraries`] chooses those to run on.
    pub fn against(self, tree: &Tree) -> Result<Self> {
        let include = tree.include_dir();
        // Without this check the compiler would quietly take the system's headers.
        ensure!(include.join("ucp/api/ucp.h").exists(), "{} has no ucp.h", include.display());
        Ok(self.flags(["-isystem".into(), include]).flags(tree.sonames()).flags(["-ldl", "-lm"]))
    }

    /// Returns the path of the executable.
    pub fn build(&self) -> Result<PathBuf> {
        self.link(&self.name)
    }

    /// Builds a shared library instead, alone in its folder, and returns its path.
    pub fn build_library(self, soname: &str) -> Result<PathBuf> {
        let linking = format!("-Wl,-Bsymbolic,-z,nodelete,-soname,{soname}");
        self.flags(["-shared", "-fPIC", &linking]).link(soname.as_ref())
    }

    fn link(&self, name: &OsStr) -> Result<PathBuf> {
        /// Programs share sources, which need only one look in each run.
        static OBJECTS: Mutex<BTreeMap<u64, PathBuf>> = Mutex::new(BTreeMap::new());
        // The lock also keeps two threads from making the same file.
        let mut known = OBJECTS.lock()?;

        let mut objects = Vec::new();
        for source in &self.sources {
            objects.push(match known.entry(hash((source, &self.flags))) {
                Entry::Occupied(entry) => entry.get().clone(),
                Entry::Vacant(entry) => entry.insert(self.compile(source)?).clone(),
            });
        }
        let dir = work_dir(&format!("bin/{:016x}", hash(&objects)))?;
        self.make(dir.join(name), objects)
    }

    fn compile(&self, source: &Path) -> Result<PathBuf> {
        let text = self.cc(["-E".into(), source.into()])?;
        let object = work_dir("obj")?.join(format!("{:016x}.o", hash((text, FLAGS, &self.flags))));
        self.make(object, vec!["-c".into(), source.into()])
    }

    /// Makes `output` unless it exists. Other processes never see half of it.
    fn make(&self, output: PathBuf, inputs: Vec<PathBuf>) -> Result<PathBuf> {
        if !output.exists() {
            let unfinished = output.with_extension(process::id().to_string());
            self.cc(inputs.into_iter().chain(["-o".into(), unfinished.clone()]))?;
            std::fs::rename(unfinished, &output)?;
        }
        Ok(output)
    }

    fn cc(&self, arguments: impl IntoIterator<Item = PathBuf>) -> Result<Vec<u8>> {
        let mut cc = Command::new(peers::program("cc", "gcc")?);
        let done = cc.args(FLAGS).args(arguments).args(&self.flags).output()?;
        ensure!(done.status.success(), "{cc:?}\n{}", String::from_utf8_lossy(&done.stderr));
        Ok(done.stdout)
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
