//! Finds the annotated functions and the constants, and lists the routines that each function stands for.

use std::fs;
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Expr, ExprLit, FnArg, Item, ItemConst, ItemFn, Lit, Meta, ReturnType};

use crate::Interface;
use crate::types::{self, Type};

pub struct Constant {
    pub comment: Vec<String>,
    pub name: String,
    pub value: String,
}

/// One Rust function, and the C routines that are made from it.
#[derive(Clone)]
pub struct Family {
    pub module: String,
    pub function: String,
    /// Empty if the family before has the text for this one too.
    pub comment: Vec<String>,
    /// The names on the `C:` or `Fortran:` line.
    pub patterns: Vec<String>,
    pub is_fortran: bool,
    pub generic: Option<String>,
    pub is_skipped_at_exit: bool,
    /// What was chosen from each list of alternatives in the names.
    choices: Vec<String>,
    /// The function's const parameters, in lower case.
    flags: Vec<String>,
    pub parameters: Vec<Parameter>,
    /// A Rust type, like those of the parameters: tokens with spaces between them.
    pub result: Option<String>,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub rust: String,
}

impl Parameter {
    /// Whether it may point to a volatile object, as it did before OpenSHMEM 1.4.
    pub fn may_be_volatile(&self) -> bool {
        matches!(&*self.name, "ivar" | "ivars" | "lock")
    }
}

/// One C function.
pub struct Routine<'a> {
    pub family: &'a Family,
    pub name: String,
    pub element: Option<Type>,
}

pub const CONTEXT: &str = "{ctx_}";
const SKIPPED: &str = "Skipped at exit.";

impl Interface {
    /// Reads the modules in `directory`, in the order of their names.
    pub fn read(directory: &Path) -> Interface {
        let entries = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<_> = entries.unwrap_or_else(|error| panic!("{}: {error}", directory.display()));
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
        paths.sort();

        let mut interface = Interface { constants: Vec::new(), families: Vec::new() };
        for path in paths {
            let module = path.file_stem().unwrap_or_default().to_string_lossy();
            let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            let file = syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            for item in file.items {
                match item {
                    Item::Fn(function) => interface.families.extend(Family::all(&module, &function)),
                    Item::Const(constant) if module == "constants" => {
                        interface.constants.push(Constant::new(&constant))
                    }
                    _ => {}
                }
            }
        }
        interface
    }
}

impl Constant {
    fn new(constant: &ItemConst) -> Constant {
        let value = match &*constant.expr {
            Expr::Call(handle) => format!("(({}){})", tokens(&handle.func), tokens(&handle.args)),
            Expr::Unary(signed) => format!("({}{})", tokens(&signed.op), tokens(&signed.expr)),
            other => tokens(other),
        };
        Constant { comment: documentation(&constant.attrs), name: constant.ident.to_string(), value }
    }
}

impl Family {
    /// Text that follows a list of names starts another list.
    fn all(module: &str, function: &ItemFn) -> Vec<Family> {
        let is_annotation =
            |line: &str| ["C: ", "C11: ", "Fortran: ", SKIPPED].iter().any(|label| line.starts_with(label));
        let lines = documentation(&function.attrs);
        let lists = lines.chunk_by(|line, next| !is_annotation(line) || is_annotation(next));
        let lists = lists.flat_map(|lines| [false, true].map(|is_fortran| (lines, is_fortran)));
        let families = lists.filter_map(|(lines, is_fortran)| Family::new(module, function, lines.into(), is_fortran));
        families.flat_map(Family::variants).collect()
    }

    fn new(module: &str, function: &ItemFn, mut comment: Vec<String>, is_fortran: bool) -> Option<Family> {
        let (c, fortran) = (take_names(&mut comment, "C: "), take_names(&mut comment, "Fortran: "));
        let patterns = if is_fortran { fortran } else { c };
        let generic = take_names(&mut comment, "C11: ").pop().filter(|_| !is_fortran);
        let is_skipped_at_exit = comment.extract_if(.., |line| line == SKIPPED).count() > 0;
        assert!(
            is_fortran || patterns.is_empty() || !comment.is_empty(),
            "{patterns:?} need text for their manual page"
        );
        let parameters = function.sig.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(input) => {
                let name = tokens(&input.pat).trim_start_matches('_').to_owned();
                Some(Parameter { name, rust: tokens(&input.ty) })
            }
            FnArg::Receiver(_) => None,
        });
        let result = match &function.sig.output {
            ReturnType::Type(_, result) => Some(tokens(result)),
            ReturnType::Default => None,
        };
        (!patterns.is_empty()).then(|| Family {
            module: module.to_owned(),
            function: function.sig.ident.to_string(),
            comment,
            patterns,
            is_fortran,
            generic,
            is_skipped_at_exit,
            choices: Vec::new(),
            flags: function.sig.generics.const_params().map(|flag| flag.ident.to_string().to_lowercase()).collect(),
            parameters: parameters.collect(),
            result,
        })
    }

    /// A family for each choice from the alternatives that the names list in parentheses.
    fn variants(self) -> Vec<Family> {
        let mut variants = Vec::<Family>::new();
        for pattern in &self.patterns {
            let [before, list, after] = pattern.splitn(3, ['(', ')']).collect::<Vec<_>>()[..] else {
                return vec![self];
            };
            for choice in list.split('|') {
                let (name, choices) =
                    (format!("{before}{choice}{after}"), [&self.choices[..], &[choice.into()]].concat());
                if let Some(variant) = variants.iter_mut().find(|variant| variant.choices == choices) {
                    variant.patterns.push(name);
                    continue;
                }
                // The text stands once, with the first.
                let comment = if variants.is_empty() { &self.comment[..] } else { &[] };
                let generic = self.generic.as_ref().map(|generic| generic.replacen("()", choice, 1));
                variants.push(Family {
                    comment: comment.into(),
                    patterns: vec![name],
                    generic,
                    choices,
                    ..self.clone()
                });
            }
        }
        variants.into_iter().flat_map(Family::variants).collect()
    }

    pub fn path(&self) -> String {
        format!("crate::{}::{}", self.module, self.function)
    }

    pub fn routines(&self) -> Vec<Routine<'_>> {
        let mut routines = Vec::new();
        for pattern in &self.patterns {
            for infix in if pattern.contains(CONTEXT) { &["", "ctx_"][..] } else { &[""] } {
                let (name, routine) =
                    (pattern.replace(CONTEXT, infix), |name, element| Routine { family: self, name, element });
                match split_at_set(&name) {
                    Some((before, set, after)) => routines.extend(
                        types::members(set)
                            .into_iter()
                            .map(|element| routine(format!("{before}{}{after}", element.name), Some(element))),
                    ),
                    None => routines.push(routine(name, None)),
                }
            }
        }
        routines
    }
}

