//! Writes a routine's detour: a cold copy of the entry point, which makes the same call while it shows the tools the
//! routine's name, its call site and its operands. What the call does, the tools learn from the core's events.

use crate::source::{Parameter, Routine};

/// The parts of an exported function, as Rust source.
pub struct Detour<'a> {
    pub routine: &'a Routine<'a>,
    pub symbol: &'a str,
    pub signature: &'a str,
    pub callee: &'a str,
    pub arguments: &'a str,
}

impl Detour<'_> {
    /// The start of the exported function: the detour, and the test that leads to it.
    pub fn source(&self) -> String {
        let Detour { routine, symbol, signature, callee, arguments } = self;
        let Some(test) = self.test() else { return String::new() };
        let names: Vec<&str> = routine.parameters().map(|parameter| parameter.name.as_str()).collect();
        let values: String = routine.parameters().map(shown).collect();
        let blanks = vec!["_"; routine.family.parameters.len()].join(", ");
        let skip = if routine.family.is_skipped_at_exit {
            "if tools::is_in_exit_handler() { return Default::default(); }"
        } else {
            ""
        };
        // Behind `black_box` the body is not inlined, so the detours of one family and type share one copy.
        format!(
            "#[cold] #[inline(never)] unsafe extern \"C\" fn detour{signature} {{
                static SLOT: ReturnSlot = ReturnSlot::new();
                {skip}
                let operands = Operands {{ names: {listed:?}, values: &[{values}] }};
                Call::run(Routine(&{name:?}), SLOT.read({symbol} as *const (), &operands), &operands, || {{
                    std::hint::black_box({callee} as unsafe fn({blanks}) -> _)({arguments})
                }})
            }}
            if {test} {{ return detour({passed}); }}",
            name = routine.name,
            listed = names.join(" "),
            passed = names.join(", "),
        )
    }

    /// A routine with a fast path tests for the tools only when that path's own first test has failed.
    fn test(&self) -> Option<String> {
        let family = self.routine.family;
        let (module, function) = (&family.module, &family.function);
        if module == "job" || family.result.as_deref() == Some("!") {
            return None;
        }
        let is_atomic = module == "atomic" || module == "signal" && !function.starts_with("put");
        let has_pe = self.routine.parameters().any(|parameter| parameter.name == "pe");
        let has_fast_path = has_pe && (is_atomic || module == "rma" || function == "pointer");
        Some(if has_fast_path { format!("Ctx::DEFAULT.is_observed({is_atomic}, pe)") } else { "event::is_on()".into() })
    }
}

/// The expression that shows an argument to the tools, and a comma.
fn shown(Parameter { name, rust }: &Parameter) -> String {
    if rust.starts_with('*') { format!("({name} as *const ()).shown(), ") } else { format!("{name}.shown(), ") }
}
