//! Calls the callbacks of a type, and flattens nested tables into their settings.

use std::borrow::Cow;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{mem, ptr};

use ucs::config::clean;
use ucs::{Result, Status, bail};

use super::{choices, numbers, scalars, ucs_config_field_t, ucs_config_parser_t, units};
use crate::ucs::text;

type Read = unsafe extern "C" fn(*const c_char, *mut c_void, *const c_void) -> c_int;
type Write = unsafe extern "C" fn(*mut c_char, usize, *const c_void, *const c_void) -> c_int;
type Duplicate = unsafe extern "C" fn(*const c_void, *mut c_void, *const c_void) -> Status;

// The types that the library's own tables use.
pub(crate) const UINT: ucs_config_parser_t = plain(
    numbers::ucs_config_sscanf_uint,
    numbers::ucs_config_sprintf_uint,
    scalars::ucs_config_clone_uint,
    c"unsigned integer",
);
pub(crate) const ULUNITS: ucs_config_parser_t = plain(
    numbers::ucs_config_sscanf_ulunits,
    numbers::ucs_config_sprintf_ulunits,
    scalars::ucs_config_clone_ulong,
    c"a whole number, \"inf\" or \"auto\"",
);
pub(crate) const MEMUNITS: ucs_config_parser_t = plain(
    units::ucs_config_sscanf_memunits,
    units::ucs_config_sprintf_memunits,
    scalars::ucs_config_clone_ulong,
    c"a size such as 8k, \"inf\" or \"auto\"",
);
pub(crate) const TIME_UNITS: ucs_config_parser_t = plain(
    units::ucs_config_sscanf_time_units,
    units::ucs_config_sprintf_time_units,
    scalars::ucs_config_clone_ulong,
    c"a time such as 5ms, \"inf\" or \"auto\"",
);
pub(crate) const BOOL: ucs_config_parser_t = plain(
    choices::ucs_config_sscanf_bool,
    choices::ucs_config_sprintf_bool,
    scalars::ucs_config_clone_int,
    c"<y|n>",
);

/// A type whose values own nothing.
pub const fn plain(
    read: Read,
    write: Write,
    clone: Duplicate,
    syntax: &'static CStr,
) -> ucs_config_parser_t {
    ucs_config_parser_t {
        read: Some(read),
        write: Some(write),
        clone: Some(clone),
        release: Some(scalars::ucs_config_release_nop),
        help: Some(scalars::ucs_config_help_generic),
        doc: Some(scalars::ucs_config_doc_nop),
        arg: syntax.as_ptr().cast(),
    }
}

impl ucs_config_field_t {
    // SAFETY: every field may be zero.
    pub const END: Self = unsafe { mem::zeroed() };
}

impl ucs_config_parser_t {
    pub const fn field(
        self,
        name: &'static CStr,
        default: &'static CStr,
        offset: usize,
        doc: &'static CStr,
    ) -> ucs_config_field_t {
        ucs_config_field_t {
            name: name.as_ptr(),
            dfl_value: default.as_ptr(),
            doc: doc.as_ptr(),
            offset,
            parser: self,
        }
    }
}

/// One value in the client's memory.
#[derive(Clone, Copy)]
pub struct Slot {
    parser: ucs_config_parser_t,
    value: *mut c_void,
}

impl Slot {
    /// # Safety
    /// `value` has room for the parser's type while the slot is used. It is written, cloned or
    /// released only while it holds a value.
    pub unsafe fn new(parser: ucs_config_parser_t, value: *const c_void) -> Self {
        Self { parser, value: value.cast_mut() }
    }

    /// Fills an empty slot, unless `text` is invalid.
    pub fn read(self, text: &str) -> bool {
        let text = text::to_c(clean(text));
        // SAFETY: the terms of `new`.
        self.parser
            .read
            .is_some_and(|read| unsafe { read(text.as_ptr(), self.value, self.parser.arg) } != 0)
    }

    pub fn text(self) -> String {
        let Some(write) = self.parser.write else { return String::new() };
        // SAFETY: the terms of `new`.
        text::collect(|buffer, max| _ = unsafe { write(buffer, max, self.value, self.parser.arg) })
    }

    /// Fills an empty slot with a copy of `source`.
    pub fn copy(self, source: Self) -> Status {
        // SAFETY: the terms of `new`.
        self.parser.clone.map_or(Status::INVALID_PARAM, |clone| unsafe {
            clone(source.value, self.value, self.parser.arg)
        })
    }

    pub fn release(self) {
        if let Some(release) = self.parser.release {
            // SAFETY: the terms of `new`.
            unsafe { release(self.value, self.parser.arg) }
        }
    }

