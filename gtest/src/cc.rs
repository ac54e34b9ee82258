//! Building C programs.

use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::Mutex;

use crate::{Result, Tree, ensure, peers, work_dir};

const FLAGS: [&str; 7] = ["-std=gnu11", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];

/// A C program, which is built again only when its flags or its preprocessed text change.
#[derive(Clone, Debug, Hash)]
pub struct CProgram {
    sources: Vec<PathBuf>,
    flags: Vec<OsString>,
}

impl CProgram {
    /// The program that is named after `main`, its first source file.
    pub fn new(main: impl Into<PathBuf>) -> Self {
        Self { sources: vec![main.into()], flags: Vec::new() }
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
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _building = ONE_AT_A_TIME.lock()?;

        let mut hasher = DefaultHasher::new();
        (self, self.compile(&["-E".into()])?).hash(&mut hasher);
        let name = self.sources[0].file_stem().unwrap_or_default();
        let executable = work_dir(&format!("bin/{:016x}", hasher.finish()))?.join(name);
        if !executable.exists() {
            let unfinished = executable.with_extension(process::id().to_string());
            self.compile(&["-o".into(), unfinished.clone()])?;
            std::fs::rename(unfinished, &executable)?;
        }
        Ok(executable)
    }

    fn compile(&self, output: &[PathBuf]) -> Result<Vec<u8>> {
        let mut cc = Command::new(peers::program("cc", "gcc")?);
        let done = cc.args(FLAGS).args(output).args(&self.sources).args(&self.flags).output()?;
        ensure!(done.status.success(), "{cc:?}\n{}", String::from_utf8_lossy(&done.stderr));
        Ok(done.stdout)
    }
}
