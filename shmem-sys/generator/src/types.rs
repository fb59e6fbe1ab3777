//! The one table of element types, and the sets of them for which routines exist.

pub struct Type {
    /// As it appears in a routine's name.
    pub name: &'static str,
    pub c: &'static str,
    pub rust: &'static str,
    /// The name of the type for which this one is a typedef on 64-bit Linux, or else its own.
    pub base: &'static str,
    sets: &'static str,
}

/// Name, C type, Rust type, base and sets.
///
/// `RMA`, `AMO`, `EXTENDED`, `BITWISE` (atomics), `WAIT`, `LOGIC` and `ARITHMETIC` (reductions) follow the tables of the
/// specification, with the types that Open MPI or Sandia OpenSHMEM add to them. `OLD_` sets serve deprecated routines, and
/// `F_` sets Fortran's, where 4 and 8 count bytes.
#[rustfmt::skip]
const TABLE: &[[&str; 5]] = &[
    ["float",      "float",              "f32",          "float",      "RMA ARITHMETIC REAL EXTENDED OLD_EXTENDED OLD_ORDERED OLD_ARITHMETIC"],
    ["double",     "double",             "f64",          "double",     "RMA ARITHMETIC REAL EXTENDED OLD_EXTENDED OLD_ORDERED OLD_ARITHMETIC"],
    ["longdouble", "long double",        "LongDouble",   "longdouble", "RMA ARITHMETIC OLD_ORDERED OLD_ARITHMETIC"],
    ["char",       "char",               "c_char",       "char",       "RMA ARITHMETIC"],
    ["schar",      "signed char",        "i8",           "schar",      "RMA ARITHMETIC"],
    ["short",      "short",              "i16",          "short",      "RMA ARITHMETIC WAIT OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC LOGIC"],
    ["int",        "int",                "i32",          "int",        "RMA ARITHMETIC WAIT AMO EXTENDED OLD_AMO OLD_EXTENDED OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC BITWISE LOGIC"],
    ["long",       "long",               "i64",          "long",       "RMA ARITHMETIC WAIT AMO EXTENDED OLD_AMO OLD_EXTENDED OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC BITWISE LOGIC"],
    ["longlong",   "long long",          "i64",          "longlong",   "RMA ARITHMETIC WAIT AMO EXTENDED OLD_AMO OLD_EXTENDED OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC BITWISE LOGIC"],
    ["uchar",      "unsigned char",      "u8",           "uchar",      "RMA ARITHMETIC LOGIC"],
    ["ushort",     "unsigned short",     "u16",          "ushort",     "RMA ARITHMETIC LOGIC WAIT"],
    ["uint",       "unsigned int",       "u32",          "uint",       "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED"],
    ["ulong",      "unsigned long",      "u64",          "ulong",      "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED"],
    ["ulonglong",  "unsigned long long", "u64",          "ulonglong",  "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED"],
    ["int8",       "int8_t",             "i8",           "schar",      "RMA ARITHMETIC LOGIC"],
    ["int16",      "int16_t",            "i16",          "short",      "RMA ARITHMETIC LOGIC OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC"],
    ["int32",      "int32_t",            "i32",          "int",        "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC"],
    ["int64",      "int64_t",            "i64",          "long",       "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED OLD_INTEGER OLD_ORDERED OLD_ARITHMETIC"],
    ["uint8",      "uint8_t",            "u8",           "uchar",      "RMA ARITHMETIC LOGIC"],
    ["uint16",     "uint16_t",           "u16",          "ushort",     "RMA ARITHMETIC LOGIC"],
    ["uint32",     "uint32_t",           "u32",          "uint",       "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED"],
    ["uint64",     "uint64_t",           "u64",          "ulong",      "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED BITWISE OLD_AMO OLD_EXTENDED"],
    ["size",       "size_t",             "u64",          "ulong",      "RMA ARITHMETIC LOGIC WAIT AMO EXTENDED OLD_AMO OLD_EXTENDED"],
    ["ptrdiff",    "ptrdiff_t",          "i64",          "long",       "RMA ARITHMETIC WAIT AMO EXTENDED OLD_AMO OLD_EXTENDED"],
    ["complexf",   "float _Complex",     "Complex<f32>", "complexf",   "ARITHMETIC OLD_ARITHMETIC"],
    ["complexd",   "double _Complex",    "Complex<f64>", "complexd",   "ARITHMETIC OLD_ARITHMETIC"],
    ["mem",        "void",               "u8",           "mem",        "MEM F_SIZES"],
    ["8",          "void",               "u8",           "8",          "BITS"],
    ["16",         "void",               "u16",          "16",         "BITS"],
    ["32",         "void",               "u32",          "32",         "BITS OLD_BITS F_SIZES F_WORDS"],
    ["64",         "void",               "u64",          "64",         "BITS OLD_BITS F_SIZES F_WORDS"],
    ["128",        "void",               "[u64; 2]",     "128",        "BITS F_SIZES"],
    ["4",          "",                   "u32",          "",           "F_SIZES F_WORDS"],
    ["8",          "",                   "u64",          "",           "F_SIZES F_WORDS"],
    ["character",  "",                   "u8",           "",           "F_RMA"],
    ["logical",    "",                   "u32",          "",           "F_RMA"],
    ["integer",    "",                   "i32",          "",           "F_RMA"],
    ["real",       "",                   "f32",          "",           "F_RMA"],
    ["double",     "",                   "f64",          "",           "F_RMA"],
    ["complex",    "",                   "Complex<f32>", "",           "F_RMA"],
    ["",           "",                   "i32",          "",           "F_DEFAULT"],
    ["int2",       "",                   "i16",          "",           "F_ARITHMETIC F_ORDERED F_LOGIC"],
    ["int4",       "",                   "i32",          "",           "F_ARITHMETIC F_ORDERED F_LOGIC F_AMO F_EXTENDED"],
    ["int8",       "",                   "i64",          "",           "F_ARITHMETIC F_ORDERED F_LOGIC F_AMO F_EXTENDED"],
    ["real4",      "",                   "f32",          "",           "F_ARITHMETIC F_ORDERED F_EXTENDED"],
    ["real8",      "",                   "f64",          "",           "F_ARITHMETIC F_ORDERED F_EXTENDED"],
    ["real16",     "",                   "Quad",         "",           "F_ARITHMETIC F_ORDERED"],
    ["comp4",      "",                   "Complex<f32>", "",           "F_ARITHMETIC"],
    ["comp8",      "",                   "Complex<f64>", "",           "F_ARITHMETIC"],
    ["comp4",      "",                   "u64",          "",           "F_COMPLEX_BITS"],
    ["comp8",      "",                   "u128",         "",           "F_COMPLEX_BITS"],
];

/// The types of a set, in the table's order.
pub fn members(set: &str) -> Vec<Type> {
    let types = TABLE.iter().map(|&[name, c, rust, base, sets]| Type { name, c, rust, base, sets });
    let members: Vec<_> = types.filter(|member| member.sets.split(' ').any(|name| name == set)).collect();
    assert!(!members.is_empty(), "no type belongs to a set called {set}");
    members
}

/// As `members`, but only the first name of each type. A `_Generic` cannot list a type twice, nor can overloads.
pub fn distinct(set: &str) -> Vec<Type> {
    let mut bases = std::collections::HashSet::new();
    members(set).into_iter().filter(|member| bases.insert(member.base)).collect()
}