impl Routine<'_> {
    /// The parameters that C passes in place of one of the function's, and the Rust expression that stands for them.
    fn in_c(&self, Parameter { name, rust }: &Parameter) -> (String, String) {
        let choice = self.family.choices.first().map_or("", String::as_str);
        let capitalised = || choice[..1].to_uppercase() + &choice[1..];
        let (routine, is_blocking) = (format!("Routine(&{:?})", self.name), !self.name.ends_with("_nb"));
        let (passed, argument) = match rust.as_str() {
            "Routine" => ("", routine),
            "Operator" | "Operator < 'static >" => {
                ("", format!("Operator::{choice}::<{}>()", self.element.as_ref().map_or("", |t| t.rust)))
            }
            "Action" if choice == "acc" => ("scale: T", "Action::Accumulate(scale.scale())".into()),
            "Action" => ("", format!("Action::{}", capitalised())),
            "Update < T >" => ("", format!("Atomic::{} as fn(_) -> _", capitalised())),
            "impl Operand < T >" if self.name.ends_with("_vector") => ("cmp_values: * const T", "cmp_values".into()),
            "impl Operand < T >" => ("cmp_value: T", "cmp_value".into()),
            "ActiveSet" => {
                let work = if self.name.ends_with("_to_all") { "pwrk: * mut T, " } else { "" };
                let passed =
                    format!("pe_start: c_int, log_pe_stride: c_int, pe_size: c_int, {work}psync: * mut c_long");
                return (passed, format!("ActiveSet::new({routine}, pe_start, log_pe_stride, pe_size, psync.cast())"));
            }
            "* mut shmemx_request_t" if is_blocking && !self.family.choices.is_empty() => ("", "BLOCKING".into()),
            "shmem_ctx_t" if !self.name.contains("ctx") => ("", "SHMEM_CTX_DEFAULT".into()),
            _ => return (format!("{name}: {rust}"), name.clone()),
        };
        (passed.into(), argument)
    }

    /// The parameters that C passes.
    pub fn parameters(&self) -> Vec<Parameter> {
        let lists: Vec<_> = self.family.parameters.iter().map(|parameter| self.in_c(parameter).0).collect();
        let pairs = lists.iter().flat_map(|list| list.split(", ")).filter_map(|parameter| parameter.split_once(": "));
        pairs.map(|(name, rust)| Parameter { name: name.into(), rust: rust.into() }).collect()
    }

    /// What the family's function is called with.
    pub fn arguments(&self) -> String {
        Vec::from_iter(self.family.parameters.iter().map(|parameter| self.in_c(parameter).1)).join(", ")
    }

    /// The family's function, with its generic arguments.
    pub fn callee(&self) -> String {
        let flags = self.family.flags.iter().map(|flag| self.name.contains(flag).to_string());
        let arguments: Vec<_> = self.element.iter().map(|element| element.rust.into()).chain(flags).collect();
        format!("{}::<{}>", self.family.path(), arguments.join(", "))
    }
}

/// Cuts a name around its `{SET}`.
pub fn split_at_set(pattern: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = pattern.rsplit_once('{')?;
    let (set, after) = rest.split_once('}')?;
    Some((before, set, after))
}

/// Removes the lines that start with `label`, and returns the names in backticks on them.
fn take_names(lines: &mut Vec<String>, label: &str) -> Vec<String> {
    let labelled: Vec<_> = lines.extract_if(.., |line| line.starts_with(label)).collect();
    labelled.iter().flat_map(|line| line.split('`').skip(1).step_by(2)).map(str::to_owned).collect()
}

fn documentation(attributes: &[Attribute]) -> Vec<String> {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    });
    lines.filter(|line| !line.is_empty()).collect()
}

fn tokens(node: &impl ToTokens) -> String {
    node.to_token_stream().to_string()
}
