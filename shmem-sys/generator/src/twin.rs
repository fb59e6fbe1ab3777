//! Writes a routine's cold twin, which shows the call to the tools in `shmem-sys/src/tools` and then makes it.
//!
//! The names that are tested here are all in `tools/meaning.rs`, where a change to one fails the build.

use crate::names::variant;
use crate::source::Routine;

/// The parts of an exported function, as Rust source.
pub struct Twin<'a> {
    pub routine: &'a Routine<'a>,
    pub symbol: &'a str,
    pub signature: &'a str,
    pub callee: &'a str,
    pub arguments: &'a str,
}

impl Twin<'_> {
    /// The start of the exported function: the twin, and the test that leads to it.
    pub fn detour(&self) -> String {
        let Twin { routine, symbol, signature, callee, arguments } = self;
        let Some(test) = self.test() else { return String::new() };
        let names: Vec<&str> = routine.parameters().map(|parameter| parameter.name.as_str()).collect();
        let operands: Vec<String> = names.iter().map(|name| format!("tools::to_bits(&{name})")).collect();
        let blanks = vec!["_"; routine.family.parameters.len()].join(", ");
        let element = routine.element.as_ref().map_or("u8", |element| element.rust);
        let enter = format!(
            "operands = [{operands}]; call.enter(
                &ENTRY, {text:?}, tools::Function::{function}, &[{parameters}],
                size_of::<{element}>(), {symbol} as *const (), &operands,
            )",
            operands = operands.join(", "),
            text = self.description(),
            function = routine.family.variant(),
            parameters = names.iter().map(|name| format!("tools::Parameter::{},", variant(name))).collect::<String>(),
        );
        let start = match self.plain_count() {
            Some(count) => format!(
                "let bytes = size_of::<{element}>().saturating_mul({count});
                let taken = if call.is_counted(&ENTRY, bytes, pe) {{ None }} else {{ {enter} }};
                let pe = pe + call.mark;"
            ),
            None => format!("let taken = {{ {enter} }};"),
        };
        // Behind `black_box` the body is not inlined, so the twins of one family and type share one copy.
        format!(
            "#[cold] #[inline(never)] unsafe extern \"C\" fn twin{signature} {{
                static ENTRY: tools::Entry = tools::Entry::new();
                let operands;
                let mut call = tools::Call::new();
                {start}
                let result = match taken {{
                    Some(bits) => tools::from_bits(bits),
                    None => std::hint::black_box({callee} as unsafe fn({blanks}) -> _)({arguments}),
                }};
                call.leave();
                result
            }}
            if {test} {{ return twin({names}); }}",
            names = names.join(", "),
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
        let has_fast_path = self.has("pe") && (is_atomic || module == "rma" || function == "pointer");
        Some(if has_fast_path { format!("must_detour({is_atomic}, Ctx::DEFAULT, pe)") } else { "is_watching()".into() })
    }

    /// How many elements the routine moves, if it is a contiguous put or get or an atomic, on the default context.
    fn plain_count(&self) -> Option<&str> {
        let is_plain = matches!(&*self.routine.family.module, "rma" | "atomic") && !self.has("ctx") && !self.has("dst");
        is_plain.then_some(if self.has("nelems") { "nelems" } else { "1" })
    }

    fn has(&self, name: &str) -> bool {
        self.routine.parameters().any(|parameter| parameter.name == name)
    }

    /// One string, which needs no relocation at start-up: the name, then each parameter's type.
    fn description(&self) -> String {
        let routine = self.routine;
        let types = routine.parameters().map(|parameter| {
            let rust = routine.element.as_ref().filter(|_| parameter.rust == "T").map_or(&*parameter.rust, |t| t.rust);
            format!(" {}", if rust.starts_with('*') { "*".into() } else { rust.replace(' ', "") })
        });
        format!("{}{}", routine.name, types.collect::<String>())
    }
}