    pub fn syntax(self) -> String {
        let Some(help) = self.parser.help else { return String::new() };
        // SAFETY: the terms of `new`.
        text::collect(|buffer, max| unsafe { help(buffer, max, self.parser.arg) })
    }

    /// Like `read`, with an error that calls the setting `name`.
    pub fn fill(self, name: &str, text: &str) -> Result<()> {
        if !self.read(text) {
            bail!(INVALID_PARAM, "invalid {name}={:?}: expected {}", clean(text), self.syntax());
        }
        Ok(())
    }

    /// Replaces the value, or keeps it if `text` is invalid. Only the callbacks know how large a
    /// value is, so the old one is set aside as text.
    pub fn replace(self, name: &str, text: &str) -> Result<()> {
        let old = self.text();
        self.release();
        self.fill(name, text).inspect_err(|_| _ = self.read(&old))
    }
}

/// Fills each of `slots`, or else none.
pub fn fill_all<E>(
    slots: &[Slot],
    mut fill: impl FnMut(usize, Slot) -> Result<(), E>,
) -> Result<(), E> {
    for (index, &slot) in slots.iter().enumerate() {
        fill(index, slot).inspect_err(|_| slots[..index].iter().for_each(|slot| slot.release()))?;
    }
    Ok(())
}

/// Fills each of `slots` with a copy of the one in the same place among `sources`, or else none.
pub fn copy_all(sources: &[Slot], slots: &[Slot]) -> Status {
    let copy = |index: usize, slot: Slot| match slot.copy(sources[index]) {
        Status::OK => Ok(()),
        failure => Err(failure),
    };
    fill_all(slots, copy).err().unwrap_or(Status::OK)
}

/// A row of a table.
pub struct Row<'a> {
    pub field: &'a ucs_config_field_t,
    pub name: Cow<'a, str>,
    /// `None` for another name of a setting.
    pub default: Option<Cow<'a, str>>,
    pub slot: Slot,
}

/// The offset of a setting that no longer has a value.
const RETIRED: usize = usize::MAX;

impl Row<'_> {
    pub fn is_retired(&self) -> bool {
        self.field.offset == RETIRED
    }

    pub fn owns_value(&self) -> bool {
        self.default.is_some() && !self.is_retired()
    }
}

/// A table of settings, and the struct of their values.
#[derive(Clone, Copy)]
pub struct Table {
    fields: *const ucs_config_field_t,
    values: *const c_void,
}

/// A setting at any depth.
pub struct Setting<'a> {
    pub row: Row<'a>,
    /// The prefix of each table around it, from the outermost. Each gives it a name.
    pub prefixes: Vec<Cow<'a, str>>,
}

impl Setting<'_> {
    /// From the most specific.
    pub fn names(&self) -> Vec<String> {
        let names = self.prefixes.iter().map(|prefix| format!("{prefix}{}", self.row.name));
        if self.prefixes.is_empty() { vec![self.row.name.to_string()] } else { names.collect() }
    }
}

impl Table {
    /// # Safety
    /// `fields` is null or a valid table, and the terms of [`Slot::new`] hold for each of its values.
    pub unsafe fn new(fields: *const ucs_config_field_t, values: *const c_void) -> Self {
        Self { fields, values }
    }

    pub fn rows<'a>(self) -> impl Iterator<Item = Row<'a>> {
        // SAFETY: the terms of `new`, and the walk ends at the terminator.
        (0..).map_while(move |index| unsafe {
            let field = self.fields.wrapping_add(index).as_ref().filter(|it| !it.name.is_null())?;
            let value = if field.offset == RETIRED {
                ptr::null()
            } else {
                self.values.wrapping_byte_add(field.offset)
            };
            let default = crate::support::args::optional_text(field.dfl_value);
            Some(Row {
                field,
                name: text::read(field.name),
                default,
                slot: Slot::new(field.parser, value),
            })
        })
    }

    /// The slots that hold the values, with a nested table as one.
    pub fn slots(self) -> Vec<Slot> {
        self.rows().filter(Row::owns_value).map(|row| row.slot).collect()
    }

    pub fn settings<'a>(self, prefix: Option<Cow<'a, str>>) -> Vec<Setting<'a>> {
        let mut settings = Vec::new();
        for row in self.rows() {
            if row.field.parser.write.is_some() {
                settings.push(Setting { row, prefixes: Vec::new() });
            } else {
                let nested = Self { fields: row.field.parser.arg.cast(), values: row.slot.value };
                settings.extend(nested.settings(Some(row.name)));
            }
        }
        if let Some(prefix) = prefix {
            settings.iter_mut().for_each(|setting| setting.prefixes.insert(0, prefix.clone()));
        }
        settings
    }
}
