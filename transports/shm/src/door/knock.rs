//! A request for a segment, in the form of a folder that exists until it is answered.
//!
//! The folder's name says which door and which segment. It holds the caller's socket, under the
//! segment's secret for a name, and other users cannot list it. So the door's answer arrives only if
//! the caller knows the secret, and a stranger learns nothing by watching or by knocking.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::socket::UnixAddr;
use ucs::system::Origin;

use super::Pass;
use crate::datagram::Socket;

const PREFIX: &str = "rucx-knock-";
/// The mode that a folder is given last. Doors are told of that change.
pub(super) const COMPLETE: u32 = 0o711;

/// What the name of a knock says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Name {
    pub(super) door: u64,
    pub(super) fd: u32,
    pub(super) ticket: u32,
}

impl Name {
    pub(super) fn new(pass: &Pass, ticket: u32) -> Self {
        Self { door: pass.door, fd: pass.fd as u32, ticket }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(PREFIX)?;
        let bits = u128::from_str_radix(digits, 16).ok()?;
        let name = Self { door: (bits >> 64) as u64, fd: (bits >> 32) as u32, ticket: bits as u32 };
        (name.text() == text).then_some(name)
    }

    fn text(self) -> String {
        format!("{PREFIX}{:016x}{:08x}{:08x}", self.door, self.fd, self.ticket)
    }

    pub(super) fn folder_in(self, directory: &Path) -> PathBuf {
        directory.join(self.text())
    }

    pub(super) fn socket_in(self, directory: &Path, secret: u64) -> PathBuf {
        self.folder_in(directory).join(format!("{secret:016x}"))
    }

    /// Anyone may remove any knock: a caller that has no answer knocks again.
    pub(super) fn remove_from(self, directory: &Path) {
        let folder = self.folder_in(directory);
        // The first needs no descriptor.
        _ = fs::remove_dir(&folder).or_else(|_| fs::remove_dir_all(&folder));
    }
}

/// Our own knock, which is taken back when this is dropped.
pub(super) struct Knock {
    folder: PathBuf,
    files: [PathBuf; 2],
    origin: Origin,
}

impl Knock {
    /// Returns the socket that gets the answer too.
    pub(super) fn new(directory: &Path, name: Name, secret: u64) -> io::Result<(Self, Socket)> {
        let folder = name.folder_in(directory);
        DirBuilder::new().mode(0o700).create(&folder)?;
        // The name that a socket is bound to shows in /proc/net/unix, so the secret one comes later.
        let files = [folder.join("new"), name.socket_in(directory, secret)];
        let knock = Self { folder, files, origin: Origin::here() };
        let [bound, hidden] = &knock.files;
        let socket = Socket::bound(&UnixAddr::new(bound)?)?;
        fs::set_permissions(bound, Permissions::from_mode(0o666))?;
        fs::rename(bound, hidden)?;
        fs::set_permissions(&knock.folder, Permissions::from_mode(COMPLETE))?;
        Ok((knock, socket))
    }
}

impl Drop for Knock {
    /// By name, which needs no descriptor.
    fn drop(&mut self) {
        if self.origin.is_here() {
            self.files.iter().for_each(|file| _ = fs::remove_file(file));
            _ = fs::remove_dir(&self.folder);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_text_of_a_name_is_a_knock() {
        let name = Name { door: 0xab, fd: 7, ticket: u32::MAX };
        let text = name.text();
        assert_eq!(Name::parse(&text), Some(name));
        for other in [&text[1..], &text[..text.len() - 1], &text.replace("ab", "AB"), PREFIX, ""] {
            assert_eq!(Name::parse(other), None, "{other}");
        }
    }
}
