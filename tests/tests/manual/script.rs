//! What a reader of a page does, step by step.

use crate::output::Expected;
use crate::page::{Block, Page};
use crate::ties;

/// The commands that read a file without naming it, by the end of the file's name.
const READERS: [(&str, &str); 5] =
    [(".rs", "cargo"), ("Cargo.toml", "cargo"), ("Makefile", "make"), ("CMakeLists.txt", "cmake"), (".ac", "auto")];

pub struct Script(pub Vec<Step>);

pub struct Step {
    pub place: String,
    pub action: Action,
}

pub enum Action {
    Save {
        name: String,
        text: String,
    },
    /// Commands that must all succeed.
    Run(String),
    Show {
        command: String,
        expected: Expected,
    },
}

impl Action {
    fn command(&self) -> Option<&str> {
        match self {
            Action::Save { .. } => None,
            Action::Run(command) | Action::Show { command, .. } => Some(command),
        }
    }
}

impl Script {
    /// The error has a line for each block that nothing runs.
    pub fn of(page: &Page) -> Result<Script, Vec<String>> {
        let (mut steps, mut faults) = (Vec::new(), Vec::new());
        for block in &page.blocks {
            match actions(block) {
                Ok(actions) => {
                    steps.extend(actions.into_iter().map(|action| Step { place: block.place.clone(), action }))
                }
                Err(fault) => faults.push(format!("{}: {fault}", block.place)),
            }
        }
        for (index, Step { place, action }) in steps.iter().enumerate() {
            if let Action::Save { name, .. } = action
                && !is_used(name, &steps[index + 1..])
            {
                faults.push(format!("{place}: no later command uses {name}"));
            }
        }
        if faults.is_empty() { Ok(Script(steps)) } else { Err(faults) }
    }

    pub fn mentions(&self, word: &str) -> bool {
        self.0.iter().filter_map(|step| step.action.command()).any(|command| command.contains(word))
    }
}

fn actions(block: &Block) -> Result<Vec<Action>, String> {
    let (mark, value) = block.mark.split_once(": ").unwrap_or((&block.mark, ""));
    match (mark, block.language.as_str()) {
        ("", "sh") => Ok(vec![Action::Run(block.text.clone())]),
        ("" | "figures vary", "console") => dialogue(&block.text, !mark.is_empty()),
        ("picture", "text") => Ok(Vec::new()),
        ("", _) => Err("nothing runs this block: docs/contributing.md says how to mark it".into()),
        ("file", _) => Ok(vec![Action::Save { name: value.into(), text: block.text.clone() }]),
        ("declarations", "c") => Ok(declarations(&block.text)),
        ("shortened to", "sh") => ties::same_programs(&block.text, value).map(|()| vec![Action::Run(value.into())]),
        ("run by", "sh") => ties::run_by(&block.text, value).map(|()| Vec::new()),
        ("excerpt of", _) => ties::excerpt_of(&block.text, value).map(|()| Vec::new()),
        (_, language) => Err(format!("unknown mark `{mark}` for a block of `{language}`")),
    }
}

/// Commands after `$ `, each with its output, and perhaps with its status after `$ echo $?`.
fn dialogue(text: &str, figures_vary: bool) -> Result<Vec<Action>, String> {
    let (mut actions, text) = (Vec::new(), text.replace("\\\n", ""));
    for turn in text.strip_prefix("$ ").ok_or("this dialogue starts with no command")?.split("\n$ ") {
        let (command, output) = turn.split_once('\n').unwrap_or((turn, ""));
        match actions.last_mut() {
            Some(Action::Show { expected, .. }) if command == "echo $?" => expected.status = output.trim().into(),
            _ => actions.push(Action::Show {
                command: command.into(),
                expected: Expected { output: output.into(), status: "0".into(), figures_vary },
            }),
        }
    }
    Ok(actions)
}

/// The header must have declared each routine already, and the compiler then refuses another type.
fn declarations(text: &str) -> Vec<Action> {
    let text = text.replace("TYPE", "double").replace("OP", "sum");
    let names = text.split('(').filter_map(|before| before.rsplit([' ', '*', '\n']).next());
    let uses: String = names
        .filter(|name| name.starts_with("shmem") && !name.ends_with(')'))
        .map(|name| format!("(void){name}; "))
        .collect();
    let text = format!("#include <shmemx.h>\nvoid declared(void) {{ {uses}}}\n{text}");
    vec![Action::Save { name: "declared.c".into(), text }, Action::Run("oshcc -fsyntax-only declared.c".into())]
}

/// Whether a command reads the file before it is replaced.
fn is_used(file: &str, later: &[Step]) -> bool {
    let reader = READERS.iter().find(|(end, _)| file.ends_with(end)).map(|(_, reader)| *reader);
    let actions = later.iter().map(|step| &step.action);
    actions
        .take_while(|action| !matches!(action, Action::Save { name, .. } if name == file))
        .filter_map(Action::command)
        .any(|command| command.contains(file) || reader.is_some_and(|reader| command.contains(reader)))
}
