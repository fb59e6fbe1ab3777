//! Finds the stack frames that would catch a panic, as the unwinder's own search does. It reads the compiler's tables of
//! call sites, whose format C++ and Rust share, and so needs no symbols and sees inlined catchers too.

use std::ffi::{c_int, c_void};

type Frame = *mut c_void;

// The unwinder of the Itanium C++ ABI, which the standard library links.
unsafe extern "C" {
    fn _Unwind_Backtrace(visit: extern "C" fn(Frame, &mut Search) -> c_int, search: &mut Search) -> c_int;
    fn _Unwind_GetCFA(frame: Frame) -> usize;
    fn _Unwind_GetIP(frame: Frame) -> usize;
    fn _Unwind_GetRegionStart(frame: Frame) -> usize;
    fn _Unwind_GetLanguageSpecificData(frame: Frame) -> *const u8;
}

#[repr(C)]
struct Search {
    last_frame: usize,
    catchers: usize,
}

/// The number of this thread's frames that catch, from here to the one that holds the address `last_frame`.
pub fn count_up_to(last_frame: usize) -> usize {
    extern "C" fn visit(frame: Frame, search: &mut Search) -> c_int {
        const GO_ON: c_int = 0;
        // SAFETY: the unwinder gave the frame, and its table is the compiler's. The stack grows down.
        unsafe {
            let table = _Unwind_GetLanguageSpecificData(frame);
            if !table.is_null() && _Unwind_GetCFA(frame) <= search.last_frame {
                // A return address lies just behind its call.
                let call = _Unwind_GetIP(frame).wrapping_sub(_Unwind_GetRegionStart(frame) + 1);
                search.catchers += usize::from(Table(table).catches_at(call));
            }
        }
        GO_ON
    }
    let mut search = Search { last_frame, catchers: 0 };
    // SAFETY: `visit` takes the argument that it is given, and does not unwind.
    unsafe { _Unwind_Backtrace(visit, &mut search) };
    search.catchers
}

/// The unread rest of a function's table.
struct Table(*const u8);

impl Table {
    /// DWARF's codes for how a number is stored.
    const OMITTED: u8 = 0xff;
    const FOUR_BYTES: u8 = 0x03;

    /// Whether the call at this offset in the function has a handler, and not merely destructors.
    ///
    /// # Safety
    /// The table is whole, and unread.
    unsafe fn catches_at(mut self, call: usize) -> bool {
        // SAFETY: each read follows the table's format, which says where it ends.
        unsafe {
            // Only a function that was cut into several sections gives a base for its landing pads.
            if self.read::<u8>() != Self::OMITTED {
                return false;
            }
            if self.read::<u8>() != Self::OMITTED {
                let _types = self.leb128();
            }
            let (encoding, len) = (self.read::<u8>(), self.leb128());
            let actions = self.0.add(len);
            while self.0 < actions {
                let [start, len, _landing_pad] = [(); 3]
                    .map(|()| if encoding == Self::FOUR_BYTES { self.read::<u32>() as usize } else { self.leb128() });
                let action = self.leb128();
                if (start..start + len).contains(&call) {
                    // An action starts with a signed LEB128, which is positive for a handler.
                    return action != 0 && (1..0x40).contains(&*actions.add(action - 1));
                }
            }
        }
        false
    }

    unsafe fn read<T>(&mut self) -> T {
        let at = self.0;
        self.0 = at.wrapping_add(size_of::<T>());
        // SAFETY: the caller knows that the table has one here.
        unsafe { at.cast::<T>().read_unaligned() }
    }

    unsafe fn leb128(&mut self) -> usize {
        // SAFETY: the caller knows that the table has one here, whose last byte is the first below 0x80.
        unsafe {
            let byte = usize::from(self.read::<u8>());
            if byte < 0x80 { byte } else { byte & 0x7f | self.leb128() << 7 }
        }
    }
}
