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
    pub comment: Vec<String>,
    /// The names on the `C:` line.
    pub patterns: Vec<String>,
    pub generic: Option<String>,
    pub is_skipped_at_exit: bool,
    /// What was chosen from each list of alternatives in the names.
    choices: Vec<String>,
    pub parameters: Vec<Parameter>,
    /// A Rust type, like those of the parameters: tokens with spaces between them.
    pub result: Option<String>,
}

#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub rust: String,
}

/// One C function.
pub struct Routine<'a> {
    pub family: &'a Family,
    pub name: String,
    pub element: Option<Type>,
    default_context: bool,
}

pub const CONTEXT: &str = "{ctx_}";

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
                    Item::Fn(function) => interface
                        .families
                        .extend(Family::new(&module, &function).into_iter().flat_map(Family::variants)),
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
    fn new(module: &str, function: &ItemFn) -> Option<Family> {
        let mut comment = documentation(&function.attrs);
        let patterns = take_names(&mut comment, "C: ");
        let generic = take_names(&mut comment, "C11: ").pop();
        let is_skipped_at_exit = comment.extract_if(.., |line| line == "Skipped at exit.").count() > 0;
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
            generic,
            is_skipped_at_exit,
            choices: Vec::new(),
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
                // A long comment stands once.
                let comment =
                    if variants.is_empty() || self.comment == ["Deprecated."] { &self.comment[..] } else { &[] };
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
            let optional = pattern.contains(CONTEXT);
            for infix in if optional { &["", "ctx_"][..] } else { &[""] } {
                let name = pattern.replace(CONTEXT, infix);
                let default_context = optional && infix.is_empty();
                let routine = |name, element| Routine { family: self, name, element, default_context };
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
    /// The Rust expression for a parameter that C does not pass.
    pub fn implied(&self, parameter: &Parameter) -> Option<String> {
        let choice = self.family.choices.first().map_or("", String::as_str);
        let capitalised = || choice[..1].to_uppercase() + &choice[1..];
        match parameter.rust.as_str() {
            "Routine" => Some(format!("Routine(&{:?})", self.name)),
            "Operator" => Some(format!("Operator::{choice}::<{}>()", self.element.as_ref()?.rust)),
            "Action" => Some(format!("Action::{}", capitalised())),
            "Update < T >" => Some(format!("Atomic::{} as fn(_) -> _", capitalised())),
            "* mut shmemx_request_t" if self.family.choices.last().is_some_and(String::is_empty) => {
                Some("BLOCKING".into())
            }
            "shmem_ctx_t" if self.default_context => Some("SHMEM_CTX_DEFAULT".to_owned()),
            _ => None,
        }
    }

    /// The parameters that C passes.
    pub fn parameters(&self) -> impl Iterator<Item = &Parameter> {
        self.family.parameters.iter().filter(|parameter| self.implied(parameter).is_none())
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
