//! The headers of a record to send.

use std::ops::Deref;

use ottla_records::RecordHeader;

const FEW: usize = 4;

/// A list of which a few need no allocation. A `SmallVec` would make the record invariant in its
/// lifetime, so that one made of constants could not take a borrowed header.
#[derive(Debug, Clone, Default)]
pub(super) enum HeaderList<'a> {
    #[default]
    Empty,
    Few([RecordHeader<'a>; FEW], usize),
    Many(Vec<RecordHeader<'a>>),
}

impl<'a> HeaderList<'a> {
    #[inline]
    pub(super) fn push(&mut self, header: RecordHeader<'a>) {
        match self {
            Self::Empty => *self = Self::Few([header; FEW], 1),
            Self::Few(few, FEW) => *self = Self::Many([&few[..], &[header]].concat()),
            Self::Few(few, len) => {
                few[*len] = header;
                *len += 1;
            }
            Self::Many(many) => many.push(header),
        }
    }
}

impl<'a> Deref for HeaderList<'a> {
    type Target = [RecordHeader<'a>];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Empty => &[],
            Self::Few(few, len) => &few[..*len],
            Self::Many(many) => many,
        }
    }
}
