//! Intrinsic assignment between types, kinds and lengths, which gfortran 12 to 14 leave to the library.

use shmem_core::{Routine, fail};

use crate::descriptor::{CHARACTER, COMPLEX, DERIVED, Element, INTEGER, LOGICAL, REAL};
use crate::status::compiler_fault;

unsafe extern "C" {
    fn ferrite_convert_wide(to: *mut u8, to_kind: i32, from: *const u8, from_kind: i32);
}

#[inline(always)]
pub unsafe fn read_integer(from: *const u8, len: usize) -> i128 {
    match len {
        1 => from.cast::<i8>().read().into(),
        2 => from.cast::<i16>().read_unaligned().into(),
        4 => from.cast::<i32>().read_unaligned().into(),
        8 => from.cast::<i64>().read_unaligned().into(),
        _ => from.cast::<i128>().read_unaligned(),
    }
}

#[inline(always)]
pub unsafe fn write_integer(to: *mut u8, len: usize, value: i128) {
    match len {
        1 => to.write(value as u8),
        2 => to.cast::<i16>().write_unaligned(value as i16),
        4 => to.cast::<i32>().write_unaligned(value as i32),
        8 => to.cast::<i64>().write_unaligned(value as i64),
        _ => to.cast::<i128>().write_unaligned(value),
    }
}

/// Assigns `count` packed elements.
pub unsafe fn convert(r: Routine, to: *mut u8, new: Element, from: *const u8, old: Element, count: usize) {
    let pairs = (0..count).map(|index| (to.add(index * new.len), from.add(index * old.len)));
    match (new.class, old.class) {
        (CHARACTER, CHARACTER) => pairs.for_each(|(to, from)| convert_string(to, new, from, old)),
        // A parent component, of which the compiler describes one side by its whole type.
        (DERIVED, DERIVED) => pairs.for_each(|(to, from)| to.copy_from(from, new.len.min(old.len))),
        (INTEGER..=COMPLEX, INTEGER..=COMPLEX) => {
            let (new_part, old_part) = (part_of(new), part_of(old));
            for (to, from) in pairs {
                convert_number(to, new_part, from, old_part);
                match (new.class, old.class) {
                    (COMPLEX, COMPLEX) => {
                        convert_number(to.add(new_part.len), new_part, from.add(old_part.len), old_part)
                    }
                    (COMPLEX, _) => to.add(new_part.len).write_bytes(0, new_part.len),
                    _ => {}
                }
            }
        }
        (CHARACTER, _) => compiler_fault(
            r,
            "12 to 14 pass no length for a string that an expression such as trim(s) gives",
            "assign it to a variable first",
        ),
        (new, old) => {
            fail(r, format_args!("cannot assign the compiler's type {old} to its type {new}: convert it first"))
        }
    }
}

/// The type of the real part, or else the type itself.
fn part_of(element: Element) -> Element {
    if element.class == COMPLEX { Element { len: element.len / 2, class: REAL, ..element } } else { element }
}

#[inline(always)]
unsafe fn convert_number(to: *mut u8, new: Element, from: *const u8, old: Element) {
    let real =
        || if old.len == 4 { from.cast::<f32>().read_unaligned().into() } else { from.cast::<f64>().read_unaligned() };
    let integer = || read_integer(from, old.len);
    match ((new.class, new.len), (old.class, old.len)) {
        ((REAL, 16), _) | (_, (REAL, 16)) => convert_wide(to, new, from, old),
        ((REAL, 4), (REAL, _)) => to.cast::<f32>().write_unaligned(real() as f32),
        ((REAL, _), (REAL, _)) => to.cast::<f64>().write_unaligned(real()),
        ((REAL, 4), _) => to.cast::<f32>().write_unaligned(integer() as f32),
        ((REAL, _), _) => to.cast::<f64>().write_unaligned(integer() as f64),
        (_, (REAL, _)) => write_integer(to, new.len, real() as i128),
        ((LOGICAL, _), _) => write_integer(to, new.len, (integer() != 0).into()),
        _ => write_integer(to, new.len, integer()),
    }
}

#[inline(never)]
unsafe fn convert_wide(to: *mut u8, new: Element, from: *const u8, old: Element) {
    let kind = |element: Element| if element.class == REAL { element.kind.into() } else { 0 };
    let (mut source, mut result) = (0i128, 0i128);
    if old.class == REAL {
        (&raw mut source).cast::<u8>().copy_from(from, old.len);
    } else {
        source = read_integer(from, old.len);
    }
    ferrite_convert_wide((&raw mut result).cast(), kind(new), (&raw const source).cast(), kind(old));
    if new.class == REAL {
        to.copy_from((&raw const result).cast(), new.len)
    } else {
        write_integer(to, new.len, result)
    }
}

/// Cuts the string short, or pads it with blanks.
unsafe fn convert_string(to: *mut u8, new: Element, from: *const u8, old: Element) {
    let [new_width, old_width] = [new, old].map(|element| usize::from(element.kind.max(1)));
    let given = old.len / old_width;
    for index in 0..new.len / new_width {
        let code = match old_width {
            _ if index >= given => b' '.into(),
            1 => from.add(index).read().into(),
            _ => from.cast::<u32>().add(index).read_unaligned(),
        };
        let code = if new_width == 1 && code > 255 { b'?'.into() } else { code };
        write_integer(to.add(index * new_width), new_width, code.into());
    }
}
