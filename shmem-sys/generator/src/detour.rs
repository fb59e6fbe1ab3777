//! Writes a routine's detour: a cold copy of the entry point, which makes the same call while it shows the tools the
//! routine's name, its call site and its operands. What the call does, the tools learn from the core's events.

use crate::source::{Parameter, Routine};

impl Routine<'_> {
    /// The start of the exported function, whose parts are given as Rust source: the detour, and the test that leads to it.
    pub fn detour(&self, symbol: &str, signature: &str) -> String {
        let Some(test) = self.test() else { return String::new() };
        let names: Vec<_> = self.parameters().into_iter().map(|parameter| parameter.name).collect();
        let values: String = self.parameters().iter().map(shown).collect();
        let blanks = vec!["_"; self.family.parameters.len()].join(", ");
        let skip = if self.family.is_skipped_at_exit {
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
            {shortcut}
            if {test} {{ return detour({passed}); }}",
            shortcut = if self.is_channel_send() {
                "if crate::channel::try_send(channel, message, bytes, pe) { return; }"
            } else {
                ""
            },
            name = self.name,
            callee = self.callee(),
            arguments = self.arguments(),
            listed = names.join(" "),
            passed = names.join(", "),
        )
    }

    /// A routine with a fast path tests for the tools only when that path's own first test has failed.
    fn test(&self) -> Option<String> {
        let is_atomic = self.family.module != "rma" && self.family.function != "pointer";
        let test =
            if self.has_fast_path() { &format!("Ctx::DEFAULT.is_observed({is_atomic}, pe)") } else { "event::is_on()" };
        (self.family.module != "job" && self.family.result.as_deref() != Some("!")).then(|| test.into())
    }

    /// Its fast path is closed while a tool is on, and so comes before the test.
    pub fn is_channel_send(&self) -> bool {
        self.name == "shmemx_channel_send"
    }

    pub fn has_fast_path(&self) -> bool {
        matches!((&*self.family.module, &*self.family.function), ("rma" | "atomic", _) | (_, "pointer" | "set_or_add"))
    }
}

/// The expression that shows an argument to the tools, and a comma.
fn shown(Parameter { name, rust }: &Parameter) -> String {
    if rust.starts_with('*') { format!("({name} as *const ()).shown(), ") } else { format!("{name}.shown(), ") }
}
