//! The manual pages and the completions.

use ferrite_tests::tool;

use crate::support::User;

fn page(user: &User, name: &str) -> String {
    let script = r#"MANPATH=$TREE/share/man MANWIDTH=200 LC_ALL=C man --warnings "$1""#;
    user.shell(script).arg(name).run().succeeds().stdout.clone()
}

fn words_that_start_with<'a>(text: &'a str, start: &str) -> Vec<&'a str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
    let found: Vec<_> = words.filter(|word| word.starts_with(start)).collect();
    assert!(!found.is_empty(), "no {start} in {text}");
    found
}

#[test]
fn manual_pages_name_every_option_and_setting() {
    let user = User::new();
    for (command, flag, start, name) in [
        ("oshrun", "--help", "--", "oshrun"),
        ("oshinfo", "--help", "--", "oshinfo"),
        ("oshcheck", "--help", "--", "oshcheck"),
        ("oshinfo", "", "SHMEM_", "ferrite"),
    ] {
        let help = user.shell(r#""$1" $2"#).arg(tool(command)).arg(flag).run();
        let page = page(&user, name);
        for word in words_that_start_with(&help.stdout, start) {
            assert!(page.contains(word), "{name} lacks {word}: {page}");
        }
    }
    for (wrapper, variable) in [("oshcc", "SHMEM_CC"), ("oshc++", "SHMEM_CXX"), ("oshCC", "SHMEM_CXX")] {
        let page = page(&user, wrapper);
        assert!(page.contains(variable) && page.contains("-static-libshmem"), "{page}");
    }
}

#[test]
fn each_shell_completes_options_and_values() {
    let user = User::new();
    let lines = [
        ("oshrun --hostf", "--hostfile"),
        ("oshrun -n 2 --bind-to hw", "hwthread"),
        ("oshrun -x SHMEM_SYM", "SHMEM_SYMMETRIC_SIZE"),
        ("oshcc --showme:comp", "compile"),
        ("oshc++ --sta", "--static-libshmem"),
        ("oshinfo --v", "--version"),
    ];
    for shell in ["bash", "zsh", "fish"] {
        for (line, offer) in lines {
            let script = r#""$REPOSITORY/tests/projects/complete" "$1" "$TREE/share" "$2""#;
            user.shell(script).args([shell, line]).timeout(30).run().succeeds().prints(offer);
        }
    }
}
