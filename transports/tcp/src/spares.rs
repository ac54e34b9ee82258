use ucs::Lent;

/// Buffers that connections borrow while they are busy, so that an idle one holds none.
#[derive(Default)]
pub(crate) struct Spares<T>(Lent<Vec<T>>);

impl<T: Default> Spares<T> {
    const KEPT: usize = 64;

    #[inline]
    pub(crate) fn take(&self) -> T {
        self.0.with(Vec::pop).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn give(&self, spare: T) {
        self.0.with(|spares| {
            if spares.len() < Self::KEPT {
                spares.push(spare);
            }
        });
    }
}
