//! The `.deb` and the tarball, made from the tree under test.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gtest::mpi::Mpi;
use gtest::{Job, Result, Stop, Tree, Trial, ensure, files_in, fresh_dir, peers, test};

use crate::mpi::Ring;
use crate::{Outside, TRANSFER, TRANSFERRED, checkout, ensure_sent};

pub fn trials() -> Vec<Trial> {
    vec![test("packages::deb", deb), test("packages::tarball", tarball)]
}

fn package(extension: &str) -> Result<PathBuf> {
    static FOLDER: OnceLock<Result<PathBuf>> = OnceLock::new();
    let make = || {
        let (tree, folder) = (Tree::rucx_under_test()?, fresh_dir("packages/made")?);
        let packager = Job::new(checkout().join("capi/package/package.sh"));
        packager.arg(tree.prefix()).arg(&folder).run()?;
        Ok(folder)
    };
    let made = files_in(&FOLDER.get_or_init(make).clone()?, extension).pop();
    made.ok_or_else(|| Stop::Failed(format!("no .{extension} was made")))
}

/// `start` makes a job of a command, in which `rucx-run` must lead to the tree at `prefix`.
fn carries_traffic(prefix: &Path, start: impl Fn() -> Job) -> Result {
    let transfer = start().args(["bash", "-o", "pipefail", "-c", TRANSFER]).run()?;
    ensure_sent(&transfer, "posix/memory", TRANSFERRED)?;
    // Debian's MPI finds UCX by the search path, and conda-forge's by its RPATH.
    [Mpi::OpenMpi4, Mpi::Mpich5].into_iter().try_for_each(|mpi| {
        let ring = Ring::new(mpi, 2);
        ring.ensure_ran_on(prefix, &ring.launch(start(), &[])?.run()?)
    })
}

fn tarball() -> Result {
    let outside = Outside::new("tarball")?;
    let (unpacked, moved) = (outside.join("unpacked"), outside.join("moved"));
    fs::create_dir(&unpacked)?;
    Job::new("tar").arg("-xf").arg(package("gz")?).current_dir(&unpacked).run()?;
    let tops = unpacked.read_dir()?.collect::<std::io::Result<Vec<_>>>()?;
    ensure!(tops.len() == 1, "the tarball does not hold just one folder: {tops:?}");
    fs::rename(tops[0].path(), &moved)?;
    for file in ["include/ucp/api/ucp.h", "lib/libucp.so", "share/doc/rucx/NOTICES"] {
        ensure!(moved.join(file).metadata()?.len() > 0, "{file} is empty");
    }
    carries_traffic(&moved, || Job::new(moved.join("bin/rucx-run")))
}

/// dpkg works on a root of the test's own, whose `/opt` each job then mounts in its namespace.
fn deb() -> Result {
    let dpkg = peers::program("dpkg", "dpkg")?;
    let root = Outside::new("deb")?;
    let dpkg = || Job::new(&dpkg).arg("--root").arg(&root.0).arg("--log=/dev/null");
    know_of_installed(&root.join("var/lib/dpkg"), &["libc6", "libgcc-s1"])?;
    // Container images tell dpkg to leave out manuals.
    dpkg().args(["--path-include=*", "--install"]).arg(package("deb")?).run()?;

    let listed = dpkg().args(["--listfiles", "rucx"]).run()?;
    let elsewhere = listed.text.lines().filter(|path| !path.starts_with("/opt/rucx/"));
    let links = Vec::from_iter(elsewhere.filter(|path| {
        root.join(&path[1..]).symlink_metadata().is_ok_and(|found| !found.is_dir())
    }));
    let is_ours = |path: &&str| path.contains("rucx");
    ensure!(links.contains(&"/usr/bin/rucx-run") && links.iter().all(is_ours), "{listed}");

    let in_root = || {
        let enter = r#"mount --bind "$0/opt" /opt && cd "$0" && exec "$@""#;
        Job::new("sh").args(["-c", enter]).arg(&root.0)
    };
    in_root().args(["stat", "-L"]).args(links.iter().map(|link| &link[1..])).run()?;
    if checkout().canonicalize()?.starts_with("/opt") {
        return Err(Stop::Skipped("the package's /opt would hide this checkout".into()));
    }
    carries_traffic("/opt/rucx".as_ref(), || in_root().arg("usr/bin/rucx-run"))?;

    dpkg().args(["--purge", "rucx"]).run()?;
    let left = Job::new("find").arg(&root.0).args(["-mindepth", "1", "-name", "*rucx*"]).run()?;
    ensure!(left.text.is_empty(), "purging left files\n{left}");
    Ok(())
}

/// Starts a database of packages with this machine's versions of these.
fn know_of_installed(database: &Path, packages: &[&str]) -> Result {
    fs::create_dir_all(database.join("updates"))?;
    let fields = "Package: ${Package}\nStatus: ${Status}\nVersion: ${Version}\n\
                  Architecture: ${Architecture}\nMaintainer: -\nDescription: -\n\n";
    let native = Job::new("dpkg").arg("--print-architecture").run()?.text;
    let packages = packages.iter().map(|package| format!("{package}:{}", native.trim()));
    let status = Job::new("dpkg-query").args(["--show", "--showformat", fields]).args(packages);
    Ok(fs::write(database.join("status"), status.run()?.text)?)
}
