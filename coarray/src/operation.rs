//! Calls the program's function for `co_reduce`, which returns its result as the C ABI does for its type.

use shmem_core::operator::Complex;
use shmem_core::{Dst, Routine, Src, fail};

use crate::descriptor::{CHARACTER, COMPLEX, DERIVED, Element, INTEGER, LOGICAL, REAL, UNSIGNED};
use crate::section::Buffer;

/// The compiler's flags.
const RESULT_BY_REFERENCE: i32 = 1;
const OPERANDS_BY_VALUE: i32 = 4;

/// Sets the first element from the other two, which are aligned copies.
type Caller = unsafe fn(&Operation, *mut u8, *const u8, *const u8);

pub struct Operation {
    r: Routine,
    function: *const (),
    element: Element,
    takes_values: bool,
    caller: Caller,
}

impl Operation {
    /// Ends the job if such a function cannot be called.
    pub fn new(r: Routine, function: *const (), flags: i32, element: Element) -> Self {
        let takes_values = flags & OPERANDS_BY_VALUE != 0;
        let caller: Caller = match (element.class, element.len) {
            (CHARACTER, _)
                if flags & RESULT_BY_REFERENCE != 0 && (!takes_values || element.len == usize::from(element.kind)) =>
            {
                string
            }
            (INTEGER | UNSIGNED | LOGICAL | CHARACTER, 1) => returning::<i8>,
            (INTEGER | UNSIGNED | LOGICAL, 2) => returning::<i16>,
            (INTEGER | UNSIGNED | LOGICAL, 4) => returning::<i32>,
            (INTEGER | UNSIGNED | LOGICAL, 8) => returning::<i64>,
            (INTEGER | UNSIGNED | LOGICAL, 16) => returning::<i128>,
            (REAL, 4) => returning::<f32>,
            (REAL, 8) => returning::<f64>,
            (COMPLEX, 8) => returning::<Complex<f32>>,
            (COMPLEX, 16) => returning::<Complex<f64>>,
            #[cfg(target_arch = "x86_64")]
            (REAL, _) if !takes_values => x86_64::wide_real,
            #[cfg(target_arch = "x86_64")]
            (DERIVED, ..=16) if !takes_values => x86_64::short_record,
            #[cfg(target_arch = "x86_64")]
            (DERIVED, 17..) if !takes_values || element.len <= x86_64::LONGEST_VALUE => x86_64::long_record,
            _ if takes_values => {
                fail(r, "gfortran does not say how to pass such values: remove the operands' value attribute")
            }
            _ => fail(r, "gfortran does not say how a function returns this type: reduce its parts one by one"),
        };
        Self { r, function, element, takes_values, caller }
    }

    pub unsafe fn combine(&self, out: Dst, a: Src, b: Src) {
        let len = self.element.len;
        let room = len.next_multiple_of(16);
        let mut copies = Buffer::new(self.r, 3 * room);
        let [result, first, second] = [0, 1, 2].map(|index| copies.ptr().add(index * room));
        for start in (0..out.len()).step_by(len.max(1)) {
            first.copy_from(a.part(start, len).ptr(), len);
            second.copy_from(b.part(start, len).ptr(), len);
            (self.caller)(self, result, first, second);
            out.ptr().add(start).copy_from(result, len);
        }
    }

    unsafe fn function_as<F: Copy>(&self) -> F {
        std::mem::transmute_copy(&self.function)
    }
}

unsafe fn returning<T: Copy>(operation: &Operation, result: *mut u8, a: *const u8, b: *const u8) {
    result.cast::<T>().write(if operation.takes_values {
        operation.function_as::<unsafe extern "C" fn(T, T) -> T>()(*a.cast(), *b.cast())
    } else {
        operation.function_as::<unsafe extern "C" fn(*const u8, *const u8) -> T>()(a, b)
    });
}

