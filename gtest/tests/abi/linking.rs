//! The libraries, as linkers, loaders and build systems find them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gtest::{Job, Result, Tree, ensure, fresh_dir, peers, work_dir};

use crate::headers::{Headers, Item};
use crate::tools;

const CORE: &str = "librucx.so.0";

pub fn every_api_symbol_is_exported() -> Result {
    let ucx = peers::reference_ucx()?;
    let declared = Headers::read(&ucx, &work_dir("abi")?.join("exports.h"))?.items;
    let exported = tools::exports(&Tree::under_test()?.lib_dir().join(CORE))?;
    let api = declared.iter().filter_map(|item| match item {
        (Item::Symbol(name), true) => Some(name.as_str()),
        _ => None,
    });
    let (present, missing): (Vec<_>, Vec<_>) = api.partition(|&name| exported.contains(name));
    ensure!(missing.is_empty(), "{} are not exported:\n{}", missing.len(), missing.join("\n"));
    ensure!(!present.is_empty(), "UCX's headers seem to declare nothing");
    Ok(())
}

/// A program that links only some of the four must find each symbol where UCX has it.
pub fn filters_share_out_the_core() -> Result {
    let (rucx, ucx) = (Tree::under_test()?, peers::reference_ucx()?);
    let core = tools::exports(&rucx.lib_dir().join(CORE))?;
    let mut shared_out = BTreeSet::new();
    for (filter, original) in rucx.sonames().iter().zip(ucx.sonames()) {
        let (ours, theirs) = (tools::exports(filter)?, tools::exports(&original)?);
        let absent = &(&core & &theirs) - &ours;
        ensure!(absent.is_empty(), "{} lacks {absent:?}", filter.display());
        shared_out.extend(ours);
    }
    ensure!(shared_out == core, "in the core or the filters, not both: {:?}", &shared_out ^ &core);
    Ok(())
}

pub fn core_needs_only_libc() -> Result {
    // Before 2.34, glibc came in several parts.
    const ALLOWED: [&str; 6] =
        ["libc.", "ld-linux", "libgcc_s.", "libdl.", "libpthread.", "librt."];
    let is_allowed = |name: &String| ALLOWED.iter().any(|start| name.starts_with(start));
    // Every process loads these, and so pays for whatever they need.
    for file in [CORE, "ucx/libuct_shm.so", "ucx/libuct_cma.so", "ucx/libuct_tcp.so"] {
        let needs = tools::needs(&Tree::under_test()?.lib_dir().join(file))?;
        ensure!(!needs.is_empty() && needs.iter().all(is_allowed), "{file} needs {needs:?}");
    }
    Ok(())
}

pub fn by_linking() -> Result {
    let moved = Moved::new("linking")?;
    moved.check(Job::new(moved.link_client(&moved.tree, true)?))
}

/// The client is built against the system's UCX, as a distribution's packages are.
pub fn by_library_path() -> Result {
    let moved = Moved::new("library-path")?;
    let client = moved.link_client(&peers::system_ucx()?, false)?;
    moved.check(Job::new(client).libraries(&moved.tree))
}

/// The client names UCX's folder in its `RPATH`, as conda-forge's packages do.
pub fn by_preload() -> Result {
    let moved = Moved::new("preload")?;
    let client = moved.link_client(&peers::reference_ucx()?, true)?;
    moved.check(Job::new(client).env("LD_PRELOAD", moved.tree.preload()))
}

pub fn by_dlopen() -> Result {
    let moved = Moved::new("dlopen")?;
    let opener = moved.dir.join("opener");
    let compiler = tools::cc()?.args(tools::STRICT).arg(tools::program("opener.c"));
    compiler.args(["-ldl", "-o"]).arg(&opener).run()?;
    moved.tree.sonames().iter().try_for_each(|soname| moved.check(Job::new(&opener).arg(soname)))
}

pub fn by_pkg_config() -> Result {
    let moved = Moved::new("pkg-config")?;
    let flags = Job::new(peers::program("pkg-config", "pkg-config")?)
        .env("PKG_CONFIG_LIBDIR", moved.tree.lib_dir().join("pkgconfig"))
        .args(["--cflags", "--libs", "ucx >= 1.22"])
        .run()?;
    for (compiler, language) in [(tools::cc()?, "-xc"), (tools::cxx()?, "-xc++")] {
        let client = moved.dir.join("client");
        let compiler = compiler.args(tools::STRICT).args(["-DNEED_RUCX_HEADERS", language]);
        let compiler = compiler.arg(tools::program("client.c")).args(flags.text.split_whitespace());
        compiler.arg("-o").arg(&client).run()?;
        moved.check(Job::new(client).libraries(&moved.tree))?;
    }
    Ok(())
}

pub fn by_cmake() -> Result {
    let moved = Moved::new("cmake")?;
    let cmake = Job::new(peers::program("cmake", "cmake")?);
    let build = moved.dir.join("build");
    let configure = cmake.clone().env("CMAKE_PREFIX_PATH", moved.tree.prefix());
    configure.arg("-S").arg(tools::program("")).arg("-B").arg(&build).run()?;
    cmake.arg("--build").arg(&build).run()?;
    ["client_c", "client_cxx"].iter().try_for_each(|name| moved.check(Job::new(build.join(name))))
}

/// A copy of the tree under test, in a folder that nothing was built for.
struct Moved {
    dir: PathBuf,
    tree: Tree,
}

impl Moved {
    fn new(name: &str) -> Result<Self> {
        let dir = fresh_dir(&format!("abi/moved/{name}"))?;
        Ok(Self { tree: Tree::under_test()?.copy_to(&dir.join("tree"))?, dir })
    }

    fn link_client(&self, against: &Tree, with_rpath: bool) -> Result<PathBuf> {
        let client = self.dir.join("client");
        let rpath = format!("-Wl,--disable-new-dtags,-rpath,{}", against.lib_dir().display());
        (tools::cc()?.args(tools::STRICT).arg(tools::program("client.c")))
            .args([
                Path::new("-isystem"),
                &against.include_dir(),
                Path::new("-L"),
                against.lib_dir(),
            ])
            .args(["-Wl,--no-as-needed", "-lucp", "-luct", "-lucs", "-lucm"])
            .args(with_rpath.then_some(rpath))
            .arg("-o")
            .arg(&client)
            .run()?;
        Ok(client)
    }

    /// Runs a program that calls the libraries and then lists those that are mapped.
    fn check(&self, job: Job) -> Result {
        let output = job.run()?;
        let mapped: Vec<_> = output.after("mapped:").map(Path::new).collect();
        ensure!(mapped.iter().any(|file| file.ends_with(CORE)), "{CORE} is not mapped\n{output}");
        let is_ours = |file: &&Path| file.starts_with(self.tree.lib_dir());
        ensure!(mapped.iter().all(is_ours), "a library from another tree is mapped\n{output}");
        ensure!(output.after("version:").eq(["1.22.0"]), "the version is wrong\n{output}");
        Ok(())
    }
}
