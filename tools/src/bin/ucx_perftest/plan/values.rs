//! The values of flags that are more than a number or a word.

use clap::ValueEnum;
use rucx::MemoryType;
use rucx::config::{Size, Value};

use crate::catalog::Layer;

/// For a message, a part, a stride or a header. Sums of these cannot overflow.
const MAX_SIZE: Size = Size(1 << 40);
const MAX_PARTS: usize = 1 << 16;
const MAX_THREADS: usize = 1024;

pub fn bytes(text: &str) -> Result<usize, String> {
    let size = Size::parse(text).ok().filter(|size| *size <= MAX_SIZE);
    size.map(|size| size.0)
        .ok_or_else(|| format!("expected a size such as 8 or 64k, up to {MAX_SIZE}"))
}

/// `SEND,RECEIVE`, or one value for both.
fn pair<T>(text: &str, parse: impl Fn(&str) -> Option<T>) -> Option<(T, T)> {
    let (send, receive) = text.split_once(',').unwrap_or((text, text));
    parse(send.trim()).zip(parse(receive.trim()))
}

#[derive(Clone)]
pub struct Sizes {
    pub parts: Vec<usize>,
    pub total: usize,
}

impl Sizes {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        for item in text.split(',') {
            let (size, count) = item.split_once(':').unwrap_or((item, "1"));
            let fits = |count: &usize| (1..=MAX_PARTS - parts.len()).contains(count);
            let count = count.trim().parse().ok().filter(fits);
            let count = count.ok_or_else(|| format!("expected 1 to {MAX_PARTS} parts"))?;
            parts.extend(std::iter::repeat_n(bytes(size)?, count));
        }
        match parts.iter().sum() {
            total if total <= MAX_SIZE.0 => Ok(Self { parts, total }),
            _ => Err(format!("the parts add up to more than {MAX_SIZE}")),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Sweep {
    pub from: usize,
    pub to: usize,
}

impl Sweep {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (from, to) = text.split_once(':').ok_or("expected two sizes, such as 8:4M")?;
        let (from, to) = (bytes(from)?, bytes(to)?);
        if from <= to { Ok(Self { from, to }) } else { Err("the smaller size comes first".into()) }
    }

    /// Both ends are among them.
    pub fn sizes(self) -> impl Iterator<Item = usize> {
        let next = move |&size: &usize| (size < self.to).then(|| (2 * size).clamp(1, self.to));
        std::iter::successors(Some(self.from), next)
    }
}

/// Each side sends or gets with a buffer of the one type, and exposes or receives into the other.
#[derive(Clone, Copy)]
pub struct Memories {
    pub send: MemoryType,
    pub receive: MemoryType,
}

impl Memories {
    pub fn parse(text: &str) -> Result<Self, String> {
        let find = |name: &str| {
            MemoryType::ALL.into_iter().find(|memory| memory.name().eq_ignore_ascii_case(name))
        };
        let (send, receive) = pair(text, find).ok_or_else(|| {
            let names = MemoryType::ALL.map(MemoryType::name).join(", ");
            format!("expected one or two of {names}; rucx has no other memory")
        })?;
        Ok(Self { send, receive })
    }

    pub fn on_device(self) -> Option<MemoryType> {
        [self.send, self.receive].into_iter().find(|memory| *memory != MemoryType::Host)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "lower")]
pub enum Layout {
    Contig,
    Iov,
    Short,
    ShortIov,
    Bcopy,
    Zcopy,
}

impl Layout {
    pub fn layer(self) -> Layer {
        if matches!(self, Self::Contig | Self::Iov) { Layer::Ucp } else { Layer::Uct }
    }

    pub fn has_parts(self) -> bool {
        matches!(self, Self::Iov | Self::ShortIov | Self::Zcopy)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Contig => "contig",
            Self::Iov => "iov",
            Self::Short => "short",
            Self::ShortIov => "short iov",
            Self::Bcopy => "bcopy",
            Self::Zcopy => "zcopy",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Layouts {
    pub send: Layout,
    pub receive: Layout,
}

impl Layouts {
    /// With one name, UCP's receives stay contiguous.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let is_pair = text.contains(',');
        match pair(text, |name| Layout::from_str(name, true).ok()) {
            Some((send, _)) if !is_pair => Ok(Self { send, receive: Layout::Contig }),
            Some((send, receive)) if [send, receive].map(Layout::layer) == [Layer::Ucp; 2] => {
                Ok(Self { send, receive })
            }
            _ => Err("expected one or two of contig and iov, or short, shortiov, bcopy or zcopy"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Threads {
    pub count: usize,
    /// `THREADS:BLOCKS` is the shape of a GPU's kernel.
    pub has_blocks: bool,
}

impl Threads {
    pub fn parse(text: &str) -> Result<Self, String> {
        let count = text.split(':').next().and_then(|count| count.trim().parse().ok());
        let count = count.filter(|count| (1..=MAX_THREADS).contains(count));
        let count = count.ok_or_else(|| format!("expected 1 to {MAX_THREADS} threads"))?;
        Ok(Self { count, has_blocks: text.contains(':') })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_lists_with_units_and_repeats() {
        let parts = |text| Sizes::parse(text).map(|sizes| sizes.parts);
        assert_eq!(parts("16, 1K:2 ,0"), Ok(vec![16, 1024, 1024, 0]));
        for wrong in ["", "8,", "-1", "8:0", "8:65537", "1:65536,1", "inf", "1T,1", "8 apples"] {
            assert!(parts(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_sweep_has_both_its_ends() {
        let sizes = |text| Vec::from_iter(Sweep::parse(text).unwrap().sizes());
        assert_eq!(sizes("0:5"), [0, 1, 2, 4, 5]);
        assert_eq!(sizes("1k:1k"), [1024]);
    }
}