/// The result and its length come first, and the operands' lengths last. A value is one character.
unsafe fn string(operation: &Operation, result: *mut u8, a: *const u8, b: *const u8) {
    let Element { len, kind, .. } = operation.element;
    let [a, b] = [a, b].map(|operand| match operation.takes_values {
        false => operand.expose_provenance(),
        true if kind == 1 => operand.read().into(),
        true => operand.cast::<u32>().read() as usize,
    });
    let count = len / usize::from(kind);
    operation.function_as::<unsafe extern "C" fn(*mut u8, usize, usize, usize, usize, usize)>()(
        result, count, a, b, count, count,
    );
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use std::arch::asm;
    use std::arch::x86_64::__m128i;

    use super::Operation;
    use crate::status::compiler_fault;

    pub const LONGEST_VALUE: usize = 1024;
    /// Shows which registers a function has left alone.
    const UNTOUCHED: u64 = 0x7ff5_c3a1_9e6b_d247;

    /// The caller passes the place of the result. Values lie one after the other on the stack.
    pub unsafe fn long_record(operation: &Operation, result: *mut u8, a: *const u8, b: *const u8) {
        #[repr(C)]
        struct Values([u8; 2 * LONGEST_VALUE]);
        if !operation.takes_values {
            return operation.function_as::<unsafe extern "C" fn(*mut u8, *const u8, *const u8)>()(result, a, b);
        }
        let (len, mut values) = (operation.element.len, Values([0; _]));
        values.0.as_mut_ptr().copy_from(a, len);
        values.0.as_mut_ptr().add(len.next_multiple_of(8)).copy_from(b, len);
        operation.function_as::<unsafe extern "C" fn(*mut u8, Values)>()(result, values);
    }

    /// A `real(10)` comes back on the x87 stack, whose top then moves, and a `real(16)` in a vector register.
    pub unsafe fn wide_real(operation: &Operation, result: *mut u8, a: *const u8, b: *const u8) {
        result.cast::<__m128i>().write(std::mem::zeroed());
        asm!(
            "fnstsw ax", "mov r13d, eax",
            "call r14",
            "fnstsw ax", "xor eax, r13d", "test eax, 0x3800", "jz 2f",
            "fstp tbyte ptr [r12]", "jmp 3f",
            "2:", "movups [r12], xmm0",
            "3:",
            in("rdi") a, in("rsi") b, in("r12") result, out("r13") _, in("r14") operation.function,
            clobber_abi("C"),
        );
    }

    /// Each 8 bytes come back in the next integer register, or in the next vector register if they hold only reals. The
    /// compiler does not say which. So this takes the one reading that the function has written, or else that is an operand.
    pub unsafe fn short_record(operation: &Operation, result: *mut u8, a: *const u8, b: *const u8) {
        let [mut rax, mut rdx, mut xmm0, mut xmm1] = [UNTOUCHED; 4];
        asm!(
            "call r14",
            in("rdi") a, in("rsi") b, in("r14") operation.function,
            inout("rax") rax, inout("rdx") rdx, inout("xmm0") xmm0, inout("xmm1") xmm1,
            clobber_abi("C"),
        );
        let len = operation.element.len;
        let cut = |bits: u128| if len == 16 { bits } else { bits & ((1 << (8 * len)) - 1) };
        let written = [[rax, rdx], [xmm0, xmm1], [rax, xmm0], [xmm0, rax]]
            .into_iter()
            .filter(|words| !words[..len.div_ceil(8)].contains(&UNTOUCHED));
        let mut readings = Vec::from_iter(written.map(|[low, high]| cut(u128::from(high) << 64 | u128::from(low))));
        // Unoptimised code moves reals through the integer registers.
        if [rax, rdx] == [xmm0, xmm1] {
            readings.truncate(1);
        }
        // An integer of 4 bytes beside a real of 8 has padding, which comes back as it was or as zeros.
        let is_like = |reading: u128, other: u128| {
            [0u128, 0xffff_ffff << 32, 0xffff_ffff << 96].iter().any(|padding| reading == other & !padding)
        };
        let agree = |readings: &[u128]| readings.iter().all(|&reading| reading == readings[0]);
        if !agree(&readings) {
            let operands = [a, b].map(|operand| cut(operand.cast::<u128>().read()));
            readings.retain(|&reading| operands.iter().any(|&operand| is_like(reading, operand)));
            if readings.is_empty() || !agree(&readings) {
                compiler_fault(
                    operation.r,
                    "does not say in which registers the function returns a type of up to 16 bytes",
                    "add a component that makes the type longer",
                );
            }
        }
        result.cast::<u128>().write(readings.first().copied().unwrap_or(rax.into()));
    }
}
